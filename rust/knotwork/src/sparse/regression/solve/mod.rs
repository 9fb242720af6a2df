//! The solvers: [`separable`] for the lasso and its groups, [`fusion`] for the fused lasso and
//! [`general`] for any penalty matrix, with the methods that they choose among.

mod admm;
pub mod blocks;
pub mod certificate;
mod descent;
mod factor;
mod fista;
pub mod freedom;
pub mod fusion;
pub mod general;
mod momentum;
mod newton;
mod pivots;
pub mod separable;
mod state;
