//! How far a fitted surface strays from its smooth trend as single rows enter and leave the fit.
//!
//! Such detail can hide between a mesh's test points, so its size is estimated instead. A span's
//! radius wanders like a random walk in the rows that cross its rim, and a kernel with a kink or a
//! step passes that on to the surface once for each row.

use super::Smoother;
use crate::kernel::Kernel;

/// The largest of many excursions, in standard deviations.
const PEAK: f64 = 2.5;

/// The roughness near one point.
#[derive(Clone, Copy, Debug, Default)]
pub struct Roughness {
    /// With a span, how the fit changes with the log radius. Otherwise, one typical row's effect.
    pub amplitude: f64,
    /// About how many rows cross the rim as the point moves by one radius.
    pub crossings: f64,
}

impl Roughness {
    /// The detail to expect in a cell that is `width` radii wide.
    pub fn over(self, smoother: &Smoother, width: f64) -> f64 {
        let walk = (1.0 + self.crossings * width).sqrt();
        let excursion = match smoother.kernel {
            // The radius cannot change faster than the point moves.
            _ if smoother.span.is_some() => {
                (0.5 * width).min(0.5 * PEAK * (width / self.crossings).sqrt())
            }
            Kernel::Tophat => PEAK * walk,
            Kernel::Linear | Kernel::Epanechnikov | Kernel::Cosine => 0.5 * PEAK * width * walk,
            Kernel::Exponential => 0.5 * PEAK * width,
            Kernel::Gaussian | Kernel::Tricube | Kernel::Biweight => 0.0,
        };
        if self.amplitude > 0.0 { self.amplitude * excursion } else { 0.0 }
    }
}
