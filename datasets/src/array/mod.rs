//! N-dimensional arrays as NumPy and IDX files hold them, and their meaning as images and labels.

mod element;
mod images;
mod labels;
mod scale;

use std::io::Read;

pub(crate) use element::{Element, Kind};
pub(crate) use images::ArrayImages;
pub(crate) use labels::ArrayLabels;
pub(crate) use scale::Scale;

use crate::dataset::Source;
use crate::error::Parsed;
use crate::limits;
use crate::writing::{Job, Written};

/// Memory for a whole array is only asked for once this much of it has arrived, since a damaged header can claim any size.
const TRIAL_BYTES: u64 = 1 << 20;

/// Values in row-major order, still in the file's own type.
#[derive(Clone)]
pub(crate) struct Array {
    pub element: Element,
    pub shape: Vec<usize>,
    pub data: Vec<u8>,
    /// The file has them in column-major order.
    pub fortran: bool,
}

impl Array {
    /// Reads the values that a header promised, which must be all that is left.
    pub fn read(
        mut input: impl Read,
        element: Element,
        shape: Vec<usize>,
        fortran: bool,
    ) -> Parsed<Self> {
        // Empty axes count as 1 here, so that no product of sides can overflow later.
        let bound = shape.iter().fold(element.size as u64, |bytes, &side| {
            bytes.saturating_mul(side.max(1) as u64)
        });
        limits::check_bytes(bound, limits::ARRAY_BYTES)
            .map_err(|cause| format!("an array of shape {shape:?}: {cause}"))?;
        let expected = if shape.contains(&0) { 0 } else { bound };
        limits::check_image_count(shape.first().copied().unwrap_or(0))?;
        let mut data = Vec::new();
        let mut read_up_to = |bytes: u64, data: &mut Vec<u8>| {
            let read = input
                .by_ref()
                .take(bytes - data.len() as u64)
                .read_to_end(data);
            read.map_err(|error| {
                format!("the data cannot be read ({error}); copy or export the file again")
            })
        };
        read_up_to(TRIAL_BYTES.min(expected + 1), &mut data)?;
        if data.len() as u64 == TRIAL_BYTES && expected >= TRIAL_BYTES {
            // Reordering or converting the values takes a second copy.
            let copies = if fortran || element != Element::U8 {
                2
            } else {
                1
            };
            limits::check_memory(copies * expected)?;
            data.try_reserve_exact((expected + 1 - TRIAL_BYTES) as usize)
                .map_err(|error| error.to_string())?;
            read_up_to(expected + 1, &mut data)?;
        }
        if data.len() as u64 != expected {
            let problem = if (data.len() as u64) < expected {
                "is cut short of"
            } else {
                "goes on after"
            };
            return Err(format!(
                "the data {problem} the {expected} bytes of shape {shape:?}; copy or export the file again"
            ));
        }
        data.shrink_to_fit();
        if fortran {
            data = reverse_axes(
                &data,
                &shape.iter().rev().copied().collect::<Vec<_>>(),
                element.size,
            );
        }
        Ok(Self {
            element,
            shape,
            data,
            fortran,
        })
    }

    pub fn numbers(&self) -> impl Iterator<Item = f64> {
        self.data
            .chunks_exact(self.element.size)
            .map(|bytes| self.element.number(bytes))
    }

    pub fn texts(&self) -> Vec<String> {
        self.data
            .chunks_exact(self.element.size)
            .map(|bytes| self.element.text(bytes))
            .collect()
    }

    pub fn of_texts(texts: &[String], like: Element) -> Self {
        let element = texts
            .iter()
            .fold(like, |element, text| element.widened_for(text));
        let mut data = Vec::new();
        texts
            .iter()
            .for_each(|text| element.push_text(text, &mut data));
        Self {
            element,
            shape: vec![texts.len()],
            data,
            fortran: false,
        }
    }

    pub fn row_bytes(&self) -> usize {
        self.shape.iter().skip(1).product::<usize>() * self.element.size
    }

    pub fn row(&self, row: usize) -> &[u8] {
        &self.data[row * self.row_bytes()..][..self.row_bytes()]
    }

    /// An array like this one with `rows` rows, which `data` holds.
    pub fn with_rows(&self, rows: usize, data: Vec<u8>) -> Self {
        let shape = [rows]
            .into_iter()
            .chain(self.shape.iter().skip(1).copied())
            .collect();
        Self {
            element: self.element,
            shape,
            data,
            fortran: self.fortran,
        }
    }
}

/// Transposes a row-major array of `shape`.
pub(crate) fn reverse_axes(data: &[u8], shape: &[usize], size: usize) -> Vec<u8> {
    let strides: Vec<usize> = (0..shape.len())
        .map(|axis| shape[axis + 1..].iter().product::<usize>() * size)
        .collect();
    let (mut position, mut offset) = (vec![0; shape.len()], 0);
    let mut reversed = Vec::with_capacity(data.len());
    while reversed.len() < data.len() {
        reversed.extend_from_slice(&data[offset..offset + size]);
        for axis in 0..shape.len() {
            position[axis] += 1;
            offset += strides[axis];
            if position[axis] < shape[axis] {
                break;
            }
            offset -= strides[axis] * std::mem::take(&mut position[axis]);
        }
    }
    reversed
}

/// How a pair of arrays held a set.
pub(crate) struct Arrays {
    pub images: ArrayImages,
    /// Nothing for a set without labels, which is never written.
    pub labels: Option<ArrayLabels>,
}

impl Arrays {
    /// The images and labels of `job`: as in `own` if given, else as bytes with channels last and `label` values.
    pub fn build(job: &Job, own: Option<&Self>, label: Element) -> Written<(Array, Array)> {
        let Source { labels, .. } = &*job.set.source;
        Ok(match own {
            Some(Self {
                images,
                labels: Some(coding),
            }) => (images.build(job)?, coding.build(job, labels)?),
            _ => (
                ArrayImages::plain(job.common_size()?).build(job)?,
                ArrayLabels::build_plain(job, label)?,
            ),
        })
    }
}
