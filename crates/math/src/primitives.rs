//! The table of primitives. A row is a name, a definition, and what the compiler may assume about it.
//!
//! A definition is one of:
//! - `plain!(|x, y| value => [slope in x, slope in y])`, or `value => name => [..]` if the slopes use the value;
//! - `joint!(arity, function)`, for a function that returns the value and the slopes together;
//! - `simd::<Formula, arity, registers>()`, for a formula that also runs on that many vectors at once.

use std::array::from_fn;
use std::f64::consts::{FRAC_2_SQRT_PI, FRAC_PI_2, PI};

use crate::functions::{
    Formula, Sloped, bessel, beta, elementary, gamma, incomplete, lambert, logistic, normal, rising, von_mises, wiener,
};
use crate::{Primitive, WideSum, wide};

macro_rules! table {
    ($($constant:ident $name:literal = $definition:expr;)*) => {
        $(pub static $constant: Primitive = Primitive { name: $name, ..$definition };)*
        pub static PRIMITIVES: &[&Primitive] = &[$(&$constant),*];
    };
}

macro_rules! joint {
    ($arity:expr, $function:expr) => {{
        struct Row;
        impl Scalar<{ $arity }> for Row {
            #[inline(always)]
            fn at(arguments: [f64; $arity], wanted: usize) -> Sloped<f64, { $arity }> {
                $function(arguments, wanted)
            }
        }
        scalar::<Row, { $arity }>()
    }};
}

macro_rules! plain {
    (|$($argument:ident),*| $value:expr => $($result:ident =>)? [$($slope:expr),*]) => {
        joint!([$(stringify!($argument)),*].len(), |[$($argument),*]: [f64; _], wanted| {
            let value: f64 = $value;
            $(let $result = value;)?
            (value, if wanted == 0 { [0.0; _] } else { [$($slope),*] })
        })
    };
}

type Interval = (f64, f64);

const ANY: Interval = (f64::NEG_INFINITY, f64::INFINITY);
const FINITE: Interval = (-f64::MAX, f64::MAX);
const POSITIVE: Interval = (f64::MIN_POSITIVE, f64::MAX);
const NEGATIVE: Interval = (-f64::MAX, -f64::MIN_POSITIVE);
const NON_NEGATIVE: Interval = (0.0, f64::MAX);
const WITHIN_ONE: Interval = (-1.0, 1.0);
const BELOW_ONE: f64 = 1.0 - f64::EPSILON / 2.0;
const PROBABILITY: Interval = (f64::MIN_POSITIVE, BELOW_ONE);

