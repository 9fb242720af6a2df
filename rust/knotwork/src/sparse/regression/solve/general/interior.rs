//! Mehrotra's predictor-corrector method, for penalties on which ADMM crawls.
//!
//! It writes `Db = up − down` and drives `up · (limit − u)` and `down · (limit + u)` to zero
//! together. Some twenty factorisations suffice, however ill-conditioned `X` and `D` are.

use super::problem::{Point, Problem};
use crate::num::simd::dot;
use crate::{Exec, Result};

const MOST_STEPS: usize = 80;
/// The share of the way to the boundary that a step may go.
const BOUNDARY: f64 = 0.995;
/// The signs are tried once the complementarity has fallen to this share of the objective at zero.
const NEARLY: f64 = 1e-6;
/// Below this share, only rounding is left.
pub(super) const EXHAUSTED: f64 = 1e-18;
/// A difference is not zero if closing it would move the fit by this share of that objective, even
/// where its penalty is too slight for the complementarity to show that.
const VISIBLE: f64 = 1e-12;

/// One side of one row: the part of the difference, and the multiplier's room to its limit.
#[derive(Clone, Copy)]
struct Pair {
    part: f64,
    room: f64,
}

impl Pair {
    fn moved(self, change: Self, length: f64) -> Self {
        Self { part: self.part + length * change.part, room: self.room + length * change.room }
    }
}

/// Runs from `coef` for at most `budget` steps, and returns their number.
pub(super) fn solve(
    exec: &Exec,
    problem: &mut Problem,
    coef: Vec<f64>,
    budget: usize,
) -> Result<usize> {
    let count = problem.penalty.limits.len();
    let scale = dot(&problem.design.y, &problem.design.y);
    let differences = problem.penalty.differences(&coef);
    let start = |(&difference, &limit): (&f64, &f64)| {
        [difference, -difference]
            .map(|side| Pair { part: side.max(0.0) + scale / (count as f64 * limit), room: limit })
    };
    let mut pairs: Vec<[Pair; 2]> =
        differences.iter().zip(&problem.penalty.limits).map(start).collect();
    let mut point = Point { coef, multipliers: vec![0.0; count] };
    for step in 1..=budget.min(MOST_STEPS) {
        let weight = |[up, down]: &[Pair; 2]| {
            1.0 / (up.part / up.room + down.part / down.room + 1.0 / problem.heaviest)
        };
        let weights: Vec<f64> = pairs.iter().map(weight).collect();
        problem.factor(exec, &weights, &point)?;
        let (_, affine) =
            direction(exec, problem, &point, &pairs, &weights, &vec![[0.0; 2]; count])?;
        let total = complementarity(&pairs, &affine, 0.0);
        let centring =
            (complementarity(&pairs, &affine, reach(&pairs, &affine).min(1.0)) / total).powi(3);
        let aim = |change: Pair| centring * total / (2 * count) as f64 - change.part * change.room;
        let aims: Vec<[f64; 2]> = affine.iter().map(|changes| changes.map(aim)).collect();
        let (full, changes) = direction(exec, problem, &point, &pairs, &weights, &aims)?;
        let length = (BOUNDARY * reach(&pairs, &changes)).min(1.0);
        // A difference is not zero where its multiplier's room shrinks faster than it does.
        let is_open = |pair: Pair, change: Pair| change.room / pair.room < change.part / pair.part;
        let sign = |(pair, change): (&[Pair; 2], &[Pair; 2])| {
            let side = usize::from(pair[1].room < pair[0].room);
            if is_open(pair[side], change[side]) { [1, -1][side] } else { 0 }
        };
        let mut signs: Vec<i8> = pairs.iter().zip(&affine).map(sign).collect();
        for (pair, change) in pairs.iter_mut().flatten().zip(changes.iter().flatten()) {
            *pair = pair.moved(*change, length);
        }
        point.move_towards(&full, length);
        if total <= NEARLY * scale || step == budget {
            if problem.system.is_precise() {
                let rows =
                    problem.penalty.differences(&full.coef).into_iter().zip(&problem.squares);
                for (sign, (difference, [_, square])) in signs.iter_mut().zip(rows) {
                    if difference * difference * square > VISIBLE * scale {
                        *sign = difference.signum() as i8;
                    }
                }
            }
            problem.offer(exec, &full, &signs)?;
            problem.finish(exec, &point, &signs)?;
        }
        if problem.is_done() || total.is_nan() || total <= EXHAUSTED * scale {
            return Ok(step);
        }
    }
    Ok(budget.min(MOST_STEPS))
}

/// The full Newton step towards the products `aims`, and the change of each pair along it.
fn direction(
    exec: &Exec,
    problem: &Problem,
    point: &Point,
    pairs: &[[Pair; 2]],
    weights: &[f64],
    aims: &[[f64; 2]],
) -> Result<(Point, Vec<[Pair; 2]>)> {
    let goals: Vec<f64> = pairs
        .iter()
        .zip(aims)
        .map(|([up, down], aim)| aim[0] / up.room - aim[1] / down.room)
        .collect();
    let (full, rises) = problem.step(exec, point, weights, &goals)?;
    let change = |((pair, aim), &rise): ((&[Pair; 2], &[f64; 2]), &f64)| {
        [(0, -rise), (1, rise)].map(|(side, room)| {
            let Pair { part, room: before } = pair[side];
            Pair { part: (aim[side] - part * room) / before - part, room }
        })
    };
    Ok((full, pairs.iter().zip(aims).zip(&rises).map(change).collect()))
}

/// How far the pairs can move before one reaches zero.
fn reach(pairs: &[[Pair; 2]], changes: &[[Pair; 2]]) -> f64 {
    let rate =
        |(pair, change): (&Pair, &Pair)| (-change.part / pair.part).max(-change.room / pair.room);
    1.0 / pairs.iter().flatten().zip(changes.iter().flatten()).map(rate).fold(0.0, f64::max)
}

fn complementarity(pairs: &[[Pair; 2]], changes: &[[Pair; 2]], length: f64) -> f64 {
    let moved = pairs
        .iter()
        .flatten()
        .zip(changes.iter().flatten())
        .map(|(pair, &change)| pair.moved(change, length));
    moved.map(|pair| pair.part * pair.room).sum()
}
