//! How a run divides its time limit among its phases.

use std::time::{Duration, Instant};

use crate::family::Family;
use crate::family::post_training::ScoringTime;

/// Post-training mutants are sampled if scoring all would take more than this share of the limit.
const MAX_SCORING_SHARE: f64 = 0.4;
/// The sample is sized for this share. It is lower, since the search is then short of time too.
const SAMPLED_SCORING_SHARE: f64 = 0.3;
/// A run that does not search has this many times those shares.
const SCORING_ONLY_FACTOR: f64 = 2.0;
/// Its sample takes this part of that, which leaves time for the audit.
const SAMPLE_SHARE_IF_SCORING_ONLY: f64 = 0.8;
/// Beside post-training mutants, release faults get this part of both shares, since they are fewer.
const RELEASE_SCORING_PART: f64 = 0.3;

/// A part of a run that stops when its time is up. They are listed in the order of a run.
#[derive(Clone, Copy)]
pub enum Phase {
    /// The mutants' losses on the pool.
    Pool,
    /// They come before the other searches, since `verify` needs them.
    GradedImages,
    Search(Family),
    /// It cannot be stopped, so the search makes only as many images as it can afford.
    Evaluation,
    Baselines,
}

impl Phase {
    /// The phase's share of the time that is left when it starts. What one phase does not use
    /// therefore goes to the later ones, and the shares grow as fewer phases remain.
    fn share(self) -> f64 {
        match self {
            Self::Pool => 0.3,
            Self::GradedImages => 0.2,
            Self::Search(Family::PreTraining) => 0.3,
            Self::Search(Family::PostTraining) => 0.45,
            Self::Search(Family::Release) => 0.15,
            Self::Evaluation => 0.4,
            // Judging them and writing the results come after this.
            Self::Baselines => 0.45,
        }
    }
}

/// Without a limit, every answer is `None`.
#[derive(Clone, Copy)]
pub struct TimeBudget {
    start: Instant,
    pub limit: Option<Duration>,
}

impl TimeBudget {
    pub fn start(limit: Option<Duration>) -> Self {
        Self {
            start: Instant::now(),
            limit,
        }
    }

    pub fn end(&self) -> Option<Instant> {
        self.start.checked_add(self.limit?)
    }

    pub fn seconds_left(&self) -> Option<f64> {
        let left = self.limit?.saturating_sub(self.start.elapsed());
        Some(left.as_secs_f64())
    }

    /// The time for `phase`, if it starts now.
    pub fn seconds_for(&self, phase: Phase) -> Option<f64> {
        Some(self.seconds_left()? * phase.share())
    }

    /// When `phase` must end, if it starts now.
    pub fn deadline(&self, phase: Phase) -> Option<Instant> {
        let time = Duration::try_from_secs_f64(self.seconds_for(phase)?).ok()?;
        Instant::now().checked_add(time)
    }

    /// The time for scoring the post-training mutants and that for the release faults, if a run
    /// has both.
    pub fn shared_scoring_times(&self) -> [Option<ScoringTime>; 2] {
        let Some(time) = self.scoring_time() else {
            return [None, None];
        };
        // Both samples come out of one share, so that a second family takes no time from the
        // search.
        let post_training = ScoringTime {
            sample_seconds: (1.0 - RELEASE_SCORING_PART) * time.sample_seconds,
            ..time
        };
        [Some(post_training), Some(time.scaled(RELEASE_SCORING_PART))]
    }

    /// A `time` for scoring, which is a share of the limit, as the same share of what is left now.
    pub fn scoring_time_from_now(&self, time: ScoringTime, searches: bool) -> Option<ScoringTime> {
        let share_left = self.seconds_left()? / self.limit?.as_secs_f64().max(f64::MIN_POSITIVE);
        let time = time.scaled(share_left);
        if searches {
            return Some(time);
        }
        let time = time.scaled(SCORING_ONLY_FACTOR);
        Some(ScoringTime {
            sample_seconds: SAMPLE_SHARE_IF_SCORING_ONLY * time.max_seconds,
            ..time
        })
    }

    /// The time for scoring one family of edited models, if it is the only one.
    pub fn scoring_time(&self) -> Option<ScoringTime> {
        let limit = self.limit?.as_secs_f64();
        Some(ScoringTime {
            max_seconds: MAX_SCORING_SHARE * limit,
            sample_seconds: SAMPLED_SCORING_SHARE * limit,
        })
    }
}
