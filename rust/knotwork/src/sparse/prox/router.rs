//! Maximum flow inside one set of nodes, by push and relabel (Goldberg and Tarjan, 1988).
//!
//! There is no source or sink: each node has an excess, positive or negative, and flow moves from
//! the one kind to the other until none can. What cannot reach a deficit then lies above a minimum
//! cut.

use std::collections::VecDeque;

use super::graph::Link;
use super::network::Network;
use crate::{Exec, Result};

/// The distance of a node in the set that cannot reach a deficit.
const CUT_OFF: u32 = u32::MAX - 1;
/// The distance of every node outside the set, which keeps flow from entering it.
const OUTSIDE: u32 = u32::MAX;

/// A tree grows first along edges that carry less than this share of their capacity.
const ROOMY: f64 = 0.5;

/// The working memory of the maximum flow.
#[derive(Clone, Debug, Default)]
pub(super) struct Router {
    distance: Vec<u32>,
    reached: Vec<u32>,
    waiting: VecDeque<u32>,
    /// The way back from each of `reached`.
    ways: Vec<Link>,
}

impl Router {
    /// Moves all the excess that can move inside `set`, then reorders it: first the nodes above the
    /// cut, whose number is returned. Each side keeps its order.
    pub fn cut(
        &mut self,
        network: &Network,
        set: &mut [u32],
        flow: &mut [f64],
        excess: &mut [f64],
        exec: &Exec,
    ) -> Result<usize> {
        self.distance.resize(excess.len(), OUTSIDE);
        if self.gather(network, set, flow, excess) {
            return Ok(0);
        }
        loop {
            self.measure(network, set, flow, excess);
            // The farthest go first, and gather the others' excess on their way.
            self.waiting.clear();
            self.waiting
                .extend(self.reached.iter().rev().filter(|&&node| excess[node as usize] > 0.0));
            if self.waiting.is_empty() {
                break;
            }
            exec.check()?;
            self.discharge(network, flow, excess);
        }
        self.reached.clear();
        let mut above = 0;
        for at in 0..set.len() {
            let node = set[at];
            if std::mem::replace(&mut self.distance[node as usize], OUTSIDE) == CUT_OFF {
                set[above] = node;
                above += 1;
            } else {
                self.reached.push(node);
            }
        }
        set[above..].copy_from_slice(&self.reached);
        Ok(above)
    }

    /// Sends all excess to the first node, along a tree of edges that are far from full. Returns
    /// whether that balanced the set. After relaxation it mostly does, in one pass.
    fn gather(
        &mut self,
        network: &Network,
        set: &[u32],
        flow: &mut [f64],
        excess: &mut [f64],
    ) -> bool {
        self.reached.resize(set.len() + 1, 0);
        self.ways.resize(set.len() + 1, Link::default());
        let (distance, reached, ways) =
            (&mut self.distance[..], &mut self.reached[..], &mut self.ways[..]);
        set.iter().for_each(|&node| distance[node as usize] = CUT_OFF);
        (reached[0], distance[set[0] as usize]) = (set[0], OUTSIDE);
        let mut count = 1;
        for share in [ROOMY, 1.0] {
            let mut next = 0;
            while next < count && count < set.len() {
                for link in network.mesh.links(reached[next] as usize) {
                    let seen = &mut distance[link.neighbour as usize];
                    let open = flow[link.edge()].abs() < share * network.capacity(link.edge());
                    let found = open & (*seen == CUT_OFF);
                    *seen = std::hint::select_unpredictable(found, OUTSIDE, *seen);
                    (reached[count], ways[count]) = (link.neighbour, link.reversed(reached[next]));
                    count += usize::from(found);
                }
                next += 1;
            }
        }
        let mut balanced = count == set.len();
        for (&node, way) in reached[1..count].iter().zip(&ways[1..count]).rev() {
            let (left, edge) = (excess[node as usize], way.edge());
            let wanted = flow[edge] + way.direction() * left;
            let total = super::clip(wanted, network.capacity(edge));
            let sent = if total == wanted { left } else { way.direction() * (total - flow[edge]) };
            (flow[edge], excess[node as usize]) = (total, left - sent);
            excess[way.neighbour as usize] += sent;
            balanced &= total == wanted;
        }
        balanced
    }

    /// Finds each node's distance to a deficit, along edges with room.
    fn measure(&mut self, network: &Network, set: &[u32], flow: &[f64], excess: &[f64]) {
        // Branches on the data would be mispredicted, so each candidate is written and then kept or
        // not.
        self.reached.resize(set.len() + 1, 0);
        let (distance, reached) = (self.distance.as_mut_slice(), self.reached.as_mut_slice());
        let mut count = 0;
        for &node in set {
            let short = excess[node as usize] < 0.0;
            distance[node as usize] = if short { 0 } else { CUT_OFF };
            reached[count] = node;
            count += usize::from(short);
        }
        let mut next = 0;
        while next < count && count < set.len() {
            let node = reached[next] as usize;
            let further = distance[node] + 1;
            for link in network.mesh.links(node) {
                let seen = &mut distance[link.neighbour as usize];
                let open = link.direction() * flow[link.edge()] > -network.capacity(link.edge());
                let found = open & (*seen == CUT_OFF);
                *seen = std::hint::select_unpredictable(found, further, *seen);
                reached[count] = link.neighbour;
                count += usize::from(found);
            }
            next += 1;
        }
        self.reached.truncate(count);
    }

    /// Pushes excess downhill, until the distances have been raised so often that they are stale.
    fn discharge(&mut self, network: &Network, flow: &mut [f64], excess: &mut [f64]) {
        let distance = self.distance.as_mut_slice();
        let farthest = self.reached.len() as u32;
        let mut relabels = self.reached.len() / 4 + 1;
        while let Some(node) = self.waiting.pop_front() {
            let here = distance[node as usize];
            let mut left = excess[node as usize];
            let mut nearest = CUT_OFF;
            for link in network.mesh.links(node as usize) {
                let (edge, neighbour) = (link.edge(), link.neighbour as usize);
                let (limit, carried) = (network.capacity(edge), link.direction() * flow[edge]);
                if carried >= limit || neighbour == node as usize {
                    continue;
                }
                if distance[neighbour] >= here {
                    nearest = nearest.min(distance[neighbour]);
                    continue;
                }
                let room = limit - carried;
                let (sent, total) =
                    if left < room { (left, limit.min(carried + left)) } else { (room, limit) };
                flow[edge] = link.direction() * total;
                let before = excess[neighbour];
                excess[neighbour] = before + sent;
                if before <= 0.0 && before + sent > 0.0 {
                    self.waiting.push_back(link.neighbour);
                }
                left -= sent;
                if left == 0.0 {
                    break;
                }
            }
            excess[node as usize] = left;
            if left > 0.0 && nearest >= farthest {
                distance[node as usize] = CUT_OFF;
            } else if left > 0.0 && relabels > 0 {
                relabels -= 1;
                distance[node as usize] = nearest + 1;
                self.waiting.push_back(node);
            }
        }
    }
}
