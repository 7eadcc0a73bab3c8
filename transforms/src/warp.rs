//! Geometry: mirroring, an affine map and a smooth elastic displacement, in one resampling.

use std::ops::Range;

use crate::cubic::Cubic;
use crate::grid::Grid;
use crate::locate::locate;
use crate::numeric::{LANES, Lanes, with_channels};
use crate::recipe::AFFINE_CONTROLS;
use crate::{Bounds, Recipe};

/// The controls along a side of the elastic field. They are few enough that the field cannot fold
/// the image within its bound.
const ELASTIC_SIDE: usize = 6;

/// Above this many pixels, the gradient of cubic resampling is taken to be that of linear
/// resampling. It is a quarter of the work, and the two differ only in detail that such an image
/// loses when it is reduced for a model.
const MAX_EXACT_GRADIENT_PIXELS: usize = 128 * 128;

pub struct Warp {
    size: [usize; 3],
    affine_bounds: [f32; AFFINE_CONTROLS],
    elastic_bound: f32,
    reflects: bool,
    cubic: Option<Cubic>,
    pub elastic: Grid,
}

/// Where an output pixel reads: its four neighbours, and its place between them.
struct Sample {
    /// The top left, top right, bottom left and bottom right neighbour.
    corners: [usize; 4],
    /// The share of the way to the right, and downwards.
    shares: [f32; 2],
    /// How the place moves with the displacement: -1 where the image is reflected, and 0 where its
    /// edge is repeated.
    slopes: [f32; 2],
}

/// For each output pixel, the column and row that it reads.
pub struct Places {
    pub coordinates: Vec<f32>,
    is_mirrored: bool,
}

/// The rows and the columns of a seed of this height and width that the `recipe` surely keeps in
/// the frame.
pub fn shown_window(size: [usize; 2], recipe: &Recipe, bounds: &Bounds) -> [Range<usize>; 2] {
    let [height, width] = size;
    let places = Warp::new([height, width, 1], bounds).places(recipe);
    let (places, _) = places.coordinates.as_chunks::<2>();
    let column = |at: usize| (0..height).map(move |row| places[row * width + at][0]);
    let row = |at: usize| (0..width).map(move |column| places[at * width + column][1]);
    // What lies between the innermost places that two opposite edges read is shown.
    let between = |first: f32, last: f32| first.round() as usize..(last.round() + 1.0) as usize;
    let rows = between(
        row(0).fold(0.0, f32::max),
        row(height - 1).fold(height as f32 - 1.0, f32::min),
    );
    let columns = between(
        column(0).fold(0.0, f32::max),
        column(width - 1).fold(width as f32 - 1.0, f32::min),
    );
    match recipe.mirror {
        true => [
            rows,
            width - columns.end..width.saturating_sub(columns.start),
        ],
        false => [rows, columns],
    }
}

impl Warp {
    pub fn new(size: [usize; 3], bounds: &Bounds) -> Self {
        let side = size[0].min(size[1]) as f32;
        let reflects = !bounds.plain_surround && !bounds.repeats_edge;
        Self {
            size,
            affine_bounds: [
                bounds.rotate,
                bounds.scale,
                bounds.scale,
                bounds.scale,
                bounds.shift * side,
                bounds.shift * side,
            ],
            elastic_bound: bounds.warp * side,
            reflects,
            cubic: bounds.cubic.then_some(Cubic {
                height: size[0],
                width: size[1],
                reflects,
            }),
            elastic: Grid::new([size[0], size[1]], ELASTIC_SIDE, 2),
        }
    }

    fn is_elastic(&self) -> bool {
        self.elastic_bound != 0.0
    }

    pub fn places(&self, recipe: &Recipe) -> Places {
        let [height, width, _] = self.size;
        let [rotate, zoom, stretch, shear, right, down] =
            std::array::from_fn(|at| recipe.affine[at] * self.affine_bounds[at]);
        let mut coordinates = match self.is_elastic() {
            true => self.elastic.field(&recipe.elastic),
            false => vec![0.0; 2 * height * width],
        };
        let (pairs, _) = coordinates.as_chunks_mut();
        let columns =
            Vec::from_iter((0..width).map(|column| [column as f32, from_centre(column, width)]));
        for (row, pairs) in pairs.chunks_exact_mut(width).enumerate() {
            let y = from_centre(row, height);
            for ([across, along], &[column, x]) in pairs.iter_mut().zip(&columns) {
                let dx = (zoom + stretch) * x
                    + (shear - rotate) * y
                    + right
                    + *across * self.elastic_bound;
                let dy = (zoom - stretch) * y
                    + (shear + rotate) * x
                    + down
                    + *along * self.elastic_bound;
                *across = column + dx;
                *along = row as f32 + dy;
            }
        }
        Places {
            coordinates,
            is_mirrored: recipe.mirror,
        }
    }

