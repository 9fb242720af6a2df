//! One kernel density: f(q) = Σ wᵢ K(q − xᵢ) / (Σ wᵢ ∫ K). All three estimators are made of these.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::bandwidth::Scale;
use super::curve::Curve;
use super::points::Points;
use super::space::{Space, slices};
use crate::error::{intact, require};
use crate::kernel::sum::{KernelSum, Options, Sources, check_tolerances};
use crate::kernel::{Kernel, Metric};
use crate::{Exec, Result};

/// Fewer points than this are summed about as quickly as a table is read.
const CURVE_POINTS: usize = 256;
/// Tighter tolerances would make a table large, and are left to the engine.
const CURVE_RTOL: f64 = 1e-9;

/// What a density needs besides its points and bandwidth.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Settings {
    pub kernel: Kernel,
    pub metric: Metric,
    pub rtol: f64,
    /// The absolute tolerance, as a density.
    pub atol: f64,
    pub leaf_size: Option<usize>,
}

impl Settings {
    pub fn new(kernel: Kernel, metric: Metric, rtol: f64) -> Self {
        Self { kernel, metric, rtol, atol: 0.0, leaf_size: None }
    }

    pub fn check(&self, dims: usize) -> Result<()> {
        check_tolerances(self.rtol, self.atol)?;
        require(self.leaf_size != Some(0), "leaf_size", "at least 1", 0)?;
        self.metric.check_dims(dims)
    }
}

/// Points arranged for sums at any multiple of one bandwidth.
pub(super) struct Arranged {
    pub space: Space,
    pub sources: Arc<Sources>,
    settings: Settings,
}

impl Arranged {
    pub fn new(points: &Points, scale: &Scale, settings: Settings, exec: &Exec) -> Result<Self> {
        let Settings { metric, leaf_size, .. } = settings;
        let space = Space::new(scale, metric, &points.columns())?;
        let moved = space.columns(&points.columns());
        let sources = Sources::with_leaf_size(
            &slices(&moved),
            points.weights(),
            &[],
            metric,
            leaf_size,
            exec,
        )?;
        Ok(Self { space, sources: Arc::new(sources), settings })
    }

    /// The density at `multiple` times the bandwidth.
    pub fn engine(&self, multiple: f64, exec: &Exec) -> Result<Engine> {
        let (Settings { kernel, metric, rtol, atol, .. }, space) =
            (self.settings, self.space.clone());
        let bandwidth = multiple * space.bandwidth;
        let log_mass = kernel.log_mass(metric, self.sources.dims(), bandwidth) + space.log_volume;
        let log_norm = log_mass + self.sources.total_weight().ln();
        let options =
            Options { kernel, bandwidth, rtol, atol: (atol.ln() + log_norm).exp().min(f64::MAX) };
        Ok(Engine {
            sum: KernelSum::new(self.sources.clone(), options, exec)?,
            space,
            curve: None,
            log_mass,
            log_norm,
        })
    }
}

/// A density that is ready to be evaluated.
#[derive(Debug)]
pub(super) struct Engine {
    pub space: Space,
    pub sum: KernelSum,
    curve: Option<Curve>,
    /// The log of one kernel's integral.
    pub log_mass: f64,
    /// The same, times the total weight.
    pub log_norm: f64,
}

impl Engine {
    /// Fills `out` with the log density at the finite points whose coordinates are `at(row, axis)`.
    #[inline]
    pub fn log_density(&self, out: &mut [f64], at: impl Fn(usize, usize) -> f64) {
        if let Some(curve) = &self.curve {
            for (row, log) in out.iter_mut().enumerate() {
                let mut point = [at(row, 0)];
                self.space.enter(&mut point);
                match curve.at(point[0]) {
                    Some(found) => *log = found,
                    None => self.sum.at(&point, std::slice::from_mut(log)),
                }
                *log -= self.log_norm;
            }
            return;
        }
        self.sum.rows(out, |row, point| {
            point.iter_mut().enumerate().for_each(|(axis, x)| *x = at(row, axis));
            self.space.enter(point);
        });
        out.iter_mut().for_each(|log| *log -= self.log_norm);
    }
}

/// A density as the model file holds it.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Estimate {
    pub bandwidth: Scale,
    pub points: Points,
    #[serde(skip)]
    engine: OnceLock<Engine>,
}

impl Estimate {
    pub fn new(points: Points, bandwidth: Scale) -> Self {
        Self { bandwidth, points, engine: OnceLock::new() }
    }

    /// Checks a stored density.
    pub fn check(&self, dims: usize, settings: Settings) -> Result<()> {
        self.points.check(dims)?;
        settings.check(dims)?;
        let plain = self.bandwidth.checked(dims, settings.metric)? == self.bandwidth;
        intact(plain, "a scalar bandwidth for a single column")
    }

    /// The engine, which is built when first needed: a grid or a sample does without it.
    pub fn prepare(&self, settings: Settings, exec: &Exec) -> Result<&Engine> {
        if let Some(engine) = self.engine.get() {
            return Ok(engine);
        }
        // Building outside the lock keeps a pool thread from waiting on itself. Rivals build the same.
        let exec = &exec.sized(30.0 * self.points.values.len() as f64);
        let engine =
            Arranged::new(&self.points, &self.bandwidth, settings, exec)?.engine(1.0, exec)?;
        Ok(self.engine.get_or_init(|| engine))
    }

    /// Builds the engine for a class, whose queries often lie in its tails.
    pub fn prepare_for_tails(&self, settings: Settings, exec: &Exec) -> Result<()> {
        let on_a_line = self.points.dims() == 1 && settings.kernel == Kernel::Gaussian;
        if !on_a_line || self.points.rows < CURVE_POINTS || settings.rtol < CURVE_RTOL {
            return self.prepare(settings, exec).map(drop);
        }
        // This form of the bandwidth centres the points, and makes the engine's bandwidth 1.
        let (scale, rtol) =
            (Scale::PerColumn(vec![self.bandwidth.along(0)]), settings.rtol.min(1e-2));
        let finer = Settings { rtol: rtol / 32.0, ..settings };
        let mut engine = Arranged::new(&self.points, &scale, finer, exec)?.engine(1.0, exec)?;
        engine.curve = Some(Curve::new(&engine.sum, rtol / 4.0, exec)?);
        self.engine.get_or_init(|| engine);
        Ok(())
    }

    /// The engine, if it has been built.
    #[inline]
    pub fn ready(&self) -> Option<&Engine> {
        self.engine.get()
    }

    /// The rough time of the next query, in nanoseconds.
    pub fn cost(&self) -> f64 {
        match self.ready() {
            None => 50.0 * self.points.values.len() as f64,
            Some(Engine { curve: Some(_), .. }) => 15.0,
            Some(engine) => engine.sum.cost(),
        }
    }
}
