//! CSV and JSON Lines lists, tables of pixels, and the classes file.

#![no_main]

use std::fs;

use mutaug_datasets::Image;
use mutaug_fuzz::{divide, exercise, options};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&switches, files)) = input.split_first() else {
        return;
    };
    let (table, classes) = divide(files);
    let folder = tempfile::tempdir().unwrap();
    for (shade, name) in [(0, "a.png"), (255, "b.png")] {
        let image = Image {
            width: 1,
            height: 1,
            channels: 1,
            pixels: vec![shade],
        };
        fs::write(folder.path().join(name), image.to_png()).unwrap();
    }
    let path = folder
        .path()
        .join(["set.csv", "set.jsonl", "metadata.csv", "set.txt"][usize::from(switches % 4)]);
    fs::write(&path, table).unwrap();
    let mut options = options(switches);
    if !classes.is_empty() {
        fs::write(options.classes.insert(folder.path().join("names")), classes).unwrap();
    }
    exercise(&path, &options);
});
