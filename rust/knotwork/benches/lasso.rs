//! The lasso family from Rust: a path, single fits, and one row.

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use knotwork::num::folds;
use knotwork::sparse::regression::{ElasticNet, ElasticNetPath, FusedLasso, GroupLasso, Groups};
use knotwork::{Data, Estimator, Exec, Frame, Predictor, Value};
use rand::RngExt;

/// Row-major predictors, and a noisy target that sums the first tenth of them.
fn problem(rows: usize, width: usize) -> (Vec<f64>, Vec<f64>) {
    let mut rng = folds::rng(0);
    let x: Vec<f64> = (0..rows * width).map(|_| rng.random_range(-1.0..1.0)).collect();
    let target = |row: &[f64]| row[..width / 10].iter().sum::<f64>() + rng.random_range(-1.0..1.0);
    let y = x.chunks(width).map(target).collect();
    (x, y)
}

fn fits(criterion: &mut Criterion) {
    let (x, y) = problem(300, 2000);
    let frame = Frame::from_rows(&x, 2000).unwrap();
    let data = Data::new(&frame).target(&y);
    let path = ElasticNetPath { eps: 0.01, ..Default::default() };
    let grouped = GroupLasso { alpha: 0.1, groups: Groups::Size(5), ..Default::default() };
    let fused = FusedLasso { alpha: 0.02, fusion: 0.2, ..Default::default() };
    let mut group = criterion.benchmark_group("300 x 2000");
    group.bench_function("lasso path", |b| {
        b.iter(|| path.run(None, &data, &Exec::default()).unwrap())
    });
    group.bench_function("group lasso", |b| b.iter(|| grouped.fit(&frame, &y).unwrap()));
    group.bench_function("fused lasso", |b| b.iter(|| fused.fit(&frame, &y).unwrap()));
}

fn one_row(criterion: &mut Criterion) {
    let (x, y) = problem(500, 50);
    let model = ElasticNet::lasso(0.01).fit(&Frame::from_rows(&x, 50).unwrap(), &y).unwrap();
    let row: Vec<Value> = x[..50].iter().map(|&value| value.into()).collect();
    criterion.bench_function("one row of 50", |b| {
        b.iter(|| model.predict_row(black_box(&row)).unwrap())
    });
}

criterion_group!(benches, fits, one_row);
criterion_main!(benches);
