//! Tasks in which a photo holds many tests: each of its objects, or each of its pixels.
//!
//! Few photos are wholly right for such a model. So a mutant is not asked whether it is right, but
//! whether it keeps the parts that the model gets right.

use std::sync::Arc;

use mutaug_datasets::Label;
use serde::{Deserialize, Serialize};

use super::{Movement, Task, TaskKind};
use crate::model::{Fit, Framing, Head, InputFault};

/// No margin is taken to be further from 0. A part that nothing answers for has the lower one.
pub const WIDEST_MARGIN: f32 = 6.0;
/// A photo keeps this many of its stakes, which is enough to find the first above any kill margin.
const MAX_STAKES: usize = 64;
/// A model with a lower AP50 or mIoU has not been set up right.
const MIN_QUALITY: f64 = 0.02;

/// A mistake in the code that turns a model's outputs into its answer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DecodingFault {
    /// It takes the photo to be fitted in this way, as it has been.
    Fit(Fit),
    /// A box hides those of other classes too.
    NmsAcrossClasses,
}

impl DecodingFault {
    /// The fault in the input that goes with it.
    pub fn of_input(self) -> Option<InputFault> {
        match self {
            Self::Fit(fit) => Some(InputFault::Refit { fit }),
            Self::NmsAcrossClasses => None,
        }
    }
}

/// A model's outputs on one image, and any fault in the way that they are read.
#[derive(Clone, Copy)]
pub struct Reading<'a> {
    pub row: &'a [f32],
    pub fault: Option<DecodingFault>,
}

impl<'a> From<&'a [f32]> for Reading<'a> {
    fn from(row: &'a [f32]) -> Self {
        Self { row, fault: None }
    }
}

#[derive(Clone, Copy)]
pub struct NearInvention {
    pub id: usize,
    /// How far the model is from giving it.
    pub margin: f32,
}

pub trait Parts: Send + Sync {
    fn kind(&self) -> TaskKind;

    fn head(&self) -> Head;

    fn class_count(&self) -> usize;

    /// The margin of each part, which is NaN for one that does not count. The row is finite.
    fn margins(&self, reading: Reading, label: &Label) -> Vec<f32>;

    /// Adds the gradient by `row` of the sum of each margin times its weight.
    fn add_gradients(&self, row: &[f32], label: &Label, weights: &[f32], gradient: &mut [f32]);

    /// A mutant must lose this many parts of a photo to be killed by it.
    fn fewest_lost(&self, label: &Label) -> usize;

    /// Whether anyone would see that the photo has gone wrong, given the margins of both sides.
    fn is_spoilt(&self, label: &Label, model: &[f32], mutant: &[f32]) -> bool;

    /// The wrong answers that the model gives or has all but given, the surest first.
    fn near_inventions(&self, _row: &[f32], _label: &Label) -> Vec<NearInvention> {
        Vec::new()
    }

    /// Adds `weight` times the gradient by `row` of the margin of the near invention with this `id`.
    fn add_invention_gradient(
        &self,
        _row: &[f32],
        _id: usize,
        _weight: f32,
        _gradient: &mut [f32],
    ) {
    }

    /// The mutant's margin on its surest wrong answer that the model is clear of by the `floor`.
    fn invention(
        &self,
        _model: &[f32],
        _mutant: Reading,
        _label: &Label,
        _floor: f32,
    ) -> Option<f32> {
        None
    }

    /// What the model says of a photo of this height and width.
    fn answer_for(&self, row: &[f32], size: [usize; 2]) -> Label;

    /// The score from which a detection is shown to a user.
    fn confidence(&self) -> Option<f32> {
        None
    }

    fn moved(&self, label: &Label, movement: &Movement) -> Option<Label>;

    /// The same task for photos that are fitted in another way.
    fn with_framing(&self, framing: Framing) -> Arc<dyn Task>;

    /// The height and width of the model's input.
    fn input_size(&self) -> [usize; 2];

    /// What a kill is, to follow "A photo kills a mutant that".
    fn in_words(&self) -> String;
}

