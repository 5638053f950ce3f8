use std::collections::HashSet;
use std::f64::consts::LN_2;

use super::*;

#[test]
fn every_primitive_matches_mpmath() {
    let (mut failures, mut seen) = (Vec::new(), HashSet::new());
    for line in include_str!("reference.txt").lines() {
        let (name, numbers) = line.split_once(' ').unwrap();
        let primitive = named(name);
        seen.insert(primitive);
        let numbers: Vec<f64> = numbers.split(' ').map(|number| number.parse().unwrap()).collect();
        let (point, expected) = numbers.split_at(primitive.arity);
        for wanted in 0..1 << primitive.arity {
            let mut results = vec![evaluate(primitive, point, wanted)];
            at_every_level(|| results.extend(evaluate_wide(primitive, &vec![point.to_vec(); 17], wanted)));
            for i in (0..expected.len()).filter(|&i| is_wanted(i, wanted)) {
                if let Some(found) = results.iter().find(|found| !close(found[i], expected[i], 3e-13)) {
                    failures.push(format!("{name}{point:?}, result {i}: {:e}, not {:e}", found[i], expected[i]));
                }
            }
        }
    }
    assert_none(&failures);
    for primitive in PRIMITIVES {
        assert!(seen.contains(primitive), "{} has no stored values", primitive.name);
    }
}

#[test]
fn limits_are_exact() {
    // The value, then as many slopes as are defined.
    let cases: &[(&str, &[f64], &[f64])] = &[
        ("exp", &[-INF], &[0.0, 0.0]),
        ("log", &[0.0], &[-INF, INF]),
        ("log", &[-1.0], &[NAN]),
        ("log1p", &[-1.0], &[-INF]),
        ("log1p", &[-2.0], &[NAN]),
        ("log1p", &[INF], &[INF, 0.0]),
        ("pow", &[0.0, 0.0], &[1.0, 0.0, 0.0]),
        ("pow", &[0.0, 1.0], &[0.0, 1.0, 0.0]),
        ("pow", &[0.0, 2.0], &[0.0, 0.0, 0.0]),
        ("pow", &[0.0, 0.5], &[0.0, INF, 0.0]),
        ("pow", &[-2.0, 3.0], &[-8.0, 12.0]),
        ("pow", &[10.0, 3.0], &[1000.0, 300.0]),
        ("tanh", &[-INF], &[-1.0, 0.0]),
        ("acosh", &[-1e10], &[NAN]),
        ("hypot", &[0.0, 0.0], &[0.0, 0.0, 0.0]),
        ("round", &[-2.5], &[-3.0, 0.0]),
        ("inv_logit", &[INF], &[1.0, 0.0]),
        ("inv_logit", &[0.0], &[0.5, 0.25]),
        ("log_inv_logit", &[-INF], &[-INF, 1.0]),
        ("log_inv_logit", &[INF], &[0.0, 0.0]),
        ("log1m_exp", &[0.0], &[-INF, -INF]),
        ("log1m_exp", &[-INF], &[0.0, 0.0]),
        ("log1m_exp", &[1.0], &[NAN]),
        ("log_sum_exp", &[-INF, -INF], &[-INF, 0.5, 0.5]),
        ("log_sum_exp", &[-INF, 2.0], &[2.0, 0.0, 1.0]),
        ("log_sum_exp", &[INF, INF], &[INF]),
        ("log_sum_exp", &[0.0, 0.0], &[LN_2, 0.5, 0.5]),
        ("lgamma", &[0.0], &[INF]),
        ("lgamma", &[-3.0], &[INF]),
        ("lgamma", &[INF], &[INF, INF]),
        ("digamma", &[-3.0], &[NAN]),
        ("trigamma", &[-3.0], &[INF]),
        ("lbeta", &[0.0, 1.0], &[INF]),
        ("lbeta", &[1.0, 1.0], &[0.0]),
        ("lbeta", &[INF, 1.0], &[-INF]),
        ("log_rising_excess__", &[0.3, 0.0], &[0.0, 0.0]),
        ("log_rising_excess__", &[INF, 3.0], &[0.0, 0.0, 0.0]),
        ("Phi", &[0.0], &[0.5]),
        ("Phi", &[-INF], &[0.0, 0.0]),
        ("Phi", &[INF], &[1.0, 0.0]),
        ("log_Phi__", &[-INF], &[-INF]),
        ("log_Phi__", &[INF], &[0.0, 0.0]),
        ("inv_Phi", &[0.0], &[-INF]),
        ("inv_Phi", &[0.5], &[0.0]),
        ("inv_Phi", &[1.0], &[INF]),
        ("inv_Phi", &[1.5], &[NAN]),
        ("owens_t", &[0.0, INF], &[0.25, 0.0, 0.0]),
        ("owens_t", &[INF, 2.0], &[0.0, 0.0, 0.0]),
        ("log_gamma_p__", &[2.0, 0.0], &[-INF]),
        ("log_gamma_p__", &[2.0, INF], &[0.0, 0.0, 0.0]),
        ("log_gamma_q__", &[1.0, 0.0], &[0.0, 0.0, -1.0]),
        ("log_gamma_q__", &[2.0, -1.0], &[NAN]),
        ("log_inc_beta__", &[2.0, 3.0, 0.0], &[-INF]),
        ("log_inc_beta__", &[2.0, 1.0, 1.0], &[0.0, 0.0, 0.0, 2.0]),
        ("log_inc_beta__", &[2.0, 3.0, 1.5], &[NAN]),
        ("beta_quantile__", &[2.0, 3.0, 1.0], &[1.0]),
        ("quantile_of_log__", &[0.0], &[INF]),
        ("quantile_of_log__", &[-INF], &[-INF]),
        ("log_passage__", &[0.1, 1.0], &[-INF]),
        ("log_passage__", &[1.0, 0.0], &[-INF]),
        ("log_bessel_i__", &[0.0, 0.0], &[0.0]),
        ("log_bessel_i__", &[2.0, 0.0], &[-INF]),
        ("bessel_k__", &[2.0, INF], &[0.0]),
        ("lambert_principal__", &[0.0], &[0.0, 1.0]),
        ("lambert_principal__", &[-0.367_879_441_171_442_33], &[-1.0, INF]),
        ("lambert_lower__", &[0.0], &[-INF]),
        ("defer__", &[1.0, 2.0], &[0.0, 0.0, NAN]),
    ];
    for &(name, point, expected) in cases {
        let wide = evaluate_wide(named(name), &[point.to_vec()], 7).remove(0);
        for found in [evaluate(named(name), point, 7), wide] {
            assert!(found.iter().zip(expected).all(|(&f, &e)| close(f, e, 0.0)), "{name}{point:?} gives {found:?}");
        }
    }
}

