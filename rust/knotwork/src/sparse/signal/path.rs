//! The whole path of a fused chain, by merging blocks (Höfling, 2010), in O(n log n).
//!
//! With equal edge weights a block never splits, and keeps its order with its neighbours until it
//! meets one. Its value is then its mean plus fusion·(pull from the right − pull from the
//! left)/weight, so the next meeting is known, and a heap yields the meetings in order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::fused::{check_fusion, check_sparsity};
use super::gaps::Bridged;
use super::observed::Observed;
use super::runs;
use crate::num::{memory, simd, sort, stats};
use crate::sparse::prox::{Chain, Graph, shrink};
use crate::{Error, Exec, Result};

/// Means or penalties this close, beside their size, differ by rounding.
const TIE: f64 = 16.0 * f64::EPSILON;
/// The points in a parallel task, and the merges between two looks at the cancel flag.
const TASK_POINTS: usize = 1 << 14;
/// At this many times the mean step between neighbours, a fusion leaves noise in segments of about
/// a hundred points.
const LIGHT: f64 = 7.3;
/// A step of that fit this large, beside its values, is surely not rounding.
const CLEAR: f64 = 1e-12;

/// A chain's fit at every fusion. Between two [`fusions`](Self::fusions) it is linear.
#[derive(Debug)]
pub struct FusedPath {
    /// The penalties at which blocks merge, falling from the least that leaves no jump to zero.
    pub fusions: Vec<f64>,
    /// The segments that hold data at each of those, which are also the degrees of freedom.
    pub n_segments: Vec<usize>,
    /// The weighted residual sum of squares at each.
    pub rss: Vec<f64>,
    /// For each edge between observed points, the penalty at which it fuses.
    merges: Vec<f64>,
    kept: Bridged,
    /// The fit where a gap reaches no observed point.
    filled: Vec<f64>,
    edge_weights: Option<Vec<f64>>,
}

/// Neighbouring points that have fused.
#[derive(Clone, Copy)]
struct Block {
    first: usize,
    last: usize,
    mean: f64,
    weight: f64,
    /// The largest size among its data, which sets the rounding of its mean.
    size: f64,
}

/// Two blocks meeting, and what that adds to the two parts of the residual sum of squares.
#[derive(Clone, Copy, Default)]
struct Merge {
    edge: usize,
    fusion: f64,
    scatter: f64,
    shrinkage: f64,
}

/// The `next` fusion, unless only rounding parts it from `now`.
fn later(now: f64, next: f64) -> f64 {
    if next > now * (1.0 + TIE) { next } else { now }
}

/// Traces the fit of a chain from no fusion to complete fusion. Edge weights may be 0 or 1 only.
///
/// ```
/// use knotwork::Exec;
/// use knotwork::sparse::prox::Graph;
/// use knotwork::sparse::signal::fused_signal_path;
///
/// let path = fused_signal_path(&[1.0, 5.0, 2.0, 8.0], None, &Graph::chain(4, None)?, &Exec::default())?;
/// assert_eq!(path.n_segments, [1, 2, 3, 4]);
/// assert!((path.fusions[0] - 4.0).abs() < 1e-14);
/// assert_eq!(path.values(&[1.0], 0.0)?, [2.0, 3.5, 3.5, 7.0]);
/// # Ok::<(), knotwork::Error>(())
/// ```
pub fn fused_signal_path(
    y: &[f64],
    weights: Option<&[f64]>,
    graph: &Graph,
    exec: &Exec,
) -> Result<FusedPath> {
    if !graph.is_chain() || graph.edges().any(|(.., weight)| weight != 0.0 && weight != 1.0) {
        return Err(Error::Unsupported(
            "the path needs a chain with equal edge weights, since blocks can split on anything else".into(),
        ));
    }
    memory::check(160.0 * y.len() as f64, "the fused path")?;
    let observed = Observed::new(y, weights, graph, exec)?;
    let kept = Bridged::new(&observed, graph.edge_weights());
    let mut path = FusedPath {
        fusions: Vec::new(),
        n_segments: Vec::new(),
        rss: Vec::new(),
        merges: vec![f64::INFINITY; kept.y.len() - 1],
        kept,
        filled: observed.y.into_owned(),
        edge_weights: graph.edge_weights().map(<[f64]>::to_vec),
    };
    path.trace(exec)?;
    Ok(path)
}

