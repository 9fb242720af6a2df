//! Finds the rows around a point and weighs them.
//!
//! Rows are taken in whole vectors at fixed positions, so no loop needs a mask or a tail, and the
//! rows that come along get weight 0. Earlier fits only guide the search for the radius: which
//! vectors are kept, and so every bit of the fit, depends on the point alone.

use std::ops::Range;

use pulp::Simd;

use super::heights::height_and_slope;
use super::radius::{any, count_within, nearest_run, select, select_counted};
use super::{Lines, Point, Smoother, Span};
use crate::kdtree::{Distance, KdTree, LINE};
use crate::kernel::Kernel;
use crate::num::simd::kernel;

/// Squared distances within this factor are the same but for rounding.
const TIE: f64 = 1.0 + 1e-12;
/// Rows whose distances are summed at once, so that they stay in the nearest cache.
const STRETCH_OF_ROWS: usize = 1024;

/// The weighed rows around one point.
#[derive(Debug, Default)]
pub struct Window {
    /// The place in the columns of each vector of rows in use, counted in vectors.
    pub vectors: Vec<u32>,
    /// For those rows, the squared distance in radii.
    pub distances: Lines,
    /// Their prior weight times the kernel's height.
    pub weights: Lines,
    /// Their prior weight times the kernel's slope in the squared distance.
    pub slopes: Lines,
    /// The number of rows with positive weight.
    pub count: usize,
    pub squared_radius: f64,
    /// The heights were multiplied by exp(this), which lifts the nearest row's to 1.
    pub peak_decay: f64,
    /// Whether the kernel reached no row, so that the nearest ones stand in with equal heights.
    pub flat: bool,
    lanes: usize,
    runs: Vec<Range<usize>>,
    gathered: usize,
    /// After a search for the nearest row, every row within this squared distance is gathered.
    reached: f64,
    shortlist: Vec<f64>,
    previous: Point,
}

kernel! {
    fn open[simd]<'a>(window: &'a mut Window, smoother: &'a Smoother, point: &'a [f64], skip: bool) -> () {
        window.open_with(simd, smoother, point, skip);
    }
}

kernel! {
    fn nearest[simd]<'a>(window: &'a mut Window, smoother: &'a Smoother, point: &'a [f64], start: f64, skip: bool) -> f64 {
        let gap = smoother.tree.gap(KdTree::ROOT, point, &smoother.distance);
        let mut limit = start.max(gap * TIE).max(f64::MIN_POSITIVE);
        loop {
            gather::with(simd, window, smoother, point, limit);
            let least = window.least(simd, skip);
            let everything = window.gathered >= smoother.rows();
            if least <= limit || everything {
                window.reached = if everything { f64::INFINITY } else { limit };
                return least;
            }
            limit = least.min(limit * 16.0);
        }
    }
}

kernel! {
    /// Finds runs of rows that hold all within the squared distance `limit`, and their distances.
    fn gather[simd]<'a>(window: &'a mut Window, smoother: &'a Smoother, point: &'a [f64], limit: f64) -> () {
        window.find_runs(smoother, point, limit * TIE);
        window.measure(simd, smoother, point);
    }
}

impl Window {
    /// Weighs the rows around `point`; if `skip`, without those that lie exactly there.
    pub fn open(&mut self, smoother: &Smoother, point: &[f64], skip: bool) {
        open(self, smoother, point, skip);
    }

    /// The least positive squared distance of a row from `point`, or infinity.
    pub fn nearest_elsewhere(&mut self, smoother: &Smoother, point: &[f64]) -> f64 {
        nearest(self, smoother, point, small_distance(smoother), true)
    }

    /// Copies `slopes` to the places of their rows in `column`.
    pub fn scatter_slopes(&self, column: &mut [f64]) {
        for (&vector, values) in self.vectors.iter().zip(self.slopes.chunks_exact(self.lanes)) {
            column[vector as usize * self.lanes..][..self.lanes].copy_from_slice(values);
        }
    }

