//! A temporary file for the images that come out of a container, since photos would fill the
//! memory.

use std::fs::File;
use std::io::Write;
use std::sync::{Arc, Mutex, PoisonError};

use crate::error::{Fallible, Problem};
use crate::limits;
use crate::store::Place;

pub(crate) struct Spool {
    file: Arc<Mutex<File>>,
    length: u64,
}

impl Spool {
    pub fn new() -> Fallible<Self> {
        Ok(Self {
            file: Arc::new(Mutex::new(tempfile::tempfile()?)),
            length: 0,
        })
    }

    /// Nothing may be read back until all has been added.
    pub fn add(&mut self, bytes: &[u8]) -> Fallible<Place> {
        let offset = self.length;
        let length = bytes.len();
        self.length += length as u64;
        limits::check_bytes(length as u64, limits::IMAGE_FILE_BYTES)?;
        limits::check_bytes(self.length, limits::UNPACKED_IMAGE_BYTES)?;
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.write_all(bytes).map_err(|error| {
            let message = format!(
                "its images cannot be unpacked ({error}); set TMPDIR to a folder with room"
            );
            Problem::caused(message, error)
        })?;
        Ok(Place::Spooled {
            spool: Arc::clone(&self.file),
            offset,
            length,
        })
    }
}
