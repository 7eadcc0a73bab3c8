//! What one version of a model has made of a photo, and the errors that another version adds.

use std::sync::Arc;

use mutaug_datasets::{Boxes, Corners, Label, Object};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::detection::{MAX_OVERLAP_OF_INVENTION, MIN_SCORE, margin_after_nms, matches};
use super::tally::{Region, Tally, regions};

/// COCO calls an object small below the first area in pixels, and large from the second.
const SIZE_LIMITS: [f32; 2] = [32.0 * 32.0, 96.0 * 96.0];
/// A region whose IoU falls by this much looks worse to anyone.
const VISIBLE_LOSS_OF_OVERLAP: f64 = 0.1;

/// As much of an answer as a later comparison needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sighting {
    /// The class, score and corners of each detection, the surest first.
    Objects(Vec<(usize, f32, Corners)>),
    Pixels(Vec<Region>),
}

/// An object or region that a model gets wrong.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PartError {
    /// What went wrong.
    pub kind: PartErrorKind,
    /// The labelled class, or the invented one.
    pub class: usize,
    /// By its area, as in COCO's evaluation.
    pub size: PartSize,
}

/// What can go wrong with an object or a region.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum PartErrorKind {
    /// Nothing is found there, or too little of a region.
    Missed,
    /// It is found, with a box that overlaps it by less than half.
    Misplaced,
    /// It is found as another class.
    Misnamed,
    /// Something is found that is not there, or is found twice.
    Invented,
}

/// The size of an object or a region.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum PartSize {
    /// Under 32 by 32 pixels.
    Small,
    /// Between the others.
    Medium,
    /// From 96 by 96 pixels.
    Large,
}

impl PartError {
    fn new(kind: PartErrorKind, class: usize, area: f32) -> Self {
        let sizes = [PartSize::Small, PartSize::Medium, PartSize::Large];
        let size = sizes[SIZE_LIMITS.partition_point(|&limit| limit <= area)];
        Self { kind, class, size }
    }
}

/// The part of an `answer` that a user of a detector with this `confidence` sees.
pub fn shown(answer: &Label, confidence: Option<f32>) -> Label {
    match answer.boxes().zip(confidence) {
        Some((boxes, confidence)) => Sighting::of_boxes(boxes).detections(confidence, boxes.size()),
        None => answer.clone(),
    }
}

impl Sighting {
    pub fn of(label: &Label, answer: &Label) -> Self {
        match (answer, label) {
            (Label::Boxes(boxes), _) => Self::of_boxes(boxes),
            (Label::Mask(answer), Label::Mask(label)) => Self::Pixels(regions(label, answer)),
            _ => unreachable!("labels are checked against the task"),
        }
    }

    fn of_boxes(boxes: &Boxes) -> Self {
        let sure = boxes.objects().iter().filter(|own| own.score >= MIN_SCORE);
        Self::Objects(
            sure.map(|own| (own.class, own.score, own.corners))
                .collect(),
        )
    }

    /// The detections with at least this score, in a photo of that `size`.
    pub fn detections(&self, min_score: f32, size: [usize; 2]) -> Label {
        Label::Boxes(Arc::new(Boxes::new(size, self.objects(min_score))))
    }

    /// Detections below the `min_score` are left out.
    pub fn tally(&self, label: &Label, min_score: f32) -> Tally {
        match self {
            Self::Pixels(regions) => Tally::Pixels(regions.clone()),
            Self::Objects(_) => Tally::of(label, &self.detections(min_score, [0; 2])),
        }
    }

    /// Each object of the `label` that counts, with the widest margin of any detection of it.
    pub fn margins(&self, label: &Label, confidence: f32) -> Vec<(Object, f32)> {
        let found = self.objects(0.0);
        let with_margin = |object: &Object| {
            let margins = found
                .iter()
                .map(|found| margin_after_nms(object, found, confidence));
            (*object, margins.fold(f32::NEG_INFINITY, f32::max))
        };
        let objects = label.boxes().into_iter().flat_map(Boxes::objects);
        objects
            .filter(|own| own.is_counted())
            .map(with_margin)
            .collect()
    }

    /// All that is wrong in it, at that `confidence`.
    pub fn errors(&self, label: &Label, confidence: f32) -> Vec<PartError> {
        self.errors_beyond(&Self::of(label, label), label, confidence)
    }

    pub fn lowest_score(&self) -> Option<f32> {
        self.objects(0.0).last().map(|found| found.score)
    }

