//! The grammar of the command line.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, RangedU64ValueParser, TypedValueParser};
use clap::{Args, Parser, ValueEnum, error::ErrorKind};
use ppl_infer::{MAX_DEPTH, MetricKind, Settings};
use ppl_io::{MAX_CHAINS, Run, RunSettings};
use ppl_model::Stage;
use ppl_stats::{Interval, IntervalKind};

use crate::approximate::arguments::{LaplaceArguments, OptimizeArguments, ViArguments};
use crate::build::BuildArguments;
use crate::cmdstan::CmdStanArguments;
use crate::data_arguments::DataArguments;
use crate::merge::MergeArguments;
use crate::new_fit::FitArguments;
use crate::resume::ResumeArguments;

/// The summary holds a whole column in memory, several times over.
pub const MAX_DRAWS: u64 = 100_000_000;
pub const MAX_THIN: u64 = 1_000_000;
pub const MAX_THREADS: u64 = 512;

/// Fits Bayesian models written in a superset of Stan.
#[derive(Parser)]
#[command(name = "ppl", version)]
pub enum Command {
    /// Check a model, and its data if given, and warn of likely mistakes
    Check(crate::check::CheckArguments),
    /// Lay models out in the standard style, in place
    Fmt(crate::format::FormatArguments),
    /// Draw from the posterior with NUTS, save the fit and summarise it
    Sample(SampleArguments),
    /// Fit a variational approximation, check it, and save its draws
    Vi(ViArguments),
    /// Draw from the Gaussian at the posterior mode
    Laplace(LaplaceArguments),
    /// Find the posterior mode, or the maximum likelihood estimate, with standard errors
    Optimize(OptimizeArguments),
    /// Finish an interrupted run of `sample`, or add draws to a finished one
    Resume(ResumeArguments),
    /// Join chains that were run apart
    Merge(MergeArguments),
    /// Summarise a saved fit, or CmdStan's CSV files
    Summary(SummaryArguments),
    #[command(flatten)]
    Workflow(crate::workflow::Command),
    /// Evaluate the log density and its gradient at unconstrained points
    LogDensity(LogDensityArguments),
    /// Time each statement, and say what the compiler made of it
    Profile(ModelArguments),
    /// Print one stage of the compiler's work
    Compile(CompileArguments),
    /// Make an executable that takes CmdStan's command line, for CmdStanPy and cmdstanr
    Build(BuildArguments),
    /// What such an executable calls
    #[command(hide = true)]
    Cmdstan(CmdStanArguments),
    /// Print the script that makes a shell complete ppl's commands
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct ModelArguments {
    /// A .model or .stan file
    pub model: PathBuf,
    #[command(flatten)]
    pub data: DataArguments,
}

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct SampleArguments {
    #[command(flatten)]
    pub files: ModelArguments,
    #[command(flatten)]
    pub fit: FitArguments,
    /// Independent chains [default: 4, or 1 with --chain-id]
    #[arg(long, value_name = "N", value_parser = count(1, MAX_CHAINS as u64))]
    chains: Option<usize>,
    /// The random stream of the first chain, for runs that `ppl merge` will join [default: 1]
    #[arg(long, value_name = "ID", requires = "seed", value_parser = count(1, u32::MAX.into()))]
    pub chain_id: Option<usize>,
    /// Saved draws per chain
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = count(1, MAX_DRAWS))]
    pub draws: usize,
    /// Go on past --draws until every column has this bulk and tail effective sample size
    #[arg(long, value_name = "N", value_parser = count(1, MAX_DRAWS))]
    pub until_ess: Option<usize>,
    /// Initial values of some or all parameters, in CmdStan's JSON; if repeated, the chains take the files in turn
    #[arg(long, value_name = "FILE")]
    pub init: Vec<PathBuf>,
    /// A trajectory doubles at most this many times
    #[arg(long, value_name = "N", default_value_t = Settings::default().max_depth)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_DEPTH)))]
    pub max_depth: u32,
    #[command(flatten)]
    pub nuts: NutsArguments,
    #[command(flatten)]
    pub running: RunningArguments,
}