    #[inline(always)]
    fn sample(&self, [column, row]: [f32; 2], is_mirrored: bool) -> Sample {
        let [height, width, _] = self.size;
        let horizontal = locate(column, width, self.reflects);
        let vertical = locate(row, height, self.reflects);
        let [top, bottom] = vertical.pixels;
        let [mut left, mut right] = horizontal.pixels;
        if is_mirrored {
            left = width - 1 - left;
            right = width - 1 - right;
        }
        Sample {
            corners: [
                top * width + left,
                top * width + right,
                bottom * width + left,
                bottom * width + right,
            ],
            shares: [horizontal.share, vertical.share],
            slopes: [horizontal.slope, vertical.slope],
        }
    }

    pub fn apply(&self, image: &[f32], places: &Places) -> Vec<f32> {
        if self.cubic.is_some() && self.size[2] == 3 {
            // With a fourth channel, a pixel is one vector.
            let (pixels, _) = image.as_chunks();
            let padded = Vec::from_iter(pixels.iter().map(|&[r, g, b]| [r, g, b, 0.0]));
            let warped = self.apply_to::<4>(padded.as_flattened(), places);
            let (pixels, _) = warped.as_chunks();
            return Vec::from_iter(pixels.iter().map(|&[r, g, b, _]| [r, g, b])).into_flattened();
        }
        with_channels!(self.size[2], self.apply_to(image, places))
    }

    fn apply_to<const CHANNELS: usize>(&self, image: &[f32], places: &Places) -> Vec<f32> {
        let (image, _) = image.as_chunks::<CHANNELS>();
        let (coordinates, _) = places.coordinates.as_chunks();
        if let Some(cubic) = self.cubic {
            let pixels = coordinates
                .iter()
                .map(|&place| cubic.read(image, place, places.is_mirrored));
            return Vec::from_iter(pixels).into_flattened();
        }
        let pixels = coordinates.iter().map(|&place| {
            let Sample {
                corners,
                shares: [across, along],
                ..
            } = self.sample(place, places.is_mirrored);
            let [a, b, c, d] = neighbours(image, corners);
            let mut pixel = [0.0; CHANNELS];
            for channel in 0..CHANNELS {
                let top = a[channel] + across * (b[channel] - a[channel]);
                let bottom = c[channel] + across * (d[channel] - c[channel]);
                pixel[channel] = top + along * (bottom - top);
            }
            pixel
        });
        Vec::from_iter(pixels).into_flattened()
    }

    /// For each of at most [`LANES`] `upstreams`, fills in its gradients by the geometry, and
    /// replaces it with the one by `image`. Together they take little longer than one.
    pub fn backward(
        &self,
        image: &[f32],
        places: &Places,
        upstreams: &mut [Vec<f32>],
        gradients: &mut [Recipe],
    ) {
        with_channels!(
            self.size[2],
            self.backward_through(image, places, upstreams, gradients)
        )
    }

