//! The input and the attributes of a recurrent layer, which its directions share.

use crate::model::onnx::builder::Builder;
use crate::model::onnx::call::Call;
use crate::model::onnx::error::{Result, bail};
use crate::model::onnx::operators::activations::{
    ELU_ALPHA, HARD_SIGMOID_OFFSET, HARD_SIGMOID_SLOPE, LEAKY_RELU_SLOPE,
};
use crate::model::onnx::value::Value;
use crate::model::{CellKind, Unary};

/// The inputs of the ONNX node, in their order. Only an LSTM has the last two.
#[derive(Clone, Copy)]
pub enum Argument {
    Sequence,
    InputWeights,
    StateWeights,
    Biases,
    SequenceLengths,
    InitialHidden,
    InitialCell,
    Peepholes,
}

/// For each value of the attribute `direction`, whether each of its directions runs backwards.
const DIRECTIONS: &[(&str, &[bool])] = &[
    ("forward", &[false]),
    ("reverse", &[true]),
    ("bidirectional", &[false, true]),
];

pub struct Layer {
    pub name: String,
    pub kind: CellKind,
    /// The input, as `[steps, batch, width]`.
    pub x: Value,
    pub steps: usize,
    pub batch: usize,
    pub width: usize,
    pub units: usize,
    /// Whether the node's inputs and outputs have the batch as their first axis.
    pub batch_first: bool,
    /// For each direction, whether it runs backwards.
    pub reversed: &'static [bool],
    /// The bound on what goes into a gate's activation.
    pub clip: Option<f32>,
    /// The activation functions of each direction.
    pub activations: Vec<Vec<Unary>>,
}

impl Layer {
    pub fn read(builder: &mut Builder, call: &Call, kind: CellKind) -> Result<Self> {
        let name = builder.claim_label();
        let batch_first = call.flag("layout")?;
        let x = batch_second(
            builder,
            call.input(Argument::Sequence as usize)?,
            batch_first,
        )?;
        let steps = x.shape()[0];
        if let Some(lengths) = call.optional_known(Argument::SequenceLengths as usize)?
            && lengths.ints()?.iter().any(|&length| length != steps as i64)
        {
            bail!("sequences that end before the input does are not supported");
        }
        let reversed = call.choice("direction", DIRECTIONS)?;
        let state_weights = call.known(Argument::StateWeights as usize)?;
        let units = call.count("hidden_size", state_weights.shape.last().copied())?;
        let clip = call.optional_float("clip")?;
        if clip.is_some_and(|clip| clip <= 0.0) {
            bail!("its clip is not positive");
        }
        let defaults: &[Unary] = match kind {
            CellKind::Lstm => &[Unary::Sigmoid, Unary::Tanh, Unary::Tanh],
            CellKind::Gru => &[Unary::Sigmoid, Unary::Tanh],
        };
        let activations = read_activations(call, defaults.repeat(reversed.len()))?;
        Ok(Self {
            name,
            kind,
            steps,
            batch: x.shape()[1],
            width: x.shape()[2],
            x,
            units,
            batch_first,
            reversed,
            clip,
            activations: activations.chunks(defaults.len()).map(Vec::from).collect(),
        })
    }

    /// The number of gates, with the candidate as one of them.
    pub fn gate_count(&self) -> usize {
        match self.kind {
            CellKind::Lstm => 4,
            CellKind::Gru => 3,
        }
    }
}

/// Puts the batch on the second axis of `x`, and refuses an `x` that does not have three.
pub fn batch_second(builder: &mut Builder, x: &Value, batch_first: bool) -> Result<Value> {
    let order = if batch_first { [1, 0, 2] } else { [0, 1, 2] };
    builder.transpose(x, &order)
}

fn read_activations(call: &Call, defaults: Vec<Unary>) -> Result<Vec<Unary>> {
    let alphas = call.floats("activation_alpha")?.unwrap_or_default();
    let betas = call.floats("activation_beta")?.unwrap_or_default();
    let Some(names) = call.texts("activations")? else {
        return Ok(defaults);
    };
    if names.len() != defaults.len() {
        bail!(
            "it has {} activations and needs {}",
            names.len(),
            defaults.len()
        );
    }
    // Each function that has parameters takes the next ones from the two lists.
    let mut alphas = alphas.iter().copied();
    let mut betas = betas.iter().copied();
    let mut functions = Vec::new();
    for name in names {
        functions.push(match name.to_lowercase().as_str() {
            "sigmoid" => Unary::Sigmoid,
            "tanh" => Unary::Tanh,
            "relu" => Unary::Relu,
            "softsign" => Unary::Softsign,
            "softplus" => Unary::Softplus,
            "leakyrelu" => Unary::LeakyRelu {
                slope: alphas.next().unwrap_or(LEAKY_RELU_SLOPE),
            },
            "elu" => Unary::Elu {
                alpha: alphas.next().unwrap_or(ELU_ALPHA),
                gamma: 1.0,
            },
            "hardsigmoid" => Unary::HardSigmoid {
                slope: alphas.next().unwrap_or(HARD_SIGMOID_SLOPE),
                offset: betas.next().unwrap_or(HARD_SIGMOID_OFFSET),
            },
            _ => bail!("the activation {name:?} is not supported"),
        });
    }
    Ok(functions)
}
