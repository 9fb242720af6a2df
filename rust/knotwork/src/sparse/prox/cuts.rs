//! The fused prox on a graph, by minimum cuts, starting from any feasible flow.
//!
//! A set of nodes whose outer edges are full can be constant at one level only. A maximum flow
//! either balances it there, which proves it, or finds the cut between the nodes that belong above
//! and below, and each side is then treated alike (Hochbaum, 2001). From a zero flow that is the
//! whole method. A good starting flow has filled most true borders already, so the sets start small
//! and nearly balanced. Where a full edge then runs uphill, its two sets are pooled and solved
//! again.

use super::network::Network;
use super::router::Router;
use super::sets::Sets;
use crate::num::memory;
use crate::{Exec, Result};

/// Levels closer than this, beside their own size and the flows that set them, differ by rounding.
const TIE: f64 = 256.0 * f64::EPSILON;
/// Pooling can creep across a graph. After this many rounds the graph is solved as one set.
const MOST_ROUNDS: usize = 24;

/// The state of the method. Throughout, wᵢ(yᵢ − origin − valueᵢ) = outflowᵢ + excessᵢ.
#[derive(Clone, Debug, Default)]
pub(super) struct Cuts {
    /// Along each edge, from its first end to its second.
    pub flow: Vec<f64>,
    excess: Vec<f64>,
    value: Vec<f64>,
    sets: Sets,
    /// Read at each set's root.
    pools: Vec<Pool>,
    /// The edges between sets, and perhaps some that no longer are.
    borders: Vec<u32>,
    members: Vec<u32>,
    router: Router,
}

#[derive(Clone, Copy, Debug, Default)]
struct Pool {
    level: f64,
    weight: f64,
    /// Zero once the set is solved. Otherwise positive, and used to gather its members.
    pending: u32,
}

impl Cuts {
    /// Takes the sets that the current flow suggests: those joined by edges that are not full.
    pub fn guess(&mut self, network: &Network) {
        let nodes = network.y.len();
        self.value.clear();
        self.value.extend(network.y.iter().map(|y| y - network.origin));
        self.excess.clear();
        self.excess.resize(nodes, 0.0);
        self.sets.parent.clear();
        self.sets.parent.extend(0..nodes as u32);
        self.borders.clear();
        for (edge, (&flow, ends)) in self.flow.iter().zip(&network.mesh.ends).enumerate() {
            let [from, to] = ends.map(|node| node as usize);
            self.excess[from] -= flow;
            self.excess[to] += flow;
            if flow.abs() < network.capacity(edge) || touches_gap(network, edge) {
                self.sets.join(from, to);
            } else if flow != 0.0 {
                self.borders.push(edge as u32);
            }
        }
        self.sets.flatten();
        if self.pools.len() != nodes {
            self.pools = memory::zeros(nodes);
        }
        // Each set's mass is summed from its root's value, so that an offset costs no digits.
        for (node, &root) in self.sets.parent.iter().enumerate() {
            let (root, weight) = (root as usize, network.weight(node));
            self.pools[node] = Pool { level: 0.0, weight: 0.0, pending: 1 };
            self.pools[root].level +=
                self.excess[node] + weight * (self.value[node] - self.value[root]);
            self.pools[root].weight += weight;
        }
        for (node, &root) in self.sets.parent.iter().enumerate() {
            if node == root as usize {
                let pool = &mut self.pools[node];
                pool.level = self.value[node] + ratio(pool.level, pool.weight);
            }
        }
    }

    /// The fit that is constant on the sets of the last guess, once those out of order are pooled.
    pub fn estimate(&mut self, network: &Network, out: &mut [f64]) {
        self.pool(network);
        self.write(network, out);
    }

    /// The exact fit, from the last guess.
    pub fn solve(&mut self, network: &Network, exec: &Exec, out: &mut [f64]) -> Result<()> {
        self.pool(network);
        for round in 1.. {
            self.solve_pending(network, exec)?;
            if round > MOST_ROUNDS || !self.pool(network) {
                break;
            }
            if round == MOST_ROUNDS {
                self.sets.parent.fill(0);
                self.pools[0].pending = 1;
            }
        }
        self.write(network, out);
        Ok(())
    }

    /// Pools the sets between which a full edge runs uphill. Returns whether there were any.
    fn pool(&mut self, network: &Network) -> bool {
        let mut pooled = false;
        let mut borders = std::mem::take(&mut self.borders);
        for _ in 0..MOST_ROUNDS {
            let mut changed = false;
            borders.retain(|&edge| {
                let [from, to] =
                    network.mesh.ends[edge as usize].map(|node| self.sets.root(node as usize));
                let (a, b, flow) = (self.pools[from], self.pools[to], self.flow[edge as usize]);
                let uphill = flow.signum() * (b.level - a.level) > rounding(&a, &b, flow);
                // A border at a gap could ask it for more than its other edges can carry.
                let joins =
                    uphill || (a.pending | b.pending != 0 && touches_gap(network, edge as usize));
                if joins && from != to {
                    let weight = a.weight + b.weight;
                    let level = a.level + ratio(b.weight, weight) * (b.level - a.level);
                    self.pools[from.min(to)] = Pool { level, weight, pending: 1 };
                    self.sets.join(from, to);
                    changed = true;
                }
                !joins && from != to
            });
            pooled |= changed;
            if !changed {
                break;
            }
        }
        self.borders = borders;
        pooled
    }

