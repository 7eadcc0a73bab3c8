// As `Activation::words` lays it out.
struct Activation {
    slope: f32,
    offset: f32,
    low: f32,
    high: f32,
    is_sigmoid: u32,
    is_gated: u32,
    has_slope_at_bounds: u32,
}

// By the bits, since a driver may assume that no float is a NaN.
fn is_nan(x: vec4f) -> vec4<bool> {
    return (bitcast<vec4u>(x) & vec4(0x7fffffffu)) > vec4(0x7f800000u);
}

fn curve(f: Activation, x: vec4f) -> vec4f {
    if f.is_sigmoid != 0 {
        // Beyond this the exponential overflows, which WGSL leaves undefined.
        return 1.0 / (1.0 + exp(min(-x, vec4(87.0))));
    }
    return clamp(f.slope * x + f.offset, vec4(f.low), vec4(f.high));
}

fn activated(f: Activation, x: vec4f) -> vec4f {
    let y = curve(f, x) * select(vec4(1.0), x, f.is_gated != 0);
    return select(y, x, is_nan(x));
}

fn derivative(f: Activation, x: vec4f) -> vec4f {
    let y = curve(f, x);
    var slope = y * (1.0 - y);
    if f.is_sigmoid == 0 {
        let within = (y > vec4(f.low)) & (y < vec4(f.high));
        let is_sloped = select(within, y == x, f.has_slope_at_bounds != 0);
        slope = select(vec4(0.0), vec4(f.slope), is_sloped);
    }
    return select(slope, y + x * slope, f.is_gated != 0);
}
