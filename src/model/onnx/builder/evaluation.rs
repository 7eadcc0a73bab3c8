//! Works out the values of nodes that do not depend on the image, where weights must be known.

use std::collections::HashMap;

use super::Builder;
use crate::model::onnx::batch::depends_on_image;
use crate::model::onnx::error::Result;
use crate::model::onnx::shape::along_axis;
use crate::model::onnx::tensor::Tensor;
use crate::model::onnx::value::Value;
use crate::model::{Binary, Node, Op, Reduction, Unary};

impl Builder {
    /// `value` as a known tensor. It stays as it is if it depends on the image, a convolution or a
    /// pool.
    pub fn evaluated(&mut self, value: Value) -> Result<Value> {
        let Value::Node { id, .. } = value else {
            return Ok(value);
        };
        if depends_on_image(&self.graph)[id] {
            return Ok(value);
        }
        let needed = self.graph.needed_for(&[id]);
        let mut known: HashMap<usize, Value> = HashMap::new();
        for at in (0..=id).filter(|&at| needed[at]) {
            let node = self.graph.nodes[at].clone();
            if node.op == Op::Input {
                continue;
            }
            let inputs = Vec::from_iter(node.inputs.iter().map(|input| known[input].clone()));
            let Some(result) = self.evaluate(&node, &inputs)? else {
                return Ok(value);
            };
            known.insert(at, result);
        }
        Ok(known.remove(&id).unwrap_or(value))
    }

    /// What `node` gives for known `inputs`.
    fn evaluate(&mut self, node: &Node, inputs: &[Value]) -> Result<Option<Value>> {
        let result = match (&node.op, inputs) {
            (Op::Constant(values), _) => Tensor::of_floats(values.clone(), &node.shape).into(),
            (Op::Reshape | Op::Dropout { .. }, [x]) => self.reshape(x, &node.shape)?,
            (&Op::Unary(function), [x]) => self.unary(function, x)?,
            (&Op::Binary(function), [a, b]) => self.binary(function, a, b)?,
            (Op::Transpose { order }, [x]) => self.transpose(x, order)?,
            (Op::Take { axis, indices }, [x]) => {
                self.take(x, *axis, indices.len(), |at| indices[at])?
            }
            (&Op::Concat { axis }, parts) => self.concat(parts, axis)?,
            (&Op::Reduce { kind, axis }, [x]) => self.reduce(kind, x, &[axis])?,
            (&Op::Softmax { axis, log }, [x]) => self.known_softmax(x, axis, log)?,
            (&Op::BatchNorm { epsilon }, [x, weights @ ..]) => {
                self.known_batch_norm(x, weights, epsilon)?
            }
            (Op::Dense, [x, weights, bias @ ..]) => {
                let columns = self.transpose(weights, &[1, 0])?;
                let product = self.known_product(x, &columns, &node.shape)?;
                match bias.first() {
                    Some(bias) => self.binary(Binary::Add, &product, bias)?,
                    None => product,
                }
            }
            (Op::MatMul, [left, right]) => self.known_product(left, right, &node.shape)?,
            _ => return Ok(None),
        };
        Ok(Some(result))
    }

    fn known_softmax(&mut self, x: &Value, axis: usize, log: bool) -> Result<Value> {
        let largest = self.reduce(Reduction::Max, x, &[axis])?;
        let shifted = self.binary(Binary::Sub, x, &largest)?;
        let powers = self.unary(Unary::Exp, &shifted)?;
        let sum = self.reduce(Reduction::Sum, &powers, &[axis])?;
        if !log {
            return self.binary(Binary::Div, &powers, &sum);
        }
        let log_sum = self.unary(Unary::Log, &sum)?;
        self.binary(Binary::Sub, &shifted, &log_sum)
    }

    /// `weights` are the scales, shifts, means and variances.
    fn known_batch_norm(&mut self, x: &Value, weights: &[Value], epsilon: f32) -> Result<Value> {
        let padded = self.binary(Binary::Add, &weights[3], &Value::scalar(epsilon))?;
        let deviations = self.unary(Unary::Sqrt, &padded)?;
        let gains = self.binary(Binary::Div, &weights[0], &deviations)?;
        let shape = along_axis(x.shape()[1], 1, x.rank());
        let steps = [
            (Binary::Sub, &weights[2]),
            (Binary::Mul, &gains),
            (Binary::Add, &weights[1]),
        ];
        let mut x = x.clone();
        for (function, per_channel) in steps {
            let per_channel = self.reshape(per_channel, &shape)?;
            x = self.binary(function, &x, &per_channel)?;
        }
        Ok(x)
    }

    /// `right` has one matrix for all rows of `left`, or one for each of its matrices.
    fn known_product(&mut self, left: &Value, right: &Value, shape: &[usize]) -> Result<Value> {
        let size = self.totals.add_derived(shape)?;
        let depth = left.shape()[left.rank() - 1];
        let width = shape[shape.len() - 1];
        let rows_per_matrix = left.size() / depth / (right.size() / (depth * width));
        let [left, right] = [left, right].map(|x| x.known().ok_or("a factor is not constant"));
        let (left, right) = (left?.floats()?, right?.floats()?);
        let mut product = vec![0.0; size];
        for (nth, (sums, row)) in product
            .chunks_mut(width)
            .zip(left.chunks(depth))
            .enumerate()
        {
            let matrix = &right[nth / rows_per_matrix * depth * width..];
            for (factor, terms) in row.iter().zip(matrix.chunks(width)) {
                for (sum, term) in sums.iter_mut().zip(terms) {
                    *sum += factor * term;
                }
            }
        }
        Ok(Tensor::of_floats(product, shape).into())
    }
}
