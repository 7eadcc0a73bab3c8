// Max pooling of `[plane, y, x, inner]`, or with BACKWARD its gradient. Pairs are (y, x). Ties and
// NaNs are treated as on the CPU.

struct Parameters {
    input: vec2i,
    output: vec2i,
    kernel: vec2i,
    stride: vec2i,
    dilation: vec2i,
    padding: vec2i,
    inner: u32,
    count: u32,
}

@group(0) @binding(0) var<storage, read_write> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> by_y: array<f32>;
@group(0) @binding(2) var<storage, read_write> out: array<f32>;
@group(0) @binding(3) var<uniform> p: Parameters;

struct Element {
    plane: i32,
    at: vec2i,
    inner: i32,
}

fn element(index: u32, size: vec2i) -> Element {
    let pixel = index / p.inner;
    let row = pixel / u32(size.y);
    let plane = row / u32(size.x);
    let at = vec2(row - plane * u32(size.x), pixel - row * u32(size.y));
    return Element(i32(plane), vec2i(at), i32(index - pixel * p.inner));
}

fn offset(beside: Element, at: vec2i, size: vec2i) -> i32 {
    return ((beside.plane * size.x + at.x) * size.y + at.y) * i32(p.inner) + beside.inner;
}

// The offset of the first input that attains the maximum of a window.
fn winner(beside: Element, window: vec2i) -> i32 {
    var found = -1;
    var best = 0.0;
    for (var row = 0; row < p.kernel.x; row++) {
        for (var column = 0; column < p.kernel.y; column++) {
            let at = window * p.stride - p.padding + vec2(row, column) * p.dilation;
            if all(vec2u(at) < vec2u(p.input)) {
                let index = offset(beside, at, p.input);
                let value = x[index];
                if found < 0 || value > best {
                    found = index;
                    best = value;
                }
            }
        }
    }
    return max(found, 0);
}

@compute @workgroup_size(THREADS)
fn main(thread: Thread) {
    let index = index_of(thread);
    if index >= p.count {
        return;
    }
    if !BACKWARD {
        let own = element(index, p.output);
        out[index] = x[winner(own, own.at)];
        return;
    }
    let own = element(index, p.input);
    let padded = own.at + p.padding;
    let span = (p.kernel - 1) * p.dilation;
    let first = (max(padded - span, vec2(0)) + p.stride - 1) / p.stride;
    let last = min(padded / p.stride, p.output - 1);
    var sum = 0.0;
    for (var row = first.x; row <= last.x; row++) {
        for (var column = first.y; column <= last.y; column++) {
            if winner(own, vec2(row, column)) == i32(index) {
                sum += by_y[offset(own, vec2(row, column), p.output)];
            }
        }
    }
    out[index] = sum;
}
