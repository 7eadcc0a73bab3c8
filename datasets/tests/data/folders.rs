use mutaug_datasets::Label;

use crate::support::{TestDir, assert_fails, assert_notes, classes, contents, small};

fn with_folders(names: impl IntoIterator<Item = impl std::fmt::Display>) -> TestDir {
    let paths: Vec<String> = names
        .into_iter()
        .map(|name| format!("set/{name}/a.png"))
        .collect();
    TestDir::with_images(&paths.iter().map(String::as_str).collect::<Vec<_>>())
}

#[test]
fn folders_named_2_and_10_keep_their_numbers_and_the_other_order_is_named() {
    let mut dir = with_folders(0..11);
    let set = dir.open("set");
    assert_eq!(set.origin(2), "10/a.png");
    assert_eq!(set.labels()[2], Label::Class(10));
    assert_notes(&set, &["torchvision", "folder 10 class 2", "--classes"]);

    dir.name_classes("0\n1\n10\n2\n3\n4\n5\n6\n7\n8\n9\n");
    let set = dir.open("set");
    assert_eq!(classes(&set), Vec::from_iter(0..11));
    assert_eq!(
        dir.enlarge(&set, &[(small(20), Label::Class(2))])
            .origin(11),
        "10/mutaug-000011.png"
    );
}

#[test]
fn names_that_torchvision_and_timm_sort_differently_need_a_classes_file() {
    for names in [["c2", "c10"], ["ant", "Bee"]] {
        let mut dir = with_folders(names);
        assert_notes(&dir.open("set"), &["timm"]);
        dir.options.model_classes = Some(2);
        dir.refuses("set", &["ambiguous", names[0], names[1], "--classes"]);
        dir.name_classes(&names.join("\n"));
        assert_eq!(classes(&dir.open("set")), [1, 0]);
    }
}

#[test]
fn a_missing_class_is_refused_until_the_classes_are_named() {
    let mut dir = with_folders(["ant", "cat"]);
    dir.options.model_classes = Some(3);
    dir.refuses(
        "set",
        &["names 2 classes", "model has 3", "shift", "--classes"],
    );
    dir.name_classes("\u{feff}ant\r\nbee\r\nCat\r\n\r\n");
    assert_eq!(classes(&dir.open("set")), [0, 2]);
    dir.name_classes("ant\nbee\ndog");
    dir.refuses("set", &["folder \"cat\"", "not among"]);
    dir.name_classes("ant\n\ncat");
    dir.refuses("set", &["names.txt", "blank"]);
}

#[test]
fn a_missing_numbered_class_shifts_nothing() {
    assert_eq!(classes(&with_folders([0, 1, 3]).open("set")), [0, 1, 3]);
}

#[test]
fn an_empty_folder_holds_its_place() {
    let dir = with_folders(["ant", "cat"]);
    dir.put("set/bee/.gitkeep", "");
    let set = dir.open("set");
    assert_eq!(classes(&set), [0, 2]);
    assert_notes(&set, &["no images: bee"]);
}

#[test]
fn folders_counted_from_one_are_out_of_range() {
    let mut dir = with_folders(1..=3);
    dir.options.model_classes = Some(3);
    dir.refuses("set", &["folder \"3\"", "0 to 2", "count from 1"]);
    dir.name_classes("1\n2\n3");
    assert_eq!(classes(&dir.open("set")), [0, 1, 2]);
}

#[test]
fn synset_folders_match_the_first_word_of_a_line() {
    let mut dir = with_folders(["n02", "n03"]);
    dir.name_classes("n01 tench, Tinca tinca\nn02 crane\nn03 crane\n");
    let set = dir.open("set");
    assert_eq!(
        classes(&dir.enlarge(&set, &[(small(5), Label::Class(2))])),
        [1, 2, 2]
    );
}

#[test]
fn hidden_folders_and_system_files_change_nothing() {
    let dir = with_folders(["ant", "bee"]);
    let clean = contents(&dir.open("set"));
    for name in [
        ".ipynb_checkpoints/a.png",
        "__MACOSX/ant/a.png",
        "ant/.thumbnails/a.png",
    ] {
        dir.put(&format!("set/{name}"), small(9).to_png());
    }
    for name in [
        ".DS_Store",
        "ant/.DS_Store",
        "ant/._a.png",
        "bee/Thumbs.db",
        "bee/notes.txt",
    ] {
        dir.put(&format!("set/{name}"), "no image");
    }
    let set = dir.open("set");
    assert_eq!(contents(&set), clean);
    assert_notes(&set, &["(8)", "bee/Thumbs.db"]);
}

#[test]
fn upper_case_wrong_and_absent_extensions_are_read() {
    let dir = TestDir::with_images(&[
        "set/0/a.PNG",
        "set/0/b.jpg",
        "set/0/c",
        "set/0/deeper/d.png",
    ]);
    assert_eq!(
        contents(&dir.open("set")),
        Vec::from_iter((0..4).map(|seed| (small(seed), Label::Class(0))))
    );
}

#[test]
fn splits_are_not_taken_for_classes() {
    TestDir::with_images(&["set/train/ant/a.png", "set/test/ant/a.png"])
        .refuses("set", &["test, train", "splits"]);
}

#[test]
fn loose_images_have_no_labels() {
    let mut dir = TestDir::with_images(&["set/a.png", "set/b.png"]);
    dir.refuses("set", &["no labels"]);
    dir.options.labels_optional = true;
    let set = dir.open("set");
    assert_eq!(set.len(), 2);
    assert!(set.labels().is_empty());
    assert_fails(set.save(&dir.path("out.npz"), None), &["without labels"]);
}

#[test]
fn a_class_name_cannot_lead_out_of_the_folder() {
    let dir = TestDir::with_images(&["a.png", "b.png"]);
    dir.put("list.csv", "path,label\na.png,../../escape\nb.png,cat\n");
    dir.open("list.csv")
        .save(&dir.path("deep/er/out"), None)
        .unwrap();
    assert_eq!(dir.names_in("deep"), ["er"]);
    assert_eq!(
        dir.open("deep/er/out").class_names(),
        ["../../escape", "cat"]
    );
}

#[cfg(unix)]
#[test]
fn a_loop_of_links_is_refused() {
    let dir = with_folders(["ant"]);
    std::os::unix::fs::symlink(dir.path("set/ant"), dir.path("set/ant/again")).unwrap();
    dir.refuses("set", &["again", "loop"]);
}

#[test]
fn files_whose_names_differ_only_in_case_keep_their_order_in_the_enlarged_set() {
    let dir = TestDir::new();
    for (seed, name) in ["set/0/A.png", "set/0/a.png", "set/1/b.png"]
        .into_iter()
        .enumerate()
    {
        dir.put(name, small(seed).to_png());
    }
    let set = dir.open("set");
    assert_eq!(
        dir.enlarge(&set, &[]).digest().unwrap(),
        set.digest().unwrap()
    );
}
