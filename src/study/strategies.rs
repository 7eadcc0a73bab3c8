//! The search strategies on the same mutants, seeds and time.

use std::time::{Duration, Instant};

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::chart::{Lines, Series};
use super::context::{StudyContext, for_a_study, with_prepared_run};
use super::estimate::{Estimate, mean_with_interval};
use super::findings::{Findings, SUMMARY, Table, name_of};
use crate::config::{Phase, Settings};
use crate::family::instances::Program;
use crate::family::{MutantFamily, Searcher, Survivor, targets_of};
use crate::memo::Memo;
use crate::observer::Observer;
use crate::search::{GeneratedTest, Search, Strategy, StrategyChoice, as_tests};
use crate::stats::{KillTest, mean, share};
use crate::subject::Tests;
use crate::{Error, Result};

const NAME: &str = "strategies";
/// Targets share a search's time equally, so one of them can be cut short well before the end. A
/// search that used more than this share of its time is not taken to have ended by itself.
const MAX_SHARE_IF_FINISHED: f64 = 0.5;

/// Which searches [`strategies`] runs.
#[derive(Clone, Debug, PartialEq, clap::Args)]
#[command(about = None, long_about = None)]
#[non_exhaustive]
pub struct Trials {
    /// The strategies to compare; effect sizes are against the first
    #[arg(long, value_delimiter = ',')]
    #[arg(default_value = "hybrid,gradient,metis,boundary,random")]
    pub strategies: Vec<Strategy>,
    /// The times that each search is given, one after another
    #[arg(long, value_name = "TIMES", value_delimiter = ',')]
    #[arg(value_parser = humantime::parse_duration, default_value = "3s,60s")]
    pub search_times: Vec<Duration>,
    /// Searches for each strategy and time, with different random choices
    #[arg(long, value_name = "N", default_value_t = 5)]
    pub repeats: usize,
}

