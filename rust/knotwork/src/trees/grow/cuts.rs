//! The best cut of numeric columns, from running sums in sort order.
//!
//! Each SIMD lane scans a column of its own. All lanes are then at the same row count, nothing is
//! summed across lanes, and a node of six rows fills the vectors as well as one of a million.
//!
//! With W, Σr and Σr² for a side, A = W Σr² - (Σr)² is its weight times its sum of squares. A line
//! in x takes C² / B from that, where B = W Σx² - (Σx)² and C = W Σxr - Σx Σr.

use pulp::Simd;

use super::rows::Column;
use super::spread::{Node, Scratch, Spread};
use super::{Choice, Division, TIE, beats};
use crate::num::lanes::Lanes;
use crate::num::simd::{kernel, prefetch};

pub(super) const MAX_LANES: usize = 8;
/// Rows gathered into sort order at a time: few enough for the first-level cache.
const TILE: usize = 64;
/// A side whose x varies by less than this share of the node's sum of squares is constant.
const FLAT: f64 = 1e-12;
/// A line takes a scaled value as no larger than this, or one wild value would make the others flat.
const WILD: f64 = 1e4;
/// From this many rows a column has outgrown the second level of cache.
const DISTANT_ROWS: usize = 100_000;

kernel! {
    /// Adds the best cut of `columns` to the choices in `scratch`.
    pub(super) fn scan[simd]<'a>(
        node: &'a Node<'a>,
        columns: &'a [usize],
        scratch: &'a mut Scratch,
    ) -> () {
        if node.rows.len() < 2 * node.min_side.rows {
            return;
        }
        scratch.tile.resize(3 * (TILE + 1) * MAX_LANES, 1.0);
        let mut best = None;
        for group in columns.chunks(S::F64_LANES) {
            let tile = &mut scratch.tile;
            let [spreads, counts] = match node.criterion.spread {
                Spread::Squares => sweep::<S, false, false>(simd, node, group, tile),
                Spread::Deviation => sweep::<S, true, false>(simd, node, group, tile),
                Spread::AboutLine => sweep::<S, true, true>(simd, node, group, tile),
            };
            for (lane, &column) in group.iter().enumerate() {
                let next = (column, 1.0 - spreads[lane] / node.spread);
                if counts[lane] > 0.0 && best.is_none_or(|(best, _)| beats(node.rows, next, best)) {
                    best = Some((next, counts[lane] as usize));
                }
            }
        }
        if let Some(((column, gain), count)) = best {
            scratch.choices.push(Choice { column, division: Division::Lowest(count), gain });
        }
    }
}

/// The weighted sums of one side, for each lane.
#[derive(Clone, Copy)]
struct Side<S: Simd> {
    w: Lanes<S>,
    r: Lanes<S>,
    rr: Lanes<S>,
    x: Lanes<S>,
    xx: Lanes<S>,
    xr: Lanes<S>,
}

impl<S: Simd> Side<S> {
    #[inline(always)]
    fn push(&mut self, x: Lanes<S>, r: Lanes<S>, w: Lanes<S>) {
        let (wx, wr) = (w * x, w * r);
        self.w += w;
        self.r += wr;
        self.rr = wr.mul_add(r, self.rr);
        self.x += wx;
        self.xx = wx.mul_add(x, self.xx);
        self.xr = wx.mul_add(r, self.xr);
    }

    #[inline(always)]
    fn without(self, part: Self) -> Self {
        Self {
            w: self.w - part.w,
            r: self.r - part.r,
            rr: self.rr - part.rr,
            x: self.x - part.x,
            xx: self.xx - part.xx,
            xr: self.xr - part.xr,
        }
    }

    /// The side's weight times its standard deviation.
    #[inline(always)]
    fn deviation<const LINE: bool>(
        self,
        simd: S,
        [correction, significant]: [f64; 2],
        [floor, flat]: [Lanes<S>; 2],
    ) -> Lanes<S> {
        let mut a = self.w * self.rr - self.r * self.r;
        if LINE {
            let b = self.w * self.xx - self.x * self.x;
            let c = self.w * self.xr - self.x * self.r;
            let explained = c * c / b;
            let counts = (a * Lanes::splat(simd, significant)).below(explained);
            a = (a - explained).or_else(simd.and_m64s(counts, (flat * self.w).below(b)), a);
        }
        (a.max(floor) * Lanes::splat(simd, correction)).sqrt()
    }
}

