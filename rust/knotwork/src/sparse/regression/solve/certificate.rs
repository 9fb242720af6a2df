//! The duality gap, which bounds how far an objective lies above the optimum.
//!
//! For a norm penalty `Ω`, any `θ` with dual norm `Ω°(Xᵀθ) ≤ 1` gives the lower bound
//! `θᵀy − ½‖θ‖²`. The gap is then `½‖r − θ‖² + Ω(b) − bᵀXᵀθ`, in which no large terms cancel.

use crate::num::simd::dot;
use crate::sparse::regression::problem::design::Design;

/// The rounding error of a correlation, relative to its column's norm and the design's magnitude.
pub const NOISE: f64 = 8.0 * f64::EPSILON;
/// A gap this small, relative to the variance of `y`, means that the solution is exact.
const EXACT: f64 = 1e-13;
/// Rounding excuses a gap up to this share of that variance.
const MOST_ROUNDING: f64 = 1e-4;
/// Problems with at most this many entries are solved exactly whatever the tolerance: it takes
/// no time that anyone would notice.
const SMALL: usize = 20_000;

/// When to stop.
#[derive(Clone, Copy, Debug)]
pub struct Stopping {
    /// The gap that is accepted, relative to the variance of `y`.
    pub tol: f64,
    pub max_iter: usize,
}

impl Stopping {
    /// The gap that is accepted.
    pub fn accepted(&self, design: &Design) -> f64 {
        self.tol * dot(&design.y, &design.y)
    }

    /// The gap that is aimed for.
    pub fn target(&self, design: &Design) -> f64 {
        let tol = if design.stored <= SMALL { self.tol.min(EXACT) } else { self.tol };
        tol * dot(&design.y, &design.y)
    }
}

/// A duality gap, with the part of it that covers rounding and that no solver can close.
#[derive(Clone, Copy, Debug)]
pub struct Gap {
    pub total: f64,
    rounding: f64,
}

impl Gap {
    pub const UNKNOWN: Self = Self { total: f64::INFINITY, rounding: 0.0 };

    /// The gap at the dual point `shrink · dual`. `slack` is the penalty's part of it there, and
    /// `magnitude` that of [`Design::magnitude`].
    pub fn new(residual: &[f64], dual: &[f64], shrink: f64, slack: f64, magnitude: f64) -> Self {
        let apart: f64 =
            residual.iter().zip(dual).map(|(r, theta)| (r - shrink * theta).powi(2)).sum();
        let (open, rounding) = (0.5 * apart + slack, NOISE * magnitude * magnitude);
        if open.is_nan() {
            Self::UNKNOWN
        } else {
            Self { total: open.max(0.0) + rounding, rounding }
        }
    }

    /// Whether the gap meets `target`, or is down to rounding.
    pub fn meets(&self, target: f64) -> bool {
        self.total <= target.max(4.0 * self.rounding)
    }

    pub fn min(self, other: Self) -> Self {
        if other.total < self.total { other } else { self }
    }
}

/// How a solve ended.
#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    pub gap: f64,
    pub converged: bool,
    pub iterations: usize,
}

impl Outcome {
    pub fn new(gap: Gap, iterations: usize, stopping: Stopping, design: &Design) -> Self {
        let excused =
            Stopping { tol: stopping.tol.max(MOST_ROUNDING), ..stopping }.accepted(design);
        Self {
            gap: gap.total,
            converged: gap.meets(stopping.accepted(design)) && gap.total <= excused,
            iterations,
        }
    }
}
