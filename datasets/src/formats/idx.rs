//! IDX, the format of MNIST, gzipped or not.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;

use flate2::Compression;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;

use super::pair;
use crate::array::{Array, Arrays, Element, Kind};
use crate::dataset::{Source, Style};
use crate::error::{InFile, Parsed, Result};
use crate::writing::{Job, Written, write_file};
use crate::{Format, ReadOptions, limits, text};

pub(super) const GZIP_MAGIC: &[u8] = &[0x1F, 0x8B];
const TYPES: [(u8, Kind, usize); 6] = [
    (0x08, Kind::Unsigned, 1),
    (0x09, Kind::Signed, 1),
    (0x0B, Kind::Signed, 2),
    (0x0C, Kind::Signed, 4),
    (0x0D, Kind::Float, 4),
    (0x0E, Kind::Float, 8),
];

/// The array, and whether it was gzipped.
pub(crate) fn parse(mut input: impl BufRead) -> Parsed<(Array, bool)> {
    let gzipped = input
        .fill_buf()
        .map_err(|error| error.to_string())?
        .starts_with(GZIP_MAGIC);
    let array = if gzipped {
        parse_unpacked(MultiGzDecoder::new(input))
    } else {
        parse_unpacked(input)
    };
    Ok((array?, gzipped))
}

fn parse_unpacked(mut input: impl Read) -> Parsed<Array> {
    let mut word = || {
        let mut bytes = [0; 4];
        let read = input.read_exact(&mut bytes);
        read.map(|()| bytes)
            .map_err(|error| format!("the header cannot be read ({error}); copy the file again"))
    };
    let magic = word()?;
    let (Some(&(_, kind, size)), [0, 0, _, axes @ 1..=4]) =
        (TYPES.iter().find(|known| known.0 == magic[2]), magic)
    else {
        return Err(
            "not an IDX file; if it is an archive or a compressed table, unpack it first".into(),
        );
    };
    let shape = (0..axes)
        .map(|_| Ok(u32::from_be_bytes(word()?) as usize))
        .collect::<Parsed<_>>()?;
    Array::read(
        input,
        Element {
            kind,
            size,
            big_endian: size > 1,
        },
        shape,
        false,
    )
}

pub(super) fn read(path: &Path, options: &ReadOptions) -> Result<Source> {
    let (images, gzipped) = limits::open_file(path)
        .and_then(|file| parse(BufReader::new(file)))
        .in_file(path)?;
    pair::read(path, Format::Idx, images, options, |arrays| Style::Idx {
        arrays,
        gzipped,
    })
}

pub(super) fn write(job: &Job, target: &Path) -> Written {
    let own = if let Style::Idx { arrays, .. } = job.style() {
        Some(arrays)
    } else {
        None
    };
    let label = match job.is_regression() {
        true => Element::F32,
        false if job.labels().all(|label| label.value() < 256.0) => Element::U8,
        false => Element::new(Kind::Signed, 4),
    };
    let (images, mut labels) = Arrays::build(job, own, label)?;
    if type_code(labels.element).is_none() {
        // The labels came from a .npy file, in a type that IDX lacks.
        labels = crate::array::ArrayLabels::build_plain(job, label)?;
    }
    for (path, array) in [(target, images), (&pair::labels_to_write(target), labels)] {
        write_file(path, |out| {
            if text::extension(target) != "gz" {
                return emit(array, out);
            }
            let mut packer = GzEncoder::new(out, Compression::default());
            emit(array, &mut packer)?;
            Ok(packer.try_finish()?)
        })?;
    }
    Ok(())
}

fn type_code(element: Element) -> Option<u8> {
    TYPES
        .iter()
        .find(|&&(_, kind, size)| (kind, size) == (element.kind, element.size))
        .map(|&(code, ..)| code)
}

fn emit(mut array: Array, out: &mut impl Write) -> Written {
    out.write_all(&[
        0,
        0,
        type_code(array.element).ok_or("IDX lacks this type")?,
        u8::try_from(array.shape.len())?,
    ])?;
    for &side in &array.shape {
        out.write_all(&u32::try_from(side)?.to_be_bytes())?;
    }
    if array.element.size > 1 && !array.element.big_endian {
        array
            .data
            .chunks_exact_mut(array.element.size)
            .for_each(<[u8]>::reverse);
    }
    Ok(out.write_all(&array.data)?)
}
