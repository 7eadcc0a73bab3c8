use std::fs;

use mutaug_datasets::{Dataset, Format, Image, Label, sample, write_npy};

use crate::support::{
    CIFAR_SIZE, TestDir, assert_fails, classes, contents, formats, name_for, noise, saved, small,
    twelve_classes,
};

#[test]
fn one_set_reads_back_identically_from_every_format() {
    let set = twelve_classes();
    for format in formats() {
        let (_dir, read) = saved(&set, format);
        assert!(contents(&read) == contents(&set), "{format}");
        assert_eq!(read.digest().unwrap(), set.digest().unwrap(), "{format}");
        assert_eq!(format.to_string().parse::<Format>().unwrap(), format);
    }
}

#[test]
fn every_format_converts_to_every_other() {
    let set = twelve_classes().subset(&[1, 0]);
    for from in formats() {
        let (_dir, read) = saved(&set, from);
        for to in formats() {
            let (_dir, converted) = saved(&read, to);
            assert!(contents(&converted) == contents(&set), "{from} to {to}");
        }
    }
}

#[test]
fn grey_oblong_images_and_regression_targets_survive() {
    let targets = [-0.1, 0.0, 1e-7, 300.5].map(Label::Target).to_vec();
    let set =
        Dataset::from_images((0..4).map(|seed| noise(seed, [3, 7, 1])).collect(), targets).unwrap();
    for format in formats().filter(|format| !matches!(format, Format::Folders | Format::Cifar)) {
        let (dir, read) = saved(&set, format);
        assert_eq!(contents(&read), contents(&set), "{format}");
        dir.enlarge(&read, &[(noise(9, [3, 7, 1]), Label::Target(0.3))]);
    }
}

fn two_new_images(seed: usize) -> [(Image, Label); 2] {
    [
        (noise(seed, CIFAR_SIZE), Label::Class(11)),
        (noise(seed + 1, CIFAR_SIZE), Label::Class(0)),
    ]
}

#[test]
fn an_enlarged_subset_has_its_originals_first_in_every_format() {
    for format in formats() {
        let (dir, set) = saved(&twelve_classes(), format);
        dir.enlarge(&set, &two_new_images(50));
        let enlarged = dir.enlarge(&set.subset(&[1, 2, 13]), &two_new_images(60));
        assert!(
            dir.names_in("run")
                .iter()
                .all(|name| name.starts_with("tests") && !name.contains("partial"))
        );
        TestDir::new().enlarge(&enlarged, &two_new_images(70));
    }
}

#[test]
fn a_subset_keeps_its_order_and_repeats() {
    for format in formats().filter(|&format| format != Format::Folders) {
        let (dir, set) = saved(&twelve_classes(), format);
        assert_eq!(
            classes(&dir.enlarge(&set.subset(&[3, 1, 3]), &[])),
            [3, 5, 3]
        );
    }
}

#[test]
fn class_names_outlive_a_subset_that_lacks_a_class() {
    let dir = TestDir::with_images(&["set/ant/a.png", "set/bee/b.png", "set/cat/c.png"]);
    let subset = dir.open("set").subset(&[0, 2]);
    for format in [
        Format::Folders,
        Format::Csv,
        Format::JsonLines,
        Format::ImageFolder,
        Format::Parquet,
        Format::Npz,
    ] {
        let (dir, read) = saved(&subset, format);
        assert_eq!(read.class_names(), ["ant", "bee", "cat"], "{format}");
        assert_eq!(
            classes(&dir.enlarge(&read, &[(small(9), Label::Class(1))])),
            [0, 2, 1],
            "{format}"
        );
    }
}

#[test]
fn numbers_as_class_names_are_not_mistaken_for_indices_after_converting() {
    let mut dir = TestDir::with_images(&["set/0/a.png", "set/1/b.png", "set/2/c.png"]);
    dir.name_classes("2\n0\n1\n");
    let set = dir.open("set");
    for format in formats().filter(|&format| format != Format::Cifar) {
        let (_dir, read) = saved(&set, format);
        assert_eq!(classes(&read), [1, 2, 0], "{format}");
    }
}

