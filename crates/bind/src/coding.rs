//! Gives each factor its levels, where the model's uses allow it, and joins tables of groups to it.

use std::collections::HashSet;

use ppl_grammar::{Diagnostic, Span};
use ppl_io::{Array, Cells, Column, Data, Labels, excerpt};

use crate::declared::{Declared, Size};
use crate::factors::Factor;
use crate::taken::{Key, Taken};
use crate::uses::Meaning;
use crate::{Binder, Outcome, diagnostic, levels, quoted};

#[derive(Default)]
pub struct Coding {
    /// Absent if its members hold numbers.
    pub levels: Option<Vec<String>>,
    pub first_code: f64,
    /// The number of levels, and what shows it.
    pub count: Option<(usize, String)>,
    pub joins: Vec<Join>,
}

/// How the rows of a table answer to the levels.
pub struct Join {
    pub table: usize,
    pub key: Column,
    /// The level of each row, and the first row of each level. Only a level of an earlier fit may have none.
    pub levels: Vec<u32>,
    pub firsts: Vec<Option<usize>>,
}

impl Binder<'_> {
    /// One coding for each factor. It takes the keys.
    pub fn code(&self, taken: &mut Taken, data: &Data) -> Outcome<Vec<Coding>> {
        let mut codings = Vec::new();
        for (number, factor) in self.factors.iter().enumerate() {
            let keys: Vec<Key> = taken.keys.extract_if(.., |key| key.factor == number).collect();
            let lists = factor.members.iter().filter(|&&member| self.schema.data[member].sizes.len() < 2);
            let own = lists.filter_map(|&member| Some((member, taken.variables[member].as_ref()?.terms[0].as_ref()?)));
            let own: Vec<(usize, &Column)> = own.collect();
            let columns: Vec<&Column> = own.iter().map(|&(_, column)| column).collect();
            let keys: Vec<_> =
                keys.into_iter().filter_map(|key| Some((key.table, best_key(key, &columns, factor)?))).collect();
            let all: Vec<&Column> = columns.iter().copied().chain(keys.iter().map(|(_, key)| key)).collect();

            let mut coding = Coding::default();
            if factor.given.is_some() || all.iter().any(|column| !column.labels().is_empty()) {
                let levels = self.levels(factor, &all)?;
                if factor.given.is_none() {
                    self.require_unordered(factor, &own, &levels)?;
                }
                if factor.given.is_none_or(|given| given.is_open && !self.request.is_continued(given, &levels)) {
                    self.require_joined(factor, &keys, taken, data, &levels)?;
                }
                coding.first_code = self.first_code(factor, &levels)?;
                coding.count = Some((levels.len(), format!("`{}` has {} levels", self.name(factor), levels.len())));
                coding.levels = Some(levels);
            } else if !all.is_empty() && self.lacks_count(factor, taken, data) {
                let count = self.count_codes(factor, &all)?;
                coding.count = Some((count, format!("the codes of `{}` run to {count}", self.name(factor))));
            }
            for (table, key) in keys {
                coding.joins.push(self.join(factor, coding.levels.as_deref(), table, key, &columns)?);
            }
            codings.push(coding);
        }
        self.require_distinct(&codings).map(|()| codings)
    }

    /// A factor goes by the name of its first member that is a list.
    pub fn name(&self, factor: &Factor) -> &str {
        let mut members = factor.members.iter().map(|&member| &self.schema.data[member]);
        members.find(|member| member.sizes.len() == 1).unwrap_or(&self.schema.data[factor.members[0]]).name
    }

    /// The code of the first level.
    fn first_code(&self, factor: &Factor, levels: &[String]) -> Outcome<f64> {
        let members = || factor.members.iter().copied();
        let meanings = || members().filter_map(|member| self.meaning(member));
        let lower = members()
            .find_map(|it| if let Size::Fixed(lower) = self.schema.data[it].lower { Some(lower) } else { None });
        Ok(match (meanings().find(|&(meaning, _)| meaning == Meaning::Truth), lower) {
            _ if members().any(|member| self.uses.data[member].counts_from_one) => 1.0,
            (Some((_, span)), _) if levels.len() != 2 => {
                let name = self.name(factor);
                let message = format!("`{name}` is 0 or 1, so it needs two levels, but it has {}", quoted(levels));
                return Err(Diagnostic::new(message).at(span, "").help(format!("list both: --levels '{name}=NO,YES'")));
            }
            (_, Some(lower)) => lower as f64,
            _ if levels.len() == 2 && meanings().next().is_some() => 0.0,
            _ => 1.0,
        })
    }

    /// Why it matters which label of a data variable has which code, if it does.
    fn meaning(&self, number: usize) -> Option<(Meaning, Span)> {
        let variable = &self.schema.data[number];
        match (variable.lower, variable.upper) {
            (Size::Fixed(0), Size::Fixed(1)) if variable.is_int => Some((Meaning::Truth, variable.span)),
            _ if !variable.is_int => Some((Meaning::Number, variable.span)),
            _ => self.uses.data[number].meaning,
        }
    }

    /// Applies `--set`. A scalar that shares the codes of a factor takes a label.
    pub fn set_values(&self, codings: &[Coding], data: &mut Data) -> Outcome {
        for (name, value) in &self.request.values {
            let scalar = self.schema.data.iter().position(|it| it.name == name && it.sizes.is_empty());
            let factor = scalar.and_then(|scalar| self.factors.iter().position(|it| it.members.contains(&scalar)));
            let Some(Coding { levels: Some(levels), first_code, .. }) = factor.map(|factor| &codings[factor]) else {
                crate::set(data, name, value)?;
                continue;
            };
            let Some(position) = levels.iter().position(|level| *level == ppl_io::label(value)) else {
                let message =
                    format!("--set gives `{name}` the value `{}`, which is not among its levels", excerpt(value));
                return Err(Diagnostic::new(message).help(format!("the levels are {}", quoted(levels))));
            };
            data.insert(name, Array::scalar(first_code + position as f64));
        }
        Ok(())
    }

    /// Records which labels name the positions of each output.
    pub fn label_outputs(&self, codings: &[Coding], labels: &mut Labels) {
        let factors =
            || self.factors.iter().zip(codings).filter(|(_, it)| it.levels.is_some()).map(|(factor, _)| factor);
        let matrices = || self.schema.data.iter().filter(|it| labels.headings.contains_key(it.name));
        let name_of = |output: &Declared, axis: usize| {
            let own = (output.id, axis);
            let indexing = factors().find(|factor| factor.axes.contains(&own)).map(|factor| self.name(factor));
            let multiplying =
                || matrices().find(|it| self.uses.products.contains(&((it.id, 1), own))).map(|it| it.name);
            let of_equal_size = || {
                let has_size =
                    |it: &&Declared| matches!(it.sizes[1], Size::Of(..)) && it.sizes[1] == output.sizes[axis];
                let factors = factors().filter(|factor| factor.spans(output, axis)).map(|factor| self.name(factor));
                let mut names = factors.chain(matrices().filter(has_size).map(|it| it.name));
                let list = |name: &str| labels.headings.get(name).or(labels.levels.get(name));
                names.next().filter(|first| names.all(|other| list(other) == list(first)))
            };
            indexing.or_else(multiplying).or_else(of_equal_size).map(String::from)
        };
        let axes = |output: &Declared| {
            let names: Vec<_> = (0..output.sizes.len()).map(|axis| name_of(output, axis)).collect();
            names.iter().any(Option::is_some).then(|| (output.name.into(), names))
        };
        labels.axes = self.schema.outputs.iter().filter_map(axes).collect();
    }

    fn levels(&self, factor: &Factor, columns: &[&Column]) -> Outcome<Vec<String>> {
        let name = self.name(factor);
        let (text, numbers): (Vec<&Column>, Vec<&Column>) = columns.iter().partition(|it| !it.labels().is_empty());
        if let (Some(text), Some(numbers)) = (text.first(), numbers.first()) {
            let problem = format!("this is a number, but {} has text, and the two share their codes", text.place(0));
            let help =
                format!("write both as labels or both as codes. If the numbers are labels too, add --levels {name}");
            return Err(diagnostic(numbers.error(0, problem).help(help)));
        }
        let levels = levels::collect(columns, factor.given)?;
        if levels.is_empty() {
            let message = format!("--levels names `{name}`, but no table gives its labels");
            return Err(Diagnostic::new(message).help(format!("list them: --levels '{name}=FIRST,SECOND'")));
        }
        Ok(levels)
    }

    /// Fails if the result would depend on the labels being sorted.
    fn require_unordered(&self, factor: &Factor, columns: &[(usize, &Column)], levels: &[String]) -> Outcome {
        let ordered =
            factor.axes.iter().find_map(|axis| self.uses.ordered.get(axis)).map(|&span| (Meaning::Order, span));
        for &(member, column) in columns {
            let variable = &self.schema.data[member];
            let Some((meaning, span)) = self.meaning(member).or(ordered) else { continue };
            let option = levels::option(variable.name, levels);
            let (need, help) = match meaning {
                Meaning::Order => {
                    ("its order matters", format!("add {option}, with the labels put from lowest to highest"))
                }
                Meaning::Truth => ("it is 0 or 1", format!("add {option}, with the label for 0 put first")),
                Meaning::Number => {
                    ("it is a number", format!("write numbers, or add {option}, with the labels put in order"))
                }
            };
            let problem = format!("`{}` is text, but in the model {need}", excerpt(&column.labels()[0].text));
            return Err(diagnostic(column.error(0, problem).help(help)).at(span, format!("{need} here")));
        }
        Ok(())
    }

    /// Fails if other data is given by code or in the order of the codes, which its author cannot have known.
    fn require_joined(
        &self,
        factor: &Factor,
        keys: &[(usize, Column)],
        taken: &Taken,
        data: &Data,
        levels: &[String],
    ) -> Outcome {
        let name = self.name(factor);
        for (number, variable) in self.schema.data.iter().enumerate() {
            let (columns, is_set) = (&taken.variables[number], self.request.sets(variable.name));
            let is_uniform =
                matches!(data.get(variable.name), Some(Ok(it)) if it.values.windows(2).all(|pair| pair[0] == pair[1]));
            let is_joined =
                columns.as_ref().is_some_and(|columns| keys.iter().any(|(table, _)| *table == columns.table));
            let is_unplaced = |axis| factor.spans(variable, axis) && !is_uniform && !(axis == 0 && is_joined);
            let is_labelled = variable.sizes.len() < 2 && columns.is_some() || variable.sizes.is_empty() && is_set;
            let problem = match () {
                () if columns.is_none() && !is_set && !variable.is_in(data) => continue,
                () if factor.members.contains(&number) && !is_labelled => "holds codes of",
                () if (0..variable.sizes.len()).any(is_unplaced) => "has one entry for each level of",
                () => continue,
            };
            let message = format!("`{}` {problem} `{name}`, but nothing says which label is which", variable.name);
            return Err(Diagnostic::new(message).at(variable.span, "").help(format!(
                "give it in a table with a column `{name}` of labels, or add {}, with the labels put in its order",
                levels::option(name, levels)
            )));
        }
        Ok(())
    }

    /// Fails if two factors have labels in common, and the model does not show whether they should share their codes.
    fn require_distinct(&self, codings: &[Coding]) -> Outcome {
        let labelled =
            || self.factors.iter().zip(codings).filter_map(|(factor, it)| Some((factor, it.levels.as_ref()?)));
        let is_adrift = |factor: &Factor| {
            let has_unknown_axis = factor.members.iter().any(|&member| self.uses.data[member].has_unknown_axis);
            has_unknown_axis && factor.counts.is_empty() && factor.given.is_none_or(|given| given.is_open)
        };
        for (factor, levels) in labelled().filter(|(factor, _)| is_adrift(factor)) {
            let own: HashSet<&String> = levels.iter().collect();
            if let Some((other, _)) =
                labelled().find(|&(_, it)| it != levels && it.iter().any(|level| own.contains(level)))
            {
                let (name, other) = (self.name(factor), self.name(other));
                let message = format!("`{name}` and `{other}` have labels in common, but may not share their codes");
                let help =
                    "declare each with `upper=COUNT`: the same count if they share their codes, and otherwise two";
                return Err(Diagnostic::new(message).at(self.schema.data[factor.members[0]].span, "").help(help));
            }
        }
        Ok(())
    }

    /// Whether the number of levels is needed, and only the codes can give it.
    fn lacks_count(&self, factor: &Factor, taken: &Taken, data: &Data) -> bool {
        let arrays = || self.schema.data.iter().zip(&taken.variables).filter(|(_, columns)| columns.is_some());
        let is_a_size =
            |id| arrays().flat_map(|(it, _)| &it.sizes).any(|size| matches!(size, Size::Of(of, _) if *of == id));
        let mut counts = factor.counts.iter().filter_map(|&count| self.schema.data_scalar(count));
        factor
            .members
            .iter()
            .any(|&member| self.uses.data[member].counts_from_one || self.uses.data[member].meaning.is_none())
            && counts.any(|count| !count.is_in(data) && !self.request.sets(count.name) && !is_a_size(count.id))
    }

    /// The greatest code, if the columns hold every one from 1 up to it. Otherwise they could be IDs.
    fn count_codes(&self, factor: &Factor, columns: &[&Column]) -> Outcome<usize> {
        let ids = format!("if these are IDs, add --levels {}", self.name(factor));
        let mut is_used = vec![false; columns.iter().map(|column| column.rows.len()).sum::<usize>() + 1];
        let mut greatest = (0.0, columns[0], 0);
        for &column in columns {
            for (cell, &code) in numbers(column).iter().enumerate() {
                if code < 1.0 || code.fract() != 0.0 {
                    let problem = format!("{code} is not a code, which is a whole number from 1");
                    return Err(diagnostic(column.error(cell, problem).help(format!("correct the cell, or {ids}"))));
                }
                is_used.get_mut(code as usize - 1).into_iter().for_each(|is_used| *is_used = true);
                greatest = if code > greatest.0 { (code, column, cell) } else { greatest };
            }
        }
        let (count, (greatest, column, cell)) = (is_used.iter().take_while(|&&is_used| is_used).count(), greatest);
        if greatest > count as f64 {
            let set =
                factor.counts.first().map_or("the count".into(), |&it| format!("--set {}=COUNT", self.schema.name(it)));
            let problem = format!("the code {greatest} is used, but {} is not", count + 1);
            let help = format!(
                "{ids}. If they are codes of which some are unused, give {set}, and each a row in any table of groups"
            );
            return Err(diagnostic(column.error(cell, problem).help(help)));
        }
        Ok(count)
    }

    /// `members` are the columns whose every level the key must have.
    fn join(
        &self,
        factor: &Factor,
        labels: Option<&[String]>,
        table: usize,
        key: Column,
        members: &[&Column],
    ) -> Outcome<Join> {
        let (count, levels) = match labels {
            Some(labels) => (labels.len(), levels::positions(&key, labels)?),
            None => (self.count_codes(factor, &[&key])?, numbers(&key).iter().map(|&code| code as u32 - 1).collect()),
        };
        let mut firsts = vec![None; count];
        levels.iter().enumerate().rev().for_each(|(row, &level)| firsts[level as usize] = Some(row));
        let no_row = |level: &str| format!("`{}` has no row for `{}`", key.file, excerpt(level));
        let known = factor.given.filter(|_| self.request.is_partial).map_or(0, |given| given.listed.len());
        let absent = labels.and_then(|labels| Some(&labels[(known..count).find(|&level| firsts[level].is_none())?]));
        for column in members {
            let label =
                column.labels().iter().find(|label| Some(&label.text) == absent).map(|it| (it.first, it.text.clone()));
            let code = numbers(column).iter().enumerate().find(|(_, code)| !(1.0..=count as f64).contains(*code));
            if let Some((cell, level)) = label.or(code.map(|(cell, code)| (cell, code.to_string()))) {
                return Err(diagnostic(column.error(cell, no_row(&level)).help("add that row, or correct the cell")));
            }
        }
        match absent {
            Some(level) => Err(Diagnostic::new(no_row(level)).help("add that row: every level needs one")),
            None => Ok(Join { table, key, levels, firsts }),
        }
    }
}

/// The named key, or else the one column that has the most of the factor's labels.
fn best_key(Key { mut candidates, is_named, .. }: Key, members: &[&Column], factor: &Factor) -> Option<Column> {
    if is_named {
        return candidates.pop();
    }
    let labels = members.iter().flat_map(|column| column.labels()).map(|label| &label.text);
    let labels: HashSet<&String> = labels.chain(factor.given.iter().flat_map(|given| &given.listed)).collect();
    let shared = |column: &Column| column.labels().iter().filter(|label| labels.contains(&label.text)).count();
    candidates.sort_by_cached_key(shared);
    candidates.pop().filter(|best| shared(best) > candidates.last().map_or(0, shared))
}

/// Empty in a column of text.
fn numbers(column: &Column) -> &[f64] {
    if let Cells::Numbers(numbers) = &column.cells { numbers } else { &[] }
}
