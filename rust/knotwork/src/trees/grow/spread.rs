//! The best split for a numeric target: the one that leaves the least spread on its two sides.

use super::rows::Rows;
use super::{Choice, MinSide, best, cuts, levels};
use crate::{Exec, Result};

/// A side's sum of squares is at least this share of the node's. Below that it is rounding
/// error, which a square root would magnify until it decided between equal splits.
const ROUNDING: f64 = 1e-13;
/// A side with fewer rows is credited with no line.
const LINE_ROWS: usize = 6;
/// The normal quantile that a side's correlation must pass, at the 5% level.
const SIGNIFICANT: f64 = 1.96;
/// The columns of a large node are shared out in groups that fill the widest vectors.
const GROUP: usize = cuts::MAX_LANES;

/// How the spread of one side is measured.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::trees) enum Spread {
    /// The sum of squares, as in CART.
    Squares,
    /// The weight times the standard deviation, as in M5.
    Deviation,
    /// The same, about a line in the split's column where one is significant, as in Cubist.
    AboutLine,
}

/// A measure of spread, with the factors that depend on a side's row count alone.
pub(in crate::trees) struct Criterion {
    pub(super) spread: Spread,
    /// For k rows, k / (k - 1) and the least squared correlation that counts.
    pub(super) factors: Vec<[f64; 2]>,
}

/// The rows of one side, or of one level.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sums {
    pub rows: usize,
    pub weight: f64,
    pub sum: f64,
    pub squares: f64,
}

impl Sums {
    #[inline(always)]
    pub fn push(&mut self, value: f64, weight: f64) {
        self.rows += 1;
        self.weight += weight;
        self.sum += weight * value;
        self.squares += weight * value * value;
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            rows: self.rows + other.rows,
            weight: self.weight + other.weight,
            sum: self.sum + other.sum,
            squares: self.squares + other.squares,
        }
    }
}

/// What the scans need to know of one node.
pub(super) struct Node<'a> {
    pub criterion: &'a Criterion,
    pub rows: &'a Rows<'a>,
    /// The values to explain, with weighted mean 0.
    pub residuals: &'a [f64],
    pub total: Sums,
    /// The spread before any split.
    pub spread: f64,
    pub min_side: MinSide,
}

impl Node<'_> {
    /// The least value of a side's weight times its sum of squares.
    pub fn floor(&self) -> f64 {
        ROUNDING * self.total.weight * self.total.squares
    }

    /// The least weight of a side that is found by subtraction.
    pub fn least_weight(&self) -> f64 {
        ROUNDING * self.total.weight
    }

    pub fn sums(&self, rows: &[u32]) -> Sums {
        let mut sums = Sums::default();
        for &row in rows {
            sums.push(self.residuals[row as usize], self.rows.weights[row as usize]);
        }
        sums
    }

    /// The split of a column of two values, from the rows of the rarer one alone.
    fn only_split(&self, column: usize) -> Option<Choice> {
        let (rows, division) = self.rows.columns[column].only_split();
        let (side, total) = (self.sums(rows), self.total);
        (self
            .min_side
            .allows([side.rows, total.rows - side.rows], [side.weight, total.weight - side.weight]))
        .then(|| Choice { column, division, gain: self.gain(side) })
    }

    /// The gain of a split with `left` on one side, and no lines.
    pub fn gain(&self, left: Sums) -> f64 {
        let right = Sums {
            rows: self.total.rows - left.rows,
            weight: (self.total.weight - left.weight).max(self.least_weight()),
            sum: self.total.sum - left.sum,
            squares: self.total.squares - left.squares,
        };
        let spread = |side| self.criterion.measure(side, self.floor());
        1.0 - (spread(left) + spread(right)) / self.spread
    }
}

#[derive(Default)]
pub(in crate::trees) struct Scratch {
    pub(super) tile: Vec<f64>,
    pub(super) levels: Vec<(u32, Sums)>,
    pub(super) choices: Vec<Choice>,
}

