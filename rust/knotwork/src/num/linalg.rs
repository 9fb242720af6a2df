//! Dense and sparse factorisations: thin wrappers of faer that can be cancelled.
//!
//! Nothing here is generic, so faer is compiled once. It runs on one thread, on panels that are cut
//! by the size of the matrix alone, which keeps results independent of the thread count.

use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use faer::diag::DiagMut;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::{evd, matmul, svd as faer_svd, triangular_inverse, triangular_solve};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::sparse::linalg::cholesky as sparse_llt;
use faer::sparse::{SparseColMatRef, SymbolicSparseColMat};
use faer::{Accum, Conj, MatMut, MatRef, Par, Side};

use crate::num::simd;
use crate::{Error, Exec, Result};

/// The columns that a Cholesky factorisation takes at a time, and the side of one task's product.
const PANEL: usize = 192;
/// A decomposition with fewer multiplications ends within about a fifth of a second.
const BRIEF: f64 = 3e8;
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// A dense matrix, stored by columns.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Matrix {
    /// The number of rows.
    pub rows: usize,
    /// The number of columns.
    pub cols: usize,
    /// The entries, one column after another.
    pub data: Vec<f64>,
}

impl std::ops::Index<(usize, usize)> for Matrix {
    type Output = f64;

    fn index(&self, (row, col): (usize, usize)) -> &f64 {
        &self.data[col * self.rows + row]
    }
}

impl std::ops::IndexMut<(usize, usize)> for Matrix {
    fn index_mut(&mut self, (row, col): (usize, usize)) -> &mut f64 {
        &mut self.data[col * self.rows + row]
    }
}

impl Matrix {
    /// A matrix of zeros.
    pub fn zeros(rows: usize, cols: usize) -> Self {
        Self { rows, cols, data: vec![0.0; rows * cols] }
    }

    /// One column.
    pub fn col(&self, col: usize) -> &[f64] {
        &self.data[col * self.rows..][..self.rows]
    }

    /// One column, to write.
    pub fn col_mut(&mut self, col: usize) -> &mut [f64] {
        &mut self.data[col * self.rows..][..self.rows]
    }

    /// `A v`.
    pub fn times(&self, vector: &[f64]) -> Vec<f64> {
        let mut out = vec![0.0; self.rows];
        for (col, &factor) in vector.iter().enumerate() {
            simd::axpy(factor, self.col(col), &mut out);
        }
        out
    }

    /// `Aᵀ v`.
    pub fn transposed_times(&self, vector: &[f64]) -> Vec<f64> {
        (0..self.cols).map(|col| simd::dot(self.col(col), vector)).collect()
    }

    /// `Aᵀ B`.
    #[cfg(test)]
    pub fn cross(&self, other: &Self) -> Self {
        let mut out = Self::zeros(self.cols, other.cols);
        let left = self.view().transpose();
        matmul::matmul(out.view_mut(), Accum::Replace, left, other.view(), 1.0, Par::Seq);
        out
    }

    /// Adds `Aᵀ A` over some rows to the lower triangle of `sum`.
    pub fn add_gram(&self, exec: &Exec, rows: Range<usize>, sum: &mut Self) -> Result<()> {
        let factor = self.view().subrows(rows.start, rows.len()).transpose();
        add_square(exec, factor, 1.0, sum.view_mut())
    }

    /// Adds `A Aᵀ` over some columns to the lower triangle of `sum`.
    pub fn add_outer_gram(&self, exec: &Exec, cols: Range<usize>, sum: &mut Self) -> Result<()> {
        add_square(exec, self.view().subcols(cols.start, cols.len()), 1.0, sum.view_mut())
    }

    /// The sum of matrices of one shape, in order.
    pub fn sum(parts: Vec<Self>) -> Self {
        let add = |mut total: Self, part: Self| {
            simd::axpy(1.0, &part.data, &mut total.data);
            total
        };
        parts.into_iter().reduce(add).unwrap_or_default()
    }

    /// The eigenvalues, rising, and eigenvectors of a symmetric matrix, from its lower triangle.
    pub fn eigen(self, exec: &Exec) -> Result<(Vec<f64>, Self)> {
        abandonable(exec, (self.rows as f64).powi(3), move || self.eigen_now())?
    }

    fn eigen_now(&self) -> Result<(Vec<f64>, Self)> {
        let size = self.rows;
        let (mut values, mut vectors) = (vec![0.0; size], Self::zeros(size, size));
        let wanted = evd::ComputeEigenvectors::Yes;
        let space =
            evd::self_adjoint_evd_scratch::<f64>(size, wanted, Par::Seq, Default::default());
        evd::self_adjoint_evd(
            self.view(),
            DiagMut::from_slice_mut(&mut values),
            Some(vectors.view_mut()),
            Par::Seq,
            MemStack::new(&mut MemBuffer::new(space)),
            Default::default(),
        )
        .map_err(|_| failed("an eigendecomposition"))?;
        Ok((values, vectors))
    }

