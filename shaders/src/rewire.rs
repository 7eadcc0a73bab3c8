//! The fault of a neuron, in one launch.

use crate::launch::{Shader, THREADS, Value, buffer, dims, empty, launch, value};

/// Slice `i` of the result is `factors[i] * x[sources[i]]`, where the elements of `x` are
/// `[.., slice, inner]`. It records no gradient.
pub fn rewire(x: Value, sources: Value, factors: Value, inner: usize) -> Value {
    let [_, images, size] = x.dims();
    let length = sources.dims()[2];
    let [x, sources, factors] = [x, sources, factors].map(buffer);
    let shapes = [&x, &sources, &factors].map(dims);
    let members = shapes.iter().fold(1, |most, shape| most.max(shape[0]));
    let steps = shapes.map(|[members, images, size]| usize::from(members > 1) * images * size);
    let count = members * images * size;
    let sizes = steps
        .into_iter()
        .chain([images * size, length, inner, count]);
    let parameters = Vec::from_iter(sizes.map(|size| size as u32));
    let out = empty(&x, [members, images, size]);
    let buffers = [&x, &sources, &factors, &out];
    launch(Rewire, count.div_ceil(THREADS), &buffers, &parameters);
    value(out)
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Rewire;

impl Shader for Rewire {
    fn text(&self) -> String {
        include_str!("wgsl/rewire.wgsl").into()
    }
}
