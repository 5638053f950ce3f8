//! Turns an approximation's draws into the rows of a fit.

use std::ops::Range;

use ppl_infer::Stream;
use ppl_infer::approximate::{Approximation, Draws};
use ppl_model::{Evaluator, Model};
use rayon::prelude::*;

use crate::failure::Failure;
use crate::new_fit::Columns;
use crate::report::DRAWS_BUDGET;

/// Gives the rows to `take`, in one table if they fit the budget for draws, and otherwise in several smaller ones.
/// Returns the number of draws whose generated quantities were rejected.
pub fn each_table(
    model: &Model,
    approximation: &Approximation,
    columns: &Columns,
    seed: u64,
    mut take: impl FnMut(Vec<f64>) -> Result<(), Failure>,
) -> Result<usize, Failure> {
    let (blocks, width) = (Vec::from_iter(approximation.blocks()), columns.names.len());
    let (block_length, affordable_rows) = (blocks[0].len(), DRAWS_BUDGET / size_of::<f64>() / width);
    let fits = blocks[blocks.len() - 1].end <= affordable_rows;
    let mut rejected = 0;
    for blocks in blocks.chunks(if fits { blocks.len() } else { (affordable_rows / 8 / block_length).max(1) }) {
        let mut table = vec![0.0; blocks.iter().map(Range::len).sum::<usize>() * width];
        let parts = table.par_chunks_mut(block_length * width).zip(blocks);
        let counts = parts.map_init(
            || model.evaluator(),
            |evaluator, (rows, places)| fill(rows, places.clone(), evaluator, approximation, columns, seed),
        );
        rejected += counts.collect::<Vec<_>>().into_iter().sum::<Result<usize, _>>()?;
        take(table)?;
    }
    Ok(rejected)
}

fn fill(
    rows: &mut [f64],
    places: Range<usize>,
    evaluator: &mut Evaluator,
    approximation: &Approximation,
    columns: &Columns,
    seed: u64,
) -> Result<usize, ppl_model::Error> {
    let Draws { positions, log_proposals } = approximation.draws(places.clone());
    let (mut rng, mut rejected) = (Stream::Outputs.rng(seed, places.start), 0);
    let (mut outputs, mut row) = (vec![0.0; columns.outputs], Vec::new());
    let draws = positions.chunks(positions.len() / places.len()).zip(log_proposals).zip(places);
    for (to, ((position, log_proposal), place)) in rows.chunks_mut(columns.names.len()).zip(draws) {
        rejected += usize::from(!evaluator.outputs(position, &mut rng, &mut outputs)?);
        let log_density = approximation.log_density(place);
        row.clear();
        columns.push_row(&[log_density, log_density, log_proposal], &outputs, &mut row);
        to.copy_from_slice(&row);
    }
    Ok(rejected)
}