    /// The singular triplets whose value exceeds `floor`, largest first.
    pub fn svd(self, exec: &Exec, floor: f64) -> Result<Svd> {
        let work = self.data.len() as f64 * self.rows.min(self.cols).max(30) as f64;
        abandonable(exec, work, move || self.svd_now(floor))?
    }

    fn svd_now(&self, floor: f64) -> Result<Svd> {
        let size = self.rows.min(self.cols);
        let mut left = Self::zeros(self.rows, size);
        let mut right = Self::zeros(self.cols, size);
        let mut values = vec![0.0; size];
        if size > 0 {
            let thin = faer_svd::ComputeSvdVectors::Thin;
            let (rows, cols) = (self.rows, self.cols);
            let space =
                faer_svd::svd_scratch::<f64>(rows, cols, thin, thin, Par::Seq, Default::default());
            faer_svd::svd(
                self.view(),
                DiagMut::from_slice_mut(&mut values),
                Some(left.view_mut()),
                Some(right.view_mut()),
                Par::Seq,
                MemStack::new(&mut MemBuffer::new(space)),
                Default::default(),
            )
            .map_err(|_| failed("a singular value decomposition"))?;
        }
        values.retain(|&value| value > floor);
        for side in [&mut left, &mut right] {
            side.cols = values.len();
            side.data.truncate(side.rows * side.cols);
        }
        Ok(Svd { left, values, right })
    }

    fn view(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.data, self.rows, self.cols)
    }

    fn view_mut(&mut self) -> MatMut<'_, f64> {
        MatMut::from_column_major_slice_mut(&mut self.data, self.rows, self.cols)
    }
}

/// Adds `sign · factor factorᵀ` to the lower triangle of `sum`, a panel of columns to a task.
fn add_square(exec: &Exec, factor: MatRef<f64>, sign: f64, mut sum: MatMut<f64>) -> Result<()> {
    let (lower, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
    let (size, depth) = factor.shape();
    let mut panels = Vec::new();
    for first in (0..size).step_by(PANEL) {
        let width = PANEL.min(size - first);
        let (top, _, below, rest) = sum.split_at_mut(width, width);
        panels.push((factor.subrows(first, size - first).split_at_row(width), top, below));
        sum = rest;
    }
    exec.each(panels, |((own, later), mut top, mut below)| {
        for start in (0..depth).step_by(4 * PANEL) {
            exec.check()?;
            let count = (4 * PANEL).min(depth - start);
            let (own, later) = (own.subcols(start, count), later.subcols(start, count));
            let (top, right) = (top.rb_mut(), own.transpose());
            triangular::matmul(top, lower, Accum::Add, own, full, right, full, sign, Par::Seq);
            matmul::matmul(below.rb_mut(), Accum::Add, later, right, sign, Par::Seq);
        }
        Ok(())
    })
    .map(drop)
}

/// Runs a decomposition of `work` multiplications that faer cannot interrupt. A long one gets a
/// thread of its own, which a cancelled caller leaves to finish alone.
fn abandonable<T: Send + 'static>(
    exec: &Exec,
    work: f64,
    task: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    if work < BRIEF {
        return Ok(task());
    }
    let (finish, finished) = mpsc::channel::<()>();
    let run = move || (task(), drop(finish)).0;
    let thread = std::thread::Builder::new()
        .spawn(run)
        .map_err(|error| Error::TooLarge(format!("a thread could not start: {error}")))?;
    while finished.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
        exec.check()?;
    }
    Ok(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
}

fn as_column(vector: &mut [f64]) -> MatMut<'_, f64> {
    let rows = vector.len();
    MatMut::from_column_major_slice_mut(vector, rows, 1)
}

fn failed(what: &str) -> Error {
    Error::Data(format!("{what} failed: the data are too large or too small in magnitude"))
}

/// `A = left · diag(values) · rightᵀ`.
#[derive(Clone, Debug, Default)]
pub struct Svd {
    /// Orthonormal columns that span the range.
    pub left: Matrix,
    /// The singular values, falling.
    pub values: Vec<f64>,
    /// Orthonormal columns that span the rows.
    pub right: Matrix,
}

/// The Cholesky factor `L` of a positive definite matrix `L Lᵀ`.
#[derive(Clone, Debug)]
pub struct Llt(Matrix);

