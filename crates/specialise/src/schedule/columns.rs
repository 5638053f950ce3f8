//! Puts the live nodes in groups, each of which needs only itself and the groups before it.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::graph::{ColumnId, Form, Graph, NodeId};

/// A cycle of this few nodes is unrolled.
const SMALL_CYCLE: usize = 128;

pub enum Group {
    /// Independent nodes of one form, in the order of their numbers.
    Column(Vec<NodeId>),
    Cycle(Cycle),
}

/// Columns that feed each other.
pub struct Cycle {
    pub columns: Vec<Vec<NodeId>>,
    /// For each node, the length of the longest chain within the cycle that leads to it.
    pub depths: FxHashMap<NodeId, u32>,
}

/// How often each node is used on the way to the roots.
pub fn uses(graph: &Graph, roots: impl Iterator<Item = NodeId>) -> Vec<u32> {
    let mut uses = vec![0; graph.nodes.len()];
    roots.for_each(|root| uses[root.index()] += 1);
    for node in (0..uses.len()).rev() {
        if uses[node] > 0 {
            graph.for_each_operand(NodeId(node as u32), |operand| uses[operand.index()] += 1);
        }
    }
    uses
}

pub fn groups(graph: &Graph, uses: &[u32]) -> Vec<Group> {
    let mut members: Vec<Vec<NodeId>> = vec![Vec::new(); graph.columns.len()];
    let mut edges = FxHashSet::<(ColumnId, ColumnId)>::default();
    // Rows of a column mostly use the same columns, so most edges need no look-up.
    let mut last_users = vec![[None; 2]; graph.columns.len()];
    for node in (0..uses.len() as u32).map(NodeId).filter(|node| uses[node.index()] > 0) {
        let column = graph.node(node).column;
        members[column.index()].push(node);
        if graph.form(node) != Form::Output {
            graph.for_each_operand(node, |operand| {
                let used = graph.node(operand).column;
                let users = &mut last_users[used.index()];
                if !users.contains(&Some(column)) {
                    *users = [Some(column), users[0]];
                    edges.insert((column, used));
                }
            });
        }
    }
    let mut needs = DiGraph::<(), ()>::new();
    members.iter().for_each(|_| _ = needs.add_node(()));
    needs.extend_with_edges(
        edges.iter().map(|(user, used)| (NodeIndex::new(user.index()), NodeIndex::new(used.index()))),
    );
    let mut groups = Vec::new();
    for component in kosaraju_scc(&needs) {
        let mut columns: Vec<Vec<NodeId>> =
            component.iter().map(|column| std::mem::take(&mut members[column.index()])).collect();
        match component[..] {
            [only] if !needs.contains_edge(only, only) => groups.push(Group::Column(columns.swap_remove(0))),
            _ => groups.extend(Cycle::new(graph, columns).unrolled_if_shallow()),
        }
    }
    groups
}

impl Cycle {
    fn new(graph: &Graph, columns: Vec<Vec<NodeId>>) -> Self {
        let mut nodes: Vec<NodeId> = columns.concat();
        nodes.sort_unstable();
        let mut depths = FxHashMap::<NodeId, u32>::default();
        for node in nodes {
            let mut depth = 0;
            graph.for_each_operand(node, |operand| {
                depth = depths.get(&operand).map_or(depth, |below| depth.max(below + 1))
            });
            depths.insert(node, depth);
        }
        Self { columns, depths }
    }

    /// A short inner loop, such as a maximum over a few classes, is better as one column per depth.
    fn unrolled_if_shallow(mut self) -> Vec<Group> {
        let depths = &self.depths;
        self.columns.iter_mut().for_each(|nodes| nodes.sort_by_key(|node| depths[node]));
        let mut levels: Vec<&[NodeId]> =
            self.columns.iter().flat_map(|nodes| nodes.chunk_by(|a, b| depths[a] == depths[b])).collect();
        let (count, nodes) = (levels.len(), depths.len());
        let is_wide = (count <= 48 && nodes >= 8 * count) || (count <= 160 && nodes >= 64 * count);
        if nodes > SMALL_CYCLE && count > 3 * self.columns.len() && !is_wide {
            return vec![Group::Cycle(self)];
        }
        levels.sort_by_key(|nodes| depths[&nodes[0]]);
        levels.into_iter().map(|nodes| Group::Column(nodes.to_vec())).collect()
    }
}
