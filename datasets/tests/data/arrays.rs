use std::fs;
use std::io::Read;

use mutaug_datasets::{Image, Label, Normalisation};

use crate::support::{
    CIFAR_SIZE, TestDir, assert_notes, assert_says, classes, contents, floats, grey, noise, npy,
    npz, small,
};

const SHAPE: [usize; 4] = [2, 4, 5, 3];

fn pixels() -> Vec<u8> {
    [small(0).pixels, small(1).pixels].concat()
}

fn x() -> Vec<u8> {
    npy("|u1", &SHAPE, pixels())
}

fn y() -> Vec<u8> {
    npy("|u1", &[2], [1, 0])
}

fn planes(image: &Image) -> Vec<u8> {
    (0..3)
        .flat_map(|channel| image.pixels.iter().skip(channel).step_by(3).copied())
        .collect()
}

fn member(dir: &TestDir, key: &str) -> Vec<u8> {
    let mut zip = zip::ZipArchive::new(fs::File::open(dir.path("run/tests.npz")).unwrap()).unwrap();
    let mut bytes = Vec::new();
    zip.by_name(&format!("{key}.npy"))
        .unwrap()
        .read_to_end(&mut bytes)
        .unwrap();
    bytes
}

/// Checks that `arrays` hold the usual two images, and enlarges them by one.
#[track_caller]
fn check(dir: &TestDir, arrays: &[(&str, Vec<u8>)]) {
    let set = dir.open(dir.put("set.npz", npz(arrays)));
    assert_eq!(
        contents(&set),
        [(small(0), Label::Class(1)), (small(1), Label::Class(0))]
    );
    dir.enlarge(&set, &[(small(2), Label::Class(1))]);
}

#[test]
fn common_key_names_are_found_and_kept() {
    let dir = TestDir::new();
    for (images, labels) in [
        ("images", "labels"),
        ("X", "Y"),
        ("arr_0", "arr_1"),
        ("data", "target"),
        ("foo", "bar"),
    ] {
        check(&dir, &[(labels, y()), (images, x())]);
        assert!(member(&dir, images).ends_with(&small(2).pixels));
    }
    dir.put("set.npz", npz(&[("a", x()), ("b", x()), ("y", y())]));
    dir.refuses("set.npz", &["a, b, y", "name it x"]);
}

#[test]
fn the_test_split_is_taken_and_other_arrays_are_carried_along() {
    let dir = TestDir::new();
    let train = npy("|u1", &SHAPE, [0; 120]);
    let ids = npy("|u1", &[2], [7, 8]);
    check(
        &dir,
        &[
            ("x_train", train.clone()),
            ("y_train", y()),
            ("x_test", x()),
            ("y_test", y()),
            ("id_test", ids),
        ],
    );
    assert_eq!(member(&dir, "x_train"), train);
    assert!(member(&dir, "id_test").ends_with(&[7, 8, 0]));
}

#[test]
fn channels_first_is_read_and_written_back() {
    let dir = TestDir::new();
    check(
        &dir,
        &[
            (
                "x",
                npy(
                    "|u1",
                    &[2, 3, 4, 5],
                    [planes(&small(0)), planes(&small(1))].concat(),
                ),
            ),
            ("y", y()),
        ],
    );
    assert!(member(&dir, "x").ends_with(&planes(&small(2))));
}

#[test]
fn fortran_order_is_read_and_written_back() {
    let dir = TestDir::new();
    let pixels = pixels();
    let [images, height, width, channels] = SHAPE;
    // The first axis changes fastest.
    let mut values = Vec::new();
    for channel in 0..channels {
        for column in 0..width {
            for row in 0..height {
                for image in 0..images {
                    values.push(
                        pixels[((image * height + row) * width + column) * channels + channel],
                    );
                }
            }
        }
    }
    let mut array = npy("|u1", &SHAPE, values);
    let flag = array.windows(5).position(|word| word == b"False").unwrap();
    array[flag..flag + 5].copy_from_slice(b"True ");
    check(&dir, &[("x", array), ("y", y())]);
    assert_says(
        &String::from_utf8_lossy(&member(&dir, "x")),
        &["'fortran_order': True"],
    );
}

