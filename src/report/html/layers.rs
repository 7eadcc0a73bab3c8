//! The layers in which the tests miss the most faults.

use askama::Template;

use crate::report::markup::filters;
use crate::report::{Family, Report, Verdict};

/// A large model has dozens. The table by layer and operator has them all.
const MAX_LAYERS: usize = 10;

#[derive(Template)]
#[template(path = "page/layers.html")]
pub struct Layers<'a> {
    has_search: bool,
    /// The weakest first.
    layers: Vec<Layer<'a>>,
}

struct Layer<'a> {
    name: &'a str,
    mutants: usize,
    missed_before: usize,
    missed_after: usize,
}

impl<'a> Layers<'a> {
    pub fn of(report: &'a Report) -> Self {
        let mut layers = Vec::from_iter(report.layers.iter().map(|layer| {
            let mutants = report.counted(Family::PostTraining);
            let own = mutants.filter(|mutant| mutant.layer.as_ref() == Some(&layer.id));
            let verdicts = Vec::from_iter(own.map(|mutant| [mutant.before, mutant.after]));
            let missed = |when: usize| {
                let missed = verdicts.iter().filter(|own| own[when] == Verdict::Survived);
                missed.count()
            };
            Layer {
                name: layer.title(),
                mutants: verdicts.len(),
                missed_before: missed(0),
                missed_after: missed(1),
            }
        }));
        layers.retain(|layer| layer.missed_after > 0);
        layers.sort_by(|a, b| {
            let by_after = b.share(b.missed_after).total_cmp(&a.share(a.missed_after));
            by_after.then(
                b.share(b.missed_before)
                    .total_cmp(&a.share(a.missed_before)),
            )
        });
        layers.truncate(MAX_LAYERS);
        Self {
            has_search: report.search.is_some(),
            layers,
        }
    }
}

impl Layer<'_> {
    fn share(&self, missed: usize) -> f64 {
        missed as f64 / self.mutants as f64
    }
}
