//! How much work a search does.

use crate::subject::Subject;

/// What one attempt does, and how many there are.
#[derive(Clone, Copy, Debug)]
pub struct SearchSize {
    /// The seeds that an attempt rates and starts from, as a multiple of the usual number.
    pub breadth: usize,
    /// Of random changes, before the gradient steps of the hybrid strategy.
    pub generations: usize,
    pub descent: Descent,
    /// Absent if images stay as the strategy has made them.
    pub shrinking: Option<Shrinking>,
    /// Without generations, a start is moved at random by this share of the bounds. Gradient steps
    /// alone change a photo so little that it stays a near-duplicate of its seed.
    pub start_deviation: f32,
    /// The attempts that are made before their results are looked at. It is not the number of
    /// threads, so that results do not depend on that.
    pub round: usize,
    /// The rounded copies of the model that the margin is calibrated against.
    pub roundings: usize,
    /// The same on photos.
    pub photo_roundings: usize,
    /// The score of one draw of random images varies, so their baseline is the mean of this many.
    pub random_draws: usize,
    /// An attempt on retrained instances starts from this many seeds for each image that is wanted.
    pub starts_per_image: usize,
    /// Present if attempts are too costly to make some for each mutant.
    pub joint: Option<Joint>,
}

/// The gradient steps of one attempt.
#[derive(Clone, Copy, Debug)]
pub struct Descent {
    pub steps: usize,
    /// The last steps only settle on the healthy margin, which a linear step misses by a little.
    pub settling_steps: usize,
    /// As a share of the bounds.
    pub first_length: f32,
    /// The speed of the few parameters that each change the whole image, relative to the residual.
    pub whole_image_rate: f32,
    /// Steps aim at this multiple of the least margin, so that one that misses a little is valid.
    pub margin_headroom: f32,
}

/// The steps that make one image's change smaller.
#[derive(Clone, Copy, Debug)]
pub struct Shrinking {
    pub steps: usize,
    /// The last steps shrink nothing, and only settle on the margins.
    pub settling_steps: usize,
    /// The share of the recipe that each of the others keeps.
    pub factor: f32,
}

/// A search in which each attempt aims at several mutants.
#[derive(Clone, Copy, Debug)]
pub struct Joint {
    pub max_attempts: usize,
    pub mutants_per_attempt: usize,
    /// What a unit of [activity](super::activity) is worth, in least margins.
    pub activity_weight: f32,
}

const START_DEVIATION: f32 = 0.4;
/// They move the picture most, so they are the slowest.
pub(super) const WHOLE_IMAGE_RATE: f32 = 0.5;
/// Without `--sizing auto`, a GPU is given this many times the candidates.
const FULL_GPU_BREADTH: usize = 8;
/// A step costs far more on a heavy model.
const HEAVY_STEPS: usize = 12;
/// They are few, since each costs an attempt.
const ROUNDINGS: usize = 4;
/// After this many attempts, others rarely find a much larger shift in margin.
pub(super) const MANY_ROUNDINGS: usize = 16;

impl SearchSize {
    /// For a small model on the CPU.
    pub const USUAL: Self = Self {
        breadth: 1,
        // They only pick a start for the gradient steps, so a few do.
        generations: 4,
        descent: Descent {
            steps: 30,
            settling_steps: 5,
            first_length: 0.12,
            whole_image_rate: WHOLE_IMAGE_RATE,
            margin_headroom: 1.15,
        },
        // Eleven steps at this factor can take a part down to a twentieth.
        shrinking: Some(Shrinking {
            steps: 16,
            settling_steps: 5,
            factor: 0.75,
        }),
        start_deviation: START_DEVIATION,
        round: 4,
        roundings: ROUNDINGS,
        photo_roundings: ROUNDINGS,
        random_draws: 10,
        // That leaves a choice.
        starts_per_image: 5,
        joint: None,
    };

    /// For a small model on a GPU. Each step waits for it, however many candidates there are. So it
    /// does about the usual work in fewer, wider and longer steps.
    const ON_A_GPU: Self = Self {
        breadth: 3,
        generations: 1,
        descent: Descent {
            steps: 12,
            settling_steps: 3,
            first_length: 0.22,
            ..Self::USUAL.descent
        },
        // Six steps at this factor go as far as the usual eleven.
        shrinking: Some(Shrinking {
            steps: 10,
            settling_steps: 4,
            factor: 0.6,
        }),
        ..Self::USUAL
    };

    pub(super) const LARGE: Self = Self {
        breadth: 1,
        // A generation costs as much as two gradient steps, and gains less.
        generations: 0,
        // Half the steps, each twice as long, go as far as the usual ones.
        descent: Descent {
            steps: 16,
            settling_steps: 4,
            first_length: 0.25,
            // A large model reacts to faint noise, so the picture as a whole need hardly move.
            whole_image_rate: 0.1,
            // Held-out mutants are killed by chance, and that chance falls quickly with the margin.
            margin_headroom: 1.07,
        },
        // The noise fits one geometry, and needs several steps to recover from each change of it.
        // So the change starts small, and is shrunk only once.
        shrinking: Some(Shrinking {
            steps: 5,
            settling_steps: 4,
            factor: 0.7,
        }),
        start_deviation: 0.15,
        round: 8,
        roundings: ROUNDINGS,
        photo_roundings: ROUNDINGS,
        // Ten would take a fifth of the run, and with hundreds of mutants the draws hardly differ.
        random_draws: 3,
        // Each placebo needs the same search as a target, and together they take most of a run.
        starts_per_image: 1,
        joint: Some(Joint {
            // They find about the hundred images that a run may keep.
            max_attempts: 16,
            // So that those attempts reach most targets.
            mutants_per_attempt: 8,
            // With much less, images fit their own targets and kill few others.
            activity_weight: 40.0,
        }),
    };

    /// The search of `--sizing full`, which attacks every mutant by itself.
    pub fn full(subject: &Subject) -> Self {
        let mut size = Self::USUAL;
        if subject.engine.is_hardware_gpu() {
            size.breadth = FULL_GPU_BREADTH;
        }
        if subject.is_heavy() {
            size.descent.steps = HEAVY_STEPS;
            size.round = 1;
            size.roundings = 1;
            size.photo_roundings = 1;
        }
        size
    }

    /// The search of `--sizing auto`.
    pub fn fitted(subject: &Subject) -> Self {
        if subject.is_large() {
            return Self::LARGE;
        }
        let mut size = if subject.engine.is_hardware_gpu() {
            Self::ON_A_GPU
        } else {
            Self::USUAL
        };
        // On photos, the best of a few attempts varies twofold with the seed. A small model can
        // afford many.
        size.photo_roundings = MANY_ROUNDINGS;
        if subject.is_heavy() {
            size.descent.steps = HEAVY_STEPS;
        }
        size
    }

    /// The same for a search whose images nobody looks at.
    pub fn without_shrinking(self) -> Self {
        Self {
            shrinking: None,
            ..self
        }
    }

    /// The same for `--changes full`.
    pub fn with_full_changes(self) -> Self {
        let descent = Descent {
            whole_image_rate: WHOLE_IMAGE_RATE,
            ..self.descent
        };
        Self {
            descent,
            start_deviation: START_DEVIATION,
            ..self.without_shrinking()
        }
    }

    /// The same with at most `attempts`, if attempts are costly.
    pub fn with_at_most(self, attempts: usize) -> Self {
        let joint = self.joint.map(|joint| Joint {
            max_attempts: joint.max_attempts.min(attempts),
            ..joint
        });
        Self { joint, ..self }
    }
}
