//! Faults in turning pixels into the model's input values.

use std::sync::Arc;

use super::offer::{Offer, Pair, Setting};
use crate::model::{ChannelMap, Edit, Layout};

const WHITE: f32 = 255.0;
const IMAGENET_MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const IMAGENET_STD: [f32; 3] = [0.229, 0.224, 0.225];
/// Factors on the right input, as a wrong deviation gives.
const GAINS: [[f32; 2]; 3] = [[0.9, 1.1], [0.7, 1.4], [0.45, 2.2]];
/// Added to the right input as shares of its range, as a wrong mean gives.
const OFFSETS: [[f32; 2]; 2] = [[0.04, -0.04], [0.15, -0.15]];
/// Two normalisations whose inputs differ by less than this share of their range are the same.
const MIN_DIFFERENCE: f32 = 1e-4;

const NO_AXIS: &str = "the model's input has no axis for the channels";

/// The input of one colour, as a function of its pixel value.
#[derive(Clone, Copy)]
struct Line {
    at_black: f32,
    at_white: f32,
}

impl Line {
    /// `(pixel / scale - mean) / std`.
    fn new(scale: f32, mean: f32, std: f32) -> Self {
        Self {
            at_black: -mean / std,
            at_white: (WHITE / scale - mean) / std,
        }
    }

    fn range(self) -> f32 {
        self.at_white - self.at_black
    }

    fn map(self, change: impl Fn(f32) -> f32) -> Self {
        Self {
            at_black: change(self.at_black),
            at_white: change(self.at_white),
        }
    }
}

/// The user's own constants for one colour.
#[derive(Clone, Copy)]
struct Colour {
    /// 0 for red or grey, 1 for green and 2 for blue.
    index: usize,
    scale: f32,
    mean: f32,
    std: f32,
}

impl Colour {
    fn line(self) -> Line {
        Line::new(self.scale, self.mean, self.std)
    }
}

/// The channels of the model's input.
struct Channels {
    node: Arc<str>,
    axis: usize,
    /// In the order in which the model takes them.
    colours: Vec<Colour>,
}

pub fn wrong_constants(setting: &Setting) -> Result<Vec<Pair>, &'static str> {
    let channels = Channels::of(setting).ok_or(NO_AXIS)?;
    let mut pairs = Vec::new();
    for gains in GAINS {
        pairs.push(gains.map(|gain| {
            channels.normalised(&format!("{gain} times the input"), |colour| {
                colour.line().map(|input| gain * input)
            })
        }));
    }
    for offsets in OFFSETS {
        pairs.push(offsets.map(|offset| {
            let strength = format!("input moved by {:+.0}% of its range", 100.0 * offset);
            channels.normalised(&strength, |colour| {
                let line = colour.line();
                line.map(|input| input + offset * line.range())
            })
        }));
    }
    pairs.push([
        channels.normalised("no mean subtracted", |colour| {
            Line::new(colour.scale, 0.0, colour.std)
        }),
        channels.normalised("not divided by the deviation", |colour| {
            Line::new(colour.scale, colour.mean, 1.0)
        }),
    ]);
    pairs.push([
        channels.normalised("inputs from 0 to 1", |_| Line::new(WHITE, 0.0, 1.0)),
        channels.normalised("inputs from -1 to 1", |_| Line::new(WHITE, 0.5, 0.5)),
    ]);
    pairs.push([
        channels.normalised(
            "ImageNet's mean and deviation",
            |Colour { index, .. }| Line::new(WHITE, IMAGENET_MEAN[index], IMAGENET_STD[index]),
        ),
        channels.normalised("normalised twice", |colour| {
            colour
                .line()
                .map(|input| (input - colour.mean) / colour.std)
        }),
    ]);
    pairs.push([
        channels.normalised("pixels not scaled", |colour| {
            Line::new(1.0, colour.mean, colour.std)
        }),
        channels.normalised("pixels less ImageNet's mean", |Colour { index, .. }| {
            Line::new(1.0, WHITE * IMAGENET_MEAN[index], 1.0)
        }),
    ]);
    Ok(pairs)
}

