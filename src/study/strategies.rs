//! The search strategies on the same mutants, seeds and time.

use std::time::{Duration, Instant};

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Findings;
use super::lab::{Lab, in_lab, name_of};
use crate::memo::Memo;
use crate::observer::Observer;
use crate::report::Family;
use crate::report::chart::{Lines, Series};
use crate::run::pre::Court;
use crate::score::intervals::mean_with_interval;
use crate::score::{KillTest, mean};
use crate::search::{Search, Strategy};
use crate::{Error, Result, Settings};

/// Which searches [`strategies`] runs.
#[derive(Clone, Debug, PartialEq, clap::Args)]
#[command(about = None, long_about = None)]
#[non_exhaustive]
pub struct Trials {
    /// The strategies to compare; effect sizes are against the first
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "hybrid,gradient,metis,boundary,random"
    )]
    pub strategies: Vec<Strategy>,
    /// The times that each search is given, one after another
    #[arg(long, value_name = "TIMES", value_delimiter = ',', value_parser = humantime::parse_duration, default_value = "3s,60s")]
    pub search_times: Vec<Duration>,
    /// Searches for each strategy and time, with different random choices
    #[arg(long, value_name = "N", default_value_t = 5)]
    pub repeats: usize,
}

impl Default for Trials {
    fn default() -> Self {
        use Strategy::{Boundary, Gradient, Hybrid, Metis, Random};
        let search_times = [3, 60].map(Duration::from_secs).into();
        Self {
            strategies: vec![Hybrid, Gradient, Metis, Boundary, Random],
            search_times,
            repeats: 5,
        }
    }
}

/// One search and its verdict.
#[derive(Clone, Serialize, Deserialize)]
struct Trial {
    seconds: f64,
    cut_short: bool,
    images: usize,
    /// The judges' score with none of its images, and then with each further one.
    scores: Vec<f64>,
    healthy_pass_rate: Option<f64>,
}

/// The repeats of one strategy with one time.
struct Arm {
    strategy: String,
    time: f64,
    trials: Vec<Trial>,
}

