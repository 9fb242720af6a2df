//! A linear model as an expression, for export.

use super::{Fit, Model, Term};
use crate::Predictor;
use crate::expr::{Expr, Formula, Input};

impl Model {
    pub(crate) fn to_formula(&self) -> Formula {
        Formula { outputs: self.fits().iter().map(|fit| self.sum_of(fit)).collect(), class: None }
    }

    /// Leaves out the features without a coefficient, so that a table need not have them.
    fn sum_of(&self, fit: &Fit) -> Expr {
        let pairs: Vec<(&Term, f64)> =
            self.terms().iter().zip(fit.coefficients.iter().copied()).collect();
        let features = pairs.chunk_by(|a, b| a.0.feature == b.0.feature);
        let effects = features.filter(|own| own.iter().any(|pair| pair.1 != 0.0)).map(|own| {
            let input = Input::new(self.schema(), own[0].0.feature);
            match *own {
                [(Term { level: None, .. }, slope)] => Expr::from(slope) * input.coded(),
                _ => input.by_level(&|code| {
                    let found = own.binary_search_by_key(&Some(code as usize), |pair| pair.0.level);
                    found.map_or(0.0, |at| own[at].1)
                }),
            }
        });
        Expr::sum([fit.intercept.into()].into_iter().chain(effects))
    }
}
