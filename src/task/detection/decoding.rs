//! From a detector's outputs to the boxes and scores of its candidates, and gradients back.

use mutaug_datasets::Corners;

use super::layout::{Detector, Layout};
use crate::model::Unary;

/// Keeps the logit of a probability that is exactly 0 or 1 finite.
const LEAST_PROBABILITY: f32 = 1e-7;

/// A candidate with its likeliest class.
#[derive(Clone, Copy)]
pub struct Candidate {
    pub index: usize,
    pub class: usize,
    pub score: f32,
}

impl Layout {
    /// Those whose score is at least the `floor`.
    pub fn candidates(&self, row: &[f32], floor: f32) -> Vec<Candidate> {
        let top_classes = (self.scores.per_candidate == 1).then(|| self.top_classes(row));
        // No score is above its objectness to that power, which spares most a look at their classes.
        let [of_object, _] = self.powers();
        let least_objectness = floor.powf(of_object.recip());
        let is_likely = |&index: &usize| {
            self.objectness
                .is_none_or(|table| row[table.at(index, 0)] >= least_objectness)
        };
        let scored = (0..self.scores.candidates).filter(is_likely).map(|index| {
            let class = match &top_classes {
                Some(classes) => classes[index] as usize,
                None => self.top_class(row, index, None).unwrap_or(0),
            };
            Candidate {
                index,
                class,
                score: self.score(row, index, class),
            }
        });
        scored
            .filter(|candidate| candidate.score >= floor)
            .collect()
    }

    /// Of all candidates at once, which is faster where the outputs for a class lie side by side.
    fn top_classes(&self, row: &[f32]) -> Vec<u32> {
        let mut highest = vec![f32::NEG_INFINITY; self.scores.candidates];
        let mut classes = vec![0; highest.len()];
        for class in 0..self.classes() {
            let outputs = &row[self.scores.at(0, class)..];
            for ((highest, top), &output) in highest.iter_mut().zip(&mut classes).zip(outputs) {
                *top = if output > *highest {
                    class as u32
                } else {
                    *top
                };
                *highest = if output > *highest { output } else { *highest };
            }
        }
        classes
    }

    /// The likeliest class of a candidate, `besides` one.
    pub fn top_class(&self, row: &[f32], index: usize, besides: Option<usize>) -> Option<usize> {
        let classes = (0..self.classes())
            .rev()
            .filter(|&class| Some(class) != besides);
        classes.max_by(|&a, &b| {
            row[self.scores.at(index, a)].total_cmp(&row[self.scores.at(index, b)])
        })
    }

    /// The powers of the objectness and of the class's probability in a score.
    fn powers(&self) -> [f32; 2] {
        match self.detector {
            Detector::Fastestdet => [0.6, 0.4],
            _ => [1.0; 2],
        }
    }

    pub fn score(&self, row: &[f32], index: usize, class: usize) -> f32 {
        let own = row[self.scores.at(index, class)];
        match (self.detector, self.objectness) {
            (Detector::Detr, _) => self.softmax(row, index, class),
            (_, None) => own,
            (_, Some(table)) => {
                let [of_object, of_class] = self.powers();
                row[table.at(index, 0)].max(0.0).powf(of_object) * own.max(0.0).powf(of_class)
            }
        }
    }

    fn softmax(&self, row: &[f32], index: usize, class: usize) -> f32 {
        let own = row[self.scores.at(index, class)];
        let odds =
            (0..self.scores.values).map(|other| (row[self.scores.at(index, other)] - own).exp());
        odds.sum::<f32>().recip()
    }

    /// Adds `weight` times the gradient of the logit of a score.
    pub fn add_score_gradient(
        &self,
        row: &[f32],
        index: usize,
        class: usize,
        weight: f32,
        gradient: &mut [f32],
    ) {
        // The logit's slope is that of the logarithm, over one less the score.
        let weight = weight / (1.0 - bounded(self.score(row, index, class)));
        let own = self.scores.at(index, class);
        if self.detector == Detector::Detr {
            gradient[own] += weight;
            for other in 0..self.scores.values {
                gradient[self.scores.at(index, other)] -= weight * self.softmax(row, index, other);
            }
            return;
        }
        let [of_object, of_class] = self.powers();
        gradient[own] += weight * of_class / bounded(row[own]);
        if let Some(at) = self.objectness.map(|table| table.at(index, 0)) {
            gradient[at] += weight * of_object / bounded(row[at]);
        }
    }

    /// The logit behind the output for one class, and its slope by that output.
    pub fn class_logit(&self, row: &[f32], index: usize, class: usize) -> (f32, f32) {
        let value = row[self.scores.at(index, class)];
        let probability = bounded(value);
        match self.detector {
            Detector::Detr => (value, 1.0),
            Detector::Fastestdet => (probability.ln(), probability.recip()),
            _ => (logit(value), (probability * (1.0 - probability)).recip()),
        }
    }

    pub fn raw_box(&self, row: &[f32], index: usize) -> [f32; 4] {
        std::array::from_fn(|value| row[self.boxes.at(index, value)])
    }

    /// In the pixels of the model's input.
    pub fn corners(&self, index: usize, raw: [f32; 4]) -> Corners {
        let [height, width] = self.input.map(|side| side as f32);
        let [a, b, c, d] = raw;
        let [x, y, across, down] = match self.detector {
            Detector::BoxesScores => return raw,
            Detector::Yolov8 | Detector::Yolov5 => raw,
            Detector::Detr => [a * width, b * height, c * width, d * height],
            Detector::Yolox => {
                let ([row, column], [tall, wide]) = self.cell(index);
                [
                    (column + a) * wide,
                    (row + b) * tall,
                    c.exp() * wide,
                    d.exp() * tall,
                ]
            }
            Detector::Fastestdet => {
                let ([row, column], [tall, wide]) = self.cell(index);
                let [across, down] = [c, d].map(|size| Unary::Sigmoid.apply(size));
                [
                    (column + a.tanh()) * wide,
                    (row + b.tanh()) * tall,
                    across * width,
                    down * height,
                ]
            }
        };
        [
            x - across / 2.0,
            y - down / 2.0,
            x + across / 2.0,
            y + down / 2.0,
        ]
    }

    /// The row and column of a candidate on its level, and the height and width of a cell there.
    fn cell(&self, mut index: usize) -> ([f32; 2], [f32; 2]) {
        for &grid @ [rows, columns] in &self.grids {
            if index < rows * columns {
                let size = [0, 1].map(|axis| self.input[axis].div_ceil(grid[axis]) as f32);
                return (
                    [index / columns, index % columns].map(|own| own as f32),
                    size,
                );
            }
            index -= rows * columns;
        }
        unreachable!("a layout has a cell for each candidate")
    }
}

fn bounded(probability: f32) -> f32 {
    probability.clamp(LEAST_PROBABILITY, 1.0 - LEAST_PROBABILITY)
}

pub fn logit(probability: f32) -> f32 {
    let probability = bounded(probability);
    (probability / (1.0 - probability)).ln()
}
