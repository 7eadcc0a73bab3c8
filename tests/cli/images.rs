//! How new images look, and the user's say in that.

use std::collections::BTreeMap;

use mutaug::Report;
use mutaug_datasets::{Image, Label};

use crate::support::{SMALL, TestDir, WEAK_TESTS, class_of, images_of, small_on};

const KILLING: &str = "--model lenet5.onnx --tests weak.npz --max-mutants 80 --placebos 0 \
                       --graded 0 --no-release";

fn median_change(report: &Report) -> f32 {
    let mut sizes = Vec::from_iter(report.images.iter().map(|image| image.change_size));
    sizes.sort_by(f32::total_cmp);
    sizes[sizes.len() / 2]
}

/// Relative to the brightness. Blurring lowers it.
fn edge_energy(images: &[Image]) -> f32 {
    let pairs = images.iter().flat_map(|image| image.pixels.windows(2));
    let (mut edges, mut brightness) = (0.0, 0.0);
    for pair in pairs {
        edges += f32::from(pair[0].abs_diff(pair[1])).powi(2);
        brightness += f32::from(pair[0]).powi(2);
    }
    edges / brightness
}

#[test]
fn images_change_less_than_with_full_changes_and_spread_over_seeds() {
    let dir = TestDir::new();
    // The easiest digits would need nearly all that the bounds allow.
    let flags = KILLING.replace("weak.npz", "digits.npz");
    let least = dir.report(&format!("augment {flags} --out least"));
    let full = dir.report(&format!("augment {flags} --changes full --out full"));
    assert!(median_change(&least) < 0.9 * median_change(&full));
    let originals = least.tests.original;
    let [tests, with_full] =
        ["least/tests.npz", "full/tests.npz"].map(|set| images_of(&dir.set(set)));
    assert!(edge_energy(&tests[originals..]) > 1.1 * edge_energy(&with_full[originals..]));

    let mut per_seed: BTreeMap<usize, usize> = BTreeMap::new();
    for (image, new) in least.images.iter().zip(&tests[originals..]) {
        *per_seed.entry(image.seed).or_default() += 1;
        let pairs = new.pixels.iter().zip(&tests[image.seed].pixels);
        let squares: f32 = pairs.map(|(a, b)| f32::from(a.abs_diff(*b)).powi(2)).sum();
        assert!((image.change_size - (squares / 784.0).sqrt()).abs() < 1e-3);
    }
    assert!(per_seed.values().all(|&count| count <= 2), "{per_seed:?}");
}

#[test]
fn only_the_allowed_transformations_are_used_within_their_bounds() {
    let dir = TestDir::new();
    let config = "transforms = 'rotate, noise, warp'\nstrength = 2\n[bounds]\nrotate = 2.5";
    dir.write("c.toml", config);
    let report = dir.report(&format!("augment {SMALL} --config c.toml --out run"));
    assert!(
        report
            .images
            .iter()
            .any(|image| image.recipe.contains("deg"))
    );
    for part in report
        .images
        .iter()
        .flat_map(|image| image.recipe.split("; "))
    {
        let (kind, amount) = part.split_once(' ').unwrap();
        assert!(["rotate", "warp", "residual"].contains(&kind), "{part}");
        if let Some(degrees) = amount.strip_suffix("deg") {
            assert!(degrees.parse::<f32>().unwrap().abs() <= 5.0, "{part}");
        }
    }
    let again = dir.report("augment --config run/config.toml");
    assert_eq!(again.images, report.images);
    let line = format!("augment {SMALL} --transforms rotate --bounds rotate=0 --out none");
    dir.refuses(&line, 2, &["leave no transformation"]);
}

#[test]
fn faint_tests_are_no_seeds_while_others_remain() {
    let dir = TestDir::new();
    let weak = dir.set("weak.npz");
    let mut images = images_of(&weak);
    for image in images.iter_mut().step_by(4) {
        image.pixels.iter_mut().for_each(|pixel| *pixel /= 5);
    }
    dir.save_images("faint.npz", images, weak.labels().to_vec());
    let uses_faint = |flags: &str| {
        let line = small_on("faint.npz");
        let report = dir.report(&format!("augment {line} {flags}"));
        report.images.iter().any(|image| image.seed % 4 == 0)
    };
    assert!(uses_faint("--changes full --out full"));
    assert!(!uses_faint("--out least"));
}

#[test]
fn a_second_opinion_agrees_with_every_new_label() {
    let dir = TestDir::with_training();
    let line = format!("augment {KILLING} --second-opinion small.onnx --out run");
    let report = dir.report(&line);
    let new = dir.set("run/tests.npz");
    let new = new.subset(&Vec::from_iter(WEAK_TESTS..new.len()));
    assert!(new.len() >= 5 && new.len() == report.images.len());
    dir.save("new.npz", &new);
    let check = dir.json("check --model small.onnx --tests new.npz");
    assert_eq!(check["model"]["accuracy"], 1.0);

    dir.write("wrong.toml", "mean = 90");
    let words = ["small.onnx", "--second-opinion-config"];
    dir.refuses(
        &format!("{line} --second-opinion-config wrong.toml --overwrite"),
        3,
        &words,
    );
    dir.remove("small.onnx");
    dir.train("small.onnx", "--seed 5");
    dir.refuses(&line, 2, &["different run"]);
}

#[test]
fn a_preview_has_a_row_for_each_transformation_and_replaces_nothing() {
    let dir = TestDir::new();
    let line = "preview --model lenet5.onnx --tests weak.npz";
    let preview = dir.json(&format!("{line} --transforms rotate,tone --strength 0.5"));
    assert_eq!(
        preview["bounds"],
        serde_json::json!({"rotate": 5.65, "tone": 7.5})
    );
    let height = || Image::open(&dir.path("preview.png")).unwrap().height;
    let with_three_rows = height();
    dir.refuses_untouched(line, &["preview.png", "--overwrite"]);
    dir.ok(&format!("{line} --transforms rotate --overwrite"));
    assert!(height().abs_diff(with_three_rows * 2 / 3) < 10);
}

#[test]
fn a_review_takes_the_names_of_the_enlarged_set() {
    let dir = TestDir::new();
    dir.save("folders", &dir.set("weak.npz"));
    let report = dir.report(&format!("augment {} --out run", small_on("folders")));
    let image = &report.images[1];
    let label = Label::Class(class_of(image));
    let in_set = format!("run/tests/{label}/{}", image.name_in_set.as_ref().unwrap());
    let generated = dir.path("run/generated").join(&image.file);
    assert_eq!(
        Image::open(&dir.path(&in_set)).unwrap(),
        Image::open(&generated).unwrap()
    );

    dir.write("list.txt", &in_set);
    let reviewed = dir.report("review run --reject list.txt");
    assert_eq!(reviewed.images.len(), report.images.len() - 1);
    assert!(!generated.exists() && !dir.path(&in_set).exists());
    assert!(
        dir.ok("review run --reject list.txt")
            .stdout
            .contains("applied before")
    );
}
