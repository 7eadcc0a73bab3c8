//! Precomputed strided traversals, for broadcasting and transposition.

/// Visits an output in order, with the matching element of up to two inputs.
#[derive(Debug)]
pub struct Walk {
    /// Where each run of the innermost axis starts in the inputs.
    starts: Vec<[usize; 2]>,
    run: usize,
    steps: [usize; 2],
}

/// The strides of `shape` when broadcast to `rank` axes.
pub fn broadcast_strides(shape: &[usize], rank: usize) -> Vec<usize> {
    let mut strides = vec![0; rank];
    let mut step = 1;
    for (stride, &length) in strides.iter_mut().rev().zip(shape.iter().rev()) {
        *stride = if length == 1 { 0 } else { step };
        step *= length;
    }
    strides
}

impl Walk {
    pub fn new(shape: &[usize], strides: [&[usize]; 2]) -> Self {
        let mut axes: Vec<(usize, [usize; 2])> = Vec::new();
        for (axis, &length) in shape.iter().enumerate().filter(|(_, length)| **length > 1) {
            let steps = strides.map(|strides| strides[axis]);
            match axes.last_mut() {
                Some(outer) if outer.1 == steps.map(|step| step * length) => {
                    *outer = (outer.0 * length, steps)
                }
                _ => axes.push((length, steps)),
            }
        }
        let (run, steps) = axes.pop().unwrap_or((1, [0, 0]));
        let mut starts = vec![[0, 0]];
        for (length, steps) in axes {
            starts = starts
                .iter()
                .flat_map(|&[a, b]| {
                    (0..length).map(move |at| [a + at * steps[0], b + at * steps[1]])
                })
                .collect();
        }
        Self { starts, run, steps }
    }

    /// Calls `visit` with the index in the output and in each input.
    #[inline(always)]
    pub fn for_each(&self, mut visit: impl FnMut(usize, usize, usize)) {
        for (nth, &[a, b]) in self.starts.iter().enumerate() {
            for at in 0..self.run {
                visit(
                    nth * self.run + at,
                    a + at * self.steps[0],
                    b + at * self.steps[1],
                );
            }
        }
    }
}
