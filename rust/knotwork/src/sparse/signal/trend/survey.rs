//! The dual of a trend filter, which certifies a fit and shows where it lacks knots.
//!
//! The dual at a possible knot is the residuals' moment against the function that the knot would
//! add: k + 1 running sums. The fit is optimal when it nowhere exceeds the penalty.

use std::ops::Range;

use super::real::Real;
use super::series::Series;
use super::spline::{Candidates, Piece};
use super::triangle::{basis, dot};
use crate::{Exec, Result};

/// The dual's least rounding error, in roundings of the sum of the sizes of its terms.
const ROUNDING: f64 = 4.0;
/// A dual must pass the penalty by this many times its measured error.
const MARGIN: f64 = 4.0;
/// A dual whose error is a greater share of the penalty is refined.
const PRECISE: f64 = 1e-8;

/// What a pass over the points shows.
#[derive(Default)]
pub(super) struct Survey {
    /// The point and the direction at the peak of each run in which the dual exceeds the penalty.
    pub peaks: Vec<(usize, f64)>,
    pub largest_dual: f64,
    pub rss: f64,
    /// By how much the dual misses the penalty at each piece's knot, where they should be equal.
    pub errors: Vec<f64>,
    /// Half the weighted squares by which refinement moved the residuals.
    refinement: f64,
}

impl Survey {
    /// Surveys a fit that is the best on its own knots.
    pub fn new<T: Real, const M: usize>(
        series: &Series,
        pieces: &[Piece<T, M>],
        fusion: f64,
        exec: &Exec,
    ) -> Result<Self> {
        let survey = Self::read(series, pieces, fusion, exec)?;
        if survey.errors.iter().all(|&error| error <= PRECISE * fusion) {
            return Ok(survey);
        }
        // A far point's residual is rounded like any other, but weighs on the dual with a power of
        // its distance. Fitting the residuals once more removes the part of the rounding that
        // matters.
        let residuals = Series { y: residuals(series, pieces), ..series.clone() };
        let mut correction = pieces.to_vec();
        Candidates::new(&residuals, pieces, fusion, exec)?.solve(&mut correction);
        let moved =
            residuals.y.iter().zip(self::residuals(&residuals, &correction)).zip(&series.weights);
        let refinement = 0.5
            * moved.map(|((before, after), weight)| weight * (before - after).powi(2)).sum::<f64>();
        Ok(Self {
            rss: survey.rss,
            refinement,
            ..Self::read(&residuals, &correction, fusion, exec)?
        })
    }

    /// The objective and its duality gap. The dual point is the residuals, shrunk until their dual
    /// is nowhere above the penalty.
    pub fn judge<T: Real, const M: usize>(&self, pieces: &[Piece<T, M>], fusion: f64) -> [f64; 2] {
        let penalty = fusion * pieces.iter().map(|piece| piece.jump.rounded()).sum::<f64>();
        let slack: f64 = pieces
            .iter()
            .zip(&self.errors)
            .map(|(piece, error)| piece.jump.rounded() * error)
            .sum();
        let shrink =
            if self.largest_dual > fusion { 1.0 - fusion / self.largest_dual } else { 0.0 };
        let distance = shrink * (0.5 * self.rss).sqrt() + self.refinement.sqrt();
        let objective = 0.5 * self.rss + penalty;
        [objective, objective.min(distance * distance + shrink * penalty + slack)]
    }

    fn read<T: Real, const M: usize>(
        series: &Series,
        pieces: &[Piece<T, M>],
        fusion: f64,
        exec: &Exec,
    ) -> Result<Self> {
        let parts = exec.ranges(pieces.len(), series.pieces_per_task(pieces.len()), |range| {
            let mut part = Self::default();
            range.for_each(|at| part.read_piece(series, pieces, at, fusion));
            part
        })?;
        Ok(parts.into_iter().fold(Self::default(), |mut whole, part| {
            whole.peaks.extend(part.peaks);
            whole.errors.extend(part.errors);
            whole.largest_dual = whole.largest_dual.max(part.largest_dual);
            whole.rss += part.rss;
            whole
        }))
    }

