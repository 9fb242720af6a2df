//! Safe screening: every column's correlation with a residual, to within a known margin, at a
//! fraction of the cost of computing them all.
//!
//! Along a path the residual moves almost in a plane. So the correlations of the last two residuals
//! that were scanned give the next ones, up to the part of it that leaves their plane, and only
//! columns within that margin of their threshold must be read. When those are many, a new scan is
//! made, through a [`Screen`] where there is one.

use super::design::Design;
use super::screen::Screen;
use crate::num::cholesky;
use crate::num::simd::{axpy, dot};
use crate::{Exec, Result};

/// Scans that repay the making of a [`Screen`].
const SCREENED_SCANS: usize = 6;
/// Two residuals this close to parallel span no plane.
const PARALLEL: f64 = 1e-8;
/// The rounding of a combination of scans, relative to its terms.
const ROUNDING: f64 = 1e-12;
/// A smaller design is scanned in less time than this bookkeeping takes.
const LEAST_ENTRIES: usize = 100_000;

/// Correlations, each within `margin` times its column's norm of the truth.
#[derive(Clone, Default)]
pub struct Estimate {
    pub correlations: Vec<f64>,
    pub margin: f64,
}

pub struct Scanner<'a> {
    design: &'a Design,
    screen: Option<Screen>,
    scans: usize,
    /// The last scans, newest first, with their vectors.
    known: Vec<(Vec<f64>, Estimate)>,
}

impl<'a> Scanner<'a> {
    pub fn new(design: &'a Design) -> Self {
        Self { design, screen: None, scans: 0, known: Vec::new() }
    }

    /// Reads all columns. About `expected` further scans will follow.
    pub fn scan(&mut self, exec: &Exec, vector: &[f64], expected: usize) -> Result<Estimate> {
        let design = self.design;
        if self.scans < SCREENED_SCANS && (self.scans + 1).max(expected) >= SCREENED_SCANS {
            (self.screen, self.scans) = (Screen::new(exec, design)?, SCREENED_SCANS);
        }
        self.scans += 1;
        let estimate = match &self.screen {
            Some(screen) => screen.correlations(exec, design, vector)?,
            None => Estimate { correlations: design.correlations(exec, vector)?, margin: 0.0 },
        };
        if design.stored >= LEAST_ENTRIES {
            self.known.truncate(1);
            self.known.insert(0, (vector.to_vec(), estimate.clone()));
        }
        Ok(estimate)
    }

    /// The estimate from earlier scans alone, unless its margin would be above `widest`.
    pub fn recall(&self, vector: &[f64], widest: f64) -> Option<Estimate> {
        let [(last, _), (earlier, _)] = &self.known[..] else { return None };
        let mut gram = [dot(last, last), 0.0, dot(last, earlier), dot(earlier, earlier)];
        let mut shares = [dot(last, vector), dot(earlier, vector)];
        let lengths = [gram[0].sqrt(), gram[3].sqrt()];
        cholesky::factor(&mut gram, 2, PARALLEL);
        cholesky::solve(&gram, 2, &mut shares);
        let (mut rest, mut margin) = (vector.to_vec(), 0.0);
        for (((known, estimate), share), length) in self.known.iter().zip(shares).zip(lengths) {
            axpy(-share, known, &mut rest);
            margin += share.abs() * (estimate.margin + ROUNDING * length);
        }
        margin += dot(&rest, &rest).sqrt();
        (margin <= widest).then(|| {
            let mut correlations = vec![0.0; self.design.n_cols()];
            for ((_, estimate), share) in self.known.iter().zip(shares) {
                axpy(share, &estimate.correlations, &mut correlations);
            }
            Estimate { correlations, margin }
        })
    }

    /// How many columns can be read in half the time of a scan.
    pub fn worth(&self) -> usize {
        self.design.n_cols() / if self.screen.is_some() { 12 } else { 4 }
    }
}
