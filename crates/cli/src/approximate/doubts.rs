//! What is wrong with an approximation or a mode, in the model's own names.

use ppl_infer::approximate::{Approximation, Flaw, FlawKind, MAX_DENSE, Optimum, Rival};
use ppl_io::Labels;
use ppl_model::{Diagnostic, Model};
use ppl_stats::Importance;

use crate::failure::Failure;
use crate::report::{ESS_LIMIT, labelled, listed, rounded};

/// A mode with less than this share of the fitted one's mass, or height, earns only a note.
const MINOR_MODE: f64 = 0.01;
/// The sds by which unweighted draws may be off.
const CORRECTION_LIMIT: f64 = 0.2;
const MOST_NAMES: usize = 6;

#[derive(Default)]
pub struct Doubts {
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
}

impl Doubts {
    pub fn of_approximation(names: Names, fit: &Approximation) -> Self {
        let (mut doubts, limit) = (Self::default(), Importance::pareto_k_limit(fit.checked));
        if !fit.is_settled {
            doubts.warnings.push("The fit was still moving when it reached its limit of steps. Look for a parameter with no proper prior.".into());
        }
        if fit.pareto_k >= limit {
            doubts.warnings.push(format!(
                "Pareto k is {:.2}, above {limit:.2}: the posterior has mass where the approximation has little. \
                 Intervals may be too narrow or misplaced, and importance weights cannot mend them.",
                fit.pareto_k
            ));
        } else if fit.effective_draws < ESS_LIMIT.min(0.1 * fit.checked as f64) {
            doubts.warnings.push(format!(
                "The approximation is far from the posterior: {} of its draws are worth {:.0} exact ones.",
                fit.checked, fit.effective_draws
            ));
        }
        if let Some((coordinate, change)) = fit.correction.filter(|&(_, change)| change > CORRECTION_LIMIT) {
            let position = &fit.draws(0..1).positions;
            doubts.warnings.push(format!(
                "Importance weights show that the centre or the width of {} is off by about {change:.1} sd. \
                 --resample applies them.",
                names.of(position, &[coordinate])
            ));
        }
        if fit.rejected > 0.0 {
            doubts.notes.push(format!(
                "The model rejected {}% of the approximation's draws, and others took their place. Declared bounds \
                 that match what the model allows would give a better fit.",
                rounded(100.0 * fit.rejected, 2)
            ));
        }
        doubts.add_rivals(names, &fit.rivals);
        doubts
    }

    pub fn of_optimum(names: Names, optimum: &Optimum) -> Self {
        let (mut doubts, model) = (Self::default(), names.model);
        for (kind, coordinates) in by_kind(&optimum.flaws) {
            let (problem, remedy) = describe(kind, &names.of(&optimum.position, &coordinates));
            doubts.warnings.push(format!(
                "There is no smooth peak, so some standard errors are missing: {problem}. To mend it, {remedy}."
            ));
        }
        doubts.add_rivals(names, &optimum.rivals);
        doubts.notes.extend(partial_hessian(model));
        let priors = model.terms().into_iter().flat_map(|terms| &terms.priors);
        let places = Vec::from_iter(priors.map(|&span| {
            let file = model.sources().file(span).path.file_name().unwrap_or_default().display();
            format!("{file}:{}", model.sources().line_and_column(span).0)
        }));
        doubts
            .notes
            .extend((!places.is_empty()).then(|| format!("These priors were left out: {}.", listed(&places, 20))));
        doubts
    }

    fn add_rivals(&mut self, names: Names, rivals: &[Rival]) {
        let Some(rival) = rivals.iter().max_by(|a, b| a.log_ratio.total_cmp(&b.log_ratio)) else { return };
        let column = names.model.column_of(&rival.centres[0], rival.coordinate);
        let [here, there] =
            [0, 1].map(|which| rounded(names.model.parameters_at(&rival.centres[which], column..column + 1)[0], 3));
        let name = names.of(&rival.centres[0], &[rival.coordinate]);
        let finding = format!(
            "Starts ended in {} different modes: {name} is near {here} in the one that is shown, and near {there} in another",
            rivals.len() + 1
        );
        if rival.log_ratio > MINOR_MODE.ln() {
            self.warnings.push(format!(
                "{finding}, which cannot be ignored. If the modes are relabellings, order the parameters. Otherwise \
                 use a prior or --init to choose among them."
            ));
        } else {
            self.notes.push(format!("{finding}, which is lower by {} on the log scale.", rounded(-rival.log_ratio, 3)));
        }
    }
}

