//! Rounds each hinge with a cubic, for a continuous derivative (Friedman 1991, section 3.7).

use super::term::{Shape, Term};
use crate::Schema;

/// The side knots lie halfway to the neighbouring knots among terms in the same columns, or to the
/// ends of the data.
pub(super) fn rounded(terms: &[Term], schema: &Schema) -> Vec<Term> {
    let features: Vec<Vec<usize>> = terms.iter().map(Term::features).collect();
    let mut rounded = terms.to_vec();
    for (term, own) in rounded.iter_mut().zip(&features) {
        for factor in &mut term.factors {
            let Shape::Hinge { knot, above } = factor.shape else { continue };
            let [mut low, mut high] = schema.features()[factor.feature].range();
            let relatives = terms.iter().zip(&features).filter(|(_, other)| *other == own);
            for other in relatives
                .flat_map(|(term, _)| &term.factors)
                .filter(|f| f.feature == factor.feature)
            {
                match other.shape {
                    Shape::Hinge { knot: other, .. } if other < knot => low = low.max(other),
                    Shape::Hinge { knot: other, .. } if other > knot => high = high.min(other),
                    _ => {}
                }
            }
            let sides = [low.min(knot).midpoint(knot), high.max(knot).midpoint(knot)];
            if sides[0] < sides[1] {
                factor.shape = Shape::Cubic { knot, above, sides };
            }
        }
    }
    rounded
}
