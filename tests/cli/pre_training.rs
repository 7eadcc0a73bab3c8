//! Runs that retrain, or that take the user's own instances.

use std::process::Stdio;

use mutaug::report::{Family, Role, Verdict};
use mutaug_datasets::{Dataset, Label, sample};

use crate::support::{
    SCORED, TRAINED, TestDir, assert_same_verdicts, images_of, part_of, post_training, pre_training,
};

const REGRESSION_RECIPE: &str = "
version = 1
loss = 'squared_error'
optimiser = 'adam'
learning_rate = 0.005
schedule = 'cosine'
batch_size = 50
epochs = 8
layers = [
    { kind = 'average_pool' },
    { kind = 'dense', units = 32, activation = 'relu' },
    { kind = 'dense', units = 1 },
]";

#[test]
fn new_images_kill_on_unseen_instances_and_suit_healthy_ones() {
    let dir = TestDir::with_training();
    let line =
        format!("augment {TRAINED} --operators TRD,NEB --instances 12 --placebos 4 --out run");
    let forecast = dir.json(&format!("{line} --dry-run"));
    assert!(!dir.path("run").exists());
    let report = dir.report(&line);
    let max_trainings = forecast["most_trainings"].as_u64().unwrap() as usize;
    assert!((60..=max_trainings).contains(&report.trained));

    let pre = pre_training(&report);
    assert!(pre.after > pre.before, "{pre:?}");
    assert!(pre.healthy_pass_rate > Some(0.85), "{pre:?}");
    assert_eq!(pre.held_out_after, None);
    assert_eq!(pre.placebos, 4);
    assert!(pre.placebos_killed <= 1, "{pre:?}");
    assert_eq!(
        post_training(&report).healthy_pass_rate,
        pre.healthy_pass_rate
    );
    assert_eq!(
        report.search.unwrap().pre_training_curve.last().copied(),
        pre.after
    );
}

#[test]
fn shards_fill_the_cache_so_that_the_final_run_trains_nothing() {
    let dir = TestDir::with_training();
    let line =
        format!("augment {TRAINED} --operators HNE,ARM --instances 4 --placebos 1 --device cpu");
    let shards = [1, 2, 3].map(|nth| {
        dir.command(&format!("{line} --cache shared --shard {nth}/3 -q"))
            .stdout(Stdio::null())
            .spawn()
    });
    for shard in shards {
        assert!(shard.unwrap().wait().unwrap().success());
    }
    let sharded = dir.report(&format!("{line} --cache shared --out sharded"));
    let alone = dir.report(&format!("{line} --out alone"));
    assert_same_verdicts(&sharded, &alone);
    assert_eq!(sharded.trained, 0);
    assert!(alone.trained > 0);
    let again = dir.ok(&format!("{line} --cache shared --shard 0/3"));
    assert!(again.stdout.contains("; 0 were trained"));
}

#[test]
fn exported_instances_serve_as_the_users_own() {
    let dir = TestDir::with_training();
    dir.report(&format!(
        "score {TRAINED} --operators TRD:70 --instances 14 --placebos 0 --out run"
    ));
    dir.ok("export run --to mutants");
    dir.train_healthy(14);
    let own = "--model small.onnx --tests easy.npz --mutants mutants --family pre";
    let report = dir.report(&format!("augment {own} --healthy healthy --out own"));
    let [mutant] = &report.mutants[..] else {
        panic!("{:?}", report.mutants)
    };
    assert_eq!(mutant.id, "TRD-70");
    assert_eq!(mutant.family, Family::PreTraining);
    assert_eq!(mutant.after, Verdict::Killed);

    for seed in 0..3 {
        dir.train(&format!("few/{seed}.onnx"), &format!("--seed {seed}"));
    }
    dir.refuses(
        &format!("augment {own} --healthy few --out too-few"),
        2,
        &["few", "3 instance", "judges"],
    );
    let post = dir.report(
        "augment --model small.onnx --tests easy.npz --healthy healthy --operators NAI --out post",
    );
    assert!(post.scores.pre_training.is_none());
    assert!(post_training(&post).healthy_pass_rate.is_some());
}

#[test]
fn a_recipe_that_did_not_make_the_model_is_refused() {
    let dir = TestDir::with_training();
    dir.write_poor_recipe();
    let line =
        format!("score {SCORED} --train train.npz --recipe poor.toml --instances 2 --out run");
    dir.refuses(&line, 2, &["poor.toml", "not how the model was made"]);
}

/// The target is how far a digit has been moved down, which no change of tone alters.
fn shifted_digits(count: usize) -> Dataset {
    let mut images = images_of(&part_of(&sample::mnist(), 0..count));
    let mut targets = Vec::new();
    for (index, image) in images.iter_mut().enumerate() {
        let rows = index % 5;
        image.pixels.rotate_right(image.width * rows);
        targets.push(Label::Target(rows as f32 / 4.0 + 0.01));
    }
    Dataset::from_images(images, targets).unwrap()
}

#[test]
fn regression_works_for_both_families() {
    let dir = TestDir::new();
    let all = shifted_digits(1500);
    dir.save("train.npz", &part_of(&all, 0..1200));
    dir.save("tests.npz", &part_of(&all, 1200..1500));
    dir.write("small.toml", REGRESSION_RECIPE);
    dir.train("small.onnx", "--tolerance 0.3");
    let inputs = "--model small.onnx --tests tests.npz --tolerance 0.3";
    dir.ok(&format!("dataset weaken {inputs} --keep 60 --out easy.npz"));

    let flags = "--tolerance 0.3 --operators NAI,NEB,TRD --instances 8 --placebos 1";
    let report = dir.report(&format!("augment {TRAINED} {flags} --out run"));
    assert_eq!(report.search.unwrap().profile, mutaug::Profile::Appearance);
    assert!(report.notes.join("\n").contains("class check is skipped"));
    for family in [Family::PostTraining, Family::PreTraining] {
        let has_gained = report
            .mutants
            .iter()
            .filter(|mutant| mutant.family == family && mutant.role != Role::Placebo)
            .any(|mutant| mutant.before == Verdict::Survived && mutant.after == Verdict::Killed);
        assert!(has_gained, "{family:?}");
    }
}

#[test]
#[ignore = "needs Python with PyTorch"]
fn a_training_command_makes_the_instances() {
    let dir = TestDir::with_training();
    let python = std::env::var("MUTAUG_PYTHON").unwrap_or("python3".into());
    let script = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/examples/train_command/train_pytorch.py"
    );
    let command = shlex::try_join([&python, script]).unwrap();
    let flags = format!(
        "--operators TRD:95,WCI --instances 2 --placebos 0 --train-command {}",
        shlex::try_quote(&command).unwrap()
    );
    let report = dir.report(&format!("score {TRAINED} {flags} --out run"));
    assert_eq!(report.trained, 6);
    assert_eq!(report.mutants[0].id, "TRD-95");
    assert_eq!(report.not_applicable[0].operator, "WCI");
    assert!(report.mutants[0].evidence_before.unwrap().effect_size > 0.5);
}
