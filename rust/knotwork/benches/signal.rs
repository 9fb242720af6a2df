//! The fused prox, the fused signal and the trend filter.

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use knotwork::sparse::prox::{FusedProx, Graph};
use knotwork::sparse::signal::{Fusion, TrendFilter, fused_signal};
use knotwork::{Column, Estimator, Exec, Frame, Predictor, Value};

/// Steps under noise that needs no generator.
fn steps(points: usize) -> Vec<f64> {
    (0..points).map(|at| (at / 900 % 3) as f64 + ((at * at) as f64).sin()).collect()
}

fn prox(c: &mut Criterion) {
    let n = 100_000;
    let (noisy, ramp) = (steps(n), (0..n).map(|at| at as f64 / n as f64).collect());
    let (chain, mut fit) = (Graph::chain(n, None).unwrap(), vec![0.0; n]);
    let mut prox = FusedProx::new(&chain);
    for (name, y, fusion) in [("light", &noisy, 0.3), ("heavy", &noisy, 50.0), ("ramp", &ramp, 1e3)]
    {
        c.bench_function(&format!("chain prox, 100,000 points, {name}"), |b| {
            b.iter(|| prox.apply(y, 0.0, fusion, &mut fit))
        });
    }
}

fn image(c: &mut Criterion) {
    for side in [128, 512] {
        let (y, grid) = (steps(side * side), Graph::grid(&[side, side], None).unwrap());
        c.bench_function(&format!("fused image, {side} x {side}"), |b| {
            b.iter(|| fused_signal(&y, None, &grid, Fusion::Value(0.7).into(), &Exec::default()));
        });
    }
}

fn trend(c: &mut Criterion) {
    let y = steps(10_000);
    let x: Vec<f64> = (0..y.len()).map(|at| at as f64).collect();
    let frame = Frame::from_columns([Column::from(&x[..])]);
    let filter = TrendFilter { degree: 2, fusion: Some(1e4), ..TrendFilter::default() };
    c.bench_function("trend filter, 10,000 points", |b| b.iter(|| filter.fit(&frame, &y[..])));
    let trend = filter.fit(&frame, &y[..]).unwrap();
    c.bench_function("trend filter, one row", |b| {
        b.iter(|| trend.predict_row(black_box(&[Value::Number(1234.5)])))
    });
}

criterion_group!(benches, prox, image, trend);
criterion_main!(benches);
