//! What the next version is compared with: a finished run, or the old model itself.

use std::path::Path;

use mutaug_datasets::Dataset;

use crate::Result;
use crate::config::Options;
use crate::family::{Context, KillRule, PROBES_FOR_CAUSES};
use crate::harm::{ProbeKind, Reference};
use crate::model::onnx;
use crate::observer::Observer;
use crate::open;
use crate::report::{ImageReport, ModelRecord, Report};
use crate::store::{Expectations, StoredRun};
use crate::subject::{Probe, even_positions};

pub struct Baseline<'a> {
    pub model: ModelRecord,
    /// The number of original tests. Any others follow them.
    pub original: usize,
    pub expected: Expectations,
    /// A run lacks it if it did not measure harm.
    pub reference: Option<Reference>,
    pub origin: Origin<'a>,
}

pub enum Origin<'a> {
    Run(Box<StoredRun>),
    Model(Box<Context<'a>>),
}

impl<'a> Baseline<'a> {
    pub fn of_run(folder: &Path) -> Result<Self> {
        let run = StoredRun::open(folder)?;
        Ok(Self {
            model: ModelRecord {
                name: run.report.model.path.clone(),
                digest: run.report.model.digest.clone(),
                preprocessing: Some(
                    open::options(&run.settings_for_tests()?)?
                        .model
                        .preprocessing_in_words(),
                ),
            },
            original: run.report.tests.original,
            expected: Expectations::read(folder)?,
            reference: run.reference()?,
            origin: Origin::Run(Box::new(run)),
        })
    }

    /// Runs the model of the `options` on their tests. Only the strict rule needs its rounding noise.
    pub fn of_model(
        options: &Options,
        is_strict: bool,
        observer: &'a dyn Observer,
    ) -> Result<Self> {
        let path = options.model_path()?;
        let context = open::context(options, open::Load::Tests, observer)?;
        let predictions = &context.predictions;
        let original = context.tests().len();
        let reference = context.subject().task.parts().is_none().then(|| {
            let real = context.tests().real();
            let probed = even_positions(real.len(), PROBES_FOR_CAUSES).into_iter();
            context.reference(&Vec::from_iter(
                probed.map(|nth| predictions.probes[real[nth]].clone()),
            ))
        });
        let mut noise = 0.0;
        if let Some(reference) = reference.as_ref().filter(|_| is_strict) {
            let real = options
                .harm
                .real_margins(&reference.margins, &*context.subject().task);
            noise = KillRule::new(&context, &real, None)?.rounding.noise;
        }
        Ok(Self {
            model: ModelRecord {
                name: path.display().to_string(),
                digest: onnx::contents(path)?.digest,
                preprocessing: Some(options.model.preprocessing_in_words()),
            },
            original,
            expected: Expectations::of(&context, noise),
            reference,
            origin: Origin::Model(Box::new(context)),
        })
    }

    /// Makes the release mutants, unless a run has done so. Returns whether it has made any.
    pub fn add_release_faults(&mut self, options: &Options) -> Result<bool> {
        let (Origin::Model(context), Some(reference)) = (&self.origin, &mut self.reference) else {
            return Ok(false);
        };
        context.add_known_faults(reference, options.search.sizing)?;
        Ok(true)
    }

    pub fn run(&self) -> Option<&StoredRun> {
        match &self.origin {
            Origin::Run(run) => Some(run),
            Origin::Model(_) => None,
        }
    }

    pub fn report(&self) -> Option<&Report> {
        self.run().map(|run| &run.report)
    }

    /// The new images and any checks from a pool, in their order in the set.
    pub fn images(&self) -> impl Iterator<Item = &ImageReport> {
        self.report().into_iter().flat_map(Report::marked_images)
    }

    /// The tests, if they are open already and the `options` would read them in the same way.
    pub fn open_tests(&self, own: &Options, options: &Options) -> Option<&Dataset> {
        let Origin::Model(context) = &self.origin else {
            return None;
        };
        let [own, other] = [own, options].map(|options| &options.reading.common);
        let reads_alike = own.model_class_names == other.model_class_names
            && own.normalisation == other.normalisation;
        reads_alike.then(|| context.tests())
    }

    /// Each probe with its position in the set. Those that the mutants have met come first.
    pub fn probes(&self) -> Vec<(usize, ProbeKind, &Probe)> {
        let Some(reference) = &self.reference else {
            return Vec::new();
        };
        let sampled = reference.tests.iter().map(|probe| probe.test);
        let met = sampled.chain(self.original..).zip(reference.probes());
        let others = reference.other_tests.iter();
        met.map(|(test, (kind, probe))| (test, kind, probe))
            .chain(others.map(|probe| (probe.test, ProbeKind::Test, probe)))
            .collect()
    }

    /// The number of the old model's outputs or classes, if that is known.
    pub fn outputs(&self) -> Option<usize> {
        let classes = self.expected.photos.as_ref().map(|record| record.classes);
        classes.or(self.reference.as_ref().map(|reference| reference.outputs))
    }

    /// Whether an earlier run has generated this original test.
    pub fn is_generated(&self, test: usize) -> bool {
        let reference = self.reference.as_ref();
        reference.is_some_and(|own| own.generated_tests.binary_search(&test).is_ok())
    }

    /// The original tests that are real images.
    pub fn real_tests(&self) -> impl Iterator<Item = usize> {
        (0..self.original).filter(|&test| !self.is_generated(test))
    }

    /// Whether the old model failed this test.
    pub fn had_failed(&self, test: usize) -> bool {
        self.expected.failed.binary_search(&test).is_ok()
    }
}