impl FusedPath {
    /// The fit at each of `fusions`, one after another, each in linear time. `sparsity` needs
    /// unweighted points, since only then is it a threshold.
    pub fn values(&self, fusions: &[f64], sparsity: f64) -> Result<Vec<f64>> {
        fusions.iter().copied().try_for_each(check_fusion)?;
        check_sparsity(sparsity)?;
        if sparsity > 0.0 && self.kept.weights.is_some() {
            return Err(Error::Unsupported(
                "with weights, sparsity changes the path; call fused_signal".into(),
            ));
        }
        let mut rows = memory::matrix(fusions.len(), self.filled.len(), "the fits along the path")?;
        rows.chunks_mut(self.filled.len())
            .zip(fusions)
            .for_each(|(row, &fusion)| self.write(fusion, sparsity, row));
        Ok(rows)
    }

    fn write(&self, fusion: f64, sparsity: f64, out: &mut [f64]) {
        let fusion = fusion.min(self.fusions[0]);
        let (mut fit, mut block) = (vec![0.0; self.kept.y.len()], self.point(0));
        for last in 0..fit.len() {
            block = if last == block.first {
                self.point(last)
            } else {
                block.joined(&self.point(last))
            };
            if self.merges.get(last).is_none_or(|&merge| merge > fusion) {
                fit[block.first..=last].fill(block.mean + fusion * self.drift(&block));
                block.first = last + 1;
            }
        }
        shrink(&mut fit, sparsity);
        out.copy_from_slice(&self.filled);
        self.kept.spread(&fit, self.edge_weights.as_deref(), out);
    }

    fn point(&self, at: usize) -> Block {
        let weight = self.kept.weights.as_ref().map_or(1.0, |weights| weights[at]);
        Block { first: at, last: at, mean: self.kept.y[at], weight, size: self.kept.y[at].abs() }
    }

    /// Whether there is an edge after `point`, and it can fuse.
    fn links(&self, point: usize) -> bool {
        point < self.merges.len()
            && self.kept.edge_weights.as_ref().is_none_or(|edges| edges[point] > 0.0)
    }

    /// The direction of the step after `point`, or 0 if there is no edge.
    fn rise(&self, point: usize) -> f64 {
        if self.links(point) { (self.kept.y[point + 1] - self.kept.y[point]).signum() } else { 0.0 }
    }

    /// The rate at which a block's value grows with the fusion.
    fn drift(&self, block: &Block) -> f64 {
        (self.rise(block.last) - self.rise(block.first.wrapping_sub(1))) / block.weight
    }

    /// The fusion at which two neighbours meet, which is not before `now`.
    fn meeting(&self, left: &Block, right: &Block, now: f64) -> f64 {
        let rise = self.rise(left.last);
        let (distance, speed) =
            (rise * (right.mean - left.mean), rise * (self.drift(left) - self.drift(right)));
        let touching = distance - now * speed <= TIE * (left.size + right.size + now * speed);
        if touching { now } else { distance / speed.abs() }
    }

    /// Merges neighbouring `blocks`, from the fusion `now` on, for as long as any are closing.
    /// Returns the blocks that are left.
    fn merge(
        &self,
        mut blocks: Vec<Block>,
        mut now: f64,
        merges: &mut Vec<Merge>,
        exec: &Exec,
    ) -> Result<Vec<Block>> {
        // A block is stored at both ends of those that it took in, each with the other's place.
        let mut other_end: Vec<usize> = (0..blocks.len()).collect();
        // Positive floats sort as their bits do. An entry is stale once `due` no longer agrees.
        let mut due = vec![f64::INFINITY; blocks.len() - 1];
        let schedule = |at: usize, blocks: &[Block], due: &mut [f64], now: f64| {
            let due = due.get_mut(at).filter(|_| self.links(blocks[at].last))?;
            *due = self.meeting(&blocks[at], &blocks[at + 1], now);
            due.is_finite().then(|| Reverse((due.to_bits(), at)))
        };
        let mut meetings: BinaryHeap<_> =
            (0..due.len()).filter_map(|at| schedule(at, &blocks, &mut due, now)).collect();
        while let Some(Reverse((bits, at))) = meetings.pop() {
            if bits != due[at].to_bits() {
                continue;
            }
            if merges.len().is_multiple_of(TASK_POINTS) {
                exec.check()?;
            }
            now = later(now, std::mem::replace(&mut due[at], f64::INFINITY));
            let (left, right, first, last) =
                (blocks[at], blocks[at + 1], other_end[at], other_end[at + 1]);
            let block = left.joined(&right);
            (blocks[first], blocks[last], other_end[first], other_end[last]) =
                (block, block, last, first);
            merges.push(Merge {
                edge: left.last,
                fusion: now,
                scatter: left.weight
                    * (right.weight / block.weight)
                    * (right.mean - left.mean).powi(2),
                shrinkage: self.shrinkage(&block) - self.shrinkage(&left) - self.shrinkage(&right),
            });
            for at in [first.wrapping_sub(1), last] {
                meetings.extend(schedule(at, &blocks, &mut due, now));
            }
        }
        let firsts = std::iter::successors(Some(0), |&at| {
            Some(other_end[at] + 1).filter(|&at| at < blocks.len())
        });
        Ok(firsts.map(|at| blocks[at]).collect())
    }

