use proptest::prelude::*;

use super::*;
use crate::sparse::prox::{FusedProx, Graph};
use crate::{Column, Estimator, Exec, Frame, Predictor};

fn fit(y: &[f64], graph: &Graph, fusion: f64, exec: &Exec) -> FusedSignal {
    fused_signal(y, None, graph, Fusion::Value(fusion).into(), exec).unwrap()
}

fn close(a: &[f64], b: &[f64], tolerance: f64) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| (a - b).abs() <= tolerance)
}

/// Steps under noise that needs no generator.
fn steps(points: usize) -> Vec<f64> {
    (0..points).map(|at| (at / 900 % 3) as f64 + ((at * at) as f64).sin()).collect()
}

proptest! {
    #[test]
    fn the_path_passes_through_every_fit(y in prop::collection::vec((-4..5).prop_map(f64::from), 1..40), fusion in 0.0..9.0) {
        let (chain, exec) = (Graph::chain(y.len(), None).unwrap(), Exec::serial());
        let path = fused_signal_path(&y, None, &chain, &exec).unwrap();
        let direct = fit(&y, &chain, fusion, &exec);
        prop_assert!(close(&path.values(&[fusion], 0.0).unwrap(), &direct.values, 1e-12));
        prop_assert_eq!(path.n_segments[path.fusions.partition_point(|&knot| knot > fusion)], direct.df);
        prop_assert!((path.fusions[0] - FusedProx::new(&chain).dual_norm(&y, 0.0, 1.0)).abs() < 1e-12);
    }

    #[test]
    fn a_trend_leaves_residuals_that_no_polynomial_explains(
        rows in prop::collection::vec((0..60, -9..9), 8..50), degree in 0..4usize, fusion in 0.01..50.0,
    ) {
        let (x, y): (Vec<f64>, Vec<f64>) = rows.iter().map(|&(x, y)| (f64::from(x) / 8.0, f64::from(y))).unzip();
        let frame = Frame::from_columns([Column::from(&x[..])]);
        let trend = TrendFilter { degree, fusion: Some(fusion), ..TrendFilter::default() }.fit(&frame, &y[..]).unwrap();
        prop_assert!(trend.warnings().is_empty() && trend.gap() < 1e-7);
        for power in 0..=degree as i32 {
            let moment: f64 = x.iter().zip(&y).map(|(&x, y)| (y - trend.at(x)) * x.powi(power)).sum();
            prop_assert!(moment.abs() < 1e-7);
        }
    }
}

#[test]
fn a_long_chain_solved_in_stretches_equals_one_solved_whole() {
    let y = steps(150_000);
    let (chain, mut whole) = (Graph::chain(y.len(), None).unwrap(), vec![0.0; y.len()]);
    for fusion in [0.05, 3.0, 200.0] {
        let split = fit(&y, &chain, fusion, &Exec::default());
        FusedProx::new(&chain).apply(&y, 0.0, fusion, &mut whole);
        assert!(close(&split.values, &whole, 1e-12));
        assert_eq!(split.segments().labels(), chain.regions(&split.values).of);
        assert!(split.gap < 1e-18 * split.objective);
    }
}

#[test]
fn an_image_stopped_early_is_within_its_gap() {
    let (y, image) = (steps(70 * 45), Graph::grid(&[70, 45], None).unwrap());
    let exact = fit(&y, &image, 1.5, &Exec::serial());
    let params = SignalParams { tol: Some(1e-3), ..Fusion::Value(1.5).into() };
    let quick = fused_signal(&y, None, &image, params, &Exec::default()).unwrap();
    assert!(exact.exact && !quick.exact && quick.gap <= 1e-3 * quick.objective);
    assert!(quick.objective - exact.objective <= quick.gap + 1e-12 * exact.objective);
}
