//! The table from ONNX operators to the rules that lower them. Differences between opsets end here.
//!
//! The default values of attributes, here and in the files below, are those of the ONNX standard.

mod activations;
mod arithmetic;
mod attention;
mod constants;
mod convolution;
mod dynamic;
mod einsum;
mod fused;
mod indexing;
mod layers;
mod logic;
mod normalise;
mod pooling;
mod quantised;
mod recurrent;
mod reductions;
mod resize;
mod shapes;
mod sliding;

use std::cmp::Ordering;
use std::collections::BTreeSet;

use super::builder::Builder;
use super::call::Call;
use super::error::{Result, bail};
use super::parse::is_standard;
use super::proto::NodeProto;
use super::value::Value;
use crate::model::{Binary, Unary};

/// What is left to do with a model that cannot be read.
pub const RUN_IT_YOURSELF: &str = "To check it against a run on another version of the model, give \
                                   its answers to `verify --predictions`";

/// How to build an operator from our primitives.
#[derive(Clone, Copy)]
pub enum Rule {
    /// A function that builds the operator's one output.
    One(fn(&mut Builder, &Call) -> Result<Value>),
    /// A function that builds several outputs.
    Many(fn(&mut Builder, &Call) -> Result<Vec<Value>>),
    /// A function that builds some of several outputs.
    Some(fn(&mut Builder, &Call) -> Result<Vec<Option<Value>>>),
    /// One of our primitives, with no attributes.
    Unary(Unary),
    /// One of our primitives, with no attributes.
    Binary(Binary),
    /// Combines any number of inputs, from left to right.
    Variadic(Binary),
    /// Reduces over the axes that the node names.
    Reduce(reductions::Reducer),
    /// Applies a function to each value of a constant.
    MapConstant(fn(f32) -> f32),
    /// Compares two inputs, value by value.
    Compare(fn(Ordering) -> bool),
}

