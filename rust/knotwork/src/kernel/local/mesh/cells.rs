//! A mesh while it grows: its cells, and the exact fits at their corners and centres.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::element::{self, MAX_CORNERS};
use super::grid::{Grid, Lattice};
use super::shear::Shear;
use super::{MAX_DIMS, Mesh};
use crate::kdtree::KdTree;
use crate::kernel::local::exact::{Point, Roughness, Work};
use crate::kernel::local::field::{Exact, MAX_FIELDS};
use crate::{Exec, Result};

/// An error that vanishes at a test point, but not in its slope there, peaks at about this share
/// of that slope times the cell's width.
const SLOPE_TO_ERROR: f64 = 0.15;
/// The numbers of a probe before its fields: its radius, its cost and its roughness.
const HEADER: usize = 4;
/// A task of exact fits takes about this many nanoseconds.
const TASK_NANOSECONDS: f64 = 40_000.0;

/// What has become of a cell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Leaf,
    Gap,
    /// Halved, into this cell and the next.
    Split(usize),
}

#[derive(Clone, Debug)]
pub struct Cell {
    pub level: usize,
    pub origin: Lattice,
    pub state: State,
    /// The probes at the corners.
    pub corners: [u32; MAX_CORNERS],
    /// The probe at the centre, once the cell has been tested there.
    pub centre: u32,
    /// The errors, in tolerances, that the latest halvings above this cell removed; newest first.
    pub surpluses: [f32; MAX_DIMS],
    pub parent: usize,
}

/// Cells, and probes: exact fits at lattice points.
pub struct Cells<'a> {
    pub exact: &'a dyn Exact,
    pub grid: Grid,
    pub cells: Vec<Cell>,
    pub points: Vec<Lattice>,
    /// The rough time spent on probes, in nanoseconds.
    pub spent: f64,
    /// The rows at the place of a typical one.
    pub ties: usize,
    /// The rows, in the grid's coordinates.
    tree: Arc<KdTree>,
    /// The smoother's distance for each unit along an axis of the grid.
    lengths: Point,
    /// Working memory between rounds of fits; fresh pages would cost more than the fits do.
    idle: Mutex<Vec<Work>>,
    known: HashMap<Lattice, u32>,
    /// For each probe its header, and each field's value, tolerance and gradient.
    probes: Vec<f64>,
    stride: usize,
}

impl<'a> Cells<'a> {
    /// One cell around the rows, whose corners are still to be fitted.
    pub fn new(exact: &'a dyn Exact, whole: bool, exec: &Exec) -> Result<Self> {
        let (smoother, dims) = (exact.smoother(), exact.smoother().dims());
        let shear = if whole { None } else { Shear::of(smoother) };
        let (mut tree, mut lengths) =
            (smoother.tree.clone(), Point::from_slice(&smoother.distance.0));
        if let Some(shear) = &shear {
            tree = Arc::new(shear.tree(smoother, exec)?);
            for (axis, length) in lengths.iter_mut().enumerate() {
                let along =
                    (0..dims).map(|column| shear.rate(column, axis) * smoother.distance.0[column]);
                *length = along.fold(0.0, f64::hypot);
            }
        }
        let grid = Grid::around(smoother, (&tree, shear), whole)?;
        let stride = HEADER + exact.fields() * (2 + grid.dims());
        let (cells, points, idle, known, probes) = Default::default();
        let ties = exact.smoother().typical_ties();
        let mut all = Self {
            exact,
            grid,
            cells,
            points,
            spent: 0.0,
            ties,
            tree,
            lengths,
            idle,
            known,
            probes,
            stride,
        };
        let mut corners = [0; MAX_CORNERS];
        for (corner, probe) in corners.iter_mut().enumerate().take(1 << all.grid.dims()) {
            *probe = all.request(all.grid.corner(0, [0; MAX_DIMS], corner));
        }
        let (state, surpluses) = (State::Leaf, [f32::INFINITY; MAX_DIMS]);
        all.cells.push(Cell {
            level: 0,
            origin: [0; MAX_DIMS],
            state,
            corners,
            centre: 0,
            surpluses,
            parent: 0,
        });
        Ok(all)
    }

