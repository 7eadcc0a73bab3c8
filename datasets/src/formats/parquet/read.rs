//! Reads the images and labels of Parquet files.

use std::collections::BTreeSet;
use std::path::Path;

use parquet::basic::Type as Physical;
use parquet::data_type::{
    BoolType, ByteArray, ByteArrayType, DataType, DoubleType, FloatType, Int32Type, Int64Type,
};
use parquet::file::metadata::KeyValue;
use parquet::file::reader::FileReader;
use parquet::schema::types::Type;
use serde_json::Value;

use super::{Columns, FEATURES_KEY, Group, ParquetStyle, Reader, each_record, open};
use crate::error::{Fallible, bail};
use crate::formats::shards::Shards;
use crate::labels::{Context, Labels};
use crate::paths::{folder_of, stays_inside};
use crate::source::Source;
use crate::splits::{SplitColumn, keep_used};
use crate::spool::Spool;
use crate::store::{Encoded, Place, Store};
use crate::{Format, ReadOptions, limits, text};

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

/// The rows read so far.
struct Rows {
    spool: Spool,
    images: Vec<Encoded>,
    labels: Vec<String>,
    groups: Vec<Group>,
}

impl Rows {
    fn new() -> Fallible<Self> {
        Ok(Self {
            spool: Spool::new()?,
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

    /// The values of a column in all rows so far.
    fn texts(&self, column: usize) -> Fallible<Vec<String>> {
        let mut cells = Vec::new();
        for group in &self.groups {
            cells.extend(texts(&open(&group.file)?, group.index, column)?);
        }
        Ok(cells)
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
                Some(bytes) => self.spool.add(bytes)?,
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

pub(super) fn read(shards: &Shards, options: &ReadOptions) -> Fallible<(Source, ParquetStyle)> {
    let files = &shards.files;
    let mut total: usize = 0;
    for file in files {
        let rows = declared_rows(file).map_err(|problem| shards.blame(file, problem))?;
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
            .map_err(|problem| shards.blame(file, problem))?;
    }

    let mut notes = shards.notes.clone();
    let names = Vec::from_iter(schema.columns().iter().map(|leaf| leaf.name()));
    let split = SplitColumn::find(&names, &columns.unfit_for_splits(schema), |column| {
        rows.texts(column)
    })?;
    let all_labels = BTreeSet::from_iter(rows.labels.iter().cloned());
    let mut file_rows = Vec::from_iter(0..rows.images.len());
    if let Some(split) = split.as_ref().filter(|_| !shards.is_split) {
        let used = split.used_rows(options, &mut notes)?;
        keep_used(&mut rows.images, &used);
        keep_used(&mut rows.labels, &used);
        keep_used(&mut file_rows, &used);
    }

    let mut own_names = None;
    if let Some(name) = columns.label.map(|column| names[column]) {
        if name != "label" {
            notes.push(format!("Labels come from the column {name:?}."));
        }
        own_names = class_names(metadata.key_value_metadata(), name);
    }
    let context = Context {
        options,
        own_names,
        place: &|row| format!("row {}", file_rows[row]),
    };
    let labels = read_labels(&rows.labels, &all_labels, &context, &mut notes)?;
    let source = Source {
        encoding: options.encoding,
        path: shards.path.clone(),
        format: Format::Parquet,
        store: Store::from_files(rows.images, options, &mut notes)?,
        labels,
        notes,
        companions: files.clone(),
        is_split: shards.is_split || split.is_some(),
    };
    let style = ParquetStyle {
        schema: schema.root_schema_ptr(),
        metadata: metadata.key_value_metadata().cloned(),
        columns,
        groups: rows.groups,
        split_column: split.map(|split| split.position),
        file_rows,
    };
    Ok((source, style))
}

/// `all` has the labels of the other splits too.
fn read_labels(
    texts: &[String],
    all: &BTreeSet<String>,
    context: &Context,
    notes: &mut Vec<String>,
) -> Fallible<Labels> {
    let options = context.options;
    let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
    if !texts.is_empty() && !options.is_regression() && texts.iter().all(|&text| text == "-1") {
        let problem = "every label is -1, which marks a split whose labels are withheld; name \
                       another with --split";
        return Labels::absent(options, problem);
    }
    let numbers: Option<Vec<f64>> = texts.iter().map(|text| text::number(text)).collect();
    match numbers.filter(|_| context.own_names.is_some()) {
        Some(numbers) => Labels::from_own_indices(&numbers, context, notes),
        None => {
            let unused = all.iter().filter(|label| !label.is_empty());
            Labels::from_texts(
                &texts,
                &Vec::from_iter(unused.map(String::as_str)),
                context,
                notes,
            )
        }
    }
}
