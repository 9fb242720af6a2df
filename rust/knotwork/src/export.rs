//! Which models have a formula, and their export as SQL and Python.

use crate::expr::{Formula, Labels, Sql};
use crate::trees::{cart, cubist, m5};
use crate::{Error, Model, Result, mars, sparse};

impl Model {
    /// One SQL expression that gives the model's prediction from a table's columns.
    ///
    /// Thresholds are exact, and NULLs and unseen levels are treated as in
    /// [`predict`](crate::Predictor::predict). Where that gives NaN, or refuses a gap, this gives NULL.
    ///
    /// ```
    /// use knotwork::expr::{Dialect, Sql};
    /// use knotwork::trees::cart::{Criterion, Params};
    /// use knotwork::{Column, Estimator, Frame, Model};
    ///
    /// let x = Frame::new().with("depth", &[10.0, 20.0, 30.0, 40.0]);
    /// let params = Params { criterion: Criterion::Gini, ..Params::default() };
    /// let model = Model::from(params.fit(&x, Column::text(["dry", "dry", "wet", "wet"]))?);
    ///
    /// let class = model.to_sql(Dialect::Sqlite)?;
    /// assert!(class.contains("THEN 'dry'") && class.contains("`depth`"));
    /// let wet = Sql { output: Some(1), table: Some("plots".into()), ..Dialect::Postgres.into() };
    /// assert!(model.to_sql(wet)?.contains(r#""plots"."depth""#));
    /// # Ok::<(), knotwork::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the model predicts from its training rows, as kernel methods and Cubist's neighbour
    /// correction do, or if the engine cannot name a column that the expression needs.
    pub fn to_sql(&self, sql: impl Into<Sql>) -> Result<String> {
        self.formula()?.to_sql(&**self, &sql.into())
    }

    /// Python source that defines `predict(row)`, and for a classifier `predict_proba(row)`, with
    /// the standard library alone. A row is a mapping by name, or a sequence in the schema's order.
    ///
    /// ```
    /// use knotwork::sparse::regression::ElasticNet;
    /// use knotwork::{Estimator, Frame, Model};
    ///
    /// let x = Frame::new().with("depth", &[10.0, 20.0, 30.0]);
    /// let model = Model::from(ElasticNet::lasso(0.1).fit(&x, &[1.0, 2.0, 4.0])?);
    /// assert!(model.to_python()?.contains("def predict(row):"));
    /// # Ok::<(), knotwork::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the model predicts from its training rows.
    pub fn to_python(&self) -> Result<String> {
        self.to_python_with(Labels::Text)
    }

    /// [`to_python`](Self::to_python), with a classifier's labels written as `labels` says.
    pub fn to_python_with(&self, labels: Labels) -> Result<String> {
        Ok(self.formula()?.to_python(&**self, labels))
    }

    fn formula(&self) -> Result<Formula> {
        let formula = (self.downcast().map(cubist::Model::to_formula).transpose()?)
            .or_else(|| self.downcast().map(mars::Model::to_formula))
            .or_else(|| self.downcast().map(m5::Model::to_formula))
            .or_else(|| self.downcast().map(cart::Model::to_formula))
            .or_else(|| self.downcast().map(sparse::regression::Model::to_formula))
            .or_else(|| self.downcast().map(sparse::signal::Trend::to_formula));
        formula.map(|formula| formula.with_blank(&**self)).ok_or_else(|| {
            Error::Unsupported(format!(
                "{} has no formula to export; MARS, Cubist, M5, the trees, the linear models and \
                 TrendFilter have one",
                self.name()
            ))
        })
    }
}
