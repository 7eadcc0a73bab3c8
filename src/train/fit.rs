//! The training loop: splits, shuffles, epochs and early stopping, for instances side by side.

use std::collections::HashMap;

use rand::seq::SliceRandom;

use super::job::Job;
use super::label::SingleLabel;
use super::loss::{Loss, is_binary};
use super::recipe::Recipe;
use crate::engine::Engine;
use crate::engine::learner::{Batch, Inputs, Instance, Learner, Setup};
use crate::model::{Graph, Head, Model};
use crate::seeding::{Random, generator};
use crate::{Error, Result};

/// Called before each step. It answers whether the step may use every thread; an error from it
/// ends the training.
pub(super) type BeforeStep<'a> = &'a mut dyn FnMut() -> Result<bool>;

#[derive(Clone, Copy)]
struct Sample {
    /// A position in [`Setup::images`].
    image: u32,
    label: SingleLabel,
}

/// The data and progress of one of the jobs that train together.
struct Member {
    training: Vec<Sample>,
    validation: Vec<Sample>,
    shuffler: Random,
    /// The epoch with the lowest validation loss so far.
    best: Option<Checkpoint>,
    state: State,
}

struct Checkpoint {
    validation_loss: f32,
    epoch: usize,
    graph: Graph,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Learning,
    StoppedEarly,
    Diverged,
}

/// Whether two jobs take the same steps on the same images, so that they can share launches.
pub(super) fn can_share_batch(a: &Job, b: &Job) -> bool {
    a.recipe == b.recipe
        && a.data.examples().len() == b.data.examples().len()
        && a.data.shares_images_with(&b.data)
}

/// The number of examples that a job holds back for validation: at least one if the recipe asks
/// for any, but never all.
pub(super) fn validation_size(job: &Job) -> usize {
    let count = job.data.examples().len();
    let split = job.recipe.validation_split;
    let wanted = (count as f64 * f64::from(split)).round() as usize;
    wanted
        .max(usize::from(split > 0.0))
        .min(count.saturating_sub(1))
}

/// Trains jobs that can share a batch. A diverged one gives `None`.
pub(super) fn fit(
    jobs: &[&Job],
    engine: &Engine,
    before_step: BeforeStep,
) -> Result<Vec<Option<Graph>>> {
    let Job { recipe, data, .. } = jobs[0];
    if data.examples().is_empty() {
        return Err(Error::Input("no training images are left".into()));
    }
    let mut noisy_images = Vec::new();
    let (images, samples) = match recipe.backbone() {
        Some(_) => as_features(jobs)?,
        None => as_pixels(jobs, &mut noisy_images),
    };
    let pairs = jobs.iter().zip(samples);
    let mut members = Vec::from_iter(pairs.map(|(job, samples)| Member::new(job, samples)));

    let networks = jobs
        .iter()
        .map(|job| job.network())
        .collect::<Result<Vec<_>>>()?;
    let head = training_head(&networks[0].model, data.classes());
    let parameters = networks[0].parameters.clone();
    let instances = networks
        .into_iter()
        .zip(jobs)
        .map(|(network, job)| Instance {
            graph: network.model.graph,
            dropout_seed: job.seed,
        });
    let learner = engine.learner(Setup {
        members: instances.collect(),
        parameters,
        rule: recipe.rule(),
        images,
    })?;
    let mut driver = Driver {
        learner,
        recipe,
        head,
        before_step,
        images: Vec::new(),
        labels: Vec::new(),
        losses: vec![0.0; jobs.len()],
    };
    driver.train(&mut members)?;

    let mut graphs = Vec::new();
    for (index, member) in members.into_iter().enumerate() {
        graphs.push(match member.best {
            _ if member.state == State::Diverged => None,
            Some(best) => Some(best.graph),
            None => Some(driver.learner.graph(index)?),
        });
    }
    Ok(graphs)
}

/// What turns the graph's outputs into the values that the loss compares with the labels.
fn training_head(model: &Model, classes: Option<usize>) -> Head {
    match classes {
        _ if model.head == Head::Sigmoid => Head::Sigmoid,
        Some(_) if model.graph.output_size() == 1 => Head::Sigmoid,
        Some(_) => Head::Softmax,
        None => Head::Logits,
    }
}

