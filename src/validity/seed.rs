//! A real image that new ones are made from, and compared with.

use mutaug_datasets::{Dataset, Image, Label};
use mutaug_transforms::{Bounds, Recipe, Renderer, Rendering, Signature, Statistics};

use crate::Result;
use crate::subject::Subject;
use crate::task::Movement;

pub struct Seed {
    /// Its position in the set that it comes from. Those of a pool follow the others.
    pub position: usize,
    pub label: Label,
    /// At the size in which the images made from it are saved.
    pub image: Image,
    /// The pixels that the model sees.
    pub framed: Vec<u8>,
    /// Its position among the tests, unless it is a training image.
    pub(super) test_position: Option<usize>,
    pub(super) signature: Signature,
    pub(super) contrast: f32,
}

impl Seed {
    /// Where the format of the `tests` lets new images have any size, a large seed is shrunk first.
    pub fn load(
        subject: &Subject,
        set: &Dataset,
        position: usize,
        tests: &Dataset,
        is_test: bool,
    ) -> Result<Self> {
        let image = match tests.fixed_size() {
            Some([_, _, channels]) => set.image(position)?.with_channels(channels),
            None => subject.photos.at_saved_size(&subject.view, set, position)?,
        };
        let framed = subject.frame(set, position)?;
        let label = set.labels()[position].clone();
        Ok(Self {
            test_position: is_test.then_some(position),
            ..Self::new(subject, position, label, image, framed)
        })
    }

    /// A seed that is no test.
    pub fn new(
        subject: &Subject,
        position: usize,
        label: Label,
        image: Image,
        framed: Vec<u8>,
    ) -> Self {
        let size = subject.view.preprocessing.size;
        Self {
            position,
            label,
            image,
            test_position: None,
            signature: Signature::new(&framed, size),
            contrast: Statistics::new(&framed, size).contrast,
            framed,
        }
    }

    /// The height, width and channels of [`Self::image`].
    pub fn size(&self) -> [usize; 3] {
        [self.image.height, self.image.width, self.image.channels]
    }

    /// The root mean square difference from other pixels that the model sees, in grey levels.
    pub fn distance_to(&self, framed: &[u8]) -> f32 {
        let differences = self.framed.iter().zip(framed).map(|(a, b)| a.abs_diff(*b));
        let squares: u64 = differences.map(|own| u64::from(own).pow(2)).sum();
        (squares as f32 / framed.len() as f32).sqrt()
    }

    /// The label of the image that the `recipe` makes, unless that spoils it.
    pub fn label_after(
        &self,
        recipe: &Recipe,
        bounds: &Bounds,
        subject: &Subject,
    ) -> Option<Label> {
        let seed = &self.image;
        subject.task.moved(
            &self.label,
            &Movement {
                seed,
                recipe,
                bounds,
            },
        )
    }

    /// A `rendering` of it as an image, which has no stamp yet.
    pub fn image_of(&self, rendering: &Rendering) -> Image {
        Image {
            pixels: rendering.pixels(),
            ..self.image
        }
    }

    pub fn renderer(&self, bounds: &Bounds) -> Renderer {
        Renderer::new(&self.image.pixels, self.size(), bounds)
    }
}
