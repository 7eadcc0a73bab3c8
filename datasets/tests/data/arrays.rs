use std::fs;
use std::io::Read;

use mutaug_datasets::{Image, Label, Normalisation};

use crate::round_trip::CIFAR_SIZE;
use crate::support::{
    Desk, assert_notes, assert_says, classes, contents, floats, noise, npy, npz, small,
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

fn member(desk: &Desk, key: &str) -> Vec<u8> {
    let mut zip =
        zip::ZipArchive::new(fs::File::open(desk.path("run/tests.npz")).unwrap()).unwrap();
    let mut bytes = Vec::new();
    zip.by_name(&format!("{key}.npy"))
        .unwrap()
        .read_to_end(&mut bytes)
        .unwrap();
    bytes
}

/// Checks that `arrays` hold the usual two images, and enlarges them by one.
#[track_caller]
fn check(desk: &Desk, arrays: &[(&str, Vec<u8>)]) {
    let set = desk.open(desk.put("set.npz", npz(arrays)));
    assert_eq!(
        contents(&set),
        [(small(0), Label::Class(1)), (small(1), Label::Class(0))]
    );
    desk.enlarge(&set, &[(small(2), Label::Class(1))]);
}

#[test]
fn common_key_names_are_found_and_kept() {
    let desk = Desk::new();
    for (images, labels) in [
        ("images", "labels"),
        ("X", "Y"),
        ("arr_0", "arr_1"),
        ("data", "target"),
        ("foo", "bar"),
    ] {
        check(&desk, &[(labels, y()), (images, x())]);
        assert!(member(&desk, images).ends_with(&small(2).pixels));
    }
    desk.put("set.npz", npz(&[("a", x()), ("b", x()), ("y", y())]));
    desk.refuses("set.npz", &["a, b, y", "name it x"]);
}

#[test]
fn the_test_split_is_taken_and_other_arrays_are_carried_along() {
    let (desk, train) = (Desk::new(), npy("|u1", &SHAPE, [0; 120]));
    let ids = npy("|u1", &[2], [7, 8]);
    check(
        &desk,
        &[
            ("x_train", train.clone()),
            ("y_train", y()),
            ("x_test", x()),
            ("y_test", y()),
            ("id_test", ids),
        ],
    );
    assert_eq!(member(&desk, "x_train"), train);
    assert!(member(&desk, "id_test").ends_with(&[7, 8, 0]));
}

#[test]
fn channels_first_is_read_and_written_back() {
    let desk = Desk::new();
    check(
        &desk,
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
    assert!(member(&desk, "x").ends_with(&planes(&small(2))));
}

#[test]
fn fortran_order_is_read_and_written_back() {
    let (desk, pixels) = (Desk::new(), pixels());
    let value = |at: usize| pixels[at % 2 * 60 + at / 2 % 4 * 15 + at / 8 % 5 * 3 + at / 40];
    let mut array = npy("|u1", &SHAPE, (0..120).map(value));
    let flag = array.windows(5).position(|word| word == b"False").unwrap();
    array[flag..flag + 5].copy_from_slice(b"True ");
    check(&desk, &[("x", array), ("y", y())]);
    assert_says(
        &String::from_utf8_lossy(&member(&desk, "x")),
        &["'fortran_order': True"],
    );
}

#[test]
fn floats_and_wide_integers_are_scaled_and_keep_their_type() {
    let desk = Desk::new();
    let of = |descr, bytes: fn(u8) -> Vec<u8>| {
        (
            descr,
            npy(descr, &SHAPE, pixels().into_iter().flat_map(bytes)),
        )
    };
    for (descr, array) in [
        of("<f4", |pixel| {
            (f32::from(pixel) / 255.0).to_le_bytes().into()
        }),
        of(">f8", |pixel| f64::from(pixel).to_be_bytes().into()),
        of("<f2", |pixel| {
            half::f16::from_f32(f32::from(pixel) / 255.0)
                .to_le_bytes()
                .into()
        }),
        of("<i8", |pixel| i64::from(pixel).to_le_bytes().into()),
        of("<u2", |pixel| vec![3, pixel]),
    ] {
        check(&desk, &[("x", array), ("y", y())]);
        assert_says(&String::from_utf8_lossy(&member(&desk, "x")), &[descr]);
    }
}

#[test]
fn floats_between_levels_are_reported_and_written_back_unrounded() {
    let desk = Desk::new();
    desk.put(
        "set.npz",
        npz(&[("x", floats(&[2, 1, 1], [0.123, 0.5])), ("y", y())]),
    );
    let set = desk.open("set.npz");
    assert_notes(&set, &["rounded"]);
    desk.enlarge(&set.subset(&[0]), &[]);
    assert!(member(&desk, "x").ends_with(&0.123_f32.to_le_bytes()));
}

#[test]
fn normalised_floats_are_refused_until_the_normalisation_is_given() {
    let mut desk = Desk::new();
    let (mean, std) = (vec![0.485, 0.456, 0.406], vec![0.229, 0.224, 0.225]);
    let values = pixels()
        .into_iter()
        .enumerate()
        .map(|(at, p)| (f32::from(p) / 255.0 - mean[at % 3]) / std[at % 3]);
    let arrays = [("x", floats(&SHAPE, values)), ("y", y())];
    desk.put("set.npz", npz(&arrays));
    desk.refuses("set.npz", &["already normalised", "--mean 0.4"]);
    desk.options.normalisation = Some(Normalisation {
        scale: 255.0,
        mean: vec![0.0],
        std: vec![1.0],
    });
    desk.refuses("set.npz", &["already normalised"]);
    desk.options.normalisation = Some(Normalisation {
        scale: 255.0,
        mean,
        std,
    });
    check(&desk, &arrays);
    // The same flags must not be undone where they were never applied.
    check(
        &desk,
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
    let desk = Desk::new();
    check(
        &desk,
        &[
            ("x", x()),
            ("y", floats(&[2, 3], [0.0, 1.0, 0.0, 1.0, 0.0, 0.0])),
        ],
    );
    assert_says(&String::from_utf8_lossy(&member(&desk, "y")), &["(3, 3"]);
    check(&desk, &[("x", x()), ("y", npy("|u1", &[2, 1], [1, 0]))]);
    check(&desk, &[("x", x()), ("y", npy("|S3", &[2], *b"ox\0ant"))]);
    assert!(member(&desk, "y").ends_with(b"antox\0"));
}

#[test]
fn bad_labels_and_pixels_name_their_row() {
    let mut desk = Desk::new();
    desk.options.model_classes = Some(10);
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
        desk.put("set.npz", npz(&[("x", x), ("y", y)]));
        desk.refuses("set.npz", &[&["set.npz"], &parts[..]].concat());
    }
}

#[test]
fn flat_rows_become_the_square_image_that_is_smoothest() {
    let desk = Desk::new();
    let pixels = (0..192)
        .map(|at| [at / 24 * 4, 250 - at / 3 % 8 * 20, 120][at as usize % 3])
        .collect();
    let image = Image {
        width: 8,
        height: 8,
        channels: 3,
        pixels,
    };
    for row in [image.pixels.clone(), planes(&image)] {
        desk.put(
            "set.npz",
            npz(&[("x", npy("|u1", &[2, 192], row.repeat(2))), ("y", y())]),
        );
        assert_eq!(desk.open("set.npz").image(1).unwrap(), image);
    }
}

#[test]
fn labels_are_found_beside_the_images_or_named() {
    let mut desk = Desk::new();
    for (images, labels) in [
        ("x_test.npy", "y_test.npy"),
        ("val-images.npy", "val-labels.npy"),
        ("X.npy", "y.npy"),
    ] {
        desk.put(labels, y());
        assert_eq!(classes(&desk.open(desk.put(images, x()))), [1, 0]);
    }
    desk.refuses("y.npy", &["give the images file"]);
    desk.put("boxes.npy", x());
    desk.refuses("boxes.npy", &["boxes-labels.npy", "--labels"]);
    desk.options.labels = Some(desk.path("y.npy"));
    assert_eq!(classes(&desk.open("boxes.npy")), [1, 0]);
}

#[test]
fn idx_is_written_back_byte_for_byte() {
    let desk = Desk::new();
    let (images, labels) = (
        [0, 0, 8, 3, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 2, 50, 60],
        [0, 0, 8, 1, 0, 0, 0, 1, 7],
    );
    desk.put("t10k-labels.idx1-ubyte", labels);
    let set = desk.open(desk.put("t10k-images.idx3-ubyte", images));
    assert_eq!(
        contents(&set),
        [(
            Image {
                width: 2,
                height: 1,
                channels: 1,
                pixels: vec![50, 60]
            },
            Label::Class(7)
        )]
    );
    desk.enlarge(&set, &[]);
    assert_eq!(
        fs::read(desk.path("run/tests-images-idx3-ubyte")).unwrap(),
        images
    );
    assert_eq!(
        fs::read(desk.path("run/tests-labels-idx1-ubyte")).unwrap(),
        labels
    );
}

#[test]
fn cifar_100_uses_the_fine_label_and_keeps_the_coarse_one() {
    let desk = Desk::new();
    let record = |seed| [vec![4, 73], planes(&noise(seed, CIFAR_SIZE))].concat();
    let set = desk.open(desk.put("test.bin", record(0)));
    assert_eq!(contents(&set), [(noise(0, CIFAR_SIZE), Label::Class(73))]);
    desk.enlarge(&set, &[(noise(1, CIFAR_SIZE), Label::Class(73))]);
    assert_eq!(
        fs::read(desk.path("run/tests.bin")).unwrap(),
        [record(0), record(1)].concat()
    );
}
