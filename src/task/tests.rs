use clap::ValueEnum;
use mutaug_datasets::{Image, LabelKind};
use mutaug_transforms::{Bounds, Renderer};
use proptest::prelude::*;

use super::*;

const FIRST: Label = Label::Class(0);
const SECOND: Label = Label::Class(1);
const OUTPUTS: usize = 8;

fn classifier(head: Head) -> Arc<dyn Task> {
    Classification::OF_LOGITS.with_head(head)
}

/// A task of this `kind`, and a label for it.
fn example(kind: TaskKind) -> (Arc<dyn Task>, Label) {
    let label = match kind.labels() {
        LabelKind::Class => SECOND,
        LabelKind::Target => Label::Target(1.0),
        LabelKind::Tags => Label::tags([0, 2]),
        LabelKind::Boxes | LabelKind::Mask => unreachable!("their tasks have tests of their own"),
    };
    let options = TaskOptions {
        kind: Some(kind),
        tolerance: (kind.labels() == LabelKind::Target).then_some(0.5),
        ..TaskOptions::default()
    };
    (options.task(kind.labels()).unwrap(), label)
}

#[test]
fn ties_and_non_finite_outputs_are_wrong() {
    let logits = classifier(Head::Logits);
    assert_eq!(logits.margin(&[1.0, 4.0, 2.5], &SECOND), 1.5);
    assert!(!logits.is_right(&[4.0, 4.0], &FIRST));
    assert!(!logits.is_right(&[f32::INFINITY, 4.0], &FIRST));
    assert!(logits.is_right(&[40.0, 30.0], &FIRST));
    assert!(!classifier(Head::Sigmoid).is_right(&[40.0, 30.0], &FIRST));
}

#[test]
fn a_lead_that_the_final_function_rounds_away_is_a_tie() {
    for head in [Head::Softmax, Head::LogSoftmax, Head::Sigmoid] {
        let task = classifier(head);
        assert!(!task.is_right(&[1e-12, 0.0, 0.0], &FIRST), "{head:?}");
        assert!(task.is_right(&[1e-5, 0.0, 0.0], &FIRST), "{head:?}");
    }
    assert!(!classifier(Head::Sigmoid).is_right(&[1e-12], &SECOND));
    assert!(classifier(Head::Logits).is_right(&[1e-12, 0.0], &FIRST));
    let in_half_precision = |value| half::f16::from_f32(value).to_f32();
    assert!(classifier(Head::Softmax).is_tied(&[2e-4, 0.0], &FIRST, in_half_precision));
}

#[test]
fn a_single_output_is_a_binary_classifier_or_a_regressor() {
    assert_eq!(classifier(Head::Sigmoid).margin(&[2.0], &FIRST), -2.0);
    assert_eq!(classifier(Head::Sigmoid).margin(&[2.0], &SECOND), 2.0);

    let (within, target) = example(TaskKind::Regress);
    assert_eq!(within.margin(&[0.25], &target), -0.25);
    assert_eq!(within.margin(&[1.25], &target), 0.25);
    assert_eq!(within.margin(&[2.0], &target), -0.5);
}

#[test]
fn each_of_several_labels_is_lost_on_its_own() {
    let (task, label) = example(TaskKind::Multilabel);
    // The model misses class 2.
    let model = [3.0, -0.5, -1.0];
    assert_eq!(task.answer(&model), Label::tags([0]));
    assert_eq!(task.margin(&model, &label), -1.0);
    assert_eq!(task.margin_at_stake(&model, &label), Some(0.5));
    let lost = |mutant: [f32; 3]| task.lost_margin(&model, &mutant, &label);
    assert_eq!(lost([1.0, -0.1, -9.0]), None);
    assert_eq!(lost([1.0, 0.1, 1.0]), Some(0.5));
    assert_eq!(lost([0.0, 0.1, 1.0]), Some(3.0));
}

#[test]
fn a_multi_label_image_keeps_its_label_only_while_nothing_leaves_the_frame() {
    const SIDE: usize = 40;
    let mut pixels = vec![0; SIDE * SIDE];
    pixels[SIDE * SIDE / 2 + 1] = u8::MAX;
    let seed = &Image {
        width: SIDE,
        height: SIDE,
        channels: 1,
        pixels,
    };
    let mut bounds = Bounds::GLYPHS;
    (
        bounds.stroke,
        bounds.blur,
        bounds.edge_residual,
        bounds.mirror,
    ) = (0.0, 0.0, 0.0, true);
    let renderer = Renderer::new(&seed.pixels, seed.size(), &bounds);
    let (task, label) = example(TaskKind::Multilabel);
    let mut random = crate::seeding::generator(0, "frame");
    let (mut gone, mut kept) = (0, 0);
    for _ in 0..200 {
        let recipe = &renderer.random(&mut random);
        let is_visible = renderer
            .render(recipe)
            .pixels()
            .iter()
            .any(|&pixel| pixel > 20);
        let moved = task.moved(
            &label,
            &Movement {
                seed,
                recipe,
                bounds: &bounds,
            },
        );
        assert!(is_visible || moved.is_none(), "{recipe:?}");
        gone += usize::from(!is_visible);
        kept += usize::from(moved.is_some());
    }
    assert!(gone > 20 && kept > 20, "{gone} {kept}");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(0),
        ..ProptestConfig::default()
    })]

    /// It covers a new task of whole images without a change. The scores are further apart than the step.
    #[test]
    fn every_task_has_the_gradients_of_its_leads(
        places in Just(Vec::from_iter(0..OUTPUTS)).prop_shuffle(),
        offset in -3.0..3.0f32,
    ) {
        const STEP: f32 = 0.01;
        let row = Vec::from_iter(places.iter().map(|&place| offset + 0.3 * place as f32));
        for &kind in TaskKind::value_variants().iter().filter(|kind| !kind.has_parts()) {
            let (task, label) = example(kind);
            let task = task.with_head(Head::Sigmoid);
            prop_assert!(task.rivals(OUTPUTS, &label).count() > 0);
            for rival in task.rivals(OUTPUTS, &label) {
                let mut gradient = [0.0; OUTPUTS];
                task.add_lead_gradient(&row, &label, rival, 2.0, &mut gradient);
                for output in 0..OUTPUTS {
                    let [below, above] = [-STEP, STEP].map(|step| {
                        let mut moved = row.clone();
                        moved[output] += step;
                        task.lead(&moved, &label, rival)
                    });
                    let expected = (above - below) / STEP;
                    prop_assert!((gradient[output] - expected).abs() < 1e-3, "{kind:?}");
                }
            }
        }
    }
}
