//! Where sampling went wrong: the values at which divergences gather, and chains that sit in different modes.

use crate::summary::quantile;

/// The marked draws lie far out in one tail of a column.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gathering {
    /// The median of the marked draws.
    pub value: f64,
    /// The share of all draws below `value`.
    pub share_below: f64,
    /// The negated log of a bound on the chance that random draws lie so far out.
    pub surprise: f64,
}

/// `marked` holds places in `draws`. `None` if their median is within the central 60%.
pub fn gathering(draws: &[f64], marked: &[usize]) -> Option<Gathering> {
    let value = *sorted(marked.iter().map(|&place| draws[place])).get(marked.len() / 2)?;
    let halves: usize = draws.iter().map(|&draw| usize::from(draw < value) + usize::from(draw <= value)).sum();
    let share_below = halves as f64 / (2 * draws.len()) as f64;
    // Chernoff's bound for half of the marked draws falling beyond that quantile.
    let surprise = -0.5 * marked.len() as f64 * (4.0 * share_below * (1.0 - share_below)).ln();
    (value.is_finite() && !(0.2..0.8).contains(&share_below)).then_some(Gathering { value, share_below, surprise })
}

/// Chains that share a stretch of values.
#[derive(Clone, Debug, PartialEq)]
pub struct Mode {
    /// From 0.
    pub chains: Vec<usize>,
    /// The median of one of them.
    pub centre: f64,
}

/// Groups the chains, each `length` of `draws`, by whether their central 96% overlap.
/// `None` if there is one group, or if a chain drifts, so that it is slow and not settled in a mode.
pub fn modes(draws: &[f64], length: usize) -> Option<Vec<Mode>> {
    if length < 20 {
        return None;
    }
    let mut ranges = Vec::new();
    for (index, chain) in draws.chunks_exact(length).enumerate() {
        let [early, late] = [&chain[..length / 2], &chain[length / 2..]].map(|half| sorted(half.iter().copied()));
        let holds = |half, other| (quantile(half, 0.1)..=quantile(half, 0.9)).contains(&quantile(other, 0.5));
        if !(holds(&early, &late) && holds(&late, &early)) {
            return None;
        }
        let all = sorted(chain.iter().copied());
        ranges.push((index, [0.02, 0.5, 0.98].map(|probability| quantile(&all, probability))));
    }
    ranges.sort_by(|a, b| a.1[0].total_cmp(&b.1[0]));
    let (mut modes, mut reach) = (Vec::<Mode>::new(), f64::NEG_INFINITY);
    for (chain, [low, centre, high]) in ranges {
        match modes.last_mut().filter(|_| low <= reach) {
            Some(mode) => mode.chains.push(chain),
            None => modes.push(Mode { chains: vec![chain], centre }),
        }
        reach = reach.max(high);
    }
    modes.iter_mut().for_each(|mode| mode.chains.sort_unstable());
    (modes.len() > 1).then_some(modes)
}

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_unstable_by(f64::total_cmp);
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_gather_only_in_a_tail() {
        let draws: Vec<f64> = (0..100).map(f64::from).collect();
        let found = gathering(&draws, &[1, 4, 90]).unwrap();
        assert_eq!((found.value, found.share_below), (4.0, 0.045));
        assert_eq!([gathering(&draws, &[1, 50, 90]), gathering(&draws, &[]), gathering(&[1.0; 9], &[2])], [None; 3]);
    }

    #[test]
    fn separate_chains_are_modes_unless_they_drift() {
        let chains = |centres: [f64; 3], drift: f64| -> Vec<f64> {
            centres
                .iter()
                .flat_map(|centre| (0..100).map(move |i| centre + f64::from(i).sin() + drift * f64::from(i)))
                .collect()
        };
        let groups: Vec<_> =
            modes(&chains([9.0, 0.0, 9.5], 0.0), 100).unwrap().into_iter().map(|mode| mode.chains).collect();
        assert_eq!(groups, [vec![1], vec![0, 2]]);
        assert_eq!(modes(&chains([0.0, 1.0, 2.0], 0.0), 100), None);
        assert_eq!(modes(&chains([0.0, 100.0, 200.0], 0.1), 100), None);
    }
}
