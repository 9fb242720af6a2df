//! Penalised linear regression: the lasso, elastic net, group, fused and generalized lasso.
//!
//! Each minimises `RSS / 2n` plus its penalty, takes dense or sparse input, and gives the same
//! [`Model`], which reports its duality gap and degrees of freedom.
//!
//! ```
//! use knotwork::sparse::regression::FusedLasso;
//! use knotwork::{Estimator, Frame, Predictor};
//!
//! // Coordinate descent would stall at zero here.
//! let x = Frame::from_rows(&[1.0, 0.0, 0.0, 1.0], 2)?;
//! let lasso = FusedLasso { alpha: 0.5, fusion: 2.0, fit_intercept: false, ..FusedLasso::default() };
//! let model = lasso.fit(&x, &[2.0, 4.0])?;
//! let fit = &model.fits()[0];
//! assert!((fit.coefficients[0] - 2.0).abs() < 1e-12 && fit.coefficients[0] == fit.coefficients[1]);
//! assert!((model.predict_row(&[1.0.into(), 1.0.into()])? - 4.0).abs() < 1e-12);
//! # Ok::<(), knotwork::Error>(())
//! ```

mod blockwise;
mod describe;
mod elastic_net;
mod formula;
mod fused;
mod generalized;
mod group;
mod labels;
mod matrix;
mod model;
mod predict;
mod problem;
mod search;
mod solve;
mod source;

pub use blockwise::{Cv, Path, PathOf};
pub use elastic_net::{ElasticNet, ElasticNetCv, ElasticNetPath};
pub use fused::{FusedLasso, FusedLassoCv};
pub use generalized::GeneralizedLasso;
pub use group::{GroupLasso, GroupLassoCv, GroupLassoPath};
pub use labels::{Groups, Label};
pub use matrix::SparseMatrix;
pub use model::{Fit, Model, Penalty, Term};
pub use search::{Folds, Search};
pub use solve::fusion::Solver;
pub use source::SparseEstimator;

pub(crate) const READERS: &[crate::estimator::Reader] = &[Model::READER];
