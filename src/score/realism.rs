//! How closely a mutant fails like a really faulty model (Ahmed, Makedonski and Grabowski, 2025).

/// For each test, the share of pairs in which the healthy instance is right and the other one is wrong.
/// Instances pair up by index, as far as both lists go.
pub fn killing_probabilities(healthy: &[Vec<bool>], other: &[Vec<bool>]) -> Vec<f64> {
    let pairs = || healthy.iter().zip(other);
    let kills = |test: usize| {
        pairs()
            .filter(|(healthy, other)| healthy[test] && !other[test])
            .count()
    };
    (0..healthy.first().map_or(0, Vec::len))
        .map(|test| kills(test) as f64 / pairs().count().max(1) as f64)
        .collect()
}

/// The coupling strength and the intersection over union of two lists of killing probabilities.
pub fn coupling_and_iou(mutant: &[f64], fault: &[f64]) -> [f64; 2] {
    let sum = |pick: fn(f64, f64) -> f64| {
        mutant
            .iter()
            .zip(fault)
            .map(|(&a, &b)| pick(a, b))
            .sum::<f64>()
    };
    [mutant.iter().sum(), sum(f64::max)].map(|whole: f64| {
        if whole > 0.0 {
            sum(f64::min) / whole
        } else {
            0.0
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_measures_are_as_computed_by_hand() {
        let answers = |rows: [&str; 2]| {
            rows.map(|row| row.chars().map(|answer| answer == '1').collect::<Vec<_>>())
        };
        let healthy = answers(["1111", "1110"]);
        let [mutant, fault] = [["0011", "0100"], ["0111", "1100"]]
            .map(|rows| killing_probabilities(&healthy, &answers(rows)));
        assert_eq!(
            [&mutant[..], &fault],
            [[1.0, 0.5, 0.5, 0.0], [0.5, 0.0, 0.5, 0.0]]
        );
        assert_eq!(
            [
                coupling_and_iou(&mutant, &fault),
                coupling_and_iou(&fault, &mutant)
            ],
            [[0.5, 0.5], [1.0, 0.5]]
        );
        assert_eq!(coupling_and_iou(&[0.0; 4], &[0.0; 4]), [0.0, 0.0]);
    }
}
