//! pass-marks.json of a detector or segmenter.

use mutaug_datasets::{Corners, Dataset};
use serde::Serialize;

use super::photo_record::PhotoRecord;
use super::sets::MarkedSet;
use crate::harm::{SeenPhoto, max_detections, min_miou, object_marks};
use crate::report::Report;

#[derive(Serialize)]
pub struct PhotoMarks<'a> {
    set: &'a str,
    allowed_drop: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    confidence: Option<f32>,
    groups: Vec<Group<'a>>,
}

#[derive(Serialize)]
struct Group<'a> {
    name: &'static str,
    #[serde(flatten)]
    limit: Limit,
    tests: Vec<usize>,
    files: Vec<Option<&'a str>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Limit {
    /// Each of the group's tests is one object.
    Objects {
        min_right: usize,
        labels: Vec<usize>,
        boxes: Vec<Corners>,
    },
    Detections {
        max_detections: usize,
    },
    Pixels {
        min_miou: f64,
    },
}

impl<'a> PhotoMarks<'a> {
    /// For the `set` of the original `tests` and the `report`'s images.
    pub fn new(
        record: &PhotoRecord,
        report: &'a Report,
        tests: &Dataset,
        set: &'a MarkedSet,
        allowed_drop: f64,
    ) -> Self {
        let of_images = report
            .images
            .iter()
            .map(|image| record.images.get(&image.file));
        let sightings = record.tests.iter().map(Some).chain(of_images).enumerate();
        let photos = Vec::from_iter(sightings.filter_map(|(position, sighting)| {
            Some(SeenPhoto {
                position,
                is_real: position < tests.len() && !tests.is_generated(position),
                label: &set.labels[position],
                sighting: sighting?,
            })
        }));
        let group = |name, tests: Vec<usize>, limit: Limit| Group {
            files: tests
                .iter()
                .map(|&test| set.files[test].as_deref())
                .collect(),
            name,
            limit,
            tests,
        };

        let real = Vec::from_iter(photos.iter().filter(|photo| photo.is_real));
        let limit = match record.confidence {
            Some(confidence) => Limit::Detections {
                max_detections: max_detections(&real, confidence, allowed_drop),
            },
            None => Limit::Pixels {
                min_miou: min_miou(&real, allowed_drop),
            },
        };
        let positions = real.iter().map(|photo| photo.position).collect();
        let mut groups = vec![group("real photos", positions, limit)];
        let marks = record
            .confidence
            .map(|own| object_marks(&photos, own, allowed_drop));
        for mark in marks.into_iter().flatten() {
            let (tests, objects): (Vec<usize>, Vec<_>) = mark.objects.into_iter().unzip();
            let limit = Limit::Objects {
                min_right: objects.len() - mark.max_lost,
                labels: objects.iter().map(|object| object.class).collect(),
                boxes: objects.iter().map(|object| object.corners).collect(),
            };
            groups.push(group(mark.name, tests, limit));
        }
        Self {
            set: report.marked_set(),
            allowed_drop,
            confidence: record.confidence,
            groups,
        }
    }
}
