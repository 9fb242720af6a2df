//! The one local fit: weighted least squares of a polynomial around a point.
//!
//! With rows xᵢ, prior weights wᵢ, kernel heights Kᵢ and the monomials φ up to the degree, it solves
//! (Σ wᵢKᵢ φᵢφᵢᵀ) β = Σ wᵢKᵢ φᵢyᵢ and returns φ(point)ᵀβ, at a cost linear in the rows within reach.
//! (Cleveland and Devlin, 1988; Fan and Gijbels, 1996.)

mod batch;
mod heights;
mod lines;
mod moments;
mod radius;
mod roughness;
mod ties;
mod tiles;
mod window;

use std::sync::Arc;

use smallvec::SmallVec;

pub use lines::Lines;
pub use moments::RowSums;
pub use roughness::Roughness;
use ties::Counts;
pub use ties::Places;
use window::Window;

use crate::kdtree::{Distance, KdTree};
use crate::kernel::Kernel;
use crate::num::cholesky;

/// A term is dropped once the earlier ones explain all but this share of its sum of squares:
/// the normal equations would keep under six digits of it.
const DEPENDENT: f64 = 1e-10;
/// Where less than this share is left, the sums are taken again about the rows' own mean.
const ILL_CENTRED: f64 = 1e-3;
/// A row whose kernel height is below exp(−this) of the highest, 10⁻¹⁶, is left out.
pub const FULL_DECAY: f64 = 36.8;

/// One number for each axis.
pub type Point = SmallVec<[f64; 8]>;

/// The squared Euclidean distance, after multiplying each axis by its factor.
#[derive(Clone, Debug)]
pub struct Scaled(pub Vec<f64>);

impl Distance for Scaled {
    #[inline(always)]
    fn term(&self, axis: usize, query: f64, point: f64) -> f64 {
        let step = (point - query) * self.0[axis];
        step * step
    }
}

/// A radius that follows the data.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    /// The radius is the distance to this many-th nearest row.
    pub neighbours: usize,
    /// The squared radius is multiplied by this, which exceeds 1 only for a span that does.
    pub stretch: f64,
}

impl Span {
    /// The share `span` of `rows`, by the rules of R's `loess`.
    pub fn new(span: f64, rows: usize) -> Self {
        // Keeps a product such as 100 × 0.29 from rounding down to 28.
        const NUDGE: f64 = 1e-5;
        let neighbours = ((rows as f64 * span + NUDGE) as usize).clamp(1, rows);
        Self { neighbours, stretch: span.max(1.0) }
    }
}

/// Training rows and the rule that weighs them. Clones share the rows.
#[derive(Clone, Debug)]
pub struct Smoother {
    /// The predictors. Every other column is in its order.
    pub tree: Arc<KdTree>,
    /// The response.
    pub y: Arc<Lines>,
    /// Positive weights, inverse to the rows' variances.
    pub priors: Arc<Lines>,
    /// The weights of the fit: those, or those times robustness factors.
    pub weights: Arc<Lines>,
    /// Without a span, this measures in bandwidths.
    pub distance: Scaled,
    pub kernel: Kernel,
    pub span: Option<Span>,
    pub degree: usize,
    /// Rows whose kernel height is below exp(−this) of the highest are left out.
    pub decay: f64,
    /// The rows' distinct places, if they are few.
    pub places: Option<Arc<Places>>,
    /// If these rows are [`merged`](Self::merged) ones, how many each stands for.
    pub counts: Option<Arc<Counts>>,
}

/// The state of the latest fit, and memory that the next one reuses.
#[derive(Debug, Default)]
pub struct Work {
    window: Window,
    polynomial: Polynomial,
    /// Running sums for fits too large to keep them in registers.
    spill: Lines,
}

/// A solved local polynomial in u = (x − `centre`) · `unit`.
#[derive(Debug, Default)]
struct Polynomial {
    degree: usize,
    centre: Point,
    unit: Point,
    /// The point of the fit, as u.
    origin: Point,
    /// The Gram matrix and then its factor.
    matrix: Vec<f64>,
    coefficients: Vec<f64>,
    /// The monomials at the point of the fit.
    at_point: Vec<f64>,
    /// The Gram matrix's inverse times `at_point`. A row's share in the fit is wK · φᵀ`dual`.
    dual: Vec<f64>,
}

/// The number of monomials up to `degree` in `dims` variables.
#[inline(always)]
pub const fn terms(dims: usize, degree: usize) -> usize {
    match degree {
        0 => 1,
        1 => 1 + dims,
        _ => (dims + 1) * (dims + 2) / 2,
    }
}

impl Smoother {
    pub fn rows(&self) -> usize {
        self.tree.len()
    }

    /// The rows before any were merged.
    fn counted_rows(&self) -> usize {
        self.counts.as_ref().map_or(self.rows(), |counts| counts.total)
    }

