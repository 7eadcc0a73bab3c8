//! What a detector or segmenter has answered somewhere else: COCO results, or a folder of masks.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;
use serde_json::Value;

use super::coco::{box_numbers, number, whole_number};
use super::masks::{MaskFolder, MaskStyle};
use super::{Own, mask_file};
use crate::error::{Fallible, InFile, bail};
use crate::system::terminal;
use crate::{Boxes, Dataset, Encoding, Label, Mask, Object, text};

impl Dataset {
    /// What a detector or segmenter has answered on each photo: a file of COCO results for a set with
    /// boxes, and a folder of masks for one with masks.
    pub fn read_answers(&self, path: &Path, encoding: Encoding) -> crate::Result<Vec<Label>> {
        read(path, encoding, self).in_file(path)
    }
}

fn read(path: &Path, encoding: Encoding, tests: &Dataset) -> Fallible<Vec<Label>> {
    let Some((style, rows)) = tests.parts_style() else {
        bail!("the tests have no boxes or masks; give a set that has");
    };
    let file_names = (0..tests.len()).map(|test| {
        let name = tests.name(test);
        let stem = Path::new(&name).file_stem().unwrap_or_default();
        stem.to_string_lossy().into_owned()
    });
    let (ids, classes) = match &style.own {
        Own::Masks(own) => return masks(path, tests, own),
        Own::Coco(own) => (
            Vec::from_iter(rows.iter().map(|&row| text_of(own.id_of_photo(row)))),
            own.classes_by_id(),
        ),
        Own::Yolo(own) => (
            file_names.collect(),
            (0..).zip(own.classes.clone()).collect(),
        ),
        Own::Voc(_) => {
            let classes = 0..tests.class_names().len();
            (
                file_names.collect(),
                classes.map(|own| (own, Some(own))).collect(),
            )
        }
    };
    let mut photos: HashMap<String, Option<usize>> = HashMap::new();
    for (test, id) in ids.iter().enumerate() {
        let photo = photos.entry(plain(id).into());
        photo.and_modify(|own| *own = None).or_insert(Some(test));
    }
    let reader = Results {
        tests,
        photos,
        first_id: ids[0].clone(),
        classes,
    };
    reader.read(path, encoding)
}

struct Results<'a> {
    tests: &'a Dataset,
    /// The test that has each id. There is none for an id that several have.
    photos: HashMap<String, Option<usize>>,
    first_id: String,
    /// The model's class for each `category_id`.
    classes: HashMap<usize, Option<usize>>,
}

impl Results<'_> {
    fn read(&self, path: &Path, encoding: Encoding) -> Fallible<Vec<Label>> {
        let results: Vec<Value> =
            serde_json::from_str(&text::read(path, encoding)?).map_err(|cause| {
                format!(
                    "it is no JSON list ({cause}); give COCO results, each with `image_id`, \
                 `category_id`, `bbox` and `score`"
                )
            })?;
        let mut found = vec![Vec::new(); self.tests.len()];
        for (nth, result) in results.iter().enumerate() {
            let read = self.detection(result);
            let (test, object) = read.map_err(|cause| format!("result {nth} {cause}"))?;
            found[test].push(object);
        }
        let is_fraction = |object: &Object| object.corners.iter().all(|edge| edge.abs() <= 2.0);
        if !results.is_empty() && found.iter().flatten().all(is_fraction) {
            bail!(
                "its boxes are fractions of the photo; give left, top, width and height in pixels"
            );
        }
        let answer = |(test, mut objects): (usize, Vec<Object>)| {
            objects.sort_by(|a, b| b.score.total_cmp(&a.score));
            let [height, width, _] = self.tests.image_size(test);
            Label::Boxes(Arc::new(Boxes::new([height, width], objects)))
        };
        Ok(found.into_iter().enumerate().map(answer).collect())
    }

    /// In place of the set's own ids, a result may have the position of its `test`, and the model's
    /// `class`.
    fn detection(&self, result: &Value) -> Result<(usize, Object), String> {
        let (id, category) = (&result["image_id"], &result["category_id"]);
        let position = whole_number(&result["test"]).filter(|&test| test < self.tests.len());
        let test = position.or_else(|| *self.photos.get(plain(&text_of(id)))?);
        let test = test.ok_or_else(|| {
            format!(
                "has the `image_id` {id}, which names no single test; the first test's is {:?}",
                self.first_id
            )
        })?;
        let class = whole_number(&result["class"]);
        let class = class.filter(|&class| class < self.tests.class_names().len());
        let class = class.or_else(|| *self.classes.get(&whole_number(category)?)?);
        let class = class.ok_or_else(|| {
            format!("has no class of the set as its `category_id`, but {category}; number them as the set does")
        })?;
        let numbers = box_numbers(result).filter(|numbers| numbers[2] >= 0.0 && numbers[3] >= 0.0);
        let [left, top, width, height] = numbers
            .ok_or("has no `bbox` of left, top, width and height; add it")?
            .map(|number| number as f32);
        let score = number(&result["score"]).filter(|score| (0.0..=1.0).contains(score));
        let object = Object {
            score: score.ok_or("has no `score` from 0 to 1; add it")? as f32,
            ..Object::new(class, [left, top, left + width, top + height])
        };
        Ok((test, object))
    }
}

fn text_of(id: &Value) -> String {
    id.as_str().map_or_else(|| id.to_string(), String::from)
}

/// Programs make the number 139 of the name 000139.
fn plain(id: &str) -> &str {
    match id.bytes().all(|byte| byte.is_ascii_digit()) {
        true => id.trim_start_matches('0'),
        false => id,
    }
}

fn masks(path: &Path, tests: &Dataset, style: &MaskStyle) -> Fallible<Vec<Label>> {
    if !path.is_dir() {
        bail!("it is no folder; give one with a PNG for each test, named like its photo");
    }
    let folder = MaskFolder::at(path);
    // No pixel of an answer is ignored, so a black and white set's class 1 may be 1 or 255.
    let classes = std::array::from_fn(|value| match style.classes[value] {
        Mask::IGNORED => value as u8,
        class => class,
    });
    let read = |test: usize| {
        let name = tests.name(test);
        let Some(file) = folder.files_for(Path::new(&name)).next() else {
            bail!(
                "it has no mask for {}; name one like that photo",
                terminal::name(&name)
            );
        };
        let named = terminal::name(file.display());
        let (mask, _) = mask_file::read(file).map_err(|problem| problem.context(&named))?;
        let ([height, width, _], [own_height, own_width]) = (tests.image_size(test), mask.size());
        if [height, width] != [own_height, own_width] {
            bail!(
                "{named} is {own_width} wide and {own_height} high, and its photo is {width} by \
                 {height}; resize it to the photo"
            );
        }
        Ok(Label::Mask(Arc::new(mask.renumbered(&classes))))
    };
    (0..tests.len()).into_par_iter().map(read).collect()
}
