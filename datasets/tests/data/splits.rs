//! Splits as rows, arrays, shards and folders, and the layouts of downloaded data sets.

use mutaug_datasets::{Dataset, Format, Label, Purpose};

use crate::support::{TestDir, assert_notes, classes, contents, npy, npz, small};

fn for_tests(names: &[&str]) -> TestDir {
    let mut dir = TestDir::with_images(names);
    dir.options.purpose = Purpose::Tests;
    dir
}

/// The seeds of the set's images, which are all [`small`] ones.
fn seeds(set: &Dataset) -> Vec<usize> {
    let seed_of = |image| (0..20).position(|seed| small(seed) == image).unwrap();
    contents(set)
        .into_iter()
        .map(|(image, _)| seed_of(image))
        .collect()
}

fn three_rows(header: &str, splits: [&str; 3]) -> String {
    let [a, b, c] = splits;
    format!("path,label,{header}\n0.png,ant,{a}\n1.png,bee,{b}\n2.png,cat,{c}\n")
}

#[test]
fn only_the_test_rows_of_a_list_are_tests() {
    let dir = for_tests(&["0.png", "1.png", "2.png"]);
    let cases = [
        ("split", ["train", "val", "test"], vec![2]),
        ("Usage", ["Training", "PublicTest", "Training"], vec![1]),
        ("data set", ["train", "Valid", "valid"], vec![1, 2]),
        ("is_valid", ["False", "False", "True"], vec![2]),
        ("split", ["test", "val", ""], vec![0, 1, 2]),
        ("type", ["macro", "train station", "macro"], vec![0, 1, 2]),
    ];
    for (header, splits, expected) in cases {
        dir.put("t.csv", three_rows(header, splits));
        let set = dir.open("t.csv");
        assert_eq!(seeds(&set), expected, "{splits:?}");
        assert_eq!(
            classes(&set),
            expected,
            "the other splits' classes keep their places"
        );
    }
}

#[test]
fn the_split_is_chosen_by_name_or_by_purpose() {
    let mut dir = for_tests(&["0.png", "1.png", "2.png"]);
    dir.put(
        "t.csv",
        three_rows("split", ["train", "validation", "test"]),
    );
    for (split, expected) in [("val", vec![1]), ("TRAIN", vec![0]), ("all", vec![0, 1, 2])] {
        dir.options.split = Some(split.into());
        assert_eq!(seeds(&dir.open("t.csv")), expected);
    }
    dir.options.split = Some("extra".into());
    dir.refuses("t.csv", &["train, validation, test", "--split"]);
    dir.put("plain.csv", "path,label\n0.png,0");
    dir.refuses("plain.csv", &["has no splits", "leave out --split"]);

    dir.options.split = None;
    dir.put("folds.csv", three_rows("split", ["0", "1", "2"]));
    dir.refuses("folds.csv", &["--split all"]);
    dir.options.purpose = Purpose::Training;
    assert_eq!(seeds(&dir.open("t.csv")), [0]);
    dir.options.purpose = Purpose::Any;
    assert_eq!(seeds(&dir.open("t.csv")), [0, 1, 2]);
}

#[test]
fn a_new_row_is_in_its_seeds_split() {
    let mut dir = for_tests(&["0.png", "1.png"]);
    dir.put("t.csv", "path,label,split\n0.png,0,val\n1.png,1,test");
    let rows = r#"{"path": "0.png", "label": 0, "split": "val"}
                  {"path": "1.png", "label": 1, "split": "test"}"#;
    dir.put("t.jsonl", rows);
    let pixels = |level: &str| [level; 9].join(" ");
    let (dark, light) = (pixels("0"), pixels("200"));
    dir.put(
        "fer.csv",
        format!("emotion,pixels,Usage\n0,{dark},val\n1,{light},test"),
    );
    for name in ["t.csv", "t.jsonl", "fer.csv"] {
        dir.options.split = None;
        let set = dir.open(name);
        let new = [(set.image(1).unwrap(), Label::Class(1))];
        let written = set.write_enlarged_from_seeds(&new, &[0], &[1], &dir.path("run"), "tests");
        dir.options.split = Some("test".into());
        let tests = dir.open(written.unwrap());
        assert_eq!(contents(&tests), [new.clone(), new].concat(), "{name}");
    }
}

#[test]
fn an_archive_of_both_splits_serves_for_tests_and_for_training() {
    let mut dir = for_tests(&[]);
    let images = |seed| npy("|u1", &[1, 4, 5, 3], small(seed).pixels);
    let labels = || npy("|u1", &[1], [0]);
    let arrays = [
        ("x_train", images(0)),
        ("y_train", labels()),
        ("x_test", images(1)),
        ("y_test", labels()),
    ];
    dir.put("t.npz", npz(&arrays));
    assert_eq!(seeds(&dir.open("t.npz")), [1]);
    dir.options.purpose = Purpose::Training;
    assert_eq!(seeds(&dir.open("t.npz")), [0]);
}

#[test]
fn the_test_split_is_found_below_a_data_sets_root() {
    let layouts: [(&[&str], &[usize]); 4] = [
        (
            &[
                "d/train/a/0.png",
                "d/val/a/1.png",
                "d/test/a/2.png",
                "d/test/b/3.png",
            ],
            &[2, 3],
        ),
        (&["d/Training/a/0.png", "d/valid/a/1.png"], &[1]),
        (
            &[
                "d/seg_train/a/0.png",
                "d/seg_test/seg_test/a/1.png",
                "d/seg_test/seg_test/b/2.png",
            ],
            &[1, 2],
        ),
        (
            &[
                "d/bullet_train/0.png",
                "d/car/1.png",
                "d/test_tube/2.png",
                "d/train/3.png",
            ],
            &[0, 1, 2, 3],
        ),
    ];
    for (files, expected) in layouts {
        assert_eq!(seeds(&for_tests(files).open("d")), expected, "{files:?}");
    }

    let mut dir = for_tests(&["d/train/a/0.png"]);
    dir.name_classes("a\nb");
    dir.refuses("d", &["splits train", "--split"]);
    dir.options.split = Some("train".into());
    assert_eq!(seeds(&dir.open("d")), [0]);
}

#[test]
fn shards_of_several_splits_are_told_apart() {
    for (format, ending) in [(Format::Parquet, "parquet"), (Format::WebDataset, "tar")] {
        let dir = for_tests(&[]);
        let names = [
            "train-00000-of-00001",
            "test-00000-of-00002",
            "test-00001-of-00002",
        ];
        for (seed, name) in names.into_iter().enumerate() {
            let shard = Dataset::from_images(vec![small(seed)], vec![Label::Class(seed)]).unwrap();
            let path = dir.path(&format!("repository/data/{name}.{ending}"));
            shard.save(&path, Some(format)).unwrap();
        }
        let set = dir.open("repository");
        assert_eq!(seeds(&set), [1, 2]);
        dir.enlarge(&set, &[(small(7), Label::Class(0))]);
        let one = dir.open(format!("repository/data/test-00001-of-00002.{ending}"));
        assert_notes(&one, &["one of 2 shards"]);
    }
}
