//! The release gate: a run's tests against the next model.

mod answers;
mod assessment;
mod counts;
mod healthy;
mod limits;
mod next_version;
mod outputs;
mod predictions;
mod resemblance;
mod set;
mod stored_run;

use std::path::{Path, PathBuf};
use std::time::Instant;

use self::assessment::{Assessment, assess};
use self::limits::Standard;
use self::next_version::{NextVersion, Source};
use self::stored_run::StoredRun;
use crate::config::{Options, Settings, Setup};
use crate::family::first_images;
use crate::model::BFLOAT16_BITS;
use crate::mutate::post::Rounding;
use crate::observer::Observer;
use crate::report::{NoEstimate, Provenance, ReleaseRule, TestGroup, Verification};
use crate::store::InputPaths;
use crate::subject::check_tolerance;
use crate::{Error, Result};

/// Runs the tests of the finished `run` against `settings.model`. The settings may name `healthy`
/// models; wherever else they say nothing, the run's own apply. The run's model need not be at
/// hand.
///
/// It is an error if no group of tests could have failed. [`Verifier`] has more choices.
pub fn verify(run: &Path, settings: &Settings, observer: &dyn Observer) -> Result<Verification> {
    let verifier = Verifier::new(run, settings.clone());
    verifier.verify(observer).map_err(Error::without_source)
}

/// Does what [`verify`] does, by the strict rule or for a model that runs somewhere else.
#[derive(Clone, Debug)]
#[must_use = "a verifier does nothing until `verify` is called"]
pub struct Verifier {
    run: PathBuf,
    settings: Settings,
    source: Source,
    is_strict: bool,
}

impl Verifier {
    /// A check of `settings.model` against the finished `run`.
    pub fn new(run: impl Into<PathBuf>, settings: Settings) -> Self {
        Self {
            run: run.into(),
            settings,
            source: Source::Model,
            is_strict: false,
        }
    }

    /// Fails on any wrong answer beyond rounding noise, or beyond the spread of healthy models if
    /// there are some, however little accuracy is lost.
    pub fn strict(mut self) -> Self {
        self.is_strict = true;
        self
    }

    /// Takes the answers from this .npy file or table, and runs no model.
    pub fn predictions(mut self, file: impl Into<PathBuf>) -> Self {
        self.source = Source::Predictions(file.into());
        self
    }

    /// Takes them from a program, which is given the set's path and the path of a file to write.
    /// The `command` is split into words, and runs without a shell.
    pub fn predict_command(mut self, command: impl Into<String>) -> Self {
        self.source = Source::Command(command.into());
        self
    }

    /// Gives the verdict.
    pub fn verify(&self, observer: &dyn Observer) -> Result<Verification> {
        let start = Instant::now();
        let run = StoredRun::read(&self.run)?;
        let options = &Options::resolve(&self.settings_for(&run)?)?;
        options.on_threads(|| {
            if let Some(noise) = run.expected.noise {
                check_tolerance(options.given.tolerance, noise)?;
            }
            let time_limit = self.settings.time_limit;
            let next = NextVersion::run(&self.source, &run, options, time_limit, observer)?;
            self.judge(&run, &next, options, start, observer)
        })
    }

    fn settings_for(&self, run: &StoredRun) -> Result<Settings> {
        // The next model's own files count before the run's settings.
        let given = Setup::default().with_model_config(&self.settings)?;
        let has_model = self.settings.model.is_some();
        let broken_rule = match self.source {
            Source::Model if !has_model => {
                "--model is required, or else --predictions or --predict-command"
            }
            Source::Model => return given.or(&run.settings),
            _ if has_model => "give either --model, or --predictions or --predict-command",
            _ => {
                let settings = given.or(&run.settings)?;
                return Ok(Settings {
                    model: None,
                    ..settings
                });
            }
        };
        Err(Error::Input(broken_rule.into()))
    }

