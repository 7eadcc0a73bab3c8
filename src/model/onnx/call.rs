//! One ONNX node's inputs and attributes. It records which were read, so that none is ignored.

use std::cell::Cell;
use std::path::Path;

use super::builder::Value;
use super::proto::{AttributeKind, AttributeProto, NodeProto};
use super::tensor::{Tensor, position};
use super::{Outcome, storage};

pub struct Call<'a> {
    pub opset: i64,
    node: &'a NodeProto,
    model: Option<&'a Path>,
    inputs: Vec<Option<Value>>,
    inputs_read: Vec<Cell<bool>>,
    attributes_read: Vec<Cell<bool>>,
}

impl<'a> Call<'a> {
    pub fn new(
        node: &'a NodeProto,
        inputs: Vec<Option<Value>>,
        opset: i64,
        model: Option<&'a Path>,
    ) -> Self {
        let inputs_read = inputs
            .iter()
            .map(|input| Cell::new(input.is_none()))
            .collect();
        Self {
            opset,
            node,
            model,
            inputs,
            inputs_read,
            attributes_read: vec![Cell::new(false); node.attribute.len()],
        }
    }

    /// Refuses whatever the operator's rule did not look at.
    pub fn finish(&self) -> Outcome<()> {
        if let Some(unread) = self.attributes_read.iter().position(|read| !read.get()) {
            return Err(format!(
                "the attribute {:?} is not supported",
                self.node.attribute[unread].name
            ));
        }
        match self.inputs_read.iter().position(|read| !read.get()) {
            Some(unread) => Err(format!(
                "its input {:?} is not supported",
                self.node.input[unread]
            )),
            None => Ok(()),
        }
    }

    pub fn input_count(&self) -> usize {
        self.inputs.len()
    }

    pub fn output_count(&self) -> usize {
        self.node.output.len()
    }

    pub fn optional(&self, index: usize) -> Option<&Value> {
        self.inputs_read.get(index)?.set(true);
        self.inputs[index].as_ref()
    }

    pub fn input(&self, index: usize) -> Outcome<&Value> {
        self.optional(index)
            .ok_or_else(|| format!("input {index} is missing"))
    }

    /// All inputs, of which there is at least one.
    pub fn all(&self) -> Outcome<Vec<Value>> {
        (0..self.inputs.len().max(1))
            .map(|index| self.input(index).cloned())
            .collect()
    }

    pub fn known(&self, index: usize) -> Outcome<&Tensor> {
        self.input(index)?.known().ok_or_else(|| {
            format!(
                "its input {:?} is computed at run time, and only a constant is supported",
                self.node.input[index]
            )
        })
    }

    pub fn optional_known(&self, index: usize) -> Outcome<Option<&Tensor>> {
        self.optional(index).map(|_| self.known(index)).transpose()
    }

    /// Integers that older opsets give as an attribute and newer ones as an input.
    pub fn list(&self, name: &str, index: usize) -> Outcome<Option<&[i64]>> {
        match self.optional_known(index)? {
            Some(tensor) => Ok(Some(tensor.ints()?)),
            None => self.ints(name),
        }
    }

    /// A number that older opsets give as an attribute and newer ones as an input.
    pub fn number(&self, name: &str, index: usize, default: f32) -> Outcome<f32> {
        self.optional_known(index)?
            .map_or_else(|| self.float(name, default), Tensor::scalar)
    }

