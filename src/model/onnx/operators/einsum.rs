//! `Einsum`, as transpositions, sums and matrix products.

use std::collections::BTreeSet;

use super::layers::product;
use crate::model::Reduction;
use crate::model::onnx::builder::Builder;
use crate::model::onnx::call::Call;
use crate::model::onnx::error::{Result, bail};
use crate::model::onnx::value::Value;

const ELLIPSIS: &str = "...";

/// What an equation calls an axis.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Index {
    /// One of the axes that an ellipsis stands for. They are counted backwards, from -1.
    Unnamed(isize),
    Letter(char),
}

/// A tensor with an index for each axis.
struct Term {
    value: Value,
    indices: Vec<Index>,
}

pub fn einsum(builder: &mut Builder, call: &Call) -> Result<Value> {
    let equation = call.text("equation")?.unwrap_or_default().replace(' ', "");
    let (inputs, output) = match equation.split_once("->") {
        Some((inputs, output)) => (inputs, Some(output)),
        None => (equation.as_str(), None),
    };
    let operands = call.all_inputs()?;
    let mut terms = Vec::new();
    for (text, value) in inputs.split(',').zip(&operands) {
        let letters = text.replace(ELLIPSIS, "").len();
        let indices = indices_of(text, value.rank().saturating_sub(letters));
        let value = value.clone();
        terms.push(Term { value, indices });
    }
    let all = Vec::from_iter(terms.iter().flat_map(|term| term.indices.clone()));
    let output = output_indices(output, &all);
    let fits = inputs.split(',').count() == operands.len()
        && (terms.iter()).all(|term| term.indices.len() == term.value.rank())
        && output.iter().all(|index| all.contains(index))
        && BTreeSet::from_iter(&output).len() == output.len();
    if !fits {
        bail!("the equation {equation:?} does not suit its inputs");
    }

    let mut result = terms.remove(0).without_repeats(builder)?;
    while !terms.is_empty() {
        let next = terms.remove(0).without_repeats(builder)?;
        let mut needed = output.clone();
        needed.extend(terms.iter().flat_map(|term| &term.indices));
        result = result.times(builder, next, &needed)?;
    }
    result.arranged(builder, &output)
}

/// An ellipsis in `text` stands for `unnamed` axes.
fn indices_of(text: &str, unnamed: usize) -> Vec<Index> {
    let Some((before, after)) = text.split_once(ELLIPSIS) else {
        return text.chars().map(Index::Letter).collect();
    };
    let mut indices = Vec::from_iter(before.chars().map(Index::Letter));
    indices.extend((-(unnamed as isize)..0).map(Index::Unnamed));
    indices.extend(after.chars().map(Index::Letter));
    indices
}

/// Without a `text`, they are the ellipsis and then the letters that `all` the inputs have once.
fn output_indices(text: Option<&str>, all: &[Index]) -> Vec<Index> {
    let is_unnamed = |index: &Index| matches!(index, Index::Unnamed(_));
    let distinct = BTreeSet::from_iter(all.iter().copied()).into_iter();
    if let Some(text) = text {
        return indices_of(text, distinct.filter(is_unnamed).count());
    }
    let is_single = |index: &Index| all.iter().filter(|&other| other == index).count() == 1;
    distinct
        .filter(|index| is_unnamed(index) || is_single(index))
        .collect()
}

impl Term {
    fn axis(&self, index: Index) -> Option<usize> {
        self.indices.iter().position(|&own| own == index)
    }

    fn lengths(&self, indices: &[Index]) -> Vec<usize> {
        let axes = indices.iter().filter_map(|&index| self.axis(index));
        axes.map(|axis| self.value.shape()[axis]).collect()
    }

    /// Takes the diagonal of any two axes that have the same index.
    fn without_repeats(self, builder: &mut Builder) -> Result<Self> {
        let rank = self.indices.len();
        let earlier = |axis: usize| self.axis(self.indices[axis]).filter(|&first| first < axis);
        let Some(pair) = (0..rank).find_map(|axis| Some([earlier(axis)?, axis])) else {
            return Ok(self);
        };
        let mut order = Vec::from_iter((0..rank).filter(|axis| !pair.contains(axis)));
        order.extend(pair);
        let matrices = builder.transpose(&self.value, &order)?;
        let side = matrices.shape()[rank - 1];
        let shape = [&matrices.shape()[..rank - 2], &[side * side]].concat();
        let rows = builder.reshape(&matrices, &shape)?;
        let diagonal = Self {
            value: builder.take(&rows, rank - 2, side, |at| at * (side + 1))?,
            indices: order[..rank - 1]
                .iter()
                .map(|&axis| self.indices[axis])
                .collect(),
        };
        diagonal.without_repeats(builder)
    }

    /// The axes `wanted`, in that order and summed over the others.
    fn arranged(&self, builder: &mut Builder, wanted: &[Index]) -> Result<Value> {
        let mut order = Vec::from_iter(wanted.iter().filter_map(|&index| self.axis(index)));
        let summed = Vec::from_iter((0..self.indices.len()).filter(|axis| !order.contains(axis)));
        let sums = builder.reduce(Reduction::Sum, &self.value, &summed)?;
        order.extend(summed);
        let ordered = builder.transpose(&sums, &order)?;
        builder.reshape(&ordered, &self.lengths(wanted))
    }

    /// The product, which keeps only the indices that are still `needed`.
    fn times(self, builder: &mut Builder, other: Self, needed: &[Index]) -> Result<Self> {
        let select = |term: &Self, rest: &Self, is_shared: bool, is_needed: bool| {
            let mut indices = term.indices.clone();
            indices.retain(|index| {
                rest.indices.contains(index) == is_shared && needed.contains(index) == is_needed
            });
            indices
        };
        let leading = select(&self, &other, true, true);
        let inner = select(&self, &other, true, false);
        let rows = select(&self, &other, false, true);
        let columns = select(&other, &self, false, true);
        let left = self.matrices(builder, [&leading, &rows, &inner])?;
        let right = other.matrices(builder, [&leading, &inner, &columns])?;
        let result = product(builder, &left, &right)?;

        let mut shape = result.shape()[..leading.len()].to_vec();
        shape.extend(self.lengths(&rows));
        shape.extend(other.lengths(&columns));
        Ok(Self {
            value: builder.reshape(&result, &shape)?,
            indices: [leading, rows, columns].concat(),
        })
    }

    /// A matrix at each position on the leading axes.
    fn matrices(&self, builder: &mut Builder, parts: [&[Index]; 3]) -> Result<Value> {
        let [leading, rows, columns] = parts.map(|part| self.lengths(part));
        let shape = [
            leading,
            vec![rows.iter().product(), columns.iter().product()],
        ];
        let arranged = self.arranged(builder, &parts.concat())?;
        builder.reshape(&arranged, &shape.concat())
    }
}
