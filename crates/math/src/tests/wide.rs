use super::*;

#[test]
fn vectors_match_scalars() {
    let mut failures = Vec::new();
    at_every_level(|| {
        let mut rng = seeded();
        for primitive in PRIMITIVES.iter().filter(|primitive| primitive.is_simd) {
            let mut tiles = vec![special_points(primitive.arity)];
            for length in (0..=20).chain([37, 256, 1000]) {
                tiles.push((0..length).map(|_| (0..primitive.arity).map(|_| any_real(&mut rng)).collect()).collect());
            }
            // Alone, a special point gets no help from the fallback for its neighbours.
            tiles.extend(special_points(primitive.arity).into_iter().map(|point| vec![point]));
            for (points, wanted) in tiles.iter().flat_map(|tile| [0, 1, 2, 3].map(|wanted| (tile, wanted))) {
                for (point, found) in points.iter().zip(evaluate_wide(primitive, points, wanted)) {
                    let expected = evaluate(primitive, point, wanted);
                    // These have roots that are not factored out.
                    let floor =
                        if ["lbeta", "log_rising_excess__", "log_sum_exp", "log_passage__"].contains(&primitive.name) {
                            1e-14
                        } else {
                            0.0
                        };
                    let agrees =
                        |i: usize| close(found[i], expected[i], 1e-13) || (found[i] - expected[i]).abs() < floor;
                    if !(0..found.len()).all(|i| !is_wanted(i, wanted) || agrees(i)) {
                        failures.push(format!("{}{point:?}: {found:?}, not {expected:?}", primitive.name));
                    }
                }
            }
        }
    });
    assert_none(&failures);
}

#[test]
fn odd_functions_keep_the_sign_of_zero() {
    at_every_level(|| {
        for name in ["expm1", "log1p", "tanh"] {
            let found = evaluate_wide(named(name), &[vec![0.0], vec![-0.0]], 0);
            assert_eq!([found[0][0], found[1][0]].map(f64::to_bits), [0.0, -0.0].map(f64::to_bits), "{name}");
        }
    });
}

#[test]
fn sums_match_scalars() {
    at_every_level(|| {
        let mut rng = seeded();
        for (primitive, sum) in PRIMITIVES.iter().filter_map(|primitive| Some((primitive, primitive.wide_sum?))) {
            let mut columns: Vec<Vec<f64>> = SPECIAL.iter().map(|&x| vec![0.3, 2.5, x, 7.0, 0.1]).collect();
            for length in (0..=20).chain([256, 4321]) {
                for range in [1e-9..2e-9, 0.1..1.4, 1.4..1.41, -30.0..30.0, 50.0..600.0, 1e300..1e301] {
                    columns.push((0..length).map(|_| rng.random_range(range.clone())).collect());
                }
            }
            for column in columns {
                let mut slopes = vec![-7.0; column.len()];
                let total = sum(&column, &mut slopes);
                assert!(close(sum(&column, &mut []), total, 0.0));
                let rows: Vec<_> = column.iter().map(|&x| evaluate(primitive, &[x], 1)).collect();
                assert!(close(total, rows.iter().map(|row| row[0]).sum(), 1e-13), "{}{column:?}", primitive.name);
                assert!(slopes.iter().zip(&rows).all(|(&slope, row)| close(slope, row[1], 1e-14)));
            }
        }
    });
}
