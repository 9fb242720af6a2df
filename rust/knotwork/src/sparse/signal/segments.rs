//! The segments of a fused signal, and the sums that judge it.

use crate::report::Table;
use crate::sparse::prox::capacity;

/// The connected sets on which a fused signal is constant, in the order of their first points.
///
/// Little is stored for each, since a chain may have millions; the methods build whole columns.
#[derive(Clone, Debug, Default)]
pub struct Segments {
    pub(super) points: usize,
    /// One for each stretch that was solved apart.
    pub(super) parts: Vec<Part>,
    /// The segment of each point, where segments are not runs.
    pub(super) labels: Option<Vec<u32>>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Part {
    pub starts: Vec<u32>,
    pub means: Vec<f64>,
}

impl Segments {
    /// The number of segments.
    pub fn count(&self) -> usize {
        self.parts.iter().map(|part| part.starts.len()).sum()
    }

    /// The first point of each segment.
    pub fn starts(&self) -> Vec<usize> {
        self.parts.iter().flat_map(|part| &part.starts).map(|&start| start as usize).collect()
    }

    /// The number of points in each segment, gaps included.
    pub fn sizes(&self) -> Vec<usize> {
        let Some(labels) = &self.labels else {
            let starts = self.starts();
            let ends = starts.iter().skip(1).chain([&self.points]);
            return ends.zip(&starts).map(|(end, start)| end - start).collect();
        };
        let mut sizes = vec![0; self.count()];
        labels.iter().for_each(|&label| sizes[label as usize] += 1);
        sizes
    }

    /// The weighted mean of the data in each segment, which the penalty has not shrunk.
    /// It is NaN in a segment that is all gaps.
    pub fn means(&self) -> Vec<f64> {
        self.parts.iter().flat_map(|part| &part.means).copied().collect()
    }

    /// The segment of each point.
    pub fn labels(&self) -> Vec<u32> {
        let runs = || {
            (0..)
                .zip(self.sizes())
                .flat_map(|(label, size)| std::iter::repeat_n(label, size))
                .collect()
        };
        self.labels.clone().unwrap_or_else(runs)
    }

    /// One row for each segment of the signal `values`: `start`, `stop` (on a chain), `size`, `value` and `mean`.
    pub fn table(&self, values: &[f64]) -> Table {
        let (starts, sizes) = (self.starts(), self.sizes());
        let mut table = Table::default().with("start", starts.iter().copied());
        if self.labels.is_none() {
            table = table.with("stop", starts.iter().zip(&sizes).map(|(start, size)| start + size));
        }
        let value = |&start: &usize| values.get(start).copied().unwrap_or(f64::NAN);
        table.with("size", sizes).with("value", starts.iter().map(value)).with("mean", self.means())
    }
}

/// What is known of a fit once it has been read through.
#[derive(Clone, Debug, Default)]
pub(super) struct Tally {
    pub segments: Segments,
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
