//! Collapses a sum of squares of linear forms. With `A = QR`,
//!
//! ```text
//! sum((A x + c)[n]^2)  =>  sum((R x + Q'c)[k]^2) + residual
//! ```
//!
//! so a regression keeps one row per coefficient, and a hierarchy a few per group. Unknowns are eliminated rarest first,
//! each among just the rows that lead with it, and only where that causes little fill. Eliminating a constant column is
//! centring; expanding the square instead would lose the digits.

use ppl_math::wide::{add_scaled, dot};
use rustc_hash::{FxHashMap, FxHashSet};

use super::sums::{Sum, by_column};
use crate::graph::{Form, Graph, NodeId, Origin, Term};

/// The most multiplications to spend on one block of rows.
const MAX_WORK: usize = 1 << 32;

/// What is left of a column, relative to its size, once it depends on those before it.
const RANK_TOLERANCE: f64 = 1e-13;

/// So many similar rows of the factor make a column of their own.
const OWN_COLUMN: usize = 8;

/// A factor with this few terms is quicker as straight-line code, which skips its zeros.
const UNROLLED_TERMS: usize = 120;

pub fn collapse(graph: &mut Graph, sum: &mut Sum) {
    let mut changes = Sum::default();
    for (_, squares) in by_column(graph, &sum.terms, |form| form == Form::Square) {
        for sign in [1.0, -1.0] {
            let squares: Vec<Term> = squares.iter().copied().filter(|term| term.1 * sign > 0.0).collect();
            if let Some(factor) = Rows::of(graph, &squares).and_then(Rows::factorised) {
                let origin = graph.origin(squares[0].0).part("factor");
                changes.offset += sign * factor.residual;
                changes.terms.extend(squares.iter().map(|&(node, weight)| (node, -weight)));
                changes.terms.extend(factor.squares(graph, origin).into_iter().map(|node| (node, sign)));
            }
        }
    }
    if !changes.terms.is_empty() {
        sum.offset += changes.offset;
        sum.terms.extend(changes.terms);
        sum.merge();
    }
}

/// Linear forms in numbered unknowns, whose squares are summed.
#[derive(Default)]
struct Rows {
    /// Rarest first.
    unknowns: Vec<NodeId>,
    /// Each row's terms are in the order of their unknowns.
    terms: Vec<(u32, f64)>,
    rows: Vec<Row>,
    residual: f64,
}

#[derive(Clone)]
struct Row {
    terms: std::ops::Range<usize>,
    offset: f64,
}

impl Rows {
    fn of(graph: &Graph, squares: &[Term]) -> Option<Self> {
        let forms = || {
            squares
                .iter()
                .map(|&(square, weight)| (graph.viewed_linear(&graph.operands(square)[0]), weight.abs().sqrt()))
        };
        // Forms within the forms are opened if they share their unknowns, as a shared `mu[n]` does.
        let atoms: FxHashSet<NodeId> = forms().flat_map(|(form, _)| form.nodes).copied().collect();
        let inner: FxHashSet<NodeId> = atoms.iter().flat_map(|atom| graph.viewed_linear(atom).nodes).copied().collect();
        let opens = 3 * inner.len() < 2 * atoms.len();
        if squares.len() < 2 || (!opens && atoms.len() >= squares.len()) {
            return None;
        }
        let (mut this, mut numbers, mut counts) = (Self::default(), FxHashMap::default(), Vec::new());
        let mut sum = Sum::default();
        for (form, scale) in forms() {
            sum.offset = scale * form.offset;
            for (node, weight) in form.terms() {
                if opens {
                    sum.add_inlined(graph, node, scale * weight)
                } else {
                    sum.terms.push((node, scale * weight))
                }
            }
            sum.merge();
            if sum
                .terms
                .iter()
                .map(|term| term.1)
                .chain([sum.offset])
                .any(|x| x != 0.0 && !(1e-100..1e100).contains(&x.abs()))
            {
                return None;
            }
            let start = this.terms.len();
            for (node, weight) in sum.terms.drain(..) {
                let number = *numbers.entry(node).or_insert_with(|| {
                    counts.push((0usize, node, counts.len()));
                    counts.len() - 1
                });
                counts[number].0 += 1;
                this.terms.push((number as u32, weight));
            }
            this.rows.push(Row { terms: start..this.terms.len(), offset: sum.offset });
        }
        counts.sort_unstable();
        let mut ranks = vec![0; counts.len()];
        counts.iter().zip(0..).for_each(|(count, rank)| ranks[count.2] = rank);
        this.unknowns = counts.into_iter().map(|count| count.1).collect();
        this.terms.iter_mut().for_each(|term| term.0 = ranks[term.0 as usize]);
        this.rows.iter().for_each(|row| this.terms[row.terms.clone()].sort_unstable_by_key(|term| term.0));
        Some(this)
    }

    fn cost(&self) -> usize {
        self.rows.iter().map(|row| row.terms.len() + 2).sum()
    }

