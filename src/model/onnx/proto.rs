//! The parts of ONNX's protocol buffer messages that we use. Decoding skips all other fields.
//!
//! The command-line tests include this file by its path, so it must use nothing else of the crate.

use prost::bytes::Bytes;
use prost::{Enumeration, Message};

#[derive(Clone, PartialEq, Message)]
pub struct ModelProto {
    #[prost(int64, tag = "1")]
    pub ir_version: i64,
    #[prost(string, tag = "2")]
    pub producer_name: String,
    #[prost(message, optional, tag = "7")]
    pub graph: Option<GraphProto>,
    #[prost(message, repeated, tag = "8")]
    pub opset_import: Vec<OpsetProto>,
    #[prost(message, repeated, tag = "14")]
    pub metadata: Vec<EntryProto>,
    #[prost(message, repeated, tag = "25")]
    pub functions: Vec<FunctionProto>,
}

#[derive(Clone, PartialEq, Message)]
pub struct FunctionProto {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, repeated, tag = "4")]
    pub input: Vec<String>,
    #[prost(string, repeated, tag = "5")]
    pub output: Vec<String>,
    #[prost(message, repeated, tag = "7")]
    pub node: Vec<NodeProto>,
    #[prost(message, repeated, tag = "9")]
    pub opset_import: Vec<OpsetProto>,
    #[prost(string, tag = "10")]
    pub domain: String,
    /// For the attributes that a call leaves out.
    #[prost(message, repeated, tag = "11")]
    pub defaults: Vec<AttributeProto>,
    #[prost(string, tag = "13")]
    pub overload: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct OpsetProto {
    #[prost(string, tag = "1")]
    pub domain: String,
    #[prost(int64, tag = "2")]
    pub version: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct GraphProto {
    #[prost(message, repeated, tag = "1")]
    pub node: Vec<NodeProto>,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(message, repeated, tag = "5")]
    pub initializer: Vec<TensorProto>,
    #[prost(message, repeated, tag = "11")]
    pub input: Vec<ValueInfoProto>,
    #[prost(message, repeated, tag = "12")]
    pub output: Vec<ValueInfoProto>,
}

/// A model's lists with nothing in their items, which can be counted without allocating.
#[derive(Clone, PartialEq, Message)]
pub struct ModelCounts {
    #[prost(message, optional, tag = "7")]
    pub graph: Option<GraphCounts>,
    #[prost(message, repeated, tag = "25")]
    pub functions: Vec<FunctionCounts>,
}

#[derive(Clone, PartialEq, Message)]
pub struct FunctionCounts {
    #[prost(message, repeated, tag = "7")]
    pub node: Vec<()>,
}

#[derive(Clone, PartialEq, Message)]
pub struct GraphCounts {
    #[prost(message, repeated, tag = "1")]
    pub node: Vec<()>,
    #[prost(message, repeated, tag = "5")]
    pub initializer: Vec<()>,
    #[prost(message, repeated, tag = "11")]
    pub input: Vec<()>,
    #[prost(message, repeated, tag = "12")]
    pub output: Vec<()>,
    #[prost(message, repeated, tag = "15")]
    pub sparse_initializer: Vec<()>,
}

#[derive(Clone, PartialEq, Message)]
pub struct NodeProto {
    #[prost(string, repeated, tag = "1")]
    pub input: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    pub output: Vec<String>,
    #[prost(string, tag = "3")]
    pub name: String,
    #[prost(string, tag = "4")]
    pub op_type: String,
    #[prost(message, repeated, tag = "5")]
    pub attribute: Vec<AttributeProto>,
    #[prost(string, tag = "7")]
    pub domain: String,
    #[prost(string, tag = "8")]
    pub overload: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct AttributeProto {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(float, optional, tag = "2")]
    pub f: Option<f32>,
    #[prost(int64, optional, tag = "3")]
    pub i: Option<i64>,
    #[prost(bytes = "vec", tag = "4")]
    pub s: Vec<u8>,
    #[prost(message, optional, boxed, tag = "5")]
    pub t: Option<Box<TensorProto>>,
    #[prost(float, repeated, packed = "false", tag = "7")]
    pub floats: Vec<f32>,
    #[prost(int64, repeated, packed = "false", tag = "8")]
    pub ints: Vec<i64>,
    #[prost(bytes = "vec", repeated, tag = "9")]
    pub strings: Vec<Vec<u8>>,
    #[prost(enumeration = "AttributeKind", tag = "20")]
    pub kind: i32,
    /// Inside a function, the attribute of the call that gives this one its value.
    #[prost(string, tag = "21")]
    pub reference: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum AttributeKind {
    Undefined = 0,
    Float = 1,
    Int = 2,
    Text = 3,
    Tensor = 4,
    Floats = 6,
    Ints = 7,
    Texts = 8,
}

#[derive(Clone, PartialEq, Message)]
pub struct TensorProto {
    #[prost(int64, repeated, packed = "false", tag = "1")]
    pub dims: Vec<i64>,
    #[prost(int32, tag = "2")]
    pub data_type: i32,
    #[prost(float, repeated, tag = "4")]
    pub float_data: Vec<f32>,
    #[prost(int32, repeated, tag = "5")]
    pub int32_data: Vec<i32>,
    #[prost(int64, repeated, tag = "7")]
    pub int64_data: Vec<i64>,
    #[prost(string, tag = "8")]
    pub name: String,
    #[prost(bytes = "bytes", tag = "9")]
    pub raw_data: Bytes,
    #[prost(double, repeated, tag = "10")]
    pub double_data: Vec<f64>,
    #[prost(uint64, repeated, tag = "11")]
    pub uint64_data: Vec<u64>,
    #[prost(message, repeated, tag = "13")]
    pub external_data: Vec<EntryProto>,
    /// [`TensorProto::EXTERNAL`] if the values are in another file.
    #[prost(int32, tag = "14")]
    pub data_location: i32,
}

/// The element types that we read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum Element {
    Float = 1,
    Uint8 = 2,
    Int8 = 3,
    Uint16 = 4,
    Int16 = 5,
    Int32 = 6,
    Int64 = 7,
    Bool = 9,
    Float16 = 10,
    Double = 11,
    Uint32 = 12,
    Uint64 = 13,
    Bfloat16 = 16,
    Uint4 = 21,
    Int4 = 22,
}

