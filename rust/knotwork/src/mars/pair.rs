//! The candidates that one parent and one variable offer, with their sums kept between steps.
//!
//! The knots never move and the basis only grows, so each new basis column costs one sweep and a
//! correction of rank one.

use super::basis::{Basis, PANEL};
use super::grid::{Grid, Spans};
use super::knots::KnotSums;
use super::levels::LevelSums;
use super::sweep::{Cover, Record, Sweep, chunk_ends};
use super::term::Shape;
use super::variable::{Role, Variable};

/// Scores within this share of each other tie, and the earlier candidate wins. Rounding, which
/// depends on units and row order, then decides nothing.
pub(super) const TIE: f64 = 1e-8;

/// The place of the first score that ties with the best, if that is positive.
pub(super) fn first_best(scores: &[f64]) -> Option<usize> {
    let best = crate::num::simd::range(scores)[1];
    scores.iter().position(|&score| score >= best * (1.0 - TIE)).filter(|_| best > 0.0)
}

/// What a step allows.
#[derive(Clone, Copy)]
pub(super) struct Rules {
    /// How many more terms the model can take.
    pub room: usize,

    /// The residual sum of squares for each degree of freedom.
    pub variance: f64,
    pub allow_linear: bool,
}

/// The best that a pair offers.
#[derive(Clone, Debug)]
pub(super) struct Candidate {
    /// The fall in the residual sum of squares.
    pub gain: f64,
    /// Degrees of freedom that choosing it took, beyond what GCV charges every term.
    pub charge: f64,
    /// The factors by which the parent is multiplied, one for each new term.
    pub shapes: Vec<Shape>,
    /// The other side of an indicator. It adds nothing to the basis, but is a parent in its own right.
    pub complement: Option<Shape>,
}

impl Rules {
    /// A gain less what luck alone is worth for `charge` degrees of freedom, as in Mallows' Cp.
    pub fn score(&self, gain: f64, charge: f64) -> f64 {
        gain - 2.0 * charge * self.variance
    }
}

/// How `W` swept columns enter a pair's sums.
pub(super) struct Lanes<const W: usize> {
    /// 1 for a basis column that is new to the pair, otherwise 0.
    pub fresh: [f64; W],
    /// For each response, the loadings of the columns that are new to the pair.
    pub loadings: Vec<[f64; W]>,
    /// The lane of the intercept, if it is among them.
    pub intercept: Option<usize>,
}

impl<const W: usize> Lanes<W> {
    /// For the places from `first` on, of which those below `seen` are already counted.
    pub fn new(basis: &Basis<'_>, first: usize, seen: usize) -> Self {
        let new = |lane: usize| (seen..basis.places()).contains(&(first + lane));
        let loading = |response: usize| {
            std::array::from_fn(|lane| {
                if new(lane) { basis.loadings[first + lane][response] } else { 0.0 }
            })
        };
        Self {
            fresh: std::array::from_fn(|lane| {
                f64::from(new(lane) && first + lane >= basis.responses)
            }),
            loadings: (0..basis.responses).map(loading).collect(),
            intercept: (0..W).find(|&lane| new(lane) && first + lane == basis.responses),
        }
    }
}

enum Sums {
    Knots(KnotSums),
    Levels(LevelSums),
}

pub(super) struct Pair {
    pub grid: Grid,
    sums: Sums,
    /// How many of the parent's rows lie before the end of each chunk.
    pub chunk_ends: Vec<u32>,
    /// How many places of the basis the sums include.
    pub seen: usize,
}

impl Pair {
    pub fn new(variable: &Variable, cover: Cover<'_>, spans: Spans, responses: usize) -> Self {
        let grid = Grid::new(variable, cover.positions, spans);
        let sums = match variable.role {
            Role::Levels(_) => Sums::Levels(LevelSums::new(cover, &grid, spans, responses)),
            _ => Sums::Knots(KnotSums::new(variable, cover, &grid, spans, responses)),
        };
        let chunk_ends = chunk_ends(cover.positions, variable.rows.len());
        Self { grid, sums, chunk_ends, seen: 0 }
    }

    /// The length of the buffer that a sweep and `absorb` need.
    pub fn products(&self) -> usize {
        self.grid.len() + 2
    }

    /// Includes the columns of a finished sweep, whose sums over all rows are `totals`.
    pub fn absorb<const W: usize>(
        &mut self,
        products: &mut [[f64; W]],
        totals: &Record<W>,
        lanes: &Lanes<W>,
    ) {
        match &mut self.sums {
            Sums::Knots(sums) => sums.absorb(products, totals, lanes),
            Sums::Levels(sums) => sums.absorb(&products[..self.grid.len()], lanes),
        }
    }

    /// Includes every column that is new to the pair, a panel at a time.
    pub fn catch_up(
        &mut self,
        variable: &Variable,
        cover: Cover<'_>,
        basis: &Basis<'_>,
        buffer: &mut Vec<[f64; PANEL]>,
    ) {
        buffer.resize(buffer.len().max(self.products()), [0.0; PANEL]);
        let products = &mut buffer[..self.products()];
        while self.seen < basis.places() {
            let panel = self.seen / PANEL;
            let sweep = Sweep::panel(cover, &self.grid, variable, &basis.panels[panel], products);
            self.absorb(products, &sweep.sums, &Lanes::new(basis, panel * PANEL, self.seen));
            self.seen = basis.places().min((panel + 1) * PANEL);
        }
    }

    pub fn best(
        &self,
        variable: &Variable,
        rules: &Rules,
        scratch: &mut Vec<f64>,
    ) -> Option<Candidate> {
        match &self.sums {
            Sums::Knots(sums) => sums.best(variable, &self.grid, rules, scratch),
            Sums::Levels(sums) => sums.best(variable, &self.grid, rules),
        }
    }
}
