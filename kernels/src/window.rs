//! The geometry shared by convolution and pooling.

/// A sliding window. Each field is `[vertical, horizontal]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub kernel: [usize; 2],
    pub stride: [usize; 2],
    pub dilation: [usize; 2],
    pub pad_before: [usize; 2],
    pub pad_after: [usize; 2],
}

impl Window {
    /// A square window with the same padding on every side.
    pub fn square(kernel: usize, stride: usize, padding: usize) -> Self {
        Self {
            kernel: [kernel; 2],
            stride: [stride; 2],
            dilation: [1; 2],
            pad_before: [padding; 2],
            pad_after: [padding; 2],
        }
    }

    /// The window with a pixel of padding moved from the start of each axis to its end, where the
    /// end then has less padding than the kernel is long. The output keeps its size.
    pub fn with_moved_padding(mut self) -> Self {
        for axis in 0..2 {
            if self.pad_before[axis] > 0 && self.pad_after[axis] + 1 < self.kernel[axis] {
                self.pad_before[axis] -= 1;
                self.pad_after[axis] += 1;
            }
        }
        self
    }

    /// The part of it that works along one `axis`.
    pub(crate) fn along(mut self, axis: usize) -> Self {
        let other = 1 - axis;
        [self.kernel[other], self.stride[other]] = [1; 2];
        [self.pad_before[other], self.pad_after[other]] = [0; 2];
        self
    }

    /// The size of the output, or `None` if the window is degenerate or does not fit the input.
    pub fn output(&self, input: [usize; 2]) -> Option<[usize; 2]> {
        Some([
            self.output_along(0, input[0])?,
            self.output_along(1, input[1])?,
        ])
    }

    fn output_along(&self, axis: usize, input: usize) -> Option<usize> {
        let span = self.kernel[axis]
            .checked_sub(1)?
            .checked_mul(self.dilation[axis])?
            .checked_add(1)?;
        let padded = input
            .checked_add(self.pad_before[axis])?
            .checked_add(self.pad_after[axis])?;
        Some(padded.checked_sub(span)?.checked_div(self.stride[axis])? + 1)
    }
}
