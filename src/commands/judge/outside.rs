//! Reads images that were made elsewhere, and finds the seed that each names.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use mutaug_datasets::{Dataset, Image, Label};
use rayon::prelude::*;

use crate::commands::finished_run::FinishedRun;
use crate::observer::Observer;
use crate::store::SavedImage;
use crate::subject::FramedTest;
use crate::{Error, Result, open};

/// The names of the column or array that gives each image's seed.
const SEED_COLUMNS: &[&str] = &["seed", "seeds"];

pub struct OutsideImage {
    pub name: String,
    pub image: Image,
    pub framed: Vec<u8>,
    pub label: Label,
    pub seed: Option<usize>,
    /// Whether the run itself has it, and so knows its seed and its label.
    pub is_own: bool,
    /// Whether the run has it from its pool.
    pub is_real: bool,
}

impl OutsideImage {
    pub fn as_test(&self) -> FramedTest<'_> {
        FramedTest {
            image: &self.image,
            framed: &self.framed,
            label: &self.label,
        }
    }
}

/// The images of the set at `path`, and the number that were left out for being original tests.
pub fn read(run: &FinishedRun, path: &Path) -> Result<(Vec<OutsideImage>, usize)> {
    let inputs = &run.context.inputs;
    if inputs.subject.task.parts().is_some() {
        let rule = "`judge` cannot check the boxes or masks of another generator's images; add them to \
                    the tests, and use `score`";
        return Err(Error::Input(rule.into()));
    }
    let mut reading = open::pool_reading(run.options, inputs);
    reading.reserved_columns = SEED_COLUMNS;
    let set = Dataset::open(path, &reading)?;
    open::check_labels(&inputs.subject, &set)?;
    set.notes()
        .iter()
        .for_each(|note| run.context.log.note(note));
    let tests = &inputs.tests;
    let originals: HashSet<_> = (0..tests.len()).map(|at| tests.image_digest(at)).collect();
    let own = own_images(run)?;
    let named = set.column(SEED_COLUMNS)?;
    let [_, _, channels] = tests
        .fixed_size()
        .unwrap_or(inputs.subject.view.preprocessing.size);

    let read_one = |index: usize| {
        let in_set =
            |cause: String| Error::file(path, format!("image {:?}: {cause}", set.name(index)));
        let image = set.image(index)?.with_channels(channels);
        let misfit = |_| {
            let (width, height) = (image.width, image.height);
            in_set(format!(
                "the run's preprocessing cannot take {width} x {height} pixels; save it in the size of the tests"
            ))
        };
        let own = own.get(&image.digest());
        let name = named.as_ref().map(|names| &names[index][..]);
        let seed = match (own, name.or(set.image_name(index).and_then(seed_in_name))) {
            (Some(own), _) => Some(own.test.origin.seed),
            (None, Some(name)) => position_of(name, inputs.seed_set()).map_err(in_set)?,
            (None, None) => None,
        };
        let given = set.labels().get(index);
        let label = match (given.or(own.map(|own| &own.test.label)), seed) {
            (Some(label), _) => label.clone(),
            (None, Some(seed)) => inputs.seed_set().labels()[seed].clone(),
            (None, None) => {
                return Err(in_set("it has neither a label nor a seed; give one".into()));
            }
        };
        let own = own.filter(|own| own.test.label == label);
        Ok(OutsideImage {
            name: set.name(index),
            framed: inputs.subject.view.frame(image.clone()).map_err(misfit)?,
            is_own: own.is_some(),
            is_real: own.is_some_and(|own| own.test.is_real()),
            image,
            label,
            seed,
        })
    };
    let new = (0..set.len())
        .into_par_iter()
        .filter(|&at| !originals.contains(&set.image_digest(at)));
    let images: Vec<OutsideImage> = new.map(read_one).collect::<Result<_>>()?;
    let left_out = set.len() - images.len();
    Ok((images, left_out))
}

/// Those whose labels are no guess, by their digests.
fn own_images(run: &FinishedRun) -> Result<HashMap<[u8; 32], SavedImage>> {
    let Some(stored) = &run.images else {
        return Ok(HashMap::new());
    };
    let saved = stored.load_accepted(&run.context.inputs, &run.stored.folder)?;
    let labelled = saved.into_iter().filter(|own| !own.report.label_is_guessed);
    Ok(labelled.map(|own| (own.test.image.digest(), own)).collect())
}

/// As in `seed12-anything.png`.
fn seed_in_name(file: &str) -> Option<&str> {
    let digits = file.strip_prefix("seed")?.split(['-', '_', '.']).next()?;
    digits.parse::<usize>().is_ok().then_some(digits)
}

/// A seed is named by its position or by its file. An empty name and -1 stand for none.
fn position_of(name: &str, seeds: &Dataset) -> Result<Option<usize>, String> {
    let name = name.trim();
    if ["", "-1"].contains(&name) {
        return Ok(None);
    }
    let is_named = |&at: &usize| seeds.name(at) == name || seeds.image_name(at) == Some(name);
    // A table with empty cells has its numbers saved like 12.0.
    let found = match name.trim_end_matches(".0").parse::<usize>() {
        Ok(position) => Vec::from_iter((position < seeds.len()).then_some(position)),
        Err(_) => (0..seeds.len()).filter(is_named).collect(),
    };
    match found[..] {
        [position] if seeds.is_generated(position) => Err(format!(
            "its seed {name:?} is a generated image; give a real one"
        )),
        [position] => Ok(Some(position)),
        _ => Err(format!(
            "its seed {name:?} is not one of the tests; give a position from 0 to {}, or a test's path",
            seeds.len() - 1
        )),
    }
}
