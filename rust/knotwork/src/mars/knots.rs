//! Scores the knots of a numeric variable under one parent.
//!
//! A knot brings the hinge `c`, together with the line `l` and, if the variable has gaps, the
//! indicator `p` that it is present; all three are multiplied by the parent. With the basis, `p` and
//! `l` projected out, the hinge's gain is `(c·r)² / (c·c)`.

use super::grid::{Grid, Spans};
use super::pair::{Candidate, Lanes, Rules, TIE, first_best};
use super::sweep::{Cover, Record, products};
use super::term::Shape;
use super::variable::{Role, Variable};
use crate::num::simd::vectorize;

/// A line or an indicator is in the basis already if less than this share of it is left.
pub(super) const SPANNED: f64 = 1e-8;
/// As in R's earth, a hinge is refused if less than this share of it is left: it would mostly cancel
/// against a neighbouring knot.
const NOVEL: f64 = 1e-5;

/// Each vector has an entry for every knot's hinge, then one for `l`, then one for `p`. All but
/// `size` are products of what the basis leaves unexplained.
pub(super) struct KnotSums {
    /// The sum of squares before any projection, but for the intercept's in a hinge.
    size: Vec<f64>,
    with_itself: Vec<f64>,
    with_line: Vec<f64>,
    /// Empty if the variable has no gaps, since `p` is then the parent.
    with_present: Vec<f64>,
    /// One run of entries for each response.
    with_response: Vec<f64>,
    /// Where `l` is 0, in the sweep's units. The middle row keeps it far from the parent itself.
    pivot: f64,
    /// The variable's least value under the parent, if enough rows vary for a line.
    origin: Option<f64>,
}

impl KnotSums {
    pub fn new(
        variable: &Variable,
        cover: Cover<'_>,
        grid: &Grid,
        spans: Spans,
        responses: usize,
    ) -> Self {
        let (scale, rows) = (variable.scale, cover.positions.len());
        let key = |index: usize| variable.keys[cover.positions[index] as usize];
        let (pivot, origin) = if let Some(baseline) = variable.baseline {
            let varies = rows.min(spans.covered - rows) >= spans.support;
            (0.0, varies.then(|| baseline.min(key(0))))
        } else {
            let varies =
                rows >= 2 * spans.support && key(spans.support - 1) > key(rows - spans.support);
            let origin = (varies || grid.len() > 0)
                .then(|| (variable.sign * key(0)).min(variable.sign * key(rows - 1)));
            (if rows > 0 { scale.value(key(rows / 2)) } else { 0.0 }, origin)
        };

        let count = grid.len() + 2;
        let (mut size, mut with_line) = (Vec::with_capacity(count), Vec::with_capacity(count));
        let mut with_present = Vec::with_capacity(if variable.has_gaps { count } else { 0 });
        // Σ b², Σ b² (x - t) and Σ b² (x - t)², moved from knot to knot so that nothing cancels.
        let (mut moments, mut previous, mut start) = ([0.0; 3], 0.0, 0);
        let knots = grid
            .knots
            .iter()
            .map(|&knot| scale.knot(knot))
            .zip(grid.ends.iter().map(|&end| end as usize));
        for (knot, end) in knots {
            moments = moved(moments, previous - knot);
            let part = moments_about(
                knot,
                variable,
                &cover.positions[start..end],
                &cover.values[start..end],
            );
            moments = std::array::from_fn(|at| moments[at] + part[at]);
            size.push(moments[2]);
            with_line.push(if scale.slope > 0.0 {
                moments[2] + (knot - pivot) * moments[1]
            } else {
                0.0
            });
            if variable.has_gaps {
                with_present.push(moments[1]);
            }
            (previous, start) = (knot, end);
        }
        let [weight, first, second] = moments_about(pivot, variable, cover.positions, cover.values);
        size.extend([second, weight]);
        with_line.extend([second, first]);
        if variable.has_gaps {
            with_present.extend([first, weight]);
        }
        let (with_itself, with_response) = (size.clone(), vec![0.0; count * responses]);
        Self { size, with_itself, with_line, with_present, with_response, pivot, origin }
    }

    /// `swept` holds each knot's products with `W` columns, and has room for those of `l` and `p`.
    pub fn absorb<const W: usize>(
        &mut self,
        swept: &mut [[f64; W]],
        totals: &Record<W>,
        lanes: &Lanes<W>,
    ) {
        let knots = swept.len() - 2;
        (swept[knots], swept[knots + 1]) = (products(totals, self.pivot), totals[0]);
        let fresh = |products: [f64; W]| -> [f64; W] {
            std::array::from_fn(|lane| products[lane] * lanes.fresh[lane])
        };
        let swept = &*swept;
        if let Some(lane) = lanes.intercept {
            // The floor keeps the tolerance above rounding where one row has nearly all the weight.
            let centred = |size: f64, product: f64| (size - product * product).max(1e-3 * size);
            self.size[..knots]
                .iter_mut()
                .zip(swept)
                .for_each(|(size, products)| *size = centred(*size, products[lane]));
        }
        vectorize(
            #[inline(always)]
            || {
                for (sum, products) in self.with_itself.iter_mut().zip(swept) {
                    *sum -= dot(products, &fresh(*products));
                }
                subtract(&mut self.with_line, swept, fresh(swept[knots]));
                subtract(&mut self.with_present, swept, fresh(swept[knots + 1]));
                for (sums, &loadings) in
                    self.with_response.chunks_exact_mut(swept.len()).zip(&lanes.loadings)
                {
                    subtract(sums, swept, loadings);
                }
            },
        );
    }

