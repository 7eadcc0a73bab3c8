//! Reads the images and labels of Parquet files.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use parquet::basic::Type as Physical;
use parquet::data_type::{
    BoolType, ByteArray, ByteArrayType, DataType, DoubleType, FloatType, Int32Type, Int64Type,
};
use parquet::file::metadata::KeyValue;
use parquet::file::reader::FileReader;
use parquet::schema::types::Type;
use serde_json::Value;

use super::{Columns, FEATURES_KEY, Group, ParquetStyle, Reader, each_record, is_shard, open};
use crate::error::{Fallible, InFile, Problem, Result, bail, some_of};
use crate::formats::folders;
use crate::labels::{Context, Labels};
use crate::paths::{file_name, folder_of, stays_inside};
use crate::source::Source;
use crate::store::{Encoded, Place, Store};
use crate::{Format, ReadOptions, limits, text};

/// The Parquet files in `folder`, which must all be shards of one split, as in
/// `test-00000-of-00002.parquet`.
pub(super) fn shards(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = folders::entries(folder)?;
    files.retain(|path| is_shard(path));
    let names: Vec<String> = files.iter().map(|path| file_name(path)).collect();
    check_shard_names(&names).in_file(folder)?;
    Ok(files)
}

fn check_shard_names(names: &[String]) -> Fallible {
    let listed = some_of(names);
    // What comes before the first digit names the split.
    let splits: BTreeSet<&str> = names
        .iter()
        .filter_map(|name| name.split(|c: char| c.is_ascii_digit()).next())
        .collect();
    if splits.len() != 1 {
        bail!(
            "its Parquet files ({listed}) are of several splits; give one file, or a folder with \
             one split"
        );
    }
    for count in names.iter().filter_map(|name| declared_shards(name)) {
        if count != names.len() {
            bail!("it should hold {count} shards, but has {listed}; copy it again");
        }
    }
    Ok(())
}

fn declared_shards(name: &str) -> Option<usize> {
    let (_, rest) = name.split_once("-of-")?;
    rest.split(['-', '.']).next()?.parse().ok()
}

/// The names of a Hugging Face `ClassLabel` column.
fn class_names(metadata: Option<&Vec<KeyValue>>, column: &str) -> Option<Vec<String>> {
    let features = metadata?
        .iter()
        .find(|entry| entry.key == FEATURES_KEY)?
        .value
        .as_ref()?;
    let mut features: Value = serde_json::from_str(features).ok()?;
    let feature = features.pointer_mut("/info/features")?.get_mut(column)?;
    serde_json::from_value(feature.get_mut("names")?.take()).ok()
}

/// A column's values as text; a null is empty.
fn texts(reader: &Reader, group: usize, column: usize) -> Fallible<Vec<String>> {
    let schema = reader.metadata().file_metadata().schema_descr();
    match schema.column(column).physical_type() {
        Physical::BOOLEAN => {
            shown::<BoolType>(reader, group, column, |&flag| u8::from(flag).to_string())
        }
        Physical::INT32 => shown::<Int32Type>(reader, group, column, i32::to_string),
        Physical::INT64 => shown::<Int64Type>(reader, group, column, i64::to_string),
        Physical::FLOAT => {
            shown::<FloatType>(reader, group, column, |&value| f64::from(value).to_string())
        }
        Physical::DOUBLE => shown::<DoubleType>(reader, group, column, f64::to_string),
        _ => shown::<ByteArrayType>(reader, group, column, trimmed_text),
    }
}

fn shown<T: DataType>(
    reader: &Reader,
    group: usize,
    column: usize,
    show: fn(&T::T) -> String,
) -> Fallible<Vec<String>> {
    let mut texts = Vec::new();
    each_record::<T>(reader, group, column, |record| {
        texts.push(record.values.first().map(show).unwrap_or_default());
        Ok(())
    })?;
    Ok(texts)
}

fn trimmed_text(bytes: &ByteArray) -> String {
    String::from_utf8_lossy(bytes.data()).trim().to_owned()
}

/// The rows read so far. Image bytes go to a temporary file, since a set of photos would fill the
/// memory.
struct Rows {
    spool: Arc<Mutex<File>>,
    spooled: u64,
    images: Vec<Encoded>,
    labels: Vec<String>,
    groups: Vec<Group>,
}

impl Rows {
    fn new() -> Fallible<Self> {
        Ok(Self {
            spool: Arc::new(Mutex::new(tempfile::tempfile()?)),
            spooled: 0,
            images: Vec::new(),
            labels: Vec::new(),
            groups: Vec::new(),
        })
    }

    /// `schema` is that of the first file.
    fn add_file(&mut self, file: &Path, schema: &Type, columns: Columns) -> Fallible {
        let reader = open(file)?;
        if reader.metadata().file_metadata().schema() != schema {
            bail!("its columns differ from the first shard's; give one file");
        }
        for index in 0..reader.num_row_groups() {
            self.add_group(file, &reader, index, columns)?;
        }
        Ok(())
    }

    fn add_group(
        &mut self,
        file: &Path,
        reader: &Reader,
        index: usize,
        columns: Columns,
    ) -> Fallible {
        self.groups.push(Group {
            file: file.into(),
            index,
            first_row: self.images.len(),
        });
        if let Some(column) = columns.label {
            self.labels.extend(texts(reader, index, column)?);
        }
        let names = match columns.path {
            Some(column) => texts(reader, index, column)?,
            None => Vec::new(),
        };
        let mut names = names.into_iter();
        each_record::<ByteArrayType>(reader, index, columns.bytes, |record| {
            let row = self.images.len();
            let name = names.next().unwrap_or_default();
            let place = match record.values.first().map(ByteArray::data) {
                Some(bytes) => self.spool(bytes)?,
                None if name.is_empty() => Place::Missing("the image is null".into()),
                None if stays_inside(Path::new(&name)) => Place::File(folder_of(file).join(&name)),
                None => Place::Missing(
                    "the path points outside the Parquet file's folder; embed the image".into(),
                ),
            };
            let origin = if name.is_empty() {
                format!("row {row}")
            } else {
                format!("row {row} ({name})")
            };
            self.images.push(Encoded { origin, place });
            Ok(())
        })
    }

