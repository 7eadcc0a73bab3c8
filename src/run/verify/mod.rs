//! The release gate: a run's tests against the next model.

mod answers;
mod healthy;
mod limits;
mod outputs;
mod resemblance;
mod set;

use std::path::Path;
use std::time::Instant;

use mutaug_datasets::Dataset;

use self::answers::Answers;
use self::limits::Standard;
use super::baseline::{check_tolerance, rounding_margin};
use super::inputs::{self, first_images};
use super::protection::InputPaths;
use super::settings::{Settings, required};
use super::stored::Expectations;
use crate::model::onnx;
use crate::observer::Observer;
use crate::report::{FailedTest, Provenance, Report, TestGroup, Verification, label_value};
use crate::score::Subject;
use crate::{Error, Result};

/// Runs the tests of the finished `run` against `settings.model`. The settings may name `healthy`
/// models; wherever else they say nothing, the run's own apply. The run's model need not be at hand.
///
/// It is an error if no group of tests could have failed.
pub fn verify(run: &Path, settings: &Settings, observer: &dyn Observer) -> Result<Verification> {
    let start = Instant::now();
    let report = Report::read(run)?;
    let expected = Expectations::read(run)?;
    let model = required(&settings.model, "model")?;
    let own_settings = set::settings_of(run, &report)?;
    let settings = &settings.or(&own_settings)?;
    settings.on_threads(|| {
        let (subject, tests) = inputs::open(settings)?;
        observer.note(&format!(
            "Device: {} ({})",
            subject.engine.backend(),
            subject.engine.name()
        ));
        let as_stored = set::as_stored(&tests, &subject, settings, &own_settings);
        set::check(
            &as_stored,
            &report,
            &expected,
            run,
            required(&settings.tests, "tests")?,
            observer,
        )?;
        if let Some(noise) = expected.noise {
            check_tolerance(settings, noise)?;
        }

        observer.stage("Running the model", 0);
        let rounding = onnx::contents(model)?.output_rounding(&subject.model.output.name);
        let answers = Answers::of(&subject, &tests, rounding, observer)?;
        let healthy = match &settings.healthy {
            Some(folder) => {
                let new_model = healthy::NewModel {
                    subject: &subject,
                    answers: &answers,
                };
                healthy::from_files(
                    folder, settings, new_model, &tests, &report, &expected, observer,
                )?
            }
            None => healthy::from_run(&report, &expected, observer),
        };
        let standard = if healthy.is_empty() {
            Standard::OldModel {
                noise: noise(&subject, &tests, settings, &report, &expected, observer)?,
            }
        } else {
            Standard::Healthy(&healthy)
        };
        let groups = limits::judge(&report, &expected, &answers, standard);
        if groups.iter().all(|group| group.untested) {
            return Err(cannot_fail(run, settings, healthy.len()));
        }

        let passed = groups.iter().all(TestGroup::passed);
        let mut read = InputPaths::named_in(settings);
        read.add_set(&tests);
        Ok(Verification {
            passed,
            model: model.display().to_string(),
            healthy_models: healthy.len(),
            groups,
            failures: new_failures(&report, &expected, &answers, &tests),
            resembles: if passed {
                Vec::new()
            } else {
                resemblance::closest(&report, &answers.failures())
            },
            provenance: Provenance {
                run: run.into(),
                inputs: read.files,
                seconds: start.elapsed().as_secs_f64(),
            },
        })
    })
}

/// The old model's rounding noise. A run that did not store it bounds it, and the new model's own stands in for it.
fn noise(
    subject: &Subject,
    tests: &Dataset,
    settings: &Settings,
    report: &Report,
    expected: &Expectations,
    observer: &dyn Observer,
) -> Result<f32> {
    if expected.noise.is_some() || expected.borderline.is_empty() {
        return Ok(expected.noise.unwrap_or(0.0));
    }
    let originals = first_images(tests, Some(report.tests.original));
    let measured = rounding_margin(subject, &originals, settings.random_seed(), observer)?;
    let bounds = [
        report.search.as_ref().map(|search| search.least_margin),
        settings.tolerance.map(|error| error as f32),
    ];
    Ok(bounds.into_iter().flatten().fold(measured, f32::min))
}

fn cannot_fail(run: &Path, settings: &Settings, healthy_models: usize) -> Error {
    if healthy_models > 0 {
        let cause = format!(
            "this check cannot fail: {healthy_models} healthy models leave so much doubt that every test may be wrong; \
             give --healthy more of them, about 20"
        );
        return Error::file(settings.healthy.as_deref().unwrap_or(run), cause);
    }
    let remedy = if settings.tolerance.is_some() {
        "a wider --tolerance"
    } else {
        "tests that it is surer of"
    };
    let cause = format!(
        "this check cannot fail: the run's model passes no test by more than its rounding noise; make the run again with {remedy}"
    );
    Error::file(run, cause)
}

fn new_failures(
    report: &Report,
    expected: &Expectations,
    answers: &Answers,
    tests: &Dataset,
) -> Vec<FailedTest> {
    let is_new =
        |test: &usize| !answers.is_finite(*test) || expected.failed.binary_search(test).is_err();
    let failure = |test: usize| FailedTest {
        test,
        label: label_value(tests.labels()[test]),
        file: test
            .checked_sub(report.tests.original)
            .map(|image| report.images[image].file.clone()),
    };
    answers
        .failures()
        .into_iter()
        .filter(is_new)
        .map(failure)
        .collect()
}
