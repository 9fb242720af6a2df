//! Order statistics of distances, by counting in vectors and sorting only the last few.

use std::ops::Range;

use pulp::Simd;

/// Counting stops once this few values can be the answer.
const SHORTLIST: usize = 48;
/// Ties can keep the shortlist long however often it is counted.
const MAX_COUNTS: usize = 5;

/// How many of `values` are at most each of `limits`.
#[inline(always)]
pub fn count_within<S: Simd, const N: usize>(
    simd: S,
    values: &[S::f64s],
    limits: [f64; N],
) -> [usize; N] {
    // Two running counts for each limit hide the latency of the additions.
    let mut counts = [[simd.splat_f64s(0.0); N]; 2];
    let (pairs, last) = values.as_chunks::<2>();
    for &[first, second] in pairs {
        counts = [tally(simd, counts[0], first, limits), tally(simd, counts[1], second, limits)];
    }
    if let &[last] = last {
        counts[0] = tally(simd, counts[0], last, limits);
    }
    let mut totals = [0; N];
    for (at, total) in totals.iter_mut().enumerate() {
        *total = simd.reduce_sum_f64s(simd.add_f64s(counts[0][at], counts[1][at])) as usize;
    }
    totals
}

#[inline(always)]
fn tally<S: Simd, const N: usize>(
    simd: S,
    mut counts: [S::f64s; N],
    vector: S::f64s,
    limits: [f64; N],
) -> [S::f64s; N] {
    for (count, limit) in counts.iter_mut().zip(limits) {
        let within = simd.less_than_or_equal_f64s(vector, simd.splat_f64s(limit));
        *count = simd
            .add_f64s(*count, simd.select_f64s(within, simd.splat_f64s(1.0), simd.splat_f64s(0.0)));
    }
    counts
}

/// The `rank`-th least of the squared distances `values`, counting from 1, given that `within` of
/// them, at least `rank`, are at most `limit`.
#[inline(always)]
pub fn select<S: Simd>(
    simd: S,
    values: &[f64],
    rank: usize,
    (limit, within): (f64, usize),
    shortlist: &mut Vec<f64>,
) -> f64 {
    let vectors = S::as_simd_f64s(values).0;
    // The answer is above `low` and at most `high`; each comes with the count up to it.
    let (mut low, mut high) = ((-f64::MIN_POSITIVE, 0), (limit, within));
    for _ in 0..MAX_COUNTS {
        let between = high.1 - low.1;
        if between <= SHORTLIST {
            break;
        }
        let (ahead, margin) = ((rank - low.1) as f64, (between as f64).sqrt());
        let guess =
            |count: f64| low.0 + (high.0 - low.0) * (count / between as f64).clamp(0.0, 1.0);
        let probes = [guess(ahead - margin), guess(ahead + margin)];
        for probe in probes.into_iter().zip(count_within(simd, vectors, probes)) {
            if probe.1 < rank {
                low = probe;
            } else if probe.0 < high.0 {
                high = probe;
            }
        }
    }
    shortlist.clear();
    let (above, up_to) = (simd.splat_f64s(low.0), simd.splat_f64s(high.0));
    for (&vector, lanes) in vectors.iter().zip(values.chunks_exact(S::F64_LANES)) {
        let inside = simd.and_m64s(
            simd.greater_than_f64s(vector, above),
            simd.less_than_or_equal_f64s(vector, up_to),
        );
        if any(simd, inside) {
            let mut len = shortlist.len();
            shortlist.extend_from_slice(lanes);
            for &value in lanes {
                shortlist[len] = value;
                len += usize::from((value > low.0) & (value <= high.0));
            }
            shortlist.truncate(len);
        }
    }
    *shortlist.select_nth_unstable_by(rank - low.1 - 1, f64::total_cmp).1
}

/// As [`select`], where each value stands for so many `counts`. It returns the count up to `limit`
/// too, and the answer means nothing unless that reaches `rank`.
#[inline(always)]
pub fn select_counted<S: Simd>(
    simd: S,
    values: &[f64],
    counts: &[f64],
    rank: usize,
    limit: f64,
) -> (usize, f64) {
    let (values, counts, rank) =
        (S::as_simd_f64s(values).0, S::as_simd_f64s(counts).0, rank as f64);
    let (within, greatest, _) = divide(simd, values, counts, limit);
    // The answer is from `low` to `high`, with the counts before the one and up to the other.
    let (mut low, mut high, mut round) = ((0.0, 0.0), (greatest, within), 0);
    while within >= rank && low.0 < high.0 {
        // Halving now and then keeps a lopsided guess from crawling.
        let share = if round % 3 == 2 { 0.5 } else { (rank - low.1) / (high.1 - low.1 + 1.0) };
        let guess = low.0 + share * (high.0 - low.0);
        let (count, under, over) =
            divide(simd, values, counts, if guess < high.0 { guess } else { low.0 });
        if count < rank {
            low = (over, count)
        } else {
            high = (under, count)
        }
        round += 1;
    }
    (within as usize, high.0)
}

