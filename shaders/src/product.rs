//! A batch of matrix products whose operands need not lie in memory as matrices.
//!
//! An index along an axis has up to three *digits*, such as an image, a row and a column. Each
//! moves the *place* in a tensor by a fixed step. A place also has a y and an x, and where those
//! leave the tensor's size it reads as zero and is not written, which is how padding works.

use crate::activation::{self, Activation};
use crate::launch::{Buffer, Shader, THREADS, declare_values, launch, type_of};
use crate::queue::Queue;

/// The values that one vector load reads.
const VECTOR: usize = 4;
/// Rows and columns, as in tiled.wgsl. A large tile has twice as many of each.
const SMALL_TILE: [usize; 2] = [64, 32];
/// Writing a sum, and the element-wise launches around it, take about as long as this much depth.
const OPERATIONS_PER_SUM: usize = 64;

/// An offset in a tensor, a y, an x, and an offset in the bias.
pub type Place = [isize; 4];

#[derive(Clone, Copy)]
pub struct Digit {
    pub length: usize,
    /// In each of the three tensors.
    pub steps: [Place; 3],
}

impl Digit {
    pub const UNIT: Self = Self {
        length: 1,
        steps: [[0; 4]; 3],
    };
}

/// The digits, from the outermost.
#[derive(Clone, Copy)]
pub struct Axis(pub [Digit; 3]);

impl Axis {
    /// Without digits of length 1, so that the innermost one counts for something.
    pub fn of(digits: &[Digit]) -> Self {
        let mut all = [Digit::UNIT; 3];
        let real = digits.iter().rev().filter(|digit| digit.length > 1);
        for (slot, digit) in all.iter_mut().rev().zip(real) {
            *slot = *digit;
        }
        Self(all)
    }

    fn len(&self) -> usize {
        self.0.iter().map(|digit| digit.length).product()
    }
}

#[derive(Clone, Copy)]
pub struct Extent {
    /// The place where all digits are zero.
    pub origin: Place,
    pub size: [usize; 2],
}

pub struct Product {
    pub batch: Axis,
    pub rows: Axis,
    pub columns: Axis,
    pub depth: Axis,
    pub extents: [Extent; 3],
    /// Which of the three tensors are the left operand, the right one and the result.
    pub roles: [usize; 3],
}

/// What is done to the sums before they are written. The residual lies like the result.
pub struct Ending {
    pub bias: Option<Buffer>,
    pub residual: Option<Buffer>,
    pub activation: Activation,
}

impl Ending {
    pub const NONE: Self = Self {
        bias: None,
        residual: None,
        activation: Activation::NONE,
    };
}

impl Product {
    pub fn run(&self, queue: &Queue, tensors: [&Buffer; 3], ending: &Ending) {
        let [left, right, out] = self.roles.map(|tensor| tensors[tensor]);
        let bias = ending.bias.as_ref().unwrap_or(out);
        let residual = ending.residual.as_ref().unwrap_or(out);
        let buffers = [left, right, bias, residual, out];
        let form = self.form(queue);
        let (workgroups, sums_each) = match form {
            Form::Direct => {
                let sums = self.batch.len() * self.rows.len() * self.columns.len();
                (sums.div_ceil(THREADS), THREADS)
            }
            Form::Tiled { parts, .. } => {
                let [rows, columns] = SMALL_TILE.map(|length| parts * length);
                (self.tiles(parts), rows * columns)
            }
        };
        let operations_each = (sums_each * (self.depth.len() + OPERATIONS_PER_SUM)) as u64;
        let at_once = (queue.max_operations() / operations_each).clamp(1, workgroups as u64);
        for first in (0..workgroups).step_by(at_once as usize) {
            let end = workgroups.min(first + at_once as usize);
            let mut parameters = self.words();
            parameters.extend(ending.activation.words());
            parameters.extend([first as u32, end as u32]);
            parameters.extend([&ending.bias, &ending.residual].map(|own| u32::from(own.is_some())));
            queue.make_room((end - first) as u64 * operations_each, out);
            launch(form.clone(), end - first, &buffers, &parameters);
        }
    }

