//! Parquet with encoded images in a column, as Hugging Face datasets writes it.

mod read;
mod write;

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use parquet::column::reader::get_typed_column_reader;
use parquet::data_type::DataType;
use parquet::file::metadata::KeyValue;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::TypePtr;

use crate::dataset::Source;
use crate::error::{InFile, Result};
use crate::writing::{Job, Written};
use crate::{ReadOptions, limits};

pub(super) const MAGIC: &[u8] = b"PAR1";
/// The key under which Hugging Face describes the columns.
const FEATURES_KEY: &str = "huggingface";

type Reader = SerializedFileReader<File>;

/// How Parquet files held a set.
pub(crate) struct ParquetStyle {
    schema: TypePtr,
    metadata: Option<Vec<KeyValue>>,
    columns: Columns,
    groups: Vec<Group>,
    /// The file's own class order, if the user's differs from it.
    reordered_from: Option<Vec<String>>,
}

/// Positions among the schema's leaves.
#[derive(Clone, Copy)]
struct Columns {
    bytes: usize,
    path: Option<usize>,
    label: Option<usize>,
}

/// A row group of one of the set's files.
struct Group {
    file: PathBuf,
    index: usize,
    first_row: usize,
}

/// What one row has in one leaf column, in Parquet's own terms. No values means null.
#[derive(Clone, Default)]
struct Record<V> {
    values: Vec<V>,
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
}

fn open(path: &Path) -> Written<Reader> {
    let reader = Reader::new(limits::open_file(path)?);
    Ok(reader.map_err(|error| {
        format!("the file is damaged or cut short ({error}); copy or export it again")
    })?)
}

/// Visits each row of a column in a row group, holding only a page at a time.
fn each_record<T: DataType>(
    reader: &Reader,
    group: usize,
    column: usize,
    mut visit: impl FnMut(Record<T::T>) -> Written,
) -> Written {
    let group = reader.get_row_group(group)?;
    let mut column = get_typed_column_reader::<T>(group.get_column_reader(column)?);
    for _ in 0..group.metadata().num_rows() {
        let mut record = Record::default();
        let Record {
            values,
            definitions,
            repetitions,
        } = &mut record;
        if column
            .read_records(1, Some(definitions), Some(repetitions), values)?
            .0
            != 1
        {
            return Err(
                "a column has fewer rows than the file declares; copy or export it again".into(),
            );
        }
        visit(record)?;
    }
    Ok(())
}

/// The Parquet library panics on some damaged files.
fn guarded<T>(work: impl FnOnce() -> Written<T>) -> Written<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err("the Parquet data is damaged; export it again".into()))
}

/// `path` is a file, or a folder of shards.
pub(super) fn read(path: &Path, options: &ReadOptions) -> Result<Source> {
    let files = if path.is_dir() {
        read::shards(path)?
    } else {
        vec![path.to_owned()]
    };
    guarded(|| read::read(path, &files, options)).in_file(path)
}

pub(super) fn write(job: &Job, target: &Path) -> Written {
    guarded(|| write::write(job, target))
}
