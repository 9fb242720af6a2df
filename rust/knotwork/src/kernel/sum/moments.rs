//! Taylor series over the nodes of a one-dimensional tree.
//!
//! With a node's points at centre + radius · s, Σ w K = Σₖ aₖ Σ w sᵏ for the kernel's Taylor
//! coefficients aₖ. For the Gaussian this is the Hermite series of Greengard and Strain (1991). It
//! is used only where its *relative* error is small, so a query far from the data takes narrower
//! nodes, but always about the same number of them.

use super::tally::Tally;
use super::{KernelSum, Sources};
use crate::kdtree::KdTree;
use crate::kernel::Kernel;
use crate::kernel::shape::TERMS;

/// Smaller nodes are quicker to sum point by point.
const LEAST_POINTS: usize = 48;
/// The [`steepness_limit`] for an error of 1e-14. A distribution function that was only within the
/// tolerance would not always rise, and could not be inverted.
const EXACT_STEEPNESS: f64 = 0.34;

/// Σ load · sᵏ for each node and load.
#[derive(Debug)]
pub(super) struct Moments(Vec<[f64; TERMS]>);

/// The centre and radius of a node.
#[inline]
fn interval(tree: &KdTree, node: usize) -> (f64, f64) {
    let (low, high) = (tree.low(node)[0], tree.high(node)[0]);
    let centre = low + 0.5 * (high - low);
    (centre, (high - centre).max(centre - low))
}

/// Adds Σ load · sᵏ to `moments`, for s = (x − centre) / radius.
#[inline]
pub(super) fn add_powers(xs: &[f64], loads: &[f64], centre: f64, radius: f64, moments: &mut [f64]) {
    for (x, &load) in xs.iter().zip(loads) {
        let (s, mut term) = (if radius > 0.0 { (x - centre) / radius } else { 0.0 }, load);
        for moment in moments.iter_mut() {
            *moment += term;
            term *= s;
        }
    }
}

impl Moments {
    pub fn new(sources: &Sources) -> Self {
        let (tree, width) = (&sources.tree, sources.width());
        let mut all = vec![[0.0; TERMS]; tree.node_count() * width];
        for node in (0..tree.node_count()).rev() {
            let ((centre, radius), run) = (interval(tree, node), tree.range(node));
            for column in 0..width {
                let mut moments = [0.0; TERMS];
                if let Some(halves) = tree.children(node) {
                    for half in halves {
                        let (inner_centre, inner_radius) = interval(tree, half);
                        let (shift, scale) =
                            ((inner_centre - centre) / radius, inner_radius / radius);
                        add_recentred(all[half * width + column], shift, scale, &mut moments);
                    }
                } else {
                    let loads = &sources.load(column)[run.clone()];
                    add_powers(&tree.column(0)[run.clone()], loads, centre, radius, &mut moments);
                }
                all[node * width + column] = moments;
            }
        }
        Self(all)
    }
}

/// Adds the moments of shift + scale · s, given those of s.
fn add_recentred(mut inner: [f64; TERMS], shift: f64, scale: f64, moments: &mut [f64; TERMS]) {
    for (done, moment) in moments.iter_mut().enumerate() {
        *moment += inner[0];
        for k in 0..TERMS - done - 1 {
            inner[k] = shift * inner[k] + scale * inner[k + 1];
        }
    }
}

/// The largest [`steepness`] z at which the series' remainder, at most e^(2z) zᵖ / p! of each term
/// for p terms, is below `error`.
pub(super) fn steepness_limit(error: f64) -> f64 {
    let factorial: f64 = (1..=TERMS).map(|k| k as f64).product();
    let solve = |z: f64| (error * factorial * (-2.0 * z).exp()).powf(1.0 / TERMS as f64);
    // The iterates alternate around the root, and an even one is below it.
    solve(solve(solve(solve(0.0))))
}

/// A bound on how fast the Taylor terms can grow across a node, all in bandwidths.
#[inline]
fn steepness(kernel: Kernel, centre: f64, radius: f64) -> f64 {
    match kernel {
        // From |Heₚ(u)| ≤ (u² + p)^(p/2).
        Kernel::Gaussian => radius * ((centre.abs() + radius).powi(2) + TERMS as f64).sqrt(),
        Kernel::Exponential => radius,
        Kernel::Cosine => radius * std::f64::consts::FRAC_PI_2,
        _ => 0.0,
    }
}

