//! Distances that are built up one axis at a time.

/// A distance, or any increasing function of one, made of one term for each axis.
///
/// Mark the methods `#[inline(always)]`: leaf scans are then compiled to SIMD instructions.
pub trait Distance: Sync {
    /// What one axis adds. It is zero where the two are equal, and must not fall as `point` moves
    /// away from `query`. A capped difference qualifies, and so does a mismatch of category codes.
    fn term(&self, axis: usize, query: f64, point: f64) -> f64;

    /// Joins a term to the total of the axes before it.
    #[inline(always)]
    fn combine(total: f64, term: f64) -> f64 {
        total + term
    }

    /// Joins one axis's terms to the totals of a run of points. Override it to lift a choice that
    /// depends on the axis out of the loop.
    #[inline(always)]
    fn accumulate(&self, axis: usize, query: f64, points: &[f64], totals: &mut [f64]) {
        for (total, &point) in totals.iter_mut().zip(points) {
            *total = Self::combine(*total, self.term(axis, query, point));
        }
    }
}

/// The sum of squared differences.
#[derive(Clone, Copy, Debug)]
pub struct SquaredEuclidean;

impl Distance for SquaredEuclidean {
    #[inline(always)]
    fn term(&self, _axis: usize, query: f64, point: f64) -> f64 {
        (query - point) * (query - point)
    }
}

/// The sum of absolute differences.
#[derive(Clone, Copy, Debug)]
pub struct Manhattan;

impl Distance for Manhattan {
    #[inline(always)]
    fn term(&self, _axis: usize, query: f64, point: f64) -> f64 {
        (query - point).abs()
    }
}

/// The largest absolute difference.
#[derive(Clone, Copy, Debug)]
pub struct Chebyshev;

impl Distance for Chebyshev {
    #[inline(always)]
    fn term(&self, _axis: usize, query: f64, point: f64) -> f64 {
        (query - point).abs()
    }

    #[inline(always)]
    fn combine(total: f64, term: f64) -> f64 {
        if term > total { term } else { total }
    }
}
