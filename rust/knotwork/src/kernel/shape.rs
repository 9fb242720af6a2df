//! The kernel shapes, and what follows from them: masses, spreads, tails and Taylor series.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, LN_2, PI};

use serde::{Deserialize, Serialize};

use super::Metric;

/// Terms kept of a kernel's Taylor series. Every polynomial kernel and its integral fit in these.
pub(crate) const TERMS: usize = 12;

/// sin(πs/2) / s as a polynomial in s², exact to rounding for |s| ≤ 1.
pub(crate) const SINE_TERMS: [f64; 11] = {
    let mut terms = [FRAC_PI_2; 11];
    let mut k = 1;
    while k < terms.len() {
        terms[k] = -terms[k - 1] * FRAC_PI_2 * FRAC_PI_2 / (2 * k * (2 * k + 1)) as f64;
        k += 1;
    }
    terms
};

/// How a point's influence falls with u, its distance divided by the bandwidth.
///
/// Every shape is 1 at u = 0. The bandwidth is the standard deviation of the Gaussian and the
/// radius of a compact kernel, which is zero from u = 1 on.
///
/// ```
/// use knotwork::kernel::Kernel;
///
/// assert_eq!(Kernel::Epanechnikov.at(0.5), 0.75);
/// assert_eq!(Kernel::Tophat.at(1.0), 0.0);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kernel {
    /// exp(−u²/2)
    #[default]
    Gaussian,
    /// 1, which counts the points within the bandwidth
    Tophat,
    /// 1 − u²
    Epanechnikov,
    /// exp(−u)
    Exponential,
    /// 1 − u
    Linear,
    /// cos(πu/2)
    Cosine,
    /// (1 − u³)³
    Tricube,
    /// (1 − u²)²
    Biweight,
}

impl Kernel {
    /// Every kernel.
    pub const ALL: [Self; 8] = [
        Self::Gaussian,
        Self::Tophat,
        Self::Epanechnikov,
        Self::Exponential,
        Self::Linear,
        Self::Cosine,
        Self::Tricube,
        Self::Biweight,
    ];

