//! Halves cells until the mesh agrees with exact fits.
//!
//! A cell passes if it is no wider than the smoother's radius, if the errors that the halvings
//! above it removed leave little for its edges, if the detail to be expected in it is small, and if
//! its value and gradient hold at its centre.
//! A cell that fails is halved, unless it has few rows and the effort for those is used up.

use super::cells::{Cell, Cells, State};
use super::stitch::Stitcher;
use super::{MAX_DIMS, Mesh};
use crate::kernel::local::field::Exact;
use crate::{Exec, Result};

/// The share of the tolerance that the detail between tests may be expected to take.
const DETAIL_MARGIN: f64 = 0.85;
/// Halving every axis cuts a smooth error 16 times. This much is taken on trust.
const TRUSTED_GAIN: f64 = 8.0;
/// Halving a cell takes about this many probes in the end. If its rows cost less, they are few.
const PROBES_A_HALVING: usize = 6;
/// No mesh takes more exact fits than this.
const MAX_PROBES: usize = 1 << 20;
/// Of those, cells with few rows get no more than this.
const MAX_SPARE_PROBES: usize = 100_000;

/// The share of the tolerance that a test may find; the rest is for the points between tests.
/// On a line a span's radius has sharp kinks, and caution is cheap.
pub fn margin(dims: usize) -> f64 {
    if dims == 1 { 0.25 } else { 0.45 }
}

/// How much a mesh is worth.
#[derive(Clone, Copy, Debug)]
pub struct Effort {
    /// The nanoseconds that cells with few rows or none may take,
    pub spare_time: f64,
    /// or this share of the time for the others, if that is more.
    pub spare_share: f64,
    /// Whether cells of different sizes must join without a step.
    pub continuous: bool,
    /// Whether the mesh must span the rows' own upright box, as exact fits may not be at hand.
    pub whole: bool,
}

impl Effort {
    /// For values at the training rows alone.
    pub const ROWS_ONLY: Self =
        Self { spare_time: 0.0, spare_share: 0.0, continuous: false, whole: false };
    /// For a mesh that only saves time.
    pub const THRIFTY: Self =
        Self { spare_time: 3e6, spare_share: 0.5, continuous: true, whole: false };
    /// For a mesh that was asked for, and so should cover its box.
    pub const THOROUGH: Self =
        Self { spare_time: 1e9, spare_share: 1.0, continuous: true, whole: true };
}

/// Cells that failed: with many rows, with some, and with none.
type Queues = [Vec<usize>; 3];

struct Refiner<'a> {
    cells: Cells<'a>,
    effort: Effort,
    failed: Queues,
    /// The time and the probes that went to cells with few rows.
    spare: (f64, usize),
    elements: Vec<f64>,
}

/// A mesh of the fields of `exact`, within their tolerances outside its gaps.
pub fn refine(exact: &dyn Exact, effort: Effort, exec: &Exec) -> Result<Mesh> {
    let mut cells = Cells::new(exact, effort.whole, exec)?;
    cells.fit(exec)?;
    let elements = vec![0.0; cells.elements_len()];
    let mut refiner =
        Refiner { cells, effort, failed: Queues::default(), spare: (0.0, 0), elements };
    refiner.fail(0);
    loop {
        while let Some(class) = refiner.failed.iter().position(|queue| !queue.is_empty()) {
            refiner.halve(class, exec)?;
        }
        let (mut mesh, leaves) = refiner.cells.mesh();
        if !effort.continuous {
            return Ok(mesh);
        }
        exec.check()?;
        let mut stitcher = Stitcher { cells: &refiner.cells, mesh: &mut mesh, leaves: &leaves };
        let failures = stitcher.stitch(false);
        if failures.is_empty() {
            stitcher.stitch(true);
            return Ok(mesh);
        }
        failures.into_iter().for_each(|index| refiner.fail(index));
    }
}

