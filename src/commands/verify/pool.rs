//! What real images say of the next version: those of `--pool`, or else the run's sample of its own.

use std::collections::BTreeSet;

use mutaug_datasets::{Dataset, Label};
use sha2::{Digest, Sha256};

use super::baseline::{Baseline, Origin};
use super::next_version::NextVersion;
use crate::config::{Options, Settings, keys};
use crate::family::{Inputs, first_images};
use crate::harm::{Disagreements, Flips, PoolMargins};
use crate::model::onnx;
use crate::observer::Observer;
use crate::open;
use crate::pool::{Accuracy, Entry, Pool, Readers, Survey};
use crate::report::{ImagePurpose, PoolComparison, Question, Questions};
use crate::store::StoredRun;
use crate::subject::class_names;
use crate::{Error, Result};

/// A person labels these in about ten minutes.
const MAX_QUESTIONS: usize = 100;
/// Labels are a random sample as far as they follow the order in which they are asked for. A person
/// may skip some.
const MIN_SHARE_ANSWERED: f64 = 0.75;
/// In images. A barely harmful change flips narrow answers, each of which costs about this much.
const COST_OF_USUAL_FLIP: f64 = 0.5;

/// The real images on which the version has changed the old model's answer.
pub struct RealImages {
    /// The number that it has met.
    pub images: usize,
    /// Of each changed answer.
    pub costs: Vec<f64>,
    pub usual_cost: f64,
    /// Whether they are like real data, and enough to show the allowed drop.
    pub measure: bool,
    /// Those that the old model has answered on any.
    pub classes: BTreeSet<usize>,
    /// Present if they come from `--pool`, and measure.
    pub margins: Option<PoolMargins>,
}

/// Both models' answers on `--pool`.
pub struct OnPool {
    pool: Pool,
    survey: Survey,
    /// Positions among the survey's entries, in a random order that suits every version alike.
    disagreements: Vec<usize>,
    class_names: Vec<String>,
}

impl RealImages {
    pub fn of_run(baseline: &Baseline, next: &NextVersion) -> Option<Self> {
        let pool = baseline.report()?.pool.as_ref()?;
        let mut real = Vec::from_iter((baseline.original..).zip(baseline.images()));
        real.retain(|(_, image)| image.purpose == ImagePurpose::Real);
        let lost = real.iter().filter(|&&(test, _)| !next.answers.right[test]);
        let mut costs = Vec::from_iter(real.iter().filter_map(|(_, image)| image.loss));
        costs.retain(|&cost| cost > 0.0);
        costs.sort_by(f64::total_cmp);
        let classes = real.iter().flat_map(|(_, image)| image.label.classes());
        Some(Self {
            images: real.len(),
            // The narrower half of the sample is where such a change shows.
            usual_cost: *costs.get(costs.len() / 4)?,
            costs: lost.filter_map(|(_, image)| image.loss).collect(),
            measure: pool.measures_losses,
            classes: classes.collect(),
            margins: None,
        })
    }
}

impl OnPool {
    /// There is none without `--pool`.
    pub fn measure(
        baseline: &Baseline,
        next: &NextVersion,
        options: &Options,
        observer: &dyn Observer,
    ) -> Result<Option<Self>> {
        let (Some(version), Some(_)) = (&next.model, &options.pool.path) else {
            return Ok(None);
        };
        let Some(reference) = &baseline.reference else {
            let rule =
                "this run has no record of harm, which --pool needs; use `verify --baseline`";
            return Err(Error::Input(rule.into()));
        };
        let reopened;
        let (own, old) = match &baseline.origin {
            Origin::Model(context) => (options, &context.inputs),
            Origin::Run(run) => {
                reopened = old_model(run, &next.scores.tests, options)?;
                (&reopened.0, &reopened.1)
            }
        };
        let Some(pool) = open::pool(own, old, observer)? else {
            return Ok(None);
        };
        let readers = Readers {
            model: &old.subject,
            version: Some(&version.inputs.subject),
            tests: &first_images(&old.tests, baseline.original),
        };
        let accuracy = Accuracy {
            given: options.harm.accuracy,
            tests: &reference.margins,
        };
        let mut survey = Survey::of(&pool, readers, accuracy, observer)?;
        let names = [next.tests.class_names(), old.tests.class_names()];
        for entry in &mut survey.entries {
            entry.next_answer = entry.next_answer.take().and_then(|it| renamed(it, names));
        }
        let entries = &survey.entries;
        let mut disagreements = Vec::from_iter(0..entries.len());
        disagreements.retain(|&at| entries[at].next_answer.as_ref() != Some(&entries[at].answer));
        disagreements.sort_by_cached_key(|&at| Sha256::digest(pool.set.name(entries[at].position)));
        let classes = Vec::from_iter(0..old.subject.classes().unwrap_or(0));
        Ok(Some(Self {
            class_names: class_names(&classes, &old.tests),
            pool,
            survey,
            disagreements,
        }))
    }

    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    pub fn real_images(&self, allowed_drop: f64) -> RealImages {
        let survey = &self.survey;
        let answers = survey.entries.iter().map(|entry| entry.answer.classes());
        RealImages {
            images: survey.entries.len(),
            costs: self.disagreeing().map(|own| survey.cost(own)).collect(),
            usual_cost: COST_OF_USUAL_FLIP / survey.entries.len() as f64,
            measure: survey.measures(allowed_drop),
            classes: answers.flatten().copied().collect(),
            margins: survey.margins(allowed_drop),
        }
    }

