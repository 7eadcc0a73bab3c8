//! Writes Parquet with the source's own columns, copied leaf by leaf so that any type survives.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use parquet::basic::{Compression, Type as Physical};
use parquet::data_type::{
    BoolType, ByteArray, ByteArrayType, DataType, DoubleType, FixedLenByteArrayType, FloatType,
    Int32Type, Int64Type, Int96, Int96Type,
};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::reader::FileReader;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::SchemaDescriptor;
use serde_json::json;

use super::columns::top_name;
use super::{Columns, FEATURES_KEY, ParquetStyle, Record, each_record, open};
use crate::error::{Fallible, InFile, bail};
use crate::formats::files::write_file;
use crate::job::Job;

/// Small groups let readers fetch a few images without the rest.
const GROUP_ROWS: usize = 500;

fn plain_style(job: &Job) -> Fallible<ParquetStyle> {
    let names = job.class_names();
    let distinct: BTreeSet<&String> = names.iter().collect();
    let feature = if job.is_regression() {
        json!({"_type": "Value", "dtype": "float32"})
    } else if names.is_empty() || distinct.len() < names.len() {
        json!({"_type": "Value", "dtype": "int64"})
    } else {
        json!({"_type": "ClassLabel", "names": names})
    };
    let physical = if job.is_regression() {
        "float"
    } else {
        "int64"
    };
    let image = "optional group image { optional binary bytes; optional binary path (STRING); }";
    let features = json!({"info": {"features": {"image": {"_type": "Image"}, "label": feature}}});
    Ok(ParquetStyle {
        schema: Arc::new(parse_message_type(&format!(
            "message schema {{ {image} optional {physical} label; }}"
        ))?),
        metadata: Some(vec![KeyValue::new(
            FEATURES_KEY.into(),
            features.to_string(),
        )]),
        columns: Columns {
            bytes: 0,
            path: Some(1),
            label: Some(2),
        },
        groups: Vec::new(),
        split_column: None,
        file_rows: Vec::new(),
    })
}

pub(super) fn write(job: &Job, style: Option<&ParquetStyle>, target: &Path) -> Fallible {
    let plain = plain_style(job)?;
    let style = style.unwrap_or(&plain);
    let schema = SchemaDescriptor::new(Arc::clone(&style.schema));
    let images = schema.column(style.columns.bytes).path().clone();
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_key_value_metadata(style.metadata.clone())
        .set_column_dictionary_enabled(images.clone(), false)
        .set_column_statistics_enabled(images, EnabledStatistics::None);
    write_file(target, |out| {
        let mut file = SerializedFileWriter::new(
            out,
            Arc::clone(&style.schema),
            Arc::new(properties.build()),
        )?;
        for start in (0..job.len()).step_by(GROUP_ROWS) {
            let mut group = file.next_row_group()?;
            for leaf in 0..schema.num_columns() {
                let mut out = group
                    .next_column()?
                    .ok_or("the schema has fewer columns than expected")?;
                let indices = start..job.len().min(start + GROUP_ROWS);
                let chunk = Chunk {
                    job,
                    style,
                    schema: &schema,
                    leaf,
                    indices,
                };
                chunk.write(&mut out)?;
                out.close()?;
            }
            group.close()?;
        }
        file.close()?;
        Ok(())
    })
}

/// One leaf column of one row group to write.
struct Chunk<'a> {
    job: &'a Job<'a>,
    style: &'a ParquetStyle,
    schema: &'a SchemaDescriptor,
    leaf: usize,
    indices: Range<usize>,
}

