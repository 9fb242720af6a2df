//! Trees and rules: [`cubist`], the classic model tree [`m5`], and the plain trees of [`cart`].
//!
//! All three come from one grower, and are made of the same public parts: a [`Condition`] on one
//! column, a [`Linear`] model, a [`Clamp`] on its value, and a [`Tree`] of conditions.

pub mod cart;
mod condition;
pub mod cubist;
mod describe;
mod features;
mod formula;
mod grow;
mod linear;
pub mod m5;
mod model_tree;
mod regress;
#[cfg(test)]
mod tests;
mod tree;

pub use condition::{Condition, Test};
pub use linear::{Bounds, Clamp, Linear, Term};
pub use tree::{Layout, Node, Split, Tree};

pub(crate) const READERS: &[crate::estimator::Reader] =
    &[cubist::Model::READER, m5::Model::READER, cart::Model::READER];