impl Criterion {
    /// The criterion for nodes of up to `rows` rows.
    pub fn new(spread: Spread, rows: usize) -> Self {
        let factors = |count: usize| {
            let correction = count as f64 / (count.max(2) - 1) as f64;
            if count < LINE_ROWS || spread != Spread::AboutLine {
                return [correction, 2.0];
            }
            [correction, (SIGNIFICANT / (count as f64 - 3.0).sqrt()).tanh().powi(2)]
        };
        let counts = if spread == Spread::Squares { 0..0 } else { 0..rows + 1 };
        Self { spread, factors: counts.map(factors).collect() }
    }

    fn measure(&self, side: Sums, floor: f64) -> f64 {
        let scaled = side.weight * side.squares - side.sum * side.sum;
        match self.spread {
            Spread::Squares => scaled / side.weight,
            _ => (scaled.max(floor) * self.factors[side.rows][0]).sqrt(),
        }
    }

    /// [`search`](Self::search) for the target itself.
    pub fn search_target(
        &self,
        rows: &Rows,
        min_side: MinSide,
        negligible: f64,
        scratch: &mut super::Scratch,
        exec: &Exec,
    ) -> Result<Option<(Choice, f64)>> {
        let super::Scratch { residuals, search, .. } = scratch;
        residuals.clear();
        residuals.extend_from_slice(rows.target);
        self.search(rows, residuals, min_side, negligible, search, exec)
    }

    /// The best split for `residuals`, which it centres, and their sum of squares.
    /// There is no split if the sum of squares is not above `negligible` for each unit of weight.
    pub fn search(
        &self,
        rows: &Rows,
        residuals: &mut [f64],
        min_side: MinSide,
        negligible: f64,
        scratch: &mut Scratch,
        exec: &Exec,
    ) -> Result<Option<(Choice, f64)>> {
        let total = centre(residuals, rows.weights);
        if total.squares <= negligible * total.weight {
            return Ok(None);
        }
        let spread = self.measure(total, 0.0);
        let node = Node { criterion: self, rows, residuals, total, spread, min_side };
        let is_swept = |column: usize| rows.columns[column].numeric && !rows.columns[column].binary;
        let scan = |columns: &[usize], scratch: &mut Scratch| {
            if columns.first().is_some_and(|&column| is_swept(column)) {
                return cuts::scan(&node, columns, scratch);
            }
            for &column in columns {
                let choice = match rows.columns[column].binary {
                    true => node.only_split(column),
                    false => levels::best_subset(&node, column, &mut scratch.levels),
                };
                scratch.choices.extend(choice);
            }
        };
        let (swept, others): (Positions, Positions) =
            (0..rows.columns.len()).partition(|&at| is_swept(at));
        let choice = if rows.is_large() {
            let groups = swept.chunks(GROUP).chain(others.chunks(2));
            let found = exec.each_with(groups, Scratch::default, |scratch, group| {
                scan(group, scratch);
                Ok(std::mem::take(&mut scratch.choices))
            })?;
            best(rows, found.into_iter().flatten())
        } else {
            scan(&swept, scratch);
            scan(&others, scratch);
            best(rows, scratch.choices.drain(..))
        };
        Ok(choice.map(|choice| (choice, total.squares)))
    }
}

type Positions = smallvec::SmallVec<[usize; 32]>;

/// Subtracts the weighted mean, and returns the sums of what is left.
fn centre(values: &mut [f64], weights: &[f64]) -> Sums {
    // Going by way of one value makes a constant exactly zero.
    let first = values[0];
    let (mut weight, mut sum) = (0.0, 0.0);
    for (value, w) in values.iter().zip(weights) {
        weight += w;
        sum += w * (value - first);
    }
    let (mean, mut total) = (sum / weight, Sums::default());
    for (value, &w) in values.iter_mut().zip(weights) {
        *value = *value - first - mean;
        total.push(*value, w);
    }
    total
}
