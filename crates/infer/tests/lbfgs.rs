//! L-BFGS on functions whose summit is known.

use ppl_infer::Density;
use ppl_infer::lbfgs::{Lbfgs, Point};

struct Surface<F>(usize, u64, F);

impl<F: Fn(&[f64], &mut [f64]) -> f64> Density for Surface<F> {
    type Error = ();

    fn dimension(&self) -> usize {
        self.0
    }

    fn evaluate(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, ()> {
        self.1 += 1;
        Ok(self.2(position, gradient))
    }
}

#[track_caller]
fn assert_reaches(start: &[f64], summit: &[f64], steps: usize, height: impl Fn(&[f64], &mut [f64]) -> f64) {
    let mut surface = Surface(start.len(), 0, height);
    let mut lbfgs = Lbfgs::new(Point::at(&mut surface, start.to_vec()).unwrap().unwrap(), 6);
    for _ in 0..steps {
        let before = lbfgs.current().log_density;
        assert!(lbfgs.step(&mut surface).unwrap().is_none_or(|point| point.log_density > before));
    }
    let reached = &lbfgs.current().position;
    assert!(reached.iter().zip(summit).all(|(a, b)| (a - b).abs() < 1e-5 * b.abs()), "{reached:?}");
    assert_eq!(lbfgs.evaluations() + 1, surface.1);
}

#[test]
fn follows_rosenbrocks_ridge() {
    assert_reaches(&[-1.2, 1.0], &[1.0, 1.0], 60, |x, gradient| {
        let gap = x[1] - x[0] * x[0];
        gradient.copy_from_slice(&[400.0 * x[0] * gap + 2.0 * (1.0 - x[0]), -200.0 * gap]);
        -100.0 * gap * gap - (1.0 - x[0]).powi(2)
    });
}

#[test]
fn copes_with_scales_far_apart() {
    let summit = [1e-3, 1.0, 1e3];
    assert_reaches(&[1.0, -1.0, 1.0], &summit, 60, |x, gradient| {
        (0..3).for_each(|i| gradient[i] = (1.0 - x[i] / summit[i]) / summit[i]);
        (0..3).map(|i| -0.5 * (1.0 - x[i] / summit[i]).powi(2)).sum()
    });
}

#[test]
fn backs_away_from_rejected_points() {
    assert_reaches(&[0.9], &[0.01], 40, |x, gradient| {
        gradient[0] = 1.0 / x[0] - 100.0;
        x[0].ln() - 100.0 * x[0]
    });
}
