//! Each pixel must get its labelled class. A pixel's margin is the lead of that class's logit.

use std::sync::Arc;

use mutaug_datasets::{Label, Mask};

use super::parts::{ByParts, DecodingFault, Parts, Reading};
use super::{Movement, Task, TaskKind};
use crate::model::{Fit, Framing, Head, Placement};

/// A mutant must lose over this share of a photo. Along any edge, a few pixels are always near a tie.
const SHARE_FOR_KILL: f32 = 0.001;
/// A mutant that loses this share of a photo's regions has spoilt it. A region is a class's pixels,
/// and is lost with half of those that the model gets right.
const SPOILING_SHARE: f32 = 1.0 / 3.0;
/// Keeps the logarithm of a probability of 0 finite.
const LEAST_PROBABILITY: f32 = 1e-7;

/// Two cells along one axis, with their weights.
type Neighbours = [(usize, f32); 2];

#[derive(Clone)]
pub struct Segmentation {
    head: Head,
    framing: Framing,
    /// The height and width of the model's input, and the rows and columns of its output.
    input: [usize; 2],
    cells: [usize; 2],
    /// A single one is the lead of class 1 over class 0.
    channels: usize,
    per_cell: usize,
    per_channel: usize,
    are_probabilities: bool,
    /// The logit from which a single channel means class 1.
    cut: f32,
}

impl Segmentation {
    /// `None` if an output of this `shape` has no rows and columns.
    pub fn new(shape: &[usize], head: Head, framing: Framing, input: [usize; 2]) -> Option<Self> {
        let shape = Vec::from_iter(shape.iter().copied().filter(|&length| length > 1));
        // The two axes that are most like the input's are the cells.
        let unlikeness = |cells: [usize; 2]| {
            let [down, across] = [0, 1].map(|axis| (cells[axis] as f32 / input[axis] as f32).ln());
            (down - across).abs()
        };
        let (cells, channels, are_last) = match shape[..] {
            [rows, columns] => ([rows, columns], 1, false),
            [a, b, c] if unlikeness([a, b]) < unlikeness([b, c]) => ([a, b], c, true),
            [a, b, c] => ([b, c], a, false),
            _ => return None,
        };
        (channels < usize::from(Mask::IGNORED)).then_some(Self {
            head,
            framing,
            input,
            cells,
            channels,
            per_cell: if are_last { channels } else { 1 },
            per_channel: if are_last { 1 } else { cells[0] * cells[1] },
            are_probabilities: false,
            cut: 0.0,
        })
    }

    /// With a row that holds probabilities, if it `are_probabilities`, and this `threshold`.
    pub fn fitted(self, are_probabilities: bool, threshold: Option<f32>) -> Arc<dyn Task> {
        let gives_probabilities = are_probabilities || self.head == Head::Sigmoid;
        let cut = threshold.map(|own| {
            if gives_probabilities {
                (own / (1.0 - own)).ln()
            } else {
                own
            }
        });
        Arc::new(ByParts(Arc::new(Self {
            are_probabilities,
            cut: cut.unwrap_or(0.0),
            ..self
        })))
    }

    fn at(&self, cell: usize, channel: usize) -> usize {
        cell * self.per_cell + channel * self.per_channel
    }

    /// The logit behind an output, and its slope by that output.
    fn logit(&self, output: f32) -> (f32, f32) {
        let probability = output.clamp(LEAST_PROBABILITY, 1.0 - LEAST_PROBABILITY);
        match (self.are_probabilities, self.channels) {
            (false, _) => (output, 1.0),
            (true, 1) => (
                (probability / (1.0 - probability)).ln(),
                (probability * (1.0 - probability)).recip(),
            ),
            (true, _) => (probability.ln(), probability.recip()),
        }
    }

    /// The highest channel of a cell, `besides` one.
    fn top_channel(&self, row: &[f32], cell: usize, besides: Option<usize>) -> usize {
        let mut top = (f32::NEG_INFINITY, 0);
        for channel in 0..self.channels {
            let output = row[self.at(cell, channel)];
            if output > top.0 && Some(channel) != besides {
                top = (output, channel);
            }
        }
        top.1
    }

    /// The outputs that the margin of a cell with this `class` is made of, each with its sign.
    fn terms(&self, row: &[f32], cell: usize, class: u8) -> [(usize, f32); 2] {
        let class = usize::from(class);
        match self.channels {
            1 => [(cell, if class == 1 { 1.0 } else { -1.0 }), (cell, 0.0)],
            _ => [
                (self.at(cell, class), 1.0),
                (
                    self.at(cell, self.top_channel(row, cell, Some(class))),
                    -1.0,
                ),
            ],
        }
    }

