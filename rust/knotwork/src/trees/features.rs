//! The training columns as the grower sees them: complete, scaled and sorted once.
//!
//! Feature `j` is column `j`. A numeric column with gaps gains a second feature, so that no scan
//! has to know about gaps: plain trees sort them first in one and last in the other, and model
//! trees fill them with the mean in one and flag them in the other.

use super::condition::{Condition, Test};
use super::linear::{Linear, Term};
use crate::num::{codes, memory, sort::argsort, stats};
use crate::{Exec, Result, Training};

/// A threshold may miss the middle between two values by this share of their distance.
const MIDDLE: f64 = 1e-6;
/// A value and two sort positions: the first order, and the one that a tree rearranges.
const BYTES_A_CELL: f64 = 16.0;
const SORT_NANOSECONDS: f64 = 15.0;
/// Only a code for "no data" is scaled to this or more, and no slope is fitted across it.
pub(super) const FAR: f64 = 1e50;

/// The map from a column's units to numbers of about unit size.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scale {
    pub centre: f64,
    pub spread: f64,
}

impl Scale {
    const NONE: Self = Self { centre: 0.0, spread: 1.0 };

    /// Centres on `median`, because a mean would follow one wild value and round the rest away.
    fn about(values: &[f64], median: f64) -> Self {
        let spread = stats::average(values, None, |value| (value - median).abs());
        Self { centre: median, spread: if spread.is_normal() { spread } else { 1.0 } }
    }

    pub fn of(values: &[f64]) -> Self {
        Self::about(values, stats::quantiles(values, None, [0.5])[0])
    }

    #[inline(always)]
    pub fn apply(self, value: f64) -> f64 {
        (value - self.centre) / self.spread
    }

    pub fn undo(self, value: f64) -> f64 {
        self.centre + value * self.spread
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Number,
    /// The codes of a category, with the next one for a gap.
    Levels,
    /// 1 where a numeric column has a gap, and 0 elsewhere.
    Gaps,
}

pub(super) struct Feature<'a> {
    pub column: usize,
    pub kind: Kind,
    pub scale: Scale,
    raw: &'a [f64],
    /// What stands in for a gap, in the column's units.
    fill: f64,
    /// What prediction puts for a gap, if the column was complete in training.
    typical: Option<f64>,
    /// The rows by ascending value.
    pub order: Vec<u32>,
    /// Whether every value is a decimal of up to 15 digits, as if typed.
    decimal: bool,
    /// Larger values are codes for "no data".
    limit: f64,
}

impl<'a> Feature<'a> {
    fn new(training: &'a Training, column: usize, kind: Kind, fill: f64, scaled: bool) -> Self {
        let (raw, known) = (training.column(column), &training.schema.features()[column]);
        let typical = (!known.has_gaps()).then(|| known.typical());
        let mut feature = Self {
            column,
            kind,
            scale: Scale::NONE,
            raw,
            fill,
            typical,
            order: Vec::new(),
            decimal: kind == Kind::Number && all_decimal(raw, known.range()),
            limit: f64::INFINITY,
        };
        let mut values: Vec<f64> = (0..raw.len()).map(|row| feature.filled(row)).collect();
        feature.order = argsort(&values);
        if scaled && kind == Kind::Number {
            feature.scale = match codes::limit(&values) {
                None => Scale::about(&values, values[feature.order[raw.len() / 2] as usize]),
                Some(limit) => {
                    feature.limit = limit;
                    values.retain(|value| value.abs() <= limit);
                    Scale::of(&values)
                }
            };
        }
        feature
    }

    /// A row's value in the column's units, with its gap filled.
    #[inline(always)]
    pub fn filled(&self, row: usize) -> f64 {
        match (self.raw[row].is_nan(), self.kind) {
            (true, _) => self.fill,
            (false, Kind::Gaps) => 0.0,
            (false, _) => self.raw[row],
        }
    }

    /// A value on the grower's scale.
    #[inline(always)]
    fn scaled(&self, value: f64) -> f64 {
        match value.abs() > self.limit {
            true => (FAR * (1.0 + value.abs().ln() - self.limit.ln())).copysign(value),
            false => self.scale.apply(value),
        }
    }

    /// Writes the values of `rows` that the grower works on.
    pub fn write(&self, rows: &[u32], out: &mut [f64]) {
        for (value, &row) in out.iter_mut().zip(rows) {
            *value = self.scaled(self.filled(row as usize));
        }
    }

    /// `threshold` on the grower's scale, unless rounding there merges it with a value above it.
    pub fn scaled_threshold(&self, threshold: f64) -> Option<f64> {
        let scaled = self.scaled(threshold);
        let rank = self.order.partition_point(|&row| self.filled(row as usize) <= threshold);
        let next = self.order.get(rank).map(|&row| self.scaled(self.filled(row as usize)));
        next.is_none_or(|next| next > scaled).then_some(scaled)
    }

    /// For a feature of codes, the one after the last level's, which stands for a gap.
    pub fn gap_code(&self) -> usize {
        self.fill as usize
    }

