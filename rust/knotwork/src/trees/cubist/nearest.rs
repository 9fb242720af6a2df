//! Which rows count as neighbours, and how much each one weighs.
//!
//! Distances are rounded to sixteenths. Rows tied for the last place share it, and of those only
//! the 20 nearest before rounding are held. Row i then proposes y_i + f(x) - f(x_i), and weighs
//! 1 / (distance + 0.5).

use smallvec::SmallVec;

use crate::kdtree::Collector;
use crate::trees::Clamp;

/// Distances are rounded to this many steps a unit.
pub(super) const STEPS: f64 = 16.0;
/// The most rows that share the places, unless more are exactly as near.
const HELD: u32 = 20;
/// Distances this close are equal. On a grid many are, and rounding must not part them.
const EQUAL: f64 = 1e-6;
/// Keeps the weight of a row at distance 0 finite.
const OFFSET: f64 = 0.5;

#[inline(always)]
fn rounded(distance: f64) -> f64 {
    f64::from(((distance + EQUAL) * STEPS + 0.5) as u32) / STEPS
}

/// The greatest distance that rounds to at most `level`.
#[inline(always)]
fn top(level: f64) -> f64 {
    level + 0.5 / STEPS - EQUAL
}

#[derive(Clone, Copy)]
struct Found {
    distance: f64,
    position: u32,
    count: u32,
}

/// Collects the rows that can be neighbours, by ascending distance.
#[derive(Clone)]
pub(super) struct Nearest<'a> {
    places: u32,
    /// How far an offered distance may be from the true one.
    slack: f64,
    radius: f64,
    counts: &'a [u32],
    weights: &'a [f64],
    without: Option<usize>,
    /// Whether any row offered so far stands for several.
    copies: bool,
    found: SmallVec<[Found; 128]>,
}

impl<'a> Nearest<'a> {
    pub fn new(
        places: usize,
        reach: f64,
        counts: &'a [u32],
        weights: &'a [f64],
        without: Option<usize>,
    ) -> Self {
        let (places, found) = (places as u32, SmallVec::new());
        Self {
            places,
            slack: 0.0,
            radius: top(reach),
            counts,
            weights,
            without,
            copies: false,
            found,
        }
    }

    /// Allows for offered distances that are off by up to `slack`.
    pub fn loosen(&mut self, slack: f64) {
        self.slack = slack;
        self.radius += slack;
    }

    pub fn positions(&self) -> impl Iterator<Item = usize> {
        self.found.iter().map(|found| found.position as usize)
    }

    /// Corrects `value`, the rules' prediction, with `places` neighbours: at most as many as were
    /// searched for. `residuals` holds y - f(x) at each position.
    pub fn correct(&self, value: f64, places: usize, residuals: &[f64], clamp: Clamp) -> f64 {
        let (mut free, mut sum, mut total) = (places as f64, 0.0, 0.0);
        for tied in self.found.chunk_by(|a, b| rounded(a.distance) == rounded(b.distance)) {
            if free == 0.0 {
                break;
            }
            let rows: f64 = tied.iter().map(|found| f64::from(found.count)).sum();
            let share = rows.min(free) / rows / (rounded(tied[0].distance) + OFFSET);
            for position in tied.iter().map(|found| found.position as usize) {
                let weight = share * self.weights[position];
                sum += weight * (clamp.apply(value + residuals[position]) - value);
                total += weight;
            }
            free -= rows.min(free);
        }
        // With under half the places filled, the row is too remote to correct.
        if total > 0.0 && 2.0 * free <= places as f64 { value + sum / total } else { value }
    }
}

impl Collector for Nearest<'_> {
    #[inline(always)]
    fn radius(&self) -> f64 {
        self.radius
    }

    #[inline]
    fn offer(&mut self, position: usize, distance: f64) {
        if self.without == Some(position) {
            return;
        }
        let new = Found { distance, position: position as u32, count: self.counts[position] };
        self.copies |= new.count > 1;
        self.found.push(new);
        let found = &mut self.found[..];
        let mut at = found.len() - 1;
        while at > 0 && found[at - 1].distance > distance {
            found[at] = found[at - 1];
            at -= 1;
        }
        found[at] = new;

        // The distance within which there are so many rows.
        let enclosing = |rows: u32| match self.copies {
            false => found.get(rows as usize - 1).map(|found| found.distance),
            true => {
                let mut left = i64::from(rows);
                let last = found.iter().find(|found| {
                    left -= i64::from(found.count);
                    left <= 0
                });
                last.map(|found| found.distance)
            }
        };
        if let Some(distance) = enclosing(self.places) {
            self.radius = self.radius.min(top(rounded(distance + self.slack)) + self.slack);
        }
        if let Some(distance) = enclosing(HELD) {
            self.radius = self.radius.min(distance + 2.0 * self.slack + EQUAL);
        }
        let beyond = found.iter().rev().take_while(|found| found.distance > self.radius).count();
        self.found.truncate(self.found.len() - beyond);
    }
}
