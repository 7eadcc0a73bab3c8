//! Set-ups on which a run would work, and give a wrong result.

use mutaug_datasets::{Dataset, Label, sample};

use crate::support::{TestDir, images_of, part_of, scored_on, small_on};

const RETRAIN: &str = "score --model lenet5.onnx --retrain head --family pre --operators TLN:40 \
                       --instances 2 --placebos 0 --device cpu --out run";

fn with_classes(set: &Dataset, is_kept: impl Fn(usize) -> bool) -> Dataset {
    let kept = (0..set.len()).filter(|&at| set.labels()[at].class().is_some_and(&is_kept));
    set.subset(&Vec::from_iter(kept))
}

fn training_digits() -> Dataset {
    part_of(&sample::mnist(), 1000..3000)
}

#[test]
fn clearly_better_preprocessing_stops_a_run_until_the_set_up_is_confirmed() {
    let dir = TestDir::new();
    let dim = format!("{} --std 14 --out run", scored_on("digits.npz"));
    for command in ["score", "augment", "study placebos"] {
        let words = ["With `--scale 255 --mean 0 --std 1`", "--confirm-setup"];
        dir.refuses(&format!("{command} {dim}"), 3, &words);
    }
    let confirmed = dir.report(&format!("score {dim} --confirm-setup"));
    assert!(confirmed.model.accuracy < 0.9);
    dir.ok("score --config run/config.toml");
}

#[test]
fn a_training_set_must_have_every_class() {
    let dir = TestDir::new();
    let is_kept = |class| class != 3 && class != 7;
    dir.save("train.npz", &with_classes(&training_digits(), is_kept));
    let line = format!("{RETRAIN} --train train.npz --tests weak.npz --confirm-setup");
    dir.refuses(&line, 2, &["train.npz", "classes 3 and 7"]);

    // Only the user knows whether the model has a use for outputs that nothing has.
    dir.save("fewer.npz", &with_classes(&dir.set("weak.npz"), is_kept));
    let line = format!("{RETRAIN} --train train.npz --tests fewer.npz");
    dir.refuses(&line, 2, &["classes 3 and 7", "--confirm-setup"]);
    dir.ok(&format!("{line} --confirm-setup"));
}

#[test]
fn a_training_set_must_not_hold_the_tests_in_any_format() {
    let dir = TestDir::new();
    dir.save("train", &part_of(&sample::mnist(), 900..2000));
    let line = format!("{RETRAIN} --train train --tests digits.npz");
    dir.refuses(&line, 2, &["100 of the 1000 tests", "digits.npz, row 900"]);
}

#[test]
fn a_part_of_the_training_set_has_every_class_but_in_an_older_config() {
    let dir = TestDir::new();
    let digits = training_digits();
    for (index, label) in digits.labels().iter().enumerate() {
        let png = digits.image(index).unwrap().to_png();
        dir.write(&format!("train/{label}/{index}.png"), png);
    }
    let line = format!("{RETRAIN} --train train --train-size 600 --tests weak.npz");
    dir.write("old.toml", "format-version = 4\ntrain-size = 600");
    let words = ["5, 6, 7, 8 and 9", "--train-size"];
    dir.refuses(&format!("{line} --config old.toml"), 2, &words);
    dir.ok(&line);
}

#[test]
fn instances_that_only_know_their_own_training_set_are_no_judges() {
    let dir = TestDir::new();
    // Every class is there, but most of them only once.
    let digits = training_digits();
    let mut train = with_classes(&digits, |class| class < 4);
    let mut images = images_of(&train);
    let mut labels = train.labels().to_vec();
    for class in 4..10 {
        train = with_classes(&digits, |own| own == class);
        images.push(train.image(0).unwrap());
        labels.push(Label::Class(class));
    }
    dir.save_images("train.npz", images, labels);
    let line = format!("{RETRAIN} --train train.npz --tests digits.npz");
    dir.refuses(&line, 2, &["not how the model was made"]);
}

#[test]
fn a_study_reads_its_sets_as_a_run_does() {
    let dir = TestDir::new();
    let weak = dir.set("weak.npz");
    let mut list = String::from("path,label,split\n");
    for row in 0..120 {
        dir.write(&format!("{row}.png"), weak.image(row).unwrap().to_png());
        let split = if row < 40 { "test" } else { "train" };
        list += &format!("{row}.png,{},{split}\n", weak.labels()[row]);
    }
    dir.write("data.csv", list);
    let study = format!(
        "study leave-one-out {} --out study",
        small_on("data.csv").replace("--placebos 1", "")
    );
    let stderr = dir.ok(&study).stderr;
    assert!(stderr.contains("only \"test\" is used"), "{stderr}");

    dir.write("data.classes.txt", "a\nb\nc\nd\ne\nf\ng\nh\ni\nj");
    dir.write("other.txt", "k\nl\nm\nn\no\np\nq\nr\ns\nt");
    let line = format!("{study} --classes other.txt");
    dir.refuses(&line, 2, &["--allow-unmatched-names"]);
}
