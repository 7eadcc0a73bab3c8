use std::error::Error as _;
use std::io;
use std::panic::{RefUnwindSafe, UnwindSafe};

use mutaug_datasets::system::text::DecodeError;
use mutaug_datasets::{Dataset, Error, Format};

use crate::support::{TestDir, small, twelve_classes};

#[track_caller]
fn source_of<E: std::error::Error + 'static>(error: &Error) -> &E {
    let source = error.source().expect("the error has a source");
    source.downcast_ref().expect("the source has that type")
}

fn failure(dir: &TestDir, name: &str) -> Error {
    Dataset::open(&dir.path(name), &dir.options).unwrap_err()
}

#[test]
fn a_missing_file_keeps_its_io_error() {
    let error = failure(&TestDir::new(), "absent.npz");
    assert_eq!(
        source_of::<io::Error>(&error).kind(),
        io::ErrorKind::NotFound
    );
}

#[test]
fn a_failed_write_keeps_its_io_error() {
    let dir = TestDir::new();
    let not_a_folder = dir.put("run", "");
    let error = twelve_classes()
        .write_enlarged(&[], &not_a_folder, "tests")
        .unwrap_err();
    source_of::<io::Error>(&error);
}

#[test]
fn a_damaged_file_keeps_its_decoders_error() {
    let dir = TestDir::with_images(&["set/0/a.png"]);
    dir.put("set/0/b.png", &small(0).to_png()[..50]);
    source_of::<image::ImageError>(&failure(&dir, "set"));
    dir.put("set.npz", b"PK\x03\x04");
    source_of::<zip::result::ZipError>(&failure(&dir, "set.npz"));
    dir.put("set.parquet", "PAR1");
    source_of::<parquet::errors::ParquetError>(&failure(&dir, "set.parquet"));
    dir.put("set.jsonl", "{");
    source_of::<serde_json::Error>(&failure(&dir, "set.jsonl"));
    dir.put("set.csv", "a\0\0");
    source_of::<DecodeError>(&failure(&dir, "set.csv"));
}

#[test]
fn a_refusal_has_no_source_and_shows_only_its_message() {
    let error = "hdf5".parse::<Format>().unwrap_err();
    assert!(error.source().is_none());
    assert_eq!(
        format!("{error:?}"),
        format!("Error({:?})", error.to_string())
    );
}

#[test]
fn errors_and_sets_can_cross_threads_and_panics() {
    fn check<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe>() {}
    check::<Error>();
    check::<Dataset>();
}
