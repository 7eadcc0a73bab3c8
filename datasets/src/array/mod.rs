//! N-dimensional arrays as NumPy and IDX files hold them, and their meaning as images and labels.

mod element;
mod images;
mod labels;
mod layout;
mod scale;

use std::io::Read;

pub(crate) use element::{Element, Kind};
pub(crate) use images::ArrayImages;
pub(crate) use labels::ArrayLabels;
pub(crate) use layout::{Layout, to_planes};

use crate::error::{Fallible, Problem, bail};
use crate::job::Job;
use crate::limits;

/// Memory for a whole array is only asked for once this much of it has arrived, since a damaged
/// header can claim any size.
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
    /// An array that is stored in row-major order.
    pub fn new(element: Element, shape: Vec<usize>, data: Vec<u8>) -> Self {
        Self {
            element,
            shape,
            data,
            fortran: false,
        }
    }

    /// Reads the values that a header promised, which must be all that is left.
    pub fn read(
        mut input: impl Read,
        element: Element,
        shape: Vec<usize>,
        fortran: bool,
    ) -> Fallible<Self> {
        // Empty axes count as 1 here, so that no product of sides can overflow later.
        let bound = shape.iter().fold(element.size as u64, |bytes, &side| {
            bytes.saturating_mul(side.max(1) as u64)
        });
        limits::check_bytes(bound, limits::ARRAY_BYTES)
            .map_err(|problem| problem.context(format!("an array of shape {shape:?}")))?;
        let expected = if shape.contains(&0) { 0 } else { bound };
        limits::check_image_count(shape.first().copied().unwrap_or(0))?;

        // One byte more is asked for, to find out whether the data goes on.
        let wanted = expected + 1;
        let mut data = Vec::new();
        fill_up_to(&mut data, TRIAL_BYTES.min(wanted), &mut input)?;
        if data.len() as u64 == TRIAL_BYTES && expected >= TRIAL_BYTES {
            // Reordering or converting the values takes a second copy.
            let copies = if fortran || element != Element::U8 {
                2
            } else {
                1
            };
            limits::check_memory(copies * expected)?;
            data.try_reserve_exact((wanted - TRIAL_BYTES) as usize)?;
            fill_up_to(&mut data, wanted, &mut input)?;
        }
        let found = data.len() as u64;
        if found != expected {
            let problem = if found < expected {
                "is cut short of"
            } else {
                "goes on after"
            };
            bail!(
                "the data {problem} the {expected} bytes of shape {shape:?}; copy or export the \
                 file again"
            );
        }
        data.shrink_to_fit();
        if fortran {
            let stored_shape: Vec<usize> = shape.iter().rev().copied().collect();
            data = reverse_axes(&data, &stored_shape, element.size);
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

    /// An array of `texts`, of the type `like` made long enough for them.
    pub fn of_texts(texts: &[String], like: Element) -> Self {
        let element = texts
            .iter()
            .fold(like, |element, text| element.widened_for(text));
        let mut data = Vec::new();
        for text in texts {
            element.push_text(text, &mut data);
        }
        Self::new(element, vec![texts.len()], data)
    }

    pub fn row_bytes(&self) -> usize {
        self.shape.iter().skip(1).product::<usize>() * self.element.size
    }

    pub fn row(&self, row: usize) -> &[u8] {
        &self.data[row * self.row_bytes()..][..self.row_bytes()]
    }

    /// The bytes of `rows`, one after another.
    pub fn gather(&self, rows: &[usize]) -> Vec<u8> {
        rows.iter()
            .flat_map(|&row| self.row(row))
            .copied()
            .collect()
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

/// Reads until `data` has `length` bytes or the input ends.
fn fill_up_to(data: &mut Vec<u8>, length: u64, input: impl Read) -> Fallible {
    let missing = length - data.len() as u64;
    input.take(missing).read_to_end(data).map_err(|error| {
        let message = format!("the data cannot be read ({error}); copy or export the file again");
        Problem::caused(message, error)
    })?;
    Ok(())
}

/// Transposes a row-major array of `shape`, whose values have `size` bytes each.
pub(crate) fn reverse_axes(data: &[u8], shape: &[usize], size: usize) -> Vec<u8> {
    let strides: Vec<usize> = (0..shape.len())
        .map(|axis| shape[axis + 1..].iter().product::<usize>() * size)
        .collect();
    let mut position = vec![0; shape.len()];
    let mut offset = 0;
    let mut reversed = Vec::with_capacity(data.len());
    while reversed.len() < data.len() {
        reversed.extend_from_slice(&data[offset..offset + size]);
        for axis in 0..shape.len() {
            position[axis] += 1;
            offset += strides[axis];
            if position[axis] < shape[axis] {
                break;
            }
            offset -= strides[axis] * position[axis];
            position[axis] = 0;
        }
    }
    reversed
}

/// How a pair of arrays held a set.
pub(crate) struct Arrays {
    pub images: ArrayImages,
    /// `None` for a set without labels, which is never written.
    pub labels: Option<ArrayLabels>,
}

impl Arrays {
    /// The images and the labels of `job`, stored as in `own`. Without that, images are bytes with
    /// channels last, and labels have the type `label`.
    pub fn build(job: &Job, own: Option<&Self>, label: Element) -> Fallible<(Array, Array)> {
        if let Some(own) = own
            && let Some(labels) = &own.labels
        {
            return Ok((own.images.build(job)?, labels.build(job)?));
        }
        let images = ArrayImages::plain(job.common_size()?).build(job)?;
        Ok((images, ArrayLabels::build_plain(job, label)?))
    }
}
