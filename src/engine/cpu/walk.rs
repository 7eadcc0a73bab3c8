//! Precomputed strided traversals, for broadcasting and transposition.

/// Visits an output in order, with the matching element of up to two inputs.
#[derive(Debug)]
pub struct Walk {
    /// Where each run of the innermost axis starts in the inputs.
    starts: Vec<[usize; 2]>,
    /// The innermost axis.
    run: Axis,
}

#[derive(Debug)]
struct Axis {
    length: usize,
    /// How far one step along it moves in each input.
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
    /// A walk over an output of `shape`, with each input's strides along the output's axes.
    pub fn new(shape: &[usize], strides: [&[usize]; 2]) -> Self {
        let mut axes: Vec<Axis> = Vec::new();
        for (axis, &length) in shape.iter().enumerate() {
            if length <= 1 {
                continue;
            }
            let steps = strides.map(|strides| strides[axis]);
            match axes.last_mut() {
                // Two axes become one where the outer takes up exactly where the inner ends.
                Some(outer) if outer.steps == steps.map(|step| step * length) => {
                    outer.length *= length;
                    outer.steps = steps;
                }
                _ => axes.push(Axis { length, steps }),
            }
        }
        let run = axes.pop().unwrap_or(Axis {
            length: 1,
            steps: [0, 0],
        });
        let mut starts = vec![[0, 0]];
        for Axis { length, steps } in axes {
            starts = starts
                .iter()
                .flat_map(|&[a, b]| {
                    (0..length).map(move |at| [a + at * steps[0], b + at * steps[1]])
                })
                .collect();
        }
        Self { starts, run }
    }

    /// Calls `visit` with the index in the output and in each input.
    #[inline(always)]
    pub fn for_each(&self, mut visit: impl FnMut(usize, usize, usize)) {
        for (nth, &[a, b]) in self.starts.iter().enumerate() {
            for at in 0..self.run.length {
                visit(
                    nth * self.run.length + at,
                    a + at * self.run.steps[0],
                    b + at * self.run.steps[1],
                );
            }
        }
    }
}
