//! Functions of probabilities held as logs or log odds.

use std::f64::consts::LN_2;

use super::elementary::Exp;
use super::{Formula, Sloped};
use crate::real::{EXP_LIMIT, Real, TINY};

pub struct InvLogit;

impl Formula<1> for InvLogit {
    #[inline(always)]
    fn covers<R: Real>(arguments: [R; 1]) -> R::Mask {
        Exp::covers(arguments)
    }

    #[inline(always)]
    fn evaluate<R: Real>([x]: [R; 1]) -> Sloped<R, 1> {
        let odds = (-x.abs()).exp();
        let likelier = (odds + 1.0).recip();
        let rarer = odds * likelier;
        (R::select(x.below(0.0), rarer, likelier), [rarer * likelier])
    }
}

pub struct LogInvLogit;

impl LogInvLogit {
    /// The odds of the rarer outcome, and the slope. The value is `min(x, 0) - log(1 + odds)`.
    #[inline(always)]
    pub fn odds_and_slope<R: Real>(x: R) -> (R, R) {
        let odds = (-x.abs()).exp();
        (odds, R::select(x.below(0.0), x.constant(1.0), odds) / (odds + 1.0))
    }
}

impl Formula<1> for LogInvLogit {
    #[inline(always)]
    fn covers<R: Real>(arguments: [R; 1]) -> R::Mask {
        Exp::covers(arguments)
    }

    #[inline(always)]
    fn evaluate<R: Real>([x]: [R; 1]) -> Sloped<R, 1> {
        let (odds, slope) = Self::odds_and_slope(x);
        (x.smaller(x.constant(0.0)) - odds.ln_1p_of_fraction(), [slope])
    }
}

pub struct Log1mExp;

impl Formula<1> for Log1mExp {
    #[inline(always)]
    fn covers<R: Real>([x]: [R; 1]) -> R::Mask {
        x.between(-EXP_LIMIT, -TINY)
    }

    #[inline(always)]
    fn evaluate<R: Real>([x]: [R; 1]) -> Sloped<R, 1> {
        let near_zero = x.above(-LN_2);
        let power = x.exp();
        let rounded = -power + 1.0;
        let rest =
            if R::any(near_zero) { R::select(near_zero, x.constant(0.0) - x.exp_m1(), rounded) } else { rounded };
        // Far from zero, what rounding took from `1 - power` goes back in to first order.
        let reciprocal = rest.recip();
        let correction = R::select(near_zero, x.constant(0.0), (rest - 1.0 + power) * reciprocal);
        (rest.ln() - correction, [-power * reciprocal])
    }
}

pub struct LogSumExp;

impl Formula<2> for LogSumExp {
    #[inline(always)]
    fn covers<R: Real>([a, b]: [R; 2]) -> R::Mask {
        covers_decay((a - b).abs())
    }

    #[inline(always)]
    fn evaluate<R: Real>([a, b]: [R; 2]) -> Sloped<R, 2> {
        let odds = decay((a - b).abs());
        let likelier = (odds + 1.0).recip();
        let rarer = odds * likelier;
        let first_leads = (a - b).above(0.0);
        let slopes = [R::select(first_leads, likelier, rarer), R::select(first_leads, rarer, likelier)];
        (a.larger(b) + odds.ln_1p_of_fraction(), slopes)
    }

    #[inline(always)]
    fn scalar([a, b]: [f64; 2], _: usize) -> Sloped<f64, 2> {
        // Equal infinities have no difference.
        if a == b { (a + LN_2, [0.5; 2]) } else { Self::evaluate([a, b]) }
    }
}

/// Beyond this, `exp(-x)` rounds to zero.
const UNDERFLOW: f64 = 746.0;

/// `exp(-x)` for `x >= 0`.
#[inline(always)]
pub fn decay<R: Real>(x: R) -> R {
    R::select(x.above(UNDERFLOW), x.constant(0.0), (-x).exp())
}

#[inline(always)]
fn covers_decay<R: Real>(x: R) -> R::Mask {
    x.below(EXP_LIMIT) | x.above(UNDERFLOW)
}
