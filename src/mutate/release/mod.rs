//! Release faults: what goes wrong between a finished model and the product that ships it.
//!
//! Each operator lists its faults in pairs of like strength, from mild to severe. One of each pair
//! is targeted, and the other is held out.

mod classes;
mod converter;
mod decoding;
mod input;
mod normalisation;
mod offer;
mod quantisation;

use rand::RngExt;

use self::offer::{Change, Offer, Pair, Setting};
use super::Role;
use super::post::{Catalogue, Inapplicable, Mutant};
use super::release_operators::{OPERATORS, ReleaseOperator};
use crate::Result;
use crate::seeding::generator;
use crate::subject::Subject;
use mutaug_datasets::Dataset;

/// The mutants of the `selected` operators, or of all if there are none. Quantisation is calibrated
/// on the `sample` of the `tests`.
pub fn draw(
    subject: &Subject,
    tests: &Dataset,
    sample: &Dataset,
    selected: &[String],
    random_seed: u64,
) -> Result<Catalogue> {
    let setting = Setting::new(subject, tests, sample, random_seed)?;
    let mut catalogue = Catalogue {
        mutants: Vec::new(),
        not_applicable: Vec::new(),
    };
    for operator in OPERATORS {
        let id = operator.id();
        if !selected.is_empty() && !selected.iter().any(|wanted| wanted == id) {
            continue;
        }
        match pairs_of(operator, &setting) {
            Ok(pairs) => catalogue.mutants.extend(mutants(id, pairs, random_seed)),
            Err(reason) => catalogue.not_applicable.push(Inapplicable {
                operator: id.into(),
                reason: reason.into(),
            }),
        }
    }
    Ok(catalogue)
}

/// The operator's faults, or why it has none here.
fn pairs_of(operator: ReleaseOperator, setting: &Setting) -> Result<Vec<Pair>, &'static str> {
    match operator {
        ReleaseOperator::DeadClass
        | ReleaseOperator::Bias
        | ReleaseOperator::Swap
        | ReleaseOperator::Order
        | ReleaseOperator::Wrap
            if setting.has_parts =>
        {
            Err("the model has no single score for each class")
        }
        ReleaseOperator::Crop if setting.has_parts => input::repadded(setting),
        ReleaseOperator::Rounding => quantisation::of_weights(setting),
        ReleaseOperator::Quantisation => quantisation::of_activations(setting),
        ReleaseOperator::Calibration => quantisation::miscalibrated(setting),
        ReleaseOperator::Pruning => quantisation::pruned(setting),
        ReleaseOperator::Normalisation => normalisation::wrong_constants(setting),
        ReleaseOperator::Channels => normalisation::swapped_channels(setting),
        ReleaseOperator::Padding => converter::moved_padding(setting),
        ReleaseOperator::CeilMode => converter::ceil_mode(setting),
        ReleaseOperator::Relu6 => converter::clipped_relu(setting),
        ReleaseOperator::DeadClass => classes::dead(setting),
        ReleaseOperator::Bias => classes::biased(setting),
        ReleaseOperator::Swap => classes::swapped(setting),
        ReleaseOperator::Order => classes::reordered(setting),
        ReleaseOperator::Wrap => classes::wrapped(setting),
        ReleaseOperator::Fit => decoding::refitted(setting),
        ReleaseOperator::Nms => decoding::suppressed_across_classes(setting),
        ReleaseOperator::Layout => input::misread(setting),
        ReleaseOperator::Turn => Ok(input::turned()),
        ReleaseOperator::Exif => input::untagged(setting),
        ReleaseOperator::Resize => Ok(input::resized(setting)),
        ReleaseOperator::Crop => Ok(input::cropped(setting)),
        ReleaseOperator::Jpeg => Ok(input::compressed()),
    }
}

fn mutants(operator: &str, pairs: Vec<Pair>, random_seed: u64) -> Vec<Mutant> {
    let mut random = generator(random_seed, &format!("roles of {operator}"));
    let mut mutants: Vec<Mutant> = Vec::new();
    for (grade, pair) in (1..).zip(pairs) {
        let mut roles = [(Role::Targeted, 't'), (Role::HeldOut, 'h')];
        if random.random() {
            roles.reverse();
        }
        for (offer, (role, letter)) in pair.into_iter().zip(roles) {
            let Some(Offer { strength, change }) = offer else {
                continue;
            };
            let (edits, input, decoding) = match change {
                Change::Model(edits) => (edits, None, None),
                Change::Input(fault) => (Vec::new(), Some(fault), None),
                Change::Decoding(fault) => (Vec::new(), fault.of_input(), Some(fault)),
            };
            let layer = match (input, decoding) {
                (Some(_), _) => "input",
                (_, Some(_)) => "output",
                _ => "all",
            };
            // For some models two faults are the same, and a held-out copy would prove nothing.
            let mut earlier = mutants.iter();
            if !earlier.any(|mutant| {
                (&mutant.edits, mutant.input, mutant.decoding) == (&edits, input, decoding)
            }) {
                mutants.push(Mutant {
                    id: format!("{operator}-{grade}{letter}"),
                    operator: operator.into(),
                    layer: layer.into(),
                    strength,
                    role,
                    edits,
                    input,
                    decoding,
                });
            }
        }
    }
    mutants
}