impl Llt {
    /// Reads the lower triangle. `None` if the matrix is not positive definite.
    pub fn new(exec: &Exec, mut matrix: Matrix) -> Result<Option<Self>> {
        let most = matrix.rows.min(2 * PANEL);
        let space =
            llt::factor::cholesky_in_place_scratch::<f64>(most, Par::Seq, Default::default());
        let (mut space, mut left) = (MemBuffer::new(space), matrix.view_mut());
        while left.nrows() > 0 {
            let width = if left.nrows() <= most { left.nrows() } else { PANEL };
            let (mut top, _, mut below, mut rest) = left.split_at_mut(width, width);
            let (plain, stack) = (Default::default(), MemStack::new(&mut space));
            if llt::factor::cholesky_in_place(
                top.rb_mut(),
                plain,
                Par::Seq,
                stack,
                Default::default(),
            )
            .is_err()
            {
                return Ok(None);
            }
            let (mut panels, mut rows) = (Vec::new(), below.rb_mut());
            while let count @ 1.. = rows.nrows().min(PANEL) {
                let (panel, later) = rows.split_at_row_mut(count);
                panels.push(panel.transpose_mut());
                rows = later;
            }
            exec.each(panels, |panel| {
                triangular_solve::solve_lower_triangular_in_place(top.rb(), panel, Par::Seq);
                Ok(())
            })?;
            add_square(exec, below.rb(), -1.0, rest.rb_mut())?;
            left = rest;
        }
        Ok(Some(Self(matrix)))
    }

    /// `L`, in the lower triangle; the rest has no meaning.
    pub fn lower(&self) -> &Matrix {
        &self.0
    }

    /// `L⁻¹`.
    pub fn inverse_lower(&self) -> Matrix {
        let mut inverse = Matrix::zeros(self.0.rows, self.0.rows);
        triangular_inverse::invert_lower_triangular(inverse.view_mut(), self.0.view(), Par::Seq);
        inverse
    }

    /// Replaces `rhs` by `L⁻¹ rhs`.
    pub fn forward(&self, rhs: &mut [f64]) {
        triangular_solve::solve_lower_triangular_in_place(self.0.view(), as_column(rhs), Par::Seq);
    }

    /// Replaces `rhs` by `(L Lᵀ)⁻¹ rhs`.
    pub fn solve(&self, rhs: &mut [f64]) {
        self.forward(rhs);
        let upper = self.0.view().transpose();
        triangular_solve::solve_upper_triangular_in_place(upper, as_column(rhs), Par::Seq);
    }
}

/// Cholesky factors of sparse matrices that share one pattern, which is ordered and analysed once.
#[derive(Debug)]
pub struct SparseLlt {
    pattern: Arc<SymbolicSparseColMat<usize>>,
    symbolic: Arc<sparse_llt::SymbolicCholesky<usize>>,
    factor: Vec<f64>,
}

impl SparseLlt {
    /// The pattern is a lower triangle by columns, with sorted rows.
    pub fn new(starts: Vec<usize>, rows: Vec<usize>) -> Result<Self> {
        let size = starts.len() - 1;
        let pattern = SymbolicSparseColMat::new_checked(size, size, starts, None, rows);
        let ordering = sparse_llt::SymmetricOrdering::Amd;
        let symbolic = sparse_llt::factorize_symbolic_cholesky(
            pattern.as_ref(),
            Side::Lower,
            ordering,
            Default::default(),
        )
        .map_err(|_| failed("a sparse factorisation"))?;
        let factor = crate::num::memory::matrix(symbolic.len_val(), 1, "a sparse Cholesky factor")?;
        Ok(Self { pattern: pattern.into(), symbolic: symbolic.into(), factor })
    }

    /// Factors the matrix with these entries. False if it is not positive definite.
    pub fn factor(&mut self, exec: &Exec, values: Vec<f64>) -> Result<bool> {
        let (pattern, symbolic) = (self.pattern.clone(), self.symbolic.clone());
        let mut factor = std::mem::take(&mut self.factor);
        // As if all entries were in one dense triangle, which is the worst case.
        let work = 0.1 * (factor.len() as f64).powf(1.5);
        let definite;
        (definite, self.factor) = abandonable(exec, work, move || {
            let space = symbolic.factorize_numeric_llt_scratch::<f64>(Par::Seq, Default::default());
            let definite = symbolic
                .factorize_numeric_llt(
                    &mut factor,
                    SparseColMatRef::new((*pattern).as_ref(), &values),
                    Side::Lower,
                    Default::default(),
                    Par::Seq,
                    MemStack::new(&mut MemBuffer::new(space)),
                    Default::default(),
                )
                .is_ok();
            (definite, factor)
        })?;
        Ok(definite)
    }

