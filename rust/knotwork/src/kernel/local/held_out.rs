//! Leave-one-out residuals without refits: residual / (1 − S), with S the row's share in its own fit.
//!
//! Copies of a row go out with it, or they would predict it perfectly at any small bandwidth. Where
//! S is nearly 1 the quotient is 0 / 0, so that row is refitted from the others.

use std::borrow::Cow;

use super::exact::{Roughness, Smoother, Work};
use super::field::{Exact, Reader, in_runs, mesh_of};
use super::mesh::Effort;
use crate::kernel::Kernel;
use crate::num::sort::argsort;
use crate::{Exec, Result};

/// From this share on, the quotient would magnify a mesh's error, so the row is fitted exactly.
const EXACT_SHARE: f64 = 0.2;
/// From this share on, it would magnify rounding, so the row is refitted.
const REFIT_SHARE: f64 = 0.999;

/// The rows, grouped by their place.
pub struct Sites {
    /// Every position, ordered by the predictors and then the response.
    pub sorted: Vec<u32>,
    /// The number of distinct places.
    pub count: usize,
    /// By position, the weight that goes out with the row.
    leaving: Vec<f64>,
}

impl Sites {
    /// Where all rows at a place have one response they are copies, and go out together. Where
    /// responses differ they are replicates, whose ties may be chance, and go out singly; except
    /// that if every row of the table occurs a multiple of k times, they go out k at a time.
    pub fn new(smoother: &Smoother) -> Self {
        let (tree, y, weights) = (&smoother.tree, &smoother.y[..], &smoother.weights[..]);
        let by_place = |a: u32, b: u32| {
            let mut orders = (0..tree.dims())
                .map(|axis| tree.column(axis))
                .map(|x| x[a as usize].partial_cmp(&x[b as usize]));
            orders
                .find_map(|order| order.filter(|order| order.is_ne()))
                .unwrap_or(std::cmp::Ordering::Equal)
        };
        let first = tree.column(0);
        let mut sorted =
            if tree.dims() == 1 { (0..tree.len() as u32).collect() } else { argsort(first) };
        for ties in sorted.chunk_by_mut(|&a, &b| first[a as usize] == first[b as usize]) {
            ties.sort_unstable_by(|&a, &b| {
                by_place(a, b).then(y[a as usize].total_cmp(&y[b as usize]))
            });
        }
        let places = || sorted.chunk_by(|&a, &b| by_place(a, b).is_eq());
        let same_response = |a: &u32, b: &u32| y[*a as usize] == y[*b as usize];
        let mut repeats = 0;
        for copies in places().flat_map(|place| place.chunk_by(same_response)) {
            repeats = greatest_common_divisor(repeats, copies.len());
            if repeats == 1 {
                break;
            }
        }
        let (mut leaving, mut count) = (vec![0.0; tree.len()], 0);
        for place in places() {
            let all_copies = same_response(&place[0], &place[place.len() - 1]);
            let total: f64 = place.iter().map(|&row| weights[row as usize]).sum();
            for &row in place {
                leaving[row as usize] =
                    if all_copies { total } else { repeats as f64 * weights[row as usize] };
            }
            count += 1;
        }
        Self { sorted, count, leaving }
    }
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

/// What one row's fit says about it.
#[derive(Clone, Copy, Debug)]
pub struct HeldOut {
    pub residual: f64,
    /// The share of the row and its copies in their own fit.
    pub share: f64,
    /// The residual when they are left out.
    pub left_out: f64,
}

impl HeldOut {
    #[inline]
    fn new(residual: f64, share: f64) -> Self {
        Self { residual, share: share.min(1.0), left_out: residual / (1.0 - share) }
    }
}

/// The fit and the log leverage.
struct Leverage<'a> {
    smoother: &'a Smoother,
    merged: Cow<'a, Smoother>,
    /// A mesh may be off by this times the square root of the leverage: so many standard errors.
    precision: f64,
}