/// The least spread that a cut of each column leaves, and the rows below that cut, or 0.
#[inline(always)]
fn sweep<S: Simd, const DEVIATION: bool, const LINE: bool>(
    simd: S,
    node: &Node,
    group: &[usize],
    tile: &mut [f64],
) -> [[f64; MAX_LANES]; 2] {
    let (rows, lanes) = (node.rows.len(), S::F64_LANES);
    let mut moments = [[0.0; MAX_LANES]; 4];
    for (lane, &column) in group.iter().enumerate().filter(|_| LINE) {
        let found = column_moments(simd, node, &node.rows.columns[column]);
        moments.iter_mut().zip(found).for_each(|(moment, value)| moment[lane] = value);
    }
    let centre = Lanes::load(simd, &moments[0]);
    let total = Side {
        w: Lanes::splat(simd, node.total.weight),
        r: Lanes::splat(simd, node.total.sum),
        rr: Lanes::splat(simd, node.total.squares),
        x: Lanes::load(simd, &moments[1]),
        xx: Lanes::load(simd, &moments[2]),
        xr: Lanes::load(simd, &moments[3]),
    };
    let limits = [Lanes::splat(simd, node.floor()), total.xx * Lanes::splat(simd, FLAT)];
    let (tie, least_weight) =
        (Lanes::splat(simd, TIE * node.spread), Lanes::splat(simd, node.least_weight()));
    let min_weight = Lanes::splat(simd, node.min_side.weight);

    let zero = Lanes::splat(simd, 0.0);
    let mut left = Side { w: zero, r: zero, rr: zero, x: zero, xx: zero, xr: zero };
    let (mut to_beat, mut best_count, mut counted) = (Lanes::splat(simd, f64::MAX), zero, zero);
    let (xs, rest) = tile.split_at_mut((TILE + 1) * MAX_LANES);
    let (rs, ws) = rest.split_at_mut((TILE + 1) * MAX_LANES);
    let last = rows - node.min_side.rows;
    for start in (0..last).step_by(TILE) {
        let end = last.min(start + TILE);
        for (lane, &column) in group.iter().enumerate() {
            let column = &node.rows.columns[column];
            let order = &column.order[start..=end];
            let (values, residuals) = (&column.values[..rows], &node.residuals[..rows]);
            let slots = xs[lane..].chunks_mut(lanes).zip(rs[lane..].chunks_mut(lanes));
            if column.sorted {
                for ((&row, &value), (x, r)) in order.iter().zip(&values[start..]).zip(slots) {
                    (x[0], r[0]) = (value, residuals[row as usize]);
                }
            } else {
                for (&row, (x, r)) in order.iter().zip(slots) {
                    (x[0], r[0]) = (values[row as usize], residuals[row as usize]);
                }
            }
            if rows >= DISTANT_ROWS {
                prefetch_run(column.order, end + 2 * TILE);
                if column.sorted {
                    prefetch_run(values, end + TILE);
                } else {
                    let next = column.order[end..].iter().take(TILE);
                    next.for_each(|&row| prefetch(values, row as usize));
                }
            }
            if node.rows.weighted {
                for (&row, w) in order.iter().zip(ws[lane..].chunks_mut(lanes)) {
                    w[0] = node.rows.weights[row as usize];
                }
            }
        }
        let mut x = Lanes::load(simd, xs);
        let slots = xs[lanes..].chunks_exact(lanes).zip(rs.chunks_exact(lanes));
        for (count, ((next, r), w)) in (start + 1..=end).zip(slots.zip(ws.chunks_exact(lanes))) {
            let next = Lanes::load(simd, next);
            left.push(tame(x) - centre, Lanes::load(simd, r), Lanes::load(simd, w));
            counted += Lanes::splat(simd, 1.0);
            if count >= node.min_side.rows {
                let right = total.without(left);
                let spread = if DEVIATION {
                    let factors = &node.criterion.factors;
                    left.deviation::<LINE>(simd, factors[count], limits)
                        + right.deviation::<LINE>(simd, factors[rows - count], limits)
                } else {
                    total.rr - left.r * left.r * total.w / (left.w * right.w.max(least_weight))
                };
                let allowed = simd.and_m64s(x.below(next), min_weight.below(left.w.min(right.w)));
                let better = simd.and_m64s(allowed, spread.below(to_beat));
                to_beat = (spread - tie).or_else(better, to_beat);
                best_count = counted.or_else(better, best_count);
            }
            x = next;
        }
    }
    let mut found = [[0.0; MAX_LANES]; 2];
    (to_beat + tie).store(&mut found[0]);
    best_count.store(&mut found[1]);
    found
}

#[inline(always)]
fn prefetch_run<T>(values: &[T], start: usize) {
    (start..start + TILE).step_by(64 / size_of::<T>()).for_each(|at| prefetch(values, at));
}

#[inline(always)]
fn tame<S: Simd>(x: Lanes<S>) -> Lanes<S> {
    x.min(Lanes::splat(x.0, WILD)).max(Lanes::splat(x.0, -WILD))
}

/// A column's median, and about it the weighted sums of x, x² and x r.
#[inline(always)]
fn column_moments<S: Simd>(simd: S, node: &Node, column: &Column) -> [f64; 4] {
    debug_assert!(!column.sorted);
    let median = column.ranked(column.values.len() / 2).clamp(-WILD, WILD);
    let centre = Lanes::splat(simd, median);
    let [mut sum, mut squares, mut products] = [Lanes::splat(simd, 0.0); 3];
    for start in (0..column.values.len()).step_by(S::F64_LANES) {
        let x = tame(Lanes::load_some(simd, &column.values[start..])) - centre;
        let wx = x * Lanes::load_some(simd, &node.rows.weights[start..]);
        sum += wx;
        squares = wx.mul_add(x, squares);
        products = wx.mul_add(Lanes::load_some(simd, &node.residuals[start..]), products);
    }
    [median, sum.sum(), squares.sum(), products.sum()]
}
