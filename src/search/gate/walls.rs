//! The gate's limits as a gradient search needs them: how far off each one is, and in which direction.

use mutaug_transforms::{Signature, Statistics};

use super::{Figures, Gate, NEIGHBOURS};
use crate::search::Seed;

/// On the way from a seed's figure to its limit: where the limit starts to matter, and where a search should stop.
/// It stops short since its steps are linear, and the figures are not.
const NOTICED: f32 = 0.25;
const STOP: f32 = 0.85;

/// One limit that a candidate is nearing or has passed.
pub struct Wall<Slope> {
    /// How much further the figure may rise; negative if it should fall.
    pub room: f32,
    /// The figure's gradient.
    pub slope: Slope,
}

impl Gate {
    /// The walls near the framed `pixels`, with gradients by those. `origin` holds the figures of their `seed`.
    pub fn walls(&self, pixels: &[u8], seed: &Seed, origin: &Figures) -> Vec<Wall<Vec<f32>>> {
        let signature = Signature::new(pixels, self.size);
        let neighbours = self.neighbours(&signature, Some(seed.label), seed.reference);
        let figures = self.figures_among(
            &neighbours,
            Statistics::new(pixels, self.size),
            Some(seed.label),
        );
        let room = |now: f32, origin: f32, limit: f32| {
            let [noticed, stop] = [NOTICED, STOP].map(|share| origin + share * (limit - origin));
            (now > noticed).then_some(stop - now)
        };
        let by_layout = |groups: &[(&[(f32, usize)], f32)]| {
            let terms = groups.iter().flat_map(|&(group, weight)| {
                let references = group.iter().filter_map(|&(_, at)| self.references.get(at));
                references.map(move |reference| (&reference.signature, weight / NEIGHBOURS as f32))
            });
            Signature::distance_gradient(pixels, self.size, terms)
        };

        let (mut walls, mut by_statistic) = (Vec::new(), None);
        for (nth, ((now, origin), limit)) in figures
            .bounded()
            .into_iter()
            .zip(origin.bounded())
            .zip(self.limits)
            .enumerate()
        {
            let Some(room) = room(now, origin, limit) else {
                continue;
            };
            let slope = if nth == 0 {
                by_layout(&[(&neighbours.of_any_class(), 1.0)])
            } else {
                let slopes =
                    by_statistic.get_or_insert_with(|| Statistics::gradients(pixels, self.size));
                slopes[(nth - 1) / 2]
                    .iter()
                    .map(|&slope| if nth % 2 == 1 { slope } else { -slope })
                    .collect()
            };
            walls.push(Wall { room, slope });
        }
        if let Some((now, origin)) = figures.class_ratio.zip(origin.class_ratio)
            && let Some(room) = room(now, origin, self.limits()[1])
        {
            let apart = super::mean_distance(&neighbours.others).max(1e-6);
            let slope = by_layout(&[
                (&neighbours.own, 1.0 / apart),
                (&neighbours.others, -now / apart),
            ]);
            walls.push(Wall { room, slope });
        }
        walls
    }
}