    /// Replaces `rhs` by the solution for the matrix last factored.
    pub fn solve(&self, rhs: &mut [f64]) {
        let mut space = MemBuffer::new(self.symbolic.solve_in_place_scratch::<f64>(1, Par::Seq));
        sparse_llt::LltRef::new(&self.symbolic, &self.factor).solve_in_place_with_conj(
            Conj::No,
            as_column(rhs),
            Par::Seq,
            MemStack::new(&mut space),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn matrices() -> impl Strategy<Value = Matrix> {
        (1..7usize, 1..7usize).prop_flat_map(|(rows, cols)| {
            prop::collection::vec(-1.0..1.0, rows * cols).prop_map(move |data| Matrix {
                rows,
                cols,
                data,
            })
        })
    }

    fn close(left: &[f64], right: &[f64]) -> bool {
        left.iter().zip(right).all(|(a, b)| (a - b).abs() < 1e-10)
    }

    proptest! {
        #[test]
        fn decompositions_reproduce_the_matrix(a in matrices()) {
            let exec = &Exec::serial();
            let svd = a.clone().svd(exec, 1e-13).unwrap();
            for (k, value) in svd.values.iter().enumerate() {
                let scaled: Vec<f64> = svd.left.col(k).iter().map(|u| u * value).collect();
                prop_assert!(close(&a.times(svd.right.col(k)), &scaled));
            }
            let mut outer = Matrix::zeros(a.rows, a.rows);
            a.add_outer_gram(exec, 0..a.cols, &mut outer).unwrap();
            let (values, vectors) = outer.eigen(exec).unwrap();
            for (k, value) in values.iter().enumerate() {
                let scaled: Vec<f64> = vectors.col(k).iter().map(|v| v * value).collect();
                prop_assert!(close(&a.times(&a.transposed_times(vectors.col(k))), &scaled));
            }
        }

        #[test]
        fn dense_and_sparse_factors_solve(a in matrices()) {
            let (size, exec) = (a.cols, &Exec::serial());
            let (mut full, mut lower) = (a.cross(&a), Matrix::zeros(size, size));
            a.add_gram(exec, 0..a.rows, &mut lower).unwrap();
            for j in 0..size {
                full[(j, j)] += 1.0;
                lower[(j, j)] += 1.0;
            }
            let truth: Vec<f64> = (0..size).map(|j| j as f64 - 2.0).collect();
            let starts = (0..=size).map(|j| (0..j).map(|k| size - k).sum()).collect();
            let rows = (0..size).flat_map(|j| j..size).collect();
            let values: Vec<f64> = (0..size).flat_map(|j| lower.col(j)[j..].to_vec()).collect();
            let mut sparse = SparseLlt::new(starts, rows).unwrap();
            prop_assert!(sparse.factor(exec, values).unwrap());
            let (mut first, mut second) = (full.times(&truth), full.times(&truth));
            sparse.solve(&mut first);
            Llt::new(exec, lower).unwrap().unwrap().solve(&mut second);
            prop_assert!(close(&first, &truth) && close(&second, &truth));
        }
    }

    #[test]
    fn an_indefinite_matrix_has_no_factor() {
        let matrix = Matrix { rows: 2, cols: 2, data: vec![1.0, 2.0, 2.0, 1.0] };
        assert!(Llt::new(&Exec::serial(), matrix).unwrap().is_none());
    }

    /// The covariances of a random walk, whose factor is all ones.
    fn walk(size: usize) -> Matrix {
        let data = (0..size * size).map(|at| 1.0 + (at / size).min(at % size) as f64).collect();
        Matrix { rows: size, cols: size, data }
    }

    #[test]
    fn panels_join_into_one_factor() {
        let size = 3 * PANEL + 5;
        let llt = Llt::new(&Exec::default(), walk(size)).unwrap().unwrap();
        assert!((0..size).all(|j| llt.lower().col(j)[j..].iter().all(|&entry| entry == 1.0)));
    }

    #[test]
    fn long_decompositions_can_be_cancelled() {
        let exec = Exec::serial();
        exec.cancel();
        assert!(matches!(Llt::new(&exec, walk(3 * PANEL)), Err(Error::Cancelled)));
        let (release, released) = mpsc::channel::<()>();
        assert!(matches!(
            abandonable(&exec, BRIEF, move || released.recv()),
            Err(Error::Cancelled)
        ));
        drop(release);
        assert_eq!(abandonable(&Exec::serial(), BRIEF, || 7).unwrap(), 7);
    }
}