#[test]
fn floats_and_wide_integers_are_scaled_and_keep_their_type() {
    check_type("<f4", |pixel| (f32::from(pixel) / 255.0).to_le_bytes());
    check_type(">f8", |pixel| f64::from(pixel).to_be_bytes());
    check_type("<f2", |pixel| {
        half::f16::from_f32(f32::from(pixel) / 255.0).to_le_bytes()
    });
    check_type("<i8", |pixel| i64::from(pixel).to_le_bytes());
    check_type("<u2", |pixel| [3, pixel]);
}

/// Checks the usual images in an array of the type `descr`, whose values `encode` gives.
#[track_caller]
fn check_type<const SIZE: usize>(descr: &str, encode: fn(u8) -> [u8; SIZE]) {
    let dir = TestDir::new();
    let array = npy(descr, &SHAPE, pixels().into_iter().flat_map(encode));
    check(&dir, &[("x", array), ("y", y())]);
    assert_says(&String::from_utf8_lossy(&member(&dir, "x")), &[descr]);
}

#[test]
fn floats_between_levels_are_reported_and_written_back_unrounded() {
    let dir = TestDir::new();
    dir.put(
        "set.npz",
        npz(&[("x", floats(&[2, 1, 1], [0.123, 0.5])), ("y", y())]),
    );
    let set = dir.open("set.npz");
    assert_notes(&set, &["rounded"]);
    dir.enlarge(&set.subset(&[0]), &[]);
    assert!(member(&dir, "x").ends_with(&0.123_f32.to_le_bytes()));
}

#[test]
fn normalised_floats_are_refused_until_the_normalisation_is_given() {
    let mut dir = TestDir::new();
    let mean = vec![0.485, 0.456, 0.406];
    let std = vec![0.229, 0.224, 0.225];
    let values = pixels()
        .into_iter()
        .enumerate()
        .map(|(at, p)| (f32::from(p) / 255.0 - mean[at % 3]) / std[at % 3]);
    let arrays = [("x", floats(&SHAPE, values)), ("y", y())];
    dir.put("set.npz", npz(&arrays));
    dir.refuses("set.npz", &["already normalised", "--mean 0.4"]);
    dir.options.normalisation = Some(Normalisation {
        scale: 255.0,
        mean: vec![0.0],
        std: vec![1.0],
    });
    dir.refuses("set.npz", &["already normalised"]);
    dir.options.normalisation = Some(Normalisation {
        scale: 255.0,
        mean,
        std,
    });
    check(&dir, &arrays);
    // The same flags must not be undone where they were never applied.
    check(
        &dir,
        &[
            (
                "x",
                floats(&SHAPE, pixels().into_iter().map(|p| f32::from(p) / 255.0)),
            ),
            ("y", y()),
        ],
    );
}

#[test]
fn one_hot_column_and_named_labels_are_read_and_written_back() {
    let dir = TestDir::new();
    check(
        &dir,
        &[
            ("x", x()),
            ("y", floats(&[2, 3], [0.0, 1.0, 0.0, 1.0, 0.0, 0.0])),
        ],
    );
    assert_says(&String::from_utf8_lossy(&member(&dir, "y")), &["(3, 3"]);
    check(&dir, &[("x", x()), ("y", npy("|u1", &[2, 1], [1, 0]))]);
    check(&dir, &[("x", x()), ("y", npy("|S3", &[2], *b"ox\0ant"))]);
    assert!(member(&dir, "y").ends_with(b"antox\0"));
}