// The options that override an automatic choice. A fit records them, and `ppl resume` reads them again.
#[derive(Parser)]
pub struct NutsArguments {
    /// Tuning iterations per chain, which are not saved [default: until tuning has settled]
    #[arg(long, value_name = "N", value_parser = count(0, MAX_DRAWS))]
    warmup: Option<usize>,
    /// Transitions per saved draw [default: 1, or more if the chains mix slowly]
    #[arg(long, value_name = "N", value_parser = count(1, MAX_THIN))]
    thin: Option<usize>,
    /// The acceptance rate that warmup aims for; a higher one gives smaller steps [default: 0.8, or more after
    /// divergences]
    #[arg(long, value_name = "RATE", value_parser = fraction)]
    target_accept: Option<f64>,
    /// The kind of metric [default: whichever repays its cost]
    #[arg(long, value_name = "KIND", value_parser = metric())]
    metric: Option<MetricKind>,
    /// Start each chain at one random point, without climbing from several
    #[arg(long)]
    no_start_search: bool,
    /// Leave a chain that is stuck in warmup where it is
    #[arg(long)]
    no_restarts: bool,
    /// Never take a leapfrog step again in smaller parts
    #[arg(long)]
    no_split_steps: bool,
    /// Sample hierarchies as they are written, without learning how far to centre them
    #[arg(long)]
    no_centring: bool,
}

// The options of a run of NUTS that have no bearing on its draws.
#[derive(Args)]
pub struct RunningArguments {
    /// Threads to use; the draws do not depend on it [default: from the cores and the chains]
    #[arg(long, value_name = "N", value_parser = count(1, MAX_THREADS))]
    threads: Option<usize>,
    /// The least time between checkpoints
    #[arg(long = "checkpoint-every", value_name = "SECONDS", default_value_t = 1.0, value_parser = seconds)]
    pub checkpoint_seconds: f64,
    #[command(flatten)]
    pub table: TableArguments,
}

#[derive(Args)]
pub struct SummaryArguments {
    /// A fit's folder, or one file of Stan CSV for each chain
    #[arg(required = true)]
    pub fit: Vec<PathBuf>,
    /// Print JSON, with every chosen column in full precision
    #[arg(long)]
    pub json: bool,
    /// Print the same figures as CSV, without the verdict
    #[arg(long, conflicts_with = "json")]
    pub csv: bool,
    #[command(flatten)]
    pub table: TableArguments,
}

#[derive(Args)]
#[command(next_help_heading = "Summary")]
pub struct IntervalArguments {
    /// The kind of credible interval
    #[arg(long, value_name = "KIND", default_value = "equal-tailed")]
    interval: IntervalChoice,
    /// The posterior mass inside the interval
    #[arg(long, default_value_t = 0.95, value_parser = fraction)]
    mass: f64,
}

#[derive(Args)]
pub struct TableArguments {
    #[command(flatten)]
    interval: IntervalArguments,
    /// Show only these variables or elements, such as 'mu,theta[2],alpha[Hennepin]'
    #[arg(long, value_name = "NAMES")]
    pub variables: Vec<String>,
    /// Show every column, however many there are
    #[arg(long)]
    pub all: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum IntervalChoice {
    #[value(alias = "eti")]
    EqualTailed,
    #[value(alias = "hdi")]
    HighestDensity,
}

#[derive(Args)]
pub struct LogDensityArguments {
    #[command(flatten)]
    pub files: ModelArguments,
    /// A JSON file with an array of unconstrained vectors
    #[arg(long, value_name = "POINTS")]
    pub at: PathBuf,
    /// Also give every output column at each point
    #[arg(long)]
    pub values: bool,
    /// Also time this many gradients, cycling through the points
    #[arg(long, value_name = "N", value_parser = count(1, u32::MAX.into()))]
    pub repeat: Option<usize>,
    /// Threads to share each gradient of a large model; no result depends on it
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = count(1, MAX_THREADS))]
    pub threads: usize,
}

#[derive(Args)]
pub struct CompileArguments {
    #[command(flatten)]
    pub files: ModelArguments,
    /// The stage to print; those after `ir` need the model's data
    #[arg(long, value_name = "STAGE", value_parser = stage())]
    pub emit: Stage,
}

impl Command {
    /// Checks what no single argument can.
    pub fn validated(self) -> Result<Self, clap::Error> {
        match &self {
            Self::Sample(sample) if sample.chains() as u64 * sample.draws as u64 > MAX_DRAWS => {
                let message = format!("--chains times --draws may be at most {MAX_DRAWS}\n");
                Err(clap::Error::raw(ErrorKind::ValueValidation, message))
            }
            _ => Ok(self),
        }
    }

