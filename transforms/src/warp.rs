//! Geometry: mirroring, an affine map and a smooth elastic displacement, in one resampling.

use crate::grid::Grid;
use crate::recipe::AFFINE_CONTROLS;
use crate::{Bounds, Recipe};

/// The controls along a side of the elastic field. They are few enough that the field cannot fold
/// the image within its bound.
const ELASTIC_SIDE: usize = 6;

pub struct Warp {
    size: [usize; 3],
    affine_bounds: [f32; AFFINE_CONTROLS],
    elastic_bound: f32,
    reflects: bool,
    pub elastic: Grid,
}

/// Where an output pixel reads: its four neighbours, and its place between them.
pub struct Sample {
    /// The index of the top left, top right, bottom left and bottom right neighbour.
    corners: [u32; 4],
    /// The share of the way to the right, and downwards.
    shares: [f32; 2],
    /// How the place moves with the displacement: -1 where the image is reflected, and 0 where its
    /// edge is repeated.
    slopes: [f32; 2],
}

/// An output pixel.
struct Pixel {
    column: usize,
    row: usize,
    /// The offset from the image's centre.
    x: f32,
    y: f32,
}

/// A position along one axis, between two pixels.
struct Located {
    pixels: [usize; 2],
    /// The share of the way from the first to the second.
    share: f32,
    /// How that share changes with the position.
    slope: f32,
}

impl Warp {
    pub fn new(size: [usize; 3], bounds: &Bounds) -> Self {
        let side = size[0].min(size[1]) as f32;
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
            reflects: !bounds.plain_surround,
            elastic: Grid::new([size[0], size[1]], ELASTIC_SIDE, 2),
        }
    }

    pub fn samples(&self, recipe: &Recipe) -> Vec<Sample> {
        let [height, width, channels] = self.size;
        let [rotate, zoom, stretch, shear, right, down] =
            std::array::from_fn(|at| recipe.affine[at] * self.affine_bounds[at]);
        let field = self.elastic.field(&recipe.elastic);
        let mut samples = Vec::with_capacity(height * width);
        for (pixel, elastic) in self.pixels().zip(field.chunks_exact(2)) {
            let Pixel { column, row, x, y } = pixel;
            let dx = (zoom + stretch) * x
                + (shear - rotate) * y
                + right
                + elastic[0] * self.elastic_bound;
            let dy = (zoom - stretch) * y
                + (shear + rotate) * x
                + down
                + elastic[1] * self.elastic_bound;
            let horizontal = locate(column as f32 + dx, width, self.reflects);
            let vertical = locate(row as f32 + dy, height, self.reflects);
            let rows = vertical.pixels;
            let mut columns = horizontal.pixels;
            if recipe.mirror {
                columns = columns.map(|column| width - 1 - column);
            }
            let corners = [0, 1, 2, 3]
                .map(|corner| ((rows[corner / 2] * width + columns[corner % 2]) * channels) as u32);
            samples.push(Sample {
                corners,
                shares: [horizontal.share, vertical.share],
                slopes: [horizontal.slope, vertical.slope],
            });
        }
        samples
    }

    pub fn apply(&self, image: &[f32], samples: &[Sample]) -> Vec<f32> {
        let mut warped = Vec::with_capacity(image.len());
        for &Sample {
            corners, shares, ..
        } in samples
        {
            let [across, along] = shares;
            for channel in 0..self.size[2] {
                let [a, b, c, d] = corners.map(|corner| image[corner as usize + channel]);
                let top = a + across * (b - a);
                let bottom = c + across * (d - c);
                warped.push(top + along * (bottom - top));
            }
        }
        warped
    }

    /// Fills in the gradients by the geometry, and returns the one by `image`.
    pub fn backward(
        &self,
        image: &[f32],
        samples: &[Sample],
        upstream: &[f32],
        gradient: &mut Recipe,
    ) -> Vec<f32> {
        let mut by_image = vec![0.0; image.len()];
        let mut by_field = Vec::with_capacity(2 * samples.len());
        let mut by_affine = [0.0; AFFINE_CONTROLS];
        for ((sample, upstream), Pixel { x, y, .. }) in samples
            .iter()
            .zip(upstream.chunks_exact(self.size[2]))
            .zip(self.pixels())
        {
            let [across, along] = sample.shares;
            let [x_slope, y_slope] = sample.slopes;
            // The gradient by this pixel's displacement.
            let mut gx = 0.0;
            let mut gy = 0.0;
            let weights = [
                (1.0 - across) * (1.0 - along),
                across * (1.0 - along),
                (1.0 - across) * along,
                across * along,
            ];
            for (channel, &slope) in upstream.iter().enumerate() {
                let [a, b, c, d] = sample
                    .corners
                    .map(|corner| image[corner as usize + channel]);
                gx += slope * x_slope * ((1.0 - along) * (b - a) + along * (d - c));
                gy += slope * y_slope * ((1.0 - across) * (c - a) + across * (d - b));
                for (&corner, weight) in sample.corners.iter().zip(weights) {
                    by_image[corner as usize + channel] += slope * weight;
                }
            }
            by_field.extend([gx * self.elastic_bound, gy * self.elastic_bound]);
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
        gradient.affine = std::array::from_fn(|at| by_affine[at] * self.affine_bounds[at]);
        gradient.elastic = self.elastic.adjoint(&by_field);
        by_image
    }

    fn pixels(&self) -> impl Iterator<Item = Pixel> {
        let [height, width, _] = self.size;
        (0..height).flat_map(move |row| {
            (0..width).map(move |column| Pixel {
                column,
                row,
                x: from_centre(column, width),
                y: from_centre(row, height),
            })
        })
    }
}

fn from_centre(at: usize, length: usize) -> f32 {
    at as f32 - 0.5 * (length - 1) as f32
}

/// Finds `position` along an axis of `length` pixels. Beyond the ends, the image is reflected or
/// else its edge is repeated. Reflecting fills the edges of a photo with plausible content, but
/// would give a glyph stray marks.
fn locate(position: f32, length: usize, reflects: bool) -> Located {
    let last = (length - 1) as f32;
    let (position, slope) = if !reflects {
        (position, f32::from((0.0..=last).contains(&position)))
    } else if position < 0.0 {
        (-position, -1.0)
    } else if position > last {
        (2.0 * last - position, -1.0)
    } else {
        (position, 1.0)
    };
    let position = position.clamp(0.0, last);
    let before = position as usize;
    Located {
        pixels: [before, (before + 1).min(length - 1)],
        share: position - before as f32,
        slope,
    }
}
