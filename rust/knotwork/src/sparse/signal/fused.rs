//! The fused lasso signal approximator (Friedman, Hastie, Höfling and Tibshirani, 2007).

use super::gaps::{Bridged, absorb_empty_regions};
use super::observed::Observed;
use super::segments::{Part, Partition, Segments, Tally};
use super::{choose, runs};
use crate::error::require;
use crate::num::{memory, simd};
use crate::sparse::prox::{Chain, FusedProx, Graph, by_sign, capacity, shrink};
use crate::{Exec, Result};

/// Up to this many pixels, an image is solved exactly by default.
const EXACT_PIXELS: usize = 128 * 128;
/// The default gap of a larger image, as a share of its objective.
const IMAGE_TOL: f64 = 1e-4;

/// The penalty on differences, or how to choose it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fusion {
    /// This penalty, which may be infinite.
    Value(f64),
    /// The least penalty, to within 1%, that leaves at most this many segments.
    Segments(usize),
    /// Finds where a signal changes. A penalty proposes segments, and Schwarz's criterion of their
    /// means merges those that do not pay. The fit is the best of those that jump nowhere else.
    Bic,
    /// The penalty with the least unbiased estimate of risk. It removes the most noise.
    Sure,
}

/// The parameters of [`fused_signal`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SignalParams {
    /// The penalty on differences between neighbours.
    pub fusion: Fusion,
    /// The penalty on the size of each observed point's value.
    pub sparsity: f64,
    /// The duality gap, as a share of the objective, at which an image may stop. `None` is exact up
    /// to 16,384 pixels and 1e-4 above. All else is always exact.
    pub tol: Option<f64>,
}

impl From<Fusion> for SignalParams {
    fn from(fusion: Fusion) -> Self {
        Self { fusion, sparsity: 0.0, tol: None }
    }
}

/// A piecewise constant fit with its certificate.
#[derive(Clone, Debug)]
pub struct FusedSignal {
    /// The fit at each point, gaps included.
    pub values: Vec<f64>,
    /// The number of connected sets on which the fit is constant.
    pub n_segments: usize,
    /// What [`segments`](Self::segments) needs beside the values.
    pub partition: Partition,
    /// The penalty on differences, as given or chosen.
    pub fusion: f64,
    /// The weighted residual sum of squares.
    pub rss: f64,
    /// The objective at `values`.
    pub objective: f64,
    /// A bound on how far the objective lies above its minimum.
    pub gap: f64,
    /// The degrees of freedom: the segments that hold data and that sparsity has not set to zero.
    pub df: usize,
    /// Whether the fit is the optimum up to rounding, with its true regions, and not stopped by
    /// `tol`.
    pub exact: bool,
}

impl FusedSignal {
    /// The segments, with their refitted means.
    pub fn segments(&self) -> Segments {
        self.partition.segments(&self.values)
    }
}

/// Minimises ½ Σ wᵢ(yᵢ − bᵢ)² + sparsity·Σ|bᵢ| + fusion·Σ cₑ|bᵢ − bⱼ| over the edges of `graph`.
///
/// A point that is NaN or has weight zero is a gap: it is in neither of the first two sums, and
/// takes a neighbour's value. A chain costs linear time.
///
/// ```
/// use knotwork::Exec;
/// use knotwork::sparse::prox::Graph;
/// use knotwork::sparse::signal::{Fusion, fused_signal};
///
/// let (y, chain) = ([1.0, 5.0, 2.0, 8.0], Graph::chain(4, None)?);
/// let fit = fused_signal(&y, None, &chain, Fusion::Value(1.0).into(), &Exec::default())?;
/// assert_eq!(fit.values, [2.0, 3.5, 3.5, 7.0]);
/// assert_eq!(fit.segments().means, [1.0, 3.5, 8.0]);
/// # Ok::<(), knotwork::Error>(())
/// ```
pub fn fused_signal(
    y: &[f64],
    weights: Option<&[f64]>,
    graph: &Graph,
    params: SignalParams,
    exec: &Exec,
) -> Result<FusedSignal> {
    let SignalParams { fusion, sparsity, tol } = params;
    check_sparsity(sparsity)?;
    let tol = tol.unwrap_or(if y.len() <= EXACT_PIXELS { 0.0 } else { IMAGE_TOL });
    require((0.0..1.0).contains(&tol), "tol", "at least 0 and below 1", tol)?;
    let observed = Observed::new(y, weights, graph, exec)?;
    let mut problem = Problem::new(&observed, graph, sparsity, tol, exec);
    match fusion {
        Fusion::Value(fusion) => check_fusion(fusion).and_then(|()| problem.fit(fusion)),
        Fusion::Segments(most) => choose::by_segments(&mut problem, most),
        Fusion::Bic => choose::by_bic(&mut problem),
        Fusion::Sure => choose::by_sure(&mut problem),
    }
}

