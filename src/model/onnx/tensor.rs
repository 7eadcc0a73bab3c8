//! Tensors whose values are known while reading: weights, and the results of shape arithmetic.

use std::sync::Arc;

use super::Outcome;
use super::proto::Element;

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
    pub fn of_floats(values: impl Into<Arc<[f32]>>, shape: &[usize]) -> Self {
        Self {
            shape: shape.to_vec(),
            data: Data::Float(values.into()),
        }
    }

    pub fn of_ints(values: impl Into<Arc<[i64]>>, shape: &[usize]) -> Self {
        Self {
            shape: shape.to_vec(),
            data: Data::Int(values.into(), Element::Int64),
        }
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

    pub fn floats(&self) -> Outcome<&Arc<[f32]>> {
        match &self.data {
            Data::Float(values) => Ok(values),
            Data::Int(..) => Err("it has integers where floating-point numbers are needed".into()),
        }
    }

    pub fn ints(&self) -> Outcome<&Arc<[i64]>> {
        match &self.data {
            Data::Int(values, _) => Ok(values),
            Data::Float(_) => Err("it has floating-point numbers where integers are needed".into()),
        }
    }

    /// The only value, of whatever type.
    pub fn scalar(&self) -> Outcome<f32> {
        match &self.data {
            _ if self.size() != 1 => Err(format!(
                "it has a tensor of shape {:?} where one number is needed",
                self.shape
            )),
            Data::Float(values) => Ok(values[0]),
            Data::Int(values, _) => Ok(values[0] as f32),
        }
    }

    pub fn cast(&self, to: Element) -> Self {
        let data = match (&self.data, to.is_float()) {
            (Data::Float(_), true) => self.data.clone(),
            (Data::Int(values, _), true) => {
                Data::Float(values.iter().map(|&value| value as f32).collect())
            }
            (Data::Int(values, _), false) => {
                Data::Int(values.iter().map(|&value| to.wrap(value)).collect(), to)
            }
            (Data::Float(values), false) => {
                let whole = |&x: &f32| {
                    if to == Element::Bool {
                        i64::from(x != 0.0)
                    } else {
                        to.wrap(x as i64)
                    }
                };
                Data::Int(values.iter().map(whole).collect(), to)
            }
        };
        Self {
            shape: self.shape.clone(),
            data,
        }
    }

    /// A tensor whose value at each flat position is ours at `source(position)`.
    pub fn pick(&self, shape: &[usize], source: impl Fn(usize) -> usize) -> Self {
        let sources = (0..shape.iter().product()).map(source);
        let data = match &self.data {
            Data::Float(values) => Data::Float(sources.map(|at| values[at]).collect()),
            Data::Int(values, element) => {
                Data::Int(sources.map(|at| values[at]).collect(), *element)
            }
        };
        Self {
            shape: shape.to_vec(),
            data,
        }
    }

    pub fn transpose(&self, order: &[usize]) -> Self {
        let own = strides(&self.shape);
        let (shape, steps): (Vec<_>, Vec<_>) = order
            .iter()
            .map(|&axis| (self.shape[axis], own[axis]))
            .unzip();
        self.pick(&shape, |at| offset(at, &shape, &steps))
    }

    /// `shape` must be a result of [`broadcast`] with our own.
    pub fn expand(&self, shape: &[usize]) -> Self {
        if self.size() == shape.iter().product::<usize>() {
            return Self {
                shape: shape.to_vec(),
                data: self.data.clone(),
            };
        }
        let own = with_rank(&self.shape, shape.len());
        let steps: Vec<_> = strides(&own)
            .iter()
            .zip(&own)
            .map(|(&step, &length)| step * usize::from(length > 1))
            .collect();
        self.pick(shape, |at| offset(at, shape, &steps))
    }

    pub fn take(&self, axis: usize, indices: &[usize]) -> Self {
        let inner = strides(&self.shape)[axis];
        self.pick(&with_length(&self.shape, axis, indices.len()), |at| {
            let (outer, index) = (
                at / inner / indices.len(),
                indices[at / inner % indices.len()],
            );
            (outer * self.shape[axis] + index) * inner + at % inner
        })
    }

    /// Joins one or more tensors along `axis`, into a tensor of `shape`.
    pub fn concat(parts: &[&Self], axis: usize, shape: &[usize]) -> Outcome<Self> {
        fn join<T: Copy>(parts: Vec<&Arc<[T]>>, rows: usize) -> Arc<[T]> {
            let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
            let row = |row| {
                parts
                    .iter()
                    .flat_map(move |part| &part[row * (part.len() / rows)..][..part.len() / rows])
            };
            (0..if parts.is_empty() { 0 } else { rows })
                .flat_map(row)
                .copied()
                .collect()
        }
        let rows = shape[..axis].iter().product();
        let data = match parts[0].element() {
            Element::Float => Data::Float(join(
                parts
                    .iter()
                    .map(|part| part.floats())
                    .collect::<Outcome<_>>()?,
                rows,
            )),
            element => Data::Int(
                join(
                    parts
                        .iter()
                        .map(|part| part.ints())
                        .collect::<Outcome<_>>()?,
                    rows,
                ),
                element,
            ),
        };
        Ok(Self {
            shape: shape.to_vec(),
            data,
        })
    }
}

/// How far apart neighbours along each axis are.
pub fn strides(shape: &[usize]) -> Vec<usize> {
    (0..shape.len())
        .map(|axis| shape[axis + 1..].iter().product())
        .collect()
}

fn offset(mut position: usize, shape: &[usize], steps: &[usize]) -> usize {
    let mut offset = 0;
    for (length, step) in shape.iter().zip(steps).rev() {
        offset += position % length * step;
        position /= length;
    }
    offset
}

/// `shape` with ones in front, up to `rank` axes.
pub fn with_rank(shape: &[usize], rank: usize) -> Vec<usize> {
    [&vec![1; rank.saturating_sub(shape.len())], shape].concat()
}

pub fn with_length(shape: &[usize], axis: usize, length: usize) -> Vec<usize> {
    let mut shape = shape.to_vec();
    shape[axis] = length;
    shape
}

/// The shape that NumPy gives to the sum of two tensors.
pub fn broadcast(a: &[usize], b: &[usize]) -> Outcome<Vec<usize>> {
    let rank = a.len().max(b.len());
    let length = |lengths| match lengths {
        (1, length) | (length, 1) => Ok(length),
        (left, right) if left == right => Ok(left),
        _ => Err(format!("the shapes {a:?} and {b:?} do not broadcast")),
    };
    with_rank(a, rank)
        .into_iter()
        .zip(with_rank(b, rank))
        .map(length)
        .collect()
}

/// A position among `count`, where negative ones count from the end.
pub fn position(index: i64, count: usize, what: &str) -> Outcome<usize> {
    let from_start = if index < 0 {
        index + count as i64
    } else {
        index
    };
    let position = usize::try_from(from_start)
        .ok()
        .filter(|&position| position < count);
    position.ok_or_else(|| format!("{what} {index} is out of range, as there are {count}"))
}

/// Distinct axes of a tensor of this rank, in the order given.
pub fn axes_of(axes: &[i64], rank: usize) -> Outcome<Vec<usize>> {
    let mut distinct = Vec::new();
    for &axis in axes {
        let axis = position(axis, rank, "axis")?;
        if distinct.contains(&axis) {
            return Err(format!("axis {axis} is given twice"));
        }
        distinct.push(axis);
    }
    Ok(distinct)
}
