//! Proximal operators of the penalty `sparsity`·‖b‖₁ + `fusion`·Σ cₑ|bᵢ − bⱼ|, and its dual norm.
//! The signal problems are these operators, and the regression solvers call them at each step.

mod chain;
mod cuts;
mod graph;
mod holes;
mod hulls;
mod image;
mod mesh_solver;
mod network;
mod relax;
mod router;
mod scan;
mod sets;
mod windows;

pub(crate) use chain::{Chain, capacity, running_sums};
pub use graph::{Graph, Labels};
use mesh_solver::MeshSolver;
use network::Network;
pub(crate) use relax::clip;
pub(crate) use sets::Sets;

use crate::num::{memory, simd};
use crate::{Exec, Result};

/// What is left of a value that the l1 term has cancelled to within this share is rounding.
const ZERO: f64 = 16.0 * f64::EPSILON;
/// Newton's method for the dual norm ends on its last linear piece; a step this small is rounding.
const NORM_PRECISION: f64 = 1e-14;
/// It takes under ten steps in practice.
const MOST_NORM_STEPS: usize = 200;

/// Moves `value` towards zero by `threshold`, and no further: the prox of the absolute value.
///
/// ```
/// use knotwork::sparse::prox::soft_threshold;
///
/// assert_eq!([-3.0, 0.5, 3.0].map(|value| soft_threshold(value, 1.0)), [-2.0, 0.0, 2.0]);
/// ```
#[inline]
pub fn soft_threshold(value: f64, threshold: f64) -> f64 {
    value - clip(value, threshold)
}

/// Adds an equal l1 term to a fused fit. A segment's mean that rounds to just above the threshold
/// is zero too.
pub(crate) fn shrink(values: &mut [f64], sparsity: f64) {
    if sparsity > 0.0 {
        let limit = sparsity * (1.0 + ZERO);
        for value in values {
            *value = if value.abs() > limit { soft_threshold(*value, sparsity) } else { 0.0 };
        }
    }
}

/// The exact prox of the sparse fused penalty on one [`Graph`], with its working memory.
/// Off a chain, each call starts from the flow of the call before.
///
/// ```
/// use knotwork::sparse::prox::{FusedProx, Graph};
///
/// let (graph, mut fit) = (Graph::chain(4, None)?, [0.0; 4]);
/// FusedProx::new(&graph).apply(&[1.0, 5.0, 2.0, 8.0], 0.0, 1.0, &mut fit);
/// assert_eq!(fit, [2.0, 3.5, 3.5, 7.0]);
/// # Ok::<(), knotwork::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct FusedProx<'g> {
    graph: &'g Graph,
    solver: MeshSolver,
    /// Never cancelled: the public methods are single steps of a caller that checks between them.
    exec: Exec,
}

impl<'g> FusedProx<'g> {
    /// The operator for `graph`. Every slice given to it holds one finite number for each node.
    pub fn new(graph: &'g Graph) -> Self {
        Self { graph, solver: MeshSolver::default(), exec: Exec::serial() }
    }

    /// Writes the minimiser of ½‖v − b‖² + `sparsity`·‖b‖₁ + `fusion`·TV(b). Its ties and zeros are
    /// exact.
    pub fn apply(&mut self, v: &[f64], sparsity: f64, fusion: f64, out: &mut [f64]) {
        self.fuse(v, None, fusion, out);
        shrink(out, sparsity);
    }

    /// Writes the minimiser of ½ Σ wᵢ(vᵢ − bᵢ)² + Σ l1ᵢ|bᵢ| + `fusion`·TV(b), for positive weights.
    pub fn apply_weighted(
        &mut self,
        v: &[f64],
        weights: Option<&[f64]>,
        l1: Option<&[f64]>,
        fusion: f64,
        out: &mut [f64],
    ) {
        let Some(l1) = l1 else { return self.fuse(v, weights, fusion, out) };
        let shift = |node: usize| l1[node] / weights.map_or(1.0, |weights| weights[node]);
        let Ok(()) = by_sign::<std::convert::Infallible>(v, &shift, out, &mut |v, out| {
            self.fuse(v, weights, fusion, out);
            Ok(())
        });
    }

    /// The dual of the prox of `fusion`·TV at `v`: a flow along each edge, at most `fusion`·cₑ in
    /// size, such that the prox is `v` less each node's outflow.
    pub fn flow(&mut self, v: &[f64], fusion: f64) -> Vec<f64> {
        let mut fit = vec![0.0; v.len()];
        self.fuse(v, None, fusion, &mut fit);
        if !self.graph.is_chain() {
            return self.solver.flow().to_vec();
        }
        let mut carried = 0.0;
        let along = |(node, _, weight): (usize, usize, f64)| {
            let limit = capacity(fusion, weight);
            carried = clip(carried + v[node] - fit[node], limit);
            carried
        };
        self.graph.edges().map(along).collect()
    }

