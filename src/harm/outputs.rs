//! What has happened to each class's output. It shows on every image, so a class needs no test.

use super::real_margins::RealMargins;
use super::separation::is_other_training;
use crate::mutate::FaultKind;
use crate::stats::{mean, median, variance};

/// Some outputs move more than others under any fault. Up to this many times the usual move is no
/// fault of a class's own.
const MAX_USUAL_MOVE: f64 = 2.0;
/// An output is taken to move this many times further on its own class's images than on others.
const OWN_MOVE_FACTOR: f64 = 2.0;
/// A class without tests is likely to be rare. It is taken to have this part of an even share.
const UNTESTED_SHARE: f64 = 0.5;
/// A change whose mean square is this share of an output's variance is only rounding.
const MAX_ROUNDING: f64 = 1e-4;
/// Another class's old output has taken an output's place if it leaves only this share of the change.
const MAX_REST_IF_MOVED: f64 = 0.25;
/// An output is biased if its change varies by less than this share of its own variance.
const MAX_VARIANCE_OF_BIAS: f64 = 0.25;
/// The lost answers are the surest ones if they are among this many times as many of the surest.
const MAX_RANK_OF_WRAPPED: f64 = 1.25;
const MIN_WRAPPED_TESTS: usize = 2;

/// All outputs of both models on some of the tests, with a row for each.
pub struct Outputs {
    old: Vec<Vec<f32>>,
    new: Vec<Vec<f32>>,
    labels: Vec<usize>,
    untested: Vec<usize>,
}

/// A fault that concerns some `classes`, or the surest images.
pub struct LocalFault {
    pub kind: FaultKind,
    pub classes: Vec<usize>,
    /// The square root of the share of the change that it explains, which compares with a cosine.
    pub similarity: f64,
}

/// The values of each output, without the offset of each row and on the old model's scale.
struct Columns {
    old: Vec<Vec<f64>>,
    new: Vec<Vec<f64>>,
}

impl Outputs {
    /// Each of the `tests` is a label with the old and the new logits, in the same order of classes.
    pub fn of_logits(
        tests: impl Iterator<Item = (usize, Vec<f32>, Vec<f32>)>,
        untested: Vec<usize>,
    ) -> Self {
        let finite = tests.filter(|(_, _, new)| new.iter().all(|score| score.is_finite()));
        let (labels, old, new) = finite.collect();
        Self {
            old,
            new,
            labels,
            untested,
        }
    }

    /// Whether the low scores run together, as probabilities do that are rounded to 0.
    pub fn have_floor(&self) -> bool {
        let lowest = self
            .new
            .iter()
            .flatten()
            .copied()
            .fold(f32::INFINITY, f32::min);
        let counts = self
            .new
            .iter()
            .map(|row| row.iter().filter(|&&score| score == lowest).count());
        // Dead classes are at the floor on every image.
        counts.clone().max() > counts.min().max(Some(1))
    }

    /// Gives each class the old score that its new rank has. Ties keep their old order.
    pub fn by_order(mut self) -> Self {
        for (old, new) in self.old.iter().zip(&mut self.new) {
            let mut by_old = Vec::from_iter(0..old.len());
            by_old.sort_by(|&a, &b| old[a].total_cmp(&old[b]));
            let mut by_new = by_old.clone();
            by_new.sort_by(|&a, &b| new[a].total_cmp(&new[b]));
            for (class, owner_of_rank) in by_new.into_iter().zip(by_old) {
                new[class] = old[owner_of_rank];
            }
        }
        self
    }

    /// Keeps only which class is first. That shows nothing of a class without tests.
    pub fn by_top_class(mut self) -> Self {
        for row in self.old.iter_mut().chain(&mut self.new) {
            let top = top_class(row);
            row.fill(0.0);
            row[top] = 1.0;
        }
        self.untested.clear();
        self
    }

    pub(super) fn look_retrained(&self) -> bool {
        is_other_training(&self.old, &self.new, &self.labels)
    }

    /// The accuracy lost in the classes that have no test.
    pub(super) fn untested_loss(&self, real: &RealMargins) -> f64 {
        // The scale is told from how the outputs vary, which takes two rows.
        if self.untested.is_empty() || self.old.len() < 2 {
            return 0.0;
        }
        let mut tested = Vec::from_iter(0..self.old[0].len());
        let share = UNTESTED_SHARE / tested.len() as f64;
        tested.retain(|class| self.untested.binary_search(class).is_err());
        let changes = self.columns(&tested).changes();
        let usual = median(tested.iter().map(|&class| changes[class].sqrt())).unwrap_or(0.0);
        let losses = self.untested.iter().map(|&class| {
            let own_move = (changes[class].sqrt() - MAX_USUAL_MOVE * usual).max(0.0);
            share * real.loss_from_shift(-OWN_MOVE_FACTOR * own_move)
        });
        losses.sum()
    }

    /// The local fault that explains the most of the change.
    pub(super) fn fault(&self) -> Option<LocalFault> {
        let columns = self.columns(&Vec::from_iter(0..self.old.first()?.len()));
        let changes = columns.changes();
        let mut of_outputs = changes.iter().zip(&columns.old);
        if of_outputs.all(|(&change, old)| change <= MAX_ROUNDING * spread(old)) {
            return None;
        }
        let faults = [
            self.fault_in_one_output(&columns, &changes),
            columns.moved_classes(&changes),
            self.wrapped_logits(),
        ];
        let faults = faults.into_iter().flatten();
        faults.max_by(|a, b| a.similarity.total_cmp(&b.similarity))
    }

