use proptest::prelude::*;

use super::*;

/// Evenly mixed numbers in [0, 1), without a generator's state.
fn scattered(count: usize, salt: u64) -> Vec<f64> {
    let mix = |index: u64| {
        let bits = (index + (salt << 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        ((bits ^ (bits >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 11) as f64
            / (1u64 << 53) as f64
    };
    (0..count as u64).map(mix).collect()
}

struct Case {
    columns: Vec<Vec<f64>>,
    weights: Vec<f64>,
    values: Vec<f64>,
}

impl Case {
    fn new(count: usize, dims: usize, salt: u64) -> Self {
        let columns = (0..dims as u64).map(|axis| scattered(count, salt + axis)).collect();
        let weights = scattered(count, salt + 50).iter().map(|u| 0.01 + u).collect();
        Self {
            columns,
            weights,
            values: scattered(count, salt + 51).iter().map(|u| u - 0.5).collect(),
        }
    }

    fn slices(&self) -> Vec<&[f64]> {
        self.columns.iter().map(Vec::as_slice).collect()
    }

    fn engine(&self, options: Options) -> KernelSum {
        let exec = Exec::serial();
        let sources = Sources::new(
            &self.slices(),
            Some(&self.weights),
            &[&self.values],
            Metric::Euclidean,
            &exec,
        );
        KernelSum::new(Arc::new(sources.unwrap()), options, &exec).unwrap()
    }

    /// The log sum and the mean value, term by term.
    fn direct(&self, options: Options, query: &[f64], own: Option<usize>) -> [f64; 2] {
        let log_term = |row: usize| {
            let squares: f64 =
                self.columns.iter().zip(query).map(|(c, q)| (c[row] - q).powi(2)).sum();
            let (u, kernel) = (squares.sqrt() / options.bandwidth, options.kernel);
            let log = if kernel.is_compact() { kernel.at(u).ln() } else { -kernel.decay(u) };
            if own == Some(row) { f64::NEG_INFINITY } else { log + self.weights[row].ln() }
        };
        let logs: Vec<f64> = (0..self.weights.len()).map(log_term).collect();
        let top = logs.iter().copied().fold(f64::MIN, f64::max);
        let total: f64 = logs.iter().map(|log| (log - top).exp()).sum();
        let weighted: f64 =
            logs.iter().zip(&self.values).map(|(log, v)| (log - top).exp() * v).sum();
        [top + total.ln(), weighted / total]
    }
}

fn agrees(found: &[f64], [log, mean]: [f64; 2], rtol: f64) -> bool {
    let tolerance = rtol + 1e-11 + 1e-15 * log.abs();
    let empty = log == f64::NEG_INFINITY;
    let close = (found[0] - log).abs() <= tolerance && (found[1] - mean).abs() <= tolerance;
    if empty { found[0] == log && found[1].is_nan() } else { close }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(48))]

    #[test]
    fn sums_keep_their_tolerance_alone_and_together(
        count in 1..1500usize,
        dims in prop::sample::select(vec![1usize, 1, 2, 3, 5]),
        kernel in prop::sample::select(Kernel::ALL.to_vec()),
        log_bandwidth in -6.0..2.0f64,
        rtol in prop::sample::select(vec![0.0, 1e-6, 1e-3]),
        salt in 0..1000u64,
    ) {
        let case = Case::new(count, dims, salt);
        let options = Options { kernel, bandwidth: log_bandwidth.exp(), rtol, atol: 0.0 };
        let sum = case.engine(options);
        let mut queries = Case::new(10, dims, salt + 100);
        queries.columns[0].iter_mut().for_each(|x| *x = 3.0 * *x - 1.0);
        let rows = sum.evaluate(&queries.slices(), &Exec::default()).unwrap();
        for (row, found) in rows.chunks(2).enumerate() {
            let query: Vec<f64> = queries.columns.iter().map(|column| column[row]).collect();
            prop_assert!(agrees(found, case.direct(options, &query, None), rtol));
            let mut alone = [0.0; 2];
            sum.at(&query, &mut alone);
            prop_assert_eq!(alone[0].to_bits(), found[0].to_bits());
        }
    }
}

#[test]
fn leaving_one_out_keeps_the_tolerance_of_what_is_left() {
    for (kernel, dims) in [
        (Kernel::Gaussian, 1),
        (Kernel::Gaussian, 2),
        (Kernel::Tricube, 1),
        (Kernel::Exponential, 4),
    ] {
        let mut case = Case::new(600, dims, 7);
        case.columns[0][0] = 5.0;
        case.weights[50] = 1e9;
        let options = Options::new(kernel, 0.3);
        let rows = case.engine(options).leave_one_out(&Exec::default()).unwrap();
        for row in (0..600).step_by(50) {
            let query: Vec<f64> = case.columns.iter().map(|column| column[row]).collect();
            assert!(agrees(
                &rows[2 * row..],
                case.direct(options, &query, Some(row)),
                options.rtol
            ));
        }
    }
}

#[test]
fn crowded_points_go_on_the_lattice_beside_an_outlier() {
    let mut case = Case::new(3000, 1, 3);
    case.columns[0][0] = 1e9;
    assert!(case.engine(Options::new(Kernel::Gaussian, 0.05)).patches.is_some());
}

#[test]
fn grids_keep_their_tolerance() {
    for (count, dims, nodes) in [(5, 1, 40), (4000, 1, 33), (300, 2, 9), (50, 3, 4)] {
        let case = Case::new(count, dims, 11);
        for kernel in Kernel::ALL {
            let options = Options::new(kernel, 0.31);
            let axes =
                vec![GridAxis { first: -0.2, last: 0.9, count: nodes, bandwidth: 0.31 }; dims];
            let shape = (kernel, Metric::Euclidean);
            let sums = grid_sums(
                &case.slices(),
                Some(&case.weights),
                shape,
                &axes,
                1e-6,
                &Exec::default(),
            )
            .unwrap();
            let (peak, nodes) = (sums.iter().copied().fold(0.0, f64::max), axes[0].nodes());
            for (index, found) in sums.iter().enumerate().step_by(4) {
                let at = |axis: usize| {
                    nodes[index / nodes.len().pow((dims - 1 - axis) as u32) % nodes.len()]
                };
                let expected =
                    case.direct(options, &(0..dims).map(at).collect::<Vec<_>>(), None)[0].exp();
                assert!((found - expected).abs() <= 1e-6 * peak, "{kernel:?} in {dims}-D");
            }
        }
    }
}

#[test]
fn bad_input_is_refused() {
    let exec = Exec::serial();
    let sources = |x: &[f64], w: &[f64]| Sources::new(&[x], Some(w), &[], Metric::Euclidean, &exec);
    assert!(sources(&[], &[]).is_err());
    assert!(sources(&[f64::NAN], &[1.0]).is_err());
    assert!(sources(&[1.0], &[0.0]).is_err());
    let one = Arc::new(sources(&[1.0], &[1.0]).unwrap());
    assert!(KernelSum::new(one, Options::new(Kernel::Gaussian, 0.0), &exec).is_err());
}