    /// The number of the probe at `point`, which [`fit`](Self::fit) will take if it is new.
    pub fn request(&mut self, point: Lattice) -> u32 {
        *self.known.entry(point).or_insert_with(|| {
            self.points.push(point);
            self.points.len() as u32 - 1
        })
    }

    /// Takes the probes that have been requested.
    pub fn fit(&mut self, exec: &Exec) -> Result<()> {
        let (done, stride) = (self.probes.len() / self.stride, self.stride);
        let (exact, grid, dims) = (self.exact, &self.grid, self.grid.dims());
        let each = self.each_cost();
        let task = (TASK_NANOSECONDS / each).ceil() as usize;
        self.probes.resize(self.points.len() * stride, 0.0);
        let tasks = self.points[done..]
            .chunks(task)
            .zip(self.probes[done * stride..].chunks_mut(task * stride));
        let exec = exec.sized(0.3 * each * (self.points.len() - done) as f64);
        let (idle, lengths) = (&self.idle, &self.lengths);
        exec.each(tasks, |(points, probes)| {
            let mut lent = idle.lock().ok().and_then(|mut idle| idle.pop()).unwrap_or_default();
            let work = &mut lent;
            let (mut values, mut gradients) =
                (Point::new(), smallvec::SmallVec::<[f64; 16]>::new());
            values.resize(exact.fields(), 0.0);
            gradients.resize(exact.fields() * dims, 0.0);
            for (point, probe) in points.iter().zip(probes.chunks_mut(stride)) {
                let point = grid.point(point);
                exact.values(&grid.leave(point.clone()), work, &mut values);
                (probe[0], probe[1]) = (
                    work.radius(),
                    exact.effort() as f64 * exact.smoother().cost(work.neighbours()),
                );
                let roughness = exact.gradients(work, &mut gradients);
                if roughness.is_none() {
                    differences(exact, (grid, lengths), (&point, &values), work, &mut gradients);
                } else if let Some(shear) = &grid.shear {
                    gradients.chunks_mut(dims).for_each(|gradient| shear.enter_gradient(gradient));
                }
                let roughness = roughness.unwrap_or_default();
                (probe[2], probe[3]) = (roughness.amplitude, roughness.crossings);
                for (field, jet) in probe[HEADER..].chunks_mut(2 + dims).enumerate() {
                    (jet[0], jet[1]) = (values[field], exact.tolerance(field, &values));
                    jet[2..].copy_from_slice(&gradients[field * dims..][..dims]);
                }
            }
            if let Ok(mut idle) = idle.lock() {
                idle.push(lent);
            }
            Ok(())
        })?;
        self.spent +=
            self.probes[done * stride..].chunks(stride).map(|probe| probe[1]).sum::<f64>();
        Ok(())
    }

    /// The mean time of a probe so far.
    pub fn each_cost(&self) -> f64 {
        match self.probes.len() / self.stride {
            0 => self.exact.smoother().cost(self.exact.smoother().rows()),
            done => self.spent / done as f64,
        }
    }

    /// A cell's greatest width, in radii at a probe.
    pub fn width_in_radii(&self, cell: &Cell, probe: u32) -> f64 {
        let factors = self.lengths.iter().enumerate();
        let widest = factors
            .map(|(axis, factor)| factor * self.grid.width(cell.level, axis))
            .fold(0.0, f64::max);
        widest / self.probes[probe as usize * self.stride]
    }

