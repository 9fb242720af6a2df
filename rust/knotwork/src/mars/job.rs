//! One task of a step: brings some parents' pairs with one variable up to date, and scores them.

use super::basis::{Basis, PANEL};
use super::grid::Spans;
use super::pair::{Candidate, Lanes, Pair, Rules};
use super::sweep::{self, CHUNK, Cover, Ramp, Record, Sweep};
use super::variable::Variable;
use crate::num::simd::prefetch;
use crate::{Exec, Result};

/// One variable's standing under one parent.
pub(super) enum Slot {
    /// The variable is in the parent already, may not join it, or has failed there.
    Closed,
    /// No sums yet, or none kept.
    Open,
    Kept(Box<Pair>),
}

/// How the cache holds a parent's values in the rows that it covers.
pub(super) enum Heights<'a> {
    Ones,
    /// As a function of a column, which is given by position.
    Ramp(Ramp, &'a [f64]),
    Listed(&'a mut [f64]),
}

/// A parent as one task sees it, for one variable.
pub(super) struct Job<'a> {
    pub parent: usize,
    /// The parent's value in every row.
    pub values: &'a [f64],
    pub spans: Spans,
    pub keeps_sums: bool,
    pub slot: &'a mut Slot,
    /// The place of each covered row in its chunk, if the cache holds those and `heights`.
    pub places: Option<&'a mut [u16]>,
    pub heights: Heights<'a>,
}

#[derive(Default)]
pub(super) struct Scratch {
    records: Vec<Record<2>>,
    newest_products: Vec<[f64; 2]>,
    panel_products: Vec<[f64; PANEL]>,
    positions: Vec<u32>,
    values: Vec<f64>,
    gains: Vec<f64>,
}

/// The best candidate of each parent in `group` that has one.
pub(super) fn run(
    group: &mut [Job<'_>],
    variable: &Variable,
    basis: &Basis<'_>,
    rules: &Rules,
    scratch: &mut Scratch,
    exec: &Exec,
) -> Result<Vec<(usize, Candidate)>> {
    let sweeps = sweep_newest(group, variable, basis, scratch);
    let lanes = Lanes::new(basis, basis.newest_place, basis.newest_place);
    let mut found = Vec::new();
    for (job, swept) in group.iter_mut().zip(sweeps) {
        exec.check()?;
        let pair = match (std::mem::replace(job.slot, Slot::Open), swept) {
            (Slot::Kept(mut pair), Some((sweep, start))) => {
                let products = &mut scratch.newest_products[start..][..pair.products()];
                pair.absorb(products, &sweep.sums, &lanes);
                pair.seen = basis.places();
                pair
            }
            (Slot::Kept(pair), None) if pair.seen == basis.places() => pair,
            (Slot::Kept(pair), None) => job.catch_up(Some(pair), variable, basis, scratch),
            _ => job.catch_up(None, variable, basis, scratch),
        };
        found.extend(pair.best(variable, rules, &mut scratch.gains).map(|best| (job.parent, best)));
        if job.keeps_sums {
            *job.slot = Slot::Kept(pair);
        }
    }
    Ok(found)
}

/// Sweeps the pairs that lack only the newest columns. Those are sorted once, a chunk at a time, for
/// all of them. Returns each one's sweep, and where in `scratch` its products start.
fn sweep_newest(
    group: &[Job<'_>],
    variable: &Variable,
    basis: &Basis<'_>,
    scratch: &mut Scratch,
) -> Vec<Option<(Sweep<2>, usize)>> {
    let (mut sweeps, mut needed) = (Vec::with_capacity(group.len()), 0);
    for job in group {
        let pair = job.cached().map(|(pair, _)| pair);
        let pair =
            pair.filter(|pair| pair.seen == basis.newest_place && pair.seen < basis.places());
        sweeps.push(pair.map(|_| (Sweep::START, needed)));
        needed += pair.map_or(0, Pair::products);
    }
    if needed == 0 {
        return sweeps;
    }
    scratch.newest_products.resize(needed.max(scratch.newest_products.len()), [0.0; 2]);
    scratch.records.resize(CHUNK, [[0.0; 2]; 2]);
    let records = &mut scratch.records.as_chunks_mut().0[0];
    for start in (0..variable.rows.len()).step_by(CHUNK) {
        sweep::gather(&basis.newest, variable, start, records);
        for (job, swept) in group.iter().zip(&mut sweeps) {
            let (Some((pair, places)), Some((sweep, first))) = (job.cached(), swept) else {
                continue;
            };
            let places = &places[..pair.chunk_ends[start / CHUNK] as usize];
            let (grid, out) = (&pair.grid, &mut scratch.newest_products[*first..]);
            match &job.heights {
                Heights::Ones => sweep.chunk(places, |_, _| 1.0, grid, variable, records, out),
                &Heights::Ramp(ramp, column) => {
                    let column = &column[start..];
                    let height = move |_, place: usize| ramp.at(column[place]);
                    sweep.chunk(places, height, grid, variable, records, out);
                }
                Heights::Listed(values) => {
                    let values = &values[..places.len()];
                    let height = move |row: usize, _| {
                        prefetch(values, row + sweep::STREAM_AHEAD);
                        values[row]
                    };
                    sweep.chunk(places, height, grid, variable, records, out);
                }
            }
        }
    }
    sweeps
}

impl Job<'_> {
    fn cached(&self) -> Option<(&Pair, &[u16])> {
        let Slot::Kept(pair) = &*self.slot else { return None };
        Some((pair, self.places.as_deref()?))
    }

    /// Lists the covered rows, makes the pair unless it is `kept`, and sweeps what it has not seen.
    fn catch_up(
        &mut self,
        kept: Option<Box<Pair>>,
        variable: &Variable,
        basis: &Basis<'_>,
        scratch: &mut Scratch,
    ) -> Box<Pair> {
        let Scratch { positions, values, panel_products, .. } = scratch;
        positions.resize(self.values.len() + 1, 0);
        values.resize(self.values.len() + 1, 0.0);
        let count = match self.heights {
            Heights::Ramp(ramp, column) if ramp.whole => {
                let hinge = |&x: &f64| ramp.at(x).max(0.0);
                sweep::cover(&column[..variable.rows.len()], hinge, positions, values)
            }
            _ => sweep::cover(&variable.rows, |&row| self.values[row as usize], positions, values),
        };
        let (positions, values) = (&positions[..count], &mut values[..count]);
        if let (None, Some(places)) = (&kept, &mut self.places) {
            let place = |position: u32| (position as usize % CHUNK) as u16;
            places.iter_mut().zip(positions).for_each(|(to, &position)| *to = place(position));
            if let Heights::Listed(listed) = &mut self.heights {
                listed[..count].copy_from_slice(values);
            }
        }
        if let Some(roots) = &basis.root_weights {
            for (value, &position) in values.iter_mut().zip(positions) {
                *value *= roots[variable.rows[position as usize] as usize];
            }
        }
        let cover = Cover { positions, values };
        let mut pair = kept
            .unwrap_or_else(|| Box::new(Pair::new(variable, cover, self.spans, basis.responses)));
        pair.catch_up(variable, cover, basis, panel_products);
        pair
    }
}
