//! The density estimator: its parameters, and the fitted model.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::bandwidth::{Bandwidth, Rule, Scale};
use super::bounds::{Bounds, Region};
use super::estimate::{Engine, Estimate, Settings};
use super::points::Points;
use super::select::{Tuning, select};
use crate::estimator::stored;
use crate::kernel::sum::DEFAULT_RTOL;
use crate::kernel::{Kernel, Metric};
use crate::report::{Attribute, Report, Table, text};
use crate::{
    Block, Data, Error, Estimator, Exec, Frame, Gaps, Predictor, Result, Schema, Task, Training,
};

/// Up to this many numbers, the engine is built in the fit: that takes less time than the first
/// score would spend on starting threads for it.
const FEW_VALUES: usize = 2000;

/// The parameters of a kernel density estimate.
///
/// ```
/// use knotwork::kernel::density::Params;
/// use knotwork::{Data, Estimator, Exec, Frame, Predictor};
///
/// let x = Frame::new().with("dose", &[-1.0, 1.0]);
/// let params = Params { bandwidth: 1.0.into(), ..Params::default() };
/// let model = params.fit_data(&Data::new(&x), &Exec::default())?;
/// let density = model.predict_row(&[0.0.into()])?.exp();
/// assert!((density - 0.24197).abs() < 1e-5);
/// # Ok::<(), knotwork::Error>(())
/// ```
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Params {
    /// A bandwidth, or the rule that chooses one.
    pub bandwidth: Bandwidth,
    /// The kernel's shape.
    pub kernel: Kernel,
    /// The distance that the kernel is a function of.
    pub metric: Metric,
    /// Where the density may be positive. Mass beyond a bound is reflected inside.
    pub bounds: Option<Bounds>,
    /// The relative error allowed in every density; 0 is exact to rounding.
    pub rtol: f64,
    /// The absolute error allowed besides.
    pub atol: f64,
    /// The points in a leaf of the tree, which affects speed alone; by default it suits the data.
    pub leaf_size: Option<usize>,
}

impl Default for Params {
    fn default() -> Self {
        Self {
            bandwidth: Bandwidth::default(),
            kernel: Kernel::default(),
            metric: Metric::default(),
            bounds: None,
            rtol: DEFAULT_RTOL,
            atol: 0.0,
            leaf_size: None,
        }
    }
}

impl Params {
    /// The rough time of a fit to `x` in nanoseconds, or infinity if that depends on the values.
    pub fn cost(&self, x: &Frame<'_>) -> f64 {
        match self.bandwidth {
            Bandwidth::Rule(Rule::Auto | Rule::Scott | Rule::Silverman)
            | Bandwidth::Fixed(Scale::Scalar(_) | Scale::PerColumn(_))
                if self.bounds.is_none() =>
            {
                20.0 * x.rows() as f64 * x.width() as f64
            }
            _ => f64::INFINITY,
        }
    }
}

impl Estimator for Params {
    type Model = Model;

    fn fit_data(&self, data: &Data<'_>, exec: &Exec) -> Result<Model> {
        let Self { kernel, metric, rtol, atol, leaf_size, .. } = *self;
        let settings = Settings { kernel, metric, rtol, atol, leaf_size };
        let mut training = Training::new(data, Task::Unsupervised, Gaps::Refuse, exec)?;
        check_columns(&training.schema, settings, "KernelDensity")?;
        let region = self
            .bounds
            .as_ref()
            .map(|bounds| Region::new(bounds, &training))
            .transpose()?
            .flatten();
        let points = Points::take(&mut training);
        let (scale, tuning) = match &self.bandwidth {
            Bandwidth::Fixed(scale) => (scale.clone(), None),
            Bandwidth::Rule(rule) => {
                let (each, tuning) = select(*rule, &points, region.as_ref(), settings, exec)?;
                (Scale::of_columns(each, metric), tuning)
            }
        };
        let scale = scale.checked(points.dims(), metric)?;
        if let Some(region) = &region {
            region.admit(&scale, settings)?;
        }
        let density = Estimate::new(points, scale);
        if density.points.values.len() <= FEW_VALUES {
            density.prepare(settings, exec)?;
        }
        Ok(Model { schema: training.schema, settings, bounds: region, tuning, density })
    }
}