    /// `None` unless the factor is much less work.
    fn factorised(mut self) -> Option<Self> {
        let before = self.cost();
        // Fill among the commonest unknowns is harmless: at worst it makes one triangle, small beside the rows.
        let first_common = self.unknowns.len().saturating_sub((self.terms.len() / 2).isqrt()) as u32;
        let mut waiting: Vec<Vec<Row>> = vec![Vec::new(); self.unknowns.len()];
        std::mem::take(&mut self.rows).into_iter().for_each(|row| self.file(row, &mut waiting));
        let mut places = vec![usize::MAX; self.unknowns.len()];
        for lead in 0..waiting.len() {
            let block = std::mem::take(&mut waiting[lead]);
            let mut support = Vec::new();
            for &(unknown, _) in block.iter().flat_map(|row| &self.terms[row.terms.clone()]) {
                if std::mem::replace(&mut places[unknown as usize], 0) == usize::MAX {
                    support.push(unknown);
                }
            }
            support.sort_unstable();
            support.iter().enumerate().for_each(|(place, &unknown)| places[unknown as usize] = place);
            if block.len() > 1 && self.is_worth_eliminating(&block, &support, first_common) {
                let mut rows = self.triangulate(&block, &support, &places).into_iter();
                self.rows.extend(rows.next());
                rows.for_each(|row| self.file(row, &mut waiting));
            } else {
                self.rows.extend(block);
            }
            support.iter().for_each(|&unknown| places[unknown as usize] = usize::MAX);
        }
        (10 * self.cost() <= 7 * before).then_some(self)
    }

    fn file(&mut self, row: Row, waiting: &mut [Vec<Row>]) {
        match self.terms[row.terms.clone()].first() {
            Some(&(lead, _)) => waiting[lead as usize].push(row),
            None => self.residual += row.offset * row.offset,
        }
    }

    fn is_worth_eliminating(&self, block: &[Row], support: &[u32], first_common: u32) -> bool {
        let rare_in = |row: &Row| self.terms[row.terms.clone()].partition_point(|term| term.0 < first_common);
        let causes_no_fill =
            block.iter().map(rare_in).max() == Some(support.partition_point(|&unknown| unknown < first_common));
        let (width, kept) = (support.len(), block.len().min(support.len()));
        let shrinks = kept * width - kept * (kept - 1) / 2 <= block.iter().map(|row| row.terms.len()).sum();
        (causes_no_fill || shrinks) && block.len() * width * kept <= MAX_WORK
    }

    /// The R factor of a block, by modified Gram-Schmidt.
    fn triangulate(&mut self, block: &[Row], support: &[u32], places: &[usize]) -> Vec<Row> {
        let (height, width) = (block.len(), support.len());
        let mut columns = vec![0.0; height * (width + 1)];
        for (i, row) in block.iter().enumerate() {
            self.terms[row.terms.clone()]
                .iter()
                .for_each(|&(unknown, weight)| columns[places[unknown as usize] * height + i] = weight);
            columns[width * height + i] = row.offset;
        }
        let floors: Vec<f64> =
            columns.chunks(height).map(|column| RANK_TOLERANCE * dot(column, column).sqrt()).collect();
        let mut rows = Vec::new();
        for j in 0..width {
            let (pivot, later) = columns[j * height..].split_at_mut(height);
            let square = dot(pivot, pivot);
            let norm = square.sqrt();
            if norm <= floors[j] {
                continue;
            }
            let mut row = Row { terms: self.terms.len()..0, offset: 0.0 };
            self.terms.push((support[j], norm));
            for (k, column) in (j + 1..).zip(later.chunks_mut(height)) {
                // A second sweep removes what rounding left of the first, which matters for data far from zero.
                let mut project = || {
                    let share = dot(pivot, column) / square;
                    add_scaled(-share, pivot, column);
                    share
                };
                let entry = norm * if j == 0 { project() + project() } else { project() };
                if k == width {
                    row.offset = entry;
                } else if entry.abs() > 0.001 * floors[k] {
                    self.terms.push((support[k], entry));
                }
            }
            row.terms.end = self.terms.len();
            rows.push(row);
        }
        self.residual += dot(&columns[width * height..], &columns[width * height..]);
        rows
    }

    /// The squares of the rows. Those that lead with like unknowns share a column, in the order of those unknowns.
    fn squares(mut self, graph: &mut Graph, origin: Origin) -> Vec<NodeId> {
        let mut appearances = vec![0usize; self.unknowns.len()];
        self.rows
            .iter()
            .flat_map(|row| &self.terms[row.terms.clone()])
            .for_each(|term| appearances[term.0 as usize] += 1);
        let lead = |row: &Row| self.terms[row.terms.start].0 as usize;
        self.rows.sort_by_key(|row| self.unknowns[lead(row)]);
        // A long row belongs to the triangle of the common unknowns.
        let kind =
            |row: &Row| (graph.node(self.unknowns[lead(row)]).column, appearances[lead(row)], row.terms.len() / 12);
        let kinds: Vec<_> = self.rows.iter().map(kind).collect();
        let mut sizes = FxHashMap::<_, usize>::default();
        kinds.iter().for_each(|&kind| *sizes.entry(kind).or_default() += 1);
        let shared_terms =
            self.rows.iter().zip(&kinds).filter(|(_, kind)| sizes[*kind] < OWN_COLUMN).map(|(row, _)| row.terms.len());
        let is_unrolled = shared_terms.sum::<usize>() <= UNROLLED_TERMS;
        let square = |(row, kind): (&Row, _)| {
            let origin = match sizes[&kind] >= OWN_COLUMN {
                true => origin.part(kind),
                false => origin.part(is_unrolled.then_some(row.terms.start)),
            };
            let mut terms: Vec<Term> =
                self.terms[row.terms.clone()].iter().map(|term| (self.unknowns[term.0 as usize], term.1)).collect();
            terms.sort_unstable_by_key(|term| term.0);
            let form = graph.intern_linear(origin, row.offset, &terms);
            graph.intern(origin, Form::Square, &[form])
        };
        self.rows.iter().zip(kinds).map(square).collect()
    }
}
