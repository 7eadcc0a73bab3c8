//! The time that a run has left, from its plan and its progress.

use std::fmt::Display;
use std::time::{Duration, Instant};

use super::stage;

/// A longer time is shown in whole minutes, since its seconds mean nothing.
const MAX_SECONDS_SHOWN: f64 = 120.0;

/// The time that a plan gives one stage.
#[derive(Clone, Copy, Debug)]
pub struct StageTime {
    pub name: &'static str,
    pub seconds: f64,
}

pub struct Timetable {
    /// The stages that have not begun.
    coming: Vec<StageTime>,
    current: Option<Current>,
    /// Trainings take place in many stages, so they have one time for all of them.
    training_seconds: f64,
    end: Option<Instant>,
}

struct Current {
    start: Instant,
    planned_seconds: f64,
    is_training: bool,
    total: u64,
    done: u64,
}

impl Timetable {
    pub fn new(stages: Vec<StageTime>, end: Option<Instant>) -> Self {
        Self {
            coming: stages,
            current: None,
            training_seconds: 0.0,
            end,
        }
    }

    /// Trainings are never cut short, so a time limit says nothing about them.
    pub fn with_trainings(self, seconds: f64) -> Self {
        Self {
            training_seconds: seconds,
            ..self
        }
    }

    pub fn begin(&mut self, name: &str, total: u64, now: Instant) {
        self.training_seconds = self.training_left(now);
        // A planned stage that has been skipped is over too.
        let position = self.coming.iter().position(|stage| stage.name == name);
        let planned = position.and_then(|at| self.coming.drain(..=at).next_back());
        self.current = Some(Current {
            start: now,
            planned_seconds: planned.map_or(0.0, |stage| stage.seconds),
            is_training: name.starts_with(stage::TRAINING),
            total,
            done: 0,
        });
    }

    pub fn advance(&mut self, steps: u64) {
        if let Some(current) = &mut self.current {
            current.done += steps;
        }
    }

    pub fn time_left(&self, now: Instant) -> Duration {
        let coming: f64 = self.coming.iter().map(|stage| stage.seconds).sum();
        let current = self
            .current
            .as_ref()
            .map(|current| current.seconds_left(now));
        let mut seconds = coming + current.unwrap_or(0.0);
        if let Some(end) = self.end {
            seconds = seconds.min(end.saturating_duration_since(now).as_secs_f64());
        }
        Duration::try_from_secs_f64(seconds + self.training_left(now)).unwrap_or_default()
    }

    fn training_left(&self, now: Instant) -> f64 {
        let training = self.current.as_ref().filter(|current| current.is_training);
        let spent = training.map_or(0.0, |current| (now - current.start).as_secs_f64());
        (self.training_seconds - spent).max(0.0)
    }
}

impl Current {
    /// The further it is, the more its own pace counts and the less the plan does.
    fn seconds_left(&self, now: Instant) -> f64 {
        let spent = (now - self.start).as_secs_f64();
        if self.is_training || self.done == 0 || self.total == 0 {
            return (self.planned_seconds - spent).max(0.0);
        }
        let open = 1.0 - (self.done as f64 / self.total as f64).min(1.0);
        open * (spent + open * self.planned_seconds)
    }
}

/// A time as precise as an estimate is.
pub fn roughly(seconds: f64) -> impl Display {
    let rounded = if seconds > MAX_SECONDS_SHOWN {
        (seconds / 60.0).round() as u64 * 60
    } else {
        seconds.ceil() as u64
    };
    humantime::format_duration(Duration::from_secs(rounded))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn timetable(end: Option<Instant>) -> Timetable {
        let stages = [("first", 100.0), ("skipped", 20.0), ("last", 30.0)];
        Timetable::new(
            stages
                .map(|(name, seconds)| StageTime { name, seconds })
                .into(),
            end,
        )
    }

    #[test]
    fn the_time_left_follows_the_plan_and_then_the_pace() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut timetable = timetable(None);
        timetable.begin("first", 1000, start);
        assert_eq!(timetable.time_left(at(10)).as_secs(), 140);
        timetable.advance(500);
        assert_eq!(timetable.time_left(at(50)).as_secs(), 100);
        assert_eq!(timetable.time_left(at(150)).as_secs(), 150);
        timetable.begin("last", 0, at(200));
        assert_eq!(timetable.time_left(at(210)).as_secs(), 20);
    }

    #[test]
    fn a_slow_first_step_and_a_time_limit_give_no_absurd_time() {
        let start = Instant::now();
        let later = start + Duration::from_secs(30);
        for (end, most) in [(None, 180), (Some(start + Duration::from_secs(60)), 30)] {
            let mut timetable = timetable(end);
            timetable.begin("first", 1_000_000, start);
            timetable.advance(1);
            assert!((most - 1..=most).contains(&timetable.time_left(later).as_secs()));
        }
    }
}
