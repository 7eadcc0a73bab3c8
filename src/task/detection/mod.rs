//! Each labelled object must be found, and none may be invented.
//!
//! An object's margin is that of its best candidate before NMS: the least of its score's lead over
//! the threshold, its class's lead over any other, and its overlap's lead over a half.

mod decoding;
mod layout;
mod matching;

use std::sync::Arc;

use mutaug_datasets::{Boxes, Corners, Label, Object, Standing};

pub use self::layout::{Detector, Layout};
pub use self::matching::matches;

use self::decoding::{Candidate, logit};
use self::matching::{MIN_OVERLAP, suppressed};
use super::parts::{ByParts, DecodingFault, NearInvention, Parts, Reading, WIDEST_MARGIN};
use super::{Movement, Task, TaskKind};
use crate::model::{Framing, Head};

/// Candidates with a lower score play no part, in AP50 or in a margin.
pub const MIN_SCORE: f32 = 0.01;
/// Rounding moves an overlap about this many times less than a logit.
const MARGIN_PER_OVERLAP: f32 = 5.0;
/// A photo has far more candidates that could appear than objects that could be lost, so those
/// must come from this many margins below the threshold.
const LOGITS_PER_INVENTION_MARGIN: f32 = 1.5;
/// A detection that overlaps something by less is not merely that thing, misplaced.
pub const MAX_OVERLAP_OF_INVENTION: f32 = 0.25;
/// A mutant that loses this share of a photo's objects has spoilt it.
const SPOILING_SHARE: f32 = 1.0 / 3.0;
/// An object of which less is left in the frame may no longer be recognised, and does not count.
const MIN_SHOWN_SHARE: f32 = 0.7;
/// The slope of an overlap is taken over this share of a box's value, or of 1 if that is more.
const BOX_STEP: f32 = 1e-3;

#[derive(Clone)]
pub struct Detection {
    pub layout: Layout,
    pub framing: Framing,
    pub confidence: f32,
    pub nms_iou: f32,
}

/// One model's candidates on one photo.
struct Scene<'a> {
    task: &'a Detection,
    row: &'a [f32],
    size: [usize; 2],
    candidates: Vec<(Candidate, Corners)>,
}

/// What keeps a candidate's margin from being wider.
#[derive(Clone, Copy)]
enum Limit {
    Score,
    Class { rival: usize },
    Overlap,
}

impl Detection {
    fn scene<'a>(&'a self, row: &'a [f32], size: [usize; 2], floor: f32) -> Scene<'a> {
        let placed = |own: Candidate| {
            (
                own,
                self.corners(own.index, self.layout.raw_box(row, own.index), size),
            )
        };
        Scene {
            task: self,
            row,
            size,
            candidates: self
                .layout
                .candidates(row, floor)
                .into_iter()
                .map(placed)
                .collect(),
        }
    }

    /// The result of `look` on the scene as the `reading` has it.
    fn read<T>(
        &self,
        reading: Reading,
        size: [usize; 2],
        floor: f32,
        look: impl Fn(&Scene) -> T,
    ) -> T {
        let Reading { row, fault } = reading;
        match fault {
            None => look(&self.scene(row, size, floor)),
            Some(DecodingFault::Fit(fit)) => {
                let framing = self.framing.with_fit(fit);
                look(
                    &Self {
                        framing,
                        ..self.clone()
                    }
                    .scene(row, size, floor),
                )
            }
            Some(DecodingFault::NmsAcrossClasses) => {
                look(&self.scene(row, size, floor).hidden_across_classes())
            }
        }
    }

    /// In the pixels of a photo of this `size`, and cut at its edges.
    fn corners(&self, index: usize, raw: [f32; 4], size: [usize; 2]) -> Corners {
        let placement = self.framing.placement(size);
        let corners = self.layout.corners(index, raw);
        std::array::from_fn(|edge| {
            let axis = 1 - edge % 2;
            placement
                .in_photo(axis, corners[edge])
                .clamp(0.0, size[axis] as f32)
        })
    }

    fn lead_of_score(&self, score: f32) -> f32 {
        logit(score) - logit(self.confidence)
    }

    fn margin_of_invention(&self, score: f32) -> f32 {
        -self.lead_of_score(score) / LOGITS_PER_INVENTION_MARGIN
    }
}

