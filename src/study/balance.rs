//! DeepMutation's comparison of uniform test sets with those that one class dominates.

use std::collections::BTreeSet;

use mutaug_datasets::Label;
use rand::seq::IndexedRandom;
use serde_json::json;

use super::findings::{Findings, claim};
use super::lab::name_of;
use crate::observer::Observer;
use crate::report::Family;
use crate::report::chart::{Bar, Bars};
use crate::run::context::Context;
use crate::run::families::Chosen;
use crate::run::identity::Identity;
use crate::run::instances::Program;
use crate::run::parts::{Parts, Purpose};
use crate::score::intervals::mean_with_interval;
use crate::score::{Row, Tests, mean};
use crate::seeding::generator;
use crate::{Error, Result, Settings};

/// The share of a heavy sample that its class takes.
const HEAVY_SHARE: f64 = 0.8;
const SAMPLINGS: [&str; 2] = ["uniform", "heavy"];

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

/// Gives the class-wise score and the error rate of uniform samples of the tests, and of samples that are mostly of
/// one class. Each instance of a pre-training mutant counts as a mutant, and healthy retrainings are the control.
pub fn balance(
    settings: &Settings,
    samples: &Samples,
    observer: &dyn Observer,
) -> Result<Findings> {
    let settings = &Settings {
        placebos: Some(0),
        ..settings.clone()
    };
    settings.on_threads(|| {
        let chosen = Chosen::from(settings)?;
        let context = Context::open(settings, observer)?;
        let (labels, right) = (context.tests.labels(), &context.baseline.right);
        let pairs = samples.draw(labels, settings.random_seed())?;
        let folder = claim(settings, "balance")?;
        let parts = Parts::prepare(
            &context,
            chosen,
            Purpose::Score,
            context.memo(&folder, &Identity::of(context.inputs())?),
        )?;

        let (mut rows, mut summary, mut bars) = (Vec::new(), Vec::new(), Vec::new());
        for (family, mutants) in families(&parts)? {
            for (group, sampling) in SAMPLINGS.into_iter().enumerate() {
                let measured: Vec<[f64; 2]> = pairs
                    .iter()
                    .filter_map(|pair| measure(&mutants, &pair[group], labels, right))
                    .collect();
                let row = |(repeat, [score, errors]): (usize, &[f64; 2])| {
                    json!([family, sampling, repeat, score, errors])
                };
                rows.extend(measured.iter().enumerate().map(row));
                let (score, interval) =
                    mean_with_interval(&Vec::from_iter(measured.iter().map(|[score, _]| *score)));
                let interval = interval.map(|ends| ends.map(|end| end.clamp(0.0, 1.0)));
                let [low, high] = [0, 1].map(|end| interval.map(|interval| interval[end]));
                let error_rate = mean(measured.iter().map(|[_, errors]| *errors));
                summary.push(json!([
                    family,
                    sampling,
                    mutants.len(),
                    score,
                    low,
                    high,
                    error_rate
                ]));
                bars.extend(score.map(|value| Bar {
                    name: format!("{family} {sampling}"),
                    value,
                    interval,
                    group,
                }));
            }
        }
        let mut findings = Findings::new("balance");
        findings.table(
            &folder,
            "balance",
            &["family", "sampling", "repeat", "class_wise", "error_rate"],
            rows,
        )?;
        let header = [
            "family",
            "sampling",
            "mutants",
            "class_wise",
            "low",
            "high",
            "error_rate",
        ];
        findings.table(&folder, "summary", &header, summary)?;
        findings.plot(
            &folder,
            "class-wise",
            Bars {
                title: "Class-wise score",
                bars,
            },
        )?;
        findings.finish(&folder)
    })
}

