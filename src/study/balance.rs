//! DeepMutation's comparison of uniform test sets with those that one class dominates.

use std::collections::BTreeSet;

use mutaug_datasets::Label;
use rand::seq::IndexedRandom;
use serde_json::json;

use super::chart::{Bar, Bars};
use super::context::as_in_the_papers;
use super::estimate::mean_with_interval;
use super::findings::{Findings, SUMMARY, Table, name_of};
use super::folder::StudyFolder;
use crate::config::Settings;
use crate::family::instances::{Instances, Program};
use crate::family::{Context, Family, MutantFamily};
use crate::observer::Observer;
use crate::open;
use crate::pipeline::{PreparedRun, Purpose};
use crate::seeding::{Random, generator};
use crate::stats::{is_trivial, mean};
use crate::subject::Tests;
use crate::{Error, Result};

const NAME: &str = "balance";
/// The share of a heavy sample that its class takes, as in DeepMutation.
const HEAVY_SHARE: f64 = 0.8;
/// More repeats than this are more likely a slip than a wish.
const MAX_REPEATS: usize = 10_000;

/// Which samples of the tests [`balance`] draws.
#[derive(Clone, Debug, PartialEq, clap::Args)]
#[command(about = None, long_about = None)]
#[non_exhaustive]
pub struct Samples {
    /// The tests in each sample
    #[arg(long, value_name = "N", default_value_t = 1000)]
    pub sample_size: usize,
    /// Pairs of samples; the classes take turns to dominate
    #[arg(long, value_name = "N", default_value_t = 30)]
    pub repeats: usize,
}

impl Default for Samples {
    fn default() -> Self {
        Self {
            sample_size: 1000,
            repeats: 30,
        }
    }
}

/// The positions of some tests.
type Sample = BTreeSet<usize>;

/// One sample of each kind for each repeat.
#[derive(Default)]
struct DrawnSamples {
    uniform: Vec<Sample>,
    heavy: Vec<Sample>,
}

/// The positions of the tests that kill one mutant.
type Killers = Vec<usize>;

/// A family or a control, with those of its mutants that count.
struct Group {
    name: &'static str,
    mutants: Vec<Killers>,
}

#[derive(Debug, PartialEq)]
struct Measures {
    class_wise: f64,
    error_rate: f64,
}

/// Gives the class-wise score and the error rate of uniform samples of the tests, and of samples
/// that are mostly of one class. Each instance of a pre-training mutant counts as a mutant, and
/// healthy retrainings are the control.
pub fn balance(
    settings: &Settings,
    samples: &Samples,
    observer: &dyn Observer,
) -> Result<Findings> {
    open::with_options(&as_in_the_papers(settings), |options| {
        let families = open::families(options, &[])?;
        let context = open::context(options, open::Load::Run, observer)?;
        let samples = samples.draw(context.tests().labels(), options.running.random_seed)?;
        let folder = StudyFolder::claim(options, NAME)?;
        let memo = folder.memo(options, &context)?;
        let run = PreparedRun::new(options, families, &context, Purpose::Score, memo)?;
        write_findings(&folder, &context, &groups(&run)?, &samples)
    })
}

fn write_findings(
    folder: &StudyFolder,
    context: &Context,
    groups: &[Group],
    samples: &DrawnSamples,
) -> Result<Findings> {
    let labels = context.tests().labels();
    let right = &context.predictions.right;
    let mut repeats = Table::new(
        NAME,
        ["family", "sampling", "repeat", "class_wise", "error_rate"],
    );
    let columns = [
        "family",
        "sampling",
        "mutants",
        "class_wise",
        "low",
        "high",
        "error_rate",
    ];
    let mut summary = Table::new(SUMMARY, columns);
    let mut bars = Vec::new();
    let samplings = [("uniform", &samples.uniform), ("heavy", &samples.heavy)];
    for Group { name, mutants } in groups {
        for (colour, (sampling, samples)) in samplings.into_iter().enumerate() {
            let measured: Vec<Measures> = samples
                .iter()
                .filter_map(|sample| measure(mutants, sample, labels, right))
                .collect();
            for (repeat, one) in measured.iter().enumerate() {
                repeats.push(json!([
                    name,
                    sampling,
                    repeat,
                    one.class_wise,
                    one.error_rate
                ]));
            }
            let scores: Vec<f64> = measured.iter().map(|one| one.class_wise).collect();
            let score = mean_with_interval(&scores).within_zero_and_one();
            summary.push(json!([
                name,
                sampling,
                mutants.len(),
                score.mean,
                score.low(),
                score.high(),
                mean(measured.iter().map(|one| one.error_rate))
            ]));
            if let Some(value) = score.mean {
                bars.push(Bar {
                    name: format!("{name} {sampling}"),
                    value,
                    interval: score.interval,
                    group: colour,
                });
            }
        }
    }
    let title = "Class-wise score";
    folder.write_plot("class-wise", Bars { title, bars })?;
    folder.finish(vec![repeats, summary])
}

