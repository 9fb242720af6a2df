//! Copies the columns of a frame for fitting, and learns each one's [`Feature`].

use std::collections::BTreeMap;

use super::{Feature, bad_value};
use crate::num::{memory, simd};
use crate::{Column, Error, Exec, Frame, Kind, Result, Value};

/// A task copies this many neighbouring columns together, since row-major input keeps them in the
/// same cache lines.
const GROUP_COLUMNS: usize = 16;
const TASK_ROWS: usize = 32_768;
const TILE_ROWS: usize = 512;

/// The rows of a frame that take part in a fit.
#[derive(Clone, Copy)]
pub(super) struct Rows<'a> {
    pub count: usize,
    /// Their places in the frame, unless it is all of them.
    pub kept: Option<&'a [usize]>,
    pub weights: Option<&'a [f64]>,
}

impl Rows<'_> {
    pub fn original(&self, row: usize) -> usize {
        self.kept.map_or(row, |kept| kept[row])
    }

    fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }
}

#[derive(Clone, Copy)]
struct Summary {
    range: [f64; 2],
    sum: f64,
    weight: f64,
    has_gaps: bool,
}

impl Summary {
    const NONE: Self =
        Self { range: [f64::INFINITY, f64::NEG_INFINITY], sum: 0.0, weight: 0.0, has_gaps: false };

    fn of(values: &[f64], weights: Option<&[f64]>) -> Self {
        let (sum, weight) = match weights {
            None => (simd::sum(values), values.len() as f64),
            Some(weights) => (simd::dot(values, weights), simd::sum(weights)),
        };
        if !sum.is_nan() {
            return Self { range: simd::range(values), sum, weight, has_gaps: false };
        }
        let single = |(at, &value): (usize, &f64)| {
            let weight = weights.map_or(1.0, |weights| weights[at]);
            match value.is_nan() {
                true => Self { has_gaps: true, ..Self::NONE },
                false => Self { range: [value; 2], sum: weight * value, weight, has_gaps: false },
            }
        };
        values.iter().enumerate().map(single).fold(Self::NONE, Self::merge)
    }

    fn merge(self, other: Self) -> Self {
        Self {
            range: [self.range[0].min(other.range[0]), self.range[1].max(other.range[1])],
            sum: self.sum + other.sum,
            weight: self.weight + other.weight,
            has_gaps: self.has_gaps || other.has_gaps,
        }
    }
}

/// The coded values of `frame`, by column, and its features. Infinities are refused.
pub(super) fn ingest(
    frame: &Frame<'_>,
    rows: Rows<'_>,
    exec: &Exec,
) -> Result<(Vec<f64>, Vec<Feature>)> {
    let width = frame.width();
    let exec = exec.sized(rows.count as f64 * width as f64);
    let mut values = memory::matrix(rows.count, width, "a copy of the training data")?;
    let given: Vec<Column<'_>> = frame.columns().collect();
    let summaries = copy(&given, rows, &mut values, &exec)?;
    let mut features = Vec::with_capacity(width);
    let columns = given.iter().zip(values.chunks_mut(rows.count));
    let categories = columns.enumerate().filter_map(|(at, (column, codes))| match column.kind() {
        Kind::Category(labels) => Some((at, labels, codes)),
        _ => None,
    });
    let mut categories = exec
        .each(categories, |(at, labels, codes)| category(frame.name(at), labels, codes, rows))?
        .into_iter();
    for (at, (column, summary)) in given.iter().zip(summaries).enumerate() {
        if let Kind::Category(_) = column.kind() {
            features.extend(categories.next());
        } else {
            let values = &values[at * rows.count..][..rows.count];
            features.push(numeric(frame.name(at), column.kind(), summary, values, rows)?);
        }
    }
    Ok((values, features))
}

