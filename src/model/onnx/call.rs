//! One ONNX node's inputs and attributes, as the rule for its operator sees them.

use std::cell::Cell;
use std::path::Path;

use super::error::{OnnxError, Result, bail};
use super::proto::{AttributeKind, AttributeProto, NodeProto};
use super::shape::position;
use super::storage;
use super::tensor::Tensor;
use super::value::Value;

/// Small enough that the product of a few counts cannot overflow.
const MAX_COUNT: i64 = (1 << 20) - 1;

/// One use of an operator. It records which inputs and attributes were read, so that none is
/// silently ignored.
pub struct Call<'a> {
    /// The version of the standard operators.
    pub opset: i64,
    node: &'a NodeProto,
    /// The path of the model's file, if it has one.
    model: Option<&'a Path>,
    /// `None` stands for an optional input that is left out.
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
        Self {
            opset,
            node,
            model,
            inputs_read: inputs
                .iter()
                .map(|input| Cell::new(input.is_none()))
                .collect(),
            inputs,
            attributes_read: vec![Cell::new(false); node.attribute.len()],
        }
    }

    /// Refuses whatever the operator's rule did not look at.
    pub fn check_all_read(&self) -> Result<()> {
        for (attribute, read) in self.node.attribute.iter().zip(&self.attributes_read) {
            if !read.get() {
                bail!("the attribute {:?} is not supported", attribute.name);
            }
        }
        for (name, read) in self.node.input.iter().zip(&self.inputs_read) {
            if !read.get() {
                bail!("its input {name:?} is not supported");
            }
        }
        Ok(())
    }

    pub fn input_count(&self) -> usize {
        self.inputs.len()
    }

    pub fn output_count(&self) -> usize {
        self.node.output.len()
    }

    pub fn optional_input(&self, index: usize) -> Option<&Value> {
        self.inputs_read.get(index)?.set(true);
        self.inputs[index].as_ref()
    }

    pub fn input(&self, index: usize) -> Result<&Value> {
        match self.optional_input(index) {
            Some(input) => Ok(input),
            None => bail!("input {index} is missing"),
        }
    }

    /// All inputs, of which there must be at least one.
    pub fn all_inputs(&self) -> Result<Vec<Value>> {
        let count = self.inputs.len().max(1);
        (0..count).map(|index| self.input(index).cloned()).collect()
    }

    /// The values of an input that must be a constant.
    pub fn known(&self, index: usize) -> Result<&Tensor> {
        match self.input(index)? {
            Value::Known(tensor) => Ok(tensor),
            Value::Node { .. } => bail!(
                "its input {:?} is computed at run time, and only a constant is supported",
                self.node.input[index]
            ),
        }
    }

    pub fn optional_known(&self, index: usize) -> Result<Option<&Tensor>> {
        match self.optional_input(index) {
            Some(_) => self.known(index).map(Some),
            None => Ok(None),
        }
    }

    /// Like [`Self::input`], for an input that must be a constant.
    pub fn known_input(&self, index: usize) -> Result<&Value> {
        self.known(index)?;
        self.input(index)
    }

    /// Integers that older opsets give as an attribute and newer ones as an input.
    pub fn list(&self, name: &str, index: usize) -> Result<Option<&[i64]>> {
        match self.optional_known(index)? {
            Some(tensor) => Ok(Some(tensor.ints()?)),
            None => self.ints(name),
        }
    }

    pub fn required_list(&self, name: &str, index: usize) -> Result<&[i64]> {
        self.list(name, index)?.ok_or_else(|| missing(name))
    }

    /// A number that older opsets give as an attribute and newer ones as an input.
    pub fn number(&self, name: &str, index: usize, default: f32) -> Result<f32> {
        match self.optional_known(index)? {
            Some(tensor) => tensor.scalar(),
            None => self.float(name, default),
        }
    }

    /// Accepts an attribute that cannot change what we compute, in float32 and outside training.
    pub fn ignore(&self, name: &str) {
        for (attribute, read) in self.node.attribute.iter().zip(&self.attributes_read) {
            if attribute.name == name {
                read.set(true);
            }
        }
    }

    /// Refuses any value of an integer attribute but its default, 0.
    pub fn require_zero(&self, name: &str) -> Result<()> {
        match self.int(name, 0)? {
            0 => Ok(()),
            value => bail!("{name} = {value} is not supported"),
        }
    }

    pub fn optional_int(&self, name: &str) -> Result<Option<i64>> {
        let attribute = self.attribute(name, AttributeKind::Int)?;
        Ok(attribute.map(|attribute| attribute.i.unwrap_or(0)))
    }

    pub fn required_int(&self, name: &str) -> Result<i64> {
        self.optional_int(name)?.ok_or_else(|| missing(name))
    }

    pub fn int(&self, name: &str, default: i64) -> Result<i64> {
        Ok(self.optional_int(name)?.unwrap_or(default))
    }

    /// A switch that is off by default.
    pub fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.int(name, 0)? != 0)
    }

    /// A positive integer of moderate size. It is required if there is no `default`.
    pub fn count(&self, name: &str, default: Option<usize>) -> Result<usize> {
        match self.optional_int(name)? {
            Some(value @ 1..=MAX_COUNT) => Ok(value as usize),
            Some(value) => bail!("{name} = {value} is out of range"),
            None => default.ok_or_else(|| missing(name)),
        }
    }

    /// The attribute `axis`, for a tensor of this rank.
    pub fn axis(&self, default: i64, rank: usize) -> Result<usize> {
        position(self.int("axis", default)?, rank, "axis")
    }

    pub fn optional_float(&self, name: &str) -> Result<Option<f32>> {
        let Some(attribute) = self.attribute(name, AttributeKind::Float)? else {
            return Ok(None);
        };
        let value = attribute.f.unwrap_or(0.0);
        if value.is_nan() {
            bail!("the attribute {name:?} is not a number");
        }
        Ok(Some(value))
    }

    pub fn float(&self, name: &str, default: f32) -> Result<f32> {
        Ok(self.optional_float(name)?.unwrap_or(default))
    }

    pub fn ints(&self, name: &str) -> Result<Option<&'a [i64]>> {
        let attribute = self.attribute(name, AttributeKind::Ints)?;
        Ok(attribute.map(|attribute| attribute.ints.as_slice()))
    }

    pub fn required_ints(&self, name: &str) -> Result<&'a [i64]> {
        self.ints(name)?.ok_or_else(|| missing(name))
    }

    pub fn floats(&self, name: &str) -> Result<Option<&'a [f32]>> {
        let Some(attribute) = self.attribute(name, AttributeKind::Floats)? else {
            return Ok(None);
        };
        if attribute.floats.iter().any(|value| value.is_nan()) {
            bail!("the attribute {name:?} holds a NaN");
        }
        Ok(Some(&attribute.floats))
    }

    /// The meaning of a text attribute. `choices` pairs each text that is allowed with its
    /// meaning, and starts with the default.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let Some(attribute) = self.attribute(name, AttributeKind::Text)? else {
            let (_, default) = choices[0];
            return Ok(default);
        };
        for &(text, meaning) in choices {
            if text.as_bytes() == attribute.s {
                return Ok(meaning);
            }
        }
        bail!(
            "{name} = {:?} is not supported",
            String::from_utf8_lossy(&attribute.s)
        )
    }

    pub fn text(&self, name: &str) -> Result<Option<String>> {
        let attribute = self.attribute(name, AttributeKind::Text)?;
        Ok(attribute.map(|attribute| String::from_utf8_lossy(&attribute.s).into_owned()))
    }

    pub fn texts(&self, name: &str) -> Result<Option<Vec<String>>> {
        let Some(attribute) = self.attribute(name, AttributeKind::Texts)? else {
            return Ok(None);
        };
        let texts = attribute
            .strings
            .iter()
            .map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        Ok(Some(texts.collect()))
    }

    pub fn tensor(&self, name: &str) -> Result<Option<Tensor>> {
        let attribute = self.attribute(name, AttributeKind::Tensor)?;
        match attribute.and_then(|attribute| attribute.t.as_deref()) {
            Some(stored) => storage::decode(stored, self.model).map(Some),
            None => Ok(None),
        }
    }

    fn attribute(&self, name: &str, kind: AttributeKind) -> Result<Option<&'a AttributeProto>> {
        let attributes = &self.node.attribute;
        let Some(index) = attributes
            .iter()
            .position(|attribute| attribute.name == name)
        else {
            return Ok(None);
        };
        self.attributes_read[index].set(true);
        if attributes[index].kind != kind as i32 {
            bail!("the attribute {name:?} must be of type {kind:?}");
        }
        Ok(Some(&attributes[index]))
    }
}

fn missing(name: &str) -> OnnxError {
    format!("{name:?} is missing").into()
}