/// The images of all `jobs`, and each job's samples among them.
fn as_pixels<'a>(
    jobs: &[&'a Job],
    noisy_images: &'a mut Vec<Vec<u8>>,
) -> (Inputs<'a>, Vec<Vec<Sample>>) {
    let data = &jobs[0].data;
    let mut images: Vec<&[u8]> = data.original_images().collect();
    let of_jobs = jobs
        .iter()
        .map(|job| samples(job, images.len(), noisy_images));
    let samples = of_jobs.collect();
    images.extend(noisy_images.iter().map(Vec::as_slice));
    (Inputs::Pixels(images, data.preprocessing()), samples)
}

/// The same for jobs that train what follows a backbone.
fn as_features<'a>(jobs: &[&Job]) -> Result<(Inputs<'a>, Vec<Vec<Sample>>)> {
    let mut rows = Vec::new();
    let mut positions = HashMap::new();
    let mut of_jobs = Vec::new();
    for job in jobs {
        let Some(features) = job.data.features(&|| true)? else {
            return Err(Error::Internal("the training set has no features".into()));
        };
        let mut samples = Vec::new();
        for (example, row) in job.data.examples().iter().zip(features) {
            let key = (example.image, example.noise.to_bits());
            let image = *positions.entry(key).or_insert_with(|| {
                rows.push(row);
                rows.len() as u32 - 1
            });
            let label = example.label;
            samples.push(Sample { image, label });
        }
        of_jobs.push(samples);
    }
    Ok((Inputs::Features(rows), of_jobs))
}

/// A job's examples. Those with noise are rendered into `noisy_images`, whose positions follow
/// those of the original images.
fn samples(job: &Job, original_count: usize, noisy_images: &mut Vec<Vec<u8>>) -> Vec<Sample> {
    let mut samples = Vec::new();
    for example in job.data.examples() {
        let mut image = example.image;
        if example.noise != 0.0 {
            image = (original_count + noisy_images.len()) as u32;
            noisy_images.push(job.data.render(example, job.seed));
        }
        samples.push(Sample {
            image,
            label: example.label,
        });
    }
    samples
}

impl Member {
    fn new(job: &Job, samples: Vec<Sample>) -> Self {
        // Drawn at random, since the end of a set that is sorted by class would hold only one.
        let mut is_held_back = vec![false; samples.len()];
        is_held_back[..validation_size(job)].fill(true);
        is_held_back.shuffle(&mut generator(job.seed, "validation split"));

        let mut training = Vec::new();
        let mut validation = Vec::new();
        for (sample, is_held_back) in samples.into_iter().zip(is_held_back) {
            if is_held_back {
                validation.push(sample);
            } else {
                training.push(sample);
            }
        }
        Self {
            training,
            validation,
            shuffler: generator(job.seed, "epoch order"),
            best: None,
            state: State::Learning,
        }
    }
}

/// Feeds batches to a learner, from buffers that it reuses. Members that have stopped or diverged
/// stay in the batches, and their losses are ignored.
struct Driver<'a, 'b> {
    learner: Learner<'a>,
    recipe: &'a Recipe,
    head: Head,
    before_step: BeforeStep<'b>,
    images: Vec<u32>,
    labels: Vec<SingleLabel>,
    /// Each member's summed loss since this was last cleared.
    losses: Vec<f32>,
}

impl Driver<'_, '_> {
    fn train(&mut self, members: &mut [Member]) -> Result<()> {
        let recipe = self.recipe;
        let count = members[0].training.len();
        let steps_per_epoch = count.div_ceil(recipe.batch_size);
        for epoch in 0..recipe.epochs {
            if recipe.shuffle {
                for member in members.iter_mut() {
                    member.training.shuffle(&mut member.shuffler);
                }
            }
            for (step, start) in (0..count).step_by(recipe.batch_size).enumerate() {
                let end = count.min(start + recipe.batch_size);
                let rate = recipe.rate_at(epoch * steps_per_epoch + step, steps_per_epoch);
                self.losses.fill(0.0);
                let samples = members.iter().map(|member| &member.training[start..end]);
                self.run_batch(samples, Some(rate))?;
                self.note_divergence(members);
                if members.iter().all(|member| member.state != State::Learning) {
                    return Ok(());
                }
            }
            if let Some(patience) = recipe.patience
                && !members[0].validation.is_empty()
            {
                self.validate(members, epoch, patience)?;
            }
        }
        Ok(())
    }

