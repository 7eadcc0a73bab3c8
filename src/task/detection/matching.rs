//! Non-maximum suppression, and the matching of what it leaves with the labelled objects.

use mutaug_datasets::{Boxes, Object, Standing};

/// A detection is of an object if they overlap by this much.
pub const MIN_OVERLAP: f32 = 0.5;
/// As in COCO's evaluation.
const MAX_DETECTIONS: usize = 100;

/// The surest first. Each is dropped if a surer one of its class overlaps it by over `max_overlap`.
pub fn suppressed(mut candidates: Vec<Object>, max_overlap: f32) -> Vec<Object> {
    candidates.sort_by(|a, b| b.score.total_cmp(&a.score));
    let mut kept: Vec<Object> = Vec::new();
    for candidate in candidates {
        let hides = |surer: &Object| {
            surer.class == candidate.class && surer.overlap(candidate.corners) > max_overlap
        };
        if kept.len() < MAX_DETECTIONS && !kept.iter().any(hides) {
            kept.push(candidate);
        }
    }
    kept
}

/// Each of the `answers`, from the surest, takes the free object that it overlaps most, and one that
/// counts before one that does not.
pub fn matches(label: &Boxes, answers: &[Object]) -> Vec<Option<usize>> {
    let objects = label.objects();
    let mut is_taken = vec![false; objects.len()];
    let take = |answer: &Object| {
        let free =
            (0..objects.len()).filter(|&at| objects[at].class == answer.class && !is_taken[at]);
        let near = free.map(|at| {
            (
                objects[at].is_counted(),
                objects[at].overlap(answer.corners),
                at,
            )
        });
        let (_, _, at) = near
            .filter(|&(_, overlap, _)| overlap >= MIN_OVERLAP)
            .max_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)))?;
        is_taken[at] = objects[at].standing != Standing::Crowd;
        Some(at)
    };
    answers.iter().map(take).collect()
}
