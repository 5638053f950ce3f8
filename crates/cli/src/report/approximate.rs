//! How the report differs for independent draws, and for a mode.

use ppl_io::{Approximation, Method, Objective, Optimum, Outcome, Verdict};
use ppl_stats::Summary;

use super::verdict::Findings;
use super::{Analysis, counted};

impl Analysis {
    /// These methods reach their verdict while they have the model, and it is stored.
    pub fn conclude(&mut self, outcome: Outcome) {
        self.run.outcome = Some(outcome);
    }

    pub(super) fn stored_findings(&self) -> Option<Findings> {
        let warnings = self.run.outcome.as_ref()?.reasons.clone();
        let advice = match (&self.run.approximation, &self.run.optimum, super::verdict_of(&warnings)) {
            (Some(fit), _, Verdict::Ok) if fit.resampled => {
                "Pareto k is low, so the resampled draws can be trusted near the mode that was found."
            }
            (Some(_), _, Verdict::Ok) => {
                "Pareto k is low, and importance weights would change little near the mode that was found."
            }
            (Some(_), _, Verdict::Warning) => {
                "Take these draws as a sketch, and use `ppl sample` for results to rely on."
            }
            (_, Some(_), Verdict::Ok) => "This is a smooth peak, and no start found a rival to it.",
            (_, Some(_), Verdict::Warning) => {
                "Do not rely on this estimate yet. `ppl sample` gives the whole posterior."
            }
            _ => return None,
        };
        Some(Findings {
            advice: advice.into(),
            warnings,
            notes: self.run.notes.iter().cloned().chain(self.not_finite()).collect(),
        })
    }

    /// Replaces the diagnostics of a Markov chain, for the fit's column numbered `column`.
    pub(super) fn adapt(&self, summary: Summary, column: usize) -> Summary {
        if let Some(optimum) = &self.run.optimum {
            return Summary {
                sd: optimum.standard_errors.get(column).copied().flatten().unwrap_or(f64::NAN),
                ..summary
            };
        }
        let Some(fit) = &self.run.approximation else { return summary };
        let draws = self.run.settings.draws as f64;
        let ess = if fit.resampled { fit.effective_draws.min(draws) } else { draws };
        Summary { mcse: summary.sd / ess.sqrt(), ess_bulk: ess, ess_tail: ess, ..summary }
    }

    pub(super) fn approximate_heading(&self) -> Option<String> {
        self.run.approximation.as_ref().map(|fit| self.draws_heading(fit)).or(self
            .run
            .optimum
            .as_ref()
            .map(mode_heading))
    }

    fn draws_heading(&self, fit: &Approximation) -> String {
        let source = match (&self.run.settings.method, fit.family.as_str()) {
            (Method::Laplace, _) => "the Gaussian at the mode".into(),
            (_, "pathfinder") => "Pathfinder".into(),
            (_, family) if fit.batches > 1 => format!("a {family} Gaussian, fitted on {} minibatches", fit.batches),
            (_, family) => format!("a {family} Gaussian"),
        };
        let draws = self.run.settings.draws;
        let worth = fit.effective_draws.min(draws as f64);
        let resampling = if fit.resampled { format!(", resampled to be worth {worth:.0}") } else { String::new() };
        format!(
            "{} from {source}{resampling}.\nELBO {:.2} (se {:.2}), log evidence {:.2}, Pareto k {:.2}{}.",
            counted(draws, "draw"),
            fit.elbo,
            fit.elbo_error,
            fit.log_evidence,
            fit.pareto_k.unwrap_or(f64::INFINITY),
            if fit.widened { " with heavier tails" } else { "" },
        )
    }
}

fn mode_heading(optimum: &Optimum) -> String {
    let height = optimum.log_density;
    match (optimum.objective, optimum.bic.zip(optimum.observations)) {
        (_, Some((bic, observations))) => format!(
            "The maximum likelihood estimate, with log likelihood {height:.2}.\nBIC {bic:.2}, for {} and {}.",
            counted(optimum.free_parameters, "free parameter"),
            counted(observations, "observation")
        ),
        (Objective::UnconstrainedPosterior, _) => {
            format!("The mode on the unconstrained scale, with log density {height:.2}.")
        }
        _ => format!("The posterior mode, with log density {height:.2}."),
    }
}
