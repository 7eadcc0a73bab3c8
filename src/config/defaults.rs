//! The values of the settings that the user leaves out. The flags' help repeats them.

use std::time::Duration;

/// Takes 8-bit pixels to the range from 0 to 1.
pub const SCALE: f64 = 255.0;
pub const MEAN: f32 = 0.0;
pub const STD: f32 = 1.0;
pub const RANDOM_SEED: u32 = 0;
/// Gives a few hundred mutants on a small network.
pub const DRAWS: usize = 4;
/// Enough to tell a false-kill rate of 5% from none.
pub const PLACEBOS: usize = 20;
/// As in DeepCrime.
pub const JUDGES: usize = 20;
/// Each test runs every recurrent mutant at every time step, so only a few get a score.
pub const KSCORE2_TESTS: usize = 32;
/// Long enough for most training scripts, and short enough to notice one that hangs.
pub const TRAIN_TIME_LIMIT: Duration = Duration::from_secs(3600);
/// The preset of pre-training operators.
pub const PRE_TRAINING_OPERATORS: &str = "quick";
/// The same with a frozen backbone.
pub const FINE_TUNING_OPERATORS: &str = "finetuning";
/// More make the estimate little better, and a person has to look at each.
pub const GRADED: usize = 100;
/// At twice the size that the model needs, resizers differ much as they do on larger photos.
pub const PHOTO_SCALE: usize = 2;
/// The bounds as the profile has them.
pub const STRENGTH: f64 = 1.0;
