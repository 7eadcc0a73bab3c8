//! What a run records of its model, so that the next version can be compared with it when the model
//! itself is no longer at hand.

use serde::{Deserialize, Serialize};

use super::real_margins::TestMargins;
use super::weights::WeightSample;
use crate::model::Head;
use crate::subject::{Leads, Probe};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reference {
    /// The number of the model's outputs.
    pub outputs: usize,
    pub head: Head,
    pub margins: TestMargins,
    /// A sample of the original tests.
    pub tests: Vec<Probe>,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProbeKind {
    Test,
    Graded,
    Kill,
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
        let has_rivals = |(_, probe): (ProbeKind, &Probe)| {
            let rivals = &probe.rivals;
            rivals.len() == probe.leads.over_rivals.len()
                && rivals.iter().all(|&rival| rival < self.outputs.max(2))
        };
        let has_all_leads = |KnownFault { response, .. }: &KnownFault| {
            response.on_tests.len() == self.tests.len()
                && response.on_images.len() == self.images.len()
        };
        self.probes().all(has_rivals)
            && self
                .tests
                .iter()
                .all(|probe| probe.test < self.margins.tests)
            && self.faults.iter().all(has_all_leads)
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

    /// Whether the model is right on each probe.
    pub fn right(&self) -> impl Iterator<Item = Option<bool>> {
        self.leads().map(|leads| Some(leads?.margin > 0.0))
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
