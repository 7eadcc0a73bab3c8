//! Keeps what a frozen backbone makes of each image, since all instances read the same.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rayon::prelude::*;
use sha2::{Digest, Sha256};

use super::device::Engine;
use super::matching::is_same_operation;
use crate::model::{Backbone, Graph, Preprocessing};
use crate::{Error, Result};

/// After this many further values (256 MiB), those that nothing else holds are forgotten.
const MAX_NEW_VALUES: usize = 64 << 20;

/// The features of one image.
pub type FeatureRow = Arc<[f32]>;

/// Tells images apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ImageKey {
    pixels: [u8; 32],
    variant: u32,
}

impl ImageKey {
    pub fn of(pixels: &[u8]) -> Self {
        Self {
            pixels: Sha256::digest(pixels).into(),
            variant: 0,
        }
    }

    /// The key of an image that is made from this one. Variant 0 is the image itself.
    pub fn variant(self, variant: u32) -> Self {
        Self { variant, ..self }
    }
}

/// Images whose pixels are only made if their features are not known.
pub struct Images<'a> {
    pub keys: &'a [ImageKey],
    /// Gets a position among the keys.
    pub pixels: &'a (dyn Fn(usize) -> Vec<u8> + Sync),
    pub preprocessing: &'a Preprocessing,
}

pub struct Features {
    pub backbone: Backbone,
    engine: Engine,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    by_preprocessing: Vec<(Preprocessing, HashMap<ImageKey, FeatureRow>)>,
    new_values: usize,
}

impl Features {
    pub fn new(backbone: Backbone, engine: &Engine) -> Self {
        Self {
            backbone,
            engine: engine.clone(),
            known: Mutex::default(),
        }
    }

    pub fn backend(&self) -> &str {
        self.engine.backend()
    }

    /// The layers of `graph` that read the features, if it is an instance with this backbone.
    pub fn part_of(&self, graph: &Graph) -> Option<Graph> {
        let frozen = &self.backbone.graph.nodes;
        let mut pairs = frozen.iter().zip(&graph.nodes);
        let has_backbone = graph.nodes.len() > frozen.len()
            && pairs
                .all(|(a, b)| a.name == b.name && a.inputs == b.inputs && is_same_operation(a, b));
        has_backbone.then(|| self.backbone.part_of(graph))
    }

    /// A row for each image. `go_on` gets the number of rows that have been computed since it was
    /// last called, and stops the work by returning false.
    pub fn of(&self, images: &Images, go_on: &dyn Fn(usize) -> bool) -> Result<Vec<FeatureRow>> {
        let mut found = HashMap::new();
        let mut missing = Vec::new();
        let mut known = self.lock();
        let rows = known.rows(images.preprocessing);
        for (position, key) in images.keys.iter().enumerate() {
            let row = rows.get(key).cloned();
            let is_missing = row.is_none();
            if found.insert(*key, row).is_none() && is_missing {
                missing.push(position);
            }
        }
        drop(known);

        if !missing.is_empty() {
            let keys = Vec::from_iter(missing.iter().map(|&position| images.keys[position]));
            let computed = self.compute(images, &missing, go_on)?;
            self.remember(images.preprocessing, &keys, &computed);
            found.extend(keys.into_iter().zip(computed.into_iter().map(Some)));
        }
        let rows = images.keys.iter().filter_map(|key| found[key].clone());
        Ok(rows.collect())
    }

    pub fn remember(&self, preprocessing: &Preprocessing, keys: &[ImageKey], rows: &[FeatureRow]) {
        let mut known = self.lock();
        known.new_values += rows.len() * self.backbone.size();
        if known.new_values > MAX_NEW_VALUES {
            for (_, rows) in &mut known.by_preprocessing {
                rows.retain(|_, row| Arc::strong_count(row) > 1);
            }
            known.new_values = 0;
        }
        let pairs = keys.iter().copied().zip(rows.iter().cloned());
        known.rows(preprocessing).extend(pairs);
    }

    fn compute(
        &self,
        images: &Images,
        positions: &[usize],
        go_on: &dyn Fn(usize) -> bool,
    ) -> Result<Vec<FeatureRow>> {
        let preprocessing = images.preprocessing;
        let size = preprocessing.input_size();
        let backbone = self
            .engine
            .load(std::slice::from_ref(&self.backbone.graph))?;
        let mut rows = Vec::new();
        for batch in positions.chunks(backbone.batch_size()) {
            let mut inputs = vec![0.0; batch.len() * size];
            let pairs = inputs.par_chunks_mut(size).zip(batch);
            pairs.for_each(|(input, &at)| preprocessing.encode(&(images.pixels)(at), input));
            let outputs = backbone.forward(&inputs)?;
            rows.extend((0..batch.len()).map(|image| FeatureRow::from(outputs.row(image, 0))));
            if !go_on(batch.len()) {
                return Err(Error::Interrupted);
            }
        }
        Ok(rows)
    }

    fn lock(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Known {
    fn rows(&mut self, preprocessing: &Preprocessing) -> &mut HashMap<ImageKey, FeatureRow> {
        let all = &mut self.by_preprocessing;
        let position = all.iter().position(|(known, _)| known == preprocessing);
        let position = position.unwrap_or_else(|| {
            all.push((preprocessing.clone(), HashMap::new()));
            all.len() - 1
        });
        &mut all[position].1
    }
}
