//! Plain kernel sums with any form of bandwidth: the engine as Python's `kernel_sum` offers it.

use std::sync::Arc;

use serde::Deserialize;

use super::bandwidth::{Bandwidth, Scale};
use super::space::{Space, slices};
use crate::error::require;
use crate::kernel::sum::{DEFAULT_RTOL, KernelSum, Options, Sources, check_columns};
use crate::kernel::{Kernel, Metric};
use crate::num::memory;
use crate::{Column, Data, Error, Exec, Frame, Kind, Result};

/// The parameters of Σ wᵢ K(q − xᵢ), where K(0) = 1.
///
/// ```
/// use knotwork::{Data, Exec, Frame};
/// use knotwork::kernel::{Kernel, density::SumParams};
///
/// let params = SumParams { kernel: Kernel::Tophat, bandwidth: 1.5.into(), ..SumParams::default() };
/// let points = Frame::new().with("x", &[0.0, 1.0, 2.0]);
/// let logs = params.leave_one_out(&Data::new(&points), &Exec::default())?;
/// assert_eq!(logs, [0.0, 2f64.ln(), 0.0]);
/// # Ok::<(), knotwork::Error>(())
/// ```
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SumParams {
    /// A fixed bandwidth; a rule is refused.
    pub bandwidth: Bandwidth,
    /// The kernel's shape.
    pub kernel: Kernel,
    /// The distance that the kernel is a function of.
    pub metric: Metric,
    /// The relative error allowed in every sum.
    pub rtol: f64,
    /// The absolute error allowed besides.
    pub atol: f64,
}

impl Default for SumParams {
    fn default() -> Self {
        let (kernel, metric) = Default::default();
        Self { bandwidth: 1.0.into(), kernel, metric, rtol: DEFAULT_RTOL, atol: 0.0 }
    }
}

impl SumParams {
    /// The rows of [`KernelSum`] at `queries`, whose columns are matched by name if they have any.
    /// The targets of `data` are the value columns, and its weights are used as they are.
    ///
    /// # Errors
    /// If shapes disagree, a number is not finite, a weight is negative or all are zero, a
    /// parameter is out of range, or the work is cancelled.
    pub fn at(&self, queries: &Frame<'_>, data: &Data<'_>, exec: &Exec) -> Result<Vec<f64>> {
        let ([points, weights, values], queries) =
            (read(data)?, numbers(&matched(queries, data.x)?)?);
        let (space, sum) = self.prepare(
            &slices(&points),
            weights.first().map(Vec::as_slice),
            &slices(&values),
            exec,
        )?;
        check_columns("queries", &slices(&queries), queries[0].len())?;
        sum.evaluate(&slices(&space.columns(&slices(&queries))), exec)
    }

    /// The rows of [`KernelSum`] at the points themselves, each without its own term.
    ///
    /// # Errors
    /// As for [`at`](Self::at).
    pub fn leave_one_out(&self, data: &Data<'_>, exec: &Exec) -> Result<Vec<f64>> {
        let [points, weights, values] = read(data)?;
        let (points, weights) = (&slices(&points), weights.first().map(Vec::as_slice));
        let (space, sum) = self.prepare(points, weights, &slices(&values), exec)?;
        let weighted = sum.leave_one_out(exec)?;
        let Some(weights) = weights.filter(|weights| weights.contains(&0.0)) else {
            return Ok(weighted);
        };
        // A point without weight has no term to leave out.
        let queries = kept(points, weights, |weight| weight == 0.0);
        let weightless = sum.evaluate(&slices(&space.columns(&slices(&queries))), exec)?;
        let mut rows = [weighted.chunks(sum.width()), weightless.chunks(sum.width())];
        Ok(weights
            .iter()
            .filter_map(|&weight| rows[usize::from(weight == 0.0)].next())
            .flatten()
            .copied()
            .collect())
    }

