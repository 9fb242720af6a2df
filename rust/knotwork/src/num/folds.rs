//! Folds for cross-validation, and the crate's one source of randomness.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use serde::Deserialize;

/// A generator whose stream is the same on every platform.
pub type Rng = rand::rngs::Xoshiro256PlusPlus;

/// The generator for `seed`.
pub fn rng(seed: u64) -> Rng {
    Rng::seed_from_u64(seed)
}

/// The rows to fit and the rows to test in one round of cross-validation.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Fold {
    /// The rows to fit.
    pub train: Vec<usize>,
    /// The rows to test.
    pub test: Vec<usize>,
}

/// Folds in which `row` is tested in fold `assign(row)`. There are at most `rows` of them.
pub fn by(rows: usize, count: usize, assign: impl Fn(usize) -> usize) -> Vec<Fold> {
    let fold = |index| {
        let (test, train) = (0..rows).partition(|&row| assign(row) == index);
        Fold { train, test }
    };
    (0..count.min(rows)).map(fold).collect()
}

/// Folds that test every `count`-th row.
pub fn interleaved(rows: usize, count: usize) -> Vec<Fold> {
    by(rows, count, |row| row % count)
}

/// Folds of nearly equal size, drawn at random.
pub fn shuffled(rows: usize, count: usize, seed: u64) -> Vec<Fold> {
    let mut order: Vec<usize> = (0..rows).collect();
    order.shuffle(&mut rng(seed));
    by(rows, count, |row| order[row] % count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_is_tested_once() {
        let mut tested: Vec<usize> =
            shuffled(11, 3, 7).into_iter().flat_map(|fold| fold.test).collect();
        tested.sort_unstable();
        assert_eq!(tested, (0..11).collect::<Vec<_>>());
        assert_eq!(interleaved(5, 2)[1], Fold { train: vec![0, 2, 4], test: vec![1, 3] });
    }
}