    #[inline(always)]
    fn open_with<S: Simd>(&mut self, simd: S, smoother: &Smoother, point: &[f64], skip: bool) {
        /// The first search reaches this much further in decay, which saves most second ones.
        const HEADROOM: f64 = 2.0;
        let kernel = smoother.kernel;
        (self.flat, self.peak_decay, self.lanes) = (false, 0.0, S::F64_LANES);
        let radius = smoother.span.map(
            #[inline(always)]
            |span| self.gather_span(simd, smoother, point, span) * span.stretch,
        );
        self.squared_radius = radius.unwrap_or(1.0);
        let mut limit = self.squared_radius;
        if !kernel.is_compact() {
            let least = nearest(
                self,
                smoother,
                point,
                kernel.reach(smoother.decay + HEADROOM).powi(2),
                skip,
            );
            self.peak_decay = if kernel == Kernel::Gaussian { 0.5 * least } else { least.sqrt() };
            limit = kernel.reach(self.peak_decay + smoother.decay).powi(2).max(least) * TIE;
            if limit > self.reached {
                gather(self, smoother, point, limit);
            }
        } else if radius.is_none() {
            gather(self, smoother, point, limit);
        }
        self.count = 0;
        if limit > f64::MIN_POSITIVE && limit < f64::INFINITY {
            self.keep_within(simd, limit);
            let inside = if kernel.is_compact() { 1.0 / TIE } else { limit };
            // The two default kernels get a loop of their own.
            match kernel {
                Kernel::Gaussian => self.weigh(simd, smoother, Kernel::Gaussian, inside, skip),
                Kernel::Tricube => self.weigh(simd, smoother, Kernel::Tricube, inside, skip),
                other => self.weigh(simd, smoother, other, inside, skip),
            }
        }
        if self.count == 0 {
            let start = self.squared_radius.max(small_distance(smoother));
            let least = nearest(self, smoother, point, start, skip);
            if least < f64::INFINITY {
                let (radius, limit) = (self.squared_radius, least * TIE);
                if limit > self.reached {
                    gather(self, smoother, point, limit);
                }
                self.keep_within(simd, limit);
                (self.flat, self.peak_decay, self.squared_radius) = (true, 0.0, 1.0);
                self.weigh(simd, smoother, Kernel::Tophat, limit, skip);
                self.squared_radius = radius;
            }
        }
    }

    /// Gathers at least the rows of `span`, and returns the squared distance of its last.
    #[inline(always)]
    fn gather_span<S: Simd>(
        &mut self,
        simd: S,
        smoother: &Smoother,
        point: &[f64],
        span: Span,
    ) -> f64 {
        let rank = span.neighbours;
        if let (&[at], None) = (point, &smoother.counts) {
            let column = smoother.tree.column(0);
            let run = nearest_run(column, at, rank);
            let reach = |position: usize| smoother.distance.term(0, at, column[position]);
            let squared = reach(run.start).max(reach(run.end - 1));
            // Rows tied with the last weigh nothing, but they do steer the radius.
            let tied = |position: Option<usize>| {
                position.is_some_and(|p| p < column.len() && reach(p) <= squared)
            };
            if tied(run.start.checked_sub(1)) || tied(Some(run.end)) {
                self.find_runs(smoother, point, squared * TIE);
            } else {
                self.runs.clear();
                self.add_run(run);
            }
            self.measure(simd, smoother, point);
            return squared;
        }
        let mut limit = self.guess_radius(smoother, point, span);
        loop {
            gather(self, smoother, point, limit);
            let values = &self.distances[..self.gathered];
            let (within, radius) = if let Some(counts) = &smoother.counts {
                self.shortlist.clear();
                self.runs
                    .iter()
                    .for_each(|run| self.shortlist.extend_from_slice(&counts.each[run.clone()]));
                select_counted(simd, values, &self.shortlist, rank, limit)
            } else {
                let [within] = count_within(simd, S::as_simd_f64s(values).0, [limit]);
                let enough = within >= rank;
                (
                    within,
                    if enough {
                        select(simd, values, rank, (limit, within), &mut self.shortlist)
                    } else {
                        limit
                    },
                )
            };
            if within >= rank {
                self.previous = point.into();
                return radius;
            }
            let shortfall = (rank as f64 / within as f64).powf(2.0 / point.len() as f64);
            limit = (limit * (1.1 * shortfall).min(4.0)).max(small_distance(smoother));
        }
    }

