//! Who neighbours whom: a chain, a grid or any weighted graph.

use super::sets::Sets;
use crate::num::memory;
use crate::{Error, Result};

/// Nodes and both directions of each edge are numbered in 32 bits.
const MOST_ITEMS: usize = (u32::MAX / 2) as usize;

/// The edges of a fusion penalty, Σ cₑ|bᵢ − bⱼ|.
///
/// ```
/// use knotwork::sparse::prox::Graph;
///
/// let triangle = Graph::new(4, &[[0, 1], [1, 2], [2, 0]], None)?;
/// assert_eq!(triangle.variation(&[1.0, 1.0, 3.0, 9.0]), 4.0);
/// assert_eq!(triangle.components().of, [0, 0, 0, 1]);
/// # Ok::<(), knotwork::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Graph {
    nodes: usize,
    edge_weights: Option<Vec<f64>>,
    /// Absent for a chain, which needs no lists.
    mesh: Option<Mesh>,
}

/// The edges of a graph that is not a chain, listed whole and by node.
#[derive(Clone, Debug)]
pub(super) struct Mesh {
    pub ends: Vec<[u32; 2]>,
    /// The length of a row, if these are the edges of [`Graph::grid`] in two dimensions.
    pub columns: Option<usize>,
    first_link: Vec<u32>,
    links: Vec<Link>,
}

/// An edge as one of its ends sees it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Link {
    pub neighbour: u32,
    /// Twice the edge's number, plus one if it points here from the neighbour.
    code: u32,
}

/// A division of the nodes into classes, numbered in the order of their first nodes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Labels {
    /// The class of each node.
    pub of: Vec<u32>,
    /// The number of classes.
    pub count: usize,
}

impl Link {
    #[inline(always)]
    pub fn edge(self) -> usize {
        (self.code >> 1) as usize
    }

    /// The same edge as the neighbour sees it, given the `node` that sees it now.
    #[inline(always)]
    pub fn reversed(self, node: u32) -> Self {
        Self { neighbour: node, code: self.code ^ 1 }
    }

    /// 1 if the edge's flow counts towards the neighbour, otherwise −1.
    #[inline(always)]
    pub fn direction(self) -> f64 {
        f64::from_bits(1f64.to_bits() | u64::from(self.code) << 63)
    }
}

impl Mesh {
    fn new(nodes: usize, ends: Vec<[u32; 2]>, columns: Option<usize>) -> Self {
        // Shifted by one, so that filling the lists moves each start into place.
        let mut first_link = vec![0u32; nodes + 2];
        for &node in ends.as_flattened() {
            first_link[node as usize + 2] += 1;
        }
        for node in 2..nodes + 2 {
            first_link[node] += first_link[node - 1];
        }
        let mut links: Vec<Link> = memory::zeros(2 * ends.len());
        for (edge, &[from, to]) in (0u32..).zip(&ends) {
            for (node, neighbour, code) in [(from, to, 2 * edge), (to, from, 2 * edge + 1)] {
                let slot = &mut first_link[node as usize + 1];
                links[*slot as usize] = Link { neighbour, code };
                *slot += 1;
            }
        }
        Self { ends, columns, first_link, links }
    }

    #[inline(always)]
    pub fn links(&self, node: usize) -> &[Link] {
        &self.links[self.first_link[node] as usize..self.first_link[node + 1] as usize]
    }
}

impl Graph {
    /// Joins each node to the next. An edge of weight zero never fuses.
    pub fn chain(nodes: usize, edge_weights: Option<&[f64]>) -> Result<Self> {
        check_size(nodes, 0)?;
        let edge_weights = checked_weights(edge_weights, nodes.saturating_sub(1))?;
        Ok(Self { nodes, edge_weights, mesh: None })
    }

    /// Any graph. Loops and repeated edges are allowed.
    pub fn new(nodes: usize, edges: &[[usize; 2]], edge_weights: Option<&[f64]>) -> Result<Self> {
        if let Some(at) = edges.iter().position(|&[from, to]| from.max(to) >= nodes) {
            let [from, to] = edges[at];
            return Err(Error::Data(format!(
                "edge {at} joins {from} and {to}, but there are only {nodes} nodes, counted from 0"
            )));
        }
        if edges.len() + 1 == nodes
            && edges.iter().enumerate().all(|(at, &edge)| edge == [at, at + 1])
        {
            return Self::chain(nodes, edge_weights);
        }
        check_size(nodes, edges.len())?;
        let edge_weights = checked_weights(edge_weights, edges.len())?;
        let ends = edges.iter().map(|edge| edge.map(|node| node as u32)).collect();
        Ok(Self { nodes, edge_weights, mesh: Some(Mesh::new(nodes, ends, None)) })
    }

