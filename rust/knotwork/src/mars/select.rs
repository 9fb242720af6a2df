//! Chooses terms by weighted least squares: the forward pass, then pruning by GCV or cross-validation.

use super::basis::Basis;
use super::forward::{Forward, grow};
use super::pair::TIE;
use super::params::Params;
use super::prune::Subset;
use super::term::Term;
use super::trace::{Gcv, Stage, Trace};
use super::variable::Variable;
use crate::num::folds::Fold;
use crate::num::{simd, stats};
use crate::{Block, Error, Exec, Result, Training};

/// The say of a response with `output_weight` 0: too small to matter, but it still gets coefficients.
const LEAST_SAY: f64 = 1e-60;

/// Responses that are centred, and scaled so that each has its say whatever its unit.
pub(super) struct Responses {
    /// One column after another.
    values: Vec<f64>,
    /// Of mean 1.
    weights: Option<Vec<f64>>,
    /// For each response, the mean that was taken off and what it was divided by.
    scales: Vec<(f64, f64)>,
    /// The mean of the variances, weighted by say.
    variance: f64,
}

impl Responses {
    /// `says` has one share for each column of `values`, and sums to 1.
    pub fn new(mut values: Vec<f64>, weights: Option<Vec<f64>>, says: &[f64]) -> Self {
        let rows = values.len() / says.len();
        let (mut scales, mut variance) = (Vec::new(), 0.0);
        for (column, say) in values.chunks_mut(rows).zip(says) {
            let (mean, sd) = stats::mean_and_sd(column, weights.as_deref());
            let (sd_or_one, root) = (if sd > 0.0 { sd } else { 1.0 }, say.max(LEAST_SAY).sqrt());
            column.iter_mut().for_each(|value| *value = (*value - mean) / sd_or_one * root);
            scales.push((mean, sd_or_one / root));
            variance += say * sd * sd;
        }
        Self { values, weights, scales, variance }
    }

    fn subset(&self, rows: &[usize]) -> Self {
        let all = self.values.len() / self.scales.len();
        let pick = |values: &[f64]| {
            values.chunks(all).flat_map(|column| rows.iter().map(|&row| column[row])).collect()
        };
        Self {
            values: pick(&self.values),
            weights: self.weights.as_deref().map(pick),
            scales: self.scales.clone(),
            ..*self
        }
    }

    fn basis<'a>(&self, training: &'a Training, exec: &Exec) -> Result<Basis<'a>> {
        Basis::new(training, &self.values, self.weights.as_deref(), exec)
    }

    /// The coefficients of `subset` for unscaled `terms` and responses, term by term.
    fn coefficients(&self, subset: &Subset, terms: &[Term], basis: &Basis<'_>) -> Result<Vec<f64>> {
        let scaled = subset.coefficients();
        let mut coefficients = Vec::new();
        for (at, &term) in subset.terms.iter().enumerate() {
            for (scaled, &(mean, divisor)) in scaled.iter().zip(&self.scales) {
                let unit = divisor * basis.unit(&terms[term]);
                if !unit.is_normal() || !(scaled[at] * unit).is_finite() {
                    return Err(Error::Data(
                        "a coefficient leaves the range of a float; rescale y or the columns"
                            .into(),
                    ));
                }
                coefficients.push(scaled[at] * unit + if at == 0 { mean } else { 0.0 });
            }
        }
        Ok(coefficients)
    }

    /// Least squares on `terms`, which start with the intercept. Dependent terms are dropped.
    pub fn refit(
        &self,
        training: &Training,
        terms: &mut Vec<Term>,
        exec: &Exec,
    ) -> Result<Vec<f64>> {
        let mut basis = self.basis(training, exec)?;
        let mut independent = vec![true];
        for two in terms[1..].chunks(2) {
            independent.extend(basis.add(two, false, exec)?);
        }
        let mut independent = independent.into_iter();
        terms.retain(|_| independent.next() == Some(true));
        self.coefficients(&Subset::new(&basis, exec)?, terms, &basis)
    }
}

/// The forward pass on some rows, ready to be pruned.
struct Grown<'a> {
    basis: Basis<'a>,
    pass: Forward,
    gcv: Gcv,
    total: f64,
    /// Pruning drops the terms from this one on first.
    credible: usize,
}

impl<'a> Grown<'a> {
    fn new(
        params: &Params,
        training: &'a Training,
        variables: &[Variable],
        y: &Responses,
        exec: &Exec,
    ) -> Result<Self> {
        let mut basis = y.basis(training, exec)?;
        let (gcv, total) = (Gcv { rows: training.rows, penalty: params.knot_charge() }, basis.rss);
        let pass = grow(params, training, variables, &mut basis, gcv, exec)?;
        let by_gcv = params.enable_pruning && params.cv.is_none();
        let credible =
            if by_gcv { pass.credible(training.rows, variables.len()) } else { pass.terms.len() };
        Ok(Self { basis, pass, gcv, total, credible })
    }

