//! Parquet files and WebDataset archives.

#![no_main]

use std::fs;

use mutaug_fuzz::{check_dataset, file_name, options};

const FILE_NAMES: [&str; 4] = ["set.parquet", "test.parquet", "set.tar", "set.tar.gz"];

libfuzzer_sys::fuzz_target!(init: {
    // The reader catches the Parquet library's panics, on which libFuzzer's own hook would abort.
    std::panic::set_hook(Box::new(|_| {}));
}, |input: &[u8]| {
    let Some((&switches, file)) = input.split_first() else {
        return;
    };
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(file_name(switches, FILE_NAMES));
    fs::write(&path, file).unwrap();
    check_dataset(&path, &options(switches));
});
