//! How the unmutated model does on the tests, which everything else is measured against.

use std::collections::BTreeMap;

use mutaug_datasets::{Dataset, Label};

use super::Settings;
use crate::model::Preprocessing;
use crate::mutate::post::{Mutant, placebos};
use crate::observer::{Muted, Observer};
use crate::score::{Subject, Tests, top_class};
use crate::{Error, Result};

/// Independent roundings, and the tests that each runs on, to measure rounding noise.
const NOISE_ROUNDINGS: usize = 4;
const NOISE_TESTS: usize = 2000;

pub struct Baseline {
    pub right: Vec<bool>,
    pub margins: Vec<f32>,
    /// The nearest wrong answer on each test.
    pub rivals: Vec<usize>,
    answers: Vec<usize>,
}

impl Baseline {
    pub fn measure(subject: &Subject, set: &Dataset, observer: &dyn Observer) -> Result<Self> {
        let mut baseline = Self {
            right: Vec::new(),
            margins: Vec::new(),
            rivals: Vec::new(),
            answers: Vec::new(),
        };
        subject.run(
            std::slice::from_ref(&subject.model.graph),
            Tests::Set(set),
            observer,
            |first, outputs| {
                for (image, &label) in set.labels()[first..][..outputs.images()].iter().enumerate()
                {
                    let row = outputs.row(image, 0);
                    baseline.right.push(subject.rule.is_right(row, label));
                    baseline.margins.push(subject.rule.margin(row, label));
                    baseline.rivals.push(subject.rule.rival(row, label));
                    baseline.answers.push(top_class(row));
                }
                observer.advance(outputs.images() as u64);
            },
        )?;
        Ok(baseline)
    }

    pub fn right_count(&self) -> usize {
        self.right.iter().filter(|&&right| right).count()
    }

    pub fn accuracy(&self) -> f64 {
        self.right_count() as f64 / self.right.len() as f64
    }

    /// Fails if the model does little better than guessing, with preprocessing that would do better.
    pub fn require_skill(
        &self,
        settings: &Settings,
        subject: &Subject,
        tests: &Dataset,
    ) -> Result<()> {
        let chance = subject
            .classes()
            .map_or(0.0, |classes| self.chance(tests.labels(), classes));
        let enough = if subject.classes().is_some() {
            chance + 0.1 * (1.0 - chance)
        } else {
            0.05
        };
        if self.accuracy() > enough {
            return Ok(());
        }
        let advice = match better_preprocessing(subject, tests)? {
            Some((flags, accuracy)) if accuracy > enough + 0.1 => {
                format!("With `{flags}` it is right on {:.0}% of a sample.", 100.0 * accuracy)
            }
            _ if settings.tolerance.is_some() => "Check --tolerance, and --scale, --mean, --std and --bgr.".into(),
            _ => "Check --scale, --mean, --std, --bgr and --layout, and the order of the classes (--classes).".into(),
        };
        Err(Error::NearChance(format!(
            "the model is right on only {:.1}% of the tests, which is near chance, so its preprocessing or the labels are probably wrong. {advice}",
            100.0 * self.accuracy()
        )))
    }

    /// The accuracy of the model's answers if they had nothing to do with the images. In a set of
    /// mostly one class, that would be high even for a good model, so it is capped.
    fn chance(&self, labels: &[Label], classes: usize) -> f64 {
        let mut counts: BTreeMap<usize, [f64; 2]> = BTreeMap::new();
        labels
            .iter()
            .filter_map(|&label| label.class())
            .for_each(|class| counts.entry(class).or_default()[0] += 1.0);
        self.answers
            .iter()
            .for_each(|&class| counts.entry(class).or_default()[1] += 1.0);
        (counts
            .values()
            .map(|[given, answered]| given * answered)
            .sum::<f64>()
            / (labels.len() as f64).powi(2))
        .clamp(1.0 / classes as f64, 0.5)
    }
}

