//! Finds the images and labels in Parquet files.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use parquet::basic::{ConvertedType, Type as Physical};
use parquet::data_type::{
    BoolType, ByteArray, ByteArrayType, DataType, DoubleType, FloatType, Int32Type, Int64Type,
};
use parquet::file::metadata::KeyValue;
use parquet::file::reader::FileReader;
use parquet::schema::types::SchemaDescriptor;
use serde_json::Value;

use super::{Columns, FEATURES_KEY, Group, ParquetStyle, Reader, each_record, open};
use crate::dataset::{Source, Style};
use crate::error::{InFile, Parsed, Result, some_of};
use crate::formats::{folders, listed};
use crate::labels::{Context, Labels};
use crate::store::{Encoded, Place, Store};
use crate::writing::{Written, folder_of, stays_inside};
use crate::{Format, ReadOptions, limits, text};

/// The Parquet files in `folder`, which must all be shards of one split, as in `test-00000-of-00002.parquet`.
pub(super) fn shards(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = folders::entries(folder)?;
    files.retain(|path| text::extension(path) == "parquet" && !folders::is_litter(path));
    let split = |path: &PathBuf| {
        text::file_name(path)
            .split(|c: char| c.is_ascii_digit())
            .next()
            .map(str::to_owned)
    };
    let names = some_of(files.iter().map(|path| text::file_name(path)));
    if files.iter().map(split).collect::<BTreeSet<_>>().len() != 1 {
        return Err(format!(
            "its Parquet files ({names}) are of several splits; give one file, or a folder with one split"
        ))
        .in_file(folder);
    }
    let declared = |path: &PathBuf| {
        text::file_name(path)
            .split_once("-of-")?
            .1
            .split(['-', '.'])
            .next()?
            .parse()
            .ok()
    };
    match files
        .iter()
        .filter_map(declared)
        .find(|&count: &usize| count != files.len())
    {
        Some(count) => Err(format!(
            "it should hold {count} shards, but has {names}; copy it again"
        ))
        .in_file(folder),
        None => Ok(files),
    }
}

fn find_columns(schema: &SchemaDescriptor, options: &ReadOptions) -> Parsed<Columns> {
    let leaves = schema.columns();
    let parts = |at: usize| leaves[at].path().parts();
    let single = || (0..leaves.len()).filter(|&at| leaves[at].max_rep_level() == 0);
    let has_bytes = |at: usize| leaves[at].physical_type() == Physical::BYTE_ARRAY;
    let is_binary =
        |&at: &usize| has_bytes(at) && leaves[at].converted_type() == ConvertedType::NONE;
    let binary: Vec<usize> = single().filter(is_binary).collect();
    let tops: Vec<&String> = binary.iter().map(|&at| &parts(at)[0]).collect();
    let bytes = match text::find_key(&tops, &["image", "img", "picture", "jpg", "png"]) {
        Some(at) => binary[at],
        None if binary.len() == 1 => binary[0],
        None => {
            let names = some_of(leaves.iter().map(|leaf| leaf.path().string()));
            return Err(format!(
                "no column among {names} clearly holds image files; store their bytes in one named image"
            ));
        }
    };
    let is_path = |&at: &usize| {
        has_bytes(at)
            && matches!(parts(at), [top, leaf] if *top == parts(bytes)[0] && leaf == "path")
    };
    let is_plain = |&at: &usize| {
        parts(at).len() == 1
            && !binary.contains(&at)
            && !matches!(
                leaves[at].physical_type(),
                Physical::INT96 | Physical::FIXED_LEN_BYTE_ARRAY
            )
            && leaves[at].converted_type() != ConvertedType::DECIMAL
    };
    let names: Vec<&str> = leaves.iter().map(|leaf| leaf.name()).collect();
    let label = listed::label_column(
        &names,
        &single().filter(is_plain).collect::<Vec<_>>(),
        options,
    )?;
    Ok(Columns {
        bytes,
        path: single().find(is_path).filter(|&at| at != bytes),
        label,
    })
}

/// The names of a Hugging Face `ClassLabel` column.
fn class_names(metadata: Option<&Vec<KeyValue>>, column: &str) -> Option<Vec<String>> {
    let features = metadata?
        .iter()
        .find(|entry| entry.key == FEATURES_KEY)?
        .value
        .as_ref()?;
    let mut features: Value = serde_json::from_str(features).ok()?;
    serde_json::from_value(
        features
            .pointer_mut("/info/features")?
            .get_mut(column)?
            .get_mut("names")?
            .take(),
    )
    .ok()
}

/// A column's values as text; a null is empty.
fn texts(reader: &Reader, group: usize, column: usize) -> Written<Vec<String>> {
    fn collect<T: DataType>(
        reader: &Reader,
        group: usize,
        column: usize,
        show: fn(&T::T) -> String,
    ) -> Written<Vec<String>> {
        let mut texts = Vec::new();
        each_record::<T>(reader, group, column, |record| {
            texts.push(record.values.first().map(show).unwrap_or_default());
            Ok(())
        })?;
        Ok(texts)
    }
    let utf8 = |bytes: &ByteArray| String::from_utf8_lossy(bytes.data()).trim().to_owned();
    match reader
        .metadata()
        .file_metadata()
        .schema_descr()
        .column(column)
        .physical_type()
    {
        Physical::BOOLEAN => {
            collect::<BoolType>(reader, group, column, |&flag| u8::from(flag).to_string())
        }
        Physical::INT32 => collect::<Int32Type>(reader, group, column, i32::to_string),
        Physical::INT64 => collect::<Int64Type>(reader, group, column, i64::to_string),
        Physical::FLOAT => {
            collect::<FloatType>(reader, group, column, |&value| f64::from(value).to_string())
        }
        Physical::DOUBLE => collect::<DoubleType>(reader, group, column, f64::to_string),
        _ => collect::<ByteArrayType>(reader, group, column, utf8),
    }
}