pub(super) fn check_fusion(fusion: f64) -> Result<()> {
    require(fusion >= 0.0, "fusion", "at least 0", fusion)
}

pub(super) fn check_sparsity(sparsity: f64) -> Result<()> {
    require((0.0..f64::INFINITY).contains(&sparsity), "sparsity", "finite and at least 0", sparsity)
}

/// A signal problem with all but its fusion settled.
pub(super) struct Problem<'a> {
    pub observed: &'a Observed<'a>,
    pub graph: &'a Graph,
    pub sparsity: f64,
    bridged: Option<Bridged>,
    prox: FusedProx<'a>,
    tol: f64,
    pub exec: &'a Exec,
}

impl<'a> Problem<'a> {
    fn new(
        observed: &'a Observed,
        graph: &'a Graph,
        sparsity: f64,
        tol: f64,
        exec: &'a Exec,
    ) -> Self {
        let bridged = (observed.has_gaps && graph.is_chain())
            .then(|| Bridged::new(observed, graph.edge_weights()));
        Self { observed, bridged, graph, prox: FusedProx::new(graph), sparsity, tol, exec }
    }

    /// The best of the fits that jump only at the edges marked in `borders`.
    pub fn fit_within(&self, fusion: f64, borders: &[bool]) -> Result<FusedSignal> {
        // No flow can pass the whole of the data's mass, so an edge of this weight is never full.
        let ([low, high], points) = (simd::range(&self.observed.y), self.graph.nodes() as f64);
        let total = self.observed.weights.as_deref().map_or(points, simd::sum);
        let rigid = (4.0 * ((high - low) * total + self.sparsity * points) / fusion).min(f64::MAX);
        let weight = |edge: usize, (.., weight): (usize, usize, f64)| {
            if borders[edge] || weight == 0.0 { weight } else { rigid.max(weight) }
        };
        let graph = self.graph.clone().reweighted(weight);
        Problem::new(self.observed, &graph, self.sparsity, self.tol, self.exec).fit(fusion)
    }

    pub fn fit(&mut self, fusion: f64) -> Result<FusedSignal> {
        let Observed { y, weights, has_gaps, .. } = self.observed;
        let (weights, edge_weights) = (weights.as_deref(), self.graph.edge_weights());
        let chain = Chain { y, weights, edge_weights, fusion, ends: [0.0; 2] };
        let mut values = memory::zeros(y.len());
        let (tally, exact) = if !self.graph.is_chain() {
            let (gap, exact) = self.fit_graph(fusion, &mut values)?;
            (Tally { gap, ..self.tally_regions(&values) }, exact)
        } else if *has_gaps || self.sparsity > 0.0 {
            let gap = self.fit_chain(chain, &mut values)?;
            (Tally { gap, ..runs::tally::<true>(&chain, 0, &values) }, true)
        } else {
            (runs::solve(&chain, self.exec, &mut values)?, true)
        };
        let (mut objective, mut df) = (tally.objective(fusion), tally.n_segments);
        if self.sparsity > 0.0 {
            let observed =
                values.iter().enumerate().filter(|&(point, _)| self.observed.weight(point) > 0.0);
            objective += self.sparsity * observed.map(|(_, value)| value.abs()).sum::<f64>();
            let Segments { values, means, .. } = tally.partition.segments(&values);
            let is_free = |(value, mean): &(f64, f64)| !mean.is_nan() && *value != 0.0;
            df = values.into_iter().zip(means).filter(is_free).count();
        } else if *has_gaps {
            let means = tally.partition.parts.iter().flat_map(|part| &part.means);
            df = means.filter(|mean| !mean.is_nan()).count();
        }
        // With sparsity or gaps, the solver's own objective is not quite this one.
        if !exact && tally.gap > self.tol * objective {
            return Problem::new(self.observed, self.graph, self.sparsity, 0.0, self.exec)
                .fit(fusion);
        }
        Ok(FusedSignal {
            values,
            n_segments: tally.n_segments,
            partition: tally.partition,
            fusion,
            rss: tally.rss,
            objective,
            gap: tally.gap,
            df,
            exact,
        })
    }

