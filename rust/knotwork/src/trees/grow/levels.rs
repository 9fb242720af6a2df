//! The best split of a categorical column for a numeric target.
//!
//! The levels are ordered by their mean, and every cut of that order is tried. For sums of squares
//! that finds the best of all subsets (Fisher, 1958).

use super::spread::{Node, Sums};
use super::{Choice, Division, TIE};

pub(super) fn best_subset(
    node: &Node,
    position: usize,
    levels: &mut Vec<(u32, Sums)>,
) -> Option<Choice> {
    let column = &node.rows.columns[position];
    // Sort order keeps each level's rows together, so the cost ignores levels absent from the node.
    levels.clear();
    let (mut code, mut sums) = (column.ranked(0), Sums::default());
    for &row in column.order.iter() {
        let row = row as usize;
        if column.values[row] != code {
            levels.push((code as u32, std::mem::take(&mut sums)));
            code = column.values[row];
        }
        sums.push(node.residuals[row], node.rows.weights[row]);
    }
    levels.push((code as u32, sums));
    // Rounded, so that equal means keep the order of their codes whatever the units.
    let steps = (node.total.weight / node.total.squares).sqrt() / TIE;
    levels.sort_by_key(|(_, sums)| (sums.sum / sums.weight * steps) as i64);

    let (mut left, mut best) = (Sums::default(), None);
    for (count, (_, sums)) in (1..levels.len()).zip(levels.iter()) {
        left = left.plus(*sums);
        let (rows, weight) = (node.total.rows - left.rows, node.total.weight - left.weight);
        if node.min_side.allows([left.rows, rows], [left.weight, weight]) {
            let gain = node.gain(left);
            if best.is_none_or(|(_, best)| gain > best + TIE) {
                best = Some((count, gain));
            }
        }
    }
    best.map(|(count, gain)| {
        let sides = <[_; 2]>::from(levels.split_at(count));
        let sides = sides.map(|side| side.iter().map(|level| level.0).collect());
        Choice { column: position, division: Division::Levels(sides), gain }
    })
}
