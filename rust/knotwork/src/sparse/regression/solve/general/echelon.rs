//! The null space of some sparse rows, by Gaussian elimination with partial pivoting.
//!
//! Differences stay differences and bands stay bands, so the usual penalties cause no fill.

use crate::sparse::regression::problem::design::{Direction, nonzero};
use crate::{Exec, Result};

/// A sum below this is what rounding leaves of rows of unit norm that cancel.
const CANCELLED: f64 = 1e-11;

/// For each column, the later columns that determine it, or `None` if it is free.
pub(super) struct Echelon(Vec<Option<Direction>>);

impl Echelon {
    /// Each row has unit norm, and rising columns below `width`.
    pub fn new(exec: &Exec, rows: impl Iterator<Item = Direction>, width: usize) -> Result<Self> {
        let mut waiting: Vec<Vec<Direction>> = vec![Vec::new(); width];
        rows.for_each(|row| waiting[row[0].0].push(row));
        let mut solved = vec![None; width];
        for column in 0..width {
            exec.check()?;
            let mut rows = std::mem::take(&mut waiting[column]);
            let lead = |at: usize| rows[at][0].1.abs();
            let Some(best) = (0..rows.len()).max_by(|&a, &b| lead(a).total_cmp(&lead(b))) else {
                continue;
            };
            let pivot = rows.swap_remove(best);
            let formula: Direction =
                pivot[1..].iter().map(|&(j, value)| (j, -value / pivot[0].1)).collect();
            for row in
                rows.iter().map(|row| substitute(row, &formula)).filter(|row| !row.is_empty())
            {
                waiting[row[0].0].push(row);
            }
            solved[column] = Some(formula);
        }
        Ok(Self(solved))
    }

    /// The dimension of the null space.
    pub fn nullity(&self) -> usize {
        self.0.iter().filter(|formula| formula.is_none()).count()
    }

    /// Moves `vector` into the null space, keeping its free entries. Zeros and ties come out exact.
    pub fn complete(&self, vector: &mut [f64]) {
        for (column, formula) in self.0.iter().enumerate().rev() {
            if let Some(formula) = formula {
                vector[column] =
                    formula.iter().fold(0.0, |sum, &(j, value)| sum + value * vector[j]);
            }
        }
    }

    /// A basis of the null space.
    pub fn basis(&self) -> Vec<Direction> {
        let unit = |free: usize| {
            let mut vector = vec![0.0; self.0.len()];
            vector[free] = 1.0;
            self.complete(&mut vector);
            nonzero(&vector)
        };
        (0..self.0.len()).filter(|&column| self.0[column].is_none()).map(unit).collect()
    }
}

/// `row` with its first column replaced by `formula`.
fn substitute(row: &[(usize, f64)], formula: &[(usize, f64)]) -> Direction {
    let mut terms = row[1..].to_vec();
    terms.extend(formula.iter().map(|&(j, value)| (j, row[0].1 * value)));
    terms.sort_by_key(|term| term.0);
    let merge = |same: &[(usize, f64)]| {
        let sum: f64 = same.iter().map(|term| term.1).sum();
        (sum.abs() > CANCELLED).then_some((same[0].0, sum))
    };
    terms.chunk_by(|a, b| a.0 == b.0).filter_map(merge).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cycle_of_differences_leaves_its_constant_free() {
        let rows = [(0, 1), (1, 2), (0, 2)].map(|(i, j)| vec![(i, 0.3), (j, -0.3)]);
        let echelon = Echelon::new(&Exec::serial(), rows.into_iter(), 4).unwrap();
        assert_eq!(echelon.basis(), [vec![(0, 1.0), (1, 1.0), (2, 1.0)], vec![(3, 1.0)]]);
    }
}