    /// The name used in parameters and model files.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gaussian => "gaussian",
            Self::Tophat => "tophat",
            Self::Epanechnikov => "epanechnikov",
            Self::Exponential => "exponential",
            Self::Linear => "linear",
            Self::Cosine => "cosine",
            Self::Tricube => "tricube",
            Self::Biweight => "biweight",
        }
    }

    /// Whether the kernel is zero from u = 1 on.
    #[inline]
    pub fn is_compact(self) -> bool {
        !matches!(self, Self::Gaussian | Self::Exponential)
    }

    /// Whether the kernel has no kink at u = 0, so that one series serves both sides.
    #[inline]
    pub(crate) fn is_smooth_at_zero(self) -> bool {
        !matches!(self, Self::Exponential | Self::Linear | Self::Tricube)
    }

    /// The kernel's height at u ≥ 0.
    #[inline]
    pub fn at(self, u: f64) -> f64 {
        match self {
            Self::Gaussian | Self::Exponential => (-self.decay(u)).exp(),
            _ if u >= 1.0 => 0.0,
            Self::Tophat => 1.0,
            Self::Epanechnikov => (1.0 - u) * (1.0 + u),
            Self::Linear => 1.0 - u,
            Self::Cosine => (FRAC_PI_2 * (1.0 - u)).sin(),
            Self::Tricube => (1.0 - u * u * u).powi(3),
            Self::Biweight => ((1.0 - u) * (1.0 + u)).powi(2),
        }
    }

    /// −ln K(u) for a kernel without an edge, and 0 for a compact one.
    #[inline]
    pub(crate) fn decay(self, u: f64) -> f64 {
        match self {
            Self::Gaussian => 0.5 * u * u,
            Self::Exponential => u,
            _ => 0.0,
        }
    }

    /// The u beyond which the kernel is below exp(−`decay`).
    #[inline]
    pub(crate) fn reach(self, decay: f64) -> f64 {
        match self {
            Self::Gaussian => (2.0 * decay.max(0.0)).sqrt(),
            Self::Exponential => decay.max(0.0),
            _ => 1.0,
        }
    }

    /// A polynomial kernel's coefficients in powers of 1 − u, which keep its edge accurate.
    #[inline]
    fn edge_polynomial(self) -> &'static [f64] {
        match self {
            Self::Tophat => &[1.0],
            Self::Linear => &[0.0, 1.0],
            Self::Epanechnikov => &[0.0, 2.0, -1.0],
            Self::Biweight => &[0.0, 0.0, 4.0, -4.0, 1.0],
            Self::Tricube => &[0.0, 0.0, 0.0, 27.0, -81.0, 108.0, -81.0, 36.0, -9.0, 1.0],
            Self::Gaussian | Self::Exponential | Self::Cosine => &[],
        }
    }

    /// The number of Taylor terms of a polynomial kernel, or `None` for any other.
    #[inline]
    pub(crate) fn polynomial_terms(self) -> Option<usize> {
        Some(self.edge_polynomial().len()).filter(|&terms| terms > 0)
    }

    /// The Taylor coefficients in s of K(|centre + radius · s|) · exp(decay(|centre|)). They hold
    /// as far as the nearest kink or edge.
    #[inline(always)]
    pub(crate) fn series(self, centre: f64, radius: f64) -> [f64; TERMS] {
        self.branch_series(centre.abs(), radius.copysign(centre))
    }

    /// As [`series`](Self::series), for K(u + outward · s), where the formula for 0 ≤ u < 1 is
    /// continued past both ends.
    #[inline(always)]
    pub(crate) fn branch_series(self, u: f64, outward: f64) -> [f64; TERMS] {
        let mut terms = [0.0; TERMS];
        let over = |k: usize| 1.0 / k as f64;
        match self {
            Self::Gaussian => {
                (terms[0], terms[1]) = (1.0, -u * outward);
                for k in 2..TERMS {
                    terms[k] = -outward * over(k) * (u * terms[k - 1] + outward * terms[k - 2]);
                }
            }
            Self::Exponential => {
                terms[0] = 1.0;
                for k in 1..TERMS {
                    terms[k] = -outward * over(k) * terms[k - 1];
                }
            }
            Self::Cosine => {
                let (turn, (sin, cos)) = (FRAC_PI_2 * outward, (FRAC_PI_2 * (1.0 - u)).sin_cos());
                (terms[0], terms[1]) = (sin, -turn * cos);
                for k in 2..TERMS {
                    terms[k] = -turn * turn * over(k * (k - 1)) * terms[k - 2];
                }
            }
            _ => {
                // Horner's rule, with the polynomial (1 − u) − outward · s as its argument.
                for (degree, &coefficient) in self.edge_polynomial().iter().rev().enumerate() {
                    for k in (1..=degree).rev() {
                        terms[k] = (1.0 - u) * terms[k] - outward * terms[k - 1];
                    }
                    terms[0] = (1.0 - u) * terms[0] + coefficient;
                }
            }
        }
        terms
    }

    /// The integral of the kernel from u ≥ 0 outwards, along a line.
    pub(crate) fn tail(self, u: f64) -> f64 {
        let inside = (1.0 - u).max(0.0);
        match self {
            Self::Gaussian => FRAC_PI_2.sqrt() * libm::erfc(u * FRAC_1_SQRT_2),
            Self::Exponential => (-u).exp(),
            Self::Cosine => 4.0 / PI * (0.25 * PI * inside).sin().powi(2),
            _ => {
                let powers = self.edge_polynomial().iter().enumerate().rev();
                powers.fold(0.0, |total, (k, term)| (total + term / (k + 1) as f64) * inside)
            }
        }
    }

    /// `(a, b)` where the kernel is (1 − uᵃ)ᵇ.
    pub(crate) fn powers(self) -> Option<(f64, f64)> {
        match self {
            Self::Tophat => Some((1.0, 0.0)),
            Self::Linear => Some((1.0, 1.0)),
            Self::Epanechnikov => Some((2.0, 1.0)),
            Self::Biweight => Some((2.0, 2.0)),
            Self::Tricube => Some((3.0, 3.0)),
            Self::Gaussian | Self::Exponential | Self::Cosine => None,
        }
    }

    /// ln ∫ u^(d − 1) K(u) du over u ≥ 0.
    fn log_radial_moment(self, d: f64) -> f64 {
        if let Some((a, b)) = self.powers() {
            // The beta function B(d/a, b + 1) / a, written out for a whole b.
            let factors = (1..=b as usize).map(|k| k as f64 / (d / a + k as f64));
            return (factors.product::<f64>() / d).ln();
        }
        match self {
            Self::Gaussian => (0.5 * d - 1.0) * LN_2 + libm::lgamma(0.5 * d),
            Self::Exponential => libm::lgamma(d),
            _ => {
                // The cosine, expanded about its edge: integrating by parts would cancel badly.
                let (mut term, mut total) = (FRAC_PI_2 / (d * (d + 1.0)), 0.0);
                for k in 1..=TERMS {
                    total += term;
                    let next = d + 2.0 * k as f64;
                    term *= -FRAC_PI_2 * FRAC_PI_2 / (next * (next + 1.0));
                }
                total.ln()
            }
        }
    }

    /// The log of the kernel's integral over all of space (the unit sphere, for the haversine
    /// metric). Dividing by that integral makes the kernel a density.
    pub fn log_mass(self, metric: Metric, dims: usize, bandwidth: f64) -> f64 {
        if metric == Metric::Haversine {
            return self.log_mass_on_sphere(bandwidth);
        }
        let d = dims as f64;
        metric.log_ball_volume(dims) + d.ln() + self.log_radial_moment(d) + d * bandwidth.ln()
    }

    /// ln of 2π ∫ K(θ / h) sin θ dθ, by Gauss-Legendre panels.
    fn log_mass_on_sphere(self, bandwidth: f64) -> f64 {
        const PANELS: usize = 512;
        const NEGLIGIBLE_DECAY: f64 = 42.0;
        let end = self.reach(NEGLIGIBLE_DECAY).min(PI / bandwidth);
        let half = 0.5 * end / PANELS as f64;
        let rule = [(-(0.6f64.sqrt()), 5.0 / 9.0), (0.0, 8.0 / 9.0), (0.6f64.sqrt(), 5.0 / 9.0)];
        let mut total = 0.0;
        for panel in 0..PANELS {
            for (node, weight) in rule {
                let u = half * ((2 * panel + 1) as f64 + node);
                total += weight * self.at(u) * (u * bandwidth).sin();
            }
        }
        (2.0 * PI * total).ln() + (half * bandwidth).ln()
    }

    /// The standard deviation along one axis of the kernel with bandwidth 1, taken as a density.
    /// Dividing a Gaussian bandwidth by it gives about the same smoothing with this kernel.
    pub fn axis_sd(self, metric: Metric, dims: usize) -> f64 {
        let d = dims as f64;
        let squared_radius = (self.log_radial_moment(d + 2.0) - self.log_radial_moment(d)).exp();
        (squared_radius * metric.axis_share(dims)).sqrt()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The midpoint rule for ∫ f(u) K(u) du from `from` on.
    fn integral(kernel: Kernel, from: f64, f: impl Fn(f64) -> f64) -> f64 {
        let step = (kernel.reach(60.0) - from) / 20_000.0;
        let nodes = (0..20_000).map(|k| from + (f64::from(k) + 0.5) * step);
        nodes.map(|u| f(u) * kernel.at(u) * step).sum()
    }

    #[test]
    fn moments_and_tails_match_quadrature() {
        for kernel in Kernel::ALL {
            for dims in [1, 2, 4, 7] {
                let expected = integral(kernel, 0.0, |u| u.powi(dims - 1)).ln();
                assert!((kernel.log_radial_moment(f64::from(dims)) - expected).abs() < 1e-6);
            }
            assert!((kernel.tail(0.3) - integral(kernel, 0.3, |_| 1.0)).abs() < 1e-6);
        }
    }

    #[test]
    fn series_reproduce_the_kernel_on_both_sides() {
        for kernel in Kernel::ALL {
            for (centre, s) in [(0.6f64, 0.7), (-0.5, 1.0), (-0.7, -0.9)] {
                let sum = kernel.series(centre, 0.1).iter().rev().fold(0.0, |sum, a| sum * s + a);
                let found = sum * (-kernel.decay(centre.abs())).exp();
                assert!((found - kernel.at((centre + 0.1 * s).abs())).abs() < 1e-14);
            }
        }
    }

    #[test]
    fn a_cap_on_the_sphere_has_its_known_area() {
        for (radius, area) in [(1.0, 2.0 * PI * (1.0 - 1f64.cos())), (9.0, 4.0 * PI)] {
            let found = Kernel::Tophat.log_mass(Metric::Haversine, 2, radius);
            assert!((found - f64::ln(area)).abs() < 1e-13);
        }
    }
}
