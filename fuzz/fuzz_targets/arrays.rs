//! .npy, IDX and CIFAR files, and the arrays in an .npz.

#![no_main]

use std::fs::{self, File};
use std::io::Write;

use mutaug_fuzz::{divide, exercise, options};
use zip::write::SimpleFileOptions;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&switches, files)) = input.split_first() else {
        return;
    };
    let (images, labels) = divide(files);
    let folder = tempfile::tempdir().unwrap();
    let path = folder
        .path()
        .join(["images.npy", "images.idx", "set.bin", "set.npz"][usize::from(switches % 4)]);
    if switches % 4 == 3 {
        // The archive is built here, since mutations would only break its checksums.
        let (labels, rest) = divide(labels);
        let (names, extra) = divide(rest);
        let mut zip = zip::ZipWriter::new(File::create(&path).unwrap());
        for (name, bytes) in [
            ("x.npy", images),
            ("y.npy", labels),
            ("classes.npy", names),
            ("extra.npy", extra),
        ] {
            zip.start_file(name, SimpleFileOptions::default()).unwrap();
            zip.write_all(bytes).unwrap();
        }
        zip.finish().unwrap();
    } else {
        fs::write(&path, images).unwrap();
        fs::write(
            path.with_file_name("labels")
                .with_extension(path.extension().unwrap()),
            labels,
        )
        .unwrap();
    }
    exercise(&path, &options(switches));
});