    pub fn threads(&self) -> usize {
        match self {
            Self::Sample(sample) => sample.running.threads.unwrap_or_else(|| threads_for(sample.chains())),
            Self::Resume(resume) => {
                let chains = || Run::read(&resume.fit).map_or(1, |run| run.settings.chains);
                resume.running.threads.unwrap_or_else(|| threads_for(chains()))
            }
            Self::Vi(ViArguments { search, .. })
            | Self::Laplace(LaplaceArguments { search, .. })
            | Self::Optimize(OptimizeArguments { search, .. }) => search.threads.unwrap_or_else(|| threads_for(1)),
            Self::Summary(_) | Self::Merge(_) | Self::Workflow(_) => threads_for(1),
            Self::LogDensity(arguments) => arguments.threads,
            _ => 1,
        }
    }
}

/// Chains differ in length, so sharing cores finishes sooner than queueing for them.
pub fn threads_for(chains: usize) -> usize {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    chains.clamp(cores, 2 * cores)
}

impl SampleArguments {
    pub fn chains(&self) -> usize {
        self.chains.unwrap_or(if self.chain_id.is_some() { 1 } else { 4 })
    }
}

impl NutsArguments {
    /// All but the seed and the starts.
    pub fn settings(&self, run: &RunSettings) -> Settings {
        Settings {
            chains: run.chains,
            first_chain: run.chain_id(0).saturating_sub(1),
            warmup: self.warmup,
            thin: self.thin,
            target_accept: self.target_accept,
            max_depth: run.nuts().map_or(Settings::default().max_depth, |nuts| nuts.max_depth),
            metric: self.metric,
            searches_starts: !self.no_start_search,
            restarts: !self.no_restarts,
            splits_steps: !self.no_split_steps,
            recentres: !self.no_centring,
            ..Settings::default()
        }
    }

    /// The options that overrode an automatic choice, as they would be written.
    pub fn options(&self) -> Vec<String> {
        let options = [
            self.warmup.map(|warmup| format!("--warmup={warmup}")),
            self.thin.map(|thin| format!("--thin={thin}")),
            self.target_accept.map(|rate| format!("--target-accept={rate}")),
            self.metric.map(|metric| format!("--metric={}", metric.name())),
            self.no_start_search.then(|| "--no-start-search".into()),
            self.no_restarts.then(|| "--no-restarts".into()),
            self.no_split_steps.then(|| "--no-split-steps".into()),
            self.no_centring.then(|| "--no-centring".into()),
        ];
        options.into_iter().flatten().collect()
    }
}

impl TableArguments {
    /// For a table without intervals.
    pub fn showing(variables: Vec<String>, all: bool) -> Self {
        Self { interval: IntervalArguments { interval: IntervalChoice::EqualTailed, mass: 0.95 }, variables, all }
    }

    pub fn interval(&self) -> Interval {
        self.interval.interval()
    }
}

impl IntervalArguments {
    pub fn interval(&self) -> Interval {
        let kind = match self.interval {
            IntervalChoice::EqualTailed => IntervalKind::EqualTailed,
            IntervalChoice::HighestDensity => IntervalKind::HighestDensity,
        };
        Interval { kind, mass: self.mass }
    }
}

pub fn count(least: u64, most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least..=most)
}

pub fn fraction(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|&value| 0.0 < value && value < 1.0)
        .ok_or("expected a number between 0 and 1, such as 0.9")
}

fn seconds(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|value| (0.0..=1e9).contains(value)).ok_or("expected a number of seconds, such as 60")
}

fn metric() -> impl TypedValueParser<Value = MetricKind> {
    PossibleValuesParser::new(MetricKind::ALL.map(MetricKind::name))
        .try_map(|name| MetricKind::ALL.into_iter().find(|kind| kind.name() == name).ok_or("no such metric"))
}

fn stage() -> impl TypedValueParser<Value = Stage> {
    PossibleValuesParser::new(Stage::ALL.iter().map(|stage| stage.name()))
        .try_map(|name| Stage::ALL.iter().copied().find(|stage| stage.name() == name).ok_or("no such stage"))
}
