//! Chooses the fusion of a signal problem, by a number of segments or by a criterion.

use super::fused::{FusedSignal, Problem};
use super::prune::Pruner;
use crate::Result;
use crate::error::require;
use crate::num::stats;

/// The search for a number of segments ends once it has the penalty to within this factor.
const FOUND: f64 = 1.01;
/// Merges at penalties closer than this factor count as simultaneous.
const SIMULTANEOUS: f64 = 1.0 + 1e-9;
/// The median size of a standard normal draw.
const NORMAL_MEDIAN: f64 = 0.674_489_750_196_081_7;
/// A criterion is first read at this share of the noise level, below which little is fused.
const FIRST_SHARE: f64 = 1.0 / 16.0;
/// Its best octave is then halved this many times.
const REFINEMENTS: i32 = 3;
/// The search ends this factor above the best penalty so far.
const PAST_BEST: f64 = 16.0;
/// A chain's change points are proposed at this many times √(log n) of a penalty of the noise's
/// size. That keeps any segment of three points that could pay, but not a moderate outlier.
const PROPOSAL: f64 = 2.5;

/// The fit at the least fusion that leaves at most `most` segments.
pub(super) fn by_segments(problem: &mut Problem, most: usize) -> Result<FusedSignal> {
    let mut best = problem.fit(f64::INFINITY)?;
    let fewest = best.n_segments;
    require(
        most >= fewest,
        "n_segments",
        &format!("at least {fewest}, the number of parts that cannot fuse"),
        most,
    )?;
    let unfused = problem.fit(0.0)?;
    if unfused.n_segments <= most {
        return Ok(unfused);
    }
    // Too many segments at `low`, and few enough at `high`.
    let (mut low, mut high, mut trial) = (0.0, f64::INFINITY, Noise::of(problem).fusion);
    while trial.is_normal() {
        let fit = problem.fit(trial)?;
        if fit.n_segments <= most {
            (high, best) = (trial, fit);
        } else {
            low = trial;
        }
        let settled = best.n_segments == most || !best.exact;
        if high <= low * if settled { FOUND } else { SIMULTANEOUS } {
            break;
        }
        trial = (low.sqrt() * high.sqrt()).min(8.0 * trial).max(trial / 8.0);
        if low == 0.0 {
            trial = high / 8.0;
        }
    }
    Ok(best)
}

/// The fit that jumps only where Schwarz's criterion finds a change.
pub(super) fn by_bic(problem: &mut Problem) -> Result<FusedSignal> {
    let noise = Noise::of(problem);
    // The criterion does not charge for shapes, so off a chain the penalty must keep them compact.
    let proposal = if problem.graph.is_chain() {
        problem.fit(PROPOSAL * (noise.points as f64).ln().sqrt() * noise.fusion)?
    } else {
        by_criterion(problem, &noise, bic)?
    };
    if proposal.fusion == 0.0 || proposal.n_segments == 1 {
        return Ok(proposal);
    }
    let Problem { observed, graph, .. } = *problem;
    let sample: Vec<f64> = observed.y.iter().step_by(observed.y.len() / 64 + 1).copied().collect();
    let [centre] = stats::quantiles(&sample, None, [0.5]);
    let pruner = Pruner { observed, graph, centre, sd: noise.sd, price: noise.price() };
    problem.fit_within(proposal.fusion, &pruner.borders(&proposal.segments(), problem.exec)?)
}

/// The fit with the least unbiased estimate of risk.
pub(super) fn by_sure(problem: &mut Problem) -> Result<FusedSignal> {
    by_criterion(problem, &Noise::of(problem), sure)
}

/// A score to minimise, from a fit and the noise.
type Criterion = fn(&Problem, &FusedSignal, &Noise) -> f64;

