//! An IDX file, gzipped or not. It holds one array, and is the format of MNIST.

use std::io::{BufRead, Read, Write};

use flate2::Compression;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;

use crate::array::{Array, Element, Kind};
use crate::error::{Fallible, Problem, bail};

pub(super) const GZIP_MAGIC: &[u8] = &[0x1F, 0x8B];
/// The code of each type of value.
const TYPES: [(u8, Element); 6] = [
    (0x08, Element::new(Kind::Unsigned, 1)),
    (0x09, Element::new(Kind::Signed, 1)),
    (0x0B, Element::new(Kind::Signed, 2)),
    (0x0C, Element::new(Kind::Signed, 4)),
    (0x0D, Element::new(Kind::Float, 4)),
    (0x0E, Element::new(Kind::Float, 8)),
];

pub(crate) struct IdxFile {
    pub array: Array,
    pub is_gzipped: bool,
}

pub(crate) fn parse(mut input: impl BufRead) -> Fallible<IdxFile> {
    let is_gzipped = input.fill_buf()?.starts_with(GZIP_MAGIC);
    let array = if is_gzipped {
        parse_unpacked(MultiGzDecoder::new(input))?
    } else {
        parse_unpacked(input)?
    };
    Ok(IdxFile { array, is_gzipped })
}

fn parse_unpacked(mut input: impl Read) -> Fallible<Array> {
    let (element, axes) = match read_word(&mut input)? {
        [0, 0, code, axes @ 1..=4] if let Some(element) = element_of(code) => (element, axes),
        _ => bail!("not an IDX file; if it is an archive or a compressed table, unpack it first"),
    };
    let mut shape = Vec::new();
    for _ in 0..axes {
        shape.push(u32::from_be_bytes(read_word(&mut input)?) as usize);
    }
    Array::read(input, element, shape, false)
}

fn read_word(input: &mut impl Read) -> Fallible<[u8; 4]> {
    let mut word = [0; 4];
    input.read_exact(&mut word).map_err(|error| {
        let message = format!("the header cannot be read ({error}); copy the file again");
        Problem::caused(message, error)
    })?;
    Ok(word)
}

fn element_of(code: u8) -> Option<Element> {
    let &(_, element) = TYPES.iter().find(|&&(known, _)| known == code)?;
    Some(Element {
        big_endian: element.size > 1,
        ..element
    })
}

/// The code of `element` in either byte order, if IDX has that type.
pub(super) fn type_code(element: Element) -> Option<u8> {
    let wanted = Element::new(element.kind, element.size);
    let &(code, _) = TYPES.iter().find(|&&(_, known)| known == wanted)?;
    Some(code)
}

pub(super) fn write(array: Array, gzip: bool, out: &mut impl Write) -> Fallible {
    if !gzip {
        return write_unpacked(array, out);
    }
    let mut encoder = GzEncoder::new(out, Compression::default());
    write_unpacked(array, &mut encoder)?;
    Ok(encoder.try_finish()?)
}

fn write_unpacked(mut array: Array, out: &mut impl Write) -> Fallible {
    let code = type_code(array.element).ok_or("IDX lacks this type")?;
    let axes = u8::try_from(array.shape.len())?;
    out.write_all(&[0, 0, code, axes])?;
    for &side in &array.shape {
        out.write_all(&u32::try_from(side)?.to_be_bytes())?;
    }
    if array.element.size > 1 && !array.element.big_endian {
        for value in array.data.chunks_exact_mut(array.element.size) {
            value.reverse();
        }
    }
    Ok(out.write_all(&array.data)?)
}
