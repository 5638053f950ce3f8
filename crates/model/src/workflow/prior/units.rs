//! Gives each parameter its law, and puts the laws in order.

use petgraph::graph::{DiGraph, NodeIndex};
use ppl_check::declarations;
use ppl_check::tree::{Constraint, Structure};
use ppl_factors::{Application, Class, Member, Set, Variate};
use ppl_lower::BOUNDS;

use super::{Form, Law, Prior, Unit};
use crate::workflow::families::{Families, Limits};
use crate::workflow::probe::Probe;
use crate::workflow::{Factored, span};
use crate::{Error, Variable};

/// The innermost part of a parameter, with its columns by rows.
struct Leaf<'f> {
    variable: &'f Variable,
    structure: Option<Structure>,
    columns: Vec<usize>,
}

/// For each column of the parameters, its density and the record of its bounds.
struct Densities<'f> {
    own: Vec<Option<&'f Application>>,
    bounds: Vec<Option<&'f Application>>,
}

/// Only the `wanted` columns get laws. With `must_be_normalised`, the user's own densities are not taken on trust.
pub fn find<'f>(factored: &'f Factored, wanted: &[bool], must_be_normalised: bool) -> Result<Prior<'f>, Error> {
    let (accounts, leaves) = (&factored.accounts, leaves(factored));
    let densities = densities(factored, wanted, must_be_normalised)?;
    let is_whole = wanted.iter().all(|&it| it);
    let terms = || accounts.terms.iter().filter(move |term| is_whole && term.class == Class::Prior);
    let places = densities.own.iter().chain(&densities.bounds).flatten().map(|it| it.place);
    let probe = Probe::new(factored, places.chain(terms().map(|term| term.place)), &[]);
    let mut probing = probe.start(Vec::new());
    probing.run(&factored.point)?;
    let mut finder =
        Finder { factored, densities, probe: &probe, report: probing.report, families: Families::default() };

    let mut units = Vec::new();
    for leaf in &leaves {
        let is_matrix = leaf.structure.is_some_and(|it| !is_vector(it));
        let size = leaf
            .variable
            .dims
            .iter()
            .rev()
            .take(if is_matrix { 2 } else { usize::from(leaf.structure.is_some()) })
            .product();
        for columns in leaf.columns.chunks(usize::max(size, 1)).filter(|columns| columns.iter().any(|&it| wanted[it])) {
            units.extend(finder.unit(leaf, columns, wanted)?);
        }
    }
    let (families, levels) = (finder.families, order(factored, units)?);
    let terms = terms().map(|term| (probe.index(term.place), term.coefficient)).collect();
    Ok(Prior { factored, probe, families, levels, terms, is_whole })
}

fn is_vector(structure: Structure) -> bool {
    use Structure::*;
    matches!(structure, Ordered | PositiveOrdered | Simplex | UnitVector | SumToZeroVector)
}

fn leaves(factored: &Factored) -> Vec<Leaf<'_>> {
    let structure = |(it, _): (&ppl_check::tree::Declaration, _)| match it.constraint {
        Constraint::Structured { structure, .. } => Some(structure),
        _ => None,
    };
    let structures = declarations(&factored.saved.program.tree.parameters).map(structure);
    let all = Variable::columns_of_leaves(factored.saved.parameters()).into_iter().zip(structures);
    all.map(|((variable, columns), structure)| Leaf { variable, structure, columns }).collect()
}

