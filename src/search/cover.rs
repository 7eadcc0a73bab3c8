//! Chooses few images that kill much: someone has to look at each of them.

/// An image on offer.
pub struct Offer {
    /// The goals that it meets.
    pub meets: Vec<usize>,
    /// Its class, if it has one. Among near-equals, rarer classes go first.
    pub class: Option<usize>,
    /// Breaks the remaining ties; higher is better.
    pub margin: f32,
}

/// Greedily picks at most `most` offers, the most useful first, until each goal is met `times` over.
/// Meeting a goal for the first time comes before meeting any other again. `clash` rules out pairs.
pub fn cover(
    offers: &[Offer],
    times: usize,
    most: usize,
    clash: impl Fn(usize, usize) -> bool,
) -> Vec<usize> {
    let mut met = vec![
        0;
        offers
            .iter()
            .flat_map(|offer| &offer.meets)
            .max()
            .map_or(0, |goal| goal + 1)
    ];
    let (mut chosen, mut open): (Vec<usize>, Vec<usize>) =
        (Vec::new(), (0..offers.len()).collect());
    for level in 1..=times {
        while chosen.len() < most {
            let worth = |at: usize| {
                let Offer {
                    meets,
                    class,
                    margin,
                } = &offers[at];
                let gain = meets.iter().filter(|&&goal| met[goal] < level).count();
                let spare: f32 = meets
                    .iter()
                    .map(|&goal| 0.5f32.powi(met[goal] as i32 + 2))
                    .sum();
                let peers = chosen
                    .iter()
                    .filter(|&&other| class.is_some() && offers[other].class == *class)
                    .count();
                (gain > 0).then(|| {
                    (
                        at,
                        (gain as f32 + spare) / (1.0 + 0.25 * peers as f32),
                        *margin,
                    )
                })
            };
            let best = open
                .iter()
                .filter_map(|&at| worth(at))
                .max_by(|a, b| a.1.total_cmp(&b.1).then(a.2.total_cmp(&b.2)));
            let Some((best, ..)) = best else { break };
            offers[best].meets.iter().for_each(|&goal| met[goal] += 1);
            open.retain(|&at| at != best && !clash(at, best));
            chosen.push(best);
        }
    }
    chosen
}

/// Greedily, few items that together meet all the goals that any of them `meets`.
pub fn smallest_subset(meets: &[Vec<usize>]) -> Vec<usize> {
    let useful: Vec<usize> = (0..meets.len())
        .filter(|&item| !meets[item].is_empty())
        .collect();
    let offers: Vec<Offer> = useful
        .iter()
        .map(|&item| Offer {
            meets: meets[item].clone(),
            class: None,
            margin: 0.0,
        })
        .collect();
    cover(&offers, 1, usize::MAX, |_, _| false)
        .into_iter()
        .map(|at| useful[at])
        .collect()
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;

    #[test]
    fn every_goal_that_can_be_met_is_and_no_pick_is_idle() {
        let mut random = crate::seeding::generator(0, "cover");
        for _ in 0..100 {
            let offer = |_| Offer {
                meets: (0..30).filter(|_| random.random_bool(0.1)).collect(),
                class: Some(random.random_range(0..3)),
                margin: 1.0,
            };
            let offers: Vec<Offer> = (0..20).map(offer).collect();
            let mut met = std::collections::BTreeSet::<usize>::new();
            for at in cover(&offers, 1, usize::MAX, |_, _| false) {
                assert!(offers[at].meets.iter().any(|goal| !met.contains(goal)));
                met.extend(&offers[at].meets);
            }
            assert!(
                offers
                    .iter()
                    .flat_map(|offer| &offer.meets)
                    .all(|goal| met.contains(goal))
            );
        }
    }

    #[test]
    fn the_widest_margin_wins_a_tie_and_clashes_and_limits_hold() {
        let offers = [0.1, 0.9, 0.5].map(|margin| Offer {
            meets: vec![0],
            class: None,
            margin,
        });
        assert_eq!(cover(&offers, 3, 2, |_, _| false), [1, 2]);
        assert_eq!(cover(&offers, 3, 9, |a, b| a + b == 3), [1, 0]);
    }
}
