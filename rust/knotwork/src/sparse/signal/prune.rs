//! Keeps the borders of a fit that pay for themselves in Schwarz's criterion.
//!
//! The penalty is indifferent to whether a rise is taken in one step or several, so at any fusion a
//! true change comes with short segments beside it. Neighbours are merged, cheapest first, while
//! that adds less to the sum of squares than a segment costs.

use super::observed::Observed;
use super::segments::Segments;
use crate::sparse::prox::{Graph, Sets};
use crate::{Exec, Result};

/// Merging starts at this share of the price, and rises by this factor.
const FIRST_SHARE: f64 = 1.0 / 64.0;
const RISE: f64 = 1.5;
/// A chain's borders settle in a few rounds.
const MOST_ROUNDS: usize = 12;
/// The noise is judged in the first rounds alone. Later, each change that is merged away would count
/// as noise, and take the next with it.
const NOISE_ROUNDS: usize = 3;
/// Correlated residuals raise the price by at most this factor, since a smooth signal leaves them
/// too. It is enough for a correlation of 0.75 between neighbours.
const MOST_INFLATION: f64 = 28.0;
/// Sums of squares this close differ by rounding.
const TIE: f64 = 1e-9;

/// The weighted mean of a segment, in units of the noise, and its weight.
#[derive(Clone, Copy, Default)]
struct Pool {
    mean: f64,
    weight: f64,
}

impl Pool {
    /// The share of `other` in the two together.
    fn share(&self, other: &Pool) -> f64 {
        if other.weight > 0.0 { other.weight / (self.weight + other.weight) } else { 0.0 }
    }

    /// What merging adds to the sum of squares.
    fn cost(&self, other: &Pool) -> f64 {
        self.weight * self.share(other) * (other.mean - self.mean).powi(2)
    }

    fn joined(&self, other: &Pool) -> Pool {
        let mean = self.mean + self.share(other) * (other.mean - self.mean);
        Pool { mean, weight: self.weight + other.weight }
    }
}

/// A signal, its noise, and what a segment costs in units of the noise's variance.
pub(super) struct Pruner<'a> {
    pub observed: &'a Observed<'a>,
    pub graph: &'a Graph,
    /// A value among most of the others, from which their distances lose no digits.
    pub centre: f64,
    pub sd: f64,
    pub price: f64,
}