/// The supported operators of the standard domain. docs/models.md lists the same names.
pub const RULES: &[(&str, Rule)] = &[
    // Layers
    ("Conv", Rule::One(convolution::conv)),
    ("ConvTranspose", Rule::One(convolution::transposed)),
    ("Gemm", Rule::One(layers::gemm)),
    ("MatMul", Rule::One(layers::matmul)),
    ("Einsum", Rule::One(einsum::einsum)),
    ("Attention", Rule::One(attention::standard)),
    ("Dropout", Rule::One(layers::dropout)),
    ("LSTM", Rule::Many(recurrent::lstm)),
    ("GRU", Rule::Many(recurrent::gru)),
    ("MaxPool", Rule::One(pooling::max)),
    ("AveragePool", Rule::One(pooling::average)),
    ("GlobalAveragePool", Rule::One(pooling::global_average)),
    ("GlobalMaxPool", Rule::One(pooling::global_max)),
    ("Resize", Rule::One(resize::resize)),
    ("Upsample", Rule::One(resize::resize)),
    // Normalisation
    ("BatchNormalization", Rule::One(normalise::batch)),
    ("LayerNormalization", Rule::One(normalise::layer)),
    ("RMSNormalization", Rule::One(normalise::root_mean_square)),
    ("InstanceNormalization", Rule::One(normalise::instance)),
    ("GroupNormalization", Rule::One(normalise::group)),
    ("LpNormalization", Rule::One(normalise::to_unit_norm)),
    ("LRN", Rule::One(normalise::local_response)),
    ("Softmax", Rule::One(normalise::softmax)),
    ("LogSoftmax", Rule::One(normalise::log_softmax)),
    // Activations
    ("Relu", Rule::Unary(Unary::Relu)),
    ("LeakyRelu", Rule::One(activations::leaky_relu)),
    ("PRelu", Rule::One(activations::parametric_relu)),
    ("Elu", Rule::One(activations::elu)),
    ("Selu", Rule::One(activations::selu)),
    ("Celu", Rule::One(activations::celu)),
    ("Sigmoid", Rule::Unary(Unary::Sigmoid)),
    ("HardSigmoid", Rule::One(activations::hard_sigmoid)),
    ("Swish", Rule::One(activations::swish)),
    ("HardSwish", Rule::One(activations::hard_swish)),
    ("Mish", Rule::One(activations::mish)),
    ("Gelu", Rule::One(activations::gelu)),
    ("Tanh", Rule::Unary(Unary::Tanh)),
    ("Softplus", Rule::Unary(Unary::Softplus)),
    ("Softsign", Rule::Unary(Unary::Softsign)),
    ("Clip", Rule::One(activations::clip)),
    // Arithmetic
    ("Add", Rule::Binary(Binary::Add)),
    ("Sub", Rule::Binary(Binary::Sub)),
    ("Mul", Rule::Binary(Binary::Mul)),
    ("Div", Rule::Binary(Binary::Div)),
    ("Sum", Rule::Variadic(Binary::Add)),
    ("Max", Rule::Variadic(Binary::Max)),
    ("Min", Rule::Variadic(Binary::Min)),
    ("Mean", Rule::One(arithmetic::mean)),
    ("Pow", Rule::One(arithmetic::power)),
    ("Neg", Rule::One(arithmetic::neg)),
    ("Reciprocal", Rule::One(arithmetic::reciprocal)),
    ("Abs", Rule::Unary(Unary::Abs)),
    ("Sqrt", Rule::Unary(Unary::Sqrt)),
    ("Exp", Rule::Unary(Unary::Exp)),
    ("Log", Rule::Unary(Unary::Log)),
    ("Erf", Rule::Unary(Unary::Erf)),
    ("Round", Rule::Unary(Unary::Round)),
    ("Atan", Rule::Unary(Unary::Atan)),
    ("Sign", Rule::One(logic::sign)),
    ("CumSum", Rule::One(indexing::cumulative_sum)),
    ("ReduceSum", Rule::Reduce(reductions::sum)),
    ("ReduceMean", Rule::Reduce(reductions::mean)),
    ("ReduceMax", Rule::Reduce(reductions::max)),
    ("ReduceMin", Rule::Reduce(reductions::min)),
    ("ReduceL1", Rule::Reduce(reductions::l1_norm)),
    ("ReduceL2", Rule::Reduce(reductions::l2_norm)),
    ("ReduceSumSquare", Rule::Reduce(reductions::sum_of_squares)),
    // Comparisons and logic
    ("Equal", Rule::Compare(Ordering::is_eq)),
    ("Less", Rule::Compare(Ordering::is_lt)),
    ("LessOrEqual", Rule::Compare(Ordering::is_le)),
    ("Greater", Rule::Compare(Ordering::is_gt)),
    ("GreaterOrEqual", Rule::Compare(Ordering::is_ge)),
    ("IsNaN", Rule::One(logic::is_nan)),
    ("IsInf", Rule::One(logic::is_infinite)),
    ("And", Rule::One(logic::and)),
    ("Or", Rule::One(logic::or)),
    ("Xor", Rule::One(logic::xor)),
    ("Not", Rule::One(logic::not)),
    ("Where", Rule::One(logic::select)),
    // Moving elements
    ("Identity", Rule::One(shapes::identity)),
    ("Cast", Rule::One(constants::cast)),
    ("CastLike", Rule::One(constants::cast_like)),
    ("Reshape", Rule::One(shapes::reshape)),
    ("Flatten", Rule::One(shapes::flatten)),
    ("Squeeze", Rule::One(shapes::squeeze)),
    ("Unsqueeze", Rule::One(shapes::unsqueeze)),
    ("Transpose", Rule::One(shapes::transpose)),
    ("Concat", Rule::One(shapes::concat)),
    ("Split", Rule::Many(shapes::split)),
    ("Slice", Rule::One(shapes::slice)),
    ("Gather", Rule::One(shapes::gather)),
    ("GatherND", Rule::One(indexing::gather_slices)),
    ("GatherElements", Rule::One(indexing::gather_elements)),
    ("ScatterND", Rule::One(indexing::scatter_slices)),
    ("ScatterElements", Rule::One(indexing::scatter_elements)),
    ("Trilu", Rule::One(indexing::triangle)),
    ("DepthToSpace", Rule::One(shapes::depth_to_space)),
    ("SpaceToDepth", Rule::One(shapes::space_to_depth)),
    ("Expand", Rule::One(shapes::expand)),
    ("Tile", Rule::One(shapes::tile)),
    ("Pad", Rule::One(shapes::pad)),
    // Shape arithmetic, on constants only
    ("Constant", Rule::One(constants::constant)),
    ("ConstantOfShape", Rule::One(constants::of_shape)),
    ("Shape", Rule::One(constants::shape)),
    ("Size", Rule::One(constants::size)),
    ("Range", Rule::One(constants::range)),
    ("Mod", Rule::One(constants::remainder)),
    ("ReduceProd", Rule::Reduce(reductions::product)),
    ("Floor", Rule::MapConstant(f32::floor)),
    ("Ceil", Rule::MapConstant(f32::ceil)),
    ("Sin", Rule::MapConstant(f32::sin)),
    ("Cos", Rule::MapConstant(f32::cos)),
    // Quantisation
    ("QuantizeLinear", Rule::One(quantised::quantize)),
    ("DequantizeLinear", Rule::One(quantised::dequantize)),
    ("QLinearConv", Rule::One(quantised::conv)),
    ("QLinearMatMul", Rule::One(quantised::matmul)),
    ("DynamicQuantizeLinear", Rule::Many(dynamic::quantize)),
    ("ConvInteger", Rule::One(dynamic::conv)),
    ("MatMulInteger", Rule::One(dynamic::matmul)),
    // onnxruntime writes this one into the standard domain.
    (
        "SimplifiedLayerNormalization",
        Rule::One(normalise::root_mean_square),
    ),
];

