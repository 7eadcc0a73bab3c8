//! Class files as lines, tables, JSON and YAML.

#![no_main]

use std::fs;

use mutaug_fuzz::file_name;

const FILE_NAMES: [&str; 4] = ["names.txt", "names.csv", "names.json", "names.yaml"];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&switches, file)) = input.split_first() else {
        return;
    };
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(file_name(switches, FILE_NAMES));
    fs::write(&path, file).unwrap();
    if let Ok(names) = mutaug_datasets::read_class_names(&path) {
        assert!(!names.is_empty() && names.iter().all(|name| !name.is_empty()));
    }
});
