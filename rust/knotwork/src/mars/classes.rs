//! Fits classes: terms by least squares on their indicators, then one logistic or softmax model.

use super::fit::{Fit, Fitter};
use super::glm::Problem;
use super::link::Link;
use super::params::Params;
use super::select::Responses;
use crate::num::{memory, simd};
use crate::{Error, Result, Training};

/// A standard normal prior on each standardised coefficient, which separable classes need.
const RIDGE: f64 = 1.0;
/// Each class is a response in the search and has its own coefficients.
const MAX_CLASSES: usize = 1000;
/// A class has its full say from this many rows after its first. Least squares overrates a term that
/// sets apart a row or two of a rare class.
const AMPLE: usize = 10;

/// Each class's share of the weight; none for a numeric response.
pub(super) fn shares(training: &Training) -> Vec<f64> {
    let mut shares = vec![0.0; training.classes.len()];
    for row in (0..training.rows).filter(|_| !training.classes.is_empty()) {
        shares[training.y[row] as usize] += training.weight(row) / training.rows as f64;
    }
    shares
}

pub(super) fn fit(fitter: &Fitter<'_>, link: Link) -> Result<Fit> {
    let Fitter { params, training, exec, .. } = *fitter;
    let count = training.classes.len();
    if count > MAX_CLASSES {
        return Err(Error::TooLarge(format!("y has {count} classes; the limit is {MAX_CLASSES}")));
    }
    let sums = link.sums(count);
    let mut indicators = memory::matrix(training.rows, sums, "the class indicators")?;
    let mut repeats = vec![0_usize; count];
    for (row, &class) in training.y.iter().enumerate() {
        repeats[class as usize] += 1;
        if let Some(sum) = (class as usize).checked_sub(count - sums) {
            indicators[sum * training.rows + row] = 1.0;
        }
    }
    // One row of a class shows only that it exists.
    repeats.iter_mut().for_each(|rows| *rows = rows.saturating_sub(1));
    let mut says: Vec<f64> = repeats[..sums].iter().map(|&rows| rows.min(AMPLE) as f64).collect();
    let total = simd::sum(&says);
    says.iter_mut()
        .for_each(|say| *say = if total > 0.0 { *say / total } else { 1.0 / sums as f64 });
    let supported = 1 + repeats.iter().sum::<usize>() - repeats.iter().max().unwrap_or(&0);
    let most = params.nprune.into_iter().chain(params.enable_pruning.then_some(supported)).min();

    let responses = Responses::new(indicators, training.weights.clone(), &says);
    let mut fit = fitter.choose(&Params { nprune: most, ..params.clone() }, &responses)?;
    let shares = shares(training);
    let deviance = |class: usize| shares[class] * link.deviance(class as f64, &shares);
    let problem = Problem { training, link, offset: None, ridge: params.ridge.unwrap_or(RIDGE) };
    fit.maximise(&problem, (0..count).map(deviance).sum(), exec)?;
    Ok(fit)
}