impl Scene<'_> {
    /// The widest margin of any candidate as this `object`, with that candidate.
    fn best_for(&self, object: &Object) -> Option<(f32, usize, Limit)> {
        let layout = &self.task.layout;
        let mut best: Option<(f32, usize, Limit)> = None;
        for &(Candidate { index, class, .. }, corners) in &self.candidates {
            let to_beat = best.map_or(-WIDEST_MARGIN, |(margin, ..)| margin);
            let overlap = object.overlap(corners);
            let by_overlap = MARGIN_PER_OVERLAP * (overlap - MIN_OVERLAP);
            if overlap == 0.0 || by_overlap <= to_beat {
                continue;
            }
            let by_score = self
                .task
                .lead_of_score(layout.score(self.row, index, object.class));
            if by_score <= to_beat {
                continue;
            }
            let rival = match class == object.class {
                true => layout.top_class(self.row, index, Some(class)),
                false => Some(class),
            };
            let logit_of = |class| layout.class_logit(self.row, index, class).0;
            let by_class = rival.map(|rival| {
                (
                    logit_of(object.class) - logit_of(rival),
                    Limit::Class { rival },
                )
            });
            let limits = [(by_score, Limit::Score), (by_overlap, Limit::Overlap)]
                .into_iter()
                .chain(by_class);
            let narrowest = limits.min_by(|a, b| a.0.total_cmp(&b.0));
            let better = narrowest.filter(|(margin, _)| *margin > to_beat);
            best = better
                .map(|(margin, limit)| (margin, index, limit))
                .or(best);
        }
        best
    }

    fn add_gradient(&self, object: &Object, weight: f32, gradient: &mut [f32]) {
        let (layout, row) = (&self.task.layout, self.row);
        match self.best_for(object) {
            None => {}
            Some((_, index, Limit::Score)) => {
                layout.add_score_gradient(row, index, object.class, weight, gradient)
            }
            Some((_, index, Limit::Class { rival })) => {
                for (class, weight) in [(object.class, weight), (rival, -weight)] {
                    gradient[layout.scores.at(index, class)] +=
                        weight * layout.class_logit(row, index, class).1;
                }
            }
            // By differences, which serve every layout.
            Some((_, index, Limit::Overlap)) => {
                let raw = layout.raw_box(row, index);
                for value in 0..raw.len() {
                    let step = BOX_STEP * raw[value].abs().max(1.0);
                    let [above, below] = [step, -step].map(|step| {
                        let mut moved = raw;
                        moved[value] += step;
                        object.overlap(self.task.corners(index, moved, self.size))
                    });
                    let slope = MARGIN_PER_OVERLAP * (above - below) / (2.0 * step);
                    gradient[layout.boxes.at(index, value)] += weight * slope;
                }
            }
        }
    }

    fn objects(&self) -> impl Iterator<Item = Object> {
        self.candidates.iter().map(|&(own, corners)| Object {
            score: own.score,
            ..Object::new(own.class, corners)
        })
    }

    fn detections(&self) -> Vec<Object> {
        suppressed(self.objects().collect(), self.task.nms_iou)
    }

    /// Without the candidates that a detection of another class would hide.
    fn hidden_across_classes(mut self) -> Self {
        let max_overlap = self.task.nms_iou;
        let as_one_class = self.objects().map(|own| Object { class: 0, ..own });
        let kept = suppressed(as_one_class.collect(), max_overlap);
        let kept = Vec::from_iter(kept.iter().map(|found| (self.candidate_of(found), *found)));
        self.candidates.retain(|&(own, corners)| {
            let hides = |(surer, found): &(Candidate, Object)| {
                surer.class != own.class
                    && surer.score > own.score
                    && found.overlap(corners) > max_overlap
            };
            !kept.iter().any(hides)
        });
        self
    }

    fn candidate_of(&self, found: &Object) -> Candidate {
        let mut candidates = self.candidates.iter();
        let own = candidates.find(|(own, corners)| {
            own.score == found.score && corners.map(f32::to_bits) == found.corners.map(f32::to_bits)
        });
        own.expect("a detection is one of the candidates").0
    }

    /// The detections that are of no labelled object.
    fn inventions(&self, label: &Boxes) -> Vec<Object> {
        let mut detections = self.detections();
        detections.retain(|found| !label.objects().iter().any(|object| is_alike(object, found)));
        detections
    }

    /// The highest score of the class of a `found` object in about its place.
    fn score_at(&self, found: &Object) -> f32 {
        let near = self
            .candidates
            .iter()
            .filter(|(_, corners)| found.overlap(*corners) >= MAX_OVERLAP_OF_INVENTION);
        let scores = near.map(|(own, _)| self.task.layout.score(self.row, own.index, found.class));
        scores.fold(MIN_SCORE, f32::max)
    }
}

/// That of a `found` detection as this `object`. Its other classes' scores are no longer known.
pub fn margin_after_nms(object: &Object, found: &Object, confidence: f32) -> f32 {
    let by_overlap = MARGIN_PER_OVERLAP * (object.overlap(found.corners) - MIN_OVERLAP);
    match object.class == found.class {
        true => by_overlap.min(logit(found.score) - logit(confidence)),
        false => -WIDEST_MARGIN,
    }
}

fn is_alike(object: &Object, found: &Object) -> bool {
    object.class == found.class && object.overlap(found.corners) >= MAX_OVERLAP_OF_INVENTION
}

