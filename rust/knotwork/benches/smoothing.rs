//! Local regression: tuning, building a mesh, and scoring one row.

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use knotwork::kernel::local::{Band, KernelRegression, Loess, Output, Span, Surface};
use knotwork::{Estimator, Frame, Predictor, Value};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

fn sample(rows: usize, columns: usize) -> (Vec<f64>, Vec<f64>) {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
    let x: Vec<f64> = (0..rows * columns).map(|_| random.random()).collect();
    let respond = |x: &[f64]| (9.0 * x[0]).sin() * x[columns - 1] + random.random::<f64>();
    let y = x.chunks(columns).map(respond).collect();
    (x, y)
}

fn tuning(criterion: &mut Criterion) {
    let (x, y) = sample(3000, 1);
    let x = Frame::from_rows(&x, 1).unwrap();
    criterion.bench_function("leave-one-out bandwidth, 3000 rows", |bench| {
        bench.iter(|| KernelRegression::default().fit(&x, &y[..]).unwrap());
    });
}

fn loess(criterion: &mut Criterion) {
    let loess =
        Loess { span: Span::Fixed(0.05), surface: Surface::Interpolate, ..Loess::default() };
    let row = [0.3, 0.6].map(Value::Number);
    for rows in [10_000, 1_000_000] {
        let (x, y) = sample(rows, 2);
        let x = Frame::from_rows(&x, 2).unwrap();
        criterion.bench_function(&format!("loess fit, {rows} x 2"), |bench| {
            bench.iter(|| loess.fit(&x, &y[..]).unwrap());
        });
        let model = loess.fit(&x, &y[..]).unwrap();
        criterion.bench_function(&format!("one row after {rows}"), |bench| {
            bench.iter(|| model.predict_row(black_box(&row)).unwrap());
        });
        let band = Output::Interval(Band::Prediction, 0.9);
        model.evaluate_row(&row, band).unwrap();
        criterion.bench_function(&format!("one band after {rows}"), |bench| {
            bench.iter(|| model.evaluate_row(black_box(&row), band).unwrap());
        });
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10);
    targets = tuning, loess
}
criterion_main!(benches);
