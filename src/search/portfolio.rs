//! Chooses the images for a pre-training mutant.
//!
//! Its kill weighs the loss of accuracy against the spread between instances. Images that the same instances fail
//! add to that spread faster than to the loss, so the best set is not that of the best single images.

use statrs::function::erf::erfc;

use super::hunt::Effort;
use super::{Find, Panel, Search, Strategy, as_tests, near_the_boundary};
use crate::Result;

/// Seeds that are pursued for each image that is wanted.
const SURPLUS: usize = 5;
/// The search has fitted the guides, so a screen says this much more about unseen instances.
const SCREEN_WEIGHT: f32 = 3.0;

/// At most `most` images on which instances of one pre-training mutant tend to fail, the best first. They
/// complement the `earlier` ones.
pub fn against_instances(
    search: &Search,
    name: &str,
    mutant: &Panel,
    earlier: &[Find],
    most: usize,
) -> Result<Vec<Find>> {
    if most == 0 || search.strategy == Strategy::Boundary {
        return near_the_boundary(search, most);
    }
    let pursued = (SURPLUS * most).next_multiple_of(8);
    let finds = search.screened(search.hunt(
        name,
        &mutant.guides,
        Effort { scouted: search.seeds.len(), pursued, class: None },
    )?)?;
    let (healthy, faulty) = (Margins::on(search, search.healthy, &finds)?, Margins::on(search, mutant, &finds)?);
    let gains: Vec<f32> = healthy
        .iter()
        .zip(&faulty)
        .map(|(healthy, faulty)| faulty.failure_chance() - healthy.failure_chance())
        .collect();

    let overlaps = |other: &Margins| healthy.iter().map(|own| own.overlap(other)).collect::<Vec<f32>>();
    let mut spreads = vec![1.0; finds.len()];
    let add = |spreads: &mut [f32], other: &Margins| {
        spreads.iter_mut().zip(overlaps(other)).for_each(|(spread, overlap)| *spread += 2.0 * overlap)
    };
    Margins::on(search, search.healthy, earlier)?.iter().for_each(|other| add(&mut spreads, other));
    let is_new = |at: usize| !earlier.iter().any(|other| search.clash(&finds[at], other));
    let mut open: Vec<usize> = (0..finds.len()).filter(|&at| gains[at] > 0.0 && is_new(at)).collect();
    let mut chosen = Vec::new();
    while chosen.len() < most {
        let Some(&best) = open.iter().max_by(|&&a, &&b| (gains[a] / spreads[a]).total_cmp(&(gains[b] / spreads[b])))
        else {
            break;
        };
        add(&mut spreads, &healthy[best]);
        open.retain(|&at| at != best && !search.clash(&finds[at], &finds[best]));
        chosen.push(finds[best].clone().aimed_at(name));
    }
    Ok(chosen)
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
                    let margin = |member: usize| search.subject.rule.margin(outputs.row(image, member), find.label);
                    all.push(Self::of(&(0..graphs.len()).map(margin).collect::<Vec<_>>(), panel.guides.len()));
                }
            },
        )?;
        Ok(all)
    }

    /// The first `guides` of the margins are theirs, and the rest are the screens'.
    fn of(margins: &[f32], guides: usize) -> Self {
        let weight = |member: usize| if member < guides { 1.0 } else { SCREEN_WEIGHT };
        let total: f32 = (0..margins.len()).map(weight).sum();
        let mean = margins.iter().enumerate().map(|(member, margin)| weight(member) * margin).sum::<f32>() / total;
        let plain_mean = margins.iter().sum::<f32>() / margins.len() as f32;
        let length = margins.iter().map(|margin| (margin - plain_mean).powi(2)).sum::<f32>().sqrt().max(1e-12);
        let pattern = margins.iter().map(|margin| (margin - plain_mean) / length).collect();
        Self { mean, deviation: length / ((margins.len() - 1).max(1) as f32).sqrt(), pattern }
    }

    fn failure_chance(&self) -> f32 {
        0.5 * erfc(f64::from(self.mean / self.deviation) / std::f64::consts::SQRT_2) as f32
    }

    /// Roughly how failures on two images correlate. Rare events do so less than the margins behind them, and the
    /// cube also mutes the chance correlations of a small panel.
    fn overlap(&self, other: &Self) -> f32 {
        self.pattern.iter().zip(&other.pattern).map(|(a, b)| a * b).sum::<f32>().max(0.0).powi(3)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn images_overlap_only_where_the_same_instances_are_weak() {
        let [a, alike, opposite] =
            [[1.0, 2.0, 3.0], [5.0, 7.0, 9.0], [3.0, 2.0, 1.0]].map(|margins| Margins::of(&margins, 3));
        assert!((a.overlap(&alike) - 1.0).abs() < 1e-5 && a.overlap(&opposite) == 0.0);
        // scipy.stats.norm.cdf(-2)
        assert!((a.failure_chance() - 0.022_750).abs() < 1e-5);
    }
}