/// The rows read so far. Image bytes go to a temporary file, since a set of photos would fill the memory.
struct Rows {
    spool: Arc<Mutex<File>>,
    spooled: u64,
    images: Vec<Encoded>,
    labels: Vec<String>,
    groups: Vec<Group>,
}

impl Rows {
    fn add_group(
        &mut self,
        file: &Path,
        reader: &Reader,
        index: usize,
        columns: Columns,
    ) -> Written {
        self.groups.push(Group {
            file: file.into(),
            index,
            first_row: self.images.len(),
        });
        let column = |at: Option<usize>| at.map_or(Ok(Vec::new()), |at| texts(reader, index, at));
        self.labels.extend(column(columns.label)?);
        let mut names = column(columns.path)?.into_iter();
        each_record::<ByteArrayType>(reader, index, columns.bytes, |record| {
            let (row, name) = (self.images.len(), names.next().unwrap_or_default());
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

    fn spool(&mut self, bytes: &[u8]) -> Written<Place> {
        let (offset, length) = (self.spooled, bytes.len());
        self.spooled += length as u64;
        limits::check_bytes(length as u64, limits::IMAGE_FILE_BYTES)?;
        limits::check_bytes(self.spooled, limits::UNPACKED_IMAGE_BYTES)?;
        let written = self
            .spool
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .write_all(bytes);
        written.map_err(|error| {
            format!("its images cannot be unpacked ({error}); set TMPDIR to a folder with room")
        })?;
        Ok(Place::Spooled {
            spool: Arc::clone(&self.spool),
            offset,
            length,
        })
    }
}

/// The number of rows that a file declares, if its columns are within the limits.
fn declared_rows(file: &Path) -> Written<usize> {
    let (reader, length) = (open(file)?, file.metadata()?.len());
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
            if u64::try_from(start)?.saturating_add(u64::try_from(chunk.compressed_size())?)
                > length
            {
                return Err(
                    "a column lies beyond the end of the file; copy or export it again".into(),
                );
            }
        }
    }
    Ok(rows)
}

pub(super) fn read(path: &Path, files: &[PathBuf], options: &ReadOptions) -> Written<Source> {
    let in_shard = |file: &Path, cause: Box<dyn std::error::Error>| {
        if file == path {
            cause
        } else {
            format!("{}: {cause}", text::file_name(file)).into()
        }
    };
    let mut total: usize = 0;
    for file in files {
        total = total.saturating_add(declared_rows(file).map_err(|cause| in_shard(file, cause))?);
    }
    limits::check_rows(total)?;

    let first = open(&files[0])?;
    let about = first.metadata().file_metadata();
    let columns = find_columns(about.schema_descr(), options)?;
    let spool = Arc::new(Mutex::new(tempfile::tempfile()?));
    let mut rows = Rows {
        spool,
        spooled: 0,
        images: Vec::new(),
        labels: Vec::new(),
        groups: Vec::new(),
    };
    for file in files {
        let read = open(file).and_then(|reader| {
            if reader.metadata().file_metadata().schema() != about.schema() {
                return Err("its columns differ from the first shard's; give one file".into());
            }
            (0..reader.num_row_groups())
                .try_for_each(|index| rows.add_group(file, &reader, index, columns))
        });
        read.map_err(|cause| in_shard(file, cause))?;
    }

    let mut notes = Vec::new();
    let label_name = columns
        .label
        .map(|at| about.schema_descr().column(at).name().to_owned());
    notes.extend(
        label_name
            .iter()
            .filter(|name| *name != "label")
            .map(|name| format!("Labels come from the column {name:?}.")),
    );
    let own_names = label_name.and_then(|name| class_names(about.key_value_metadata(), &name));
    let (labels, reordered_from) = read_labels(&rows.labels, own_names, options, &mut notes)?;
    let store = Store::from_files(rows.images, options, &mut notes)?;
    let (schema, metadata) = (
        about.schema_descr().root_schema_ptr(),
        about.key_value_metadata().cloned(),
    );
    let style = Style::Parquet(ParquetStyle {
        schema,
        metadata,
        columns,
        groups: rows.groups,
        reordered_from,
    });
    Ok(Source {
        path: path.into(),
        format: Format::Parquet,
        store,
        labels,
        notes,
        style,
        companions: files.to_vec(),
    })
}

/// The labels, and the file's class order if the user's has replaced it.
fn read_labels(
    texts: &[String],
    own_names: Option<Vec<String>>,
    options: &ReadOptions,
    notes: &mut Vec<String>,
) -> Parsed<(Labels, Option<Vec<String>>)> {
    let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
    if !texts.is_empty() && !options.regression && texts.iter().all(|&text| text == "-1") {
        let problem =
            "every label is -1, which marks a split whose labels are withheld; use another split";
        return Ok((Labels::absent(options, problem.into())?, None));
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
        let name = |text: &&str| names.get(text.parse::<usize>().ok()?).map(String::as_str);
        let named: Option<Vec<&str>> = texts.iter().map(name).collect();
        match named.map(|named| Labels::from_texts(&named, &[], &context, notes)) {
            Some(Ok(labels)) if labels.by_name => return Ok((labels, context.own_names)),
            _ => notes
                .push("The file's class names are not all in --classes, so its indices are used as they are.".into()),
        }
    }
    Ok((Labels::from_numbers(&numbers, &context, notes)?, None))
}
