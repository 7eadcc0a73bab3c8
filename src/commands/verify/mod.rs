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
use crate::config::{Options, Settings, device_note, required};
use crate::family::{Inputs, first_images};
use crate::model::onnx;
use crate::mutate::post::rounding_margin;
use crate::observer::Observer;
use crate::report::{FailedTest, Provenance, Report, TestGroup, Verification, label_value};
use crate::store::{Expectations, InputPaths};
use crate::subject::check_tolerance;
use crate::{Error, Result};

/// Runs the tests of the finished `run` against `settings.model`. The settings may name `healthy`
/// models; wherever else they say nothing, the run's own apply. The run's model need not be at
/// hand.
///
/// It is an error if no group of tests could have failed.
pub fn verify(run: &Path, settings: &Settings, observer: &dyn Observer) -> Result<Verification> {
    let start = Instant::now();
    let report = Report::read(run)?;
    let expected = Expectations::read(run).map_err(Error::without_source)?;
    let model = required(&settings.model, "model")?;
    let own_settings = set::settings_of(run, &report)?;
    let settings = &settings.or(&own_settings)?;
    Options::run(settings, |options| {
        let inputs = options.open_model_and_tests()?;
        let Inputs { subject, tests, .. } = &inputs;
        observer.note(&device_note(&subject.engine));
        let as_stored = set::as_stored(&inputs, options, &own_settings);
        set::check(
            &as_stored,
            &report,
            &expected,
            run,
            options.tests_path()?,
            observer,
        )?;
        if let Some(noise) = expected.noise {
            check_tolerance(settings.tolerance, noise)?;
        }

        observer.stage("Running the model", 0);
        let rounding = onnx::contents(model)?.output_rounding(&subject.model.output.name);
        let answers = Answers::of(subject, tests, rounding, observer)?;
        let healthy = match &settings.healthy {
            Some(folder) => {
                healthy::from_files(folder, &inputs, &answers, &report, &expected, observer)?
            }
            None => healthy::from_run(&report, &expected, observer),
        };
        let standard = if healthy.is_empty() {
            let noise = old_model_noise(&inputs, options, &report, &expected, observer)?;
            Standard::OldModel { noise }
        } else {
            Standard::Healthy(&healthy)
        };
        let groups = limits::judge(&report, &expected, &answers, standard);
        if groups.iter().all(|group| group.untested) {
            return Err(cannot_fail(run, settings, healthy.len()));
        }

        let passed = groups.iter().all(TestGroup::passed);
        let mut read = InputPaths::named_in(settings);
        read.add_set(tests);
        Ok(Verification {
            passed,
            model: model.display().to_string(),
            healthy_models: healthy.len(),
            groups,
            failures: new_failures(&report, &expected, &answers, tests),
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

/// The old model's rounding noise. If the run did not store it, the new model's own stands in for
/// it, up to what the run's margin and tolerance show that it cannot have exceeded.
fn old_model_noise(
    inputs: &Inputs,
    options: &Options,
    report: &Report,
    expected: &Expectations,
    observer: &dyn Observer,
) -> Result<f32> {
    if let Some(noise) = expected.noise {
        return Ok(noise);
    }
    // Only borderline tests are excused by it.
    if expected.borderline.is_empty() {
        return Ok(0.0);
    }
    let originals = first_images(&inputs.tests, report.tests.original);
    let mut noise = rounding_margin(&inputs.subject, &originals, options.random_seed, observer)?;
    if let Some(search) = &report.search {
        noise = noise.min(search.least_margin);
    }
    if let Some(tolerance) = options.given.tolerance {
        noise = noise.min(tolerance as f32);
    }
    Ok(noise)
}

fn cannot_fail(run: &Path, settings: &Settings, healthy_models: usize) -> Error {
    if healthy_models > 0 {
        let cause = format!(
            "this check cannot fail: {healthy_models} healthy models leave so much doubt that \
             every test may be wrong; give --healthy more of them, about 20"
        );
        return Error::file(settings.healthy.as_deref().unwrap_or(run), cause);
    }
    let remedy = if settings.tolerance.is_some() {
        "a wider --tolerance"
    } else {
        "tests that it is surer of"
    };
    let cause = format!(
        "this check cannot fail: the run's model passes no test by more than its rounding noise; \
         make the run again with {remedy}"
    );
    Error::file(run, cause)
}

/// The tests that the new model fails and the old one passed, and all with a non-finite answer.
fn new_failures(
    report: &Report,
    expected: &Expectations,
    answers: &Answers,
    tests: &Dataset,
) -> Vec<FailedTest> {
    let mut failures = Vec::new();
    for test in answers.failures() {
        let had_failed = expected.failed.binary_search(&test).is_ok();
        if had_failed && answers.is_finite(test) {
            continue;
        }
        let image = test.checked_sub(report.tests.original);
        failures.push(FailedTest {
            test,
            label: label_value(tests.labels()[test]),
            file: image.map(|image| report.images[image].file.clone()),
        });
    }
    failures
}
