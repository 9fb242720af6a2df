//! The fused prox on a graph as a flow problem, and its certificate.
//!
//! Any flow u with |uₑ| ≤ cₑ bounds the excess of any fit b over the optimum by the duality gap
//! Σ (wᵢ(yᵢ − bᵢ) − outflowᵢ)²/2wᵢ + Σ (cₑ|bᵢ − bⱼ| − uₑ(bᵢ − bⱼ)). No term is negative, so
//! nothing large cancels.

use super::chain::capacity;
use super::graph::Mesh;

/// Minimise ½ Σ wᵢ(yᵢ − bᵢ)² + Σ cₑ|bᵢ − bⱼ|. Weights may be zero.
#[derive(Clone, Copy)]
pub(super) struct Network<'a> {
    pub mesh: &'a Mesh,
    pub y: &'a [f64],
    pub weights: Option<&'a [f64]>,
    pub edge_weights: Option<&'a [f64]>,
    pub fusion: f64,
    /// The least and greatest y, between which the fit lies.
    pub range: [f64; 2],
    /// The point of that range nearest zero. Levels are measured from it, so an offset costs no
    /// digits.
    pub origin: f64,
}

/// An objective, and a bound on how far it lies above the optimum.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Certificate {
    pub objective: f64,
    pub gap: f64,
}

impl Network<'_> {
    /// Whether all weights are one.
    pub fn is_plain(&self) -> bool {
        self.weights.is_none() && self.edge_weights.is_none()
    }

    #[inline(always)]
    pub fn weight(&self, node: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[node])
    }

    #[inline(always)]
    pub fn capacity(&self, edge: usize) -> f64 {
        self.edge_weights.map_or(self.fusion, |weights| capacity(self.fusion, weights[edge]))
    }

    /// Judges `values` by `flow` from scratch, trusting nothing that a solver kept.
    pub fn certify(&self, values: &[f64], flow: &[f64], inflow: &mut Vec<f64>) -> Certificate {
        inflow.clear();
        inflow.resize(values.len(), 0.0);
        let (mut objective, mut gap) = (0.0, 0.0);
        for (edge, (&flow, ends)) in flow.iter().zip(&self.mesh.ends).enumerate() {
            let [from, to] = ends.map(|node| node as usize);
            inflow[from] -= flow;
            inflow[to] += flow;
            let fall = values[from] - values[to];
            let penalty = self.capacity(edge).min(f64::MAX) * fall.abs();
            objective += penalty;
            gap += penalty - flow * fall;
        }
        for (node, (&y, &value)) in self.y.iter().zip(values).enumerate() {
            let weight = self.weight(node);
            let imbalance = weight * (y - value) + inflow[node];
            objective += 0.5 * weight * (y - value).powi(2);
            // A gap has no square to absorb its imbalance, but cannot leave the range of y.
            let width = self.range[1] - self.range[0];
            gap += if weight > 0.0 {
                0.5 * imbalance * imbalance / weight
            } else {
                imbalance.abs() * width
            };
        }
        Certificate { objective, gap }
    }
}
