use std::fs;

use mutaug_datasets::{Dataset, Format, Label, sample, write_npy};

use crate::support::{Desk, assert_says, classes, contents, noise, small};

pub const CIFAR_SIZE: [usize; 3] = [32, 32, 3];

/// Twelve classes, out of order, so that any sorting shows.
pub fn twelve_classes() -> Dataset {
    let labels = (0..14).map(|index| Label::Class(index * 5 % 12)).collect();
    Dataset::from_images(
        (0..14).map(|seed| noise(seed, CIFAR_SIZE)).collect(),
        labels,
    )
    .unwrap()
}

pub fn name_for(format: Format) -> &'static str {
    match format {
        Format::Npz => "set.npz",
        Format::Npy => "set.npy",
        Format::Idx => "set-images-idx3-ubyte.gz",
        Format::Csv | Format::PixelCsv => "set.csv",
        Format::Tsv => "set.tsv",
        Format::JsonLines => "set.jsonl",
        Format::Parquet => "set.parquet",
        Format::Cifar => "set.bin",
        _ => "set",
    }
}

pub fn saved(set: &Dataset, format: Format) -> (Desk, Dataset) {
    let mut desk = Desk::new();
    desk.options.regression = matches!(set.labels()[0], Label::Target(_));
    set.save(&desk.path(name_for(format)), Some(format))
        .unwrap();
    let read = desk.open(name_for(format));
    assert_eq!(read.format(), format);
    (desk, read)
}

#[test]
fn one_set_reads_back_identically_from_every_format() {
    let set = twelve_classes();
    for format in Format::all() {
        let (_desk, read) = saved(&set, format);
        assert!(contents(&read) == contents(&set), "{format}");
        assert_eq!(read.digest().unwrap(), set.digest().unwrap(), "{format}");
        assert_eq!(format.to_string().parse::<Format>().unwrap(), format);
    }
}

#[test]
fn every_format_converts_to_every_other() {
    let set = twelve_classes().subset(&[1, 0]);
    for from in Format::all() {
        let (_desk, read) = saved(&set, from);
        for to in Format::all() {
            assert!(
                contents(&saved(&read, to).1) == contents(&set),
                "{from} to {to}"
            );
        }
    }
}

#[test]
fn grey_oblong_images_and_regression_targets_survive() {
    let targets = [-0.1, 0.0, 1e-7, 300.5].map(Label::Target).to_vec();
    let set =
        Dataset::from_images((0..4).map(|seed| noise(seed, [3, 7, 1])).collect(), targets).unwrap();
    for format in Format::all().filter(|format| !matches!(format, Format::Folders | Format::Cifar))
    {
        let (desk, read) = saved(&set, format);
        assert_eq!(contents(&read), contents(&set), "{format}");
        desk.enlarge(&read, &[(noise(9, [3, 7, 1]), Label::Target(0.3))]);
    }
}

#[test]
fn an_enlarged_subset_has_its_originals_first_in_every_format() {
    let new = |seed| {
        [
            (noise(seed, CIFAR_SIZE), Label::Class(11)),
            (noise(seed + 1, CIFAR_SIZE), Label::Class(0)),
        ]
    };
    for format in Format::all() {
        let (desk, set) = saved(&twelve_classes(), format);
        desk.enlarge(&set, &new(50));
        let enlarged = desk.enlarge(&set.subset(&[1, 2, 13]), &new(60));
        assert!(
            desk.names_in("run")
                .iter()
                .all(|name| name.starts_with("tests") && !name.contains("partial"))
        );
        Desk::new().enlarge(&enlarged, &new(70));
    }
}

#[test]
fn a_subset_keeps_its_order_and_repeats() {
    for format in Format::all().filter(|&format| format != Format::Folders) {
        let (desk, set) = saved(&twelve_classes(), format);
        assert_eq!(
            classes(&desk.enlarge(&set.subset(&[3, 1, 3]), &[])),
            [3, 5, 3]
        );
    }
}

#[test]
fn class_names_outlive_a_subset_that_lacks_a_class() {
    let desk = Desk::with_images(&["set/ant/a.png", "set/bee/b.png", "set/cat/c.png"]);
    let subset = desk.open("set").subset(&[0, 2]);
    for format in [
        Format::Folders,
        Format::Csv,
        Format::JsonLines,
        Format::ImageFolder,
        Format::Parquet,
        Format::Npz,
    ] {
        let (desk, read) = saved(&subset, format);
        assert_eq!(read.class_names(), ["ant", "bee", "cat"], "{format}");
        assert_eq!(
            classes(&desk.enlarge(&read, &[(small(9), Label::Class(1))])),
            [0, 2, 1],
            "{format}"
        );
    }
}

