//! A feature as a family sees it: coded, with gaps and unseen levels settled as the schema says.

use super::{Cond, Expr};
use crate::{Feature, Gaps, Kind, Schema};

/// One feature of a schema.
#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    schema: &'a Schema,
    at: usize,
    pub feature: &'a Feature,
}

impl<'a> Input<'a> {
    pub fn new(schema: &'a Schema, at: usize) -> Self {
        Self { schema, at, feature: &schema.features()[at] }
    }

    /// The coded value that the model sees for a gap or an unseen level; NaN if it sees a gap.
    pub fn stand_in(self) -> f64 {
        self.schema.stand_in(self.feature)
    }

    /// Whether the raw value is missing.
    pub fn is_gap(self) -> Cond {
        if *self.feature.kind() == Kind::Empty { Cond::ALWAYS } else { Cond::Gap(self.at) }
    }

    /// Whether there is a raw value.
    pub fn is_present(self) -> Cond {
        if *self.feature.kind() == Kind::Empty { Cond::NEVER } else { Cond::Present(self.at) }
    }

    /// The raw number, which may be a gap.
    pub fn raw(self) -> Expr {
        if self.feature.is_numeric() { Expr::Column(self.at) } else { Expr::GAP }
    }

    /// The raw number, or the typical value in place of a gap.
    pub fn filled(self) -> Expr {
        if self.feature.is_numeric() {
            Expr::Filled(self.at)
        } else {
            self.feature.typical().into()
        }
    }

    /// The coded value. It is a gap where the model sees one, or would refuse the row.
    pub fn coded(self) -> Expr {
        match self.feature.levels() {
            Some(_) => self.by_level(&|code| code),
            None if self.stand_in().is_nan() || self.schema.gaps() == Gaps::Refuse => self.raw(),
            None => self.filled(),
        }
    }

    /// Whether the coded level passes `test`.
    pub fn level_passes(self, test: &dyn Fn(f64) -> bool) -> Cond {
        // Unseen levels cannot be listed, so the list holds the levels that differ from them.
        let others = test(self.stand_in());
        let listed: Vec<usize> = self.codes().filter(|&code| test(code as f64) != others).collect();
        match (others, listed.is_empty()) {
            (true, true) => Cond::ALWAYS,
            (false, true) => Cond::NEVER,
            (true, false) => Cond::Outside(self.at, listed),
            (false, false) => Cond::Among(self.at, listed),
        }
    }

    /// The `value` of the coded level.
    pub fn by_level(self, value: &dyn Fn(f64) -> f64) -> Expr {
        let others = value(self.stand_in());
        let mut listed: Vec<_> = self.codes().map(|code| (value(code as f64), code)).collect();
        listed.retain(|(value, _)| *value != others);
        listed.sort_by(|a, b| a.0.total_cmp(&b.0));
        let levels = listed.chunk_by(|a, b| a.0 == b.0).rfold(others.into(), |rest, alike| {
            let codes = alike.iter().map(|(_, code)| *code).collect();
            Expr::branch(Cond::Among(self.at, codes), alike[0].0.into(), rest)
        });
        match self.schema.gaps() {
            Gaps::Refuse => Expr::branch(self.is_gap(), Expr::GAP, levels),
            _ => levels,
        }
    }

    fn codes(self) -> std::ops::Range<usize> {
        0..self.feature.levels().map_or(0, <[String]>::len)
    }
}
