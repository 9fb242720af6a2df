//! The best discrete spline whose knots lie among given candidates and jump in given directions.
//!
//! A piece that starts at point a is a polynomial in the Newton basis on xₐ, xₐ₊₁, …. There a knot
//! changes the highest coefficient alone, by (Db)ₐ₋₁/k!, so neither D nor its condition number
//! appears. With the directions fixed the penalty is linear, and one pass backwards and one
//! forwards over the stretches between candidates solve the problem, whatever their lengths.

use super::real::Real;
use super::series::Series;
use super::triangle::{Triangle, basis, pull_back, recentre};
use crate::{Exec, Result};

/// A jump of so few roundings of the coefficient that it changes is none.
const TIE: f64 = 1024.0;

/// A polynomial piece of degree `M` − 1. All but the first start at a knot.
#[derive(Clone, Copy, Debug)]
pub(super) struct Piece<T, const M: usize> {
    pub start: usize,
    /// The direction in which the highest coefficient may jump here, or 0 for no knot.
    pub sign: f64,
    /// The size of that jump.
    pub jump: T,
    pub theta: [T; M],
    /// Σ wᵢrᵢφ(xᵢ) over all points from `start` on, for the residuals r and this piece's basis φ.
    pub moments: [T; M],
}

impl<T: Real, const M: usize> Piece<T, M> {
    pub fn new(start: usize, sign: f64, theta: [T; M]) -> Self {
        Self { start, sign, jump: T::ZERO, theta, moments: [T::ZERO; M] }
    }
}

/// The points from one candidate to the next.
#[derive(Clone, Copy)]
struct Stretch<T, const M: usize> {
    centres: [f64; M],
    loss: Triangle<T, M>,
    /// The least cost of this and all later stretches, as a function of the coefficients here.
    onward: Triangle<T, M>,
    linear: [T; M],
}

/// The problem on a fixed list of candidates.
pub(super) struct Candidates<T, const M: usize> {
    stretches: Vec<Stretch<T, M>>,
    fusion: f64,
}

impl<T: Real, const M: usize> Candidates<T, M> {
    /// Reads the points of each piece once.
    pub fn new(series: &Series, pieces: &[Piece<T, M>], fusion: f64, exec: &Exec) -> Result<Self> {
        let blank = Stretch {
            centres: [0.0; M],
            loss: Triangle::EMPTY,
            onward: Triangle::EMPTY,
            linear: [T::ZERO; M],
        };
        let mut stretches = vec![blank; pieces.len()];
        exec.chunks(&mut stretches, series.pieces_per_task(pieces.len()), |first, stretches| {
            for (at, stretch) in (first..).zip(stretches) {
                let points = series.points_of(pieces, at);
                let (centres, mut loss) = (series.centres(points.start), Triangle::EMPTY);
                for point in points {
                    loss.insert(
                        basis(&centres, series.x[point]),
                        series.y[point].into(),
                        series.weights[point].into(),
                    );
                }
                (stretch.centres, stretch.loss) = (centres, loss);
            }
        })?;
        Ok(Self { stretches, fusion })
    }

    /// Moves from the fit `from` towards the best one, dropping the knots whose jumps would change
    /// direction, until none would.
    ///
    /// With unlimited `reach` this is the inner loop of Lawson and Hanson (1974), which never
    /// raises the objective but drops one knot for each solve. Knots more than `reach` candidates
    /// apart are treated as if they did not interact, and dropped together.
    pub fn descend(
        &mut self,
        from: &[Piece<T, M>],
        reach: usize,
        exec: &Exec,
    ) -> Result<Vec<Piece<T, M>>> {
        let mut pieces = from.to_vec();
        let mut jumps: Vec<f64> = from.iter().map(|piece| piece.jump.rounded()).collect();
        loop {
            exec.check()?;
            self.solve(&mut pieces);
            // The share of the way to the new fit at which a knot's jump vanishes.
            let vanishes = |piece: &Piece<T, M>, jump: f64| {
                let (new, top) = (piece.jump.rounded(), piece.theta[M - 1].rounded());
                let holds = piece.sign == 0.0 || new > TIE * T::EPSILON * top.abs();
                if holds { f64::INFINITY } else { (jump / (jump - new.min(0.0))).max(0.0) }
            };
            let soonest: Vec<f64> = (pieces.chunks(reach).zip(jumps.chunks(reach)))
                .map(|(pieces, jumps)| {
                    pieces
                        .iter()
                        .zip(jumps)
                        .map(|(p, &j)| vanishes(p, j))
                        .fold(f64::INFINITY, f64::min)
                })
                .collect();
            if soonest.iter().all(|share| share.is_infinite()) {
                return Ok(pieces);
            }
            for (block, (pieces, jumps)) in
                pieces.chunks_mut(reach).zip(jumps.chunks_mut(reach)).enumerate()
            {
                let share = soonest[block.saturating_sub(1)..soonest.len().min(block + 2)]
                    .iter()
                    .copied()
                    .fold(1.0, f64::min);
                for (piece, jump) in pieces.iter_mut().zip(jumps) {
                    if vanishes(piece, *jump) <= share {
                        piece.sign = 0.0;
                    }
                    *jump = (*jump + share * (piece.jump.rounded() - *jump)).max(0.0);
                }
            }
        }
    }

    /// The objective of `new` less that of `old`.
    pub fn change(&self, old: &[Piece<T, M>], new: &[Piece<T, M>]) -> f64 {
        let term = |(stretch, (old, new)): (&Stretch<T, M>, (&Piece<T, M>, &Piece<T, M>))| {
            stretch.loss.change(&old.theta, &new.theta)
                + T::from(self.fusion) * (new.jump - old.jump)
        };
        self.stretches.iter().zip(old.iter().zip(new)).map(term).fold(T::ZERO, T::add).rounded()
    }

    /// Minimises the loss plus fusion·Σ sign·(change of the highest coefficient) at the knots.
    pub fn solve(&mut self, pieces: &mut [Piece<T, M>]) {
        let top = M - 1;
        for at in (0..pieces.len()).rev() {
            let here = &self.stretches[at];
            let (mut onward, mut linear) = (here.loss, [T::ZERO; M]);
            if let Some(next) = self.stretches.get(at + 1) {
                let sign = pieces[at + 1].sign;
                linear = next.linear;
                if sign != 0.0 {
                    linear[top] = linear[top] + T::from(sign * self.fusion);
                    next.onward.pass_down(top, &mut linear);
                    linear[top] = T::from(-sign * self.fusion);
                }
                linear = pull_back(linear, &here.centres, &next.centres);
                for level in (0..M).rev().filter(|&level| level < top || sign == 0.0) {
                    let row = pull_back(next.onward.row(level), &here.centres, &next.centres);
                    onward.insert(row, next.onward.target[level], next.onward.weight[level]);
                }
            }
            (self.stretches[at].onward, self.stretches[at].linear) = (onward, linear);
        }
        let mut before = &self.stretches[0];
        let mut theta = before.onward.minimiser(before.linear);
        for (stretch, piece) in self.stretches.iter().zip(pieces) {
            if piece.start > 0 {
                theta = recentre(theta, &before.centres, &stretch.centres);
            }
            let arriving = theta[top];
            if piece.sign != 0.0 {
                theta[top] = stretch.onward.best(
                    top,
                    &theta,
                    stretch.linear[top] + T::from(piece.sign * self.fusion),
                );
            }
            piece.jump = T::from(piece.sign) * (theta[top] - arriving);
            piece.theta = theta;
            piece.moments = stretch.onward.descent(&theta, &stretch.linear);
            before = stretch;
        }
    }
}
