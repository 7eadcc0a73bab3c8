//! The answers of a model that runs somewhere else, from a file or from the user's program.

use std::cell::RefCell;
use std::path::Path;

use mutaug_datasets::{Dataset, Encoding, Label, Predictions};
use sha2::{Digest, Sha256};

use super::scale::Scale;
use crate::config::Settings;
use crate::model::Head;
use crate::observer::Observer;
use crate::process::{Exit, Follower, UserProgram, failure, last_lines, scratch_folder};
use crate::subject::Rule;
use crate::{Error, Result, files};

pub const COMMAND_FLAG: &str = "--predict-command";
/// Stands for a lead whose size is unknown. No rounding noise excuses it.
pub const FAR: f32 = 1e6;

/// A row for each test, which the `rule` judges.
pub struct Predicted {
    pub rule: Rule,
    pub rows: Vec<Vec<f32>>,
    /// Otherwise the rows only stand for top classes.
    pub has_scores: bool,
    pub is_by_position: bool,
    /// Of the file.
    pub digest: String,
}

/// What is known of the model whose predictions are read.
#[derive(Clone, Copy)]
pub struct Expected<'a> {
    pub settings: &'a Settings,
    /// That of the predictions' text.
    pub encoding: Encoding,
    /// The number of the old model's outputs, if it is known.
    pub outputs: Option<usize>,
}

/// Runs the `program` on the set at `set_path`, and reads what it writes.
pub fn from_program(
    program: &UserProgram,
    set_path: &Path,
    tests: &Dataset,
    expected: Expected,
    observer: &dyn Observer,
) -> Result<Predicted> {
    let folder = scratch_folder()?;
    // NumPy would add this ending to any other name. A table is recognised under it too.
    let output = folder.path().join("predictions.npy");
    let log = folder.path().join("log");
    let set_path = std::path::absolute(set_path).unwrap_or_else(|_| set_path.into());
    observer.stage("Running the predict command", 0);
    let follower = RefCell::new(Follower::new(&log)?);
    let show_and_go_on = || {
        for line in follower.borrow_mut().new_lines() {
            observer.note(&format!("  {line}"));
        }
        !observer.should_stop()
    };
    let exit = program.run_logged(&[set_path.as_ref(), output.as_ref()], &log, &show_and_go_on)?;
    show_and_go_on();
    let problem = match exit {
        Exit::Failed(cause) => cause,
        Exit::Succeeded if !output.is_file() => {
            "it wrote nothing to the path that it was given as its last argument".into()
        }
        Exit::Succeeded => {
            return from_file(&output, tests, expected)
                .map_err(|cause| failure(COMMAND_FLAG, format!("its output {cause}")));
        }
    };
    Err(failure(COMMAND_FLAG, problem + &last_lines(&log)))
}

pub fn from_file(path: &Path, tests: &Dataset, expected: Expected) -> Result<Predicted> {
    let predictions = Predictions::read_encoded(path, expected.encoding, tests)?;
    let mut predicted = Predicted {
        rule: Rule::TopClass(Head::Logits, 0.0),
        rows: predictions.rows().map(<[f32]>::to_vec).collect(),
        has_scores: true,
        is_by_position: predictions.is_by_position(),
        digest: format!("{:x}", Sha256::digest(files::read(path)?)),
    };
    let labels = tests.labels();
    let width = predictions.width();
    if let Some(tolerance) = expected.settings.tolerance {
        if width > 1 {
            let cause = format!("it has {width} values for each test, and regression takes one");
            return Err(Error::file(path, cause));
        }
        predicted.rule = Rule::Within(tolerance as f32, Head::Logits);
        return Ok(predicted);
    }

    let labelled = labels.iter().filter_map(|label| label.class());
    let least_classes = labelled.max().map_or(0, |last| last + 1).max(2);
    let classes = expected.outputs.map(|outputs| outputs.max(2));
    let is_binary = classes.unwrap_or(least_classes) == 2;
    let is_zero_or_one = |row: &[f32]| row[0] == 0.0 || row[0] == 1.0;
    if width == 1 && (!is_binary || predictions.rows().all(is_zero_or_one)) {
        for (test, (row, &label)) in predicted.rows.iter_mut().zip(labels).enumerate() {
            *row = top_class_row(row[0], label, classes, least_classes).ok_or_else(|| {
                let cause = format!(
                    "the prediction {} for test {test} is no class of the model; give its index, \
                     counted from 0, or a score for each class",
                    row[0]
                );
                Error::file(path, cause)
            })?;
        }
        predicted.has_scores = false;
        return Ok(predicted);
    }
    if width.max(2) < least_classes || classes.is_some_and(|classes| classes != width.max(2)) {
        let cause = format!(
            "it has {width} scores for each test, but the model has {} classes; give a score for \
             each, or only the top class",
            classes.unwrap_or(least_classes)
        );
        return Err(Error::file(path, cause));
    }
    if width == 1 {
        let scale = Scale::of(&predicted.rows);
        scale.convert(&mut predicted.rows);
        let threshold = expected.settings.threshold;
        let cut = threshold.map_or(0.0, |threshold| scale.cut_at(threshold as f32));
        predicted.rule = Rule::TopClass(Head::Logits, cut);
    }
    Ok(predicted)
}

/// Scores that put `class` first, and the label next. If the number of `classes` is unknown, one
/// column stands for all that the labels lack.
fn top_class_row(
    class: f32,
    label: Label,
    classes: Option<usize>,
    labelled: usize,
) -> Option<Vec<f32>> {
    let end = classes.map_or(f32::INFINITY, |classes| classes as f32);
    if class.fract() != 0.0 || !(0.0..end).contains(&class) {
        return None;
    }
    let mut row = vec![0.0; classes.unwrap_or(labelled + 1)];
    let last = row.len() - 1;
    *row.get_mut(label.class()?)? = FAR;
    row[(class as usize).min(last)] = 2.0 * FAR;
    Some(row)
}
