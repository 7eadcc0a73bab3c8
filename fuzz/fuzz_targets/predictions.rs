//! Predictions as arrays, tables, JSON and JSON lines, which their contents tell apart.

#![no_main]

use std::fs;

use mutaug_datasets::{Dataset, Predictions, ReadOptions};
use mutaug_fuzz::write_two_images;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    write_two_images(folder.path());
    let list = folder.path().join("set.csv");
    fs::write(&list, "path,label\na.png,ant\nb.png,ox\n").unwrap();
    let set = Dataset::open(&list, &ReadOptions::default()).unwrap();
    let path = folder.path().join("predictions");
    fs::write(&path, input).unwrap();
    if let Ok(predictions) = Predictions::read(&path, Default::default(), &set) {
        let widths = predictions.rows().map(<[f32]>::len);
        assert!(widths.eq([predictions.width(); 2]));
    }
});
