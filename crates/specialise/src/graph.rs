//! The simplified program: scalar nodes, each equal expression once, operands before their users.
//! Nodes of one form from one site make a *column*, which the scheduler turns into the rows of a kernel.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash, Hasher};

use std::sync::Arc;

use hashbrown::HashTable;
use ppl_ir::plan::Callee;
use ppl_ir::{Op, index_types, pad};
use ppl_math::Primitive;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::trace::Site;

index_types!(NodeId, ColumnId);

/// The first node is an operand of others, and never their user.
const NO_USER: NodeId = NodeId(0);

/// Marks the length of a linear node whose weights are a row of a matrix. The matrix's number precedes its terms.
const BORROWED: u32 = 1 << 31;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    Input,
    Constant,
    /// A constant plus weighted nodes, in the order of their numbers. It is the only form that adds or scales.
    Linear,
    Op(Op),
    Square,
    Reciprocal,
    /// With its place in [`Graph::primitives`].
    Primitive(u8),
    /// Has no value itself: its outputs do.
    Call,
    Output,
}

#[derive(Clone, Copy)]
pub struct Node {
    pub form: Form,
    pub column: ColumnId,
    /// Operands. For `Linear`: its first term, its first weight and its length. For `Constant`: the halves of its bits.
    /// For `Call`: its number. For `Output`: the call's node and the result's number.
    fields: [NodeId; 3],
}

#[derive(Clone, Copy)]
pub struct Linear<'g> {
    pub offset: f64,
    pub nodes: &'g [NodeId],
    pub weights: &'g [f64],
}

pub type Term = (NodeId, f64);

pub struct Call {
    pub callee: Callee,
    pub operands: Vec<Operand>,
    pub results: u32,
}

#[derive(PartialEq)]
pub struct Operand {
    pub shape: [u32; 2],
    /// Empty if the operand is data.
    pub nodes: Vec<NodeId>,
    pub data: Vec<f64>,
}

/// Where nodes are made: a site, and a number that sets apart what rewrites add to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    pub site: Site,
    pub part: u32,
}

impl Origin {
    /// A new origin for each `label`.
    pub fn part(self, label: impl Hash) -> Origin {
        Origin { part: FxBuildHasher.hash_one((self.part, label, 1)) as u32, ..self }
    }
}

#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    pub columns: Vec<Origin>,
    pub primitives: Vec<&'static Primitive>,
    pub calls: Vec<Call>,
    /// The nodes that may be infinite or NaN, so that a weight of zero does not make them vanish.
    pub doubtful: FxHashSet<NodeId>,
    terms: Vec<NodeId>,
    /// For each linear node, its offset and then its weights.
    weights: Vec<f64>,
    /// Data matrices whose rows serve as weights as they stand.
    matrices: Vec<Arc<Vec<f64>>>,
    /// For each node, the first node made whose youngest operand it is. Most nodes are found or ruled out by this alone,
    /// close to where the last ones were.
    first_users: Vec<NodeId>,
    /// The other nodes, each with its hash.
    known: HashTable<(NodeId, u32)>,
    column_ids: FxHashMap<(Origin, Form), ColumnId>,
    /// The last few that were looked up. A loop goes round the same ones.
    recent_columns: [Option<((Origin, Form), ColumnId)>; 4],
}

impl Linear<'_> {
    /// The weights of those of its nodes that are in the sorted list `nodes`, with their places there.
    pub fn among(self, nodes: &[NodeId]) -> impl Iterator<Item = (usize, f64)> {
        let mut next = 0;
        self.terms().filter_map(move |(node, weight)| {
            let place = if nodes.get(next) == Some(&node) { next } else { nodes.binary_search(&node).ok()? };
            next = place + 1;
            Some((place, weight))
        })
    }

    pub fn terms(self) -> impl ExactSizeIterator<Item = Term> + Clone {
        self.nodes.iter().copied().zip(self.weights.iter().copied())
    }
}

