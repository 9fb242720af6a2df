//! The fit inside gaps, where the data do not decide it.

use super::observed::Observed;
use crate::num::memory;
use crate::sparse::prox::Graph;

/// A chain with its gaps taken out. The edge across a gap is the weakest of those in it.
#[derive(Debug)]
pub(super) struct Bridged {
    pub y: Vec<f64>,
    pub weights: Option<Vec<f64>>,
    pub edge_weights: Option<Vec<f64>>,
    /// The place of each kept point in the whole chain.
    places: Vec<usize>,
}

impl Bridged {
    pub fn new(observed: &Observed, edge_weights: Option<&[f64]>) -> Self {
        // Each point is written and then kept or not, since a branch would be mispredicted.
        let (mut places, mut count) = (memory::zeros(observed.y.len()), 0);
        for point in 0..places.len() {
            places[count] = point;
            count += usize::from(observed.weight(point) > 0.0);
        }
        places.truncate(count);
        let pick = |values: &[f64]| {
            let mut picked = memory::zeros(places.len());
            picked.iter_mut().zip(&places).for_each(|(picked, &place)| *picked = values[place]);
            picked
        };
        let weakest = |edges: &[f64]| {
            places
                .windows(2)
                .map(|pair| edges[pair[0]..pair[1]].iter().copied().fold(f64::INFINITY, f64::min))
                .collect()
        };
        Self {
            y: pick(&observed.y),
            weights: observed.weights.as_deref().filter(|_| !observed.unit_weights).map(pick),
            edge_weights: edge_weights.map(weakest),
            places,
        }
    }

    /// Spreads the `fit` of the kept points over the whole chain. A jump inside a gap falls on its
    /// weakest edge, the most central of several. Gaps that reach no kept point keep their value in
    /// `out`.
    pub fn spread(&self, fit: &[f64], edge_weights: Option<&[f64]>, out: &mut [f64]) {
        let weight = |edge: usize| edge_weights.map_or(1.0, |edges| edges[edge]);
        let cut = |edge: &usize| weight(*edge) == 0.0;
        let (first, last) = (self.places[0], self.places[fit.len() - 1]);
        out[(0..first).rfind(cut).map_or(0, |edge| edge + 1)..=first].fill(fit[0]);
        let end = (last..out.len() - 1).find(cut).unwrap_or(out.len() - 1);
        out[last..=end].fill(fit[fit.len() - 1]);
        for (pair, values) in self.places.windows(2).zip(fit.windows(2)) {
            let (from, to) = (pair[0], pair[1]);
            out[to] = values[1];
            if to > from + 1 && edge_weights.is_none() && values[0] == values[1] {
                out[from + 1..to].fill(values[0]);
            } else if to > from + 1 {
                let off_centre = |edge: usize| (2 * edge).abs_diff(from + to - 1);
                let order = |&a: &usize, &b: &usize| {
                    weight(a).total_cmp(&weight(b)).then(off_centre(a).cmp(&off_centre(b)))
                };
                let parting = (from..to).min_by(order).unwrap_or(from);
                out[from..=(from..to).find(cut).unwrap_or(parting)].fill(values[0]);
                out[(from..to).rfind(cut).unwrap_or(parting) + 1..to].fill(values[1]);
            }
        }
    }
}

/// Moves each region that is all gaps up to the nearest level that holds data, or failing that down.
///
/// Such a region is pulled equally up and down, or it would have moved, so this costs nothing, and
/// it leaves no region that the data did not ask for.
pub(super) fn absorb_empty_regions(observed: &Observed, graph: &Graph, values: &mut [f64]) {
    for side in [1.0, -1.0] {
        let regions = graph.regions(values);
        let region = |point: usize| regions.of[point] as usize;
        let mut empty = vec![true; regions.count];
        (0..values.len())
            .filter(|&point| observed.weight(point) > 0.0)
            .for_each(|point| empty[region(point)] = false);
        let mut steps = Vec::new();
        for (from, to, _) in
            graph.edges().filter(|&(from, to, weight)| weight > 0.0 && values[from] != values[to])
        {
            let (own, other) =
                if side * values[to] > side * values[from] { (from, to) } else { (to, from) };
            if empty[region(own)] {
                steps.push((own, other));
            }
        }
        // The highest go first, and each stops where its neighbours have, so none passes another.
        steps.sort_unstable_by(|a, b| (side * values[b.0]).total_cmp(&(side * values[a.0])));
        let mut stops = vec![None::<f64>; regions.count];
        for (own, other) in steps {
            let level = stops[region(other)].unwrap_or(side * values[other]);
            stops[region(own)] = Some(stops[region(own)].map_or(level, |stop| stop.min(level)));
        }
        for (point, value) in values.iter_mut().enumerate() {
            *value = stops[region(point)].map_or(*value, |stop| side * stop);
        }
        if empty.iter().zip(stops).all(|(empty, stop)| !empty || stop.is_some()) {
            return;
        }
    }
}
