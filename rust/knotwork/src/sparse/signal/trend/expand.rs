//! Writes a fitted spline as a curve that double precision can evaluate, and that is tame where
//! there are no data.

use super::curve::Curve;
use super::real::Real;
use super::series::Series;
use super::spline::Piece;
use super::triangle::{basis, dot, recentre};

/// A polynomial is expanded afresh where its terms reach this many times the range of y, since
/// they then cancel.
const LARGEST_TERMS: f64 = 1e4;

/// Each piece in powers of the distance from where it takes over. A knot's new term vanishes at the
/// first `M` − 1 points of its piece, and the last of those is that place.
///
/// Across an empty stretch a spline carries on the curvature of a few points on one side. Where it
/// swings far from the data, a straight line takes its place. The fit at the points is the same.
pub(super) fn curve<T: Real, const M: usize>(series: &Series, pieces: &[Piece<T, M>]) -> Curve {
    let (x, [low, high]) = (&series.x, series.range);
    let place = |piece: &Piece<T, M>| if piece.start == 0 { 0 } else { piece.start + M - 2 };
    let mut curve =
        Curve { degree: M - 1, unit: 1.0, starts: vec![], coefficients: vec![], knots: None };
    let mut push = |start: f64, terms: [f64; M]| {
        curve.starts.push(start);
        curve.coefficients.extend(terms);
    };
    for (at, piece) in pieces.iter().enumerate() {
        let (centres, next) = (series.centres::<M>(piece.start), pieces.get(at + 1));
        let value = |x: f64| dot(&basis(&centres, x), &piece.theta).rounded();
        let swings = |&&shore: &&usize| {
            let inside = [0.25, 0.75].map(|share| x[shore - 1] + share * (x[shore] - x[shore - 1]));
            let tame = 2.0 * low - high..=2.0 * high - low;
            pieces.len() > 1 && !inside.iter().all(|&x| tame.contains(&value(x)))
        };
        let (mut from, last) = (place(piece), next.map_or(series.len() - 1, place));
        let mut start = x[from];
        loop {
            let terms = recentre(piece.theta, &centres, &[start; M]).map(T::rounded);
            let keeps_digits = |x: &f64| {
                let size =
                    terms[1..].iter().rfold(0.0, |size, term| (size + term.abs()) * (x - start));
                size <= LARGEST_TERMS * (high - low)
            };
            let lost = from + 1 + x[from + 1..=last].partition_point(keeps_digits);
            let later = &series.shores[series.shores.partition_point(|&shore| shore <= from)..];
            let wild = later.iter().take_while(|&&shore| shore <= lost.min(last)).find(swings);
            if wild.is_none_or(|&shore| start < x[shore - 1]) {
                push(start, terms);
            }
            if let Some(&shore) = wild {
                let (near, far, mut line) = (x[shore - 1], x[shore], [0.0; M]);
                (line[0], line[1]) = (value(near), (value(far) - value(near)) / (far - near));
                push(near, line);
                (from, start) = (shore, far);
            } else if lost <= last {
                // A start belongs to the piece before it. Next to zero it would underflow.
                (from, start) = (lost, (x[lost] - f64::EPSILON.powi(2)).next_down());
            } else {
                break;
            }
            if start == x[last] && next.is_some() {
                break;
            }
        }
    }
    let knots: Vec<f64> = pieces[1..].iter().map(|piece| x[place(piece)]).collect();
    Curve { knots: (knots != curve.starts[1..]).then_some(knots), ..curve }
}
