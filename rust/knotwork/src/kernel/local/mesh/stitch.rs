//! Makes a mesh continuous, and measures its error.
//!
//! Where a cell's edge lies on a face of a larger cell, it takes that cell's curve in place of the
//! exact fits at its ends. An element is fixed by its edges, so the two then agree on the face.
//! Gaps are joined among themselves alone, so that their errors cannot spread.

use smallvec::SmallVec;

use super::cells::{Cell, Cells};
use super::element::{self, MAX_CORNERS};
use super::refine::margin;
use super::{MAX_DIMS, Mesh};

/// What a centre may be off by, in tolerances, once its cell has taken on its neighbours' curves.
/// It exceeds their own margin, so that halving the cell is sure to end.
const STITCHED_MARGIN: f64 = 0.6;

/// The larger leaves on whose faces a vertex hangs.
#[derive(Clone, Copy, Default)]
struct Hosts {
    /// The one that sets its value.
    value: Option<u32>,
    /// For each axis, the ones that set the slopes of the edges below and above it.
    slopes: [[Option<u32>; 2]; MAX_DIMS],
}

/// A mesh, and the cells that its leaves came from.
pub struct Stitcher<'a> {
    pub cells: &'a Cells<'a>,
    pub mesh: &'a mut Mesh,
    pub leaves: &'a [usize],
}

impl<'a> Stitcher<'a> {
    /// Rewrites the elements of the gaps, or else those of the other leaves, and returns the cells
    /// among those others that are then too far from the exact fits.
    pub fn stitch(&mut self, gaps: bool) -> Vec<usize> {
        let (cells, dims, len) = (self.cells, self.mesh.dims(), self.cells.elements_len());
        let mut coarse_first: Vec<usize> =
            (0..self.leaves.len()).filter(|&leaf| self.mesh.gaps[leaf] == gaps).collect();
        coarse_first.sort_by_key(|&leaf| self.cell(leaf).level);
        let mut known: Vec<Option<Hosts>> =
            vec![None; if coarse_first.is_empty() { 0 } else { cells.points.len() }];
        let (mut failures, mut stitched) = (Vec::new(), vec![0.0; len]);
        for leaf in coarse_first {
            let own = self.cell(leaf);
            let mut hosts = [Hosts::default(); MAX_CORNERS];
            for (hosts, &probe) in hosts.iter_mut().zip(&own.corners[..1 << dims]) {
                let untested = known[probe as usize].is_none() && !gaps;
                *hosts = *known[probe as usize].get_or_insert_with(|| self.hosts(probe, gaps));
                if let Some(host) = hosts.value.filter(|_| untested) {
                    failures.extend(self.test(host as usize, probe, margin(dims)));
                }
            }
            for (field, element) in stitched.chunks_mut(element::size(dims)).enumerate() {
                self.fill(element, (leaf, field), &hosts);
            }
            self.mesh.elements[leaf * len..][..len].copy_from_slice(&stitched);
            if !gaps {
                failures.extend(self.test(leaf, own.centre, STITCHED_MARGIN));
                self.mesh.error = self.mesh.error.max(cells.detail(own, own.centre)[1]);
            }
        }
        failures.sort_unstable();
        failures.dedup();
        failures
    }

    fn cell(&self, leaf: usize) -> &'a Cell {
        &self.cells.cells[self.leaves[leaf]]
    }

    /// Records a leaf's error at a probe, and returns its cell if that exceeds `margin`.
    fn test(&mut self, leaf: usize, probe: u32, margin: f64) -> Option<usize> {
        let len = self.cells.elements_len();
        let [relative, error] =
            self.cells.error(self.cell(leaf), &self.mesh.elements[leaf * len..][..len], probe);
        self.mesh.error = self.mesh.error.max(error);
        (relative > margin).then_some(self.leaves[leaf])
    }

    /// The hosts of a probe among the gaps, or among the other leaves.
    fn hosts(&self, probe: u32, gaps: bool) -> Hosts {
        let (mesh, vertex) = (&*self.mesh, self.cells.points[probe as usize]);
        // Any leaf that lacks the vertex as a corner is larger than all that have it.
        let hanging = mesh.touching(vertex).filter(|&(leaf, level, _)| {
            mesh.gaps[leaf] == gaps && !mesh.grid.is_corner(level, &vertex)
        });
        let mut around: SmallVec<[_; MAX_CORNERS]> =
            hanging.map(|(leaf, level, direction)| (level, direction, leaf as u32)).collect();
        around.sort_unstable();
        let towards = |axis: usize, side: usize| {
            around.iter().find(|host| host.1 >> axis & 1 == side).map(|host| host.2)
        };
        Hosts {
            value: around.first().map(|host| host.2),
            slopes: std::array::from_fn(|axis| [towards(axis, 0), towards(axis, 1)]),
        }
    }

    /// Fills one element of a leaf from the `hosts` of its corners and from the exact fits.
    fn fill(&self, element: &mut [f64], (leaf, field): (usize, usize), hosts: &[Hosts]) {
        let (cells, own, dims) = (self.cells, self.cell(leaf), self.mesh.dims());
        let of = |host: u32, corner: usize| {
            let start = host as usize * cells.elements_len() + field * element::size(dims);
            (
                &self.mesh.elements[start..],
                cells.within(self.cell(host as usize), own.corners[corner]),
            )
        };
        let value = |corner: usize| match hosts[corner].value.map(|host| of(host, corner)) {
            Some((element, within)) => element::value(element, &within[..dims]),
            None => cells.jet(own.corners[corner], field)[0],
        };
        let slope = |corner: usize, axis: usize| {
            let width = cells.grid.width(own.level, axis);
            // From a corner at the low end, the cell's edge runs upwards.
            if let Some(host) = hosts[corner].slopes[axis][1 - (corner >> axis & 1)] {
                let (element, within) = of(host, corner);
                let share = width / cells.grid.width(self.cell(host as usize).level, axis);
                return element::slope(element, &within[..dims], axis) * share;
            }
            let exact = cells.jet(own.corners[corner], field)[2 + axis] * width;
            if !self.mesh.gaps[leaf] {
                return exact;
            }
            // A gap may span a step, whose slope would swing the cubic far from any fit.
            let steepest = 3.0 * (value(corner) - value(corner ^ 1 << axis)).abs() + 1.0;
            exact.max(-steepest).min(steepest)
        };
        element::fill(element, dims, value, slope);
    }
}
