//! Training images, and cheap mutated copies of them.

use std::fmt;
use std::sync::{Arc, OnceLock};

use rand::RngExt;
use rand_distr::StandardNormal;
use sha2::{Digest as _, Sha256};

use super::digest::Digest;
use super::label::SingleLabel;
use crate::engine::{FeatureRow, Features, ImageKey, Images};
use crate::model::{Graph, Layout, Preprocessing};
use crate::seeding::generator;
use crate::{Error, Result};

/// Labelled 8-bit images of one size. Clones and mutated copies share the pixels.
#[derive(Clone)]
pub struct TrainingSet {
    source: Arc<Source>,
    examples: Arc<[Example]>,
    /// Takes the place of the right one, as a fault.
    wrong_preprocessing: Option<Arc<Preprocessing>>,
    frozen: Option<Arc<Frozen>>,
    digest: Arc<OnceLock<Digest>>,
}

/// The backbone that the images go through before they reach what is trained.
pub(super) struct Frozen {
    pub features: Arc<Features>,
    /// Of each original image.
    pub keys: Vec<ImageKey>,
    /// Their features, which are never forgotten while they are held here.
    pub _kept: Vec<FeatureRow>,
}

struct Source {
    pixels: Vec<u8>,
    preprocessing: Preprocessing,
    /// `None` for regression.
    classes: Option<usize>,
    digest: Digest,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Example {
    /// A position among the original images.
    pub image: u32,
    pub label: SingleLabel,
    /// The deviation of added Gaussian noise, as a share of the image's own deviation.
    pub noise: f32,
}

impl TrainingSet {
    /// `pixels` holds one image per label, each of `preprocessing.size` in height, width, channel
    /// order.
    pub fn new(
        pixels: Vec<u8>,
        labels: &[SingleLabel],
        preprocessing: Preprocessing,
    ) -> Result<Self> {
        if labels.is_empty() || pixels.is_empty() {
            return Err(refusal("is empty"));
        }
        if pixels.len() != labels.len() * preprocessing.input_size()
            || u32::try_from(labels.len()).is_err()
        {
            return Err(refusal(format!(
                "has {} bytes for {} images of size {:?}",
                pixels.len(),
                labels.len(),
                preprocessing.size
            )));
        }
        let highest_class = labels.iter().filter_map(|&label| label.class()).max();
        let classes = highest_class.map(|class| class + 1);
        for (index, label) in labels.iter().enumerate() {
            if label.class().is_some() != classes.is_some() || !label.number().is_finite() {
                return Err(refusal(format!(
                    "has an unusable label at position {index}; \
                     labels must be all classes or all finite numbers"
                )));
            }
        }
        let digest = Digest::of(
            Sha256::new()
                .chain_update(format!("{preprocessing:?}{classes:?}"))
                .chain_update(&pixels),
        );
        let examples = (0..)
            .zip(labels)
            .map(|(image, &label)| Example {
                image,
                label,
                noise: 0.0,
            })
            .collect();
        Ok(Self {
            source: Arc::new(Source {
                pixels,
                preprocessing,
                classes,
                digest,
            }),
            examples,
            wrong_preprocessing: None,
            frozen: None,
            digest: Arc::default(),
        })
    }

    pub fn examples(&self) -> &[Example] {
        &self.examples
    }

    /// Other examples over the same images.
    pub fn with_examples(&self, examples: Vec<Example>) -> Self {
        Self {
            examples: examples.into(),
            digest: Arc::default(),
            ..self.clone()
        }
    }

    /// The same examples, which training sees through another `preprocessing`.
    pub fn with_preprocessing(&self, preprocessing: Preprocessing) -> Self {
        Self {
            wrong_preprocessing: Some(Arc::new(preprocessing)),
            digest: Arc::default(),
            ..self.clone()
        }
    }

    pub(super) fn with_frozen(&self, frozen: Frozen) -> Self {
        Self {
            frozen: Some(Arc::new(frozen)),
            ..self.clone()
        }
    }

    /// A draw with replacement that is `size` times as large. The examples keep their order.
    pub fn resampled(&self, size: f32, seed: u64) -> Self {
        let len = self.examples.len();
        let count = ((size * len as f32).round() as usize).max(1);
        let mut random = generator(seed, "resampling");
        let mut positions = Vec::from_iter((0..count).map(|_| random.random_range(0..len)));
        positions.sort_unstable();
        self.with_examples(positions.into_iter().map(|at| self.examples[at]).collect())
    }

