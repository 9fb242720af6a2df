//! The predictions of a linear model, from coded blocks and from sparse matrices.

use super::{Fit, Model, Penalty, SparseMatrix, Term, describe};
use crate::num::simd::vectorize;
use crate::report::{Attribute, Report};
use crate::{Block, Error, Exec, Predictor, Result, Schema};

/// Rows of a sparse matrix in one task.
const TASK_ROWS: usize = 4096;

/// A feature that a fit uses, and its first term.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Use {
    Number { feature: usize, coefficient: f64 },
    Flag { feature: usize, level: f64, coefficient: f64 },
    Levels { feature: usize, first: usize },
}

impl Model {
    pub(super) fn uses_of(&self, fit: &Fit) -> Vec<Use> {
        let (mut uses, mut first) = (Vec::new(), 0);
        for terms in self.terms().chunk_by(|a, b| a.feature == b.feature) {
            let own = &fit.coefficients[first..][..terms.len()];
            if own.iter().any(|&coefficient| coefficient != 0.0) {
                uses.push(match *terms {
                    [Term { feature, level: None }] => Use::Number { feature, coefficient: own[0] },
                    [Term { feature, level: Some(level) }] => {
                        Use::Flag { feature, level: level as f64, coefficient: own[0] }
                    }
                    _ => Use::Levels { feature: terms[0].feature, first },
                });
            }
            first += terms.len();
        }
        uses
    }

    /// Scores the rows of a sparse matrix into `out`, row-major, reading only its stored entries.
    pub fn predict_sparse_into(
        &self,
        x: &SparseMatrix<'_>,
        out: &mut [f64],
        exec: &Exec,
    ) -> Result<()> {
        let ([rows, width], outputs) = (x.shape(), self.fits().len());
        if width != self.schema.width() {
            return Err(self.schema.wrong_width(width));
        }
        if self.terms().len() != width {
            self.schema.require_numbers("prediction from a sparse matrix")?;
        }
        if out.len() != rows * outputs {
            return Err(Error::Data(format!(
                "the output has room for {} values, but {rows} rows give {outputs} each",
                out.len()
            )));
        }
        exec.sized((x.stored() * outputs) as f64).chunks(
            out,
            TASK_ROWS * outputs,
            |start, out| {
                for (out, row) in out.chunks_mut(outputs).zip(start / outputs..) {
                    let (columns, values) =
                        if x.is_by_rows() { x.line(row) } else { (&[][..], &[][..]) };
                    for (out, fit) in out.iter_mut().zip(self.fits()) {
                        let add = |sum, (&column, value): (&u32, &f64)| {
                            sum + fit.coefficients[column as usize] * value
                        };
                        *out = columns.iter().zip(values).fold(fit.intercept, add);
                    }
                }
            },
        )?;
        for (output, fit) in self.fits().iter().enumerate().filter(|_| !x.is_by_rows()) {
            for (column, coefficient) in
                fit.coefficients.iter().enumerate().filter(|term| *term.1 != 0.0)
            {
                let (rows, values) = x.line(column);
                rows.iter().zip(values).for_each(|(&row, value)| {
                    out[row as usize * outputs + output] += coefficient * value
                });
            }
        }
        Ok(())
    }
}

impl Use {
    #[inline(always)]
    fn feature(self) -> usize {
        match self {
            Self::Number { feature, .. }
            | Self::Flag { feature, .. }
            | Self::Levels { feature, .. } => feature,
        }
    }

    #[inline(always)]
    fn effect(self, value: f64, fit: &Fit) -> f64 {
        match self {
            Self::Number { coefficient, .. } => coefficient * value,
            Self::Flag { level, coefficient, .. } => {
                if value == level {
                    coefficient
                } else {
                    0.0
                }
            }
            Self::Levels { first, .. } => fit.coefficients[first + value as usize],
        }
    }
}

impl Predictor for Model {
    fn name(&self) -> &'static str {
        let [plain, searched] = match self.penalty() {
            Penalty::ElasticNet { l1_ratio: 1.0, .. }
                if self.search().is_none_or(|s| s.paths() == 1) =>
            {
                ["Lasso", "LassoCV"]
            }
            Penalty::ElasticNet { .. } => ["ElasticNet", "ElasticNetCV"],
            Penalty::Group { .. } => ["GroupLasso", "GroupLassoCV"],
            Penalty::Fused { .. } => ["FusedLasso", "FusedLassoCV"],
            Penalty::Generalized { .. } => ["GeneralizedLasso"; 2],
        };
        if self.search().is_some() { searched } else { plain }
    }

    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn summary(&self) -> Report {
        describe::summary(self)
    }

    fn attribute(&self, name: &str) -> Option<Attribute> {
        describe::attribute(self, name)
    }

    fn warnings(&self) -> Vec<String> {
        describe::warnings(self)
    }

    fn cost(&self) -> f64 {
        1.0 + 0.2 * self.uses.iter().map(Vec::len).sum::<usize>() as f64
    }

    fn outputs(&self) -> usize {
        self.fits().len()
    }

    fn predict_block(&self, block: Block<'_>, out: &mut [f64]) {
        let sums = &mut [0.0; Block::MAX_ROWS][..block.rows()];
        for (output, (fit, uses)) in self.fits().iter().zip(&self.uses).enumerate() {
            sums.fill(fit.intercept);
            vectorize(
                #[inline(always)]
                || {
                    for &used in uses {
                        let pairs = sums.iter_mut().zip(block.column(used.feature()));
                        match used {
                            // Apart, so that the common case vectorises.
                            Use::Number { coefficient, .. } => {
                                pairs.for_each(|(sum, value)| *sum += coefficient * value)
                            }
                            _ => pairs.for_each(|(sum, &value)| *sum += used.effect(value, fit)),
                        }
                    }
                },
            );
            out.iter_mut()
                .skip(output)
                .step_by(self.fits().len())
                .zip(&*sums)
                .for_each(|(out, sum)| *out = *sum);
        }
    }

    fn predict_coded(&self, row: &[f64], out: &mut [f64]) {
        for ((out, fit), uses) in out.iter_mut().zip(self.fits()).zip(&self.uses) {
            *out = uses
                .iter()
                .fold(fit.intercept, |sum, used| sum + used.effect(row[used.feature()], fit));
        }
    }
}