    /// Shows `visit` the model of each size from the largest down, and returns the terms' ranking.
    fn prune(
        &self,
        exec: &Exec,
        mut visit: impl FnMut(&Subset) -> Result<()>,
    ) -> Result<Vec<usize>> {
        let mut subset = Subset::new(&self.basis, exec)?;
        let mut ranking = vec![0; subset.terms.len()];
        for size in (1..ranking.len()).rev() {
            exec.check()?;
            visit(&subset)?;
            let weakest = || subset.weakest(&self.pass.charges, self.gcv.rows, self.total);
            ranking[size] = subset.remove(if size >= self.credible { size } else { weakest() });
        }
        visit(&subset)?;
        Ok(ranking)
    }
}

/// Chooses terms, and returns how, with their least-squares coefficients.
pub(super) fn select(
    params: &Params,
    training: &Training,
    variables: &[Variable],
    y: &Responses,
    folds: &[Fold],
    exec: &Exec,
) -> Result<(Trace, Vec<f64>)> {
    let errors = exec.each(folds, |fold| held_out_errors(params, training, y, fold, exec))?;
    let grown = Grown::new(params, training, variables, y, exec)?;
    let (gcv, count) = (grown.gcv, grown.pass.terms.len());
    let mut pruning = Vec::with_capacity(count);
    let ranking = grown.prune(exec, |subset| {
        let (terms, charges) =
            (subset.terms.len(), subset.terms.iter().map(|&term| grown.pass.charges[term]).sum());
        let unexplained =
            if terms > 1 { subset.rss / grown.total } else { grown.pass.stages[0].unexplained };
        pruning.push(Stage { terms, unexplained, parameters: gcv.parameters(terms, charges) });
        Ok(())
    })?;
    pruning.reverse();

    // A fold that grew fewer terms stands by its largest model.
    let pooled =
        |at: usize| errors.iter().map(|errors| errors[at.min(errors.len() - 1)]).sum::<f64>();
    let sizes = if folds.is_empty() { 0 } else { count };
    let held_out: Vec<f64> =
        (0..sizes).map(|at| pooled(at) / pooled(0).max(f64::MIN_POSITIVE)).collect();
    let mut scores = if folds.is_empty() {
        pruning.iter().map(|stage| gcv.score(stage)).collect()
    } else {
        held_out.clone()
    };
    scores.truncate(params.nprune.unwrap_or(count).min(grown.credible));
    let least = scores.iter().fold(f64::INFINITY, |least, &score| least.min(score));
    let best = scores
        .iter()
        .position(|&score| score <= least * (1.0 + TIE) + super::trace::EXACT)
        .unwrap_or(0);
    let size = if params.enable_pruning { best + 1 } else { scores.len() };

    let mut subset = Subset::new(&grown.basis, exec)?;
    for term in ranking[size..].iter().rev() {
        subset.remove(subset.terms.partition_point(|earlier| earlier < term));
    }
    let coefficients = y.coefficients(&subset, &grown.pass.terms, &grown.basis)?;
    let Forward { terms, stages: forward, stop, .. } = grown.pass;
    Ok((
        Trace { gcv, variance: y.variance, terms, forward, stop, ranking, pruning, held_out, size },
        coefficients,
    ))
}

/// The weighted sum of squared errors in the test rows of `fold`, for each size from 1 up.
fn held_out_errors(
    params: &Params,
    training: &Training,
    y: &Responses,
    fold: &Fold,
    exec: &Exec,
) -> Result<Vec<f64>> {
    let (train, test) = (training.subset(&fold.train), training.subset(&fold.test));
    // Folds may run side by side, and the cap is on them all.
    let params = &Params { cache_bytes: params.cache_bytes / 4, ..params.clone() };
    let grown = Grown::new(
        params,
        &train,
        &Variable::all(&train, params, exec)?,
        &y.subset(&fold.train),
        exec,
    )?;
    let mut models = Vec::new();
    grown.prune(exec, |subset| {
        models.push((subset.terms.clone(), subset.coefficients()));
        Ok(())
    })?;
    models.reverse();

    let (terms, y) = (&grown.pass.terms, y.subset(&fold.test));
    let mut errors = vec![0.0; models.len()];
    let mut values = vec![[0.0; Block::MAX_ROWS]; terms.len()];
    for start in (0..test.rows).step_by(Block::MAX_ROWS) {
        let block = test.block(start);
        let rows = block.rows();
        terms
            .iter()
            .zip(&mut values)
            .for_each(|(term, out)| term.evaluate(block, &mut out[..rows]));
        for ((used, coefficients), error) in models.iter().zip(&mut errors) {
            exec.check()?;
            for (coefficients, column) in coefficients.iter().zip(y.values.chunks(test.rows)) {
                let mut residuals = column[start..][..rows].to_vec();
                for (&term, coefficient) in used.iter().zip(coefficients) {
                    simd::axpy(
                        -coefficient * grown.basis.unit(&terms[term]),
                        &values[term][..rows],
                        &mut residuals,
                    );
                }
                let weight =
                    |row: usize| y.weights.as_ref().map_or(1.0, |weights| weights[start + row]);
                *error += residuals
                    .iter()
                    .enumerate()
                    .map(|(row, residual)| weight(row) * residual * residual)
                    .sum::<f64>();
            }
        }
    }
    Ok(errors)
}