impl Chunk<'_> {
    fn write(&self, out: &mut SerializedColumnWriter) -> Fallible {
        let column = self.schema.column(self.leaf);
        match column.physical_type() {
            Physical::BOOLEAN => self.fill::<BoolType>(out, false, |index| {
                Ok(self.integer(index)?.map(|number| number != 0))
            }),
            Physical::INT32 => self.fill::<Int32Type>(out, 0, |index| {
                Ok(self.integer(index)?.map(i32::try_from).transpose()?)
            }),
            Physical::INT64 => self.fill::<Int64Type>(out, 0, |index| self.integer(index)),
            Physical::INT96 => self.fill::<Int96Type>(out, Int96::new(), |_| Ok(None)),
            Physical::FLOAT => self.fill::<FloatType>(out, 0.0, |index| {
                Ok(self.number(index)?.map(|number| number as f32))
            }),
            Physical::DOUBLE => self.fill::<DoubleType>(out, 0.0, |index| self.number(index)),
            Physical::BYTE_ARRAY => {
                self.fill::<ByteArrayType>(out, Vec::new().into(), |index| self.bytes(index))
            }
            Physical::FIXED_LEN_BYTE_ARRAY => {
                let blank = ByteArray::from(vec![0; usize::try_from(column.type_length())?]);
                self.fill::<FixedLenByteArrayType>(out, blank.into(), |_| Ok(None))
            }
        }
    }

    fn holds_images(&self) -> bool {
        self.leaf == self.style.columns.bytes
    }

    fn holds_labels(&self) -> bool {
        Some(self.leaf) == self.style.columns.label
    }

    /// The value for image `index` in a column of byte strings, if there is one.
    fn bytes(&self, index: usize) -> Fallible<Option<ByteArray>> {
        if self.holds_images() {
            Ok(Some(self.job.encoded(index)?.into()))
        } else if self.holds_labels() {
            Ok(Some(self.job.spell(index)?.as_str().into()))
        } else {
            Ok(None)
        }
    }

    /// The same in a column of integers.
    fn integer(&self, index: usize) -> Fallible<Option<i64>> {
        let Some(number) = self.number(index)? else {
            return Ok(None);
        };
        if number.fract() != 0.0 {
            bail!("{number} does not fit a column of integers");
        }
        Ok(Some(number as i64))
    }

    /// The same in a column of floats.
    fn number(&self, index: usize) -> Fallible<Option<f64>> {
        if !self.holds_labels() {
            return Ok(None);
        }
        let label = self.job.label(index);
        if !self.job.is_own_format() {
            return Ok(Some(label.value()));
        }
        self.job.source.labels.number(label).map(Some)
    }

    /// The row of the source's files that image `index` has its value from, if any.
    fn file_row(&self, index: usize) -> Option<usize> {
        let row = match self.style.split_column == Some(self.leaf) {
            true => self.job.row_for_split(index),
            false => self.job.row(index)?,
        };
        self.style.file_rows.get(row).copied()
    }

    /// Copies what the source has. Other rows get `fresh`, or else null, or `blank` where null is
    /// not allowed.
    fn fill<T: DataType>(
        &self,
        out: &mut SerializedColumnWriter,
        blank: T::T,
        fresh: impl Fn(usize) -> Fallible<Option<T::T>>,
    ) -> Fallible {
        let column = self.schema.column(self.leaf);
        let present_level = column.max_def_level();
        let repeats = column.max_rep_level() > 0;
        let originals = if self.holds_images() {
            HashMap::new()
        } else {
            self.originals::<T>()?
        };
        // The image's own group is there even where its other fields are null.
        let images = self.schema.column(self.style.columns.bytes);
        let is_image_field = top_name(&column) == top_name(&images);
        let null_level =
            i16::from(is_image_field && self.schema.get_column_root(self.leaf).is_optional());
        let allows_null = null_level != present_level;
        for index in self.indices.clone() {
            let record = match self.file_row(index).and_then(|row| originals.get(&row)) {
                Some(record) => record.clone(),
                None => match fresh(index)? {
                    Some(value) => single_record(Some(value), present_level),
                    None if allows_null => single_record(None, null_level),
                    None => single_record(Some(blank.clone()), present_level),
                },
            };
            let definitions = (present_level > 0).then_some(&record.definitions[..]);
            let repetitions = repeats.then_some(&record.repetitions[..]);
            out.typed::<T>()
                .write_batch(&record.values, definitions, repetitions)?;
        }
        Ok(())
    }

    /// The source's records for this chunk, by row.
    fn originals<T: DataType>(&self) -> Fallible<HashMap<usize, Record<T::T>>> {
        let groups = &self.style.groups;
        let rows: BTreeSet<usize> = self
            .indices
            .clone()
            .filter_map(|index| self.file_row(index))
            .collect();
        // A row lies in the last group that starts at or before it.
        let needed: BTreeSet<usize> = rows
            .iter()
            .filter_map(|&row| {
                groups
                    .partition_point(|group| group.first_row <= row)
                    .checked_sub(1)
            })
            .collect();
        let mut records = HashMap::new();
        for at in needed {
            let group = &groups[at];
            let reader = open(&group.file).in_file(&group.file)?;
            if reader.metadata().file_metadata().schema() != &*self.style.schema
                || group.index >= reader.num_row_groups()
            {
                bail!("{} has changed since it was opened", group.file.display());
            }
            let mut row = group.first_row;
            each_record::<T>(&reader, group.index, self.leaf, |record| {
                if rows.contains(&row) {
                    records.insert(row, record);
                }
                row += 1;
                Ok(())
            })?;
        }
        Ok(records)
    }
}

/// A record with one value or none, at Parquet's definition `level`.
fn single_record<V>(value: Option<V>, level: i16) -> Record<V> {
    Record {
        values: Vec::from_iter(value),
        definitions: vec![level],
        repetitions: vec![0],
    }
}
