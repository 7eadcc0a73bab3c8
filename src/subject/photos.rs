//! Keeps image files decoded and reduced, since a run needs each of them many times.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use mutaug_datasets::{Dataset, Image};

use crate::model::View;
use crate::{Error, Result};

/// Enough for 1,700 photos at 224 pixels. Further ones are decoded whenever they are needed.
const MAX_BYTES: usize = 256 << 20;
/// A photo with more pixels takes so long to decode that its seed is made at the same time.
const MAX_QUICK_PIXELS: usize = 1 << 20;

/// For one framing and one size of the model's input.
#[derive(Default)]
pub struct Photos {
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    by_digest: HashMap<[u8; 32], Arc<Reduced>>,
    bytes: usize,
}

struct Reduced {
    framed: Vec<u8>,
    /// Absent for a small photo.
    at_saved_size: Option<Image>,
}

impl Photos {
    /// The pixels of one image of a set as the model sees them.
    pub fn framed(&self, view: &View, set: &Dataset, index: usize) -> Result<Vec<u8>> {
        match set.file_digest(index) {
            Some(digest) => Ok(self.reduced(view, set, index, digest)?.framed.clone()),
            None => frame_from_set(view, set, index),
        }
    }

    /// The image at the size in which the images made from it are saved.
    pub fn at_saved_size(&self, view: &View, set: &Dataset, index: usize) -> Result<Image> {
        if let Some(digest) = set.file_digest(index)
            && let Some(image) = &self.reduced(view, set, index, digest)?.at_saved_size
        {
            return Ok(image.clone());
        }
        Ok(view.at_saved_size(set.image(index)?))
    }

    fn reduced(
        &self,
        view: &View,
        set: &Dataset,
        index: usize,
        digest: [u8; 32],
    ) -> Result<Arc<Reduced>> {
        if let Some(reduced) = self.lock().by_digest.get(&digest) {
            return Ok(reduced.clone());
        }
        let image = set.image(index)?;
        let has_room = self.lock().bytes < MAX_BYTES;
        let is_large = image.height * image.width > MAX_QUICK_PIXELS;
        let reduced = Arc::new(Reduced {
            at_saved_size: (has_room && is_large).then(|| view.at_saved_size(image.clone())),
            framed: frame(view, set, index, image)?,
        });
        if has_room {
            let seed_bytes = reduced
                .at_saved_size
                .as_ref()
                .map(|image| image.pixels.len());
            let mut kept = self.lock();
            kept.bytes += reduced.framed.len() + seed_bytes.unwrap_or(0);
            kept.by_digest.insert(digest, reduced.clone());
        }
        Ok(reduced)
    }

    fn lock(&self) -> MutexGuard<'_, Kept> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One image of a `set`, resized and cropped, with nothing kept for later.
pub fn frame_from_set(view: &View, set: &Dataset, index: usize) -> Result<Vec<u8>> {
    frame(view, set, index, set.image(index)?)
}

fn frame(view: &View, set: &Dataset, index: usize, image: Image) -> Result<Vec<u8>> {
    view.frame(image)
        .map_err(|cause| Error::Input(format!("{}: {cause}", set.origin(index))))
}
