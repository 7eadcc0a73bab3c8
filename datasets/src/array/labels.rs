//! An array as labels: numbers, names or one-hot rows.

use super::{Array, Element};
use crate::ReadOptions;
use crate::error::{Fallible, bail};
use crate::job::Job;
use crate::labels::{Context, Labels};

/// How an array held its labels.
pub(crate) struct ArrayLabels {
    original: Array,
    /// The length of a one-hot row, or 1.
    width: usize,
}

impl ArrayLabels {
    pub fn read(
        array: Array,
        images: usize,
        own_names: Option<Vec<String>>,
        options: &ReadOptions,
        notes: &mut Vec<String>,
    ) -> Fallible<(Labels, Self)> {
        let may_be_one_hot = !array.element.is_text() && !options.regression;
        let width = match array.shape[..] {
            [rows] | [rows, 1] if rows == images => 1,
            [rows, width @ (2..)] if rows == images && may_be_one_hot => width,
            _ => bail!(
                "labels of shape {:?} do not fit {images} images; give one label, or one one-hot \
                 row, for each",
                array.shape
            ),
        };
        let context = Context {
            options,
            own_names,
            place: &|row| format!("row {row}"),
        };
        let labels = if array.element.is_text() {
            let texts = array.texts();
            let is_garbled = |text: &String| text.contains(char::REPLACEMENT_CHARACTER);
            if let Some(row) = texts.iter().position(is_garbled)
                && !options.is_of_older_run
            {
                bail!("row {row}: the label is not UTF-8 text; save the labels as str, not bytes");
            }
            let texts: Vec<&str> = texts.iter().map(|text| text.trim()).collect();
            Labels::from_texts(&texts, &[], &context, notes)?
        } else if width == 1 {
            Labels::from_numbers(&array.numbers().collect::<Vec<_>>(), &context, notes)?
        } else {
            let classes = (0..images)
                .map(|row| hot_position(&array, row))
                .collect::<Fallible<Vec<_>>>()?;
            Labels::from_numbers(&classes, &context, notes)?
        };
        let style = Self {
            original: array,
            width,
        };
        Ok((labels, style))
    }

    pub fn build(&self, job: &Job) -> Fallible<Array> {
        let element = self.original.element;
        if element.is_text() {
            return self.build_texts(job);
        }
        let mut data = self.original.gather(job.rows);
        for &(_, label) in job.new {
            let number = job.source.labels.number(label)?;
            if self.width == 1 {
                element.push_number(number, &mut data)?;
                continue;
            }
            if number >= self.width as f64 {
                bail!("class {label} is beyond one-hot rows of {}", self.width);
            }
            for class in 0..self.width {
                element.push_number(f64::from(class as f64 == number), &mut data)?;
            }
        }
        Ok(self.original.with_rows(job.len(), data))
    }

    fn build_texts(&self, job: &Job) -> Fallible<Array> {
        let element = self.original.element;
        let mut texts: Vec<String> = job
            .rows
            .iter()
            .map(|&row| element.text(self.original.row(row)))
            .collect();
        for &(_, label) in job.new {
            texts.push(job.source.labels.spell(label)?);
        }
        let texts = Array::of_texts(&texts, element);
        Ok(Array {
            element: texts.element,
            ..self.original.with_rows(job.len(), texts.data)
        })
    }

    /// One class index or target for each image.
    pub fn build_plain(job: &Job, element: Element) -> Fallible<Array> {
        let mut data = Vec::new();
        for label in job.labels() {
            element.push_number(label.value(), &mut data)?;
        }
        Ok(Array::new(element, vec![job.len()], data))
    }
}

/// The class that a one-hot row stands for.
fn hot_position(array: &Array, row: usize) -> Fallible<f64> {
    let values = array
        .row(row)
        .chunks_exact(array.element.size)
        .map(|bytes| array.element.number(bytes));
    let mut nonzero = values.enumerate().filter(|&(_, value)| value != 0.0);
    match (nonzero.next(), nonzero.next()) {
        (Some((class, 1.0)), None) => Ok(class as f64),
        _ => bail!(
            "row {row} of the labels is not one-hot (one 1, the rest 0); give each image one class"
        ),
    }
}
