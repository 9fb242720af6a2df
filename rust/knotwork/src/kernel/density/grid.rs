//! A density on a regular grid.

use std::f64::consts::{FRAC_PI_2, PI};

use super::bandwidth::Scale;
use super::model::Model;
use super::space::slices;
use crate::error::require;
use crate::kernel::Metric;
use crate::kernel::sum::{GridAxis, checked_grid_sums};
use crate::num::memory;
use crate::{Block, Error, Exec, Predictor, Result};

/// A grid reaches past the data to where the kernel has decayed by this much: 4.2 Gaussian
/// bandwidths. A compact kernel gets a little more than its radius, so that the grid ends on 0.
const MARGIN_DECAY: f64 = 8.0;
const MARGIN_FACTOR: f64 = 1.05;
/// Nodes that are off by this many bandwidths count as evenly spaced at any tolerance.
const LEAST_ROUNDING: f64 = 1e-11;
/// The default number of nodes along each axis, in 1, 2 and 3 dimensions.
const DEFAULT_NODES: [usize; 3] = [1024, 256, 64];

/// The result of [`Model::grid`].
#[derive(Clone, Debug, PartialEq)]
pub struct Grid {
    /// The nodes along each column.
    pub axes: Vec<Vec<f64>>,
    /// The density at every combination of nodes, the last axis varying fastest.
    pub density: Vec<f64>,
}

impl Model {
    /// The density on a regular grid in 1 to 3 dimensions, with an error of at most `rtol` times
    /// the density's peak.
    ///
    /// `counts` gives the nodes along every axis, or along each; if empty, 1,024, 256 or 64.
    /// `limits` gives each axis's ends; if empty, they enclose the density's mass.
    ///
    /// # Errors
    /// If there are more than 3 columns, the arguments do not suit them, or the grid does not fit
    /// in memory.
    pub fn grid(&self, counts: &[usize], limits: &[[f64; 2]], exec: &Exec) -> Result<Grid> {
        let dims = self.schema.width();
        let Some(&default) = DEFAULT_NODES.get(dims - 1) else {
            return Err(Error::Unsupported(format!(
                "grid needs a density of 1 to 3 columns, but this has {dims}"
            )));
        };
        require(
            counts.len() <= 1 || counts.len() == dims,
            "n",
            "one count, or one for each column",
            counts,
        )?;
        require(
            limits.is_empty() || limits.len() == dims,
            "limits",
            "one pair for each column",
            limits,
        )?;
        let axis = |axis: usize| {
            let [first, last] = limits.get(axis).copied().unwrap_or_else(|| self.extent(axis));
            let count = counts.get(axis).or(counts.first()).copied().unwrap_or(default);
            GridAxis { first, last, count, bandwidth: self.bandwidth().along(axis) }
        };
        let axes: Vec<GridAxis> = (0..dims).map(axis).collect();
        axes.iter().try_for_each(GridAxis::check)?;
        let size: f64 = axes.iter().map(|axis| axis.count as f64).product();
        memory::check(2.0 * size * size_of::<f64>() as f64, "the grid")?;
        let nodes: Vec<Vec<f64>> = axes.iter().map(GridAxis::nodes).collect();
        let aligned = self.settings.metric != Metric::Haversine
            && !matches!(self.bandwidth(), Scale::Matrix(_));
        // The quick methods take the nodes to be evenly spaced, which rounding may belie.
        let even = axes.iter().all(|axis| {
            let rounding = f64::EPSILON * axis.first.abs().max(axis.last.abs());
            rounding <= self.settings.rtol.max(LEAST_ROUNDING) * axis.bandwidth
        });
        let density = if aligned && even {
            self.in_one_pass(&axes, &nodes, exec)?
        } else {
            self.node_by_node(&nodes, exec)?
        };
        Ok(Grid { axes: nodes, density })
    }

    fn extent(&self, axis: usize) -> [f64; 2] {
        let margin =
            MARGIN_FACTOR * self.settings.kernel.reach(MARGIN_DECAY) * self.bandwidth().along(axis);
        let [low, high] = self.schema.features()[axis].range();
        // A margin must not be lost in rounding, or a constant column would have no extent.
        let margin = margin.max(f64::EPSILON * low.abs().max(high.abs()));
        if self.settings.metric != Metric::Haversine {
            return [self.ends(axis)[0].max(low - margin), self.ends(axis)[1].min(high + margin)];
        }
        if axis == 0 {
            return [(low - margin).max(-FRAC_PI_2), (high + margin).min(FRAC_PI_2)];
        }
        // Meridians converge, and one turn covers them all.
        let farthest =
            self.extent(0).into_iter().fold(0.0, |most: f64, latitude| most.max(latitude.abs()));
        let margin = (margin / farthest.cos()).min(PI - 0.5 * (high - low));
        [low - margin, high + margin]
    }

    fn in_one_pass(&self, axes: &[GridAxis], nodes: &[Vec<f64>], exec: &Exec) -> Result<Vec<f64>> {
        let (settings, own) = (self.settings, &self.density.points);
        let reach = settings.kernel.reach(-(1e-3 * settings.rtol.max(f64::EPSILON)).ln());
        let reaches: Vec<f64> = axes.iter().map(|axis| reach * axis.bandwidth).collect();
        let mirrored =
            self.bounds.as_ref().map(|region| region.mirrored(own, &reaches)).transpose()?;
        let (points, shape) =
            (mirrored.as_ref().unwrap_or(own), (settings.kernel, settings.metric));
        let mut sums = checked_grid_sums(
            &points.columns(),
            points.weights(),
            shape,
            axes,
            settings.rtol,
            exec,
        )?;
        let log_volume: f64 = axes.iter().map(|axis| axis.bandwidth.ln()).sum();
        let log_mass = settings.kernel.log_mass(settings.metric, axes.len(), 1.0) + log_volume;
        // A density can overflow, but a zero must stay one.
        let factor = (-log_mass - own.total_weight().ln()).exp().min(f64::MAX);
        sums.iter_mut().for_each(|sum| *sum *= factor);
        let mut run = sums.len();
        for (axis, nodes) in nodes.iter().enumerate().filter(|_| self.bounds.is_some()) {
            run /= nodes.len();
            let [low, high] = self.ends(axis);
            let outside = sums
                .chunks_mut(run)
                .zip(nodes.iter().cycle())
                .filter(|(_, x)| !(low..=high).contains(x));
            outside.for_each(|(sums, _)| sums.fill(0.0));
        }
        Ok(sums)
    }

    fn node_by_node(&self, nodes: &[Vec<f64>], exec: &Exec) -> Result<Vec<f64>> {
        self.prepare(exec)?;
        let nodes = slices(nodes);
        let mut density = memory::zeros(nodes.iter().map(|axis| axis.len()).product());
        exec.chunks(&mut density, Block::MAX_ROWS, |first, out| {
            let mut columns = vec![0.0; nodes.len() * out.len()];
            let mut run = 1;
            for (column, nodes) in columns.chunks_mut(out.len()).zip(&nodes).rev() {
                (first..).zip(column).for_each(|(index, x)| *x = nodes[index / run % nodes.len()]);
                run *= nodes.len();
            }
            self.predict_block(Block::new(&columns, out.len(), out.len()), out);
            out.iter_mut().for_each(|log| *log = log.exp());
        })?;
        Ok(density)
    }
}
