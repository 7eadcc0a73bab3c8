//! The types that an array's values can have.

use std::fmt;

use half::f16;

use crate::error::Parsed;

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

const CODES: [(Kind, char); 6] = [
    (Kind::Bool, 'b'),
    (Kind::Unsigned, 'u'),
    (Kind::Signed, 'i'),
    (Kind::Float, 'f'),
    (Kind::Unicode, 'U'),
    (Kind::Bytes, 'S'),
];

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
    pub const TEXT: Self = Self::new(Kind::Unicode, 4);

    pub const fn new(kind: Kind, size: usize) -> Self {
        Self {
            kind,
            size,
            big_endian: false,
        }
    }

    /// Reads NumPy's notation, such as `<f4`.
    pub fn parse(descr: &str) -> Parsed<Self> {
        let mut rest = descr.trim_start_matches(['<', '>', '|', '=']).chars();
        let code = rest.next();
        let kind = CODES
            .iter()
            .find(|&&(_, known)| Some(known) == code)
            .map(|&(kind, _)| kind);
        let (kind, size) = match (kind, rest.as_str().parse::<u16>().map(usize::from)) {
            (Some(Kind::Unicode), Ok(length @ 1..)) => (Kind::Unicode, 4 * length),
            (Some(kind @ Kind::Bytes), Ok(size @ 1..))
            | (Some(kind @ Kind::Bool), Ok(size @ 1))
            | (Some(kind @ Kind::Float), Ok(size @ (2 | 4 | 8)))
            | (Some(kind @ (Kind::Signed | Kind::Unsigned)), Ok(size @ (1 | 2 | 4 | 8))) => {
                (kind, size)
            }
            _ if code == Some('O') => {
                return Err("it holds pickled Python objects, which are not loaded; save a numeric array made with \
                            np.stack or, for images of several sizes, use class folders"
                    .into());
            }
            _ => {
                return Err(format!(
                    "values of type {descr:?} are not supported; save them as uint8 or float32"
                ));
            }
        };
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
        match self.big_endian {
            true => out.extend_from_slice(&bits.to_be_bytes()[8 - size..]),
            false => out.extend_from_slice(&bits.to_le_bytes()[..size]),
        }
    }

    pub fn number(self, bytes: &[u8]) -> f64 {
        let bits = self.bits(bytes);
        match (self.kind, self.size) {
            (Kind::Float, 2) => f16::from_bits(bits as u16).to_f64(),
            (Kind::Float, 4) => f32::from_bits(bits as u32).into(),
            (Kind::Float, _) => f64::from_bits(bits),
            (Kind::Signed, size) => ((bits << (64 - 8 * size)) as i64 >> (64 - 8 * size)) as f64,
            _ => bits as f64,
        }
    }

    /// Appends `number`, which floats may round and integers must hold exactly.
    pub fn push_number(self, number: f64, out: &mut Vec<u8>) -> Parsed<()> {
        let bits = match (self.kind, self.size) {
            (Kind::Float, 2) => f16::from_f64(number).to_bits().into(),
            (Kind::Float, 4) => (number as f32).to_bits().into(),
            (Kind::Float, _) => number.to_bits(),
            (Kind::Bool, _) => u64::from(number != 0.0),
            _ => number as i64 as u64,
        };
        self.push_bits(bits, self.size, out);
        if self.kind != Kind::Float && self.number(&out[out.len() - self.size..]) != number {
            return Err(format!(
                "{number} does not fit the array's type, {self}; convert the set to another format"
            ));
        }
        Ok(())
    }

    pub fn text(self, bytes: &[u8]) -> String {
        let text: String = match self.kind {
            Kind::Unicode => {
                let character = |unit| {
                    char::from_u32(self.bits(unit) as u32).unwrap_or(char::REPLACEMENT_CHARACTER)
                };
                bytes.chunks_exact(4).map(character).collect()
            }
            _ => String::from_utf8_lossy(bytes).into_owned(),
        };
        text.trim_end_matches('\0').to_owned()
    }

    pub fn widened_for(self, text: &str) -> Self {
        let needed = if self.kind == Kind::Unicode {
            4 * text.chars().count()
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
        match self.kind {
            Kind::Unicode => text
                .chars()
                .for_each(|character| self.push_bits(character.into(), 4, out)),
            _ => out.extend_from_slice(text.as_bytes()),
        }
        out.resize(end, 0);
    }
}

/// NumPy's notation.
impl fmt::Display for Element {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let order = match self {
            Self { size: 1, .. }
            | Self {
                kind: Kind::Bytes, ..
            } => '|',
            Self {
                big_endian: true, ..
            } => '>',
            _ => '<',
        };
        let count = if self.kind == Kind::Unicode {
            self.size / 4
        } else {
            self.size
        };
        write!(out, "{order}{}{count}", CODES[self.kind as usize].1)
    }
}