    /// Gathers the members of each unsolved set, and solves it.
    fn solve_pending(&mut self, network: &Network, exec: &Exec) -> Result<()> {
        self.sets.flatten();
        let mut roots = Vec::new();
        for (node, &root) in self.sets.parent.iter().enumerate() {
            let pending = &mut self.pools[root as usize].pending;
            if *pending != 0 {
                *pending += 1;
                if node == root as usize {
                    roots.push(root);
                }
            }
        }
        // From here `pending` is one more than the next free place for that set's members.
        let mut total = 0;
        let mut ranges = Vec::with_capacity(roots.len());
        for &root in &roots {
            let size = std::mem::replace(&mut self.pools[root as usize].pending, total + 1) - 1;
            ranges.push([total, total + size]);
            total += size;
        }
        let mut members = std::mem::take(&mut self.members);
        members.resize(total as usize, 0);
        for (node, &root) in self.sets.parent.iter().enumerate() {
            let pending = &mut self.pools[root as usize].pending;
            if *pending != 0 {
                members[*pending as usize - 1] = node as u32;
                *pending += 1;
            }
        }
        while let Some([start, end]) = ranges.pop() {
            if let Some(above) =
                self.divide(network, &mut members[start as usize..end as usize], exec)?
            {
                ranges.extend([[start, start + above as u32], [start + above as u32, end]]);
            }
        }
        self.members = members;
        Ok(())
    }

    /// Levels a set. If it is not one region, cuts it in two and returns the size of the upper
    /// part.
    fn divide(&mut self, network: &Network, set: &mut [u32], exec: &Exec) -> Result<Option<usize>> {
        let root = set[0];
        let origin = self.value[root as usize];
        let (mut mass, mut weight) = (0.0, 0.0);
        for node in set.iter().map(|&node| node as usize) {
            self.excess[node] += network.weight(node) * (self.value[node] - origin);
            mass += self.excess[node];
            weight += network.weight(node);
        }
        let rise = ratio(mass, weight);
        for node in set.iter().map(|&node| node as usize) {
            self.excess[node] -= network.weight(node) * rise;
            self.value[node] = origin + rise;
            self.sets.parent[node] = root;
        }
        self.pools[root as usize] = Pool { level: origin + rise, weight, pending: 0 };
        if set.len() == 1 {
            return Ok(None);
        }
        let above = self.router.cut(network, set, &mut self.flow, &mut self.excess, exec)?;
        Ok(self.record_cut(network, set.split_at(above)).then_some(above))
    }

    /// Adds the edges of a cut to the borders, unless its sides are level to within rounding.
    fn record_cut(&mut self, network: &Network, (upper, lower): (&[u32], &[u32])) -> bool {
        if upper.is_empty() || lower.is_empty() {
            return false;
        }
        let root = upper[0].min(lower[0]);
        let [high, low] = [upper, lower].map(|side| {
            let (mass, weight) = side.iter().fold((0.0, 0.0), |(mass, weight), &node| {
                (mass + self.excess[node as usize], weight + network.weight(node as usize))
            });
            Pool { level: self.value[root as usize] + ratio(mass, weight), weight, pending: 0 }
        });
        if high.weight == 0.0
            || low.weight == 0.0
            || high.level - low.level <= rounding(&high, &low, 0.0)
        {
            return false;
        }
        // Walk the smaller side. Its nodes get their proper parent when it is levelled.
        let side = if upper.len() < lower.len() { upper } else { lower };
        for &node in side {
            self.sets.parent[node as usize] = u32::MAX;
        }
        for &node in side {
            for link in network.mesh.links(node as usize) {
                if self.sets.parent[link.neighbour as usize] == root
                    && network.capacity(link.edge()) > 0.0
                {
                    self.borders.push(link.edge() as u32);
                }
            }
        }
        true
    }

    /// Writes each node's level. Neighbouring sets that are level to within rounding, as whole
    /// numbers often make them, get one value.
    fn write(&mut self, network: &Network, out: &mut [f64]) {
        for &edge in &self.borders {
            let [from, to] =
                network.mesh.ends[edge as usize].map(|node| self.sets.root(node as usize));
            let (a, b) = (&self.pools[from], &self.pools[to]);
            if (a.level - b.level).abs() <= rounding(a, b, self.flow[edge as usize]) {
                self.sets.join(from, to);
            }
        }
        self.sets.flatten();
        for (out, &root) in out.iter_mut().zip(&self.sets.parent) {
            *out = network.origin + self.pools[root as usize].level;
        }
    }
}

/// The rounding error in the difference of two levels, which `flow` helped to set.
#[inline(always)]
fn rounding(a: &Pool, b: &Pool, flow: f64) -> f64 {
    TIE * (a.level.abs() + b.level.abs() + ratio(flow.abs(), a.weight.min(b.weight)))
}

#[inline(always)]
fn touches_gap(network: &Network, edge: usize) -> bool {
    network.weights.is_some_and(|weights| {
        network.capacity(edge) > 0.0
            && network.mesh.ends[edge].iter().any(|&node| weights[node as usize] == 0.0)
    })
}

/// A quotient that is zero where there is no weight.
#[inline(always)]
fn ratio(mass: f64, weight: f64) -> f64 {
    if weight > 0.0 { mass / weight } else { 0.0 }
}
