//! Times one estimator through the Rust interface, for `python -m benches.surface containers`.
//!
//! It reads `job.json` and the row-major floats `x` and `y` from the folder that it is given, and
//! prints the seconds to fit and score a row, to score every row, and to score one raw row.

use std::error::Error;
use std::hint::black_box;
use std::path::Path;
use std::time::Instant;

use knotwork::kernel::{density, local};
use knotwork::sparse::{regression, signal};
use knotwork::trees::{cart, cubist, m5};
use knotwork::{Column, Estimator, Frame, Kind, Predictor, Value, mars};
use serde::Deserialize;
use serde::de::DeserializeOwned;

type Outcome<T> = Result<T, Box<dyn Error>>;

/// Enough different rows that the processor cannot learn their branches.
const SINGLE_ROWS: usize = 2000;

#[derive(Deserialize)]
struct Job {
    name: String,
    params: serde_json::Value,
    classes: bool,
    budget: f64,
}

/// The median seconds of the runs that start within `budget`, after one that warms the caches.
fn seconds<T>(budget: f64, mut work: impl FnMut() -> knotwork::Result<T>) -> Outcome<(f64, T)> {
    let (mut times, mut result) = (Vec::new(), work()?);
    while times.iter().sum::<f64>() < budget {
        let start = Instant::now();
        result = black_box(work()?);
        times.push(start.elapsed().as_secs_f64());
    }
    times.sort_by(f64::total_cmp);
    Ok((times[times.len() / 2], result))
}

fn time<P: Estimator + DeserializeOwned>(job: &Job, x: &[f64], y: &[f64]) -> Outcome<[f64; 3]> {
    let (params, width) = (P::deserialize(&job.params)?, x.len() / y.len());
    let (frame, first) = (Frame::from_rows(x, width)?, Frame::from_rows(&x[..width], width)?);
    let kind = Kind::Category(["0".into(), "1".into()].into());
    let y = Column::numbers(y).of(if job.classes { kind } else { Kind::Number });
    let (fit, model) = seconds(job.budget, || {
        let model = params.fit(&frame, y.clone())?;
        model.predict(&first).map(|_| model)
    })?;
    let (predict, _) = seconds(job.budget, || model.predict(&frame))?;
    let values: Vec<Value<'_>> = x.iter().take(SINGLE_ROWS * width).map(|&v| v.into()).collect();
    let mut out = vec![0.0; model.outputs()];
    let (rows, ()) = seconds(job.budget, || {
        values.chunks(width).try_for_each(|row| model.predict_row_into(row, black_box(&mut out)))
    })?;
    Ok([fit, predict, rows / (values.len() / width) as f64])
}

fn floats(path: &Path) -> Outcome<Vec<f64>> {
    Ok(std::fs::read(path)?.as_chunks().0.iter().map(|&bytes| f64::from_ne_bytes(bytes)).collect())
}

fn main() -> Outcome<()> {
    // A plain `cargo bench` gives no folder.
    let Some(folder) = std::env::args().nth(1).filter(|arg| Path::new(arg).is_dir()) else {
        return Ok(());
    };
    let folder = Path::new(&folder);
    let job: Job = serde_json::from_slice(&std::fs::read(folder.join("job.json"))?)?;
    let time = match job.name.as_str() {
        "Earth" | "EarthClassifier" => time::<mars::Params>,
        "Cubist" => time::<cubist::Params>,
        "M5" => time::<m5::Params>,
        "Tree" => time::<cart::Params>,
        "KernelDensity" => time::<density::Params>,
        "KernelDensityClassifier" => time::<density::ClassifierParams>,
        "KernelNB" => time::<density::NaiveParams>,
        "KernelRegression" => time::<local::KernelRegression>,
        "Loess" => time::<local::Loess>,
        "Lasso" | "ElasticNet" => time::<regression::ElasticNet>,
        "GroupLasso" => time::<regression::GroupLasso>,
        "FusedLasso" => time::<regression::FusedLasso>,
        "GeneralizedLasso" => time::<regression::GeneralizedLasso>,
        "TrendFilter" => time::<signal::TrendFilter>,
        other => return Err(format!("no estimator is called {other:?}").into()),
    };
    println!("{:?}", time(&job, &floats(&folder.join("x"))?, &floats(&folder.join("y"))?)?);
    Ok(())
}