    fn judge(
        &self,
        run: &StoredRun,
        next: &NextVersion,
        options: &Options,
        start: Instant,
        observer: &dyn Observer,
    ) -> Result<Verification> {
        let Assessment {
            mut estimate,
            causes,
        } = assess(run, next, options);
        // Predictions have no weights that would show a retraining.
        let may_be_retrained = next.model.is_none() && causes.is_empty();
        let has_judges = !run.expected.healthy.is_empty();
        if estimate.is_ok() && (options.given.healthy.is_some() || may_be_retrained && has_judges) {
            estimate = Err(NoEstimate::TakenForRetraining);
        }

        let goes_by_harm = estimate.is_ok() && !self.is_strict;
        let healthy = match &options.given.healthy {
            Some(folder) => healthy::from_files(folder, run, next, options, observer)?,
            None if goes_by_harm => Vec::new(),
            None => healthy::from_run(&run.report, &run.expected, observer),
        };
        let (rule, standard) = if healthy.is_empty() {
            let noise = old_model_noise(run, next, options, observer)?;
            let rule = if goes_by_harm {
                ReleaseRule::Harm
            } else {
                ReleaseRule::Strict
            };
            (rule, Standard::OldModel { noise })
        } else {
            (ReleaseRule::Healthy, Standard::Healthy(&healthy))
        };
        let groups = limits::judge(&run.report, &run.expected, &next.answers, standard);
        if groups.iter().all(|group| group.untested) {
            return Err(cannot_fail(run.folder, &options.given, healthy.len()));
        }
        let passed = match &estimate {
            Ok(estimate) if goes_by_harm => {
                let is_finite = groups.iter().all(|group| group.non_finite == 0);
                is_finite && estimate.drop.value <= options.allowed_drop
            }
            _ => groups.iter().all(TestGroup::passed),
        };

        let no_estimate = estimate.as_ref().err().copied();
        let is_retrained =
            no_estimate == Some(NoEstimate::Retrained) || rule == ReleaseRule::Healthy;
        let mut read = InputPaths::named_in(&options.given);
        read.add_set(&next.tests);
        read.files.extend_from_slice(&next.files);
        Ok(Verification {
            passed,
            model: next.name.clone(),
            rule,
            estimated_drop: estimate.as_ref().ok().map(|estimate| estimate.drop),
            estimate_basis: estimate.ok().map(|estimate| estimate.basis),
            causes,
            healthy_models: healthy.len(),
            groups,
            changes: counts::changes(run, next),
            failures: counts::new_failures(run, next),
            resembles: if passed {
                Vec::new()
            } else {
                resemblance::closest(&run.report, &next.answers.failures(), is_retrained)
            },
            provenance: Provenance {
                run: run.folder.into(),
                inputs: read.files,
                seconds: start.elapsed().as_secs_f64(),
                tests: next.tests.clone(),
                no_estimate,
                is_quantised: next.model.as_ref().is_some_and(|model| model.is_quantised),
                may_be_retrained,
            },
        })
    }
}

/// The old model's rounding noise. If the run did not store it, the new model's own stands in for
/// it, up to what the run's margin and tolerance show that it cannot have exceeded.
fn old_model_noise(
    run: &StoredRun,
    next: &NextVersion,
    options: &Options,
    observer: &dyn Observer,
) -> Result<f32> {
    if let Some(noise) = run.expected.noise {
        return Ok(noise);
    }
    // Only borderline tests are excused by it.
    if run.expected.borderline.is_empty() {
        return Ok(0.0);
    }
    let Some(model) = &next.model else {
        return Ok(run
            .report
            .search
            .as_ref()
            .map_or(0.0, |search| search.least_margin));
    };
    let originals = first_images(&next.tests, run.report.tests.original);
    let mut noise = Rounding::measure(
        BFLOAT16_BITS,
        &model.inputs.subject,
        &originals,
        options.random_seed,
        observer,
    )?
    .noise;
    if let Some(search) = &run.report.search {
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