#[test]
fn the_name_of_the_output_chooses_the_format() {
    let dir = TestDir::new();
    let set = twelve_classes();
    for format in
        formats().filter(|format| !matches!(format, Format::PixelCsv | Format::ImageFolder))
    {
        let name = format!("{format}/{}", name_for(format));
        set.save(&dir.path(&name), None).unwrap();
        assert_eq!(dir.open(&name).format(), format);
    }
    assert_fails(set.save(&dir.path("set.h5"), None), &["set.h5", "npz, npy"]);
}

#[test]
fn saving_overwrites_neither_the_output_nor_its_companions() {
    let dir = TestDir::new();
    dir.put("a.npz", "mine");
    dir.put("b-labels.npy", "mine");
    for name in ["a.npz", "b.npy"] {
        assert_fails(
            twelve_classes().save(&dir.path(name), None),
            &["exists already"],
        );
    }
    assert_eq!(dir.names_in(""), ["a.npz", "b-labels.npy"]);
    assert_eq!(dir.text("a.npz") + &dir.text("b-labels.npy"), "minemine");
}

#[test]
fn enlarging_never_replaces_the_input() {
    for format in formats() {
        let (dir, set) = saved(&twelve_classes(), format);
        let enlarged = dir.enlarge(&set, &[]);
        let result = enlarged.write_enlarged(&[], &dir.path("run"), "tests");
        assert_fails(result, &["would replace the input"]);
    }
}

#[test]
fn a_failed_write_leaves_the_earlier_result_and_a_killed_one_is_cleared() {
    let dir = TestDir::with_images(&[
        "set/0/a.png",
        "set/1/b.png",
        "run/tests.partial/new/tests/0/stale.png",
    ]);
    let set = dir.open("set");
    let earlier = contents(&dir.enlarge(&set, &[(small(7), Label::Class(0))]));
    fs::remove_file(dir.path("set/1/b.png")).unwrap();
    assert_fails(
        set.write_enlarged(&[], &dir.path("run"), "tests"),
        &["1/b.png"],
    );
    assert_eq!(dir.names_in("run"), ["tests"]);
    assert_eq!(contents(&dir.open("run/tests")), earlier);
}

#[test]
fn new_images_must_fit_the_set() {
    let dir = TestDir::new();
    let set = twelve_classes();
    let folder = dir.path("");
    let too_small = (small(0), Label::Class(0));
    assert_fails(
        set.write_enlarged(&[too_small], &folder, "tests"),
        &["5 x 4", "32 x 32"],
    );
    let with_target = (noise(0, CIFAR_SIZE), Label::Target(0.5));
    assert_fails(
        set.write_enlarged(&[with_target], &folder, "tests"),
        &["Target(0.5)"],
    );
    assert!(Dataset::from_images(vec![], vec![]).is_err());
    assert!(Dataset::from_images(vec![small(0)], vec![]).is_err());
}

/// The digest of two images of one class.
fn digest(seeds: [usize; 2], class: usize) -> [u8; 32] {
    let images = seeds.map(small).to_vec();
    let set = Dataset::from_images(images, vec![Label::Class(class); 2]).unwrap();
    set.digest().unwrap()
}

#[test]
fn the_digest_follows_pixels_labels_and_order() {
    for other in [digest([0, 2], 0), digest([0, 1], 1), digest([1, 0], 0)] {
        assert_ne!(digest([0, 1], 0), other);
    }
}

#[test]
fn written_floats_read_back_as_an_array() {
    let mut dir = TestDir::new();
    write_npy(&dir.path("x.npy"), &[0.0, 0.2, 0.4, 1.0], &[1, 2, 2]).unwrap();
    dir.options.labels_optional = true;
    assert_eq!(
        dir.open("x.npy").image(0).unwrap().pixels,
        [0, 51, 102, 255]
    );
    assert!(write_npy(&dir.path("y.npy"), &[0.0], &[2]).is_err());
    assert_eq!(dir.names_in(""), ["x.npy"]);
}

#[test]
fn the_sample_is_the_start_of_the_mnist_test_set() {
    let set = sample::mnist();
    assert_eq!(set.len(), 3000);
    assert_eq!(set.fixed_size(), Some([28, 28, 1]));
    assert_eq!(classes(&set)[..10], [7, 2, 1, 0, 4, 1, 4, 9, 5, 9]);
}
