//! A long chain in which no jump is certain, cut at jumps that are likely.
//!
//! The fit of the means of blocks suggests them. Threads solve the parts as if the flow at each
//! seam were full. If the fit then steps that way, it is optimal; if not, it is solved again between
//! jumps on either side.

use crate::num::simd::{dot, sum};
use crate::sparse::prox::Chain;
use crate::{Exec, Result};

const BLOCK: usize = 256;
/// A jump of the blocks' fit is sought among the points within this many blocks.
const NEAR_BLOCKS: usize = 16;
/// A shorter chain is solved whole.
const FEWEST_POINTS: usize = 1 << 17;
/// A part has at least this many points, on average.
const PART_POINTS: usize = 1 << 14;
/// Mending a seam costs a few segments, so more than two parts need this many jumps each.
const PART_JUMPS: usize = 64;

/// The first point after a jump, and the flow across it.
type Seam = (usize, f64);

/// Writes the exact fit to `out`.
pub(super) fn solve(chain: &Chain, exec: &Exec, out: &mut [f64]) -> Result<()> {
    let n = out.len();
    if n < FEWEST_POINTS || chain.fusion == 0.0 {
        chain.solve(out);
        return Ok(());
    }
    let seams =
        [vec![(0, chain.ends[0])], likely_jumps(chain, exec)?, vec![(n, chain.ends[1])]].concat();
    let mut rest = &mut *out;
    let parts = seams.windows(2).map(|pair| (pair, rest.split_off_mut(..pair[1].0 - pair[0].0)));
    exec.each(parts, |(pair, out)| {
        between(chain, pair[0], pair[1]).solve(out.expect("the seams ascend"));
        Ok(())
    })?;
    let mut mended = 0;
    for &seam in &seams {
        if seam.0 > mended && !holds(seam, out) {
            exec.check()?;
            mended = mend(chain, seam.0, &seams, out);
        }
    }
    Ok(())
}

fn between<'a>(chain: &Chain<'a>, left: Seam, right: Seam) -> Chain<'a> {
    chain.part(left.0..right.0, [left.1, right.1])
}

/// Whether the fit steps the way that the flow asks.
fn holds((at, flow): Seam, fit: &[f64]) -> bool {
    at == 0 || at == fit.len() || flow == 0.0 || flow.signum() * (fit[at - 1] - fit[at]) > 0.0
}

/// Solves ever wider windows around `at` until both ends hold, and returns where the last ends.
fn mend(chain: &Chain, at: usize, seams: &[Seam], fit: &mut [f64]) -> usize {
    let (mut left, mut right, mut sound) = ((at, 0.0), (at, 0.0), [false; 2]);
    while sound != [true; 2] {
        // At another seam, the step need not show the flow.
        let jump = |at: usize| {
            let fall = fit[at - 1] - fit[at];
            (fall != 0.0 && seams.binary_search_by_key(&at, |seam| seam.0).is_err())
                .then(|| (at, chain.capacity::<false>(at - 1).copysign(fall)))
        };
        let reach = (right.0 - left.0) / 2;
        if !sound[0] {
            left = (1..left.0.saturating_sub(reach)).rev().find_map(jump).unwrap_or(seams[0]);
        }
        if !sound[1] {
            right =
                (right.0 + reach + 1..fit.len()).find_map(jump).unwrap_or(seams[seams.len() - 1]);
        }
        between(chain, left, right).solve(&mut fit[left.0..right.0]);
        sound = [holds(left, fit), holds(right, fit)];
    }
    right.0
}

/// Ascending jumps that cut the chain into parts of about equal length.
fn likely_jumps(chain: &Chain, exec: &Exec) -> Result<Vec<Seam>> {
    let blocks = chain.y.len() / BLOCK;
    let summary = |block: usize| {
        let points =
            block * BLOCK..if block + 1 < blocks { (block + 1) * BLOCK } else { chain.y.len() };
        let y = &chain.y[points.clone()];
        let weights = chain.weights.map(|weights| &weights[points]);
        let weight = weights.map_or(y.len() as f64, sum);
        (weights.map_or_else(|| sum(y), |weights| dot(weights, y)) / weight, weight)
    };
    let summaries =
        exec.ranges(blocks, FEWEST_POINTS / BLOCK, |range| range.map(summary).collect::<Vec<_>>())?;
    let (means, weights): (Vec<f64>, Vec<f64>) = summaries.into_iter().flatten().unzip();
    let weakest = |edges: &[f64]| edges.iter().copied().fold(f64::INFINITY, f64::min);
    let edges: Option<Vec<f64>> = chain
        .edge_weights
        .map(|edges| edges[BLOCK / 2..].chunks(BLOCK).take(blocks - 1).map(weakest).collect());
    let mut fit = vec![0.0; blocks];
    Chain { y: &means, weights: Some(&weights), edge_weights: edges.as_deref(), ..*chain }
        .solve(&mut fit);

    let jumps: Vec<usize> = (1..blocks).filter(|&block| fit[block] != fit[block - 1]).collect();
    let parts = (jumps.len() / PART_JUMPS).clamp(2, chain.y.len() / PART_POINTS);
    let seam = |part: usize| {
        let wanted = part * blocks / parts;
        let after = jumps.partition_point(|&block| block < wanted);
        let nearest = (after.saturating_sub(1)..jumps.len().min(after + 1))
            .min_by_key(|&at| jumps[at].abs_diff(wanted))?;
        let block = jumps[nearest];
        let first = jumps[..nearest]
            .last()
            .map_or(0, |&before| before)
            .max(block.saturating_sub(NEAR_BLOCKS));
        let end = jumps.get(nearest + 1).map_or(blocks, |&next| next).min(block + NEAR_BLOCKS);
        // The flow is fullest where the running sum about a level between the two sides peaks.
        let (level, side) =
            (fit[block - 1].midpoint(fit[block]), (fit[block - 1] - fit[block]).signum());
        let (mut flow, mut best) = (0.0, (f64::NEG_INFINITY, 0));
        for point in first * BLOCK..end * BLOCK - 1 {
            flow += chain.weight::<false>(point) * (chain.y[point] - level);
            let fullness = side * flow - chain.capacity::<false>(point);
            if fullness > best.0 {
                best = (fullness, point);
            }
        }
        best.0.is_finite().then(|| (best.1 + 1, side * chain.capacity::<false>(best.1)))
    };
    let mut seams: Vec<Seam> = (1..parts).filter_map(seam).collect();
    seams.sort_by_key(|seam| seam.0);
    seams.dedup_by_key(|seam| seam.0);
    Ok(seams)
}
