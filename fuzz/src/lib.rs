//! What the fuzz targets for data sets share.
//!
//! Their input is one byte of switches, followed by files with [`DIVIDER`] between them. `seed.py`
//! writes the same format.

use std::path::Path;

use mutaug_datasets::{Dataset, Image, LabelKind, Normalisation, ReadOptions};

const DIVIDER: &[u8] = b"@@@@";

// The meaning of the bits in the byte of switches.
const FORMAT: u8 = 0b11;
const REGRESSION: u8 = 1 << 2;
const SKIP_BAD: u8 = 1 << 3;
const LABELS_OPTIONAL: u8 = 1 << 4;
const MODEL_CLASSES: u8 = 1 << 5;
const NORMALISATION: u8 = 1 << 6;
const CODE_PAGE: u8 = 1 << 7;

/// The bytes before the first divider, and those after it.
pub fn divide(bytes: &[u8]) -> (&[u8], &[u8]) {
    let mut windows = bytes.windows(DIVIDER.len());
    match windows.position(|window| window == DIVIDER) {
        Some(at) => (&bytes[..at], &bytes[at + DIVIDER.len()..]),
        None => (bytes, &[]),
    }
}

/// The one of a target's four file names that `switches` selects. The name decides the format.
pub fn file_name(switches: u8, names: [&str; 4]) -> &str {
    names[usize::from(switches & FORMAT)]
}

/// The options that `switches` selects.
pub fn options(switches: u8) -> ReadOptions {
    let mut options = ReadOptions::default();
    options.kind = (switches & REGRESSION != 0).then_some(LabelKind::Target);
    options.skip_bad = switches & SKIP_BAD != 0;
    options.labels_optional = switches & LABELS_OPTIONAL != 0;
    if switches & MODEL_CLASSES != 0 {
        options.model_classes = Some(3);
    }
    if switches & NORMALISATION != 0 {
        options.normalisation = Some(Normalisation {
            scale: 255.0,
            mean: vec![0.5],
            std: vec![0.25],
        });
    }
    if switches & CODE_PAGE != 0 {
        options.encoding = "windows-1251".parse().unwrap();
    }
    options
}

/// Writes a.png and b.png, for a list to refer to.
pub fn write_two_images(folder: &Path) {
    for (shade, name) in [(0, "a.png"), (255, "b.png")] {
        let image = Image {
            width: 1,
            height: 1,
            channels: 1,
            pixels: vec![shade],
        };
        std::fs::write(folder.join(name), image.to_png()).unwrap();
    }
}

/// Opens a set, which may be refused. One that is not must give all its images, and an enlarged
/// copy of it must read back the same.
pub fn check_dataset(path: &Path, options: &ReadOptions) {
    let Ok(set) = Dataset::open(path, options) else {
        return;
    };
    let mut images: Vec<_> = (0..set.len())
        .map(|index| set.image(index).unwrap())
        .collect();
    let Some(label) = set.labels().first() else {
        return;
    };

    // Add the first image once more.
    let added = [(images[0].clone(), label.clone())];
    let Ok(written) = set.write_enlarged(&added, &path.with_file_name("run"), "tests") else {
        return;
    };
    images.push(images[0].clone());
    let mut options = options.clone();
    options.kind = Some(label.kind());
    let enlarged = Dataset::open(&written, &options).unwrap();
    assert_eq!(
        enlarged.labels(),
        [set.labels(), std::slice::from_ref(label)].concat()
    );
    for (index, image) in images.iter().enumerate() {
        assert_eq!(&enlarged.image(index).unwrap(), image);
    }
}