    /// The dual norm of the penalty at `g`: the least t for which the prox of t times the penalty
    /// is zero there. Without sparsity, the mean of `g` on each component is removed first, so
    /// `dual_norm(g, 0.0, 1.0)` is the least fusion that makes each component constant.
    pub fn dual_norm(&mut self, g: &[f64], sparsity: f64, fusion: f64) -> f64 {
        if fusion == 0.0 {
            let largest = largest_size(g);
            return if largest == 0.0 { 0.0 } else { largest / sparsity };
        }
        let mut g = g.to_vec();
        if sparsity == 0.0 {
            self.remove_component_means(&mut g);
            if self.graph.is_chain() {
                let mut carried = 0.0;
                let share = |(node, _, weight): (usize, usize, f64)| {
                    carried = if weight > 0.0 { carried + g[node] } else { 0.0 };
                    if weight > 0.0 { f64::abs(carried) / weight } else { 0.0 }
                };
                return self.graph.edges().map(share).fold(0.0, f64::max) / fusion;
            }
        }
        // Any b gives the lower bound gᵀb/Ω(b), and the prox at one bound gives a better b
        // (Dinkelbach, 1967). Means are removed again, since Ω is blind to their rounding.
        let (mut fit, mut norm) = (g.clone(), 0.0);
        for _ in 0..MOST_NORM_STEPS {
            let size = fit.iter().map(|value| value.abs()).sum::<f64>();
            let penalty = sparsity * size + capacity(fusion, self.graph.variation(&fit));
            let next = simd::dot(&g, &fit) / penalty;
            if penalty == 0.0 || next <= norm * (1.0 + NORM_PRECISION) {
                break;
            }
            norm = next;
            self.apply(&g, norm * sparsity, norm * fusion, &mut fit);
            if sparsity == 0.0 {
                self.remove_component_means(&mut fit);
            }
        }
        norm
    }

    /// The least sparsity at which the prox at `g` is zero, for a fixed `fusion`.
    pub fn largest_sparsity(&mut self, g: &[f64], fusion: f64) -> f64 {
        let mut fit = vec![0.0; g.len()];
        self.fuse(g, None, fusion, &mut fit);
        largest_size(&fit)
    }

    /// The fusion-only fit on a graph that is not a chain, in which weights may be zero. Returns
    /// its duality gap, and whether it is exact: an image may stop at a gap of `tol` times its
    /// objective.
    pub(crate) fn certified(
        &mut self,
        y: &[f64],
        weights: Option<&[f64]>,
        [fusion, tol]: [f64; 2],
        exec: &Exec,
        out: &mut [f64],
    ) -> Result<(f64, bool)> {
        let network = self.network(y, weights, fusion).expect("chains have their own certificate");
        Ok(match self.solver.solve(&network, tol, exec, out)? {
            Some(certificate) => (certificate.gap, false),
            None => (self.solver.certify(&network, out).gap, true),
        })
    }

    fn fuse(&mut self, y: &[f64], weights: Option<&[f64]>, fusion: f64, out: &mut [f64]) {
        assert!(y.len() == self.graph.nodes() && out.len() == y.len(), "one value for each node");
        match self.network(y, weights, fusion) {
            Some(network) => {
                self.solver.solve(&network, 0.0, &self.exec, out).expect("never cancelled");
            }
            None => Chain {
                y,
                weights,
                edge_weights: self.graph.edge_weights(),
                fusion,
                ends: [0.0; 2],
            }
            .solve(out),
        }
    }

    fn network<'a>(
        &self,
        y: &'a [f64],
        weights: Option<&'a [f64]>,
        fusion: f64,
    ) -> Option<Network<'a>>
    where
        'g: 'a,
    {
        let (mesh, range) = (self.graph.mesh()?, simd::range(y));
        let origin = 0f64.max(range[0]).min(range[1]);
        Some(Network {
            mesh,
            y,
            weights,
            edge_weights: self.graph.edge_weights(),
            fusion,
            range,
            origin,
        })
    }

    fn remove_component_means(&self, values: &mut [f64]) {
        let components = self.graph.components();
        let mut sums = vec![[0.0; 2]; components.count];
        for (&component, &value) in components.of.iter().zip(&*values) {
            let [sum, size] = &mut sums[component as usize];
            (*sum, *size) = (*sum + value, *size + 1.0);
        }
        for (&component, value) in components.of.iter().zip(values) {
            let [sum, size] = sums[component as usize];
            *value -= sum / size;
        }
    }
}

/// A solver of the fusion-only problem, from data to fit.
type Fuse<'a, E> = dyn FnMut(&[f64], &mut [f64]) -> std::result::Result<(), E> + 'a;

/// Adds an l1 term that pulls each point by its own `shift`, the l1 weight over the point's weight.
///
/// Thresholding the fused fit is right only if all shifts are equal. But above zero the term is
/// linear, so the positive part of the fit is that of the data shifted down, and the negative part
/// that of the data shifted up. The two duality gaps add up to a bound on the whole.
pub(crate) fn by_sign<E>(
    y: &[f64],
    shift: &dyn Fn(usize) -> f64,
    out: &mut [f64],
    fuse: &mut Fuse<'_, E>,
) -> std::result::Result<(), E> {
    let (mut shifted, mut fit) = (memory::zeros::<f64>(y.len()), memory::zeros::<f64>(y.len()));
    let rounding = ZERO * largest_size(y).min((0..y.len()).map(shift).fold(0.0, f64::max));
    out.fill(0.0);
    for side in [1.0, -1.0] {
        for (node, shifted) in shifted.iter_mut().enumerate() {
            *shifted = y[node] - side * shift(node);
        }
        fuse(&shifted, &mut fit)?;
        for (out, &fit) in out.iter_mut().zip(&fit) {
            *out += if side * fit > rounding { fit } else { 0.0 };
        }
    }
    Ok(())
}

fn largest_size(values: &[f64]) -> f64 {
    let [low, high] = simd::range(values);
    high.max(-low).max(0.0)
}

#[cfg(test)]
mod tests;