    fn condition(&self, test: Test, missing: bool) -> Condition {
        let mut condition = Condition { column: self.column, test, missing };
        condition.missing = self.typical.map_or(missing, |typical| condition.holds(typical));
        condition
    }
}

/// Every feature of a training set.
pub(super) struct Features<'a> {
    pub list: Vec<Feature<'a>>,
    /// Whether the tree will hold linear models, so that features are scaled and gaps filled.
    pub linear: bool,
}

impl<'a> Features<'a> {
    pub fn new(training: &'a Training, linear: bool, exec: &Exec) -> Result<Self> {
        let (mut plans, mut extras) = (Vec::new(), Vec::new());
        for (column, feature) in training.schema.features().iter().enumerate() {
            if let Some(levels) = feature.levels() {
                plans.push((column, Kind::Levels, levels.len() as f64));
                continue;
            }
            let (fill, extra) = match linear {
                true => (feature.typical(), (column, Kind::Gaps, 1.0)),
                false => (f64::INFINITY, (column, Kind::Number, f64::NEG_INFINITY)),
            };
            plans.push((column, Kind::Number, fill));
            extras.extend(feature.has_gaps().then_some(extra));
        }
        plans.append(&mut extras);
        let cells = plans.len() as f64 * training.rows as f64;
        memory::check(BYTES_A_CELL * cells, "growing the tree")?;
        let list = exec.sized(SORT_NANOSECONDS * cells).each(plans, |(column, kind, fill)| {
            Ok(Feature::new(training, column, kind, fill, linear))
        })?;
        Ok(Self { list, linear })
    }

    /// Frees the first sort orders, once no further tree will start from them.
    pub fn release_orders(&mut self) {
        self.list.iter_mut().for_each(|feature| feature.order = Vec::new());
    }

    /// The condition for the low side of a cut between two filled values. `gaps_low` is the side for gaps
    /// if the node has none to learn from and no value stands in for them.
    pub fn cut(&self, feature: usize, [low, high]: [f64; 2], gaps_low: Option<bool>) -> Condition {
        let feature = &self.list[feature];
        let (test, missing) = if low == f64::NEG_INFINITY {
            (Test::Never, true)
        } else if high == f64::INFINITY {
            (Test::Always, false)
        } else {
            let middle = low / 2.0 + high / 2.0;
            let slack = (MIDDLE * (high - low)).max(2.0 * f64::EPSILON * middle.abs());
            // A value halfway goes left in any units. Decimals hit the middle exactly; other
            // numbers can miss it by rounding, so for them the threshold lies just above.
            let aim = if feature.decimal { middle } else { middle + slack };
            let threshold = shortest_near(aim, slack).clamp(low, high.next_down());
            (Test::AtMost(threshold), gaps_low.unwrap_or(feature.fill <= threshold))
        };
        feature.condition(test, missing)
    }

    /// The condition for the first of two sets of codes. It lists the set with fewer rows, so
    /// that levels absent from the node go with the majority.
    pub fn subset(&self, feature: usize, sides: [Vec<u32>; 2], first_smaller: bool) -> Condition {
        let feature = &self.list[feature];
        let [first, second] = sides;
        let mut codes = if first_smaller { first } else { second };
        codes.sort_unstable();
        let missing = codes.pop_if(|code| f64::from(*code) == feature.fill).is_some();
        let test = match feature.kind {
            _ if codes.is_empty() => Test::Never,
            Kind::Gaps => Test::Always,
            _ => Test::In(codes),
        };
        let listed = feature.condition(test, missing);
        if first_smaller { listed } else { listed.negated() }
    }

    /// Rewrites a model of scaled features and target in the data's units.
    pub fn unscaled(&self, model: &Linear, target: Scale) -> Result<Linear> {
        let mut intercept = target.undo(model.intercept);
        let terms = model.terms.iter().map(|term| {
            let scale = self.list[term.column].scale;
            let slope = term.slope * (target.spread / scale.spread);
            intercept -= slope * scale.centre;
            Term { slope, ..*term }
        });
        let terms = terms.collect();
        Linear { intercept, terms }.finite()
    }
}

/// `value` to so many decimal places, if that can be computed exactly.
fn to_places(value: f64, places: f64) -> Option<f64> {
    // Powers of ten are exact up to here, so the quotient is the double nearest to the decimal.
    const EXACT_POWERS: f64 = 22.0;
    let power = (0.0..=EXACT_POWERS).contains(&places).then(|| 10f64.powi(places as i32))?;
    Some((value * power).round() / power)
}

/// A number within `slack` of `value` that prints briefly: 5.15 for 5.1499999999999995.
fn shortest_near(value: f64, slack: f64) -> f64 {
    to_places(value, -slack.log10().floor()).unwrap_or(value)
}

fn all_decimal(values: &[f64], [low, high]: [f64; 2]) -> bool {
    let places = f64::from(f64::DIGITS) - low.abs().max(high.abs()).log10().ceil();
    values.iter().all(|&value| value.is_nan() || to_places(value, places) == Some(value))
}
