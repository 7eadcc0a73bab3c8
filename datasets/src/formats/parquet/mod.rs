//! Parquet with encoded images in a column, as Hugging Face datasets writes it.

mod columns;
mod read;
mod write;

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use parquet::column::reader::get_typed_column_reader;
use parquet::data_type::{AsBytes, DataType};
use parquet::file::metadata::KeyValue;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::TypePtr;

use self::columns::Columns;
use super::shards::Shards;
use crate::error::{Fallible, Problem, bail};
use crate::job::Job;
use crate::source::Source;
use crate::{ReadOptions, limits};

pub(super) const MAGIC: &[u8] = b"PAR1";
/// The key under which Hugging Face describes the columns.
const FEATURES_KEY: &str = "huggingface";

/// A dictionary holds a repeated value once, so a tiny file could fill the disk. A column's values
/// may take this many times its declared size, which covers sets that oversample rare classes.
const REPEAT_FACTOR: u64 = 16;
/// Beyond that, each row may repeat a label or a path.
const REPEATED_BYTES_PER_ROW: u64 = 1 << 10;
/// And a file may repeat this much in each column, which takes well under a second to unpack.
const REPEATED_BYTES_PER_FILE: u64 = 128 << 20;

type Reader = SerializedFileReader<File>;

/// How Parquet files held a set.
pub(crate) struct ParquetStyle {
    schema: TypePtr,
    metadata: Option<Vec<KeyValue>>,
    columns: Columns,
    groups: Vec<Group>,
    split_column: Option<usize>,
    /// For each row of the source, its row in the files. Those of other splits are left out.
    file_rows: Vec<usize>,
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

fn open(path: &Path) -> Fallible<Reader> {
    Reader::new(limits::open_file(path)?).map_err(|error| {
        let message =
            format!("the file is damaged or cut short ({error}); copy or export it again");
        Problem::caused(message, error)
    })
}

/// Visits each row of a column in a row group, holding only a page at a time.
fn each_record<T: DataType>(
    reader: &Reader,
    group: usize,
    column: usize,
    mut visit: impl FnMut(Record<T::T>) -> Fallible,
) -> Fallible {
    let mut left = most_bytes(reader, group, column)?;
    let group = reader.get_row_group(group)?;
    let mut column = get_typed_column_reader::<T>(group.get_column_reader(column)?);
    for _ in 0..group.metadata().num_rows() {
        let mut record = Record::default();
        let (rows, _, _) = column.read_records(
            1,
            Some(&mut record.definitions),
            Some(&mut record.repetitions),
            &mut record.values,
        )?;
        if rows != 1 {
            bail!("a column has fewer rows than the file declares; copy or export it again");
        }
        let sizes = record.values.iter().map(|value| value.as_bytes().len());
        left = left.checked_sub(sizes.sum::<usize>() as u64).ok_or(
            "its rows repeat a few large values, and unpack to far more than it declares; drop \
             the repeats, or write it with use_dictionary=False",
        )?;
        visit(record)?;
    }
    Ok(())
}

/// What the values of a column in a row group may unpack to.
fn most_bytes(reader: &Reader, group: usize, column: usize) -> Fallible<u64> {
    let groups = reader.metadata().row_groups();
    let rows = u64::try_from(groups[group].num_rows())?;
    let declared = u64::try_from(groups[group].column(column).uncompressed_size())?;
    Ok(REPEAT_FACTOR * declared
        + REPEATED_BYTES_PER_ROW * rows
        + REPEATED_BYTES_PER_FILE / groups.len() as u64)
}

/// Turns a panic into an error, since the Parquet library panics on some damaged files.
fn guarded<T>(work: impl FnOnce() -> Fallible<T>) -> Fallible<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err("the Parquet data is damaged; export it again".into()))
}

pub(super) fn read(shards: &Shards, options: &ReadOptions) -> Fallible<(Source, ParquetStyle)> {
    guarded(|| read::read(shards, options))
}

pub(super) fn write(job: &Job, style: Option<&ParquetStyle>, target: &Path) -> Fallible {
    guarded(|| write::write(job, style, target))
}
