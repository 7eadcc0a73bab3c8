// Slice `i` of the result is `factors[i] * x[sources[i]]`.

struct Parameters {
    // From one member to the next in x, the sources and the factors.
    member_steps: vec3u,
    per_member: u32,
    length: u32,
    inner: u32,
    count: u32,
}

@group(0) @binding(0) var<storage, read_write> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> sources: array<f32>;
@group(0) @binding(2) var<storage, read_write> factors: array<f32>;
@group(0) @binding(3) var<storage, read_write> out: array<f32>;
@group(0) @binding(4) var<uniform> p: Parameters;

@compute @workgroup_size(THREADS)
fn main(thread: Thread) {
    let index = index_of(thread);
    if index >= p.count {
        return;
    }
    let starts = index / p.per_member * p.member_steps;
    let at = index % p.per_member;
    let slice = at / p.inner % p.length;
    let source = min(u32(sources[starts.y + slice]), p.length - 1);
    out[index] = factors[starts.z + slice] * x[starts.x + at - slice * p.inner + source * p.inner];
}
