//! Where a detector's outputs have the boxes and scores of its candidates.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::model::Fit;

/// The pixels from one candidate to the next, on each level of a YOLO. Most have the first three.
const STRIDES: [usize; 4] = [8, 16, 32, 64];
const ANCHORS_OF_YOLOV5: usize = 3;

/// The layout of a detector's outputs. N is the number of candidates, and C that of the classes.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Detector {
    /// 4 + C by N: the centre and size in pixels, then the scores. Also YOLO11.
    Yolov8,
    /// N by 5 + C: the centre and size in pixels, the objectness, then the classes.
    Yolov5,
    /// N by 5 + C, with offsets from a grid and logarithms of sizes.
    Yolox,
    /// 5 + C by rows by columns: the objectness, the box, then the classes.
    Fastestdet,
    /// Logits N by C + 1, and the centre and size as shares of the input, N by 4.
    Detr,
    /// Corners in pixels, N by 4, and probabilities, N by C.
    BoxesScores,
}

/// Some values of each candidate, in a row that holds all the model's outputs.
#[derive(Clone, Copy, Debug)]
pub struct Table {
    start: usize,
    pub per_candidate: usize,
    per_value: usize,
    pub candidates: usize,
    pub values: usize,
}

#[derive(Clone, Debug)]
pub struct Layout {
    pub detector: Detector,
    pub boxes: Table,
    pub objectness: Option<Table>,
    /// DETR's last one stands for no object.
    pub scores: Table,
    /// The rows and columns of each level of candidates, if boxes are given from there.
    pub grids: Vec<[usize; 2]>,
    /// The height and width of the model's input.
    pub input: [usize; 2],
}

impl Detector {
    /// As `--detector` takes it.
    pub(crate) fn name(self) -> String {
        let value = self.to_possible_value();
        value.map_or(String::new(), |value| value.get_name().into())
    }

    /// That of its authors' code.
    pub(crate) fn usual_fit(self) -> Fit {
        match self {
            Self::Yolov8 | Self::Yolov5 => Fit::Letterbox,
            Self::Yolox => Fit::Corner,
            _ => Fit::Stretch,
        }
    }

    /// That of its authors' examples.
    pub(crate) fn usual_confidence(self) -> f64 {
        match self {
            Self::Yolox => 0.3,
            Self::Fastestdet => 0.65,
            Self::Detr => 0.7,
            _ => 0.25,
        }
    }

    /// DETR is trained to do without NMS.
    pub(crate) fn usual_nms_iou(self) -> f64 {
        if self == Self::Detr { 1.0 } else { 0.45 }
    }

    /// The layout that outputs with these names and shapes have, if that is plain.
    pub(crate) fn recognise(outputs: &[(String, Vec<usize>)], input: [usize; 2]) -> Option<Self> {
        let is_grid = |count: usize| grids_of(count, input).is_some();
        let shapes = Vec::from_iter(outputs.iter().map(|(_, shape)| squeezed(shape)));
        let has_logits = outputs.iter().any(|(name, _)| name.contains("logits"));
        match &shapes[..] {
            [_, _] if has_logits => Some(Self::Detr),
            [_, _] => Some(Self::BoxesScores),
            [shape] => match shape[..] {
                [_, count] if is_grid(count) => Some(Self::Yolov8),
                [count, _] if is_grid(count) => Some(Self::Yolox),
                [count, _]
                    if count % ANCHORS_OF_YOLOV5 == 0 && is_grid(count / ANCHORS_OF_YOLOV5) =>
                {
                    Some(Self::Yolov5)
                }
                [_, rows, columns] if [rows, columns] == input.map(|side| side / 16) => {
                    Some(Self::Fastestdet)
                }
                _ => None,
            },
            _ => None,
        }
    }
}

