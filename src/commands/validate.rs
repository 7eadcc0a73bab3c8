//! Applies the gate to images that were made elsewhere.

use std::path::Path;

use mutaug_datasets::{Dataset, Purpose};
use rayon::prelude::*;
use serde::Serialize;

use crate::Result;
use crate::config::Settings;
use crate::family::Inputs;
use crate::observer::Observer;
use crate::open;
use crate::subject::Subject;
use crate::validity::{Figures, Gate};

/// What the gate makes of one image.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Validity {
    /// Whether it lies among the real images.
    pub in_distribution: bool,
    /// Whether it is near enough to its own class. True where that cannot be checked.
    pub label_plausible: bool,
    /// What was measured.
    pub figures: Figures,
}

/// Applies the gate's seed-free checks, calibrated on the tests, to the set at `images`.
pub fn validate(
    settings: &Settings,
    images: &Path,
    observer: &dyn Observer,
) -> Result<Vec<Validity>> {
    open::with_options(settings, |options| {
        let Inputs { subject, tests, .. } = open::inputs(options)?;
        let mut read_options = options
            .reading
            .like(&tests)
            .of_any_set(Purpose::Any, subject.classes());
        read_options.labels_optional = true;
        let set = Dataset::open(images, &read_options)?;

        open::require_real_tests(options, &tests)?;
        let gate = Gate::calibrate(&subject, &tests)?;
        let percent = 100.0 * gate.real_pass_rate();
        observer.note(&format!(
            "{percent:.1}% of the tests pass the gate themselves."
        ));
        if gate.skips_class_check() || set.labels().is_empty() {
            observer.note(
                "Labels are not checked where there are none, for regression, or for classes with \
                 under five tests.",
            );
        }
        (0..set.len())
            .into_par_iter()
            .map(|index| validity(&subject, &gate, &set, index))
            .collect()
    })
}

fn validity(subject: &Subject, gate: &Gate, set: &Dataset, index: usize) -> Result<Validity> {
    let label = set.labels().get(index);
    let figures = gate.measure(&subject.frame(set, index)?, label, None);
    Ok(Validity {
        in_distribution: gate.is_in_distribution(&figures),
        label_plausible: label.is_none_or(|label| gate.is_label_plausible(&figures, label)),
        figures,
    })
}