impl Graph {
    pub fn with_primitives(primitives: Vec<&'static Primitive>) -> Self {
        Self { primitives, ..Self::default() }
    }

    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()]
    }

    pub fn form(&self, id: NodeId) -> Form {
        self.node(id).form
    }

    pub fn origin(&self, id: NodeId) -> Origin {
        self.columns[self.node(id).column.index()]
    }

    pub fn as_constant(&self, id: NodeId) -> Option<f64> {
        let Node { form: Form::Constant, fields: [low, high, _], .. } = self.node(id) else { return None };
        Some(f64::from_bits(u64::from(high.0) << 32 | u64::from(low.0)))
    }

    #[inline]
    pub fn as_linear(&self, id: NodeId) -> Option<Linear<'_>> {
        let Node { form: Form::Linear, fields: [_, weight, _], .. } = self.node(id) else { return None };
        let nodes = self.operands(id);
        if let Some((matrix, start)) = self.as_borrowed(id) {
            return Some(Linear { offset: 0.0, nodes, weights: &matrix[start as usize..][..nodes.len()] });
        }
        let (offset, weights) = self.weights[weight.index()..][..=nodes.len()].split_first()?;
        Some(Linear { offset: *offset, nodes, weights })
    }

    /// The matrix that holds a linear node's weights, and where they start.
    #[inline]
    pub fn as_borrowed(&self, id: NodeId) -> Option<(&Arc<Vec<f64>>, u32)> {
        let Node { form: Form::Linear, fields: [term, weight, length], .. } = self.node(id) else { return None };
        (length.0 & BORROWED != 0).then(|| (&self.matrices[self.terms[term.index() - 1].index()], weight.0))
    }

    /// Any node as a linear form.
    #[inline]
    pub fn viewed_linear<'g>(&'g self, id: &'g NodeId) -> Linear<'g> {
        self.as_linear(*id).unwrap_or_else(|| match self.as_constant(*id) {
            Some(offset) => Linear { offset, nodes: &[], weights: &[] },
            None => Linear { offset: 0.0, nodes: std::slice::from_ref(id), weights: &[1.0] },
        })
    }

    pub fn as_call(&self, id: NodeId) -> Option<&Call> {
        (self.form(id) == Form::Call).then(|| &self.calls[self.node(id).fields[0].index()])
    }

    /// The call's node, and the number of the result.
    pub fn as_output(&self, id: NodeId) -> Option<(NodeId, u32)> {
        let Node { form: Form::Output, fields: [call, result, _], .. } = self.node(id) else { return None };
        Some((*call, result.0))
    }

    /// The operands of anything but a call.
    #[inline]
    pub fn operands(&self, id: NodeId) -> &[NodeId] {
        let Node { form, fields, .. } = self.node(id);
        match *form {
            Form::Input | Form::Constant | Form::Call => &[],
            Form::Linear => &self.terms[fields[0].index()..][..(fields[2].0 & !BORROWED) as usize],
            Form::Op(op) => &fields[..op.arity()],
            Form::Square | Form::Reciprocal | Form::Output => &fields[..1],
            Form::Primitive(number) => &fields[..self.primitives[number as usize].arity],
        }
    }

    #[inline]
    pub fn for_each_operand(&self, id: NodeId, visit: impl FnMut(NodeId)) {
        match self.as_call(id) {
            Some(call) => call.operands.iter().flat_map(|operand| &operand.nodes).copied().for_each(visit),
            None => self.operands(id).iter().copied().for_each(visit),
        }
    }

    /// Groups terms by the column of their node, keeping their order.
    pub fn by_column(&self, terms: impl Iterator<Item = Term>) -> Vec<(ColumnId, Vec<Term>)> {
        let mut groups = BTreeMap::<ColumnId, Vec<Term>>::new();
        terms.for_each(|term| groups.entry(self.node(term.0).column).or_default().push(term));
        groups.into_iter().collect()
    }

    /// Adds a node that equals no other.
    pub fn push(&mut self, origin: Origin, form: Form, fields: &[NodeId]) -> NodeId {
        // A call and its outputs are scheduled as one.
        let key = (origin, if form == Form::Output { Form::Call } else { form });
        let recent = self.recent_columns.iter().flatten().find(|recent| recent.0 == key).map(|recent| recent.1);
        let column = recent.unwrap_or_else(|| self.column(key));
        self.nodes.push(Node { form, column, fields: pad(fields) });
        self.first_users.push(NO_USER);
        NodeId(self.nodes.len() as u32 - 1)
    }

    fn column(&mut self, key: (Origin, Form)) -> ColumnId {
        let next = ColumnId(self.columns.len() as u32);
        let column = *self.column_ids.entry(key).or_insert(next);
        if column == next {
            self.columns.push(key.0);
        }
        self.recent_columns.rotate_right(1);
        self.recent_columns[0] = Some((key, column));
        column
    }

    pub fn constant(&mut self, value: f64) -> NodeId {
        let halves = [value.to_bits() as u32, (value.to_bits() >> 32) as u32].map(NodeId);
        self.intern(Origin { site: 0, part: 0 }, Form::Constant, &halves)
    }

    pub fn find(&self, form: Form, operands: &[NodeId]) -> Option<NodeId> {
        let key = key(form, pad(operands));
        self.lookup(
            youngest(form, operands),
            || short_hash(&key),
            |id| self::key(self.form(id), self.node(id).fields) == key,
        )
    }

    pub fn intern(&mut self, origin: Origin, form: Form, operands: &[NodeId]) -> NodeId {
        self.find(form, operands).unwrap_or_else(|| {
            let id = self.push(origin, form, operands);
            self.remember(id, youngest(form, operands), || short_hash(&key(form, pad(operands))))
        })
    }

    /// Readies the rows of a row-major matrix to be linear forms in `nodes`, which are in order. Gives their terms' place.
    pub fn borrow(&mut self, matrix: Arc<Vec<f64>>, nodes: &[NodeId]) -> usize {
        self.terms.push(NodeId(self.matrices.len() as u32));
        self.matrices.push(matrix);
        self.terms.extend(nodes);
        self.terms.len() - nodes.len()
    }

    pub fn push_borrowed(&mut self, origin: Origin, terms: usize, row: usize, width: usize) -> NodeId {
        self.push(origin, Form::Linear, &[terms as u32, (row * width) as u32, width as u32 | BORROWED].map(NodeId))
    }

    /// `terms` are in order, with no node twice and no zero weight.
    pub fn find_linear(&self, offset: f64, terms: &[Term]) -> Option<NodeId> {
        if let [(node, 1.0)] = *terms
            && offset == 0.0
        {
            return Some(node);
        }

        let is_same = |linear: Linear| linear.offset == offset && linear.terms().eq(terms.iter().copied());
        self.lookup(
            terms.last().map(|term| term.0),
            || linear_hash(offset, terms),
            |id| self.as_linear(id).is_some_and(is_same),
        )
    }

    pub fn intern_linear(&mut self, origin: Origin, offset: f64, terms: &[Term]) -> NodeId {
        if terms.is_empty() {
            return self.constant(offset);
        }
        self.find_linear(offset, terms).unwrap_or_else(|| {
            let fields = [self.terms.len(), self.weights.len(), terms.len()].map(|field| NodeId(field as u32));
            self.terms.extend(terms.iter().map(|term| term.0));
            self.weights.push(offset);
            self.weights.extend(terms.iter().map(|term| term.1));
            let id = self.push(origin, Form::Linear, &fields);
            self.remember(id, terms.last().map(|term| term.0), || linear_hash(offset, terms))
        })
    }

    /// Frees what only adding nodes needs.
    pub fn close(&mut self) {
        (self.known, self.first_users) = Default::default();
    }

    fn lookup(
        &self,
        youngest: Option<NodeId>,
        hash: impl Fn() -> u32,
        is_same: impl Fn(NodeId) -> bool,
    ) -> Option<NodeId> {
        match youngest.map(|operand| self.first_users[operand.index()]) {
            Some(NO_USER) => None,
            Some(user) if is_same(user) => Some(user),
            _ => {
                let hash = hash();
                self.known.find(widened(hash), |&(id, other)| other == hash && is_same(id)).map(|entry| entry.0)
            }
        }
    }

    fn remember(&mut self, id: NodeId, youngest: Option<NodeId>, hash: impl Fn() -> u32) -> NodeId {
        match youngest.map(|operand| &mut self.first_users[operand.index()]) {
            Some(user @ &mut NO_USER) => *user = id,
            _ => {
                let hash = hash();
                self.known.insert_unique(widened(hash), (id, hash), |entry| widened(entry.1));
            }
        }
        id
    }
}

fn youngest(form: Form, operands: &[NodeId]) -> Option<NodeId> {
    operands.iter().copied().max().filter(|_| !matches!(form, Form::Constant | Form::Output))
}

fn linear_hash(offset: f64, terms: &[Term]) -> u32 {
    let mut hasher = FxBuildHasher.build_hasher();
    terms.iter().for_each(|&(node, weight)| (node, mixed(weight)).hash(&mut hasher));
    mixed(offset + 0.0).hash(&mut hasher);
    hasher.finish() as u32
}

/// A product keeps its operands as written, so that rows line up, but is found in either order.
fn key(form: Form, [a, b, c]: [NodeId; 3]) -> (Form, [NodeId; 3]) {
    (form, if form == Form::Op(Op::Multiply) && a > b { [b, a, c] } else { [a, b, c] })
}

fn short_hash(key: &impl Hash) -> u32 {
    FxBuildHasher.hash_one(key) as u32
}

/// Round numbers differ only in their high bits, which a multiplicative hash would lose.
fn mixed(value: f64) -> u64 {
    value.to_bits() ^ value.to_bits() >> 32
}

fn widened(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
