//! `Resize` and its forerunner `Upsample`, as a weighted sum of slices along each axis in turn.

use crate::model::Binary;
use crate::model::onnx::builder::Builder;
use crate::model::onnx::call::Call;
use crate::model::onnx::error::{Result, bail};
use crate::model::onnx::limits;
use crate::model::onnx::proto::Element;
use crate::model::onnx::shape::{along_axis, axes_of, check_not_empty, with_length};
use crate::model::onnx::tensor::Tensor;
use crate::model::onnx::value::Value;

/// From this opset on, the operator has a region, sizes, and a choice of coordinates.
const COORDINATES_OPSET: i64 = 11;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Nearest,
    Linear,
    Cubic,
}

const MODES: &[(&str, Mode)] = &[
    ("nearest", Mode::Nearest),
    ("linear", Mode::Linear),
    ("bilinear", Mode::Linear),
    ("cubic", Mode::Cubic),
];

/// Where on the input an output position lies.
#[derive(Clone, Copy, PartialEq)]
enum Coordinates {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    AlignCorners,
    Asymmetric,
    HalfPixelForNearest,
    CropAndResize,
}

const COORDINATES: &[(&str, Coordinates)] = &[
    ("half_pixel", Coordinates::HalfPixel),
    ("half_pixel_symmetric", Coordinates::HalfPixelSymmetric),
    ("pytorch_half_pixel", Coordinates::PytorchHalfPixel),
    ("align_corners", Coordinates::AlignCorners),
    ("asymmetric", Coordinates::Asymmetric),
    ("tf_half_pixel_for_nn", Coordinates::HalfPixelForNearest),
    ("tf_crop_and_resize", Coordinates::CropAndResize),
];

type Rounding = fn(f32) -> f32;

const ROUNDINGS: &[(&str, Rounding)] = &[
    ("round_prefer_floor", |x| (x - 0.5).ceil()),
    ("round_prefer_ceil", |x| (x + 0.5).floor()),
    ("floor", f32::floor),
    ("ceil", f32::ceil),
];

/// The values of `keep_aspect_ratio_policy`: which of two axes' scales both get.
type CommonScale = Option<fn(f32, f32) -> f32>;

const ASPECT_POLICIES: &[(&str, CommonScale)] = &[
    ("stretch", None),
    ("not_larger", Some(f32::min)),
    ("not_smaller", Some(f32::max)),
];

/// How one axis changes.
struct Stretch {
    axis: usize,
    from: usize,
    to: usize,
    scale: f32,
    /// The start and the end of the part that is resized, as shares of the axis.
    region: [f32; 2],
}

struct Interpolation {
    mode: Mode,
    coordinates: Coordinates,
    rounding: Rounding,
    /// For an axis that shrinks.
    shrinking_rounding: Rounding,
    cubic_slope: f32,
    antialias: bool,
    exclude_outside: bool,
    /// For positions outside the input, which only a region can have.
    filler: f32,
}

pub fn resize(builder: &mut Builder, call: &Call) -> Result<Value> {
    let mut x = call.input(0)?.clone();
    check_not_empty(x.shape())?;
    let interpolation = Interpolation::read(call)?;
    for stretch in stretches(call, x.shape())? {
        limits::size_of(&with_length(x.shape(), stretch.axis, stretch.to))?;
        check_not_empty(&[stretch.to])?;
        x = interpolation.apply(builder, &x, &stretch)?;
    }
    Ok(x)
}

fn stretches(call: &Call, shape: &[usize]) -> Result<Vec<Stretch>> {
    let axes = match call.ints("axes")? {
        Some(axes) => axes_of(axes, shape.len())?,
        None => (0..shape.len()).collect(),
    };
    // Some opsets have an empty tensor in the place of an input that is left out.
    let given = |index| -> Result<Option<Tensor>> {
        let tensor = call.optional_known(index)?;
        let tensor = tensor.filter(|tensor| tensor.size() > 0);
        Ok(tensor.map(|tensor| tensor.cast(Element::Float)))
    };
    let (region, scales, sizes) = match call.floats("scales")? {
        Some(scales) => (None, Some(Tensor::of_floats(scales, &[scales.len()])), None),
        None if call.opset < COORDINATES_OPSET => (None, given(1)?, None),
        None => (given(1)?, given(2)?, given(3)?),
    };
    let Some(wanted) = sizes.as_ref().or(scales.as_ref()) else {
        bail!("it has neither scales nor sizes");
    };
    let wanted = wanted.floats()?;
    if wanted.len() != axes.len() || !wanted.iter().all(|&value| value > 0.0) {
        bail!("its scales or sizes do not suit a tensor of shape {shape:?}");
    }
    let region = match &region {
        Some(region) if region.size() == 2 * axes.len() => Some(region.floats()?),
        _ => None,
    };

    let mut stretches = Vec::new();
    for (nth, (&axis, &wanted)) in axes.iter().zip(wanted.iter()).enumerate() {
        let from = shape[axis];
        let (to, scale) = match sizes {
            Some(_) => (wanted, wanted / from as f32),
            None => (wanted * from as f32, wanted),
        };
        stretches.push(Stretch {
            axis,
            from,
            to: to as usize,
            scale,
            region: region.map_or([0.0, 1.0], |ends| [ends[nth], ends[axes.len() + nth]]),
        });
    }
    let policy = call.choice("keep_aspect_ratio_policy", ASPECT_POLICIES)?;
    let own_scales = stretches.iter().map(|stretch| stretch.scale);
    if let Some(scale) = sizes.and(policy).and_then(|pick| own_scales.reduce(pick)) {
        for stretch in &mut stretches {
            stretch.scale = scale;
            stretch.to = (scale * stretch.from as f32).round() as usize;
        }
    }
    Ok(stretches)
}