    pub fn best(
        &self,
        variable: &Variable,
        grid: &Grid,
        rules: &Rules,
        gains: &mut Vec<f64>,
    ) -> Option<Candidate> {
        let knots = grid.len();
        let (line, present) = (knots, knots + 1);
        let inverse =
            |left: f64, at: usize| if left > SPANNED * self.size[at] { 1.0 / left } else { 0.0 };
        // Without gaps `over_present` is 0, so any vector of the right length can stand in.
        let with_present = if variable.has_gaps { &self.with_present } else { &self.with_line };
        let over_present =
            if variable.has_gaps { inverse(self.with_itself[present], present) } else { 0.0 };
        let line_on_present = with_present[line] * over_present;
        let has_room = rules.room > usize::from(over_present > 0.0);
        let line_left = self.with_itself[line] - with_present[line] * line_on_present;
        let over_line =
            if self.origin.is_some() && has_room { inverse(line_left, line) } else { 0.0 };

        gains.clear();
        gains.resize(knots, 0.0);
        let mut base_gain = 0.0;
        vectorize(
            #[inline(always)]
            || {
                let others = || self.with_line.iter().zip(with_present);
                for sums in self.with_response.chunks_exact(knots + 2) {
                    let line_residual = sums[line] - line_on_present * sums[present];
                    base_gain +=
                        sums[present].powi(2) * over_present + line_residual.powi(2) * over_line;
                    let slope = line_residual * over_line;
                    let level = sums[present] * over_present - line_on_present * slope;
                    for ((gain, sum), (with_line, with_present)) in
                        gains.iter_mut().zip(sums).zip(others())
                    {
                        *gain += (sum - slope * with_line - level * with_present).powi(2);
                    }
                }
                let squares = self.with_itself.iter().zip(&self.size);
                for ((gain, (square, size)), (with_line, with_present)) in
                    gains.iter_mut().zip(squares).zip(others())
                {
                    let with_line = with_line - line_on_present * with_present;
                    let left = square
                        - with_present.powi(2) * over_present
                        - with_line.powi(2) * over_line;
                    *gain = if left > NOVEL * size { *gain / left } else { 0.0 };
                }
            },
        );

        let mut shapes = Vec::from_iter((over_present > 0.0).then_some(Shape::Missing));
        let fits = shapes.len() + usize::from(over_line > 0.0) < rules.room;
        let Some(best) = first_best(gains).filter(|&best| fits && gains[best] > TIE * base_gain)
        else {
            let line = |origin| match rules.allow_linear || variable.role == Role::Given(Vec::new())
            {
                true => Shape::Linear { origin },
                false => Shape::Hinge { knot: origin, above: true },
            };
            shapes.extend(self.origin.filter(|_| over_line > 0.0).map(line));
            return (base_gain > 0.0).then_some(Candidate {
                gain: base_gain,
                charge: 0.0,
                shapes,
                complement: None,
            });
        };
        let (knot, above) = (variable.sign * grid.knots[best] + 0.0, variable.sign > 0.0);
        let mut complement = None;
        if variable.scale.lift > 0.0 {
            shapes.push(Shape::Step { knot, above });
            complement = Some(Shape::Step { knot, above: !above });
        } else {
            shapes.push(Shape::Hinge { knot, above });
            shapes.extend((over_line > 0.0).then_some(Shape::Hinge { knot, above: !above }));
        }
        Some(Candidate { gain: base_gain + gains[best], charge: 0.0, shapes, complement })
    }
}

/// Σ b², Σ b² (x - knot) and Σ b² (x - knot)² over some of a parent's rows.
#[inline]
fn moments_about(knot: f64, variable: &Variable, positions: &[u32], values: &[f64]) -> [f64; 3] {
    positions.iter().zip(values).fold([0.0; 3], |[weight, first, second], (&position, &value)| {
        let hinge = value * (variable.scale.value(variable.keys[position as usize]) - knot);
        [weight + value * value, first + value * hinge, second + hinge * hinge]
    })
}

/// The same moments about a knot that is lower by `shift`.
fn moved([weight, first, second]: [f64; 3], shift: f64) -> [f64; 3] {
    [weight, first + shift * weight, second + shift * (2.0 * first + shift * weight)]
}

#[inline(always)]
pub(super) fn dot<const W: usize>(a: &[f64; W], b: &[f64; W]) -> f64 {
    let mut products: [f64; W] = std::array::from_fn(|lane| a[lane] * b[lane]);
    // Adding halves is the order in which vector registers can do it.
    let mut half = W / 2;
    while half > 0 {
        (0..half).for_each(|lane| products[lane] += products[lane + half]);
        half /= 2;
    }
    products[0]
}

#[inline(always)]
fn subtract<const W: usize>(sums: &mut [f64], swept: &[[f64; W]], factors: [f64; W]) {
    for (sum, products) in sums.iter_mut().zip(swept) {
        *sum -= dot(products, &factors);
    }
}
