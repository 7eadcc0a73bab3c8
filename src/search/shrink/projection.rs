//! The recipe that meets some linear conditions at the least cost, by Hildreth's method.

use std::ops::RangeInclusive;

use mutaug_transforms::Recipe;

/// Meeting one condition disturbs the others, so all are visited this many times.
const SWEEPS: usize = 8;
/// No parameter moves further than this share of its bound, since the conditions hold only nearby.
const MAX_MOVE: f32 = 0.5;

/// A quantity that must change by an amount within a range.
pub struct Condition {
    /// By the parameters.
    pub gradient: Vec<f32>,
    pub change: RangeInclusive<f32>,
}

/// The recipe nearest to `start` that meets the `conditions`, whose changes count from `present`.
/// Moving a parameter costs the square of the move times its entry in `costs`.
pub fn nearest(
    start: &Recipe,
    present: &Recipe,
    costs: &[f32],
    conditions: &[Condition],
) -> Recipe {
    let present = Vec::from_iter(present.values());
    let mut unbounded = Vec::from_iter(start.values());
    let limits = Vec::from_iter(
        start
            .values()
            .map(|value| [(value - MAX_MOVE).max(-1.0), (value + MAX_MOVE).min(1.0)]),
    );
    let mut multipliers = vec![0.0; conditions.len()];
    for _ in 0..SWEEPS {
        for (condition, multiplier) in conditions.iter().zip(&mut multipliers) {
            let mut change = 0.0;
            // How the change follows the multiplier, through the parameters that can still move.
            let mut response = 0.0;
            for (at, slope) in condition.gradient.iter().enumerate() {
                let [low, high] = limits[at];
                let value = unbounded[at].clamp(low, high);
                change += slope * (value - present[at]);
                response += f32::from(value == unbounded[at]) * slope * slope / costs[at];
            }
            if !response.is_normal() || !change.is_finite() {
                continue;
            }
            let without_own = change - *multiplier * response;
            let (low, high) = (*condition.change.start(), *condition.change.end());
            let needed = (without_own.max(low).min(high) - without_own) / response;
            for ((value, slope), cost) in unbounded.iter_mut().zip(&condition.gradient).zip(costs) {
                *value += (needed - *multiplier) * slope / cost;
            }
            *multiplier = needed;
        }
    }
    let mut recipe = start.clone();
    for ((value, unbounded), [low, high]) in recipe.values_mut().zip(unbounded).zip(limits) {
        *value = unbounded.clamp(low, high);
    }
    recipe
}

#[cfg(test)]
mod tests {
    use mutaug_transforms::{Bounds, Renderer};

    use super::*;

    /// The first three parameters of the solution, with costs of 1, 4 and infinity.
    fn solve(conditions: &[([f32; 3], RangeInclusive<f32>)]) -> Vec<f32> {
        let zero = Renderer::new(&[0; 4], [2, 2, 1], &Bounds::PHOTOS).identity();
        let mut costs = vec![f32::INFINITY; zero.values().count()];
        costs[..2].copy_from_slice(&[1.0, 4.0]);
        let conditions = conditions.iter().map(|(gradient, change)| Condition {
            gradient: gradient.to_vec(),
            change: change.clone(),
        });
        let recipe = nearest(&zero, &zero, &costs, &Vec::from_iter(conditions));
        let rounded = recipe.values().map(|value| (value * 100.0).round() / 100.0);
        rounded.take(3).collect()
    }

    #[test]
    fn solutions_are_those_of_lagrange_multipliers() {
        let sum_is = |sum| ([1.0; 3], sum..=sum);
        assert_eq!(solve(&[sum_is(0.5)]), [0.4, 0.1, 0.0]);
        // The cheap parameter stops at the longest move.
        assert_eq!(solve(&[sum_is(0.8)]), [0.5, 0.3, 0.0]);
        let second_is_at_least = |least| ([0.0, 1.0, 0.0], least..=f32::INFINITY);
        assert_eq!(
            solve(&[second_is_at_least(0.05), sum_is(0.5)]),
            [0.4, 0.1, 0.0]
        );
        assert_eq!(
            solve(&[second_is_at_least(0.3), sum_is(0.5)]),
            [0.2, 0.3, 0.0]
        );
    }
}
