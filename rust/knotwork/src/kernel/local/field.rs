//! Quantities that come from a local fit, read from a mesh where there is one and fitted elsewhere.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use smallvec::SmallVec;

use super::exact::{Point, Roughness, Smoother, Work};
use super::mesh::{self, Effort, MAX_DIMS, Mesh};
use crate::{Exec, Result};

/// The most fields that one [`Exact`] has.
pub const MAX_FIELDS: usize = 3;
/// A task of rows takes about this many nanoseconds.
const TASK_NANOSECONDS: f64 = 100_000.0;
/// The rough time to read a mesh, in nanoseconds.
pub const MESH_COST: f64 = 10.0;

/// Fields that are computed exactly from one local fit.
pub trait Exact: Sync {
    fn smoother(&self) -> &Smoother;

    fn fields(&self) -> usize;

    /// Writes the fields at `point`.
    fn values(&self, point: &[f64], work: &mut Work, out: &mut [f64]);

    /// How far a mesh may be from `field`, where the fields are `values`.
    fn tolerance(&self, field: usize, values: &[f64]) -> f64;

    /// The time of [`values`](Self::values) and [`gradients`](Self::gradients), in plain fits.
    fn effort(&self) -> usize {
        2 * (1 + self.smoother().dims())
    }

    /// Straight after [`values`](Self::values), writes one field's gradient after another, and
    /// returns the first field's roughness; or `None`, if a mesh has to take differences.
    fn gradients(&self, _work: &mut Work, _out: &mut [f64]) -> Option<Roughness> {
        None
    }
}

/// The fitted value, to within `tolerance` on a mesh.
pub struct Fitted<'a> {
    pub smoother: &'a Smoother,
    pub merged: Cow<'a, Smoother>,
    pub tolerance: f64,
}

impl<'a> Fitted<'a> {
    pub fn new(smoother: &'a Smoother, tolerance: f64) -> Self {
        Self { smoother, merged: smoother.merged(), tolerance }
    }
}

impl Exact for Fitted<'_> {
    fn smoother(&self) -> &Smoother {
        self.smoother
    }

    fn fields(&self) -> usize {
        1
    }

    fn values(&self, point: &[f64], work: &mut Work, out: &mut [f64]) {
        out[0] = self.merged.fit(point, work);
    }

    fn tolerance(&self, _field: usize, _values: &[f64]) -> f64 {
        self.tolerance
    }

    fn effort(&self) -> usize {
        2
    }

    fn gradients(&self, work: &mut Work, out: &mut [f64]) -> Option<Roughness> {
        Some(self.merged.gradients(work, out, &mut Point::from_elem(0.0, out.len())))
    }
}

/// Whether a mesh would save time over a fit at every row, for fits of so many `neighbours`.
pub fn mesh_pays(smoother: &Smoother, neighbours: usize) -> bool {
    /// By dimension: up to this many pairs of rows, exact fits take a few milliseconds at most, or
    /// about what the smallest mesh does.
    const CHEAP_PAIRS: [f64; MAX_DIMS] = [4e5, 6e6, 6e7, 3e8];
    /// By dimension: a mesh takes about this many fits in each neighbourhood.
    const FITS_NEEDED: [usize; MAX_DIMS] = [60, 600, 4000, 12_000];
    let Some(&cheap) = CHEAP_PAIRS.get(smoother.dims() - 1) else {
        return false;
    };
    let tails = if smoother.kernel.is_compact() { 1 } else { 2 };
    smoother.rows() as f64 * neighbours as f64 > cheap
        && neighbours >= tails * FITS_NEEDED[smoother.dims() - 1]
}

/// A mesh of `exact`, if `effort` is given.
pub fn mesh_of(exact: &dyn Exact, effort: Option<Effort>, exec: &Exec) -> Result<Option<Mesh>> {
    effort.map(|effort| mesh::refine(exact, effort, exec)).transpose()
}

/// Reads fields at one point after another.
pub struct Reader<'a> {
    exact: Option<&'a dyn Exact>,
    mesh: Option<&'a Mesh>,
    /// What the latest exact fit left.
    pub work: Work,
    /// Recent costly fits. Ties make neighbourhoods large and repeat their points, so without
    /// these a column of a few values would take quadratic time.
    recent: HashMap<SmallVec<[u64; MAX_DIMS]>, [f64; MAX_FIELDS]>,
}

impl<'a> Reader<'a> {
    /// Without `exact`, the mesh is read even where it does not cover the point.
    pub fn new(exact: Option<&'a dyn Exact>, mesh: Option<&'a Mesh>) -> Self {
        Self { exact, mesh, work: Work::default(), recent: HashMap::new() }
    }

