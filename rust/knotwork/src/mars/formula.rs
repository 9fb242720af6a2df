//! A MARS model as an expression, for export.

use super::term::Cubic;
use super::{Factor, Link, Model, Shape};
use crate::expr::{Cond, Expr, Formula, Input};

/// Log-odds are held here, so that odds can be added and inverted without overflow. No probability
/// moves by more than 1e-304.
const LOG_ODDS: [f64; 2] = [-700.0, 700.0];
/// Up to these log-odds both probabilities round to a half, and the first class wins the tie.
const EVEN: f64 = f64::EPSILON / 4.0;

impl Model {
    pub(crate) fn to_formula(&self) -> Formula {
        let terms = self.terms.iter().map(|term| {
            Expr::product(term.factors.iter().map(|factor| self.factor_formula(factor))).shared()
        });
        let terms: Vec<Expr> = terms.collect();
        let offset = self.offset.map(|at| Input::new(&self.schema, at));
        let sum = |at: usize| {
            let coefficients = self.coefficients[at..].iter().step_by(self.sums());
            let parts = coefficients.zip(&terms).map(|(&by, term)| Expr::from(by) * term.clone());
            Expr::sum(parts.chain(offset.map(Input::coded))).shared()
        };
        let sums: Vec<Expr> = (0..self.sums()).map(sum).collect();
        let (outputs, class) = match self.link {
            Link::Identity => (sums, None),
            Link::Poisson | Link::Gamma => (sums.into_iter().map(Expr::exp).collect(), None),
            Link::Logistic => {
                let second = Cond::Above(sums[0].clone(), EVEN);
                let class = Expr::branch(second, Expr::Class(1), Expr::Class(0));
                (shares(&[0.0.into(), sums[0].clone()]), Some(class))
            }
            Link::Softmax => (shares(&sums), Some(Expr::Best(sums))),
        };
        let unknown = offset.filter(|input| input.stand_in().is_nan());
        let finish = |output: Expr| {
            let held = output.clamp(self.bounds[0], self.bounds[1]);
            Expr::branch(unknown.map_or(Cond::NEVER, Input::is_gap), Expr::GAP, held)
        };
        Formula { outputs: outputs.into_iter().map(finish).collect(), class }
    }

    fn factor_formula(&self, Factor { feature, shape }: &Factor) -> Expr {
        let input = Input::new(&self.schema, *feature);
        let gap = if input.stand_in().is_nan() { input.is_gap() } else { Cond::NEVER };
        let mut x = input.coded();
        if self.clip_inputs && self.offset != Some(*feature) {
            let [low, high] = input.feature.range();
            x = x.clamp(low, high);
        }
        let past = |knot: f64, above: bool| match above {
            true => x.clone() - knot,
            false => Expr::from(knot) - x.clone(),
        };
        let hinge = |knot, above| past(knot, above).clamp(0.0, f64::INFINITY);
        let value = match *shape {
            Shape::Levels { .. } => {
                return input.level_passes(&|code| shape.value(code) != 0.0).indicator();
            }
            Shape::Missing => return gap.indicator(),
            Shape::Hinge { knot, above } => hinge(knot, above),
            Shape::Cubic { knot, above, sides } => {
                let Cubic { start, width, square, cube, .. } = Cubic::new(knot, above, sides);
                let share = (hinge(start, above) / width).shared();
                let u = || share.clone();
                let rounded = Expr::product([width.into(), u(), u(), u() * cube + square]);
                Expr::branch(Cond::AtMost(u(), 1_f64.next_down()), rounded, past(knot, above))
            }
            Shape::Step { knot, above: true } => Cond::Above(x, knot).indicator(),
            Shape::Step { knot, above: false } => Cond::AtMost(x, knot).indicator(),
            Shape::Linear { origin } => x - origin,
        };
        Expr::branch(gap, 0.0.into(), value)
    }
}

/// The softmax, as one over the sum of every class's odds against this one. That form needs no
/// greatest score, which SQL would have to write out once for each class.
fn shares(scores: &[Expr]) -> Vec<Expr> {
    let share = |own: usize| {
        let odds = scores.iter().enumerate().map(|(other, score)| match other == own {
            true => 1.0.into(),
            false => (score.clone() - scores[own].clone()).exp_within(LOG_ODDS),
        });
        Expr::from(1.0) / Expr::sum(odds)
    };
    (0..scores.len()).map(share).collect()
}
