//! The Gaussian kernel as a series of narrower Gaussians on a lattice, in up to three dimensions.
//!
//! With distances in bandwidths, exp(−(q − x)²/2) = √(2/π) ∫ exp(−(q − z)²) exp(−(z − x)²) dz. The
//! integrand is a Gaussian in z, so by Poisson summation the trapezoid rule with step δ has a
//! *relative* error of at most 2 exp(−π²/(2δ²)), wherever q and x lie. Each point therefore spreads
//! its load over a window of lattice nodes, and a query gathers from a window of its own: both cost
//! the same however many points there are. Windows of radius R lose at most 3 exp(−R²) of the
//! kernel's peak along each axis. Every term is positive, so nothing cancels.

use std::f64::consts::{FRAC_2_PI, LOG2_E, PI};

use pulp::Simd;

use super::pairs::{line_axpy, line_dot};
use crate::kdtree::LINE;
use crate::num::exp::exp2;
use crate::num::simd::kernel;

/// The most dimensions in which a window is cheaper than the points it stands for.
pub(super) const MAX_DIMS: usize = 3;
/// The axis along which nodes are adjacent in memory. Unused axes come first, and have one node.
const LAST: usize = MAX_DIMS - 1;
/// Enough nodes along an axis for the tightest tolerance.
const MAX_WINDOW: usize = 48;
/// Node numbers below this are computed to a small fraction of a step.
const MAX_NODE_NUMBER: f64 = (1u64 << 44) as f64;

/// A window's place in a patch, and the height of a point's Gaussian at its nodes on each axis.
#[repr(C, align(64))]
pub(super) struct Window {
    factors: [[f64; MAX_WINDOW]; MAX_DIMS],
    start: [usize; MAX_DIMS],
}

impl Window {
    pub fn new() -> Self {
        Self { factors: [[1.0; MAX_WINDOW]; MAX_DIMS], start: [0; MAX_DIMS] }
    }
}

/// The spacing of the nodes, which lie at whole multiples of it, and the size of a window.
#[derive(Clone, Debug)]
pub(super) struct Lattice {
    first_axis: usize,
    step: [f64; MAX_DIMS],
    /// What turns a distance d into the t with exp(−(d / h)²) = 2^(−t²).
    unit: [f64; MAX_DIMS],
    window: [usize; MAX_DIMS],
    /// The t of each node of a window, from its first.
    ramp: [f64; MAX_WINDOW],
    /// The constant before the integral, times the trapezoid rule's step, for one axis.
    scale: f64,
    rough: bool,
    /// The most that one unit of weight loses to the windows' edges.
    pub loss: f64,
}

/// The spread loads on a box of nodes.
#[derive(Clone, Debug)]
pub(super) struct Patch {
    first: [f64; MAX_DIMS],
    size: [usize; MAX_DIMS],
    /// One box of nodes after another, for each load.
    cells: Vec<f64>,
}

impl Lattice {
    /// A lattice whose rule has the relative `error`, and whose windows lose about `loss`.
    pub fn new(bandwidths: &[f64], error: f64, loss: f64, rough: bool) -> Self {
        let (dims, first_axis) = (bandwidths.len() as f64, MAX_DIMS - bandwidths.len());
        let spacing = PI / (2.0 * (2.0 * dims / error).ln()).sqrt();
        let nodes = (2.0 * (3.0 * dims / loss).ln().max(1.0).sqrt() / spacing).ceil() as usize;
        let (mut step, mut unit, mut window) = ([1.0; MAX_DIMS], [0.0; MAX_DIMS], [1; MAX_DIMS]);
        let mut loss = 0.0;
        for (axis, bandwidth) in (first_axis..).zip(bandwidths) {
            (step[axis], unit[axis]) = (spacing * bandwidth, LOG2_E.sqrt() / bandwidth);
            window[axis] =
                nodes.next_multiple_of(if axis == LAST { LINE } else { 2 }).min(MAX_WINDOW);
            loss += 3.0 * (-(0.5 * spacing * window[axis] as f64).powi(2)).exp();
        }
        let ramp = std::array::from_fn(|node| node as f64 * spacing * LOG2_E.sqrt());
        Self {
            first_axis,
            step,
            unit,
            window,
            ramp,
            scale: spacing * FRAC_2_PI.sqrt(),
            rough,
            loss,
        }
    }

