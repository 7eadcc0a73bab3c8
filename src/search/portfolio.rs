//! Chooses the images for pre-training mutants.
//!
//! A kill weighs the loss of accuracy against the spread between instances. Images that the same instances fail
//! add to that spread faster than to the loss, so the best set is not that of the best single images.

use statrs::function::erf::erfc;

use super::hunt::Effort;
use super::{Find, Panel, Search, Strategy, as_tests, near_the_boundary};
use crate::Result;

/// Seeds that are pursued for each image that is wanted.
const SURPLUS: usize = 5;
/// The search has fitted the guides, so a screen says this much more about unseen instances.
const SCREEN_WEIGHT: f32 = 3.0;
/// One panel is too small to tell which images fail together, so up to this many mutants' panels help.
const MOST_POOLED: usize = 12;
/// Failures are rare events, which correlate less than the margins behind them.
const DAMPING: f32 = 0.25;

/// A pre-training mutant, and the number of images that are wanted for it.
pub struct Order<'a> {
    pub name: &'a str,
    pub images: usize,
}

/// Images on which instances of each ordered mutant tend to fail, and which complement the `earlier` ones. The
/// mutants take turns, so that a shorter list still serves them all. `panel` loads the instances of the nth.
pub fn against_instances(
    search: &Search,
    orders: &[Order],
    panel: impl Fn(usize) -> Result<Panel>,
    earlier: &[Find],
) -> Result<Vec<Find>> {
    if search.strategy == Strategy::Boundary {
        return near_the_boundary(search, orders.iter().map(|order| order.images).sum());
    }
    // Each offer is the position of a find, and the failures that it adds.
    let (mut finds, mut offers) = (earlier.to_vec(), vec![Vec::new(); orders.len()]);
    for (nth, order) in orders.iter().enumerate() {
        for (find, gain) in candidates(
            &search.with_time_share(orders.len() - nth),
            order,
            &panel(nth)?,
        )? {
            if gain > 0.0 && !earlier.iter().any(|other| search.clash(&find, other)) {
                offers[nth].push((finds.len(), gain));
                finds.push(find.aimed_at(order.name));
            }
        }
        search.observer.advance(1);
    }

    let mut spread = Spread::new(finds.len());
    spread.observe(Margins::on(search, search.healthy, &finds)?);
    for nth in (0..orders.len()).step_by(orders.len().div_ceil(MOST_POOLED).max(1)) {
        spread.observe(Margins::on(search, &panel(nth)?, &finds)?);
    }
    (0..earlier.len()).for_each(|at| spread.include(at));
    let mut chosen = Vec::new();
    for turn in 0..orders.iter().map(|order| order.images).max().unwrap_or(0) {
        for nth in (0..orders.len()).filter(|&nth| turn < orders[nth].images) {
            let worth = |&(at, gain): &(usize, f32)| gain / spread.added_by(at);
            let Some(&(best, _)) = offers[nth]
                .iter()
                .max_by(|a, b| worth(a).total_cmp(&worth(b)))
            else {
                continue;
            };
            spread.include(best);
            for offers in &mut offers {
                offers.retain(|&(at, _)| at != best && !search.clash(&finds[at], &finds[best]));
            }
            chosen.push(finds[best].clone());
        }
    }
    Ok(chosen)
}

/// What a hunt finds, each with how much likelier the `mutant` is to fail on it than a healthy instance.
fn candidates(search: &Search, order: &Order, mutant: &Panel) -> Result<Vec<(Find, f32)>> {
    if order.images == 0 {
        return Ok(Vec::new());
    }
    let effort = Effort {
        scouted: search.seeds.len(),
        pursued: (SURPLUS * order.images).next_multiple_of(8),
        class: None,
    };
    let finds = search.screened(search.hunt(order.name, &mutant.guides, effort)?)?;
    let (healthy, faulty) = (
        Margins::on(search, search.healthy, &finds)?,
        Margins::on(search, mutant, &finds)?,
    );
    let gains = healthy
        .iter()
        .zip(&faulty)
        .map(|(healthy, faulty)| faulty.failure_chance() - healthy.failure_chance());
    Ok(finds.into_iter().zip(gains).collect())
}

