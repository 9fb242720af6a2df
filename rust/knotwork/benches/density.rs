//! The k-d tree, the kernel-sum engine, and single rows of the density models.

use std::hint::black_box;
use std::sync::Arc;

use criterion::{Criterion, criterion_group, criterion_main};
use knotwork::kernel::density::{NaiveParams, Params};
use knotwork::kernel::sum::{KernelSum, Options, Sources};
use knotwork::kernel::{Kernel, Metric};
use knotwork::num::folds::rng;
use knotwork::{Data, Estimator, Exec, Frame, Predictor, Value};
use rand::RngExt;

const ROWS: usize = 20_000;

/// Bell-shaped columns with a standard deviation of 1.
fn columns(rows: usize, dims: usize, seed: u64) -> Vec<Vec<f64>> {
    let mut rng = rng(seed);
    let mut draw = || (0..12).map(|_| rng.random::<f64>() - 0.5).sum::<f64>();
    (0..dims).map(|_| (0..rows).map(|_| draw()).collect()).collect()
}

fn slices(columns: &[Vec<f64>]) -> Vec<&[f64]> {
    columns.iter().map(Vec::as_slice).collect()
}

fn sums(criterion: &mut Criterion) {
    let (exec, metric) = (Exec::serial(), Metric::Euclidean);
    for dims in [1, 2, 8] {
        let (points, queries) = (columns(ROWS, dims, 0), columns(256, dims, 1));
        let arrange = || Sources::new(&slices(&points), None, &[], metric, &exec).unwrap();
        criterion.bench_function(&format!("tree/{dims}-D"), |bencher| bencher.iter(arrange));
        for kernel in [Kernel::Gaussian, Kernel::Epanechnikov] {
            let sd = (ROWS as f64).powf(-1.0 / (dims as f64 + 4.0));
            let options = Options::new(kernel, sd / kernel.axis_sd(metric, dims));
            let sum = KernelSum::new(Arc::new(arrange()), options, &exec).unwrap();
            let mut out = [0.0; 256];
            criterion.bench_function(&format!("256 sums/{}/{dims}-D", kernel.name()), |bencher| {
                bencher.iter(|| sum.block(black_box(&slices(&queries)), &mut out));
            });
        }
    }
}

fn one_row(criterion: &mut Criterion) {
    let points = columns(ROWS, 8, 0);
    let row = [Value::Number(0.3); 8];
    let plane = Frame::from_columns(slices(&points[..2]));
    let density = Params::default().fit_data(&Data::new(&plane), &Exec::default()).unwrap();
    criterion.bench_function("one row/density/2-D", |bencher| {
        bencher.iter(|| density.predict_row(black_box(&row[..2])));
    });
    let y: Vec<f64> = points[0].iter().map(|&x| f64::from(x > 0.0)).collect();
    let naive = NaiveParams::default().fit(&Frame::from_columns(slices(&points)), &y[..]).unwrap();
    let mut out = [0.0; 2];
    criterion.bench_function("one row/naive Bayes/8 columns", |bencher| {
        bencher.iter(|| naive.predict_row_into(black_box(&row), &mut out));
    });
}

criterion_group!(benches, sums, one_row);
criterion_main!(benches);
