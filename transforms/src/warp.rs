//! Geometry: mirroring, an affine map and a smooth elastic displacement, in one resampling.

use crate::grid::Grid;
use crate::{Bounds, Recipe};

/// Rotation, zoom, stretch, shear, and the horizontal and vertical shift.
pub const AFFINE_CONTROLS: usize = 6;
/// Few enough that the elastic field cannot fold the image within its bound.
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
    corners: [u32; 4],
    shares: [f32; 2],
    /// How the place moves with the displacement: -1 where the image is reflected, and 0 where its edge is repeated.
    slopes: [f32; 2],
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
        for (([column, row], [x, y]), elastic) in self.pixels().zip(field.chunks_exact(2)) {
            let dx = (zoom + stretch) * x
                + (shear - rotate) * y
                + right
                + elastic[0] * self.elastic_bound;
            let dy = (zoom - stretch) * y
                + (shear + rotate) * x
                + down
                + elastic[1] * self.elastic_bound;
            let (columns, across, sideways) = locate(column as f32 + dx, width, self.reflects);
            let (rows, along, upright) = locate(row as f32 + dy, height, self.reflects);
            let columns = if recipe.mirror {
                columns.map(|column| width - 1 - column)
            } else {
                columns
            };
            let corners = [0, 1, 2, 3]
                .map(|corner| ((rows[corner / 2] * width + columns[corner % 2]) * channels) as u32);
            samples.push(Sample {
                corners,
                shares: [across, along],
                slopes: [sideways, upright],
            });
        }
        samples
    }

    pub fn apply(&self, image: &[f32], samples: &[Sample]) -> Vec<f32> {
        let mut warped = Vec::with_capacity(image.len());
        for &Sample {
            corners,
            shares: [across, along],
            ..
        } in samples
        {
            for channel in 0..self.size[2] {
                let [a, b, c, d] = corners.map(|corner| image[corner as usize + channel]);
                let (top, bottom) = (a + across * (b - a), c + across * (d - c));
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
        for ((sample, upstream), (_, [x, y])) in samples
            .iter()
            .zip(upstream.chunks_exact(self.size[2]))
            .zip(self.pixels())
        {
            let ([across, along], mut gx, mut gy) = (sample.shares, 0.0, 0.0);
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
                gx += slope * sample.slopes[0] * ((1.0 - along) * (b - a) + along * (d - c));
                gy += slope * sample.slopes[1] * ((1.0 - across) * (c - a) + across * (d - b));
                sample
                    .corners
                    .iter()
                    .zip(weights)
                    .for_each(|(&corner, weight)| {
                        by_image[corner as usize + channel] += slope * weight
                    });
            }
            by_field.extend([gx * self.elastic_bound, gy * self.elastic_bound]);
            let parts = [
                gy * x - gx * y,
                gx * x + gy * y,
                gx * x - gy * y,
                gx * y + gy * x,
                gx,
                gy,
            ];
            by_affine
                .iter_mut()
                .zip(parts)
                .for_each(|(sum, part)| *sum += part);
        }
        gradient.affine = std::array::from_fn(|at| by_affine[at] * self.affine_bounds[at]);
        gradient.elastic = self.elastic.adjoint(&by_field);
        by_image
    }

    /// Each pixel's column and row, and its offset from the centre.
    fn pixels(&self) -> impl Iterator<Item = ([usize; 2], [f32; 2])> {
        let [height, width, _] = self.size;
        let centred = |at: usize, length: usize| at as f32 - 0.5 * (length - 1) as f32;
        (0..height).flat_map(move |row| {
            (0..width).map(move |column| {
                (
                    [column, row],
                    [centred(column, width), centred(row, height)],
                )
            })
        })
    }
}

/// The two pixels around `position`, its share of the way between them, and the slope of that share.
/// Reflecting fills the edges of a photo with plausible content, but would give a glyph stray marks.
fn locate(position: f32, length: usize, reflects: bool) -> ([usize; 2], f32, f32) {
    let last = (length - 1) as f32;
    let (position, slope) = match position {
        _ if !reflects => (position, f32::from((0.0..=last).contains(&position))),
        _ if position < 0.0 => (-position, -1.0),
        _ if position > last => (2.0 * last - position, -1.0),
        _ => (position, 1.0),
    };
    let position = position.clamp(0.0, last);
    let before = position as usize;
    (
        [before, (before + 1).min(length - 1)],
        position - before as f32,
        slope,
    )
}