#[test]
fn bad_labels_and_pixels_name_their_row() {
    let mut dir = TestDir::new();
    dir.options.model_classes = Some(10);
    for (x, y, parts) in [
        (x(), floats(&[2], [1.0, 0.5]), ["row 1", "--tolerance"]),
        (x(), floats(&[2], [1.0, -1.0]), ["row 1", "negative"]),
        (x(), floats(&[2], [10.0, 0.0]), ["row 0", "out of range"]),
        (x(), floats(&[2], [0.0, f32::NAN]), ["row 1", "finite"]),
        (
            x(),
            floats(&[2, 2], [0.0, 1.0, 1.0, 1.0]),
            ["row 1", "one-hot"],
        ),
        (x(), floats(&[3], [0.0; 3]), ["[3]", "2 images"]),
        (floats(&[2, 1, 1], [0.0, f32::NAN]), y(), ["row 1", "NaN"]),
        (npy("|O", &[2], []), y(), ["array \"x\"", "pickled"]),
        (npy("|u1", &[0, 4, 4], []), y(), ["array \"x\"", "empty"]),
        (
            npy("|u1", &[2, 5, 5, 4], [0; 200]),
            y(),
            ["4 channels", "alpha"],
        ),
    ] {
        dir.put("set.npz", npz(&[("x", x), ("y", y)]));
        dir.refuses("set.npz", &[&["set.npz"], &parts[..]].concat());
    }
}

#[test]
fn flat_rows_become_the_square_image_that_is_smoothest() {
    let dir = TestDir::new();
    // Red rises downwards, green falls to the right, and blue is even.
    let mut pixels = Vec::new();
    for row in 0..8 {
        for column in 0..8 {
            pixels.extend([4 * row, 250 - 20 * column, 120]);
        }
    }
    let image = Image {
        width: 8,
        height: 8,
        channels: 3,
        pixels,
    };
    for row in [image.pixels.clone(), planes(&image)] {
        dir.put(
            "set.npz",
            npz(&[("x", npy("|u1", &[2, 192], row.repeat(2))), ("y", y())]),
        );
        assert_eq!(dir.open("set.npz").image(1).unwrap(), image);
    }
}

#[test]
fn labels_are_found_beside_the_images_or_named() {
    let mut dir = TestDir::new();
    for (images, labels) in [
        ("x_test.npy", "y_test.npy"),
        ("val-images.npy", "val-labels.npy"),
        ("X.npy", "y.npy"),
    ] {
        dir.put(labels, y());
        assert_eq!(classes(&dir.open(dir.put(images, x()))), [1, 0]);
    }
    dir.refuses("y.npy", &["give the images file"]);
    dir.put("boxes.npy", x());
    dir.refuses("boxes.npy", &["boxes-labels.npy", "--labels"]);
    dir.options.labels = Some(dir.path("y.npy"));
    assert_eq!(classes(&dir.open("boxes.npy")), [1, 0]);
}

#[test]
fn idx_is_written_back_byte_for_byte() {
    let dir = TestDir::new();
    let images = [0, 0, 8, 3, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 2, 50, 60];
    let labels = [0, 0, 8, 1, 0, 0, 0, 1, 7];
    dir.put("t10k-labels.idx1-ubyte", labels);
    let set = dir.open(dir.put("t10k-images.idx3-ubyte", images));
    assert_eq!(
        contents(&set),
        [(grey(1, 2, vec![50, 60]), Label::Class(7))]
    );
    dir.enlarge(&set, &[]);
    assert_eq!(
        fs::read(dir.path("run/tests-images-idx3-ubyte")).unwrap(),
        images
    );
    assert_eq!(
        fs::read(dir.path("run/tests-labels-idx1-ubyte")).unwrap(),
        labels
    );
}

/// A CIFAR-100 record of superclass 4 and class 73.
fn record(seed: usize) -> Vec<u8> {
    [vec![4, 73], planes(&noise(seed, CIFAR_SIZE))].concat()
}

#[test]
fn cifar_100_uses_the_fine_label_and_keeps_the_coarse_one() {
    let dir = TestDir::new();
    let set = dir.open(dir.put("test.bin", record(0)));
    assert_eq!(contents(&set), [(noise(0, CIFAR_SIZE), Label::Class(73))]);
    dir.enlarge(&set, &[(noise(1, CIFAR_SIZE), Label::Class(73))]);
    assert_eq!(
        fs::read(dir.path("run/tests.bin")).unwrap(),
        [record(0), record(1)].concat()
    );
}