    /// Every merge, in no order. One heap of them all would miss the cache at every step, so those
    /// inside each segment of the fit at a light fusion are found apart.
    fn all_merges(&self, exec: &Exec) -> Result<Vec<Merge>> {
        let Bridged { y, weights, edge_weights, .. } = &self.kept;
        let (n, weights, edge_weights) = (y.len(), weights.as_deref(), edge_weights.as_deref());
        let step = y.windows(2).map(|pair| (pair[1] - pair[0]).abs()).sum::<f64>() / n as f64;
        let fusion = LIGHT * step * weights.map_or(1.0, |weights| stats::mean(weights, None));
        let mut fit = memory::zeros(n);
        runs::solve(&Chain { y, weights, edge_weights, fusion, ends: [0.0; 2] }, exec, &mut fit)?;
        let starts = |at: usize| {
            at == 0 || at == n || (fit[at] - fit[at - 1]).abs() > CLEAR * (step + fit[at].abs())
        };
        let parts = exec.each((0..n).step_by(TASK_POINTS), |first| {
            let range = first..n.min(first + TASK_POINTS);
            let (mut merges, mut blocks) = (Vec::with_capacity(range.len()), Vec::new());
            for start in range.filter(|&at| starts(at)) {
                if starts(start + 1) {
                    blocks.push(self.point(start));
                    continue;
                }
                let points = (start..n).take_while(|&at| at == start || !starts(at));
                blocks.extend(self.merge(
                    points.map(|at| self.point(at)).collect(),
                    0.0,
                    &mut merges,
                    exec,
                )?);
            }
            Ok((merges, blocks))
        })?;
        let (mut merges, mut blocks) = (memory::zeros(n), Vec::new());
        merges.clear();
        for (own, left) in parts {
            merges.extend(own);
            blocks.extend(left);
        }
        self.merge(blocks, fusion, &mut merges, exec)?;
        Ok(merges)
    }

    fn trace(&mut self, exec: &Exec) -> Result<()> {
        let (merges, mut count) = (self.all_merges(exec)?, self.kept.y.len());
        let fusions: Vec<f64> = merges.iter().map(|merge| merge.fusion).collect();
        // The residual sum of squares is `scatter` + fusion²·`shrinkage`.
        let mut shrinkage: f64 = (0..count).map(|at| self.shrinkage(&self.point(at))).sum();
        let (mut now, mut scatter) = (0.0, 0.0);
        self.record(now, count, 0.0);
        let order = sort::argsort(&fusions);
        for (step, &at) in order.iter().enumerate() {
            simd::prefetch(&merges, order.get(step + 16).map_or(0, |&soon| soon as usize));
            let merge = merges[at as usize];
            now = later(now, merge.fusion);
            self.merges[merge.edge] = now;
            (scatter, shrinkage, count) =
                (scatter + merge.scatter, shrinkage + merge.shrinkage, count - 1);
            self.record(now, count, scatter + now * now * shrinkage.max(0.0));
        }
        self.fusions.reverse();
        self.n_segments.reverse();
        self.rss.reverse();
        Ok(())
    }

    fn shrinkage(&self, block: &Block) -> f64 {
        block.weight * self.drift(block).powi(2)
    }

    /// Adds a step to the path, in place of the last if their fusions are the same.
    fn record(&mut self, fusion: f64, count: usize, rss: f64) {
        if self.fusions.last() == Some(&fusion) {
            self.fusions.pop();
            self.n_segments.pop();
            self.rss.pop();
        }
        self.fusions.push(fusion);
        self.n_segments.push(count);
        self.rss.push(rss);
    }
}

impl Block {
    fn joined(&self, right: &Block) -> Block {
        let weight = self.weight + right.weight;
        let mean = self.mean + (right.mean - self.mean) * (right.weight / weight);
        Block { first: self.first, last: right.last, mean, weight, size: self.size.max(right.size) }
    }
}
