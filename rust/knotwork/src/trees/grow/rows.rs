//! The rows of a node, and how a split rearranges them.

use super::{Choice, Division, SHARED_CELLS};
use crate::num::memory;
use crate::trees::features::{Features, Kind};
use crate::{Exec, Result};

/// The most columns that a thread moves before it looks for more work, or for a cancellation.
const GROUP: usize = 8;

/// The training rows, which growing a tree brings into the order of its leaves.
pub(in crate::trees) struct Workspace {
    values: Vec<f64>,
    order: Vec<u32>,
    /// Whether a node's values lie in ascending order, which spares a scan half its random reads.
    /// Otherwise they lie in the order of its rows, as fitting a linear model needs.
    sorted: bool,
    pub target: Vec<f64>,
    pub weights: Vec<f64>,
    pub weighted: bool,
    /// The training row at each position.
    pub ids: Vec<u32>,
}

impl Workspace {
    pub fn new(features: &Features, rows: usize, sorted: bool) -> Self {
        let cells = features.list.len() * rows;
        Self {
            values: memory::zeros(cells),
            order: memory::zeros(cells),
            sorted,
            target: vec![0.0; rows],
            weights: vec![1.0; rows],
            weighted: false,
            ids: vec![0; rows],
        }
    }

    /// Puts the rows in training order, ready for a new tree.
    pub fn reset(
        &mut self,
        features: &Features,
        target: &[f64],
        weights: Option<&[f64]>,
        exec: &Exec,
    ) -> Result<()> {
        let (rows, exec) = (self.ids.len(), exec.sized(self.values.len() as f64));
        self.ids.iter_mut().zip(0..).for_each(|(id, row)| *id = row);
        let columns = self.values.chunks_mut(rows).zip(self.order.chunks_mut(rows));
        exec.each(columns.zip(&features.list), |((values, order), feature)| {
            feature.write(if self.sorted { &feature.order } else { &self.ids }, values);
            order.copy_from_slice(&feature.order);
            Ok(())
        })?;
        self.target.copy_from_slice(target);
        self.weighted = weights.is_some();
        if let Some(weights) = weights {
            self.weights.copy_from_slice(weights);
        }
        Ok(())
    }

    /// Puts the values of a tree that was grown on sorted ones in the order of its rows.
    pub fn unsort(&mut self, features: &Features, exec: &Exec) -> Result<()> {
        let exec = exec.sized(self.values.len() as f64);
        exec.each(
            self.values.chunks_mut(self.ids.len()).zip(&features.list),
            |(values, feature)| {
                feature.write(&self.ids, values);
                Ok(())
            },
        )?;
        self.sorted = false;
        Ok(())
    }

    /// Frees the features' columns, for a tree that needs only its targets from here on.
    pub fn release_columns(&mut self) {
        (self.values, self.order) = Default::default();
    }

    /// The values of each feature.
    pub fn columns(&self) -> Vec<&[f64]> {
        self.values.chunks(self.ids.len()).collect()
    }

    pub(super) fn root(&mut self, features: &Features) -> Rows<'_> {
        let (rows, sorted) = (self.ids.len(), self.sorted);
        let columns = (self.values.chunks_mut(rows).zip(self.order.chunks_mut(rows)))
            .enumerate()
            .map(|(feature, (values, order))| {
                let numeric = features.list[feature].kind == Kind::Number;
                let many_levels = !numeric
                    && features.list[feature].gap_code() > super::levels::many(features.linear);
                let mut column = Column {
                    feature,
                    numeric,
                    binary: false,
                    many_levels,
                    sorted,
                    tested: 0,
                    values,
                    order,
                };
                column.binary = numeric && column.runs().nth(2).is_none();
                column
            })
            .filter(Column::varies)
            .collect();
        Rows {
            start: 0,
            depth: 0,
            columns,
            target: &mut self.target,
            weights: &mut self.weights,
            weighted: self.weighted,
            ids: &mut self.ids,
        }
    }
}