impl Samples {
    fn draw(&self, labels: &[Label], random_seed: u64) -> Result<DrawnSamples> {
        let size = self.sample_size;
        let classes = classes_of(labels);
        if classes.len() < 2 || size == 0 || !(1..=MAX_REPEATS).contains(&self.repeats) {
            return Err(Error::Input(format!(
                "this study needs two classes or more, a --sample-size of at least 1, and \
                 --repeats from 1 to {MAX_REPEATS}"
            )));
        }
        let from_class = (HEAVY_SHARE * size as f64).round() as usize;
        let from_others = size - from_class;
        let all = Vec::from_iter(0..labels.len());
        let random = &mut generator(random_seed, "balance");
        let mut drawn = DrawnSamples::default();
        for &class in classes.iter().cycle().take(self.repeats) {
            let (own, others): (Vec<usize>, Vec<usize>) = all
                .iter()
                .partition(|&&test| labels[test].class() == Some(class));
            if own.len() < from_class || others.len() < from_others {
                return Err(Error::Input(format!(
                    "--sample-size {size} takes {from_class} tests of class {class} and \
                     {from_others} of others, but there are {} and {}",
                    own.len(),
                    others.len()
                )));
            }
            drawn.uniform.push(sample(&all, size, random));
            let mut heavy = sample(&own, from_class, random);
            heavy.extend(sample(&others, from_others, random));
            drawn.heavy.push(heavy);
        }
        Ok(drawn)
    }
}

fn sample(pool: &[usize], count: usize, random: &mut Random) -> Sample {
    pool.sample(random, count).copied().collect()
}

fn classes_of(labels: &[Label]) -> BTreeSet<usize> {
    labels.iter().filter_map(|label| label.class()).collect()
}

fn groups(run: &PreparedRun) -> Result<Vec<Group>> {
    let mut groups = Vec::new();
    for family in run.edited_families() {
        let counted = family
            .mutants
            .iter()
            .filter(|scored| scored.verdict.counts());
        groups.push(Group {
            name: name_of(family.kind()),
            mutants: counted
                .map(|scored| scored.row.killers().collect())
                .collect(),
        });
    }
    if let Some(family) = &run.pre_training {
        let instances = &family.instances;
        let mutants: Vec<&Program> = family.plan.programs().collect();
        let trainings = (mutants.len() + 1) * instances.roles.judges.len();
        run.context.log.stage("Training", trainings as u64);
        groups.push(Group {
            name: name_of(Family::PreTraining),
            mutants: judges_as_mutants(run.context, instances, &mutants)?,
        });
        groups.push(Group {
            name: "healthy",
            mutants: judges_as_mutants(run.context, instances, &[&Program::Healthy])?,
        });
    }
    Ok(groups)
}

/// Treats each judge of the `programs` as a mutant of the user's model.
fn judges_as_mutants(
    context: &Context,
    instances: &Instances,
    programs: &[&Program],
) -> Result<Vec<Killers>> {
    let predictions = &context.predictions;
    let passed = predictions.right_count().max(1);
    let mut mutants = Vec::new();
    for program in programs {
        let judges = instances.judges(program)?;
        for answers in judges.answers(context, Tests::Set(context.tests()))? {
            let killers = killers(&predictions.right, &answers);
            if !is_trivial(killers.len() as f64 / passed as f64) {
                mutants.push(killers);
            }
        }
    }
    Ok(mutants)
}

/// The tests on which the `model` is right and the `instance` is wrong.
fn killers(model: &[bool], instance: &[bool]) -> Killers {
    let tests = 0..model.len();
    tests
        .filter(|&test| model[test] && !instance[test])
        .collect()
}

/// Nothing if there are no `mutants`. `right` says which tests the model passes.
fn measure(
    mutants: &[Killers],
    sample: &Sample,
    labels: &[Label],
    right: &[bool],
) -> Option<Measures> {
    let mut killing_classes = Vec::new();
    let mut killing_tests = Vec::new();
    for killers in mutants {
        let in_sample = killers.iter().filter(|test| sample.contains(test));
        let killers: Vec<Label> = in_sample.map(|&test| labels[test].clone()).collect();
        killing_classes.push(classes_of(&killers).len() as f64);
        killing_tests.push(killers.len() as f64);
    }
    let passed = sample.iter().filter(|&&test| right[test]).count();
    Some(Measures {
        class_wise: mean(killing_classes)? / classes_of(labels).len() as f64,
        error_rate: mean(killing_tests)? / passed.max(1) as f64,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_class_in_turn_takes_four_fifths_of_a_heavy_sample() {
        let labels: Vec<Label> = (0..90).map(|test| Label::Class(test % 3)).collect();
        let samples = Samples {
            sample_size: 20,
            repeats: 7,
        };
        let DrawnSamples { uniform, heavy } = samples.draw(&labels, 0).unwrap();
        assert_eq!([uniform.len(), heavy.len()], [7, 7]);
        for (repeat, (uniform, heavy)) in uniform.iter().zip(&heavy).enumerate() {
            let of_class = heavy.iter().filter(|&test| test % 3 == repeat % 3).count();
            assert_eq!([uniform.len(), heavy.len(), of_class], [20, 20, 16]);
        }
    }

    #[test]
    fn only_tests_in_the_sample_that_the_model_passes_kill() {
        let labels = [0, 0, 1, 1, 2].map(Label::Class);
        let right = [true, true, true, false, true];
        let always_wrong = killers(&right, &[false; 5]);
        let always_right = killers(&right, &[true; 5]);
        let sample = Sample::from([0, 1, 2, 3]);
        let expected = Measures {
            class_wise: 1.0 / 3.0,
            error_rate: 0.5,
        };
        let measured = measure(&[always_wrong, always_right], &sample, &labels, &right);
        assert_eq!(measured, Some(expected));
    }
}
