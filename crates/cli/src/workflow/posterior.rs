//! A saved fit, with its model and its draws.

use std::ops::Range;
use std::path::{Path, PathBuf};

use ppl_io::{Block, Fit, Method, Run, Verdict};
use ppl_model::workflow::{Factored, Saved};
use ppl_model::{Diagnostic, Program};
use rayon::prelude::*;

use crate::failure::Failure;
use crate::inputs::Inputs;
use crate::report::{DRAWS_BUDGET, Findings};

/// The most values of draws that are held at once. Beyond it, the draws are thinned.
pub const MOST_VALUES: usize = 1 << 27;

pub struct Posterior {
    pub folder: PathBuf,
    pub run: Run,
    pub program: Program,
    /// The method's, then the model's.
    pub columns: Vec<String>,
}

/// Some columns of the draws: for each chain, a row-major table.
pub struct Draws {
    pub chains: Vec<Vec<f64>>,
    pub width: usize,
    /// In each chain.
    pub length: usize,
}

impl Posterior {
    pub fn open(folder: &Path) -> Result<(Self, Saved), Failure> {
        let Fit { run, columns, .. } = Fit::open(folder)?;
        if run.settings.method == Method::Optimize {
            let message = format!("the fit in `{}` is one point, and this needs draws", folder.display());
            return Err(Diagnostic::new(message).help("fit the model with `ppl sample`").into());
        }
        let Inputs { program, data, .. } = Inputs::of_fit(folder, &run)?;
        let saved = program.saved(data, run.seed)?;
        let posterior = Self { folder: folder.into(), run, program, columns };
        if posterior.columns.get(posterior.parameters(&saved)) != Some(&saved.columns()[..saved.width()]) {
            return Err(Failure::new(format!("the draws in `{}` are not those of its model", folder.display())));
        }
        Ok((posterior, saved))
    }

    /// The same, with the terms of the model told apart, and every point.
    pub fn open_factored(folder: &Path) -> Result<(Self, Factored, Draws), Failure> {
        let (posterior, saved) = Self::open(folder)?;
        let points = posterior.read(&Vec::from_iter(posterior.parameters(&saved)))?;
        let factored = saved.factor(points.row(0).to_vec())?;
        Ok((posterior, factored, points))
    }

    pub fn parameters(&self, saved: &Saved) -> Range<usize> {
        let first = self.run.settings.method.columns().len();
        first..first + saved.width()
    }

    pub fn count(&self) -> usize {
        self.run.settings.chains * self.run.settings.draws
    }

    /// Hands `visit` the blocks of all columns before `end`.
    pub fn blocks(&self, end: usize, mut visit: impl FnMut(&Block)) -> Result<(), Failure> {
        Ok(Fit::open(&self.folder)?
            .blocks_before(end, DRAWS_BUDGET)
            .try_for_each(|block| block.map(|it| visit(&it)))?)
    }

    /// `wanted` must rise.
    pub fn read(&self, wanted: &[usize]) -> Result<Draws, Failure> {
        let mut draws = self.room_for(wanted.len());
        self.blocks(wanted.last().map_or(0, |last| last + 1), |block| draws.take(block, wanted))?;
        Ok(draws)
    }

    pub fn room_for(&self, width: usize) -> Draws {
        let length = self.run.settings.draws.min(MOST_VALUES / (width * self.run.settings.chains).max(1)).max(1);
        Draws { chains: vec![vec![0.0; length * width]; self.run.settings.chains], width, length }
    }

    /// What casts doubt on anything that is made from `draws`.
    pub fn findings(&self, draws: &Draws) -> Findings {
        let (mut findings, folder) = (Findings::default(), self.folder.display());
        if self.run.outcome.as_ref().is_some_and(|outcome| outcome.verdict == Verdict::Warning) {
            findings.warnings.push(format!("The fit itself has a warning. See `ppl summary {folder}`."));
        }
        if self.run.approximation.is_some() {
            findings.notes.push(format!("The draws in {folder} are from an approximation."));
        }
        if draws.count() < self.count() {
            findings.notes.push(format!(
                "To fit in memory, this takes {} of the {} draws.",
                draws.count(),
                self.count()
            ));
        }
        findings
    }
}

impl Draws {
    pub fn count(&self) -> usize {
        self.chains.len() * self.length
    }

    /// Counts chain after chain.
    pub fn row(&self, number: usize) -> &[f64] {
        &self.chains[number / self.length][number % self.length * self.width..][..self.width]
    }

    pub fn column(&self, place: usize) -> Vec<f64> {
        self.chains.iter().flat_map(|chain| chain[place..].iter().step_by(self.width)).copied().collect()
    }

    /// Copies in those of the `wanted` columns that `block` has.
    pub fn take(&mut self, Block { columns, chains }: &Block, wanted: &[usize]) {
        let places = wanted.partition_point(|&it| it < columns.start)..wanted.partition_point(|&it| it < columns.end);
        self.chains.par_iter_mut().zip(chains).for_each(|(own, table)| {
            let rows = table.len() / columns.len();
            for row in 0..self.length {
                let values = &table[row * rows / self.length * columns.len()..];
                places.clone().for_each(|place| own[row * self.width + place] = values[wanted[place] - columns.start]);
            }
        });
    }
}

/// Fills the rows of a table on rayon's current pool. `start` makes one thread's function of a row and its number.
pub fn fill_rows<F: FnMut(usize, &mut [f64]) -> Result<(), Failure>>(
    table: &mut [f64],
    width: usize,
    start: impl Fn() -> Result<F, Failure> + Sync,
) -> Result<(), Failure> {
    let share = (table.len() / width.max(1)).div_ceil(rayon::current_num_threads()).max(1);
    let outcomes: Vec<_> = table
        .par_chunks_mut(share * width.max(1))
        .enumerate()
        .map(|(part, rows)| {
            let mut fill = start()?;
            rows.chunks_mut(width).zip(part * share..).try_for_each(|(row, number)| fill(number, row))
        })
        .collect();
    outcomes.into_iter().collect()
}
