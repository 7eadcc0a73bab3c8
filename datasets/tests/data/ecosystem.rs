//! Agreement with Pillow, NumPy, torchvision and Hugging Face datasets.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use mutaug_datasets::{Dataset, Format, Image, Label, ReadOptions, Resampler, sample};

use crate::support::{
    CIFAR_SIZE, TestDir, assert_notes, classes, contents, formats, noise, saved, small,
    twelve_classes,
};

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn python(script: &str, arguments: &[&Path]) {
    let interpreter = env::var_os("MUTAUG_PYTHON").unwrap_or("python3".into());
    let output = Command::new(interpreter)
        .arg(repository().join("tests/python").join(script))
        .args(arguments)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

fn open_png(dir: &TestDir, folder: &str, stem: &str) -> Image {
    Image::open(&dir.path(&format!("{folder}/{stem}.png"))).unwrap()
}

/// The largest difference, in grey levels.
fn difference(ours: &Image, theirs: &Image) -> u8 {
    assert_eq!(ours.size(), theirs.size());
    ours.pixels
        .iter()
        .zip(&theirs.pixels)
        .map(|(&a, &b)| a.abs_diff(b))
        .max()
        .unwrap()
}

#[test]
#[ignore = "needs Python"]
fn resizing_and_greying_give_pillows_bytes() {
    let dir = TestDir::new();
    python("data_pillow.py", &["resize".as_ref(), &dir.path("")]);
    let cases = dir.names_in("");
    assert!(cases.len() >= 30);
    for case in cases {
        let source = open_png(&dir, &case, "source");
        assert_eq!(
            source.clone().with_channels(1),
            open_png(&dir, &case, "grey")
        );
        for filter in ["nearest", "bilinear", "bicubic", "lanczos", "box"] {
            let theirs = open_png(&dir, &case, filter);
            let from = [source.height, source.width];
            let to = [theirs.height, theirs.width];
            let ours = Resampler::new(from, to, filter.parse().unwrap()).apply(&source);
            assert_eq!(
                difference(&ours, &theirs),
                0,
                "{from:?} to {to:?}, {filter}"
            );
        }
    }
}

#[test]
#[ignore = "needs Python"]
fn grey_palette_alpha_cmyk_and_rotated_files_decode_as_in_pillow() {
    let dir = TestDir::new();
    python("data_pillow.py", &["modes".as_ref(), &dir.path("")]);
    let names = dir.names_in("files");
    assert!(names.len() >= 30);
    for name in names {
        let ours = Image::open(&dir.path(&format!("files/{name}")))
            .unwrap()
            .with_channels(3);
        let largest = difference(&ours, &open_png(&dir, "pillow", &name));
        assert_eq!(largest, 0, "{name}");
    }
}

#[test]
#[ignore = "needs Python and ../shared"]
fn real_photos_decode_as_in_pillow() {
    let dir = TestDir::new();
    let photos = repository().join("../shared/data/photos");
    python(
        "data_pillow.py",
        &["decode".as_ref(), &dir.path(""), &photos.join("images")],
    );
    let set = Dataset::open(&photos, &ReadOptions::default()).unwrap();
    assert_eq!(set.len(), 67);
    assert_eq!(classes(&set)[1], 29);
    assert_notes(&set, &["Turned 1 image", "can_opener", "6 grey"]);
    for index in 0..set.len() {
        let name = set.origin(index).replace("images/", "");
        let theirs = open_png(&dir, "pillow", &name);
        assert_eq!(
            difference(&set.image(index).unwrap().with_channels(3), &theirs),
            0,
            "{name}"
        );
    }
}

#[test]
#[ignore = "needs ../shared"]
fn the_sample_is_unchanged_from_mnist() {
    let path = repository().join("../shared/data/mnist/t10k-images-idx3-ubyte.gz");
    let start = Dataset::open(&path, &ReadOptions::default())
        .unwrap()
        .subset(&Vec::from_iter(0..3000));
    assert_eq!(start.digest().unwrap(), sample::mnist().digest().unwrap());
}

/// Enlarges `set` in the folder `case`, beside what a loader should find there.
fn enlarge(case: &Path, set: &Dataset, new: (Image, Label)) {
    set.write_enlarged(std::slice::from_ref(&new), case, "tests")
        .unwrap();
    let (images, labels) = contents(set).into_iter().chain([new]).unzip();
    Dataset::from_images(images, labels)
        .unwrap()
        .save(&case.join("expected.npz"), None)
        .unwrap();
}

#[test]
#[ignore = "needs Python"]
fn enlarged_sets_load_in_their_own_ecosystems() {
    let mut dir = TestDir::new();
    for format in formats().filter(|&format| format != Format::Idx) {
        let (_source, set) = saved(&twelve_classes(), format);
        enlarge(
            &dir.path(&format!("cases/{format}")),
            &set,
            (noise(99, CIFAR_SIZE), Label::Class(10)),
        );
    }
    let (_source, digits) = saved(&sample::mnist().subset(&[0, 1, 2]), Format::Idx);
    enlarge(
        &dir.path("cases/idx"),
        &digits,
        (noise(99, [28, 28, 1]), Label::Class(4)),
    );

    // Sets that those libraries wrote themselves, from these three images.
    let images = Dataset::from_images(
        (0..3).map(small).collect(),
        [2, 0, 1].map(Label::Class).to_vec(),
    )
    .unwrap();
    images.save(&dir.path("seed.npz"), None).unwrap();
    python("data_ecosystem.py", &["make".as_ref(), &dir.path("")]);
    for name in dir.names_in("theirs") {
        let set = dir.open(format!("theirs/{name}"));
        assert_eq!(set.digest().unwrap(), images.digest().unwrap(), "{name}");
        enlarge(
            &dir.path(&format!("cases/{}_{name}", set.format())),
            &set.subset(&[2, 0]),
            (small(9), Label::Class(0)),
        );
    }
    python("data_ecosystem.py", &["check".as_ref(), &dir.path("")]);

    for codec in ["lz4", "brotli"] {
        let set = dir.open(format!("{codec}.parquet"));
        assert_eq!(set.digest().unwrap(), images.digest().unwrap(), "{codec}");
    }
    dir.options.split = Some("test".into());
    let tests = dir.open("splits.parquet");
    assert_eq!(contents(&tests), contents(&images.subset(&[1])));
    dir.enlarge(&tests, &[(small(9), Label::Class(0))]);
    dir.options.split = None;

    dir.refuses("outside.parquet", &["row 0", "points outside"]);
    dir.refuses("withheld.parquet", &["every label is -1"]);
    assert_eq!(
        dir.open("theirs/hub.parquet").class_names(),
        ["ant", "bee", "cat"]
    );
    dir.name_classes("cat\nbee\nant");
    let reordered = dir.open("theirs/hub.parquet");
    assert_eq!(
        classes(&dir.enlarge(&reordered, &[(small(9), Label::Class(0))])),
        [0, 2, 1, 0]
    );
}
