use super::*;
use crate::wide::{add_scaled, dot, product, product_transposed};

/// Small whole numbers, whose sums are exact in any order.
fn whole_numbers(rng: &mut Rng, count: usize) -> Vec<f64> {
    (0..count).map(|_| f64::from(rng.random_range(-99..99))).collect()
}

#[test]
fn products_match_their_definitions() {
    at_every_level(|| {
        let mut rng = seeded();
        for (rows, columns) in (0..=40).flat_map(|rows| (0..=20).map(move |columns| (rows, columns))) {
            let [matrix, x, weights] = [rows * columns, columns, rows].map(|count| whole_numbers(&mut rng, count));

            let mut out = vec![NAN; rows];
            product(&matrix, &x, &mut out);
            assert!((0..rows).all(|r| out[r] == (0..columns).map(|c| matrix[c * rows + r] * x[c]).sum()));

            let mut sums = x.clone();
            product_transposed(&matrix, &weights, &mut sums);
            assert!((0..columns).all(|c| sums[c] - x[c] == (0..rows).map(|r| matrix[c * rows + r] * weights[r]).sum()));

            assert_eq!(dot(&out, &weights), (0..rows).map(|r| out[r] * weights[r]).sum());

            let mut scaled = out.clone();
            add_scaled(3.0, &weights, &mut scaled);
            assert!((0..rows).all(|r| scaled[r] == out[r] + 3.0 * weights[r]));
        }
    });
}

#[test]
fn an_infinity_in_overlapping_rows_stays_infinite() {
    at_every_level(|| assert_eq!(dot(&[1.0, 1.0, 1.0, INF, 1.0], &[1.0; 5]), INF));
}
