//! CIFAR's binary batches: one or two label bytes, then a red, a green and a blue plane of 32 x 32.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;

use crate::array::{Array, ArrayImages, Element};
use crate::dataset::{Source, Style};
use crate::error::{InFile, Parsed, Result};
use crate::labels::{Context, Labels, names_beside};
use crate::raster::describe_size;
use crate::writing::{Job, Written, write_file};
use crate::{Format, ReadOptions, limits};

const SIZE: [usize; 3] = [32, 32, 3];
const PIXEL_BYTES: usize = 32 * 32 * 3;

/// Each record's label bytes: the class, or CIFAR-100's superclass and class.
pub(crate) struct CifarStyle(Vec<Vec<u8>>);

pub(super) fn fits(bytes: u64) -> bool {
    [1, 2]
        .iter()
        .any(|lead| bytes.is_multiple_of(lead + PIXEL_BYTES as u64))
}

pub(super) fn read(path: &Path, options: &ReadOptions) -> Result<Source> {
    read_batch(path, options).in_file(path)
}

fn read_batch(path: &Path, options: &ReadOptions) -> Parsed<Source> {
    let bytes = limits::read_file(path, limits::ARRAY_BYTES)?;
    let highest = |lead: usize| {
        bytes
            .chunks_exact(lead + PIXEL_BYTES)
            .map(|record| record[lead - 1])
            .max()
    };
    // Where both lengths fit, the wrong one takes pixels for labels, which run higher.
    let fitting = [1, 2]
        .into_iter()
        .filter(|lead| bytes.len() % (lead + PIXEL_BYTES) == 0);
    let lead = fitting.min_by_key(|&lead| highest(lead)).ok_or_else(|| {
        format!(
            "{} bytes are not whole CIFAR records of 3073 or 3074 bytes; copy the file again",
            bytes.len()
        )
    })?;
    let records = || bytes.chunks_exact(lead + PIXEL_BYTES);

    let mut notes = Vec::new();
    let names = path.with_file_name(if lead == 1 {
        "batches.meta.txt"
    } else {
        "fine_label_names.txt"
    });
    let own_names = names_beside(std::slice::from_ref(&names), options, &mut notes)?;
    let numbers: Vec<f64> = records().map(|record| record[lead - 1].into()).collect();
    let context = Context {
        options,
        own_names,
        place: &|row| format!("row {row}"),
    };
    let labels = Labels::from_numbers(&numbers, &context, &mut notes)?;
    if lead == 2 {
        notes.push("Records have two labels, as in CIFAR-100; the fine one is used.".into());
    }
    limits::check_memory(bytes.len() as u64)?;
    let data = records()
        .map(|record| &record[lead..])
        .collect::<Vec<_>>()
        .concat();
    let array = Array {
        element: Element::U8,
        shape: vec![numbers.len(), PIXEL_BYTES],
        data,
        fortran: false,
    };
    let (store, _) = ArrayImages::read_as(array, SIZE, true, options, &mut notes)?;
    let style = Style::Cifar(CifarStyle(
        records().map(|record| record[..lead].to_vec()).collect(),
    ));
    Ok(Source {
        path: path.into(),
        format: Format::Cifar,
        store,
        labels,
        notes,
        style,
        companions: vec![names],
    })
}

pub(super) fn write(job: &Job, target: &Path) -> Written {
    let size = job.common_size()?;
    if size != SIZE {
        let (needed, found) = (describe_size(SIZE), describe_size(size));
        return Err(format!(
            "CIFAR files hold images of {needed}, and these are {found}; use another format"
        )
        .into());
    }
    let leads = if let Style::Cifar(CifarStyle(leads)) = job.style() {
        &leads[..]
    } else {
        &[]
    };
    let by_class: HashMap<u8, &Vec<u8>> = leads
        .iter()
        .filter_map(|lead| Some((*lead.last()?, lead)))
        .collect();
    let lead = |index: usize| -> Parsed<Vec<u8>> {
        if let Some(lead) = job.row(index).and_then(|row| leads.get(row)) {
            return Ok(lead.clone());
        }
        let label = job.label(index);
        let mut class = Vec::new();
        let number = if leads.is_empty() {
            label.value()
        } else {
            job.set.source.labels.number(label)?
        };
        Element::U8.push_number(number, &mut class)?;
        match by_class.get(&class[0]) {
            Some(&lead) => Ok(lead.clone()),
            None if leads.first().is_none_or(|lead| lead.len() == 1) => Ok(class),
            None => Err(format!(
                "the set has no image of class {label}, so its superclass is unknown"
            )),
        }
    };
    write_file(target, |out| {
        for index in 0..job.len() {
            out.write_all(&lead(index)?)?;
            out.write_all(&crate::array::reverse_axes(
                &job.image(index)?.with_channels(3).pixels,
                &[32 * 32, 3],
                1,
            ))?;
        }
        Ok(())
    })
}
