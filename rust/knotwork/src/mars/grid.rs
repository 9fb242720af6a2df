//! Where the knots of a parent and a variable may fall.
//!
//! The spans are Friedman's, and the grid is centred between them as R's earth centres it. Both
//! margins count the parent's own rows that lie strictly beyond the knot, so no hinge rests on a few
//! rows, and the order of tied rows plays no part.

use super::params::Params;
use super::variable::{Role, Variable};

#[derive(Clone, Copy, Debug)]
pub(super) struct Spans {
    /// The least rows on either side of a knot.
    pub end: usize,
    /// The rows from one knot to the next.
    pub step: usize,
    /// The least rows that must set a line or a set of levels apart.
    pub support: usize,
    /// The rows that the parent covers.
    pub covered: usize,
}

impl Spans {
    /// For a parent that covers `covered` of `rows` rows, among `width` predictors.
    pub fn new(
        params: &Params,
        rows: usize,
        width: usize,
        covered: usize,
        interaction: bool,
    ) -> Self {
        let base =
            params.endspan.unwrap_or((3.0 - (params.endspan_alpha / width as f64).log2()) as usize);
        let extra =
            if interaction { (params.adjust_endspan * base as f64).round() as usize } else { 0 };
        let end = base.saturating_add(extra).min((rows / 2).saturating_sub(1)).max(1);
        let runs = -(-params.minspan_alpha).ln_1p() / (width as f64 * covered as f64);
        let step = params.minspan.unwrap_or((-runs.log2() / 2.5) as usize).clamp(1, rows);
        Self { end, step, support: if interaction { base.min(end) } else { 1 }, covered }
    }
}

/// Knots in the order of the sweep.
#[derive(Debug, Default)]
pub(super) struct Grid {
    /// The knots, as keys.
    pub knots: Vec<f64>,
    /// For each knot, how many of the parent's rows the sweep has passed when it gets there.
    pub ends: Vec<u32>,
}

impl Grid {
    /// `positions` are the parent's rows among the variable's.
    pub fn new(variable: &Variable, positions: &[u32], spans: Spans) -> Self {
        let key = |index: usize| variable.keys[positions[index] as usize];
        let count = positions.len();
        // How many rows from `start` on have a key above `knot`, or also at it.
        let run = |start: usize, knot: f64, inclusive: bool| {
            let passed = |&at: &u32| {
                variable.keys[at as usize] > knot || inclusive && variable.keys[at as usize] == knot
            };
            start + positions[start..].partition_point(passed)
        };
        let mut grid = Self::default();
        match &variable.role {
            Role::Levels(_) => {
                let mut start = 0;
                while start < count {
                    let level = key(start);
                    start = run(start, level, true);
                    grid.push(level, start);
                }
            }
            Role::Given(knots) => {
                let inside = knots.iter().map(|&knot| (knot, run(0, knot, false)));
                inside
                    .filter(|&(_, end)| end > 0 && end < count)
                    .for_each(|(knot, end)| grid.push(knot, end));
            }
            Role::Free if count > 2 * spans.end => {
                let Spans { end, step, .. } = spans;
                let free = count - 2 * end;
                let offset = match free % step {
                    _ if free <= step => free / 2,
                    0 => step / 2,
                    left => left / 2,
                };
                grid.knots.reserve(free / step + 1);
                grid.ends.reserve(free / step + 1);
                // A step's lower side includes the knot itself; a hinge is 0 there.
                let floor = key(count - end);
                let stepped = variable.scale.lift > 0.0;
                let (mut index, mut previous) = (end + offset, 0);
                while index < count && (key(index) > floor || stepped && key(index) == floor) {
                    let knot = key(index);
                    let above =
                        if key(index - 1) > knot { index } else { run(previous, knot, false) };
                    if above >= end {
                        grid.push(knot, above);
                    }
                    previous = index;
                    index += step;
                    if index < count && key(index) == knot {
                        index += (run(index, knot, true) - index).next_multiple_of(step);
                    }
                }
            }
            Role::Free => {}
        }
        grid
    }

    fn push(&mut self, knot: f64, end: usize) {
        self.knots.push(knot);
        self.ends.push(end as u32);
    }

    pub fn len(&self) -> usize {
        self.knots.len()
    }
}
