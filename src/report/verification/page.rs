//! A verdict as a release record that shows the broken tests. It is one file that loads nothing.

use std::cmp::Reverse;

use askama::Template;

use super::{FailedTest, ModelRecord, TestKind, Verification};
use crate::report::html::{legible_url, thumbnail_url};
use crate::report::markup::{count, filters};
use crate::report::with_label;
use crate::{Error, Result};

/// A ruined model breaks every test, and a page with thousands of pictures would not open.
const MAX_PICTURES: usize = 400;

#[derive(Template)]
#[template(path = "page/verdict.html")]
struct Page<'a> {
    verdict: &'a Verification,
    models: [(&'static str, &'a ModelRecord); 2],
    date: String,
    groups: Vec<Group<'a>>,
}

/// The broken tests of one class, or all those of a regression.
struct Group<'a> {
    title: String,
    cards: Vec<Card<'a>>,
    without_picture: &'a [&'a FailedTest],
}

struct Card<'a> {
    failure: &'a FailedTest,
    url: String,
}

impl Verification {
    /// A web page with the verdict, all that it rests on, and a picture of each broken test. It reads
    /// the images from the set.
    pub fn to_html(&self) -> Result<String> {
        let labels = self.provenance.tests.labels();
        let class_of = |failure: &&FailedTest| labels[failure.test].class();
        let mut failures = self.ranked_failures();
        failures.sort_by_key(class_of);
        let mut by_class = Vec::from_iter(failures.chunk_by(|a, b| class_of(a) == class_of(b)));
        by_class.sort_by_key(|failures| Reverse((originals_among(failures), failures.len())));

        let mut groups = Vec::new();
        let mut pictures_left = MAX_PICTURES;
        for (done, failures) in by_class.iter().enumerate() {
            // Each class gets a fair share, so that a ruined one does not hide the others.
            let share = pictures_left.div_ceil(by_class.len() - done);
            let (shown, without_picture) = failures.split_at(failures.len().min(share));
            pictures_left -= shown.len();
            groups.push(Group {
                title: self.title_of(failures),
                cards: shown
                    .iter()
                    .map(|failure| self.card(failure))
                    .collect::<Result<_>>()?,
                without_picture,
            });
        }
        let date = humantime::format_rfc3339_seconds(self.provenance.time).to_string();
        let page = Page {
            verdict: self,
            models: [
                ("Old model", &self.old_model),
                ("New version", &self.new_model),
            ],
            date: date.replace('T', " ").replace('Z', " UTC"),
            groups,
        };
        Ok(format!("{page}\n"))
    }

    fn title_of(&self, failures: &[&FailedTest]) -> String {
        let originals = originals_among(failures);
        let mut counts = count(originals, "original test");
        if failures.len() > originals {
            counts += &format!(" and {}", count(failures.len() - originals, "new image"));
        }
        match self.provenance.tests.labels()[failures[0].test].class() {
            Some(_) => format!("Class {}: {counts}", self.name_of(&failures[0].label)),
            None => counts,
        }
    }

    fn card<'a>(&self, failure: &'a FailedTest) -> Result<Card<'a>> {
        let tests = &self.provenance.tests;
        let image = tests.image(failure.test)?;
        let url = match &self.provenance.photos {
            Some(photos) => legible_url(&with_label(
                &image,
                &photos.shown[failure.test],
                tests.class_names(),
            )),
            None => thumbnail_url(&image),
        };
        let url = url.map_err(|cause| Error::Internal(format!("cannot draw a test: {cause}")))?;
        Ok(Card { failure, url })
    }
}

fn originals_among(failures: &[&FailedTest]) -> usize {
    failures
        .iter()
        .filter(|failure| failure.kind == TestKind::Original)
        .count()
}
