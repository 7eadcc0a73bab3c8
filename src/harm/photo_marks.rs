//! Pass marks for a detector or segmenter, from its own answers.
//!
//! A changed copy of a detector loses about as many points of AP50 as it loses objects that were
//! found, in percent of those that are labelled. So a harness can count objects in the place of
//! ranking detections, which also varies less on few photos.

use mutaug_datasets::{Label, Object};
use statrs::distribution::{ContinuousCDF, Normal};

use crate::task::{Sighting, Tally, quality};

/// Rounding flips any narrower margin.
const LOWEST_MARGIN: f32 = 0.1;
/// The objects above it that the real photos may lose, in percent of those that are labelled, for
/// each point of the allowed drop.
const LOST_PER_DROP: f64 = 1.2;
/// The same two for sure objects. Harmless versions lose next to none, so these show a fault which
/// touches few.
const SURE_MARGIN: f32 = 0.8;
const SURE_LOST_PER_DROP: f64 = 0.3;
/// The search has made the margins in new images this much more fragile than real ones.
const FRAGILITY_OF_NEW_IMAGES: f64 = 1.25;
/// The noise that costs the allowed drop is sought up to this, to within a thousandth.
const MAX_NOISE: f64 = 2.0;
const NOISE_STEPS: u32 = 2000;
/// As `LOST_PER_DROP`, for further detections. Most are unsure ones, which cost AP50 far less than a lost object.
const DETECTIONS_PER_DROP: f64 = 4.0;

/// A photo of the set of the pass marks, with the model's answer.
pub struct SeenPhoto<'a> {
    pub position: usize,
    pub is_real: bool,
    pub label: &'a Label,
    pub sighting: &'a Sighting,
}

pub struct ObjectMark {
    pub name: &'static str,
    /// Each with the position of its photo.
    pub objects: Vec<(usize, Object)>,
    pub max_lost: usize,
}

/// An object that counts, with the position of its photo and the model's margin.
type Sighted = (usize, Object, f32);

/// Groups that cannot be missed are left out.
pub fn object_marks(photos: &[SeenPhoto], confidence: f32, allowed_drop: f64) -> Vec<ObjectMark> {
    let [real, new] = [true, false].map(|is_real| {
        let photos = photos.iter().filter(|photo| photo.is_real == is_real);
        Vec::from_iter(photos.flat_map(|photo| {
            let margins = photo.sighting.margins(photo.label, confidence).into_iter();
            margins.map(|(object, margin)| (photo.position, object, margin))
        }))
    });
    let dropped = allowed_drop * real.len() as f64;
    // Few real objects lie near the threshold, and most of the new ones do. So these measure the
    // same noise far more closely.
    let noises = (1..=NOISE_STEPS).map(|step| MAX_NOISE * f64::from(step) / f64::from(NOISE_STEPS));
    let noises = Vec::from_iter(noises);
    let harmless =
        noises.partition_point(|&noise| lost_to(noise, &real) <= LOST_PER_DROP * dropped);
    let noise = noises[harmless.saturating_sub(1)];
    let expected = lost_to(FRAGILITY_OF_NEW_IMAGES * noise, &new);
    let mut marks = vec![
        ObjectMark::of(
            "objects in real photos",
            &real,
            LOWEST_MARGIN,
            LOST_PER_DROP * dropped,
        ),
        ObjectMark::of(
            "sure objects in real photos",
            &real,
            SURE_MARGIN,
            SURE_LOST_PER_DROP * dropped,
        ),
        // A count varies by about its root.
        ObjectMark::of(
            "objects in new images",
            &new,
            LOWEST_MARGIN,
            expected + expected.sqrt(),
        ),
    ];
    marks.retain(|mark| mark.max_lost < mark.objects.len());
    marks
}

impl ObjectMark {
    fn of(name: &'static str, all: &[Sighted], lowest_margin: f32, max_lost: f64) -> Self {
        let held = all.iter().filter(|(.., margin)| *margin >= lowest_margin);
        Self {
            name,
            objects: held
                .map(|&(position, object, _)| (position, object))
                .collect(),
            max_lost: max_lost as usize,
        }
    }
}

/// How many of the `objects` with a mark normal `noise` in their margins loses, on average.
fn lost_to(noise: f64, objects: &[Sighted]) -> f64 {
    let margins = objects.iter().map(|&(.., margin)| margin);
    let marked = margins.filter(|&margin| margin >= LOWEST_MARGIN);
    marked
        .map(|margin| Normal::standard().sf(f64::from(margin) / noise))
        .sum()
}

/// The most detections that a harmless version has in the `photos`.
pub fn max_detections(photos: &[&SeenPhoto], confidence: f32, allowed_drop: f64) -> usize {
    let labelled = Tally::counts(&tallies(photos), confidence).wanted;
    let own = photos
        .iter()
        .map(|photo| photo.sighting.objects(confidence).len());
    own.sum::<usize>() + (DETECTIONS_PER_DROP * allowed_drop * labelled as f64).ceil() as usize
}

/// The least mIoU that a harmless version has on the `photos`.
pub fn min_miou(photos: &[&SeenPhoto], allowed_drop: f64) -> f64 {
    quality(&tallies(photos)) - allowed_drop
}

fn tallies(photos: &[&SeenPhoto]) -> Vec<Tally> {
    let tally = |photo: &&SeenPhoto| photo.sighting.tally(photo.label, 0.0);
    photos.iter().map(tally).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use mutaug_datasets::Boxes;

    use super::*;

    /// A row of objects, which the model finds by these `margins` at a confidence of a half.
    fn photo(margins: impl Iterator<Item = f32>) -> (Label, Sighting) {
        let found = Vec::from_iter(margins.enumerate().map(|(nth, margin)| {
            let left = 20.0 * nth as f32;
            (
                0,
                1.0 / (1.0 + (-margin).exp()),
                [left, 0.0, left + 10.0, 10.0],
            )
        }));
        let objects = found
            .iter()
            .map(|&(class, _, corners)| Object::new(class, corners));
        let label = Label::Boxes(Arc::new(Boxes::new([10, 9000], objects.collect())));
        (label, Sighting::Objects(found))
    }

    #[test]
    fn new_images_get_the_limit_of_the_noise_that_costs_the_allowed_drop() {
        // 100 for each unit of margin, from -2 to 2.
        let real = photo((0..400).map(|nth| (nth as f32 + 0.5) / 100.0 - 2.0));
        let new = photo([0.25; 100].into_iter());
        let photos =
            [(0, true, &real), (1, false, &new)].map(|(position, is_real, (label, sighting))| {
                SeenPhoto {
                    position,
                    is_real,
                    label,
                    sighting,
                }
            });
        let limits = |drop| {
            let marks = object_marks(&photos, 0.5, drop);
            Vec::from_iter(marks.iter().map(|mark| (mark.objects.len(), mark.max_lost)))
        };
        // Noise of 0.223 loses 4.8 real objects. 1.25 times as much loses 18.5 of the new ones.
        assert_eq!(limits(0.01), [(190, 4), (120, 1), (100, 22)]);
        assert_eq!(limits(0.0), [(190, 0), (120, 0), (100, 0)]);
        assert_eq!(max_detections(&[&photos[0]], 0.5, 0.01), 200 + 16);
    }
}
