//! The table from ONNX operators to the rules that lower them. Differences between opsets end here.

mod constants;
mod layers;
mod math;
mod normalise;
mod quantised;
mod recurrent;
mod shapes;
mod windows;

use std::cmp::Ordering;

use super::Outcome;
use super::builder::{Builder, Value};
use super::call::Call;
use super::proto::NodeProto;
use crate::model::{Binary, Reduction, Unary};

use Rule::{Many, One};

#[derive(Clone, Copy)]
pub enum Rule {
    One(fn(&mut Builder, &Call) -> Outcome<Value>),
    /// For an operator with several outputs.
    Many(fn(&mut Builder, &Call) -> Outcome<Vec<Value>>),
}

pub const RULES: &[(&str, Rule)] = &[
    // Layers
    ("Conv", One(windows::conv)),
    ("Gemm", One(layers::gemm)),
    (
        "MatMul",
        One(|b, call| layers::product(b, call.input(0)?, call.input(1)?)),
    ),
    ("Dropout", One(layers::dropout)),
    ("LSTM", Many(recurrent::lstm)),
    ("GRU", Many(recurrent::gru)),
    ("MaxPool", One(windows::max_pool)),
    (
        "AveragePool",
        One(|b, call| windows::average_pool(b, call, call.input(0)?)),
    ),
    (
        "GlobalAveragePool",
        One(|b, call| windows::global_pool(b, Reduction::Mean, call.input(0)?)),
    ),
    (
        "GlobalMaxPool",
        One(|b, call| windows::global_pool(b, Reduction::Max, call.input(0)?)),
    ),
    // Normalisation
    ("BatchNormalization", One(normalise::batch)),
    ("LayerNormalization", One(normalise::layer)),
    ("RMSNormalization", One(normalise::root_mean_square)),
    ("InstanceNormalization", One(normalise::instance)),
    ("GroupNormalization", One(normalise::group)),
    ("LRN", One(normalise::local_response)),
    (
        "Softmax",
        One(|b, call| normalise::softmax(b, call, call.input(0)?, call.opset, false)),
    ),
    (
        "LogSoftmax",
        One(|b, call| normalise::softmax(b, call, call.input(0)?, call.opset, true)),
    ),
    // Activations
    ("Relu", One(|b, call| b.unary(Unary::Relu, call.input(0)?))),
    (
        "LeakyRelu",
        One(|b, call| {
            b.unary(
                Unary::LeakyRelu {
                    slope: call.float("alpha", 0.01)?,
                },
                call.input(0)?,
            )
        }),
    ),
    ("PRelu", One(math::parametric_relu)),
    (
        "Elu",
        One(|b, call| {
            b.unary(
                Unary::Elu {
                    alpha: call.float("alpha", 1.0)?,
                    gamma: 1.0,
                },
                call.input(0)?,
            )
        }),
    ),
    ("Selu", One(math::selu)),
    (
        "Sigmoid",
        One(|b, call| b.unary(Unary::Sigmoid, call.input(0)?)),
    ),
    ("HardSigmoid", One(math::hard_sigmoid)),
    ("Swish", One(math::swish)),
    ("HardSwish", One(math::hard_swish)),
    ("Mish", One(math::mish)),
    ("Gelu", One(math::gelu)),
    ("Tanh", One(|b, call| b.unary(Unary::Tanh, call.input(0)?))),
    (
        "Softplus",
        One(|b, call| b.unary(Unary::Softplus, call.input(0)?)),
    ),
    (
        "Softsign",
        One(|b, call| b.unary(Unary::Softsign, call.input(0)?)),
    ),
    ("Clip", One(math::clip)),
    // Arithmetic
    (
        "Add",
        One(|b, call| b.binary(Binary::Add, call.input(0)?, call.input(1)?)),
    ),
    (
        "Sub",
        One(|b, call| b.binary(Binary::Sub, call.input(0)?, call.input(1)?)),
    ),
    (
        "Mul",
        One(|b, call| b.binary(Binary::Mul, call.input(0)?, call.input(1)?)),
    ),
    (
        "Div",
        One(|b, call| b.binary(Binary::Div, call.input(0)?, call.input(1)?)),
    ),
    ("Sum", One(|b, call| math::combine(b, call, Binary::Add))),
    ("Max", One(|b, call| math::combine(b, call, Binary::Max))),
    ("Min", One(|b, call| math::combine(b, call, Binary::Min))),
    ("Mean", One(math::mean)),
    ("Pow", One(math::power)),
    ("Neg", One(|b, call| math::negate(b, call.input(0)?))),
    (
        "Reciprocal",
        One(|b, call| b.binary(Binary::Div, &Value::scalar(1.0), call.input(0)?)),
    ),
    ("Abs", One(|b, call| b.unary(Unary::Abs, call.input(0)?))),
    ("Sqrt", One(|b, call| b.unary(Unary::Sqrt, call.input(0)?))),
    ("Exp", One(|b, call| b.unary(Unary::Exp, call.input(0)?))),
    ("Log", One(|b, call| b.unary(Unary::Log, call.input(0)?))),
    ("Erf", One(|b, call| b.unary(Unary::Erf, call.input(0)?))),
    (
        "Round",
        One(|b, call| b.unary(Unary::Round, call.input(0)?)),
    ),
    ("Where", One(math::select)),
    (
        "ReduceSum",
        One(|b, call| math::reduce(b, call, |b, x, axes| b.reduce(Reduction::Sum, x, axes))),
    ),
    (
        "ReduceMean",
        One(|b, call| math::reduce(b, call, |b, x, axes| b.reduce(Reduction::Mean, x, axes))),
    ),
    (
        "ReduceMax",
        One(|b, call| math::reduce(b, call, |b, x, axes| b.reduce(Reduction::Max, x, axes))),
    ),
    (
        "ReduceMin",
        One(|b, call| math::reduce(b, call, math::minimum)),
    ),
    (
        "ReduceL2",
        One(|b, call| math::reduce(b, call, math::length)),
    ),
    // Moving elements
    ("Identity", One(|_, call| call.input(0).cloned())),
    ("Cast", One(constants::cast)),
    ("CastLike", One(constants::cast_like)),
    ("Reshape", One(shapes::reshape)),
    ("Flatten", One(shapes::flatten)),
    ("Squeeze", One(shapes::squeeze)),
    ("Unsqueeze", One(shapes::unsqueeze)),
    ("Transpose", One(shapes::transpose)),
    (
        "Concat",
        One(|b, call| shapes::concat(b, call, &call.all()?)),
    ),
    ("Split", Many(shapes::split)),
    ("Slice", One(shapes::slice)),
    ("Gather", One(shapes::gather)),
    ("Expand", One(shapes::expand)),
    ("Tile", One(shapes::tile)),
    ("Pad", One(shapes::pad)),
    // Shape arithmetic, on constants only
    ("Constant", One(constants::constant)),
    ("ConstantOfShape", One(constants::of_shape)),
    ("Shape", One(constants::shape)),
    ("Size", One(constants::size)),
    ("Range", One(constants::range)),
    ("Mod", One(constants::remainder)),
    (
        "ReduceProd",
        One(|b, call| math::reduce(b, call, constants::product)),
    ),
    ("Floor", One(|b, call| b.map(call.known(0)?, f32::floor))),
    ("Ceil", One(|b, call| b.map(call.known(0)?, f32::ceil))),
    ("Sin", One(|b, call| b.map(call.known(0)?, f32::sin))),
    ("Cos", One(|b, call| b.map(call.known(0)?, f32::cos))),
    (
        "Equal",
        One(|b, call| constants::compare(b, call, Ordering::is_eq)),
    ),
    (
        "Less",
        One(|b, call| constants::compare(b, call, Ordering::is_lt)),
    ),
    (
        "LessOrEqual",
        One(|b, call| constants::compare(b, call, Ordering::is_le)),
    ),
    (
        "Greater",
        One(|b, call| constants::compare(b, call, Ordering::is_gt)),
    ),
    (
        "GreaterOrEqual",
        One(|b, call| constants::compare(b, call, Ordering::is_ge)),
    ),
    (
        "And",
        One(|b, call| {
            b.binary(
                Binary::Min,
                &call.known(0)?.clone().into(),
                &call.known(1)?.clone().into(),
            )
        }),
    ),
    (
        "Or",
        One(|b, call| {
            b.binary(
                Binary::Max,
                &call.known(0)?.clone().into(),
                &call.known(1)?.clone().into(),
            )
        }),
    ),
    ("Not", One(constants::not)),
    // Quantisation
    ("QuantizeLinear", One(quantised::quantize)),
    ("DequantizeLinear", One(quantised::dequantize)),
    ("QLinearConv", One(quantised::conv)),
    ("QLinearMatMul", One(quantised::product)),
    ("com.microsoft.QuantizeLinear", One(quantised::quantize)),
    ("com.microsoft.DequantizeLinear", One(quantised::dequantize)),
    ("com.microsoft.QGemm", One(quantised::gemm)),
    (
        "com.microsoft.QLinearAdd",
        One(|b, call| quantised::binary(b, call, Binary::Add)),
    ),
    (
        "com.microsoft.QLinearMul",
        One(|b, call| quantised::binary(b, call, Binary::Mul)),
    ),
    ("com.microsoft.QLinearConcat", One(quantised::concat)),
    (
        "com.microsoft.QLinearSigmoid",
        One(|b, call| quantised::around(b, call, |b, x| b.unary(Unary::Sigmoid, x))),
    ),
    ("com.microsoft.QLinearLeakyRelu", One(quantised::leaky_relu)),
    ("com.microsoft.QLinearSoftmax", One(quantised::softmax)),
    (
        "com.microsoft.QLinearAveragePool",
        One(quantised::average_pool),
    ),
    (
        "com.microsoft.QLinearGlobalAveragePool",
        One(quantised::global_average_pool),
    ),
];

pub fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

/// The operator's name, after its domain unless that is the standard one.
pub fn full_name(node: &NodeProto) -> String {
    if is_standard(&node.domain) {
        node.op_type.clone()
    } else {
        format!("{}.{}", node.domain, node.op_type)
    }
}

pub fn find(full_name: &str) -> Option<Rule> {
    RULES
        .iter()
        .find(|(name, _)| *name == full_name)
        .map(|&(_, rule)| rule)
}
