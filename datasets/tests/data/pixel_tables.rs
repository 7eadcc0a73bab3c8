use mutaug_datasets::{Image, Label};

use crate::support::{TestDir, contents, noise};

/// An image with black corners, so that neither end of its row looks like a label.
fn digit(seed: usize) -> Image {
    let mut image = noise(seed, [4, 4, 1]);
    image.pixels[0] = 0;
    image.pixels[15] = 0;
    image
}

fn cells(seed: usize, show: fn(u8) -> String, delimiter: &str) -> String {
    digit(seed)
        .pixels
        .into_iter()
        .map(show)
        .collect::<Vec<_>>()
        .join(delimiter)
}

fn row(seed: usize) -> String {
    cells(seed, |pixel| pixel.to_string(), ",")
}

fn row_of_fractions(seed: usize) -> String {
    cells(
        seed,
        |pixel| (f32::from(pixel) / 255.0).to_string().replace('.', ","),
        ";",
    )
}

fn reversed(cells: &str) -> String {
    cells.rsplit(',').collect::<Vec<_>>().join(",")
}

fn header(prefix: &str) -> String {
    (0..16)
        .map(|at| format!("{prefix}{at}"))
        .collect::<Vec<_>>()
        .join(",")
}

#[track_caller]
fn check(table: &str) -> TestDir {
    let dir = TestDir::new();
    let set = dir.open(dir.put("set.csv", table));
    assert_eq!(
        contents(&set),
        [(digit(0), Label::Class(7)), (digit(1), Label::Class(2))]
    );
    dir.enlarge(&set, &[(digit(2), Label::Class(3))]);
    dir
}

#[test]
fn the_label_may_be_first_or_last_with_or_without_a_header() {
    let first = format!("7,{}\n2,{}\n", row(0), row(1));
    let last = format!("{},7\n{},2\n", row(0), row(1));
    check(&first);
    check(&format!("Digits\nlabel,{}\n{first}", header("pixel")));
    check(&format!("{},target\n{last}", header("")));
    assert_eq!(
        check(&last).text("run/tests.csv"),
        format!("{last}{},3\n", row(2))
    );
}

#[test]
fn an_index_column_is_not_a_pixel() {
    check(&format!(
        ",label,{}\n0,7,{}\n1,2,{}\n",
        header("p"),
        row(0),
        row(1)
    ));
}

#[test]
fn numbered_columns_are_put_in_order_and_others_are_no_pixels() {
    let head = reversed(&header("pixel"));
    let first = reversed(&row(0));
    let second = reversed(&row(1));
    check(&format!("{head},label,writer\n{first},7,a\n{second},2,b\n"));
}

#[test]
fn fractions_with_decimal_commas_are_read_and_written_back() {
    let table = format!("7;{}\n2;{}\n", row_of_fractions(0), row_of_fractions(1));
    assert_eq!(
        check(&table).text("run/tests.csv"),
        format!("{table}3;{}\n", row_of_fractions(2))
    );
}

#[test]
fn doubtful_tables_are_refused_with_the_place_and_cause() {
    let dir = TestDir::new();
    let head = format!("label,{}", header("p"));
    for (table, parts) in [
        (
            format!("{head}\n7,{}\n2,0,1\n", row(0)),
            ["line 3, column 4", "not a pixel"],
        ),
        (
            format!("{head}\n#REF!,{}\n2,{}\n", row(0), row(1)),
            ["line 2", "not a number"],
        ),
        (format!("{head}\n7,{},9\n", row(0)), ["line 2", "18 cells"]),
        (
            format!("{}\n{}\n", row(0), row(1)),
            ["every column is a pixel", "label"],
        ),
        (
            format!("{head},p16\n7,{},9\n", row(0)),
            ["17 pixel columns", "square"],
        ),
        (
            format!("1{0},3\n2{0},4\n", ",0".repeat(15)),
            ["first or last", "header"],
        ),
    ] {
        dir.put("set.csv", table);
        dir.refuses("set.csv", &parts);
    }
}