pub fn partial_hessian(model: &Model) -> Option<String> {
    (model.dimension() > MAX_DENSE).then(|| {
        format!(
            "With more than {MAX_DENSE} parameters, the curvature is approximate: it has a diagonal, and the \
             directions that differ from that most."
        )
    })
}

/// A Gaussian needs a finite mode that curves down every way.
pub fn require_peak(names: Names, optimum: &Optimum) -> Result<(), Failure> {
    let model = names.model;
    let diagnostic = |(kind, coordinates): (FlawKind, Vec<usize>)| {
        let (problem, remedy) = describe(kind, &names.of(&optimum.position, &coordinates));
        let diagnostic = Diagnostic::new(format!("there is no Laplace approximation: {problem}")).help(remedy);
        let mut spans =
            Vec::from_iter(coordinates.iter().map(|&coordinate| model.parameter_of(coordinate).variable.span));
        spans.sort_by_key(|span| span.start);
        spans.dedup();
        spans.into_iter().take(MOST_NAMES).fold(diagnostic, |diagnostic, span| diagnostic.at(span, ""))
    };
    let diagnostics = Vec::from_iter(by_kind(&optimum.flaws).map(diagnostic));
    if diagnostics.is_empty() { Ok(()) } else { Err(Failure { sources: model.sources().clone(), diagnostics }) }
}

fn by_kind(flaws: &[Flaw]) -> impl Iterator<Item = (FlawKind, Vec<usize>)> {
    [FlawKind::Unbounded, FlawKind::Infinite, FlawKind::Flat, FlawKind::Rough].into_iter().filter_map(|kind| {
        let mut seen = std::collections::HashSet::new();
        let all = flaws.iter().filter(|flaw| flaw.kind == kind).flat_map(|flaw| &flaw.coordinates);
        let coordinates = Vec::from_iter(all.copied().filter(|&coordinate| seen.insert(coordinate)));
        (!coordinates.is_empty()).then_some((kind, coordinates))
    })
}

/// The problem, and its remedy.
pub fn describe(kind: FlawKind, names: &str) -> (String, &'static str) {
    match kind {
        FlawKind::Unbounded => (
            format!("the density has no maximum, but rises without limit towards infinity or a bound, in {names}"),
            "give it a proper prior. If this is the scale of a hierarchy, use `ppl vi` or `ppl sample`",
        ),
        FlawKind::Infinite => (
            format!("the density keeps rising towards infinity, or towards the edge of the declared range, in {names}"),
            "use a prior that falls to zero there. If this is the scale of a hierarchy, use `ppl vi` or `ppl sample`",
        ),
        FlawKind::Flat => (
            format!("the density is flat in a direction that moves {names}"),
            "give each a proper prior, or remove a parameter that the data cannot tell from the others",
        ),
        FlawKind::Rough => (
            format!("at the highest point found, the density has a corner or a wall in {names}"),
            "declare the bounds that the model enforces, or use `ppl vi` or `ppl sample`",
        ),
    }
}

#[derive(Clone, Copy)]
pub struct Names<'a> {
    pub model: &'a Model,
    pub labels: &'a Labels,
}

impl Names<'_> {
    /// What some unconstrained coordinates stand for.
    fn of(self, position: &[f64], coordinates: &[usize]) -> String {
        let columns = self.model.columns();
        let name = |&it: &usize| format!("`{}`", labelled(self.labels, &columns[self.model.column_of(position, it)]));
        let mut names = Vec::from_iter(coordinates.iter().take(MOST_NAMES).map(name));
        names.dedup();
        names.resize(names.len() + coordinates.len().saturating_sub(MOST_NAMES), String::new());
        listed(&names, names.iter().filter(|name| !name.is_empty()).count())
    }
}