    /// A squared radius that probably holds the rows of `span`, and not many more.
    fn guess_radius(&self, smoother: &Smoother, point: &[f64], span: Span) -> f64 {
        let (tree, distance) = (&smoother.tree, &smoother.distance);
        let previous = self.squared_radius / span.stretch;
        if self.previous.len() == point.len() {
            let moved: f64 = (0..point.len())
                .map(|axis| distance.term(axis, point[axis], self.previous[axis]))
                .sum();
            if moved <= previous {
                return previous * 1.12;
            }
        }
        let neighbours =
            span.neighbours as f64 * (tree.len() as f64 / smoother.counted_rows() as f64);
        let mut node = KdTree::ROOT;
        while let Some([left, right]) = tree.children(node) {
            let nearer = if tree.gap(left, point, distance) <= tree.gap(right, point, distance) {
                left
            } else {
                right
            };
            if (tree.range(nearer).len() as f64) < neighbours {
                break;
            }
            node = nearer;
        }
        let diagonal: f64 = (0..point.len())
            .map(|axis| distance.term(axis, tree.low(node)[axis], tree.high(node)[axis]))
            .sum();
        let share = neighbours / tree.range(node).len() as f64;
        tree.gap(node, point, distance) + 0.2 * diagonal * share.powf(2.0 / point.len() as f64)
    }

    fn find_runs(&mut self, smoother: &Smoother, point: &[f64], limit: f64) {
        let (tree, distance) = (&smoother.tree, &smoother.distance);
        self.runs.clear();
        if let &[at] = point {
            let (column, far) = (tree.column(0), |x: f64| distance.term(0, at, x) > limit);
            let start = column.partition_point(|&x| x < at && far(x));
            self.add_run(start..column.partition_point(|&x| x < at || !far(x)));
        } else {
            tree.visit_within(point, limit, distance, |run| self.add_run(run));
        }
    }

    /// Adds a run of rows after the others, widened to whole lines.
    #[inline(always)]
    fn add_run(&mut self, run: Range<usize>) {
        let run = run.start / LINE * LINE..run.end.next_multiple_of(LINE);
        match self.runs.last_mut() {
            Some(last) if last.end >= run.start => last.end = run.end,
            _ => self.runs.push(run),
        }
    }

    /// Fills `distances` with the squared distance of each row of `runs`.
    #[inline(always)]
    fn measure<S: Simd>(&mut self, simd: S, smoother: &Smoother, point: &[f64]) {
        self.gathered = self.runs.iter().map(Range::len).sum();
        self.distances.make_room(self.gathered);
        let mut rest = &mut self.distances[..self.gathered];
        for run in &self.runs {
            for start in run.clone().step_by(STRETCH_OF_ROWS) {
                let rows = start..run.end.min(start + STRETCH_OF_ROWS);
                let (totals, later) = rest.split_at_mut(rows.len());
                rest = later;
                for (axis, (&at, &factor)) in point.iter().zip(&smoother.distance.0).enumerate() {
                    let column = S::as_simd_f64s(smoother.tree.padded(axis, &rows)).0;
                    let (at, factor) = (simd.splat_f64s(at), simd.splat_f64s(factor));
                    for (total, &x) in S::as_mut_simd_f64s(totals).0.iter_mut().zip(column) {
                        let step = simd.mul_f64s(simd.sub_f64s(x, at), factor);
                        *total = match axis {
                            0 => simd.mul_f64s(step, step),
                            _ => simd.mul_add_e_f64s(step, step, *total),
                        };
                    }
                }
                if rows.end > smoother.rows() {
                    totals[smoother.rows() - rows.start..].fill(f64::INFINITY);
                }
            }
        }
    }

