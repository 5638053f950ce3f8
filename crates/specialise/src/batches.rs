//! Rewrites a plan so that one evaluation sees one minibatch of the observations.
//!
//! ```text
//! kernel of N rows { cells[a + row] = f(column 0) }          kernel of N rows, shuffled, one batch at a time {
//! kernel of N rows { cells[s] = sum of g(cells[a + row]) }     cells[s] = sum of g(f(column 1)) }
//! density = cells[s]                                         density = batches * cells[s]
//! ```
//!
//! The mean over the batches is the whole density. A step is *long* if it has more rows than a batch and than the
//! position, since work on the scale of the position is done in any case. Every long step must either sum straight into
//! the density, or be computed row by row within one that does.

use ppl_ir::Span;
use ppl_ir::plan::{
    Access, Batching, Callee, Cell, Data, Inst, Kernel, Pattern, Plan, Ragged, Rows, Step, Storage, Value, dense_row,
};

/// Why the observations cannot be taken a few at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dependence {
    /// Each row needs earlier ones.
    Recurrence,
    /// One matrix routine works on all rows.
    Matrix,
    /// Rows are combined before they reach the density.
    Combined,
    /// The statement could not be specialised, so its rows are unknown.
    AsWritten,
}

/// `shuffled(n)` gives an order of `0..n`. `None` means that no step is long, so batches would save nothing.
pub fn batched(
    plan: &Plan,
    size: usize,
    shuffled: impl Fn(u32) -> Vec<u32>,
) -> Result<Option<Plan>, (Dependence, Span)> {
    let limit = size.max(plan.inputs as usize);
    let long_kernels = plan.steps.iter().filter_map(|step| match step {
        Step::Kernel(kernel) if kernel.rows as usize > limit => Some(kernel),
        _ => None,
    });
    let mut gatherer = Gatherer { old: &plan.data, new: (*plan.data).clone(), producers: long_kernels.collect() };

    let (mut for_density, mut for_checks) = (vec![false; plan.cells as usize], vec![false; plan.cells as usize]);
    let summed = plan.summands.iter().flat_map(|summand| [Some(summand.cell), summand.scale]);
    summed.flatten().for_each(|cell| for_density[cell as usize] = true);
    plan.violations.into_iter().for_each(|cell| for_checks[cell as usize] = true);
    let (mut steps, mut sums, mut whole, mut rows) = (Vec::new(), Vec::new(), Vec::new(), 0);
    for step in plan.steps.iter().rev() {
        let is_for_density = changes(step, &plan.data, &for_density);
        if !is_for_density && !changes(step, &plan.data, &for_checks) {
            continue;
        }
        let step = match step {
            Step::Kernel(kernel) if kernel.rows as usize > limit => match kernel.sole_sum() {
                Some(cell) if !is_for_density || plan.summands.iter().any(|summand| summand.cell == cell) => {
                    rows += if is_for_density { kernel.rows } else { 0 };
                    sums.push(cell);
                    Step::Kernel(gatherer.kernel(kernel, &shuffled(kernel.rows)))
                }
                _ => {
                    whole.push((kernel.cost(&plan.data), kernel.span));
                    step.clone()
                }
            },
            _ => dependence(step, limit).map_or_else(|| Ok(step.clone()), Err)?,
        };
        mark_reads(&step, &gatherer.new, if is_for_density { &mut for_density } else { &mut for_checks });
        steps.push(step);
    }
    steps.reverse();

    let whole_cost: f64 = whole.iter().map(|(cost, _)| cost).sum();
    let costliest = whole.iter().max_by(|a, b| a.0.total_cmp(&b.0));
    if let Some(&(_, span)) = costliest.filter(|_| rows == 0 || whole_cost > 0.25 * plan.cost()) {
        return Err((Dependence::Combined, span));
    }
    if rows == 0 {
        let outlined = steps.iter().flat_map(Step::opaques).find(|opaque| !matches!(opaque.callee, Callee::Matrix(_)));
        return outlined.map_or(Ok(None), |opaque| Err((Dependence::AsWritten, opaque.span)));
    }
    let (count, mut summands) = ((rows as usize).div_ceil(size) as u32, plan.summands.clone());
    summands.iter_mut().filter(|summand| sums.contains(&summand.cell)).for_each(|it| it.weight *= f64::from(count));
    let batching = Some(Batching { count, rows, sums });
    Ok(Some(Plan { data: gatherer.new.into(), steps, summands, batching, ..plan.clone() }))
}

fn dependence(step: &Step, limit: usize) -> Option<(Dependence, Span)> {
    if let Some(kernel) = step.kernels().iter().find(|kernel| kernel.rows as usize > limit) {
        return Some((Dependence::Recurrence, kernel.span));
    }
    let opaques = step.opaques();
    let long =
        opaques.iter().find(|it| opaques.len() > limit || it.ranges().iter().any(|cells| cells.len() > limit))?;
    let cause = match long.callee {
        _ if opaques.len() > limit => Dependence::Recurrence,
        Callee::Matrix(_) => Dependence::Matrix,
        _ => Dependence::AsWritten,
    };
    Some((cause, long.span))
}

