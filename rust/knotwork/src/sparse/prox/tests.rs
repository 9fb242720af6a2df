use proptest::prelude::*;

use super::*;

/// Whole numbers, so that ties and full edges inside regions are common.
fn values(len: usize) -> impl Strategy<Value = Vec<f64>> {
    prop::collection::vec((-6..7).prop_map(f64::from), len)
}

fn weights(len: usize, least: u8) -> impl Strategy<Value = Vec<f64>> {
    prop::collection::vec((least..5).prop_map(|weight| f64::from(weight) / 2.0), len)
}

fn graphs() -> impl Strategy<Value = (Graph, Vec<f64>)> {
    (1..14usize, 0..30usize).prop_flat_map(|(nodes, edges)| {
        (prop::collection::vec([0..nodes, 0..nodes], edges), weights(edges, 0), values(nodes))
            .prop_map(move |(edges, weights, v)| {
                (Graph::new(nodes, &edges, Some(&weights)).unwrap(), v)
            })
    })
}

fn prox(graph: &Graph, v: &[f64], sparsity: f64, fusion: f64) -> Vec<f64> {
    let mut fit = vec![0.0; v.len()];
    FusedProx::new(graph).apply(v, sparsity, fusion, &mut fit);
    fit
}

fn distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max)
}

/// The same edges as a chain's, but turned round, so that the cuts solve it.
fn reversed_chain(nodes: usize, edge_weights: Option<&[f64]>) -> Graph {
    let edges: Vec<_> = (1..nodes).map(|node| [node, node - 1]).collect();
    Graph::new(nodes, &edges, edge_weights).unwrap()
}

proptest! {
    #[test]
    fn the_flow_proves_the_fit((graph, v) in graphs(), fusions in prop::collection::vec(0.0..4.0, 3)) {
        let mut warm = FusedProx::new(&graph);
        for fusion in fusions {
            let (fit, mut left) = (prox(&graph, &v, 0.0, fusion), v.clone());
            for ((from, to, weight), flow) in graph.edges().zip(warm.flow(&v, fusion)) {
                let (fall, limit) = (fit[from] - fit[to], fusion * weight);
                prop_assert!(flow.abs() <= limit);
                prop_assert!(fall == 0.0 || (flow - limit.copysign(fall)).abs() < 1e-12);
                left[from] -= flow;
                left[to] += flow;
            }
            prop_assert!(distance(&left, &fit) < 1e-11);
        }
    }

    #[test]
    fn chains_agree_with_cuts(
        (v, w, l1, c) in (2..40usize).prop_flat_map(|n| (values(n), weights(n, 1), weights(n, 0), weights(n - 1, 0))),
        tenths in 0..60,
    ) {
        let graphs = [Graph::chain(v.len(), Some(&c)).unwrap(), reversed_chain(v.len(), Some(&c))];
        let [scan, cuts] = graphs.each_ref().map(|graph| {
            let mut fit = vec![0.0; v.len()];
            FusedProx::new(graph).apply_weighted(&v, Some(&w), Some(&l1), f64::from(tenths) / 10.0, &mut fit);
            fit
        });
        prop_assert!(distance(&scan, &cuts) < 1e-12);
    }

    #[test]
    fn equal_l1_weights_are_a_soft_threshold((graph, v) in graphs(), sparsity in 0.0..3.0, fusion in 0.0..3.0) {
        let mut fit = vec![0.0; v.len()];
        FusedProx::new(&graph).apply_weighted(&v, None, Some(&vec![sparsity; v.len()]), fusion, &mut fit);
        prop_assert!(distance(&fit, &prox(&graph, &v, sparsity, fusion)) < 1e-12);
    }

    #[test]
    fn the_dual_norm_is_the_best_ratio_of_any_set((graph, g) in graphs(), halves in 0..3, fusion in 0.1..3.0) {
        let (sparsity, mut operator, mut centred) = (f64::from(halves) / 2.0, FusedProx::new(&graph), g.clone());
        if sparsity == 0.0 {
            operator.remove_component_means(&mut centred);
        }
        let ratio = |members: u32| {
            let set: Vec<f64> = (0..g.len()).map(|node| f64::from(members >> node & 1)).collect();
            let penalty = sparsity * f64::from(members.count_ones()) + fusion * graph.variation(&set);
            let mass: f64 = set.iter().zip(&centred).map(|(member, g)| member * g).sum();
            if penalty > 0.0 { mass.abs() / penalty } else { 0.0 }
        };
        prop_assume!(g.len() < 10);
        let best = (0..1 << g.len()).map(ratio).fold(0.0, f64::max);
        prop_assert!((operator.dual_norm(&g, sparsity, fusion) - best).abs() < 1e-11 * (1.0 + best));
    }

    #[test]
    fn images_agree_with_their_edge_lists(
        (shape, v) in [2..40usize, 2..7usize].prop_flat_map(|shape| (Just(shape), values(shape[0] * shape[1]))),
        tenths in 1..40,
    ) {
        let (grid, fusion) = (Graph::grid(&shape, None).unwrap(), f64::from(tenths) / 10.0);
        let edges: Vec<_> = grid.edges().map(|(from, to, _)| [from, to]).collect();
        let listed = prox(&Graph::new(v.len(), &edges, None).unwrap(), &v, 0.0, fusion);
        let fit = prox(&grid, &v, 0.0, fusion);
        prop_assert!(distance(&fit, &listed) < 1e-11);
        prop_assert_eq!(grid.regions(&fit), grid.regions(&listed));
    }
}

#[test]
fn smooth_chains_reach_the_hulls_and_stay_exact() {
    let n = 3000;
    let v: Vec<f64> = (0..n).map(|at| (at as f64 / 300.0).sin() + at as f64 / 1e3).collect();
    let c: Vec<f64> = (1..n).map(|at| 1.0 + (at / 700) as f64).collect();
    for edge_weights in [None, Some(c.as_slice())] {
        let fit = prox(&Graph::chain(n, edge_weights).unwrap(), &v, 0.0, 20.0);
        assert!(distance(&fit, &prox(&reversed_chain(n, edge_weights), &v, 0.0, 20.0)) < 1e-11);
    }
}

#[test]
fn enormous_fusion_gives_the_mean() {
    for graph in [Graph::chain(4, None), Graph::grid(&[2, 2], None), Ok(reversed_chain(4, None))] {
        let graph = graph.unwrap();
        for fusion in [1e17, f64::INFINITY] {
            assert!(distance(&prox(&graph, &[1.0, 5.0, 2.0, 8.0], 0.0, fusion), &[4.0; 4]) < 1e-14);
        }
    }
}

#[test]
fn a_certain_jump_is_one_of_the_whole_fit() {
    let y: Vec<f64> =
        (0..4000).map(|at| f64::from(at / 700 % 2) + f64::from(at * at).sin()).collect();
    for fusion in [0.05, 3.0, 40.0] {
        let chain = Chain { y: &y, weights: None, edge_weights: None, fusion, ends: [0.0; 2] };
        let (at, flow) = chain.certain_jump(1000, 2000).unwrap();
        let fit = prox(&Graph::chain(y.len(), None).unwrap(), &y, 0.0, fusion);
        assert!(fit[at - 1] != fit[at] && flow == fusion.copysign(fit[at - 1] - fit[at]));
    }
}