    /// The least gathered distance; if `skip`, the least positive one.
    #[inline(always)]
    fn least<S: Simd>(&self, simd: S, skip: bool) -> f64 {
        let (far, above) =
            (simd.splat_f64s(f64::INFINITY), simd.splat_f64s(if skip { 0.0 } else { -1.0 }));
        let mut least = far;
        for &vector in S::as_simd_f64s(&self.distances[..self.gathered]).0 {
            least = simd.min_f64s(
                least,
                simd.select_f64s(simd.greater_than_f64s(vector, above), vector, far),
            );
        }
        simd.reduce_min_f64s(least)
    }

    /// Keeps the vectors that hold a row within `limit`.
    #[inline(always)]
    fn keep_within<S: Simd>(&mut self, simd: S, limit: f64) {
        let distances = S::as_mut_simd_f64s(&mut self.distances[..self.gathered]).0;
        self.vectors.resize(distances.len(), 0);
        let (places, limit) = (&mut self.vectors[..], simd.splat_f64s(limit));
        let (mut from, mut kept) = (0, 0);
        for run in &self.runs {
            for place in run.start / S::F64_LANES..run.end / S::F64_LANES {
                let vector = distances[from];
                (distances[kept], places[kept]) = (vector, place as u32);
                kept += usize::from(any(simd, simd.less_than_or_equal_f64s(vector, limit)));
                from += 1;
            }
        }
        self.vectors.truncate(kept);
    }

    /// Turns the kept distances into radii, and weighs the rows up to `inside` squared radii.
    #[inline(always)]
    fn weigh<S: Simd>(
        &mut self,
        simd: S,
        smoother: &Smoother,
        kernel: Kernel,
        inside: f64,
        skip: bool,
    ) {
        let len = self.vectors.len() * S::F64_LANES;
        self.weights.make_room(len);
        self.slopes.make_room(len);
        let priors = S::as_simd_f64s(&smoother.weights).0;
        let outputs = S::as_mut_simd_f64s(&mut self.weights)
            .0
            .iter_mut()
            .zip(S::as_mut_simd_f64s(&mut self.slopes).0);
        let rows = self.vectors.iter().zip(S::as_mut_simd_f64s(&mut self.distances).0);
        let (zero, one) = (simd.splat_f64s(0.0), simd.splat_f64s(1.0));
        let above = simd.splat_f64s(if skip { 0.0 } else { -1.0 });
        let (per_radius, outside) =
            (simd.splat_f64s(1.0 / self.squared_radius), simd.splat_f64s(2.0 * inside + 1.0));
        let counts = smoother.counts.as_ref().map(|counts| S::as_simd_f64s(&counts.each).0);
        let mut count = zero;
        for ((&place, distance), (weight, slope)) in rows.zip(outputs) {
            // Padding is infinitely far, and infinity times a weight of 0 would be NaN.
            let s = simd.min_f64s(simd.mul_f64s(*distance, per_radius), outside);
            let used = simd.and_m64s(
                simd.less_than_or_equal_f64s(s, simd.splat_f64s(inside)),
                simd.greater_than_f64s(s, above),
            );
            let (height, change) = height_and_slope(simd, kernel, s, self.peak_decay);
            let prior = priors[place as usize];
            *distance = s;
            *weight = simd.select_f64s(used, simd.mul_f64s(prior, height), zero);
            *slope = simd.select_f64s(used, simd.mul_f64s(prior, change), zero);
            let rows = counts.map_or(one, |counts| counts[place as usize]);
            count = simd.add_f64s(count, simd.select_f64s(used, rows, zero));
        }
        self.count = simd.reduce_sum_f64s(count) as usize;
    }
}

/// A squared distance about as small as the spacing of the rows, to start a search from.
fn small_distance(smoother: &Smoother) -> f64 {
    let sides =
        (0..smoother.dims()).map(|axis| smoother.distance.term(axis, 0.0, smoother.extent(axis)));
    (sides.sum::<f64>() / (smoother.rows() as f64).powi(2)).max(f64::MIN_POSITIVE)
}
