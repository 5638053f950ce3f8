//! Tries the fit's own rows as new data. Each must keep the density that it had in the fit.

use std::ops::Range;

use ppl_factors::{Class, Element};
use ppl_grammar::Diagnostic;
use ppl_io::{Array, Data};
use ppl_ir::{GlobalId, Span};
use ppl_lower::Constant;
use rustc_hash::FxHashMap;

use super::Renewal;
use crate::Error;
use crate::model::count;
use crate::workflow::{Factored, Saved, span};

const ADVICE: &str = "compute it outside the model, and give it as data for the old rows and the new";

impl Renewal<'_> {
    /// Tries each half of the rows, and one row alone, which the model need not be able to take.
    pub fn require_separable(&self) -> Result<(), Error> {
        let rows = self.rows();
        if rows < 2 {
            return Ok(());
        }
        for some in [rows / 2..rows, 0..rows / 2, rows / 3..rows / 3 + 1] {
            match self.on(self.only(&some), &[]) {
                Ok(part) => self.require_same(&part.factored, &some)?,
                Err(_) if some.len() == 1 => {}
                Err(mut error) => {
                    let context = "the model cannot take new rows, as it fails on half of the fit's own:";
                    error.diagnostics.insert(0, Diagnostic::new(context));
                    return Err(error);
                }
            }
        }
        Ok(())
    }

    /// Tries all the rows with the groups of `new`. A sum-to-zero constraint, for one, gives the last group away.
    pub fn require_groups_kept(&self, new: &Saved) -> Result<(), Error> {
        let (fit, mut data) = (self.fit, self.fit.saved.data());
        let mut pairs = new.parameters().zip(fit.saved.parameters());
        let Some((grown, _)) = pairs.find(|(now, before)| now.dims != before.dims) else { return Ok(()) };
        let is_of_rows = |it: &Constant| it.sizes.iter().chain([&it.global]).any(|size| self.counts.contains(size));
        let has_grown = |it: &Constant| new.dims(it) != fit.saved.dims(it) || it.is_int && it.sizes.is_empty();
        for constant in new.own_data().iter().filter(|it| !is_of_rows(it) && has_grown(it)) {
            data.insert(&constant.name, Array { dims: new.dims(constant), values: new.values(constant).to_vec() });
        }
        if self.on(data, &[]).is_ok_and(|wider| self.first_change(&wider.factored, 0).is_none()) {
            return Ok(());
        }
        let problem =
            format!("when `{}` gains elements, the fit's own groups change, so none can be added", grown.name);
        Err(fit.fault(problem, grown.span, "give each group an element of its own, that the others do not depend on"))
    }

    fn only(&self, some: &Range<usize>) -> Data {
        let (saved, rows, mut data) = (&self.fit.saved, self.rows(), Data::default());
        let is_cut = |size: &GlobalId| self.counts.contains(size) && count(&saved.globals, *size) == rows;
        for constant in saved.own_data() {
            let mut array = Array { dims: saved.dims(constant), values: saved.values(constant).to_vec() };
            for axis in (0..array.dims.len()).filter(|&axis| is_cut(&constant.sizes[axis])) {
                let (stride, mut places) = (array.dims[axis + 1..].iter().product::<usize>(), 0..);
                array.values.retain(|_| places.next().is_some_and(|place| some.contains(&(place / stride % rows))));
                array.dims[axis] = some.len();
            }
            data.insert(
                &constant.name,
                if is_cut(&constant.global) { Array::scalar(some.len() as f64) } else { array },
            );
        }
        data
    }

    fn require_same(&self, part: &Factored, some: &Range<usize>) -> Result<(), Error> {
        let (fit, saved) = (self.fit, &self.fit.saved);
        let Some((element, statement)) = self.first_change(part, some.start) else { return Ok(()) };
        let has_moved = |it: &&Constant| {
            let (before, now) = (&saved.values(it)[self.offset(it, some.start)..], part.saved.values(it));
            !it.is_int && before.iter().zip(now).any(|(&a, &b)| !is_near(a, b))
        };
        Err(match saved.lowered.constants[saved.own_data().len()..].iter().find(has_moved) {
            Some(Constant { name, span, .. }) => {
                let problem =
                    format!("`{name}` depends on all the rows, in a way that ppl cannot keep as it was in the fit");
                fit.fault(problem, *span, ADVICE)
            }
            None => {
                let name = fit.name_of(element);
                let problem = format!("the density of a row of `{name}` depends on its place, or on the other rows");
                fit.fault(problem, span(statement), ADVICE)
            }
        })
    }

    /// Where a row starts among the values of a constant of the fit.
    fn offset(&self, constant: &Constant, row: usize) -> usize {
        let is_cut =
            |size: &GlobalId| self.counts.contains(size) && count(&self.fit.saved.globals, *size) == self.rows();
        if constant.sizes.first().is_some_and(is_cut) {
            row * (self.fit.saved.values(constant).len() / self.rows())
        } else {
            0
        }
    }

    /// An observation of `part` whose density is not as in the fit, where its rows start at `first_row`.
    fn first_change(&self, part: &Factored, first_row: usize) -> Option<(Element, Span)> {
        let whole = by_element(self.fit);
        let differs = |(element, (value, _)): &(Element, (f64, Span))| {
            let index = element.index + self.offset(&self.fit.saved.lowered.constants[element.constant], first_row);
            !whole.get(&Element { index, ..*element }).is_some_and(|&(expected, _)| is_near(*value, expected))
        };
        by_element(part).into_iter().filter(differs).map(|(element, (_, statement))| (element, statement)).min()
    }
}

fn is_near(a: f64, b: f64) -> bool {
    a == b || (a - b).abs() <= 1e-8 * (1.0 + b.abs()) || a.is_nan() && b.is_nan()
}

/// The log density of each observation at the point that was followed, and one of its statements.
fn by_element(factored: &Factored) -> FxHashMap<Element, (f64, Span)> {
    let mut all = FxHashMap::default();
    for term in &factored.accounts.terms {
        if let Class::Observation(number) = term.class
            && let Some(element) = factored.accounts.observations[number as usize].element
        {
            all.entry(element).or_insert((0.0, term.statement)).0 += term.coefficient * term.value;
        }
    }
    all
}
