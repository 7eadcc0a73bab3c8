//! Operators that read or replace elements at constant indices.

use crate::model::Binary;
use crate::model::onnx::builder::Builder;
use crate::model::onnx::call::Call;
use crate::model::onnx::error::{Result, bail};
use crate::model::onnx::shape::{position, strides, with_length};
use crate::model::onnx::tensor::Tensor;
use crate::model::onnx::value::Value;

/// The values of the attribute `reduction`: how an update joins what is there, unless it replaces
/// it.
const REDUCTIONS: &[(&str, Option<Binary>)] = &[
    ("none", None),
    ("add", Some(Binary::Add)),
    ("mul", Some(Binary::Mul)),
    ("max", Some(Binary::Max)),
    ("min", Some(Binary::Min)),
];

/// The slices of a tensor that an operator's indices name.
struct Selection {
    /// The tensor's shape as a matrix, with a row for each slice.
    matrix: [usize; 2],
    rows: Vec<usize>,
    /// Of the slices together.
    shape: Vec<usize>,
}

impl Selection {
    /// Each row of `indices` holds coordinates on the axes of `x` that follow its `batch_axes`.
    fn by_coordinates(x: &Value, indices: &Tensor, batch_axes: usize) -> Result<Self> {
        let (&depth, leading) = indices.shape.split_last().unwrap_or((&0, &[]));
        let fits = depth > 0
            && batch_axes + depth <= x.rank()
            && leading.get(..batch_axes) == Some(&x.shape()[..batch_axes]);
        if !fits {
            return Err(misfit(x, indices).into());
        }
        let (indexed, sliced) = x.shape().split_at(batch_axes + depth);
        let per_batch: usize = leading[batch_axes..].iter().product();
        let mut rows = Vec::new();
        for (nth, coordinates) in indices.ints()?.chunks(depth).enumerate() {
            let mut row = nth / per_batch;
            for (&index, &length) in coordinates.iter().zip(&indexed[batch_axes..]) {
                row = row * length + position(index, length, "index")?;
            }
            rows.push(row);
        }
        Ok(Self {
            matrix: [indexed.iter().product(), sliced.iter().product()],
            rows,
            shape: [leading, sliced].concat(),
        })
    }

    /// Each of the `indices` is a coordinate on `axis`, and has its own place on the other axes.
    fn by_elements(x: &Value, indices: &Tensor, axis: usize) -> Result<Self> {
        let shape = &indices.shape;
        let is_inside = |other: usize| other == axis || shape[other] <= x.shape()[other];
        if shape.len() != x.rank() || !(0..x.rank()).all(is_inside) {
            return Err(misfit(x, indices).into());
        }
        let (own_strides, steps) = (strides(shape), strides(x.shape()));
        let mut rows = Vec::new();
        for (at, &index) in indices.ints()?.iter().enumerate() {
            let mut row = position(index, x.shape()[axis], "index")? * steps[axis];
            for other in (0..x.rank()).filter(|&other| other != axis) {
                row += at / own_strides[other] % shape[other] * steps[other];
            }
            rows.push(row);
        }
        Ok(Self {
            matrix: [x.size(), 1],
            rows,
            shape: shape.clone(),
        })
    }

    fn gather(&self, builder: &mut Builder, x: &Value) -> Result<Value> {
        let matrix = builder.reshape(x, &self.matrix)?;
        let taken = builder.take(&matrix, 0, self.rows.len(), |at| self.rows[at])?;
        builder.reshape(&taken, &self.shape)
    }

