//! The answers of a model that runs somewhere else, from a file or from the user's program.

use std::path::Path;

use mutaug_datasets::{Dataset, Label, Predictions};

use super::answers::Answers;
use crate::model::Head;
use crate::observer::Observer;
use crate::process::{Exit, UserProgram, failure, last_lines, scratch_folder};
use crate::subject::{Probe, Rule};
use crate::{Error, Result};

pub const COMMAND_FLAG: &str = "--predict-command";
/// Probabilities that were rounded, or quantised to a byte, add up to within this share of one
/// total.
const SUM_TOLERANCE: f32 = 0.05;
/// If a probability is rounded to 0 or 1 on more than this share of the probes, the scores hide too
/// much of how far margins have moved.
const MAX_SATURATED_SHARE: f64 = 0.05;
/// The largest float32 below 1 is this far from it.
const SIGMOID_RESOLUTION: f32 = f32::EPSILON / 2.0;

/// What is known of the model whose predictions are read.
#[derive(Clone, Copy)]
pub struct Expected<'a> {
    /// For regression.
    pub tolerance: Option<f64>,
    /// For a single score.
    pub threshold: Option<f64>,
    /// The number of the old model's outputs, if the run has recorded it.
    pub outputs: Option<usize>,
    pub probes: &'a [Probe],
}

/// Runs the `program` on the set at `set_path`, and reads what it writes.
pub fn from_program(
    program: &UserProgram,
    set_path: &Path,
    tests: &Dataset,
    expected: Expected,
    observer: &dyn Observer,
) -> Result<Answers> {
    let folder = scratch_folder()?;
    // NumPy would add this ending to any other name. A table is recognised under it too.
    let output = folder.path().join("predictions.npy");
    let log = folder.path().join("log");
    let set_path = std::path::absolute(set_path).unwrap_or_else(|_| set_path.into());
    observer.stage("Running the predict command", 0);
    let go_on = || !observer.should_stop();
    let problem = match program.run_logged(&[set_path.as_ref(), output.as_ref()], &log, &go_on)? {
        Exit::Failed(cause) => cause,
        Exit::Succeeded if !output.is_file() => {
            "it wrote nothing to the path that it was given as its last argument".into()
        }
        Exit::Succeeded => {
            return from_file(&output, tests, expected, observer)
                .map_err(|cause| failure(COMMAND_FLAG, format!("its output {cause}")));
        }
    };
    Err(failure(COMMAND_FLAG, problem + &last_lines(&log)))
}

pub fn from_file(
    path: &Path,
    tests: &Dataset,
    expected: Expected,
    observer: &dyn Observer,
) -> Result<Answers> {
    let predictions = Predictions::read(path, tests)?;
    let labels = tests.labels();
    let width = predictions.width();
    if let Some(tolerance) = expected.tolerance {
        if width > 1 {
            let cause = format!("it has {width} values for each test, and regression takes one");
            return Err(Error::file(path, cause));
        }
        let rule = Rule::Within(tolerance as f32, Head::Logits);
        let rows = predictions.rows().map(<[f32]>::to_vec);
        return Ok(answers(rule, rows, labels, expected.probes));
    }

    let labelled = labels.iter().filter_map(|label| label.class());
    let least_classes = labelled.max().map_or(0, |last| last + 1).max(2);
    let classes = expected.outputs.map(|outputs| outputs.max(2));
    let is_binary = classes.unwrap_or(least_classes) == 2;
    let is_zero_or_one = |row: &[f32]| row[0] == 0.0 || row[0] == 1.0;
    if width == 1 && (!is_binary || predictions.rows().all(is_zero_or_one)) {
        return top_classes(&predictions, labels, classes)
            .map_err(|cause| Error::file(path, cause));
    }
    if width.max(2) < least_classes || classes.is_some_and(|classes| classes != width.max(2)) {
        let cause = format!(
            "it has {width} scores for each test, but the model has {} classes; give a score for \
             each, or only the top class",
            classes.unwrap_or(least_classes)
        );
        return Err(Error::file(path, cause));
    }

    let scale = Scale::of(&predictions);
    let rows = predictions.rows().map(|row| scale.to_logits(row));
    let cut = expected
        .threshold
        .map_or(0.0, |cut| scale.to_logits(&[cut as f32])[0]);
    let mut answers = answers(
        Rule::TopClass(Head::Logits, cut),
        rows,
        labels,
        expected.probes,
    );
    if scale.hides_margins(&predictions, labels, expected.probes) {
        observer.note(
            "Many of these probabilities are rounded to 0 or 1, so only the top classes are used. \
             Logits, or more digits, give a closer estimate.",
        );
        answers.leads.clear();
    }
    Ok(answers)
}

