//! NSGA-II's order of a population with two costs.

/// Two costs, both to be minimised.
pub type Costs = [f32; 2];

#[derive(Clone, Copy, Default)]
struct Rank {
    /// Members of front 0 are beaten by no other in both costs, those of front 1 only by front 0,
    /// and so on.
    front: usize,
    /// The negated crowding distance, which is lower where a member is far from its neighbours.
    crowding: f32,
}

/// The population from best to worst: by front, and within a front, the least crowded first.
pub fn sorted<T>(mut population: Vec<T>, costs_of: impl Fn(&T) -> Costs) -> Vec<T> {
    population.sort_by(|a, b| {
        let [a, b] = [a, b].map(&costs_of);
        a[0].total_cmp(&b[0]).then(a[1].total_cmp(&b[1]))
    });
    let costs: Vec<Costs> = population.iter().map(costs_of).collect();
    let mut ranked: Vec<(Rank, T)> = ranks(&costs).into_iter().zip(population).collect();
    ranked.sort_by(|(a, _), (b, _)| {
        a.front
            .cmp(&b.front)
            .then(a.crowding.total_cmp(&b.crowding))
    });
    ranked.into_iter().map(|(_, member)| member).collect()
}

/// The `costs` must be in ascending order.
fn ranks(costs: &[Costs]) -> Vec<Rank> {
    let mut ranks = vec![Rank::default(); costs.len()];
    for (front, members) in fronts(costs).into_iter().enumerate() {
        let costs: Vec<Costs> = members.iter().map(|&member| costs[member]).collect();
        for (nth, member) in members.into_iter().enumerate() {
            ranks[member] = Rank {
                front,
                crowding: crowding(&costs, nth),
            };
        }
    }
    ranks
}

/// The positions in each front. The `costs` must be in ascending order.
fn fronts(costs: &[Costs]) -> Vec<Vec<usize>> {
    let mut fronts: Vec<Vec<usize>> = Vec::new();
    for (member, &own) in costs.iter().enumerate() {
        // In this order, only the last member of a front can dominate a newcomer.
        let home = fronts.iter_mut().find(|front| {
            let last = costs[front[front.len() - 1]];
            let is_dominated = last[1] <= own[1] && last != own;
            !is_dominated
        });
        match home {
            Some(front) => front.push(member),
            None => fronts.push(vec![member]),
        }
    }
    fronts
}

/// The [`Rank::crowding`] of the `nth` member of a `front`. The two ends always come first.
fn crowding(front: &[Costs], nth: usize) -> f32 {
    let last = front.len() - 1;
    if nth == 0 || nth == last {
        return f32::NEG_INFINITY;
    }
    let [first_share, second_share] = [0, 1].map(|cost| {
        let gap = (front[nth + 1][cost] - front[nth - 1][cost]).abs();
        let span = (front[last][cost] - front[0][cost]).abs();
        gap / span.max(f32::MIN_POSITIVE)
    });
    -first_share - second_share
}

#[cfg(test)]
mod tests {
    use super::*;

    const COSTS: [Costs; 6] = [
        [5.0, 5.0],
        [1.0, 9.0],
        [2.0, 4.0],
        [3.0, 3.9],
        [9.0, 0.0],
        [6.0, 6.0],
    ];

    #[test]
    fn a_population_is_sorted_by_front_and_then_by_crowding() {
        let members = (0..COSTS.len()).collect();
        assert_eq!(sorted(members, |&member| COSTS[member]), [1, 4, 3, 2, 0, 5]);
    }

    #[test]
    fn a_member_is_one_front_behind_the_last_that_dominates_it() {
        let ascending = [1, 2, 3, 0, 5, 4].map(|member| COSTS[member]);
        let fronts: Vec<usize> = ranks(&ascending).iter().map(|rank| rank.front).collect();
        assert_eq!(fronts, [0, 0, 0, 1, 2, 0]);
    }
}
