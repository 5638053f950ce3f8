//! Interval analysis, which removes the checks and branches that can never fail.
//!
//! Intervals hold in exact arithmetic: `exp(x)` is positive and finite even where a double would underflow or overflow.

use ppl_math::Primitive;

/// An end is open if the value never reaches it, so a finite value has its infinite ends open.
/// Nothing is kept about a value that is not known to be finite.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Range {
    pub low: End,
    pub high: End,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct End {
    pub at: f64,
    pub open: bool,
}

/// A [`Range`], rounded outwards to take little room.
#[derive(Clone, Copy)]
#[repr(Rust, packed)]
pub struct PackedRange {
    ends: [f32; 2],
    open: [bool; 2],
}

const fn open(at: f64) -> End {
    End { at, open: true }
}

const fn closed(at: f64) -> End {
    End { at, open: false }
}

impl Range {
    /// Anything, even NaN.
    pub const ANY: Range = Range { low: closed(f64::NEG_INFINITY), high: closed(f64::INFINITY) };
    pub const FINITE: Range = Range { low: open(f64::NEG_INFINITY), high: open(f64::INFINITY) };
    pub const TRUTH: Range = Range { low: closed(0.0), high: closed(1.0) };

    pub fn exactly(value: f64) -> Range {
        if value.is_finite() { Range { low: closed(value), high: closed(value) } } else { Range::ANY }
    }

    /// The finite values above `at`, and `at` itself unless `open`.
    pub fn above(at: f64, open: bool) -> Range {
        Range { low: End { at, open }, ..Range::FINITE }
    }

    #[inline]
    pub fn is_finite(self) -> bool {
        self.low != Range::ANY.low
    }

    pub fn is_positive(self) -> bool {
        Range::exactly(0.0).is_below(self, true)
    }

    pub fn is_non_negative(self) -> bool {
        self.low.at >= 0.0
    }

    /// Whether each value here is less than (or, unless `strictly`, equal to) each value of `other`.
    pub fn is_below(self, other: Range, strictly: bool) -> bool {
        let (high, low) = (self.high, other.low);
        high.at < low.at || (high.at == low.at && (!strictly || high.open || low.open))
    }

    pub fn negated(self) -> Range {
        Range { low: End { at: -self.high.at, ..self.high }, high: End { at: -self.low.at, ..self.low } }
    }

    #[inline]
    pub fn plus(self, other: Range) -> Range {
        let sum = |a: End, b: End| End { at: a.at + b.at, open: a.open | b.open };
        self.and(other, || Range::between(sum(self.low, other.low), sum(self.high, other.high)))
    }

    #[inline]
    pub fn times(self, other: Range) -> Range {
        let product = |a: End, b: End| match (a, b) {
            _ if a == closed(0.0) || b == closed(0.0) => closed(0.0),
            _ if a.at == 0.0 || b.at == 0.0 => open(0.0),
            _ => End { at: a.at * b.at, open: a.open | b.open },
        };
        self.and(other, || {
            if self == Range::FINITE || other == Range::FINITE {
                return Range::FINITE;
            }
            let corners = [(self.low, other.high), (self.high, other.low), (self.high, other.high)];
            let first = product(self.low, other.low);
            let (low, high) = corners
                .into_iter()
                .map(|(a, b)| product(a, b))
                .fold((first, first), |(low, high), end| (outer(low, end, false), outer(high, end, true)));
            Range::between(low, high)
        })
    }

    pub fn magnitude(self) -> Range {
        match self {
            _ if !self.is_finite() || self.is_non_negative() => self,
            _ if self.negated().is_non_negative() => self.negated(),
            _ => Range { low: closed(0.0), high: outer(self.high, self.negated().high, true) },
        }
    }

    pub fn reciprocal(self) -> Range {
        let inverse = |end: End| End { at: 1.0 / end.at.abs(), ..end };
        match self {
            _ if self.is_positive() => Range::between(inverse(self.high), inverse(self.low)),
            _ if self.negated().is_positive() => self.negated().reciprocal().negated(),
            _ => Range::ANY,
        }
    }

    pub fn root(self) -> Range {
        if self.is_non_negative() { self.mapped(f64::sqrt) } else { Range::ANY }
    }

