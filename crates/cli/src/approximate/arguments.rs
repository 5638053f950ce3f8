//! The arguments of `ppl vi`, `ppl laplace` and `ppl optimize`.

use std::path::PathBuf;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use ppl_infer::approximate::Family;
use ppl_model::Objective;

use crate::arguments::{MAX_DRAWS, MAX_THREADS, ModelArguments, TableArguments, count};
use crate::new_fit::FitArguments;

const MAX_PATHS: u64 = 512;

#[derive(Args)]
pub struct SearchArguments {
    #[command(flatten)]
    pub files: ModelArguments,
    #[command(flatten)]
    pub fit: FitArguments,
    /// Climbs from different starts [default: 8, or 4 if gradients are costly, or one for each --init]
    #[arg(long, value_name = "N", value_parser = count(1, MAX_PATHS))]
    pub paths: Option<usize>,
    /// Initial values of some or all parameters, in CmdStan's JSON; if repeated, the paths take the files in turn
    #[arg(long, value_name = "FILE")]
    pub init: Vec<PathBuf>,
    /// Threads to use; the result does not depend on it [default: the cores]
    #[arg(long, value_name = "N", value_parser = count(1, MAX_THREADS))]
    pub threads: Option<usize>,
}

#[derive(Args)]
pub struct DrawArguments {
    /// Saved draws
    #[arg(long = "draws", value_name = "N", default_value_t = 4000, value_parser = count(1, MAX_DRAWS))]
    pub count: usize,
    /// Correct the draws by importance resampling, if Pareto k allows [default for `vi`, unless gradients are costly]
    #[arg(long)]
    resample: bool,
    /// Give the approximation's own draws [default for `laplace`]
    #[arg(long, conflicts_with = "resample")]
    no_resample: bool,
}

#[derive(Args)]
pub struct ViArguments {
    #[command(flatten)]
    pub search: SearchArguments,
    #[command(flatten)]
    pub draws: DrawArguments,
    /// The kind of approximation [default: full-rank for a small model, low-rank for a large one]
    #[arg(long, value_name = "KIND", value_parser = family())]
    pub family: Option<Family>,
    /// Take each gradient on about this many observations [default: all]
    #[arg(long, value_name = "B", value_parser = count(1, u32::MAX.into()))]
    pub batch_size: Option<usize>,
    /// Fit hierarchies as they are written, without learning how far to centre them
    #[arg(long)]
    pub no_centring: bool,
    #[command(flatten)]
    pub table: TableArguments,
}

#[derive(Args)]
pub struct LaplaceArguments {
    #[command(flatten)]
    pub search: SearchArguments,
    #[command(flatten)]
    pub draws: DrawArguments,
    #[command(flatten)]
    pub table: TableArguments,
}

#[derive(Args)]
pub struct OptimizeArguments {
    #[command(flatten)]
    pub search: SearchArguments,
    /// Include the Jacobian of the constraints, to find the mode that `ppl laplace` uses
    #[arg(long)]
    jacobian: bool,
    /// Leave out the priors, to find the maximum likelihood estimate and its BIC
    #[arg(long, conflicts_with = "jacobian")]
    mle: bool,
    /// The sample size for BIC [default: the number of observed values]
    #[arg(long, value_name = "N", requires = "mle", value_parser = count(1, u32::MAX.into()))]
    pub observations: Option<usize>,
    /// Show only these variables or elements, such as 'mu,theta[2]'
    #[arg(long, value_name = "NAMES")]
    variables: Vec<String>,
    /// Show every column, however many there are
    #[arg(long)]
    all: bool,
}

impl SearchArguments {
    /// These and the `others` that overrode an automatic choice, as they would be written.
    fn options(&self, others: impl IntoIterator<Item = Option<String>>) -> Vec<String> {
        let own = others.into_iter().chain([self.paths.map(|paths| format!("--paths={paths}"))]).flatten();
        own.chain(self.init.iter().map(|path| format!("--init={}", path.display()))).collect()
    }
}

impl DrawArguments {
    pub fn resamples(&self) -> Option<bool> {
        (self.resample || self.no_resample).then_some(self.resample)
    }

    fn option(&self) -> Option<String> {
        self.resamples().map(|resamples| if resamples { "--resample" } else { "--no-resample" }.into())
    }
}

impl ViArguments {
    pub fn options(&self) -> Vec<String> {
        self.search.options([
            self.family.map(|family| format!("--family={}", family.name())),
            self.batch_size.map(|size| format!("--batch-size={size}")),
            self.no_centring.then(|| "--no-centring".into()),
            self.draws.option(),
        ])
    }
}

impl LaplaceArguments {
    pub fn options(&self) -> Vec<String> {
        self.search.options([self.draws.option()])
    }
}

impl OptimizeArguments {
    pub fn options(&self) -> Vec<String> {
        self.search.options([
            self.jacobian.then(|| "--jacobian".into()),
            self.mle.then(|| "--mle".into()),
            self.observations.map(|count| format!("--observations={count}")),
        ])
    }

    pub fn objective(&self) -> Objective {
        match (self.mle, self.jacobian) {
            (true, _) => Objective::Likelihood,
            (_, true) => Objective::Unconstrained,
            _ => Objective::Constrained,
        }
    }

    pub fn table(&self) -> TableArguments {
        TableArguments::showing(self.variables.clone(), self.all)
    }
}

fn family() -> impl TypedValueParser<Value = Family> {
    PossibleValuesParser::new(Family::ALL.map(Family::name))
        .try_map(|name| Family::ALL.into_iter().find(|family| family.name() == name).ok_or("no such family"))
}
