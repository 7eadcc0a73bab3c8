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

use super::{Columns, FEATURES_KEY, ParquetStyle, Record, each_record, open};
use crate::dataset::Style;
use crate::error::InFile;
use crate::writing::{Job, Written, write_file};

/// Small groups let readers fetch a few images without the rest.
const GROUP_ROWS: usize = 500;

fn plain_style(job: &Job) -> Written<ParquetStyle> {
    let (physical, feature) = match job.set.class_names() {
        _ if job.is_regression() => ("float", json!({"_type": "Value", "dtype": "float32"})),
        names if names.is_empty() || names.iter().collect::<BTreeSet<_>>().len() < names.len() => {
            ("int64", json!({"_type": "Value", "dtype": "int64"}))
        }
        names => ("int64", json!({"_type": "ClassLabel", "names": names})),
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
        reordered_from: None,
    })
}

pub(super) fn write(job: &Job, target: &Path) -> Written {
    let plain = plain_style(job)?;
    let style = if let Style::Parquet(style) = job.style() {
        style
    } else {
        &plain
    };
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
                Chunk {
                    job,
                    style,
                    schema: &schema,
                    leaf,
                    indices,
                }
                .write(&mut out)?;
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
    fn write(&self, out: &mut SerializedColumnWriter) -> Written {
        let column = self.schema.column(self.leaf);
        let is_label = Some(self.leaf) == self.style.columns.label;
        let number = |index| is_label.then(|| self.label_number(index)).transpose();
        let whole = |index| match number(index)? {
            Some(number) if number.fract() != 0.0 => {
                Err(format!("{number} does not fit a column of integers").into())
            }
            number => Written::Ok(number.map(|number| number as i64)),
        };
        match column.physical_type() {
            Physical::BOOLEAN => {
                self.fill::<BoolType>(out, false, |at| Ok(whole(at)?.map(|number| number != 0)))
            }
            Physical::INT32 => self.fill::<Int32Type>(out, 0, |at| {
                Ok(whole(at)?.map(i32::try_from).transpose()?)
            }),
            Physical::INT64 => self.fill::<Int64Type>(out, 0, whole),
            Physical::INT96 => self.fill::<Int96Type>(out, Int96::new(), |_| Ok(None)),
            Physical::FLOAT => {
                self.fill::<FloatType>(out, 0.0, |at| Ok(number(at)?.map(|number| number as f32)))
            }
            Physical::DOUBLE => self.fill::<DoubleType>(out, 0.0, number),
            Physical::BYTE_ARRAY => {
                self.fill::<ByteArrayType>(out, Vec::new().into(), |at| match self.leaf {
                    leaf if leaf == self.style.columns.bytes => {
                        Ok(Some(self.job.encoded(at)?.into()))
                    }
                    _ if is_label => Ok(Some(self.job.spell(at)?.as_str().into())),
                    _ => Ok(None),
                })
            }
            Physical::FIXED_LEN_BYTE_ARRAY => {
                let blank = ByteArray::from(vec![0; usize::try_from(column.type_length())?]);
                self.fill::<FixedLenByteArrayType>(out, blank.into(), |_| Ok(None))
            }
        }
    }

    fn label_number(&self, index: usize) -> Written<f64> {
        let label = self.job.label(index);
        match &self.style.reordered_from {
            Some(names) => {
                let name = self.job.spell(index)?;
                let position = names.iter().position(|known| *known == name);
                Ok(position.ok_or_else(|| format!("the file has no class named {name:?}"))? as f64)
            }
            None if self.style.groups.is_empty() => Ok(label.value()),
            None => Ok(self.job.set.source.labels.number(label)?),
        }
    }

    /// Copies what the source has. Other rows get `fresh`, or else null, or `blank` where null is not allowed.
    fn fill<T: DataType>(
        &self,
        out: &mut SerializedColumnWriter,
        blank: T::T,
        fresh: impl Fn(usize) -> Written<Option<T::T>>,
    ) -> Written {
        let column = self.schema.column(self.leaf);
        let (deepest, repeats) = (column.max_def_level(), column.max_rep_level() > 0);
        let originals = if self.leaf == self.style.columns.bytes {
            HashMap::new()
        } else {
            self.originals::<T>()?
        };
        // The image's own group is there even where its other fields are null.
        let is_image_field = column.path().parts()[0]
            == self.schema.column(self.style.columns.bytes).path().parts()[0];
        let null =
            i16::from(is_image_field && self.schema.get_column_root(self.leaf).is_optional());
        for index in self.indices.clone() {
            let record = match self.job.row(index).and_then(|row| originals.get(&row)) {
                Some(record) => record.clone(),
                None => {
                    let value = fresh(index)?.or_else(|| (null == deepest).then(|| blank.clone()));
                    let definitions = vec![if value.is_some() { deepest } else { null }];
                    Record {
                        values: value.into_iter().collect(),
                        definitions,
                        repetitions: vec![0],
                    }
                }
            };
            let definitions = (deepest > 0).then_some(&record.definitions[..]);
            out.typed::<T>().write_batch(
                &record.values,
                definitions,
                repeats.then_some(&record.repetitions[..]),
            )?;
        }
        Ok(())
    }

    /// The source's records for this chunk, by row.
    fn originals<T: DataType>(&self) -> Written<HashMap<usize, Record<T::T>>> {
        let groups = &self.style.groups;
        let rows: BTreeSet<usize> = self
            .indices
            .clone()
            .filter_map(|index| self.job.row(index))
            .collect();
        let group_of = |&row: &usize| {
            groups
                .partition_point(|group| group.first_row <= row)
                .checked_sub(1)
        };
        let mut records = HashMap::new();
        for group in rows
            .iter()
            .filter_map(group_of)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .map(|at| &groups[at])
        {
            let reader = open(&group.file).in_file(&group.file)?;
            if reader.metadata().file_metadata().schema() != &*self.style.schema
                || group.index >= reader.num_row_groups()
            {
                return Err(
                    format!("{} has changed since it was opened", group.file.display()).into(),
                );
            }
            let mut row = group.first_row;
            each_record::<T>(&reader, group.index, self.leaf, |record| {
                records.extend(rows.contains(&row).then_some((row, record)));
                row += 1;
                Ok(())
            })?;
        }
        Ok(records)
    }
}