/// Checks that the columns are numbers that suit the metric.
pub(super) fn check_columns(schema: &Schema, settings: Settings, model: &str) -> Result<()> {
    /// A pole, with room for single precision.
    const POLE: f64 = std::f64::consts::FRAC_PI_2 * (1.0 + 1e-6);
    schema.require_numbers(model)?;
    settings.check(schema.width())?;
    let (name, range) = (schema.features()[0].name(), schema.features()[0].range());
    match range
        .into_iter()
        .find(|latitude| settings.metric == Metric::Haversine && latitude.abs() > POLE)
    {
        Some(found) => Err(Error::Data(format!(
            "column {name:?} reaches {found}, but metric \"haversine\" needs latitude, then longitude, in radians"
        ))),
        None => Ok(()),
    }
}

/// A kernel density estimate. Its prediction is the log density.
#[derive(Debug, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Model {
    pub(super) schema: Schema,
    pub(super) settings: Settings,
    pub(super) bounds: Option<Region>,
    tuning: Option<Tuning>,
    pub(super) density: Estimate,
}

stored!(Model, "kernel_density");

impl Model {
    fn restore(self) -> Result<Self> {
        check_columns(&self.schema, self.settings, "KernelDensity")?;
        self.density.check(self.schema.width(), self.settings)?;
        self.prepare(&Exec::serial())?;
        self.tuning.iter().try_for_each(Tuning::check)?;
        if let Some(region) = &self.bounds {
            region.check(self.schema.width())?;
            region.admit(self.bandwidth(), self.settings)?;
        }
        Ok(self)
    }

    /// The bandwidth, in the data's units.
    pub fn bandwidth(&self) -> &Scale {
        &self.density.bandwidth
    }

    pub(super) fn engine(&self, exec: &Exec) -> Result<&Engine> {
        self.density.prepare(self.settings, exec)
    }

    /// The bounds of one column, infinite where open.
    pub(super) fn ends(&self, axis: usize) -> [f64; 2] {
        self.bounds.as_ref().map_or([f64::NEG_INFINITY, f64::INFINITY], |region| region.ends(axis))
    }

    fn columns(&self) -> Table {
        let (features, axes) = (self.schema.features(), 0..self.schema.width());
        let table = Table::default()
            .with("column", features.iter().map(|feature| feature.name().to_owned()))
            .with("bandwidth", axes.clone().map(|axis| self.bandwidth().along(axis)))
            .with("least", features.iter().map(|feature| feature.range()[0]))
            .with("greatest", features.iter().map(|feature| feature.range()[1]));
        let side = |side: usize| axes.clone().map(move |axis| self.ends(axis)[side]);
        if self.bounds.is_some() {
            table.with("lower bound", side(0)).with("upper bound", side(1))
        } else {
            table
        }
    }
}

impl Predictor for Model {
    fn name(&self) -> &'static str {
        "KernelDensity"
    }

    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn summary(&self) -> Report {
        let (Settings { kernel, metric, .. }, rows) =
            (self.settings, text::count(self.density.points.rows, "row"));
        let title =
            format!("Kernel density of {rows}: {} kernel, {} metric", kernel.name(), metric.name());
        let report = Report::new(title).table(self.columns());
        let Scale::Matrix(matrix) = self.bandwidth() else { return report };
        let names = self.schema.features().iter().map(|feature| feature.name().to_owned());
        let table = Table::default().with("bandwidth matrix", names.clone());
        report.table(
            names.zip(matrix).fold(table, |table, (name, row)| table.with(name, row.clone())),
        )
    }

    fn attribute(&self, name: &str) -> Option<Attribute> {
        Some(match name {
            "bandwidth" => self.bandwidth().into(),
            "columns" => self.columns().into(),
            "cv_results" => {
                self.tuning.as_ref().map(|tuning| tuning.table(self.bandwidth().along(0))).into()
            }
            _ => return None,
        })
    }

    fn cost(&self) -> f64 {
        self.density.cost() * if self.bounds.is_some() { 3.0 } else { 1.0 }
    }

    fn prepare(&self, exec: &Exec) -> Result<()> {
        self.engine(exec).map(drop)
    }

    fn predict_block(&self, block: Block<'_>, out: &mut [f64]) {
        let Some(engine) = self.density.ready().or_else(|| self.engine(&Exec::serial()).ok())
        else {
            return self.blank(out);
        };
        engine.log_density(out, |row, axis| block.get(row, axis));
        if let Some(region) = &self.bounds {
            for (row, log) in out.iter_mut().enumerate() {
                let point: SmallVec<[f64; 16]> =
                    (0..self.schema.width()).map(|axis| block.get(row, axis)).collect();
                *log = region.log_density(engine, self.bandwidth(), &point, *log);
            }
        }
    }

    fn warnings(&self) -> Vec<String> {
        self.tuning.iter().filter_map(Tuning::warning).collect()
    }
}
