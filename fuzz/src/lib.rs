//! What the targets share. Their input is a byte of switches, then files with [`DIVIDER`] between them.

use std::path::Path;

use mutaug_datasets::{Dataset, Normalisation, ReadOptions};

const DIVIDER: &[u8] = b"@@@@";

/// The bytes before the first divider, and those after it.
pub fn divide(bytes: &[u8]) -> (&[u8], &[u8]) {
    let at = bytes
        .windows(DIVIDER.len())
        .position(|window| window == DIVIDER);
    at.map_or((bytes, &[]), |at| {
        (&bytes[..at], &bytes[at + DIVIDER.len()..])
    })
}

/// Options from bits 2 to 6; the lowest two are the target's.
pub fn options(switches: u8) -> ReadOptions {
    let on = |bit: u8| switches >> bit & 1 == 1;
    let mut options = ReadOptions::default();
    options.regression = on(2);
    options.skip_bad = on(3);
    options.labels_optional = on(4);
    options.model_classes = on(5).then_some(3);
    options.normalisation = on(6).then(|| Normalisation {
        scale: 255.0,
        mean: vec![0.5],
        std: vec![0.25],
    });
    options
}

/// A set may be refused. One that is not must give all its images, and whatever is written of it must read back.
pub fn exercise(path: &Path, options: &ReadOptions) {
    let Ok(set) = Dataset::open(path, options) else {
        return;
    };
    let images: Vec<_> = (0..set.len())
        .map(|index| set.image(index).unwrap())
        .collect();
    let Some(&label) = set.labels().first() else {
        return;
    };
    let new = [(images[0].clone(), label)];
    let Ok(written) = set.write_enlarged(&new, &path.with_file_name("run"), "tests") else {
        return;
    };
    let enlarged = Dataset::open(&written, options).unwrap();
    assert_eq!(enlarged.labels(), [set.labels(), &[label]].concat());
    for (index, image) in images.iter().chain([&new[0].0]).enumerate() {
        assert_eq!(&enlarged.image(index).unwrap(), image);
    }
}
