//! The features of a training set, computed once and kept in the cache.

use std::path::Path;
use std::sync::Arc;

use mutaug_datasets::system::memory;
use rayon::prelude::*;
use sha2::{Digest as _, Sha256};

use super::cache::{Cache, Entry};
use super::data::{Frozen, TrainingSet};
use super::digest::Digest;
use super::imported::graph_digest;
use crate::engine::{FeatureRow, Features, ImageKey, Images};
use crate::observer::Observer;
use crate::{Error, Result};

/// The features are held as rows, as one list, and as the bytes of their file.
const COPIES: usize = 3;

impl TrainingSet {
    /// The same set for training what follows the backbone of `features`.
    pub fn behind(
        &self,
        features: &Arc<Features>,
        cache: Option<&Path>,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let images: Vec<&[u8]> = self.original_images().collect();
        let size = features.backbone.size();
        let bytes = COPIES * images.len() * size * size_of::<f32>();
        memory::require(bytes as u64).map_err(|shortage| {
            Error::Input(format!(
                "--retrain: holding the features of {} images {shortage}; name a later layer, or \
                 use --train-size",
                images.len()
            ))
        })?;
        let keys: Vec<ImageKey> = images.par_iter().map(|image| ImageKey::of(image)).collect();
        let cache = cache.map(Cache::open).transpose()?;
        let key = self.features_key(features);
        let rows = match cache.as_ref().and_then(|cache| cache.load(key)) {
            Some(Entry::Weights(values)) if values.len() == images.len() * size => {
                let rows = Vec::from_iter(values.chunks_exact(size).map(FeatureRow::from));
                features.remember(self.preprocessing(), &keys, &rows);
                rows
            }
            _ => {
                cache.iter().try_for_each(Cache::require_writable)?;
                let images = Images {
                    keys: &keys,
                    pixels: &|position| images[position].to_vec(),
                    preprocessing: self.preprocessing(),
                };
                observer.stage("Computing features", keys.len() as u64);
                let rows = features.of(&images, &|done| {
                    observer.advance(done as u64);
                    !observer.should_stop()
                })?;
                if let Some(cache) = &cache {
                    cache.store(key, &Entry::Weights(rows.concat()))?;
                }
                rows
            }
        };
        Ok(self.with_frozen(Frozen {
            features: features.clone(),
            keys,
            _kept: rows,
        }))
    }

    fn features_key(&self, features: &Features) -> Digest {
        let backbone = graph_digest(Sha256::new(), &features.backbone.graph);
        let backend = features.backend();
        let images = self.images_digest();
        Digest::of(Sha256::new().chain_update(format!("features {backend} {backbone} {images}")))
    }
}
