//! Reading a mesh at a point.

use smallvec::SmallVec;

use super::grid::{BITS, Lattice, SIDE};
use super::{MAX_DIMS, Mesh, element};
use crate::kernel::local::exact::Point;

/// The index has at most 2 to this power of entries, so that it stays in cache.
const MAX_INDEX_LEVEL: usize = 14;
/// A cell fades out into a gap over this share of its own width.
const SEAM: f64 = 0.25;

/// A regular grid of the cells of one level, which saves most points the descent from the root.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Index {
    level: usize,
    /// For each cell of that level, the node that is or holds it, and that node's level.
    entries: Vec<(i32, u8)>,
}

/// A leaf near a point in a gap.
#[derive(Clone, Debug)]
pub struct Seam {
    /// From 0 where the leaf has faded out, to huge on its face.
    pub weight: f64,
    /// The leaf's nearest point.
    pub point: Point,
    /// The leaf's first field there.
    pub value: f64,
}

/// Calls `$body` with `$dims` as the constant `$constant`, so that loops over axes unroll.
macro_rules! with_dims {
    ($dims:expr, $constant:ident => $body:expr) => {
        match $dims {
            1 => {
                const $constant: usize = 1;
                $body
            }
            2 => {
                const $constant: usize = 2;
                $body
            }
            3 => {
                const $constant: usize = 3;
                $body
            }
            _ => {
                const $constant: usize = MAX_DIMS;
                $body
            }
        }
    };
}

/// Where a point lies in a mesh.
struct Place<const DIMS: usize> {
    leaf: usize,
    level: usize,
    /// The point's place in the leaf, from 0 to 1 along each axis.
    within: [f64; DIMS],
    /// Whether the point is inside the box and in no gap, so that the tolerance holds.
    covered: bool,
}

impl Mesh {
    /// The mesh with its index built.
    pub(super) fn indexed(mut self) -> Self {
        let (grid, dims) = (&self.grid, self.dims());
        let level = (self.nodes.len().ilog2() as usize + 3).min(MAX_INDEX_LEVEL).min(grid.levels());
        let entry = |mut number: u64| {
            let mut point = [0; MAX_DIMS];
            for axis in (0..dims).rev() {
                let cells = SIDE / grid.side(level, axis);
                point[axis] = number % cells * grid.side(level, axis);
                number /= cells;
            }
            let (mut node, mut reached) = (self.nodes[0], 0);
            while node >= 0 && reached < level {
                (node, reached) =
                    (self.nodes[node as usize + grid.half(reached, &point)], reached + 1);
            }
            (node, reached as u8)
        };
        self.index = Index { level, entries: (0..1 << level).map(entry).collect() };
        self
    }

    /// The leaf that holds `point`, and its level.
    #[inline(always)]
    pub(super) fn leaf_at(&self, point: &[u64]) -> (usize, usize) {
        let bits = self.grid.bits(self.index.level);
        let number = point
            .iter()
            .zip(bits)
            .fold(0, |number, (at, bits)| number << (BITS - bits) | at >> bits);
        let (mut node, level) = self.index.entries[number as usize];
        let mut level = usize::from(level);
        while node >= 0 {
            (node, level) = (self.nodes[node as usize + self.grid.half(level, point)], level + 1);
        }
        (!node as usize, level)
    }

    /// Finds the point with the coordinates `at`, or the box's nearest if it is outside.
    #[inline(always)]
    fn locate<const DIMS: usize>(&self, at: impl Fn(usize) -> f64) -> Place<DIMS> {
        let (mut inside, mut at): (_, [f64; DIMS]) = (true, std::array::from_fn(at));
        if let Some(shear) = &self.grid.shear {
            shear.enter(&mut at);
        }
        let scaled: [f64; DIMS] = std::array::from_fn(|axis| {
            inside &= self.grid.holds(axis, at[axis]);
            self.grid.scaled(axis, at[axis])
        });
        let lattice = scaled.map(|at| (at as i64).min(SIDE as i64 - 1) as u64);
        let (leaf, level) = self.leaf_at(&lattice);
        let bits = self.grid.bits(level);
        let within = std::array::from_fn(|axis| {
            let per_side = f64::from_bits((1023 - u64::from(bits[axis])) << 52);
            scaled[axis] * per_side - (lattice[axis] >> bits[axis]) as i64 as f64
        });
        Place { leaf, level, within, covered: inside & !self.gaps[leaf] }
    }

