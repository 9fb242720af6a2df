use proptest::prelude::*;

use super::infix::joined;
use super::*;

/// A tree of thresholds over the whole numbers of `range`, whose leaves are those numbers.
fn search(range: std::ops::Range<usize>, share: f64) -> Expr {
    if range.len() == 1 {
        return (range.start as f64).into();
    }
    let cut = range.start + ((range.len() as f64 * share) as usize).clamp(1, range.len() - 1);
    let limit = cut as f64 - 0.5;
    Expr::fork([
        (Cond::AtMost(Expr::Column(0), limit), search(range.start..cut, share)),
        (Cond::Above(Expr::Column(0), limit), search(cut..range.end, share)),
    ])
}

fn holds(cond: &Cond, x: f64) -> bool {
    match cond {
        Cond::AtMost(_, limit) => x <= *limit,
        Cond::Above(_, limit) => x > *limit,
        Cond::All(parts) => parts.iter().all(|part| holds(part, x)),
        _ => unreachable!(),
    }
}

/// The leaf for `x`, and the number of choices around it.
fn walk(expr: &Expr, x: f64) -> (&Expr, usize) {
    let Expr::Choice(choice) = expr else { return (expr, 0) };
    let arm = choice.arms.iter().find(|(when, _)| holds(when, x));
    let (leaf, depth) = walk(arm.map_or(&choice.otherwise, |arm| &arm.1), x);
    (leaf, depth + 1)
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(24))]

    #[test]
    fn flattening_keeps_every_leaf_and_bounds_the_nesting(
        leaves in 1_usize..1500,
        share in 0.02..0.98,
    ) {
        let tree = search(0..leaves, share);
        for x in (0..leaves).map(|leaf| leaf as f64) {
            let (leaf, depth) = walk(&tree, x);
            prop_assert_eq!(leaf, &Expr::Number(x));
            prop_assert!(depth <= 6);
        }
    }

    #[test]
    fn literals_read_back_exactly(number in prop::num::f64::NORMAL | prop::num::f64::SUBNORMAL) {
        for dialect in [Dialect::DuckDb, Dialect::Sqlite, Dialect::Postgres] {
            let text = dialect.number(number).replace("::float8", "").replace(['(', ')'], "");
            let parts = text.split(" / ").map(|part| part.parse::<f64>().unwrap());
            prop_assert_eq!(parts.reduce(|top, bottom| top / bottom), Some(number));
        }
    }
}

#[test]
fn long_lists_are_grouped() {
    let text = joined("+", vec!["x".to_owned(); 201], None);
    let hundred = vec!["x"; 100].join(" + ");
    assert_eq!(text, format!("({hundred}) + ({hundred}) + x"));
}

#[test]
fn labels_are_typed_only_if_all_can_be() {
    let bare = |labels: [&str; 2]| Labels::Typed.bare(&labels.map(String::from));
    assert!(bare(["-1", "7"]) && bare(["False", "True"]));
    assert!(!bare(["01", "7"]) && !bare(["1", "True"]) && !bare(["1", "1; --"]));
}
