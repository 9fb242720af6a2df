//! A nearly optimal flow, by projected over-relaxation: each edge in turn moves the flow that would
//! level its two ends, nearly twice over, as far as its capacity allows.
//!
//! Overshooting makes an imbalance travel as a wave instead of diffusing, so the error falls as the
//! square of the number of sweeps. Only the speed rests on this flow: it is always feasible.

use super::network::Network;
use crate::{Exec, Result};

/// The share of the difference across an edge that sweep `at` of `sweeps` moves. It rises from ½
/// towards 1, and falls back at the end to calm the short waves.
pub(super) fn step(at: usize, sweeps: usize) -> f64 {
    let nearest_end = at.min(sweeps - 1 - at) as f64;
    1.0 / (1.0 + 2.0 / (nearest_end + 2.0))
}

/// Improves the flow on any graph. Edges at a point of zero weight are left as they are.
pub(super) fn relax_edges(
    network: &Network,
    flow: &mut [f64],
    sweeps: usize,
    level: &mut Vec<f64>,
    exec: &Exec,
) -> Result<()> {
    let ends = |edge: usize| network.mesh.ends[edge].map(|node| node as usize);
    level.clear();
    level.extend(network.y.iter().map(|y| y - network.origin));
    for (edge, &flow) in flow.iter().enumerate() {
        let [from, to] = ends(edge);
        level[from] -= flow / network.weight(from);
        level[to] += flow / network.weight(to);
    }
    for sweep in 0..sweeps {
        exec.check()?;
        let step = step(sweep, sweeps);
        for (edge, flow) in flow.iter_mut().enumerate() {
            let [from, to] = ends(edge);
            let shares = network
                .weights
                .map_or([1.0; 2], |weights| [1.0 / weights[from], 1.0 / weights[to]]);
            let (step, limit) = (2.0 * step / (shares[0] + shares[1]), network.capacity(edge));
            if step > 0.0 {
                let next = clip(*flow + step * (level[from] - level[to]), limit);
                level[from] -= shares[0] * (next - *flow);
                level[to] += shares[1] * (next - *flow);
                *flow = next;
            }
        }
    }
    Ok(())
}

/// Keeps `value` within ±`limit` in two instructions, where `clamp` spends more on NaN.
#[inline(always)]
pub(crate) fn clip<T: PartialOrd + Copy + std::ops::Neg<Output = T>>(value: T, limit: T) -> T {
    let value = if value < limit { value } else { limit };
    if value > -limit { value } else { -limit }
}