/// An even sample of at most `most` tests.
pub fn sample(set: &Dataset, most: usize) -> Dataset {
    let count = set.len().min(most);
    set.subset(
        &(0..count)
            .map(|nth| nth * set.len() / count)
            .collect::<Vec<_>>(),
    )
}

/// The best of the usual kinds of preprocessing, as flags, with its accuracy on a sample.
fn better_preprocessing(subject: &Subject, tests: &Dataset) -> Result<Option<(String, f64)>> {
    let usual: [(f32, &[f32], &[f32], bool); 8] = [
        (255.0, &[0.0], &[1.0], false),
        (1.0, &[0.0], &[1.0], false),
        (255.0, &[0.5], &[0.5], false),
        (255.0, &[0.1307], &[0.3081], false),
        (255.0, &[0.485, 0.456, 0.406], &[0.229, 0.224, 0.225], false),
        (
            255.0,
            &[0.4914, 0.4822, 0.4465],
            &[0.2023, 0.1994, 0.201],
            false,
        ),
        (1.0, &[123.68, 116.779, 103.939], &[1.0], true),
        (255.0, &[0.0], &[1.0], true),
    ];
    let (sample, mut best) = (
        sample(tests, if subject.is_heavy() { 16 } else { 128 }),
        None::<(String, f64)>,
    );
    for (scale, mean, std, bgr) in usual
        .into_iter()
        .filter(|(_, mean, ..)| mean.len() <= subject.view.preprocessing.size[2])
    {
        let mut other = subject.clone();
        other.view.preprocessing = Preprocessing {
            scale,
            mean: mean.to_vec(),
            std: std.to_vec(),
            bgr,
            ..other.view.preprocessing
        };
        let accuracy = Baseline::measure(&other, &sample, &crate::Silent)?.accuracy();
        let list = |values: &[f32]| {
            values
                .iter()
                .map(f32::to_string)
                .collect::<Vec<_>>()
                .join(",")
        };
        if best.as_ref().is_none_or(|(_, best)| accuracy > *best) {
            best = Some((
                format!(
                    "--scale {scale} --mean {} --std {}{}",
                    list(mean),
                    list(std),
                    if bgr { " --bgr" } else { "" }
                ),
                accuracy,
            ));
        }
    }
    Ok(best)
}

/// Fails if rounding alone can move a regression model's answer by more than the tolerance. Every test would then be
/// borderline, and no verdict could be told from noise.
pub fn check_tolerance(settings: &Settings, noise: f32) -> Result<()> {
    match settings.tolerance {
        Some(tolerance) if tolerance <= noise.into() => Err(Error::Input(format!(
            "--tolerance {tolerance} is below the model's rounding noise of {noise}: rounding its weights to 16 bits moves its \
             answers by about half that. Give a --tolerance above the noise, or take any large constant out of the targets"
        ))),
        _ => Ok(()),
    }
}

/// Twice the 99th percentile of the shift in margin that rounding the weights to bfloat16 causes.
pub fn rounding_margin(
    subject: &Subject,
    tests: &Dataset,
    seed: u64,
    observer: &dyn Observer,
) -> Result<f32> {
    let roundings = placebos(NOISE_ROUNDINGS, seed, "rounding noise");
    let sample = sample(tests, if subject.is_heavy() { 24 } else { NOISE_TESTS });
    let mut shifts = Vec::new();
    subject.run_mutants(
        &roundings.iter().collect::<Vec<&Mutant>>(),
        Tests::Set(&sample),
        &Muted(observer),
        |members, first, outputs| {
            for image in 0..outputs.images() {
                let margin = |member: usize| {
                    subject
                        .rule
                        .margin(outputs.row(image, member), sample.labels()[first + image])
                };
                shifts.extend(
                    (1..=members.len())
                        .map(|member| (margin(member) - margin(0)).abs())
                        .filter(|shift| shift.is_finite()),
                );
            }
        },
    )?;
    shifts.sort_by(f32::total_cmp);
    Ok(shifts
        .get(shifts.len() * 99 / 100)
        .map_or(0.0, |shift| 2.0 * shift)
        .max(1e-5))
}