#[test]
fn nan_in_gives_nan_out() {
    // IEEE 754 lets these two ignore a NaN.
    for primitive in PRIMITIVES.iter().filter(|primitive| !["pow", "hypot"].contains(&primitive.name)) {
        for point in special_points(primitive.arity) {
            let value = evaluate(primitive, &point, 7)[0];
            assert!(value.is_nan() || !point.iter().any(|x| x.is_nan()), "{}{point:?}", primitive.name);
        }
    }
}

#[test]
fn claims_about_ranges_hold() {
    let (mut rng, mut failures) = (seeded(), Vec::new());
    for primitive in PRIMITIVES {
        let (name, (low, high)) = (primitive.name, primitive.domain);
        let mut points: Vec<Vec<f64>> =
            (0..3000).map(|_| (0..primitive.arity).map(|_| any_real(&mut rng)).collect()).collect();
        points.extend([low, high].map(|end| vec![end; primitive.arity]));
        points.retain(|point| point.iter().all(|x| (low..=high).contains(x)));
        points.sort_by(|a, b| a[0].total_cmp(&b[0]));
        assert!(points.len() > 50, "{name}");

        // The claims are about exact arithmetic, so a value may round on to the excluded end of an interval.
        let rounded = |end: f64, outwards: f64| if end.abs() == f64::MIN_POSITIVE { 0.0 } else { outwards };
        let (least, most) = primitive.image;
        let image = rounded(least, least.next_down())..=rounded(most, most.next_up());
        let mut previous = -INF;
        for point in points {
            let value = evaluate(primitive, &point, 0)[0];
            if !image.contains(&value) || (primitive.increasing && value < previous && !close(value, previous, 1e-15)) {
                failures.push(format!("{name}{point:?} gives {value:e}"));
            }
            previous = value;
        }
    }
    assert_none(&failures);
}

#[test]
fn huge_shapes_approach_the_normal() {
    let (shape, deviation) = (2f64.powi(80), 2f64.powi(40));
    for z in [-5.0, 0.0, 2.0] {
        let normal = evaluate(named("log_Phi__"), &[z], 0)[0];
        assert!(close(evaluate(named("log_gamma_p__"), &[shape, shape + z * deviation], 0)[0], normal, 1e-9));
        let point = [shape / 2.0, shape / 2.0, 0.5 + 0.5 * z / deviation];
        assert!(close(evaluate(named("log_inc_beta__"), &point, 0)[0], normal, 1e-9));
    }
}
