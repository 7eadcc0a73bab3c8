use mutaug_datasets::{Format, Label};

use crate::support::{TestDir, assert_notes, classes, contents, small};

fn with_three_images() -> TestDir {
    TestDir::with_images(&["img/a.png", "img/é b.png", "img/c.png"])
}

/// Checks that the list names the three images as classes 2, 0 and 1, and that it can be enlarged.
#[track_caller]
fn check(name: &str, list: impl AsRef<[u8]>) {
    let dir = with_three_images();
    let set = dir.open(dir.put(name, list));
    assert_eq!(
        contents(&set),
        [(0, 2), (1, 0), (2, 1)].map(|(seed, class)| (small(seed), Label::Class(class)))
    );
    dir.enlarge(&set, &[(small(3), Label::Class(0))]);
}

const ROWS: &str = "img/a.png,2\nimg/é b.png,0\nimg/c.png,1\n";

fn clean() -> String {
    format!("path,label\n{ROWS}")
}

#[test]
fn byte_order_marks_encodings_and_line_ends_change_nothing() {
    check("list.csv", format!("\u{feff}{}", clean()));
    check(
        "list.csv",
        format!("\u{feff}{}", clean())
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    check("list.csv", clean().replace('\n', "\r\n"));
    check("list.csv", clean().replace('\n', "\r"));
}

#[test]
fn any_delimiter_is_recognised() {
    for delimiter in [";", "\t", "|", " , "] {
        check("list.csv", clean().replace(',', delimiter));
    }
    check("list.csv", format!("sep=;\n{}", clean().replace(',', ";")));
    check("val.txt", "img/a.png 2\n\"img/é b.png\"  0\nimg/c.png 1\n");
}

#[test]
fn a_list_divided_by_spaces_may_start_with_a_brace_and_have_other_columns() {
    let dir = TestDir::with_images(&["{1F}.png"]);
    dir.enlarge(&dir.open(dir.put("a.txt", "{1F}.png 2\n")), &[]);
    dir.enlarge(
        &dir.open(dir.put("b.txt", "id path label\n7 {1F}.png 2\n")),
        &[(small(3), Label::Class(0))],
    );
}

#[test]
fn blank_rows_titles_comments_and_repeated_headers_are_not_data() {
    check("list.csv", clean().replace('\n', "\n\n,\n"));
    check(
        "list.csv",
        format!(
            "Test images, March\nFile,\n\n{}# the end\npath,label\n",
            clean()
        ),
    );
    check("list.csv", format!("Test images\n{ROWS}"));
    let dir = with_three_images();
    assert_notes(
        &dir.open(dir.put("list.csv", format!("\nTitle\n{}", clean()))),
        &["headers: 2."],
    );
}

#[test]
fn headers_may_be_absent_foreign_or_reordered() {
    check("list.csv", ROWS);
    check("list.csv", format!("Bild,Klasse\n{ROWS}"));
    check(
        "list.csv",
        ",Class ID,width,File Name\n0,2,5,img/a.png\n1,0,5,img/é b.png\n2,1.0,5,img/c.png\n",
    );
}

#[test]
fn windows_paths_and_bare_ids_are_found() {
    check("list.csv", clean().replace('/', "\\"));
    check(
        "list.csv",
        clean().replace("img/", r"C:\Users\me\data\img\"),
    );
    check("img.csv", "id,label\na,2\né b,0\nc,1\n");
}

#[test]
fn json_lines_may_have_blank_lines_extra_keys_and_quoted_numbers() {
    let rows = [
        r#"{"image": "img\\a.png", "label": 2, "tags": [1]}"#,
        r#"{"image": "img/\u00e9 b.png", "label": "0"}"#,
    ];
    let last = r#"{"label": 1.0, "image": "img/c.png"}"#;
    check(
        "list.jsonl",
        format!("\u{feff}{}\r\n\r\n{last}", rows.join("\r\n")),
    );
    check("list.json", format!("[{},\n{last}]", rows.join(",\n")));
}

#[test]
fn decimal_commas_are_read_and_written_back() {
    let mut dir = with_three_images();
    dir.options.kind = Some(mutaug_datasets::LabelKind::Target);
    let set = dir.open(dir.put("list.csv", "img/a.png;-0,5\nimg/c.png;1,25\n"));
    assert_eq!(set.labels(), [-0.5, 1.25].map(Label::Target));
    dir.enlarge(&set, &[(small(3), Label::Target(0.75))]);
    assert_eq!(
        dir.text("run/tests/list.csv"),
        "img/a.png;-0,5\nimg/c.png;1,25\ngenerated/mutaug-000002.png;0,75\n"
    );
}

#[test]
fn other_columns_and_class_names_are_written_back() {
    let dir = with_three_images();
    let list = "note,file,class\n\"x, \"\"y\"\"\",img/a.png,ox\n,img/c.png,ant\n";
    dir.enlarge(
        &dir.open(dir.put("list.csv", list)),
        &[(small(3), Label::Class(1))],
    );
    assert_eq!(
        dir.text("run/tests/list.csv"),
        format!("{list},generated/mutaug-000002.png,ox\n")
    );
}

#[test]
fn files_outside_the_lists_folder_are_copied_into_the_enlarged_set() {
    let dir = with_three_images();
    let list = format!("../img/a.png,0\n{},1\n", dir.path("img/c.png").display());
    dir.enlarge(&dir.open(dir.put("lists/list.csv", list)), &[]);
    assert_eq!(dir.names_in("run"), ["tests"]);
    assert_eq!(dir.names_in("run/tests/generated").len(), 2);
}

#[test]
fn a_folder_is_read_through_its_list() {
    let dir = with_three_images();
    dir.put("labels.csv", clean());
    let set = dir.open("");
    assert_eq!(set.format(), Format::Csv);
    assert_eq!(classes(&set), [2, 0, 1]);
    dir.put(
        "metadata.jsonl",
        r#"{"file_name": "img/c.png", "label": 4}"#,
    );
    let set = dir.open("");
    assert_eq!(set.format(), Format::ImageFolder);
    assert_eq!(classes(&set), [4]);
}

#[test]
fn a_table_of_class_names_does_not_hide_class_folders() {
    let dir = TestDir::with_images(&["set/0/a.png", "set/1/b.png"]);
    dir.put("set/labels.csv", "id,name\n0,ant\n1,bee\n");
    assert_eq!(dir.open("set").format(), Format::Folders);
}

#[test]
fn doubtful_lists_are_refused_with_the_line_and_cause() {
    let dir = with_three_images();
    for (list, parts) in [
        ("path,label\nimg/a.png,0,5\n", ["line 2", "quotes"]),
        (
            "img/a.png,0,5\nimg/c.png,1,5\n",
            ["no header", "decimal comma"],
        ),
        (
            "path,label\n\nimg/a.png,1\nimg/c.png,\n",
            ["line 4", "missing value"],
        ),
        (
            "path,label\nimg/a.png,ox\nimg/c.png,N/A\n",
            ["line 3", "missing value"],
        ),
        (
            "path,label\nimg/a.png,1\nimg/c.png,l\n",
            ["line 3", "not a number"],
        ),
        (
            "path,label\nimg/a.png,Ox\nimg/c.png,ox\n",
            ["\"Ox\"", "case"],
        ),
        (
            "path,label,note\nimg/a.png,1,\"open\nimg/c.png,0,\n",
            ["line 2", "never closed"],
        ),
        (
            "path,age,sex\nimg/a.png,1,0\n",
            ["age, sex", "name that column label"],
        ),
        (
            "path,label,label\nimg/a.png,1,0\n",
            ["several columns", "keep one"],
        ),
        (
            "path,label\nimg/x.png,1\nimg/a.png,1\nimg/y.png,1\n",
            ["line 2, \"img/x.png\"", "line 4, \"img/y.png\""],
        ),
        ("img/typo,1\nimg/a.png,1\n", ["line 1", "no such file"]),
        ("path,label\nimg/a.png,\"1,000\"\n", ["line 2", "thousands"]),
        (
            "path,label,age\nimg/a.png,,3\n",
            ["line 2", "missing value"],
        ),
        ("path,width\nimg/a.png,5\n", ["no labels", "add a column"]),
        (
            "path,label\nimg/a.png,red fox\nimg/c.png,red\u{a0}fox\n",
            ["red fox", "spaces"],
        ),
        ("path,label\n", ["empty", "no rows"]),
    ] {
        dir.put("list.csv", list);
        dir.refuses("list.csv", &[&["list.csv"], &parts[..]].concat());
    }
    dir.put(
        "list.jsonl",
        "{\"path\": \"img/a.png\", \"label\": 1}\n\n{\"path\": \"img/c.png\", \"lab",
    );
    dir.refuses("list.jsonl", &["line 3", "not a JSON object"]);
    dir.put(
        "list.jsonl",
        "{\"path\": \"img/a.png\", \"label\": 1}\n{\"path\": \"img/c.png\"}",
    );
    dir.refuses("list.jsonl", &["line 2", "\"label\" is missing"]);
}

#[test]
fn a_list_in_a_code_page_is_read_and_written_in_it_once_it_is_named() {
    let mut dir = with_three_images();
    let latin = Vec::from_iter(clean().chars().map(|latin| latin as u8));
    dir.put("list.csv", &latin);
    dir.refuses("list.csv", &["not UTF-8", "--encoding"]);
    dir.options.encoding = "latin1".parse().unwrap();
    let set = dir.open("list.csv");
    assert_eq!(classes(&set), [2, 0, 1]);
    dir.enlarge(&set, &[(small(3), Label::Class(0))]);
    let written = std::fs::read(dir.path("run/tests/list.csv")).unwrap();
    assert!(written.starts_with(&latin));
}
