//! The engine compares these kernels with burn. Here the portable path, which that comparison does
//! not reach on a CPU with AVX2, is compared with the definition, and so are wide layers.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::*;

/// The same `cases` in every run.
fn config(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// A source of values to fill tensors with. Only the shapes are worth shrinking.
fn any_rng() -> impl Strategy<Value = Pcg64Mcg> {
    any::<u64>().no_shrink().prop_map(Pcg64Mcg::seed_from_u64)
}

fn draw_floats(rng: &mut Pcg64Mcg, count: usize) -> Vec<f32> {
    (0..count).map(|_| rng.random_range(-1.0..1.0)).collect()
}

fn draw_lanes(rng: &mut Pcg64Mcg, count: usize) -> Vec<Lanes> {
    (0..count)
        .map(|_| Lanes(std::array::from_fn(|_| rng.random_range(-1.0..1.0))))
        .collect()
}

#[track_caller]
fn assert_close<T: bytemuck::Pod>(found: &[T], expected: &[T]) {
    assert_eq!(found.len(), expected.len());
    let found: &[f32] = bytemuck::cast_slice(found);
    let expected: &[f32] = bytemuck::cast_slice(expected);
    for (found, expected) in found.iter().zip(expected) {
        assert!((found - expected).abs() < 1e-3, "{found} is not {expected}");
    }
}

proptest! {
    #![proptest_config(config(60))]

    #[test]
    fn winograd_matches_the_plain_product_on_random_shapes(
        input in [16..60usize, 9..16, 9..16],
        filters in 16..60usize,
        pad_before in [0..=2usize, 0..=2],
        pad_after in [0..=2usize, 0..=2],
        relu: bool,
        mut rng in any_rng(),
    ) {
        let window = Window { pad_before, pad_after, ..Window::square(3, 1, 0) };
        check_winograd(input, filters, &window, relu, &mut rng);
    }
}

fn check_winograd(
    input: [usize; 3],
    filters: usize,
    window: &Window,
    relu: bool,
    rng: &mut Pcg64Mcg,
) {
    let fast = Linear::conv(input, filters, 1, window);
    assert!(fast.winograd.is_some());
    let mut plain = Linear::conv(input, filters, 1, window);
    plain.winograd = None;

    let x = draw_lanes(rng, fast.input_size());
    let dy = draw_lanes(rng, fast.output_size());
    let weights = draw_floats(rng, fast.tables.weight_count());
    let bias = draw_floats(rng, filters);
    let [found, expected] = [fast, plain].map(|layer| {
        // Neither starts at zero, since `y` must be overwritten and `dx` added to.
        let mut y = dy.clone();
        let mut dx = x.clone();
        let mut scratch = Vec::new();
        layer.forward(&x, &weights, Some(&bias), relu, &mut y, &mut scratch);
        layer.add_input_gradient(&dy, &weights, &mut dx, &mut scratch);
        [y, dx].concat()
    });
    assert_close(&found, &expected);
}

/// A dense layer, with an input and a gradient by its output.
struct DenseCase {
    rows: usize,
    inputs: usize,
    outputs: usize,
    weights: Vec<f32>,
    x: Vec<Lanes>,
    dy: Vec<Lanes>,
}

/// The output, and the gradients by the input and by the weights.
struct Products {
    y: Vec<Lanes>,
    dx: Vec<Lanes>,
    dw: Vec<f32>,
}

impl DenseCase {
    fn draw(rows: usize, inputs: usize, outputs: usize, rng: &mut Pcg64Mcg) -> Self {
        Self {
            rows,
            inputs,
            outputs,
            weights: draw_floats(rng, inputs * outputs),
            x: draw_lanes(rng, rows * inputs),
            dy: draw_lanes(rng, rows * outputs),
        }
    }

    fn zeros(&self) -> Products {
        Products {
            y: vec![Lanes::ZERO; self.dy.len()],
            dx: vec![Lanes::ZERO; self.x.len()],
            dw: vec![0.0; self.weights.len()],
        }
    }

    fn by_definition(&self) -> Products {
        let mut products = self.zeros();
        for (at, &weight) in self.weights.iter().enumerate() {
            for row in 0..self.rows {
                let input = row * self.inputs + at % self.inputs;
                let output = row * self.outputs + at / self.inputs;
                products.y[output] += self.x[input] * Lanes::splat(weight);
                products.dx[input] += self.dy[output] * Lanes::splat(weight);
                products.dw[at] += (self.dy[output] * self.x[input]).sum();
            }
        }
        products
    }

    fn by_portable_kernels(&self) -> Products {
        let Self { weights, x, dy, .. } = self;
        let mut products = self.zeros();
        let Products { y, dx, dw } = &mut products;
        let tables = &Linear::dense(self.rows, self.inputs, self.outputs).tables;
        let panel = &mut vec![Lanes::ZERO; self.outputs * product::MAX_COLUMNS];
        Forward {
            tables,
            x,
            weights,
            bias: None,
            relu: false,
            y,
        }
        .run::<Lanes>();
        InputGradient {
            tables,
            dy,
            weights,
            dx,
            panel,
        }
        .run::<Lanes>();
        if self.rows == 1 {
            OuterProduct { tables, x, dy, dw }.run::<Lanes>();
        } else {
            WeightGradient { tables, x, dy, dw }.run::<Lanes>();
        }
        products
    }
}

proptest! {
    #![proptest_config(config(200))]

    #[test]
    fn portable_products_match_the_definition_on_random_shapes(
        rows in 1..6usize,
        inputs in 1..700usize,
        outputs in 1..14usize,
        mut rng in any_rng(),
    ) {
        let case = DenseCase::draw(rows, inputs, outputs, &mut rng);
        let found = case.by_portable_kernels();
        let expected = case.by_definition();
        assert_close(&found.y, &expected.y);
        assert_close(&found.dx, &expected.dx);
        assert_close(&found.dw, &expected.dw);
    }
}

fn is_refused(
    taps: [usize; 2],
    positions: [usize; 2],
    filters: usize,
    strides: [usize; 2],
) -> bool {
    std::panic::catch_unwind(|| {
        Tables::new(taps.into_iter(), positions.into_iter(), filters, strides)
    })
    .is_err()
}

#[test]
fn tables_whose_sizes_wrap_around_are_refused() {
    const HALF: usize = usize::MAX / 2 + 1;
    assert!(!is_refused([0, 1], [0, 2], 3, [2, 1]));
    assert!(is_refused([0, HALF], [0, HALF], 3, [2, 1]), "the reach");
    assert!(is_refused([0, 1], [0, 2], 3, [HALF, 1]), "the last output");
    assert!(
        is_refused([0, 1], [0, 2], HALF + 1, [0, 1]),
        "the counts of weights and outputs"
    );
}