/// What the names of onnxruntime's own operators start with.
pub const MICROSOFT: &str = "com.microsoft.";

/// The supported ones among those, without that start.
pub const MICROSOFT_RULES: &[(&str, Rule)] = &[
    // Quantisation
    ("QuantizeLinear", Rule::One(quantised::quantize)),
    ("DequantizeLinear", Rule::One(quantised::dequantize)),
    ("QGemm", Rule::One(quantised::gemm)),
    ("QLinearAdd", Rule::One(quantised::add)),
    ("QLinearMul", Rule::One(quantised::mul)),
    ("QLinearConcat", Rule::One(quantised::concat)),
    ("QLinearSigmoid", Rule::One(quantised::sigmoid)),
    ("QLinearLeakyRelu", Rule::One(quantised::leaky_relu)),
    ("QLinearSoftmax", Rule::One(quantised::softmax)),
    ("QLinearAveragePool", Rule::One(quantised::average_pool)),
    (
        "QLinearGlobalAveragePool",
        Rule::One(quantised::global_average_pool),
    ),
    (
        "DynamicQuantizeMatMul",
        Rule::One(dynamic::quantize_and_matmul),
    ),
    ("MatMulIntegerToFloat", Rule::One(dynamic::matmul_to_float)),
    ("MatMulNBits", Rule::One(dynamic::matmul_with_few_bits)),
    // Fused by onnxruntime
    ("FusedConv", Rule::One(fused::conv)),
    ("FusedGemm", Rule::One(fused::gemm)),
    ("FusedMatMul", Rule::One(fused::matmul)),
    ("Gelu", Rule::One(fused::gelu)),
    ("BiasGelu", Rule::One(fused::gelu)),
    ("FastGelu", Rule::One(fused::fast_gelu)),
    ("QuickGelu", Rule::One(fused::quick_gelu)),
    ("SkipLayerNormalization", Rule::Some(fused::skip_layer_norm)),
    ("Attention", Rule::One(attention::with_projection)),
    ("MultiHeadAttention", Rule::One(attention::multi_head)),
];

/// The operators whose inputs after the first are weights, which must be known.
const WITH_WEIGHTS: [&str; 4] = ["Conv", "ConvTranspose", "FusedConv", "BatchNormalization"];

pub fn has_weights(node: &NodeProto) -> bool {
    WITH_WEIGHTS.contains(&node.op_type.as_str())
}

impl Rule {
    /// Builds the operator and returns those of its outputs that are supported.
    pub fn apply(self, builder: &mut Builder, call: &Call) -> Result<Vec<Option<Value>>> {
        let output = match self {
            Self::Some(build) => return build(builder, call),
            Self::Many(build) => return Ok(build(builder, call)?.into_iter().map(Some).collect()),
            Self::One(build) => build(builder, call)?,
            Self::Unary(function) => builder.unary(function, call.input(0)?)?,
            Self::Binary(function) => builder.binary(function, call.input(0)?, call.input(1)?)?,
            Self::Variadic(function) => arithmetic::combine(builder, call, function)?,
            Self::Reduce(reducer) => reductions::reduce(builder, call, reducer)?,
            Self::MapConstant(function) => builder.map(call.known(0)?, function)?,
            Self::Compare(holds) => logic::compare(builder, call.input(0)?, call.input(1)?, holds)?,
        };
        Ok(vec![Some(output)])
    }
}

/// The rule for each node. If some have none, the error lists all their operators at once.
pub fn rules_for(nodes: &[&NodeProto]) -> Result<Vec<Rule>> {
    let mut rules = Vec::new();
    let mut unsupported = BTreeSet::new();
    for node in nodes {
        let name = full_name(node);
        if let Some(rule) = rule_named(&name) {
            rules.push(rule);
        } else {
            unsupported.insert(name);
        }
    }
    if !unsupported.is_empty() {
        let names: Vec<_> = unsupported
            .iter()
            .map(|name| name.escape_debug().to_string())
            .collect();
        let remedy = match names.iter().any(|name| name.contains(".nchwc.")) {
            true => "let onnxruntime save the model at the level ORT_ENABLE_EXTENDED, not above",
            false => {
                "export the model without them (docs/models.md lists those that are supported)"
            }
        };
        bail!(
            "unsupported operators: {}; {remedy}. {RUN_IT_YOURSELF}",
            names.join(", ")
        );
    }
    Ok(rules)
}

fn rule_named(full_name: &str) -> Option<Rule> {
    let (rules, name) = match full_name.strip_prefix(MICROSOFT) {
        Some(name) => (MICROSOFT_RULES, name),
        None => (RULES, full_name),
    };
    let &(_, rule) = rules.iter().find(|(supported, _)| *supported == name)?;
    Some(rule)
}

/// The operator's name, after its domain unless that is the standard one.
fn full_name(node: &NodeProto) -> String {
    if is_standard(&node.domain) {
        node.op_type.clone()
    } else {
        format!("{}.{}", node.domain, node.op_type)
    }
}
