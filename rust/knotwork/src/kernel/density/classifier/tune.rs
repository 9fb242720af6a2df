//! Choosing a classifier's bandwidth by leave-one-out log loss.
//!
//! Smoothing that blurs both densities alike leaves the boundary between them in place, so this is
//! often far from the best bandwidth for a density. One multiple of the rule of thumb serves all
//! classes and columns.

use super::fit::{Group, class_weights, pick, rows_by_class};
use super::{Factor, add_evidence, to_log_posterior};
use crate::kernel::density::estimate::{Arranged, Settings};
use crate::kernel::density::select::{Tuning, search_rtol};
use crate::kernel::density::space::slices;
use crate::kernel::density::ties::Untied;
use crate::num::memory;
use crate::{Exec, Result, Training};

/// The posterior is mixed with this share of the priors, so that one mislabelled row has a bounded
/// cost.
const DOUBT: f64 = 1e-4;
/// The least multiple tried. Below it the classifier is the nearest-neighbour rule.
const LEAST_MULTIPLE: f64 = 1.0 / 16.0;
/// The loss that each doubling of the bandwidth is forgiven. It settles the flat curve of separable
/// classes in favour of a smooth boundary.
const SMOOTHNESS: f64 = 1e-6;

pub(super) fn best_multiple(
    training: &Training,
    groups: &[Group],
    tables: &[Factor],
    priors: &[f64],
    settings: Settings,
    exec: &Exec,
) -> Result<(f64, Tuning)> {
    let training = &without_copies(training);
    let (count, log_priors) =
        (priors.len(), priors.iter().map(|prior| prior.ln()).collect::<Vec<_>>());
    let settings = Settings { rtol: search_rtol(usize::MAX), ..settings };
    let mut fixed = memory::matrix(training.rows, count, "the class scores")?;
    tables.iter().for_each(|table| add_levels(training, table, &mut fixed));
    let totals = class_weights(training);
    Tuning::search(LEAST_MULTIPLE, exec, |multiple| {
        let mut scores = fixed.clone();
        for group in groups {
            add_densities(training, group, multiple, settings, &mut scores, exec)?;
        }
        let loss = |(row, scores): (usize, &mut [f64])| {
            let class = training.y[row] as usize;
            to_log_posterior(scores, &log_priors);
            let probability = (1.0 - DOUBT) * scores[class].exp() + DOUBT * priors[class];
            // Each class counts by its prior, which may not be its share of the rows.
            -priors[class] * training.weight(row) / totals[class]
                * probability.max(f64::MIN_POSITIVE).ln()
        };
        Ok(scores.chunks_exact_mut(count).enumerate().map(loss).sum::<f64>()
            - SMOOTHNESS * multiple.log2())
    })
}

/// The rows with their copies merged, since a copy that stays in gives the label away.
fn without_copies(training: &Training) -> Training {
    let columns: Vec<&[f64]> = training.x.chunks(training.rows).chain([&training.y[..]]).collect();
    let mut points = Untied::new(&columns, training.weights.as_deref()).points;
    let y = points.values.split_off(points.rows * training.width());
    let (schema, classes) = (training.schema.clone(), training.classes.clone());
    Training {
        schema,
        rows: points.rows,
        x: points.values,
        y,
        weights: points.weights,
        classes,
        kept: None,
        given_rows: points.rows,
    }
}

/// Adds a table's evidence. It still counts each row's own level, which no bandwidth changes.
fn add_levels(training: &Training, table: &Factor, scores: &mut [f64]) {
    let Factor::Levels { feature, log_probabilities } = table else { return };
    for (scores, code) in
        scores.chunks_exact_mut(log_probabilities.len()).zip(training.column(*feature))
    {
        if !code.is_nan() {
            add_evidence(log_probabilities.iter().map(|levels| levels[*code as usize]), scores);
        }
    }
}

/// Adds one group's evidence about each row, taken from all the other rows.
fn add_densities(
    training: &Training,
    group: &Group,
    multiple: f64,
    settings: Settings,
    scores: &mut [f64],
    exec: &Exec,
) -> Result<()> {
    let first = training.column(group.features[0]);
    let by_class = rows_by_class(training, group.features[0]);
    let logs = exec.each(by_class.iter().enumerate(), |(class, own)| {
        let points = pick(training, &group.features, own);
        let scale = group.scale(class, multiple, settings);
        let engine = Arranged::new(&points, &scale, settings, exec)?.engine(1.0, exec)?;
        let (mut logs, total) = (vec![f64::NAN; training.rows], points.total_weight());
        for (&row, log) in own.iter().zip(engine.sum.leave_one_out(exec)?) {
            logs[row] = log
                - engine.log_mass
                - (total - training.weight(row)).max(f64::EPSILON * total).ln();
        }
        let others: Vec<usize> =
            (0..training.rows).filter(|&row| logs[row].is_nan() && !first[row].is_nan()).collect();
        if !others.is_empty() {
            let queries = pick(training, &group.features, &others);
            let found =
                engine.sum.evaluate(&slices(&engine.space.columns(&queries.columns())), exec)?;
            others.iter().zip(found).for_each(|(&row, log)| logs[row] = log - engine.log_norm);
        }
        Ok(logs)
    })?;
    for (row, scores) in
        scores.chunks_exact_mut(logs.len()).enumerate().filter(|(row, _)| !first[*row].is_nan())
    {
        add_evidence(logs.iter().map(|logs| logs[row]), scores);
    }
    Ok(())
}
