//! CSV and JSON Lines lists, tables of pixels, and the classes file.

#![no_main]

use std::fs;

use mutaug_fuzz::{check_dataset, divide, file_name, options, write_two_images};

const FILE_NAMES: [&str; 4] = ["set.csv", "set.jsonl", "metadata.csv", "set.txt"];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&switches, files)) = input.split_first() else {
        return;
    };
    let (table, classes) = divide(files);
    let folder = tempfile::tempdir().unwrap();
    write_two_images(folder.path());
    let path = folder.path().join(file_name(switches, FILE_NAMES));
    fs::write(&path, table).unwrap();
    let mut options = options(switches);
    if !classes.is_empty() {
        let classes_path = folder.path().join("names");
        fs::write(&classes_path, classes).unwrap();
        options.classes = Some(classes_path);
    }
    check_dataset(&path, &options);
});
