//! Tries the usual mistakes in setting a model up, and finds one whose mending clearly helps.

use std::collections::BTreeSet;

use mutaug_datasets::Dataset;

use super::misfits::other_fits;
use super::model_under_test::Subject;
use super::predictions::OriginalPredictions;
use super::test_set::even_positions;
use crate::Result;
use crate::model::Preprocessing;
use crate::observer::Silent;

/// A change must raise the accuracy by this much to be worth a word.
const MIN_GAIN: f64 = 0.1;
/// The tests that it mends must outnumber those that it breaks by this many standard errors. About
/// one in a hundred changes that make no difference gets there.
const MIN_STANDARD_ERRORS: f64 = 2.4;
/// Where the set-up is known to be wrong, it is enough to remove this share of the errors. A set
/// that is mostly of one class has too few of them for the two limits above.
const MIN_SHARE_OF_ERRORS: f64 = 0.5;
/// Each preprocessing first meets this many failed tests, and goes on only if it mends a third.
/// Both samples have a size for a lean budget, and one for an ample one.
const FIRST_SAMPLE: [usize; 2] = [6, 32];
const MIN_MENDED_SHARE: f64 = 1.0 / 3.0;
const SECOND_SAMPLE: [usize; 2] = [48, 256];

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

/// What is known of the set-up before any change is tried.
#[derive(Clone, Copy, PartialEq)]
pub enum Suspicion {
    MayBeRight,
    IsWrong,
}

/// A change that clearly helps.
pub struct Remedy {
    /// A sentence for the user.
    pub advice: String,
    gain: f64,
}

impl Remedy {
    /// `before` and `after` say which tests are right. `advice` gets the new accuracy in percent.
    fn if_clear(
        before: &[bool],
        after: &[bool],
        suspicion: Suspicion,
        advice: impl Fn(f64) -> String,
    ) -> Option<Self> {
        let count = |pair: (bool, bool)| {
            let pairs = before.iter().copied().zip(after.iter().copied());
            pairs.filter(|&found| found == pair).count() as f64
        };
        let (mended, broken) = (count((false, true)), count((true, false)));
        let gain = (mended - broken) / after.len() as f64;
        let is_clear = mended - broken >= MIN_STANDARD_ERRORS * (mended + broken).sqrt();
        let accuracy = (mended + count((true, true))) / after.len() as f64;
        let errors = mended + count((false, false));
        let removes_errors = gain > 0.0 && mended - broken >= MIN_SHARE_OF_ERRORS * errors;
        let helps =
            (gain >= MIN_GAIN && is_clear) || (suspicion == Suspicion::IsWrong && removes_errors);
        helps.then(|| Self {
            advice: advice(100.0 * accuracy),
            gain,
        })
    }

    /// The first of the best.
    fn best(remedies: impl IntoIterator<Item = Self>) -> Option<Self> {
        remedies
            .into_iter()
            .min_by(|a, b| b.gain.total_cmp(&a.gain))
    }
}

impl OriginalPredictions {
    /// Another numbering of the classes under which the model does clearly better.
    pub fn better_numbering(&self, subject: &Subject, tests: &Dataset) -> Option<Remedy> {
        let classes = subject
            .classes()
            .filter(|_| subject.task.parts().is_none())?;
        let has_names = !tests.class_names().is_empty();
        let matching = |output_of: &dyn Fn(usize) -> Option<usize>| {
            let pairs = tests.labels().iter().zip(&self.answers);
            Vec::from_iter(pairs.map(|(label, answer)| {
                let renumbered = label.classes().iter().map(|&class| output_of(class));
                let classes: Option<BTreeSet<usize>> = renumbered.collect();
                classes.is_some_and(|classes| classes.iter().eq(answer.classes()))
            }))
        };
        let as_numbered = matching(&Some);
        let try_with = |output_of: &dyn Fn(usize) -> Option<usize>, mistake: &str, remedy: &str| {
            Remedy::if_clear(
                &as_numbered,
                &matching(output_of),
                Suspicion::MayBeRight,
                |percent| {
                    format!(
                        "It is right on {percent:.0}% {mistake}. If that is meant, list the classes in \
                     a file {remedy}, and pass --classes FILE."
                    )
                },
            )
        };
        let mut as_text = Vec::from_iter(0..classes);
        as_text.sort_by_cached_key(usize::to_string);
        let text_position = |class: usize| as_text.iter().position(|&own| own == class);
        let remedies = [
            try_with(
                &|class| Some(class + 1),
                "if the labels are shifted up by one, as for a background class at output 0",
                match has_names {
                    true => "after a first line `background`",
                    false => "by their numbers, with -1 on the first line",
                },
            ),
            try_with(
                &|class| class.checked_sub(1),
                "if the labels are shifted down by one, as when they count from 1",
                match has_names {
                    true => "without the first of them",
                    false => "by their numbers, with 1 on the first line",
                },
            ),
            try_with(
                &text_position,
                "if the classes' numbers are sorted as text (0, 1, 10, 2), as torchvision and \
                 Keras sort folders",
                "in that order",
            ),
        ];
        Remedy::best(remedies.into_iter().flatten())
    }

