//! What a run records of its model, so that the next version can be compared with it when the model
//! itself is no longer at hand.

use serde::{Deserialize, Serialize};

use super::observation::{Pair, ProbeKind};
use super::real_margins::TestMargins;
use super::weights::WeightSample;
use crate::model::Head;
use crate::subject::{Leads, Probe, TestOutputs};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reference {
    /// The number of the model's outputs.
    pub outputs: usize,
    pub head: Head,
    pub margins: TestMargins,
    /// A sample of the original tests, which the mutants have met.
    pub tests: Vec<Probe>,
    /// The rest of them. Version 2 lacks these.
    #[serde(default)]
    pub other_tests: Vec<Probe>,
    /// Every output on some of the tests. Version 2 lacks these too.
    #[serde(default)]
    pub scores: Vec<TestOutputs>,
    /// The original tests that an earlier run has generated. Nothing above is about them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub generated_tests: Vec<usize>,
    pub images: Vec<ImageProbe>,
    /// The release mutants.
    pub faults: Vec<KnownFault>,
    pub weights: WeightSample,
}

/// A generated image, which a review may since have rejected.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ImageProbe {
    pub file: String,
    pub is_graded: bool,
    pub probe: Probe,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KnownFault {
    pub id: String,
    pub operator: String,
    pub strength: String,
    pub response: Response,
}

/// The leads of a changed model, in the order of a [`Reference`]'s tests and images. A mutant need
/// not have met them all.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Response {
    pub on_tests: Vec<Option<Leads>>,
    pub on_images: Vec<Option<Leads>>,
}

impl Reference {
    /// Those of the tests, followed by those of the images.
    pub fn probes(&self) -> impl Iterator<Item = (ProbeKind, &Probe)> + Clone {
        let tests = self.tests.iter().map(|probe| (ProbeKind::Test, probe));
        tests.chain(self.images.iter().map(|image| match image.is_graded {
            true => (ProbeKind::Graded, &image.probe),
            false => (ProbeKind::Kill, &image.probe),
        }))
    }

    /// Each of those that a changed model has met, with its leads in the `response`.
    pub fn pairs<'a>(&'a self, response: &'a Response) -> Vec<Pair<'a>> {
        let met = self.probes().zip(response.leads());
        let pairs = met.filter_map(|((kind, probe), new)| {
            Some(Pair {
                kind,
                old: &probe.leads,
                new: new?,
            })
        });
        pairs.collect()
    }

    /// The same with only the images at these `positions`, in that order.
    pub fn with_images(&self, positions: &[usize]) -> Self {
        let mut chosen = self.clone();
        chosen.images = pick(&self.images, positions);
        for fault in &mut chosen.faults {
            fault.response = fault.response.with_images(positions);
        }
        chosen
    }

    /// Whether all its lists have the lengths that belong together.
    pub fn is_consistent(&self) -> bool {
        let has_rivals = |probe: &Probe| {
            let rivals = &probe.rivals;
            rivals.len() == probe.leads.over_rivals.len()
                && rivals.iter().all(|&rival| rival < self.outputs.max(2))
        };
        let has_all_leads = |KnownFault { response, .. }: &KnownFault| {
            response.on_tests.len() == self.tests.len()
                && response.on_images.len() == self.images.len()
        };
        let is_test = |test: usize| test < self.original_tests();
        let is_row =
            |row: &TestOutputs| is_test(row.test) && row.scores.len() == self.outputs.max(2);
        let mut tests = self.tests.iter().chain(&self.other_tests);
        tests.all(|probe| is_test(probe.test) && has_rivals(probe))
            && self.images.iter().all(|image| has_rivals(&image.probe))
            && self.scores.iter().all(is_row)
            && self.faults.iter().all(has_all_leads)
    }

    pub fn original_tests(&self) -> usize {
        self.margins.tests + self.generated_tests.len()
    }

    pub fn graded_count(&self) -> usize {
        self.images.iter().filter(|image| image.is_graded).count()
    }
}

impl Response {
    /// In the order of [`Reference::probes`].
    pub fn leads(&self) -> impl Iterator<Item = Option<&Leads>> + Clone {
        self.on_tests
            .iter()
            .chain(&self.on_images)
            .map(Option::as_ref)
    }

    /// The same on only the probes that the `other` has met.
    pub fn on_probes_of(&self, other: &Self) -> Self {
        let common = |own: &[Option<Leads>], others: &[Option<Leads>]| {
            let pairs = own.iter().zip(others);
            Vec::from_iter(pairs.map(|(own, other)| other.as_ref().and(own.clone())))
        };
        Self {
            on_tests: common(&self.on_tests, &other.on_tests),
            on_images: common(&self.on_images, &other.on_images),
        }
    }

    pub fn with_images(&self, positions: &[usize]) -> Self {
        Self {
            on_tests: self.on_tests.clone(),
            on_images: pick(&self.on_images, positions),
        }
    }
}

fn pick<T: Clone>(items: &[T], positions: &[usize]) -> Vec<T> {
    positions.iter().map(|&at| items[at].clone()).collect()
}