    /// The class of the pixel in the middle of each cell. Padding has none.
    fn classes_of_cells(&self, mask: &Mask) -> Vec<u8> {
        let size = mask.size();
        let [rows, columns] = [0, 1].map(|axis| {
            Vec::from_iter(self.middles(size, axis).map(|at| {
                (0.0..size[axis] as f32)
                    .contains(&at)
                    .then_some(at as usize)
            }))
        });
        let pixels = mask.pixels();
        let mut classes = Vec::with_capacity(rows.len() * columns.len());
        for row in rows {
            let class = |column: &Option<usize>| Some(pixels[row? * size[1] + (*column)?]);
            classes.extend(
                columns
                    .iter()
                    .map(|column| class(column).unwrap_or(Mask::IGNORED)),
            );
        }
        classes
    }

    /// For each of some `places` along one axis of a photo that lies in the input by this
    /// `placement`, the two nearest cells and their weights.
    fn neighbours(
        &self,
        placement: Placement,
        axis: usize,
        places: impl Iterator<Item = f32>,
    ) -> Vec<Neighbours> {
        let last = self.cells[axis] - 1;
        let per_pixel = self.cells[axis] as f32 / self.input[axis] as f32;
        let pair = |place: f32| {
            let place = (placement.in_input(axis, place) * per_pixel - 0.5).clamp(0.0, last as f32);
            [
                (place as usize, 1.0 - place.fract()),
                ((place as usize + 1).min(last), place.fract()),
            ]
        };
        places.map(pair).collect()
    }

    /// The four cells around a place, with their weights.
    fn around(&self, down: &Neighbours, across: &Neighbours) -> [(usize, f32); 4] {
        [[0, 0], [0, 1], [1, 0], [1, 1]].map(|[y, x]| {
            (
                down[y].0 * self.cells[1] + across[x].0,
                down[y].1 * across[x].1,
            )
        })
    }

    fn blended(&self, row: &[f32], around: [(usize, f32); 4], channel: usize) -> f32 {
        let terms = around.map(|(cell, weight)| weight * row[self.at(cell, channel)]);
        terms.iter().sum()
    }

    /// The outputs in each of its own cells, from a `row` for a photo of this `size` with another `fit`.
    fn refitted(&self, row: &[f32], fit: Fit, size: [usize; 2]) -> Vec<f32> {
        let placement = self.framing.with_fit(fit).placement(size);
        let [rows, columns] =
            [0, 1].map(|axis| self.neighbours(placement, axis, self.middles(size, axis)));
        let places = rows
            .iter()
            .flat_map(|down| columns.iter().map(|across| self.around(down, across)));
        let mut refitted = vec![0.0; row.len()];
        for (cell, around) in places.enumerate() {
            for channel in 0..self.channels {
                refitted[self.at(cell, channel)] = self.blended(row, around, channel);
            }
        }
        refitted
    }

    /// Where the middle of each cell along one axis lies in a photo of this `size`.
    fn middles(&self, size: [usize; 2], axis: usize) -> impl Iterator<Item = f32> {
        let placement = self.framing.placement(size);
        let per_cell = self.input[axis] as f32 / self.cells[axis] as f32;
        (0..self.cells[axis])
            .map(move |cell| placement.in_photo(axis, (cell as f32 + 0.5) * per_cell))
    }

    /// The class for which the channels have these outputs.
    fn class_for(&self, output_of: impl Fn(usize) -> f32) -> u8 {
        if self.channels == 1 {
            return u8::from(self.logit(output_of(0)).0 > self.cut);
        }
        let outputs = (0..self.channels)
            .rev()
            .map(|channel| (output_of(channel), channel));
        outputs
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .map_or(0, |(_, channel)| channel as u8)
    }
}

fn mask_of(label: &Label) -> &Mask {
    label.mask().expect("labels are checked against the task")
}

impl Parts for Segmentation {
    fn kind(&self) -> TaskKind {
        TaskKind::Segment
    }

    fn head(&self) -> Head {
        self.head
    }

    fn class_count(&self) -> usize {
        self.channels.max(2)
    }

    fn margins(&self, reading: Reading, label: &Label) -> Vec<f32> {
        let mask = mask_of(label);
        let row = match reading.fault {
            Some(DecodingFault::Fit(fit)) => &self.refitted(reading.row, fit, mask.size()),
            _ => reading.row,
        };
        let classes = self.classes_of_cells(mask);
        let logit = |output: f32| self.logit(output).0;
        if self.channels == 1 {
            let margin = |(&class, &output): (&u8, &f32)| match class {
                Mask::IGNORED => f32::NAN,
                1 => logit(output) - self.cut,
                _ => self.cut - logit(output),
            };
            return classes.iter().zip(row).map(margin).collect();
        }
        let mut rivals = vec![f32::NEG_INFINITY; classes.len()];
        for channel in 0..self.channels {
            let outputs = row[self.at(0, channel)..].chunks(self.per_cell);
            for ((rival, &class), output) in rivals.iter_mut().zip(&classes).zip(outputs) {
                let is_higher = (usize::from(class) != channel) & (output[0] > *rival);
                *rival = if is_higher { output[0] } else { *rival };
            }
        }
        let margin = |(cell, (class, rival)): (usize, (u8, f32))| match class {
            Mask::IGNORED => f32::NAN,
            _ => logit(row[self.at(cell, class.into())]) - logit(rival),
        };
        classes
            .into_iter()
            .zip(rivals)
            .enumerate()
            .map(margin)
            .collect()
    }