    /// The number of nodes in a window.
    pub fn window_nodes(&self) -> f64 {
        self.window.iter().product::<usize>() as f64
    }

    /// The number of the first node in the window around `x`.
    #[inline(always)]
    fn window_start(&self, axis: usize, x: f64) -> f64 {
        (x / self.step[axis]).floor() - (self.window[axis] / 2 - 1) as f64
    }

    /// The first node and the number of nodes, on each axis, of the windows of a box of points.
    fn extent(&self, low: &[f64], high: &[f64]) -> [(f64, f64); MAX_DIMS] {
        let mut extent = [(0.0, 1.0); MAX_DIMS];
        for (axis, (&low, &high)) in (self.first_axis..).zip(low.iter().zip(high)) {
            let (first, last) = (self.window_start(axis, low), self.window_start(axis, high));
            let precise = first.abs().max(last.abs()) < MAX_NODE_NUMBER;
            let nodes =
                if precise { last - first + self.window[axis] as f64 } else { f64::INFINITY };
            extent[axis] = (first, nodes);
        }
        extent
    }

    /// The number of nodes in the patch for a box of points; infinite if there can be none.
    pub fn patch_nodes(&self, low: &[f64], high: &[f64]) -> f64 {
        self.extent(low, high).iter().map(|axis| axis.1).product()
    }

    /// The volume of a window over that of a box.
    pub fn coverage(&self, low: &[f64], high: &[f64]) -> f64 {
        let sides = (self.first_axis..).zip(low.iter().zip(high));
        sides
            .map(|(axis, (low, high))| self.window[axis] as f64 * self.step[axis] / (high - low))
            .product()
    }

    /// An empty patch for a box of points with `width` loads.
    pub fn patch(&self, low: &[f64], high: &[f64], width: usize) -> Patch {
        let extent = self.extent(low, high);
        let size = extent.map(|axis| axis.1 as usize);
        // Whole lines may run past the last row.
        let cells = vec![0.0; width * size.iter().product::<usize>() + LINE - 1];
        Patch { first: extent.map(|axis| axis.0), size, cells }
    }

    /// Where the window around `x` starts in a patch. A window that would stick out is moved
    /// inside, which loses nothing, since there is no load outside.
    #[inline(always)]
    fn start(&self, patch: &Patch, axis: usize, x: f64) -> usize {
        let start = (self.window_start(axis, x) - patch.first[axis]) as usize;
        start.min(patch.size[axis] - self.window[axis])
    }

    /// Sets one axis of the window around `x`.
    #[inline(always)]
    fn place<S: Simd>(&self, simd: S, patch: &Patch, axis: usize, x: f64, window: &mut Window) {
        let start = self.start(patch, axis, x);
        window.start[axis] = start;
        // One rounding, of a small difference, however far the point is from the origin.
        let offset = (patch.first[axis] + start as f64).mul_add(-self.step[axis], x);
        let offset = simd.splat_f64s(offset * self.unit[axis]);
        let factors = &mut window.factors[axis][..self.window[axis].next_multiple_of(LINE)];
        for (factor, &node) in
            S::as_mut_simd_f64s(factors).0.iter_mut().zip(S::as_simd_f64s(&self.ramp).0)
        {
            let power = simd.mul_f64s(simd.sub_f64s(offset, node), simd.sub_f64s(node, offset));
            *factor = if self.rough {
                exp2::<S, true>(simd, power)
            } else {
                exp2::<S, false>(simd, power)
            };
        }
    }

    /// Spreads points over a patch. An absent load is 1 for every point.
    pub fn spread(&self, patch: &mut Patch, columns: &[&[f64]], loads: &[Option<&[f64]>]) {
        if columns.len() == MAX_DIMS {
            spread_in_groups(self, patch, columns, loads);
        } else {
            spread(self, patch, columns, loads);
        }
    }

