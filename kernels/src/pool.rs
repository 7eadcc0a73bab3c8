//! Max and average pooling.

use crate::{Lanes, Window, vectorised};

/// Pooling over planes of a given size.
#[derive(Debug)]
pub struct Pool {
    plane: usize,
    /// For each output in turn, its inputs. Where padding leaves a window short, the first input is
    /// repeated, which a maximum does not notice.
    members: Vec<u32>,
    /// For each output, how many of its members are real.
    counts: Vec<u32>,
    area: usize,
}

impl Pool {
    /// # Panics
    /// If the window does not fit the input.
    pub fn new(size: [usize; 2], window: &Window) -> Self {
        let output = window.output(size).expect("the window fits the input");
        let inside = |axis: usize, at: usize| {
            (0..window.kernel[axis])
                .filter_map(move |k| {
                    (at * window.stride[axis] + k * window.dilation[axis])
                        .checked_sub(window.pad_before[axis])
                })
                .filter(move |&index| index < size[axis])
        };
        let area = window.kernel[0] * window.kernel[1];
        let (mut members, mut counts) = (Vec::new(), Vec::new());
        for at in 0..output[0] * output[1] {
            let start = members.len();
            members
                .extend(inside(0, at / output[1]).flat_map(|y| {
                    inside(1, at % output[1]).map(move |x| (y * size[1] + x) as u32)
                }));
            counts.push((members.len() - start) as u32);
            members.resize(start + area, members.get(start).copied().unwrap_or(0));
        }
        Self {
            plane: size[0] * size[1],
            members,
            counts,
            area,
        }
    }

    /// Overwrites `y` with the maxima, clipped at zero if `relu` is set.
    pub fn max(&self, x: &[Lanes], relu: bool, y: &mut [Lanes]) {
        let floor = Lanes::splat(if relu { 0.0 } else { f32::NEG_INFINITY });
        self.unrolled(
            #[inline(always)]
            |area| {
                for (x, y) in x
                    .chunks_exact(self.plane)
                    .zip(y.chunks_exact_mut(self.counts.len()))
                {
                    for (y, members) in y.iter_mut().zip(self.members.chunks_exact(area)) {
                        let mut best = x[members[0] as usize];
                        for &member in &members[1..] {
                            best = best.max(x[member as usize]);
                        }
                        *y = best.max(floor);
                    }
                }
            },
        );
    }

    /// Adds each gradient to the first input that attains its maximum `y`.
    pub fn add_max_gradient(
        &self,
        x: &[Lanes],
        y: &[Lanes],
        relu: bool,
        dy: &[Lanes],
        dx: &mut [Lanes],
    ) {
        let floor = if relu { 0.0 } else { f32::NEG_INFINITY };
        let outputs = y
            .chunks_exact(self.counts.len())
            .zip(dy.chunks_exact(self.counts.len()));
        let planes = x
            .chunks_exact(self.plane)
            .zip(dx.chunks_exact_mut(self.plane))
            .zip(outputs);
        self.unrolled(
            #[inline(always)]
            |area| {
                for ((x, dx), (y, dy)) in planes {
                    for ((&y, &dy), members) in
                        y.iter().zip(dy).zip(self.members.chunks_exact(area))
                    {
                        let mut unclaimed = y.zip(dy, |y, dy| if y > floor { dy } else { 0.0 });
                        for &member in members {
                            let share =
                                x[member as usize].zip(y, |x, y| f32::from(x == y)) * unclaimed;
                            dx[member as usize] += share;
                            unclaimed = unclaimed - share;
                        }
                    }
                }
            },
        );
    }

    /// Overwrites `y` with the means, in which padding counts as zeros.
    pub fn average(&self, x: &[Lanes], y: &mut [Lanes]) {
        let share = Lanes::splat(1.0 / self.area as f32);
        vectorised(
            #[inline(always)]
            || {
                for (x, y) in x
                    .chunks_exact(self.plane)
                    .zip(y.chunks_exact_mut(self.counts.len()))
                {
                    for (y, members) in y.iter_mut().zip(self.real_members()) {
                        *y = members
                            .iter()
                            .fold(Lanes::ZERO, |sum, &member| sum + x[member as usize])
                            * share;
                    }
                }
            },
        );
    }

    pub fn add_average_gradient(&self, dy: &[Lanes], dx: &mut [Lanes]) {
        let share = Lanes::splat(1.0 / self.area as f32);
        vectorised(
            #[inline(always)]
            || {
                for (dx, dy) in dx
                    .chunks_exact_mut(self.plane)
                    .zip(dy.chunks_exact(self.counts.len()))
                {
                    for (&dy, members) in dy.iter().zip(self.real_members()) {
                        members
                            .iter()
                            .for_each(|&member| dx[member as usize] += dy * share);
                    }
                }
            },
        );
    }

    #[inline(always)]
    fn real_members(&self) -> impl Iterator<Item = &[u32]> {
        self.members
            .chunks_exact(self.area)
            .zip(&self.counts)
            .map(|(members, &count)| &members[..count as usize])
    }

    /// Calls `work` with the window's area, as a constant for the commonest one.
    #[inline(always)]
    fn unrolled(&self, work: impl FnOnce(usize)) {
        vectorised(
            #[inline(always)]
            || {
                if self.area == 4 {
                    work(4)
                } else {
                    work(self.area)
                }
            },
        );
    }
}
