//! Signatures, and how well a list of argument types fits one. Vectorised forms are derived here, never listed.

use std::fmt;

use crate::tree::{Callee, Mapping, Type};

#[derive(Clone, Debug)]
pub struct Signature {
    pub name: String,
    pub parameters: Vec<Parameter>,
    pub returns: Type,
    /// The result has the type of the first argument, with reals for ints.
    pub same: bool,
    pub origin: Origin,
}

#[derive(Clone, Debug)]
pub enum Origin {
    User(Callee),
    Builtin(Callee),
    /// An index into the parsed library functions.
    Library(usize),
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: String,
    pub ty: Type,
    pub takes: Takes,
    pub data_only: bool,
}

/// The library's qualifiers, which `stdlib/README.md` defines.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Takes {
    Plain,
    Only,
    Each,
    Any,
    Flat,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Suffix {
    None,
    Lpdf,
    Lpmf,
    Lupdf,
    Lupmf,
    Lcdf,
    Lccdf,
    Cdf,
    Rng,
    Lp,
    Jacobian,
}

const SUFFIXES: [(Suffix, &str); 10] = [
    (Suffix::Lpdf, "_lpdf"),
    (Suffix::Lpmf, "_lpmf"),
    (Suffix::Lupdf, "_lupdf"),
    (Suffix::Lupmf, "_lupmf"),
    (Suffix::Lcdf, "_lcdf"),
    (Suffix::Lccdf, "_lccdf"),
    (Suffix::Cdf, "_cdf"),
    (Suffix::Rng, "_rng"),
    (Suffix::Lp, "_lp"),
    (Suffix::Jacobian, "_jacobian"),
];

impl Suffix {
    pub fn of(name: &str) -> Self {
        Self::split(name).1
    }

    pub fn split(name: &str) -> (&str, Self) {
        let split = SUFFIXES.iter().find_map(|(suffix, text)| Some((name.strip_suffix(text)?, *suffix)));
        split.unwrap_or((name, Self::None))
    }

    pub fn text(self) -> &'static str {
        SUFFIXES.iter().find(|(suffix, _)| *suffix == self).map_or("", |(_, text)| text)
    }

    pub fn after(self, stem: &str) -> String {
        [stem, self.text()].concat()
    }

    /// Whether `|` follows the first argument.
    pub fn is_probability(self) -> bool {
        !matches!(self, Self::None | Self::Rng | Self::Lp | Self::Jacobian)
    }

    pub fn is_unnormalised(self) -> bool {
        matches!(self, Self::Lupdf | Self::Lupmf)
    }
}

pub struct Fit {
    pub cost: Cost,
    pub mapping: Mapping,
    pub result: Type,
}

/// The cheapest overload is chosen. Earlier fields count for more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cost {
    mapped: usize,
    promotions: usize,
    /// A user's function replaces the library's.
    origin: u8,
    /// An exact type is preferred to `any`, and `any` to `flat`.
    looseness: usize,
}

/// The positions of the arguments that do not fit. There are none if only their number is wrong.
pub struct Misfit(pub Vec<usize>);

#[derive(Clone, Copy, PartialEq)]
enum Vectorisation {
    None,
    Elementwise,
    Summed,
    Drawn,
}

impl Parameter {
    pub fn new(ty: Type, takes: Takes) -> Self {
        Self { name: String::new(), ty, takes, data_only: false }
    }

    /// Whether `actual` is mapped, or `None` if it does not fit.
    fn fit(&self, actual: &Type, vectorisation: Vectorisation) -> Option<bool> {
        let in_distribution = matches!(vectorisation, Vectorisation::Summed | Vectorisation::Drawn);
        let holds_right_numbers = self.ty.scalar().accepts(&actual.scalar());
        let (once, mapped) = match self.takes {
            Takes::Only => (false, false),
            Takes::Flat => (actual.axes() > 0 && holds_right_numbers, false),
            Takes::Each if in_distribution => (false, actual.entry().is_some_and(|entry| self.ty.accepts(entry))),
            Takes::Each => (false, self.ty.accepts(actual.element())),
            Takes::Any if in_distribution => (actual.is_vector(), actual.entry().is_some_and(Type::is_vector)),
            Takes::Any => (actual.axes() == 1 && holds_right_numbers, false),
            Takes::Plain if !self.ty.is_number() || !holds_right_numbers => (false, false),
            Takes::Plain if in_distribution => (false, actual.axes() == 1),
            Takes::Plain => (false, vectorisation == Vectorisation::Elementwise && actual.axes() > 0),
        };
        if once || self.ty.accepts(actual) { Some(false) } else { mapped.then_some(true) }
    }
}

