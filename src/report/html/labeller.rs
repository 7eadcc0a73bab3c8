//! Real images with a choice of labels, which a person saves as a table.

use askama::Template;
use mutaug_datasets::{Image, Label};
use sha2::{Digest, Sha256};

use super::pictures::{ImageResult, legible_url};
use crate::report::Shown;
use crate::report::markup::filters;

/// Up to this many, every class has a button and a digit. More are typed.
const MAX_CLASSES_OFFERED: usize = 10;
/// A person labels these in about ten minutes. The next ones follow after that review.
const MAX_CHECKS_ASKED: usize = 100;

#[derive(Template)]
#[template(path = "page/labeller.html")]
pub struct Labeller<'a> {
    class_names: &'a [String],
    pub cards: Vec<Card>,
    /// Names and labels that the saved table repeats.
    kept: Vec<[String; 2]>,
}

pub struct Card {
    name: String,
    url: String,
    /// In the order of the classes, which hides who gave which.
    choices: Vec<String>,
    takes_text: bool,
    /// The model's answer, where that may be known.
    suggestion: Option<String>,
}

impl<'a> Labeller<'a> {
    pub fn new(class_names: &'a [String]) -> Self {
        Self {
            class_names,
            cards: Vec::new(),
            kept: Vec::new(),
        }
    }

    /// For the first of a run's checks that have no label.
    pub(super) fn of_checks(shown: &'a Shown) -> ImageResult<Self> {
        let mut labeller = Self::new(&shown.class_names);
        let open = shown.checks.iter();
        for (report, test) in open
            .filter(|(own, _)| own.label_is_guessed)
            .take(MAX_CHECKS_ASKED)
        {
            let name = report.seed_name.clone().unwrap_or_default();
            let card = labeller.card(name, &test.image, std::slice::from_ref(&test.label))?;
            labeller.cards.push(Card {
                suggestion: Some(labeller.in_words(&test.label)),
                ..card
            });
        }
        Ok(labeller)
    }

    /// The models' `answers` are among its choices.
    pub fn card(&self, name: String, image: &Image, answers: &[Label]) -> ImageResult<Card> {
        let classes = self.class_names.len();
        let takes_text = classes > MAX_CLASSES_OFFERED || answers[0].class().is_none();
        let mut choices = match takes_text {
            true => answers.to_vec(),
            false => (0..classes).map(Label::Class).collect(),
        };
        choices.sort_by(|a, b| a.classes().cmp(b.classes()));
        Ok(Card {
            name,
            url: legible_url(image)?,
            choices: choices.iter().map(|label| self.in_words(label)).collect(),
            takes_text,
            suggestion: None,
        })
    }

    pub fn keep(&mut self, name: String, label: &Label) {
        self.kept.push([name, self.in_words(label)]);
    }

    /// As a list of images would spell it.
    fn in_words(&self, label: &Label) -> String {
        let name = |&class: &usize| self.class_names.get(class).cloned();
        Vec::from_iter(label.classes().iter().filter_map(name)).join("; ")
    }
}

impl Card {
    /// The browser stores its label under this, so the label stays with the picture.
    fn key(&self) -> String {
        format!("{:.16x}", Sha256::digest(&self.url))
    }
}
