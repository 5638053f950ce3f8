//! Says what became of each statement.

use std::collections::BTreeMap;

use ppl_ir::plan::{Plan, Step};
use ppl_ir::{Function, Label, Span, Stmt, walk};

use crate::trace::SiteInfo;
use crate::{Obstacle, Outlined};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    /// Nothing is left to run: it works on data alone, or only moves values about.
    Hoisted,
    /// The density does not depend on it.
    Unused,
    /// Its rows were merged, or replaced by their sufficient statistics.
    Collapsed {
        from: usize,
        to: usize,
    },
    Vectorised {
        rows: usize,
    },
    /// Its rows are computed by the statements that use them.
    Fused,
    /// Each row needs an earlier one.
    Recurrence {
        rows: usize,
    },
    MatrixRoutine,
    StraightLine,
    AsWritten(Obstacle),
}

#[derive(Default)]
struct Tally {
    /// The most operations at one site, as traced and as they remain.
    traced: usize,
    kept: usize,
    is_used: bool,
    rows: usize,
    recurrent_rows: usize,
    calls_a_routine: bool,
    obstacle: Option<Obstacle>,
}

/// In the order of the source. A statement that only holds others is left out.
pub fn account(function: &Function, sites: &[SiteInfo], outlined: &[Outlined], plan: &Plan) -> Vec<(Span, Treatment)> {
    let mut tallies = BTreeMap::<Span, Tally>::new();
    let mut spans = Vec::new();
    walk(&function.body, &mut |stmt| {
        if let Stmt::Region(region) = stmt
            && let Label::Statement(span) = region.label
        {
            spans.push(span);
        }
    });
    spans.sort_unstable_by_key(|span| (span.start, u32::MAX - span.end));
    spans.dedup();
    let is_inside = |inner: Span, outer: Span| outer.start <= inner.start && inner.end <= outer.end;
    for (i, &span) in spans.iter().enumerate() {
        let holds_others = spans.get(i + 1).is_some_and(|&next| is_inside(next, span));
        if !holds_others && !outlined.iter().any(|outlined| is_inside(span, outlined.span)) {
            tallies.entry(span).or_default();
        }
    }
    for site in sites.iter().filter(|site| site.traced > 0) {
        let tally = tallies.entry(site.span).or_default();
        (tally.traced, tally.kept) = (tally.traced.max(site.traced as usize), tally.kept.max(site.kept as usize));
        tally.is_used |= site.is_used;
    }
    for step in &plan.steps {
        for kernel in step.kernels().iter().filter(|kernel| kernel.rows > 1) {
            let tally = tallies.entry(kernel.span).or_default();
            let rows = if let Step::Recurrence(_) = step { &mut tally.recurrent_rows } else { &mut tally.rows };
            *rows = (*rows).max(kernel.rows as usize);
        }
        step.opaques().iter().for_each(|opaque| tallies.entry(opaque.span).or_default().calls_a_routine = true);
    }
    outlined.iter().for_each(|outlined| tallies.entry(outlined.span).or_default().obstacle = Some(outlined.reason));
    tallies
        .into_iter()
        .filter(|(span, _)| *span != Span::default())
        .map(|(span, tally)| (span, tally.treatment()))
        .collect()
}

impl Tally {
    fn treatment(&self) -> Treatment {
        const MANY: usize = 16;
        match *self {
            Tally { obstacle: Some(obstacle), .. } => Treatment::AsWritten(obstacle),
            Tally { traced: 0, .. } => Treatment::Hoisted,
            Tally { is_used: false, .. } => Treatment::Unused,
            Tally { calls_a_routine: true, .. } => Treatment::MatrixRoutine,
            Tally { recurrent_rows: rows @ 1.., .. } => Treatment::Recurrence { rows },
            Tally { traced: from @ MANY.., kept: to @ 1.., .. } if 3 * to <= 2 * from => {
                Treatment::Collapsed { from, to }
            }
            Tally { rows: rows @ 1.., .. } => Treatment::Vectorised { rows },
            Tally { traced: MANY.., .. } => Treatment::Fused,
            _ => Treatment::StraightLine,
        }
    }
}
