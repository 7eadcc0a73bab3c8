//! What a release operator is given, and what it returns.

use std::collections::BTreeSet;
use std::sync::Arc;

use mutaug_datasets::Dataset;

use crate::Result;
use crate::model::{Binary, Edit, Graph, InputFault, NodeId, Op, Reduction, View};
use crate::mutate::post::{Site, sites};
use crate::subject::{Subject, Tests};
use crate::task::{DecodingFault, TaskKind};

/// Two faults of like strength. Either is absent if it would be no fault for this model.
pub type Pair = [Option<Offer>; 2];

pub struct Offer {
    /// Its parameters, in words.
    pub strength: String,
    pub change: Change,
}

pub enum Change {
    Model(Vec<Edit>),
    Input(InputFault),
    Decoding(DecodingFault),
}

impl Offer {
    /// Nothing if there are no `edits`.
    pub fn of_model(strength: impl Into<String>, edits: Vec<Edit>) -> Option<Self> {
        (!edits.is_empty()).then(|| Self {
            strength: strength.into(),
            change: Change::Model(edits),
        })
    }

    pub fn of_decoding(strength: impl Into<String>, fault: DecodingFault) -> Option<Self> {
        Some(Self {
            strength: strength.into(),
            change: Change::Decoding(fault),
        })
    }

    pub fn of_input(strength: impl Into<String>, fault: InputFault) -> Option<Self> {
        Some(Self {
            strength: strength.into(),
            change: Change::Input(fault),
        })
    }
}

/// What the operators know of the model and its tests.
pub struct Setting<'a> {
    pub graph: &'a Graph,
    pub view: &'a View,
    /// The values that a quantiser would round: what the layers read, and what the last ones give.
    pub activations: Vec<ActivationRange>,
    /// The height and width of each image of the sample, as it is stored.
    pub image_sizes: Vec<[usize; 2]>,
    /// Whether any test is turned by its EXIF tag.
    pub has_tags: bool,
    /// The values of the outputs, unless the model is a regressor.
    pub logits: Option<ActivationRange>,
    /// Whether the model is a detector or a segmenter.
    pub has_parts: bool,
    pub is_detector: bool,
    pub classes: Option<usize>,
    pub random_seed: u64,
}

/// The values of one node on the sample. The range always includes zero.
pub struct ActivationRange {
    pub node: Arc<str>,
    pub low: f32,
    pub high: f32,
}

impl<'a> Setting<'a> {
    pub fn new(
        subject: &'a Subject,
        tests: &Dataset,
        sample: &Dataset,
        random_seed: u64,
    ) -> Result<Self> {
        let sizes = (0..sample.len()).map(|test| sample.image_size(test));
        let (activations, logits) = activation_ranges(subject, sample)?;
        Ok(Self {
            graph: &subject.model.graph,
            view: &subject.view,
            activations,
            has_tags: (0..tests.len()).any(|test| tests.quarter_turns(test) > 0),
            logits: logits.filter(|_| subject.classes().is_some()),
            has_parts: subject.task.parts().is_some(),
            is_detector: subject.task.kind() == TaskKind::Detect,
            classes: subject.classes(),
            random_seed,
            image_sizes: sizes.map(|[height, width, _]| [height, width]).collect(),
        })
    }
}

/// The ranges of the activations, and that of the output.
fn activation_ranges(
    subject: &Subject,
    sample: &Dataset,
) -> Result<(Vec<ActivationRange>, Option<ActivationRange>)> {
    let graph = &subject.model.graph;
    let mut nodes = BTreeSet::new();
    for site in sites(&subject.model) {
        if let Site::Layer(layer) = site {
            nodes.insert(layer.input);
            nodes.extend(layer.is_last.then_some(layer.output));
        }
    }
    nodes.retain(|&node| graph.nodes[node].constant().is_none());
    let nodes = Vec::from_iter(nodes.into_iter().chain([graph.output]));

    let mut probe = graph.clone();
    let peaks: Vec<NodeId> = nodes
        .iter()
        .flat_map(|&node| push_peaks(&mut probe, node))
        .collect();
    probe.push("", Op::Concat { axis: 1 }, &peaks, &[1, peaks.len()]);
    let inputs = subject.inputs(Tests::Set(sample), 0..sample.len())?;
    let outputs = subject.engine.load(&[probe])?.forward(&inputs)?;

    let mut ranges = Vec::new();
    for (nth, &node) in nodes.iter().enumerate() {
        let mut range = ActivationRange {
            node: graph.nodes[node].name.clone(),
            low: 0.0,
            high: 0.0,
        };
        for image in 0..outputs.images() {
            let (pairs, _) = outputs.image(image).as_chunks();
            let [highest, highest_negated] = pairs[nth];
            range.high = range.high.max(highest);
            range.low = range.low.min(-highest_negated);
        }
        ranges.push(Some(range).filter(|range| (range.high - range.low).is_normal()));
    }
    let of_output = ranges.pop().flatten();
    Ok((ranges.into_iter().flatten().collect(), of_output))
}

/// Adds nodes for the largest value of `node`, and for the largest of its negation.
fn push_peaks(probe: &mut Graph, node: NodeId) -> [NodeId; 2] {
    let shape = [1, probe.nodes[node].size()];
    let values = probe.push("", Op::Reshape, &[node], &shape);
    let minus_one = probe.constant("", [-1.0], &[1]);
    let negated = probe.push("", Op::Binary(Binary::Mul), &[values, minus_one], &shape);
    [values, negated].map(|input| {
        let kind = Reduction::Max;
        probe.push("", Op::Reduce { kind, axis: 1 }, &[input], &[1, 1])
    })
}
