//! Weighted points, as every density holds them.

use serde::{Deserialize, Serialize};

use crate::error::intact;
use crate::num::simd;
use crate::{Result, Training};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Points {
    pub rows: usize,
    /// One column after another.
    pub values: Vec<f64>,
    /// Positive weights, or `None` if all are 1.
    pub weights: Option<Vec<f64>>,
}

impl Points {
    /// Some rows of some columns.
    pub fn pick(columns: &[&[f64]], weights: Option<&[f64]>, rows: &[usize]) -> Self {
        let mut values = Vec::with_capacity(rows.len() * columns.len());
        columns.iter().for_each(|column| values.extend(rows.iter().map(|&row| column[row])));
        let weights = weights.map(|weights| rows.iter().map(|&row| weights[row]).collect());
        Self { rows: rows.len(), values, weights }
    }

    /// Takes the predictors and weights out of `training`, without a copy.
    pub fn take(training: &mut Training) -> Self {
        Self {
            rows: training.rows,
            values: std::mem::take(&mut training.x),
            weights: training.weights.take(),
        }
    }

    /// Checks stored points.
    pub fn check(&self, dims: usize) -> Result<()> {
        let whole = self.rows > 0 && self.rows.checked_mul(dims) == Some(self.values.len());
        intact(whole && dims > 0, "one value for each row and column")?;
        intact(
            self.weights().is_none_or(|weights| weights.len() == self.rows),
            "one weight for each row",
        )
    }

    pub fn dims(&self) -> usize {
        self.values.len() / self.rows
    }

    pub fn columns(&self) -> Vec<&[f64]> {
        self.values.chunks_exact(self.rows).collect()
    }

    pub fn weights(&self) -> Option<&[f64]> {
        self.weights.as_deref()
    }

    pub fn total_weight(&self) -> f64 {
        self.weights().map_or(self.rows as f64, simd::sum)
    }
}
