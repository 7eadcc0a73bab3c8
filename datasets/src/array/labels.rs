//! An array as labels: numbers, names or one-hot rows.

use super::{Array, Element};
use crate::error::Parsed;
use crate::labels::{Context, Labels};
use crate::writing::Job;
use crate::{Label, ReadOptions};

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
    ) -> Parsed<(Labels, Self)> {
        let width = match array.shape[..] {
            [rows] if rows == images => 1,
            [rows, 1] if rows == images => 1,
            [rows, width @ (2..)]
                if rows == images && !array.element.is_text() && !options.regression =>
            {
                width
            }
            _ => {
                return Err(format!(
                    "labels of shape {:?} do not fit {images} images; give one label, or one one-hot row, for each",
                    array.shape
                ));
            }
        };
        let context = Context {
            options,
            own_names,
            place: &|row| format!("row {row}"),
        };
        let labels = if array.element.is_text() {
            Labels::from_texts(
                &array
                    .texts()
                    .iter()
                    .map(|text| text.trim())
                    .collect::<Vec<_>>(),
                &[],
                &context,
                notes,
            )?
        } else if width == 1 {
            Labels::from_numbers(&array.numbers().collect::<Vec<_>>(), &context, notes)?
        } else {
            let classes = (0..images)
                .map(|row| hot_position(&array, row))
                .collect::<Parsed<Vec<_>>>()?;
            Labels::from_numbers(&classes, &context, notes)?
        };
        Ok((
            labels,
            Self {
                original: array,
                width,
            },
        ))
    }

    pub fn build(&self, job: &Job, labels: &Labels) -> Parsed<Array> {
        let element = self.original.element;
        if element.is_text() {
            let text = |index| match job.row(index) {
                Some(row) => Ok(element.text(self.original.row(row))),
                None => labels.spell(job.label(index)),
            };
            let texts = Array::of_texts(
                &(0..job.len()).map(text).collect::<Parsed<Vec<_>>>()?,
                element,
            );
            return Ok(Array {
                element: texts.element,
                ..self.original.with_rows(job.len(), texts.data)
            });
        }
        let mut data: Vec<u8> = job
            .set
            .rows
            .iter()
            .flat_map(|&row| self.original.row(row))
            .copied()
            .collect();
        for &(_, label) in job.new {
            let number = labels.number(label)?;
            match self.width {
                1 => element.push_number(number, &mut data)?,
                width if number >= width as f64 => {
                    return Err(format!("class {label} is beyond one-hot rows of {width}"));
                }
                width => (0..width).try_for_each(|at| {
                    element.push_number(f64::from(at as f64 == number), &mut data)
                })?,
            }
        }
        Ok(self.original.with_rows(job.len(), data))
    }

    pub fn build_plain(job: &Job, element: Element) -> Parsed<Array> {
        let mut data = Vec::new();
        job.labels()
            .map(Label::value)
            .try_for_each(|value| element.push_number(value, &mut data))?;
        Ok(Array {
            element,
            shape: vec![job.len()],
            data,
            fortran: false,
        })
    }
}

fn hot_position(array: &Array, row: usize) -> Parsed<f64> {
    let values = array
        .row(row)
        .chunks_exact(array.element.size)
        .map(|bytes| array.element.number(bytes));
    let mut set = values.enumerate().filter(|&(_, value)| value != 0.0);
    match (set.next(), set.next()) {
        (Some((class, 1.0)), None) => Ok(class as f64),
        _ => Err(format!(
            "row {row} of the labels is not one-hot (one 1, the rest 0); give each image one class"
        )),
    }
}
