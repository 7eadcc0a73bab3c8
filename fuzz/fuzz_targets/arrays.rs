//! .npy, IDX and CIFAR files, and the arrays in an .npz.

#![no_main]

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use mutaug_fuzz::{check_dataset, divide, file_name, options};
use zip::write::SimpleFileOptions;

const ARCHIVE: &str = "set.npz";
const FILE_NAMES: [&str; 4] = ["images.npy", "images.idx", "set.bin", ARCHIVE];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&switches, files)) = input.split_first() else {
        return;
    };
    let folder = tempfile::tempdir().unwrap();
    let name = file_name(switches, FILE_NAMES);
    let path = folder.path().join(name);
    if name == ARCHIVE {
        write_archive(&path, files);
    } else {
        write_images_and_labels(&path, files);
    }
    check_dataset(&path, &options(switches));
});

/// The archive is built here, since mutations would only break its checksums.
fn write_archive(path: &Path, files: &[u8]) {
    let (images, rest) = divide(files);
    let (labels, rest) = divide(rest);
    let (classes, extra) = divide(rest);
    let mut zip = zip::ZipWriter::new(File::create(path).unwrap());
    for (name, bytes) in [
        ("x.npy", images),
        ("y.npy", labels),
        ("classes.npy", classes),
        ("extra.npy", extra),
    ] {
        zip.start_file(name, SimpleFileOptions::default()).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap();
}

fn write_images_and_labels(path: &Path, files: &[u8]) {
    let (images, labels) = divide(files);
    let extension = path.extension().unwrap();
    let labels_path = path.with_file_name("labels").with_extension(extension);
    fs::write(path, images).unwrap();
    fs::write(labels_path, labels).unwrap();
}
