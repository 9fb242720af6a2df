use proptest::prelude::*;

use super::*;
use crate::Exec;

/// Columns with many ties, a query and a leaf size.
fn cases() -> impl Strategy<Value = (Vec<Vec<f64>>, Vec<f64>, usize)> {
    let value = || prop_oneof![(-3..3).prop_map(f64::from), -3.0..3.0];
    (1..5usize, 0..200usize).prop_flat_map(move |(dims, len)| {
        let columns = prop::collection::vec(prop::collection::vec(value(), len), dims);
        (columns, prop::collection::vec(value(), dims), 1..80usize)
    })
}

fn build(columns: &[Vec<f64>], leaf_size: usize) -> KdTree {
    let columns: Vec<&[f64]> = columns.iter().map(Vec::as_slice).collect();
    KdTree::new(&columns, leaf_size, &Manhattan, &Exec::serial()).unwrap()
}

/// The distance to every point, in tree order.
fn distances<D: Distance>(tree: &KdTree, query: &[f64], distance: &D) -> Vec<f64> {
    let mut totals = vec![0.0; tree.len()];
    for (axis, &at) in query.iter().enumerate() {
        distance.accumulate(axis, at, tree.column(axis), &mut totals);
    }
    totals
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn nodes_hold_their_points((columns, query, leaf_size) in cases()) {
        let tree = build(&columns, leaf_size);
        for (axis, column) in columns.iter().enumerate() {
            prop_assert_eq!(tree.permuted(column), tree.column(axis));
        }
        let all = distances(&tree, &query, &Chebyshev);
        for node in 0..tree.node_count() {
            let gap = tree.gap(node, &query, &Chebyshev);
            prop_assert!(all[tree.range(node)].iter().all(|&distance| distance >= gap));
            if let Some([left, right]) = tree.children(node) {
                prop_assert_eq!(tree.range(left).end, tree.range(right).start);
                prop_assert!(tree.high(left).iter().zip(tree.low(right)).any(|(a, b)| a <= b));
            } else {
                let small = tree.range(node).len() <= leaf_size;
                prop_assert!(small || tree.low(node) == tree.high(node));
            }
        }
    }

    #[test]
    fn nearest_matches_a_sort((columns, query, leaf_size) in cases(), count in 0..220usize) {
        let tree = build(&columns, leaf_size);
        let mut expected = distances(&tree, &query, &SquaredEuclidean);
        expected.sort_by(f64::total_cmp);
        expected.truncate(count);
        let mut found = Vec::new();
        let radius = tree.nearest(&query, count, &SquaredEuclidean, &mut found);
        prop_assert_eq!(radius, expected.last().copied().unwrap_or(f64::INFINITY));
        let mut found: Vec<f64> = found.iter().map(|point| point.distance).collect();
        found.sort_by(f64::total_cmp);
        prop_assert_eq!(found, expected);
    }

    #[test]
    fn range_visits_miss_nothing((columns, query, leaf_size) in cases(), radius in 0.0..6.0) {
        let tree = build(&columns, leaf_size);
        let mut visits = vec![0; tree.len()];
        tree.visit_within(&query, radius, &Manhattan, |run| run.for_each(|at| visits[at] += 1));
        for (distance, visits) in distances(&tree, &query, &Manhattan).into_iter().zip(visits) {
            prop_assert!(visits == 1 || (visits == 0 && distance > radius));
        }
    }
}

#[test]
fn equal_points_share_one_leaf() {
    assert_eq!(build(&[vec![1.0; 20_000], vec![2.0; 20_000]], 16).node_count(), 1);
}