impl dyn Parts + '_ {
    pub fn checked_margins(&self, row: &[f32], label: &Label) -> Vec<f32> {
        match is_finite(row) {
            true => self.margins(row.into(), label),
            false => self.worst_margins(row.len(), label),
        }
    }

    /// Where a row of this `length` is not finite, every part is as wrong as can be.
    pub(super) fn worst_margins(&self, length: usize, label: &Label) -> Vec<f32> {
        let mut margins = self.margins(vec![0.0; length][..].into(), label);
        for margin in margins.iter_mut().filter(|margin| !margin.is_nan()) {
            *margin = -WIDEST_MARGIN;
        }
        margins
    }

    /// In rising order, the margins that a mutant would have to undo to be killed by the photo, for
    /// one kill margin after another.
    pub fn stakes(&self, row: &[f32], label: &Label) -> Vec<f32> {
        if !is_finite(row) {
            return Vec::new();
        }
        let mut margins = self.margins(row.into(), label);
        margins.extend(
            self.near_inventions(row, label)
                .iter()
                .map(|own| own.margin),
        );
        margins.retain(|&margin| margin > 0.0 && margin < WIDEST_MARGIN);
        margins.sort_unstable_by(f32::total_cmp);
        let step = self
            .fewest_lost(label)
            .max(margins.len().div_ceil(MAX_STAKES));
        let stakes = margins.into_iter().skip(step - 1).step_by(step);
        stakes.chain([WIDEST_MARGIN]).collect()
    }
}

/// The `count`th lowest of the `values`, if there are so many. NaN does not count.
pub fn nth_lowest(values: impl IntoIterator<Item = f32>, count: usize) -> Option<f32> {
    let select =
        |lowest: &mut Vec<f32>| *lowest.select_nth_unstable_by(count - 1, f32::total_cmp).1;
    let (mut lowest, mut bound) = (Vec::new(), f32::INFINITY);
    // Most of a photo's pixels are above the bound, and cost only a comparison.
    for value in values {
        if value < bound {
            lowest.push(value);
            if lowest.len() == 4 * count {
                bound = select(&mut lowest);
                lowest.truncate(count);
            }
        }
    }
    (lowest.len() >= count).then(|| select(&mut lowest))
}

/// Without an early exit, so that it is vectorised.
pub fn is_finite(row: &[f32]) -> bool {
    row.iter().fold(true, |all, value| all & value.is_finite())
}

/// Such a task as a [`Task`]. Its one rival is the loss of the photo's weakest parts.
#[derive(Clone)]
pub struct ByParts(pub Arc<dyn Parts>);

impl Task for ByParts {
    fn kind(&self) -> TaskKind {
        self.0.kind()
    }

    fn head(&self) -> Head {
        self.0.head()
    }

    fn with_head(&self, _head: Head) -> Arc<dyn Task> {
        Arc::new(self.clone())
    }

    fn parts(&self) -> Option<&dyn Parts> {
        Some(&*self.0)
    }

    fn classes(&self, _outputs: usize) -> Option<usize> {
        Some(self.0.class_count())
    }

    fn rival_count(&self, _outputs: usize) -> usize {
        1
    }

    fn lead(&self, row: &[f32], label: &Label, _rival: usize) -> f32 {
        let margins = self.0.checked_margins(row, label);
        nth_lowest(margins, self.0.fewest_lost(label)).unwrap_or(WIDEST_MARGIN)
    }

    fn add_lead_gradient(
        &self,
        row: &[f32],
        label: &Label,
        rival: usize,
        weight: f32,
        gradient: &mut [f32],
    ) {
        let lead = self.lead(row, label, rival);
        let margins = self.0.checked_margins(row, label).into_iter();
        let weights = Vec::from_iter(margins.map(|margin| weight * f32::from(margin == lead)));
        self.0.add_gradients(row, label, &weights, gradient);
    }

    fn nearest_rival(&self, _row: &[f32], _label: &Label) -> usize {
        0
    }

    fn answer(&self, row: &[f32]) -> Label {
        self.0.answer_for(row, self.0.input_size())
    }

    /// Whether it holds enough parts by that margin for a mutant to lose.
    fn is_clearly_right(&self, row: &[f32], label: &Label, min_margin: f32) -> bool {
        let margins = self.0.checked_margins(row, label).into_iter();
        margins.filter(|&margin| margin >= min_margin).count() >= self.0.fewest_lost(label)
    }

    fn moved(&self, label: &Label, movement: &Movement) -> Option<Label> {
        self.0.moved(label, movement)
    }

    fn has_skill(&self, quality: f64, _: &[Label], _: &[Label], _: usize) -> bool {
        quality > MIN_QUALITY
    }

    fn deciding_flags(&self, _outputs: usize) -> Option<&'static str> {
        (self.kind() == TaskKind::Detect).then_some("--detector and --fit")
    }

    fn in_words(&self) -> Option<String> {
        Some(self.0.in_words())
    }
}