table! {
    EXP "exp" = simd::<elementary::Exp, 1, 4>().rises(FINITE, POSITIVE);
    EXPM1 "expm1" = simd::<elementary::Expm1, 1, 2>().rises(FINITE, (-1.0, f64::MAX));
    LOG "log" = simd::<elementary::Log, 1, 4>().rises(POSITIVE, FINITE).summed(wide::sum::<elementary::Log>);
    LOG1P "log1p" = simd::<elementary::Log1p, 1, 4>().rises((-BELOW_ONE, f64::MAX), FINITE);
    POW "pow" = simd::<elementary::Pow, 2, 4>().maps(POSITIVE, POSITIVE);
    CBRT "cbrt" = plain!(|x| x.cbrt() => y => [1.0 / (3.0 * y * y)]).rises(FINITE, FINITE);
    SIN "sin" = plain!(|x| x.sin() => [x.cos()]).maps(FINITE, WITHIN_ONE);
    COS "cos" = plain!(|x| x.cos() => [-x.sin()]).maps(FINITE, WITHIN_ONE);
    TAN "tan" = plain!(|x| x.tan() => y => [1.0 + y * y]).maps(FINITE, FINITE);
    ASIN "asin" = plain!(|x| x.asin() => [1.0 / ((1.0 - x) * (1.0 + x)).sqrt()]).rises(WITHIN_ONE, (-FRAC_PI_2, FRAC_PI_2));
    ACOS "acos" = plain!(|x| x.acos() => [-1.0 / ((1.0 - x) * (1.0 + x)).sqrt()]).maps(WITHIN_ONE, (0.0, PI));
    ATAN "atan" = plain!(|x| x.atan() => [1.0 / (1.0 + x * x)]).rises(FINITE, (-FRAC_PI_2, FRAC_PI_2));
    ATAN2 "atan2" = joint!(2, elementary::atan2).maps(FINITE, (-PI, PI));
    SINH "sinh" = plain!(|x| x.sinh() => [x.cosh()]).rises(FINITE, FINITE);
    COSH "cosh" = plain!(|x| x.cosh() => [x.sinh()]).maps(FINITE, (1.0, f64::MAX));
    TANH "tanh" = simd::<elementary::Tanh, 1, 2>().rises(FINITE, (-BELOW_ONE, BELOW_ONE));
    ASINH "asinh" = plain!(|x| libm::asinh(x) => [1.0 / x.hypot(1.0)]).rises(FINITE, FINITE);
    ACOSH "acosh" = plain!(|x| if x < 1.0 { f64::NAN } else { libm::acosh(x) } => [1.0 / (x - 1.0).sqrt() / (x + 1.0).sqrt()])
        .rises((1.0, f64::MAX), NON_NEGATIVE);
    ATANH "atanh" = plain!(|x| libm::atanh(x) => [1.0 / ((1.0 - x) * (1.0 + x))]).rises((-BELOW_ONE, BELOW_ONE), FINITE);
    HYPOT "hypot" = joint!(2, elementary::hypot).maps(FINITE, NON_NEGATIVE);
    FMOD "fmod" = plain!(|x, y| x % y => rest => [1.0, ((rest - x) / y).round()]).maps(POSITIVE, NON_NEGATIVE);
    ROUND "round" = plain!(|x| x.round() => [0.0]).maps(FINITE, FINITE);
    ERF "erf" = plain!(|x| libm::erf(x) => [FRAC_2_SQRT_PI * (-x * x).exp()]).rises(FINITE, WITHIN_ONE);
    ERFC "erfc" = plain!(|x| libm::erfc(x) => [-FRAC_2_SQRT_PI * (-x * x).exp()]).maps(FINITE, (f64::MIN_POSITIVE, 2.0));
    INV_LOGIT "inv_logit" = simd::<logistic::InvLogit, 1, 4>().rises(FINITE, PROBABILITY);
    LOG_INV_LOGIT "log_inv_logit" = simd::<logistic::LogInvLogit, 1, 4>().rises(FINITE, NEGATIVE).summed(wide::sum::<logistic::LogInvLogit>);
    LOG1M_EXP "log1m_exp" = simd::<logistic::Log1mExp, 1, 2>().maps(NEGATIVE, NEGATIVE);
    LOG_SUM_EXP "log_sum_exp" = simd::<logistic::LogSumExp, 2, 4>().maps(FINITE, FINITE);
    LGAMMA "lgamma" = simd::<gamma::Lgamma, 1, 2>().maps(POSITIVE, (-0.125, f64::MAX));
    TGAMMA "tgamma" = plain!(|x| libm::tgamma(x) => y => [y * gamma::digamma(x)]).maps(POSITIVE, (0.875, f64::MAX));
    DIGAMMA "digamma" = simd::<gamma::Digamma, 1, 2>().rises(POSITIVE, FINITE);
    TRIGAMMA "trigamma" = joint!(1, gamma::trigamma).maps(POSITIVE, POSITIVE);
    LBETA "lbeta" = simd::<rising::Lbeta, 2, 2>().maps(POSITIVE, FINITE);
    LOG_RISING_EXCESS "log_rising_excess__" = simd::<rising::LogRisingExcess, 2, 2>().maps(POSITIVE, FINITE);
    PHI "Phi" = simd::<normal::Phi, 1, 4>().rises(FINITE, PROBABILITY);
    LOG_PHI "log_Phi__" = simd::<normal::LogPhi, 1, 4>().rises(FINITE, NEGATIVE);
    INV_PHI "inv_Phi" = joint!(1, normal::quantile).rises(PROBABILITY, FINITE);
    OWENS_T "owens_t" = joint!(2, normal::owens_t).maps(FINITE, (-0.25, 0.25));
    LOG_GAMMA_P "log_gamma_p__" = joint!(2, incomplete::log_gamma_p).maps(POSITIVE, NEGATIVE);
    LOG_GAMMA_Q "log_gamma_q__" = joint!(2, incomplete::log_gamma_q).maps(POSITIVE, NEGATIVE);
    LOG_INC_BETA "log_inc_beta__" = joint!(3, incomplete::log_inc_beta);
    LOG_GAMMA_FRONT "log_gamma_front__" = joint!(2, incomplete::log_gamma_front).maps(POSITIVE, FINITE);
    LOG_BETA_FRONT "log_beta_front__" = joint!(3, incomplete::log_beta_front);
    BETA_QUANTILE "beta_quantile__" = joint!(3, beta::quantile);
    QUANTILE_OF_LOG "quantile_of_log__" = joint!(1, normal::quantile_of_log).rises(NEGATIVE, FINITE);
    MILLS_DROP "mills_drop__" = joint!(2, normal::mills_drop);
    LOG_WEDGE "log_wedge__" = joint!(2, normal::log_wedge);
    LOG_ARC "log_arc__" = joint!(3, von_mises::log_arc);
    LOG_PASSAGE "log_passage__" = simd::<wiener::Passage, 2, 2>();
    BESSEL_J "bessel_j__" = joint!(2, bessel::first_kind);
    BESSEL_Y "bessel_y__" = joint!(2, bessel::second_kind);
    BESSEL_K "bessel_k__" = joint!(2, bessel::modified_second_kind);
    LOG_BESSEL_I "log_bessel_i__" = joint!(2, bessel::log_modified_first_kind);
    LAMBERT_PRINCIPAL "lambert_principal__" = joint!(1, lambert::principal).rises(NON_NEGATIVE, NON_NEGATIVE);
    LAMBERT_LOWER "lambert_lower__" = joint!(1, lambert::lower).maps((-0.367, -f64::MIN_POSITIVE), (-f64::MAX, -1.0));
    // A condition that the specialiser takes to be false. Its plan counts the times that it is true, and `DEFER` then
    // spoils the gradient, so that the point is evaluated as written.
    RARELY "rarely__" = plain!(|condition| condition => [0.0]);
    DEFER "defer__" = plain!(|count, x| 0.0 * (count + x) => [0.0, if count == 0.0 { 0.0 } else { f64::NAN }]);
}

