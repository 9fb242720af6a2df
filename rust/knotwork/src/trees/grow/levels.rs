//! The best split of a categorical column for a numeric target.
//!
//! The levels are ordered by their mean, and every cut of that order is tried. For sums of squares
//! that finds the best of all subsets (Fisher, 1958). Among many levels that best is
//! mostly luck, so its gain counts only as far as the levels differ by more than their rows do.

use super::spread::{Node, Sums};
use super::{Choice, Division, TIE};

/// With more levels than this in its column, a split's gain is discounted. Model trees are pruned and
/// smoothed, and so bear more.
pub(super) fn many(linear: bool) -> usize {
    if linear { 32 } else { 16 }
}

/// The share of a split's gain that would be left without the noise in the levels' means, if any.
///
/// With F the ratio of the variances between and within the levels, 1 - 1 / F of a difference in
/// means is real. `between` is the share of the sum of squares that lies between levels of these
/// `sizes`. A level of one row shows nothing of the variance within, so it counts with all of it.
pub(super) fn credit(between: f64, sizes: impl Iterator<Item = usize>) -> Option<f64> {
    let [levels, single, rows] = sizes
        .fold([0; 3], |[levels, single, rows], size| {
            [levels + 1, single + usize::from(size == 1), rows + size]
        })
        .map(|count| count as f64);
    let within = ((1.0 - between).max(0.0) + single / (rows - 1.0)) / (rows - levels + single);
    let real = 1.0 - within * (levels - 1.0) / between;
    (between > 0.0 && real > TIE.sqrt()).then_some(real)
}

pub(super) fn best_subset(
    node: &Node,
    position: usize,
    levels: &mut Vec<(u32, Sums)>,
) -> Option<Choice> {
    let column = &node.rows.columns[position];
    // Sort order keeps each level's rows together, so the cost ignores levels absent from the node.
    levels.clear();
    levels.extend(column.runs().map(|(code, rows)| (code, node.sums(rows))));
    if !column.many_levels {
        return best_cut(node, position, levels, 1.0);
    }
    let between: f64 = levels.iter().map(|(_, sums)| sums.sum * sums.sum / sums.weight).sum();
    let cut = credit(between / node.total.squares, levels.iter().map(|(_, sums)| sums.rows))
        .and_then(|credited| best_cut(node, position, levels, credited));
    let beats = |lone: &Choice| cut.as_ref().is_none_or(|cut| lone.gain > cut.gain + TIE);
    best_level(node, position, levels).filter(beats).or(cut)
}

fn allows(node: &Node, left: Sums) -> bool {
    let (rows, weight) = (node.total.rows - left.rows, node.total.weight - left.weight);
    node.min_side.allows([left.rows, rows], [left.weight, weight])
}

/// One large level against the rest, which many small ones would hide from [`credit`]. Its gain
/// counts as far as its squared z-score passes that of the luckiest among so many.
fn best_level(node: &Node, position: usize, levels: &[(u32, Sums)]) -> Option<Choice> {
    /// The mean of fewer rows is too far from normal.
    const FEWEST_ROWS: usize = 30;
    /// Noise passes this margin about once in a hundred nodes.
    const MARGIN: f64 = 6.0;
    let (total, luck) = (node.total, 2.0 * (levels.len() as f64).ln() + MARGIN);
    let mut best = (0.0, None);
    for &(code, sums) in levels {
        if sums.rows.min(total.rows - sums.rows) >= FEWEST_ROWS && allows(node, sums) {
            let between = sums.sum * sums.sum / (sums.weight * (1.0 - sums.weight / total.weight));
            let real = 1.0 - luck * total.squares / (between * total.rows as f64);
            let gain = real.max(0.0) * node.gain(sums);
            if gain > best.0 + TIE {
                best = (gain, Some(code));
            }
        }
    }
    let lone = best.1?;
    let others = levels.iter().map(|level| level.0).filter(|&code| code != lone).collect();
    Some(Choice {
        column: position,
        division: Division::Levels([vec![lone], others]),
        gain: best.0,
    })
}

fn best_cut(
    node: &Node,
    position: usize,
    levels: &mut [(u32, Sums)],
    credited: f64,
) -> Option<Choice> {
    // Rounded, so that equal means keep the order of their codes whatever the units.
    let steps = (node.total.weight / node.total.squares).sqrt() / TIE;
    levels.sort_by_key(|(_, sums)| (sums.sum / sums.weight * steps) as i64);

    let (mut left, mut best) = (Sums::default(), None);
    for (count, (_, sums)) in (1..levels.len()).zip(levels.iter()) {
        left = left.plus(*sums);
        if allows(node, left) {
            let gain = node.gain(left);
            if best.is_none_or(|(_, best)| gain > best + TIE) {
                best = Some((count, gain));
            }
        }
    }
    best.map(|(count, gain)| {
        let sides = <[_; 2]>::from(levels.split_at(count));
        let sides = sides.map(|side| side.iter().map(|level| level.0).collect());
        Choice { column: position, division: Division::Levels(sides), gain: credited * gain }
    })
}
