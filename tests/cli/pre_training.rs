//! Runs that retrain, or that take the user's own instances.

use mutaug::report::{Family, Role, Verdict};
use mutaug_datasets::{Dataset, Label, sample};

use crate::support::{Desk, SMALL, TRAINED, assert_same_verdicts};

#[test]
fn new_images_kill_on_unseen_instances_and_suit_healthy_ones() {
    let desk = Desk::with_training();
    let line =
        format!("augment {TRAINED} --operators TRD,NEB --instances 12 --placebos 4 --out run");
    let forecast = desk.ok(&format!("{line} --dry-run --json")).stdout;
    assert!(!desk.path("run").exists());
    let report = desk.report(&line);
    let most = serde_json::from_str::<serde_json::Value>(&forecast).unwrap()["most_trainings"]
        .as_u64()
        .unwrap();
    assert!((60..=most as usize).contains(&report.trained));

    let (pre, post) = (
        report.scores.pre_training.unwrap(),
        report.scores.post_training.unwrap(),
    );
    assert!(
        pre.after > pre.before
            && pre.healthy_pass_rate > Some(0.85)
            && pre.held_out_after.is_none(),
        "{pre:?}"
    );
    assert!(
        pre.placebos == 4
            && pre.placebos_killed <= 1
            && post.healthy_pass_rate == pre.healthy_pass_rate
    );
    assert_eq!(
        report.search.unwrap().pre_training_curve.last().copied(),
        pre.after
    );
}

#[test]
fn shards_fill_the_cache_so_that_the_final_run_trains_nothing() {
    let desk = Desk::with_training();
    let line =
        format!("augment {TRAINED} --operators HNE,ARM --instances 4 --placebos 1 --device cpu");
    let shards = [1, 2, 3].map(|nth| {
        desk.command(&format!("{line} --cache shared --shard {nth}/3 -q"))
            .stdout(std::process::Stdio::null())
            .spawn()
    });
    assert!(
        shards
            .into_iter()
            .all(|shard| shard.unwrap().wait().unwrap().success())
    );
    let [sharded, alone] = ["--cache shared --out sharded", "--out alone"]
        .map(|out| desk.report(&format!("{line} {out}")));
    assert_same_verdicts(&sharded, &alone);
    assert!(sharded.trained == 0 && alone.trained > 0);
    assert!(
        desk.ok(&format!("{line} --cache shared --shard 0/3"))
            .stdout
            .contains("; 0 were trained")
    );
}

#[test]
fn exported_instances_serve_as_the_users_own() {
    let desk = Desk::with_training();
    desk.report(&format!(
        "score {TRAINED} --operators TRD:70 --instances 14 --placebos 0 --out run"
    ));
    desk.ok("export run --to mutants");
    (0..14).for_each(|seed| {
        desk.train(
            &format!("healthy/{seed}.onnx"),
            &format!("--seed {}", 500 + seed),
        )
    });
    let own = "--model small.onnx --tests easy.npz --mutants mutants --family pre";
    let report = desk.report(&format!("augment {own} --healthy healthy --out own"));
    let [mutant] = &report.mutants[..] else {
        panic!("{:?}", report.mutants)
    };
    assert_eq!(
        (&*mutant.id, mutant.family, mutant.after),
        ("TRD-70", Family::PreTraining, Verdict::Killed)
    );

    (0..3).for_each(|seed| desk.train(&format!("few/{seed}.onnx"), &format!("--seed {seed}")));
    desk.refuses(
        &format!("augment {own} --healthy few --out too-few"),
        2,
        &["few", "3 instance", "judges"],
    );
    let post = desk.report(
        "augment --model small.onnx --tests easy.npz --healthy healthy --operators NAI --out post",
    );
    assert!(
        post.scores.pre_training.is_none()
            && post
                .scores
                .post_training
                .unwrap()
                .healthy_pass_rate
                .is_some()
    );
}

#[test]
fn a_recipe_that_did_not_make_the_model_is_refused() {
    let desk = Desk::with_training();
    desk.write(
        "poor.toml",
        desk.text("small.toml").replace("0.01", "0.00001"),
    );
    let line =
        format!("score {SMALL} --train train.npz --recipe poor.toml --instances 2 --out run");
    desk.refuses(&line, 2, &["poor.toml", "not how the model was made"]);
}

#[test]
fn regression_works_for_both_families() {
    let desk = Desk::new();
    let digits = sample::mnist();
    // The target is how far a digit has been moved down, which no change of tone alters.
    let images = Vec::from_iter((0..1500).map(|at| {
        let mut image = digits.image(at).unwrap();
        image.pixels.rotate_right(28 * (at % 5));
        image
    }));
    let targets = (0..1500)
        .map(|at| Label::Target((at % 5) as f32 / 4.0 + 0.01))
        .collect();
    let all = Dataset::from_images(images, targets).unwrap();
    all.subset(&Vec::from_iter(0..1200))
        .save(&desk.path("train.npz"), None)
        .unwrap();
    all.subset(&Vec::from_iter(1200..1500))
        .save(&desk.path("tests.npz"), None)
        .unwrap();
    desk.write(
        "small.toml",
        "version = 1\nloss = 'squared_error'\noptimiser = 'adam'\nlearning_rate = 0.005\nschedule = 'cosine'\nbatch_size = 50\nepochs = 8\n\
         layers = [{ kind = 'average_pool' }, { kind = 'dense', units = 32, activation = 'relu' }, { kind = 'dense', units = 1 }]",
    );
    desk.train("small.onnx", "--tolerance 0.3");
    desk.ok("dataset weaken --model small.onnx --tests tests.npz --tolerance 0.3 --keep 60 --out easy.npz");
    let report = desk.report(&format!(
        "augment {TRAINED} --tolerance 0.3 --operators NAI,NEB,TRD --instances 8 --placebos 1 --out run"
    ));
    assert_eq!(report.search.unwrap().profile, mutaug::Profile::Appearance);
    assert!(
        report
            .notes
            .iter()
            .any(|note| note.contains("class check is skipped"))
    );
    let gained = |family| {
        let mut faulty = report
            .mutants
            .iter()
            .filter(|mutant| mutant.family == family && mutant.role != Role::Placebo);
        faulty.any(|mutant| mutant.before == Verdict::Survived && mutant.after == Verdict::Killed)
    };
    assert!(gained(Family::PostTraining) && gained(Family::PreTraining));
}

#[test]
#[ignore = "needs Python with PyTorch"]
fn a_training_command_makes_the_instances() {
    let desk = Desk::with_training();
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
    let report = desk.report(&format!("score {TRAINED} {flags} --out run"));
    assert_eq!(
        (
            report.trained,
            &*report.mutants[0].id,
            &*report.not_applicable[0].operator
        ),
        (6, "TRD-95", "WCI")
    );
    assert!(report.mutants[0].evidence_before.unwrap().effect_size > 0.5);
}