    /// The image under a function that never falls, and may stand still.
    pub fn stepped(self, function: fn(f64) -> f64) -> Range {
        self.and(self, || Range::between(closed(function(self.low.at)), closed(function(self.high.at))))
    }

    pub fn either(self, other: Range) -> Range {
        self.and(other, || Range { low: outer(self.low, other.low, false), high: outer(self.high, other.high, true) })
    }

    pub fn maximum(self, other: Range) -> Range {
        let low = if self.low.at > other.low.at { self.low } else { other.low };
        self.and(other, || Range { low, ..self.either(other) })
    }

    /// What is known of a finite value that is in both.
    pub fn within(self, other: Range) -> Range {
        let inner = |a: End, b: End, upwards| if outer(a, b, upwards) == a { b } else { a };
        Range { low: inner(self.low, other.low, false), high: inner(self.high, other.high, true) }
    }

    pub fn of_primitive(primitive: &Primitive, arguments: &[Range]) -> Range {
        let (domain, image) = (Range::declared(primitive.domain), Range::declared(primitive.image));
        let is_inside = |argument: &Range| argument.is_finite() && argument.within(domain) == *argument;
        if !image.is_finite() || !arguments.iter().all(is_inside) {
            return Range::ANY;
        }
        if !primitive.increasing {
            return image;
        }
        // The value at an end is rounded, so only one that is exact is trusted to the last digit.
        let at_end = |end: End, slack: f64, otherwise: End| match end
            .at
            .is_finite()
            .then(|| (primitive.value)(end.at, 0.0, 0.0))
        {
            Some(at) if end.at == 0.0 && at.is_finite() || at == 0.0 && end.at == 1.0 => End { at, ..end },
            Some(at) if at.is_normal() => open(at + slack * at.abs()),
            _ => otherwise,
        };
        let argument = arguments[0];
        image.within(Range {
            low: at_end(argument.low, -1e-12, image.low),
            high: at_end(argument.high, 1e-12, image.high),
        })
    }

    /// Reads an interval as a primitive declares it.
    fn declared((low, high): (f64, f64)) -> Range {
        let end = |at: f64| match at.abs() {
            f64::MAX => open(at * f64::INFINITY),
            f64::MIN_POSITIVE => open(0.0),
            size if size == 1f64.next_down() => open(at.signum()),
            _ => closed(at),
        };
        let range = Range { low: end(low), high: end(high) };
        if low.is_finite() && high.is_finite() { range } else { Range::ANY }
    }

    fn mapped(self, rising: fn(f64) -> f64) -> Range {
        Range::between(End { at: rising(self.low.at), ..self.low }, End { at: rising(self.high.at), ..self.high })
    }

    /// A range of finite values, even if an end has overflowed.
    #[inline]
    fn between(low: End, high: End) -> Range {
        Range {
            low: if low.at.is_finite() { low } else { Range::FINITE.low },
            high: if high.at.is_finite() { high } else { Range::FINITE.high },
        }
    }

    #[inline]
    fn and(self, other: Range, both_finite: impl FnOnce() -> Range) -> Range {
        if self.is_finite() && other.is_finite() { both_finite() } else { Range::ANY }
    }
}

/// The end that lets in more.
fn outer(a: End, b: End, upwards: bool) -> End {
    match a.at == b.at {
        true => End { at: a.at, open: a.open & b.open },
        false if (a.at > b.at) == upwards => a,
        false => b,
    }
}

impl From<Range> for PackedRange {
    #[inline]
    fn from(Range { low, high }: Range) -> Self {
        let down = |at: f64| if f64::from(at as f32) > at { (at as f32).next_down() } else { at as f32 };
        let ends = [down(low.at), -down(-high.at)];
        Self { ends, open: [low.open || f64::from(ends[0]) != low.at, high.open || f64::from(ends[1]) != high.at] }
    }
}

impl From<PackedRange> for Range {
    #[inline]
    fn from(PackedRange { ends, open }: PackedRange) -> Self {
        Range { low: End { at: ends[0].into(), open: open[0] }, high: End { at: ends[1].into(), open: open[1] } }
    }
}
