//! The means and covariances of a table's columns and targets, from one pass over its rows.
//!
//! Each chunk of rows is centred on its own mean while it is in cache, and sets of rows are joined by
//! the formula of Chan, Golub and LeVeque (1979). Nothing is subtracted from a sum of squares.

use super::kernels::{Aligned, add_products};
use super::table::{Choice, Rows, Summary, Table};
use crate::num::linalg::Matrix;
use crate::num::memory;
use crate::num::simd::{axpy, dot};
use crate::{Exec, Result};

/// Rows that are centred and multiplied together: a number that [`Aligned`] does not pad.
const CHUNK_ROWS: usize = 504;
/// The rows are summed in at most this many parts, whatever the number of threads.
const MOST_PARTS: usize = 16;

#[derive(Clone)]
pub struct Moments {
    weight: f64,
    /// Of the columns, and then of the targets.
    pub summaries: Vec<Summary>,
    /// The lower triangle of their products about their means, summed with weights that are shares
    /// of the whole table's.
    products: Matrix,
}

impl Moments {
    fn none(width: usize) -> Self {
        Self {
            weight: 0.0,
            summaries: vec![Summary::default(); width],
            products: Matrix::zeros(width, width),
        }
    }

    pub fn new(exec: &Exec, table: &Table, chosen: &Choice) -> Result<Self> {
        let width = table.columns.len() + table.targets.len();
        // The parts together take less memory than the data.
        let size = chosen.len().div_ceil(MOST_PARTS).max(2 * width).next_multiple_of(CHUNK_ROWS);
        let sums = (chosen.len().div_ceil(size) + 2) as f64 * (width as f64).powi(2);
        memory::check(8.0 * sums, "the Gram matrix")?;
        let scratch = || Aligned::zeros(CHUNK_ROWS, width);
        let mut parts =
            exec.each_with((0..chosen.len()).step_by(size), scratch, |chunk, first| {
                let mut sum = Self::none(width);
                for start in (first..chosen.len().min(first + size)).step_by(CHUNK_ROWS) {
                    exec.check()?;
                    sum.add_rows(table, &Rows::new(table, chosen.part(start, CHUNK_ROWS)), chunk);
                }
                Ok(sum)
            })?;
        let mut total = parts.remove(0);
        parts.iter().for_each(|part| total.add(part));
        Ok(total)
    }

    /// Those of all the rows of at least one set.
    pub fn join<'a>(mut sets: impl Iterator<Item = &'a Self>) -> Self {
        let mut total = sets.next().cloned().unwrap_or_else(|| Self::none(0));
        sets.for_each(|set| total.add(set));
        total
    }

    fn add_rows(&mut self, table: &Table, rows: &Rows, chunk: &mut Aligned) {
        let mut read = 0;
        if let (Some(matrix), Choice::Run(run)) = (table.by_rows, &rows.chosen)
            && run.len() == chunk.stride
        {
            matrix.read(run.start, run.len(), chunk.all_mut());
            read = table.columns.len();
        }
        let raws = table.columns.iter().chain(&table.targets);
        let (columns, summaries): (Vec<_>, Vec<_>) = (raws.zip(chunk.columns_mut()).enumerate())
            .map(|(j, (raw, column))| {
                let column = &mut column[..rows.len()];
                if j >= read {
                    raw.read(&rows.chosen, column);
                }
                let summary = rows.standardise(column, true);
                ((j, &*column), summary)
            })
            .unzip();
        let weight = rows.weight / table.rows as f64;
        add_products(&columns, &columns, true, weight, &mut self.products);
        self.add_means(weight, &summaries);
    }

    fn add(&mut self, other: &Self) {
        axpy(1.0, &other.products.data, &mut self.products.data);
        self.add_means(other.weight, &other.summaries);
    }

    /// Takes in rows that all lie at the means of `summaries`.
    fn add_means(&mut self, weight: f64, summaries: &[Summary]) {
        let before = self.weight;
        self.weight += weight;
        if before == 0.0 {
            return self.summaries.copy_from_slice(summaries);
        }
        let share = weight / self.weight;
        let apart =
            |(new, old): (&Summary, &Summary)| (new.origin - old.origin) + (new.shift - old.shift);
        let apart: Vec<f64> = summaries.iter().zip(&self.summaries).map(apart).collect();
        for (j, (own, new)) in self.summaries.iter_mut().zip(summaries).enumerate() {
            axpy(before * share * apart[j], &apart[j..], &mut self.products.col_mut(j)[j..]);
            own.shift += share * apart[j];
            own.range = [own.range[0].min(new.range[0]), own.range[1].max(new.range[1])];
        }
    }

    pub fn mean(&self, j: usize) -> f64 {
        self.summaries[j].mean()
    }

    /// The covariance of column `j` with the same or a later one.
    #[inline]
    pub fn covariance(&self, j: usize, later: usize) -> f64 {
        self.products[(later, j)] * (1.0 / self.weight)
    }

    /// The variance of the only target's residual.
    pub fn variance(&self, coef: &[f64]) -> f64 {
        let factors = [coef, &[-1.0]].concat();
        let row = |(j, &factor): (usize, &f64)| {
            let products = &self.products.col(j)[j..];
            factor * (factor * products[0] + 2.0 * dot(&products[1..], &factors[j + 1..]))
        };
        let sum: f64 = factors.iter().enumerate().filter(|term| *term.1 != 0.0).map(row).sum();
        if sum < 0.0 { 0.0 } else { sum / self.weight }
    }
}
