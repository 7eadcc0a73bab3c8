//! An array as labels: numbers, names, or rows with a 1 for each class that the image shows.

use super::{Array, Element};
use crate::error::{Fallible, bail};
use crate::job::Job;
use crate::labels::{Context, Labels, are_tags};
use crate::{Encoding, Label, LabelKind, ReadOptions};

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
        let may_be_one_hot = !array.element.is_text() && !options.is_regression();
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
                && options.encoding != Encoding::GUESSED
            {
                bail!("row {row}: the label is not UTF-8 text; save the labels as str, not bytes");
            }
            let texts: Vec<&str> = texts.iter().map(|text| text.trim()).collect();
            Labels::from_texts(&texts, &[], &context, notes)?
        } else if width == 1 {
            Labels::from_numbers(&array.numbers().collect::<Vec<_>>(), &context, notes)?
        } else {
            from_marks(&array, &context, notes)?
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
        let labels = &job.source.labels;
        for (_, label) in job.new {
            if self.width == 1 {
                element.push_number(labels.number(label)?, &mut data)?;
                continue;
            }
            let classes = label.classes().iter();
            let columns = classes.map(|&class| Ok(labels.number(&Label::Class(class))? as usize));
            push_marks(
                &columns.collect::<Fallible<Vec<_>>>()?,
                self.width,
                element,
                &mut data,
            )?;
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
        for (_, label) in job.new {
            texts.push(job.source.labels.spell(label)?);
        }
        let texts = Array::of_texts(&texts, element);
        Ok(Array {
            element: texts.element,
            ..self.original.with_rows(job.len(), texts.data)
        })
    }

    /// One class index or target for each image, or a row of marks for its tags.
    pub fn build_plain(job: &Job, element: Element) -> Fallible<Array> {
        let mut data = Vec::new();
        if job.label(0).kind() == LabelKind::Tags {
            let ends = job.labels().flat_map(Label::classes).map(|class| class + 1);
            let width = ends.fold(job.class_names().len().max(2), usize::max);
            for label in job.labels() {
                push_marks(label.classes(), width, Element::U8, &mut data)?;
            }
            return Ok(Array::new(Element::U8, vec![job.len(), width], data));
        }
        for label in job.labels() {
            element.push_number(label.value(), &mut data)?;
        }
        Ok(Array::new(element, vec![job.len()], data))
    }
}

fn push_marks(columns: &[usize], width: usize, element: Element, data: &mut Vec<u8>) -> Fallible {
    if let Some(column) = columns.iter().find(|&&column| column >= width) {
        bail!("class {column} is beyond one-hot rows of {width}");
    }
    let mut marks = (0..width).map(|column| f64::from(columns.contains(&column)));
    marks.try_for_each(|mark| element.push_number(mark, data))
}

/// Reads rows that have a 1 for each of their classes.
fn from_marks(array: &Array, context: &Context, notes: &mut Vec<String>) -> Fallible<Labels> {
    let not_one_hot = |row| {
        format!(
            "row {row} of the labels is not one-hot (one 1, the rest 0); give each image one \
             class or, for several, only 0 and 1 with --task multilabel"
        )
    };
    let mut counts = vec![0; array.shape[0]];
    let (mut rows, mut classes) = (Vec::new(), Vec::new());
    for (at, mark) in array.numbers().enumerate().filter(|&(_, mark)| mark != 0.0) {
        let row = at / array.shape[1];
        if mark != 1.0 {
            return Err(not_one_hot(row).into());
        }
        counts[row] += 1;
        rows.push(row);
        classes.push((at % array.shape[1]) as f64);
    }
    let has_tags = are_tags(context.options, counts.iter().copied());
    if let Some(row) = counts.iter().position(|&count| count != 1 && !has_tags) {
        return Err(not_one_hot(row).into());
    }
    let of_marks = Context {
        own_names: context.own_names.clone(),
        place: &|mark| (context.place)(rows[mark]),
        ..*context
    };
    let mut labels = Labels::from_numbers(&classes, &of_marks, notes)?;
    if has_tags {
        labels.gather(&rows, counts.len());
    }
    Ok(labels)
}
