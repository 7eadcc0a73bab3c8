//! A loss that is measured on the images on which two models disagree, since the others cancel out.
//! It assumes nothing about the models.

use super::count::Flips;
use super::drop::EstimatedDrop;
use super::stakes::INTERVAL_ERRORS;

/// With fewer labels, the interval would not hold.
const MIN_LABELLED: usize = 20;

#[derive(Clone, Copy, Debug)]
pub struct Disagreements {
    /// The real images that both models have read.
    pub images: usize,
    pub count: usize,
    /// The size of the random sample of them that has labels.
    pub labelled: usize,
    /// In that sample.
    pub flips: Flips,
}

impl Disagreements {
    pub fn loss(self) -> Option<EstimatedDrop> {
        if self.labelled < self.count.min(MIN_LABELLED) {
            return None;
        }
        let [images, count] = [self.images, self.count].map(|own| own as f64);
        let labelled = self.labelled.max(1) as f64;
        let [broken, fixed] = [self.flips.broken, self.flips.fixed].map(|own| own as f64);
        let (share, mean) = (count / images, (broken - fixed) / labelled);
        // Even a sample with no flip leaves room for one.
        let mean_square = (broken + fixed + 1.0) / labelled;
        let value = share * mean;
        let unlabelled = 1.0 - self.labelled as f64 / count.max(1.0);
        let of_sample = share.powi(2) * (mean_square - mean.powi(2)) / labelled * unlabelled;
        let of_pool = (count.max(1.0) / images * mean_square - value.powi(2)) / images;
        let range = INTERVAL_ERRORS * (of_sample + of_pool).sqrt();
        Some(EstimatedDrop {
            value,
            low: (value - range).max(-1.0),
            high: (value + range).min(1.0),
        })
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::seeding::generator;

    #[test]
    fn nine_in_ten_intervals_hold_the_true_loss() {
        let mut random = generator(0, "disagreements");
        // Of real data, 9% is broken, 6% is fixed, and on 3% both are wrong in different ways.
        for labels in [40, 100, 1000] {
            let holds = (0..1000).filter(|_| {
                let draws = (0..1000).map(|_| random.random_range(0..100));
                let all = Vec::from_iter(draws.filter(|&draw| draw < 18));
                let sample = &all[..all.len().min(labels)];
                let among = |range: std::ops::Range<i32>| {
                    sample.iter().filter(|own| range.contains(own)).count()
                };
                let (broken, fixed) = (among(0..9), among(9..15));
                let seen = Disagreements {
                    images: 1000,
                    count: all.len(),
                    labelled: sample.len(),
                    flips: Flips { broken, fixed },
                };
                let loss = seen.loss().unwrap();
                (loss.low..loss.high).contains(&0.03)
            });
            assert!((870..935).contains(&holds.count()), "{labels} labels");
        }
    }

    #[test]
    fn a_few_labels_say_nothing_and_no_disagreement_needs_none() {
        let seen = |count, labelled| Disagreements {
            images: 1000,
            count,
            labelled,
            flips: Flips::default(),
        };
        assert_eq!(seen(200, 19).loss(), None);
        assert!(seen(0, 0).loss().unwrap().high < 0.002);
    }
}
