//! A fit's model on new rows of data.
//!
//! A *row count* is a size such as `N`. Variables that it sizes must be given anew; any other may be left as it was.
//! Summaries such as `mean(x)` keep the values that they had in the fit. Whether that is enough is found by trying it.

mod trials;

use ppl_bind::Request;
use ppl_factors::{Outputs, Summary, rewrite};
use ppl_grammar::Diagnostic;
use ppl_io::{Array, Data};
use ppl_ir::GlobalId;
use ppl_lower::Constant;
use rustc_hash::FxHashMap;

use super::prior::units;
use super::{Factored, PLACEHOLDERS, Prior, Query, Saved};
use crate::model::count;
use crate::origins::Origins;
use crate::{Error, Variable, data, transform, with_deep_stack};

pub struct Renewed {
    pub factored: Factored,
    /// For each column of the parameters, the fit's column. An unseen group has none.
    sources: Vec<Option<usize>>,
}

impl Renewed {
    /// The columns that the fit does not have.
    pub fn unseen(&self) -> Vec<String> {
        let columns = self.factored.saved.columns().into_iter().zip(&self.sources);
        columns.filter(|(_, source)| source.is_none()).map(|(column, _)| column).collect()
    }

    /// Their population distributions, if there are any such columns.
    pub fn population(&self) -> Result<Option<Prior<'_>>, Error> {
        let wanted = Vec::from_iter(self.sources.iter().map(Option::is_none));
        wanted.contains(&true).then(|| units::find(&self.factored, &wanted, false)).transpose()
    }

    /// A point of the fit as one of this model, with valid values for the unseen columns.
    pub fn widen(&self, point: &[f64]) -> Vec<f64> {
        self.sources
            .iter()
            .zip(&self.factored.point)
            .map(|(source, &other)| source.map_or(other, |it| point[it]))
            .collect()
    }
}

/// A fit that is about to get new data.
struct Renewal<'f> {
    fit: &'f Factored,
    counts: Vec<GlobalId>,
    summaries: Vec<Summary>,
}

impl Factored {
    /// `redrawn` names parameters whose every element is to count as unseen. Only with `has_outputs` are the summaries
    /// in the transformed parameters and generated quantities kept for a query.
    pub fn renew(&self, request: &Request, redrawn: &[String], has_outputs: bool) -> Result<Renewed, Error> {
        with_deep_stack(|| {
            let saved = &self.saved;
            let mut data = saved.program.bind(&request.like(&saved.labels))?;
            let mut renewal =
                Renewal { fit: self, counts: self.row_counts(), summaries: self.accounts.summaries().to_vec() };
            if has_outputs {
                let more = self.follow_outputs(&self.accounts.is_outcome)?.summaries;
                renewal
                    .summaries
                    .iter_mut()
                    .zip(more)
                    .filter(|(own, _)| own.values.is_empty() && !own.varies)
                    .for_each(|(own, more)| *own = more);
            }
            let is_separable = self.require_redrawn(&renewal.counts, redrawn)?;
            if is_separable && let Err(error) = renewal.require_separable() {
                // Another size may equal the number of rows by chance.
                renewal.counts.retain(|size| self.outcomes().any(|it| it.sizes.first() == Some(size)));
                renewal.require_separable().or(Err(error))?;
            }
            self.inherit(&mut data, &renewal.counts)?;
            let renewed = renewal.with_placeholders(&data, redrawn)?;
            if is_separable {
                renewal.require_groups_kept(&renewed.factored.saved)?;
            }
            Ok(renewed)
        })
    }

    /// Fails if a query reads what is computed from outcomes that are not given.
    pub fn require_known(&self, query: &Query) -> Result<(), Error> {
        let saved = &self.saved;
        if saved.absent.is_empty() {
            return Ok(());
        }
        let watched = Vec::from_iter((0..saved.lowered.constants.len()).map(|it| saved.absent.contains(&it)));
        let Outputs { columns, constants, .. } = with_deep_stack(|| self.follow_outputs(&watched))?;
        let constants = saved.lowered.constants.iter().zip(constants).filter(|it| it.1).map(|(it, _)| &it.name);
        let mut columns = columns.into_iter();
        let variables =
            saved.variables.iter().filter(|it| columns.by_ref().take(it.length()).filter(|&it| it).count() > 0);
        constants.chain(variables.map(|it| &it.name)).find(|name| query.names.contains(name)).map_or(Ok(()), |name| {
            let (outcome, suffix) = (&saved.lowered.constants[saved.absent[0]].name, ppl_check::REPLICA_SUFFIX);
            let fault = Diagnostic::new(format!("`{name}` needs outcomes that the new data does not have"));
            Err(Error::new(
                saved.sources(),
                fault.help(format!("give `{outcome}`, or use its prediction `{outcome}{suffix}`")),
            ))
        })
    }

