//! Refuses a model that does little better than guessing, and suggests other preprocessing.

use std::collections::BTreeMap;

use mutaug_datasets::{Dataset, Label};

use super::model_under_test::Subject;
use super::predictions::OriginalPredictions;
use super::test_set::even_sample;
use crate::model::Preprocessing;
use crate::observer::Silent;
use crate::{Error, Result};

/// A classifier must close this share of the gap between chance and a perfect score.
const MIN_SKILL: f64 = 0.1;
/// Regression has no chance level, so a fixed share of the answers must be within the tolerance.
const MIN_REGRESSION_ACCURACY: f64 = 0.05;
/// In a set of mostly one class, even a good model is near chance, so chance is capped.
const MAX_CHANCE: f64 = 0.5;
/// Other preprocessing is measured on a sample, so it must pass by this much to be suggested.
const MIN_SUGGESTED_GAIN: f64 = 0.1;
/// The size of that sample. It is small because every preset is tried on it.
const SAMPLE_LEN: usize = 128;
const HEAVY_SAMPLE_LEN: usize = 16;

/// Preprocessing that many models are trained with.
struct Preset {
    scale: f32,
    mean: &'static [f32],
    std: &'static [f32],
    bgr: bool,
}

/// Pixels from 0 to 1.
const UNIT: Preset = Preset {
    scale: 255.0,
    mean: &[0.0],
    std: &[1.0],
    bgr: false,
};

const PRESETS: [Preset; 8] = [
    UNIT,
    // Pixels from 0 to 255.
    Preset { scale: 1.0, ..UNIT },
    // Pixels from -1 to 1.
    Preset {
        mean: &[0.5],
        std: &[0.5],
        ..UNIT
    },
    // MNIST.
    Preset {
        mean: &[0.1307],
        std: &[0.3081],
        ..UNIT
    },
    // ImageNet, as in torchvision.
    Preset {
        mean: &[0.485, 0.456, 0.406],
        std: &[0.229, 0.224, 0.225],
        ..UNIT
    },
    // CIFAR-10.
    Preset {
        mean: &[0.4914, 0.4822, 0.4465],
        std: &[0.2023, 0.1994, 0.201],
        ..UNIT
    },
    // ImageNet, as in Caffe.
    Preset {
        scale: 1.0,
        mean: &[123.68, 116.779, 103.939],
        bgr: true,
        ..UNIT
    },
    // Pixels from 0 to 1, in OpenCV's channel order.
    Preset { bgr: true, ..UNIT },
];

/// A preset with the model's accuracy under it.
struct Trial {
    preset: &'static Preset,
    accuracy: f64,
}

/// How often a class is a test's label, and how often it is the model's answer.
#[derive(Default)]
struct ClassCounts {
    labelled: f64,
    answered: f64,
}

impl OriginalPredictions {
    /// Fails if the model does little better than guessing. The error names preprocessing that
    /// would do better, if there is any.
    pub fn require_skill(&self, subject: &Subject, tests: &Dataset) -> Result<()> {
        let min_accuracy = match subject.classes() {
            Some(classes) => {
                let chance = self.chance(tests.labels(), classes);
                chance + MIN_SKILL * (1.0 - chance)
            }
            None => MIN_REGRESSION_ACCURACY,
        };
        if self.accuracy() > min_accuracy {
            return Ok(());
        }
        let advice = match best_preset(subject, tests)? {
            Some(best) if best.accuracy > min_accuracy + MIN_SUGGESTED_GAIN => format!(
                "With `{}` it is right on {:.0}% of a sample.",
                best.preset.flags(),
                100.0 * best.accuracy
            ),
            _ => general_advice(subject).to_owned(),
        };
        Err(Error::NearChance(format!(
            "the model is right on only {:.1}% of the tests, which is near chance, so its \
             preprocessing or the labels are probably wrong. {advice}",
            100.0 * self.accuracy()
        )))
    }

    /// The accuracy that the model's answers would have if they had nothing to do with the images.
    fn chance(&self, labels: &[Label], classes: usize) -> f64 {
        let mut counts: BTreeMap<usize, ClassCounts> = BTreeMap::new();
        for class in labels.iter().filter_map(|label| label.class()) {
            counts.entry(class).or_default().labelled += 1.0;
        }
        for &class in &self.top_classes {
            counts.entry(class).or_default().answered += 1.0;
        }
        let matching_pairs: f64 = counts
            .values()
            .map(|count| count.labelled * count.answered)
            .sum();
        let all_pairs = (labels.len() as f64).powi(2);
        (matching_pairs / all_pairs).clamp(1.0 / classes as f64, MAX_CHANCE)
    }
}

fn general_advice(subject: &Subject) -> &'static str {
    if subject.classes().is_some() {
        "Check --scale, --mean, --std, --bgr and --layout, and the order of the classes \
         (--classes)."
    } else {
        "Check --tolerance, and --scale, --mean, --std and --bgr."
    }
}

/// The first of the presets under which the model does best on a sample of the tests.
fn best_preset(subject: &Subject, tests: &Dataset) -> Result<Option<Trial>> {
    let sample_len = if subject.is_heavy() {
        HEAVY_SAMPLE_LEN
    } else {
        SAMPLE_LEN
    };
    let sample = even_sample(tests, sample_len);
    let [_, _, channels] = subject.view.preprocessing.size;
    let mut best: Option<Trial> = None;
    for preset in &PRESETS {
        if preset.mean.len() > channels {
            continue;
        }
        let other = preset.applied_to(subject);
        let accuracy = OriginalPredictions::measure(&other, &sample, &Silent)?.accuracy();
        if best.as_ref().is_none_or(|best| accuracy > best.accuracy) {
            best = Some(Trial { preset, accuracy });
        }
    }
    Ok(best)
}

impl Preset {
    fn applied_to(&self, subject: &Subject) -> Subject {
        let mut other = subject.clone();
        other.view.preprocessing = Preprocessing {
            scale: self.scale,
            mean: self.mean.to_vec(),
            std: self.std.to_vec(),
            bgr: self.bgr,
            ..other.view.preprocessing
        };
        other
    }

    fn flags(&self) -> String {
        format!(
            "--scale {} --mean {} --std {}{}",
            self.scale,
            comma_separated(self.mean),
            comma_separated(self.std),
            if self.bgr { " --bgr" } else { "" }
        )
    }
}

fn comma_separated(values: &[f32]) -> String {
    let words: Vec<String> = values.iter().map(f32::to_string).collect();
    words.join(",")
}
