//! Which test sets catch faults that no operator made.

use std::path::{Path, PathBuf};

use mutaug_datasets::Dataset;
use rand::seq::SliceRandom;
use serde_json::json;

use super::findings::{Findings, check_outside, claim};
use crate::model::Graph;
use crate::observer::{Muted, Observer};
use crate::report::chart::{Bar, Bars};
use crate::run::context::Context;
use crate::run::families::Chosen;
use crate::run::identity::Identity;
use crate::run::inputs::{open_instance, open_set};
use crate::run::instances::{check_healthy, given_programs, onnx_files};
use crate::run::parts::{Parts, Purpose};
use crate::run::settings::required;
use crate::run::stored::SearchBasis;
use crate::run::version1::change_since;
use crate::score::intervals::wilson;
use crate::score::{Comparison, Tests, share};
use crate::search::{Find, as_tests};
use crate::{Error, Report, Result, Settings};

const SETS: [&str; 5] = ["original", "random", "boundary", "enlarged", "reference"];
/// The number of random splits of the healthy instances on which false alarms are counted.
const SPLITS: usize = 200;

/// Applies the statistical kill to each folder of faulty instances in `faults`, against the fixed program's
/// instances in `settings.healthy`. It does so on the original tests of the finished `run`, on those with as many
/// random or boundary images, on the enlarged set, and on the `reference` set if there is one.
pub fn detection(
    run: &Path,
    settings: &Settings,
    faults: &Path,
    reference: Option<&Path>,
    observer: &dyn Observer,
) -> Result<Findings> {
    let healthy = required(&settings.healthy, "healthy")?;
    [faults]
        .into_iter()
        .chain(reference)
        .try_for_each(|input| check_outside(input, settings))?;
    let (report, faults, files) = (
        Report::read(run)?,
        given_programs(faults)?,
        onnx_files(healthy)?,
    );
    let search = report
        .search
        .as_ref()
        .ok_or_else(|| Error::file(run, "this run only scored, so it has no enlarged set"))?;
    if files.len() < 4 {
        return Err(Error::file(
            healthy,
            "counting false alarms takes at least 4 healthy instances",
        ));
    }
    let own = &Settings {
        device: settings.device,
        threads: settings.threads,
        time_limit: None,
        ..Settings::of_run(run)?
    };
    own.on_threads(|| {
        let context = Context::open(own, observer)?;
        let identity = Identity::of(context.inputs())?;
        if let Some(change) = change_since(&context, &identity, run)? {
            return Err(change.refusal(own, run));
        }
        check_healthy(&context, &files)?;
        let folder = claim(
            &Settings {
                out: settings.out.clone(),
                ..own.clone()
            },
            "detection",
        )?;
        // The baselines are made as the run made them, and the faults have no part in that.
        let memo = context.memo(&folder, &identity);
        let mut parts = Parts::prepare(
            &context,
            Chosen {
                post: None,
                pre: None,
            },
            Purpose::Search,
            memo,
        )?;
        if let Some(ground) = &mut parts.ground {
            ground.adopt(SearchBasis::of(search));
        }
        let baselines = parts.baseline_images(report.images.len())?;
        let sets = Sets {
            context: &context,
            added: [&baselines[1], &baselines[0]],
            whole: [Some(run.join(&report.tests.path).as_path()), reference]
                .into_iter()
                .flatten()
                .map(|path| open_set(own, &context.subject, path))
                .collect::<Result<_>>()?,
        };
        observer.stage("Running instances", 1 + faults.len() as u64);
        let healthy = sets.accuracies(&files)?;
        let faulty: Vec<_> = faults
            .iter()
            .map(|fault| sets.accuracies(fault.files()))
            .collect::<Result<_>>()?;

        let test = settings.kill_test.unwrap_or_default();
        let (mut rows, mut summary, mut bars) = (Vec::new(), Vec::new(), Vec::new());
        for (nth, (set, healthy)) in SETS.iter().zip(&healthy).enumerate() {
            let verdicts: Vec<Comparison> = faulty
                .iter()
                .map(|fault| test.compare(healthy, &fault[nth]))
                .collect();
            rows.extend(faults.iter().zip(&verdicts).map(|(fault, found)| {
                json!([
                    set,
                    fault.id(),
                    found.killed(),
                    found.p_value,
                    found.effect_size
                ])
            }));
            let (mut pool, mut random) = (
                healthy.clone(),
                crate::seeding::generator(0, "false alarms"),
            );
            let false_alarms = share((0..SPLITS).map(|_| {
                pool.shuffle(&mut random);
                let (posing, rest) = pool.split_at(faulty[0][nth].len().min(pool.len() / 2));
                test.compare(rest, posing).killed()
            }));
            let detected = verdicts.iter().filter(|found| found.killed()).count();
            summary.push(json!([set, faults.len(), detected, false_alarms]));
            let value = detected as f64 / faults.len() as f64;
            bars.push(Bar {
                name: (*set).into(),
                value,
                interval: Some(wilson(value, faults.len())),
                group: usize::from(*set != "enlarged"),
            });
        }
        let mut findings = Findings::new("detection");
        findings.table(
            &folder,
            "detection",
            &["set", "fault", "detected", "p_value", "effect_size"],
            rows,
        )?;
        findings.table(
            &folder,
            "summary",
            &["set", "faults", "detected", "false_alarm_rate"],
            summary,
        )?;
        findings.plot(
            &folder,
            "detected",
            Bars {
                title: "Faults detected",
                bars,
            },
        )?;
        findings.finish(&folder)
    })
}

/// The original tests, those with each list of `added` images, and the `whole` other sets: the order of [`SETS`].
struct Sets<'a> {
    context: &'a Context<'a>,
    added: [&'a [Find]; 2],
    whole: Vec<Dataset>,
}

impl Sets<'_> {
    /// For each set, the accuracy of each instance.
    fn accuracies(&self, files: &[PathBuf]) -> Result<Vec<Vec<f64>>> {
        let Context {
            settings,
            subject,
            tests,
            clock,
            ..
        } = self.context;
        let graphs: Vec<Graph> = files
            .iter()
            .map(|file| Ok(open_instance(settings, subject, file)?.graph))
            .collect::<Result<_>>()?;
        let answers = |tests: Tests| subject.answers(&graphs, tests, &Muted(clock));
        let mut sets = vec![answers(Tests::Set(tests))?];
        for images in self.added {
            let new = answers(Tests::Framed(&as_tests(images)))?;
            sets.push(
                sets[0]
                    .iter()
                    .zip(new)
                    .map(|(old, new)| [&old[..], &new].concat())
                    .collect(),
            );
        }
        self.whole
            .iter()
            .try_for_each(|set| answers(Tests::Set(set)).map(|answers| sets.push(answers)))?;
        clock.advance(1);
        Ok(sets
            .into_iter()
            .map(|answers| answers.into_iter().filter_map(share).collect())
            .collect())
    }
}
