use proptest::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::kernel::Kernel;
use crate::{Estimator, Frame, Predictor, Value};

/// Two columns, row-major, and a noisy response.
fn sample(rows: usize, seed: u64) -> (Vec<f64>, Vec<f64>) {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let x: Vec<f64> = (0..2 * rows).map(|_| random.random()).collect();
    let y = x.chunks(2).map(|x| (3.0 * x[0]).sin() * x[1] + 0.2 * random.random::<f64>()).collect();
    (x, y)
}

fn fit<E: Estimator>(estimator: &E, (x, y): &(Vec<f64>, Vec<f64>)) -> E::Model {
    estimator.fit(&Frame::from_rows(x, 2).unwrap(), &y[..]).unwrap()
}

fn slim() -> KernelRegression {
    let (bandwidth, variance) = (Bandwidth::Fixed(0.3), Variance::Local);
    KernelRegression { bandwidth, variance, keep_data: false, ..KernelRegression::default() }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(32))]

    #[test]
    fn degree_zero_is_the_weighted_mean(
        seed: u64, rows in 20..200_usize, kernel in prop::sample::select(&Kernel::ALL[..]), at in [0.0..1.0_f64, 0.0..1.0],
    ) {
        let data = sample(rows, seed);
        let bandwidth = Bandwidth::PerColumn(vec![0.7, 1.5]);
        let model = fit(&KernelRegression { degree: 0, kernel, bandwidth, ..KernelRegression::default() }, &data);
        let heights = || data.0.chunks(2).map(|x| kernel.at(((x[0] - at[0]) / 0.7).hypot((x[1] - at[1]) / 1.5)));
        let mean = heights().zip(&data.1).map(|(height, y)| height * y).sum::<f64>() / heights().sum::<f64>();
        prop_assert!((model.predict_row(&at.map(Value::Number)).unwrap() - mean).abs() < 1e-12);
    }

    #[test]
    fn loess_reproduces_a_quadratic_and_its_gradient(
        seed: u64, span in 0.3..2.0, [a, b] in [-0.5..1.5_f64, -0.5..1.5], interpolate: bool,
    ) {
        let quadratic = |a: f64, b: f64| 1.0 + a * a - 3.0 * a * b + b;
        let x = sample(80, seed).0;
        let y = x.chunks(2).map(|x| quadratic(x[0], x[1])).collect();
        let surface = if interpolate { Surface::Interpolate } else { Surface::Direct };
        let model = fit(&Loess { span: Span::Fixed(span), surface, ..Loess::default() }, &(x, y));
        let row = [a, b].map(Value::Number);
        prop_assert!((model.predict_row(&row).unwrap() - quadratic(a, b)).abs() < 1e-9);
        let gradient = model.evaluate_row(&row, Output::Gradient).unwrap();
        prop_assert!((gradient[0] - 2.0 * a + 3.0 * b).hypot(gradient[1] + 3.0 * a - 1.0) < 1e-7);
    }
}

#[test]
fn a_loaded_model_gives_the_same_bands() {
    let (data, points) = (sample(150, 0), sample(20, 1).0);
    let points = Frame::from_rows(&points, 2).unwrap();
    let robust = Loess { robust: true, variance: Variance::Local, ..Loess::default() };
    for model in [fit(&slim(), &data), fit(&robust, &data)] {
        let loaded =
            crate::Model::from_json(crate::Model::from(model.clone()).to_json().unwrap()).unwrap();
        let loaded: &Model = loaded.downcast().unwrap();
        for output in
            [Output::ValueAndStd, Output::Interval(Band::Prediction, 0.9), Output::Gradient]
        {
            assert_eq!(
                loaded.evaluate(&points, output).unwrap(),
                model.evaluate(&points, output).unwrap()
            );
        }
    }
}

#[test]
fn a_damaged_model_is_refused() {
    use serde_json::json;
    let data = sample(40, 0);
    let kept = fit(&Loess { robust: true, ..Loess::default() }, &data);
    let [kept, slim] =
        [kept, fit(&slim(), &data)].map(|model| serde_json::to_value(model).unwrap());
    let damages = [
        (&kept, "/rows/y", json!([1.0])),
        (&kept, "/rows/x/3", json!(1e200)),
        (&kept, "/rows/robustness/0", json!(-1.0)),
        (&kept, "/rows/dropped", json!([99])),
        (&kept, "/rows", json!(null)),
        (&kept, "/scales", json!([1.0])),
        (&kept, "/settings/degree", json!(3)),
        (&kept, "/settings/kernel", json!("gaussian")),
        (&slim, "/mesh/nodes/0", json!(0)),
        (&slim, "/mesh/nodes/1", json!(-9999)),
        (&slim, "/mesh/gaps", json!([])),
        (&slim, "/mesh/grid/axes", json!([0])),
        (&slim, "/mesh/grid/high/0", json!(-1.0)),
        (&slim, "/uncertainty/noise", json!(null)),
    ];
    for (model, path, value) in damages {
        let mut damaged = model.clone();
        *damaged.pointer_mut(path).unwrap() = value;
        assert!(serde_json::from_value::<Model>(damaged).is_err(), "{path}");
    }
}
