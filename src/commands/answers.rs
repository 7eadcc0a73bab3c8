//! Draws what a detector or segmenter makes of a few tests, beside their labels.

use std::path::Path;

use mutaug_datasets::Image;

use crate::config::Settings;
use crate::observer::Silent;
use crate::report::sheet::{self, Cell};
use crate::report::with_label;
use crate::store::InputPaths;
use crate::subject::{OriginalPredictions, even_sample};
use crate::task::shown;
use crate::{Error, Result, files, open};

const PHOTOS: usize = 6;
const COLUMNS: usize = 2;

/// Writes that picture to `path`, which must not exist.
pub fn draw_answers(settings: &Settings, path: &Path) -> Result<()> {
    open::with_options(settings, |options| {
        let inputs = open::inputs(options)?;
        InputPaths::of(settings, &inputs).check_output_file(path)?;
        let subject = &inputs.subject;
        let Some(parts) = subject.task.parts() else {
            return Err(Error::Input(
                "--draw is for detectors and segmenters; leave it out".into(),
            ));
        };
        if path.exists() {
            return Err(Error::file(path, "it exists; give --draw another name"));
        }
        let tests = even_sample(&inputs.tests, PHOTOS);
        let answers = OriginalPredictions::measure(subject, &tests, &Silent)?.answers;
        let mut pairs: Vec<[Image; 2]> = Vec::new();
        for (test, answer) in answers.iter().enumerate() {
            let photo = sheet::scaled(&tests.image(test)?, sheet::PHOTO_SIDE);
            let labels = [&tests.labels()[test], &shown(answer, parts.confidence())];
            pairs.push(labels.map(|label| with_label(&photo, label, tests.class_names())));
        }
        let cells = pairs.iter().enumerate().map(|(test, pair)| Cell {
            caption: vec![format!(
                "{}: its label, and the model's answer",
                tests.name(test)
            )],
            images: pair.iter().collect(),
        });
        let picture = sheet::draw_at(&Vec::from_iter(cells), COLUMNS, sheet::PHOTO_SIDE);
        files::write_whole(path, &picture.to_png())
    })
}