#[derive(Clone, PartialEq, Message)]
pub struct EntryProto {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub value: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct ValueInfoProto {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "2")]
    pub r#type: Option<TypeProto>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TypeProto {
    #[prost(message, optional, tag = "1")]
    pub tensor_type: Option<TensorTypeProto>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TensorTypeProto {
    #[prost(int32, tag = "1")]
    pub elem_type: i32,
    #[prost(message, optional, tag = "2")]
    pub shape: Option<ShapeProto>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ShapeProto {
    #[prost(message, repeated, tag = "1")]
    pub dim: Vec<DimensionProto>,
}

#[derive(Clone, PartialEq, Message)]
pub struct DimensionProto {
    #[prost(int64, optional, tag = "1")]
    pub dim_value: Option<i64>,
    #[prost(string, optional, tag = "2")]
    pub dim_param: Option<String>,
}

impl Element {
    /// The type that ONNX gives this number to, or a message that we do not read it.
    pub fn from_code(code: i64) -> Result<Self, String> {
        match i32::try_from(code).map(Self::try_from) {
            Ok(Ok(element)) => Ok(element),
            _ => Err(format!(
                "element type {code} is not supported; \
                 use booleans, integers of 4 bits or more, or floats of 16 or more"
            )),
        }
    }

    pub fn is_float(self) -> bool {
        matches!(
            self,
            Self::Float | Self::Float16 | Self::Bfloat16 | Self::Double
        )
    }

    /// The size of `count` stored values.
    pub fn bytes(self, count: usize) -> usize {
        match self {
            Self::Uint4 | Self::Int4 => count.div_ceil(2),
            Self::Uint8 | Self::Int8 | Self::Bool => count,
            Self::Uint16 | Self::Int16 | Self::Float16 | Self::Bfloat16 => 2 * count,
            Self::Float | Self::Int32 | Self::Uint32 => 4 * count,
            Self::Int64 | Self::Uint64 | Self::Double => 8 * count,
        }
    }

    /// The lowest and the highest value, if tensors are quantised to this type.
    pub fn quantised_range(self) -> Option<[f32; 2]> {
        match self {
            Self::Uint4 => Some([0.0, 15.0]),
            Self::Int4 => Some([-8.0, 7.0]),
            Self::Uint8 => Some([0.0, u8::MAX.into()]),
            Self::Int8 => Some([i8::MIN.into(), i8::MAX.into()]),
            Self::Uint16 => Some([0.0, u16::MAX.into()]),
            Self::Int16 => Some([i16::MIN.into(), i16::MAX.into()]),
            _ => None,
        }
    }

    /// What is left of `value` in an integer of this type.
    pub fn wrap(self, value: i64) -> i64 {
        match self {
            Self::Bool => i64::from(value != 0),
            Self::Uint4 => value & 0xF,
            Self::Int4 => ((value & 0xF) ^ 8) - 8,
            Self::Uint8 => i64::from(value as u8),
            Self::Int8 => i64::from(value as i8),
            Self::Uint16 => i64::from(value as u16),
            Self::Int16 => i64::from(value as i16),
            Self::Uint32 => i64::from(value as u32),
            Self::Int32 => i64::from(value as i32),
            _ => value,
        }
    }
}

impl AttributeProto {
    fn new(name: &str, kind: AttributeKind) -> Self {
        Self {
            name: name.into(),
            kind: kind as i32,
            ..Self::default()
        }
    }

    pub fn int(name: &str, value: i64) -> Self {
        Self {
            i: Some(value),
            ..Self::new(name, AttributeKind::Int)
        }
    }

    pub fn float(name: &str, value: f32) -> Self {
        Self {
            f: Some(value),
            ..Self::new(name, AttributeKind::Float)
        }
    }

    pub fn lengths(name: &str, values: &[usize]) -> Self {
        Self {
            ints: values.iter().map(|&value| value as i64).collect(),
            ..Self::new(name, AttributeKind::Ints)
        }
    }
}

impl TensorProto {
    /// The `data_location` of a tensor whose values are in another file.
    pub const EXTERNAL: i32 = 1;

    pub fn is_external(&self) -> bool {
        self.data_location == Self::EXTERNAL
    }

    pub fn floats(name: &str, values: &[f32], shape: &[usize]) -> Self {
        let bytes: Vec<u8> = values
            .iter()
            .flat_map(|value| value.to_le_bytes())
            .collect();
        Self {
            name: name.into(),
            dims: shape.iter().map(|&length| length as i64).collect(),
            data_type: Element::Float as i32,
            raw_data: bytes.into(),
            ..Self::default()
        }
    }

    pub fn ints(name: &str, values: &[i64]) -> Self {
        Self {
            name: name.into(),
            dims: vec![values.len() as i64],
            data_type: Element::Int64 as i32,
            int64_data: values.to_vec(),
            ..Self::default()
        }
    }
}
