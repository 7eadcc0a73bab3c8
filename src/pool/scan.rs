//! Runs models over a pool, a batch at a time, and leaves out the images that it has seen before.

use std::collections::HashSet;

use mutaug_datasets::{Dataset, Image};
use mutaug_transforms::Signature;
use rayon::prelude::*;

use super::source::Pool;
use crate::engine::ImageKey;
use crate::observer::{Observer, keep_going};
use crate::subject::{Subject, even_positions};
use crate::validity::is_near_duplicate;
use crate::{Error, Result};

/// Each image of the pool is compared with each of these.
const MAX_TESTS_COMPARED: usize = 10_000;

/// The models that read a pool.
#[derive(Clone, Copy)]
pub struct Readers<'a> {
    pub model: &'a Subject,
    /// The next version, which gets each image as it is.
    pub version: Option<&'a Subject>,
    /// The model's original tests.
    pub tests: &'a Dataset,
}

/// The numbers of images that were left out.
#[derive(Clone, Copy, Default)]
pub struct LeftOut {
    pub duplicates: usize,
    pub copies_of_tests: usize,
}

struct Framed {
    /// For the model, and then for any version.
    pixels: Vec<Vec<u8>>,
    key: ImageKey,
    is_test: bool,
}

impl Readers<'_> {
    /// `take` gets the position of each new image, and each reader's outputs on it.
    pub(super) fn scan(
        self,
        pool: &Pool,
        observer: &dyn Observer,
        mut take: impl FnMut(usize, &[&[f32]]),
    ) -> Result<LeftOut> {
        let subjects = Vec::from_iter([self.model].into_iter().chain(self.version));
        let mut loaded = Vec::new();
        for subject in &subjects {
            let graphs = std::slice::from_ref(&subject.model.graph);
            loaded.push(subject.engine.load(graphs)?);
        }
        let batch_size = loaded.iter().map(|own| own.batch_size()).min().unwrap_or(1);
        let tests = self.signatures_of_tests()?;
        let (mut seen, mut left_out) = (HashSet::new(), LeftOut::default());
        for first in (0..pool.set.len()).step_by(batch_size) {
            keep_going(observer)?;
            let batch = first..pool.set.len().min(first + batch_size);
            observer.advance(batch.len() as u64);
            let framed = batch.into_par_iter().map(|at| self.frame(pool, at, &tests));
            let mut fresh = Vec::from_iter((first..).zip(framed.collect::<Result<Vec<_>>>()?));
            fresh.retain(|(_, image)| {
                let is_new = seen.insert(image.key);
                left_out.duplicates += usize::from(!is_new);
                left_out.copies_of_tests += usize::from(is_new && image.is_test);
                is_new && !image.is_test
            });
            if fresh.is_empty() {
                continue;
            }
            let mut outputs = Vec::new();
            for (reader, (subject, loaded)) in subjects.iter().zip(&loaded).enumerate() {
                let pixels = Vec::from_iter(fresh.iter().map(|(_, image)| &image.pixels[reader]));
                outputs.push(loaded.forward(&subject.view.encode(&pixels))?);
            }
            for (nth, &(position, _)) in fresh.iter().enumerate() {
                let rows = outputs.iter().map(|outputs| outputs.row(nth, 0));
                take(position, &Vec::from_iter(rows));
            }
        }
        Ok(left_out)
    }

    /// An image of the pool as a run saves it, and the pixels that the model sees of that.
    pub(super) fn as_saved(self, pool: &Pool, position: usize) -> Result<(Image, Vec<u8>)> {
        let view = &self.model.view;
        let image = pool.set.image(position)?;
        let image = match self.tests.fixed_size() {
            Some([height, width, channels]) => {
                let image = image.with_channels(channels);
                view.framing.filling(image, [height, width])
            }
            None => view.at_saved_size(image),
        };
        let framed = frame(self.model, image.clone(), pool, position)?;
        Ok((image, framed))
    }

    fn frame(self, pool: &Pool, position: usize, tests: &[Signature]) -> Result<Framed> {
        let pixels = match self.version {
            None => vec![self.as_saved(pool, position)?.1],
            Some(version) => {
                let image = pool.set.image(position)?;
                let own = frame(self.model, image.clone(), pool, position)?;
                vec![own, frame(version, image, pool, position)?]
            }
        };
        let signature = self.signature(&pixels[0]);
        Ok(Framed {
            key: ImageKey::of(&pixels[0]),
            is_test: mutaug_kernels::vectorised(
                #[inline(always)]
                || tests.iter().any(|test| is_near_duplicate(&signature, test)),
            ),
            pixels,
        })
    }

    pub(super) fn signature(self, framed: &[u8]) -> Signature {
        Signature::new(framed, self.model.view.preprocessing.size)
    }

    fn signatures_of_tests(self) -> Result<Vec<Signature>> {
        let compared = even_positions(self.tests.len(), MAX_TESTS_COMPARED).into_par_iter();
        compared
            .map(|test| Ok(self.signature(&self.model.frame(self.tests, test)?)))
            .collect()
    }
}

fn frame(subject: &Subject, image: Image, pool: &Pool, position: usize) -> Result<Vec<u8>> {
    let named = |cause| {
        Error::file(
            &pool.path,
            format!("{}: {cause}", pool.set.origin(position)),
        )
    };
    subject.view.frame(image).map_err(named)
}
