//! How much work a search does. All of it follows from the run's [`Budget`].
//!
//! Most settings have a lean value and an ample one. A lean search takes few, long steps. It is for
//! large models, which react to faint noise, so the picture as a whole need hardly move.

use crate::subject::Budget;

/// The seeds that an attempt starts from. The CPU runs this many at once.
pub const STARTS: usize = 8;
/// The attempts that are made before their results are looked at. It is not the number of threads,
/// so that results do not depend on that.
pub(super) const ROUND: usize = 8;
/// Steps aim at this multiple of the least margin, so that one that misses a little is valid. The
/// chance to kill an unseen mutant falls quickly with it.
pub(super) const MARGIN_HEADROOM: f32 = 1.07;
/// A descent has at most one step for this many passes of the budget.
const PASSES_PER_STEP: usize = 400;
/// The first step's length times the number of steps, so that fewer steps go as far.
const TRAVEL: f32 = 4.0;
/// Longer steps overshoot.
const MAX_STEP_LENGTH: f32 = 0.3;
/// With much less, images fit their own targets and kill few others. With much more, rounding
/// moves them so far that the screens drop them.
const ACTIVITY_WEIGHT: f32 = 20.0;
/// As in [`SearchSize::start_deviation`] and [`Descent::whole_image_rate`], for small changes and for
/// large ones. A faster rate kills hardly more, and takes images further from their seeds.
const START_DEVIATION: f32 = 0.15;
const LEAN_WHOLE_IMAGE_RATE: f32 = 0.06;
const AMPLE_WHOLE_IMAGE_RATE: f32 = 0.2;
const BOLD_START_DEVIATION: f32 = 0.4;
pub(super) const BOLD_WHOLE_IMAGE_RATE: f32 = 0.5;

/// What one attempt does, and how many there are.
#[derive(Clone, Copy, Debug)]
pub struct SearchSize {
    /// The most attempts on post-training mutants.
    pub attempts: usize,
    /// Of random changes, before the gradient steps of the hybrid strategy.
    pub generations: usize,
    /// A start is moved at random by this share of the bounds. Gradient steps alone change a photo
    /// so little that it stays a near-duplicate of its seed.
    pub start_deviation: f32,
    /// Whether each start is also zoomed and blurred as far as the bounds allow.
    pub has_enlarged_starts: bool,
    pub descent: Descent,
    /// Otherwise the hybrid strategy sees no mutant, and the targets only choose among its images.
    pub is_steered_by_mutants: bool,
    /// Absent if images stay as the strategy has made them.
    pub shrinking: Option<Shrinking>,
    /// What a unit of [activity](super::activity) is worth, in least margins.
    pub activity_weight: f32,
    /// A target meets the images that are found until this many have killed it. More give a better
    /// choice of images.
    pub kills_recorded: usize,
    /// An attempt on retrained instances starts from this many seeds for each image that is wanted.
    pub starts_per_image: usize,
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
}

/// The steps that make one image's change smaller.
#[derive(Clone, Copy, Debug)]
pub struct Shrinking {
    pub steps: usize,
    /// The last steps shrink nothing, and only settle on the margins.
    pub settling_steps: usize,
}

impl SearchSize {
    pub fn new(budget: Budget) -> Self {
        let steps = budget.one_per(PASSES_PER_STEP, 10..=budget.count_between(16, 30));
        let settling_steps = (steps / 4).clamp(3, 5);
        Self {
            // Further attempts find ever less, so they grow with the root of the budget. They come
            // in pairs, since most machines have an even number of cores.
            attempts: 2 * budget.one_per(PASSES_PER_STEP, 4..=usize::MAX).isqrt(),
            // A generation costs as much as two gradient steps, and only picks their start.
            generations: budget.count_between(0, 4),
            start_deviation: START_DEVIATION,
            has_enlarged_starts: false,
            is_steered_by_mutants: true,
            descent: Descent {
                steps,
                settling_steps,
                first_length: (TRAVEL / steps as f32).min(MAX_STEP_LENGTH),
                whole_image_rate: budget.between(LEAN_WHOLE_IMAGE_RATE, AMPLE_WHOLE_IMAGE_RATE),
            },
            // Noise fits one geometry, and needs several steps to recover from each change of it. So
            // a lean search starts small and shrinks once, where an ample one can take a part down
            // to a twentieth.
            shrinking: Some(Shrinking {
                steps: settling_steps + budget.count_between(1, 11),
                settling_steps,
            }),
            activity_weight: ACTIVITY_WEIGHT,
            kills_recorded: budget.count_between(4, 48),
            starts_per_image: budget.count_between(1, 5),
        }
    }

    /// The same for a search whose images nobody looks at.
    pub fn without_shrinking(self) -> Self {
        Self {
            shrinking: None,
            ..self
        }
    }

    /// The same for a detector. Each of a photo's few parts must land just above the least margin, and
    /// steps towards a mutant scatter them. Without one a step costs half, so there are more.
    pub fn unsteered(mut self) -> Self {
        self.is_steered_by_mutants = false;
        self.descent.steps += self.descent.steps / 4;
        self
    }

    /// The same with changes as large as the bounds allow.
    pub fn bold(self) -> Self {
        let descent = Descent {
            whole_image_rate: BOLD_WHOLE_IMAGE_RATE,
            ..self.descent
        };
        Self {
            descent,
            start_deviation: BOLD_START_DEVIATION,
            ..self.without_shrinking()
        }
    }

    /// The same with images that look enlarged.
    pub fn enlarging(self) -> Self {
        Self {
            has_enlarged_starts: true,
            start_deviation: BOLD_START_DEVIATION,
            ..self.without_shrinking()
        }
    }

    /// The work of one attempt, in gradient steps.
    pub fn steps_per_attempt(self) -> usize {
        let shrinking = self.shrinking.map_or(0, |shrinking| shrinking.steps);
        2 * self.generations + self.descent.steps + shrinking
    }
}
