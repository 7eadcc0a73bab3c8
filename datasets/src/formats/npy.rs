//! NumPy's file of one array, and sets made of two of them.

use std::io::{BufReader, Read, Write};
use std::path::Path;

use super::pair;
use crate::array::{Array, Arrays, Element, reverse_axes};
use crate::dataset::{Source, Style};
use crate::error::{InFile, Parsed, Result};
use crate::system::output;
use crate::writing::{Job, Written, write_file};
use crate::{Error, Format, ReadOptions, limits};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's own bounds.
const HEADER_BYTES: usize = 10_000;
const AXES: usize = 64;

pub(super) struct Header {
    element: Element,
    pub shape: Vec<usize>,
    fortran: bool,
}

impl Header {
    pub fn read(input: &mut impl Read) -> Parsed<Self> {
        let mut take = |count: usize| {
            let mut bytes = vec![0; count];
            let read = input.read_exact(&mut bytes);
            read.map(|()| bytes).map_err(|error| {
                format!("the header cannot be read ({error}); export the file again")
            })
        };
        let length = match take(8)?.strip_prefix(MAGIC) {
            Some([1, _]) => take(2)?,
            Some([2 | 3, _]) => take(4)?,
            _ => return Err("not a NumPy array of version 1 to 3; save it with np.save".into()),
        };
        let length = length
            .iter()
            .rev()
            .fold(0, |length, &byte| length << 8 | usize::from(byte));
        if length > HEADER_BYTES {
            return Err(format!(
                "a header of {length} bytes is over the limit of {HEADER_BYTES}; export the file again"
            ));
        }
        let text = String::from_utf8_lossy(&take(length)?)
            .replace('"', "'")
            .replace(char::is_whitespace, "");
        if text.contains("'descr':[") {
            return Err(
                "record arrays are not supported; save images and labels as separate arrays".into(),
            );
        }
        let (descr, shape, fortran) =
            Self::fields(&text).ok_or("the header is damaged; export the file again")?;
        Ok(Self {
            element: Element::parse(descr)?,
            shape,
            fortran,
        })
    }

    fn fields(text: &str) -> Option<(&str, Vec<usize>, bool)> {
        let between =
            |start: &str, end: &[char]| Some(text.split_once(start)?.1.split_once(end)?.0);
        let sides = between("'shape':(", &[')'])?.split_terminator(',');
        // Python 2 wrote long integers with an L.
        let shape: Vec<usize> = sides
            .map(|side| side.trim_end_matches('L').parse().ok())
            .collect::<Option<_>>()?;
        let fortran = match between("'fortran_order':", &[',', '}'])? {
            "True" => true,
            "False" => false,
            _ => return None,
        };
        (shape.len() <= AXES).then_some((between("'descr':'", &['\''])?, shape, fortran))
    }
}

pub(super) fn parse(mut input: impl Read) -> Parsed<Array> {
    let Header {
        element,
        shape,
        fortran,
    } = Header::read(&mut input)?;
    Array::read(input, element, shape, fortran)
}

pub(super) fn emit(array: &Array, out: &mut impl Write) -> Written {
    let sides: Vec<String> = array.shape.iter().map(|side| format!("{side},")).collect();
    let order = if array.fortran { "True" } else { "False" };
    let fields = format!(
        "{{'descr': '{}', 'fortran_order': {order}, 'shape': ({}), }}",
        array.element,
        sides.join(" ")
    );
    // The data starts at a multiple of 64 bytes, of which magic, version and length take 10.
    let width = (fields.len() + 11).next_multiple_of(64) - 11;
    out.write_all(&[MAGIC, &[1, 0], &u16::try_from(width + 1)?.to_le_bytes()].concat())?;
    writeln!(out, "{fields:width$}")?;
    match array.fortran {
        true => out.write_all(&reverse_axes(&array.data, &array.shape, array.element.size))?,
        false => out.write_all(&array.data)?,
    }
    Ok(())
}

/// Writes float32 `values` of `shape` as a .npy file, whole or not at all, in place of any file at `path`.
/// A link is followed, and a pipe is written into.
pub fn write_npy(path: &Path, values: &[f32], shape: &[usize]) -> Result<()> {
    if shape
        .iter()
        .try_fold(1_usize, |count, &side| count.checked_mul(side))
        != Some(values.len())
    {
        return Err(Error::file(
            path,
            format!("{} values do not fill the shape {shape:?}", values.len()),
        ));
    }
    let data = values
        .iter()
        .flat_map(|value| value.to_le_bytes())
        .collect();
    let array = Array {
        element: Element::F32,
        shape: shape.to_vec(),
        data,
        fortran: false,
    };
    let mut bytes = Vec::new();
    emit(&array, &mut bytes).in_file(path)?;
    output::write(path, &bytes).in_file(path)
}

pub(super) fn read(path: &Path, options: &ReadOptions) -> Result<Source> {
    let images = limits::open_file(path)
        .and_then(|file| parse(BufReader::new(file)))
        .in_file(path)?;
    pair::read(path, Format::Npy, images, options, Style::Npy)
}

/// The type that labels get when a set is converted to NumPy.
pub(super) fn label_element(job: &Job) -> Element {
    if job.is_regression() {
        Element::F32
    } else {
        Element::I64
    }
}

pub(super) fn write(job: &Job, target: &Path) -> Written {
    let own = if let Style::Npy(arrays) = job.style() {
        Some(arrays)
    } else {
        None
    };
    let (images, labels) = Arrays::build(job, own, label_element(job))?;
    write_file(target, |out| emit(&images, out))?;
    write_file(&pair::labels_to_write(target), |out| emit(&labels, out))
}