impl Interpolation {
    fn read(call: &Call) -> Result<Self> {
        let rounding = call.choice("nearest_mode", ROUNDINGS)?;
        let mut interpolation = Self {
            mode: call.choice("mode", MODES)?,
            coordinates: call.choice("coordinate_transformation_mode", COORDINATES)?,
            rounding,
            shrinking_rounding: rounding,
            cubic_slope: call.float("cubic_coeff_a", -0.75)?,
            antialias: call.flag("antialias")?,
            exclude_outside: call.flag("exclude_outside")?,
            filler: call.float("extrapolation_value", 0.0)?,
        };
        if call.opset < COORDINATES_OPSET {
            interpolation.coordinates = Coordinates::Asymmetric;
            interpolation.rounding = f32::floor;
            // The standard is silent here, and onnxruntime rounds up.
            interpolation.shrinking_rounding = f32::ceil;
        }
        Ok(interpolation)
    }

    fn apply(&self, builder: &mut Builder, x: &Value, stretch: &Stretch) -> Result<Value> {
        let &Stretch { axis, from, to, .. } = stretch;
        let crops = self.coordinates == Coordinates::CropAndResize;
        if from == to && stretch.scale == 1.0 && (!crops || stretch.region == [0.0, 1.0]) {
            return Ok(x.clone());
        }
        builder.totals.add_derived(&[from.max(to)])?;
        let taps = Vec::from_iter((0..to).map(|at| self.taps(stretch, at)));
        let x = builder.pad(
            x,
            axis,
            [0, usize::from(crops)],
            &Value::scalar(self.filler),
        )?;

        let mut terms = Vec::new();
        for nth in 0..taps.iter().map(Vec::len).max().unwrap_or(0) {
            // A position that has fewer taps repeats its first one, with no weight.
            let tap = |at: usize| taps[at].get(nth).copied().unwrap_or((taps[at][0].0, 0.0));
            let mut term = builder.take(&x, axis, to, |at| tap(at).0)?;
            let weights = Vec::from_iter((0..to).map(|at| tap(at).1));
            if weights.iter().any(|&weight| weight != 1.0) {
                let weights = Tensor::of_floats(weights, &along_axis(to, axis, x.rank()));
                term = builder.binary(Binary::Mul, &term, &weights.into())?;
            }
            terms.push(term);
        }
        let mut sum = terms[0].clone();
        for term in &terms[1..] {
            sum = builder.binary(Binary::Add, &sum, term)?;
        }
        Ok(sum)
    }

    /// The input positions that make the output at `at`, with their weights. The filler stands
    /// after the last position.
    fn taps(&self, stretch: &Stretch, at: usize) -> Vec<(usize, f32)> {
        let last = (stretch.from - 1) as f32;
        let centre = self.centre(stretch, at as f32);
        if self.coordinates == Coordinates::CropAndResize && !(0.0..=last).contains(&centre) {
            return vec![(stretch.from, 1.0)];
        }
        let inside = |position: f32| position.clamp(0.0, last) as usize;
        let round = match stretch.scale < 1.0 {
            true => self.shrinking_rounding,
            false => self.rounding,
        };
        let radius = match self.mode {
            Mode::Nearest => return vec![(inside(round(centre)), 1.0)],
            Mode::Linear => 1.0,
            Mode::Cubic => 2.0,
        };
        let widening = match self.antialias {
            true => stretch.scale.recip().max(1.0),
            false => 1.0,
        };
        let reach = radius * widening;
        let mut taps = Vec::new();
        for position in (centre - reach).ceil() as i64..=(centre + reach).floor() as i64 {
            let position = position as f32;
            let weight = self.weight((position - centre).abs() / widening);
            let is_excluded = self.exclude_outside && !(0.0..=last).contains(&position);
            if weight != 0.0 && !is_excluded {
                taps.push((inside(position), weight));
            }
        }
        let total: f32 = taps.iter().map(|(_, weight)| weight).sum();
        if total == 0.0 {
            return vec![(inside(centre), 1.0)];
        }
        let shares = taps.into_iter().map(|(at, weight)| (at, weight / total));
        shares.collect()
    }

    fn centre(&self, stretch: &Stretch, at: f32) -> f32 {
        let (from, to, scale) = (stretch.from as f32, stretch.to as f32, stretch.scale);
        let half_pixel = (at + 0.5) / scale - 0.5;
        let [start, end] = stretch.region.map(|share| share * (from - 1.0));
        match self.coordinates {
            Coordinates::PytorchHalfPixel | Coordinates::AlignCorners if to == 1.0 => 0.0,
            Coordinates::HalfPixel | Coordinates::PytorchHalfPixel => half_pixel,
            Coordinates::HalfPixelSymmetric => half_pixel + (from - to / scale) / 2.0,
            Coordinates::AlignCorners => at * (from - 1.0) / (to - 1.0),
            Coordinates::Asymmetric => at / scale,
            Coordinates::HalfPixelForNearest => (at + 0.5) / scale,
            Coordinates::CropAndResize if to == 1.0 => (start + end) / 2.0,
            Coordinates::CropAndResize => start + at * (end - start) / (to - 1.0),
        }
    }

    /// A triangle, or Keys's cubic.
    fn weight(&self, distance: f32) -> f32 {
        let (x, a) = (distance, self.cubic_slope);
        match self.mode {
            Mode::Cubic if x <= 1.0 => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
            Mode::Cubic if x < 2.0 => a * (((x - 5.0) * x + 8.0) * x - 4.0),
            _ => (1.0 - x).max(0.0),
        }
    }
}
