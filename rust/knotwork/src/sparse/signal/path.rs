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
use crate::num::memory;
use crate::sparse::prox::{Graph, shrink};
use crate::{Error, Exec, Result};

/// Means or penalties this close, beside their size, differ by rounding.
const TIE: f64 = 16.0 * f64::EPSILON;
/// The merges between two looks at the cancel flag.
const MERGES_PER_CHECK: usize = 1 << 14;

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

/// Neighbouring points that have fused. It is stored at its first point and at its last.
#[derive(Clone, Copy)]
struct Block {
    first: usize,
    last: usize,
    mean: f64,
    weight: f64,
    /// The largest size among its data, which sets the rounding of its mean.
    size: f64,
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

    /// An edge's place in the heap, unless its blocks are not closing. Positive floats sort as
    /// their bits do. An entry is stale once `merges` no longer agrees.
    fn entry(&self, edge: usize) -> Option<Reverse<(u64, usize)>> {
        self.merges[edge].is_finite().then(|| Reverse((self.merges[edge].to_bits(), edge)))
    }

    fn trace(&mut self, exec: &Exec) -> Result<()> {
        let mut blocks: Vec<Block> = (0..self.kept.y.len()).map(|at| self.point(at)).collect();
        let mut meetings = Vec::new();
        for edge in 0..self.merges.len() {
            if self.links(edge) {
                self.merges[edge] = self.meeting(&blocks[edge], &blocks[edge + 1], 0.0);
                meetings.extend(self.entry(edge));
            }
        }
        let (mut meetings, mut fused) = (BinaryHeap::from(meetings), vec![false; blocks.len()]);
        // The residual sum of squares is `scatter` + fusion²·`shrinkage`.
        let mut shrinkage: f64 = blocks.iter().map(|block| self.shrinkage(block)).sum();
        let (mut now, mut scatter, mut count) = (0.0, 0.0, blocks.len());
        self.record(now, count, 0.0);
        while let Some(Reverse((bits, edge))) = meetings.pop() {
            if fused[edge] || bits != self.merges[edge].to_bits() {
                continue;
            }
            if count % MERGES_PER_CHECK == 0 {
                exec.check()?;
            }
            if self.merges[edge] > now * (1.0 + TIE) {
                now = self.merges[edge];
            }
            (self.merges[edge], fused[edge]) = (now, true);
            let (left, right) = (blocks[edge], blocks[edge + 1]);
            let block = left.joined(&right);
            (blocks[block.first], blocks[block.last]) = (block, block);
            scatter +=
                left.weight * (right.weight / block.weight) * (right.mean - left.mean).powi(2);
            shrinkage += self.shrinkage(&block) - self.shrinkage(&left) - self.shrinkage(&right);
            count -= 1;
            self.record(now, count, scatter + now * now * shrinkage.max(0.0));
            for edge in [block.first.wrapping_sub(1), block.last] {
                if self.links(edge) {
                    self.merges[edge] = self.meeting(&blocks[edge], &blocks[edge + 1], now);
                    meetings.extend(self.entry(edge));
                }
            }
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
