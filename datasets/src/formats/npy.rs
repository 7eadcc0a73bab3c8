//! NumPy's file of one array.

use std::io::{Read, Write};
use std::path::Path;

use crate::Error;
use crate::array::{Array, Element, reverse_axes};
use crate::error::{Fallible, InFile, Problem, Result, bail};
use crate::job::Job;
use crate::system::output;

pub(crate) const MAGIC: &[u8] = b"\x93NUMPY";
/// The version that is written. Its header has a length of two bytes.
const VERSION: [u8; 2] = [1, 0];
/// The data starts at a multiple of this many bytes.
const ALIGNMENT: usize = 64;
/// NumPy's own limit.
const MAX_HEADER_BYTES: usize = 10_000;
/// NumPy's own limit.
const MAX_AXES: usize = 64;

pub(super) struct Header {
    element: Element,
    pub shape: Vec<usize>,
    fortran: bool,
}

impl Header {
    pub fn read(input: &mut impl Read) -> Fallible<Self> {
        let start = read_header_bytes(input, MAGIC.len() + VERSION.len())?;
        let length_bytes = match start.strip_prefix(MAGIC) {
            Some([1, _]) => read_header_bytes(input, 2)?,
            Some([2 | 3, _]) => read_header_bytes(input, 4)?,
            _ => bail!("not a NumPy array of version 1 to 3; save it with np.save"),
        };
        // The length is little-endian.
        let length = length_bytes
            .iter()
            .rev()
            .fold(0, |length, &byte| length << 8 | usize::from(byte));
        if length > MAX_HEADER_BYTES {
            bail!(
                "a header of {length} bytes is over the limit of {MAX_HEADER_BYTES}; export the \
                 file again"
            );
        }
        Self::parse(&String::from_utf8_lossy(&read_header_bytes(input, length)?))
    }

    /// `text` is a Python dictionary.
    fn parse(text: &str) -> Fallible<Self> {
        const DAMAGED: &str = "the header is damaged; export the file again";
        let text = text.replace('"', "'").replace(char::is_whitespace, "");
        if text.contains("'descr':[") {
            bail!("record arrays are not supported; save images and labels as separate arrays");
        }
        let shape = parse_shape(&text).ok_or(DAMAGED)?;
        let fortran = match between(&text, "'fortran_order':", &[',', '}']) {
            Some("True") => true,
            Some("False") => false,
            _ => return Err(DAMAGED.into()),
        };
        let descr = between(&text, "'descr':'", &['\'']).ok_or(DAMAGED)?;
        Ok(Self {
            element: Element::parse(descr)?,
            shape,
            fortran,
        })
    }
}

fn read_header_bytes(input: &mut impl Read, count: usize) -> Fallible<Vec<u8>> {
    let mut bytes = vec![0; count];
    input.read_exact(&mut bytes).map_err(|error| {
        let message = format!("the header cannot be read ({error}); export the file again");
        Problem::caused(message, error)
    })?;
    Ok(bytes)
}

fn parse_shape(header: &str) -> Option<Vec<usize>> {
    let mut shape = Vec::new();
    for side in between(header, "'shape':(", &[')'])?.split_terminator(',') {
        // Python 2 wrote long integers with an L.
        shape.push(side.trim_end_matches('L').parse().ok()?);
    }
    (shape.len() <= MAX_AXES).then_some(shape)
}

/// What follows `start`, up to one of `ends`.
fn between<'a>(text: &'a str, start: &str, ends: &[char]) -> Option<&'a str> {
    let (_, rest) = text.split_once(start)?;
    let (inside, _) = rest.split_once(ends)?;
    Some(inside)
}

pub(crate) fn parse(mut input: impl Read) -> Fallible<Array> {
    let header = Header::read(&mut input)?;
    Array::read(input, header.element, header.shape, header.fortran)
}

pub(super) fn write(array: &Array, out: &mut impl Write) -> Fallible {
    let sides: Vec<String> = array.shape.iter().map(|side| format!("{side},")).collect();
    let order = if array.fortran { "True" } else { "False" };
    let fields = format!(
        "{{'descr': '{}', 'fortran_order': {order}, 'shape': ({}), }}",
        array.element,
        sides.join(" ")
    );
    // The fields are padded with spaces, and end in a line feed.
    let overhead = MAGIC.len() + VERSION.len() + size_of::<u16>() + 1;
    let width = (fields.len() + overhead).next_multiple_of(ALIGNMENT) - overhead;
    let length = u16::try_from(width + 1)?;
    out.write_all(&[MAGIC, &VERSION, &length.to_le_bytes()].concat())?;
    writeln!(out, "{fields:width$}")?;
    if array.fortran {
        out.write_all(&reverse_axes(&array.data, &array.shape, array.element.size))?;
    } else {
        out.write_all(&array.data)?;
    }
    Ok(())
}

/// Writes float32 `values` of `shape` as a .npy file, whole or not at all, in place of any file at
/// `path`. A link is followed, and a pipe is written into.
pub fn write_npy(path: &Path, values: &[f32], shape: &[usize]) -> Result<()> {
    let count = shape
        .iter()
        .try_fold(1_usize, |count, &side| count.checked_mul(side));
    if count != Some(values.len()) {
        let message = format!("{} values do not fill the shape {shape:?}", values.len());
        return Err(Error::file(path, message));
    }
    let data = values
        .iter()
        .flat_map(|value| value.to_le_bytes())
        .collect();
    let array = Array::new(Element::F32, shape.to_vec(), data);
    let mut bytes = Vec::new();
    write(&array, &mut bytes).in_file(path)?;
    output::write(path, &bytes).in_file(path)
}

/// The type that labels get when a set is converted to NumPy.
pub(super) fn label_element(job: &Job) -> Element {
    if job.is_regression() {
        Element::F32
    } else {
        Element::I64
    }
}