impl Pruner<'_> {
    /// For each edge, whether the fit may still jump there.
    pub fn borders(&self, segments: &Segments, exec: &Exec) -> Result<Vec<bool>> {
        if self.graph.is_chain() {
            return self.change_points(segments.starts.clone(), exec);
        }
        let labels = segments.labels();
        let mut pools = vec![Pool::default(); segments.starts.len()];
        for (point, &label) in labels.iter().enumerate() {
            pools[label as usize] = pools[label as usize].joined(&self.point(point));
        }
        let ends = |from: usize, to: usize| [from, to].map(|point| labels[point] as usize);
        let linked = self.graph.edges().filter(|&(.., weight)| weight > 0.0);
        let pairs = linked.map(|(from, to, _)| ends(from, to)).filter(|[a, b]| a != b);
        let merged = merge(pools, pairs.collect(), self.price);
        let apart = |[a, b]: [usize; 2]| merged[a] != merged[b];
        Ok(self.graph.edges().map(|(from, to, _)| apart(ends(from, to))).collect())
    }

    fn point(&self, at: usize) -> Pool {
        Pool {
            mean: (self.observed.y[at] - self.centre) / self.sd,
            weight: self.observed.weight(at),
        }
    }

    /// The weight of the edge before `point`, on a chain.
    fn edge_before(&self, point: usize) -> f64 {
        self.graph.edge_weights().map_or(1.0, |edges| edges[point - 1])
    }

    /// On a chain the borders also move to their best places, and the price follows the residuals.
    fn change_points(&self, mut starts: Vec<usize>, exec: &Exec) -> Result<Vec<bool>> {
        let n = self.observed.y.len();
        starts.push(n);
        // A border may be worth its price only once it has moved.
        let (mut pools, mut inflation) = (self.pools(&starts), 0.5);
        for round in 0..MOST_ROUNDS {
            exec.check()?;
            let (count, linked) = (pools.len(), |&at: &usize| self.edge_before(starts[at]) > 0.0);
            let pairs = (1..count).filter(linked).map(|at| [at - 1, at]).collect();
            let merged = merge(pools, pairs, self.price * inflation);
            let stays = |&at: &usize| at == 0 || at == count || merged[at] != merged[at - 1];
            starts = (0..=count).filter(stays).map(|at| starts[at]).collect();
            let moved =
                self.shift(&mut starts) | self.drop_bumps(&mut starts, self.price * inflation);
            pools = self.pools(&starts);
            let before = inflation;
            if round < NOISE_ROUNDS {
                inflation =
                    self.long_run_variance(&starts, &pools).clamp(before.max(1.0), MOST_INFLATION);
            }
            if !moved && inflation == before {
                break;
            }
        }
        let mut borders = vec![false; n - 1];
        for &start in &starts[1..starts.len() - 1] {
            // The data do not say where in a gap a jump falls.
            let seen = |&point: &usize| self.observed.weight(point) > 0.0;
            let (left, right) = ((0..start).rfind(seen), (start..n).find(seen));
            borders[left.unwrap_or(0)..right.unwrap_or(n - 1)].fill(true);
        }
        Ok(borders)
    }

    fn pools(&self, starts: &[usize]) -> Vec<Pool> {
        starts.windows(2).map(|pair| self.pool(pair[0], pair[1])).collect()
    }

    fn pool(&self, start: usize, end: usize) -> Pool {
        let add = |(sum, total), Pool { mean, weight }| (sum + weight * mean, total + weight);
        let (sum, weight) = (start..end).map(|at| self.point(at)).fold((0.0, 0.0), add);
        Pool { mean: if weight > 0.0 { sum / weight } else { 0.0 }, weight }
    }

    /// Moves each border to the best place between its neighbours, but on to no dearer edge.
    /// Returns whether any moved.
    fn shift(&self, starts: &mut [usize]) -> bool {
        let mut moved = false;
        for at in 1..starts.len() - 1 {
            let (first, now, end) = (starts[at - 1], starts[at], starts[at + 1]);
            let (whole, edge) = (self.pool(first, end), self.edge_before(now));
            if edge == 0.0 {
                continue;
            }
            let (mut excess, mut weight, mut best, mut present) = (0.0, 0.0, (0.0, now), 0.0);
            for place in first + 1..end {
                let point = self.point(place - 1);
                excess += point.weight * (point.mean - whole.mean);
                weight += point.weight;
                let gain = excess / weight * (excess / (whole.weight - weight));
                if place == now {
                    present = gain;
                } else if gain > best.0 && gain.is_finite() && self.edge_before(place) <= edge {
                    best = (gain, place);
                }
            }
            if best.0 > present * (1.0 + TIE) {
                (starts[at], moved) = (best.1, true);
            }
        }
        moved
    }

    /// Drops both borders of each segment that does not pay for the two. A lone point may be an
    /// outlier, so it must pay double. Returns whether any were dropped.
    fn drop_bumps(&self, starts: &mut Vec<usize>, price: f64) -> bool {
        let (pools, mut kept, mut at) = (self.pools(starts), vec![0], 1);
        let mut left = pools[0];
        while at < pools.len() {
            let both = left.joined(&pools[at]);
            let borders = if starts[at + 1] - starts[at] == 1 { 4.0 } else { 2.0 };
            let bump = pools.get(at + 1).filter(|right| {
                left.cost(&pools[at]) + both.cost(right) < borders * price
                    && starts[at..at + 2].iter().all(|&start| self.edge_before(start) > 0.0)
            });
            if let Some(right) = bump {
                (left, at) = (both.joined(right), at + 2);
            } else {
                kept.push(starts[at]);
                (left, at) = (pools[at], at + 1);
            }
        }
        kept.push(starts[pools.len()]);
        std::mem::replace(starts, kept).len() > starts.len()
    }

    /// The variance of a long sum of residuals, for each of its terms, if they are autoregressive.
    /// A correlation that chance explains counts as none.
    fn long_run_variance(&self, starts: &[usize], pools: &[Pool]) -> f64 {
        let (mut squares, mut products, mut count, mut pairs) = (0.0, 0.0, 0.0, 0.0);
        for (ends, pool) in starts.windows(2).zip(pools) {
            let mut last = None;
            for point in
                (ends[0]..ends[1]).map(|at| self.point(at)).filter(|point| point.weight > 0.0)
            {
                let residual = point.weight.sqrt() * (point.mean - pool.mean);
                (squares, count) = (squares + residual * residual, count + 1.0);
                if let Some(last) = last.replace(residual) {
                    (products, pairs) = (products + last * residual, pairs + 1.0);
                }
            }
        }
        if squares == 0.0 || pairs == 0.0 {
            return 0.0;
        }
        // Taking out a segment's mean lowers the correlation within it by one over its length.
        let correlation: f64 = products / squares + (count - pairs) / count;
        let real = correlation * f64::sqrt(pairs) > 2.0 && 2.0 * pairs > count;
        let correlation = if real { correlation.min(0.99) } else { 0.0 };
        squares / pairs * (1.0 + correlation) / (1.0 - correlation)
    }
}

/// Merges neighbouring `pairs` of pools that cost less than `price`, and returns each pool's class.
fn merge(mut pools: Vec<Pool>, mut pairs: Vec<[usize; 2]>, price: f64) -> Vec<u32> {
    let (mut sets, mut limit) = (Sets::new(pools.len()), FIRST_SHARE * price);
    loop {
        let costs = pairs.iter().map(|&[a, b]| (pools[a].cost(&pools[b]), [a, b]));
        let mut cheap: Vec<_> = costs.filter(|&(cost, _)| cost < limit).collect();
        if cheap.is_empty() && limit >= price {
            return sets.into_labels().of;
        }
        cheap.sort_by(|a, b| a.0.total_cmp(&b.0));
        for (_, pair) in cheap {
            let [a, b] = pair.map(|pool| sets.root(pool));
            if a != b && pools[a].cost(&pools[b]) < limit {
                pools[a.min(b)] = pools[a].joined(&pools[b]);
                sets.join(a, b);
            }
        }
        pairs.retain_mut(|pair| {
            *pair = pair.map(|pool| sets.root(pool));
            pair[0] != pair[1]
        });
        limit = price.min(RISE * limit);
    }
}