    /// The fields at `point`, followed by zeros.
    #[inline]
    pub fn read(&mut self, point: &[f64]) -> [f64; MAX_FIELDS] {
        let mut values = [0.0; MAX_FIELDS];
        let covered = self.mesh.is_some_and(|mesh| mesh.read(point, &mut values[..mesh.fields()]));
        match self.exact {
            Some(exact) if !covered => self.fit(exact, point),
            _ => values,
        }
    }

    /// The first field at `point`, without a step where the mesh meets a gap: its error at the
    /// border fades out into the gap.
    pub fn read_seamless(&mut self, point: &[f64]) -> f64 {
        let mut value = [0.0];
        let covered = self.mesh.is_some_and(|mesh| mesh.read(point, &mut value));
        let base =
            self.exact.filter(|_| !covered).map_or(value[0], |exact| self.fit(exact, point)[0]);
        let Some(mesh) =
            self.mesh.filter(|mesh| !covered && (self.exact.is_none() || mesh.holds(point)))
        else {
            return base;
        };
        let (mut shift, mut weight) = (0.0, 1.0);
        for seam in mesh.seams(point) {
            shift += seam.weight
                * (seam.value - self.exact.map_or(base, |exact| self.fit(exact, &seam.point)[0]));
            weight += seam.weight;
        }
        base + shift / weight
    }

    /// Calls `each(self, position, fields)` for a run of the training rows of `exact`.
    #[inline]
    pub fn read_rows(
        &mut self,
        exact: &dyn Exact,
        run: Range<usize>,
        mut each: impl FnMut(&mut Self, usize, [f64; MAX_FIELDS]),
    ) {
        const BLOCK: usize = 128;
        let smoother = exact.smoother();
        let mut blocks = [[0.0; BLOCK]; MAX_FIELDS];
        for start in run.clone().step_by(BLOCK) {
            let len = BLOCK.min(run.end - start);
            if let Some(mesh) = self.mesh {
                let columns: SmallVec<[_; MAX_DIMS]> =
                    (0..mesh.dims()).map(|axis| &smoother.tree.column(axis)[start..]).collect();
                for (field, block) in blocks.iter_mut().enumerate().take(mesh.fields()) {
                    mesh.read_columns(&columns, field, &mut block[..len]);
                }
            }
            for (row, first) in blocks[0][..len].iter().enumerate() {
                let fields = match self.mesh.is_some() && !first.is_nan() {
                    true => std::array::from_fn(|field| blocks[field][row]),
                    false => self.fit(exact, &smoother.point(start + row)),
                };
                each(self, start + row, fields);
            }
        }
    }

    fn fit(&mut self, exact: &dyn Exact, point: &[f64]) -> [f64; MAX_FIELDS] {
        const COSTLY_NEIGHBOURS: usize = 1000;
        const REMEMBERED: usize = 1024;
        let key = || point.iter().map(|at| at.to_bits()).collect::<SmallVec<_>>();
        if !self.recent.is_empty()
            && let Some(&values) = self.recent.get(&key())
        {
            return values;
        }
        let mut values = [0.0; MAX_FIELDS];
        exact.values(point, &mut self.work, &mut values[..exact.fields()]);
        if self.work.neighbours() >= COSTLY_NEIGHBOURS {
            if self.recent.len() == REMEMBERED {
                self.recent.clear();
            }
            self.recent.insert(key(), values);
        }
        values
    }
}

/// Runs `task` on runs of the numbers below `count`, each of which costs one reading of `exact`.
pub fn in_runs<T: Send>(
    exact: &dyn Exact,
    mesh: Option<&Mesh>,
    (count, neighbours): (usize, usize),
    exec: &Exec,
    task: impl Fn(&mut Reader<'_>, Range<usize>) -> T + Sync,
) -> Result<Vec<T>> {
    let direct = exact.smoother().cost(neighbours);
    // A run may lie wholly in a gap, and must not hold up a cancellation then.
    let cost = if mesh.is_some() { MESH_COST.max(direct * 1e-3) } else { direct };
    let size = (TASK_NANOSECONDS / cost).ceil() as usize;
    let runs = (0..count.div_ceil(size)).map(|run| run * size..count.min((run + 1) * size));
    let reader = || Reader::new(Some(exact), mesh);
    exec.sized(0.3 * cost * count as f64)
        .each_with(runs, reader, |reader, run| Ok(task(reader, run)))
}

/// `each(position, fields)` for every training row, in tree order.
pub fn at_rows<T: Copy + Send>(
    exact: &dyn Exact,
    mesh: Option<&Mesh>,
    neighbours: usize,
    exec: &Exec,
    each: impl Fn(usize, [f64; MAX_FIELDS]) -> T + Sync,
) -> Result<Vec<T>> {
    let runs = in_runs(exact, mesh, (exact.smoother().rows(), neighbours), exec, |reader, run| {
        let mut results = Vec::with_capacity(run.len());
        reader.read_rows(exact, run, |_, position, fields| results.push(each(position, fields)));
        results
    })?;
    Ok(runs.concat())
}
