//! The generalised hypergeometric function. It is NaN where its series diverges or cannot be summed accurately.

use qd::Quad;

use super::dual::Dual;

/// A parameter, with its slope in the one that is being differentiated.
type Parameter = Dual<1>;

const MOST_TERMS: u32 = 300_000;
const UNKNOWN: Parameter = Dual { value: f64::NAN, slopes: [f64::NAN] };

pub fn value(upper: &[f64], lower: &[f64], z: f64) -> f64 {
    along(usize::MAX, upper, lower, z).value
}

/// The slopes in `z`, then in each upper and each lower parameter.
pub fn slopes(upper: &[f64], lower: &[f64], z: f64) -> Vec<f64> {
    let [upper_now, lower_now] = [upper, lower].map(|all| all.iter().map(|&x| x.into()).collect::<Vec<_>>());
    let in_z = derivative(&upper_now, &lower_now, z).value;
    let in_parameters = (0..upper.len() + lower.len()).map(|index| along(index, upper, lower, z).slopes[0]);
    [in_z].into_iter().chain(in_parameters).collect()
}

fn along(index: usize, upper: &[f64], lower: &[f64], z: f64) -> Parameter {
    let all: Vec<_> =
        upper.iter().chain(lower).enumerate().map(|(i, &x)| Dual::variable(x, usize::from(i != index))).collect();
    let (upper, lower) = all.split_at(upper.len());
    evaluate(upper, lower, z)
}

/// DLMF 16.3.1.
fn derivative(upper: &[Parameter], lower: &[Parameter], z: f64) -> Parameter {
    let product = |all: &[Parameter]| all.iter().fold(Dual::from(1.0), |product, &x| product * x);
    let raised = |all: &[Parameter]| all.iter().map(|&x| x + 1.0).collect::<Vec<_>>();
    let factor = product(upper) / product(lower);
    if factor.value == 0.0 && factor.slopes == [0.0] {
        return factor;
    }
    factor * evaluate(&raised(upper), &raised(lower), z)
}

fn evaluate(upper: &[Parameter], lower: &[Parameter], z: f64) -> Parameter {
    let is_polynomial = upper.iter().any(|&a| ends_series(a));
    match (upper, lower) {
        _ if !(z.is_finite() && upper.iter().chain(lower).all(|x| x.value.is_finite())) => UNKNOWN,
        _ if z == 0.0 => Dual::from(1.0),
        ([], []) => Dual::from(z.exp()),
        (&[a], []) if z < 1.0 => (a * -(-z).ln_1p()).exp(),
        // Kummer's transformation, DLMF 13.2.39.
        (&[a], &[b]) if z < 0.0 && !is_polynomial => series(&[b - a], lower, -z) * (0.5 * z).exp() * (0.5 * z).exp(),
        // Pfaff's, DLMF 15.8.1. It keeps the parameter that ends the series, or else the lesser.
        (&[a, b], &[c]) if z < 0.0 => {
            let keeps_first =
                if ends_series(a) == ends_series(b) { (a.value < b.value) != is_polynomial } else { ends_series(a) };
            let (a, b) = if keeps_first { (a, b) } else { (b, a) };
            (a * -(-z).ln_1p()).exp() * gauss(a, c - b, c, z / (z - 1.0), (1.0 - z).recip())
        }
        (&[a, b], &[c]) if z < 1.0 => gauss(a, b, c, z, 1.0 - z),
        _ if is_polynomial || upper.len() <= lower.len() => series(upper, lower, z),
        _ if upper.len() > lower.len() + 1 || z.abs() > 1.0 => UNKNOWN,
        _ if z.abs() == 1.0 => extrapolated(upper, lower, z),
        _ => series(upper, lower, z),
    }
}

fn ends_series(a: Parameter) -> bool {
    a.value <= 0.0 && a.value.fract() == 0.0
}

/// `2F1` for `0 < z < 1`, given `rest = 1 - z`. Near 1 its differential equation is followed by Taylor series, each of
/// which halves the distance. That needs no special case where `c - a - b` is a whole number.
fn gauss(a: Parameter, b: Parameter, c: Parameter, z: f64, rest: f64) -> Parameter {
    const NEAR: f64 = 1.0 / 32.0;
    let is_moderate = [a, b, c].iter().all(|x| x.value.abs() < 100.0);
    if rest >= NEAR || !is_moderate || ends_series(a) || ends_series(b) {
        return series(&[a, b], &[c], z);
    } else if ends_series(c - a) || ends_series(c - b) {
        // Euler's transformation gives a polynomial, where the steps would follow the weaker of two solutions.
        return ((c - a - b) * rest.ln()).exp() * series(&[c - a, c - b], &[c], z);
    }
    let mut distance = NEAR;
    let mut value = series(&[a, b], &[c], 1.0 - NEAR);
    let mut scaled_slope = derivative(&[a, b], &[c], 1.0 - NEAR) * NEAR;
    while distance > rest {
        let next = rest.max(0.5 * distance);
        let (z, share) = (1.0 - distance, 1.0 - next / distance);
        let mut terms = [value, scaled_slope * share];
        let mut moment = terms[1];
        value = value + terms[1];
        for n in (0..1000).map(f64::from) {
            let older = (a + n) * (b + n) * terms[0] * (distance * share / (n + 1.0));
            let newer = (c - (a + b + 1.0) * z + (distance - z) * n) * terms[1];
            terms = [terms[1], (older - newer) * (share / (z * (n + 2.0)))];
            (value, moment) = (value + terms[1], moment + terms[1] * (n + 2.0));
            if terms.iter().all(|&term| (term * (n + 2.0)).is_negligible_in(moment)) {
                break;
            }
        }
        (scaled_slope, distance) = (moment * ((1.0 - share) / share), next);
    }
    value
}