    /// Joins each cell of a row-major array to its neighbours along every axis. The edges along the
    /// first axis come first, each axis's in row-major order.
    pub fn grid(shape: &[usize], edge_weights: Option<&[f64]>) -> Result<Self> {
        let nodes = shape.iter().fold(1usize, |cells, &side| cells.saturating_mul(side));
        let sides: Vec<usize> = shape.iter().copied().filter(|&side| side > 1).collect();
        if sides.len() < 2 || nodes == 0 {
            return Self::chain(nodes, edge_weights);
        }
        check_size(nodes, 0)?;
        let count = sides.iter().map(|side| nodes - nodes / side).sum();
        check_size(nodes, count)?;
        let edge_weights = checked_weights(edge_weights, count)?;
        let mut ends = Vec::with_capacity(count);
        let mut slab = nodes as u32;
        for &side in &sides {
            let stride = slab / side as u32;
            for start in (0..nodes as u32).step_by(slab as usize) {
                ends.extend((start..start + slab - stride).map(|node| [node, node + stride]));
            }
            slab = stride;
        }
        let columns = (sides.len() == 2).then(|| sides[1]);
        Ok(Self { nodes, edge_weights, mesh: Some(Mesh::new(nodes, ends, columns)) })
    }

    /// The same graph, in which edges between different groups have weight zero.
    pub fn within_groups(self, groups: &[i64]) -> Result<Self> {
        if groups.len() != self.nodes {
            let (found, nodes) = (groups.len(), self.nodes);
            return Err(Error::Data(format!(
                "groups has {found} labels, but there are {nodes} points"
            )));
        }
        Ok(self.reweighted(
            |_, (from, to, weight)| if groups[from] == groups[to] { weight } else { 0.0 },
        ))
    }

    /// The same graph, with a new weight for each edge from its number, ends and weight.
    pub(crate) fn reweighted(mut self, weight: impl Fn(usize, (usize, usize, f64)) -> f64) -> Self {
        let mut weights = memory::zeros(self.edges().len());
        for (new, (at, edge)) in weights.iter_mut().zip(self.edges().enumerate()) {
            *new = weight(at, edge);
        }
        self.edge_weights = Some(weights);
        self
    }

    /// The number of nodes.
    pub fn nodes(&self) -> usize {
        self.nodes
    }

    /// Whether each node is joined to the next and to no other.
    pub fn is_chain(&self) -> bool {
        self.mesh.is_none()
    }

    /// Each edge's ends and weight, in the order given.
    pub fn edges(&self) -> impl ExactSizeIterator<Item = (usize, usize, f64)> + '_ {
        let ends = self.mesh.as_ref().map(|mesh| mesh.ends.as_slice());
        (0..ends.map_or(self.nodes.saturating_sub(1), <[_]>::len)).map(move |edge| {
            let [from, to] =
                ends.map_or([edge, edge + 1], |ends| ends[edge].map(|node| node as usize));
            (from, to, self.edge_weights.as_ref().map_or(1.0, |weights| weights[edge]))
        })
    }

    /// The penalty at `values`: Σ cₑ|bᵢ − bⱼ|.
    pub fn variation(&self, values: &[f64]) -> f64 {
        self.edges().map(|(from, to, weight)| weight * (values[from] - values[to]).abs()).sum()
    }

    /// The sets joined by edges of positive weight. The penalty ignores a constant added to one.
    pub fn components(&self) -> Labels {
        self.joined_where(|_, _| true)
    }

    /// The connected sets on which `values` is exactly constant.
    pub fn regions(&self, values: &[f64]) -> Labels {
        self.joined_where(|from, to| values[from] == values[to])
    }

    fn joined_where(&self, joins: impl Fn(usize, usize) -> bool) -> Labels {
        let mut sets = Sets::new(self.nodes);
        for (from, to, weight) in self.edges() {
            if weight > 0.0 && joins(from, to) {
                sets.join(from, to);
            }
        }
        sets.into_labels()
    }

    pub(crate) fn edge_weights(&self) -> Option<&[f64]> {
        self.edge_weights.as_deref()
    }

    pub(super) fn mesh(&self) -> Option<&Mesh> {
        self.mesh.as_ref()
    }
}

fn check_size(nodes: usize, edges: usize) -> Result<()> {
    if nodes.max(edges) > MOST_ITEMS {
        return Err(Error::TooLarge(format!(
            "a graph may have at most {MOST_ITEMS} nodes and as many edges"
        )));
    }
    // The lists, and the solver's flows and labels.
    let bytes = if edges == 0 { 0.0 } else { 56.0 * edges as f64 + 72.0 * nodes as f64 };
    memory::check(bytes, "the graph")
}

fn checked_weights(weights: Option<&[f64]>, edges: usize) -> Result<Option<Vec<f64>>> {
    let Some(weights) = weights else { return Ok(None) };
    if weights.len() != edges {
        let found = weights.len();
        return Err(Error::Data(format!(
            "edge_weights has {found} values, but there are {edges} edges"
        )));
    }
    match weights.iter().position(|weight| !(0.0..f64::INFINITY).contains(weight)) {
        Some(at) => Err(Error::Data(format!(
            "edge_weights must be finite and not negative, but edge {at} has {}",
            weights[at]
        ))),
        None => Ok(Some(weights.to_vec())),
    }
}
