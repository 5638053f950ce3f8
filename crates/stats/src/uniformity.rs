//! Whether ranks are uniform, by the binomial distribution of their CDF (Säilynoja, Bürkner and Vehtari, 2022).

use statrs::distribution::{Binomial, DiscreteCDF};

/// `counts` are of equally likely bins. Gives an upper bound on the chance that uniform ranks stray so far at any edge.
pub fn uniformity(counts: &[usize]) -> f64 {
    let (total, mut below, mut least) = (counts.iter().sum::<usize>() as u64, 0, 1.0_f64);
    for (edge, count) in (1..counts.len()).zip(counts) {
        below += *count as u64;
        let law = Binomial::new(edge as f64 / counts.len() as f64, total).expect("an edge is a probability");
        least = least.min(law.cdf(below)).min(below.checked_sub(1).map_or(1.0, |fewer| law.sf(fewer)));
    }
    (2.0 * least * (counts.len() - 1) as f64).min(1.0)
}
