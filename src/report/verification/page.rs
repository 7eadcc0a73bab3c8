//! A verdict as a page that shows the broken tests. It is one file that loads nothing.

use askama::Template;

use super::{FailedTest, Verification};
use crate::report::html::thumbnail_url;
use crate::report::markup::filters;
use crate::{Error, Result};

/// A ruined model breaks every test, and a page with thousands of pictures would not open.
const MAX_PICTURES: usize = 400;

#[derive(Template)]
#[template(path = "page/verdict.html")]
struct Page<'a> {
    verdict: &'a Verification,
    cards: Vec<Card<'a>>,
    without_picture: Vec<&'a FailedTest>,
}

struct Card<'a> {
    failure: &'a FailedTest,
    url: String,
}

impl Verification {
    /// A web page with the verdict and a picture of each broken test. It reads the images from the
    /// run's set.
    pub fn to_html(&self) -> Result<String> {
        let mut failures = self.ranked_failures();
        let without_picture = failures.split_off(failures.len().min(MAX_PICTURES));
        let mut cards = Vec::new();
        for failure in failures {
            let image = self.provenance.tests.image(failure.test)?;
            let url = thumbnail_url(&image)
                .map_err(|cause| Error::Internal(format!("cannot draw a test: {cause}")))?;
            cards.push(Card { failure, url });
        }
        let page = Page {
            verdict: self,
            cards,
            without_picture,
        };
        Ok(format!("{page}\n"))
    }
}