/// The fit with the least `criterion`; of equal ones, the least shrunk.
fn by_criterion(problem: &mut Problem, noise: &Noise, criterion: Criterion) -> Result<FusedSignal> {
    let fewest = problem.graph.components().count;
    let mut best = (f64::INFINITY, problem.fit(0.0)?);
    let mut judge = |fusion: f64, best: &mut (f64, FusedSignal)| -> Result<usize> {
        let fit = problem.fit(fusion)?;
        let (score, count) = (criterion(problem, &fit, noise), fit.n_segments);
        if score * SIMULTANEOUS < best.0
            || (score <= best.0 * SIMULTANEOUS && fusion < best.1.fusion)
        {
            *best = (score, fit);
        }
        Ok(count)
    };
    let mut fusion = FIRST_SHARE * noise.fusion;
    while fusion.is_normal()
        && judge(fusion, &mut best)? > fewest
        && fusion < PAST_BEST * best.1.fusion.max(noise.fusion)
    {
        fusion *= 2.0;
    }
    for refinement in 1..=REFINEMENTS {
        let (centre, factor) = (best.1.fusion, 0.5f64.powi(refinement).exp2());
        judge(centre / factor, &mut best)?;
        judge(centre * factor, &mut best)?;
    }
    Ok(best.1)
}

/// Stein's unbiased estimate of the risk, in units of the noise variance and up to a constant.
fn sure(_: &Problem, fit: &FusedSignal, noise: &Noise) -> f64 {
    fit.rss / noise.sd / noise.sd + 2.0 * fit.df as f64
}

/// Schwarz's criterion of the refitted means.
fn bic(problem: &Problem, fit: &FusedSignal, noise: &Noise) -> f64 {
    let segments = fit.segments();
    let square = |(point, label): (usize, u32)| {
        let zeroed = problem.sparsity > 0.0 && fit.values[point] == 0.0;
        let (weight, refit) = (
            problem.observed.weight(point),
            if zeroed { 0.0 } else { segments.means[label as usize] },
        );
        if weight > 0.0 {
            weight * ((problem.observed.y[point] - refit) / noise.sd).powi(2)
        } else {
            0.0
        }
    };
    let rss: f64 = segments.labels().into_iter().enumerate().map(square).sum();
    rss + noise.price() * fit.df as f64
}

/// The noise, judged from differences between neighbours, which a few jumps do not disturb.
struct Noise {
    /// The standard deviation at weight one.
    sd: f64,
    /// A penalty of the noise's own size.
    fusion: f64,
    points: usize,
}

impl Noise {
    /// What Schwarz's criterion charges for a segment's two parameters: its level and its place.
    fn price(&self) -> f64 {
        2.0 * (self.points as f64).ln()
    }

    fn of(problem: &Problem) -> Self {
        let observed = problem.observed;
        let (mut sizes, mut pulls) = (Vec::new(), 0.0);
        let mut compare = |from: usize, to: usize, edge_weight: f64| {
            let sd = (1.0 / observed.weight(from) + 1.0 / observed.weight(to)).sqrt();
            if from != to && edge_weight > 0.0 && sd.is_finite() {
                sizes.push((observed.y[from] - observed.y[to]).abs() / sd);
                pulls += sd * edge_weight;
            }
        };
        // A chain's neighbours are compared across its gaps.
        let mut last_seen = 0;
        for (from, to, edge_weight) in problem.graph.edges() {
            if !problem.graph.is_chain() || observed.weight(from) > 0.0 {
                last_seen = from;
            }
            compare(last_seen, to, edge_weight);
            if edge_weight == 0.0 {
                last_seen = to;
            }
        }
        let points = (0..observed.y.len()).filter(|&point| observed.weight(point) > 0.0).count();
        if sizes.iter().all(|&size| size == 0.0) {
            let spread = stats::mean_and_sd(&observed.y, None).1;
            let sd = stats::power_of_two_near(spread);
            return Self { sd, fusion: sd, points };
        }
        // Coarsely rounded or noiseless data have a median of zero.
        let [median] = stats::quantiles(&sizes, None, [0.5]);
        let (mean, spread) = stats::mean_and_sd(&sizes, None);
        let sd = if median > 0.0 { median / NORMAL_MEDIAN } else { mean.hypot(spread) };
        Self { sd, fusion: sd * sizes.len() as f64 / pulls, points }
    }
}
