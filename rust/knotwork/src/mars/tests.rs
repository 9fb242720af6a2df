use proptest::prelude::*;
use rand::RngExt;

use super::Params;
use crate::num::folds::rng;
use crate::{Estimator, Frame, Predictor, Value};

const WIDTH: usize = 3;

/// Rows with gaps in the last column, and their response.
fn problem(rows: usize, seed: u64) -> (Vec<f64>, Vec<f64>) {
    let mut rng = rng(seed);
    let mut x: Vec<f64> = (0..rows * WIDTH).map(|_| rng.random()).collect();
    let response = |x: &[f64]| (4.0 * x[0] * x[1]).sin() + x[2] + rng.random_range(0.0..0.2);
    let y = x.chunks(WIDTH).map(response).collect();
    x.iter_mut().skip(WIDTH - 1).step_by(7 * WIDTH).for_each(|value| *value = f64::NAN);
    (x, y)
}

fn predictions(params: &Params, x: &[f64], y: &[f64]) -> Vec<f64> {
    let frame = Frame::from_rows(x, WIDTH).unwrap();
    params.fit(&frame, y).unwrap().predict(&frame).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(12))]

    #[test]
    fn a_full_cache_changes_nothing(rows in 30..300_usize, seed: u64, cache_bytes in 0..40_000_usize) {
        let (x, y) = problem(rows, seed);
        let roomy = Params { max_degree: 3, ..Params::default() };
        let capped = predictions(&Params { cache_bytes, ..roomy.clone() }, &x, &y);
        prop_assert!(capped.iter().zip(predictions(&roomy, &x, &y)).all(|(a, b)| (a - b).abs() < 1e-9));
    }

    #[test]
    fn one_row_gives_the_bits_of_a_batch(seed: u64, smooth: bool, clip_inputs: bool) {
        let ((x, y), (new, _)) = (problem(100, seed), problem(40, !seed));
        let params = Params { max_degree: 3, interaction_penalty: 0.0, smooth, clip_inputs, ..Params::default() };
        let model = params.fit(&Frame::from_rows(&x, WIDTH).unwrap(), &y).unwrap();
        let batch = model.predict(&Frame::from_rows(&new, WIDTH).unwrap()).unwrap();
        for (row, expected) in new.chunks(WIDTH).zip(batch) {
            let row: Vec<Value<'_>> = row.iter().map(|&value| value.into()).collect();
            prop_assert_eq!(model.predict_row(&row).unwrap().to_bits(), expected.to_bits());
        }
    }
}

#[test]
fn sweeps_that_pause_between_chunks_equal_whole_ones() {
    let (x, y) = problem(2 * super::sweep::CHUNK + 100, 1);
    let chunked = Params { max_degree: 2, max_terms: Some(9), ..Params::default() };
    let whole = predictions(&Params { cache_bytes: 0, ..chunked.clone() }, &x, &y);
    assert!(whole.iter().zip(predictions(&chunked, &x, &y)).all(|(a, b)| (a - b).abs() < 1e-9));
}
