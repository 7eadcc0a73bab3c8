//! The engine compares these kernels with burn. Here the portable path, which that comparison does
//! not reach on a CPU with AVX2, is compared with the definition, and so are wide layers.

use proptest::prelude::*;
use rand_pcg::Pcg64Mcg;

use super::*;
use crate::testing::{any_rng, assert_close, config, draw_floats, draw_lanes};

proptest! {
    #![proptest_config(config(60))]

    #[test]
    fn winograd_matches_the_plain_product_on_random_shapes(
        input in [16..60usize, 9..16, 9..16],
        filters in 16..60usize,
        pad_before in [0..=2usize, 0..=2],
        pad_after in [0..=2usize, 0..=2],
        relu: bool,
        prepares: bool,
        mut rng in any_rng(),
    ) {
        let window = Window { pad_before, pad_after, ..Window::square(3, 1, 0) };
        let layer = || Linear::conv(input, filters, 1, &window);
        prop_assert!(layer().winograd.is_some());
        check_against_plain_product(layer, relu, prepares, &mut rng);
    }

    #[test]
    fn wide_and_depthwise_layers_match_the_plain_product_on_random_shapes(
        input in [8..80usize, 5..12, 5..12],
        filters in 30..70usize,
        kernel in 1..=5usize,
        stride in 1..=2usize,
        padding in 0..=2usize,
        is_depthwise: bool,
        relu: bool,
        mut rng in any_rng(),
    ) {
        let window = Window::square(kernel, stride, padding);
        let [filters, groups] = if is_depthwise { [input[0]; 2] } else { [filters, 1] };
        let layer = || Linear::conv(input, filters, groups, &window);
        check_against_plain_product(layer, relu, true, &mut rng);
        let layer = || Linear::dense(input[1], input[0] * input[2], filters);
        check_against_plain_product(layer, relu, true, &mut rng);
    }

    #[test]
    fn finishing_in_the_layer_gives_the_bits_of_separate_steps(
        input in [prop_oneof![2..40usize, 520..540usize].boxed(), (3..18usize).boxed()],
        filters in 1..40usize,
        kernel in 1..=3usize,
        is_depthwise: bool,
        steps: [bool; 3],
        mut rng in any_rng(),
    ) {
        let [channels, side] = input;
        let [filters, groups] = if is_depthwise { [channels; 2] } else { [filters, 1] };
        let window = Window::square(kernel, 1, kernel / 2);
        check_finish(&Linear::conv([channels, 4, side], filters, groups, &window), steps, &mut rng);
        check_finish(&Linear::dense(side, channels, filters), steps, &mut rng);
    }
}

fn check_finish(layer: &Linear, [adds, relu, activates]: [bool; 3], rng: &mut Pcg64Mcg) {
    let x = draw_lanes(rng, layer.input_size());
    let addend = draw_lanes(rng, layer.output_size());
    let weights = Weights {
        plain: &draw_floats(rng, layer.groups * layer.tables.weight_count()),
        prepared: None,
    };
    let output = |finish| {
        let mut y = addend.clone();
        layer.forward(&x, weights, None, finish, &mut y, &mut Vec::new());
        y
    };
    let double: Activate = &|values| values.iter_mut().for_each(|value| *value += *value);

    let mut expected = output(Finish::default());
    for (value, &addend) in expected.iter_mut().zip(&addend) {
        if adds {
            *value += addend;
        }
        if relu {
            *value = value.max(Lanes::ZERO);
        }
    }
    if activates {
        double(&mut expected);
    }
    let found = output(Finish {
        addend: adds.then_some(&addend),
        relu,
        activation: activates.then_some(double),
    });
    assert_eq!(found, expected);
}

#[test]
fn a_1x1_convolution_of_a_large_input_is_blocked_and_matches_the_plain_product() {
    let layer = || Linear::conv([24, 40, 40], 16, 1, &Window::square(1, 1, 0));
    assert!(layer().min_forward_filters <= 16);
    check_against_plain_product(layer, true, true, &mut Pcg64Mcg::new(0));
}

fn check_against_plain_product(
    layer: impl Fn() -> Linear,
    relu: bool,
    prepares: bool,
    rng: &mut Pcg64Mcg,
) {
    let fast = layer();
    let plain = Linear {
        winograd: None,
        method: Method::Tiled,
        min_forward_filters: usize::MAX,
        ..layer()
    };

    let x = draw_lanes(rng, fast.input_size());
    let dy = draw_lanes(rng, fast.output_size());
    let weights = draw_floats(rng, fast.groups * fast.tables.weight_count());
    let bias = draw_floats(rng, fast.groups * fast.tables.filters());
    let [found, expected] = [fast, plain].map(|layer| {
        // Neither starts at zero, since `y` must be overwritten and `dx` added to.
        let mut y = dy.clone();
        let mut dx = x.clone();
        let mut scratch = Vec::new();
        let [forward, backward] = [Direction::Forward, Direction::Backward]
            .map(|way| Some(layer.preparation(way)?.apply(&weights)));
        let with = |prepared| Weights {
            plain: &weights,
            prepared,
        };
        let forward = with(forward.as_deref().filter(|_| prepares));
        let backward = with(backward.as_deref().filter(|_| prepares));
        let finish = Finish {
            relu,
            ..Finish::default()
        };
        layer.forward(&x, forward, Some(&bias), finish, &mut y, &mut scratch);
        layer.add_input_gradient(&dy, backward, &mut dx, &mut scratch);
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