    #[inline]
    pub fn dims(&self) -> usize {
        self.tree.dims()
    }

    /// The predictors of the row at `position`.
    #[inline]
    pub fn point(&self, position: usize) -> Point {
        (0..self.dims()).map(|axis| self.tree.column(axis)[position]).collect()
    }

    /// The range of the rows along `axis`, or a positive stand-in if they are all equal.
    #[inline]
    pub fn extent(&self, axis: usize) -> f64 {
        let (low, high) = (self.tree.low(KdTree::ROOT)[axis], self.tree.high(KdTree::ROOT)[axis]);
        if high > low { high - low } else { low.abs().max(1.0) }
    }

    /// The rough time of a fit to so many rows, in nanoseconds.
    pub fn cost(&self, rows: usize) -> f64 {
        let terms = terms(self.dims(), self.degree).min(rows.max(1)) as f64;
        let each = 0.4 + 0.05 * self.dims() as f64 + 0.02 * terms * terms;
        150.0 + terms * terms * (8.0 + 0.1 * terms) + rows as f64 * each
    }

    /// The number of rows in a typical fit.
    pub fn typical_neighbours(&self) -> usize {
        /// Probing so few rows would cost more than knowing saves.
        const FEW_ROWS: usize = 256;
        if let Some(span) = self.span {
            return span.neighbours;
        }
        if self.rows() <= FEW_ROWS {
            return self.rows();
        }
        let mut window = Window::default();
        let counts = self.typical_rows().map(|point| {
            window.open(self, &point, false);
            window.count
        });
        counts.iter().sum::<usize>() / counts.len()
    }

    /// The number of rows at the place of a typical one.
    pub fn typical_ties(&self) -> usize {
        let mut counts = self.typical_rows().map(|point| {
            let is_tied = |&row: &usize| {
                (0..point.len()).all(|axis| self.tree.column(axis)[row] == point[axis])
            };
            let mut count = 0;
            self.tree.visit_within(&point, 0.0, &self.distance, |run| {
                count += run.filter(is_tied).count()
            });
            count
        });
        counts.sort_unstable();
        counts[counts.len() / 2]
    }

    /// A few rows from all over the tree, which do not depend on the order of the input.
    fn typical_rows(&self) -> [Point; 5] {
        std::array::from_fn(|fifth| {
            let position = (2 * fifth + 1) * self.rows() / 10;
            if self.dims() == 1 {
                return self.point(position);
            }
            let mut node = KdTree::ROOT;
            while let Some([left, right]) = self.tree.children(node) {
                node = if self.tree.range(left).contains(&position) { left } else { right };
            }
            let first = self.tree.column(0);
            let lowest = self.tree.range(node).filter(|&row| first[row] == self.tree.low(node)[0]);
            lowest
                .map(|row| self.point(row))
                .reduce(|a, b| if b < a { b } else { a })
                .unwrap_or_else(|| self.point(position))
        })
    }

    /// The squared distance from `point` to the nearest row that is not at it.
    pub fn isolation(&self, point: &[f64], work: &mut Work) -> f64 {
        work.window.nearest_elsewhere(self, point)
    }

    /// The fit at `point`. [`Work`]'s methods then tell more about it.
    pub fn fit(&self, point: &[f64], work: &mut Work) -> f64 {
        work.window.open(self, point, false);
        self.solve(point, work)
    }

    /// The fit at `point` without the rows that lie there, but with the radius that they give.
    /// It is NaN if there are no others.
    pub fn fit_from_others(&self, point: &[f64], work: &mut Work) -> f64 {
        work.window.open(self, point, true);
        if work.window.count == 0 { f64::NAN } else { self.solve(point, work) }
    }

    fn solve(&self, point: &[f64], work: &mut Work) -> f64 {
        let dims = self.dims();
        let most = if work.window.flat { 0 } else { self.degree };
        let enough_rows = |&degree: &usize| terms(dims, degree) <= work.window.count;
        let degree = (0..=most).rev().find(enough_rows).unwrap_or(0);
        let size = terms(dims, degree);

        let polynomial = &mut work.polynomial;
        polynomial.degree = degree;
        polynomial.centre = point.into();
        polynomial.unit = (0..dims).map(|axis| 1.0 / self.extent(axis)).collect();
        polynomial.matrix.resize(size * size, 0.0);
        for vector in [&mut polynomial.coefficients, &mut polynomial.at_point, &mut polynomial.dual]
        {
            vector.resize(size, 0.0);
        }
        if self.factor(work) < ILL_CENTRED {
            work.polynomial.centre_on_rows(&self.tree);
            self.factor(work);
        }

        let Polynomial { centre, unit, origin, matrix, coefficients, at_point, dual, .. } =
            &mut work.polynomial;
        *origin = (0..dims).map(|axis| (point[axis] - centre[axis]) * unit[axis]).collect();
        at_point[0] = 1.0;
        if degree > 0 {
            at_point[1..=dims].copy_from_slice(origin);
        }
        for (term, (a, b)) in (1 + dims..size).zip(pairs(dims)) {
            at_point[term] = origin[a] * origin[b];
        }
        dual.copy_from_slice(at_point);
        cholesky::solve(matrix, size, coefficients);
        cholesky::solve(matrix, size, dual);
        inner(at_point, coefficients)
    }

