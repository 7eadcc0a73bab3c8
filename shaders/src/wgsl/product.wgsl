// What both forms of a product share. product.rs describes places, digits and axes. A place is
// (offset, y, x, offset of the bias).

struct Steps {
    outer: vec4i,
    middle: vec4i,
    inner: vec4i,
}

struct Operand {
    origin: vec4i,
    // Only y and z, which bound a place's y and x.
    size: vec4u,
    batch: Steps,
    rows: Steps,
    columns: Steps,
    depth: Steps,
}

struct Parameters {
    // The lengths of an axis's three digits, and their product.
    batch: vec4u,
    rows: vec4u,
    columns: vec4u,
    depth: vec4u,
    left: Operand,
    right: Operand,
    out: Operand,
    activation: Activation,
    // The workgroups that this launch does.
    @align(16) first: u32,
    end: u32,
    has_bias: u32,
    has_residual: u32,
}

@group(0) @binding(0) var<storage, read_write> left: array<Left>;
@group(0) @binding(1) var<storage, read_write> right: array<Right>;
@group(0) @binding(2) var<storage, read_write> bias: array<Values>;
@group(0) @binding(3) var<storage, read_write> residual: array<Values>;
@group(0) @binding(4) var<storage, read_write> out: array<Values>;
@group(0) @binding(5) var<uniform> p: Parameters;

fn digits(index: u32, lengths: vec4u) -> vec3i {
    let rest = index / lengths.z;
    let outer = rest / lengths.y;
    return vec3i(vec3(outer, rest - outer * lengths.y, index - rest * lengths.z));
}

fn moved(steps: Steps, by: vec3i) -> vec4i {
    return steps.outer * by.x + steps.middle * by.y + steps.inner * by.z;
}

fn is_within(place: vec4i, size: vec4u) -> bool {
    return all(vec2u(place.yz) < size.yz);
}

// Writes one sum, or four if `Values` is a vector.
fn finish(place: vec4i, sum: vec4f) {
    if !is_within(place, p.out.size) {
        return;
    }
    let at = u32(place.x) / VALUES;
    var value = sum;
    if p.has_bias != 0 {
        value += vec4f(bias[u32(place.w) / VALUES]);
    }
    if p.has_residual != 0 {
        value += vec4f(residual[at]);
    }
    out[at] = as_values(activated(p.activation, value));
}
