//! Making tied data fit for a bandwidth selector.
//!
//! Any criterion that looks at pairs of rows prefers a spike on each tie to a density. Ties arise
//! in three ways, and each has its remedy:
//!
//! - *Rounding*, seen as evenly spaced values. The ties stay, and the bandwidth is kept above the
//!   step, where the kernel no longer notices it.
//! - *Copied rows*, as in a bootstrap sample. The copies merge, and so are left out together.
//! - *Atoms*, such as a heap of zeros. These are cut down to their neighbours' size.

use super::points::Points;
use crate::num::sort;

/// A Gaussian with a standard deviation of this many steps leaves a ripple of 0.2%.
const LEAST_STEPS: f64 = 0.6;
/// Two gaps are alike within this ratio. For a continuous variable, one pair in five is.
const ALIKE: f64 = 0.8;

/// The size of a group of ties, or its larger neighbour's if chance cannot explain the difference.
fn plausible(counts: &[usize], group: usize) -> usize {
    let beside =
        [group.wrapping_sub(1), group + 1].map(|other| counts.get(other).copied().unwrap_or(0));
    let beside = beside[0].max(beside[1]).max(1);
    if counts[group] > 4 * (1 + beside) { beside } else { counts[group] }
}

/// The least Gaussian bandwidth that hides a column's rounding; 0 if it has none. Gaps are ignored.
pub(super) fn rounding_floor(column: &[f64]) -> f64 {
    let sorted = sort::sorted(column);
    let (values, counts): (Vec<f64>, Vec<usize>) =
        sorted.chunk_by(|a, b| a == b).map(|tie| (tie[0], tie.len())).unzip();
    let gaps: Vec<f64> = values.windows(2).map(|pair| pair[1] - pair[0]).collect();
    if values.len() == sorted.len() || gaps.len() < 2 {
        return if gaps.len() == 1 && sorted.len() > 2 { LEAST_STEPS * gaps[0] } else { 0.0 };
    }
    let (mut steps, mut weights, mut rows) = (Vec::new(), Vec::new(), 0.0);
    for (index, pair) in gaps.windows(2).enumerate() {
        let (step, count) = (pair[0].min(pair[1]), plausible(&counts, index + 1) as f64);
        rows += count;
        // The slack keeps whole-number gaps in the ratio 4 to 5 on one side in any units.
        if step * (1.0 - 1e-3) >= ALIKE * pair[0].max(pair[1]) {
            steps.push(step);
            weights.push(count);
        }
    }
    if weights.iter().sum::<f64>() < 0.5 * rows {
        return 0.0;
    }
    LEAST_STEPS * crate::num::stats::quantiles(&steps, Some(&weights), [0.5])[0]
}

/// The share of [`rounding_floor`] that classes of `rows` rows need when they share a bandwidth.
///
/// Their ripples cancel, so the floor need only cover for a value that a class happens to lack. It
/// lends a neighbouring value one row's worth, as Laplace's rule would. The whole floor would lend
/// a quarter of the class, and no flag could then shift the odds by more than 4 to 1.
pub(super) fn shared_floor_share(rows: f64) -> f64 {
    ((2.0 * rows.ln_1p()).sqrt() * LEAST_STEPS).recip().min(1.0)
}

/// Rows for a selector, in an order that does not depend on the caller's.
pub(super) struct Untied {
    pub points: Points,
    /// The rounding floor of each column.
    pub floors: Vec<f64>,
    /// Whether ties remain, so that the bandwidth must stay above the floors.
    pub rounded: bool,
}

impl Untied {
    pub fn new(columns: &[&[f64]], weights: Option<&[f64]>) -> Self {
        let floors: Vec<f64> = columns.iter().map(|column| rounding_floor(column)).collect();
        let constant = |column: &[f64]| column.iter().all(|&value| value == column[0]);
        let rounded =
            columns.iter().zip(&floors).all(|(column, &floor)| floor > 0.0 || constant(column));
        let key = |row: usize| columns.iter().map(move |column| sort::key(column[row]));
        let mut order: Vec<(u64, usize)> =
            columns[0].iter().map(|&value| sort::key(value)).zip(0..).collect();
        order.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| key(a.1).cmp(key(b.1))));
        let groups = || order.chunk_by(|a, b| a.0 == b.0 && key(a.1).eq(key(b.1)));
        let counts: Vec<usize> = groups().map(<[_]>::len).collect();
        let (mut rows, mut kept_weights) = (Vec::new(), Vec::new());
        for (index, group) in groups().enumerate() {
            let mean = weights.map_or(1.0, |all| {
                group.iter().map(|row| all[row.1]).sum::<f64>() / group.len() as f64
            });
            let count = plausible(&counts, index);
            let (copies, weight) = if rounded { (count, mean) } else { (1, mean * count as f64) };
            rows.extend(std::iter::repeat_n(group[0].1, copies));
            kept_weights.extend(std::iter::repeat_n(weight, copies));
        }
        let equal = kept_weights.iter().all(|&weight| weight == kept_weights[0]);
        let points = Points {
            weights: (!equal).then_some(kept_weights),
            ..Points::pick(columns, None, &rows)
        };
        Self { points, floors, rounded }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounded_rows_stay_and_set_a_floor() {
        let column: Vec<f64> = (0..60).map(|row| 0.5 * f64::from(row % 6)).collect();
        let untied = Untied::new(&[&column], None);
        assert_eq!((untied.points.rows, untied.floors[0], untied.rounded), (60, 0.3, true));
    }

    #[test]
    fn copies_merge_and_atoms_shrink() {
        let mut column = vec![0.0; 100];
        column.extend([1.0, 3.0, 3.0, 9.0, 27.0]);
        let untied = Untied::new(&[&column], None);
        assert_eq!(untied.points.values, [0.0, 1.0, 3.0, 9.0, 27.0]);
        assert_eq!(untied.points.weights.unwrap(), [1.0, 1.0, 2.0, 1.0, 1.0]);
    }
}
