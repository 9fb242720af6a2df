//! A mesh of boxes that interpolates exact fits, at a cost that does not depend on the rows.
//!
//! The data's box is halved again and again, always along the same axis at the same level, so the
//! cells of all levels line up. Each leaf holds one cubic element for each field. A leaf that did
//! not reach the tolerance is a *gap*, in which exact fits stand in if the rows are at hand.

mod cells;
mod element;
mod grid;
mod read;
mod refine;
mod shear;
mod stitch;

use serde::{Deserialize, Serialize};

use grid::{Grid, Lattice, SIDE};
pub use refine::{Effort, refine};

use crate::Result;
use crate::error::intact;
use crate::serial::checked_serde;

/// Beyond this, the corners of a cell cost more than the rows in it.
pub const MAX_DIMS: usize = 4;

/// Interpolated fields over a box.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Mesh {
    grid: Grid,
    /// The root and its descendants. A node that is halved holds the place of its lower half, which
    /// the upper follows; leaf k holds −1 − k.
    nodes: Vec<i32>,
    /// Whether each leaf is a gap.
    gaps: Vec<bool>,
    fields: usize,
    /// For each leaf, an element for each field.
    elements: Vec<f64>,
    /// The largest error of the first field that was found or is expected outside the gaps.
    error: f64,
    #[serde(skip)]
    index: read::Index,
}

checked_serde!(Mesh);

impl Mesh {
    fn restore(self) -> Result<Self> {
        let each = element::size(self.dims()).checked_mul(self.fields);
        let len = each.and_then(|each| each.checked_mul(self.gaps.len()));
        intact(len == Some(self.elements.len()), "an element for each leaf and field of the mesh")?;
        intact(!self.nodes.is_empty(), "a mesh with a root")?;
        let mut levels = vec![None; self.nodes.len()];
        levels[0] = Some(0);
        for (at, &node) in self.nodes.iter().enumerate() {
            let sound = match (levels[at], usize::try_from(node)) {
                (None, _) => false,
                (Some(_), Err(_)) => (!node as usize) < self.gaps.len(),
                (Some(level), Ok(lower)) => {
                    let mut adopt = |child: usize| {
                        levels.get_mut(child).is_some_and(|own| own.replace(level + 1).is_none())
                    };
                    level < self.grid.levels() && adopt(lower) && adopt(lower + 1)
                }
            };
            intact(sound, "mesh nodes that form a tree")?;
        }
        Ok(self.indexed())
    }

    pub fn dims(&self) -> usize {
        self.grid.dims()
    }

    pub fn fields(&self) -> usize {
        self.fields
    }

    pub fn cells(&self) -> usize {
        self.gaps.len()
    }

    pub fn gaps(&self) -> usize {
        self.gaps.iter().filter(|&&gap| gap).count()
    }

    pub fn error(&self) -> f64 {
        self.error
    }

    /// The same mesh with its first field alone.
    pub fn first_field(&self) -> Self {
        let size = element::size(self.dims());
        let elements = self
            .elements
            .chunks(size * self.fields)
            .flat_map(|leaf| &leaf[..size])
            .copied()
            .collect();
        Self { fields: 1, elements, ..self.clone() }
    }

    /// Calls `enter(node, level, origin)` from the root down, as far as it returns true.
    fn visit(&self, mut enter: impl FnMut(i32, usize, Lattice) -> bool) {
        let mut waiting = vec![(self.nodes[0], 0, [0; MAX_DIMS])];
        while let Some((node, level, origin)) = waiting.pop() {
            if enter(node, level, origin) && node >= 0 {
                let upper = self.grid.corner(level + 1, origin, 1 << self.grid.axes[level]);
                let halves = &self.nodes[node as usize..];
                waiting.extend([(halves[0], level + 1, origin), (halves[1], level + 1, upper)]);
            }
        }
    }

    /// The leaves that touch `vertex`, each with its level and the direction in which it lies.
    /// Bit j of the direction is set if that is upwards along axis j.
    fn touching(&self, vertex: Lattice) -> impl Iterator<Item = (usize, usize, usize)> {
        (0..1 << self.dims()).filter_map(move |direction: usize| {
            let mut point = vertex;
            for (axis, at) in point.iter_mut().enumerate().take(self.dims()) {
                *at = at.wrapping_sub(u64::from(direction >> axis & 1 == 0));
            }
            let (leaf, level) =
                point.iter().all(|&at| at < SIDE).then(|| self.leaf_at(&point[..self.dims()]))?;
            Some((leaf, level, direction))
        })
    }

    /// The points at which the mesh equals an exact fit, row-major. They are the corners of its
    /// cells, except those that lie on a face of a larger cell.
    pub fn vertices(&self) -> Vec<f64> {
        let (grid, mut corners) = (&self.grid, Vec::new());
        self.visit(|node, level, origin| {
            if node < 0 && !self.gaps[!node as usize] {
                corners
                    .extend((0..1 << grid.dims()).map(|corner| grid.corner(level, origin, corner)));
            }
            true
        });
        corners.sort_unstable();
        corners.dedup();
        corners.retain(|vertex| {
            self.touching(*vertex)
                .all(|(leaf, level, _)| self.gaps[leaf] || grid.is_corner(level, vertex))
        });
        corners.iter().flat_map(|vertex| grid.leave(grid.point(vertex))).collect()
    }
}
