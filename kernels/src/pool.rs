//! Max and average pooling.

use crate::{Lanes, Window, vectorised};

/// From this many elements on, a window's maximum is found faster along its rows and then down.
const MIN_SEPARATED_AREA: usize = 25;

/// Pooling over planes of a given size.
#[derive(Debug)]
pub struct Pool {
    /// The elements in a plane of the input.
    plane: usize,
    /// For each output in turn, its inputs. Where padding leaves a window short, the first input is
    /// repeated, which a maximum does not notice.
    members: Vec<u32>,
    /// For each output, how many of its members are real.
    counts: Vec<u32>,
    /// The elements in the window.
    area: usize,
    /// The two steps to the maxima of a large window.
    separated: Option<Box<[Pool; 2]>>,
}

impl Pool {
    /// Pooling over planes of `[height, width]`.
    ///
    /// # Panics
    /// If the window does not fit the input.
    pub fn new(size: [usize; 2], window: &Window) -> Self {
        let output = window.output(size).expect("the window fits the input");
        let area = window.kernel[0] * window.kernel[1];
        let mut members = Vec::new();
        let mut counts = Vec::new();
        for row in 0..output[0] {
            for column in 0..output[1] {
                let start = members.len();
                for y in covered(window, size, 0, row) {
                    for x in covered(window, size, 1, column) {
                        members.push((y * size[1] + x) as u32);
                    }
                }
                counts.push((members.len() - start) as u32);
                let first = members.get(start).copied().unwrap_or(0);
                members.resize(start + area, first);
            }
        }
        Self {
            plane: size[0] * size[1],
            members,
            counts,
            area,
            separated: (area >= MIN_SEPARATED_AREA && !window.kernel.contains(&1)).then(|| {
                let across = Self::new(size, &window.along(1));
                Box::new([across, Self::new([size[0], output[1]], &window.along(0))])
            }),
        }
    }

    /// Overwrites `y` with the maxima, clipped at zero if `relu` is set.
    pub fn max(&self, x: &[Lanes], relu: bool, y: &mut [Lanes]) {
        if let Some([across, down]) = self.separated.as_deref() {
            let mut between = vec![Lanes::ZERO; down.plane];
            let planes = x.chunks_exact(self.plane);
            for (x, y) in planes.zip(y.chunks_exact_mut(self.counts.len())) {
                across.max(x, false, &mut between);
                down.max(&between, relu, y);
            }
            return;
        }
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
        if let Some([across, down]) = self.separated.as_deref() {
            let [mut between, mut by_between] = [(); 2].map(|_| vec![Lanes::ZERO; down.plane]);
            for ((x, dx), (y, dy)) in planes {
                across.max(x, false, &mut between);
                by_between.fill(Lanes::ZERO);
                down.add_max_gradient(&between, y, relu, dy, &mut by_between);
                across.add_max_gradient(x, &between, false, &by_between, dx);
            }
            return;
        }
        self.unrolled(
            #[inline(always)]
            |area| {
                for ((x, dx), (y, dy)) in planes {
                    for ((&y, &dy), members) in
                        y.iter().zip(dy).zip(self.members.chunks_exact(area))
                    {
                        let mut remaining = y.zip(dy, |y, dy| if y > floor { dy } else { 0.0 });
                        for &member in members {
                            let share =
                                x[member as usize].zip(y, |x, y| f32::from(x == y)) * remaining;
                            dx[member as usize] += share;
                            remaining = remaining - share;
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

    /// Adds an equal share of each gradient to the inputs of its mean.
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
                        for &member in members {
                            dx[member as usize] += dy * share;
                        }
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

    /// Calls `work` with the window's area, as a constant for a window of 2 x 2, the commonest.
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

/// The input positions along `axis` that the window covers for the output position `at`. Those in
/// the padding are left out.
fn covered(
    window: &Window,
    size: [usize; 2],
    axis: usize,
    at: usize,
) -> impl Iterator<Item = usize> {
    (0..window.kernel[axis])
        .map(move |tap| at * window.stride[axis] + tap * window.dilation[axis])
        .filter_map(move |padded| padded.checked_sub(window.pad_before[axis]))
        .filter(move |&position| position < size[axis])
}
