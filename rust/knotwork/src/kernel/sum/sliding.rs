//! Sliding sums for compact kernels on a line.
//!
//! A polynomial kernel's sum over a stretch of sorted points follows from that stretch's moments,
//! which are differences of running sums. Running sums about one origin lose every digit once the
//! range is a thousand bandwidths, so they restart, about a new centre, in blocks half a bandwidth
//! wide. They are kept for each chunk of points, and the chunks that hold an edge or a kink are
//! summed directly. A query costs three binary searches and a few blocks.

use std::ops::Range;

use super::moments::add_powers;
use super::tally::{Scratch, Tally};
use super::{KernelSum, Sources};
use crate::kernel::Kernel;
use crate::kernel::shape::TERMS;

const CHUNK: usize = 32;
/// A block's width in bandwidths.
const BLOCK_WIDTH: f64 = 0.5;
/// The cosine is not a polynomial, but across blocks this narrow its series is exact to rounding.
const COSINE_BLOCK_WIDTH: f64 = 0.35;
/// Rounding in a block's sum, relative to its weight times the sizes of the Taylor terms.
const ROUNDING: f64 = 32.0 * f64::EPSILON;
/// The relative error that still counts as rounding when no tolerance is given.
const LEAST_TOLERANCE: f64 = 1e-13;

#[derive(Debug)]
struct Block {
    chunks: Range<usize>,
    centre: f64,
    radius: f64,
}

#[derive(Debug)]
pub(super) struct Sliding {
    terms: usize,
    /// Each chunk's first point.
    firsts: Vec<f64>,
    block_of_chunk: Vec<u32>,
    blocks: Vec<Block>,
    /// The moments of each load from the block's start to each chunk's end.
    running: Vec<f64>,
}

impl Sliding {
    pub fn new(sources: &Sources, kernel: Kernel, bandwidth: f64) -> Self {
        let (points, terms) = (sources.tree.column(0), kernel.polynomial_terms().unwrap_or(TERMS));
        let span =
            bandwidth * if kernel == Kernel::Cosine { COSINE_BLOCK_WIDTH } else { BLOCK_WIDTH };
        let firsts: Vec<f64> = points.iter().copied().step_by(CHUNK).collect();
        let positions = |chunk: usize| chunk * CHUNK..points.len().min((chunk + 1) * CHUNK);
        let last = |chunk| points[positions(chunk).end - 1];
        let (mut blocks, mut block_of_chunk, mut running) = (Vec::new(), Vec::new(), Vec::new());
        while block_of_chunk.len() < firsts.len() {
            let start = block_of_chunk.len();
            let beyond =
                (start + 1..firsts.len()).find(|&chunk| last(chunk) - firsts[start] > span);
            let chunks = start..beyond.unwrap_or(firsts.len());
            let radius = 0.5 * (last(chunks.end - 1) - firsts[start]);
            let centre = firsts[start] + radius;
            let mut totals = vec![0.0; terms * sources.width()];
            for run in chunks.clone().map(positions) {
                for (column, totals) in totals.chunks_exact_mut(terms).enumerate() {
                    let mut moments = [0.0; TERMS];
                    let loads = &sources.load(column)[run.clone()];
                    add_powers(&points[run.clone()], loads, centre, radius, &mut moments[..terms]);
                    totals.iter_mut().zip(moments).for_each(|(total, moment)| *total += moment);
                }
                running.extend_from_slice(&totals);
                block_of_chunk.push(blocks.len() as u32);
            }
            blocks.push(Block { chunks, centre, radius });
        }
        Self { terms, firsts, block_of_chunk, blocks, running }
    }
}

impl KernelSum {
    /// Sums for one query. Returns false, with the tally empty, if rounding may pass the tolerance.
    pub(super) fn slide(
        &self,
        sliding: &Sliding,
        tally: &mut Tally,
        scratch: &mut Scratch,
    ) -> bool {
        let (query, bandwidth, firsts) = (tally.query[0], self.options.bandwidth, &sliding.firsts);
        let start = firsts.partition_point(|first| query - first >= bandwidth).saturating_sub(1);
        let end = firsts.partition_point(|first| first - query < bandwidth);
        if end <= start + 4 {
            self.scan_chunks(start..end, tally, scratch);
            return true;
        }
        self.scan_chunks(start..start + 1, tally, scratch);
        self.scan_chunks(end - 1..end, tally, scratch);
        let inner = start + 1..end - 1;
        let middle = if tally.own != usize::MAX {
            tally.own / CHUNK
        } else if self.options.kernel.is_smooth_at_zero() {
            start
        } else {
            start + firsts[start + 1..end].partition_point(|&first| first <= query)
        };
        let rounding = if inner.contains(&middle) {
            self.scan_chunks(middle..middle + 1, tally, scratch);
            self.add_chunks(sliding, inner.start..middle, -1.0, tally, scratch)
                + self.add_chunks(sliding, middle + 1..inner.end, 1.0, tally, scratch)
        } else {
            self.add_chunks(
                sliding,
                inner,
                if middle == start { 1.0 } else { -1.0 },
                tally,
                scratch,
            )
        };
        let accurate = rounding <= self.options.rtol.max(LEAST_TOLERANCE) * tally.sums[0];
        if !accurate {
            tally.sums.fill(0.0);
        }
        accurate
    }

    fn scan_chunks(&self, chunks: Range<usize>, tally: &mut Tally, scratch: &mut Scratch) {
        self.scan(
            chunks.start * CHUNK..self.sources.tree.len().min(chunks.end * CHUNK),
            0.0,
            tally,
            scratch,
        );
    }

    /// Adds chunks that are inside the kernel, on one `side` (±1) of its kink if it has one, and
    /// returns a bound on the rounding error.
    fn add_chunks(
        &self,
        sliding: &Sliding,
        mut chunks: Range<usize>,
        side: f64,
        tally: &mut Tally,
        scratch: &mut Scratch,
    ) -> f64 {
        let (kernel, scale) = (self.options.kernel, side / self.options.bandwidth);
        let stride = sliding.terms * self.sources.width();
        let mut rounding = 0.0;
        while !chunks.is_empty() {
            let block = &sliding.blocks[sliding.block_of_chunk[chunks.start] as usize];
            let part = chunks.start..chunks.end.min(block.chunks.end);
            chunks.start = part.end;
            // A lone chunk can be of any width.
            if block.chunks.len() == 1 {
                self.scan_chunks(part, tally, scratch);
                continue;
            }
            let terms =
                kernel.branch_series((block.centre - tally.query[0]) * scale, block.radius * scale);
            let terms = &terms[..sliding.terms];
            let through = |chunk: usize| &sliding.running[chunk * stride..][..stride];
            let mut add = |moments: &[f64], sign: f64| {
                for (sum, moments) in tally.sums.iter_mut().zip(moments.chunks_exact(terms.len())) {
                    *sum += sign * terms.iter().zip(moments).map(|(a, m)| a * m).sum::<f64>();
                }
            };
            add(through(part.end - 1), 1.0);
            if part.start > block.chunks.start {
                add(through(part.start - 1), -1.0);
            }
            let size: f64 = terms.iter().map(|term| term.abs()).sum();
            rounding += ROUNDING * size.max(1.0) * through(part.end - 1)[0];
        }
        rounding
    }
}