    /// On its own training set, the old model would win whatever the version is like.
    pub fn labelled(&self) -> Option<Disagreements> {
        let mut sample = Vec::new();
        let mut in_order = 0;
        for (nth, entry) in (1..).zip(self.disagreeing()) {
            sample.extend(entry.label.as_ref().map(|label| (label, entry)));
            if sample.len() as f64 >= MIN_SHARE_ANSWERED * f64::from(nth) {
                in_order = sample.len();
            }
        }
        let mut flips = Flips::default();
        for &(label, entry) in &sample[..in_order] {
            flips.broken += usize::from(entry.answer == *label);
            flips.fixed += usize::from(entry.next_answer.as_ref() == Some(label));
        }
        (!self.survey.is_training).then_some(Disagreements {
            images: self.survey.entries.len(),
            count: self.disagreements.len(),
            labelled: in_order,
            flips,
        })
    }

    /// With the images to label next, if labels `are_wanted`.
    pub fn comparison(&self, are_wanted: bool) -> (PoolComparison, Questions) {
        let set = &self.pool.set;
        let open = self.disagreeing().filter(|entry| entry.label.is_none());
        let open = open.take(if are_wanted && !self.survey.is_training {
            MAX_QUESTIONS
        } else {
            0
        });
        let asked = Vec::from_iter(open.map(|entry| Question {
            position: entry.position,
            answers: Vec::from_iter(entry.next_answer.iter().chain([&entry.answer]).cloned()),
        }));
        let given = self.pool.labels.iter().enumerate();
        let comparison = PoolComparison {
            images: self.survey.entries.len(),
            is_training_set: self.survey.is_training,
            disagreements: self.disagreements.len(),
            labelled: self.labelled().map_or(0, |sample| sample.labelled),
            to_label: asked.iter().map(|own| set.name(own.position)).collect(),
            page: None,
        };
        let questions = Questions {
            set: set.clone(),
            class_names: self.class_names.clone(),
            given: Vec::from_iter(given.filter_map(|(at, label)| Some((at, label.clone()?)))),
            asked,
        };
        (comparison, questions)
    }

    fn disagreeing(&self) -> impl Iterator<Item = &Entry> {
        let positions = self.disagreements.iter();
        positions.map(|&at| &self.survey.entries[at])
    }
}

/// The run's model with its own preprocessing, and the options that read the pool for it.
pub fn old_model(run: &StoredRun, tests: &Dataset, options: &Options) -> Result<(Options, Inputs)> {
    let settings = Settings {
        model: run.settings.model.clone(),
        ..options
            .settings
            .only(&[keys::MACHINE, keys::POOL, &["skip-bad"]])?
    };
    let own = open::options(&settings.or(&run.settings_for_tests()?)?)?;
    let path = own.model_path()?;
    let remedy = "--pool needs the run's model; put it back, or use `verify --baseline`";
    if !path.exists() {
        return Err(Error::file(path, format!("it is missing, and {remedy}")));
    }
    let inputs = open::inputs_with(&own, open::Load::Tests, |_| Ok(tests.clone()))?;
    if !run.has_model(&onnx::contents(path)?.digest, &inputs.subject.model.graph) {
        return Err(Error::file(path, format!("it has changed, and {remedy}")));
    }
    Ok((own, inputs))
}

/// The version's answer in the old model's order of classes, unless the old one lacks that class.
fn renamed(answer: Label, [new, old]: [&[String]; 2]) -> Option<Label> {
    let name = answer.class().and_then(|class| new.get(class));
    match name.filter(|_| new != old && !old.is_empty()) {
        Some(name) => old.iter().position(|own| own == name).map(Label::Class),
        None => Some(answer),
    }
}
