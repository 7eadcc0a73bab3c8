//! The faults that operators offer in the training data.

use super::choice::{Choice, percentages};
use super::data::{Action, DataFault, Scope};
use super::fault::Fault;
use super::program::Program;
use crate::model::Preprocessing;

/// The noise of NP, as a share of an image's own deviation.
const PIXEL_NOISE: f32 = 0.5;
/// Dropping all the examples would leave nothing to train on.
const MAX_DROPPED_PERCENT: u8 = 99;
/// Most training scripts for pretrained backbones have these.
const IMAGENET_MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const IMAGENET_STD: [f32; 3] = [0.229, 0.224, 0.225];

pub fn repeat_one_percent(program: &Program) -> Vec<Choice> {
    one_percent(program, Action::Repeat)
}

pub fn mislabel_one_percent(program: &Program) -> Vec<Choice> {
    if program.classes.len() < 2 {
        return Vec::new();
    }
    one_percent(program, Action::Mislabel)
}

pub fn drop_one_percent(program: &Program) -> Vec<Choice> {
    one_percent(program, Action::Drop)
}

pub fn shuffle_one_percent(program: &Program) -> Vec<Choice> {
    if program.recipe.shuffle {
        return Vec::new();
    }
    one_percent(program, Action::Shuffle)
}

pub fn add_noise_to_one_percent(program: &Program) -> Vec<Choice> {
    one_percent(program, Action::PixelNoise(PIXEL_NOISE))
}

pub fn mislabel_commonest_class(program: &Program) -> Vec<Choice> {
    if program.is_classification() {
        grid_on_commonest_class(program, |_| Action::Mislabel)
    } else {
        grid_on_commonest_class(program, Action::LabelNoise)
    }
}

pub fn drop_from_every_class(program: &Program) -> Vec<Choice> {
    drop_part(program, Scope::EachClass)
}

pub fn drop_from_small_classes(program: &Program) -> Vec<Choice> {
    drop_part(program, Scope::SmallClasses)
}

pub fn add_noise(_: &Program) -> Vec<Choice> {
    grid(100, Scope::All, Action::PixelNoise)
}

pub fn overlap_classes(program: &Program) -> Vec<Choice> {
    grid_on_commonest_class(program, |_| Action::Overlap)
}

pub fn mislabel_any_class(program: &Program) -> Vec<Choice> {
    match program.classes.len() {
        0 | 1 => Vec::new(),
        _ if program.is_classification() => grid(100, Scope::All, |_| Action::Mislabel),
        _ => grid(100, Scope::All, Action::LabelNoise),
    }
}

pub fn confuse_two_classes(program: &Program) -> Vec<Choice> {
    if program.classes.len() < 2 {
        return Vec::new();
    }
    grid(100, Scope::TwoCommonest, |_| Action::Confuse)
}

pub fn drop_from_commonest_class(program: &Program) -> Vec<Choice> {
    match &program.classes[..] {
        [commonest, _, ..] => drop_part(program, Scope::Class(commonest.index)),
        _ => Vec::new(),
    }
}

pub fn change_preprocessing(program: &Program) -> Vec<Choice> {
    let right = program.data.preprocessing();
    let normalised = |mean: &[f32], std: &[f32]| Preprocessing {
        mean: mean.into(),
        std: std.into(),
        ..right.clone()
    };
    let mut wrong = vec![
        ("unnormalised", normalised(&[0.0], &[1.0])),
        ("symmetric", normalised(&[0.5], &[0.5])),
    ];
    if right.size[2] == 3 {
        wrong.push(("imagenet", normalised(&IMAGENET_MEAN, &IMAGENET_STD)));
        let mut swapped = right.clone();
        swapped.bgr = !right.bgr;
        wrong.push(("swapped", swapped));
    }
    wrong.retain(|(_, preprocessing)| !preprocessing.acts_like(right));
    let choice = |(name, wrong): (&str, _)| Choice::new([name.into()], Fault::Preprocessing(wrong));
    wrong.into_iter().map(choice).collect()
}

/// One fault over all the data and one in each class. All classes but the commonest need a pin.
fn one_percent(program: &Program, action: Action) -> Vec<Choice> {
    let everywhere = data_fault(action, Scope::All, 1);
    let mut choices = vec![Choice::new(["all".to_owned()], everywhere)];
    for (rank, class) in program.classes.iter().enumerate() {
        let fault = data_fault(action, Scope::Class(class.index), 1);
        choices.push(Choice {
            on_request: rank > 0,
            ..Choice::new([format!("class{}", class.index)], fault)
        });
    }
    choices
}

fn grid_on_commonest_class(program: &Program, action: fn(f32) -> Action) -> Vec<Choice> {
    match &program.classes[..] {
        [commonest, _, ..] => grid(100, Scope::Class(commonest.index), action),
        _ => Vec::new(),
    }
}

fn drop_part(program: &Program, scope: Scope) -> Vec<Choice> {
    // The last example of a class is never dropped.
    let can_drop = scope
        .pools(&program.classes, program.example_count())
        .iter()
        .any(|pool| pool.len() > 1);
    if !can_drop {
        return Vec::new();
    }
    grid(MAX_DROPPED_PERCENT, scope, |_| Action::Drop)
}

/// A fault at each percentage up to `last`. `action` gets the percentage as a share.
fn grid(last: u8, scope: Scope, action: fn(f32) -> Action) -> Vec<Choice> {
    percentages(last)
        .map(|percent| {
            let action = action(f32::from(percent) / 100.0);
            Choice::on_grid(percent.into(), data_fault(action, scope, percent))
        })
        .collect()
}

fn data_fault(action: Action, scope: Scope, percent: u8) -> Fault {
    Fault::Data(DataFault {
        action,
        scope,
        percent,
    })
}
