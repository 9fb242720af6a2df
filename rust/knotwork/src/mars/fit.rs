//! Fits a model of any family: chooses terms by least squares, then their coefficients.

use super::glm::{Problem, Solution};
use super::link::Link;
use super::model::{Model, Quality};
use super::params::{Cv, Family, Params};
use super::select::{Responses, select};
use super::term::Term;
use super::trace::{Stage, Trace};
use super::variable::Variable;
use crate::error::require;
use crate::num::folds::{self, Fold};
use crate::num::{memory, simd};
use crate::{Column, Data, Error, Estimator, Exec, Gaps, Result, Task, Training};

/// With a log link, terms are chosen again around the last fit, at most this many times in all.
const MAX_ROUNDS: usize = 3;
/// Enough to keep coefficients finite where a term covers only zero counts, and no more.
const LOG_RIDGE: f64 = 0.01;
/// A standard normal prior on each standardised coefficient, which separable classes need.
const CLASS_RIDGE: f64 = 1.0;
/// Each class is a response in the search and has its own coefficients.
const MAX_CLASSES: usize = 1000;

impl Estimator for Params {
    type Model = Model;

    fn fit_data(&self, data: &Data<'_>, exec: &Exec) -> Result<Model> {
        self.fit_with_offset(data, None, exec)
    }
}

/// Chosen terms with their coefficients.
struct Fit {
    trace: Trace,
    terms: Vec<Term>,
    coefficients: Vec<f64>,
    /// The mean deviance of a likelihood fit and of its intercept alone.
    deviances: Option<[f64; 2]>,
    converged: bool,
}

struct Fitter<'a> {
    params: &'a Params,
    training: &'a Training,
    variables: Vec<Variable>,
    folds: Vec<Fold>,
    offset: Option<&'a [f64]>,
    exec: &'a Exec,
}

impl Params {
    /// Fits with `offset` added on the link scale. [`Model::predict_with_offset`] takes the new rows'
    /// offsets; without them they count as 0.
    pub fn fit_with_offset(
        &self,
        data: &Data<'_>,
        offset: Option<&Column<'_>>,
        exec: &Exec,
    ) -> Result<Model> {
        self.check()?;
        let task = match self.family {
            Family::Gaussian => Task::MultiRegression,
            Family::Poisson | Family::Gamma => Task::Regression,
            Family::Classes => Task::Classification,
        };
        let training = Training::new(
            data,
            task,
            if self.allow_missing { Gaps::Learn } else { Gaps::Refuse },
            exec,
        )?;
        let offset_feature = self
            .offset
            .as_ref()
            .map(|column| column.find(&training.schema, "offset"))
            .transpose()?;
        let offset = self.offsets(&training, offset_feature, offset)?;
        let folds = match &self.cv {
            None => Vec::new(),
            Some(Cv::Count(count)) if *count > training.rows => {
                return Err(Error::Data(format!(
                    "cv asks for {count} folds, but X has n_samples={} rows",
                    training.rows
                )));
            }
            Some(Cv::Count(count)) => folds::shuffled(training.rows, *count, self.seed),
            Some(Cv::Folds(folds)) => training.folds(folds)?,
        };
        let variables = Variable::all(&training, self, exec)?;
        let fitter = Fitter {
            params: self,
            training: &training,
            variables,
            folds,
            offset: offset.as_deref(),
            exec,
        };
        let says = self.says(training.y.len() / training.rows)?;
        let link = match self.family {
            Family::Gaussian => Link::Identity,
            Family::Poisson => Link::Poisson,
            Family::Gamma => Link::Gamma,
            Family::Classes if training.classes.len() == 2 => Link::Logistic,
            Family::Classes => Link::Softmax,
        };
        let fit = match link {
            Link::Identity => fitter.least_squares(&says)?,
            Link::Poisson | Link::Gamma => fitter.log_link(link)?,
            Link::Logistic | Link::Softmax => fitter.classes(link)?,
        };
        let outputs = match data.y.names() {
            _ if self.family == Family::Classes => training.classes.clone(),
            Some(names) => names.to_vec(),
            None if says.len() == 1 => vec!["y".into()],
            None => (0..says.len()).map(|at| format!("y{at}")).collect(),
        };
        let mut priors = vec![0.0; training.classes.len()];
        if !priors.is_empty() {
            (0..training.rows).for_each(|row| {
                priors[training.y[row] as usize] += training.weight(row) / training.rows as f64
            });
        }
        let mut model = Model {
            schema: training.schema.clone(),
            link,
            outputs,
            priors,
            terms: fit.terms,
            coefficients: fit.coefficients,
            offset: offset_feature,
            bounds: self.limits(),
            clip_inputs: self.clip_inputs,
            effects: Vec::new(),
            quality: Quality { error: 0.0, unexplained: 0.0, converged: fit.converged },
            trace: fit.trace,
        };
        let spreads = model.describe(&training, offset.as_deref(), exec)?;
        // Spreads are divided before they are squared, so R² is right in any unit of y.
        let (errors, power) = fit.deviances.map_or((spreads, 2), |deviances| (vec![deviances], 1));
        for ([error, null], say) in errors.into_iter().zip(says).filter(|(_, say)| *say > 0.0) {
            model.quality.error += say * error.powi(power);
            if null > 0.0 {
                model.quality.unexplained += say * (error / null).powi(power);
            }
        }
        Ok(model)
    }

