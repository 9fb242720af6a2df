//! The two traits that every family implements: [`Estimator`] to fit and [`Predictor`] to score.

use std::any::Any;
use std::fmt::Debug;

use serde_json::value::RawValue;
use smallvec::SmallVec;

use crate::num::memory;
use crate::report::{Attribute, Report};
use crate::{Block, Column, Data, Error, Exec, Frame, Notice, Result, Schema, Value};

/// A row of up to this many features is coded on the stack.
pub(crate) const STACK_FEATURES: usize = 2048;

/// Parameters that can be fitted to data. They are checked when the fit starts.
pub trait Estimator {
    /// The immutable result of a fit.
    type Model: Predictor;

    /// Fits to `data`, with threads, cancellation and progress as `exec` says.
    fn fit_data(&self, data: &Data<'_>, exec: &Exec) -> Result<Self::Model>;

    /// Fits `y` to `x`, unweighted, on the current rayon pool.
    fn fit<'a>(&self, x: &'a Frame<'a>, y: impl Into<Column<'a>>) -> Result<Self::Model> {
        self.fit_data(&Data::new(x).target(y), &Exec::default())
    }
}

/// How a model goes into a file. The macro `stored!` implements it.
pub trait Store: Any {
    /// The name of this kind of model in the file.
    fn kind(&self) -> &'static str;

    #[doc(hidden)]
    fn store(&self) -> serde_json::Result<Box<RawValue>>;
}

/// A kind of model in the file, and the function that reads it.
pub(crate) type Reader = (&'static str, fn(&str) -> serde_json::Result<Box<dyn Predictor>>);

/// Makes a model type storable as `kind`, with the checked serde of `checked_serde!`. Its `READER`
/// belongs in its family's `READERS`.
macro_rules! stored {
    ($type:ty, $kind:literal) => {
        $crate::serial::checked_serde!($type);

        impl $type {
            pub(crate) const READER: $crate::estimator::Reader =
                ($kind, |json| Ok(Box::new(serde_json::from_str::<Self>(json)?)));
        }

        impl $crate::Store for $type {
            fn kind(&self) -> &'static str {
                $kind
            }

            fn store(&self) -> serde_json::Result<Box<serde_json::value::RawValue>> {
                serde_json::value::to_raw_value(self)
            }
        }
    };
}

pub(crate) use stored;

/// A fitted model.
///
/// Each row gives [`outputs`](Self::outputs) numbers: a regressor's predictions, a classifier's
/// probabilities in the order of its [`classes`](Self::classes), or a density's logarithm. A row
/// gives the same bits alone or in any batch.
pub trait Predictor: Store + Debug + Send + Sync {
    /// The name of the Python class for this model, such as `"Earth"`.
    fn name(&self) -> &'static str;

    /// The columns that the model was fitted to.
    fn schema(&self) -> &Schema;

    /// The model in the user's own names and units.
    fn summary(&self) -> Report;

    /// A fitted quantity by name, as Python's attribute without the final underscore.
    fn attribute(&self, name: &str) -> Option<Attribute>;

    /// The rough time to score one row, in nanoseconds; it decides how work is shared out.
    fn cost(&self) -> f64;

    /// Builds what the fit left for the first prediction, such as a search tree. Scoring does it
    /// unasked; calling this first keeps the cost out of that call.
    fn prepare(&self, _exec: &Exec) -> Result<()> {
        Ok(())
    }

    /// Scores at most [`Block::MAX_ROWS`] coded rows into `out`, row-major.
    fn predict_block(&self, block: Block<'_>, out: &mut [f64]);

    /// Scores one coded row into `out`.
    fn predict_coded(&self, row: &[f64], out: &mut [f64]) {
        self.predict_block(Block::of_row(row), out);
    }

    /// The labels of a classifier's classes.
    fn classes(&self) -> Option<&[String]> {
        None
    }

    /// The numbers in one row's result.
    fn outputs(&self) -> usize {
        self.classes().map_or(1, <[String]>::len)
    }

    /// The result for a row without any value: NaN, or a classifier's priors.
    fn blank(&self, out: &mut [f64]) {
        out.fill(f64::NAN);
    }

    /// What the user should know about the fit, such as a solver that stopped short.
    /// Python raises each as a `ConvergenceWarning`.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }

    /// Scores every row of `x` into `out`, row-major, and reports the columns that held values
    /// which training never had.
    fn predict_into(&self, x: &Frame<'_>, out: &mut [f64], exec: &Exec) -> Result<Vec<Notice>> {
        self.prepare(exec)?;
        let mut blank: SmallVec<[f64; 8]> = SmallVec::from_elem(0.0, self.outputs());
        self.blank(&mut blank);
        let score = |_, block: Block<'_>, out: &mut [f64]| self.predict_block(block, out);
        self.schema().coder(x)?.map(exec, self.cost(), &blank, out, &score)
    }

    /// Scores every row of `x`, row-major, on the current rayon pool.
    fn predict(&self, x: &Frame<'_>) -> Result<Vec<f64>> {
        let mut out = memory::matrix(x.rows(), self.outputs(), "the predictions")?;
        self.predict_into(x, &mut out, &Exec::default())?;
        Ok(out)
    }

    /// Scores one raw row, whose values are in the order of the schema, into `out`.
    /// This starts no thread, and up to 2,048 features it allocates nothing.
    fn predict_row_into(&self, row: &[Value<'_>], out: &mut [f64]) -> Result<()> {
        if out.len() != self.outputs() {
            let (found, needed) = (out.len(), self.outputs());
            return Err(Error::Data(format!(
                "the output has room for {found} values, but a row gives {needed}"
            )));
        }
        let mut coded: SmallVec<[f64; STACK_FEATURES]> = SmallVec::new();
        match self.schema().code_row(row, &mut coded)? {
            true => self.predict_coded(&coded, out),
            false => self.blank(out),
        }
        Ok(())
    }

    /// [`predict_row_into`](Self::predict_row_into) for a model with one output.
    fn predict_row(&self, row: &[Value<'_>]) -> Result<f64> {
        let mut out = [0.0];
        self.predict_row_into(row, &mut out)?;
        Ok(out[0])
    }
}