    fn spool(&mut self, bytes: &[u8]) -> Fallible<Place> {
        let offset = self.spooled;
        let length = bytes.len();
        self.spooled += length as u64;
        limits::check_bytes(length as u64, limits::IMAGE_FILE_BYTES)?;
        limits::check_bytes(self.spooled, limits::UNPACKED_IMAGE_BYTES)?;
        let mut spool = self.spool.lock().unwrap_or_else(PoisonError::into_inner);
        spool.write_all(bytes).map_err(|error| {
            let message = format!(
                "its images cannot be unpacked ({error}); set TMPDIR to a folder with room"
            );
            Problem::caused(message, error)
        })?;
        Ok(Place::Spooled {
            spool: Arc::clone(&self.spool),
            offset,
            length,
        })
    }
}

/// The number of rows that a file declares, if its columns are within the limits.
fn declared_rows(file: &Path) -> Fallible<usize> {
    let reader = open(file)?;
    let length = file.metadata()?.len();
    let mut rows: usize = 0;
    for group in reader.metadata().row_groups() {
        rows = rows.saturating_add(usize::try_from(group.num_rows())?);
        for chunk in group.columns() {
            limits::check_bytes(
                u64::try_from(chunk.uncompressed_size())?,
                limits::ARRAY_BYTES,
            )?;
            let start = chunk
                .dictionary_page_offset()
                .unwrap_or(chunk.data_page_offset());
            let end = u64::try_from(start)?.saturating_add(u64::try_from(chunk.compressed_size())?);
            if end > length {
                bail!("a column lies beyond the end of the file; copy or export it again");
            }
        }
    }
    Ok(rows)
}

/// Names the `file` that has a problem, unless it is the whole `set`.
fn in_shard(problem: Problem, file: &Path, set: &Path) -> Problem {
    if file == set {
        problem
    } else {
        problem.context(file_name(file))
    }
}

pub(super) fn read(
    path: &Path,
    files: &[PathBuf],
    options: &ReadOptions,
) -> Fallible<(Source, ParquetStyle)> {
    let mut total: usize = 0;
    for file in files {
        let rows = declared_rows(file).map_err(|problem| in_shard(problem, file, path))?;
        total = total.saturating_add(rows);
    }
    limits::check_rows(total)?;

    let first = open(&files[0])?;
    let metadata = first.metadata().file_metadata();
    let schema = metadata.schema_descr();
    let columns = Columns::find(schema, options)?;
    let mut rows = Rows::new()?;
    for file in files {
        rows.add_file(file, metadata.schema(), columns)
            .map_err(|problem| in_shard(problem, file, path))?;
    }

    let mut notes = Vec::new();
    let mut own_names = None;
    if let Some(column) = columns.label {
        let name = schema.columns()[column].name();
        if name != "label" {
            notes.push(format!("Labels come from the column {name:?}."));
        }
        own_names = class_names(metadata.key_value_metadata(), name);
    }
    let (labels, reordered_from) = read_labels(&rows.labels, own_names, options, &mut notes)?;
    let store = Store::from_files(rows.images, options, &mut notes)?;
    let style = ParquetStyle {
        schema: schema.root_schema_ptr(),
        metadata: metadata.key_value_metadata().cloned(),
        columns,
        groups: rows.groups,
        reordered_from,
    };
    let source = Source {
        path: path.into(),
        format: Format::Parquet,
        store,
        labels,
        notes,
        companions: files.to_vec(),
    };
    Ok((source, style))
}

/// The labels, and the file's class order if the user's has replaced it.
fn read_labels(
    texts: &[String],
    own_names: Option<Vec<String>>,
    options: &ReadOptions,
    notes: &mut Vec<String>,
) -> Fallible<(Labels, Option<Vec<String>>)> {
    let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
    if !texts.is_empty() && !options.regression && texts.iter().all(|&text| text == "-1") {
        let problem =
            "every label is -1, which marks a split whose labels are withheld; use another split";
        return Ok((Labels::absent(options, problem)?, None));
    }
    let context = Context {
        options,
        own_names,
        place: &|row| format!("row {row}"),
    };
    let numbers: Option<Vec<f64>> = texts.iter().map(|text| text::number(text)).collect();
    let (Some(names), Some(numbers)) = (&context.own_names, numbers) else {
        return Ok((Labels::from_texts(&texts, &[], &context, notes)?, None));
    };
    if options.classes.is_some() && !options.regression {
        if let Some(named) = names_at(&texts, names)
            && let Ok(labels) = Labels::from_texts(&named, &[], &context, notes)
            && labels.by_name
        {
            return Ok((labels, context.own_names));
        }
        notes.push(
            "The file's class names are not all in --classes, so its indices are used as they are."
                .into(),
        );
    }
    Ok((Labels::from_numbers(&numbers, &context, notes)?, None))
}

/// The name that each of `indices` stands for, if all have one.
fn names_at<'a>(indices: &[&str], names: &'a [String]) -> Option<Vec<&'a str>> {
    indices
        .iter()
        .map(|index| names.get(index.parse::<usize>().ok()?).map(String::as_str))
        .collect()
}