fn series(upper: &[Parameter], lower: &[Parameter], z: f64) -> Parameter {
    let mut sum = Sum::new(upper, lower, z);
    while !sum.has_converged() {
        if sum.count == MOST_TERMS || !sum.total.iter().all(|part| part.0.is_finite()) {
            // The slope of a polynomial in its degree is a series that need not converge.
            let value = if sum.term[0].0 == 0.0 { sum.rounded().value } else { f64::NAN };
            return Dual { value, ..UNKNOWN };
        }
        sum.add_term();
    }
    sum.rounded()
}

/// At 1 and -1, what an even number `n` of terms leave out is a series in known powers of `n`, which Richardson's
/// extrapolation removes.
fn extrapolated(upper: &[Parameter], lower: &[Parameter], z: f64) -> Parameter {
    let total = |all: &[Parameter]| all.iter().fold(Dual::from(0.0), |total, &x| total + x);
    let power = total(lower) - total(upper) + f64::from(z < 0.0);
    if z > 0.0 && power.value <= 0.0 {
        return UNKNOWN;
    }
    let largest = upper.iter().chain(lower).fold(0.0, |largest, x| x.value.abs().max(largest));
    let first_count = 2 * (largest * largest).clamp(16.0, 1000.0) as u32;
    let mut sum = Sum::new(upper, lower, z);
    let mut row: Vec<Parameter> = Vec::new();
    for level in 0..8 {
        while sum.count < first_count << level {
            sum.add_term();
        }
        let mut estimate = sum.rounded();
        for (order, earlier) in (0..).zip(&mut row) {
            let decay = ((power + f64::from(order)) * -std::f64::consts::LN_2).exp();
            let correction = (estimate - *earlier) * decay / (Dual::from(1.0) - decay);
            (*earlier, estimate) = (estimate, estimate + correction);
        }
        row.push(estimate);
    }
    if (row[7].value - row[6].value).abs() <= 1e-11 * row[7].value.abs() { row[7] } else { UNKNOWN }
}

/// A partial sum, kept to twice the digits of a real, so that terms of both signs may cancel.
struct Sum<'a> {
    upper: &'a [Parameter],
    lower: &'a [Parameter],
    z: f64,
    count: u32,
    /// The last term and the total, each as a value and a slope.
    term: [Quad; 2],
    total: [Quad; 2],
    largest: f64,
    is_falling: bool,
}

impl<'a> Sum<'a> {
    fn new(upper: &'a [Parameter], lower: &'a [Parameter], z: f64) -> Self {
        let one = [1.0, 0.0].map(Quad::from);
        Self { upper, lower, z, count: 1, term: one, total: one, largest: 1.0, is_falling: false }
    }

    fn add_term(&mut self) {
        let k = Quad::from(f64::from(self.count - 1));
        let step = Quad::from(self.z) / Quad::from(f64::from(self.count));
        let [mut value, mut slope] = self.term.map(|part| part * step);
        for a in self.upper {
            let factor = k + Quad::from(a.value);
            (value, slope) = (value * factor, slope * factor + value * Quad::from(a.slopes[0]));
        }
        // A polynomial may end just where a lower parameter would divide by zero.
        if value.0 != 0.0 || slope.0 != 0.0 {
            for b in self.lower {
                let factor = k + Quad::from(b.value);
                value /= factor;
                slope = (slope - value * Quad::from(b.slopes[0])) / factor;
            }
        }
        self.is_falling = value.0.abs() <= self.term[0].0.abs();
        self.largest = self.largest.max(value.0.abs());
        (self.term, self.total) = ([value, slope], [self.total[0] + value, self.total[1] + slope]);
        self.count += 1;
    }

    /// The terms may grow again where a negative lower parameter passes zero.
    fn has_converged(&self) -> bool {
        let is_negligible = |i: usize| self.term[i].0.abs() <= 1e-20 * self.total[i].0.abs();
        let is_past_poles = self.lower.iter().all(|b| b.value + f64::from(self.count) > 2.0);
        self.term.iter().all(|part| part.0 == 0.0)
            || (self.is_falling && is_past_poles && is_negligible(0) && is_negligible(1))
    }

    /// Near a root the sum has only absolute accuracy, as any function has.
    fn rounded(&self) -> Parameter {
        let [value, slope] = self.total.map(|part| part.0);
        let has_cancelled = self.largest > (1e20 * value.abs()).max(1e6);
        if has_cancelled { UNKNOWN } else { Dual::new(value, &[slope]) }
    }
}
