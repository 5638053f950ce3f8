//! Drops from the log density the terms that an objective leaves out.

use ppl_grammar::{Diagnostic, Span};
use ppl_ir::{FactorKind, Global, Kind, Reg, Register, Role, Stmt};
use ppl_lower::Lowered;

use crate::terms::Terms;

/// What the log density is of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Objective {
    /// The posterior of the unconstrained values.
    #[default]
    Unconstrained,
    /// The posterior of the parameters as they are declared, so without Jacobian terms.
    Constrained,
    /// That without the priors.
    Likelihood,
}

impl Objective {
    /// Rewrites the log density.
    pub(crate) fn apply(self, lowered: &mut Lowered, globals: &[Global]) -> Result<Option<Terms>, Diagnostic> {
        if self == Self::Unconstrained {
            return Ok(None);
        }
        let terms = (self == Self::Likelihood).then(|| Terms::find(lowered, globals));
        if let Some(terms) = &terms {
            if let Some(span) = terms.unclear {
                return Err(Diagnostic::new("this term is neither clearly a prior nor clearly part of the likelihood")
                    .at(Span { start: span.start, end: span.end }, "")
                    .help("add each prior in a statement of its own, as a density of a parameter, such as with `~`"));
            }
            terms.require_observations("there is no likelihood to maximise")?;
        }
        for (number, function) in lowered.module.functions.iter_mut().enumerate() {
            let priors = terms.iter().filter(|_| number == lowered.log_density.index()).flat_map(|it| &it.is_prior);
            let (mut priors, zero) = (priors.copied(), Reg(function.registers.len() as u32));
            function.registers.push(Register { kind: Kind::Real, role: Role::Constant(0.0) });
            each_factor(&mut function.body, &mut |kind, value| {
                if priors.next() == Some(true) || kind == FactorKind::Jacobian {
                    *value = zero;
                }
            });
        }
        Ok(terms)
    }
}

fn each_factor(block: &mut [Stmt], visit: &mut impl FnMut(FactorKind, &mut Reg)) {
    for stmt in block {
        match stmt {
            Stmt::Factor { kind, value } => visit(*kind, value),
            Stmt::If { then: first, otherwise: second, .. } | Stmt::While { header: first, body: second, .. } => {
                each_factor(first, visit);
                each_factor(second, visit);
            }
            Stmt::For { body, .. } | Stmt::Print(body) => each_factor(body, visit),
            Stmt::Region(region) => each_factor(&mut region.body, visit),
            _ => {}
        }
    }
}