    fn form(&self, queue: &Queue) -> Form {
        let columns = self.columns.len();
        // The tiles of a depthwise convolution would be all but empty.
        let is_depthwise = self.batch.0[2].length > 1 && columns.min(self.rows.len()) <= VECTOR;
        if is_depthwise || columns < queue.tuning().min_tiled_columns {
            return Form::Direct;
        }
        let is_large = columns > SMALL_TILE[1]
            && self.rows.len() > SMALL_TILE[0]
            && self.tiles(2) >= queue.tuning().min_large_tiles;
        let [left, right, out] = self.roles;
        let run_of = |tensor, lines| match self.has_vectors(tensor, &self.depth) {
            true => Run::Deep,
            false if self.has_vectors(tensor, lines) => Run::AcrossLines,
            false => Run::None,
        };
        Form::Tiled {
            parts: if is_large { 2 } else { 1 },
            runs: [run_of(left, &self.rows), run_of(right, &self.columns)],
            writes_vectors: self.has_vectors(out, &self.columns),
        }
    }

    fn tiles(&self, parts: usize) -> usize {
        let [rows, columns] = SMALL_TILE.map(|length| parts * length);
        self.batch.len() * self.rows.len().div_ceil(rows) * self.columns.len().div_ceil(columns)
    }

    fn axes(&self) -> [&Axis; 4] {
        [&self.batch, &self.rows, &self.columns, &self.depth]
    }

    /// Whether the inner digit of `axis` goes through whole, aligned vectors of a tensor.
    fn has_vectors(&self, tensor: usize, axis: &Axis) -> bool {
        let inner = &axis.0[2];
        let digits = self.axes().into_iter().flat_map(|axis| &axis.0);
        let others = digits.filter(|&digit| !std::ptr::eq(digit, inner) && digit.length > 1);
        let is_aligned = |[offset, _, _, bias]: Place| (offset | bias) % VECTOR as isize == 0;
        matches!(inner.steps[tensor], [1, 0, 0, _])
            && inner.length.is_multiple_of(VECTOR)
            && is_aligned(self.extents[tensor].origin)
            && others.map(|digit| digit.steps[tensor]).all(is_aligned)
    }

    /// The start of product.wgsl's `Parameters`.
    fn words(&self) -> Vec<u32> {
        let mut words = Vec::new();
        for axis in self.axes() {
            words.extend(axis.0.map(|digit| digit.length as u32));
            words.push(axis.len() as u32);
        }
        for tensor in self.roles {
            let Extent { origin, size } = self.extents[tensor];
            let size = [0, size[0] as isize, size[1] as isize, 0];
            let digits = self.axes().into_iter().flat_map(|axis| axis.0);
            let steps = digits.map(|digit| digit.steps[tensor]);
            let places = [origin, size].into_iter().chain(steps);
            words.extend(places.flatten().map(|part| part as u32));
        }
        words
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Form {
    Direct,
    Tiled {
        /// How many small tiles a tile is high and wide.
        parts: usize,
        runs: [Run; 2],
        writes_vectors: bool,
    },
}

/// The direction in which an operand has vectors in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Run {
    None,
    Deep,
    AcrossLines,
}

impl Shader for Form {
    fn text(&self) -> String {
        let (main, parts, runs, writes_vectors) = match *self {
            Self::Direct => (include_str!("wgsl/direct.wgsl"), 1, [Run::None; 2], false),
            Self::Tiled {
                parts,
                runs,
                writes_vectors,
            } => (include_str!("wgsl/tiled.wgsl"), parts, runs, writes_vectors),
        };
        let mut text = format!("const PARTS = {parts}u;\n");
        for (name, run) in ["Left", "Right"].into_iter().zip(runs) {
            let values = if run == Run::None { 1 } else { VECTOR };
            let constant = name.to_uppercase();
            text += &format!("alias {name} = {};\n", type_of(values));
            text += &format!("const {constant} = {values}u;\n");
            text += &format!("const {constant}_RUNS_DEEP = {};\n", run == Run::Deep);
        }
        text += &declare_values(if writes_vectors { VECTOR } else { 1 });
        text + activation::WGSL + include_str!("wgsl/product.wgsl") + main
    }
}
