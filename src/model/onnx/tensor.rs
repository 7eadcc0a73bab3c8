//! Tensors whose values are known while reading: weights, and the results of shape arithmetic.

use std::sync::Arc;

use super::error::{Result, bail};
use super::proto::Element;
use super::shape::{strides, with_length, with_rank};

/// Stands for minus infinity in a mask. Two of them add up to a finite number.
pub const MASKED: f32 = f32::MIN / 4.0;

#[derive(Clone, Debug)]
pub struct Tensor {
    pub shape: Vec<usize>,
    pub data: Data,
}

#[derive(Clone, Debug)]
pub enum Data {
    Float(Arc<[f32]>),
    /// The type matters to casts and gives a quantised tensor its range.
    Int(Arc<[i64]>, Element),
}

impl Tensor {
    pub fn new(data: Data, shape: &[usize]) -> Self {
        Self {
            shape: shape.to_vec(),
            data,
        }
    }

    pub fn of_floats(values: impl Into<Arc<[f32]>>, shape: &[usize]) -> Self {
        Self::new(Data::Float(values.into()), shape)
    }

    pub fn of_ints(values: impl Into<Arc<[i64]>>, shape: &[usize]) -> Self {
        Self::new(Data::Int(values.into(), Element::Int64), shape)
    }

    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn element(&self) -> Element {
        match self.data {
            Data::Float(_) => Element::Float,
            Data::Int(_, element) => element,
        }
    }

    pub fn floats(&self) -> Result<&Arc<[f32]>> {
        match &self.data {
            Data::Float(values) => Ok(values),
            Data::Int(..) => bail!("it has integers where floating-point numbers are needed"),
        }
    }

    pub fn ints(&self) -> Result<&Arc<[i64]>> {
        match &self.data {
            Data::Int(values, _) => Ok(values),
            Data::Float(_) => bail!("it has floating-point numbers where integers are needed"),
        }
    }

    /// The only value, of whatever type.
    pub fn scalar(&self) -> Result<f32> {
        if self.size() != 1 {
            bail!(
                "it has a tensor of shape {:?} where one number is needed",
                self.shape
            );
        }
        match &self.data {
            Data::Float(values) => Ok(values[0]),
            Data::Int(values, _) => Ok(values[0] as f32),
        }
    }

    /// The same values as another type. All floating-point types are held as float32.
    pub fn cast(&self, to: Element) -> Self {
        let data = match &self.data {
            Data::Float(_) if to.is_float() => self.data.clone(),
            Data::Float(values) => {
                Data::Int(values.iter().map(|&value| to_int(value, to)).collect(), to)
            }
            Data::Int(values, _) if to.is_float() => {
                Data::Float(values.iter().map(|&value| value as f32).collect())
            }
            Data::Int(values, _) => {
                Data::Int(values.iter().map(|&value| to.wrap(value)).collect(), to)
            }
        };
        Self::new(data, &self.shape)
    }

    /// The same values in another shape, which must have the same size.
    pub fn reshape(&self, shape: &[usize]) -> Self {
        Self::new(self.data.clone(), shape)
    }

    /// Axis `i` of the result is our axis `order[i]`.
    pub fn transpose(&self, order: &[usize]) -> Self {
        let own_strides = strides(&self.shape);
        let shape: Vec<_> = order.iter().map(|&axis| self.shape[axis]).collect();
        let steps: Vec<_> = order.iter().map(|&axis| own_strides[axis]).collect();
        self.gather(&shape, |at| offset(at, &shape, &steps))
    }

    /// Repeats the values to fill `shape`, to which our own shape must broadcast.
    pub fn expand(&self, shape: &[usize]) -> Self {
        if self.size() == shape.iter().product::<usize>() {
            return self.reshape(shape);
        }
        let own_shape = with_rank(&self.shape, shape.len());
        let mut steps = strides(&own_shape);
        for (step, &length) in steps.iter_mut().zip(&own_shape) {
            if length <= 1 {
                *step = 0;
            }
        }
        self.gather(shape, |at| offset(at, shape, &steps))
    }

    /// The slices at `indices` along `axis`.
    pub fn take(&self, axis: usize, indices: &[usize]) -> Self {
        let inner = strides(&self.shape)[axis];
        let shape = with_length(&self.shape, axis, indices.len());
        self.gather(&shape, |at| {
            let outer = at / inner / indices.len();
            let index = indices[at / inner % indices.len()];
            (outer * self.shape[axis] + index) * inner + at % inner
        })
    }

    /// Joins one or more tensors along `axis`, into a tensor of `shape`.
    pub fn concat(parts: &[&Self], axis: usize, shape: &[usize]) -> Result<Self> {
        let rows = shape[..axis].iter().product();
        let data = match parts[0].element() {
            Element::Float => {
                let values = parts
                    .iter()
                    .map(|part| part.floats())
                    .collect::<Result<_>>()?;
                Data::Float(join_rows(values, rows))
            }
            element => {
                let values = parts
                    .iter()
                    .map(|part| part.ints())
                    .collect::<Result<_>>()?;
                Data::Int(join_rows(values, rows), element)
            }
        };
        Ok(Self::new(data, shape))
    }

    /// A tensor whose value at each flat position is ours at `source(position)`.
    fn gather(&self, shape: &[usize], source: impl Fn(usize) -> usize) -> Self {
        let sources = (0..shape.iter().product()).map(source);
        let data = match &self.data {
            Data::Float(values) => Data::Float(sources.map(|at| values[at]).collect()),
            Data::Int(values, element) => {
                Data::Int(sources.map(|at| values[at]).collect(), *element)
            }
        };
        Self::new(data, shape)
    }
}

/// Whether the `values` are an attention mask, which hides scores by adding minus infinity.
pub fn is_mask(values: &[f32]) -> bool {
    let hides = |value: &f32| *value == f32::NEG_INFINITY;
    values.iter().any(hides) && values.iter().all(|value| hides(value) || *value == 0.0)
}

fn to_int(value: f32, element: Element) -> i64 {
    if element == Element::Bool {
        i64::from(value != 0.0)
    } else {
        element.wrap(value as i64)
    }
}

/// Takes each part as a matrix with this many rows, and puts the matrices side by side.
fn join_rows<T: Copy>(mut parts: Vec<&Arc<[T]>>, rows: usize) -> Arc<[T]> {
    // Empty parts may have any number of rows, which would take long to go through.
    parts.retain(|part| !part.is_empty());
    if parts.is_empty() {
        return Arc::default();
    }
    let mut joined = Vec::new();
    for row in 0..rows {
        for part in &parts {
            let width = part.len() / rows;
            joined.extend_from_slice(&part[row * width..][..width]);
        }
    }
    joined.into()
}

/// Splits a flat `position` in `shape` into its coordinates, and sums them weighted by `steps`.
fn offset(mut position: usize, shape: &[usize], steps: &[usize]) -> usize {
    let mut offset = 0;
    for (length, step) in shape.iter().zip(steps).rev() {
        offset += position % length * step;
        position /= length;
    }
    offset
}