    /// Fits a chain that has gaps or sparsity, and returns the duality gap.
    fn fit_chain(&self, whole: Chain, out: &mut [f64]) -> Result<f64> {
        let fit = |chain: Chain, out: &mut [f64]| {
            let mut fuse = |y: &[f64], out: &mut [f64]| {
                Ok(runs::solve(&Chain { y, ..chain }, self.exec, out)?.gap)
            };
            with_sparsity(chain.y, chain.weights, self.sparsity, out, &mut fuse)
        };
        let Some(bridged) = &self.bridged else { return fit(whole, out) };
        let (weights, edge_weights) = (bridged.weights.as_deref(), bridged.edge_weights.as_deref());
        let mut kept = memory::zeros(bridged.y.len());
        let gap = fit(Chain { y: &bridged.y, weights, edge_weights, ..whole }, &mut kept)?;
        out.copy_from_slice(whole.y);
        bridged.spread(&kept, whole.edge_weights, out);
        Ok(gap)
    }

    /// Fits any other graph, and returns the duality gap and whether the fit is exact.
    fn fit_graph(&mut self, fusion: f64, out: &mut [f64]) -> Result<(f64, bool)> {
        let (weights, mut exact) = (self.observed.weights.as_deref(), true);
        // Weights and sparsity together take two solves, whose gaps add up.
        let tol = if weights.is_some() && self.sparsity > 0.0 { self.tol / 4.0 } else { self.tol };
        let mut gap =
            with_sparsity(&self.observed.y, weights, self.sparsity, out, &mut |y, out| {
                let (gap, finished) =
                    self.prox.certified(y, weights, [fusion, tol], self.exec, out)?;
                exact &= finished;
                Ok(gap)
            })?;
        if self.observed.has_gaps {
            let before = self.graph.variation(out);
            absorb_empty_regions(self.observed, self.graph, out);
            if !exact {
                gap += capacity(fusion, (self.graph.variation(out) - before).max(0.0));
            }
        }
        Ok((gap, exact))
    }

    fn tally_regions(&self, values: &[f64]) -> Tally {
        let (regions, variation) =
            self.exec.join(|| self.graph.regions(values), || self.graph.variation(values));
        let (mut starts, mut sums, mut rss) =
            (Vec::with_capacity(regions.count), vec![[0.0; 2]; regions.count], 0.0);
        for (point, &region) in regions.of.iter().enumerate() {
            if region as usize == starts.len() {
                starts.push(point as u32);
            }
            let (weight, residual) =
                (self.observed.weight(point), self.observed.y[point] - values[point]);
            let [excess, total] = &mut sums[region as usize];
            (*excess, *total) = (*excess + weight * residual, *total + weight);
            rss += weight * residual * residual;
        }
        let means = starts
            .iter()
            .zip(sums)
            .map(|(&start, [excess, total])| values[start as usize] + excess / total)
            .collect();
        let partition = Partition {
            parts: vec![Part { starts, means }],
            fusion: 0.0,
            regions: Some(regions.of),
        };
        Tally { partition, n_segments: regions.count, rss, variation, gap: 0.0 }
    }
}

/// A solver of the fusion-only problem that returns its duality gap.
type CertifiedFuse<'a> = dyn FnMut(&[f64], &mut [f64]) -> Result<f64> + 'a;

/// Adds the l1 term to a solver, and returns the duality gap.
///
/// A gap is the integral over levels of the gaps of the cuts at those levels. Thresholding only
/// drops some levels, so the fusion-only gap bounds the whole.
fn with_sparsity(
    y: &[f64],
    weights: Option<&[f64]>,
    sparsity: f64,
    out: &mut [f64],
    fuse: &mut CertifiedFuse,
) -> Result<f64> {
    let Some(weights) = weights.filter(|_| sparsity > 0.0) else {
        let gap = fuse(y, out)?;
        shrink(out, sparsity);
        return Ok(gap);
    };
    let mut gap = 0.0;
    let shift = |point: usize| if weights[point] > 0.0 { sparsity / weights[point] } else { 0.0 };
    by_sign(y, &shift, out, &mut |y, out| fuse(y, out).map(|part| gap += part))?;
    Ok(gap)
}
