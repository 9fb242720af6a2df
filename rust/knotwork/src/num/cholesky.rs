//! Small least-squares systems, by a Cholesky factorisation that leaves out dependent columns.
//!
//! It works in the caller's memory, for loops that solve millions of systems.

/// Factors the symmetric `size` by `size` matrix whose lower triangle is in the row-major `matrix`,
/// in place, and returns its rank.
///
/// A column is left out, with a zero on the diagonal, if the earlier ones explain all but
/// `tolerance` of its sum of squares.
#[inline]
pub fn factor(matrix: &mut [f64], size: usize, tolerance: f64) -> usize {
    let mut rank = 0;
    for i in 0..size {
        let (done, rest) = matrix.split_at_mut(i * size);
        let row = &mut rest[..=i];
        forward(done, size, &mut row[..i]);
        let left = row[i] - dot(&row[..i], &row[..i]);
        if left > tolerance * row[i] && left > 0.0 {
            row[i] = left.sqrt();
            rank += 1;
        } else {
            row.fill(0.0);
        }
    }
    rank
}

/// Solves `L z = rhs` in place, for the leading `rhs.len()` columns of a factor with rows of `size`.
#[inline]
pub fn forward(factor: &[f64], size: usize, rhs: &mut [f64]) {
    for i in 0..rhs.len() {
        let row = &factor[i * size..][..=i];
        rhs[i] = if row[i] == 0.0 { 0.0 } else { (rhs[i] - dot(&row[..i], &rhs[..i])) / row[i] };
    }
}

/// Solves `Lᵀ x = rhs` in place, likewise.
#[inline]
pub fn backward(factor: &[f64], size: usize, rhs: &mut [f64]) {
    for i in (0..rhs.len()).rev() {
        let row = &factor[i * size..][..=i];
        let value = if row[i] == 0.0 { 0.0 } else { rhs[i] / row[i] };
        rhs[i] = value;
        rhs[..i].iter_mut().zip(row).for_each(|(rest, entry)| *rest -= entry * value);
    }
}

/// Solves the factored system in place. Columns that were left out get 0.
#[inline]
pub fn solve(factor: &[f64], size: usize, rhs: &mut [f64]) {
    forward(factor, size, rhs);
    backward(factor, size, rhs);
}

#[inline]
fn dot(a: &[f64], b: &[f64]) -> f64 {
    // Choosing an instruction set costs more than a short loop does.
    if a.len() < 16 { a.iter().zip(b).map(|(a, b)| a * b).sum() } else { super::simd::dot(a, b) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn residuals_are_orthogonal_to_every_column(
            mut columns in prop::collection::vec(prop::collection::vec(-1.0..1.0, 40), 2..20),
        ) {
            let y = columns.pop().unwrap();
            columns.insert(1, columns[0].iter().map(|v| 2.0 * v).collect());
            let size = columns.len();
            let mut gram: Vec<f64> = columns.iter().flat_map(|a| columns.iter().map(|b| dot(a, b))).collect();
            let mut slopes: Vec<f64> = columns.iter().map(|column| dot(column, &y)).collect();
            prop_assert_eq!(factor(&mut gram, size, 1e-10), size - 1);
            solve(&gram, size, &mut slopes);
            prop_assert_eq!(slopes[1], 0.0);
            let fit = |row: usize| columns.iter().zip(&slopes).map(|(c, b)| c[row] * b).sum::<f64>();
            let residuals: Vec<f64> = (0..40).map(|row| y[row] - fit(row)).collect();
            prop_assert!(columns.iter().all(|column| dot(column, &residuals).abs() < 1e-9));
        }
    }
}
