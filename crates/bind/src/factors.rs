//! Finds the variables that must share their codes, such as `home` and `away` in `ability[home] - ability[away]`.

use std::collections::{BTreeMap, HashMap};

use petgraph::unionfind::UnionFind;
use ppl_check::tree::VariableId;
use ppl_grammar::Diagnostic;
use ppl_io::Table;

use crate::declared::{Declared, Schema, Size};
use crate::headings::loose;
use crate::sources::Source;
use crate::uses::{Axis, Uses};
use crate::{Levels, Outcome, Request};

/// Every data variable is in one, mostly alone. Only its columns show whether it has labels.
#[derive(Default)]
pub struct Factor<'r> {
    /// Positions in the data block.
    pub members: Vec<usize>,
    /// The variables that hold the number of its levels.
    pub counts: Vec<VariableId>,
    /// The axes that its members index.
    pub axes: Vec<Axis>,
    pub given: Option<&'r Levels>,
}

impl Factor<'_> {
    /// Whether the axis has one position for each level.
    pub fn spans(&self, variable: &Declared, axis: usize) -> bool {
        self.axes.contains(&(variable.id, axis))
            || matches!(variable.sizes.get(axis), Some(Size::Of(count, 0)) if self.counts.contains(count))
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Link<'r> {
    Axis(Axis),
    /// Two scales may have the same length, and yet lists of their own.
    Count(VariableId, Option<&'r [String]>),
}

pub fn find<'r>(
    schema: &Schema,
    uses: &Uses,
    request: &'r Request,
    tables: &[Table],
    sources: &[Option<Source>],
) -> Outcome<Vec<Factor<'r>>> {
    let given = given_levels(schema, request, tables, sources)?;
    let counts: Vec<_> = (0..schema.data.len()).map(|number| counts(schema, uses, number)).collect();
    let list = |number: usize| given[number].map(|levels| &levels.listed[..]).filter(|list| !list.is_empty());
    let (mut sets, mut owners) = (UnionFind::new(schema.data.len()), HashMap::new());
    let is_code = |number: &usize| !schema.is_counter(&schema.data[*number]);
    for number in (0..schema.data.len()).filter(is_code) {
        let own_list = |count: VariableId| {
            let rivals = (0..counts.len()).filter(|&other| counts[other].contains(&count));
            list(number).filter(|&own| rivals.filter_map(list).any(|other| other != own))
        };
        let axes = uses.data[number].axes.iter().copied().map(Link::Axis);
        for link in axes.chain(counts[number].iter().map(|&count| Link::Count(count, own_list(count)))) {
            sets.union(number, *owners.entry(link).or_insert(number));
        }
        for &peer in &uses.data[number].peers {
            sets.union(number, peer);
        }
    }

    let mut factors = BTreeMap::<usize, Factor>::new();
    for (number, root) in sets.into_labeling().into_iter().enumerate().filter(|(number, _)| is_code(number)) {
        let factor = factors.entry(root).or_default();
        factor.members.push(number);
        factor.counts.extend(&counts[number]);
        factor.axes.extend(&uses.data[number].axes);
        match (factor.given, given[number]) {
            (Some(a), Some(b)) if !a.listed.is_empty() && !b.listed.is_empty() && a.listed != b.listed => {
                let message =
                    format!("`{}` and `{}` share their codes, but --levels lists them differently", a.name, b.name);
                return Err(Diagnostic::new(message).help("list all their labels once, for either"));
            }
            (Some(earlier), _) if !earlier.listed.is_empty() => {}
            (earlier, own) => factor.given = own.or(earlier),
        }
    }
    Ok(factors.into_values().collect())
}

/// The variables that bound a data variable's codes, or size what it indexes.
pub fn counts(schema: &Schema, uses: &Uses, number: usize) -> Vec<VariableId> {
    let (variable, usage) = (&schema.data[number], &uses.data[number]);
    let is_code = usage.counts_from_one || variable.lower == Size::Fixed(1);
    // `array[N] int<upper=N> group` only says that no group is empty.
    let upper =
        Some(&variable.upper).filter(|&upper| variable.is_int && is_code && variable.sizes.first() != Some(upper));
    let sizes = upper.into_iter().chain(usage.axes.iter().filter_map(|axis| uses.sizes.get(axis)));
    sizes.filter_map(|size| if let Size::Of(count, 0) = size { Some(*count) } else { None }).collect()
}

/// The `--levels` that name a column.
pub fn levels_of<'r>(request: &'r Request, heading: &str) -> Option<&'r Levels> {
    request.levels.iter().find(|levels| loose(&levels.name) == loose(heading))
}

/// For each data variable, the `--levels` that name it or its column.
fn given_levels<'r>(
    schema: &Schema,
    request: &'r Request,
    tables: &[Table],
    sources: &[Option<Source>],
) -> Outcome<Vec<Option<&'r Levels>>> {
    let headings = |source: &Source| -> Vec<&String> {
        source.columns.iter().flatten().map(|&column| &tables[source.table].headings[column]).collect()
    };
    for (position, Levels { name, .. }) in request.levels.iter().enumerate() {
        let is_column = sources.iter().flatten().flat_map(headings).any(|heading| loose(heading) == loose(name));
        let is_variable = schema.data.iter().any(|it| it.name == name && it.sizes.len() < 2 && !schema.is_counter(it));
        if !is_column && !is_variable && !request.is_partial {
            let message = format!(
                "--levels names `{name}`, which is neither a column that the model takes nor a list in its data"
            );
            return Err(Diagnostic::new(message).help("name the variable or the column that holds the labels"));
        }
        if request.levels[..position].iter().any(|earlier| earlier.name == *name) {
            return Err(Diagnostic::new(format!("--levels names `{name}` twice")).help("keep one"));
        }
    }
    let given = |(variable, source): (&Declared, &Option<Source>)| {
        let by_column = || levels_of(request, headings(source.as_ref()?).first()?);
        let by_name = request.levels.iter().find(|levels| levels.name == variable.name);
        by_name.or_else(by_column).filter(|_| variable.sizes.len() < 2)
    };
    Ok(schema.data.iter().zip(sources).map(given).collect())
}
