//! The log of a Gaussian kernel sum on a line, as a piecewise polynomial.
//!
//! Naive Bayes asks each class for its density at the other classes' values, often far in its
//! tail, where the engine has to walk its tree. This table answers in a time that does not depend
//! on the number of points.
//!
//! A piece interpolates at Chebyshev nodes, and is halved until it matches the sums between them.
//! That test is safe because the log sum plus x²/2 is convex, so no bump can hide between nodes.

use std::f64::consts::PI;

use crate::kernel::sum::KernelSum;
use crate::{Exec, Result};

const NODES: usize = 8;
/// The table reaches this many bandwidths past the data.
const MARGIN: f64 = 16_384.0;
/// It stops this many bandwidths from the centre, where x itself becomes too coarse.
const FARTHEST: f64 = 1e6;
/// A piece that does not fit is left to the engine if it is this narrow, in bandwidths...
const LEAST_WIDTH: f64 = 1.0 / 256.0;
/// ... or if so few points matter to it, those within `NEAR` bandwidths of the nearest.
const FEW_POINTS: usize = 32;
const NEAR: f64 = 8.0;
/// Halving stops here whatever the data; ordinary ones need about a hundred pieces.
const MAX_PIECES: usize = 1 << 14;

#[derive(Debug)]
struct Piece {
    centre: f64,
    inverse_radius: f64,
    /// The coefficients of Newton's form.
    terms: [f64; NODES],
}

#[derive(Debug)]
pub(super) struct Curve {
    nodes: [f64; NODES],
    /// The ends between the pieces. The first and last piece are unbounded, and absent.
    ends: Vec<f64>,
    pieces: Vec<Option<Piece>>,
}

impl Curve {
    /// A table within `tolerance` of `sum`, whose bandwidth is 1 and whose own error is well below that.
    pub fn new(sum: &KernelSum, tolerance: f64, exec: &Exec) -> Result<Self> {
        let points = sum.sources().tree().column(0);
        let [first, last] = [points[0] - MARGIN, points[points.len() - 1] + MARGIN]
            .map(|end| end.clamp(-FARTHEST, FARTHEST));
        let nodes = std::array::from_fn(|index| place(2 * index));
        let mut curve = Self { nodes, ends: vec![first], pieces: vec![None] };
        let mut waiting = vec![(first, last)];
        while let Some((low, high)) = waiting.pop() {
            exec.check()?;
            let (piece, middle) = (curve.fit(sum, low, high, tolerance), low.midpoint(high));
            let divisible = high - low > LEAST_WIDTH && curve.pieces.len() < MAX_PIECES;
            if piece.is_none() && divisible && points_near(points, low, high) > FEW_POINTS {
                waiting.extend([(middle, high), (low, middle)]);
            } else {
                curve.pieces.push(piece);
                curve.ends.push(high);
            }
        }
        curve.pieces.push(None);
        Ok(curve)
    }

    /// The log sum at `x`, if the table covers it.
    #[inline]
    pub fn at(&self, x: f64) -> Option<f64> {
        let piece = self.pieces[self.ends.partition_point(|&end| end <= x)].as_ref()?;
        Some(self.value(piece, x))
    }

    #[inline]
    fn value(&self, piece: &Piece, x: f64) -> f64 {
        let s = (x - piece.centre) * piece.inverse_radius;
        piece
            .terms
            .iter()
            .zip(&self.nodes)
            .rev()
            .fold(0.0, |total, (term, node)| total * (s - node) + term)
    }

    fn fit(&self, sum: &KernelSum, low: f64, high: f64, tolerance: f64) -> Option<Piece> {
        let (centre, radius) = (low.midpoint(high), 0.5 * (high - low));
        // The nodes, with a test point between each pair.
        let xs: [f64; 2 * NODES - 1] = std::array::from_fn(|index| centre + radius * place(index));
        let mut logs = [0.0; 2 * NODES - 1];
        sum.block(&[&xs], &mut logs);
        let mut terms: [f64; NODES] = std::array::from_fn(|index| logs[2 * index]);
        for order in 1..NODES {
            for k in (order..NODES).rev() {
                terms[k] = (terms[k] - terms[k - 1]) / (self.nodes[k] - self.nodes[k - order]);
            }
        }
        let piece = Piece { centre, inverse_radius: radius.recip(), terms };
        // Far out, the rounding of the log itself, or of x times the slope, is the greater error.
        let least = logs.iter().fold(f64::MAX, |least, log| least.min(log.abs()));
        let rounding =
            f64::EPSILON * (256.0 * least + 4.0 * (centre.abs() + radius) * least.sqrt());
        let fits =
            |(&x, log): (&f64, f64)| (self.value(&piece, x) - log).abs() <= tolerance + rounding;
        xs.iter().zip(logs).all(fits).then_some(piece)
    }
}

/// A Chebyshev point from −1 to 1; the even ones are the nodes.
fn place(index: usize) -> f64 {
    -(PI * index as f64 / (2 * NODES - 2) as f64).cos()
}

/// How many of the sorted `points` can matter to a sum between `low` and `high`.
fn points_near(points: &[f64], low: f64, high: f64) -> usize {
    let below = |x: f64| points.partition_point(|&point| point < x);
    let (before, after) =
        (points[below(low).saturating_sub(1)], points[below(high).min(points.len() - 1)]);
    below(after + NEAR).saturating_sub(below(before - NEAR))
}
