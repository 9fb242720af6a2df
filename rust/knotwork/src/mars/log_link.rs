//! Fits counts and amounts.
//!
//! Terms are chosen for the working response of the last fit, starting from the intercept and the
//! offset, so the search is on the link scale. The round with the least GCV of the deviance wins.

use super::fit::{Fit, Fitter};
use super::glm::Problem;
use super::link::Link;
use super::pair::TIE;
use super::params::Params;
use super::select::Responses;
use super::term::{Shape, Term};
use super::trace::Stage;
use crate::num::{simd, stats};
use crate::{Error, Result, Training};

/// Terms are chosen again around the last fit, at most this many times in all.
const MAX_ROUNDS: usize = 3;
/// Enough to keep coefficients finite where a term covers only zero counts, and no more.
const RIDGE: f64 = 0.01;
/// This share of the positive counts are at most a *small* one, which is 1 in most data.
const SMALL: f64 = 0.05;
/// In the choice of terms no row weighs more than this many small counts. Real counts are seldom
/// more precise than that, and huge ones would leave the other rows no say.
const HEAVIEST: f64 = 100.0;
/// A category of up to this many levels that affects a rate gives each level a rate of its own.
const FEW_LEVELS: usize = 8;

struct Rounds<'a> {
    fitter: &'a Fitter<'a>,
    problem: Problem<'a>,
    null_deviance: f64,
    /// The count beyond which a row gains no more weight.
    heaviest: f64,
}

struct Round {
    fit: Fit,
    means: Vec<f64>,
    score: f64,
}

pub(super) fn fit(fitter: &Fitter<'_>, link: Link) -> Result<Fit> {
    let Fitter { params, training, offset, exec, .. } = *fitter;
    check(training, link)?;
    let positive: Vec<f64> = training.y.iter().copied().filter(|&y| y > 0.0).collect();
    let [small] = stats::quantiles(&positive, None, [SMALL]);
    let heaviest = if link == Link::Poisson { HEAVIEST * small } else { f64::INFINITY };
    // The deviance is in units of the mean count. Beside a huge one, the ridge would outweigh all
    // that the small counts say.
    let mean = stats::mean(&training.y, training.weights.as_deref());
    let ridge = params.ridge.unwrap_or(RIDGE * (heaviest / HEAVIEST / mean).min(1.0));
    let problem = Problem { training, link, offset, ridge };
    let null = problem.solve(&[Term::default()], exec)?;
    if !null.deviance.is_finite() {
        let cause = match offset {
            Some(_) => "exp(offset) leaves the range of a float; give the log of the exposure",
            None => "the ratio of two values of y leaves the range of a float",
        };
        return Err(Error::Data(cause.into()));
    }
    let rounds = Rounds { fitter, problem, null_deviance: null.deviance, heaviest };

    let beats = |round: &Round, best: &Round| round.score < best.score * (1.0 - TIE);
    let mut best = rounds.around(&null.means)?;
    // Near the intercept the working response is y itself, which hides all but its largest values if
    // it spans many powers of ten. Near y it is log(y), which suffers from tiny ones.
    if link == Link::Gamma || positive.iter().any(|&y| y > heaviest) {
        let lift = if link == Link::Poisson { small / 2.0 } else { 0.0 };
        let round = rounds.around(&training.y.iter().map(|y| y + lift).collect::<Vec<_>>())?;
        if beats(&round, &best) {
            best = round;
        }
    }
    for _ in 1..MAX_ROUNDS {
        let round = rounds.around(&best.means)?;
        if !beats(&round, &best) {
            break;
        }
        best = round;
    }
    let (mut fit, room) = (best.fit, params.terms().min(params.nprune.unwrap_or(usize::MAX)));
    if link == Link::Poisson && part_levels(&mut fit.terms, training, room) {
        fit.maximise(&rounds.problem, null.deviance, exec)?;
    }
    Ok(fit)
}

fn check(training: &Training, link: Link) -> Result<()> {
    let (name, accepted) =
        if link == Link::Gamma { ("gamma", "above 0") } else { ("poisson", "at least 0") };
    if let Some(row) = training.y.iter().position(|&y| y < 0.0 || y == 0.0 && link == Link::Gamma) {
        let (found, row) = (training.y[row], training.original_row(row));
        return Err(Error::Data(format!(
            "y is {found} in row {row}, but the {name} family needs values {accepted}"
        )));
    }
    if training.y.iter().all(|&y| y == 0.0) {
        return Err(Error::Data(
            "every y is 0, but the poisson family needs a positive count".into(),
        ));
    }
    Ok(())
}