impl Signature {
    pub fn fit(&self, arguments: &[Type]) -> Result<Fit, Misfit> {
        let vectorisation = self.vectorisation();
        let mut cost = Cost { origin: self.origin.rank(), ..Cost::default() };
        let mut misfits = Vec::new();
        let mut shape: Option<&Type> = None;
        for (position, (parameter, actual)) in self.parameters.iter().zip(arguments).enumerate() {
            match parameter.fit(actual, vectorisation) {
                None => misfits.push(position),
                Some(false) => {}
                Some(true) => {
                    cost.mapped += 1;
                    if vectorisation == Vectorisation::Elementwise {
                        match self.shared_shape(shape.unwrap_or(actual), actual) {
                            Some(shared) => shape = Some(shared),
                            None => misfits.push(position),
                        }
                    }
                }
            }
            cost.promotions += parameter.ty.scalar().promotions(&actual.scalar()).unwrap_or(0);
            cost.looseness += match parameter.takes {
                Takes::Any => 1,
                Takes::Flat => 2,
                _ => 0,
            };
        }
        if !misfits.is_empty() || arguments.len() != self.parameters.len() {
            return Err(Misfit(misfits));
        }
        let returns = arguments.first().filter(|_| self.same).map_or_else(|| self.returns.clone(), Type::promoted);
        let (mapping, result) = match shape {
            Some(shape) if shape.element().is_number() => (Mapping::Each, self.returns.clone().in_arrays(shape.axes())),
            Some(shape) => (Mapping::Each, shape.real_form().complex_like(&self.returns)),
            None if cost.mapped == 0 => (Mapping::Once, returns),
            None if vectorisation == Vectorisation::Summed => (Mapping::Sum, returns),
            None if vectorisation == Vectorisation::Drawn => (Mapping::Each, self.returns.clone().in_arrays(1)),
            None => (Mapping::Each, self.returns.clone().in_arrays(arguments[0].array_dimensions())),
        };
        Ok(Fit { cost, mapping, result })
    }

    /// The shape of an elementwise result. An array of ints goes with any container that has as many axes.
    fn shared_shape<'a>(&self, first: &'a Type, second: &'a Type) -> Option<&'a Type> {
        let (ints, other) = if first.holds_ints() { (first, second) } else { (second, first) };
        let agree = first.real_form() == second.real_form() || ints.holds_ints() && ints.axes() == other.axes();
        let holds_result = self.returns != Type::Int || other.element().is_number();
        (agree && holds_result).then_some(other)
    }

    fn vectorisation(&self) -> Vectorisation {
        let on_scalars = self.returns.is_number() && self.parameters.iter().all(|parameter| parameter.ty.is_number());
        match Suffix::of(&self.name) {
            _ if matches!(self.origin, Origin::User(_)) => Vectorisation::None,
            Suffix::Lpdf | Suffix::Lpmf | Suffix::Lcdf | Suffix::Lccdf => Vectorisation::Summed,
            Suffix::Rng => Vectorisation::Drawn,
            Suffix::None | Suffix::Jacobian if on_scalars => Vectorisation::Elementwise,
            _ => Vectorisation::None,
        }
    }

    pub fn takes_same_types(&self, other: &Signature) -> bool {
        let key = |parameter: &Parameter| (parameter.ty.clone(), parameter.takes);
        self.parameters.iter().map(key).eq(other.parameters.iter().map(key))
    }

    /// What may be passed at `position`, in words.
    pub fn expectation(&self, position: usize) -> String {
        let Parameter { ty, takes, .. } = &self.parameters[position];
        match (takes, self.vectorisation()) {
            (Takes::Flat, _) if ty.holds_ints() => "an array of ints".to_owned(),
            (Takes::Flat, _) => "an array, a vector or a matrix".to_owned(),
            (Takes::Any, Vectorisation::None) => "a vector, a row vector or a one-dimensional array".to_owned(),
            (Takes::Any, _) => "a vector, a row vector or an array of either".to_owned(),
            (Takes::Each, _) => format!("`{ty}` or an array of them"),
            (Takes::Only, _) | (_, Vectorisation::None) => format!("`{ty}`"),
            _ if !ty.is_number() => format!("`{ty}`"),
            _ if ty.holds_ints() => "`int` or an array of ints".to_owned(),
            (_, Vectorisation::Elementwise) => format!("`{ty}` or a container of the same type as any other"),
            _ => "`real`, a vector, a row vector or a one-dimensional array".to_owned(),
        }
    }
}

impl Origin {
    fn rank(&self) -> u8 {
        match self {
            Self::User(_) => 0,
            Self::Builtin(_) => 1,
            Self::Library(_) => 2,
        }
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} {}(", self.returns, self.name)?;
        for (position, Parameter { name, ty, data_only, .. }) in self.parameters.iter().enumerate() {
            let separator = match position {
                0 => "",
                1 if Suffix::of(&self.name).is_probability() => " | ",
                _ => ", ",
            };
            let (data, space) = (if *data_only { "data " } else { "" }, if name.is_empty() { "" } else { " " });
            write!(formatter, "{separator}{data}{ty}{space}{name}")?;
        }
        formatter.write_str(")")
    }
}
