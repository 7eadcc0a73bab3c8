use mutaug_datasets::Filter;
use rand::RngExt;

use super::*;
use crate::model::Extent;
use crate::seeding::generator;

const INPUT: [usize; 2] = [32, 32];

fn task(detector: Detector, shapes: &[Vec<usize>]) -> Detection {
    Detection {
        layout: Layout::new(detector, shapes, INPUT).unwrap(),
        framing: Framing {
            resize: Some(Extent::Exact(INPUT)),
            crop: None,
            crop_rounding: Default::default(),
            filter: Filter::Linear,
            fit: Default::default(),
            pad: 0,
            photo_scale: 1,
        },
        confidence: 0.3,
        nms_iou: 0.45,
    }
}

#[test]
fn nms_across_classes_loses_only_the_object_that_a_surer_one_hides() {
    let task = task(Detector::BoxesScores, &[vec![3, 4], vec![3, 2]]);
    let boxes = [
        [0.0, 0.0, 10.0, 10.0],
        [1.0, 0.0, 11.0, 10.0],
        [20.0, 20.0, 30.0, 30.0],
    ];
    let row = [boxes.as_flattened(), &[0.9, 0.0, 0.0, 0.8, 0.0, 0.8]].concat();
    let objects = [0, 1, 1]
        .into_iter()
        .zip(boxes)
        .map(|(class, corners)| Object::new(class, corners));
    let label = Label::Boxes(Arc::new(Boxes::new(INPUT, objects.collect())));
    let found = |fault| {
        let margins = task.margins(Reading { row: &row, fault }, &label);
        Vec::from_iter(margins.into_iter().map(|margin| margin > 0.0))
    };
    assert_eq!(found(None), [true; 3]);
    assert_eq!(
        found(Some(DecodingFault::NmsAcrossClasses)),
        [true, false, true]
    );
}

#[test]
fn every_layout_has_the_gradients_of_its_margins() {
    const STEP: f32 = 1e-3;
    let layouts = [
        (Detector::Yolov8, vec![vec![7, 21]]),
        (Detector::Yolov5, vec![vec![63, 8]]),
        (Detector::Yolox, vec![vec![21, 8]]),
        (Detector::Fastestdet, vec![vec![8, 2, 2]]),
        (Detector::Detr, vec![vec![9, 5], vec![9, 4]]),
        (Detector::BoxesScores, vec![vec![9, 4], vec![9, 3]]),
    ];
    for (detector, shapes) in layouts {
        let task = task(detector, &shapes);
        let mut random = generator(0, "rows");
        let length = shapes
            .iter()
            .map(|shape| shape.iter().product::<usize>())
            .sum();
        let (mut compared, mut agreeing) = (0, 0);
        for _ in 0..40 {
            let row = Vec::from_iter((0..length).map(|_| random.random_range(0.05..0.95)));
            // Each is near a candidate, so that its score, its class or its box may be the limit.
            let scene = task.scene(&row, INPUT, MIN_SCORE);
            let object = |&(own, [left, top, right, bottom]): &(Candidate, Corners)| {
                Object::new(
                    own.class,
                    [
                        left,
                        top,
                        right + 0.5 * (right - left),
                        bottom + 0.1 * (bottom - top),
                    ],
                )
            };
            let objects = Vec::from_iter(scene.candidates.iter().take(3).map(object));
            let mut gradient = vec![0.0; length];
            let weights = vec![1.0; objects.len()];
            let label = Label::Boxes(Arc::new(Boxes::new(INPUT, objects)));
            task.add_gradients(&row, &label, &weights, &mut gradient);
            for (at, &slope) in gradient.iter().enumerate() {
                let [below, above] = [-STEP, STEP].map(|step| {
                    let mut moved = row.clone();
                    moved[at] += step;
                    task.margins(moved[..].into(), &label)
                        .into_iter()
                        .sum::<f32>()
                });
                let expected = (above - below) / (2.0 * STEP);
                if slope != 0.0 || expected != 0.0 {
                    compared += 1;
                    agreeing +=
                        usize::from((slope - expected).abs() < 0.02 + 0.02 * expected.abs());
                }
            }
        }
        // A step can cross from one limit to another.
        assert!(
            compared > 10 && agreeing * 100 >= compared * 93,
            "{detector:?}: {agreeing} of {compared}"
        );
    }
}