    fn offsets(
        &self,
        training: &Training,
        feature: Option<usize>,
        given: Option<&Column<'_>>,
    ) -> Result<Option<Vec<f64>>> {
        let any = feature.is_some() || given.is_some();
        require(
            !any || self.family != Family::Classes,
            "offset",
            "unset for a classifier",
            format_args!("set"),
        )?;
        require(
            feature.is_none() || given.is_none(),
            "offset",
            "a column or values",
            format_args!("both"),
        )?;
        let Some(at) = feature else {
            return given.map(|column| training.numbers("offset", column)).transpose();
        };
        let feature = &training.schema.features()[at];
        require(
            feature.is_numeric() && !feature.has_gaps(),
            "offset",
            "a numeric column without gaps",
            feature.name(),
        )?;
        Ok(Some(training.column(at).to_vec()))
    }

    /// Each response's share in the choice of terms.
    fn says(&self, responses: usize) -> Result<Vec<f64>> {
        let weights = self.output_weight.clone().unwrap_or_else(|| vec![1.0; responses]);
        let total = simd::sum(&weights);
        let sound = weights.len() == responses && total > 0.0 && total.is_finite();
        require(
            sound,
            "output_weight",
            "one weight for each column of y, and not all zero",
            &weights,
        )?;
        Ok(weights.iter().map(|weight| weight / total).collect())
    }
}