#[test]
fn numbers_as_class_names_are_not_mistaken_for_indices_after_converting() {
    let mut desk = Desk::with_images(&["set/0/a.png", "set/1/b.png", "set/2/c.png"]);
    desk.name_classes("2\n0\n1\n");
    let set = desk.open("set");
    for format in Format::all().filter(|&format| format != Format::Cifar) {
        assert_eq!(classes(&saved(&set, format).1), [1, 2, 0], "{format}");
    }
}

#[test]
fn the_name_of_the_output_chooses_the_format() {
    let (desk, set) = (Desk::new(), twelve_classes());
    for format in
        Format::all().filter(|format| !matches!(format, Format::PixelCsv | Format::ImageFolder))
    {
        let name = format!("{format}/{}", name_for(format));
        set.save(&desk.path(&name), None).unwrap();
        assert_eq!(desk.open(&name).format(), format);
    }
    assert_says(
        &set.save(&desk.path("set.h5"), None)
            .unwrap_err()
            .to_string(),
        &["set.h5", "npz, npy"],
    );
}

#[test]
fn saving_overwrites_neither_the_output_nor_its_companions() {
    let desk = Desk::new();
    desk.put("a.npz", "mine");
    desk.put("b-labels.npy", "mine");
    for name in ["a.npz", "b.npy"] {
        assert_says(
            &twelve_classes()
                .save(&desk.path(name), None)
                .unwrap_err()
                .to_string(),
            &["exists already"],
        );
    }
    assert_eq!(desk.names_in(""), ["a.npz", "b-labels.npy"]);
    assert_eq!(desk.text("a.npz") + &desk.text("b-labels.npy"), "minemine");
}

#[test]
fn enlarging_never_replaces_the_input() {
    for format in Format::all() {
        let (desk, set) = saved(&twelve_classes(), format);
        let enlarged = desk.enlarge(&set, &[]);
        let error = enlarged
            .write_enlarged(&[], &desk.path("run"), "tests")
            .unwrap_err();
        assert_says(&error.to_string(), &["would replace the input"]);
    }
}

#[test]
fn a_failed_write_leaves_the_earlier_result_and_a_killed_one_is_cleared() {
    let desk = Desk::with_images(&[
        "set/0/a.png",
        "set/1/b.png",
        "run/tests.partial/new/tests/0/stale.png",
    ]);
    let set = desk.open("set");
    let earlier = contents(&desk.enlarge(&set, &[(small(7), Label::Class(0))]));
    fs::remove_file(desk.path("set/1/b.png")).unwrap();
    assert_says(
        &set.write_enlarged(&[], &desk.path("run"), "tests")
            .unwrap_err()
            .to_string(),
        &["1/b.png"],
    );
    assert_eq!(desk.names_in("run"), ["tests"]);
    assert_eq!(contents(&desk.open("run/tests")), earlier);
}

#[test]
fn new_images_must_fit_the_set() {
    let (desk, set) = (Desk::new(), twelve_classes());
    let refusal = |new| {
        set.write_enlarged(&[new], &desk.path(""), "tests")
            .unwrap_err()
            .to_string()
    };
    assert_says(&refusal((small(0), Label::Class(0))), &["5 x 4", "32 x 32"]);
    assert_says(
        &refusal((noise(0, CIFAR_SIZE), Label::Target(0.5))),
        &["Target(0.5)"],
    );
    assert!(Dataset::from_images(vec![], vec![]).is_err());
    assert!(Dataset::from_images(vec![small(0)], vec![]).is_err());
}

#[test]
fn the_digest_follows_pixels_labels_and_order() {
    let digest = |seeds: [usize; 2], class| {
        Dataset::from_images(seeds.map(small).to_vec(), vec![Label::Class(class); 2])
            .unwrap()
            .digest()
            .unwrap()
    };
    for other in [digest([0, 2], 0), digest([0, 1], 1), digest([1, 0], 0)] {
        assert_ne!(digest([0, 1], 0), other);
    }
}

#[test]
fn written_floats_read_back_as_an_array() {
    let mut desk = Desk::new();
    write_npy(&desk.path("x.npy"), &[0.0, 0.2, 0.4, 1.0], &[1, 2, 2]).unwrap();
    desk.options.labels_optional = true;
    assert_eq!(
        desk.open("x.npy").image(0).unwrap().pixels,
        [0, 51, 102, 255]
    );
    assert!(write_npy(&desk.path("y.npy"), &[0.0], &[2]).is_err());
    assert_eq!(desk.names_in(""), ["x.npy"]);
}

#[test]
fn the_sample_is_the_start_of_the_mnist_test_set() {
    let set = sample::mnist();
    assert_eq!((set.len(), set.fixed_size()), (3000, Some([28, 28, 1])));
    assert_eq!(classes(&set)[..10], [7, 2, 1, 0, 4, 1, 4, 9, 5, 9]);
}