    /// Adds the peaks in one piece.
    fn read_piece<T: Real, const M: usize>(
        &mut self,
        series: &Series,
        pieces: &[Piece<T, M>],
        at: usize,
        fusion: f64,
    ) {
        let Range { start, end } = series.points_of(pieces, at);
        let last = series.centres::<M>(end - 1)[M - 1];
        let lever = |point: usize| basis::<f64, M>(&series.centres(point), last)[M - 1];
        // The dual at the start of the piece is known, so the sums' error there is too. Beyond a
        // wide space nearly all of it is one rounding at the far end, which a second pass can take
        // out.
        let mut sums = Sums::new(series, pieces, at, fusion, |_| 0.0);
        let error = sums.first_error / lever(start);
        let corrected = (error * lever(start)).abs() > PRECISE * fusion;
        if corrected {
            sums = Sums::new(series, pieces, at, fusion, |point| error * lever(point));
        }
        // A knot that rounding alone asks for can have a wild jump, which would spoil the others.
        let rounding = |point: usize| {
            let typical_span = 2.0 * (series.x[(point + end).div_ceil(2)] - series.x[point]);
            let left = if corrected {
                (series.x[point] - series.x[start]) / (last - series.x[start])
            } else {
                1.0
            };
            ROUNDING * T::EPSILON * (end - point) as f64 * typical_span.powi(M as i32 - 1)
                + MARGIN * left * (error * lever(point)).abs()
        };
        let real = sums
            .peaks
            .into_iter()
            .rev()
            .filter(|&(point, dual)| dual.abs() - fusion > rounding(point));
        self.peaks.extend(real.map(|(point, dual)| (point, dual.signum())));
        self.errors.push((error * lever(start)).abs());
        self.largest_dual = self.largest_dual.max(sums.largest_dual);
        self.rss += sums.rss;
    }
}

/// One pass backwards over a piece.
#[derive(Default)]
struct Sums {
    /// The point and the dual at each peak, last first.
    peaks: Vec<(usize, f64)>,
    largest_dual: f64,
    /// By how much the dual misses the penalty at the piece's own knot, before `bias` is taken off.
    first_error: f64,
    rss: f64,
}

impl Sums {
    /// The running sums start from the moments at the next knot. Sums over the whole series would
    /// gather errors of (points/piece length)ᵏ roundings.
    fn new<T: Real, const M: usize>(
        series: &Series,
        pieces: &[Piece<T, M>],
        at: usize,
        fusion: f64,
        bias: impl Fn(usize) -> f64,
    ) -> Self {
        let (theta, Range { start, end }) = (pieces[at].theta, series.points_of(pieces, at));
        let mut moments = pieces.get(at + 1).map_or([T::ZERO; M], |next| next.moments);
        let (centres, mut sums, mut peak) =
            (series.centres(start), Self::default(), None::<(usize, f64)>);
        for point in (start..end).rev() {
            let x = series.centres::<M>(point);
            let residual = T::from(series.y[point]) - dot(&basis(&centres, x[0]), &theta);
            for level in (1..M).rev() {
                moments[level] = moments[level] + T::between(x[0], x[level]) * moments[level - 1];
            }
            moments[0] = moments[0] + T::from(series.weights[point]) * residual;
            sums.rss += series.weights[point] * residual.rounded().powi(2);
            let dual = if point > start { moments[M - 1].rounded() - bias(point) } else { 0.0 };
            sums.largest_dual = sums.largest_dual.max(dual.abs());
            if let Some(ended) = peak.take_if(|(_, height)| dual * height.signum() <= fusion) {
                sums.peaks.push(ended);
            }
            if dual.abs() > peak.map_or(fusion, |(_, height)| height.abs()) {
                peak = Some((point, dual));
            }
        }
        Self { first_error: (moments[M - 1] - T::from(pieces[at].sign * fusion)).rounded(), ..sums }
    }
}

fn residuals<T: Real, const M: usize>(series: &Series, pieces: &[Piece<T, M>]) -> Vec<f64> {
    let mut residuals = series.y.clone();
    for (at, piece) in pieces.iter().enumerate() {
        let centres = series.centres(piece.start);
        for point in series.points_of(pieces, at) {
            let fit = dot(&basis(&centres, series.x[point]), &piece.theta);
            residuals[point] = (T::from(series.y[point]) - fit).rounded();
        }
    }
    residuals
}
