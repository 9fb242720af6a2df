//! A predictor sorted once for the whole forward pass.

use super::params::{Form, Params};
use crate::num::{codes, memory, sort, stats};
use crate::{Exec, Result, Training};

/// If the upper half of the values has this many times the lower half's sum of squares about the
/// median, the sweep runs upwards. Otherwise a few huge values would be in every hinge, and make it
/// look like the straight line.
const LOPSIDED: f64 = 100.0;

/// Codes for "no data" are swept as if they were this many times the size of the other values. That
/// sets them apart as well as their own size does, and leaves the others' squares within range.
const FAR: f64 = 1e20;

/// How a variable may enter a term.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Role {
    /// With knots on the usual grid.
    Free,
    /// With these knots alone, as descending keys; none leaves a straight line.
    Given(Vec<f64>),
    /// As a set of levels. A gap is the level after the last.
    Levels(usize),
}

/// The sweep's units, in which a hinge is `value(key) - knot(key of the knot)`. Steps and levels have
/// slope 0 and lift 1, which makes that difference 1, so the same sums serve for them.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scale {
    pub centre: f64,
    pub slope: f64,
    pub lift: f64,
}

impl Scale {
    #[inline(always)]
    pub fn value(&self, key: f64) -> f64 {
        (key - self.centre) * self.slope
    }

    #[inline(always)]
    pub fn knot(&self, key: f64) -> f64 {
        self.value(key) - self.lift
    }
}

pub(super) struct Variable {
    pub feature: usize,
    pub role: Role,
    /// The rows that have a value, by descending key. A place in this order is a *position*.
    pub rows: Vec<u32>,
    /// The values at those positions, times `sign`.
    pub keys: Vec<f64>,
    /// -1 if the sweep runs from the least value up.
    pub sign: f64,
    pub scale: Scale,
    /// Whether some rows lack a value.
    pub has_gaps: bool,
    /// The commoner of only two values, as in a dummy. The only term is then a line, which is 0
    /// there, so those rows are left out of `rows`.
    pub baseline: Option<f64>,
}

impl Variable {
    /// Every predictor that can enter a term.
    pub fn all(training: &Training, params: &Params, exec: &Exec) -> Result<Vec<Self>> {
        let schema = &training.schema;
        let levels =
            |feature: &crate::Feature| feature.levels().map(|levels| Role::Levels(levels.len()));
        let mut roles: Vec<Role> =
            schema.features().iter().map(|f| levels(f).unwrap_or(Role::Free)).collect();
        for (column, knots) in &params.knots {
            let feature = column.find(schema, "knots")?;
            let name = schema.features()[feature].name();
            crate::error::require(
                roles[feature] == Role::Free,
                "knots",
                "given once for each numeric column",
                name,
            )?;
            roles[feature] = Role::Given(knots.clone());
        }
        for column in &params.linvars {
            let role = &mut roles[column.find(schema, "linvars")?];
            if !matches!(role, Role::Levels(_)) {
                *role = Role::Given(Vec::new());
            }
        }
        let offset =
            params.offset.as_ref().map(|column| column.find(schema, "offset")).transpose()?;
        let usable = roles.into_iter().enumerate().filter(|&(feature, _)| Some(feature) != offset);
        memory::check(12.0 * training.x.len() as f64, "the sorted predictors")?;
        let exec = exec.sized(10.0 * training.x.len() as f64);
        exec.each(usable, |(feature, role)| {
            Ok(Self::new(feature, training.column(feature), role, params.basis))
        })
    }

    fn new(feature: usize, column: &[f64], mut role: Role, form: Form) -> Self {
        let filled: Vec<f64>;
        let mut column = column;
        if let Role::Levels(count) = role {
            filled = column
                .iter()
                .map(|&code| if code.is_nan() { count as f64 } else { code })
                .collect();
            column = &filled;
        }
        let mut rows = sort::argsort(column);
        let mut keys: Vec<f64> = rows.iter().map(|&row| column[row as usize]).collect();
        let sloped = match &role {
            Role::Free => form == Form::Hinge,
            Role::Given(knots) => form == Form::Hinge || knots.is_empty(),
            Role::Levels(_) => false,
        };
        let (mut sign, mut scale) = (1.0, Scale { centre: 0.0, slope: 0.0, lift: 1.0 });
        let (has_gaps, mut baseline) = (rows.len() < column.len(), None);
        let knotted = matches!(&role, Role::Given(knots) if !knots.is_empty());
        let low = keys.partition_point(|&key| key == keys[0]);
        if sloped && !knotted && !has_gaps && keys.get(low) == keys.last() {
            let common = if 2 * low >= keys.len() { 0..low } else { low..keys.len() };
            let slope = 1.0 / stats::power_of_two_near(keys[low] - keys[0]);
            scale = Scale { centre: keys[common.start], slope, lift: 0.0 };
            baseline = Some(scale.centre);
            rows.drain(common.clone());
            keys.drain(common);
        } else if sloped && !keys.is_empty() {
            if let Some(limit) = codes::limit(&keys) {
                keys.iter_mut().for_each(|key| *key = key.clamp(-FAR * limit, FAR * limit));
            }
            let median = middle(&keys);
            let slope = 1.0 / stats::power_of_two_near(keys[keys.len() - 1] - keys[0]);
            let squares =
                |keys: &[f64]| keys.iter().map(|key| ((key - median) * slope).powi(2)).sum::<f64>();
            let (lower, upper) = keys.split_at(keys.partition_point(|&key| key < median));
            if squares(upper) > LOPSIDED * squares(lower) {
                sign = -1.0;
            }
            scale = Scale { centre: sign * median, slope, lift: 0.0 };
        }
        if sign > 0.0 {
            rows.reverse();
            keys.reverse();
        } else {
            keys.iter_mut().for_each(|key| *key = -*key);
        }
        if let Role::Given(knots) = &mut role {
            knots.iter_mut().for_each(|knot| *knot *= sign);
            knots.sort_by(|a, b| b.total_cmp(a));
        }
        Self { feature, role, has_gaps, baseline, rows, keys, sign, scale }
    }
}

/// The median of the ascending `keys`. If most of them are one code, such as -9999, at either end, it
/// is the median of the others.
fn middle(keys: &[f64]) -> f64 {
    let median = keys[keys.len() / 2];
    let (below, above) =
        (keys.partition_point(|&key| key < median), keys.partition_point(|&key| key <= median));
    let others = match (&keys[..below], &keys[above..]) {
        ([], others @ [first, .., last]) | (others @ [first, .., last], []) if first < last => {
            others
        }
        _ => return median,
    };
    let (theirs, width) = (others[others.len() / 2], others[others.len() - 1] - others[0]);
    if (theirs - median).abs() > LOPSIDED.sqrt() * width { theirs } else { median }
}