    fn attribute(&self, name: &str, kind: AttributeKind) -> Outcome<Option<&'a AttributeProto>> {
        let Some(index) = self
            .node
            .attribute
            .iter()
            .position(|attribute| attribute.name == name)
        else {
            return Ok(None);
        };
        self.attributes_read[index].set(true);
        let attribute = &self.node.attribute[index];
        if attribute.kind != kind as i32 {
            return Err(format!("the attribute {name:?} must be of type {kind:?}"));
        }
        Ok(Some(attribute))
    }

    /// Accepts attributes that cannot change what we compute, in float32 and outside training.
    pub fn irrelevant(&self, names: &[&str]) {
        let attributes = self.node.attribute.iter().zip(&self.attributes_read);
        attributes
            .filter(|(attribute, _)| names.contains(&&*attribute.name))
            .for_each(|(_, read)| read.set(true));
    }

    /// Refuses any value of an integer attribute but its default, 0.
    pub fn unset(&self, name: &str) -> Outcome<()> {
        match self.int(name, 0)? {
            0 => Ok(()),
            value => Err(format!("{name} = {value} is not supported")),
        }
    }

    pub fn optional_int(&self, name: &str) -> Outcome<Option<i64>> {
        Ok(self
            .attribute(name, AttributeKind::Int)?
            .map(|attribute| attribute.i.unwrap_or(0)))
    }

    pub fn int(&self, name: &str, default: i64) -> Outcome<i64> {
        Ok(self.optional_int(name)?.unwrap_or(default))
    }

    pub fn flag(&self, name: &str) -> Outcome<bool> {
        Ok(self.int(name, 0)? != 0)
    }

    /// A positive integer, small enough that products of a few cannot overflow.
    pub fn count(&self, name: &str, default: Option<usize>) -> Outcome<usize> {
        match self.optional_int(name)? {
            Some(value @ 1..=0xF_FFFF) => Ok(value as usize),
            Some(value) => Err(format!("{name} = {value} is out of range")),
            None => default.ok_or_else(|| missing(name)),
        }
    }

    /// The attribute `axis`, for a tensor of this rank.
    pub fn axis(&self, default: i64, rank: usize) -> Outcome<usize> {
        position(self.int("axis", default)?, rank, "axis")
    }

    pub fn optional_float(&self, name: &str) -> Outcome<Option<f32>> {
        match self
            .attribute(name, AttributeKind::Float)?
            .map(|attribute| attribute.f.unwrap_or(0.0))
        {
            Some(value) if value.is_nan() => Err(format!("the attribute {name:?} is not a number")),
            value => Ok(value),
        }
    }

    pub fn float(&self, name: &str, default: f32) -> Outcome<f32> {
        Ok(self.optional_float(name)?.unwrap_or(default))
    }

    pub fn ints(&self, name: &str) -> Outcome<Option<&'a [i64]>> {
        Ok(self
            .attribute(name, AttributeKind::Ints)?
            .map(|attribute| &attribute.ints[..]))
    }

    pub fn floats(&self, name: &str) -> Outcome<Option<&'a [f32]>> {
        match self
            .attribute(name, AttributeKind::Floats)?
            .map(|attribute| &attribute.floats[..])
        {
            Some(values) if values.iter().any(|value| value.is_nan()) => {
                Err(format!("the attribute {name:?} holds a NaN"))
            }
            values => Ok(values),
        }
    }

    /// One of `choices`, of which the first is the default.
    pub fn choice(&self, name: &str, choices: &[&'static str]) -> Outcome<&'static str> {
        let Some(attribute) = self.attribute(name, AttributeKind::Text)? else {
            return Ok(choices[0]);
        };
        let choice = choices
            .iter()
            .copied()
            .find(|choice| choice.as_bytes() == attribute.s);
        choice.ok_or_else(|| {
            format!(
                "{name} = {:?} is not supported",
                String::from_utf8_lossy(&attribute.s)
            )
        })
    }

    pub fn texts(&self, name: &str) -> Outcome<Option<Vec<String>>> {
        let text = |bytes: &Vec<u8>| String::from_utf8_lossy(bytes).into_owned();
        Ok(self
            .attribute(name, AttributeKind::Texts)?
            .map(|attribute| attribute.strings.iter().map(text).collect()))
    }

    pub fn tensor(&self, name: &str) -> Outcome<Option<Tensor>> {
        let stored = self
            .attribute(name, AttributeKind::Tensor)?
            .and_then(|attribute| attribute.t.as_deref());
        stored
            .map(|stored| storage::decode(stored, self.model))
            .transpose()
    }
}

pub fn missing(name: &str) -> String {
    format!("{name:?} is missing")
}