    /// The sums of a patch's first load at every combination of the coordinates in `axes`, the
    /// last varying fastest. The kernel is a product, so the axes are gathered one at a time.
    pub fn gather_grid(&self, mut patch: Patch, axes: &[Vec<f64>]) -> Vec<f64> {
        for (axis, coordinates) in (self.first_axis..MAX_DIMS).zip(axes).rev() {
            patch.cells = gather_axis(self, &patch, axis, coordinates);
        }
        patch.cells
    }
}

impl Patch {
    /// Where a row of a window starts, for one load.
    #[inline(always)]
    fn row(&self, load: usize, start: [usize; MAX_DIMS], plane: usize, row: usize) -> usize {
        let plane = load * self.size[0] + start[0] + plane;
        (plane * self.size[1] + start[1] + row) * self.size[LAST] + start[LAST]
    }

    /// Adds a patch that lies within this one.
    pub fn absorb(&mut self, part: &Self) {
        let start = std::array::from_fn(|axis| (part.first[axis] - self.first[axis]) as usize);
        for (index, cells) in part.cells.chunks_exact(part.size[LAST]).enumerate() {
            let (plane, row) = (index / part.size[1], index % part.size[1]);
            let at = self.row(plane / part.size[0], start, plane % part.size[0], row);
            self.cells[at..].iter_mut().zip(cells).for_each(|(total, cell)| *total += cell);
        }
    }
}

kernel! {
    fn spread[simd]<'a>(
        lattice: &'a Lattice,
        patch: &'a mut Patch,
        columns: &'a [&'a [f64]],
        loads: &'a [Option<&'a [f64]>],
    ) -> () {
        let [planes, rows, nodes] = lattice.window;
        let mut window = Window::new();
        for point in 0..columns[0].len() {
            for (axis, column) in (lattice.first_axis..).zip(columns) {
                lattice.place(simd, patch, axis, column[point], &mut window);
            }
            let along = &window.factors[LAST][..nodes];
            for (index, load) in loads.iter().enumerate() {
                let load = load.map_or(1.0, |load| load[point]);
                for (plane, outer) in window.factors[0][..planes].iter().enumerate() {
                    let mut at = patch.row(index, window.start, plane, 0);
                    for inner in &window.factors[1][..rows] {
                        line_axpy(simd, load * outer * inner, along, &mut patch.cells[at..at + nodes]);
                        at += patch.size[LAST];
                    }
                }
            }
        }
    }
}

kernel! {
    /// As [`spread`], for windows too large for the nearest cache. Points whose windows nearly
    /// coincide are summed in registers, and then added to the patch together.
    fn spread_in_groups[simd]<'a>(
        lattice: &'a Lattice,
        patch: &'a mut Patch,
        columns: &'a [&'a [f64]],
        loads: &'a [Option<&'a [f64]>],
    ) -> () {
        /// Along each axis, the windows of a group start within so many nodes.
        const BLOCK: [usize; MAX_DIMS] = [4, 4, LINE];
        const GROUP: usize = 32;
        /// Rows that are summed side by side.
        const ROWS: usize = 4;
        const WIDEST: usize = MAX_WINDOW + LINE;
        let start = |axis: usize, point: usize| lattice.start(patch, axis, columns[axis][point]);
        let block = |point: usize| {
            (0..MAX_DIMS).fold(0, |key, axis| key * patch.size[axis] + start(axis, point) / BLOCK[axis])
        };
        let mut order: Vec<(usize, usize)> = (0..columns[0].len()).map(|point| (block(point), point)).collect();
        order.sort_unstable();
        let (mut window, mut factors) = (Window::new(), vec![[[0.0; WIDEST]; MAX_DIMS]; GROUP]);
        let mut products = [[0.0; WIDEST]; GROUP];
        for group in order.chunk_by(|a, b| a.0 == b.0).flat_map(|block| block.chunks(GROUP)) {
            let (mut first, mut size) = ([0; MAX_DIMS], [0; MAX_DIMS]);
            for axis in 0..MAX_DIMS {
                let starts = group.iter().map(|member| lattice.start(patch, axis, columns[axis][member.1]));
                let (low, high) = starts.fold((usize::MAX, 0), |(low, high), at| (low.min(at), high.max(at)));
                let nodes = lattice.window[axis];
                (first[axis], size[axis]) = (low, high - low + nodes);
                for (&(_, point), factors) in group.iter().zip(&mut factors) {
                    lattice.place(simd, patch, axis, columns[axis][point], &mut window);
                    factors[axis].fill(0.0);
                    factors[axis][window.start[axis] - low..][..nodes].copy_from_slice(&window.factors[axis][..nodes]);
                }
            }
            for (index, plane) in (0..loads.len()).flat_map(|index| (0..size[0]).map(move |plane| (index, plane))) {
                for ((&(_, point), factors), products) in group.iter().zip(&factors).zip(&mut products) {
                    let outer = factors[0][plane] * loads[index].map_or(1.0, |load| load[point]);
                    *products = factors[1].map(|inner| outer * inner);
                }
                for top in (0..size[1]).step_by(ROWS) {
                    for node in (0..size[LAST]).step_by(S::F64_LANES) {
                        let mut sums = [simd.splat_f64s(0.0); ROWS];
                        for (factors, products) in factors.iter().zip(&products[..group.len()]) {
                            let along = S::as_simd_f64s(&factors[LAST][node..][..S::F64_LANES]).0[0];
                            for (sum, &product) in sums.iter_mut().zip(&products[top..][..ROWS]) {
                                *sum = simd.mul_add_e_f64s(simd.splat_f64s(product), along, *sum);
                            }
                        }
                        for (row, sum) in (top..).zip(sums) {
                            if row < size[1] {
                                let at = patch.row(index, first, plane, row) + node;
                                let cells = &mut S::as_mut_simd_f64s(&mut patch.cells[at..][..S::F64_LANES]).0[0];
                                *cells = simd.add_f64s(*cells, sum);
                            }
                        }
                    }
                }
            }
        }
    }
}

