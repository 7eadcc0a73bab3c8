//! The engine compares these kernels with burn. Here the portable path, which that comparison does
//! not reach on a CPU with AVX2, is held against the definition, and so are wide layers.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::*;

fn draw(rng: &mut Pcg64Mcg, count: usize) -> Vec<Lanes> {
    (0..count)
        .map(|_| Lanes(std::array::from_fn(|_| rng.random_range(-1.0..1.0))))
        .collect()
}

fn close(a: &[f32], b: &[f32]) -> bool {
    a.iter().zip(b).all(|(a, b)| (a - b).abs() < 1e-3)
}

#[test]
fn winograd_matches_the_plain_product_on_random_shapes() {
    let mut rng = Pcg64Mcg::seed_from_u64(2);
    for _ in 0..60 {
        let [channels, filters] = [0; 2].map(|_| rng.random_range(16..60));
        let [height, width] = [0; 2].map(|_| rng.random_range(9..16));
        let [pad_before, pad_after] = [0; 2].map(|_| [0; 2].map(|_| rng.random_range(0..=2)));
        let window = Window {
            pad_before,
            pad_after,
            ..Window::square(3, 1, 0)
        };
        let layer = || Linear::conv([channels, height, width], filters, 1, &window);
        let (fast, plain, relu) = (
            layer(),
            Linear {
                winograd: None,
                ..layer()
            },
            rng.random(),
        );
        assert!(fast.winograd.is_some());
        let [x, dy, numbers] = [
            fast.input_size(),
            fast.output_size(),
            2 * channels * filters,
        ]
        .map(|count| draw(&mut rng, count));
        let (weights, bias) = bytemuck::cast_slice(&numbers).split_at(9 * channels * filters);
        let [ours, theirs] = [fast, plain].map(|layer| {
            let (mut y, mut dx, scratch) = (dy.clone(), x.clone(), &mut Vec::new());
            layer.forward(&x, weights, Some(bias), relu, &mut y, scratch);
            layer.add_input_gradient(&dy, weights, &mut dx, scratch);
            [y, dx].concat()
        });
        assert!(
            close(bytemuck::cast_slice(&ours), bytemuck::cast_slice(&theirs)),
            "{window:?}"
        );
    }
}

#[test]
fn portable_products_match_the_definition_on_random_shapes() {
    let mut rng = Pcg64Mcg::seed_from_u64(1);
    for _ in 0..200 {
        let (rows, inputs, outputs) = (
            rng.random_range(1..6),
            rng.random_range(1..700),
            rng.random_range(1..14),
        );
        let mut draw = |count| draw(&mut rng, count);
        let (x, dy) = (draw(rows * inputs), draw(rows * outputs));
        let weights: Vec<f32> = draw(inputs * outputs)
            .iter()
            .map(|lanes| lanes.0[0])
            .collect();
        let (mut y, mut dx, mut dw) = (
            vec![Lanes::ZERO; dy.len()],
            vec![Lanes::ZERO; x.len()],
            vec![0.0; weights.len()],
        );
        let (mut true_y, mut true_dx, mut true_dw) = (y.clone(), dx.clone(), dw.clone());
        for (at, &weight) in weights.iter().enumerate() {
            for row in 0..rows {
                let (input, output) = (row * inputs + at % inputs, row * outputs + at / inputs);
                true_y[output] += x[input] * Lanes::splat(weight);
                true_dx[input] += dy[output] * Lanes::splat(weight);
                true_dw[at] += (dy[output] * x[input]).sum();
            }
        }

        let tables = &Linear::dense(rows, inputs, outputs).tables;
        Forward {
            tables,
            x: &x,
            weights: &weights,
            bias: None,
            relu: false,
            y: &mut y,
        }
        .run::<Lanes>();
        let panel = &mut vec![Lanes::ZERO; outputs * product::MOST_COLUMNS];
        InputGradient {
            tables,
            dy: &dy,
            weights: &weights,
            dx: &mut dx,
            panel,
        }
        .run::<Lanes>();
        if rows == 1 {
            OuterProduct {
                tables,
                x: &x,
                dy: &dy,
                dw: &mut dw,
            }
            .run::<Lanes>();
        } else {
            WeightGradient {
                tables,
                x: &x,
                dy: &dy,
                dw: &mut dw,
            }
            .run::<Lanes>();
        }

        assert!(close(
            bytemuck::cast_slice(&y),
            bytemuck::cast_slice(&true_y)
        ));
        assert!(close(
            bytemuck::cast_slice(&dx),
            bytemuck::cast_slice(&true_dx)
        ));
        assert!(close(&dw, &true_dw));
    }
}

#[test]
fn tables_whose_sizes_wrap_around_are_refused() {
    const HALF: usize = usize::MAX / 2 + 1;
    let is_refused =
        |taps: [usize; 2], positions: [usize; 2], filters: usize, strides: [usize; 2]| {
            std::panic::catch_unwind(|| {
                Tables::new(taps.into_iter(), positions.into_iter(), filters, strides)
            })
            .is_err()
        };
    assert!(!is_refused([0, 1], [0, 2], 3, [2, 1]));
    assert!(is_refused([0, HALF], [0, HALF], 3, [2, 1]), "the reach");
    assert!(is_refused([0, 1], [0, 2], 3, [HALF, 1]), "the last output");
    assert!(
        is_refused([0, 1], [0, 2], HALF + 1, [0, 1]),
        "the counts of weights and outputs"
    );
}