    fn prepare(
        &self,
        points: &[&[f64]],
        weights: Option<&[f64]>,
        values: &[&[f64]],
        exec: &Exec,
    ) -> Result<(Space, KernelSum)> {
        let rows = points.first().map_or(0, |column| column.len());
        require(rows > 0, "X", "at least one row and one column", (rows, points.len()))?;
        for (name, group) in
            [("points", points), ("weights", weights.as_slice()), ("values", values)]
        {
            check_columns(name, group, rows)?;
        }
        if let Some(weights) = weights.filter(|weights| weights.iter().any(|&weight| weight <= 0.0))
        {
            let [least, most] = crate::num::simd::range(weights);
            require(
                least == 0.0 && most > 0.0,
                "every weight",
                "0 or more, and not all zero",
                least,
            )?;
            let [points, values, weights] =
                [points, values, &[weights]].map(|group| kept(group, weights, |w| w > 0.0));
            return self.prepare(&slices(&points), Some(&weights[0]), &slices(&values), exec);
        }
        let space = Space::new(&self.scale(points.len())?, self.metric, points)?;
        let exec = &exec.sized(30.0 * (rows * points.len()) as f64);
        let sources =
            Sources::new(&slices(&space.columns(points)), weights, values, self.metric, exec)?;
        let options = Options {
            kernel: self.kernel,
            bandwidth: space.bandwidth,
            rtol: self.rtol,
            atol: self.atol,
        };
        Ok((space, KernelSum::new(Arc::new(sources), options, exec)?))
    }

    fn scale(&self, dims: usize) -> Result<Scale> {
        match &self.bandwidth {
            Bandwidth::Fixed(scale) => scale.checked(dims, self.metric),
            Bandwidth::Rule(_) => {
                let (accepted, found) =
                    ("a number, a list or a matrix".into(), "the name of a rule".into());
                Err(Error::Parameter { name: "bandwidth", accepted, found })
            }
        }
    }
}

/// A copy of the points, the weights if there are any, and the values.
fn read(data: &Data<'_>) -> Result<[Vec<Vec<f64>>; 3]> {
    Ok([numbers(data.x)?, numbers(&Frame::from_columns(data.weights.clone()))?, numbers(&data.y)?])
}

fn numbers(frame: &Frame<'_>) -> Result<Vec<Vec<f64>>> {
    frame.check()?;
    let copy = |(at, column): (usize, Column<'_>)| {
        if let Kind::Category(_) = column.kind() {
            let name = frame.name(at);
            return Err(Error::Data(format!(
                "column {name:?} holds categories, but a kernel sum needs numbers"
            )));
        }
        let mut values = memory::matrix(column.len(), 1, "a copy of the input")?;
        column.read(0, &mut values);
        Ok(values)
    };
    frame.columns().enumerate().map(copy).collect()
}

/// The columns of `queries` in the order of those of `points`.
fn matched<'a>(queries: &Frame<'a>, points: &Frame<'_>) -> Result<Frame<'a>> {
    queries.check()?;
    let Some((given, wanted)) = queries.names().zip(points.names()) else {
        let (found, dims) = (queries.width(), points.width());
        let refuse =
            || Error::Data(format!("the queries have {found} columns, and the points {dims}"));
        return (found == dims).then(|| queries.clone()).ok_or_else(refuse);
    };
    wanted.iter().try_fold(Frame::new(), |frame, name| {
        match given.iter().position(|own| own == name) {
            Some(at) => Ok(frame.with(name, queries.column(at))),
            None => Err(Error::Data(format!("the queries lack the column {name:?}"))),
        }
    })
}

/// The rows of `columns` whose weight passes `test`.
fn kept(columns: &[&[f64]], weights: &[f64], test: fn(f64) -> bool) -> Vec<Vec<f64>> {
    let rows = |column: &&[f64]| {
        column.iter().zip(weights).filter(|row| test(*row.1)).map(|row| *row.0).collect()
    };
    columns.iter().map(rows).collect()
}
