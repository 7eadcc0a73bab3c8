//! CIFAR's binary batches: one or two label bytes, then a red, a green and a blue plane of 32 x 32.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;

use super::files::write_file;
use crate::array::{Array, ArrayImages, Element, Layout, to_planes};
use crate::error::{Fallible, bail};
use crate::job::Job;
use crate::labels::{Context, Labels, names_beside};
use crate::raster::describe_size;
use crate::source::Source;
use crate::{Format, Label, ReadOptions, limits};

const SIZE: [usize; 3] = [32, 32, 3];
const PIXEL_BYTES: usize = 32 * 32 * 3;

/// What a record has before its pixels.
#[derive(Clone, Copy)]
struct RecordLabel {
    /// Only CIFAR-100 has one.
    superclass: Option<u8>,
    class: u8,
}

/// The label of each record.
pub(crate) struct CifarStyle(Vec<RecordLabel>);

#[derive(Clone, Copy, PartialEq)]
enum Variant {
    Cifar10,
    Cifar100,
}

impl Variant {
    const ALL: [Self; 2] = [Self::Cifar10, Self::Cifar100];

    fn label_bytes(self) -> usize {
        match self {
            Self::Cifar10 => 1,
            Self::Cifar100 => 2,
        }
    }

    fn record_bytes(self) -> usize {
        self.label_bytes() + PIXEL_BYTES
    }

    fn fits(self, bytes: u64) -> bool {
        bytes.is_multiple_of(self.record_bytes() as u64)
    }

    fn names_file(self) -> &'static str {
        match self {
            Self::Cifar10 => "batches.meta.txt",
            Self::Cifar100 => "fine_label_names.txt",
        }
    }

    fn labels(self, batch: &[u8]) -> impl Iterator<Item = RecordLabel> {
        batch
            .chunks_exact(self.record_bytes())
            .map(move |record| match self {
                Self::Cifar10 => RecordLabel {
                    superclass: None,
                    class: record[0],
                },
                Self::Cifar100 => RecordLabel {
                    superclass: Some(record[0]),
                    class: record[1],
                },
            })
    }
}

/// Whether a file of `bytes` holds whole records.
pub(super) fn fits(bytes: u64) -> bool {
    Variant::ALL.iter().any(|variant| variant.fits(bytes))
}

pub(super) fn read(path: &Path, options: &ReadOptions) -> Fallible<(Source, CifarStyle)> {
    let batch = limits::read_file(path, limits::ARRAY_BYTES)?;
    // Where both variants fit, the wrong one takes pixels for labels, which run higher.
    let variant = Variant::ALL
        .into_iter()
        .filter(|variant| variant.fits(batch.len() as u64))
        .min_by_key(|variant| variant.labels(&batch).map(|label| label.class).max());
    let Some(variant) = variant else {
        bail!(
            "{} bytes are not whole CIFAR records of 3073 or 3074 bytes; copy the file again",
            batch.len()
        );
    };

    let mut notes = Vec::new();
    let names_file = path.with_file_name(variant.names_file());
    let context = Context {
        options,
        // A batch that is written has no such file, so its indices must be the model's.
        own_names: names_beside(&names_file, options, &mut notes)?
            .filter(|_| !options.names_classes()),
        place: &|row| format!("row {row}"),
    };
    let record_labels: Vec<RecordLabel> = variant.labels(&batch).collect();
    let numbers: Vec<f64> = record_labels
        .iter()
        .map(|label| label.class.into())
        .collect();
    let labels = Labels::from_numbers(&numbers, &context, &mut notes)?;
    if variant == Variant::Cifar100 {
        notes.push("Records have two labels, as in CIFAR-100; the fine one is used.".into());
    }

    limits::check_memory(batch.len() as u64)?;
    let planes: Vec<&[u8]> = batch
        .chunks_exact(variant.record_bytes())
        .map(|record| &record[variant.label_bytes()..])
        .collect();
    let array = Array::new(
        Element::U8,
        vec![planes.len(), PIXEL_BYTES],
        planes.concat(),
    );
    let (store, _) = ArrayImages::read_as(array, Layout::planar(SIZE), options, &mut notes)?;
    let source = Source {
        encoding: options.encoding,
        path: path.into(),
        format: Format::Cifar,
        store,
        labels,
        notes,
        companions: vec![names_file],
        is_split: false,
    };
    Ok((source, CifarStyle(record_labels)))
}

pub(super) fn write(job: &Job, style: Option<&CifarStyle>, target: &Path) -> Fallible {
    let size = job.common_size()?;
    if size != SIZE {
        bail!(
            "CIFAR files hold images of {}, and these are {}; use another format",
            describe_size(SIZE),
            describe_size(size)
        );
    }
    let originals: &[RecordLabel] = style.map_or(&[], |style| &style.0);
    let superclasses: HashMap<u8, u8> = originals
        .iter()
        .filter_map(|label| Some((label.class, label.superclass?)))
        .collect();
    write_file(target, |out| {
        for index in 0..job.len() {
            let label = match job.row(index).and_then(|row| originals.get(row)) {
                Some(&label) => label,
                None => new_label(job, job.label(index), &superclasses)?,
            };
            out.write_all(label.superclass.as_slice())?;
            out.write_all(&[label.class])?;
            out.write_all(&to_planes(&job.image(index)?.with_channels(3).pixels))?;
        }
        Ok(())
    })
}

/// `superclasses` has that of each class in the source. It is empty unless that is CIFAR-100.
fn new_label(job: &Job, label: &Label, superclasses: &HashMap<u8, u8>) -> Fallible<RecordLabel> {
    let number = if job.is_own_format() {
        job.source.labels.number(label)?
    } else {
        label.value()
    };
    let mut bytes = Vec::new();
    Element::U8.push_number(number, &mut bytes)?;
    let class = bytes[0];
    let superclass = superclasses.get(&class).copied();
    if superclass.is_none() && !superclasses.is_empty() {
        bail!("the set has no image of class {label}, so its superclass is unknown");
    }
    Ok(RecordLabel { superclass, class })
}