impl KernelSum {
    /// A node's centre from `query` and its radius, in bandwidths, if one series holds across it
    /// and is no steeper than `limit`.
    #[inline]
    fn expansion(&self, node: usize, query: f64, limit: f64) -> Option<(f64, f64)> {
        let (kernel, bandwidth) = (self.options.kernel, self.options.bandwidth);
        let (centre, radius) = interval(&self.sources.tree, node);
        let (centre, radius) = ((centre - query) / bandwidth, radius / bandwidth);
        let smooth = (kernel.is_smooth_at_zero() || centre.abs() >= radius)
            && (!kernel.is_compact() || centre.abs() + radius <= 1.0);
        let accurate = steepness(kernel, centre, radius) <= limit;
        (smooth && accurate).then_some((centre, radius))
    }

    /// Adds a node from its moments, if the series is within the tolerance there.
    pub(super) fn add_series(&self, node: usize, tally: &mut Tally) -> bool {
        let (sources, positions) = (&*self.sources, self.sources.tree.range(node));
        if positions.len() < LEAST_POINTS || positions.contains(&tally.own) {
            return false;
        }
        let Some((centre, radius)) = self.expansion(node, tally.query[0], self.budget.steepness)
        else {
            return false;
        };
        let terms = self.options.kernel.series(centre, radius);
        let argument = self.pairs.argument(centre.abs() * self.options.bandwidth);
        let scale = tally.scale_for(argument, self.pairs.rate);
        for (sum, moments) in
            tally.sums.iter_mut().zip(&sources.moments().0[node * sources.width()..])
        {
            *sum += scale * terms.iter().zip(moments).map(|(a, m)| a * m).sum::<f64>();
        }
        true
    }

    /// The share of a one-dimensional density that lies below `x`, exact to rounding.
    pub(crate) fn share_below(&self, x: f64) -> f64 {
        let mut total = 0.0;
        self.add_mass_below(KdTree::ROOT, x, &mut total);
        (total / self.sources.total_weight()).clamp(0.0, 1.0)
    }

    fn add_mass_below(&self, node: usize, x: f64, total: &mut f64) {
        let (sources, tree) = (&*self.sources, &self.sources.tree);
        let (kernel, bandwidth) = (self.options.kernel, self.options.bandwidth);
        let mass = 2.0 * kernel.tail(0.0);
        // The share of one point's kernel below x, for a point u bandwidths above it.
        let share =
            |u: f64| if u < 0.0 { 1.0 - kernel.tail(-u) / mass } else { kernel.tail(u) / mass };
        let [low, high] = [tree.low(node), tree.high(node)].map(|end| (end[0] - x) / bandwidth);
        let weight = sources.totals(node)[0];
        // A tail's share is below the kernel's height, which is cheaper. Cutting the low side only
        // where it is lost in rounding lets the function rise all the way to 1.
        if high < 0.0 && kernel.at(-high) < f64::EPSILON {
            *total += weight;
        } else if low > 0.0 && kernel.at(low) * sources.total_weight() <= f64::EPSILON * *total {
            // Nodes come in ascending order, so the rest is negligible beside the total so far.
        } else if let Some((centre, radius)) = self.expansion(node, x, EXACT_STEEPNESS) {
            let (terms, moments) =
                (kernel.series(centre, radius), &sources.moments().0[node * sources.width()]);
            let integral: f64 = (1..TERMS).map(|k| terms[k - 1] * moments[k] / k as f64).sum();
            *total += weight * share(centre)
                - integral * radius * (-kernel.decay(centre.abs())).exp() / mass;
        } else if let Some(halves) = tree.children(node) {
            halves.iter().for_each(|&half| self.add_mass_below(half, x, total));
        } else {
            let points =
                tree.column(0)[tree.range(node)].iter().zip(&sources.weights()[tree.range(node)]);
            *total +=
                points.map(|(point, weight)| weight * share((point - x) / bandwidth)).sum::<f64>();
        }
    }
}