kernel! {
    /// The sum of each load of a patch at one query.
    pub(super) fn gather[simd]<'a>(
        lattice: &'a Lattice,
        patch: &'a Patch,
        query: &'a [f64],
        window: &'a mut Window,
        sums: &'a mut [f64],
    ) -> () {
        let [planes, rows, nodes] = lattice.window;
        let mut scale = 1.0;
        for (axis, &x) in (lattice.first_axis..).zip(query) {
            lattice.place(simd, patch, axis, x, window);
            scale *= lattice.scale;
        }
        let along = S::as_simd_f64s(&window.factors[LAST][..nodes]).0;
        let zero = simd.splat_f64s(0.0);
        for (index, sum) in sums.iter_mut().enumerate() {
            let mut total = zero;
            for (plane, outer) in window.factors[0][..planes].iter().enumerate() {
                let mut at = patch.row(index, window.start, plane, 0);
                for inner in &window.factors[1][..rows] {
                    let mut row = zero;
                    for (&cell, &factor) in S::as_simd_f64s(&patch.cells[at..at + nodes]).0.iter().zip(along) {
                        row = simd.mul_add_e_f64s(cell, factor, row);
                    }
                    total = simd.mul_add_e_f64s(row, simd.splat_f64s(outer * inner), total);
                    at += patch.size[LAST];
                }
            }
            *sum = scale * simd.reduce_sum_f64s(total);
        }
    }
}

kernel! {
    /// Replaces the cells' last axis by `coordinates`, which become their first axis.
    fn gather_axis[simd]<'a>(
        lattice: &'a Lattice,
        patch: &'a Patch,
        axis: usize,
        coordinates: &'a [f64],
    ) -> Vec<f64> {
        let (nodes, size) = (lattice.window[axis], patch.size[axis]);
        let whole = nodes / LINE * LINE;
        let mut gathered = Vec::with_capacity(coordinates.len() * (patch.cells.len() / size));
        let mut window = Window::new();
        for &x in coordinates {
            lattice.place(simd, patch, axis, x, &mut window);
            let factors = &window.factors[axis][..nodes];
            for row in patch.cells.chunks_exact(size) {
                let row = &row[window.start[axis]..][..nodes];
                let rest: f64 = row[whole..].iter().zip(&factors[whole..]).map(|(a, b)| a * b).sum();
                gathered.push(lattice.scale * (line_dot(simd, &factors[..whole], row) + rest));
            }
        }
        gathered
    }
}
