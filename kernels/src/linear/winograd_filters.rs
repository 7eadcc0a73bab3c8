//! The transform of 3 by 3 filters for Winograd's method.

use std::array;

use crate::{LANES, Lanes, vectorised};

/// The points of a transformed patch. Each has a matrix product of its own.
pub const POINTS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Filters {
    /// The channels that the pass reads and writes.
    pub inputs: usize,
    pub outputs: usize,
    /// Whether they are turned around, for the gradient by a convolution's input.
    pub reversed: bool,
}

impl Filters {
    /// The room for one point of all filters, in vectors.
    pub fn plane(self) -> usize {
        spaced((self.inputs * self.outputs).div_ceil(LANES))
    }

    pub fn transformed_size(self) -> usize {
        POINTS * self.plane() * LANES
    }

    /// Fills `[point, output channel, input channel]`, with eight input channels in the lanes.
    pub fn transform(self, weights: &[f32], transformed: &mut [f32]) {
        let inputs = self.inputs;
        let outputs = self.outputs;
        let plane = transformed.len() / POINTS;
        // The strides of the 3 x 3 filters by output channel and by input channel.
        let [by_output, by_input] = if self.reversed {
            [1, outputs]
        } else {
            [inputs, 1]
        };
        let (filters, _) = weights.as_chunks::<9>();
        vectorised(
            #[inline(always)]
            || {
                for output in 0..outputs {
                    // The last eight channels may overlap those before them.
                    for first in (0..inputs)
                        .step_by(LANES)
                        .map(|first| first.min(inputs - LANES))
                    {
                        let eight: [&[f32; 9]; LANES] = array::from_fn(|lane| {
                            &filters[output * by_output + (first + lane) * by_input]
                        });
                        let mut taps = [Lanes::ZERO; 9];
                        for (at, tap) in taps.iter_mut().enumerate() {
                            let at = if self.reversed { 8 - at } else { at };
                            (0..LANES).for_each(|lane| tap.0[lane] = eight[lane][at]);
                        }
                        let [a, b, c] = [
                            filter_transform(&taps[..3]),
                            filter_transform(&taps[3..6]),
                            filter_transform(&taps[6..]),
                        ];
                        for column in 0..4 {
                            for (row, values) in
                                filter_transform(&[a[column], b[column], c[column]])
                                    .iter()
                                    .enumerate()
                            {
                                let at = (4 * row + column) * plane + output * inputs + first;
                                transformed[at..at + LANES].copy_from_slice(&values.0);
                            }
                        }
                    }
                }
            },
        );
    }
}

/// The room for a plane of `size` vectors: an odd number of cache lines, which hold two each.
/// Planes a multiple of 4 KiB apart would compete for one cache set.
#[inline(always)]
pub fn spaced(size: usize) -> usize {
    size.next_multiple_of(4) + 2
}

/// The filter's transform along one axis.
#[inline(always)]
fn filter_transform(taps: &[Lanes]) -> [Lanes; 4] {
    let (ends, half) = (taps[0] + taps[2], Lanes::splat(0.5));
    [
        taps[0],
        (ends + taps[1]) * half,
        (ends - taps[1]) * half,
        taps[2],
    ]
}
