//! Unrolls LSTM and GRU layers. States and gates have the shape `[1, batch, units]`.

use crate::model::onnx::Outcome;
use crate::model::onnx::builder::{Builder, Value};
use crate::model::onnx::call::Call;
use crate::model::onnx::tensor::Tensor;
use crate::model::{Binary, CellKind, Recurrent, Step, Unary};

/// One direction of a layer.
struct Direction<'a> {
    call: &'a Call<'a>,
    index: usize,
    count: usize,
    units: usize,
    activations: &'a [Unary],
    clip: Option<f32>,
    batch_first: bool,
    /// What the names of its nodes start with.
    prefix: &'static str,
}

/// The weights that act on the state, as nodes that all steps share.
enum Cell {
    Lstm {
        weights: Value,
        bias: Option<Value>,
        peepholes: Option<[Value; 3]>,
    },
    Gru {
        gates: (Value, Option<Value>),
        candidate: (Value, Option<Value>),
        reset_after: bool,
    },
}

pub fn lstm(b: &mut Builder, call: &Call) -> Outcome<Vec<Value>> {
    call.unset("input_forget")?;
    unroll(
        b,
        call,
        CellKind::Lstm,
        &[Unary::Sigmoid, Unary::Tanh, Unary::Tanh],
    )
}

pub fn gru(b: &mut Builder, call: &Call) -> Outcome<Vec<Value>> {
    unroll(b, call, CellKind::Gru, &[Unary::Sigmoid, Unary::Tanh])
}

/// The hidden states of all steps, then the last hidden state and, for an LSTM, the last cell state.
fn unroll(b: &mut Builder, call: &Call, kind: CellKind, defaults: &[Unary]) -> Outcome<Vec<Value>> {
    let name = b.claim_label();
    let batch_first = call.flag("layout")?;
    let x = b.transpose(
        call.input(0)?,
        if batch_first { &[1, 0, 2] } else { &[0, 1, 2] },
    )?;
    let (steps, batch) = (x.shape()[0], x.shape()[1]);
    if let Some(lengths) = call.optional_known(4)?
        && lengths.ints()?.iter().any(|&length| length != steps as i64)
    {
        return Err("sequences that end before the input does are not supported".into());
    }
    let reversals: &[bool] =
        match call.choice("direction", &["forward", "reverse", "bidirectional"])? {
            "forward" => &[false],
            "reverse" => &[true],
            _ => &[false, true],
        };
    let units = call.count("hidden_size", call.known(2)?.shape.last().copied())?;
    let (count, clip) = (reversals.len(), call.optional_float("clip")?);
    if clip.is_some_and(|clip| clip <= 0.0) {
        return Err("its clip is not positive".into());
    }
    let activations = activations(call, defaults.repeat(count))?;

    let mut directions = Vec::new();
    for (index, activations) in activations.chunks(defaults.len()).enumerate() {
        let prefix = ["", "reverse/"][index];
        let direction = Direction {
            call,
            index,
            count,
            units,
            activations,
            clip,
            batch_first,
            prefix,
        };
        let mut layer = Recurrent {
            name: [&*name, ["", "/reverse"][index]].concat().into(),
            kind,
            weights: Vec::new(),
            steps: Vec::new(),
        };
        let mut results = direction.run(b, &x, reversals[index], &mut layer)?;
        results[0] = b.reshape(&results[0], &[steps, 1, batch, units])?;
        b.recurrent.push(layer);
        directions.push(results);
    }
    let join = |output: usize| {
        let parts: Vec<_> = directions
            .iter()
            .map(|results| results[output].clone())
            .collect();
        let joined = b.concat(&parts, usize::from(output == 0))?;
        if batch_first {
            b.transpose(
                &joined,
                if output == 0 {
                    &[2, 0, 1, 3]
                } else {
                    &[1, 0, 2]
                },
            )
        } else {
            Ok(joined)
        }
    };
    (0..directions[0].len()).map(join).collect()
}

/// Each function that has parameters takes the next ones from the two lists.
fn activations(call: &Call, defaults: Vec<Unary>) -> Outcome<Vec<Unary>> {
    let mut alphas = call
        .floats("activation_alpha")?
        .unwrap_or_default()
        .iter()
        .copied();
    let mut betas = call
        .floats("activation_beta")?
        .unwrap_or_default()
        .iter()
        .copied();
    let Some(names) = call.texts("activations")? else {
        return Ok(defaults);
    };
    if names.len() != defaults.len() {
        return Err(format!(
            "it has {} activations and needs {}",
            names.len(),
            defaults.len()
        ));
    }
    let function = |name: &String| match &*name.to_lowercase() {
        "sigmoid" => Ok(Unary::Sigmoid),
        "tanh" => Ok(Unary::Tanh),
        "relu" => Ok(Unary::Relu),
        "softsign" => Ok(Unary::Softsign),
        "softplus" => Ok(Unary::Softplus),
        "leakyrelu" => Ok(Unary::LeakyRelu {
            slope: alphas.next().unwrap_or(0.01),
        }),
        "elu" => Ok(Unary::Elu {
            alpha: alphas.next().unwrap_or(1.0),
            gamma: 1.0,
        }),
        "hardsigmoid" => Ok(Unary::HardSigmoid {
            slope: alphas.next().unwrap_or(0.2),
            offset: betas.next().unwrap_or(0.5),
        }),
        _ => Err(format!("the activation {name:?} is not supported")),
    };
    names.iter().map(function).collect()
}

