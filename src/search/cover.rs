//! A greedy set cover. It chooses few images that kill much, since someone has to look at each.

use std::ops::RangeInclusive;

/// Each image of a class that is chosen adds this much to the divisor of the next one's worth, so
/// that among near-equals the rarer classes go first.
const CLASS_PENALTY: f32 = 0.25;

/// An image on offer.
#[derive(Debug)]
pub struct Offer {
    /// The goals that it meets.
    pub meets: Vec<usize>,
    pub class: Option<usize>,
    /// Divides its worth.
    pub cost: f32,
    /// Breaks ties; higher is better.
    pub margin: f32,
}

/// Picks offers, the most useful first, until each goal is met `times` over. Meeting a goal for the
/// first time comes before meeting any other again. Then it picks one of each class that has none,
/// and further ones if the `count` asks for more. After each pick, `admissible` gets its position,
/// and says for each offer whether it may be picked next.
pub fn cover(
    offers: &[Offer],
    times: usize,
    count: RangeInclusive<usize>,
    mut admissible: impl FnMut(usize) -> Vec<bool>,
) -> Vec<usize> {
    let last_goal = offers.iter().flat_map(|offer| &offer.meets).max();
    let mut times_met = vec![0; last_goal.map_or(0, |goal| goal + 1)];
    let mut open: Vec<usize> = (0..offers.len()).collect();
    let mut chosen: Vec<usize> = Vec::new();
    let needs = (1..=times).map(Need::Level);
    for need in needs.chain([Need::NewClass, Need::Images(*count.start())]) {
        while chosen.len() < *count.end() {
            let best = open
                .iter()
                .filter_map(|&at| rate(offers, at, &chosen, &times_met, need))
                .max_by(|a, b| {
                    a.worth
                        .total_cmp(&b.worth)
                        .then(a.margin.total_cmp(&b.margin))
                });
            let Some(Rating { offer: best, .. }) = best else {
                break;
            };
            for &goal in &offers[best].meets {
                times_met[goal] += 1;
            }
            chosen.push(best);
            let is_admissible = admissible(best);
            open = (0..offers.len()).filter(|&at| is_admissible[at]).collect();
            open.retain(|at| !chosen.contains(at));
        }
    }
    chosen
}

/// What the next pick is for.
#[derive(Clone, Copy)]
enum Need {
    /// A goal that is met fewer times than this.
    Level(usize),
    NewClass,
    /// This many picks in all.
    Images(usize),
}

struct Rating {
    offer: usize,
    worth: f32,
    margin: f32,
}

/// Rates the offer `at`, if it serves the `need`.
fn rate(
    offers: &[Offer],
    at: usize,
    chosen: &[usize],
    times_met: &[usize],
    need: Need,
) -> Option<Rating> {
    let offer = &offers[at];
    let of_same_class = chosen
        .iter()
        .filter(|&&other| offer.class.is_some() && offers[other].class == offer.class)
        .count();
    let goals = offer.meets.iter();
    let gain = match need {
        Need::Level(level) => goals.filter(|&&goal| times_met[goal] < level).count(),
        Need::NewClass => usize::from(offer.class.is_some() && of_same_class == 0),
        Need::Images(count) => usize::from(chosen.len() < count),
    };
    if gain == 0 {
        return None;
    }
    let bonus: f32 = offer.meets.iter().map(|&goal| bonus(times_met[goal])).sum();
    Some(Rating {
        offer: at,
        worth: (gain as f32 + bonus) / (1.0 + CLASS_PENALTY * of_same_class as f32) / offer.cost,
        margin: offer.margin,
    })
}

/// Meeting a goal also helps at later levels. That is worth a quarter of a gain at first, and half
/// as much for each time that the goal is met already.
fn bonus(times_met: usize) -> f32 {
    0.5f32.powi(times_met as i32 + 2)
}

/// Few items that together meet all the goals that any of them `meets`.
pub fn smallest_subset(meets: &[Vec<usize>]) -> Vec<usize> {
    let useful: Vec<usize> = (0..meets.len())
        .filter(|&item| !meets[item].is_empty())
        .collect();
    let offers: Vec<Offer> = useful
        .iter()
        .map(|&item| Offer {
            meets: meets[item].clone(),
            class: None,
            cost: 1.0,
            margin: 0.0,
        })
        .collect();
    let chosen = cover(&offers, 1, 0..=usize::MAX, |_| vec![true; offers.len()]);
    chosen.into_iter().map(|at| useful[at]).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::collection::{btree_set, vec};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn any_offer() -> impl Strategy<Value = Offer> {
        (btree_set(0..30usize, 0..8), 0..3usize).prop_map(|(meets, class)| Offer {
            meets: meets.into_iter().collect(),
            class: Some(class),
            cost: 1.0,
            margin: 1.0,
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 100,
            rng_seed: RngSeed::Fixed(0),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn every_goal_and_class_is_served_and_no_pick_is_idle(offers in vec(any_offer(), 0..=30)) {
            let mut met = BTreeSet::<usize>::new();
            let mut classes = BTreeSet::new();
            for at in cover(&offers, 1, 0..=usize::MAX, |_| vec![true; offers.len()]) {
                let is_new_class = classes.insert(offers[at].class);
                prop_assert!(is_new_class || offers[at].meets.iter().any(|goal| !met.contains(goal)));
                met.extend(&offers[at].meets);
            }
            for goal in offers.iter().flat_map(|offer| &offer.meets) {
                prop_assert!(met.contains(goal));
            }
            prop_assert!(offers.iter().all(|offer| classes.contains(&offer.class)));
        }
    }

    #[test]
    fn an_offer_that_costs_twice_as_much_must_meet_over_twice_as_many_goals() {
        let first_pick = |goals: usize| {
            let offers = [(2, 1.0), (goals, 2.0)].map(|(goals, cost)| Offer {
                meets: (0..goals).collect(),
                class: None,
                cost,
                margin: 1.0,
            });
            cover(&offers, 1, 0..=1, |_| vec![true; 2])
        };
        assert_eq!([first_pick(3), first_pick(5)], [[0], [1]]);
    }

    #[test]
    fn the_widest_margin_wins_a_tie_and_conflicts_and_limits_hold() {
        let offers = [0.1, 0.9, 0.5].map(|margin| Offer {
            meets: vec![0],
            class: None,
            cost: 1.0,
            margin,
        });
        assert_eq!(cover(&offers, 3, 0..=2, |_| vec![true; 3]), [1, 2]);
        assert_eq!(
            cover(&offers, 3, 0..=9, |_| vec![true, true, false]),
            [1, 0]
        );
    }
}
