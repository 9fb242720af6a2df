//! Trend filtering of degree 1 to 3, by adding and dropping knots until the optimality conditions
//! hold.
//!
//! Each step offers a knot at the peak of every run in which the dual exceeds the penalty, and
//! refits. Knots double in number and then halve their distance to the right place, so a fit takes
//! a few dozen linear-time steps.

use super::curve::Curve;
use super::series::{Fit, Limits, Path, Series};
use super::spline::{Candidates, Piece};
use super::survey::{Survey, residuals};
use super::triangle::recentre;
use crate::{Exec, Result};

/// Knots this many candidates apart seldom interact; see [`Candidates::descend`].
const FIRST_REACH: usize = 2;

/// A fit that can be moved from one penalty to the next.
pub(super) struct ActiveSet<'a, const M: usize> {
    series: &'a Series,
    pieces: Vec<Piece<M>>,
}

impl<'a, const M: usize> ActiveSet<'a, M> {
    /// For a series of at least `M` points.
    pub fn new(series: &'a Series) -> Self {
        Self { series, pieces: vec![Piece::new(0, 0.0, [0.0; M])] }
    }

    /// (Db)ᵢ is this many times the jump of the highest coefficient.
    fn factorial() -> f64 {
        (1..M).product::<usize>() as f64
    }

    fn keep_knots(&mut self, mut pieces: Vec<Piece<M>>) {
        pieces.retain(|piece| piece.start == 0 || piece.sign != 0.0);
        self.pieces = pieces;
    }

    /// Refits on the present knots, after the penalty has changed.
    fn refit(&mut self, fusion: f64, exec: &Exec) -> Result<()> {
        let pieces = Candidates::new(self.series, &self.pieces, fusion, exec)?.descend(
            &self.pieces,
            FIRST_REACH,
            exec,
        )?;
        self.keep_knots(pieces);
        Ok(())
    }

    /// Refits with the offered knots. Returns whether that lowered the objective.
    fn improve(&mut self, offered: &[Piece<M>], fusion: f64, exec: &Exec) -> Result<bool> {
        let mut candidates = Candidates::new(self.series, offered, fusion, exec)?;
        let mut reach = FIRST_REACH;
        loop {
            let pieces = candidates.descend(offered, reach, exec)?;
            let moved =
                pieces.iter().zip(offered).any(|(new, old)| new.jump > 0.0 && old.jump == 0.0);
            if moved && candidates.change(offered, &pieces) < 0.0 {
                self.keep_knots(pieces);
                return Ok(true);
            }
            if reach >= offered.len() {
                return Ok(false);
            }
            reach *= 4;
        }
    }

    /// The present pieces, split at each peak by a knot that has no jump yet.
    fn offer(&self, peaks: &[(usize, f64)]) -> Vec<Piece<M>> {
        let (mut offered, mut peaks) = (Vec::new(), peaks.iter().peekable());
        for (at, piece) in self.pieces.iter().enumerate() {
            offered.push(*piece);
            let (points, centres) =
                (self.series.points_of(&self.pieces, at), self.series.centres(piece.start));
            while let Some(&(point, sign)) = peaks.next_if(|(point, _)| points.contains(point)) {
                offered.push(Piece::new(
                    point,
                    sign,
                    recentre(piece.theta, &centres, &self.series.centres(point)),
                ));
            }
        }
        offered
    }

    /// Each piece in powers of the distance from where it takes over. A knot's new term vanishes
    /// at the first `M` − 1 points of its piece, and the last of those is that place.
    fn curve(&self) -> Curve {
        let (mut starts, mut coefficients) = (Vec::new(), Vec::new());
        for piece in &self.pieces {
            let centres = self.series.centres::<M>(piece.start);
            let start = if piece.start == 0 { centres[0] } else { centres[M - 2] };
            starts.push(start);
            coefficients.extend(recentre(piece.theta, &centres, &[start; M]));
        }
        Curve { degree: M - 1, unit: 1.0, starts, coefficients }
    }
}

impl<const M: usize> Path for ActiveSet<'_, M> {
    fn largest_fusion(&mut self, exec: &Exec) -> Result<f64> {
        self.pieces.truncate(1);
        self.refit(0.0, exec)?;
        Ok(Survey::new(self.series, &self.pieces, f64::MAX, exec)?.largest_dual / Self::factorial())
    }

    fn fit(&mut self, fusion: f64, limits: Limits, exec: &Exec) -> Result<Fit> {
        let fusion = (fusion * Self::factorial()).min(f64::MAX);
        let exec = &exec.sized(10.0 * self.series.len() as f64);
        self.refit(fusion, exec)?;
        let mut steps = 0;
        loop {
            let survey = Survey::new(self.series, &self.pieces, fusion, exec)?;
            let [objective, gap] = survey.judge(&self.pieces, fusion);
            steps += 1;
            let done = gap <= limits.tol * objective || survey.peaks.is_empty();
            if done
                || steps >= limits.max_iter
                || !self.improve(&self.offer(&survey.peaks), fusion, exec)?
            {
                return Ok(Fit { curve: self.curve(), rss: survey.rss, objective, gap, steps });
            }
        }
    }

    fn drift(&self, curve: &Curve) -> f64 {
        let Series { x, y, weights, .. } = self.series;
        let residuals = residuals(self.series, &self.pieces);
        let square = |at: usize| weights[at] * (y[at] - residuals[at] - curve.at(x[at])).powi(2);
        0.5 * (0..y.len()).map(square).sum::<f64>()
    }
}
