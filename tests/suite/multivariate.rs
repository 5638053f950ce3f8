//! Multivariate distributions, regressions, decompositions and transforms against their true values.

use crate::draws::check_draws;
use crate::library::check_table;
use crate::scalars::compare_relatively;
use crate::ways::compare;
use crate::{check_all, try_compile};

pub const VALUES: &str = include_str!("../values/multivariate.tsv");
const DRAWS: &str = include_str!("../values/multivariate_draws.tsv");
const MATRICES: &str = include_str!("../values/matrices.tsv");

#[test]
fn densities_and_slopes_have_relative_accuracy_in_every_way() {
    check_table(VALUES, compare_relatively);
}

#[test]
fn decompositions_and_transforms_are_true_in_every_way() {
    check_table(MATRICES, |outcome, expected, _| compare(outcome, expected, 1e-10, 1e-4));
}

#[test]
fn draws_follow_their_known_laws() {
    check_draws(DRAWS);
}

#[test]
fn an_empty_matrix_has_empty_decompositions() {
    let names = ["qr_R", "qr_thin_Q", "qr_thin_R", "svd_U", "svd_V", "singular_values", "generalized_inverse"];
    check_all(names.iter().flat_map(|name| ["0, 0", "0, 2", "2, 0"].map(|sizes| (name, sizes))), |(name, sizes)| {
        let value = format!("{name}(rep_matrix(1, {sizes}))");
        let text = format!("transformed data {{ if (num_elements({value}) > 0) reject({value}); }}");
        try_compile(&text, "{}").map(drop).map_err(|error| format!("{value}: {error}"))
    });
}
