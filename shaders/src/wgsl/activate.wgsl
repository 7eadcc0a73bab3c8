// An activation, or with BACKWARD its gradient. `Values` is f32 or vec4f.

struct Parameters {
    activation: Activation,
    @align(16) count: u32,
}

@group(0) @binding(0) var<storage, read_write> x: array<Values>;
@group(0) @binding(1) var<storage, read_write> by_y: array<Values>;
@group(0) @binding(2) var<storage, read_write> out: array<Values>;
@group(0) @binding(3) var<uniform> p: Parameters;

@compute @workgroup_size(THREADS)
fn main(thread: Thread) {
    let at = index_of(thread);
    if at >= p.count {
        return;
    }
    if BACKWARD {
        out[at] = as_values(vec4f(by_y[at]) * derivative(p.activation, vec4f(x[at])));
    } else {
        out[at] = as_values(activated(p.activation, vec4f(x[at])));
    }
}
