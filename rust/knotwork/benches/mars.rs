//! MARS through the Rust interface.

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use knotwork::num::folds::rng;
use knotwork::{Estimator, Exec, Frame, Model, Value, mars};
use rand::RngExt;

const WIDTH: usize = 10;

/// Friedman's first test function, with uniform noise.
fn friedman(rows: usize) -> (Vec<f64>, Vec<f64>) {
    let mut rng = rng(1);
    let x: Vec<f64> = (0..rows * WIDTH).map(|_| rng.random()).collect();
    let response = |x: &[f64]| {
        let curved =
            10.0 * (std::f64::consts::PI * x[0] * x[1]).sin() + 20.0 * (x[2] - 0.5).powi(2);
        curved + 10.0 * x[3] + 5.0 * x[4] + rng.random_range(-1.7..1.7)
    };
    let y = x.chunks(WIDTH).map(response).collect();
    (x, y)
}

fn mars(criterion: &mut Criterion) {
    let (x, y) = friedman(10_000);
    let frame = Frame::from_rows(&x, WIDTH).unwrap();
    let params = mars::Params {
        max_degree: 2,
        max_terms: Some(20),
        thresh: 0.0,
        enable_pruning: false,
        ..Default::default()
    };
    criterion.bench_function("mars/fit 10,000 rows", |b| b.iter(|| params.fit(&frame, &y)));

    let model = Model::from(params.fit(&frame, &y).unwrap());
    let (mut out, exec) = (vec![0.0; y.len()], Exec::default());
    criterion.bench_function("mars/predict 10,000 rows", |b| {
        b.iter(|| model.predict_into(&frame, &mut out, &exec));
    });
    let values: Vec<Value<'_>> = x.iter().map(|&value| value.into()).collect();
    let mut rows = values.chunks(WIDTH).cycle();
    criterion.bench_function("mars/one row, 20 terms", |b| {
        b.iter(|| model.predict_row(black_box(rows.next().unwrap())));
    });
}

criterion_group!(benches, mars);
criterion_main!(benches);