fn answers(
    rule: Rule,
    rows: impl Iterator<Item = Vec<f32>>,
    labels: &[Label],
    probes: &[Probe],
) -> Answers {
    let mut answers = Answers::default();
    for (row, &label) in rows.zip(labels) {
        answers.push(rule, &row, label, |value| value, probes);
    }
    answers
}

fn top_classes(
    predictions: &Predictions,
    labels: &[Label],
    classes: Option<usize>,
) -> Result<Answers, String> {
    let end = classes.map_or(f32::INFINITY, |classes| classes as f32);
    let mut answers = Answers::default();
    for (test, (row, &label)) in predictions.rows().zip(labels).enumerate() {
        let class = row[0];
        if class.fract() != 0.0 || !(0.0..end).contains(&class) {
            return Err(format!(
                "the prediction {class} for test {test} is no class of the model; give its index, \
                 counted from 0, or a score for each class"
            ));
        }
        answers.push_class(class as usize, label);
    }
    Ok(answers)
}

/// What the scores are. A runtime may add or drop the model's final function, so only their values
/// can tell.
#[derive(Clone, Copy)]
enum Scale {
    Logits,
    /// Each row has the same sum. `least` is the smallest score above 0.
    Softmax {
        least: f32,
    },
    /// Each score is a probability of its own.
    Sigmoid,
}

impl Scale {
    fn of(predictions: &Predictions) -> Self {
        let finite_rows = predictions
            .rows()
            .filter(|row| row.iter().all(|score| score.is_finite()));
        let scores = finite_rows.clone().flatten().copied();
        if scores.clone().any(|score| score < 0.0) {
            return Self::Logits;
        }
        let sums = finite_rows.map(|row| row.iter().sum::<f32>());
        let largest_sum = sums.clone().fold(0.0, f32::max);
        let least_sum = sums.fold(largest_sum, f32::min);
        if predictions.width() > 1 && least_sum > (1.0 - 2.0 * SUM_TOLERANCE) * largest_sum {
            let least = scores
                .filter(|&score| score > 0.0)
                .fold(largest_sum, f32::min);
            Self::Softmax { least }
        } else if scores.clone().all(|score| score <= 1.0) {
            Self::Sigmoid
        } else {
            Self::Logits
        }
    }

    fn to_logits(self, row: &[f32]) -> Vec<f32> {
        let logit = |score: f32| match self {
            _ if !score.is_finite() => score,
            Self::Logits => score,
            Self::Softmax { least } if score == 0.0 => least.ln() - 2f32.ln(),
            Self::Softmax { .. } => score.ln(),
            Self::Sigmoid => {
                let complement = (1.0 - score).max(SIGMOID_RESOLUTION / 2.0);
                score.max(f32::MIN_POSITIVE).ln() - complement.ln()
            }
        };
        row.iter().copied().map(logit).collect()
    }

    /// Whether the scores that the margins of too many probes depend on are saturated.
    fn hides_margins(self, predictions: &Predictions, labels: &[Label], probes: &[Probe]) -> bool {
        let rows: Vec<&[f32]> = predictions.rows().collect();
        let is_saturated = |probe: &Probe| {
            let row = rows[probe.test];
            let own = labels[probe.test].class().into_iter();
            let classes = own.chain(probe.rivals.first().copied());
            let mut scores = classes.map(|class| row[class.min(row.len() - 1)]);
            match self {
                Self::Logits => false,
                Self::Softmax { .. } => scores.any(|score| score == 0.0),
                Self::Sigmoid => scores.any(|score| score == 0.0 || score == 1.0),
            }
        };
        let share = crate::stats::share(probes.iter().map(is_saturated));
        share.is_some_and(|share| share > MAX_SATURATED_SHARE)
    }
}
