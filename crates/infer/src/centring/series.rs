//! The linear map between a series and its innovations. Its determinant is 1.

use ppl_math::hierarchy::Link;

#[inline]
pub fn accumulate(links: &[Link], position: &mut [f64]) {
    for row in links.chunk_by(|a, b| a.to == b.to) {
        position[row[0].to] += row.iter().map(|link| link.weight * position[link.from]).sum::<f64>();
    }
}

/// The inverse of [`accumulate`].
pub fn difference(links: &[Link], position: &mut [f64]) {
    links.iter().rev().for_each(|link| position[link.to] -= link.weight * position[link.from]);
}

/// From a gradient in the series to one in its innovations.
#[inline]
pub fn pull_back(links: &[Link], gradient: &mut [f64]) {
    links.iter().rev().for_each(|link| gradient[link.from] += link.weight * gradient[link.to]);
}

/// The inverse of [`pull_back`].
pub fn push_forward(links: &[Link], gradient: &mut [f64]) {
    links.iter().for_each(|link| gradient[link.from] -= link.weight * gradient[link.to]);
}
