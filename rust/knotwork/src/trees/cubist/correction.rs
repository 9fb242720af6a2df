//! Joins a committee to its neighbours: for a given count of them, or for the best.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::instances::{Instances, Space};
use super::{MAX_NEIGHBORS, Model};
use crate::error::intact;
use crate::num::memory;
use crate::trees::Clamp;
use crate::trees::linear::adjusted;
use crate::{Block, Exec, Result, Training};

/// The automatic choice is tried on at most this many rows.
const TRIAL_ROWS: usize = 1000;
/// It takes the fewest neighbours whose error is within this factor of the least.
const NEARLY_BEST: f64 = 1.01;

/// The training rows of a model and its variants, which are arranged when first needed.
#[derive(Debug, Default)]
pub(super) struct Reserve {
    training: Option<Training>,
    arranged: OnceLock<(Arc<Instances>, Arc<Space>)>,
}

impl Reserve {
    pub fn of_training(training: Training) -> Self {
        Self { training: Some(training), arranged: OnceLock::new() }
    }

    pub fn arranged(&self, exec: &Exec) -> Result<&(Arc<Instances>, Arc<Space>)> {
        if let (None, Some(training)) = (self.arranged.get(), &self.training) {
            let instances = Instances::new(training)?;
            let space = Space::new(&instances, &training.schema, exec)?;
            return Ok(self.arranged.get_or_init(|| (instances.into(), space.into())));
        }
        self.arranged.get().ok_or_else(|| {
            let cause = "neighbors need the training rows, which this model was saved without";
            crate::Error::Unsupported(format!("{cause}; fit with neighbors set to keep them"))
        })
    }
}

/// The correction of one model.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Correction {
    neighbors: usize,
    instances: Arc<Instances>,
    /// The target minus the committee's prediction, at each position of the space.
    #[serde(skip)]
    residuals: Vec<f64>,
    /// Absent only while a file is being read.
    #[serde(skip)]
    space: Option<Arc<Space>>,
}

impl Correction {
    pub fn new(model: &Model, neighbors: usize, exec: &Exec) -> Result<Self> {
        let (instances, space) = model.reserve.arranged(exec)?.clone();
        let residuals = residuals(model, &[model.members.len()], exec)?.remove(0);
        Ok(Self { neighbors, instances, residuals, space: Some(space) })
    }

    /// Checks a stored correction, and gives its rows to `model`.
    pub fn restore(self, model: &mut Model) -> Result<Self> {
        intact((1..=MAX_NEIGHBORS).contains(&self.neighbors), "1 to 9 neighbours")?;
        self.instances.check(&model.schema)?;
        // Loading may happen in a forked child, whose inherited pool has no threads.
        let exec = Exec::serial();
        let space = Space::new(&self.instances, &model.schema, &exec)?;
        let arranged = OnceLock::from((self.instances, Arc::new(space)));
        model.reserve = Arc::new(Reserve { training: None, arranged });
        Self::new(model, self.neighbors, &exec)
    }

    /// The correction with the best count of neighbours when each row is left out in turn, or none
    /// if the rules alone have the lower adjusted error.
    pub fn automatic(model: &Model, exec: &Exec) -> Result<Option<Self>> {
        let correction = Self::new(model, MAX_NEIGHBORS, exec)?;
        let (instances, space) = model.reserve.arranged(exec)?;
        let rows = instances.y.len();
        // Instances are sorted by value, so the trial does not depend on the order of the rows.
        let stride = rows.div_ceil(TRIAL_ROWS);
        let tried = (0..rows).filter(|&at| (space.order[at] as usize).is_multiple_of(stride));
        let trials = exec.each(tried, |position| {
            let row = space.order[position] as usize;
            let entry = |column| instances.x[column * rows + row];
            let nearest = space.nearest(entry, MAX_NEIGHBORS, Some(position));
            let (y, residuals) = (instances.y[row], &correction.residuals);
            let corrected = |k| nearest.correct(y - residuals[position], k, residuals, model.clamp);
            Ok(std::array::from_fn(|k| instances.weights[row] * (y - corrected(k)).abs()))
        })?;
        let total = |k| trials.iter().map(|trial: &[f64; MAX_NEIGHBORS + 1]| trial[k]).sum();
        let errors: Vec<f64> = (0..=MAX_NEIGHBORS).map(total).collect();
        let least = errors[1..].iter().copied().fold(f64::INFINITY, f64::min);
        let neighbors =
            (1..=MAX_NEIGHBORS).find(|&k| errors[k] <= NEARLY_BEST * least).unwrap_or(1);
        let rules = model.members.iter().map(Vec::len).sum::<usize>() / model.members.len();
        let count = instances.counts.iter().map(|&count| count as usize).sum();
        let helps =
            adjusted(errors[neighbors], count, rules) < adjusted(errors[0], count, 2 * rules);
        Ok(helps.then_some(Self { neighbors, ..correction }))
    }

    pub fn neighbors(&self) -> usize {
        self.neighbors
    }

    pub fn cost(&self) -> f64 {
        self.space.as_deref().map_or(0.0, Space::cost)
    }

    /// Corrects the rules' predictions for `block`.
    pub fn apply(&self, block: Block<'_>, clamp: Clamp, values: &mut [f64]) {
        let Some(space) = &self.space else { return };
        for (row, value) in values.iter_mut().enumerate() {
            let nearest = space.nearest(|column| block.get(row, column), self.neighbors, None);
            *value = nearest.correct(*value, self.neighbors, &self.residuals, clamp);
        }
    }
}

/// For each size of committee, the target minus its prediction at each position of the space.
pub(super) fn residuals(model: &Model, committees: &[usize], exec: &Exec) -> Result<Vec<Vec<f64>>> {
    let (instances, space) = model.reserve.arranged(exec)?;
    let (rows, width) = (instances.y.len(), committees.len());
    let mut table = memory::matrix(rows, width, "the neighbours' residuals")?;
    let exec = exec.sized(model.index.cost() * rows as f64);
    exec.chunks(&mut table, Block::MAX_ROWS * width, |start, out| {
        let block = Block::new(&instances.x[start / width..], out.len() / width, rows);
        model.index.tally(block, model.schema.features(), |row, tallies| {
            for (residual, &count) in out[row * width..].iter_mut().zip(committees) {
                *residual = instances.y[start / width + row] - tallies.committee(count);
            }
        });
    })?;
    let column = |at| space.order.iter().map(|&row| table[row as usize * width + at]).collect();
    Ok((0..width).map(column).collect())
}
