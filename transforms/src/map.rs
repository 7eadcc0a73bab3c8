//! Where a recipe takes the points of its seed, so that boxes and masks can move with the pixels.

use crate::warp::Warp;
use crate::{Bounds, Recipe};

/// Each round shrinks the error of an inverted point by the share that the recipe distorts by.
const ROUNDS_OF_INVERSION: usize = 8;

/// Points are `[x, y]`, in pixels from the top left corner of a label or of the new image.
pub struct Map {
    /// The height and width of the seed, which are the new image's.
    size: [usize; 2],
    /// Those of the photo that the label is for. The seed may have been shrunk from it.
    labelled: [usize; 2],
    /// For each pixel of the new image, the column and row of the seed that it reads.
    places: Vec<[f32; 2]>,
    is_mirrored: bool,
}

impl Map {
    /// For a seed of this `size`, whose label is for a photo of the size `labelled`.
    pub fn new(size: [usize; 2], labelled: [usize; 2], recipe: &Recipe, bounds: &Bounds) -> Self {
        let places = Warp::new([size[0], size[1], 1], bounds).places(recipe);
        Self {
            size,
            labelled,
            places: places.coordinates.as_chunks().0.to_vec(),
            is_mirrored: recipe.mirror,
        }
    }

    /// For each pixel of the new image, the nearest pixel of the label, unless it lies outside that.
    pub fn sources(&self) -> Vec<Option<usize>> {
        let [height, width] = self.labelled;
        let source = |&[column, row]: &[f32; 2]| {
            let [x, y] = self.mirrored([column + 0.5, row + 0.5]);
            let [x, y] = [x / self.scale(1), y / self.scale(0)];
            let is_inside = (0.0..width as f32).contains(&x) && (0.0..height as f32).contains(&y);
            is_inside.then(|| y as usize * width + x as usize)
        };
        self.places.iter().map(source).collect()
    }

    /// A box of the label in the new image. Each edge goes where its middle does, since an object
    /// seldom fills the corners of its box.
    pub fn corners_of(&self, [left, top, right, bottom]: [f32; 4]) -> [f32; 4] {
        let [x, y] = [(left + right) / 2.0, (top + bottom) / 2.0];
        let [first, second] = [left, right].map(|edge| self.target([edge, y])[0]);
        let [top, bottom] = [top, bottom].map(|edge| self.target([x, edge])[1]);
        [first.min(second), top, first.max(second), bottom]
    }

    fn target(&self, [x, y]: [f32; 2]) -> [f32; 2] {
        let [height, width] = self.size;
        let wanted = self.mirrored([x * self.scale(1), y * self.scale(0)]);
        let mut point = wanted;
        for _ in 0..ROUNDS_OF_INVERSION {
            let pixel = [
                (point[0] as usize).min(width - 1),
                (point[1] as usize).min(height - 1),
            ];
            let place = self.places[pixel[1] * width + pixel[0]];
            point = [0, 1].map(|axis| wanted[axis] - (place[axis] - pixel[axis] as f32));
        }
        point
    }

    fn mirrored(&self, [x, y]: [f32; 2]) -> [f32; 2] {
        [
            if self.is_mirrored {
                self.size[1] as f32 - x
            } else {
                x
            },
            y,
        ]
    }

    /// From the label to the seed, along the rows or the columns.
    fn scale(&self, axis: usize) -> f32 {
        self.size[axis] as f32 / self.labelled[axis] as f32
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;
    use crate::Renderer;

    #[test]
    fn a_box_and_a_mask_stay_on_the_bright_patch_that_they_mark() {
        let size @ [height, width] = [60, 90];
        let is_patch =
            |at: usize| (20..44).contains(&(at / width)) && (12..40).contains(&(at % width));
        let seed = Vec::from_iter((0..height * width).map(|at| 255 * u8::from(is_patch(at))));
        let bounds = Bounds {
            mirror: true,
            tone: 0.0,
            ..Bounds::SCENES
        };
        let renderer = Renderer::new(&seed, [height, width, 1], &bounds);
        let mut random = rand_pcg::Pcg64::seed_from_u64(0);
        for _ in 0..20 {
            let recipe = renderer.random(&mut random);
            let pixels = renderer.render(&recipe).pixels();
            let is_bright = |at: usize| pixels[at] > 127;
            let sources = Map::new(size, size, &recipe, &bounds).sources();
            let unlike =
                (0..pixels.len()).filter(|&at| is_bright(at) != sources[at].is_some_and(is_patch));
            assert!(unlike.count() < 20);

            // The label is for a photo of twice the size.
            let map = Map::new(size, [120, 180], &recipe, &bounds);
            let [left, top, right, bottom] = map.corners_of([24.0, 40.0, 80.0, 88.0]);
            let [x, y] = [(left + right) as usize / 2, (top + bottom) as usize / 2];
            let across = Vec::from_iter((0..width).filter(|x| is_bright(y * width + x)));
            let down = Vec::from_iter((0..height).filter(|y| is_bright(y * width + x)));
            let edges = [
                across[0],
                down[0],
                across[across.len() - 1] + 1,
                down[down.len() - 1] + 1,
            ];
            for (edge, moved) in edges.into_iter().zip([left, top, right, bottom]) {
                assert!((edge as f32 - moved).abs() < 1.0, "{edge} against {moved}");
            }
        }
    }
}