/// The count of the values up to `pivot`, the greatest of them, and the least of the others.
#[inline(always)]
fn divide<S: Simd>(simd: S, values: &[S::f64s], counts: &[S::f64s], pivot: f64) -> (f64, f64, f64) {
    let (zero, far) = (simd.splat_f64s(0.0), simd.splat_f64s(f64::INFINITY));
    let (pivot, mut total, mut under, mut over) = (simd.splat_f64s(pivot), zero, zero, far);
    for (&value, &count) in values.iter().zip(counts) {
        let within = simd.less_than_or_equal_f64s(value, pivot);
        total = simd.add_f64s(total, simd.select_f64s(within, count, zero));
        under = simd.max_f64s(under, simd.select_f64s(within, value, zero));
        over = simd.min_f64s(over, simd.select_f64s(within, far, value));
    }
    (simd.reduce_sum_f64s(total), simd.reduce_max_f64s(under), simd.reduce_min_f64s(over))
}

/// In each lane, the `rank`-th least of `values`, counting from 1.
#[inline(always)]
pub fn select_in_lanes<S: Simd>(simd: S, values: &[S::f64s], rank: usize) -> S::f64s {
    let (zero, one, far) =
        (simd.splat_f64s(0.0), simd.splat_f64s(1.0), simd.splat_f64s(f64::INFINITY));
    // The answer is one of the values from `low` to `high`, with `below` before them and `up_to` in all.
    let (mut low, mut high, mut below, mut up_to) =
        (far, zero, zero, simd.splat_f64s(values.len() as f64));
    for &value in values {
        (low, high) = (simd.min_f64s(low, value), simd.max_f64s(high, value));
    }
    let rank = simd.splat_f64s(rank as f64);
    loop {
        low = simd.select_f64s(simd.equal_f64s(up_to, rank), high, low);
        high = simd.select_f64s(simd.equal_f64s(simd.add_f64s(below, one), rank), low, high);
        if !any(simd, simd.less_than_f64s(low, high)) {
            return high;
        }
        let share = simd
            .div_f64s(simd.sub_f64s(rank, below), simd.add_f64s(simd.sub_f64s(up_to, below), one));
        let guess = simd.mul_add_e_f64s(share, simd.sub_f64s(high, low), low);
        let pivot = simd.select_f64s(simd.less_than_f64s(guess, high), guess, low);
        let (mut count, mut under, mut over) = (zero, zero, far);
        for &value in values {
            let within = simd.less_than_or_equal_f64s(value, pivot);
            count = simd.add_f64s(count, simd.select_f64s(within, one, zero));
            under = simd.max_f64s(under, simd.select_f64s(within, value, zero));
            over = simd.min_f64s(over, simd.select_f64s(within, far, value));
        }
        let short = simd.less_than_f64s(count, rank);
        (low, below) = (simd.select_f64s(short, over, low), simd.select_f64s(short, count, below));
        (high, up_to) =
            (simd.select_f64s(short, high, under), simd.select_f64s(short, up_to, count));
    }
}

/// Whether any lane is set.
#[inline(always)]
pub fn any<S: Simd>(simd: S, mask: S::m64s) -> bool {
    simd.first_true_m64s(mask) < S::F64_LANES
}

/// The `count` values of the ascending `column` that are nearest to `at`.
#[inline(always)]
pub fn nearest_run(column: &[f64], at: f64, count: usize) -> Range<usize> {
    // A fixed number of steps without a branch lets the searches of several points overlap.
    let (mut start, mut choices) = (0, column.len() - count + 1);
    while choices > 1 {
        let half = choices / 2;
        let (leaving, entering) = (column[start + half - 1], column[start + half - 1 + count]);
        start = std::hint::select_unpredictable(at - leaving > entering - at, start + half, start);
        choices -= half;
    }
    start..start + count
}
