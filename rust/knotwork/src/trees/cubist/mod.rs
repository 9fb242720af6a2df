//! Cubist: committees of overlapping rules with linear models, and a correction from the nearest
//! training rows (Quinlan, 1992 and 1993).
//!
//! ```
//! use knotwork::trees::cubist::{Params, Variant};
//! use knotwork::{Estimator, Exec, Frame, Predictor};
//!
//! let x: Vec<f64> = (0..200).map(f64::from).collect();
//! let y: Vec<f64> = x.iter().map(|x| (x - 80.0).abs()).collect();
//! let params = Params { n_committees: 3, ..Params::default() };
//! let model = params.fit(&Frame::new().with("x", &x), &y)?;
//! assert!((model.predict_row(&[50.0.into()])? - 30.0).abs() < 1e-6);
//!
//! let size = Variant { n_committees: Some(1), neighbors: Some(5) };
//! let corrected = model.variant(size, &Exec::default())?;
//! assert_eq!((corrected.members().len(), corrected.neighbors()), (1, 5));
//! # Ok::<(), knotwork::Error>(())
//! ```

mod correction;
mod fit;
mod grid;
mod index;
mod instances;
mod member;
mod nearest;
mod prune;
mod report;
mod rules;
mod screen;
mod smooth;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use fit::Params;
pub use grid::Grid;

use super::{Bounds, Clamp, Condition, Linear};
use crate::error::{intact, require};
use crate::estimator::stored;
use crate::num::memory;
use crate::report::{Attribute, Report};
use crate::{Block, Exec, Frame, Notice, Predictor, Result, Schema};
use correction::{Correction, Reserve};
use index::{Index, Tallies};

/// The most members in a committee.
pub const MAX_COMMITTEES: usize = 100;
/// The most neighbours that correct a prediction.
pub const MAX_NEIGHBORS: usize = 9;

/// Where all its conditions hold, a rule proposes the value of its model, held to its clamp.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// By ascending column. A rule without any covers every row.
    pub conditions: Vec<Condition>,
    /// The linear model.
    pub model: Linear,
    /// `range`, widened by `extrapolation` but not past zero.
    pub clamp: Clamp,
    /// The number of training rows that it covers.
    pub rows: usize,
    /// Their mean target.
    pub mean: f64,
    /// The range of their targets.
    pub range: Clamp,
    /// The adjusted mean absolute error on them.
    pub error: f64,
}

/// A fitted committee.
///
/// A member predicts the mean of what its matching rules propose, and the committee the mean of
/// its members. Some rule of each fitted member matches any row. The neighbours' correction, if
/// there is one, comes next, and [`bounds`](Self::bounds) last.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct Model {
    schema: Schema,
    /// The target's name in the summary.
    target: String,
    members: Vec<Vec<Rule>>,
    /// The training mean, for a row that an edited file leaves without a rule.
    mean: f64,
    /// The widened range of the target, to which each neighbour's proposal is held.
    clamp: Clamp,
    bounds: Bounds,
    correction: Option<Correction>,
    #[serde(skip)]
    index: Index,
    /// Lets a model fitted without neighbours use them later, without putting its rows in the file.
    #[serde(skip)]
    reserve: Arc<Reserve>,
}

stored!(Model, "cubist");

/// Other sizes for a fitted model. `None` keeps the model's own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Variant {
    /// The number of leading members.
    pub n_committees: Option<usize>,
    /// The number of neighbours; 0 is none.
    pub neighbors: Option<usize>,
}

fn check_size(n_committees: usize, most: usize, neighbors: usize) -> Result<()> {
    let accepted = format!("from 1 to {most}");
    require((1..=most).contains(&n_committees), "n_committees", &accepted, n_committees)?;
    require(neighbors <= MAX_NEIGHBORS, "neighbors", "from 0 to 9", neighbors)
}

impl Model {
    fn restore(mut self) -> Result<Self> {
        intact((1..=MAX_COMMITTEES).contains(&self.members.len()), "1 to 100 committee members")?;
        intact(self.members.iter().all(|rules| !rules.is_empty()), "a rule in every member")?;
        for rule in self.members.iter().flatten() {
            rule.conditions.iter().try_for_each(|condition| condition.check(&self.schema))?;
            rule.model.check(&self.schema)?;
            rule.clamp.check()?;
        }
        self.clamp.check()?;
        self.bounds.checked()?;
        self.index = Index::new(&self.members, self.mean);
        self.correction =
            self.correction.take().map(|stored| stored.restore(&mut self)).transpose()?;
        Ok(self)
    }