/// One feature within a node.
pub(in crate::trees) struct Column<'a> {
    pub feature: usize,
    pub numeric: bool,
    /// Whether it is numeric with only two values, like a dummy, and so only one split.
    pub binary: bool,
    pub many_levels: bool,
    /// Whether `values` ascend, rather than lie by position.
    pub sorted: bool,
    /// The depth of the node just under the last split on this feature, or 0 if there was none.
    pub tested: u32,
    pub values: &'a mut [f64],
    /// Positions within the node, by ascending value.
    pub order: &'a mut [u32],
}

impl Column<'_> {
    /// The value with `rank` others before it.
    #[inline(always)]
    pub fn ranked(&self, rank: usize) -> f64 {
        self.values[if self.sorted { rank } else { self.order[rank] as usize }]
    }

    /// For a column of two values, the rows of the rarer one and the split between them.
    pub(super) fn only_split(&self) -> (&[u32], Division) {
        let low = self.runs().next().map_or(0, |(_, rows)| rows.len());
        let (below, above) = self.order.split_at(low);
        (if low <= above.len() { below } else { above }, Division::Lowest(low))
    }

    /// The rows of each value in turn, with that value as a level's code.
    pub fn runs(&self) -> impl Iterator<Item = (u32, &[u32])> {
        let mut end = 0;
        std::iter::from_fn(move || {
            let start = Some(end).filter(|&start| start < self.order.len())?;
            let code = self.ranked(start);
            // Strides that double, and then halve, read few values however many rows a level has.
            let within = |rank: usize| rank < self.order.len() && self.ranked(rank) == code;
            let (mut last, mut stride) = (start, 1);
            while within(last + stride) {
                (last, stride) = (last + stride, 2 * stride);
            }
            while stride > 1 {
                stride /= 2;
                last += if within(last + stride) { stride } else { 0 };
            }
            end = last + 1;
            Some((code as u32, &self.order[start..end]))
        })
    }

    fn varies(&self) -> bool {
        self.ranked(0) < self.ranked(self.order.len() - 1)
    }
}

/// The rows of one node.
pub(in crate::trees) struct Rows<'a> {
    pub start: usize,
    pub depth: usize,
    /// The features that still vary. A constant one needs neither scanning nor moving.
    pub columns: Vec<Column<'a>>,
    pub target: &'a mut [f64],
    pub weights: &'a mut [f64],
    /// False if all weights are 1.
    pub weighted: bool,
    pub ids: &'a mut [u32],
}

#[derive(Default)]
pub(super) struct Scratch {
    /// The new position of each row.
    places: Vec<u32>,
    /// The old position of the row at each new one.
    sources: Vec<u32>,
    numbers: Vec<f64>,
    indices: Vec<u32>,
}

impl<'a> Rows<'a> {
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    pub fn cells(&self) -> usize {
        self.len() * self.columns.len()
    }

    /// Whether the columns are long and many enough to share among threads.
    pub fn is_large(&self) -> bool {
        self.cells() >= 4 * SHARED_CELLS
    }

    /// Works out where `choice` puts each row, and returns how many go left.
    pub(super) fn route(&self, choice: &Choice, scratch: &mut Scratch) -> usize {
        let column = &self.columns[choice.column];
        let Scratch { places, sources, .. } = scratch;
        places.clear();
        places.resize(self.len(), 0);
        sources.resize(self.len(), 0);
        let mut left = 0;
        let mut mark = |rows: &[u32]| {
            rows.iter().for_each(|&row| places[row as usize] = 1);
            left += rows.len();
        };
        match &choice.division {
            Division::Lowest(count) => mark(&column.order[..*count]),
            Division::Levels([codes, _]) => {
                let mut codes = codes.clone();
                codes.sort_unstable();
                let mut codes = codes.into_iter().peekable();
                let chosen = column.runs().filter(|(code, _)| codes.next_if_eq(code).is_some());
                chosen.for_each(|(_, rows)| mark(rows));
            }
        }
        let (mut next_left, mut next_right) = (0, left as u32);
        for (place, row) in places.iter_mut().zip(0..) {
            let goes_left = *place;
            *place = std::hint::select_unpredictable(goes_left == 1, next_left, next_right);
            sources[*place as usize] = row;
            next_left += goes_left;
            next_right += 1 - goes_left;
        }
        left
    }