    fn follow_outputs(&self, watched: &[bool]) -> Result<Outputs, Error> {
        let Saved { lowered, globals, seed, variables, .. } = &self.saved;
        Outputs::follow((lowered, globals, *seed), &self.point, watched, variables.iter().map(Variable::length).sum())
            .map_err(|report| Error::from_report(self.saved.sources(), report))
    }

    /// Fails unless each parameter that has a value for each row is among `redrawn`. Gives whether there are none such.
    fn require_redrawn(&self, counts: &[GlobalId], redrawn: &[String]) -> Result<bool, Error> {
        if let Some(name) = redrawn.iter().find(|name| !self.saved.parameters().any(|it| it.name == **name)) {
            let fault = Diagnostic::new(format!("--redraw names `{name}`, which is not a parameter"));
            return Err(Error::new(self.saved.sources(), fault));
        }
        let per_row = Vec::from_iter(self.parameter_sizes().filter(|(_, size)| counts.contains(size)).map(|it| it.0));
        let Some(ppl_lower::Variable { name, span, .. }) = per_row.iter().find(|it| !redrawn.contains(&it.name)) else {
            return Ok(per_row.is_empty());
        };
        let advice =
            format!("add `--redraw {name}` to draw it from its population distribution, or index it by a group");
        Err(self.fault(format!("`{name}` has a value for each row, and new rows have none"), *span, advice))
    }

    fn parameter_sizes(&self) -> impl Iterator<Item = (&ppl_lower::Variable, GlobalId)> {
        let parameters = self.saved.lowered.variables.iter().take(self.saved.parameters().count());
        parameters.flat_map(|variable| variable.sizes.iter().map(move |&size| (variable, size)))
    }

    fn outcomes(&self) -> impl Iterator<Item = &Constant> {
        self.saved.lowered.constants.iter().zip(&self.accounts.is_outcome).filter(|it| *it.1).map(|it| it.0)
    }

    /// The first sizes of the outcomes, then the data's other ints of the same value that size no parameter.
    fn row_counts(&self) -> Vec<GlobalId> {
        let saved = &self.saved;
        let is_data = |size: &GlobalId| saved.own_data().iter().any(|it| it.global == *size);
        let mut counts = Vec::from_iter(self.outcomes().filter_map(|it| it.sizes.first().copied()).filter(is_data));
        let rows = counts.first().map(|&size| count(&saved.globals, size) as f64);
        let is_equal = |it: &&Constant| it.is_int && it.sizes.is_empty() && Some(saved.values(it)[0]) == rows;
        let is_size = |size: &GlobalId| saved.lowered.constants.iter().any(|it| it.sizes.contains(size));
        let is_free = |size: &GlobalId| is_size(size) && self.parameter_sizes().all(|it| it.1 != *size);
        counts.extend(saved.own_data().iter().filter(is_equal).map(|it| it.global).filter(is_free));
        counts
    }

    /// Fills in from the fit what the new data may leave out, and holds it to what the parameters stand for.
    fn inherit(&self, data: &mut Data, counts: &[GlobalId]) -> Result<(), Error> {
        let (saved, from_tables) = (&self.saved, !data.origins.is_empty());
        let sizes_parameter =
            |size: &GlobalId| !counts.contains(size) && self.parameter_sizes().any(|it| it.1 == *size);
        let given_rows = |data: &Data| {
            let listed =
                saved.own_data().iter().filter(|it| it.sizes.first().is_some_and(|size| counts.contains(size)));
            listed.filter_map(|it| data.get(&it.name)?.as_ref().ok()?.dims.first().copied()).next()
        };
        let is_of_rows = |it: &&Constant| it.sizes.iter().chain([&it.global]).any(|size| counts.contains(size));
        let has_new_rows = saved.own_data().iter().filter(is_of_rows).any(|it| data.get(&it.name).is_some());
        for (constant, &is_outcome) in saved.own_data().iter().zip(&self.accounts.is_outcome) {
            let (Constant { name, span, sizes, global, .. }, old) = (constant, saved.values(constant));
            let kept = Array { dims: saved.dims(constant), values: old.to_vec() };
            if let Some(Ok(new)) = data.get(name).filter(|_| sizes.first().is_some_and(sizes_parameter)) {
                let mut new = new.clone();
                new.values.iter_mut().zip(old).filter(|(new, _)| new.is_nan()).for_each(|(new, old)| *new = *old);
                data.insert(name, new);
            }
            match data.get(name) {
                None if !has_new_rows && is_of_rows(&constant) => data.insert(name, kept),
                None if is_outcome || sizes.iter().any(|size| counts.contains(size)) => {}
                None if counts.contains(global) => {
                    given_rows(data).into_iter().for_each(|rows| data.insert(name, Array::scalar(rows as f64)))
                }
                None => data.insert(name, kept),
                Some(Ok(new)) if sizes_parameter(global) && new.values.first() < old.first() => match from_tables {
                    true => data.insert(name, kept),
                    false => {
                        let problem = format!("`{name}` is {} in the fit, and is less in the new data", old[0]);
                        return Err(self.fault(
                            problem,
                            *span,
                            "keep the fit's count and its codes. New groups come after them",
                        ));
                    }
                },
                Some(Ok(new))
                    if sizes.first().is_some_and(sizes_parameter) && !new.values.starts_with(old) && !is_outcome =>
                {
                    let problem = format!("`{name}` has changed, and the fit's parameters belong to its old values");
                    return Err(self.fault(problem, *span, "keep its old values, and put any new ones after them"));
                }
                Some(_) => {}
            }
        }
        Ok(())
    }
}

