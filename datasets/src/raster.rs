//! One decoded image.

use image::codecs::png::PngEncoder;
use image::{ExtendedColorType, ImageEncoder};
use sha2::{Digest, Sha256};

use crate::depth::White;
use crate::error::{Fallible, bail, counted};
use crate::limits;

/// An 8-bit grey or RGB image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    /// Pixels in a row.
    pub width: usize,
    /// Rows.
    pub height: usize,
    /// 1 or 3.
    pub channels: usize,
    /// Row after row, with each pixel's channels together.
    pub pixels: Vec<u8>,
}

impl Image {
    /// The bytes of a PNG file.
    ///
    /// # Panics
    /// If the image is empty or its fields contradict each other.
    pub fn to_png(&self) -> Vec<u8> {
        match self.channels {
            1 => self.encode(&self.pixels, ExtendedColorType::L8),
            _ => self.encode(&self.pixels, ExtendedColorType::Rgb8),
        }
    }

    /// The same with 16 bits a sample.
    pub(crate) fn to_deep_png(&self, white: White) -> Vec<u8> {
        let samples = self.pixels.iter().map(|&level| white.sample(level));
        let bytes = Vec::from_iter(samples.flat_map(u16::to_ne_bytes));
        match self.channels {
            1 => self.encode(&bytes, ExtendedColorType::L16),
            _ => self.encode(&bytes, ExtendedColorType::Rgb16),
        }
    }

    fn encode(&self, samples: &[u8], colour: ExtendedColorType) -> Vec<u8> {
        let mut png = Vec::new();
        PngEncoder::new(&mut png)
            .write_image(samples, self.width as u32, self.height as u32, colour)
            .expect("a well-formed image can be encoded into memory");
        png
    }

    /// Converts to grey (1) or RGB (3), as Pillow's `convert("L")` and `convert("RGB")` do.
    ///
    /// # Panics
    /// If `channels` is neither.
    #[must_use]
    pub fn with_channels(self, channels: usize) -> Image {
        let pixels = match (self.channels, channels) {
            (from, to) if from == to => return self,
            (3, 1) => self.pixels.as_chunks().0.iter().map(luma).collect(),
            (1, 3) => self.pixels.iter().flat_map(|&grey| [grey; 3]).collect(),
            (from, to) => panic!("images have 1 or 3 channels, so {from} cannot become {to}"),
        };
        Image {
            channels,
            pixels,
            ..self
        }
    }

    /// Height, width and channels.
    pub fn size(&self) -> [usize; 3] {
        [self.height, self.width, self.channels]
    }

    pub(crate) fn check(&self) -> Fallible {
        limits::check_image_size(self.height, self.width)?;
        if !matches!(self.channels, 1 | 3)
            || self.pixels.len() != self.height * self.width * self.channels
        {
            bail!(
                "{} bytes do not make a grey or RGB image of {}",
                self.pixels.len(),
                describe_size(self.size())
            );
        }
        Ok(())
    }

    /// A SHA-256 of its size and its pixels.
    pub fn digest(&self) -> [u8; 32] {
        let mut hash = Sha256::new();
        for side in self.size() {
            hash.update((side as u64).to_le_bytes());
        }
        hash.update(&self.pixels);
        hash.finalize().into()
    }
}

/// The grey level of a colour, by the ITU-R 601 weights in 16-bit fixed point.
fn luma(&[red, green, blue]: &[u8; 3]) -> u8 {
    const HALF: u32 = 0x8000;
    let weighted = 19595 * u32::from(red) + 38470 * u32::from(green) + 7471 * u32::from(blue);
    ((weighted + HALF) >> 16) as u8
}

pub(crate) fn describe_size([height, width, channels]: [usize; 3]) -> String {
    format!("{width} x {height} with {}", counted(channels, "channel"))
}
