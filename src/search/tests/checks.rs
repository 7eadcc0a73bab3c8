//! Validity checks from outside.

use super::*;
use crate::validity::NewImage;

struct Check(fn(&NewImage) -> bool);

impl ValidityCheck for Check {
    fn name(&self) -> &str {
        "test"
    }

    fn accepts(&self, image: &NewImage) -> bool {
        self.0(image)
    }
}

fn ink(pixels: &[u8]) -> u32 {
    pixels.iter().map(|&pixel| u32::from(pixel)).sum()
}

/// The results of each kind of search.
fn every_search(fixture: &Fixture) -> [Vec<GeneratedTest>; 4] {
    let search = fixture.search();
    [
        fixture.post_training(&search, &hybrid()),
        fixture.pre_training(&search, &hybrid()),
        boundary_baseline(&search, 2),
        random_baseline(&search, "random", 8),
    ]
    .map(Result::unwrap)
}

fn loses_ink(fixture: &Fixture, test: &GeneratedTest) -> bool {
    ink(&test.image.pixels) < ink(&fixture.seed_of(test).image.pixels)
}

#[test]
fn a_check_applies_to_every_kind_of_search() {
    let keeps_ink = Check(|image| ink(image.pixels()) >= ink(image.seed_pixels()));
    let fixture = Fixture::with_checks(&[Arc::new(keeps_ink)]);
    for tests in every_search(&fixture) {
        assert!(!tests.is_empty());
        assert!(!tests.iter().any(|test| loses_ink(&fixture, test)));
    }
}

#[test]
fn a_check_that_accepts_everything_changes_nothing() {
    let accepts_all = Check(|image| {
        assert_eq!(
            [image.height(), image.width(), image.channels()],
            [28, 28, 1]
        );
        assert_eq!(image.pixels().len(), image.seed_pixels().len());
        assert!(image.class().is_some() && image.target().is_none());
        assert!(image.figures().nearest > 0.0);
        true
    });
    let fixture = Fixture::new();
    let plain = every_search(&fixture).concat();
    let checked = every_search(&Fixture::with_checks(&[Arc::new(accepts_all)])).concat();
    assert_eq!(origins(&plain), origins(&checked));
    // Otherwise the test above would show nothing.
    assert!(plain.iter().any(|test| loses_ink(&fixture, test)));
}
