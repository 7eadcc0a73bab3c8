//! Where a set's pixels are kept: in memory for arrays, still encoded for image files.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use rayon::prelude::*;

use crate::decode::{Decoded, Decoding, Quirks, decode};
use crate::depth::White;
use crate::error::{Fallible, bail, counted, some_of};
use crate::system::terminal;
use crate::{Image, ReadOptions, limits, stamp};

pub(crate) enum Store {
    /// Images of one `[height, width, channels]`, one after another.
    Array {
        size: [usize; 3],
        pixels: Vec<u8>,
        white: White,
    },
    Files {
        files: Vec<Checked>,
        decoding: Decoding,
    },
}

/// An encoded image.
pub(crate) struct Encoded {
    /// What messages call it.
    pub origin: String,
    pub place: Place,
}

#[derive(Clone)]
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
    summary: Fallible<Summary>,
}

struct Summary {
    size: [usize; 3],
    digest: [u8; 32],
    is_stamped: bool,
    quirks: Quirks,
}

impl Place {
    pub fn bytes(&self) -> Fallible<Vec<u8>> {
        match self {
            Place::File(path) => limits::read_file(path, limits::IMAGE_FILE_BYTES),
            Place::Spooled {
                spool,
                offset,
                length,
            } => {
                let mut bytes = vec![0; *length];
                let mut spool = spool.lock().unwrap_or_else(PoisonError::into_inner);
                spool.seek(SeekFrom::Start(*offset))?;
                spool.read_exact(&mut bytes)?;
                Ok(bytes)
            }
            Place::Missing(cause) => Err(cause.clone().into()),
        }
    }
}

impl Encoded {
    fn decode(&self, decoding: Decoding) -> Fallible<Decoded> {
        decode(&self.place.bytes()?, decoding)
    }

    fn summarise(&self, decoding: Decoding) -> Fallible<Summary> {
        let Decoded {
            image,
            quirks,
            brightest,
        } = self.decode(decoding)?;
        if let White::Value(white) = decoding.white
            && f32::from(brightest) > white
        {
            bail!(
                "it has the value {brightest}, and the tests' range ends at {white}; give sets \
                 of one depth"
            );
        }
        Ok(Summary {
            size: image.size(),
            digest: image.digest(),
            is_stamped: image.is_stamped(),
            quirks,
        })
    }
}

impl Store {
    /// Decodes every image once and keeps none, so that all bad ones are known before any work
    /// starts.
    pub fn from_files(
        files: Vec<Encoded>,
        options: &ReadOptions,
        notes: &mut Vec<String>,
    ) -> Fallible<Self> {
        limits::check_image_count(files.len())?;
        let brightest = || {
            let decoded = files
                .par_iter()
                .flat_map(|file| file.decode(Decoding::default()));
            decoded
                .map(|image| image.brightest)
                .max()
                .unwrap_or(0)
                .into()
        };
        let decoding = Decoding {
            ignores_orientation: options.ignore_exif,
            white: White::of(options, brightest),
        };
        let files: Vec<Checked> = files
            .into_par_iter()
            .map(|encoded| Checked {
                summary: encoded.summarise(decoding),
                encoded,
            })
            .collect();
        report_unreadable(&files, options.skip_bad, notes)?;
        note_quirks(&files, decoding, notes);
        note_sizes(&files, notes);
        Ok(Self::Files { files, decoding })
    }

    pub fn white(&self) -> White {
        match self {
            Self::Array { white, .. } => *white,
            Self::Files { decoding, .. } => decoding.white,
        }
    }

