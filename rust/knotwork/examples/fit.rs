//! Fits a model of each family in Rust, and saves it in `FOLDER` for Python's `knotwork.load`.
//!
//! ```sh
//! cargo run --release -p knotwork --example fit -- FOLDER
//! ```
//!
//! Prints one JSON object with the rows, and with what each model predicts for them.

use std::error::Error;
use std::path::PathBuf;

use knotwork::kernel::{density, local};
use knotwork::sparse::{regression, signal};
use knotwork::trees::{cart, cubist, m5};
use knotwork::{Column, Estimator, Frame, Model, mars};
use serde_json::json;

const ROWS: usize = 150;

fn main() -> Result<(), Box<dyn Error>> {
    let folder = PathBuf::from(std::env::args_os().nth(1).ok_or("usage: fit FOLDER")?);

    let spread = |step: f64| (0..ROWS).map(move |row| (row as f64 * step).fract());
    let depth: Vec<f64> = spread(0.618_034).map(|share| 100.0 * share).collect();
    let rain: Vec<f64> = spread(0.414_214).map(|share| 400.0 + 800.0 * share).collect();
    let soil: Vec<Option<&str>> =
        (0..ROWS).map(|row| (row % 17 > 0).then_some(["clay", "loam", "sand"][row % 3])).collect();
    let carbon: Vec<f64> = (spread(0.732_051).enumerate())
        .map(|(row, noise)| {
            let bound = if soil[row] == Some("clay") { 8.0 } else { 0.0 };
            (60.0 - depth[row]).max(0.0) * rain[row] / 1000.0 + bound + noise
        })
        .collect();
    let grade = || Column::text(carbon.iter().map(|&c| if c > 15.0 { "rich" } else { "poor" }));

    let line = Frame::new().with("depth", &depth);
    let plane = line.clone().with("rain", &rain);
    let mixed = plane.clone().with("soil", Column::text(soil.iter().copied()));

    let earth = mars::Params { max_degree: 2, ..Default::default() };
    let cubist = cubist::Params { n_committees: 3, neighbors: Some(3), ..Default::default() };
    let models: [(Model, &Frame); 9] = [
        (earth.fit(&mixed, &carbon)?.into(), &mixed),
        (cubist.fit(&mixed, &carbon)?.into(), &mixed),
        (m5::Params::default().fit(&mixed, &carbon)?.into(), &mixed),
        (cart::Params::default().fit(&mixed, &carbon)?.into(), &mixed),
        (
            density::Params::default()
                .fit_data(&knotwork::Data::new(&plane), &Default::default())?
                .into(),
            &plane,
        ),
        (density::NaiveParams::default().fit(&mixed, grade())?.into(), &mixed),
        (local::Loess::default().fit(&plane, &carbon)?.into(), &plane),
        (regression::ElasticNet::default().fit(&plane, &carbon)?.into(), &plane),
        (signal::TrendFilter::default().fit(&line, &carbon)?.into(), &line),
    ];

    let mut predictions = serde_json::Map::new();
    for (model, x) in models {
        model.save(folder.join(format!("{}.json", model.name())))?;
        predictions.insert(model.name().into(), model.predict(x)?.into());
    }
    let rows = json!({ "depth": depth, "rain": rain, "soil": soil });
    println!("{}", json!({ "rows": rows, "predictions": predictions }));
    Ok(())
}
