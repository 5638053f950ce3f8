//! Multi-path Pathfinder (Zhang, Carpenter, Gelman and Vehtari, 2022): each L-BFGS step suggests a Gaussian, and each
//! path keeps the one with the best ELBO.

use faer::{Col, Mat, Side};

use super::Settings;
use super::gaussian::{Gaussian, Root, column, standard_normals, values};
use super::paths::{Climb, from_each_start};
use super::refine::Refined;
use super::variational::Fit;
use super::workers::{Workers, height};
use crate::lbfgs::Lbfgs;
use crate::{Density, Error};

const ELBO_DRAWS: usize = 25;
const CLIMB: Climb = Climb { held: &[], scales: &[], most_steps: 1000, least_gain: 1e-6 };

pub fn fit<D: Density + Send>(workers: &mut Workers<D>, settings: &Settings) -> Result<Vec<Fit>, Error<D::Error>> {
    let settings = Settings { paths: settings.paths.or(Some(4)), ..settings.clone() };
    let paths = from_each_start(workers, &settings, |start, worker, rng| {
        let mut best: Option<Refined> = None;
        let summit = CLIMB.run(start, worker, |lbfgs, worker| {
            let Some(gaussian) = suggestion(lbfgs) else { return Ok(()) };
            let whitened = standard_normals(gaussian.mean.nrows(), ELBO_DRAWS, rng);
            let (positions, mut elbo) = (gaussian.positions(whitened.as_ref()), 0.0);
            for (position, own) in positions.col_iter().zip(gaussian.log_densities(whitened.as_ref())) {
                elbo += (height(worker, values(position))? - own) / ELBO_DRAWS as f64;
            }
            if elbo > best.as_ref().map_or(f64::NEG_INFINITY, |best| best.elbo) {
                best = Some(Refined { gaussian, elbo, noise: f64::NAN, is_settled: true });
            }
            Ok(())
        })?;
        Ok(best.ok_or(summit.position))
    })?;
    let mut centring = workers.centring();
    match &paths[0] {
        Err(position) if paths.iter().all(Result::is_err) => {
            Err(Error::Cornered { position: centring.written(position).0.to_vec() })
        }
        _ => Ok(paths.into_iter().flatten().map(|refined| Fit { centring: centring.clone(), refined }).collect()),
    }
}

/// Its covariance is the estimated inverse Hessian, and its mean is a Newton step away.
fn suggestion(lbfgs: &Lbfgs) -> Option<Gaussian> {
    let scales: Col<f64> = lbfgs.variances().iter().map(|variance| variance.sqrt()).collect();
    let pairs = Vec::from_iter(lbfgs.pairs());
    // With the scales taken out, the estimate is the identity outside the span of the steps and their falls.
    let span = Mat::from_fn(scales.nrows(), 2 * pairs.len(), |i, j| {
        let (step, fall) = pairs[j / 2];
        if j % 2 == 0 { step[i] / scales[i] } else { fall[i] * scales[i] }
    });
    let basis = span.qr().compute_thin_Q();
    let unscaled =
        |values: &[f64]| Vec::from_iter(values.iter().zip(scales.iter()).map(|(value, scale)| value / scale));
    let images = Vec::from_iter(basis.col_iter().map(|axis| unscaled(&lbfgs.solve(&unscaled(&values(axis))))));
    let core = basis.transpose() * Mat::from_fn(basis.nrows(), basis.ncols(), |i, j| images[j][i]);
    let eigen = (!pairs.is_empty() && core.is_all_finite()).then(|| core.self_adjoint_eigen(Side::Lower).ok())??;
    let factors = eigen.S().column_vector().iter().map(|variance| variance.sqrt()).collect();
    let root = Root { directions: basis * eigen.U(), scales, factors };
    let mean = column(&lbfgs.current().position) + column(&lbfgs.solve(&lbfgs.current().gradient));
    root.log_volume().is_finite().then_some(Gaussian { mean, root })
}
