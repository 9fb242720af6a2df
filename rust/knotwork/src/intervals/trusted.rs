//! The range of predictions that the held-out rows bear out.
//!
//! A stray prediction errs by as much as it strays, and strays are too few for a spread to follow.
//! So the interval of a prediction outside this range reaches back to that at the range's end.

use serde::{Deserialize, Serialize};

use crate::num::{sort, stats};

/// The score can be level over a stretch. Rounding must not choose among its places.
const TIE: f64 = 1e-9;

/// The least and the greatest trusted prediction.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Trusted(#[serde(with = "crate::serial::reals")] pub [f64; 2]);

impl Default for Trusted {
    fn default() -> Self {
        Self([f64::NEG_INFINITY, f64::INFINITY])
    }
}

impl Trusted {
    /// The range with the least interval score, in which a miss costs `charge` times its distance.
    /// Each row's interval reaches its `margins` below and above its prediction.
    pub fn new(
        responses: &[f64],
        predictions: &[f64],
        margins: &[[f64; 2]],
        weights: &[f64],
        charge: f64,
    ) -> Self {
        let widths: Vec<f64> = margins.iter().map(|[below, above]| below + above).collect();
        // Misses that add up to less than the width of one interval are taken for chance.
        let chance = charge * stats::average(&widths, Some(weights), |width| width);
        // The lower end is the upper end of the mirror image.
        Self([(-1.0, 1), (1.0, 0)].map(|(sign, inward)| {
            // Once the end comes in past a prediction, its interval widens until it holds the
            // response, and beyond.
            let (mut places, mut turns) = (Vec::new(), Vec::new());
            for (row, &weight) in weights.iter().enumerate() {
                let (from, holds) =
                    (sign * predictions[row], sign * responses[row] + margins[row][inward]);
                places.push(from);
                turns.push(weight);
                if holds < from {
                    places.extend([from, holds]);
                    turns.extend([-charge * weight, charge * weight]);
                }
            }
            sign * lowest_point(&places, &turns, chance)
        }))
    }

    /// Where the lower and the upper limit of a prediction start from.
    #[inline]
    pub fn starts(self, prediction: f64) -> [f64; 2] {
        let [low, high] = self.0;
        [
            if prediction > high { high } else { prediction },
            if prediction < low { low } else { prediction },
        ]
    }
}

/// The place where a broken line is lowest. It is 0 at the greatest of `places`, and on the way
/// down from there its slope grows by `turns`. A dip that is not below `-depth` does not count.
fn lowest_point(places: &[f64], turns: &[f64], depth: f64) -> f64 {
    let order = sort::argsort(places);
    let mut last = order.last().map_or(f64::INFINITY, |&at| places[at as usize]);
    let (mut height, mut slope, mut best) = (0.0, 0.0, (-depth, last));
    for at in order.into_iter().rev().map(|at| at as usize) {
        height += slope * (last - places[at]);
        (last, slope) = (places[at], slope + turns[at]);
        if height < best.0 - TIE * depth {
            best = (height, last);
        }
    }
    best.1
}
