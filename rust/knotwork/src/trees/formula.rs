//! Trees and rules as expressions, for export.

use super::{Bounds, Clamp, Condition, Linear, Test, Tree, cart, cubist, m5};
use crate::expr::{Cond, Expr, Formula, Input};
use crate::{Error, Predictor, Result, Schema};

impl cubist::Model {
    pub(crate) fn to_formula(&self) -> Result<Formula> {
        if self.neighbors() > 0 {
            return Err(Error::Unsupported(format!(
                "the neighbour correction (neighbors={}) searches the training rows, so it cannot \
                 be exported; fit the model without neighbors",
                self.neighbors()
            )));
        }
        let schema = self.schema();
        let proposal = |rule: &cubist::Rule| {
            let covers = Cond::all(rule.conditions.iter().map(|own| condition(own, schema)));
            (covers, clamped(linear(&rule.model, schema), rule.clamp))
        };
        let member = |rules: &Vec<cubist::Rule>| match &rules[..] {
            [only] if only.conditions.is_empty() => proposal(only).1,
            _ => Expr::Mean(rules.iter().map(proposal).collect(), self.mean()),
        };
        let mean = Expr::sum(self.members().iter().map(member)) / self.members().len() as f64;
        Ok(Formula::of(bounded(mean, self.bounds())))
    }
}

impl m5::Model {
    pub(crate) fn to_formula(&self) -> Formula {
        let schema = self.schema();
        let value = walk(self.tree(), schema, &|node| linear(self.leaf(node), schema));
        Formula::of(bounded(clamped(value, self.clamp()), self.bounds()))
    }
}

impl cart::Model {
    pub(crate) fn to_formula(&self) -> Formula {
        let by_leaf = |leaf: &dyn Fn(&[f64]) -> Expr| {
            walk(self.tree(), self.schema(), &|node| leaf(self.value(node)))
        };
        Formula {
            outputs: (0..self.outputs()).map(|at| by_leaf(&|value| value[at].into())).collect(),
            class: self.classes().map(|_| by_leaf(&Expr::likeliest)),
        }
    }
}

/// Builds from the leaves up, because a tree can be too deep for recursion.
fn walk(tree: &Tree, schema: &Schema, leaf: &dyn Fn(usize) -> Expr) -> Expr {
    let mut subtrees = Vec::new();
    for (index, node) in tree.nodes().iter().enumerate().rev() {
        let subtree = match &node.split {
            None => leaf(index),
            Some(split) => {
                let sides = [&split.condition, &split.condition.negated()];
                let mut next = || subtrees.pop().unwrap_or(Expr::GAP);
                Expr::fork(sides.map(|side| (condition(side, schema), next())))
            }
        };
        subtrees.push(subtree);
    }
    subtrees.pop().unwrap_or(Expr::GAP)
}

fn condition(condition: &Condition, schema: &Schema) -> Cond {
    let input = Input::new(schema, condition.column);
    if input.feature.levels().is_some() {
        return input.level_passes(&|code| condition.holds(code));
    }
    let gaps_pass = condition.holds(input.stand_in());
    // Where the typical value passes too, filling it in is shorter than a second test.
    let fill = gaps_pass && condition.holds(input.feature.typical());
    let x = if fill { input.filled() } else { input.raw() };
    let passes = match condition.test {
        Test::AtMost(threshold) => Cond::AtMost(x, threshold),
        Test::Above(threshold) => Cond::Above(x, threshold),
        Test::Always | Test::NotIn(_) if gaps_pass => Cond::ALWAYS,
        Test::Always | Test::NotIn(_) => input.is_present(),
        Test::Never | Test::In(_) => Cond::NEVER,
    };
    if gaps_pass && !fill { passes.or(input.is_gap()) } else { passes }
}

fn linear(model: &Linear, schema: &Schema) -> Expr {
    let terms = model.terms.iter();
    let terms = terms.map(|term| Expr::from(term.slope) * Input::new(schema, term.column).filled());
    Expr::sum([model.intercept.into()].into_iter().chain(terms))
}

fn clamped(value: Expr, clamp: Clamp) -> Expr {
    value.clamp(clamp.low, clamp.high)
}

fn bounded(value: Expr, Bounds(low, high): Bounds) -> Expr {
    value.clamp(low.unwrap_or(f64::NEG_INFINITY), high.unwrap_or(f64::INFINITY))
}
