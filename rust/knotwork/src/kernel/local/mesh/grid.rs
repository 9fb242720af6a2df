//! The data's box, and the nested regular grids that the levels of a mesh cut it into.

use serde::{Deserialize, Serialize};

use super::MAX_DIMS;
use super::shear::Shear;
use crate::Result;
use crate::error::intact;
use crate::kdtree::KdTree;
use crate::kernel::local::axes::resolvable;
use crate::kernel::local::exact::{Point, Smoother, Span};
use crate::serial::checked_serde;

/// No axis is halved more often than this.
pub const BITS: u32 = 48;
/// The width of the box in lattice units.
pub const SIDE: u64 = 1 << BITS;

/// A point of the finest grid.
pub type Lattice = [u64; MAX_DIMS];

/// The box, and how each level cuts it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Grid {
    low: Vec<f64>,
    high: Vec<f64>,
    /// The axis that each level halves.
    pub axes: Vec<usize>,
    /// If present, the box and its cells are in these coordinates.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shear: Option<Shear>,
    /// For each level and one more, the log₂ of a cell's widths in lattice units.
    #[serde(skip)]
    bits: Vec<[u32; MAX_DIMS]>,
    /// For each axis its two ends, and the lattice units in one of its own.
    #[serde(skip)]
    frames: [[f64; 3]; MAX_DIMS],
}

checked_serde!(Grid);

impl Grid {
    /// The rows' box, cut at each level along the axis on which a cell is widest for the smoother.
    /// Unless the box has to be `whole`, it leaves out rows that are too far off to resolve the others.
    /// `tree` holds the rows in the coordinates of `shear`.
    pub fn around(
        smoother: &Smoother,
        (tree, shear): (&KdTree, Option<Shear>),
        whole: bool,
    ) -> Result<Self> {
        /// An axis goes before an earlier one only if it is wider by more than rounding could make it.
        const CLEARLY: f64 = 1.001;
        /// A thin axis ends up with about this many cells, if the radius spans it.
        const THIN_CELLS: f64 = 8.0;
        let dims = smoother.dims();
        let (mut low, mut high) =
            (tree.low(KdTree::ROOT).to_vec(), tree.high(KdTree::ROOT).to_vec());
        for axis in 0..dims {
            let (column, ends) = (tree.column(axis), [low[axis], high[axis]]);
            let detail = smoother.span.map_or(smoother.distance.0[axis].recip(), |_| 0.0);
            if !whole && let Some([from, to]) = resolvable(column, ends, detail) {
                let near: Vec<f64> =
                    column.iter().copied().filter(|at| (from..=to).contains(at)).collect();
                [low[axis], high[axis]] = crate::num::simd::range(&near);
            }
            if high[axis] == low[axis] {
                high[axis] += smoother.extent(axis);
            }
        }
        let width = |axis: usize| {
            let factor = smoother.distance.0[axis];
            let (own, upright) =
                ((high[axis] - low[axis]) * factor, smoother.extent(axis) * factor);
            if !shear.as_ref().is_some_and(|shear| shear.moves(axis)) {
                return own;
            }
            let share = |span: Span| span.neighbours as f64 / smoother.rows() as f64;
            let cell = smoother.span.map_or(1.0, |span| 0.5 * share(span) * upright);
            own.max(upright.min(THIN_CELLS * cell))
        };
        let mut widths: Point = (0..dims).map(width).collect();
        let (mut axes, mut halvings) = (Vec::new(), [0; MAX_DIMS]);
        loop {
            let axis = (1..dims).fold(0, |widest, axis| {
                if widths[axis] > CLEARLY * widths[widest] { axis } else { widest }
            });
            // One bit stays for the centre of the smallest cell.
            if halvings[axis] + 1 == BITS {
                return Self { low, high, axes, shear, ..Self::default() }.restore();
            }
            axes.push(axis);
            widths[axis] *= 0.5;
            halvings[axis] += 1;
        }
    }