    /// Other preprocessing under which the model does clearly better on a sample.
    pub fn better_preprocessing(
        &self,
        subject: &Subject,
        tests: &Dataset,
        suspicion: Suspicion,
    ) -> Result<Option<Remedy>> {
        if let Some(measure) = subject.task.kind().measure() {
            return self.better_by_measure(subject, tests, measure);
        }
        let failed = Vec::from_iter((0..tests.len()).filter(|&test| !self.right[test]));
        let has_few_errors = (failed.len() as f64) < MIN_GAIN * tests.len() as f64;
        if has_few_errors && suspicion == Suspicion::MayBeRight {
            return Ok(None);
        }
        let sample = |len: usize, [lean, ample]: [usize; 2]| {
            even_positions(len, subject.budget().count_between(lean, ample))
        };
        let first = Vec::from_iter(
            sample(failed.len(), FIRST_SAMPLE)
                .iter()
                .map(|&at| failed[at]),
        );
        let second = sample(tests.len(), SECOND_SAMPLE);
        let before = Vec::from_iter(second.iter().map(|&test| self.right[test]));

        let mut remedies = Vec::new();
        for preprocessing in alternatives(&subject.view.preprocessing) {
            let flags = flags(&preprocessing, &subject.view.preprocessing, tests.white());
            let mut other = subject.clone();
            other.view.preprocessing = preprocessing;
            let measure = |positions| Self::measure(&other, &tests.subset(positions), &Silent);
            if measure(&first)?.accuracy() >= MIN_MENDED_SHARE {
                remedies.extend(Remedy::if_clear(
                    &before,
                    &measure(&second)?.right,
                    suspicion,
                    |percent| format!("With {flags} it is right on {percent:.0}% of a sample."),
                ));
            }
        }
        Ok(Remedy::best(remedies))
    }

    /// The same for a task with a `measure` of its own, whose photos may also be fitted wrongly.
    fn better_by_measure(
        &self,
        subject: &Subject,
        tests: &Dataset,
        measure: &str,
    ) -> Result<Option<Remedy>> {
        let own = &subject.view.preprocessing;
        let preprocessed = alternatives(own).into_iter().map(|preprocessing| {
            let flags = flags(&preprocessing, own, tests.white());
            let mut other = subject.clone();
            other.view.preprocessing = preprocessing;
            (other, flags)
        });
        let mut remedies = Vec::new();
        for (other, flags) in preprocessed.chain(other_fits(subject)) {
            remedies.extend(self.gain_of(&other, tests)?.map(|[gain, after]| Remedy {
                advice: format!(
                    "With {flags} its {measure} is {:.0}% on a sample.",
                    100.0 * after
                ),
                gain,
            }));
        }
        Ok(Remedy::best(remedies))
    }
}

/// The likeliest come first, since the first wins a tie.
fn alternatives(given: &Preprocessing) -> Vec<Preprocessing> {
    let [_, _, channels] = given.size;
    let own = || given.clone();
    let mut all = vec![Preprocessing {
        bgr: !given.bgr,
        ..own()
    }];
    all.extend(PRESETS.iter().map(|preset| Preprocessing {
        scale: preset.scale,
        mean: preset.mean.to_vec(),
        std: preset.std.to_vec(),
        bgr: preset.bgr,
        ..own()
    }));
    all.extend([1.0, 255.0].map(|scale| Preprocessing { scale, ..own() }));
    let mut distinct: Vec<Preprocessing> = Vec::new();
    for other in all {
        let fits = channels > 1 || (other.mean.len() == 1 && other.bgr == given.bgr);
        if fits
            && !distinct
                .iter()
                .chain([given])
                .any(|seen| seen.acts_like(&other))
        {
            distinct.push(other);
        }
    }
    distinct
}

/// What to type for `wanted` in the place of `given`. `white` is that of the tests.
fn flags(wanted: &Preprocessing, given: &Preprocessing, white: f32) -> String {
    format!(
        "`--scale {} --mean {} --std {}{}`{}",
        wanted.scale * (white / f32::from(u8::MAX)),
        comma_separated(&wanted.mean),
        comma_separated(&wanted.std),
        if wanted.bgr { " --bgr" } else { "" },
        if given.bgr && !wanted.bgr {
            " and without --bgr"
        } else {
            ""
        }
    )
}

fn comma_separated(values: &[f32]) -> String {
    let words: Vec<String> = values.iter().map(f32::to_string).collect();
    words.join(",")
}
