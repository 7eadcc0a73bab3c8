//! The names of the stages that a run's plan has a time for, in the order of a run.

pub const PLANNING: &str = "Planning";
pub const MEASURING_NOISE: &str = "Measuring rounding noise";
pub const SCORING: &str = "Scoring mutants";
pub const AUDITING: &str = "Auditing survivors";
pub const SCORING_RELEASE: &str = "Scoring release faults";
pub const CALIBRATING_GATE: &str = "Calibrating the gate";
pub const SEARCHING_RETRAINED: &str = "Searching with retrainings";
pub const SEARCHING: &str = "Searching";
pub const SEARCHING_RELEASE: &str = "Searching for release faults";
pub const MEASURING_ON_POOL: &str = "Running mutants on the pool";
pub const GRADED: &str = "Making graded images";
pub const AIMING: &str = "Aiming at the pass marks";
pub const SAVING: &str = "Saving images";
pub const JUDGING: &str = "Judging";
pub const MARKING: &str = "Setting pass marks";
pub const BASELINES: &str = "Making baselines";
pub const JUDGING_BASELINE: &str = "Judging baselines";
pub const RANDOM_BASELINES: &str = "Trying random images";
pub const PLACEBOS: &str = "Searching against placebos";
pub const WRITING: &str = "Writing";
/// The names of all stages that train begin with this.
pub const TRAINING: &str = "Training";
