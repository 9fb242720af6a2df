//! Fits a model of any family: chooses terms by least squares, then their coefficients.

use super::glm::{Problem, Solution};
use super::link::Link;
use super::model::{Model, Quality};
use super::params::{Cv, Family, Params};
use super::select::{Responses, select};
use super::term::Term;
use super::trace::Trace;
use super::variable::Variable;
use super::{classes, log_link};
use crate::error::require;
use crate::num::folds::{self, Fold};
use crate::num::simd;
use crate::{Column, Data, Error, Estimator, Exec, Gaps, Result, Task, Training};

impl Estimator for Params {
    type Model = Model;

    fn fit_data(&self, data: &Data<'_>, exec: &Exec) -> Result<Model> {
        self.fit_with_offset(data, None, exec)
    }
}

/// Chosen terms with their coefficients.
pub(super) struct Fit {
    pub trace: Trace,
    pub terms: Vec<Term>,
    pub coefficients: Vec<f64>,
    /// The mean deviance of a likelihood fit and of its intercept alone.
    pub deviances: Option<[f64; 2]>,
    pub converged: bool,
}

impl Fit {
    /// Replaces the coefficients by those of greatest likelihood, and returns the fitted means.
    pub fn maximise(&mut self, problem: &Problem<'_>, null: f64, exec: &Exec) -> Result<Vec<f64>> {
        let Solution { coefficients, deviance, means, converged } =
            problem.solve(&self.terms, exec)?;
        (self.coefficients, self.deviances, self.converged) =
            (coefficients, Some([deviance, null]), converged);
        Ok(means)
    }
}

pub(super) struct Fitter<'a> {
    pub params: &'a Params,
    pub training: &'a Training,
    variables: Vec<Variable>,
    folds: Vec<Fold>,
    pub offset: Option<&'a [f64]>,
    pub exec: &'a Exec,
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
            Link::Poisson | Link::Gamma => log_link::fit(&fitter, link)?,
            Link::Logistic | Link::Softmax => classes::fit(&fitter, link)?,
        };
        let outputs = match data.y.names() {
            _ if self.family == Family::Classes => training.classes.clone(),
            Some(names) => names.to_vec(),
            None if says.len() == 1 => vec!["y".into()],
            None => (0..says.len()).map(|at| format!("y{at}")).collect(),
        };
        let mut model = Model {
            schema: training.schema.clone(),
            link,
            outputs,
            priors: classes::shares(&training),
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
    pub fn choose(&self, params: &Params, y: &Responses) -> Result<Fit> {
        let (trace, mut coefficients) =
            select(params, self.training, &self.variables, y, &self.folds, self.exec)?;
        let mut terms: Vec<Term> =
            trace.chosen().into_iter().map(|term| trace.terms[term].clone()).collect();
        if params.smooth {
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
        self.choose(self.params, &Responses::new(y, self.training.weights.clone(), says))
    }
}