impl Layout {
    /// `None` if outputs of these shapes cannot be the `detector`'s.
    pub fn new(detector: Detector, shapes: &[Vec<usize>], input: [usize; 2]) -> Option<Self> {
        let mut grids = Vec::new();
        let (boxes, objectness, scores) = match (detector, shapes) {
            (Detector::Detr | Detector::BoxesScores, [first, second]) => {
                let second_start = first.iter().product();
                let tables = |boxes: (usize, &[usize]), scores: (usize, &[usize])| {
                    let boxes = Table::with_values(boxes.0, boxes.1, 4)?;
                    Some((
                        boxes,
                        None,
                        Table::with_candidates(scores.0, scores.1, boxes.candidates)?,
                    ))
                };
                // With three classes DETR's logits look like boxes, and it gives them first.
                let [early, late] = [(0, &first[..]), (second_start, &second[..])];
                match detector {
                    Detector::Detr => tables(late, early).or_else(|| tables(early, late))?,
                    _ => tables(early, late).or_else(|| tables(late, early))?,
                }
            }
            (Detector::Fastestdet, [shape]) => {
                let [_, rows, columns] = squeezed(shape)[..] else {
                    return None;
                };
                grids.push([rows, columns]);
                let all = Table::by_values(
                    0,
                    shape.iter().product::<usize>() / (rows * columns),
                    rows * columns,
                );
                (all.part(1, 4)?, all.part(0, 1), all.rest(5)?)
            }
            (Detector::Detr, _) => return None,
            (_, [shape]) => {
                let all = Table::with_candidates(0, shape, *shape.iter().max()?)?;
                if detector == Detector::Yolox {
                    grids = grids_of(all.candidates, input)?;
                }
                match detector {
                    Detector::Yolov5 | Detector::Yolox => {
                        (all.part(0, 4)?, all.part(4, 1), all.rest(5)?)
                    }
                    _ => (all.part(0, 4)?, None, all.rest(4)?),
                }
            }
            _ => return None,
        };
        let layout = Self {
            detector,
            boxes,
            objectness,
            scores,
            grids,
            input,
        };
        (layout.classes() > 0).then_some(layout)
    }

    pub fn classes(&self) -> usize {
        self.scores.values - usize::from(self.detector == Detector::Detr)
    }
}

impl Table {
    /// The position of one value of one candidate.
    pub fn at(&self, candidate: usize, value: usize) -> usize {
        self.start + candidate * self.per_candidate + value * self.per_value
    }

    fn by_candidates(start: usize, candidates: usize, values: usize) -> Self {
        Self {
            start,
            per_candidate: values,
            per_value: 1,
            candidates,
            values,
        }
    }

    fn by_values(start: usize, values: usize, candidates: usize) -> Self {
        Self {
            per_candidate: 1,
            per_value: candidates,
            ..Self::by_candidates(start, candidates, values)
        }
    }

    fn with_candidates(start: usize, shape: &[usize], candidates: usize) -> Option<Self> {
        match squeezed(shape)[..] {
            [only] if only == candidates => Some(Self::by_candidates(start, only, 1)),
            [first, values] if first == candidates => {
                Some(Self::by_candidates(start, first, values))
            }
            [values, last] if last == candidates => Some(Self::by_values(start, values, last)),
            _ => None,
        }
    }

    fn with_values(start: usize, shape: &[usize], values: usize) -> Option<Self> {
        let table = Self::with_candidates(start, shape, shape.iter().product::<usize>() / values)?;
        (table.values == values).then_some(table)
    }

    fn part(self, first: usize, values: usize) -> Option<Self> {
        (first + values <= self.values).then(|| Self {
            start: self.at(0, first),
            values,
            ..self
        })
    }

    fn rest(self, first: usize) -> Option<Self> {
        self.part(first, self.values.checked_sub(first)?)
    }
}

fn squeezed(shape: &[usize]) -> Vec<usize> {
    shape.iter().copied().filter(|&length| length > 1).collect()
}

/// The levels of a YOLO that have this many candidates in all.
fn grids_of(count: usize, input: [usize; 2]) -> Option<Vec<[usize; 2]>> {
    let all = STRIDES.map(|stride| input.map(|side| side.div_ceil(stride)));
    let has_count = |grids: &&[[usize; 2]]| {
        grids
            .iter()
            .map(|[rows, columns]| rows * columns)
            .sum::<usize>()
            == count
    };
    [&all[..3], &all]
        .into_iter()
        .find(has_count)
        .map(<[_]>::to_vec)
}