impl Direction<'_> {
    fn run(
        &self,
        b: &mut Builder,
        x: &Value,
        reversed: bool,
        layer: &mut Recurrent,
    ) -> Outcome<Vec<Value>> {
        let (steps, batch, width) = (x.shape()[0], x.shape()[1], x.shape()[2]);
        if x.size() == 0 || x.known().is_some() {
            return Err("its input is empty or constant".into());
        }
        let gates = if layer.kind == CellKind::Lstm { 4 } else { 3 };
        let input_weights = self.own(b, 1, &[gates * self.units, width])?;
        let state_weights = self.own(b, 2, &[gates * self.units, self.units])?;
        let biases = self
            .call
            .optional(3)
            .map(|_| self.own(b, 3, &[2 * gates * self.units]))
            .transpose()?;
        let mut share = |b: &mut Builder,
                         role: &str,
                         weights: &Value,
                         first: usize,
                         count: usize,
                         first_bias: usize| {
            let part = self.part(b, weights, first, count, role)?;
            layer
                .weights
                .push(b.rename(&part, &format!("{}{role}_weights", self.prefix))?);
            let bias = biases
                .as_ref()
                .map(|biases| self.part(b, biases, first_bias, count, &format!("{role}_bias")));
            Outcome::Ok((part, bias.transpose()?))
        };
        let (weights, bias) = share(b, "input", &input_weights, 0, gates, 0)?;
        let mut states = vec![self.initial(b, 5, batch)?];
        let cell = if gates == 4 {
            states.push(self.initial(b, 6, batch)?);
            let (weights, bias) = share(b, "state", &state_weights, 0, 4, 4)?;
            Cell::Lstm {
                weights,
                bias,
                peepholes: self.peepholes(b)?,
            }
        } else {
            let gates = share(b, "state", &state_weights, 0, 2, 3)?;
            let candidate = share(b, "candidate", &state_weights, 2, 1, 5)?;
            Cell::Gru {
                gates,
                candidate,
                reset_after: self.call.flag("linear_before_reset")?,
            }
        };

        // One product serves the inputs of all steps.
        let projected = b.dense(x, &weights, bias.as_ref())?;
        let mut sequence = Vec::new();
        for step in 0..steps {
            let input = b.slice(
                &projected,
                0,
                if reversed { steps - 1 - step } else { step },
                1,
            )?;
            let gates = self.step(b, &cell, &input, &mut states)?;
            let mut name = |value: &Value, role: &str| {
                b.rename(value, &format!("{}{step}/{role}", self.prefix))
            };
            layer.steps.push(Step {
                hidden: name(&states[0], "hidden")?,
                cell: states.get(1).map(|cell| name(cell, "cell")).transpose()?,
                gates: gates
                    .iter()
                    .map(|(role, gate)| Ok((*role, name(gate, role)?)))
                    .collect::<Outcome<_>>()?,
            });
            sequence.push(states[0].clone());
        }
        if reversed {
            sequence.reverse();
        }
        states.insert(0, b.concat(&sequence, 0)?);
        Ok(states)
    }

    /// This direction's share of a constant input, which has this shape.
    fn own(&self, b: &mut Builder, index: usize, shape: &[usize]) -> Outcome<Value> {
        let (all, expected) = (self.call.known(index)?, [&[self.count], shape].concat());
        if all.shape != expected {
            return Err(format!(
                "input {index} has the shape {:?} and needs {expected:?}",
                all.shape
            ));
        }
        let own = b.slice(&all.clone().into(), 0, self.index, 1)?;
        b.reshape(&own, shape)
    }

    /// The rows of `count` gates from gate `first` on, as a node.
    fn part(
        &self,
        b: &mut Builder,
        weights: &Value,
        first: usize,
        count: usize,
        role: &str,
    ) -> Outcome<Value> {
        let rows = b.slice(weights, 0, first * self.units, count * self.units)?;
        b.shared(&rows, &format!("{}{role}", self.prefix))
    }

    fn peepholes(&self, b: &mut Builder) -> Outcome<Option<[Value; 3]>> {
        if self.call.optional(7).is_none() {
            return Ok(None);
        }
        let all = self.own(b, 7, &[3 * self.units])?;
        let [input, output, forget] = [0, 1, 2].map(|gate| self.part(b, &all, gate, 1, "peephole"));
        Ok(Some([input?, output?, forget?]))
    }

    /// A state that is the same for the whole batch is kept once, and broadcasts.
    fn initial(&self, b: &mut Builder, index: usize, batch: usize) -> Outcome<Value> {
        let Some(given) = self.call.optional(index) else {
            return Ok(Tensor::of_floats(vec![0.0; self.units], &[1, 1, self.units]).into());
        };
        let all = b.transpose(
            given,
            if self.batch_first {
                &[1, 0, 2]
            } else {
                &[0, 1, 2]
            },
        )?;
        if all.shape() != [self.count, batch, self.units] {
            return Err(format!(
                "an initial state of shape {:?} does not suit it",
                given.shape()
            ));
        }
        let own = b.slice(&all, 0, self.index, 1)?;
        let values = own.known().map(Tensor::floats).transpose()?;
        let alike = values.is_some_and(|values| {
            values
                .chunks(self.units)
                .all(|row| *row == values[..self.units])
        });
        if alike {
            b.slice(&own, 1, 0, 1)
        } else {
            Ok(own)
        }
    }

    fn of_gate(&self, b: &mut Builder, all: &Value, gate: usize) -> Outcome<Value> {
        b.slice(all, 2, gate * self.units, self.units)
    }

    fn activate(&self, b: &mut Builder, function: usize, x: &Value) -> Outcome<Value> {
        let x = self.clip.map_or(Ok(x.clone()), |clip| {
            b.unary(
                Unary::Clip {
                    min: -clip,
                    max: clip,
                },
                x,
            )
        })?;
        b.unary(self.activations[function], &x)
    }

    /// Replaces the states, hidden first, with the next ones and returns the gates.
    fn step(
        &self,
        b: &mut Builder,
        cell: &Cell,
        input: &Value,
        states: &mut [Value],
    ) -> Outcome<Vec<(&'static str, Value)>> {
        match cell {
            Cell::Lstm {
                weights,
                bias,
                peepholes,
            } => {
                let recalled = b.dense(&states[0], weights, bias.as_ref())?;
                let sums = b.binary(Binary::Add, input, &recalled)?;
                let gate = |b: &mut Builder, gate: usize, memory: &Value| {
                    let mut sum = self.of_gate(b, &sums, gate)?;
                    if let Some(peephole) =
                        peepholes.as_ref().and_then(|peepholes| peepholes.get(gate))
                    {
                        let glimpse = b.binary(Binary::Mul, peephole, memory)?;
                        sum = b.binary(Binary::Add, &sum, &glimpse)?;
                    }
                    self.activate(b, usize::from(gate == 3), &sum)
                };
                let (input, forget, candidate) = (
                    gate(b, 0, &states[1])?,
                    gate(b, 2, &states[1])?,
                    gate(b, 3, &states[1])?,
                );
                let (kept, added) = (
                    b.binary(Binary::Mul, &forget, &states[1])?,
                    b.binary(Binary::Mul, &input, &candidate)?,
                );
                states[1] = b.binary(Binary::Add, &kept, &added)?;
                let (output, squashed) = (
                    gate(b, 1, &states[1])?,
                    b.unary(self.activations[2], &states[1])?,
                );
                states[0] = b.binary(Binary::Mul, &output, &squashed)?;
                Ok(vec![
                    ("input", input),
                    ("output", output),
                    ("forget", forget),
                    ("candidate", candidate),
                ])
            }
            Cell::Gru {
                gates,
                candidate: (weights, bias),
                reset_after,
            } => {
                let recalled = b.dense(&states[0], &gates.0, gates.1.as_ref())?;
                let gate = |b: &mut Builder, gate: usize, recalled: &Value| {
                    let given = self.of_gate(b, input, gate)?;
                    let sum = b.binary(Binary::Add, &given, recalled)?;
                    self.activate(b, usize::from(gate == 2), &sum)
                };
                let (for_update, for_reset) = (
                    self.of_gate(b, &recalled, 0)?,
                    self.of_gate(b, &recalled, 1)?,
                );
                let (update, reset) = (gate(b, 0, &for_update)?, gate(b, 1, &for_reset)?);
                let recalled = if *reset_after {
                    let product = b.dense(&states[0], weights, bias.as_ref())?;
                    b.binary(Binary::Mul, &reset, &product)?
                } else {
                    let kept = b.binary(Binary::Mul, &reset, &states[0])?;
                    b.dense(&kept, weights, bias.as_ref())?
                };
                let candidate = gate(b, 2, &recalled)?;
                let difference = b.binary(Binary::Sub, &states[0], &candidate)?;
                let kept = b.binary(Binary::Mul, &update, &difference)?;
                states[0] = b.binary(Binary::Add, &candidate, &kept)?;
                Ok(vec![
                    ("update", update),
                    ("reset", reset),
                    ("candidate", candidate),
                ])
            }
        }
    }
}