    /// The detail of the first field to expect in a cell, going by a probe: in tolerances, and in
    /// its own units.
    pub fn detail(&self, cell: &Cell, probe: u32) -> [f64; 2] {
        let header = &self.probes[probe as usize * self.stride..];
        // Tied rows cross a span's rim together, so there are fewer steps and each is longer.
        let together = if self.exact.smoother().span.is_some() { self.ties as f64 } else { 1.0 };
        let roughness = Roughness { amplitude: header[2], crossings: header[3] / together };
        let detail = roughness.over(self.exact.smoother(), self.width_in_radii(cell, probe));
        [detail / self.jet(probe, 0)[1], detail]
    }

    /// A field's value, tolerance and gradient at a probe.
    #[inline]
    pub fn jet(&self, probe: u32, field: usize) -> &[f64] {
        let len = 2 + self.grid.dims();
        &self.probes[probe as usize * self.stride + HEADER + field * len..][..len]
    }

    /// Halves a cell, and returns the lower half. The upper follows it.
    pub fn split(&mut self, index: usize) -> usize {
        let (cell, lower) = (self.cells[index].clone(), self.cells.len());
        let (level, bit) = (cell.level + 1, 1 << self.grid.axes[cell.level]);
        let half = Cell { level, parent: index, ..cell };
        let mut halves =
            [half.clone(), Cell { origin: self.grid.corner(level, half.origin, bit), ..half }];
        for corner in (0..1 << self.grid.dims()).filter(|corner| corner & bit != 0) {
            let probe = self.request(self.grid.corner(level, halves[0].origin, corner));
            (halves[0].corners[corner], halves[1].corners[corner ^ bit]) = (probe, probe);
        }
        self.cells[index].state = State::Split(lower);
        self.cells.extend(halves);
        lower
    }

    /// The numbers in a cell's elements.
    pub fn elements_len(&self) -> usize {
        self.exact.fields() * element::size(self.grid.dims())
    }

    /// Fills a cell's elements from the exact fits at its own corners.
    pub fn own_elements(&self, cell: &Cell, elements: &mut [f64]) {
        let dims = self.grid.dims();
        for (field, element) in elements.chunks_mut(element::size(dims)).enumerate() {
            let jet = |corner: usize| self.jet(cell.corners[corner], field);
            let slope =
                |corner, axis: usize| jet(corner)[2 + axis] * self.grid.width(cell.level, axis);
            element::fill(element, dims, |corner| jet(corner)[0], slope);
        }
    }

    /// Where a probe lies in a cell, from 0 to 1 along each axis.
    pub fn within(&self, cell: &Cell, probe: u32) -> [f64; MAX_DIMS] {
        let point = &self.points[probe as usize];
        std::array::from_fn(|axis| {
            (point[axis] - cell.origin[axis]) as f64 / self.grid.side(cell.level, axis) as f64
        })
    }

    /// The error that a probe reveals in a cell's `elements`: the worst in tolerances, and the
    /// first field's in its own units.
    pub fn error(&self, cell: &Cell, elements: &[f64], probe: u32) -> [f64; 2] {
        let (dims, within) = (self.grid.dims(), self.within(cell, probe));
        let mut found = [0.0_f64; 2];
        for (field, element) in elements.chunks(element::size(dims)).enumerate() {
            let jet = self.jet(probe, field);
            let mut tilt = 0.0_f64;
            for axis in 0..dims {
                let exact = jet[2 + axis] * self.grid.width(cell.level, axis);
                tilt = tilt.max((element::slope(element, &within[..dims], axis) - exact).abs());
            }
            let error = (element::value(element, &within[..dims]) - jet[0])
                .abs()
                .hypot(SLOPE_TO_ERROR * tilt);
            let relative = if error.is_finite() { error / jet[1] } else { f64::INFINITY };
            found = [found[0].max(relative), if field == 0 { error } else { found[1] }];
        }
        found
    }