fn copy(
    given: &[Column<'_>],
    rows: Rows<'_>,
    values: &mut [f64],
    exec: &Exec,
) -> Result<Vec<Summary>> {
    let mut tasks = Vec::new();
    for (group, columns) in values.chunks_mut(rows.count * GROUP_COLUMNS).enumerate() {
        let mut parts: Vec<_> =
            columns.chunks_mut(rows.count).map(|c| c.chunks_mut(TASK_ROWS)).collect();
        for start in (0..rows.count).step_by(TASK_ROWS) {
            let outs: Vec<&mut [f64]> = parts.iter_mut().filter_map(Iterator::next).collect();
            tasks.push((group * GROUP_COLUMNS, start, outs));
        }
    }
    let parts = exec.each(tasks, |(first, start, mut outs)| {
        let mut summaries = vec![Summary::NONE; outs.len()];
        let len = outs[0].len();
        for from in (0..len).step_by(TILE_ROWS) {
            let to = len.min(from + TILE_ROWS);
            let tile = start + from..start + to;
            for ((out, summary), column) in outs.iter_mut().zip(&mut summaries).zip(&given[first..])
            {
                let out = &mut out[from..to];
                match rows.kept {
                    None => column.read(tile.start, out),
                    Some(kept) => column.gather(&kept[tile.clone()], out),
                }
                *summary = summary.merge(Summary::of(out, rows.weights.map(|w| &w[tile.clone()])));
            }
        }
        Ok((first, summaries))
    })?;
    let mut totals = vec![Summary::NONE; given.len()];
    for (first, summaries) in parts {
        totals[first..]
            .iter_mut()
            .zip(summaries)
            .for_each(|(total, part)| *total = total.merge(part));
    }
    Ok(totals)
}

fn empty(name: String) -> Feature {
    Feature::new(name, Kind::Empty, true, 0.0, [0.0; 2])
}

fn numeric(
    name: String,
    kind: &Kind,
    summary: Summary,
    values: &[f64],
    rows: Rows<'_>,
) -> Result<Feature> {
    let [low, high] = summary.range;
    if low > high {
        return Ok(empty(name));
    }
    if !(high - low).is_finite() {
        return Err(match values.iter().position(|value| value.is_infinite()) {
            Some(row) => bad_value(&name, Value::Number(values[row]), Some(rows.original(row))),
            None => {
                Error::Data(format!("column {name:?} spans {low:e} to {high:e}, which overflows"))
            }
        });
    }
    // `max` and `min` also settle a sum that overflowed.
    let mean = (summary.sum / summary.weight).max(low).min(high);
    Ok(Feature::new(name, kind.clone(), summary.has_gaps, mean, summary.range))
}

/// Renumbers `codes` by the sorted labels that occur, so that a frame's own coding plays no part.
fn category(name: String, labels: &[String], codes: &mut [f64], rows: Rows<'_>) -> Result<Feature> {
    let mut weights = vec![0.0; labels.len()];
    let mut has_gaps = false;
    for (row, &code) in codes.iter().enumerate() {
        if code >= 0.0 {
            *weights.get_mut(code as usize).ok_or_else(|| {
                let (row, count) = (rows.original(row), labels.len());
                Error::Data(format!(
                    "column {name:?} has the code {code} in row {row}, but {count} labels"
                ))
            })? += rows.weight(row);
        } else {
            has_gaps = true;
        }
    }
    let mut seen: BTreeMap<&str, f64> = BTreeMap::new();
    for (label, &weight) in labels.iter().zip(&weights).filter(|(_, weight)| **weight > 0.0) {
        *seen.entry(label).or_default() += weight;
    }
    let levels: Vec<String> = seen.keys().map(|&label| label.to_owned()).collect();
    let recode: Vec<f64> =
        labels.iter().map(|l| levels.binary_search(l).map_or(f64::NAN, |at| at as f64)).collect();
    codes
        .iter_mut()
        .for_each(|code| *code = if *code >= 0.0 { recode[*code as usize] } else { f64::NAN });
    // Levels whose weights differ by rounding alone tie, and the first of them is typical.
    let most = seen.values().fold(0.0, |most: f64, &weight| most.max(weight));
    let Some(typical) = seen.values().position(|&weight| weight >= most * (1.0 - 1e-10)) else {
        return Ok(empty(name));
    };
    let range = [0.0, (levels.len() - 1) as f64];
    Ok(Feature::new(name, Kind::Category(levels.into()), has_gaps, typical as f64, range))
}
