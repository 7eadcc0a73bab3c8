//! The size that `--resize` and `--crop` take.

use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A size in pixels, written `224` or `HEIGHTxWIDTH`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Extent {
    /// The shorter side when resizing, and both sides when cropping.
    Side(usize),
    /// Height and width.
    Exact([usize; 2]),
}

impl Extent {
    /// The `[height, width]` of a crop of this size.
    pub(crate) fn sides(self) -> [usize; 2] {
        match self {
            Self::Side(side) => [side; 2],
            Self::Exact(size) => size,
        }
    }

    fn parse(text: &str) -> Result<Self, ParseIntError> {
        match text.split_once(['x', 'X', ',']) {
            Some((height, width)) => Ok(Self::Exact([height.parse()?, width.parse()?])),
            None => Ok(Self::Side(text.parse()?)),
        }
    }
}

impl FromStr for Extent {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text).map_err(|_| "expected a size like 224 or 224x224".to_owned())
    }
}

impl fmt::Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Side(side) => write!(f, "{side}"),
            Self::Exact([height, width]) => write!(f, "{height}x{width}"),
        }
    }
}