    /// Sums and factors the normal equations, and returns the least share of a term's sum of
    /// squares that the earlier terms leave.
    fn factor(&self, work: &mut Work) -> f64 {
        if moments::fits_in_registers(self.dims(), work.polynomial.degree) {
            moments::normal_equations(self, work);
        } else {
            tiles::normal_equations(self, work);
        }
        let Polynomial { matrix, at_point, dual: squares, .. } = &mut work.polynomial;
        let size = squares.len();
        for term in 0..size {
            squares[term] = matrix[term * size + term];
            // `centre_on_rows` needs the first column, which the factor overwrites.
            at_point[term] = matrix[term * size];
        }
        cholesky::factor(matrix, size, DEPENDENT);
        let shares = (1..size).filter(|&term| squares[term] > 0.0);
        shares.map(|term| matrix[term * size + term].powi(2) / squares[term]).fold(1.0, f64::min)
    }

    /// After [`fit`](Self::fit), writes the gradients of the fitted surface and of the log leverage,
    /// and returns the surface's roughness.
    ///
    /// These count the movement of the weights as well as the polynomial's slope. A radius set by a
    /// span jitters from row to row, so its trend over the outermost rows is used.
    pub fn gradients(
        &self,
        work: &mut Work,
        of_fit: &mut [f64],
        of_leverage: &mut [f64],
    ) -> Roughness {
        let (drift, roughness) = moments::drift(self, work);
        let polynomial = &work.polynomial;
        polynomial.slopes(&polynomial.coefficients, of_fit);
        polynomial.slopes(&polynomial.dual, of_leverage);
        let leverage = inner(&polynomial.at_point, &polynomial.dual);
        for (axis, [fit, mass]) in drift.into_iter().enumerate() {
            of_fit[axis] += fit;
            of_leverage[axis] = (2.0 * of_leverage[axis] - mass) / leverage;
        }
        roughness
    }

    /// After [`fit`](Self::fit), sums over each row's share in it. `squares` has a number a row.
    pub fn row_sums(&self, work: &mut Work, squares: Option<&[f64]>) -> RowSums {
        moments::row_sums(self, work, squares.unwrap_or(&self.weights))
    }

    /// After [`fit`](Self::fit), each row's share in it. `shares` is as long as a padded column.
    pub fn shares(&self, work: &mut Work, shares: &mut [f64]) {
        self.row_sums(work, None);
        shares.fill(0.0);
        work.window.scatter_slopes(shares);
    }
}

impl Work {
    /// The log of the share that a row of weight 1 at the point would have in the latest fit.
    pub fn log_leverage(&self) -> f64 {
        inner(&self.polynomial.at_point, &self.polynomial.dual).ln() + self.window.peak_decay
    }

    /// The slopes of the latest polynomial at its point.
    pub fn local_slopes(&self, out: &mut [f64]) {
        self.polynomial.slopes(&self.polynomial.coefficients, out);
    }

    /// The radius of the latest fit, in the smoother's distance: 1 unless there is a span.
    pub fn radius(&self) -> f64 {
        self.window.squared_radius.sqrt()
    }

    /// The number of rows in the latest fit.
    pub fn neighbours(&self) -> usize {
        self.window.count
    }
}

impl Polynomial {
    /// Moves the centre to the weighted mean of the rows, given the Gram matrix's first column.
    fn centre_on_rows(&mut self, tree: &KdTree) {
        let (low, high) = (tree.low(KdTree::ROOT), tree.high(KdTree::ROOT));
        for (axis, centre) in self.centre.iter_mut().enumerate() {
            let mean = *centre + self.at_point[1 + axis] / self.at_point[0] / self.unit[axis];
            *centre = mean.clamp(low[axis], high[axis]);
        }
    }

    /// The gradient, at the point of the fit, of the polynomial with `coefficients`.
    fn slopes(&self, coefficients: &[f64], out: &mut [f64]) {
        let dims = out.len();
        if self.degree == 0 {
            return out.fill(0.0);
        }
        out.copy_from_slice(&coefficients[1..=dims]);
        for (coefficient, (a, b)) in coefficients[1 + dims..].iter().zip(pairs(dims)) {
            out[a] += coefficient * self.origin[b];
            out[b] += coefficient * self.origin[a];
        }
        out.iter_mut().zip(&self.unit).for_each(|(slope, unit)| *slope *= unit);
    }
}

/// The axes of each quadratic term, in order.
fn pairs(dims: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..dims).flat_map(|a| (0..=a).map(move |b| (a, b)))
}

fn inner(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