/// Whether the step changes a marked cell. An outlined statement may also reject or print, so it always counts.
fn changes(step: &Step, data: &Data, marks: &[bool]) -> bool {
    let by_kernel = |kernel: &Kernel| {
        kernel.body.iter().any(|inst| inst.is_effect() && inst.any_cell(kernel.rows, data, |cell| marks[cell]))
    };
    step.kernels().iter().any(by_kernel)
        || step.opaques().iter().any(|opaque| {
            !matches!(opaque.callee, Callee::Matrix(_)) || opaque.result.clone().any(|cell| marks[cell as usize])
        })
}

fn mark_reads(step: &Step, data: &Data, marks: &mut [bool]) {
    for kernel in step.kernels() {
        kernel.body.iter().filter(|inst| !inst.is_effect()).for_each(|inst| inst.mark_cells(kernel.rows, data, marks));
    }
    step.opaques().iter().for_each(|opaque| opaque.mark_cells(data, marks));
}

/// Copies chosen rows of kernels, with their data.
struct Gatherer<'p> {
    old: &'p Data,
    new: Data,
    /// The long kernels, whose results are computed again where they are read.
    producers: Vec<&'p Kernel>,
}

impl Gatherer<'_> {
    fn kernel(&mut self, kernel: &Kernel, rows: &[u32]) -> Kernel {
        let mut gathered = Kernel { body: Vec::new(), ..*kernel };
        let sum = kernel.body.iter().position(Inst::is_effect).expect("the kernel has a sum");
        self.append(kernel, Value(sum as u32), rows, &mut gathered);
        gathered
    }

    /// Appends what `result` needs, taken at `rows`.
    fn append(&mut self, kernel: &Kernel, result: Value, rows: &[u32], to: &mut Kernel) -> Value {
        let mut is_needed = vec![false; result.index() + 1];
        is_needed[result.index()] = true;
        for i in (0..is_needed.len()).rev() {
            if is_needed[i] {
                kernel.body[i].operands().iter().for_each(|operand| is_needed[operand.index()] = true);
            }
        }
        let mut renamed = vec![Value(0); is_needed.len()];
        for i in (0..is_needed.len()).filter(|&i| is_needed[i]) {
            let mut inst = kernel.body[i];
            inst.operands_mut().iter_mut().for_each(|operand| *operand = renamed[operand.index()]);
            renamed[i] = match inst {
                Inst::Column(start) => {
                    self.new.reals.extend(rows.iter().map(|&row| self.old.reals[start + row as usize]));
                    to.push(Inst::Column(self.new.reals.len() - rows.len()))
                }
                Inst::Read(Access { base, pattern: Pattern::Contiguous }) => {
                    self.read(rows.iter().map(|row| base + row).collect(), to)
                }
                Inst::Read(Access { base, pattern: Pattern::Indexed(start) }) => {
                    self.read(rows.iter().map(|&row| base + self.old.indices[start + row as usize]).collect(), to)
                }
                Inst::Product(matrix) => {
                    self.new.ragged.push(self.matrix(matrix.storage, kernel.rows, rows));
                    to.push(Inst::Product(Rows { storage: Storage::Ragged(self.new.ragged.len() - 1), ..matrix }))
                }
                inst => to.push(inst),
            };
        }
        renamed[result.index()]
    }

    fn read(&mut self, cells: Vec<Cell>, to: &mut Kernel) -> Value {
        let (first, last) = cells.iter().fold((Cell::MAX, 0), |(first, last), &cell| (first.min(cell), last.max(cell)));
        let written = self.producers.iter().flat_map(|&kernel| kernel.body.iter().map(move |inst| (kernel, inst)));
        let producer = written.into_iter().find_map(|(kernel, inst)| match *inst {
            Inst::Write(Access { base, .. }, value) if base <= first && last < base + kernel.rows => {
                Some((kernel, base, value))
            }
            _ => None,
        });
        if let Some((kernel, base, value)) = producer {
            to.guarded |= kernel.guarded;
            return self.append(kernel, value, &Vec::from_iter(cells.iter().map(|cell| cell - base)), to);
        }
        let pattern = Pattern::Indexed(self.new.indices.len());
        self.new.indices.extend(cells);
        to.push(Inst::Read(Access { base: 0, pattern }))
    }

    /// A dense matrix becomes ragged too, since its tiles would not line up with the batches.
    fn matrix(&self, storage: Storage, all_rows: u32, rows: &[u32]) -> Ragged {
        let mut gathered = Ragged { starts: vec![0], ..Ragged::default() };
        for &row in rows {
            match storage {
                Storage::Dense { start, width } => {
                    let (first, stride) = dense_row(all_rows, width, row);
                    gathered.cells.extend(0..width);
                    gathered.weights.extend((0..width as usize).map(|k| self.old.reals[start + first + k * stride]));
                }
                Storage::Ragged(number) => {
                    let Ragged { starts, cells, weights } = &self.old.ragged[number];
                    let terms = starts[row as usize] as usize..starts[row as usize + 1] as usize;
                    gathered.cells.extend(&cells[terms.clone()]);
                    gathered.weights.extend(&weights[terms]);
                }
            }
            gathered.starts.push(gathered.cells.len() as u32);
        }
        gathered
    }
}
