//! Local faults in a classifier's outputs. Each leaves most images alone.

use std::sync::Arc;

use rand::seq::SliceRandom;

use super::offer::{Offer, Pair, Setting};
use crate::model::{ChannelMap, Connection, Edit};
use crate::seeding::generator;

/// Added to one logit, as shares of the highest logit.
const BIASES: [f32; 4] = [-0.15, 0.15, -0.4, 0.4];
/// The logit that overflows, as a share of the highest one.
const OVERFLOWS: [f32; 2] = [0.9, 0.8];
/// The classes that an inserted or a missing label moves by one place.
const MOVED_CLASSES: usize = 3;
/// The pairs of dead classes, and of swaps.
const DRAWS: usize = 2;

type Offers = Result<Vec<Pair>, &'static str>;

/// The node that holds the logits.
struct Logits {
    node: Arc<str>,
    axis: usize,
    low: f32,
    high: f32,
    /// All outputs, in a random order of the operator's own.
    drawn: Vec<usize>,
}

pub fn dead(setting: &Setting) -> Offers {
    let logits = Logits::with_at_least(2, setting, "dead")?;
    let never = |class: usize| {
        let strength = format!("class {class}");
        logits.mapped(strength, class, 0.0, logits.low - logits.high)
    };
    let (pairs, _) = logits.drawn.as_chunks();
    Ok(Vec::from_iter(
        pairs.iter().take(DRAWS).map(|pair| pair.map(never)),
    ))
}

pub fn biased(setting: &Setting) -> Offers {
    let logits = Logits::with_at_least(1, setting, "bias")?;
    let mut classes = logits.drawn.iter().copied().cycle();
    let mut pairs = Vec::new();
    for share in BIASES {
        let bias = share * logits.high;
        pairs.push(std::array::from_fn(|_| {
            let class = classes.next()?;
            logits.mapped(format!("{bias:+.2} on class {class}"), class, 1.0, bias)
        }));
    }
    Ok(pairs)
}

pub fn swapped(setting: &Setting) -> Offers {
    let logits = Logits::with_at_least(2, setting, "swap")?;
    Ok(logits.cycles(2, DRAWS))
}

pub fn reordered(setting: &Setting) -> Offers {
    let logits = Logits::with_at_least(MOVED_CLASSES, setting, "order")?;
    let mut pairs = logits.cycles(MOVED_CLASSES, 1);
    let all = Vec::from_iter(0..logits.drawn.len());
    let backwards = Vec::from_iter(all.iter().copied().rev());
    pairs.push([
        logits.cycled("every class one place down".into(), &all),
        logits.cycled("every class one place up".into(), &backwards),
    ]);
    Ok(pairs)
}

pub fn wrapped(setting: &Setting) -> Offers {
    let logits = Logits::with_at_least(1, setting, "wrap")?;
    if logits.high == 0.0 {
        return Err("no logit is positive");
    }
    Ok(vec![OVERFLOWS.map(|share| {
        let limit = share * logits.high;
        let after = logits.node.clone();
        let wrap = Edit::WrapValues { after, limit };
        Offer::of_model(format!("logits above {limit:.2}"), vec![wrap])
    })])
}

impl Logits {
    fn with_at_least(
        outputs: usize,
        setting: &Setting,
        operator: &str,
    ) -> Result<Self, &'static str> {
        let range = setting.logits.as_ref().ok_or("the model gives no logits")?;
        let node = &setting.graph.nodes[setting.graph.output];
        let axis = node.shape.iter().rposition(|&length| length == node.size());
        let Some(axis) = axis.filter(|_| node.size() >= outputs) else {
            return Err("the model has too few outputs");
        };
        let mut drawn = Vec::from_iter(0..node.size());
        let purpose = format!("classes of {operator}");
        drawn.shuffle(&mut generator(setting.random_seed, &purpose));
        Ok(Self {
            node: range.node.clone(),
            axis,
            low: range.low,
            high: range.high,
            drawn,
        })
    }

    /// The logit of `class` is multiplied by `gain`, and `offset` is added.
    fn mapped(&self, strength: String, class: usize, gain: f32, offset: f32) -> Option<Offer> {
        let unchanged = |source| ChannelMap {
            source,
            gain: 1.0,
            offset: 0.0,
        };
        let mut channels = Vec::from_iter((0..self.drawn.len()).map(unchanged));
        channels[class].gain = gain;
        channels[class].offset = offset;
        let edit = Edit::MapChannels {
            after: self.node.clone(),
            axis: self.axis,
            channels,
        };
        Offer::of_model(strength, vec![edit])
    }

    /// Up to `count` pairs of faults. Each moves `length` classes of its own in a circle.
    fn cycles(&self, length: usize, count: usize) -> Vec<Pair> {
        let mut cycles = self.drawn.chunks_exact(length);
        let mut next = || {
            let classes = cycles.next()?;
            let numbers = Vec::from_iter(classes.iter().map(usize::to_string));
            self.cycled(format!("classes {}", numbers.join(", ")), classes)
        };
        Vec::from_iter((0..count).map(|_| [next(), next()]))
    }

    /// Each of the `classes` gets the logit of the next one.
    fn cycled(&self, strength: String, classes: &[usize]) -> Option<Offer> {
        let moves = classes.iter().zip(classes.iter().cycle().skip(1));
        let neurons = moves.map(|(&neuron, &source)| Connection {
            neuron,
            source,
            factor: 1.0,
        });
        let edit = Edit::Rewire {
            after: self.node.clone(),
            axis: self.axis,
            neurons: neurons.collect(),
        };
        Offer::of_model(strength, vec![edit])
    }
}
