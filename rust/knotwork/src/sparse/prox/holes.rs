//! Stand-ins for the pixels of an image that have no data, while its flow is relaxed.
//!
//! Relaxation needs a weight at every pixel. A gap borrows one, and its datum follows its level, so
//! that in the end it pulls on nothing: the method of multipliers.

use super::network::Network;
use super::relax::clip;

/// A gap's share of the mean weight when regions are levelled. It need only settle those that are
/// all gaps.
const FAINT: f64 = 1e-4;

pub(super) struct Holes {
    pub gaps: Vec<usize>,
    y: Vec<f64>,
    weights: Vec<f64>,
    mean_weight: f64,
}

impl Holes {
    /// Starts each gap at the mean of its neighbours that are nearer the data. The deeper it lies,
    /// the less it weighs, so that a wide hole does not hold still.
    pub fn new(network: &Network) -> Option<Self> {
        let weights = network.weights.filter(|weights| weights.contains(&0.0))?;
        let gaps: Vec<usize> = (0..weights.len()).filter(|&node| weights[node] == 0.0).collect();
        let mean_weight = crate::num::simd::sum(weights) / (weights.len() - gaps.len()) as f64;
        let mut holes =
            Self { gaps, y: network.y.to_vec(), weights: weights.to_vec(), mean_weight };
        holes.gaps.iter().for_each(|&gap| holes.weights[gap] = FAINT * mean_weight);
        let (order, depths) = holes.search(network, |edge| network.capacity(edge) > 0.0);
        for (gap, _) in order {
            let neighbours = network.mesh.links(gap).iter().map(|link| link.neighbour as usize);
            let nearer = neighbours.filter(|&other| depths[other] < depths[gap]);
            let (sum, count) =
                nearer.fold((0.0, 0.0), |(sum, count), other| (sum + holes.y[other], count + 1.0));
            holes.y[gap] = sum / count;
            holes.weights[gap] = mean_weight / f64::from(depths[gap]);
        }
        Some(holes)
    }

    /// The problem in which the gaps have their stand-ins.
    pub fn filled<'a>(&'a self, network: &Network<'a>) -> Network<'a> {
        Network { y: &self.y, weights: Some(&self.weights), ..*network }
    }

    /// Gives the gaps their relaxed `levels`, and next to no weight. What `flow` still leaves in a
    /// gap is sent on towards the data, where it adds only its square to the duality gap.
    pub fn drain(
        &mut self,
        network: &Network,
        levels: impl Iterator<Item = f64>,
        flow: &mut [f64],
    ) {
        for (&gap, level) in self.gaps.iter().zip(levels) {
            self.y[gap] = level.max(network.range[0]).min(network.range[1]);
            self.weights[gap] = FAINT * self.mean_weight;
        }
        let (order, _) = self.search(network, |edge| flow[edge].abs() < network.capacity(edge));
        for (gap, way) in order.into_iter().rev() {
            let links = network.mesh.links(gap);
            let outflow: f64 = links.iter().map(|link| link.direction() * flow[link.edge()]).sum();
            let out = links.iter().find(|link| link.edge() == way).expect("the edge ends here");
            flow[way] = clip(flow[way] - out.direction() * outflow, network.capacity(way));
        }
    }

    /// The gaps that the data reach along `open` edges, nearest first and each with the edge that
    /// reached it, and every node's distance.
    fn search(
        &self,
        network: &Network,
        open: impl Fn(usize) -> bool,
    ) -> (Vec<(usize, usize)>, Vec<u32>) {
        let (mut order, mut depths) = (Vec::new(), vec![0; self.y.len()]);
        self.gaps.iter().for_each(|&gap| depths[gap] = u32::MAX);
        for &gap in &self.gaps {
            let mut links = network.mesh.links(gap).iter();
            if let Some(link) =
                links.find(|link| depths[link.neighbour as usize] == 0 && open(link.edge()))
            {
                depths[gap] = 1;
                order.push((gap, link.edge()));
            }
        }
        let mut next = 0;
        while let Some(&(gap, _)) = order.get(next) {
            for link in network.mesh.links(gap) {
                let other = link.neighbour as usize;
                if depths[other] == u32::MAX && open(link.edge()) {
                    depths[other] = depths[gap] + 1;
                    order.push((other, link.edge()));
                }
            }
            next += 1;
        }
        (order, depths)
    }
}