/// What each image would add to the variance of the instances' failure counts.
struct Spread {
    /// Of each image, the patterns of all panels in a row.
    patterns: Vec<Vec<f32>>,
    panels: usize,
    /// The sum of each image's correlations with those that are included.
    correlations: Vec<f32>,
}

impl Spread {
    fn new(images: usize) -> Self {
        Self {
            patterns: vec![Vec::new(); images],
            panels: 0,
            correlations: vec![0.0; images],
        }
    }

    /// Takes in one panel's margins on each image.
    fn observe(&mut self, margins: Vec<Margins>) {
        self.patterns
            .iter_mut()
            .zip(margins)
            .for_each(|(pattern, margins)| pattern.extend(margins.pattern));
        self.panels += 1;
    }

    fn include(&mut self, image: usize) {
        for (sum, pattern) in self.correlations.iter_mut().zip(&self.patterns) {
            *sum += pattern
                .iter()
                .zip(&self.patterns[image])
                .map(|(a, b)| a * b)
                .sum::<f32>()
                / self.panels as f32;
        }
    }

    /// In units of the image's own variance. Opposite patterns make up for like ones, but earn nothing beyond that.
    fn added_by(&self, image: usize) -> f32 {
        1.0 + 2.0 * DAMPING * self.correlations[image].max(0.0)
    }
}

/// A panel's margins on one image, as a normal distribution.
struct Margins {
    mean: f32,
    deviation: f32,
    /// Each instance's distance from the mean, scaled to unit length.
    pattern: Vec<f32>,
}

impl Margins {
    fn on(search: &Search, panel: &Panel, images: &[Find]) -> Result<Vec<Self>> {
        let (graphs, mut all) = ([&panel.guides[..], &panel.screens].concat(), Vec::new());
        if graphs.is_empty() {
            return Ok(images.iter().map(|_| Self::of(&[0.0], 1)).collect());
        }
        search.subject.run(
            &graphs,
            crate::score::Tests::Framed(&as_tests(images)),
            search.observer,
            |first, outputs| {
                for (image, find) in images[first..][..outputs.images()].iter().enumerate() {
                    let margin = |member: usize| {
                        search
                            .subject
                            .rule
                            .margin(outputs.row(image, member), find.label)
                    };
                    all.push(Self::of(
                        &(0..graphs.len()).map(margin).collect::<Vec<_>>(),
                        panel.guides.len(),
                    ));
                }
            },
        )?;
        Ok(all)
    }

    /// The first `guides` of the margins are theirs, and the rest are the screens'.
    fn of(margins: &[f32], guides: usize) -> Self {
        let weight = |member: usize| if member < guides { 1.0 } else { SCREEN_WEIGHT };
        let total: f32 = (0..margins.len()).map(weight).sum();
        let mean = margins
            .iter()
            .enumerate()
            .map(|(member, margin)| weight(member) * margin)
            .sum::<f32>()
            / total;
        let plain_mean = margins.iter().sum::<f32>() / margins.len() as f32;
        let length = margins
            .iter()
            .map(|margin| (margin - plain_mean).powi(2))
            .sum::<f32>()
            .sqrt()
            .max(1e-12);
        let pattern = margins
            .iter()
            .map(|margin| (margin - plain_mean) / length)
            .collect();
        Self {
            mean,
            deviation: length / ((margins.len() - 1).max(1) as f32).sqrt(),
            pattern,
        }
    }

    fn failure_chance(&self) -> f32 {
        0.5 * erfc(f64::from(self.mean / self.deviation) / std::f64::consts::SQRT_2) as f32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_adds_more_spread_where_the_same_instances_are_weak() {
        let margins = [[1.0, 2.0, 3.0], [5.0, 7.0, 9.0], [3.0, 2.0, 1.0]]
            .map(|margins| Margins::of(&margins, 3));
        // scipy.stats.norm.cdf(-2)
        assert!((margins[0].failure_chance() - 0.022_750).abs() < 1e-5);
        let mut spread = Spread::new(3);
        spread.observe(margins.into());
        spread.include(0);
        assert!(spread.added_by(1) > 1.4 && spread.added_by(2) == 1.0);
        spread.include(2);
        assert!((spread.added_by(1) - 1.0).abs() < 1e-5);
    }
}