    /// The lattice point of the row that is nearest to a tested cell's centre, if it is in the cell.
    pub fn row_in(&self, cell: &Cell) -> Option<Lattice> {
        let (smoother, grid, mut found) = (self.exact.smoother(), &self.grid, Vec::new());
        let centre = grid.point(&self.points[cell.centre as usize]);
        self.tree.nearest(&centre, 1, &smoother.distance, &mut found);
        let (row, mut point) = (found.first()?.position, [0; MAX_DIMS]);
        for (axis, to) in point.iter_mut().enumerate().take(grid.dims()) {
            *to = grid.scaled(axis, self.tree.column(axis)[row]) as u64;
        }
        let inside = |axis: usize| {
            point[axis].wrapping_sub(cell.origin[axis]) <= grid.side(cell.level, axis)
        };
        (0..grid.dims()).all(inside).then_some(point)
    }

    /// The number of rows in a cell, counted as far as `enough`.
    pub fn rows_in(&self, cell: &Cell, enough: usize) -> usize {
        let far = self.grid.corner(cell.level, cell.origin, MAX_CORNERS - 1);
        let ends =
            |axis| self.grid.coordinate(&cell.origin, axis)..=self.grid.coordinate(&far, axis);
        let sides: smallvec::SmallVec<[_; MAX_DIMS]> = (0..self.grid.dims()).map(ends).collect();
        let tree = &self.tree;
        let (mut count, mut waiting) =
            (0, smallvec::SmallVec::<[usize; 64]>::from_slice(&[KdTree::ROOT]));
        while let Some(node) = waiting.pop().filter(|_| count < enough) {
            let boxes = || sides.iter().zip(tree.low(node).iter().zip(tree.high(node)));
            if boxes().any(|(side, (low, high))| high < side.start() || low > side.end()) {
                continue;
            }
            if boxes().all(|(side, (low, high))| side.contains(low) && side.contains(high)) {
                count += tree.range(node).len();
            } else if let Some(children) = tree.children(node) {
                waiting.extend(children);
            } else {
                let inside = |&row: &usize| {
                    sides
                        .iter()
                        .enumerate()
                        .all(|(axis, side)| side.contains(&tree.column(axis)[row]))
                };
                count += tree.range(node).filter(inside).take(enough).count();
            }
        }
        count
    }

    /// The mesh of these cells, with elements from their own corners, and the cell of each leaf.
    pub fn mesh(&self) -> (Mesh, Vec<usize>) {
        let mut leaves = Vec::new();
        let node = |(index, cell): (usize, &Cell)| match cell.state {
            State::Split(lower) => lower as i32,
            _ => {
                leaves.push(index);
                -(leaves.len() as i32)
            }
        };
        let nodes = self.cells.iter().enumerate().map(node).collect();
        let mut elements = vec![0.0; leaves.len() * self.elements_len()];
        for (&index, elements) in leaves.iter().zip(elements.chunks_mut(self.elements_len())) {
            self.own_elements(&self.cells[index], elements);
        }
        let gaps = leaves.iter().map(|&index| self.cells[index].state == State::Gap).collect();
        let mesh = Mesh {
            grid: self.grid.clone(),
            nodes,
            gaps,
            fields: self.exact.fields(),
            elements,
            error: 0.0,
            index: Default::default(),
        };
        (mesh.indexed(), leaves)
    }
}

/// Straight after the fit that gave `values` at `point` of the grid, writes one field's gradient
/// after another, from steps that are short beside the radius.
fn differences(
    exact: &dyn Exact,
    (grid, lengths): (&Grid, &[f64]),
    (point, values): (&[f64], &[f64]),
    work: &mut Work,
    out: &mut [f64],
) {
    const STEP: f64 = 1.0 / 128.0;
    let (radius, mut moved) = (work.radius(), [0.0; MAX_FIELDS]);
    for axis in 0..point.len() {
        let mut beside: Point = point.into();
        beside[axis] += STEP * grid.width(0, axis).min(radius / lengths[axis]);
        let step = beside[axis] - point[axis];
        exact.values(&grid.leave(beside), work, &mut moved[..values.len()]);
        for (field, value) in values.iter().enumerate() {
            out[field * point.len() + axis] =
                if step > 0.0 { (moved[field] - value) / step } else { 0.0 };
        }
    }
}
