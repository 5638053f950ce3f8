//! Lays the weights of linear forms out as a dense matrix, tile by tile.

use std::sync::Arc;

use ppl_ir::plan::{Storage, dense_row};

use crate::graph::{Graph, NodeId};

/// The dense matrices of a plan, which follow its columns. A data matrix is copied last of all, once the graph has been
/// freed, because it is most of a large model's memory.
pub struct Matrices {
    end: usize,
    borrowed: Vec<Borrowed>,
}

struct Borrowed {
    start: usize,
    width: usize,
    source: Arc<Vec<f64>>,
    /// Where each row starts in `source`.
    rows: Vec<u32>,
}

impl Matrices {
    pub fn after(columns: &[f64]) -> Self {
        Self { end: columns.len(), borrowed: Vec::new() }
    }

    /// A matrix with a row for each of `forms`, and a column for each node of `vector`.
    pub fn add(&mut self, graph: &Graph, forms: &[NodeId], vector: &[NodeId], reals: &mut Vec<f64>) -> Storage {
        let (start, width) = (self.end, vector.len());
        self.end += forms.len() * width;
        let source = graph.as_borrowed(forms[0]).map(|(source, _)| source);
        let row = |&form: &NodeId| {
            let (matrix, row) = graph.as_borrowed(form)?;
            (Arc::ptr_eq(matrix, source?) && graph.operands(form) == vector).then_some(row)
        };
        if let (Some(source), Some(rows)) = (source, forms.iter().map(row).collect()) {
            self.borrowed.push(Borrowed { start, width, source: source.clone(), rows });
        } else {
            reals.resize(self.end, 0.0);
            fill(&mut reals[start..], width, forms.iter().map(|form| graph.viewed_linear(form).among(vector)));
        }
        Storage::Dense { start, width: width as u32 }
    }

    pub fn finish(self, reals: &mut Vec<f64>) {
        reals.resize(self.end, 0.0);
        for Borrowed { start, width, source, rows } in self.borrowed {
            fill(
                &mut reals[start..],
                width,
                rows.iter().map(|&row| source[row as usize..][..width].iter().copied().enumerate()),
            );
        }
    }
}

/// Each row gives its elements with their places.
fn fill(matrix: &mut [f64], width: usize, rows: impl ExactSizeIterator<Item = impl Iterator<Item = (usize, f64)>>) {
    let count = rows.len() as u32;
    for (elements, row) in rows.zip(0..) {
        let (first, stride) = dense_row(count, width as u32, row);
        elements.for_each(|(place, weight)| matrix[first + place * stride] = weight);
    }
}
