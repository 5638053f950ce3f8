//! Where the chains begin.
//!
//! Each chain climbs from several random points. Of all that get high enough, those furthest apart become the starts,
//! so that a second mode is likely to get a chain.

use rand::RngExt;

use crate::centring::Recentred;
use crate::chain::{Chain, each_chain};
use crate::hamiltonian::Hamiltonian;
use crate::lbfgs::{Lbfgs, Point};
use crate::metric::Metric;
use crate::{Density, Error, Rng, Settings};

const TRIES: usize = 100;
const RADIUS: f64 = 2.0;
/// Far enough below this log density, rounding hides the kinetic energy and a chain cannot move.
const ABYSS: f64 = -1e10;
const CANDIDATES_PER_CHAIN: usize = 3;
const LONGEST_CLIMB: usize = 60;
const MEMORY: usize = 6;
/// A climb ends once this many steps together gain little.
const PATIENCE: usize = 4;

struct Candidate {
    position: Vec<f64>,
    scales: Vec<f64>,
    /// The log density that its climb reached.
    height: f64,
}

/// Gives each chain a position and a first diagonal metric.
pub(crate) fn place<D: Density + Send>(chains: &mut [Chain<D>], settings: &Settings) -> Result<(), Error<D::Error>> {
    let dimension = chains[0].position().len();
    let searches = settings.searches_starts && settings.starts.is_empty() && dimension > 0;
    let random = vec![f64::NAN; dimension];
    let found = each_chain(chains, |index, chain| {
        let given = settings.starts.get(index % settings.starts.len().max(1)).unwrap_or(&random);
        let mut candidates = Vec::new();
        for _ in 0..if searches { CANDIDATES_PER_CHAIN } else { 1 } {
            let Hamiltonian { density, evaluations, .. } = &mut chain.hamiltonian;
            match complete(density, &mut chain.rng, given, evaluations) {
                Ok(point) if searches => candidates.push(climb(chain, point)?),
                Ok(point) => candidates.push(Candidate::at(point)),
                Err(Error::NoStart { .. }) if !candidates.is_empty() => break,
                Err(error) => return Err(error),
            }
        }
        Ok(candidates)
    })?;
    let candidates: Vec<_> = found.into_iter().flatten().collect();
    let starts = if searches { spread_out(&candidates, chains.len()) } else { candidates.iter().collect() };
    for (chain, start) in chains.iter_mut().zip(starts.iter().cycle()) {
        // Without a window to correct it, a guess at the scales may be worse than none.
        if settings.has_windows() {
            chain.hamiltonian.metric = Metric::diagonal(&start.scales).into();
        }
        chain.move_to(&start.position)?;
    }
    Ok(())
}

/// Fills the NaNs of `given` at random: the first finite point above the abyss, or else the highest finite one.
pub(crate) fn complete<D: Density>(
    density: &mut Recentred<D>,
    rng: &mut Rng,
    given: &[f64],
    evaluations: &mut u64,
) -> Result<Point, Error<D::Error>> {
    let tries = if given.iter().any(|value| value.is_nan()) { TRIES } else { 1 };
    let (mut first, mut highest) = (None, None::<Point>);
    for _ in 0..tries {
        let fill = |&value: &f64| if value.is_nan() { rng.random_range(-RADIUS..RADIUS) } else { value };
        let position = density.centring.start(given, given.iter().map(fill).collect());
        first.get_or_insert_with(|| density.centring.written(&position).0.to_vec());
        *evaluations += 1;
        let Some(point) = Point::at(density, position)? else { continue };
        if point.log_density > ABYSS {
            return Ok(point);
        } else if highest.as_ref().is_none_or(|highest| point.log_density > highest.log_density) {
            highest = Some(point);
        }
    }
    highest.ok_or_else(|| Error::NoStart { tries, position: first.unwrap_or_default() })
}

/// Draws lie about half the dimension below the mode. Climbing further is wasted, and may lead into a funnel's neck.
fn climb<D: Density>(chain: &mut Chain<D>, start: Point) -> Result<Candidate, D::Error> {
    let depth = 1.0 + 0.5 * start.position.len() as f64;
    let mut path = vec![Candidate::at(start.clone())];
    let mut lbfgs = Lbfgs::new(start, MEMORY);
    while path.len() <= LONGEST_CLIMB && lbfgs.step(&mut chain.hamiltonian.density)?.is_some() {
        let (position, height) = (lbfgs.current().position.clone(), lbfgs.current().log_density);
        let scales = lbfgs.variances().iter().map(|variance| variance.sqrt()).collect();
        path.push(Candidate { position, scales, height });
        if path.iter().nth_back(PATIENCE).is_some_and(|earlier| height - earlier.height < depth) {
            break;
        }
    }
    chain.hamiltonian.evaluations += lbfgs.evaluations();
    let top = path.pop().expect("a path has a start");
    Ok(match path.into_iter().find(|candidate| candidate.height > top.height - depth) {
        Some(Candidate { position, .. }) => Candidate { position, ..top },
        None => top,
    })
}

/// Up to `count` of the high candidates: the middle one by height, then always the furthest from those chosen.
fn spread_out(candidates: &[Candidate], count: usize) -> Vec<&Candidate> {
    let mut rest: Vec<_> = candidates.iter().collect();
    rest.sort_by(|a, b| b.height.total_cmp(&a.height));
    // A lower mode may be as much wider, so the margin is generous. Warmup weighs the modes properly.
    let floor = rest[0].height - 20.0 - 3.0 * rest[0].position.len() as f64;
    rest.retain(|candidate| candidate.height >= floor);
    let mut distances = vec![f64::INFINITY; rest.len()];
    let mut chosen = vec![rest[rest.len() / 2]];
    while chosen.len() < count.min(rest.len()) {
        let latest = &chosen[chosen.len() - 1].position;
        for (distance, candidate) in distances.iter_mut().zip(&rest) {
            *distance = distance.min(latest.iter().zip(&candidate.position).map(|(a, b)| (a - b).powi(2)).sum());
        }
        chosen.extend(rest.iter().zip(&distances).max_by(|a, b| a.1.total_cmp(b.1)).map(|(candidate, _)| candidate));
    }
    chosen
}

impl Candidate {
    fn at(point: Point) -> Self {
        let scales = point.gradient.iter().map(|slope| slope.abs().clamp(1.0, 1e40).sqrt().recip()).collect();
        Self { position: point.position, scales, height: point.log_density }
    }
}
