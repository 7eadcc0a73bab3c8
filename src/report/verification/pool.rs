//! What two models made of a pool, and the page on which a person labels their disagreements.

use askama::Template;
use mutaug_datasets::system::terminal;
use mutaug_datasets::{Dataset, Label};
use rayon::prelude::*;
use serde::Serialize;

use crate::report::html::Labeller;
use crate::report::markup::count;
use crate::{Error, Result};

/// How the old model and the new version compare on the images of `--pool`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PoolComparison {
    /// Without duplicates and copies of tests.
    pub images: usize,
    /// Whether it was taken for the old model's training set, which measures no loss.
    pub is_training_set: bool,
    /// The images on which their answers differ.
    pub disagreements: usize,
    /// Those of them whose labels were used, as a random sample.
    pub labelled: usize,
    /// The files or rows to label next, if that would help to decide.
    pub to_label: Vec<String>,
    /// The page that shows them, if one was written.
    pub page: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Questions {
    pub set: Dataset,
    pub class_names: Vec<String>,
    /// The labels that the pool has already, by position.
    pub given: Vec<(usize, Label)>,
    pub asked: Vec<Question>,
}

#[derive(Clone, Debug)]
pub(crate) struct Question {
    pub position: usize,
    /// Those of both models.
    pub answers: Vec<Label>,
}

#[derive(Template)]
#[template(path = "page/disagreements.html")]
struct Page<'a> {
    labeller: Labeller<'a>,
}

impl Questions {
    /// By this, an earlier page is told from a user's file.
    pub const TITLE: &str = "mutaug: images to label";

    pub fn to_html(&self) -> Result<String> {
        let mut labeller = Labeller::new(&self.class_names);
        let cards = self.asked.par_iter().map(|question| {
            let (set, at) = (&self.set, question.position);
            let card = labeller.card(set.name(at), &set.image(at)?, &question.answers);
            card.map_err(|cause| Error::Internal(format!("cannot draw an image: {cause}")))
        });
        labeller.cards = cards.collect::<Result<_>>()?;
        for (position, label) in &self.given {
            labeller.keep(self.set.name(*position), label);
        }
        Ok(format!("{}\n", Page { labeller }))
    }
}

impl PoolComparison {
    pub(super) fn remarks(&self) -> Vec<String> {
        let mut remarks = vec![format!(
            "The two models disagree on {} of the pool's {}.",
            self.disagreements,
            count(self.images, "image")
        )];
        if self.is_training_set {
            remarks.push(
                "The pool is taken for the old model's training set, which shows only a part of a \
                 loss. Images from real use are better."
                    .into(),
            );
        }
        if let Some(page) = &self.page {
            remarks.push(format!(
                "To measure the loss, label {} of those in {}, and verify again with --pool-labels.",
                self.to_label.len(),
                terminal::name(page)
            ));
        }
        remarks
    }
}
