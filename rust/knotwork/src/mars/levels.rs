//! Scores sets of levels of a categorical variable under one parent.
//!
//! The candidates are each level alone, and each cut of the levels ordered by mean residual. The best
//! of many sets looks good by luck, so a set of `k` among `L` levels is charged
//! `ln(choose(L, k) / min(L, 16))` further degrees of freedom: nothing for one level among a few, and
//! about what luck gains for a large set among many.

use super::basis::PANEL;
use super::grid::{Grid, Spans};
use super::knots::{SPANNED, dot};
use super::pair::{Candidate, Lanes, Rules, first_best};
use super::sweep::Cover;
use super::term::Shape;
use super::variable::{Role, Variable};

/// GCV's own charge for a term covers a choice among about this many.
const FREE_CHOICES: usize = 16;
/// Mean residuals closer than this, in standard deviations of the response, keep the levels' order.
const SAME_MEAN: f64 = 1e-9;

/// Each vector but `places` has an entry for every level that has enough rows under the parent.
pub(super) struct LevelSums {
    /// Where each level of the grid is counted. One with too few rows goes with the most common
    /// level, or two sets could differ by it alone and so give it a slope of its own.
    places: Vec<usize>,
    rows: Vec<usize>,
    size: Vec<f64>,
    /// The charge for a set of one level, of two, and so on.
    charges: Vec<f64>,
    /// The products with the basis columns, in panels, since the levels are read out of order.
    with_basis: Vec<Vec<[f64; PANEL]>>,
    columns: usize,
    /// The products with each response's residuals.
    with_response: Vec<Vec<f64>>,
}

impl LevelSums {
    pub fn new(cover: Cover<'_>, grid: &Grid, spans: Spans, responses: usize) -> Self {
        let starts = std::iter::once(&0).chain(&grid.ends);
        let run = |(&start, &end): (&u32, &u32)| &cover.values[start as usize..end as usize];
        let levels: Vec<&[f64]> = starts.zip(&grid.ends).map(run).collect();
        let own: Vec<usize> =
            (0..levels.len()).filter(|&at| levels[at].len() >= spans.support).collect();
        let common = (0..own.len()).max_by_key(|&place| levels[own[place]].len()).unwrap_or(0);
        let places: Vec<usize> =
            (0..levels.len()).map(|at| own.binary_search(&at).unwrap_or(common)).collect();
        let count = own.len().max(1);
        let (mut rows, mut size) = (vec![0; count], vec![0.0; count]);
        for (values, &place) in levels.iter().zip(&places) {
            rows[place] += values.len();
            size[place] += values.iter().map(|value| value * value).sum::<f64>();
        }
        let mut log_sets = -(count.min(FREE_CHOICES) as f64).ln();
        let larger = |taken: usize| {
            log_sets += ((count + 1 - taken) as f64 / taken as f64).ln();
            log_sets.max(0.0)
        };
        Self {
            charges: (1..=count).map(larger).collect(),
            columns: 0,
            places,
            rows,
            size,
            with_basis: Vec::new(),
            with_response: vec![vec![0.0; count]; responses],
        }
    }

    /// `swept` holds the running products with `W` columns at the end of each level.
    pub fn absorb<const W: usize>(&mut self, swept: &[[f64; W]], lanes: &Lanes<W>) {
        for lane in 0..W {
            let mut products = vec![0.0; self.rows.len()];
            swept.iter().zip(&self.places).fold(0.0, |before, (sums, &place)| {
                products[place] += sums[lane] - before;
                sums[lane]
            });
            for (sums, loadings) in self.with_response.iter_mut().zip(&lanes.loadings) {
                sums.iter_mut()
                    .zip(&products)
                    .for_each(|(sum, product)| *sum -= loadings[lane] * product);
            }
            if lanes.fresh[lane] > 0.0 {
                if self.columns.is_multiple_of(PANEL) {
                    self.with_basis.push(vec![[0.0; PANEL]; products.len()]);
                }
                let lines = self.with_basis[self.columns / PANEL].iter_mut();
                lines
                    .zip(products)
                    .for_each(|(line, product)| line[self.columns % PANEL] = product);
                self.columns += 1;
            }
        }
    }