    /// The rules of each member.
    pub fn members(&self) -> &[Vec<Rule>] {
        &self.members
    }

    /// What a member predicts for a row that none of its rules covers.
    pub(super) fn mean(&self) -> f64 {
        self.mean
    }

    /// The number of neighbours that correct a prediction, or 0.
    pub fn neighbors(&self) -> usize {
        self.correction.as_ref().map_or(0, Correction::neighbors)
    }

    /// The user's limits on predictions.
    pub fn bounds(&self) -> Bounds {
        self.bounds
    }

    /// The model that a fit with fewer members, or another number of neighbours, would have given.
    ///
    /// # Errors
    /// If either number is out of range, or neighbours are asked of a model that was fitted
    /// without them and then saved: its file holds no training rows.
    pub fn variant(&self, size: Variant, exec: &Exec) -> Result<Self> {
        let n_committees = size.n_committees.unwrap_or(self.members.len());
        let neighbors = size.neighbors.unwrap_or(self.neighbors());
        check_size(n_committees, self.members.len(), neighbors)?;
        let members = self.members[..n_committees].to_vec();
        let mut variant = Self {
            schema: self.schema.clone(),
            target: self.target.clone(),
            index: Index::new(&members, self.mean),
            members,
            correction: None,
            reserve: self.reserve.clone(),
            ..*self
        };
        if neighbors > 0 {
            variant.correction = Some(Correction::new(&variant, neighbors, exec)?);
        }
        Ok(variant)
    }

    /// Each member's own prediction for each row, row-major, before neighbours and bounds.
    pub fn predict_members(&self, x: &Frame<'_>, exec: &Exec) -> Result<(Vec<f64>, Vec<Notice>)> {
        let width = self.members.len();
        self.tabulate(x, width, self.index.cost(), exec, &|block, out| {
            self.index.tally(block, self.schema.features(), |row, tallies: &Tallies| {
                out[row * width..]
                    .iter_mut()
                    .zip(tallies.members())
                    .for_each(|(to, own)| *to = own);
            });
        })
    }

    /// Whether each rule covers each row, row-major. The rules of every member come in turn.
    pub fn rule_membership(&self, x: &Frame<'_>, exec: &Exec) -> Result<(Vec<bool>, Vec<Notice>)> {
        // Rows are scored into floats, which hold this many flags each as a whole number.
        const PACKED: usize = 32;
        let rules: usize = self.members.iter().map(Vec::len).sum();
        let (width, mut flags) =
            (rules.div_ceil(PACKED), memory::matrix(x.rows(), rules, "the rule membership")?);
        let (packed, notices) =
            self.tabulate(x, width, self.index.cost(), exec, &|block, out| {
                for (row, words) in out.chunks_mut(width).enumerate() {
                    let mark = |rule| words[rule / PACKED] += f64::from(1_u32 << (rule % PACKED));
                    self.index.matches(block, row, mark);
                }
            })?;
        for (flags, &word) in
            flags.chunks_mut(rules).flat_map(|row| row.chunks_mut(PACKED)).zip(&packed)
        {
            flags
                .iter_mut()
                .enumerate()
                .for_each(|(bit, flag)| *flag = word as u32 >> bit & 1 == 1);
        }
        Ok((flags, notices))
    }

    fn tabulate(
        &self,
        x: &Frame<'_>,
        width: usize,
        cost: f64,
        exec: &Exec,
        score: &(dyn Fn(Block<'_>, &mut [f64]) + Sync),
    ) -> Result<(Vec<f64>, Vec<Notice>)> {
        let mut out = memory::matrix(x.rows(), width, "the result")?;
        let (coder, blank) = (self.schema.coder(x)?, vec![f64::NAN; width]);
        let notices =
            coder.map(exec, cost, &blank, &mut out, &|_, block, out| score(block, out))?;
        Ok((out, notices))
    }
}

impl Predictor for Model {
    fn name(&self) -> &'static str {
        "Cubist"
    }

    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn summary(&self) -> Report {
        report::summary(self)
    }

    fn attribute(&self, name: &str) -> Option<Attribute> {
        report::attribute(self, name)
    }

    fn cost(&self) -> f64 {
        self.index.cost() + self.correction.as_ref().map_or(0.0, Correction::cost)
    }

    fn predict_block(&self, block: Block<'_>, out: &mut [f64]) {
        self.index.predict(block, self.schema.features(), out);
        if let Some(correction) = &self.correction {
            correction.apply(block, self.clamp, out);
        }
        out.iter_mut().for_each(|value| *value = self.bounds.apply(*value));
    }
}