    /// Whether a new image needs 16 bits a sample to be like the others.
    pub fn is_deep(&self) -> bool {
        let is_deep_file = |file: &Checked| {
            let summary = file.summary.as_ref();
            summary.map_or(true, |summary| summary.quirks.sixteen_bits)
        };
        self.white().value() > u8::MAX.into()
            || matches!(self, Self::Files { files, .. } if files.iter().all(is_deep_file))
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Array { size, pixels, .. } => pixels.len() / size.iter().product::<usize>(),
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

    pub fn quarter_turns(&self, row: usize) -> u8 {
        match self {
            Self::Array { .. } => 0,
            Self::Files { files, .. } => {
                let summary = files[row].summary.as_ref();
                summary.map_or(0, |summary| summary.quirks.quarter_turns)
            }
        }
    }

    pub fn is_stamped(&self, row: usize) -> bool {
        match self {
            Self::Array { size, pixels, .. } => {
                let length: usize = size.iter().product();
                stamp::is_stamped(&pixels[row * length..][..length], size[2])
            }
            Self::Files { files, .. } => {
                let summary = files[row].summary.as_ref();
                summary.is_ok_and(|summary| summary.is_stamped)
            }
        }
    }

    pub fn encoded(&self, row: usize) -> Option<&Encoded> {
        match self {
            Self::Array { .. } => None,
            Self::Files { files, .. } => Some(&files[row].encoded),
        }
    }

    pub fn image(&self, row: usize) -> Fallible<Image> {
        match self {
            &Self::Array {
                size: [height, width, channels],
                ref pixels,
                ..
            } => {
                let length = height * width * channels;
                Ok(Image {
                    width,
                    height,
                    channels,
                    pixels: pixels[row * length..][..length].to_vec(),
                })
            }
            Self::Files { files, decoding } => {
                let image = files[row].encoded.decode(*decoding)?.image;
                if Some(image.size()) != self.size(row) {
                    bail!("the file has changed since the set was opened; start again");
                }
                Ok(image)
            }
        }
    }

    pub fn digest(&self, row: usize) -> Fallible<[u8; 32]> {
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

/// Lists the images that cannot be read: in a note if they may be skipped, and else in an error.
fn report_unreadable(files: &[Checked], skip_bad: bool, notes: &mut Vec<String>) -> Fallible {
    let mut problems = Vec::new();
    let mut list = String::new();
    for file in files {
        if let Err(problem) = &file.summary {
            list += &format!("\n  {}: {problem}", terminal::name(&file.encoded.origin));
            problems.push(problem);
        }
    }
    let Some(first) = problems.first() else {
        return Ok(());
    };
    if problems.len() == files.len() {
        return Err(first.with_message(format!("none of its images can be read:{list}")));
    }
    let count = counted(problems.len(), "image");
    if !skip_bad {
        return Err(first.with_message(format!(
            "{count} cannot be read; mend them, or pass --skip-bad to go on without:{list}"
        )));
    }
    notes.push(format!("Skipped {count} that cannot be read:{list}"));
    Ok(())
}

fn note_quirks(files: &[Checked], decoding: Decoding, notes: &mut Vec<String>) {
    let turned = names_with(files, |quirks| quirks.exif_turn);
    if !decoding.ignores_orientation {
        let detail = "upright by EXIF or XMP tag, as viewers do and torchvision does not";
        note_images("Turned", &turned, detail, notes);
    } else {
        note_images("Left", &turned, "as stored despite an EXIF rotation", notes);
    }

    let transparent = names_with(files, |quirks| quirks.transparency);
    let detail = "without blending, as Pillow does";
    note_images("Dropped the transparency of", &transparent, detail, notes);

    let reduced = names_with(files, |quirks| quirks.sixteen_bits);
    let detail = match decoding.white {
        White::AnyDepth => "from 16 bits to the high 8, since --scale is not above 255".into(),
        White::Value(white) => format!("to 256 levels from 0 to {white}"),
    };
    note_images("Reduced", &reduced, &detail, notes);
}

fn names_with(files: &[Checked], has_quirk: fn(Quirks) -> bool) -> Vec<&str> {
    files
        .iter()
        .filter(|file| {
            file.summary
                .as_ref()
                .is_ok_and(|summary| has_quirk(summary.quirks))
        })
        .map(|file| file.encoded.origin.as_str())
        .collect()
}

fn note_images(verb: &str, names: &[&str], detail: &str, notes: &mut Vec<String>) {
    if !names.is_empty() {
        let count = counted(names.len(), "image");
        notes.push(format!("{verb} {count} {detail}: {}.", some_of(names)));
    }
}

/// An image's width and height, ordered by area.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Extent {
    area: usize,
    width: usize,
    height: usize,
}

fn note_sizes(files: &[Checked], notes: &mut Vec<String>) {
    let mut grey = 0;
    let mut has_colour = false;
    let mut extents = BTreeSet::new();
    for summary in files.iter().filter_map(|file| file.summary.as_ref().ok()) {
        let [height, width, channels] = summary.size;
        if channels == 1 {
            grey += 1;
        } else {
            has_colour = true;
        }
        extents.insert(Extent {
            area: height * width,
            width,
            height,
        });
    }
    if grey > 0 && has_colour {
        notes.push(format!(
            "The set mixes colour images with {}.",
            counted(grey, "grey one")
        ));
    }
    if let (Some(smallest), Some(largest)) = (extents.first(), extents.last())
        && smallest != largest
    {
        notes.push(format!(
            "The images come in {} sizes, from {} x {} to {} x {}.",
            extents.len(),
            smallest.width,
            smallest.height,
            largest.width,
            largest.height
        ));
    }
}