impl Fitter<'_> {
    /// Chooses terms for `y`, rounds them if asked, and fits them by least squares.
    fn choose(&self, y: &Responses) -> Result<Fit> {
        let (trace, mut coefficients) =
            select(self.params, self.training, &self.variables, y, &self.folds, self.exec)?;
        let mut terms: Vec<Term> =
            trace.chosen().into_iter().map(|term| trace.terms[term].clone()).collect();
        if self.params.smooth {
            terms = super::smooth::rounded(&terms, &self.training.schema);
            coefficients = y.refit(self.training, &mut terms, self.exec)?;
        }
        Ok(Fit { trace, terms, coefficients, deviances: None, converged: true })
    }

    fn least_squares(&self, says: &[f64]) -> Result<Fit> {
        let mut y = self.training.y.clone();
        if let Some(offset) = self.offset {
            y.chunks_mut(offset.len()).for_each(|column| simd::axpy(-1.0, offset, column));
        }
        self.choose(&Responses::new(y, self.training.weights.clone(), says))
    }

    /// Replaces the coefficients of `fit` by those of greatest likelihood, and returns the fitted means.
    fn maximise(
        &self,
        problem: &Problem<'_>,
        fit: &mut Fit,
        null_deviance: f64,
    ) -> Result<Vec<f64>> {
        let Solution { coefficients, deviance, means, converged } =
            problem.solve(&fit.terms, self.exec)?;
        (fit.coefficients, fit.deviances, fit.converged) =
            (coefficients, Some([deviance, null_deviance]), converged);
        Ok(means)
    }

    /// Terms are chosen for the indicators of the classes.
    fn classes(&self, link: Link) -> Result<Fit> {
        let training = self.training;
        let count = training.classes.len();
        if count > MAX_CLASSES {
            return Err(Error::TooLarge(format!(
                "y has {count} classes; the limit is {MAX_CLASSES}"
            )));
        }
        let sums = link.sums(count);
        let mut indicators = memory::matrix(training.rows, sums, "the class indicators")?;
        let mut shares = vec![0.0; count];
        for (row, &class) in training.y.iter().enumerate() {
            shares[class as usize] += training.weight(row) / training.rows as f64;
            if let Some(sum) = (class as usize).checked_sub(count - sums) {
                indicators[sum * training.rows + row] = 1.0;
            }
        }
        let mut fit = self.choose(&Responses::new(
            indicators,
            training.weights.clone(),
            &vec![1.0 / sums as f64; sums],
        ))?;
        let ridge = self.params.ridge.unwrap_or(CLASS_RIDGE);
        let null_deviance = shares.iter().map(|share| -2.0 * share * share.ln()).sum();
        self.maximise(&Problem { training, link, offset: None, ridge }, &mut fit, null_deviance)?;
        Ok(fit)
    }

    /// Terms are chosen for the working response of the last fit, starting from the intercept and the
    /// offset, so the search is on the link scale. The round with the least GCV of the deviance wins.
    /// A gamma fit also tries `log(y)` as its start.
    fn log_link(&self, link: Link) -> Result<Fit> {
        let training = self.training;
        let (name, accepted) =
            if link == Link::Gamma { ("gamma", "above 0") } else { ("poisson", "at least 0") };
        if let Some(row) =
            training.y.iter().position(|&y| y < 0.0 || y == 0.0 && link == Link::Gamma)
        {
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
        let problem = Problem {
            training,
            link,
            offset: self.offset,
            ridge: self.params.ridge.unwrap_or(LOG_RIDGE),
        };
        let null = problem.solve(&[Term::default()], self.exec)?;
        if !null.deviance.is_finite() {
            let cause = match self.offset {
                Some(_) => "exp(offset) leaves the range of a float; give the log of the exposure",
                None => "the ratio of two values of y leaves the range of a float",
            };
            return Err(Error::Data(cause.into()));
        }
        let score = |fit: &Fit| {
            let unexplained = fit.deviances.map_or(0.0, |[deviance, null]| deviance / null);
            fit.trace.gcv.score(&Stage { unexplained, ..fit.trace.pruning[fit.trace.size - 1] })
        };
        let beats = |fit: &Fit, best: &Fit| score(fit) < score(best) * (1.0 - super::pair::TIE);
        let mut best = self.choose(&self.working(link, &null.means))?;
        let mut means = self.maximise(&problem, &mut best, null.deviance)?;
        if link == Link::Gamma {
            // Near the intercept the working response is y itself, which hides all but its largest
            // values if it spans many powers of ten. Near y it is log(y), which suffers from tiny ones.
            let mut fit = self.choose(&self.working(link, &training.y))?;
            let fitted = self.maximise(&problem, &mut fit, null.deviance)?;
            if beats(&fit, &best) {
                (best, means) = (fit, fitted);
            }
        }
        for _ in 1..MAX_ROUNDS {
            let mut fit = self.choose(&self.working(link, &means))?;
            means = self.maximise(&problem, &mut fit, null.deviance)?;
            if !beats(&fit, &best) {
                break;
            }
            best = fit;
        }
        Ok(best)
    }

    /// The least-squares problem that approximates the deviance near the fitted `means`.
    fn working(&self, link: Link, means: &[f64]) -> Responses {
        let training = self.training;
        let response = |(row, mean): (usize, &f64)| {
            let mean = mean.max(f64::MIN_POSITIVE);
            mean.ln() - self.offset.map_or(0.0, |offset| offset[row])
                + (training.y[row] - mean) / mean
        };
        let mut weights = training.weights.clone();
        if link == Link::Poisson {
            let raw: Vec<f64> =
                means.iter().enumerate().map(|(row, mean)| mean * training.weight(row)).collect();
            let mean = simd::sum(&raw) / raw.len() as f64;
            weights = Some(raw.iter().map(|weight| weight / mean).collect());
        }
        Responses::new(means.iter().enumerate().map(response).collect(), weights, &[1.0])
    }
}