    /// Keeps the weights of each member whose validation loss is its lowest yet, and stops those
    /// that have not improved for `patience` epochs.
    fn validate(&mut self, members: &mut [Member], epoch: usize, patience: usize) -> Result<()> {
        let count = members[0].validation.len();
        self.losses.fill(0.0);
        for start in (0..count).step_by(self.recipe.batch_size) {
            let end = count.min(start + self.recipe.batch_size);
            let samples = members.iter().map(|member| &member.validation[start..end]);
            self.run_batch(samples, None)?;
        }
        self.note_divergence(members);
        for (index, member) in members.iter_mut().enumerate() {
            if member.state != State::Learning {
                continue;
            }
            let validation_loss = self.losses[index];
            match &member.best {
                Some(best) if best.validation_loss <= validation_loss => {
                    if epoch - best.epoch >= patience {
                        member.state = State::StoppedEarly;
                    }
                }
                _ => {
                    let graph = self.learner.graph(index)?;
                    member.best = Some(Checkpoint {
                        validation_loss,
                        epoch,
                        graph,
                    });
                }
            }
        }
        Ok(())
    }

    fn note_divergence(&self, members: &mut [Member]) {
        for (member, loss) in members.iter_mut().zip(&self.losses) {
            if member.state == State::Learning && !loss.is_finite() {
                member.state = State::Diverged;
            }
        }
    }

    /// Runs a slice of samples for each member. Without a learning rate it only adds to `losses`.
    fn run_batch<'s>(
        &mut self,
        samples: impl Iterator<Item = &'s [Sample]>,
        rate: Option<f32>,
    ) -> Result<()> {
        self.images.clear();
        self.labels.clear();
        for sample in samples.flatten() {
            self.images.push(sample.image);
            self.labels.push(sample.label);
        }
        let loss = BatchLoss::new(self.recipe.loss, self.head, &self.labels, self.losses.len());
        let batch = Batch {
            images: &self.images,
            loss: &|position, row, scratch| loss.differentiate(position, row, scratch),
            rate,
            all_threads: (self.before_step)()?,
        };
        self.learner.run(&batch, &mut self.losses)
    }
}

/// A loss with the labels of one batch.
struct BatchLoss<'a> {
    loss: Loss,
    head: Head,
    labels: &'a [SingleLabel],
    images_per_member: usize,
    /// For each member, whether its targets of 0 become -1. See [`Loss::wants_signs`].
    uses_signs: Vec<bool>,
}

impl<'a> BatchLoss<'a> {
    fn new(loss: Loss, head: Head, labels: &'a [SingleLabel], members: usize) -> Self {
        let images_per_member = labels.len() / members;
        let uses_signs = labels
            .chunks(images_per_member)
            .map(|labels| loss.wants_signs() && labels.iter().copied().all(is_binary))
            .collect();
        Self {
            loss,
            head,
            labels,
            images_per_member,
            uses_signs,
        }
    }

    /// Returns the loss of the image at `position`, and replaces its outputs with their gradient.
    fn differentiate(&self, position: usize, row: &mut [f32], scratch: &mut [f32]) -> f32 {
        // Checked here because some losses clip a NaN away.
        if row.iter().any(|output| !output.is_finite()) {
            return f32::NAN;
        }
        let (target, gradient) = scratch.split_at_mut(row.len());
        let label = self.labels[position];
        target.fill(0.0);
        match label.class() {
            Some(class) if target.len() > 1 => target[class] = 1.0,
            _ => target[0] = label.number(),
        }
        if self.uses_signs[position / self.images_per_member] {
            for target in target.iter_mut() {
                *target = 2.0 * *target - 1.0;
            }
        }
        self.loss.differentiate(self.head, row, target, gradient)
    }
}
