//! Every pairing of committees and neighbours, from one pass over the rules and one search.

use serde::Deserialize;

use super::correction::residuals;
use super::instances::Space;
use super::nearest::Nearest;
use super::{MAX_COMMITTEES, Model, check_size};
use crate::error::require;
use crate::num::stats;
use crate::{Data, Exec, Frame, Notice, Result, Task, Training};

/// The rough time to fill one cell of the grid for one row, in nanoseconds.
const CELL_COST: f64 = 50.0;

/// Sizes to try. Its cells go through `neighbors` for each of `n_committees` in turn.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grid {
    /// Numbers of leading members.
    pub n_committees: Vec<usize>,
    /// Numbers of neighbours; 0 is none.
    pub neighbors: Vec<usize>,
}

impl Grid {
    /// The grid in ascending order without repeats, if some model could serve it.
    pub fn sorted(mut self) -> Result<Self> {
        self.check(MAX_COMMITTEES)?;
        for counts in [&mut self.n_committees, &mut self.neighbors] {
            counts.sort_unstable();
            counts.dedup();
        }
        Ok(self)
    }

    /// Returns the most neighbours.
    fn check(&self, members: usize) -> Result<usize> {
        let Self { n_committees, neighbors } = self;
        require(!n_committees.is_empty(), "n_committees", "one or more counts", n_committees)?;
        require(!neighbors.is_empty(), "neighbors", "one or more counts", neighbors)?;
        let most = neighbors.iter().copied().max().unwrap_or(0);
        n_committees.iter().try_for_each(|&count| check_size(count, members, most))?;
        Ok(most)
    }

    fn cells(&self) -> usize {
        self.n_committees.len() * self.neighbors.len()
    }
}

impl Model {
    /// What the [`variant`](Self::variant) for each cell of `grid` predicts, row-major.
    pub fn predict_grid(
        &self,
        x: &Frame<'_>,
        grid: &Grid,
        exec: &Exec,
    ) -> Result<(Vec<f64>, Vec<Notice>)> {
        let most = grid.check(self.members.len())?;
        let (space, residuals) = match most {
            0 => (None, Vec::new()),
            _ => {
                (Some(&*self.reserve.arranged(exec)?.1), residuals(self, &grid.n_committees, exec)?)
            }
        };
        let cost =
            self.index.cost() + space.map_or(0.0, Space::cost) + CELL_COST * grid.cells() as f64;
        self.tabulate(x, grid.cells(), cost, exec, &|block, out| {
            let mut cells = out.iter_mut();
            self.index.tally(block, self.schema.features(), |row, tallies| {
                let nearest = space.map(|space| space.nearest(|at| block.get(row, at), most, None));
                for (at, &count) in grid.n_committees.iter().enumerate() {
                    let value = tallies.committee(count);
                    for (&k, cell) in grid.neighbors.iter().zip(&mut cells) {
                        let correct =
                            |near: &Nearest| near.correct(value, k, &residuals[at], self.clamp);
                        *cell = self.bounds.apply(nearest.as_ref().map_or(value, correct));
                    }
                }
            });
        })
    }

    /// The weighted root mean squared and mean absolute error on `data`, for each cell of `grid`.
    /// A row without any value is predicted by the training mean.
    pub fn grid_errors(&self, data: &Data<'_>, grid: &Grid, exec: &Exec) -> Result<Vec<[f64; 2]>> {
        let truth = Training::without_predictors(data, data.x.rows(), Task::Regression)?;
        let (table, _) = self.predict_grid(data.x, grid, exec)?;
        let errors = |cell: usize| {
            let error = |(row, y): (usize, &f64)| {
                let value = table[truth.original_row(row) * grid.cells() + cell];
                (if value.is_nan() { self.mean } else { value }) - y
            };
            let errors: Vec<f64> = truth.y.iter().enumerate().map(error).collect();
            let (bias, sd) = stats::mean_and_sd(&errors, truth.weights.as_deref());
            [bias.hypot(sd), stats::average(&errors, truth.weights.as_deref(), f64::abs)]
        };
        Ok((0..grid.cells()).map(errors).collect())
    }
}