impl Rounds<'_> {
    /// Chooses terms for the least-squares problem that approximates the deviance near `means`.
    fn around(&self, means: &[f64]) -> Result<Round> {
        let (Fitter { params, training, offset, exec, .. }, link) =
            (self.fitter, self.problem.link);
        let mut weights = training.weights.clone();
        if link == Link::Poisson {
            let weight =
                |(row, mean): (usize, &f64)| mean.min(self.heaviest) * training.weight(row);
            let raw: Vec<f64> = means.iter().enumerate().map(weight).collect();
            let mean = simd::sum(&raw) / raw.len() as f64;
            weights = Some(raw.iter().map(|weight| weight / mean).collect());
        }
        let means = means.iter().map(|mean| mean.max(f64::MIN_POSITIVE));
        let log_rate = |(row, mean): (usize, f64)| mean.ln() - offset.map_or(0.0, |all| all[row]);
        let mut response: Vec<f64> = means.clone().enumerate().map(log_rate).collect();
        // An error in a logarithm is no more bearable where the logarithms spread widely.
        let spread = stats::mean_and_sd(&response, weights.as_deref()).1.max(1.0);
        let params = Params { thresh: params.thresh / (spread * spread), ..(*params).clone() };
        for ((response, y), mean) in response.iter_mut().zip(&training.y).zip(means) {
            *response += (y - mean) / mean;
        }

        let mut fit = self.fitter.choose(&params, &Responses::new(response, weights, &[1.0]))?;
        let means = fit.maximise(&self.problem, self.null_deviance, exec)?;
        let deviance = |(row, (&y, &mean)): (usize, (&f64, &f64))| {
            training.weight(row) * (self.heaviest / y).abs().min(1.0) * link.deviance(y, &[mean])
        };
        let total: f64 = training.y.iter().zip(&means).enumerate().map(deviance).sum();
        let unexplained = total / training.rows as f64 / self.null_deviance;
        let stage = Stage { unexplained, ..fit.trace.pruning[fit.trace.size - 1] };
        Ok(Round { score: fit.trace.gcv.score(&stage), fit, means })
    }
}

/// Replaces the main effect of each category of few levels by a term for every level but its
/// commonest, while that keeps within `room` terms. Returns whether any changed.
///
/// Which of a few levels look alike is mostly chance, so merging them predicts no better.
fn part_levels(terms: &mut Vec<Term>, training: &Training, room: usize) -> bool {
    let before = terms.len();
    for (feature, known) in training.schema.features().iter().enumerate() {
        let own = |term: &Term| term.features() == [feature];
        let used = terms.iter().filter(|term| own(term)).count();
        let Some(gap) = known.levels().map(<[String]>::len).filter(|_| used > 0) else { continue };
        // The rows and the counts of each level, of which a gap is the last.
        let mut tallies = vec![(0, 0.0); gap + 1];
        for (&code, y) in training.column(feature).iter().zip(&training.y) {
            let tally = &mut tallies[if code.is_nan() { gap } else { code as usize }];
            *tally = (tally.0 + 1, tally.1 + y);
        }
        let mut levels: Vec<usize> = (0..=gap).filter(|&level| tallies[level].0 > 0).collect();
        let estimable = levels.iter().all(|&level| tallies[level].0 > 1 && tallies[level].1 > 0.0);
        let added = levels.len().saturating_sub(1 + used);
        if levels.len() > FEW_LEVELS || !estimable || added == 0 || terms.len() + added > room {
            continue;
        }
        let commonest = levels.iter().copied().rev().max_by_key(|&level| tallies[level].0);
        levels.retain(|&level| Some(level) != commonest);
        terms.retain(|term| !own(term));
        terms.extend(levels.into_iter().map(|level| {
            let codes = Vec::from_iter((level < gap).then_some(level as u32));
            Term::default().times(feature, Shape::Levels { codes, missing: level == gap })
        }));
    }
    terms.len() > before
}