    /// The features of each example, if the set is [behind](Self::behind) a backbone.
    pub(super) fn features(&self, go_on: &dyn Fn() -> bool) -> Result<Option<Vec<FeatureRow>>> {
        let Some(frozen) = &self.frozen else {
            return Ok(None);
        };
        let keys = self
            .examples
            .iter()
            .map(|example| frozen.keys[example.image as usize].variant(example.noise.to_bits()));
        let images = Images {
            keys: &Vec::from_iter(keys),
            pixels: &|position| self.render(&self.examples[position], 0),
            preprocessing: self.preprocessing(),
        };
        frozen.features.of(&images, &|_| go_on()).map(Some)
    }

    /// One more than the highest class of the original labels, or `None` for regression.
    pub fn classes(&self) -> Option<usize> {
        self.source.classes
    }

    pub fn preprocessing(&self) -> &Preprocessing {
        let wrong = self.wrong_preprocessing.as_deref();
        wrong.unwrap_or(&self.source.preprocessing)
    }

    /// Of the original images and their right preprocessing.
    pub(super) fn images_digest(&self) -> Digest {
        self.source.digest
    }

    pub fn digest(&self) -> Digest {
        *self.digest.get_or_init(|| {
            let mut bytes = Vec::new();
            for example in self.examples.iter() {
                bytes.extend(example.image.to_le_bytes());
                bytes.extend(example.label.number().to_le_bytes());
                bytes.extend(example.noise.to_le_bytes());
            }
            if let Some(preprocessing) = &self.wrong_preprocessing {
                bytes.extend(format!("{preprocessing:?}").bytes());
            }
            Digest::of(
                Sha256::new()
                    .chain_update(self.source.digest.0)
                    .chain_update(bytes),
            )
        })
    }

    /// The pixels of an example, with its noise as the instance `seed` sees it.
    pub fn render(&self, example: &Example, seed: u64) -> Vec<u8> {
        let size = self.preprocessing().input_size();
        let pixels = &self.source.pixels[example.image as usize * size..][..size];
        if example.noise == 0.0 {
            return pixels.to_vec();
        }
        let deviation = example.noise * standard_deviation(pixels);
        // Behind a backbone all instances see the same noise, so that they can share its features.
        let seed = if self.frozen.is_some() { 0 } else { seed };
        let mut random = generator(seed, &format!("noise on {}", example.image));
        pixels
            .iter()
            .map(|&pixel| {
                let noise = deviation * random.sample::<f32, _>(StandardNormal);
                // The cast truncates and saturates, so adding a half rounds to the nearest level.
                (f32::from(pixel) + 0.5 + noise) as u8
            })
            .collect()
    }

    pub(super) fn original_images(&self) -> impl Iterator<Item = &[u8]> {
        self.source
            .pixels
            .chunks_exact(self.preprocessing().input_size())
    }

    pub(super) fn shares_images_with(&self, other: &Self) -> bool {
        self.source.digest == other.source.digest
            && self.wrong_preprocessing == other.wrong_preprocessing
    }

    /// The shape of one image as model input.
    pub(super) fn input_shape(&self) -> [usize; 4] {
        let [height, width, channels] = self.preprocessing().size;
        if self.preprocessing().layout == Layout::Nhwc {
            [1, height, width, channels]
        } else {
            [1, channels, height, width]
        }
    }

    /// Whether `graph` takes these images and can answer with these labels.
    pub(super) fn check_fit(&self, graph: &Graph) -> Result<()> {
        let inputs = graph.input_size();
        if inputs != self.preprocessing().input_size() {
            return Err(Error::Input(format!(
                "the network takes {inputs} values, but the training images have the size {:?}",
                self.preprocessing().size
            )));
        }
        self.check_outputs(graph)
    }

    /// Whether `graph` can answer with these labels.
    pub(super) fn check_outputs(&self, graph: &Graph) -> Result<()> {
        let outputs = graph.output_size();
        match self.classes() {
            // A single output can tell two classes apart.
            Some(classes) if classes > outputs.max(2) => Err(Error::Input(format!(
                "the network has {outputs} outputs for {classes} classes; \
                 give its last layer `units = {classes}`"
            ))),
            None if outputs != 1 => Err(Error::Input(format!(
                "the labels are numbers, but the network has {outputs} outputs; \
                 give its last layer `units = 1`"
            ))),
            _ => Ok(()),
        }
    }
}

fn refusal(cause: impl fmt::Display) -> Error {
    Error::Input(format!("the training set {cause}"))
}

fn standard_deviation(pixels: &[u8]) -> f32 {
    let count = pixels.len() as f32;
    let mean = pixels.iter().map(|&pixel| f32::from(pixel)).sum::<f32>() / count;
    let squares = pixels
        .iter()
        .map(|&pixel| (f32::from(pixel) - mean).powi(2));
    (squares.sum::<f32>() / count).sqrt()
}

impl fmt::Debug for TrainingSet {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "TrainingSet({} examples, {})",
            self.examples.len(),
            self.digest()
        )
    }
}
