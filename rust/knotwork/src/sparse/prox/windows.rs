//! Short segments of a chain, many points at a time and without a branch on the data.
//!
//! Each value is the one before it, clamped between two limits that depend on the later points
//! alone (Johnson, 2013). A limit is the level of a segment that starts there with a step down, or
//! with a step up. Each longer window confines that level further, until one value is left. So the
//! cost for each point is the length of a segment, but neighbouring points fill a vector.

use pulp::{Arch, Simd, WithSimd};

use super::chain::{Chain, Settled, TIE, larger, smaller};
use super::scan::SHARES;

/// The longest window, and the points by which windows grow between looks at them.
const LONGEST: usize = 128;
const STRIDE: usize = 4;
/// Windows that average this many points for each lane of a vector cost as much as the scan,
/// without weights and with them.
const POINTS_PER_LANE: [usize; 2] = [3, 2];
const MOST_LANES: usize = 8;

impl Chain<'_> {
    /// Settles what follows `done`, which is not empty, for as long as segments are short.
    pub(super) fn solve_by_windows<const PLAIN: bool>(
        &self,
        done: Settled,
        out: &mut [f64],
    ) -> Settled {
        let end = Arch::new().dispatch(Windows::<PLAIN> { chain: self, start: done.end, out });
        let Some(last) = (done.end + 1..end).rfind(|&at| out[at] != out[at - 1]) else {
            return done;
        };
        let outflow = self.capacity::<PLAIN>(last - 1).copysign(out[last - 1] - out[last]);
        Settled { end: last, value: out[last - 1], outflow }
    }
}

/// Writes values from `start` on, and returns where it stopped.
struct Windows<'a, const PLAIN: bool> {
    chain: &'a Chain<'a>,
    start: usize,
    out: &'a mut [f64],
}

impl<const PLAIN: bool> WithSimd for Windows<'_, PLAIN> {
    type Output = usize;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> usize {
        let lanes = size_of::<S::f64s>() / size_of::<f64>();
        let (mut point, mut value, mut credit) =
            (self.start, self.out[self.start - 1], LONGEST / 2);
        while point + lanes + STRIDE < self.out.len() {
            let longest = credit.min(LONGEST).min(self.out.len() - point - lanes);
            let Some((limits, length)) = self.limits(simd, point, longest) else { break };
            credit =
                (credit + POINTS_PER_LANE[usize::from(!PLAIN)] * lanes - length).min(4 * LONGEST);
            let mut stored = [[0.0; MOST_LANES]; 3];
            for (stored, limit) in stored.iter_mut().zip(limits) {
                S::as_mut_simd_f64s(stored).0[0] = limit;
            }
            let [lows, highs, ties] = &stored;
            for (lane, out) in self.out[point..point + lanes].iter_mut().enumerate() {
                let next = smaller(larger(value, lows[lane]), highs[lane]);
                // One comparison finds a step that is not zero, but is rounding.
                if (next - value).abs().to_bits().wrapping_sub(1) < ties[lane].to_bits() {
                    rarely();
                } else {
                    value = next;
                }
                *out = value;
            }
            point += lanes;
        }
        point
    }
}

/// Keeps a test a branch, so that the next value need not wait for it.
#[cold]
fn rarely() {}

impl<const PLAIN: bool> Windows<'_, PLAIN> {
    /// The lower and upper limits of a vector of points and their rounding, and the length of the
    /// windows that found them.
    #[inline(always)]
    fn limits<S: Simd>(
        &self,
        simd: S,
        point: usize,
        longest: usize,
    ) -> Option<([S::f64s; 3], usize)> {
        let Chain { y, weights, edge_weights, fusion, .. } = *self.chain;
        let (weights, edge_weights) = (weights.filter(|_| !PLAIN), edge_weights.filter(|_| !PLAIN));
        let (zero, one, fusion) =
            (simd.splat_f64s(0.0), simd.splat_f64s(1.0), simd.splat_f64s(fusion));
        let (origin, mut entry) = (load::<S>(y, point), fusion);
        if let Some(edges) = edge_weights {
            entry = simd.mul_f64s(fusion, load::<S>(edges, point - 1));
        }
        let (mut excess, mut total) = (zero, zero);
        let mut ranges = [[simd.splat_f64s(f64::NEG_INFINITY), simd.splat_f64s(f64::INFINITY)]; 2];
        for first in (0..longest / STRIDE).map(|stride| stride * STRIDE) {
            for offset in (0..STRIDE).map(|step| first + step) {
                let (mut away, mut exit) =
                    (simd.sub_f64s(load::<S>(y, point + offset), origin), fusion);
                let mut share = simd.splat_f64s(SHARES[offset]);
                if let Some(weights) = weights {
                    let weight = load::<S>(weights, point + offset);
                    (away, total) = (simd.mul_f64s(away, weight), simd.add_f64s(total, weight));
                    share = simd.div_f64s(one, total);
                }
                if let Some(edges) = edge_weights {
                    exit = simd.mul_f64s(fusion, load::<S>(edges, point + offset));
                }
                excess = simd.add_f64s(excess, away);
                let mean = simd.mul_f64s(excess, share);
                let (both, net) = (simd.add_f64s(entry, exit), simd.sub_f64s(entry, exit));
                let pulls = [[simd.neg_f64s(both), simd.neg_f64s(net)], [net, both]];
                for ([floor, ceiling], [least, most]) in ranges.iter_mut().zip(pulls) {
                    let low = simd.max_f64s(*floor, simd.mul_add_e_f64s(least, share, mean));
                    let high = simd.min_f64s(*ceiling, simd.mul_add_e_f64s(most, share, mean));
                    (*floor, *ceiling) =
                        (simd.min_f64s(low, *ceiling), simd.max_f64s(high, *floor));
                }
            }
            let ([[low, low_top], [high, high_top]], length) = (ranges, first + STRIDE);
            let open = simd.max_f64s(simd.sub_f64s(low_top, low), simd.sub_f64s(high_top, high));
            if simd.reduce_max_f64s(open) == 0.0 {
                if weights.is_some() {
                    entry =
                        simd.mul_f64s(entry, simd.div_f64s(simd.splat_f64s(length as f64), total));
                }
                let tie = simd
                    .mul_f64s(simd.add_f64s(simd.abs_f64s(origin), entry), simd.splat_f64s(TIE));
                return Some((
                    [simd.add_f64s(origin, low), simd.add_f64s(origin, high), tie],
                    length,
                ));
            }
        }
        None
    }
}

#[inline(always)]
fn load<S: Simd>(values: &[f64], at: usize) -> S::f64s {
    S::as_simd_f64s(&values[at..at + size_of::<S::f64s>() / size_of::<f64>()]).0[0]
}