impl Exact for Leverage<'_> {
    fn smoother(&self) -> &Smoother {
        self.smoother
    }

    fn fields(&self) -> usize {
        2
    }

    fn values(&self, point: &[f64], work: &mut Work, out: &mut [f64]) {
        out[0] = self.merged.fit(point, work);
        out[1] = work.log_leverage();
    }

    fn tolerance(&self, field: usize, values: &[f64]) -> f64 {
        /// The errors mostly cancel in the sum over the rows, which is what a score depends on.
        const LOG_LEVERAGE: [f64; 2] = [0.005, 0.1];
        match field {
            0 => self.precision * (0.5 * values[1].min(0.0)).exp(),
            _ => LOG_LEVERAGE[usize::from(self.smoother.dims() > 1)],
        }
    }

    fn effort(&self) -> usize {
        2
    }

    fn gradients(&self, work: &mut Work, out: &mut [f64]) -> Option<Roughness> {
        let (of_fit, of_leverage) = out.split_at_mut(self.smoother.dims());
        let roughness = self.merged.gradients(work, of_fit, of_leverage);
        // Detail averages out of a score, except for a cusp, which every row sits on.
        let cusped = matches!(self.smoother.kernel, Kernel::Linear | Kernel::Exponential);
        Some(if cusped { roughness } else { Roughness::default() })
    }
}

/// How closely [`fold`] must follow the exact fits.
#[derive(Clone, Copy, Debug)]
pub struct Shortcuts {
    /// If given, rows are read from a mesh, whose error is at most this times √leverage.
    pub mesh: Option<f64>,
    /// Rows with a kernel height below exp(−this) are left out of all but the hard fits.
    pub decay: f64,
}

/// Folds the outcome at each of `positions` into one `T` for each run of them.
pub fn fold<T: Default + Send>(
    smoother: &Smoother,
    (sites, positions): (&Sites, &[u32]),
    (shortcuts, neighbours): (Shortcuts, usize),
    exec: &Exec,
    add: impl Fn(&mut T, usize, HeldOut) + Sync,
) -> Result<Vec<T>> {
    let quick = Smoother { decay: shortcuts.decay, ..smoother.clone() };
    let leverage = Leverage {
        smoother: &quick,
        merged: quick.merged(),
        precision: shortcuts.mesh.unwrap_or(0.0),
    };
    let mesh = mesh_of(&leverage, shortcuts.mesh.map(|_| Effort::ROWS_ONLY), exec)?;
    let approximate =
        mesh.is_some() || (shortcuts.decay < smoother.decay && !smoother.kernel.is_compact());
    in_runs(&leverage, mesh.as_ref(), (positions.len(), neighbours), exec, |reader, run| {
        let mut total = T::default();
        // The latest exact fit, which the copies that follow it share.
        let mut previous: Option<(usize, HeldOut)> = None;
        let mut hold_out = |reader: &mut Reader<'_>,
                            position: usize,
                            [fit, log_leverage, _]: [f64; 3]| {
            let (y, leaving) = (smoother.y[position], sites.leaving[position]);
            let quick = HeldOut::new(y - fit, leaving * log_leverage.exp());
            if quick.share < if approximate { EXACT_SHARE } else { REFIT_SHARE } {
                return add(&mut total, position, quick);
            }
            let point = smoother.point(position);
            let is_copy = |earlier: usize| {
                (smoother.y[earlier], sites.leaving[earlier]) == (y, leaving)
                    && smoother.point(earlier) == point
            };
            let outcome = previous.filter(|&(earlier, _)| is_copy(earlier)).map_or_else(
                || {
                    let mut outcome = quick;
                    if approximate {
                        let fit = smoother.fit(&point, &mut reader.work);
                        outcome = HeldOut::new(y - fit, leaving * reader.work.log_leverage().exp());
                    }
                    if outcome.share >= REFIT_SHARE {
                        outcome.left_out = y - smoother.fit_from_others(&point, &mut reader.work);
                    }
                    outcome
                },
                |(_, outcome)| outcome,
            );
            previous = Some((position, outcome));
            add(&mut total, position, outcome);
        };
        for adjacent in positions[run].chunk_by(|a, b| a + 1 == *b) {
            let start = adjacent[0] as usize;
            reader.read_rows(&leverage, start..start + adjacent.len(), &mut hold_out);
        }
        total
    })
}
