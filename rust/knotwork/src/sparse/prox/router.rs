//! Maximum flow inside one set of nodes, by push and relabel (Goldberg and Tarjan, 1988).
//!
//! There is no source or sink: each node has an excess, positive or negative, and flow moves from
//! the one kind to the other until none can. What cannot reach a deficit then lies above a minimum
//! cut.

use std::collections::VecDeque;

use super::network::Network;
use crate::{Exec, Result};

/// The distance of a node in the set that cannot reach a deficit.
const CUT_OFF: u32 = u32::MAX - 1;
/// The distance of every node outside the set, which keeps flow from entering it.
const OUTSIDE: u32 = u32::MAX;

/// The working memory of the maximum flow.
#[derive(Clone, Debug, Default)]
pub(super) struct Router {
    distance: Vec<u32>,
    reached: Vec<u32>,
    waiting: VecDeque<u32>,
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