impl Primitive {
    const fn maps(self, domain: Interval, image: Interval) -> Self {
        Self { domain, image, ..self }
    }

    const fn rises(self, domain: Interval, image: Interval) -> Self {
        Self { increasing: true, ..self.maps(domain, image) }
    }

    const fn summed(self, wide_sum: WideSum) -> Self {
        Self { wide_sum: Some(wide_sum), ..self }
    }
}

/// A function as a type, so that each row gets entry points of its own with the function inlined.
trait Scalar<const N: usize> {
    fn at(arguments: [f64; N], wanted: usize) -> Sloped<f64, N>;
}

impl<F: Formula<N>, const N: usize> Scalar<N> for [F; N] {
    #[inline(always)]
    fn at(arguments: [f64; N], wanted: usize) -> Sloped<f64, N> {
        F::scalar(arguments, wanted)
    }
}

const fn simd<F: Formula<N>, const N: usize, const K: usize>() -> Primitive {
    Primitive { wide: wide::in_vectors::<F, N, K>, is_simd: true, ..scalar::<[F; N], N>() }
}

/// The domain starts narrow, since even the widest image rules out NaN.
const fn scalar<F: Scalar<N>, const N: usize>() -> Primitive {
    Primitive {
        name: "",
        arity: N,
        value: value::<F, N>,
        value_and_slopes: value_and_slopes::<F, N>,
        wide: |arguments, results| wide::row_by_row(F::at, arguments, results),
        wide_sum: None,
        is_simd: false,
        domain: PROBABILITY,
        image: ANY,
        increasing: false,
    }
}

extern "C" fn value<F: Scalar<N>, const N: usize>(x: f64, y: f64, z: f64) -> f64 {
    F::at(from_fn(|i| [x, y, z][i]), 0).0
}

extern "C" fn value_and_slopes<F: Scalar<N>, const N: usize>(
    x: f64,
    y: f64,
    z: f64,
    wanted: usize,
    slopes: &mut [f64; 3],
) -> f64 {
    let (value, found) = F::at(from_fn(|i| [x, y, z][i]), wanted);
    slopes[..N].copy_from_slice(&found);
    value
}
