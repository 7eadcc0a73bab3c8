//! A Hugging Face image folder: image files beside metadata.csv or metadata.jsonl.

use std::path::Path;

use super::{csv_list, json_list};
use crate::dataset::{Source, Style};
use crate::error::Result;
use crate::writing::{Job, Written};
use crate::{Format, ReadOptions, text};

pub(super) const METADATA: [&str; 2] = ["metadata.csv", "metadata.jsonl"];

/// `path` is the metadata file.
pub(super) fn read(path: &Path, options: &ReadOptions) -> Result<Source> {
    let source = if text::extension(path) == "csv" {
        csv_list::read(path, options)
    } else {
        json_list::read(path, options)
    }?;
    Ok(if source.format == Format::PixelCsv {
        source
    } else {
        Source {
            format: Format::ImageFolder,
            ..source
        }
    })
}

pub(super) fn write(job: &Job, target: &Path) -> Written {
    match job.style() {
        Style::Json(_) => json_list::write(job, &target.join(METADATA[1])),
        _ => csv_list::write(job, &target.join(METADATA[0])),
    }
}
