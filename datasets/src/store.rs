//! Where a set's pixels are kept: in memory for arrays, still encoded for image files.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use rayon::iter::{IntoParallelIterator, ParallelIterator};

use crate::decode::{Quirks, decode};
use crate::error::{Parsed, counted, some_of};
use crate::system::terminal;
use crate::{Image, ReadOptions, limits};

pub(crate) enum Store {
    /// Images of one `[height, width, channels]`, end to end.
    Array { size: [usize; 3], pixels: Vec<u8> },
    Files {
        files: Vec<Checked>,
        follow_exif: bool,
    },
}

/// An encoded image.
pub(crate) struct Encoded {
    /// What messages call it.
    pub origin: String,
    pub place: Place,
}

pub(crate) enum Place {
    File(PathBuf),
    /// A part of a temporary file, for images that came out of a container.
    Spooled {
        spool: Arc<Mutex<File>>,
        offset: u64,
        length: usize,
    },
    /// Why there is no image.
    Missing(String),
}

/// An encoded image and what decoding it once showed.
pub(crate) struct Checked {
    pub encoded: Encoded,
    summary: Parsed<Summary>,
}

struct Summary {
    size: [usize; 3],
    digest: [u8; 32],
    quirks: Quirks,
}

impl Encoded {
    pub fn bytes(&self) -> Parsed<Vec<u8>> {
        match &self.place {
            Place::File(path) => limits::read_file(path, limits::IMAGE_FILE_BYTES),
            Place::Spooled {
                spool,
                offset,
                length,
            } => {
                let mut bytes = vec![0; *length];
                let mut spool = spool.lock().unwrap_or_else(PoisonError::into_inner);
                let read = spool
                    .seek(SeekFrom::Start(*offset))
                    .and_then(|_| spool.read_exact(&mut bytes));
                read.map(|()| bytes).map_err(|error| error.to_string())
            }
            Place::Missing(cause) => Err(cause.clone()),
        }
    }
}

impl Store {
    /// Decodes every image once and keeps none, so that all bad ones are known before any work starts.
    pub fn from_files(
        files: Vec<Encoded>,
        options: &ReadOptions,
        notes: &mut Vec<String>,
    ) -> Parsed<Self> {
        limits::check_image_count(files.len())?;
        let follow_exif = !options.ignore_exif;
        let check = |encoded: Encoded| {
            let decoded = encoded
                .bytes()
                .and_then(|bytes| decode(&bytes, follow_exif));
            let summary = decoded.map(|(image, quirks)| Summary {
                size: image.size(),
                digest: image.digest(),
                quirks,
            });
            Checked { encoded, summary }
        };
        let files: Vec<Checked> = files.into_par_iter().map(check).collect();
        let problem = |file: &Checked| {
            Some(format!(
                "\n  {}: {}",
                terminal::name(&file.encoded.origin),
                file.summary.as_ref().err()?
            ))
        };
        let bad: Vec<String> = files.iter().filter_map(problem).collect();
        let (count, list) = (counted(bad.len(), "image"), bad.concat());
        match bad.len() {
            0 => {}
            all if all == files.len() => {
                return Err(format!("none of its images can be read:{list}"));
            }
            _ if options.skip_bad => {
                notes.push(format!("Skipped {count} that cannot be read:{list}"))
            }
            _ => {
                return Err(format!(
                    "{count} cannot be read; mend them, or pass --skip-bad to go on without:{list}"
                ));
            }
        }
        describe(&files, follow_exif, notes);
        Ok(Self::Files { files, follow_exif })
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Array { size, pixels } => pixels.len() / size.iter().product::<usize>(),
            Self::Files { files, .. } => files.len(),
        }
    }

    /// Height, width and channels, or nothing for an image that was skipped.
    pub fn size(&self, row: usize) -> Option<[usize; 3]> {
        match self {
            Self::Array { size, .. } => Some(*size),
            Self::Files { files, .. } => {
                files[row].summary.as_ref().ok().map(|summary| summary.size)
            }
        }
    }

    pub fn encoded(&self, row: usize) -> Option<&Encoded> {
        match self {
            Self::Array { .. } => None,
            Self::Files { files, .. } => Some(&files[row].encoded),
        }
    }

    pub fn image(&self, row: usize) -> Parsed<Image> {
        match self {
            &Self::Array {
                size: [height, width, channels],
                ref pixels,
            } => {
                let length = height * width * channels;
                Ok(Image {
                    width,
                    height,
                    channels,
                    pixels: pixels[row * length..][..length].to_vec(),
                })
            }
            Self::Files { files, follow_exif } => {
                let (image, _) = decode(&files[row].encoded.bytes()?, *follow_exif)?;
                if Some(image.size()) != self.size(row) {
                    return Err("the file has changed since the set was opened; start again".into());
                }
                Ok(image)
            }
        }
    }

    pub fn digest(&self, row: usize) -> Parsed<[u8; 32]> {
        match self {
            Self::Array { .. } => Ok(self.image(row)?.digest()),
            Self::Files { files, .. } => files[row]
                .summary
                .as_ref()
                .map(|summary| summary.digest)
                .map_err(Clone::clone),
        }
    }
}

fn describe(files: &[Checked], follow_exif: bool, notes: &mut Vec<String>) {
    let good = || {
        files
            .iter()
            .filter_map(|file| Some((&file.encoded.origin, file.summary.as_ref().ok()?)))
    };
    let mut tell = |verb: &str, detail: &str, applies: fn(Quirks) -> bool| {
        let names: Vec<&String> = good()
            .filter(|(_, summary)| applies(summary.quirks))
            .map(|(name, _)| name)
            .collect();
        if !names.is_empty() {
            notes.push(format!(
                "{verb} {} {detail}: {}.",
                counted(names.len(), "image"),
                some_of(names)
            ));
        }
    };
    match follow_exif {
        true => tell(
            "Turned",
            "upright by EXIF tag, as viewers do and torchvision does not",
            |q| q.exif_turn,
        ),
        false => tell("Left", "as stored despite an EXIF rotation", |q| {
            q.exif_turn
        }),
    }
    tell(
        "Dropped the transparency of",
        "without blending, as Pillow does",
        |q| q.transparency,
    );
    tell("Reduced", "from 16 bits to the high 8", |q| q.deep);
    let grey = good().filter(|(_, summary)| summary.size[2] == 1).count();
    if grey > 0 && grey < good().count() {
        notes.push(format!(
            "The set mixes colour images with {}.",
            counted(grey, "grey one")
        ));
    }
    let sizes: BTreeSet<_> = good()
        .map(
            |(
                _,
                &Summary {
                    size: [h, w, _], ..
                },
            )| (h * w, w, h),
        )
        .collect();
    if let (2.., Some((_, w0, h0)), Some((_, w1, h1))) = (sizes.len(), sizes.first(), sizes.last())
    {
        notes.push(format!(
            "The images come in {} sizes, from {w0} x {h0} to {w1} x {h1}.",
            sizes.len()
        ));
    }
}
