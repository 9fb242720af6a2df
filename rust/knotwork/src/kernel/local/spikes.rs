//! Finds the responses that would drag a least-squares fit past a robust fit's cutoff.
//!
//! Each is compared with the median of its neighbours, which needs no fit and so cannot be dragged
//! itself. (Hampel, 1974.)

use super::exact::{Smoother, terms};
use super::robust::{CUTOFF, typical_size};
use crate::{Exec, Result};

/// The neighbours of a row, itself included. Nearly half of them may be spikes.
const NEIGHBOURS: std::ops::RangeInclusive<usize> = 5..=25;

/// About the largest share that a row has in its own fit, away from the edges of the data.
pub fn share(smoother: &Smoother) -> f64 {
    let terms = terms(smoother.dims(), smoother.degree);
    (2.0 * terms as f64 / smoother.typical_neighbours() as f64).min(1.0)
}

/// The share that each of a few rows has where they stand apart from the others.
pub const CLUSTER_SHARE: f64 = 1.0 / *NEIGHBOURS.end() as f64;

/// Whether each row, in tree order, is a spike if it has this `share` in its own fit. Differences up
/// to `rounding` count as none.
pub fn find(smoother: &Smoother, share: f64, rounding: f64, exec: &Exec) -> Result<Vec<bool>> {
    const TASK_ROWS: usize = 128;
    let count = smoother.typical_neighbours().clamp(*NEIGHBOURS.start(), *NEIGHBOURS.end());
    let (tree, y) = (&smoother.tree, &smoother.y[..]);
    let runs = exec.sized(1e3 * tree.len() as f64).ranges(tree.len(), TASK_ROWS, |run| {
        let (mut found, mut values) = (Vec::new(), Vec::new());
        let median =
            |values: &mut [f64]| *values.select_nth_unstable_by(values.len() / 2, f64::total_cmp).1;
        let of_row = |position: usize| {
            tree.nearest(&smoother.point(position), count, &smoother.distance, &mut found);
            values.clear();
            values.extend(found.iter().map(|neighbour| y[neighbour.position]));
            let centre = median(&mut values);
            values.iter_mut().for_each(|value| *value = (*value - centre).abs());
            ((y[position] - centre).abs(), median(&mut values))
        };
        run.map(of_row).collect::<Vec<_>>()
    })?;
    let (heights, spreads): (Vec<f64>, Vec<f64>) = runs.into_iter().flatten().unzip();
    let least = typical_size(&spreads, rounding).max(rounding);
    let drags = |(height, spread): (&f64, f64)| share * height > CUTOFF * spread.max(least);
    Ok(heights.iter().zip(spreads).map(drags).collect())
}
