//! Several labels for one image.

use mutaug_datasets::{Dataset, Format, Label, LabelKind};

use crate::support::{TestDir, assert_fails, contents, saved, small};

/// Of the classes cat, dog and traffic light.
const TAGS: [&[usize]; 4] = [&[0, 1], &[2], &[], &[1, 2]];

fn labels() -> Vec<Label> {
    Vec::from_iter(TAGS.map(|tags| Label::tags(tags.iter().copied())))
}

fn with_images() -> TestDir {
    let mut dir = TestDir::new();
    for index in 0..TAGS.len() {
        dir.put(&format!("{index}.png"), small(index).to_png());
    }
    dir.options.model_classes = Some(3);
    dir
}

/// A list with one of the `cells` after each path.
fn list(header: &str, cells: [&str; 4]) -> String {
    let rows = cells.iter().enumerate();
    let rows = rows.map(|(index, cell)| format!("{index}.png,{cell}\n"));
    format!("{header}\n{}", String::from_iter(rows))
}

#[test]
fn lists_are_recognised_and_enlarged_in_their_own_style() {
    let named = "path,labels";
    for (header, cells, new_row) in [
        (
            named,
            ["cat;dog", "traffic light", "", "traffic light;dog"],
            "cat;traffic light",
        ),
        (
            named,
            ["dog | cat", "traffic light", "", "dog|traffic light"],
            "cat|traffic light",
        ),
        (
            named,
            [
                "\"cat, dog\"",
                "traffic light",
                "",
                "\"dog, traffic light\"",
            ],
            "\"cat, traffic light\"",
        ),
        (named, ["0 1", "2", "", "1  2"], "0 2"),
        (
            named,
            ["\"[0, 1]\"", "[2]", "[]", "\"[1, 2]\""],
            "\"[0, 2]\"",
        ),
        (
            named,
            [
                "\"['cat', 'dog']\"",
                "['traffic light']",
                "[]",
                "\"['dog', 'traffic light']\"",
            ],
            "\"['cat', 'traffic light']\"",
        ),
        (
            "path,cat,dog,traffic light",
            ["1,1,0", "0,0,1", "0,0,0", "0,1,1"],
            "1,0,1",
        ),
    ] {
        let dir = with_images();
        dir.put("set.csv", list(header, cells));
        let set = dir.open("set.csv");
        assert_eq!(set.labels(), labels(), "{cells:?}");
        let enlarged = dir.enlarge(&set, &[(small(9), Label::tags([2, 0]))]);
        let text = std::fs::read_to_string(enlarged.files()[0]).unwrap();
        assert!(
            text.trim_end().ends_with(&format!(".png,{new_row}")),
            "{text}"
        );
    }
}

#[test]
fn json_lines_hold_arrays() {
    let dir = with_images();
    let arrays = [
        r#"["cat", "dog"]"#,
        r#"["traffic light"]"#,
        "[]",
        r#"["dog", "traffic light"]"#,
    ];
    let lines = arrays.iter().enumerate();
    let lines =
        lines.map(|(index, array)| format!("{{\"path\": \"{index}.png\", \"labels\": {array}}}\n"));
    dir.put("set.jsonl", String::from_iter(lines));
    let set = dir.open("set.jsonl");
    assert_eq!(set.labels(), labels());
    dir.enlarge(
        &set,
        &[(small(9), Label::tags([2, 0])), (small(8), Label::tags([]))],
    );
}

#[test]
fn they_survive_the_formats_that_can_hold_them_and_the_others_refuse() {
    let set = Dataset::from_images(Vec::from_iter((0..4).map(small)), labels()).unwrap();
    for format in [
        Format::Npz,
        Format::Npy,
        Format::Csv,
        Format::Tsv,
        Format::JsonLines,
        Format::ImageFolder,
    ] {
        let (dir, read) = saved(&set, format);
        assert!(contents(&read) == contents(&set), "{format}");
        dir.enlarge(&read, &[(small(9), Label::tags([0, 2]))]);
    }
    let dir = TestDir::new();
    assert_fails(
        set.save(&dir.path("set.parquet"), None),
        &["one label for each image"],
    );
}

#[test]
fn slips_synonyms_and_rows_of_marks_are_not_taken_for_tags() {
    let mut dir = with_images();
    dir.put("slip.csv", list("path,label", ["0", "1", "2", "1 2"]));
    dir.refuses("slip.csv", &["line 5", "not a number"]);
    dir.name_classes("cat, house cat\ndog\nlight");
    dir.put(
        "commas.csv",
        list(
            "path,label",
            ["\"cat, dog\"", "light", "\"dog, light\"", "dog"],
        ),
    );
    assert_eq!(dir.open("commas.csv").labels()[0], Label::tags([0, 1]));
    dir.put(
        "synonyms.csv",
        list(
            "path,label",
            ["\"cat, house cat\"", "light", "\"cat, puss\"", "dog"],
        ),
    );
    assert_eq!(dir.open("synonyms.csv").labels()[2], Label::Class(0));
    dir.options.classes = None;
    dir.options.kind = Some(LabelKind::Tags);
    assert_eq!(dir.open("slip.csv").labels()[3], Label::tags([1, 2]));
    dir.put(
        "marks.csv",
        list("path,label", ["1 1 0", "0 0 1", "0 0 0", "0 1 1"]),
    );
    dir.refuses("marks.csv", &["line 2", "twice"]);
}
