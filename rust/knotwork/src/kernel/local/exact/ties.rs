//! Rows that share a place, merged into one row there.
//!
//! With their total weight and their weighted mean response, that row gives the same normal
//! equations, so a fit to rounded or coded columns costs as much as its distinct places.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Lines, Smoother};
use crate::kdtree::KdTree;
use crate::num::sort::key;
use crate::{Exec, Result};

/// Fewer rows are fitted quickly as they are.
const LEAST_ROWS: usize = 1000;
/// Merging pays from this many rows at a place, since counting them slows the search for a radius.
const LEAST_TIES: usize = 3;
const LEAF: usize = 64;

/// The distinct places of some rows.
#[derive(Debug)]
pub struct Places {
    tree: Arc<KdTree>,
    counts: Arc<Counts>,
    /// For each row's position in its own tree, that of its place in this one.
    of_row: Vec<u32>,
}

/// How many rows each merged row stands for.
#[derive(Debug)]
pub struct Counts {
    pub each: Lines,
    pub total: usize,
}

impl Places {
    /// The places of a smoother's rows, if they are much fewer.
    pub fn of(smoother: &Smoother, exec: &Exec) -> Result<Option<Self>> {
        if smoother.rows() < LEAST_ROWS || smoother.typical_ties() < LEAST_TIES {
            return Ok(None);
        }
        let columns: Vec<&[f64]> =
            (0..smoother.dims()).map(|axis| smoother.tree.column(axis)).collect();
        let (mut known, mut firsts) = (HashMap::new(), Vec::new());
        let mut of_row: Vec<u32> = Vec::with_capacity(smoother.rows());
        for row in 0..smoother.rows() {
            let repeats = row > 0 && columns.iter().all(|column| column[row] == column[row - 1]);
            of_row.push(if repeats {
                of_row[row - 1]
            } else {
                let place: SmallVec<[u64; 4]> =
                    columns.iter().map(|column| key(column[row])).collect();
                *known.entry(place).or_insert_with(|| {
                    firsts.push(row);
                    firsts.len() as u32 - 1
                })
            });
        }
        if LEAST_TIES * firsts.len() > smoother.rows() {
            return Ok(None);
        }
        let distinct: Vec<Vec<f64>> =
            columns.iter().map(|column| firsts.iter().map(|&row| column[row]).collect()).collect();
        let distinct: Vec<&[f64]> = distinct.iter().map(Vec::as_slice).collect();
        let tree = Arc::new(KdTree::new(&distinct, LEAF, &smoother.distance, exec)?);
        let mut positions = vec![0; tree.len()];
        tree.order()
            .iter()
            .zip(0..)
            .for_each(|(&place, position)| positions[place as usize] = position);
        let mut each = Lines::new(std::iter::repeat_n(0.0, tree.len()));
        for place in &mut of_row {
            *place = positions[*place as usize];
            each[*place as usize] += 1.0;
        }
        Ok(Some(Self { tree, counts: Arc::new(Counts { each, total: of_row.len() }), of_row }))
    }
}

impl Smoother {
    /// A smoother with the same fits, gradients and leverages, from one row at each place. Its sums
    /// over the rows' shares are not the same.
    pub fn merged(&self) -> Cow<'_, Self> {
        let Some(places) = &self.places else { return Cow::Borrowed(self) };
        let mut sums = vec![[0.0; 2]; places.tree.len()];
        for (&place, (weight, y)) in
            places.of_row.iter().zip(self.weights.iter().zip(self.y.iter()))
        {
            let sums = &mut sums[place as usize];
            *sums = [sums[0] + weight, sums[1] + weight * y];
        }
        let weights = Arc::new(Lines::new(sums.iter().map(|sums| sums[0])));
        let means =
            sums.iter().map(|&[weight, total]| if weight > 0.0 { total / weight } else { 0.0 });
        Cow::Owned(Self {
            tree: places.tree.clone(),
            y: Lines::new(means).into(),
            priors: weights.clone(),
            weights,
            places: None,
            counts: Some(places.counts.clone()),
            ..self.clone()
        })
    }
}
