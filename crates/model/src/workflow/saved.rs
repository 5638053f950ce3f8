//! A model that takes its parameters as a draw holds them, with no transforms.

use std::fmt::Write as _;
use std::sync::Arc;

use ppl_factors::Element;
use ppl_grammar::{Diagnostic, Sources, closest};
use ppl_io::{Array, Data, Labels};
use ppl_ir::Global;
use ppl_lower::{Constant, Form, Lowered};
use ppl_math::Rng;

use super::probe::Compiled;
use crate::model::count;
use crate::{Error, Kind, Program, Variable, with_deep_stack};

pub struct Saved {
    /// It has the companions of its densities.
    pub(super) program: Program,
    pub(super) lowered: Lowered,
    pub(super) globals: Vec<Global>,
    pub(super) seed: u64,
    pub variables: Vec<Variable>,
    pub labels: Labels,
    /// The outcomes that placeholders stand for, by their places among the constants.
    pub(super) absent: Vec<usize>,
}

impl Program {
    /// `seed` is for the draws in transformed data.
    pub fn saved(&self, data: Data, seed: u64) -> Result<Saved, Error> {
        with_deep_stack(|| {
            let (program, labels) = (self.for_workflow(None)?, data.labels.clone());
            let lowered = program.lower_as(Form::Saved)?;
            let globals = program.load(&lowered, data, seed)?;
            Ok(Saved::new(program, lowered, globals, seed, labels))
        })
    }

    pub(super) fn for_workflow(&self, query: Option<&str>) -> Result<Program, Error> {
        let file = &self.sources.files()[0];
        Program::checked(ppl_check::check_for_workflow(&file.path, file.text.clone(), query))
    }
}

impl Saved {
    pub(super) fn new(program: Program, lowered: Lowered, globals: Vec<Global>, seed: u64, labels: Labels) -> Self {
        let variables = lowered.variables.iter().map(|variable| Variable::new(variable, &globals)).collect();
        Self { program, lowered, globals, seed, variables, labels, absent: Vec::new() }
    }

    pub fn sources(&self) -> &Arc<Sources> {
        self.program.sources()
    }

    pub(super) fn parameters(&self) -> impl Iterator<Item = &Variable> {
        self.variables.iter().filter(|variable| variable.kind == Kind::Parameter)
    }

    /// The length of a point.
    pub fn width(&self) -> usize {
        self.parameters().map(Variable::length).sum()
    }

    /// Those of the parameters come first.
    pub fn columns(&self) -> Vec<String> {
        Variable::columns(&self.variables)
    }

    pub fn outputs(&self) -> Outputs<'_> {
        let compiled = Compiled::new(self, self.lowered.module.clone(), self.lowered.outputs);
        Outputs { compiled, lengths: (self.width(), self.variables.iter().map(Variable::length).sum()) }
    }

    /// The data, as it was bound.
    pub fn data(&self) -> Data {
        let mut data = Data::default();
        for constant in self.own_data() {
            data.insert(&constant.name, Array { dims: self.dims(constant), values: self.values(constant).to_vec() });
        }
        data.labels = self.labels.clone();
        data
    }

    /// Without the transformed data.
    pub(super) fn own_data(&self) -> &[Constant] {
        &self.lowered.constants[..self.lowered.data.len()]
    }

    pub(super) fn dims(&self, constant: &Constant) -> Vec<usize> {
        constant.sizes.iter().map(|&size| count(&self.globals, size)).collect()
    }

    pub(super) fn values(&self, constant: &Constant) -> &[f64] {
        match &self.globals[constant.global.index()] {
            Global::Scalar(value) => std::slice::from_ref(value),
            Global::Buffer(values) => values,
        }
    }

    pub(super) fn value_of(&self, Element { constant, index }: Element) -> f64 {
        self.values(&self.lowered.constants[constant])[index]
    }

    pub(super) fn column_of(&self, Element { constant, index }: Element) -> String {
        let constant = &self.lowered.constants[constant];
        column(&constant.name, &self.dims(constant), index)
    }

    /// The value of the variable `name` in the row of each element.
    pub(super) fn in_rows(
        &self,
        name: &str,
        elements: impl Iterator<Item = Option<Element>>,
    ) -> Result<Vec<f64>, Error> {
        let constants = &self.lowered.constants;
        let Some(group) = constants.iter().find(|it| it.name == name) else {
            let names = || constants.iter().filter(|it| it.sizes.len() == 1).map(|it| it.name.as_str());
            let help = match closest(name, names()) {
                Some(near) => format!("it has `{near}`"),
                None => format!("it has {}", Vec::from_iter(names()).join(", ")),
            };
            return Err(Error::new(
                self.sources(),
                Diagnostic::new(format!("the model's data has no `{name}`")).help(help),
            ));
        };
        let (values, rows) =
            (self.values(group), Vec::from_iter(constants.iter().map(|it| self.dims(it).first().copied())));
        let in_row = |element: Option<Element>| {
            let Element { constant, index } = element.filter(|it| rows[it.constant] == Some(values.len()))?;
            (group.sizes.len() == 1).then(|| values[index / (self.values(&constants[constant]).len() / values.len())])
        };
        elements.map(in_row).collect::<Option<_>>().ok_or_else(|| {
            let message = format!("`{name}` does not have one value for each row of the outcomes");
            Error::new(self.sources(), Diagnostic::new(message).at(group.span, ""))
        })
    }
}

/// The transformed parameters and generated quantities, compiled.
pub struct Outputs<'s> {
    compiled: Compiled<'s>,
    lengths: (usize, usize),
}

impl Outputs<'_> {
    /// One thread's function that writes every column for a point. Those that follow a rejection are NaN.
    pub fn runner(&self) -> impl FnMut(&[f64], &mut Rng, &mut [f64]) -> Result<(), Error> {
        let mut instance = self.compiled.instance();
        move |point, rng, row| {
            assert_eq!((point.len(), row.len()), self.lengths, "lengths must match the model");
            row.fill(f64::NAN);
            self.compiled.run_with(&mut instance, rng, &[point], &mut [row]).map(drop)
        }
    }
}

/// Such as `y.2.3`, from a place by rows.
pub(super) fn column(name: &str, dims: &[usize], index: usize) -> String {
    let (mut column, mut stride) = (name.to_owned(), dims.iter().product::<usize>());
    for size in dims {
        stride /= size;
        let _ = write!(column, ".{}", index / stride % size + 1);
    }
    column
}
