//! Trend filtering of degree 1 to 3, by adding and dropping knots until the optimality conditions
//! hold.
//!
//! Each step offers a knot at the peak of every run in which the dual exceeds the penalty, and
//! refits. Knots double in number and then halve their distance to the right place, so a fit takes
//! a few dozen linear-time steps.
//!
//! A knot beside an empty stretch of x moves the far side by the stretch's width to the power k,
//! which costs as many digits. When rounding stops a fit short, it goes on in wider numbers.

use super::expand;
use super::real::Real;
use super::series::{Fit, Limits, Path, Series};
use super::spline::{Candidates, Piece};
use super::survey::Survey;
use super::triangle::recentre;
use crate::{Exec, Result};

/// Knots this many candidates apart seldom interact; see [`Candidates::descend`].
const FIRST_REACH: usize = 2;
/// A fit that can go no further has converged, whatever `tol` asks for, if its gap is this share of
/// its objective. Sums over many points seldom prove less.
const SETTLED: f64 = 1e-10;
/// The largest fusion is found to within this share.
const LARGEST_ERROR: f64 = 1e-8;

/// A fit that can be moved from one penalty to the next.
pub(super) struct ActiveSet<'a, T: Real, const M: usize> {
    series: &'a Series,
    pieces: Vec<Piece<T, M>>,
    /// What has taken over, once this precision has failed.
    wider: Option<Box<dyn Path + 'a>>,
}

impl<'a, T: Real, const M: usize> ActiveSet<'a, T, M> {
    /// For a series of at least `M` points.
    pub fn new(series: &'a Series) -> Self {
        Self { series, pieces: vec![Piece::new(0, 0.0, [T::ZERO; M])], wider: None }
    }

    /// (Db)ᵢ is this many times the jump of the highest coefficient.
    fn factorial() -> f64 {
        (1..M).product::<usize>() as f64
    }

    fn keep_knots(&mut self, mut pieces: Vec<Piece<T, M>>) {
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
    fn improve(&mut self, offered: &[Piece<T, M>], fusion: f64, exec: &Exec) -> Result<bool> {
        let mut candidates = Candidates::new(self.series, offered, fusion, exec)?;
        let mut reach = FIRST_REACH;
        loop {
            let pieces = candidates.descend(offered, reach, exec)?;
            let moved = pieces
                .iter()
                .zip(offered)
                .any(|(new, old)| new.jump.rounded() > 0.0 && old.jump.rounded() == 0.0);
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
    fn offer(&self, peaks: &[(usize, f64)]) -> Vec<Piece<T, M>> {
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

    /// Hands the knots over to the next precision. Returns whether there is one.
    fn widen(&mut self) -> bool {
        let copy = |piece: &Piece<T, M>| Piece {
            jump: piece.jump.rounded().into(),
            ..Piece::new(piece.start, piece.sign, [T::Wider::ZERO; M])
        };
        if T::Wider::EPSILON < T::EPSILON {
            let pieces = self.pieces.iter().map(copy).collect();
            self.wider = Some(Box::new(ActiveSet { pieces, ..ActiveSet::new(self.series) }));
        }
        self.wider.is_some()
    }
}

impl<T: Real, const M: usize> Path for ActiveSet<'_, T, M> {
    fn largest_fusion(&mut self, exec: &Exec) -> Result<f64> {
        if let Some(wider) = &mut self.wider {
            return wider.largest_fusion(exec);
        }
        self.pieces.truncate(1);
        self.refit(0.0, exec)?;
        let survey = Survey::new(self.series, &self.pieces, f64::MAX, exec)?;
        let precise = survey.errors[0] <= LARGEST_ERROR * survey.largest_dual;
        if precise || survey.rss <= self.series.rounding || !self.widen() {
            return Ok(survey.largest_dual / Self::factorial());
        }
        self.largest_fusion(exec)
    }

    fn fit(&mut self, given: f64, limits: Limits, exec: &Exec) -> Result<Fit> {
        if let Some(wider) = &mut self.wider {
            return wider.fit(given, limits, exec);
        }
        let fusion = (given * Self::factorial()).min(f64::MAX);
        let exec = &exec.sized(10.0 * self.series.len() as f64);
        self.refit(fusion, exec)?;
        let mut steps = 0;
        loop {
            let survey = Survey::new(self.series, &self.pieces, fusion, exec)?;
            let [objective, gap] = survey.judge(&self.pieces, fusion);
            steps += 1;
            let mut converged = gap <= limits.tol * objective;
            if !converged && steps < limits.max_iter {
                let peaks = &survey.peaks;
                if !peaks.is_empty() && self.improve(&self.offer(peaks), fusion, exec)? {
                    continue;
                }
                converged = gap <= SETTLED * objective + self.series.rounding;
                if !converged && self.widen() {
                    let rest = Limits { max_iter: limits.max_iter - steps, ..limits };
                    let fit = self.fit(given, rest, exec)?;
                    return Ok(Fit { steps: steps + fit.steps, ..fit });
                }
            }
            let curve = expand::curve(self.series, &self.pieces);
            return Ok(Fit { curve, rss: survey.rss, objective, gap, steps, converged });
        }
    }
}
