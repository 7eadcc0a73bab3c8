//! How closely a mutant fails like a really faulty model (Ahmed, Makedonski and Grabowski, 2025).

/// How much the killing probabilities of a mutant and of a real fault overlap, from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Similarity {
    /// The coupling strength: the overlap as a share of the mutant's total.
    pub coupling: f64,
    /// The intersection over the union.
    pub iou: f64,
}

/// For each test, the share of pairs in which the healthy instance is right and the other one is
/// wrong. Instances pair up by index, as far as both lists go.
pub fn killing_probabilities(healthy: &[Vec<bool>], other: &[Vec<bool>]) -> Vec<f64> {
    let tests = healthy.first().map_or(0, Vec::len);
    let pairs = healthy.len().min(other.len());
    let mut probabilities = Vec::with_capacity(tests);
    for test in 0..tests {
        let kills = (0..pairs)
            .filter(|&pair| healthy[pair][test] && !other[pair][test])
            .count();
        probabilities.push(kills as f64 / pairs.max(1) as f64);
    }
    probabilities
}

/// Compares two lists of killing probabilities.
pub fn coupling_and_iou(mutant: &[f64], fault: &[f64]) -> Similarity {
    let intersection = mutant.iter().zip(fault).map(|(a, b)| a.min(*b)).sum();
    let union = mutant.iter().zip(fault).map(|(a, b)| a.max(*b)).sum();
    Similarity {
        coupling: ratio_or_zero(intersection, mutant.iter().sum()),
        iou: ratio_or_zero(intersection, union),
    }
}

fn ratio_or_zero(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two instances, with a `1` for each test that they pass.
    fn answers(instances: [&str; 2]) -> [Vec<bool>; 2] {
        instances.map(|row| row.chars().map(|answer| answer == '1').collect())
    }

    #[track_caller]
    fn assert_similarity(mutant: &[f64], fault: &[f64], coupling: f64, iou: f64) {
        assert_eq!(
            coupling_and_iou(mutant, fault),
            Similarity { coupling, iou }
        );
    }

    #[test]
    fn the_measures_are_as_computed_by_hand() {
        let healthy = answers(["1111", "1110"]);
        let mutant = killing_probabilities(&healthy, &answers(["0011", "0100"]));
        let fault = killing_probabilities(&healthy, &answers(["0111", "1100"]));
        assert_eq!(mutant, [1.0, 0.5, 0.5, 0.0]);
        assert_eq!(fault, [0.5, 0.0, 0.5, 0.0]);

        assert_similarity(&mutant, &fault, 0.5, 0.5);
        assert_similarity(&fault, &mutant, 1.0, 0.5);
        assert_similarity(&[0.0; 4], &[0.0; 4], 0.0, 0.0);
    }
}
