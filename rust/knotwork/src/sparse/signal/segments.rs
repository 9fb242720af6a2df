//! The segments of a fused signal, and the sums that judge it.

use crate::report::Table;
use crate::sparse::prox::capacity;

/// The connected sets on which a fused signal is constant, in the order of their first points.
#[derive(Clone, Debug, PartialEq)]
pub struct Segments {
    /// The first point of each.
    pub starts: Vec<usize>,
    /// The number of points in each, gaps included.
    pub sizes: Vec<usize>,
    /// The fit on each.
    pub values: Vec<f64>,
    /// The weighted mean of the data in each, which the penalty has not shrunk; NaN if it is all
    /// gaps.
    pub means: Vec<f64>,
    /// The segment of each point, where segments are not runs.
    regions: Option<Vec<u32>>,
}

impl Segments {
    /// The segment of each point.
    pub fn labels(&self) -> Vec<u32> {
        let runs =
            (0..).zip(&self.sizes).flat_map(|(label, &size)| std::iter::repeat_n(label, size));
        self.regions.clone().unwrap_or_else(|| runs.collect())
    }

    /// The columns `start`, `stop` (on a chain), `size`, `value` and `mean`.
    pub fn into_table(self) -> Table {
        let mut table = Table::default().with("start", self.starts.iter().copied());
        if self.regions.is_none() {
            table = table.with(
                "stop",
                self.starts.iter().zip(&self.sizes).map(|(start, size)| start + size),
            );
        }
        table.with("size", self.sizes).with("value", self.values).with("mean", self.means)
    }
}

/// What the fitted values do not tell of their [`Segments`]. A chain may have millions, and listing
/// them would take longer than the fit, so that waits until they are asked for.
#[derive(Clone, Debug, Default)]
pub struct Partition {
    /// One for each stretch that was solved apart. An unweighted chain without sparsity has none:
    /// its means follow from its values and its fusion.
    pub(super) parts: Vec<Part>,
    pub(super) fusion: f64,
    pub(super) regions: Option<Vec<u32>>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Part {
    pub starts: Vec<u32>,
    pub means: Vec<f64>,
}

impl Partition {
    /// The segments of the fit `values` that this came with.
    pub fn segments(&self, values: &[f64]) -> Segments {
        let starts: Vec<usize> = match self.parts.is_empty() {
            true => {
                (0..values.len()).filter(|&at| at == 0 || values[at] != values[at - 1]).collect()
            }
            false => self
                .parts
                .iter()
                .flat_map(|part| &part.starts)
                .map(|&start| start as usize)
                .collect(),
        };
        let mut sizes = vec![0; starts.len()];
        match &self.regions {
            Some(regions) => regions.iter().for_each(|&region| sizes[region as usize] += 1),
            None => (0..starts.len()).for_each(|at| {
                sizes[at] = starts.get(at + 1).unwrap_or(&values.len()) - starts[at]
            }),
        }
        let values: Vec<f64> = starts.iter().map(|&start| values[start]).collect();
        let means = if self.parts.is_empty() {
            // Each neighbour has pulled the segment towards itself with the whole fusion.
            let pull = |at: usize, other: usize| {
                values.get(other).map_or(0.0, |other| self.fusion.copysign(other - values[at]))
            };
            let mean = |at: usize| {
                values[at] - (pull(at, at.wrapping_sub(1)) + pull(at, at + 1)) / sizes[at] as f64
            };
            (0..values.len()).map(mean).collect()
        } else {
            self.parts.iter().flat_map(|part| &part.means).copied().collect()
        };
        Segments { starts, sizes, values, means, regions: self.regions.clone() }
    }
}

/// What is known of a fit once it has been read through.
#[derive(Clone, Debug, Default)]
pub(super) struct Tally {
    pub partition: Partition,
    pub n_segments: usize,
    /// Σ wᵢ(yᵢ − bᵢ)².
    pub rss: f64,
    /// Σ cₑ|bᵢ − bⱼ|.
    pub variation: f64,
    pub gap: f64,
}

impl Tally {
    /// The objective, without any l1 term.
    pub fn objective(&self, fusion: f64) -> f64 {
        0.5 * self.rss + capacity(fusion, self.variation)
    }
}