    fn backward_through<const CHANNELS: usize>(
        &self,
        image: &[f32],
        places: &Places,
        upstreams: &mut [Vec<f32>],
        gradients: &mut [Recipe],
    ) {
        let [height, width, _] = self.size;
        let (image, _) = image.as_chunks::<CHANNELS>();
        // Spare lanes repeat the first.
        let by_lane: [&[[f32; CHANNELS]]; LANES] =
            std::array::from_fn(|lane| upstreams.get(lane).unwrap_or(&upstreams[0]).as_chunks().0);
        let (coordinates, _) = places.coordinates.as_chunks();
        let mut by_image = vec![[Lanes::ZERO; CHANNELS]; image.len()];
        let mut by_field = vec![[Lanes::ZERO; 2]; image.len() * usize::from(self.is_elastic())];
        let mut by_affine = [Lanes::ZERO; AFFINE_CONTROLS];
        let cubic = self
            .cubic
            .filter(|_| image.len() <= MAX_EXACT_GRADIENT_PIXELS);
        for row in 0..height {
            let y = from_centre(row, height);
            for column in 0..width {
                let at = row * width + column;
                let slopes = side_by_side(&by_lane, at);
                // A crop leaves much of a photo without a gradient.
                if slopes == [Lanes::ZERO; CHANNELS] {
                    continue;
                }
                let (place, is_mirrored) = (coordinates[at], places.is_mirrored);
                let [gx, gy] = match cubic {
                    Some(cubic) => cubic.backward(image, place, is_mirrored, slopes, &mut by_image),
                    None => self
                        .sample(place, is_mirrored)
                        .backward(image, slopes, &mut by_image),
                };
                if let Some(by_field) = by_field.get_mut(at) {
                    *by_field = [gx * self.elastic_bound, gy * self.elastic_bound];
                }
                let x = from_centre(column, width);
                // By rotation, zoom, stretch, shear and the two shifts.
                let parts = [
                    gy * x - gx * y,
                    gx * x + gy * y,
                    gx * x - gy * y,
                    gx * y + gy * x,
                    gx,
                    gy,
                ];
                for (sum, part) in by_affine.iter_mut().zip(parts) {
                    *sum += part;
                }
            }
        }

        for (lane, (upstream, gradient)) in upstreams.iter_mut().zip(gradients).enumerate() {
            let of_lane = |lanes: &Lanes| lanes.as_array()[lane];
            gradient.affine =
                std::array::from_fn(|at| of_lane(&by_affine[at]) * self.affine_bounds[at]);
            gradient.elastic.fill(0.0);
            if self.is_elastic() {
                let by_field = Vec::from_iter(by_field.as_flattened().iter().map(of_lane));
                gradient.elastic = self.elastic.adjoint(&by_field);
            }
            upstream.clear();
            upstream.extend(by_image.as_flattened().iter().map(of_lane));
        }
    }
}

/// The channels of the pixel `at` in each of the `images`.
#[inline(always)]
fn side_by_side<const CHANNELS: usize>(
    [a, b, c, d]: &[&[[f32; CHANNELS]]; LANES],
    at: usize,
) -> [Lanes; CHANNELS] {
    let [a, b, c, d] = [a[at], b[at], c[at], d[at]];
    let mut pixel = [Lanes::ZERO; CHANNELS];
    for channel in 0..CHANNELS {
        pixel[channel] = Lanes::from_array([a[channel], b[channel], c[channel], d[channel]]);
    }
    pixel
}

impl Sample {
    /// Adds the `slopes` by its pixel to `by_image`, and returns the gradient by its displacement.
    #[inline(always)]
    fn backward<const CHANNELS: usize>(
        &self,
        image: &[[f32; CHANNELS]],
        slopes: [Lanes; CHANNELS],
        by_image: &mut [[Lanes; CHANNELS]],
    ) -> [Lanes; 2] {
        let [across, along] = self.shares;
        let [a, b, c, d] = neighbours(image, self.corners);
        let mut gx = Lanes::ZERO;
        let mut gy = Lanes::ZERO;
        for (at, slope) in slopes.into_iter().enumerate() {
            gx += slope * ((1.0 - along) * (b[at] - a[at]) + along * (d[at] - c[at]));
            gy += slope * ((1.0 - across) * (c[at] - a[at]) + across * (d[at] - b[at]));
        }
        let weights = [
            (1.0 - across) * (1.0 - along),
            across * (1.0 - along),
            (1.0 - across) * along,
            across * along,
        ];
        for (corner, weight) in self.corners.into_iter().zip(weights) {
            for (sum, slope) in by_image[corner].iter_mut().zip(slopes) {
                *sum += slope * weight;
            }
        }
        [gx * self.slopes[0], gy * self.slopes[1]]
    }
}

#[inline(always)]
fn neighbours<T: Copy>(image: &[T], [a, b, c, d]: [usize; 4]) -> [T; 4] {
    [image[a], image[b], image[c], image[d]]
}

#[inline(always)]
fn from_centre(at: usize, length: usize) -> f32 {
    at as i32 as f32 - 0.5 * (length - 1) as i32 as f32
}
