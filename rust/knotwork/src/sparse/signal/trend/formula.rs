//! A trend as an expression, for export: a binary search for the piece, then Horner's rule.

use std::ops::Range;

use super::Trend;
use super::curve::Curve;
use crate::expr::{Cond, Expr, Formula, Input};

impl Trend {
    pub(crate) fn to_formula(&self) -> Formula {
        let input = Input::new(&self.schema, 0);
        let value = pieces(&self.curve, 0..self.curve.starts.len(), &input.raw());
        Formula::of(Expr::branch(input.is_gap(), Expr::GAP, value))
    }
}

fn pieces(curve: &Curve, range: Range<usize>, x: &Expr) -> Expr {
    let middle = range.start.midpoint(range.end);
    let start = curve.starts[middle];
    if range.len() > 1 {
        return Expr::fork([
            (Cond::AtMost(x.clone(), start), pieces(curve, range.start..middle, x)),
            (Cond::Above(x.clone(), start), pieces(curve, middle..range.end, x)),
        ]);
    }
    let distance = (x.clone() - start) / curve.unit;
    let own = &curve.coefficients[middle * (curve.degree + 1)..][..=curve.degree];
    let step = |value: Expr, &low: &f64| value * distance.clone() + low;
    own[..curve.degree].iter().rfold(own[curve.degree].into(), step)
}