    /// The gain of each level in `order`: alone, or if `running` with all those before it.
    fn gains(&self, order: &[usize], running: bool) -> Vec<f64> {
        let keep = f64::from(running);
        let explained =
            squares::<1>(self.with_response.iter().map(|sums| sums.as_chunks().0), order, keep);
        let spanned = squares(self.with_basis.iter().map(Vec::as_slice), order, keep);
        let all_rows: usize = self.rows.iter().sum();
        let (mut size, mut rows, mut levels) = (0.0, 0, 0);
        let sums = explained.into_iter().zip(spanned);
        let gain = |(&level, (explained, spanned)): (&usize, (f64, f64))| {
            (size, rows) =
                (keep * size + self.size[level], usize::from(running) * rows + self.rows[level]);
            levels = usize::from(running) * levels + 1;
            // Among many levels, a set of those seen only once would just memorise its rows.
            let repeats = order.len() <= FREE_CHOICES
                || rows > levels && all_rows - rows > order.len() - levels;
            let allowed = repeats && rows < all_rows && size - spanned > SPANNED * size;
            if allowed { explained / (size - spanned) } else { 0.0 }
        };
        order.iter().zip(sums).map(gain).collect()
    }

    pub fn best(&self, variable: &Variable, grid: &Grid, rules: &Rules) -> Option<Candidate> {
        let count = self.rows.len();
        // The sweep meets the levels from the last to the first.
        let natural: Vec<usize> = (0..count).rev().collect();
        let mut orders = vec![natural.clone()];
        for sums in self.with_response.iter().filter(|_| count > 3) {
            let mut order = natural.clone();
            order.sort_by_cached_key(|&level| {
                (sums[level] / self.size[level].max(f64::MIN_POSITIVE) / SAME_MEAN).round() as i64
            });
            orders.push(order);
        }
        let charge = |at: usize| self.charges[if at < count { 0 } else { at % count }];
        let gains: Vec<f64> =
            orders.iter().enumerate().flat_map(|(at, order)| self.gains(order, at > 0)).collect();
        let scores: Vec<f64> =
            gains.iter().enumerate().map(|(at, &gain)| rules.score(gain, charge(at))).collect();
        let best = first_best(&scores)?;

        let (order, last) = (&orders[best / count], best % count);
        let mut chosen = vec![false; count];
        order[if best < count { last } else { 0 }..=last]
            .iter()
            .for_each(|&level| chosen[level] = true);
        // The term is the side with fewer rows, so that the common levels are the baseline.
        let rows = |side: bool| {
            self.rows
                .iter()
                .zip(&chosen)
                .filter(|(_, c)| **c == side)
                .map(|(rows, _)| rows)
                .sum::<usize>()
        };
        let side = (rows(true), chosen[count - 1]) < (rows(false), !chosen[count - 1]);
        let Role::Levels(gap) = variable.role else { return None };
        let mut inside = vec![false; gap + 1];
        grid.knots
            .iter()
            .zip(&self.places)
            .for_each(|(&code, &place)| inside[code as usize] = chosen[place] == side);
        let has_gaps = variable.keys[0] == gap as f64;
        let shape = |wanted: bool| Shape::Levels {
            codes: (0..gap as u32).filter(|&code| inside[code as usize] == wanted).collect(),
            missing: has_gaps && inside[gap] == wanted,
        };
        Some(Candidate {
            gain: gains[best],
            charge: charge(best),
            shapes: vec![shape(true)],
            complement: Some(shape(false)),
        })
    }
}

/// For each level in `order`, the sum of squares of its entries in all `panels`, to which `keep` times
/// those of the levels before it are added first.
fn squares<'a, const W: usize>(
    panels: impl Iterator<Item = &'a [[f64; W]]>,
    order: &[usize],
    keep: f64,
) -> Vec<f64> {
    let mut squares = vec![0.0; order.len()];
    for panel in panels {
        let mut sums = [0.0; W];
        for (&level, square) in order.iter().zip(&mut squares) {
            sums.iter_mut().zip(panel[level]).for_each(|(sum, entry)| *sum = keep * *sum + entry);
            *square += dot(&sums, &sums);
        }
    }
    squares
}