fn boxes_of(label: &Label) -> &Boxes {
    label.boxes().expect("labels are checked against the task")
}

impl Parts for Detection {
    fn kind(&self) -> TaskKind {
        TaskKind::Detect
    }

    fn head(&self) -> Head {
        Head::Logits
    }

    fn class_count(&self) -> usize {
        self.layout.classes()
    }

    fn margins(&self, reading: Reading, label: &Label) -> Vec<f32> {
        let boxes = boxes_of(label);
        self.read(reading, boxes.size(), MIN_SCORE, |scene| {
            let margin = |object: &Object| match object.is_counted() {
                true => scene
                    .best_for(object)
                    .map_or(-WIDEST_MARGIN, |(margin, ..)| margin),
                false => f32::NAN,
            };
            boxes.objects().iter().map(margin).collect()
        })
    }

    fn add_gradients(&self, row: &[f32], label: &Label, weights: &[f32], gradient: &mut [f32]) {
        let boxes = boxes_of(label);
        let scene = self.scene(row, boxes.size(), MIN_SCORE);
        for (object, &weight) in boxes.objects().iter().zip(weights) {
            if weight != 0.0 {
                scene.add_gradient(object, weight, gradient);
            }
        }
    }

    fn fewest_lost(&self, _label: &Label) -> usize {
        1
    }

    fn is_spoilt(&self, _label: &Label, model: &[f32], mutant: &[f32]) -> bool {
        let found = || {
            model
                .iter()
                .zip(mutant)
                .filter(|(before, _)| **before > 0.0)
        };
        let lost = found().filter(|(_, after)| **after <= 0.0).count();
        lost > 0 && lost as f32 >= SPOILING_SHARE * found().count() as f32
    }

    fn near_inventions(&self, row: &[f32], label: &Label) -> Vec<NearInvention> {
        let boxes = boxes_of(label);
        let scene = self.scene(row, boxes.size(), MIN_SCORE);
        let near = |found: &Object| NearInvention {
            id: scene.candidate_of(found).index * self.class_count() + found.class,
            margin: self.margin_of_invention(found.score),
        };
        scene.inventions(boxes).iter().map(near).collect()
    }

    fn add_invention_gradient(&self, row: &[f32], id: usize, weight: f32, gradient: &mut [f32]) {
        let (index, class) = (id / self.class_count(), id % self.class_count());
        let weight = -weight / LOGITS_PER_INVENTION_MARGIN;
        self.layout
            .add_score_gradient(row, index, class, weight, gradient);
    }

    fn invention(&self, model: &[f32], mutant: Reading, label: &Label, floor: f32) -> Option<f32> {
        let boxes = boxes_of(label);
        let inventions = self.read(mutant, boxes.size(), self.confidence, |scene| {
            scene.inventions(boxes)
        });
        let before =
            (!inventions.is_empty()).then(|| self.scene(model, boxes.size(), MIN_SCORE))?;
        let margin = |score: f32| self.margin_of_invention(score);
        let is_new = |found: &&Object| margin(before.score_at(found)) > floor;
        inventions
            .iter()
            .find(is_new)
            .map(|found| margin(found.score))
    }

    fn answer_for(&self, row: &[f32], size: [usize; 2]) -> Label {
        let detections = self.scene(row, size, MIN_SCORE).detections();
        Label::Boxes(Arc::new(Boxes::new(size, detections)))
    }

    fn confidence(&self) -> Option<f32> {
        Some(self.confidence)
    }

    fn moved(&self, label: &Label, movement: &Movement) -> Option<Label> {
        let boxes = boxes_of(label);
        let map = movement.map_from(boxes.size());
        let size = [movement.seed.height, movement.seed.width];
        let moved = boxes.objects().iter().filter_map(|object| {
            let whole = Object::new(object.class, map.corners_of(object.corners));
            let shown = Object {
                corners: std::array::from_fn(|edge| {
                    whole.corners[edge].clamp(0.0, size[1 - edge % 2] as f32)
                }),
                ..*object
            };
            let is_cut = shown.area() < MIN_SHOWN_SHARE * whole.area() && shown.is_counted();
            let standing = if is_cut {
                Standing::Ignored
            } else {
                shown.standing
            };
            (shown.area() > 0.0).then_some(Object { standing, ..shown })
        });
        Some(Label::Boxes(Arc::new(Boxes::new(size, moved.collect()))))
    }

    fn with_framing(&self, framing: Framing) -> Arc<dyn Task> {
        Arc::new(ByParts(Arc::new(Self {
            framing,
            ..self.clone()
        })))
    }

    fn input_size(&self) -> [usize; 2] {
        self.layout.input
    }

    fn in_words(&self) -> String {
        format!(
            "misses, misplaces or invents an object, at a confidence of {}",
            self.confidence
        )
    }
}

#[cfg(test)]
mod tests;