    fn restore(mut self) -> Result<Self> {
        let dims = self.dims();
        intact((1..=MAX_DIMS).contains(&dims) && self.high.len() == dims, "a mesh of 1 to 4 axes")?;
        for axis in 0..dims {
            let (low, high) = (self.low[axis], self.high[axis]);
            let units = SIDE as f64 / (high - low);
            intact(units > 0.0 && units.is_finite(), "a mesh of positive width")?;
            self.frames[axis] = [low, high, units];
        }
        let mut bits = [BITS; MAX_DIMS];
        self.bits = vec![bits];
        for &axis in &self.axes {
            intact(
                axis < dims && bits[axis] > 0,
                "mesh levels that halve an axis which can be halved",
            )?;
            bits[axis] -= 1;
            self.bits.push(bits);
        }
        Ok(self)
    }

    #[inline(always)]
    pub fn dims(&self) -> usize {
        self.low.len()
    }

    /// The level of the smallest cells.
    pub fn levels(&self) -> usize {
        self.axes.len()
    }

    /// The log₂ of a cell's widths in lattice units.
    #[inline(always)]
    pub fn bits(&self, level: usize) -> [u32; MAX_DIMS] {
        self.bits[level]
    }

    /// The width of a cell in lattice units.
    #[inline(always)]
    pub fn side(&self, level: usize, axis: usize) -> u64 {
        1 << self.bits[level][axis]
    }

    /// The width of a cell in the column's units.
    #[inline]
    pub fn width(&self, level: usize, axis: usize) -> f64 {
        (self.high[axis] - self.low[axis]) * (self.side(level, axis) as i64 as f64 / SIDE as f64)
    }

    /// Which half of its cell of `level` holds `point`: 0 or 1.
    #[inline(always)]
    pub fn half(&self, level: usize, point: &[u64]) -> usize {
        let axis = self.axes[level];
        (point[axis] >> self.bits[level + 1][axis] & 1) as usize
    }

    /// Whether a coordinate is within the box.
    #[inline(always)]
    pub fn holds(&self, axis: usize, at: f64) -> bool {
        (at >= self.frames[axis][0]) & (at <= self.frames[axis][1])
    }

    /// A coordinate in lattice units, moved into the box.
    #[inline(always)]
    pub fn scaled(&self, axis: usize, at: f64) -> f64 {
        let scaled = (at - self.frames[axis][0]) * self.frames[axis][2];
        // Plain comparisons compile to one instruction each, and turn NaN into 0.
        let scaled = if scaled > 0.0 { scaled } else { 0.0 };
        if scaled < SIDE as f64 { scaled } else { SIDE as f64 }
    }

    /// A lattice point's coordinate in the column's units.
    pub fn coordinate(&self, point: &Lattice, axis: usize) -> f64 {
        let (low, high) = (self.low[axis], self.high[axis]);
        if point[axis] == SIDE {
            high
        } else {
            (low + (high - low) * (point[axis] as f64 / SIDE as f64)).min(high)
        }
    }

    /// A lattice point in the box's coordinates.
    pub fn point(&self, point: &Lattice) -> Point {
        (0..self.dims()).map(|axis| self.coordinate(point, axis)).collect()
    }

    /// A point of the columns in the box's coordinates.
    pub fn enter(&self, point: &[f64]) -> Point {
        let mut point = Point::from_slice(point);
        self.shear.iter().for_each(|shear| shear.enter(&mut point));
        point
    }

    /// The reverse of [`enter`](Self::enter).
    pub fn leave(&self, mut point: Point) -> Point {
        self.shear.iter().for_each(|shear| shear.leave(&mut point));
        point
    }

    /// A corner of a cell. Bit j of `corner` says which end of axis j it is at.
    pub fn corner(&self, level: usize, mut origin: Lattice, corner: usize) -> Lattice {
        (0..self.dims())
            .for_each(|axis| origin[axis] += (corner >> axis & 1) as u64 * self.side(level, axis));
        origin
    }

    /// Whether cells of `level` that touch `vertex` have it as a corner.
    pub fn is_corner(&self, level: usize, vertex: &Lattice) -> bool {
        (0..self.dims()).all(|axis| vertex[axis] & (self.side(level, axis) - 1) == 0)
    }
}