impl Samples {
    /// For each repeat, the tests of each of the [`SAMPLINGS`].
    fn draw(&self, labels: &[Label], seed: u64) -> Result<Vec<[BTreeSet<usize>; 2]>> {
        let (classes, size) = (Vec::from_iter(classes_of(labels)), self.sample_size);
        if classes.len() < 2 || size == 0 || !(1..=10_000).contains(&self.repeats) {
            let needs =
                "two classes or more, a --sample-size of at least 1, and --repeats from 1 to 10000";
            return Err(Error::Input(format!("this study needs {needs}")));
        }
        let (all, mut random) = (Vec::from_iter(0..labels.len()), generator(seed, "balance"));
        let heavy = (HEAVY_SHARE * size as f64).round() as usize;
        let pair = |&class: &usize| {
            let (own, others): (Vec<usize>, Vec<usize>) = all
                .iter()
                .partition(|&&at| labels[at].class() == Some(class));
            if own.len() < heavy || others.len() < size - heavy {
                return Err(Error::Input(format!(
                    "--sample-size {size} takes {heavy} tests of class {class} and {} of others, but there are {} and {}",
                    size - heavy,
                    own.len(),
                    others.len()
                )));
            }
            let mut sample = |pool: &[usize], count| {
                BTreeSet::from_iter(pool.sample(&mut random, count).copied())
            };
            Ok([
                sample(&all, size),
                &sample(&own, heavy) | &sample(&others, size - heavy),
            ])
        };
        classes
            .iter()
            .cycle()
            .take(self.repeats)
            .map(pair)
            .collect()
    }
}

fn classes_of(labels: &[Label]) -> BTreeSet<usize> {
    labels.iter().filter_map(|label| label.class()).collect()
}

/// The name of each family or control, and the rows of its mutants that count.
fn families(parts: &Parts) -> Result<Vec<(&'static str, Vec<Row>)>> {
    let Context {
        tests,
        baseline,
        clock,
        ..
    } = parts.context;
    let post = parts
        .post
        .as_ref()
        .map(|post| (name_of(Family::PostTraining), post.counted_rows()));
    let mut families = Vec::from_iter(post);
    if let Some((instances, plan)) = parts.pre() {
        let mutated: Vec<&Program> = plan
            .operators
            .iter()
            .flat_map(|operator| &operator.programs)
            .collect();
        clock.stage(
            "Training",
            ((mutated.len() + 1) * instances.roles.judges.len()) as u64,
        );
        for (name, programs) in [
            (name_of(Family::PreTraining), mutated),
            ("healthy", vec![&Program::Healthy]),
        ] {
            let mut rows = Vec::new();
            for program in programs {
                let answers = instances
                    .judges(program)?
                    .answers(parts.context, Tests::Set(tests))?;
                rows.extend(
                    answers
                        .iter()
                        .map(|answers| Row::of_answers(&baseline.right, answers)),
                );
            }
            rows.retain(|row| row.verdict(baseline.right_count()).counts());
            families.push((name, rows));
        }
    }
    Ok(families)
}

/// The class-wise score and the error rate on a `sample`, if there are mutants.
fn measure(
    mutants: &[Row],
    sample: &BTreeSet<usize>,
    labels: &[Label],
    right: &[bool],
) -> Option<[f64; 2]> {
    let killers = |row: &Row| {
        Vec::from_iter(
            row.killers()
                .filter(|test| sample.contains(test))
                .map(|test| labels[test]),
        )
    };
    let killers: Vec<Vec<Label>> = mutants.iter().map(killers).collect();
    let passed = sample.iter().filter(|&&test| right[test]).count().max(1);
    Some([
        mean(
            killers
                .iter()
                .map(|killers| classes_of(killers).len() as f64),
        )? / classes_of(labels).len() as f64,
        mean(killers.iter().map(|killers| killers.len() as f64))? / passed as f64,
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_class_in_turn_takes_four_fifths_of_a_heavy_sample() {
        let labels: Vec<Label> = (0..90).map(|at| Label::Class(at % 3)).collect();
        let pairs = Samples {
            sample_size: 20,
            repeats: 7,
        }
        .draw(&labels, 0)
        .unwrap();
        assert_eq!(pairs.len(), 7);
        for (repeat, [uniform, heavy]) in pairs.iter().enumerate() {
            let own = heavy.iter().filter(|&at| at % 3 == repeat % 3).count();
            assert_eq!([uniform.len(), heavy.len(), own], [20, 20, 16]);
        }
    }

    #[test]
    fn only_tests_in_the_sample_that_the_model_passes_kill() {
        let (labels, right) = (
            [0, 0, 1, 1, 2].map(Label::Class),
            [true, true, true, false, true],
        );
        let mutants = [[false; 5], [true; 5]].map(|answers| Row::of_answers(&right, &answers));
        assert_eq!(
            measure(&mutants, &BTreeSet::from([0, 1, 2, 3]), &labels, &right),
            Some([1.0 / 3.0, 0.5])
        );
    }
}