/// Runs each strategy for each time, repeatedly, and has the same judges score what it finds.
pub fn strategies(
    settings: &Settings,
    trials: &Trials,
    observer: &dyn Observer,
) -> Result<Findings> {
    if trials.repeats == 0 || trials.strategies.is_empty() || trials.search_times.is_empty() {
        return Err(Error::Input(
            "--repeats, --strategies and --search-times must each give at least one".into(),
        ));
    }
    in_lab("strategies", settings, observer, |lab| {
        let (mut findings, mut court) = (Findings::new("strategies"), lab.court());
        let (mut rows, mut curves, mut summary) = (Vec::new(), Vec::new(), Vec::new());
        for family in lab.families() {
            let (name, arms) = (name_of(family), run_arms(lab, family, trials, &mut court)?);
            for arm @ Arm {
                strategy,
                time,
                trials,
            } in &arms
            {
                for (
                    repeat,
                    Trial {
                        seconds,
                        images,
                        scores,
                        healthy_pass_rate,
                        ..
                    },
                ) in trials.iter().enumerate()
                {
                    rows.push(json!([
                        name,
                        strategy,
                        time,
                        repeat,
                        seconds,
                        images,
                        scores.last(),
                        healthy_pass_rate
                    ]));
                    curves.extend(
                        scores.iter().enumerate().map(|(added, score)| {
                            json!([name, strategy, time, repeat, added, score])
                        }),
                    );
                }
                summary.push(arm.summary(
                    name,
                    arms.iter().find(|first| first.time == *time).unwrap_or(arm),
                ));
            }
            plot(&findings, lab, name, &arms)?;
        }
        let columns = |rest: &[&'static str]| [&["family", "strategy", "time"], rest].concat();
        findings.table(
            lab.folder,
            "strategies",
            &columns(&["repeat", "seconds", "images", "score", "healthy_pass_rate"]),
            rows,
        )?;
        findings.table(
            lab.folder,
            "curves",
            &columns(&["repeat", "images", "score"]),
            curves,
        )?;
        let header = columns(&[
            "seconds",
            "images",
            "score",
            "low",
            "high",
            "effect_size",
            "healthy_pass_rate",
        ]);
        findings.table(lab.folder, "summary", &header, summary)?;
        findings.finish(lab.folder)
    })
}

fn run_arms(
    lab: &Lab,
    family: Family,
    plan: &Trials,
    court: &mut Option<Court>,
) -> Result<Vec<Arm>> {
    let (mut arms, mut times) = (Vec::<Arm>::new(), plan.search_times.clone());
    times.sort_unstable();
    for &strategy in &plan.strategies {
        let name = strategy
            .to_possible_value()
            .map(|value| value.get_name().to_owned())
            .unwrap_or_default();
        for &time in &times {
            let mut trial = |repeat: usize| {
                // A search that ended by itself would do the same with more time.
                let shorter = arms
                    .last()
                    .filter(|arm| arm.strategy == name)
                    .map(|arm| &arm.trials[repeat]);
                if let Some(finished) = shorter.filter(|trial| !trial.cut_short) {
                    return Ok(finished.clone());
                }
                lab.parts.memo.remember(
                    &format!("trial {family:?} {name} {time:?} {repeat}"),
                    || Ok((run_trial(lab, family, strategy, time, repeat, court)?, true)),
                )
            };
            let trials = (0..plan.repeats).map(&mut trial).collect::<Result<_>>()?;
            arms.push(Arm {
                strategy: name.clone(),
                time: time.as_secs_f64(),
                trials,
            });
        }
    }
    Ok(arms)
}

fn run_trial(
    lab: &Lab,
    family: Family,
    strategy: Strategy,
    time: Duration,
    repeat: usize,
    court: &mut Option<Court>,
) -> Result<Trial> {
    // Nothing is remembered within a trial, so that its time is its own.
    let (memo, start) = (Memo::default(), Instant::now());
    let usual = lab.ground.search(&memo, 1.0);
    let random_seed = usual.random_seed + ((repeat as u64) << 32);
    let images = lab.search(
        family,
        &Search {
            strategy,
            random_seed,
            deadline: start.checked_add(time),
            ..usual
        },
        None,
    )?;
    let seconds = start.elapsed().as_secs_f64();
    Ok(Trial {
        seconds,
        // Targets share the time equally, so one can be cut short before the end.
        cut_short: seconds > 0.5 * time.as_secs_f64(),
        images: images.len(),
        scores: lab.scores(family, court, &images)?,
        healthy_pass_rate: lab.healthy_pass_rate(&images)?,
    })
}

impl Arm {
    fn final_scores(&self) -> Vec<f64> {
        self.trials
            .iter()
            .filter_map(|trial| trial.scores.last().copied())
            .collect()
    }

    fn summary(&self, family: &str, first: &Arm) -> Value {
        let (score, interval) = mean_with_interval(&self.final_scores());
        let [low, high] = [0, 1].map(|end| interval.map(|interval| interval[end].clamp(0.0, 1.0)));
        let effect = interval.map(|_| {
            KillTest::Welch
                .compare(&first.final_scores(), &self.final_scores())
                .effect_size
        });
        let mean_of = |value: fn(&Trial) -> Option<f64>| mean(self.trials.iter().filter_map(value));
        let (seconds, images) = (
            mean_of(|trial| Some(trial.seconds)),
            mean_of(|trial| Some(trial.images as f64)),
        );
        json!([
            family,
            self.strategy,
            self.time,
            seconds,
            images,
            score,
            low,
            high,
            effect,
            mean_of(|trial| trial.healthy_pass_rate)
        ])
    }
}

/// Plots the arms with the longest time.
fn plot(findings: &Findings, lab: &Lab, family: &str, arms: &[Arm]) -> Result<()> {
    let longest = arms.iter().map(|arm| arm.time).fold(0.0, f64::max);
    let chart = |x_name, joined, points: &dyn Fn(&Arm) -> Vec<[f64; 2]>| {
        let series = |arm: &Arm| Series {
            name: arm.strategy.clone(),
            points: points(arm),
            joined,
        };
        Lines {
            y_name: "Judged score",
            x_name,
            series: arms
                .iter()
                .filter(|arm| arm.time == longest)
                .map(series)
                .collect(),
        }
    };
    let mean_curve = |arm: &Arm| {
        let at = |added: usize| {
            mean(
                arm.trials
                    .iter()
                    .filter_map(|trial| trial.scores.get(added).or(trial.scores.last()).copied()),
            )
        };
        let most = arm
            .trials
            .iter()
            .map(|trial| trial.images)
            .max()
            .unwrap_or(0);
        (0..=most)
            .filter_map(|added| Some([added as f64, at(added)?]))
            .collect()
    };
    findings.plot(
        lab.folder,
        &format!("{family}-images"),
        chart("Images added", true, &mean_curve),
    )?;
    let failures = |arm: &Arm| {
        arm.trials
            .iter()
            .filter_map(|trial| Some([100.0 * trial.healthy_pass_rate?, *trial.scores.last()?]))
            .collect()
    };
    let by_pass_rate = chart("Healthy pass rate (%)", false, &failures);
    lab.parts
        .instances
        .iter()
        .try_for_each(|_| findings.plot(lab.folder, &format!("{family}-pass-rate"), &by_pass_rate))
}
