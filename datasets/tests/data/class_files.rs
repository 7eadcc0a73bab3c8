//! Class names as tools write them, and matching them with a set's own.

use mutaug_datasets::{Format, Label};

use crate::support::{TestDir, classes, npy, npz, small};

const GAME: [&str; 3] = ["rock", "paper", "scissors"];

fn game_folders() -> TestDir {
    TestDir::with_images(&["t/paper/a.png", "t/rock/a.png", "t/scissors/a.png"])
}

/// Three images whose labels 0, 1 and 2 count through `names`, which have three letters each.
fn named_archive(names: [&str; 3]) -> Vec<u8> {
    npz(&[
        (
            "x",
            npy(
                "|u1",
                &[3, 4, 5, 3],
                (0..3).flat_map(|seed| small(seed).pixels),
            ),
        ),
        ("y", npy("|u1", &[3], 0..3)),
        ("class_names", npy("|S3", &[3], names.concat().into_bytes())),
    ])
}

#[test]
fn every_usual_form_of_a_classes_file_gives_the_same_order() {
    let files = [
        ("labels.txt", "0 rock\n1 paper\n2 scissors\n"),
        ("labels.txt", "2: scissors\n0: rock\n1: paper"),
        ("labels.txt", "0\trock\n1\tpaper\n2\tscissors"),
        ("labels.txt", "rock,0\npaper,1\nscissors,2"),
        ("labels.txt", "{0: 'rock',\n 1: 'paper',\n 2: \"scissors\"}"),
        ("names.csv", "ClassId,SignName\n0,rock\n1,paper\n2,scissors"),
        (
            "names.csv",
            "count;name;index\n7;paper;1\n7;rock;0\n9;scissors;2",
        ),
        ("names.csv", "id,name\n2.0,scissors\n0.0,rock\n1.0,paper"),
        ("names.csv", ",0\n0,rock\n1,paper\n2,scissors"),
        ("names.csv", "label\nrock\npaper\nscissors"),
        ("names.csv", "rock,paper,scissors"),
        ("names.json", r#"["rock", "paper", "scissors"]"#),
        ("names.json", r#"{"paper": 1, "rock": 0, "scissors": 2}"#),
        (
            "names.json",
            r#"{"2": "scissors", "1": "paper", "0": "rock"}"#,
        ),
        (
            "names.json",
            r#"[{"id": 1, "name": "paper"}, {"id": 0, "name": "rock"}, {"id": 2, "name": "scissors"}]"#,
        ),
        (
            "config.json",
            r#"{"depth": 3, "id2label": {"0": "rock", "1": "paper", "2": "scissors"}}"#,
        ),
        (
            "config.json",
            r#"{"label2id": {"paper": "1", "rock": "0", "scissors": "2"}}"#,
        ),
        (
            "data.yaml",
            "nc: 3\nnames:\n  0: rock\n  1: paper\n  2: scissors\n",
        ),
    ];
    let mut dir = game_folders();
    for (name, text) in files {
        dir.options.classes = Some(dir.put(name, text));
        let set = dir.open("t");
        assert_eq!(set.class_names(), GAME, "{text}");
        assert_eq!(classes(&set), [1, 0, 2], "{text}");
    }
}

#[test]
fn a_class_is_found_by_its_identifier_its_number_or_its_first_name() {
    let mut dir = game_folders();
    let keras = r#"{"0": ["n01", "rock"], "1": ["n02", "paper"], "2": ["n03", "scissors"]}"#;
    dir.put("t.csv", "path,label\nt/rock/a.png,n01\nt/paper/a.png,n02");
    dir.options.classes = Some(dir.put("index.json", keras));
    assert_eq!(classes(&dir.open("t")), [1, 0, 2]);
    assert_eq!(classes(&dir.open("t.csv")), [0, 1]);

    dir.name_classes("n01 Rock, stone\nn02 paper, sheet\nn03 scissors");
    assert_eq!(classes(&dir.open("t")), [1, 0, 2]);

    dir.name_classes("1 rock\n2 paper\n3 scissors");
    dir.put("t.csv", "path,label\nt/rock/a.png,1\nt/scissors/a.png,3");
    assert_eq!(classes(&dir.open("t")), [1, 0, 2]);
    assert_eq!(classes(&dir.open("t.csv")), [0, 2]);

    dir.name_classes("0 rock\n1 paper\n2 scissors");
    dir.put(
        "t.csv",
        "path,label\nt/rock/a.png,0 rock\nt/scissors/a.png,2 scissors",
    );
    let set = dir.open("t.csv");
    dir.options.classes = None;
    assert_eq!(
        classes(&dir.enlarge(&set, &[(small(7), Label::Class(2))])),
        [0, 2, 2]
    );
}

#[test]
fn composed_and_decomposed_accents_are_one_name() {
    for (folder, listed) in [("cre\u{302}pe", "crêpe"), ("crêpe", "cre\u{302}pe")] {
        let mut dir = TestDir::with_images(&[&format!("t/{folder}/a.png")]);
        dir.name_classes(&format!("tart\n{listed}"));
        assert_eq!(classes(&dir.open("t")), [1]);
    }
}

#[test]
fn a_classes_file_with_gaps_or_without_names_is_refused() {
    let mut dir = game_folders();
    let files = [
        (
            "a.json",
            r#"{"0": "rock", "2": "paper", "3": "scissors"}"#,
            "not numbered",
        ),
        (
            "a.json",
            r#"{"architectures": ["ViT"]}"#,
            "no list of class names",
        ),
        (
            "a.csv",
            "id,name\n0,rock\n5,paper\n6,scissors",
            "no column numbers",
        ),
    ];
    for (name, text, cause) in files {
        dir.options.classes = Some(dir.put(name, text));
        dir.refuses("t", &[name, cause]);
    }
}

#[test]
fn an_archives_own_names_are_matched_and_its_indices_are_written_back() {
    let mut dir = TestDir::new();
    dir.put("t.npz", named_archive(["ant", "bee", "cat"]));
    dir.name_classes("cat\nant\nbee");
    let set = dir.open("t.npz");
    assert_eq!(classes(&set), [1, 2, 0]);
    dir.enlarge(&set, &[(small(7), Label::Class(0))]);
    set.save(&dir.path("folders"), Some(Format::Folders))
        .unwrap();

    dir.options.classes = None;
    assert_eq!(classes(&dir.open("run/tests.npz")), [0, 1, 2, 2]);
    assert_eq!(classes(&dir.open("folders")), [1, 2, 0]);
}

#[test]
fn a_list_of_indices_keeps_its_own_names_when_it_is_enlarged() {
    let mut dir = TestDir::with_images(&["a.png", "b.png"]);
    dir.put("labels.csv", "path,label\na.png,0\nb.png,1");
    dir.put("classes.txt", "ant\nbee\ncat");
    dir.options.model_class_names = ["cat", "ant", "bee"].map(String::from).into();
    let set = dir.open("labels.csv");
    assert_eq!(classes(&set), [1, 2]);
    dir.enlarge(&set, &[(small(7), Label::Class(0))]);
    assert!(dir.text("run/tests/labels.csv").ends_with(",2\n"));
}

#[test]
fn one_unmatched_name_is_refused_by_name_unless_that_is_allowed() {
    let mut dir = game_folders();
    dir.put("t.npz", named_archive(["ant", "fox", "cat"]));
    dir.options.model_class_names = ["rock", "paper", "ant", "cat"].map(String::from).into();
    dir.refuses("t", &["\"scissors\"", "the model's metadata", "--classes"]);
    dir.refuses("t.npz", &["row 1", "\"fox\"", "--allow-unmatched-names"]);

    dir.options.allow_unmatched_names = true;
    assert_eq!(classes(&dir.open("t")), [0, 1, 2]);
    assert_eq!(classes(&dir.open("t.npz")), [0, 1, 2]);
}

#[test]
fn a_class_is_found_by_its_identifier_or_its_name_whatever_parts_them() {
    for folders in [
        ["t/n02/a.png", "t/n01/a.png"],
        ["t/goldfish/a.png", "t/tench/a.png"],
    ] {
        let mut dir = TestDir::with_images(&folders);
        for name in ["synsets.txt", "synsets.csv"] {
            for gap in [" ", "\t", ",", ", ", ";"] {
                let text = format!("n03{gap}shark\nn01{gap}tench\nn02{gap}goldfish\n");
                dir.options.classes = Some(dir.put(name, &text));
                let set = dir.open("t");
                let expected = if folders[0] == "t/n02/a.png" {
                    [1, 2]
                } else {
                    [2, 1]
                };
                assert_eq!(classes(&set), expected, "{name}: {text}");
            }
        }
    }
}

#[test]
fn labels_count_from_one_in_every_format_if_the_classes_file_does() {
    let mut dir = TestDir::with_images(&["t/1/a.png", "t/2/a.png"]);
    let pixels = (0..2).flat_map(|seed| small(seed).pixels);
    let images = npy("|u1", &[2, 4, 5, 3], pixels);
    let archive = |labels: [u8; 2]| npz(&[("x", images.clone()), ("y", npy("|u1", &[2], labels))]);
    dir.put("t.npz", archive([1, 2]));
    dir.put("t.csv", "path,label\nt/1/a.png,1.0\nt/2/a.png,2.0");
    dir.put(
        "t.jsonl",
        "{\"path\": \"t/1/a.png\", \"label\": 1}\n{\"path\": \"t/2/a.png\", \"label\": 2}",
    );
    dir.put("from-zero.npz", archive([0, 2]));
    dir.put("beyond.npz", archive([1, 4]));
    for names in [
        "1 rock\n2 paper\n3 scissors",
        "{3: scissors, 1: rock, 2: paper}",
    ] {
        dir.name_classes(names);
        for name in ["t", "t.npz", "t.csv", "t.jsonl"] {
            let set = dir.open(name);
            assert_eq!(classes(&set), [0, 1], "{name}");
            dir.enlarge(&set, &[(small(7), Label::Class(2))]);
        }
        assert_eq!(classes(&dir.open("from-zero.npz")), [0, 2]);
        dir.refuses("beyond.npz", &["row 1", "label 4"]);
    }
}

#[test]
fn wordnet_ids_get_the_line_that_writes_imagenets_classes() {
    let mut dir = TestDir::with_images(&["t/n01440764/a.png", "t/n02102040/a.png"]);
    dir.options.model_classes = Some(1000);
    dir.refuses("t", &["--classes imagenet.txt", "\npython -c"]);
    dir.options.model_class_names = vec!["tench".into(); 1000];
    dir.refuses("t", &["--classes imagenet.txt", "\npython -c"]);
}

#[test]
fn labels_whose_bytes_are_no_text_are_not_merged() {
    let dir = TestDir::new();
    let images = npy("|u1", &[2, 4, 5, 3], [7; 120]);
    dir.put(
        "t.npz",
        npz(&[("x", images), ("y", npy("|S1", &[2], [0xE0, 0xE1]))]),
    );
    dir.refuses("t.npz", &["row 0", "not UTF-8"]);
}

#[test]
fn an_older_run_keeps_the_labels_that_it_had() {
    let mut dir = TestDir::new();
    dir.options.labels_from_zero = true;
    dir.options.encoding = "guessed".parse().unwrap();
    let images = npy("|u1", &[2, 4, 5, 3], [7; 120]);
    let archive = |labels| npz(&[("x", images.clone()), ("y", labels)]);
    dir.put("bytes.npz", archive(npy("|S2", &[2], *b"a\xE0b\xE0")));
    assert_eq!(classes(&dir.open("bytes.npz")), [0, 1]);
    dir.put("numbers.npz", archive(npy("|u1", &[2], [1, 2])));
    dir.name_classes("1 rock\n2 paper\n3 scissors");
    assert_eq!(classes(&dir.open("numbers.npz")), [1, 2]);
}