impl Default for Trials {
    fn default() -> Self {
        use Strategy::{Boundary, Gradient, Hybrid, Metis, Random};
        Self {
            strategies: vec![Hybrid, Gradient, Metis, Boundary, Random],
            search_times: vec![Duration::from_secs(3), Duration::from_secs(60)],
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
    /// In seconds.
    time: f64,
    trials: Vec<Trial>,
}

/// One family, with the mutants that all its trials aim at.
struct Experiment<'a, 'run> {
    study: &'a StudyContext<'run>,
    family: &'a dyn MutantFamily,
    targets: Vec<Survivor>,
}

struct Tables {
    trials: Table,
    curves: Table,
    summary: Table,
}

/// Runs each strategy for each time, repeatedly, and has the same judges score what it finds.
pub fn strategies(
    settings: &Settings,
    trials: &Trials,
    observer: &dyn Observer,
) -> Result<Findings> {
    if trials.repeats == 0 || trials.strategies.is_empty() || trials.search_times.is_empty() {
        let rule = "--repeats, --strategies and --search-times must each give at least one";
        return Err(Error::Input(rule.into()));
    }
    with_prepared_run(NAME, &for_a_study(settings), observer, |study| {
        let mut tables = Tables::new();
        for family in study.run.families() {
            let experiment = Experiment {
                study,
                family,
                targets: targets_of(family)?,
            };
            let arms = experiment.run_arms(trials)?;
            let name = name_of(family.kind());
            for arm in &arms {
                let first = arms.iter().find(|first| first.time == arm.time);
                tables.add(name, arm, first.unwrap_or(arm));
            }
            write_plots(study, name, &arms)?;
        }
        study
            .folder
            .finish(vec![tables.trials, tables.curves, tables.summary])
    })
}

impl Experiment<'_, '_> {
    fn run_arms(&self, plan: &Trials) -> Result<Vec<Arm>> {
        let mut times = plan.search_times.clone();
        times.sort_unstable();
        let mut arms: Vec<Arm> = Vec::new();
        for &strategy in &plan.strategies {
            let choice = StrategyChoice::built_in(strategy)?;
            let name = flag_value(strategy);
            for &time in &times {
                let shorter = arms.last().filter(|arm| arm.strategy == name);
                let mut trials = Vec::new();
                for repeat in 0..plan.repeats {
                    trials.push(match shorter.map(|arm| &arm.trials[repeat]) {
                        // A search that ended by itself would do the same with more time.
                        Some(trial) if !trial.cut_short => trial.clone(),
                        _ => self.remembered_trial(&choice, time, repeat)?,
                    });
                }
                arms.push(Arm {
                    strategy: name.clone(),
                    time: time.as_secs_f64(),
                    trials,
                });
            }
        }
        Ok(arms)
    }

    fn remembered_trial(
        &self,
        strategy: &StrategyChoice,
        time: Duration,
        repeat: usize,
    ) -> Result<Trial> {
        let family = self.family.kind();
        let name = flag_value(strategy.kind());
        let key = format!("trial {family:?} {name} {time:?} {repeat}");
        let memo = &self.study.run.memo;
        memo.get_or(&key, || self.run_trial(strategy, time, repeat))
    }

    fn run_trial(&self, strategy: &StrategyChoice, time: Duration, repeat: usize) -> Result<Trial> {
        let start = Instant::now();
        let usual = self.study.run.search(Phase::Search(self.family.kind()))?;
        let search = Search {
            // `--seed` has 32 bits, so no repeat shares its random choices with another seed's.
            random_seed: usual.random_seed + ((repeat as u64) << u32::BITS),
            deadline: start.checked_add(time),
            // Nothing is remembered within a trial, so that its time is its own.
            memo: &Memo::default(),
            ..usual
        };
        let searcher = Searcher { search, strategy };
        let images = self.study.generate(self.family, searcher, &self.targets)?;
        let seconds = start.elapsed().as_secs_f64();
        Ok(Trial {
            seconds,
            cut_short: seconds > MAX_SHARE_IF_FINISHED * time.as_secs_f64(),
            images: images.len(),
            scores: self.family.score_curve(&images)?,
            healthy_pass_rate: self.healthy_pass_rate(&images)?,
        })
    }

    fn healthy_pass_rate(&self, images: &[GeneratedTest]) -> Result<Option<f64>> {
        let run = &self.study.run;
        let Some(instances) = &run.instances else {
            return Ok(None);
        };
        let judges = instances.judges(&Program::Healthy)?;
        let answers = judges.answers(run.context, Tests::Framed(&as_tests(images)))?;
        Ok(share(answers.concat()))
    }
}

fn flag_value(strategy: Strategy) -> String {
    let value = strategy.to_possible_value();
    value
        .map(|value| value.get_name().into())
        .unwrap_or_default()
}

impl Tables {
    fn new() -> Self {
        let trials = [
            "family",
            "strategy",
            "time",
            "repeat",
            "seconds",
            "images",
            "score",
            "healthy_pass_rate",
        ];
        let curves = ["family", "strategy", "time", "repeat", "images", "score"];
        let summary = [
            "family",
            "strategy",
            "time",
            "seconds",
            "images",
            "score",
            "low",
            "high",
            "effect_size",
            "healthy_pass_rate",
        ];
        Self {
            trials: Table::new(NAME, trials),
            curves: Table::new("curves", curves),
            summary: Table::new(SUMMARY, summary),
        }
    }

    /// The effect size of `arm` is against `first`.
    fn add(&mut self, family: &str, arm: &Arm, first: &Arm) {
        let Arm {
            strategy,
            time,
            trials,
        } = arm;
        for (repeat, trial) in trials.iter().enumerate() {
            self.trials.push(json!([
                family,
                strategy,
                time,
                repeat,
                trial.seconds,
                trial.images,
                trial.scores.last(),
                trial.healthy_pass_rate
            ]));
            for (added, score) in trial.scores.iter().enumerate() {
                self.curves
                    .push(json!([family, strategy, time, repeat, added, score]));
            }
        }

        let scores = arm.final_scores();
        let estimate: Estimate = mean_with_interval(&scores).within_zero_and_one();
        // An effect size needs a spread, as an interval does.
        let effect_size = estimate.interval.map(|_| {
            let comparison = KillTest::Welch.compare(&first.final_scores(), &scores);
            comparison.effect_size
        });
        self.summary.push(json!([
            family,
            strategy,
            time,
            mean(trials.iter().map(|trial| trial.seconds)),
            mean(trials.iter().map(|trial| trial.images as f64)),
            estimate.mean,
            estimate.low(),
            estimate.high(),
            effect_size,
            mean(trials.iter().filter_map(|trial| trial.healthy_pass_rate))
        ]));
    }
}

impl Arm {
    fn final_scores(&self) -> Vec<f64> {
        self.trials
            .iter()
            .filter_map(|trial| trial.scores.last().copied())
            .collect()
    }

    /// The mean score by the number of images. A trial that has no more images keeps its last
    /// score.
    fn mean_curve(&self) -> Series {
        let max_images = self.trials.iter().map(|trial| trial.images).max();
        let mut points = Vec::new();
        for added in 0..=max_images.unwrap_or(0) {
            let scores = self.trials.iter().filter_map(|trial| {
                let score = trial.scores.get(added).or(trial.scores.last());
                score.copied()
            });
            if let Some(score) = mean(scores) {
                points.push([added as f64, score]);
            }
        }
        Series {
            name: self.strategy.clone(),
            points,
            joined: true,
        }
    }

    /// The final score of each trial by its healthy pass rate, in percent.
    fn scores_by_pass_rate(&self) -> Series {
        let mut points = Vec::new();
        for trial in &self.trials {
            if let (Some(pass_rate), Some(&score)) = (trial.healthy_pass_rate, trial.scores.last())
            {
                points.push([100.0 * pass_rate, score]);
            }
        }
        Series {
            name: self.strategy.clone(),
            points,
            joined: false,
        }
    }
}

/// Plots the arms with the longest time.
fn write_plots(study: &StudyContext, family: &str, arms: &[Arm]) -> Result<()> {
    let longest = arms.iter().map(|arm| arm.time).fold(0.0, f64::max);
    let plotted = arms.iter().filter(|arm| arm.time == longest);
    let by_images = Lines {
        y_name: "Judged score",
        x_name: "Images added",
        series: plotted.clone().map(Arm::mean_curve).collect(),
    };
    study
        .folder
        .write_plot(&format!("{family}-images"), by_images)?;
    if study.run.instances.is_some() {
        let by_pass_rate = Lines {
            y_name: "Judged score",
            x_name: "Healthy pass rate (%)",
            series: plotted.map(Arm::scores_by_pass_rate).collect(),
        };
        study
            .folder
            .write_plot(&format!("{family}-pass-rate"), by_pass_rate)?;
    }
    Ok(())
}