impl Refiner<'_> {
    fn fail(&mut self, index: usize) {
        let cell = &self.cells.cells[index];
        if cell.level == self.cells.grid.levels() {
            self.cells.cells[index].state = State::Gap;
            return;
        }
        let many = PROBES_A_HALVING * self.cells.exact.effort();
        let class = match self.cells.rows_in(cell, many) {
            0 => 2,
            rows => usize::from(rows < many),
        };
        self.failed[class].push(index);
    }

    /// Halves the failed cells of one class and tests the halves, or makes them gaps.
    fn halve(&mut self, class: usize, exec: &Exec) -> Result<()> {
        let failed = std::mem::take(&mut self.failed[class]);
        let before = (self.cells.spent, self.cells.points.len());
        if !self.can_afford(class, failed.len()) {
            failed.into_iter().for_each(|index| self.cells.cells[index].state = State::Gap);
            return Ok(());
        }
        let lowers: Vec<usize> = failed.into_iter().map(|index| self.cells.split(index)).collect();
        self.cells.fit(exec)?;
        let mut hopeful = Vec::new();
        for lower in lowers {
            self.record_surplus(lower);
            for index in [lower, lower + 1] {
                if self.may_pass(&self.cells.cells[index]) {
                    hopeful.push(index)
                } else {
                    self.fail(index)
                }
            }
        }
        for &index in &hopeful {
            let (Cell { level, origin, .. }, grid) = (&self.cells.cells[index], &self.cells.grid);
            let half = |axis| if axis < grid.dims() { grid.side(*level, axis) / 2 } else { 0 };
            let centre = std::array::from_fn(|axis| origin[axis] + half(axis));
            self.cells.cells[index].centre = self.cells.request(centre);
        }
        self.cells.fit(exec)?;
        let centres = hopeful.into_iter().map(|index| (index, self.cells.cells[index].centre));
        let passed = self.test(centres.collect());
        // Tied rows sit at a few special places, which the lattice may well miss.
        if self.cells.ties > 1 && self.effort.continuous {
            let mut rows = Vec::new();
            for index in passed {
                let row = self.cells.row_in(&self.cells.cells[index]);
                rows.extend(row.map(|point| (index, self.cells.request(point))));
            }
            self.cells.fit(exec)?;
            self.test(rows);
        }
        if class > 0 {
            self.spare.0 += self.cells.spent - before.0;
            self.spare.1 += self.cells.points.len() - before.1;
        }
        Ok(())
    }

    /// Tests each cell at its probe, and returns those that pass.
    fn test(&mut self, tests: Vec<(usize, u32)>) -> Vec<usize> {
        let mut passed = Vec::new();
        for (index, probe) in tests {
            let (cells, cell) = (&self.cells, &self.cells.cells[index]);
            cells.own_elements(cell, &mut self.elements);
            let holds = cells.error(cell, &self.elements, probe)[0] <= margin(cells.grid.dims())
                && cells.detail(cell, probe)[0] <= DETAIL_MARGIN;
            if holds { passed.push(index) } else { self.fail(index) }
        }
        passed
    }

    fn can_afford(&self, class: usize, cells: usize) -> bool {
        // Two centres, and the corners on the cut, most of which neighbours share.
        let probes = cells * (1 + self.cells.grid.dims());
        let allowed =
            self.effort.spare_time.max(self.effort.spare_share * (self.cells.spent - self.spare.0));
        let spare = self.spare.0 + probes as f64 * self.cells.each_cost() <= allowed;
        self.cells.points.len() + probes <= MAX_PROBES
            && (class == 0 || spare && self.spare.1 + probes <= MAX_SPARE_PROBES)
    }

    /// Notes in two new halves how far their parent was from the exact fits on the cut.
    fn record_surplus(&mut self, lower: usize) {
        let (half, dims) = (&self.cells.cells[lower], self.cells.grid.dims());
        let parent = &self.cells.cells[half.parent];
        self.cells.own_elements(parent, &mut self.elements);
        let on_cut =
            (0..1 << dims).filter(|corner| corner >> self.cells.grid.axes[parent.level] & 1 == 1);
        let errors =
            on_cut.map(|corner| self.cells.error(parent, &self.elements, half.corners[corner])[0]);
        let surplus = errors.fold(0.0, f64::max) as f32;
        for half in &mut self.cells.cells[lower..lower + 2] {
            half.surpluses.copy_within(..MAX_DIMS - 1, 1);
            half.surpluses[0] = surplus;
        }
    }

    /// Whether a cell is worth a test at its centre.
    fn may_pass(&self, cell: &Cell) -> bool {
        /// A kernel without an edge has no detail finer than about this many bandwidths.
        const SOFT_RADIUS: f64 = 2.0;
        let (cells, dims) = (&self.cells, self.cells.grid.dims());
        let widest = if cells.exact.smoother().kernel.is_compact() { 1.0 } else { SOFT_RADIUS };
        let resolved = |&probe: &u32| {
            cells.width_in_radii(cell, probe) <= widest
                && cells.detail(cell, probe)[0] <= DETAIL_MARGIN
        };
        cell.surpluses[..dims]
            .iter()
            .all(|&surplus| f64::from(surplus) <= TRUSTED_GAIN * margin(dims))
            && cell.corners[..1 << dims].iter().all(resolved)
    }
}
