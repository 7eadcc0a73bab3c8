use proptest::prelude::*;

use super::*;
use crate::testing::{any_rng, assert_close, config, draw_floats, draw_lanes};

/// The product of `a` and `b`, and its gradients by them.
fn by_definition(a: &[Lanes], b: &[Lanes], dy: &[Lanes], shape: ProductShape) -> Vec<Lanes> {
    let mut y = vec![Lanes::ZERO; dy.len()];
    let mut da = vec![Lanes::ZERO; a.len()];
    let mut db = vec![Lanes::ZERO; b.len()];
    for left in 0..a.len() {
        let row = left / shape.depth;
        let right_row = row / shape.rows * shape.depth + left % shape.depth;
        for column in 0..shape.columns {
            let right = right_row * shape.columns + column;
            let output = row * shape.columns + column;
            y[output] += a[left] * b[right];
            da[left] += dy[output] * b[right];
            db[right] += dy[output] * a[left];
        }
    }
    [y, da, db].concat()
}

proptest! {
    #![proptest_config(config(60))]

    #[test]
    fn products_and_their_gradients_match_the_definition(
        rows in 1..20usize,
        depth in prop_oneof![1..20usize, 500..1100usize],
        columns in 1..70usize,
        mut rng in any_rng(),
    ) {
        const MATRICES: usize = 2;
        let shape = ProductShape { rows, depth, columns };
        let a = draw_lanes(&mut rng, MATRICES * rows * depth);
        let b = draw_lanes(&mut rng, MATRICES * depth * columns);
        let dy = draw_lanes(&mut rng, MATRICES * rows * columns);
        let mut y = dy.clone();
        let mut da = vec![Lanes::ZERO; a.len()];
        let mut db = vec![Lanes::ZERO; b.len()];
        let scratch = &mut Vec::new();
        mat_mul(&a, &b, shape, &mut y, scratch);
        add_left_gradient(&b, &dy, shape, &mut da, scratch);
        add_right_gradient(&a, &dy, shape, &mut db, scratch);
        assert_close(&[y, da, db].concat(), &by_definition(&a, &b, &dy, shape));
    }

    #[test]
    fn every_register_width_and_way_of_storing_gives_the_same_product(
        rows in 1..20usize,
        depth in 1..40usize,
        columns in 1..20usize,
        adds: bool,
        mut rng in any_rng(),
    ) {
        let left = draw_floats(&mut rng, rows * depth);
        let panels = draw_lanes(&mut rng, panels_size(depth, columns));
        let start = draw_lanes(&mut rng, rows * columns);
        let addend = draw_lanes(&mut rng, rows * columns);
        let finish = Finish { addend: Some(&addend), relu: true, activation: None };
        let table = Vec::from_iter(0..columns);
        let stored_at = |offsets, run: fn(PanelProduct<f32>)| {
            let mut output = start.clone();
            run(PanelProduct {
                shape: ProductShape { rows, depth, columns },
                left: &left,
                left_steps: [depth, 1],
                panels: &panels,
                output: &mut output,
                output_layout: Layout { rows: Offsets::Step(columns), columns: offsets },
                first_column: 0,
                store: if adds { Store::Add } else { Store::Continue { finish } },
            });
            output
        };
        let by = |run| stored_at(Offsets::Step(1), run);
        let widest = by(|product| product.dispatch());
        prop_assert_eq!(&stored_at(Offsets::Table(&table), |product| product.dispatch()), &widest);
        assert_close(&by(|product| product.run::<Lanes, 4>()), &widest);
        #[cfg(target_arch = "x86_64")]
        if crate::simd::avx2::available() {
            prop_assert_eq!(by(|product| product.run::<crate::simd::avx2::Avx2, 6>()), widest);
        }
    }
}