fn densities<'f>(factored: &'f Factored, wanted: &[bool], must_be_normalised: bool) -> Result<Densities<'f>, Error> {
    let Factored { accounts, saved, .. } = factored;
    let mut densities = Densities { own: vec![None; wanted.len()], bounds: vec![None; wanted.len()] };
    let is_usable = |it: &Application| {
        saved.can_draw(accounts.site(it)) && (saved.is_library(accounts.site(it)) || !must_be_normalised)
    };
    let mut has_inner = vec![false; accounts.applications().len()];
    accounts.applications().iter().filter_map(|it| it.outer).for_each(|outer| has_inner[outer as usize] = true);
    for (number, application) in accounts.applications().iter().enumerate() {
        let (site, outer) = (accounts.site(application), application.outer.map(|it| it as usize));
        let is_passed_over = outer.is_some_and(|outer| is_usable(&accounts.applications()[outer]))
            || has_inner[number] && !is_usable(application);
        if site.is_cdf() || is_passed_over || !accounts.is_used[outer.unwrap_or(number)] {
            continue;
        }
        let refuse = |problem: String, advice: &str| Err(factored.fault(problem, span(site.span), advice));
        let coordinates = || accounts.coordinates(application).filter(|&it| wanted[it]);
        match application.variate {
            Variate::Latent(parents) => {
                let (is_parent, _) = accounts.sets_of_coordinates().reached([parents].into_iter(), wanted.len());
                if is_parent.iter().zip(wanted).any(|(&a, &b)| a && b) {
                    let advice = "declare that quantity as the parameter, and compute the other from it";
                    return refuse(
                        "this prior is of a function of parameters, and not of a parameter itself".into(),
                        advice,
                    );
                }
            }
            Variate::Parameter if coordinates().next().is_none() => {}
            Variate::Parameter if &*site.name == BOUNDS => {
                coordinates().for_each(|it| densities.bounds[it] = Some(application))
            }
            Variate::Parameter if application.length == 0 => {
                return refuse("a branch on a parameter chooses this prior".into(), "give the parameter one density");
            }
            Variate::Parameter if !is_usable(application) && must_be_normalised && !saved.is_library(site) => {
                let advice = "use a distribution of the library, or write yours as a call of one";
                return refuse(format!("ppl cannot tell that `{}` integrates to 1", site.name), advice);
            }
            Variate::Parameter if !is_usable(application) => {
                let advice =
                    format!("define `{}_rng`, with the arguments of `{}` after its variate", site.family(), site.name);
                return refuse(format!("`{}` has no `_rng` function", site.family()), &advice);
            }
            Variate::Parameter => {
                if let Some(taken) = coordinates().find(|&it| densities.own[it].replace(application).is_some()) {
                    return refuse(
                        format!("`{}` has more than one density", saved.columns()[taken]),
                        "give it just one",
                    );
                }
            }
            _ => {}
        }
    }
    Ok(densities)
}

struct Finder<'f, 'p> {
    factored: &'f Factored,
    densities: Densities<'f>,
    probe: &'p Probe<'f>,
    report: Vec<f64>,
    families: Families<'f>,
}

impl Finder<'_, '_> {
    /// The unit of one element or of one constrained vector or matrix, with the coordinates that it depends on.
    /// A density of several elements belongs to the first.
    fn unit(&mut self, leaf: &Leaf, columns: &[usize], wanted: &[bool]) -> Result<Option<(Unit, Vec<Set>)>, Error> {
        use Structure::*;
        let (factored, Variable { name, span, .. }) = (self.factored, leaf.variable);
        let refuse = |problem: &str, advice: &str| Err(factored.fault(format!("`{name}` {problem}"), *span, advice));
        let (mut laws, mut parents) = (Vec::new(), Vec::new());
        let is_ordered = matches!(leaf.structure, Some(Ordered | PositiveOrdered));
        if !columns.iter().all(|&it| wanted[it]) {
            return refuse(
                "is constrained as a whole, so it cannot gain elements",
                "keep the size that it has in the fit",
            );
        }
        for group in columns.chunks(if is_ordered { 1 } else { columns.len() }) {
            let (density, bounds) = (self.densities.own[group[0]], self.densities.bounds[group[0]]);
            parents.extend(density.iter().chain(&bounds).map(|it| it.parents));
            let floor = if leaf.structure == Some(PositiveOrdered) { 0.0 } else { f64::NEG_INFINITY };
            let bounds = bounds.map(|it| self.probe.record(it).start);
            let mut law = Law { form: Form::Uniform, coordinates: group.to_vec(), bounds, floor };
            let Limits { lower, upper } = law.limits(&self.report);
            let Some(density) = density else {
                match leaf.structure {
                    None if (upper - lower).is_finite() => {}
                    Some(Simplex) if group.iter().all(|&it| self.densities.own[it].is_none()) => {
                        law.form = Form::UniformSimplex
                    }
                    Some(CorrMatrix) => return refuse("has no density", "give it one: `lkj_corr(1)` is flat"),
                    Some(CholeskyFactorCorr) => {
                        return refuse("has no density", "give it one, such as `lkj_corr_cholesky(1)`");
                    }
                    Some(UnitVector | RowStochasticMatrix | ColumnStochasticMatrix) => {
                        return refuse(UNKNOWN_MASS, OTHER_TYPE);
                    }
                    _ => {
                        return refuse(
                            "has no prior, and a flat one is improper",
                            "give it a proper prior, such as `normal(0, 10)`",
                        );
                    }
                }
                laws.push(law);
                continue;
            };
            let (site, own) = (factored.accounts.site(density), Vec::from_iter(factored.accounts.coordinates(density)));
            let is_scalar =
                own.len() == 1 && !site.name.contains("dirichlet") && (is_ordered || leaf.structure.is_none());
            let is_unbounded = own.iter().all(|&it| self.densities.bounds[it].is_none());
            let fits = match (leaf.structure, site.family()) {
                _ if is_scalar => true,
                (None, family) => is_unbounded && (family.starts_with("multi_") || !factored.saved.is_library(site)),
                (Some(Simplex), "dirichlet")
                | (Some(CorrMatrix), "lkj_corr")
                | (Some(CholeskyFactorCorr), "lkj_corr_cholesky") => own == group,
                (Some(CovMatrix), "wishart" | "inv_wishart") => own == group,
                (Some(CholeskyFactorCov), "wishart_cholesky" | "inv_wishart_cholesky") => own == group,
                _ => false,
            };
            if !fits {
                return refuse(UNKNOWN_MASS, OTHER_TYPE);
            } else if !own.iter().all(|&it| wanted[it]) {
                return refuse(
                    "has one density for its old and its new elements",
                    "give each group a density of its own",
                );
            } else if own[0] != group[0] {
                return Ok(None);
            }
            let form =
                Form::Density { family: self.families.add(&factored.saved, site), record: self.probe.record(density) };
            laws.push(Law { form, coordinates: own, ..law });
        }
        let identity = |law: &Law| {
            let density = self.densities.own[law.coordinates[0]]?;
            Some((density.key, Limits::of(&self.report[self.probe.record(density)], false)))
        };
        let is_exchangeable = laws.iter().all(|law| identity(law) == identity(&laws[0]));
        if !is_exchangeable && parents.iter().any(|it| !it.is_empty()) {
            return refuse(
                "is ordered, and the mass of its prior that is in order depends on a parameter",
                "give its elements one density",
            );
        }
        Ok(Some((Unit { laws, is_exchangeable, name: name.clone(), span: *span }, parents)))
    }
}