impl Renewal<'_> {
    fn rows(&self) -> usize {
        self.counts.first().map_or(0, |&size| count(&self.fit.saved.globals, size))
    }

    fn with_placeholders(&self, data: &Data, redrawn: &[String]) -> Result<Renewed, Error> {
        let saved = &self.fit.saved;
        let attempt = |choice: usize| {
            let mut data = data.clone();
            let fill = |constant: usize, length: usize| {
                let old = saved.values(&saved.lowered.constants[constant]);
                let row =
                    old.len() / saved.dims(&saved.lowered.constants[constant]).first().map_or(1, |rows| *rows.max(&1));
                self.fit.accounts.is_outcome[constant].then(|| match choice {
                    0 if !old.is_empty() => old[..row].iter().copied().cycle().take(length).collect(),
                    1 => vec![old.iter().copied().fold(f64::INFINITY, f64::min); length],
                    2 => vec![old.iter().copied().fold(f64::NEG_INFINITY, f64::max); length],
                    _ => vec![PLACEHOLDERS[choice.saturating_sub(3)]; length],
                })
            };
            let absent = data::complete(&saved.lowered, &mut data, fill);
            let absent = absent
                .map_err(|report| Origins(data.origins.clone()).locate(Error::from_report(saved.sources(), report)))?;
            let mut renewed = self.on(data, redrawn)?;
            renewed.factored.saved.absent = absent;
            Ok(renewed)
        };
        attempt(0).or_else(|error| (1..3 + PLACEHOLDERS.len()).find_map(|choice| attempt(choice).ok()).ok_or(error))
    }

    /// The model on other data, with the fit's summaries. Those that run once for each row are not summaries.
    fn on(&self, data: Data, redrawn: &[String]) -> Result<Renewed, Error> {
        let (old, fitted) = (&self.fit.saved, &self.fit.point);
        let rows = self.rows().max(1);
        let summaries = self.summaries.iter();
        let kept =
            Vec::from_iter(summaries.map(|it| (!it.varies && it.values.len() % rows != 0).then_some(&it.values[..])));
        let (mut tables, labels, origins) = (old.globals.clone(), data.labels.clone(), Origins(data.origins.clone()));
        let lowered = rewrite::replaying(&old.lowered, &kept, &mut tables);
        let load = data::read(&lowered, data).and_then(|mut globals| {
            globals.extend(tables.split_off(globals.len()));
            transform::transform_data(&lowered, globals, old.seed)
        });
        let globals = load.map_err(|report| origins.locate(Error::from_report(old.sources(), report)))?;
        let saved = Saved::new(old.program.clone(), lowered, globals, old.seed, labels);

        let known: FxHashMap<String, usize> = old.columns().into_iter().zip(0..).collect();
        let (mut sources, mut point) = (Vec::new(), Vec::new());
        for (variable, before) in saved.parameters().zip(old.parameters()) {
            let Variable { name, span, .. } = variable;
            let own = Vec::from_iter(Variable::columns([variable]).iter().map(|column| known.get(column).copied()));
            let is_redrawn = redrawn.contains(name);
            if !is_redrawn && own.iter().flatten().count() < before.length() {
                return Err(self.fit.fault(
                    format!("`{name}` is smaller with the new data"),
                    *span,
                    "keep the sizes of the fit",
                ));
            }
            // A value between two that are valid, and unlike either.
            let ends = [own.iter().flatten().next(), own.iter().flatten().next_back()];
            let spare = ends.map(|end| end.map_or(0.5, |&column| fitted[column])).iter().sum::<f64>() / 2.0;
            point.extend(own.iter().map(|source| source.map_or(spare, |column| fitted[column])));
            sources.extend(own.into_iter().map(|source| source.filter(|_| !is_redrawn)));
        }
        Ok(Renewed { factored: saved.factor(point)?, sources })
    }
}