    /// `x` with the updates of `call` in the place of the slices.
    fn scatter(&self, builder: &mut Builder, call: &Call, x: &Value) -> Result<Value> {
        let reduction = call.choice("reduction", REDUCTIONS)?;
        let [count, width] = self.matrix;
        let updates = builder.reshape(call.input(2)?, &[self.rows.len(), width])?;
        let mut matrix = builder.reshape(x, &self.matrix)?;
        let mut pending = Vec::from_iter(0..self.rows.len());
        // A row that is named several times takes one of its updates in each round.
        while !pending.is_empty() {
            let mut sources = Vec::from_iter(0..count);
            let mut round = Vec::new();
            pending.retain(|&update| {
                let row = self.rows[update];
                let must_wait = sources[row] != row;
                if !must_wait {
                    sources[row] = count + round.len();
                    round.push(update);
                }
                must_wait
            });
            let mut new = builder.take(&updates, 0, round.len(), |at| round[at])?;
            if let Some(function) = reduction {
                let old = builder.take(&matrix, 0, round.len(), |at| self.rows[round[at]])?;
                new = builder.binary(function, &old, &new)?;
            }
            let both = builder.concat(&[matrix, new], 0)?;
            matrix = builder.take(&both, 0, count, |row| sources[row])?;
        }
        builder.reshape(&matrix, x.shape())
    }
}

fn misfit(x: &Value, indices: &Tensor) -> String {
    format!(
        "indices of shape {:?} do not suit a tensor of shape {:?}",
        indices.shape,
        x.shape()
    )
}

pub fn gather_slices(builder: &mut Builder, call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    let batch_axes = position(call.int("batch_dims", 0)?, x.rank(), "batch_dims")?;
    Selection::by_coordinates(x, call.known(1)?, batch_axes)?.gather(builder, x)
}

pub fn scatter_slices(builder: &mut Builder, call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    Selection::by_coordinates(x, call.known(1)?, 0)?.scatter(builder, call, x)
}

pub fn gather_elements(builder: &mut Builder, call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    Selection::by_elements(x, call.known(1)?, call.axis(0, x.rank())?)?.gather(builder, x)
}

pub fn scatter_elements(builder: &mut Builder, call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    Selection::by_elements(x, call.known(1)?, call.axis(0, x.rank())?)?.scatter(builder, call, x)
}

/// `Trilu`: a triangle of each matrix, with zeros in the rest.
pub fn triangle(builder: &mut Builder, call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    let [leading @ .., height, width] = x.shape() else {
        bail!("a tensor of shape {:?} holds no matrices", x.shape());
    };
    let is_upper = call.int("upper", 1)? != 0;
    let diagonal = call.number("k", 1, 0.0)? as i64;
    let size = height * width;
    let rows = builder.reshape(x, &[leading, &[size]].concat())?;
    let with_zero = builder.pad(&rows, leading.len(), [0, 1], &zero_like(x))?;
    let kept = builder.take(&with_zero, leading.len(), size, |at| {
        let offset = (at % width) as i64 - (at / width) as i64;
        let is_kept = offset == diagonal || (offset > diagonal) == is_upper;
        if is_kept { at } else { size }
    })?;
    builder.reshape(&kept, x.shape())
}

pub fn cumulative_sum(builder: &mut Builder, call: &Call) -> Result<Value> {
    let x = call.input(0)?;
    let axis = position(call.known(1)?.scalar()? as i64, x.rank(), "axis")?;
    let length = x.shape()[axis];
    let is_reversed = call.flag("reverse")?;
    let zeros = builder.expand(&zero_like(x), &with_length(x.shape(), axis, 1))?;
    // Each slice gives way to the one that comes `distance` earlier in the sum.
    let delayed = |builder: &mut Builder, x: &Value, distance: usize| {
        let with_zeros = builder.concat(&[x.clone(), zeros.clone()], axis)?;
        builder.take(&with_zeros, axis, length, |at| match is_reversed {
            true => (at + distance).min(length),
            false => at.checked_sub(distance).unwrap_or(length),
        })
    };
    let mut sums = delayed(builder, x, usize::from(call.flag("exclusive")?))?;
    let mut summed = 1;
    while summed < length {
        let earlier = delayed(builder, &sums, summed)?;
        sums = builder.binary(Binary::Add, &sums, &earlier)?;
        summed *= 2;
    }
    Ok(sums)
}

fn zero_like(x: &Value) -> Value {
    Tensor::of_ints([0], &[]).cast(x.element()).into()
}
