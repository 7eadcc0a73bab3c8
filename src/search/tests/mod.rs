//! Searches on a LeNet-5 and a few real digits.

mod checks;
mod joint;
mod strategies;

use std::path::Path;
use std::sync::Arc;

use mutaug_datasets::{Dataset, Filter, sample};
use mutaug_transforms::Bounds;

use super::*;
use crate::Result;
use crate::engine::Engine;
use crate::memo::Memo;
use crate::model::{Edit, Framing, Graph, Preprocessing, View, onnx};
use crate::mutate::Role;
use crate::mutate::post::Mutant;
use crate::observer::Silent;
use crate::subject::Subject;
use crate::task::{Classification, Task};
use crate::validity::{Gate, Seed, ValidityCheck};

const TESTS: usize = 200;
/// Few, since `metis` breeds a thousand generations with an individual for each.
const SEEDS: usize = 8;
const LEAST_MARGIN: f32 = 0.2;

struct Fixture {
    subject: Subject,
    gate: Gate,
    seeds: Vec<Seed>,
    healthy: Panel,
    rounded: RoundedScreens,
    mutant: Mutant,
    memo: Memo,
}

impl Fixture {
    fn new() -> Self {
        Self::with_checks(&[])
    }

    fn with_checks(checks: &[Arc<dyn ValidityCheck>]) -> Self {
        let subject = lenet();
        let tests = sample::mnist().subset(&Vec::from_iter(0..TESTS));
        let gate = Gate::calibrate(&subject, &tests)
            .unwrap()
            .with_checks(checks);
        Self {
            seeds: seeds(&subject, &gate, &tests),
            mutant: weakened_last_layer(&subject.model.graph),
            subject,
            gate,
            healthy: Panel::default(),
            rounded: RoundedScreens::default(),
            memo: Memo::default(),
        }
    }

    fn search(&self) -> Search<'_> {
        Search {
            subject: &self.subject,
            healthy: &self.healthy,
            rounded: &self.rounded,
            gate: &self.gate,
            seeds: &self.seeds,
            second_opinion: None,
            bounds: Bounds::GLYPHS,
            changes: Changes::Least,
            size: SearchSize::new(self.subject.budget()),
            least_margin: LEAST_MARGIN,
            typical_margin: 5.0,
            random_seed: 0,
            deadline: None,
            memo: &self.memo,
            observer: &Silent,
        }
    }

    fn mutant_graph(&self) -> Graph {
        self.subject
            .model
            .graph
            .patched(&self.mutant.edits)
            .unwrap()
    }

    /// Treats the mutant as a post-training one.
    fn post_training(
        &self,
        search: &Search,
        strategy: &StrategyChoice,
    ) -> Result<Vec<GeneratedTest>> {
        against_targets(
            search,
            strategy,
            self.mutant.as_target().as_slice(),
            None,
            2,
            &[],
        )
    }

    /// Treats the mutant as the only instance of a pre-training one.
    fn pre_training(
        &self,
        search: &Search,
        strategy: &StrategyChoice,
    ) -> Result<Vec<GeneratedTest>> {
        let quota = Quota {
            name: &self.mutant.id,
            images: 2,
        };
        let panel = Panel {
            guides: vec![self.mutant_graph()],
            screens: Vec::new(),
        };
        against_instances(search, strategy, &[quota], |_| Ok(panel.clone()), &[])
    }

    fn margins(&self, graph: Graph, tests: &[GeneratedTest]) -> Vec<f32> {
        self.search().margins(&[graph], tests).unwrap().concat()
    }

    fn seed_of(&self, test: &GeneratedTest) -> &Seed {
        self.seeds
            .iter()
            .find(|seed| seed.position == test.origin.seed)
            .unwrap()
    }

    /// Renders, gates and runs each test again, and compares that with what it claims.
    fn assert_valid(&self, tests: &[GeneratedTest]) {
        let margins = self.margins(self.subject.model.graph.clone(), tests);
        for (test, margin) in tests.iter().zip(margins) {
            let seed = self.seed_of(test);
            let renderer = seed.renderer(&Bounds::GLYPHS);
            assert!(renderer.accepts(&test.origin.recipe));
            let rendering = renderer.render(&test.origin.recipe);
            assert_eq!(seed.image_of(&rendering).stamped(), test.image);
            let figures = self.gate.admit(seed, &test.image.pixels, &test.framed);
            assert_eq!(figures, Some(test.origin.figures));
            assert_eq!(test.label, seed.label);
            assert_eq!(test.origin.margin, margin);
            assert!(margin >= LEAST_MARGIN);
        }
    }
}

fn lenet() -> Subject {
    let model = onnx::read_bytes(
        sample::LENET5,
        Path::new("lenet5.onnx"),
        &Default::default(),
    )
    .unwrap();
    Subject {
        engine: Engine::cpu(),
        photos: Default::default(),
        features: None,
        task: Classification::OF_LOGITS.with_head(model.head),
        model,
        view: View {
            framing: Framing {
                crop_rounding: Default::default(),
                photo_scale: 1,
                fit: Default::default(),
                pad: 0,
                resize: None,
                crop: None,
                filter: Filter::Bilinear,
            },
            preprocessing: Preprocessing::unit([28, 28, 1]),
        },
    }
}

/// The typical tests that are nearest to the model's decision boundary.
fn seeds(subject: &Subject, gate: &Gate, tests: &Dataset) -> Vec<Seed> {
    let inputs = subject
        .inputs(crate::subject::Tests::Set(tests), 0..TESTS)
        .unwrap();
    let model = subject
        .engine
        .load(std::slice::from_ref(&subject.model.graph))
        .unwrap();
    let outputs = model.forward(&inputs).unwrap();
    let usable = (0..TESTS)
        .map(|position| UsableImage {
            position,
            class: tests.labels()[position].class(),
            margin: subject
                .task
                .margin(outputs.row(position, 0), &tests.labels()[position]),
        })
        .filter(|image| image.margin > LEAST_MARGIN)
        .collect();
    let mut seeds = choose_seeds(subject, gate, Changes::Least, usable, |position| {
        Seed::load(subject, tests, position, tests, true)
    })
    .unwrap();
    seeds.truncate(SEEDS);
    seeds
}

fn weakened_last_layer(graph: &Graph) -> Mutant {
    let weights = graph
        .nodes
        .iter()
        .rfind(|node| node.constant().is_some() && node.shape.len() == 2)
        .unwrap();
    Mutant {
        input: None,
        decoding: None,
        id: "weakened".into(),
        operator: "WI".into(),
        layer: "last".into(),
        strength: "half".into(),
        role: Role::Targeted,
        edits: vec![Edit::ScaleWeights {
            weights: weights.name.clone(),
            rows: (0..graph.output_size()).collect(),
            count: weights.size() / 2,
            factor: 0.2,
            deviation: 0.0,
            seed: 0,
        }],
    }
}

fn origins(tests: &[GeneratedTest]) -> Vec<&Origin> {
    tests.iter().map(|test| &test.origin).collect()
}

fn hybrid() -> StrategyChoice {
    StrategyChoice::built_in(Strategy::Hybrid).unwrap()
}