    /// What goes wrong in this sighting, at that `confidence`, and did not in the `other` one.
    pub fn errors_beyond(&self, other: &Self, label: &Label, confidence: f32) -> Vec<PartError> {
        match (other, self, label.boxes()) {
            (Self::Pixels(before), Self::Pixels(after), _) => worse_regions(before, after),
            (.., Some(boxes)) => {
                worse_objects(boxes, &other.objects(confidence), &self.objects(confidence))
            }
            _ => Vec::new(),
        }
    }

    /// The detections with at least this score.
    pub fn objects(&self, min_score: f32) -> Vec<Object> {
        let Self::Objects(found) = self else {
            return Vec::new();
        };
        let sure = found.iter().filter(|(_, score, _)| *score >= min_score);
        let object = |&(class, score, corners): &(usize, f32, Corners)| Object {
            score,
            ..Object::new(class, corners)
        };
        sure.map(object).collect()
    }
}

fn worse_objects(label: &Boxes, before: &[Object], after: &[Object]) -> Vec<PartError> {
    let [taken_before, taken] = [before, after].map(|found| matches(label, found));
    let stray = |found: &[Object], taken: &[Option<usize>]| {
        let free = found.iter().zip(taken).filter(|(_, taken)| taken.is_none());
        Vec::from_iter(free.map(|(found, _)| *found))
    };
    let (old_strays, mut strays) = (stray(before, &taken_before), stray(after, &taken));
    let is_near = |a: &Object, b: &Object| a.overlap(b.corners) >= MAX_OVERLAP_OF_INVENTION;
    let mut errors = Vec::new();
    for (at, object) in label.objects().iter().enumerate() {
        if object.is_counted() && taken_before.contains(&Some(at)) && !taken.contains(&Some(at)) {
            let instead = strays.iter().position(|found| is_near(object, found));
            let kind = match instead.map(|at| strays.remove(at).class) {
                None => PartErrorKind::Missed,
                Some(class) if class == object.class => PartErrorKind::Misplaced,
                Some(_) => PartErrorKind::Misnamed,
            };
            errors.push(PartError::new(kind, object.class, object.area()));
        }
    }
    for old in &old_strays {
        let same = |found: &Object| found.class == old.class && is_near(old, found);
        strays.iter().position(same).map(|at| strays.remove(at));
    }
    let invented =
        |found: &Object| PartError::new(PartErrorKind::Invented, found.class, found.area());
    errors.extend(strays.iter().map(invented));
    errors
}

fn worse_regions(before: &[Region], after: &[Region]) -> Vec<PartError> {
    let worse = |old: &Region| {
        let new = after.iter().find(|new| new.class == old.class)?;
        let lost = old.shared.saturating_sub(new.shared);
        let added = (new.answered - new.shared).saturating_sub(old.answered - old.shared);
        let kind = match lost >= added {
            true => PartErrorKind::Missed,
            false => PartErrorKind::Invented,
        };
        let is_visible = old.overlap() - new.overlap() > VISIBLE_LOSS_OF_OVERLAP;
        is_visible.then(|| PartError::new(kind, old.class, old.labelled as f32))
    };
    before.iter().filter_map(worse).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_new_error_is_named_once() {
        let at = |left: f32| [left, 0.0, left + 40.0, 40.0];
        let objects = [0.0, 100.0, 200.0, 300.0].map(|left| Object::new(0, at(left)));
        let label = Label::Boxes(Arc::new(Boxes::new([500, 900], objects.into())));
        let sighting = |found: &[(usize, f32)]| {
            Sighting::Objects(
                found
                    .iter()
                    .map(|&(class, left)| (class, 0.9, at(left)))
                    .collect(),
            )
        };
        let old = sighting(&[(0, 0.0), (0, 100.0), (0, 200.0), (0, 300.0), (1, 500.0)]);
        let new = sighting(&[(0, 0.0), (0, 220.0), (1, 300.0), (1, 502.0), (2, 700.0)]);
        let errors = new.errors_beyond(&old, &label, 0.5);
        let named = Vec::from_iter(errors.iter().map(|own| (own.kind, own.class)));
        use PartErrorKind::*;
        assert_eq!(
            named,
            [(Missed, 0), (Misplaced, 0), (Misnamed, 0), (Invented, 2)]
        );
        assert!(errors.iter().all(|own| own.size == PartSize::Medium));
        assert!(old.errors_beyond(&old, &label, 0.5).is_empty());
    }
}
