//! Cubist and the plain trees through the Rust interface, on Friedman's first function.

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use knotwork::num::folds::rng;
use knotwork::trees::{cart, cubist, m5};
use knotwork::{Estimator, Frame, Predictor, Value};
use rand::RngExt;

const WIDTH: usize = 12;

/// Row-major predictors and their target.
fn friedman(rows: usize, seed: u64) -> (Vec<f64>, Vec<f64>) {
    let mut rng = rng(seed);
    let x: Vec<f64> = (0..rows * WIDTH).map(|_| rng.random()).collect();
    let target = |x: &[f64]| {
        let bend = 10.0 * (std::f64::consts::PI * x[0] * x[1]).sin() + 20.0 * (x[2] - 0.5).powi(2);
        bend + 10.0 * x[3] + 5.0 * x[4] + rng.random_range(-1.7..1.7)
    };
    let y = x.chunks(WIDTH).map(target).collect();
    (x, y)
}

fn one_row(criterion: &mut Criterion, name: &str, model: &dyn Predictor) {
    // Many different rows, so that the processor cannot learn one row's branches.
    let values: Vec<Value<'_>> = friedman(10_000, 1).0.into_iter().map(Value::from).collect();
    let mut rows = values.chunks(WIDTH).cycle();
    criterion.bench_function(name, |bench| {
        bench.iter(|| model.predict_row(black_box(rows.next().unwrap())).unwrap());
    });
}

fn trees(criterion: &mut Criterion) {
    let (x, y) = friedman(20_000, 0);
    let x = Frame::from_rows(&x, WIDTH).unwrap();
    let ten = cubist::Params { n_committees: 10, ..Default::default() };
    criterion.bench_function("cubist fit", |bench| bench.iter(|| ten.fit(&x, &y).unwrap()));
    one_row(criterion, "cubist row", &ten.fit(&x, &y).unwrap());
    let corrected = cubist::Params { neighbors: Some(5), ..ten };
    one_row(criterion, "cubist row with neighbours", &corrected.fit(&x, &y).unwrap());

    let (m5, plain) = (m5::Params::default(), cart::Params::default());
    criterion.bench_function("m5 fit", |bench| bench.iter(|| m5.fit(&x, &y).unwrap()));
    one_row(criterion, "m5 row", &m5.fit(&x, &y).unwrap());
    criterion.bench_function("tree fit", |bench| bench.iter(|| plain.fit(&x, &y).unwrap()));
    one_row(criterion, "tree row", &plain.fit(&x, &y).unwrap());
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10);
    targets = trees
}
criterion_main!(benches);