    fn fault_in_one_output(&self, columns: &Columns, changes: &[f64]) -> Option<LocalFault> {
        let moves = |class: usize| {
            let values = columns.new[class].iter().zip(&columns.old[class]);
            Vec::from_iter(values.map(|(new, old)| new - old))
        };
        let class = match changes {
            // One of two outputs falls as far as the other rises.
            [_, _] => usize::from(moves(1).iter().sum::<f64>() < 0.0),
            _ => (0..changes.len()).max_by(|&a, &b| changes[a].total_cmp(&changes[b]))?,
        };
        let is_predicted = |rows: &[Vec<f32>]| rows.iter().any(|row| top_class(row) == class);
        let varying = spread(&moves(class));
        let is_biased =
            varying < MAX_VARIANCE_OF_BIAS * spread(&columns.old[class]).min(changes[class]);
        let kind = match (is_predicted(&self.old), is_predicted(&self.new)) {
            (true, false) => FaultKind::DeadClass,
            _ if is_biased => FaultKind::BiasedLogit,
            (false, false) if moves(class).iter().sum::<f64>() < 0.0 => FaultKind::DeadClass,
            _ => return None,
        };
        let share = match changes {
            [_, _] => 1.0,
            _ => changes[class] / changes.iter().sum::<f64>(),
        };
        Some(LocalFault {
            kind,
            classes: vec![class],
            similarity: share.sqrt(),
        })
    }

    fn wrapped_logits(&self) -> Option<LocalFault> {
        let rows = self.old.iter().zip(&self.new);
        let mut tests = Vec::from_iter(rows.map(|(old, new)| {
            let top = top_class(old);
            (old[top], top_class(new) != top)
        }));
        tests.sort_by(|(a, _), (b, _)| b.total_cmp(a));
        let lost = tests.iter().filter(|(_, is_lost)| *is_lost).count();
        let &(least_sure, _) = tests.iter().rfind(|(_, is_lost)| *is_lost)?;
        let as_sure = tests.partition_point(|&(logit, _)| logit >= least_sure);
        let is_wrapped = lost >= MIN_WRAPPED_TESTS
            && as_sure as f64 <= MAX_RANK_OF_WRAPPED * lost as f64
            && as_sure as f64 * MAX_RANK_OF_WRAPPED < tests.len() as f64;
        is_wrapped.then(|| LocalFault {
            kind: FaultKind::WrappedLogits,
            classes: Vec::new(),
            similarity: (lost as f64 / as_sure as f64).sqrt(),
        })
    }

    /// A row's offset is taken from the `anchors`, by their median.
    fn columns(&self, anchors: &[usize]) -> Columns {
        let [old, mut new] = [&self.old, &self.new].map(|rows| {
            let offsets = Vec::from_iter(rows.iter().map(|row| middle_of(row, anchors)));
            let column = |class: usize| {
                let values = rows.iter().zip(&offsets);
                Vec::from_iter(values.map(|(row, offset)| f64::from(row[class]) - offset))
            };
            Vec::from_iter((0..rows[0].len()).map(column))
        });
        let [old_spread, new_spread] = [&old, &new]
            .map(|columns| median(columns.iter().map(|column| spread(column))).unwrap_or(0.0));
        let scale = (new_spread / old_spread).sqrt();
        if scale.is_normal() {
            new.iter_mut().flatten().for_each(|value| *value /= scale);
        }
        Columns { old, new }
    }
}

impl Columns {
    /// The mean square of each output's change.
    fn changes(&self) -> Vec<f64> {
        let pairs = self.old.iter().zip(&self.new);
        pairs
            .map(|(old, new)| mean_square_distance(old, new))
            .collect()
    }

    fn moved_classes(&self, changes: &[f64]) -> Option<LocalFault> {
        let mut classes = Vec::new();
        let mut explained = 0.0;
        for (class, (new, change)) in self.new.iter().zip(changes).enumerate() {
            let rests = self.old.iter().map(|old| mean_square_distance(old, new));
            let rest = rests.fold(f64::INFINITY, f64::min);
            if rest < MAX_REST_IF_MOVED * change {
                classes.push(class);
                explained += change - rest;
            }
        }
        Some(LocalFault {
            kind: match classes.len() {
                0 | 1 => return None,
                2 => FaultKind::SwappedClasses,
                _ => FaultKind::ClassOrder,
            },
            classes,
            similarity: (explained / changes.iter().sum::<f64>()).sqrt(),
        })
    }
}

/// The first of the highest.
fn top_class(row: &[f32]) -> usize {
    (0..row.len()).fold(0, |best, at| if row[at] > row[best] { at } else { best })
}

/// Of an even number of `classes`, halfway between the middle two.
fn middle_of(row: &[f32], classes: &[usize]) -> f64 {
    let [above, below] = [1.0, -1.0].map(|sign| {
        let values = classes.iter().map(|&class| sign * f64::from(row[class]));
        sign * median(values).unwrap_or(0.0)
    });
    f64::midpoint(above, below)
}

fn spread(values: &[f64]) -> f64 {
    variance(values, mean(values.iter().copied()).unwrap_or(0.0))
}

fn mean_square_distance(a: &[f64], b: &[f64]) -> f64 {
    mean(a.iter().zip(b).map(|(a, b)| (a - b).powi(2))).unwrap_or(0.0)
}