pub fn swapped_channels(setting: &Setting) -> Result<Vec<Pair>, &'static str> {
    let [_, _, colours] = setting.view.preprocessing.size;
    if colours == 1 {
        return Err("the model takes grey images");
    }
    let channels = Channels::of(setting).filter(|channels| channels.colours.len() == colours);
    let channels = channels.ok_or(NO_AXIS)?;
    Ok(vec![
        [
            channels.pixels_swapped("red and blue swapped", [2, 1, 0]),
            channels.inputs_swapped("red and blue swapped after normalising", [2, 1, 0]),
        ],
        [
            channels.pixels_swapped("first two channels swapped", [1, 0, 2]),
            channels.pixels_swapped("last two channels swapped", [0, 2, 1]),
        ],
    ])
}

impl Channels {
    fn of(setting: &Setting) -> Option<Self> {
        let preprocessing = &setting.view.preprocessing;
        let [_, _, count] = preprocessing.size;
        let input = &setting.graph.nodes[setting.graph.inputs().next()?];
        let mut lengths = input.shape.iter();
        let axis = match preprocessing.layout {
            Layout::Nchw => lengths.position(|&length| length == count),
            Layout::Nhwc => lengths.rposition(|&length| length == count),
        }?;
        let mut colours: Vec<Colour> = (0..count)
            .map(|index| Colour {
                index,
                scale: preprocessing.scale,
                mean: preprocessing.mean[index % preprocessing.mean.len()],
                std: preprocessing.std[index % preprocessing.std.len()],
            })
            .collect();
        if preprocessing.bgr {
            colours.reverse();
        }
        Some(Self {
            node: input.name.clone(),
            axis,
            colours,
        })
    }

    /// Each colour is normalised as `wrong` says. Nothing if that is how it should be.
    fn normalised(&self, strength: &str, wrong: impl Fn(Colour) -> Line) -> Option<Offer> {
        let is_right = self.colours.iter().all(|&colour| {
            let right = colour.line();
            let wrong = wrong(colour);
            let difference =
                (wrong.at_black - right.at_black).abs() + (wrong.at_white - right.at_white).abs();
            difference < MIN_DIFFERENCE * right.range()
        });
        if is_right {
            return None;
        }
        let colours = self.colours.iter().enumerate();
        let maps = colours.map(|(channel, &colour)| self.renormalised(channel, wrong(colour)));
        self.offer(strength, maps.collect())
    }

    /// Channel `i` gets the pixels of channel `sources[i]`, with its own normalisation.
    fn pixels_swapped(&self, strength: &str, sources: [usize; 3]) -> Option<Offer> {
        let pairs = sources.iter().zip(&self.colours);
        let maps = pairs.map(|(&source, colour)| self.renormalised(source, colour.line()));
        self.offer(strength, maps.collect())
    }

    fn inputs_swapped(&self, strength: &str, sources: [usize; 3]) -> Option<Offer> {
        let maps = sources.map(|source| self.renormalised(source, self.colours[source].line()));
        self.offer(strength, maps.into())
    }

    /// Undoes the normalisation of the channel `source`, and applies `wanted` instead.
    fn renormalised(&self, source: usize, wanted: Line) -> ChannelMap {
        let given = self.colours[source].line();
        let gain = wanted.range() / given.range();
        ChannelMap {
            source,
            gain,
            offset: wanted.at_black - gain * given.at_black,
        }
    }

    fn offer(&self, strength: &str, channels: Vec<ChannelMap>) -> Option<Offer> {
        let edit = Edit::MapChannels {
            after: self.node.clone(),
            axis: self.axis,
            channels,
        };
        Offer::of_model(strength, Vec::from_iter(edit.is_finite().then_some(edit)))
    }
}