    #[inline(always)]
    fn element(&self, leaf: usize, field: usize, dims: usize) -> &[f64] {
        &self.elements[(leaf * self.fields + field) * element::size(dims)..][..element::size(dims)]
    }

    /// Writes the first `out.len()` fields at `point`, and says whether the mesh covers it.
    #[inline]
    pub fn read(&self, point: &[f64], out: &mut [f64]) -> bool {
        with_dims!(point.len(), DIMS => {
            let place = self.locate::<DIMS>(|axis| point[axis]);
            for (field, out) in out.iter_mut().enumerate() {
                *out = element::value(self.element(place.leaf, field, DIMS), &place.within);
            }
            place.covered
        })
    }

    /// Writes one field at each row of `columns`, or NaN where the mesh does not cover it.
    pub fn read_columns(&self, columns: &[&[f64]], field: usize, out: &mut [f64]) {
        with_dims!(columns.len(), DIMS => {
            let columns: [&[f64]; DIMS] = std::array::from_fn(|axis| &columns[axis][..out.len()]);
            for (row, out) in out.iter_mut().enumerate() {
                let place = self.locate::<DIMS>(|axis| columns[axis][row]);
                let value = element::value(self.element(place.leaf, field, DIMS), &place.within);
                *out = if place.covered { value } else { f64::NAN };
            }
        });
    }

    /// Writes the first field's gradient at `point`, which is 0 along an axis on which it is
    /// outside the box, and says whether the mesh covers it.
    pub fn gradient(&self, point: &[f64], out: &mut [f64]) -> bool {
        with_dims!(point.len(), DIMS => {
            let place = self.locate::<DIMS>(|axis| point[axis]);
            for (axis, out) in out.iter_mut().enumerate() {
                let slope = element::slope(self.element(place.leaf, 0, DIMS), &place.within, axis);
                let inside = place.covered || self.grid.holds(axis, point[axis]);
                *out = if inside { slope / self.grid.width(place.level, axis) } else { 0.0 };
            }
            self.grid.shear.iter().for_each(|shear| shear.leave_gradient(out));
            place.covered
        })
    }

    /// Whether `point` is in the mesh's box.
    pub fn holds(&self, point: &[f64]) -> bool {
        self.grid.enter(point).iter().enumerate().all(|(axis, &at)| self.grid.holds(axis, at))
    }

    /// The leaves, gaps aside, that have not faded out at `point`.
    pub fn seams(&self, point: &[f64]) -> SmallVec<[Seam; 4]> {
        let (grid, dims, point) = (&self.grid, self.dims(), self.grid.enter(point));
        let scaled: Point =
            point.iter().enumerate().map(|(axis, &at)| grid.scaled(axis, at)).collect();
        let mut seams = SmallVec::new();
        self.visit(|node, level, origin: Lattice| {
            let along =
                |axis: usize| (scaled[axis] - origin[axis] as f64) / grid.side(level, axis) as f64;
            let beyond =
                (0..dims).map(|axis| (along(axis) - 0.5).abs() - 0.5).fold(0.0, f64::max) / SEAM;
            if beyond < 1.0 && node < 0 && !self.gaps[!node as usize] {
                let within: Point = (0..dims).map(|axis| along(axis).clamp(0.0, 1.0)).collect();
                let far = grid.corner(level, origin, (1 << dims) - 1);
                let nearest = |axis: usize| {
                    point[axis].clamp(grid.coordinate(&origin, axis), grid.coordinate(&far, axis))
                };
                seams.push(Seam {
                    weight: (1.0 - beyond) / beyond.max(1e-30),
                    point: grid.leave((0..dims).map(nearest).collect()),
                    value: element::value(self.element(!node as usize, 0, dims), &within),
                });
            }
            beyond < 1.0
        });
        seams
    }
}