    fn add_gradients(&self, row: &[f32], label: &Label, weights: &[f32], gradient: &mut [f32]) {
        let classes = self.classes_of_cells(mask_of(label));
        for (cell, (class, &weight)) in classes.into_iter().zip(weights).enumerate() {
            if weight != 0.0 && class != Mask::IGNORED {
                for (at, sign) in self.terms(row, cell, class) {
                    gradient[at] += weight * sign * self.logit(row[at]).1;
                }
            }
        }
    }

    fn fewest_lost(&self, label: &Label) -> usize {
        let photo = self.framing.resized(mask_of(label).size());
        let share = (photo[0] * photo[1]) as f32 / (self.input[0] * self.input[1]) as f32;
        (SHARE_FOR_KILL * share * (self.cells[0] * self.cells[1]) as f32) as usize + 1
    }

    fn is_spoilt(&self, label: &Label, model: &[f32], mutant: &[f32]) -> bool {
        let mut counts = [[0; 2]; 256];
        let classes = self.classes_of_cells(mask_of(label)).into_iter();
        for ((class, &before), &after) in classes.zip(model).zip(mutant) {
            counts[usize::from(class)][usize::from(after > 0.0)] += usize::from(before > 0.0);
        }
        let fewest = self.fewest_lost(label);
        let regions = || counts.iter().filter(|[lost, kept]| lost + kept >= fewest);
        let lost = regions().filter(|[lost, kept]| lost >= kept).count();
        lost > 0 && lost as f32 >= SPOILING_SHARE * regions().count() as f32
    }

    /// The outputs are resized bilinearly, as most programs do before they pick a class.
    fn answer_for(&self, row: &[f32], size: [usize; 2]) -> Label {
        let cells = 0..self.cells[0] * self.cells[1];
        let classes =
            Vec::from_iter(cells.map(|cell| self.class_for(|channel| row[self.at(cell, channel)])));
        let placement = self.framing.placement(size);
        let [rows, columns] = [0, 1].map(|axis| {
            self.neighbours(
                placement,
                axis,
                (0..size[axis]).map(|pixel| pixel as f32 + 0.5),
            )
        });
        let mut pixels = Vec::with_capacity(size[0] * size[1]);
        for down in &rows {
            for across in &columns {
                let around = self.around(down, across);
                let class = classes[around[0].0];
                pixels.push(
                    match around.iter().all(|&(cell, _)| classes[cell] == class) {
                        true => class,
                        false => self.class_for(|channel| self.blended(row, around, channel)),
                    },
                );
            }
        }
        Label::Mask(Arc::new(Mask::new(size, &pixels)))
    }

    /// By the nearest pixel. What comes from beyond the seed's edge has no class.
    fn moved(&self, label: &Label, movement: &Movement) -> Option<Label> {
        let mask = mask_of(label);
        let pixels = mask.pixels();
        let sources = movement.map_from(mask.size()).sources();
        let moved = Vec::from_iter(
            sources
                .into_iter()
                .map(|at| at.map_or(Mask::IGNORED, |at| pixels[at])),
        );
        let size = [movement.seed.height, movement.seed.width];
        Some(Label::Mask(Arc::new(Mask::new(size, &moved))))
    }

    fn with_framing(&self, framing: Framing) -> Arc<dyn Task> {
        Arc::new(ByParts(Arc::new(Self {
            framing,
            ..self.clone()
        })))
    }

    fn input_size(&self) -> [usize; 2] {
        self.input
    }

    fn in_words(&self) -> String {
        format!(
            "gives the wrong class to over {}% of its pixels",
            100.0 * SHARE_FOR_KILL
        )
    }
}

#[cfg(test)]
mod tests {
    use mutaug_datasets::Filter;

    use super::*;
    use crate::model::Extent;

    #[test]
    fn a_mask_for_a_padded_photo_is_compared_where_that_lies() {
        let framing = Framing {
            resize: Some(Extent::Exact([8, 8])),
            crop: None,
            crop_rounding: Default::default(),
            filter: Filter::Linear,
            fit: Fit::Stretch,
            pad: 0,
            photo_scale: 1,
        };
        let task = Segmentation::new(&[8, 8], Head::Logits, framing, [8, 8]).unwrap();
        // The upper half of a wide photo has class 1. In a corner, that is the input's upper quarter.
        let label = Label::Mask(Arc::new(Mask::new([4, 8], &[[1; 16], [0; 16]].concat())));
        let row = [&[1.0; 16][..], &[-1.0; 48]].concat();
        let right = |fault| {
            let margins = task.margins(Reading { row: &row, fault }, &label);
            margins.into_iter().filter(|&margin| margin > 0.0).count()
        };
        assert_eq!(right(Some(DecodingFault::Fit(Fit::Corner))), 64);
        assert_eq!(right(None), 48);
    }
}