    /// Carries out the last [`route`](Self::route). Sort orders are moved only if the children will
    /// be searched.
    pub(super) fn divide(
        mut self,
        tested: usize,
        left: usize,
        moves_order: bool,
        scratch: &mut Scratch,
        exec: &Exec,
    ) -> Result<[Self; 2]> {
        let Scratch { places, sources, numbers, indices } = scratch;
        rearrange(self.target, sources, numbers);
        rearrange(self.ids, sources, indices);
        if self.weighted {
            rearrange(self.weights, sources, numbers);
        }
        self.columns[tested].tested = self.depth as u32 + 1;
        let shift = |columns: &mut [Column], numbers: &mut Vec<f64>, indices: &mut Vec<u32>| {
            for column in columns {
                if !column.sorted {
                    rearrange(column.values, sources, numbers);
                }
                match (moves_order, column.sorted) {
                    (true, true) => separate::<true>(column, places, left as u32, indices, numbers),
                    (true, false) => {
                        separate::<false>(column, places, left as u32, indices, numbers)
                    }
                    (false, _) => {}
                }
            }
        };
        if self.is_large() {
            let size = self.columns.len().div_ceil(2 * exec.threads());
            let groups = self.columns.chunks_mut(size.min(GROUP));
            exec.each_with(groups, Default::default, |(numbers, indices), group| {
                shift(group, numbers, indices);
                Ok(())
            })?;
        } else {
            shift(&mut self.columns, numbers, indices);
        }

        if !moves_order {
            self.columns.clear();
        }
        let mut columns = Vec::with_capacity(self.columns.len());
        self.columns.retain_mut(|column| {
            let (values, order) = (tail(&mut column.values, left), tail(&mut column.order, left));
            columns.extend(Some(Column { values, order, ..*column }).filter(Column::varies));
            column.varies()
        });
        self.depth += 1;
        let right = Self {
            start: self.start + left,
            columns,
            target: tail(&mut self.target, left),
            weights: tail(&mut self.weights, left),
            ids: tail(&mut self.ids, left),
            ..self
        };
        Ok([self, right])
    }
}

/// Shortens `slice` to `keep` entries and returns the rest.
fn tail<'a, T>(slice: &mut &'a mut [T], keep: usize) -> &'a mut [T] {
    let (head, rest) = std::mem::take(slice).split_at_mut(keep);
    *slice = head;
    rest
}

fn rearrange<T: Copy>(values: &mut [T], sources: &[u32], buffer: &mut Vec<T>) {
    buffer.clear();
    buffer.extend_from_slice(values);
    for (value, &source) in values.iter_mut().zip(sources) {
        *value = buffer[source as usize];
    }
}

/// Turns a node's sort order into those of its children, side by side and each counted from 0.
/// `SORTED` values move with it.
fn separate<const SORTED: bool>(
    column: &mut Column,
    places: &[u32],
    left: u32,
    indices: &mut Vec<u32>,
    numbers: &mut Vec<f64>,
) {
    let count = column.order.len();
    // One spare place takes the writes that follow the last row of the right side.
    let moved = count - left as usize;
    indices.resize(indices.len().max(moved + 1), 0);
    numbers.resize(numbers.len().max(moved + 1), 0.0);
    let (indices, numbers) = (&mut indices[..=moved], &mut numbers[..=moved]);
    let (order, values) = (&mut column.order[..count], &mut column.values[..count]);
    let mut kept = 0;
    for rank in 0..count {
        // Writing to both sides and advancing one spares a branch that no predictor can learn.
        let (place, value) = (places[order[rank] as usize], values[rank]);
        (order[kept], indices[rank - kept]) = (place, place.wrapping_sub(left));
        if SORTED {
            (values[kept], numbers[rank - kept]) = (value, value);
        }
        kept += usize::from(place < left);
    }
    order[kept..].copy_from_slice(&indices[..moved]);
    if SORTED {
        values[kept..].copy_from_slice(&numbers[..moved]);
    }
}
