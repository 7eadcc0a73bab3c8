//! Launches WGSL text on the buffers of burn's tensors.

use std::fmt::Debug;
use std::hash::Hash;

use burn_cubecl::Cube;
use burn_cubecl::cubecl::ir::{UIntKind, metadata::Info};
use burn_cubecl::cubecl::prelude::*;
use burn_cubecl::cubecl::server::{KernelArguments, MetadataBindingInfo};
use burn_cubecl::cubecl::{CubeKernel, PrecompiledSource};
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::tensor::CubeTensor;
use burn_tensor::DType;

/// The threads of a workgroup. Every adapter allows this many.
pub const THREADS: usize = 128;
/// Below the least limit that an adapter may have.
const WORKGROUPS_PER_ROW: usize = 1 << 15;

/// A contiguous tensor on the device, outside any record of gradients.
pub type Buffer = CubeTensor;
pub type Value = burn_tensor::Tensor<3>;

pub fn buffer(value: Value) -> Buffer {
    let primitive = value.without_autodiff().try_into_primitive::<Cube>();
    into_contiguous(primitive.expect("the shaders get only wgpu tensors"))
}

pub fn value(buffer: Buffer) -> Value {
    Value::from_primitive::<Cube>(buffer)
}

pub fn dims(buffer: &Buffer) -> [usize; 3] {
    buffer.meta.shape().dims()
}

/// Room for new values on the device of `beside`.
pub fn empty(beside: &Buffer, dims: [usize; 3]) -> Buffer {
    let client = beside.client.clone();
    let handle = client.empty(dims.iter().product::<usize>() * size_of::<f32>());
    let device = beside.device.clone();
    CubeTensor::new_contiguous(client, device, dims.into(), handle, DType::F32)
}

/// Equal shaders are compiled once.
pub trait Shader: Clone + Debug + Eq + Hash + Send + Sync + 'static {
    /// It binds each buffer for reading and writing, and then its parameters as a uniform.
    fn text(&self) -> String;
}

/// Nothing checks the shader's reads and writes against the ends of the `buffers`.
pub fn launch(shader: impl Shader, workgroups: usize, buffers: &[&Buffer], parameters: &[u32]) {
    let mut arguments = KernelArguments::new();
    for buffer in buffers {
        arguments = arguments.with_buffer(buffer.handle.clone().binding());
    }
    let mut words = bytemuck::pod_collect_to_vec::<u32, u64>(parameters);
    // A uniform is a whole number of vectors long.
    words.resize(words.len().next_multiple_of(2), 0);
    let arguments = arguments.with_info(MetadataBindingInfo::custom(words));
    let rows = workgroups.div_ceil(WORKGROUPS_PER_ROW);
    let count = CubeCount::Static(workgroups.div_ceil(rows) as u32, rows as u32, 1);
    let client = &buffers[0].client;
    client.launch(Box::new(Kernel(shader)), count, arguments);
}

/// The WGSL type of this many values.
pub fn type_of(values: usize) -> &'static str {
    if values == 1 { "f32" } else { "vec4f" }
}

/// Declares `Values` as one value or four, and the way to it from a vector.
pub fn declare_values(count: usize) -> String {
    let part = if count == 1 { "x" } else { "xyzw" };
    format!(
        "const VALUES = {count}u;\nalias Values = {};\n\
         fn as_values(all: vec4f) -> Values {{ return all.{part}; }}\n",
        type_of(count)
    )
}

struct Kernel<S>(S);

impl<S: Shader> CubeKernel for Kernel<S> {
    fn define(&self) -> KernelDefinition {
        let threads = CubeDim::new_1d(THREADS as u32).0;
        let settings = KernelSettings::new(threads, ExecutionMode::Unchecked, AddressType::U32);
        KernelDefinition {
            body: Scope::root(settings.clone()),
            settings,
            info: Info::default(),
        }
    }

    fn source(&self) -> Option<PrecompiledSource> {
        let grid = include_str!("wgsl/grid.wgsl");
        Some(PrecompiledSource {
            source: format!("const THREADS = {THREADS}u;\n{grid}{}", self.0.text()),
            entrypoint_name: "main".into(),
            lang: "wgsl",
        })
    }
}

impl<S: Shader> KernelMetadata for Kernel<S> {
    fn id(&self) -> KernelId {
        // Checked loops count their rounds, which keeps a driver from unrolling them.
        KernelId::new::<S>()
            .info(self.0.clone())
            .mode(ExecutionMode::Unchecked)
    }

    fn address_type(&self) -> ElemType {
        UIntKind::U32.into()
    }
}