const UNKNOWN_MASS: &str = "has a constraint that leaves an unknown share of its prior";
const OTHER_TYPE: &str = "give it a density that is made for its type, or build it from unconstrained parameters";

/// The graph's nodes are the units, and then the unions of coordinates.
fn order(factored: &Factored, units: Vec<(Unit, Vec<Set>)>) -> Result<Vec<Vec<Unit>>, Error> {
    let (sets, mut owners) = (factored.accounts.sets_of_coordinates(), vec![None; factored.point.len()]);
    for (number, (unit, _)) in units.iter().enumerate() {
        unit.laws.iter().flat_map(|law| &law.coordinates).for_each(|&it| owners[it] = Some(number));
    }
    let (_, is_reached) = sets.reached(units.iter().flat_map(|(_, parents)| parents).copied(), owners.len());
    let node = |set: &Set| match set.member() {
        Member::None => None,
        Member::One(coordinate) => owners[coordinate],
        Member::Union(number) => Some(units.len() + number),
    };
    let unions = sets.unions.iter().zip(is_reached).map(|(pair, is_reached)| if is_reached { &pair[..] } else { &[] });
    let inputs = Vec::from_iter(units.iter().map(|(_, parents)| &parents[..]).chain(unions));
    let mut graph = DiGraph::<(), ()>::new();
    inputs.iter().for_each(|_| _ = graph.add_node(()));
    for (to, parents) in inputs.iter().enumerate() {
        parents
            .iter()
            .filter_map(node)
            .for_each(|from| _ = graph.add_edge(NodeIndex::new(from), NodeIndex::new(to), ()));
    }
    let Ok(sorted) = petgraph::algo::toposort(&graph, None) else {
        let is_cycle = |nodes: &Vec<NodeIndex>| nodes.len() > 1 || graph.contains_edge(nodes[0], nodes[0]);
        let cyclic = petgraph::algo::kosaraju_scc(&graph).into_iter().filter(is_cycle).flatten().min();
        let Unit { name, span, .. } = &units[cyclic.unwrap_or_default().index()].0;
        let advice = "give them one joint density, or let each depend only on those before it";
        return Err(factored.fault(
            format!("the prior of `{name}` depends on `{name}` itself, in a cycle"),
            *span,
            advice,
        ));
    };
    // A node's depth is the number of levels that must be drawn for its value to be known.
    let mut depths = vec![0; inputs.len()];
    for number in sorted.into_iter().map(NodeIndex::index) {
        let deepest = inputs[number].iter().filter_map(node).map(|it| depths[it]).max().unwrap_or(0);
        depths[number] = deepest + usize::from(number < units.len());
    }
    let mut levels = Vec::from_iter((0..depths.iter().copied().max().unwrap_or(0)).map(|_| Vec::new()));
    units.into_iter().zip(depths).for_each(|((unit, _), depth)| levels[depth - 1].push(unit));
    Ok(levels)
}
