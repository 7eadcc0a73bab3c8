//! The types that an array's values can have.

use std::fmt;

use half::f16;

use crate::error::{Fallible, bail};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Bool,
    Unsigned,
    Signed,
    Float,
    /// UTF-32, padded with zeros.
    Unicode,
    /// Bytes, padded with zeros.
    Bytes,
}

/// The size of one character of [`Kind::Unicode`].
const CHARACTER_BYTES: usize = 4;

/// NumPy's letter for each kind, in the order of [`Kind`]'s variants.
const CODES: [(Kind, char); 6] = [
    (Kind::Bool, 'b'),
    (Kind::Unsigned, 'u'),
    (Kind::Signed, 'i'),
    (Kind::Float, 'f'),
    (Kind::Unicode, 'U'),
    (Kind::Bytes, 'S'),
];

impl Kind {
    /// Whether `count` may follow the kind's letter in NumPy's notation.
    fn allows(self, count: usize) -> bool {
        match self {
            Self::Bool => count == 1,
            Self::Unsigned | Self::Signed => matches!(count, 1 | 2 | 4 | 8),
            Self::Float => matches!(count, 2 | 4 | 8),
            Self::Unicode | Self::Bytes => count > 0,
        }
    }

    /// The bytes that each one of that count stands for.
    fn unit(self) -> usize {
        if self == Self::Unicode {
            CHARACTER_BYTES
        } else {
            1
        }
    }
}

/// How one value is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Element {
    pub kind: Kind,
    /// In bytes; never 0.
    pub size: usize,
    pub big_endian: bool,
}

impl Element {
    pub const U8: Self = Self::new(Kind::Unsigned, 1);
    pub const I64: Self = Self::new(Kind::Signed, 8);
    pub const F32: Self = Self::new(Kind::Float, 4);
    pub const TEXT: Self = Self::new(Kind::Unicode, CHARACTER_BYTES);

    pub const fn new(kind: Kind, size: usize) -> Self {
        Self {
            kind,
            size,
            big_endian: false,
        }
    }

    /// Reads NumPy's notation, such as `<f4`.
    pub fn parse(descr: &str) -> Fallible<Self> {
        let mut rest = descr.trim_start_matches(['<', '>', '|', '=']).chars();
        let code = rest.next();
        if code == Some('O') {
            bail!(
                "it holds pickled Python objects, which are not loaded; save a numeric array made \
                 with np.stack or, for images of several sizes, use class folders"
            );
        }
        let kind = CODES
            .iter()
            .find(|&&(_, known)| Some(known) == code)
            .map(|&(kind, _)| kind);
        let count = rest.as_str().parse::<u16>().map_or(0, usize::from);
        let Some(kind) = kind.filter(|kind| kind.allows(count)) else {
            bail!("values of type {descr:?} are not supported; save them as uint8 or float32");
        };
        let size = count * kind.unit();
        Ok(Self {
            kind,
            size,
            big_endian: size > 1 && descr.starts_with('>'),
        })
    }

    pub fn is_text(self) -> bool {
        matches!(self.kind, Kind::Unicode | Kind::Bytes)
    }

    fn bits(self, bytes: &[u8]) -> u64 {
        let append = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
        if self.big_endian {
            bytes.iter().fold(0, append)
        } else {
            bytes.iter().rev().fold(0, append)
        }
    }

    fn push_bits(self, bits: u64, size: usize, out: &mut Vec<u8>) {
        if self.big_endian {
            out.extend_from_slice(&bits.to_be_bytes()[8 - size..]);
        } else {
            out.extend_from_slice(&bits.to_le_bytes()[..size]);
        }
    }

    pub fn number(self, bytes: &[u8]) -> f64 {
        let bits = self.bits(bytes);
        match (self.kind, self.size) {
            (Kind::Float, 2) => f16::from_bits(bits as u16).to_f64(),
            (Kind::Float, 4) => f32::from_bits(bits as u32).into(),
            (Kind::Float, _) => f64::from_bits(bits),
            (Kind::Signed, size) => {
                // Shifting up and down again extends the sign.
                let unused_bits = 64 - 8 * size;
                ((bits << unused_bits) as i64 >> unused_bits) as f64
            }
            _ => bits as f64,
        }
    }

    /// Appends `number`, which floats may round and integers must hold exactly.
    pub fn push_number(self, number: f64, out: &mut Vec<u8>) -> Fallible {
        let bits = match (self.kind, self.size) {
            (Kind::Float, 2) => f16::from_f64(number).to_bits().into(),
            (Kind::Float, 4) => (number as f32).to_bits().into(),
            (Kind::Float, _) => number.to_bits(),
            (Kind::Bool, _) => u64::from(number != 0.0),
            _ => number as i64 as u64,
        };
        self.push_bits(bits, self.size, out);
        if self.kind != Kind::Float && self.number(&out[out.len() - self.size..]) != number {
            bail!(
                "{number} does not fit the array's type, {self}; convert the set to another format"
            );
        }
        Ok(())
    }

    pub fn text(self, bytes: &[u8]) -> String {
        let text: String = match self.kind {
            Kind::Unicode => bytes
                .chunks_exact(CHARACTER_BYTES)
                .map(|unit| char::from_u32(self.bits(unit) as u32))
                .map(|character| character.unwrap_or(char::REPLACEMENT_CHARACTER))
                .collect(),
            _ => String::from_utf8_lossy(bytes).into_owned(),
        };
        text.trim_end_matches('\0').to_owned()
    }

    /// The same type, made long enough for `text`.
    pub fn widened_for(self, text: &str) -> Self {
        let needed = if self.kind == Kind::Unicode {
            CHARACTER_BYTES * text.chars().count()
        } else {
            text.len()
        };
        Self {
            size: self.size.max(needed),
            ..self
        }
    }

    pub fn push_text(self, text: &str, out: &mut Vec<u8>) {
        let end = out.len() + self.size;
        if self.kind == Kind::Unicode {
            for character in text.chars() {
                self.push_bits(character.into(), CHARACTER_BYTES, out);
            }
        } else {
            out.extend_from_slice(text.as_bytes());
        }
        out.resize(end, 0);
    }
}

/// NumPy's notation.
impl fmt::Display for Element {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let order = if self.size == 1 || self.kind == Kind::Bytes {
            '|'
        } else if self.big_endian {
            '>'
        } else {
            '<'
        };
        let (_, code) = CODES[self.kind as usize];
        let count = self.size / self.kind.unit();
        write!(out, "{order}{code}{count}")
    }
}
