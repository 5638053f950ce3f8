//! `ppl profile`.

use std::fmt::Write as _;
use std::time::Duration;

use ppl_infer::{Density, Stream};
use ppl_model::{Model, Obstacle, Sources, Span, Treatment};
use rand::RngExt;

use crate::arguments::ModelArguments;
use crate::failure::Failure;
use crate::inputs::Inputs;
use crate::{FIXED_SEED, terminal};

const DURATION: Duration = Duration::from_millis(200);
const TRIES: i32 = 100;
const STATEMENT_WIDTH: usize = 44;

pub fn run(arguments: &ModelArguments) -> Result<(), Failure> {
    let Inputs { program, data, .. } = Inputs::load(arguments)?;
    let model = program.compile(data, FIXED_SEED)?;
    let profile = model.profile(&usable_point(&model)?, DURATION)?;
    let time = |share: f64| format!("{:.1?}", Duration::from_secs_f64(share * profile.seconds));
    let mut text = format!("One gradient takes {} on one thread.\n\n", time(1.0));
    if let Some(obstacle) = profile.obstacle {
        return terminal::print(&format!("{text}The whole model runs as written: {}.\n", reason(obstacle)));
    }
    let mut row = |place: &str, time: &str, share: &str, statement: &str, treatment: &str| {
        let _ = writeln!(text, "{place:>6} {time:>9} {share:>5}  {statement:STATEMENT_WIDTH$}  {treatment}");
    };
    let figures =
        |share: f64| if share > 0.0 { [time(share), format!("{:.0}%", 100.0 * share)] } else { Default::default() };
    row("line", "time", "share", "statement", "treatment");
    for statement in &profile.statements {
        let ([place, source], [time, share]) = (located(program.sources(), statement.span), figures(statement.share));
        row(&place, &time, &share, &source, &described(statement.treatment));
    }
    let [time, share] = figures(profile.common_share);
    row("", &time, &share, "(all straight-line code, and copying)", "");
    terminal::print(&text)
}

/// A random point with a density, or failing that, the last one tried.
fn usable_point(model: &Model) -> Result<Vec<f64>, Failure> {
    let (mut evaluator, mut rng) = (model.evaluator(), Stream::Outputs.rng(FIXED_SEED, 0));
    let (mut position, mut gradient) = (vec![0.0; model.dimension()], vec![0.0; model.dimension()]);
    for attempt in 0..TRIES {
        let radius = 2f64.powi(attempt % 4 - 2);
        position.fill_with(|| rng.random_range(-radius..radius));
        if evaluator.evaluate(&position, &mut gradient)?.is_finite() {
            break;
        }
    }
    Ok(position)
}

/// The line, with the file's name if it is an include, and the start of the statement.
fn located(sources: &Sources, span: Span) -> [String; 2] {
    let (file, (line, _)) = (sources.file(span), sources.line_and_column(span));
    let name = file.path.file_name().filter(|_| file.start > 0).map(|name| format!("{}:", name.display()));
    let words: Vec<&str> = sources.text(span).split_whitespace().take(STATEMENT_WIDTH).collect();
    [
        format!("{}{line}", name.unwrap_or_default()),
        console::truncate_str(&words.join(" "), STATEMENT_WIDTH, "...").into(),
    ]
}

fn described(treatment: Treatment) -> String {
    match treatment {
        Treatment::Hoisted => "hoisted: it does no arithmetic on parameters".into(),
        Treatment::Unused => "dropped: the density does not depend on it".into(),
        Treatment::Collapsed { from, to } => {
            format!("collapsed: {from} rows repeat or have sufficient statistics, leaving {to}")
        }
        Treatment::Vectorised { rows } => format!("vectorised: {rows} independent rows"),
        Treatment::Fused => "fused: computed where it is used".into(),
        Treatment::Recurrence { rows } => format!("recurrence: {rows} rows that need earlier ones"),
        Treatment::MatrixRoutine => "matrix routine: too large to expand".into(),
        Treatment::StraightLine => "straight-line: too few rows for a loop".into(),
        Treatment::AsWritten(obstacle @ (Obstacle::Solver | Obstacle::System)) => {
            format!("solver: {}", reason(obstacle))
        }
        Treatment::AsWritten(obstacle) => format!("run as written: {}", reason(obstacle)),
    }
}

fn reason(obstacle: Obstacle) -> &'static str {
    match obstacle {
        Obstacle::Shape => "an index, a size or a loop's length depends on a parameter",
        Obstacle::Failure => "whether it stops the run depends on a parameter",
        Obstacle::Recursion => "its recursion depends on a parameter",
        Obstacle::Print => "it prints",
        Obstacle::Length => "it has too many operations to specialise",
        Obstacle::Solver => "its function is straight-line code",
        Obstacle::System => "its function runs as written",
    }
}
