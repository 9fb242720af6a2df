//! A model's prediction as one expression tree, and that tree as SQL or Python.
//!
//! A family builds a `Formula` from its `Input`s, with the operations of its own `predict` in the
//! same order, so that the exported code rounds as the model does. The constructors keep the tree
//! shallow, because every engine limits the depth of an expression.
//!
//! [`Model::to_sql`](crate::Model::to_sql) and [`Model::to_python`](crate::Model::to_python) are
//! the ways in.

mod dialect;
mod infix;
mod input;
mod python;
mod sql;
#[cfg(test)]
mod tests;
mod tree;

pub use dialect::Dialect;
pub(crate) use input::Input;
pub use sql::Sql;
pub(crate) use tree::{Cond, Expr};

use crate::{Gaps, Predictor};

/// How exported code writes a classifier's labels, which the model knows as text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Labels {
    /// As text.
    #[default]
    Text,
    /// As the whole numbers, or the booleans `False` and `True`, that they spell. If one of them
    /// spells neither, all stay text.
    Typed,
}

impl Labels {
    /// Whether `classes` are written without quotes.
    fn bare(self, classes: &[String]) -> bool {
        let boolean = |label: &String| label == "False" || label == "True";
        self == Self::Typed
            && (classes.iter().all(boolean) || classes.iter().all(|label| is_integer(label)))
    }
}

/// Whether `label` is a whole number as every language prints it.
fn is_integer(label: &str) -> bool {
    label.parse::<i128>().is_ok_and(|number| number.to_string() == label)
}

/// What a model computes for one row.
pub(crate) struct Formula {
    /// One for each of [`Predictor::outputs`].
    pub outputs: Vec<Expr>,
    /// A classifier's most probable class.
    pub class: Option<Expr>,
}

impl Formula {
    /// The formula of a regressor with one output.
    pub fn of(output: Expr) -> Self {
        Self { outputs: vec![output], class: None }
    }

    /// Adds what `model` gives for a row without any value.
    pub fn with_blank(self, model: &dyn Predictor) -> Self {
        let schema = model.schema();
        if schema.has_empty_rows() || schema.gaps() == Gaps::Refuse {
            return self;
        }
        let empty = Cond::all((0..schema.width()).map(|at| Input::new(schema, at).is_gap()));
        let mut blank = vec![0.0; self.outputs.len()];
        model.blank(&mut blank);
        let guard = |blank, rest| Expr::branch(empty.clone(), blank, rest);
        Self {
            class: self.class.map(|class| guard(Expr::likeliest(&blank), class)),
            outputs: (blank.into_iter().zip(self.outputs))
                .map(|(blank, output)| guard(blank.into(), output))
                .collect(),
        }
    }
}
