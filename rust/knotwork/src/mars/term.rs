//! Terms and their factors: values, slopes and text.

use serde::{Deserialize, Serialize};

use crate::error::intact;
use crate::report::text;
use crate::{Block, Result, Schema};

/// A function of one coded column. A numeric shape is 0 where the value is missing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    /// `max(x - knot, 0)` if `above`, otherwise `max(knot - x, 0)`.
    Hinge {
        /// Where the slope changes.
        knot: f64,
        /// The side on which the hinge is positive.
        above: bool,
    },
    /// A hinge whose corner is rounded by a cubic between two side knots.
    Cubic {
        /// The knot of the hinge.
        knot: f64,
        /// The side on which the hinge is positive.
        above: bool,
        /// The side knots, below and above `knot`.
        sides: [f64; 2],
    },
    /// 1 if `x > knot` and `above`, or if `x <= knot` and not `above`.
    Step {
        /// Where the value jumps.
        knot: f64,
        /// The side on which the step is 1.
        above: bool,
    },
    /// `x - origin`.
    Linear {
        /// The least training value among the rows that the term covers.
        origin: f64,
    },
    /// 1 for a set of levels.
    Levels {
        /// The codes of the levels, ascending.
        codes: Vec<u32>,
        /// Whether a gap counts as one of them.
        missing: bool,
    },
    /// 1 where the value is missing.
    Missing,
}

/// Runs `$body` with `$value` bound to the function that `$shape` is, so that a loop in `$body` is
/// compiled for each shape and has no branch on it.
macro_rules! with_function {
    ($shape:expr, $value:ident => $body:expr) => {
        match *$shape {
            Shape::Hinge { knot, above } => {
                let sign = sign(above);
                let $value = |x: f64| positive(sign * (x - knot));
                $body
            }
            Shape::Cubic { knot, above, sides } => {
                let cubic = Cubic::new(knot, above, sides);
                let $value = |x: f64| cubic.value(x);
                $body
            }
            Shape::Step { knot, above } => {
                let $value = |x: f64| f64::from(if above { x > knot } else { x <= knot });
                $body
            }
            Shape::Linear { origin } => {
                let $value = |x: f64| if x.is_nan() { 0.0 } else { x - origin };
                $body
            }
            Shape::Levels { ref codes, missing } => {
                let has = |x: f64| codes.binary_search(&(x as u32)).is_ok();
                let $value = |x: f64| f64::from(if x.is_nan() { missing } else { has(x) });
                $body
            }
            Shape::Missing => {
                let $value = |x: f64| f64::from(x.is_nan());
                $body
            }
        }
    };
}

#[inline(always)]
fn sign(above: bool) -> f64 {
    if above { 1.0 } else { -1.0 }
}

/// `max(value, 0)`, and 0 for NaN, in one instruction.
#[inline(always)]
fn positive(value: f64) -> f64 {
    if value > 0.0 { value } else { 0.0 }
}

/// A rounded hinge, in terms of the share `u` of the way from its flat side knot to the other:
/// `width * u² * (square + cube * u)`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cubic {
    pub knot: f64,
    pub sign: f64,
    pub start: f64,
    pub width: f64,
    pub square: f64,
    pub cube: f64,
}

impl Cubic {
    #[inline(always)]
    pub fn new(knot: f64, above: bool, [low, high]: [f64; 2]) -> Self {
        let (start, width) = (if above { low } else { high }, high - low);
        let share = (knot - start).abs() / width;
        Self {
            knot,
            sign: sign(above),
            start,
            width,
            square: 2.0 - 3.0 * share,
            cube: 2.0 * share - 1.0,
        }
    }

    #[inline(always)]
    fn share(&self, x: f64) -> f64 {
        positive(self.sign * (x - self.start)) / self.width
    }

    #[inline(always)]
    fn value(&self, x: f64) -> f64 {
        let u = self.share(x);
        if u >= 1.0 {
            self.sign * (x - self.knot)
        } else {
            self.width * u * u * (self.square + self.cube * u)
        }
    }

    fn slope(&self, x: f64) -> f64 {
        let u = self.share(x).min(1.0);
        self.sign * u * (2.0 * self.square + 3.0 * self.cube * u)
    }
}

impl Shape {
    /// The value at the coded `x`.
    #[inline(always)]
    pub fn value(&self, x: f64) -> f64 {
        with_function!(self, value => value(x))
    }

    /// The derivative at `x`; at a knot or a jump, that of the flat side.
    pub fn slope(&self, x: f64) -> f64 {
        match *self {
            Self::Hinge { above, .. } if self.value(x) > 0.0 => sign(above),
            Self::Cubic { knot, above, sides } => Cubic::new(knot, above, sides).slope(x),
            Self::Linear { .. } if !x.is_nan() => 1.0,
            _ => 0.0,
        }
    }

    /// The knot, or a line's origin.
    pub fn knot(&self) -> Option<f64> {
        match *self {
            Self::Hinge { knot, .. } | Self::Cubic { knot, .. } | Self::Step { knot, .. } => {
                Some(knot)
            }
            Self::Linear { origin } => Some(origin),
            Self::Levels { .. } | Self::Missing => None,
        }
    }

    /// Whether the value has the column's unit, rather than being 0 or 1.
    pub(super) fn has_unit(&self) -> bool {
        matches!(self, Self::Hinge { .. } | Self::Cubic { .. } | Self::Linear { .. })
    }
}

/// One factor of a term.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Factor {
    /// The position of its column in the schema.
    pub feature: usize,
    /// The function of that column.
    pub shape: Shape,
}

impl Factor {
    fn check(&self, schema: &Schema) -> Result<()> {
        intact(self.feature < schema.width(), "factors of known features")?;
        let levels = schema.features()[self.feature].levels();
        let sound = match &self.shape {
            Shape::Levels { codes, .. } => {
                let known =
                    |levels: &[String]| codes.iter().all(|&code| (code as usize) < levels.len());
                codes.is_sorted_by(|a, b| a < b) && levels.is_some_and(known)
            }
            Shape::Cubic { knot, sides: [low, high], .. } => {
                levels.is_none() && (low..=high).contains(&knot) && low < high
            }
            _ => levels.is_none(),
        };
        intact(sound, "factors that suit their features")
    }

    /// The labels of its levels, if it has any.
    pub(super) fn labels<'a>(&'a self, schema: &'a Schema) -> impl Iterator<Item = &'a String> {
        let levels = schema.features()[self.feature].levels().unwrap_or_default();
        let codes: &[u32] = if let Shape::Levels { codes, .. } = &self.shape { codes } else { &[] };
        codes.iter().map(|&code| &levels[code as usize])
    }

    /// `knots` are the model's other knots in this column, from which this one must read apart.
    fn text(&self, schema: &Schema, knots: &[f64]) -> String {
        let feature = &schema.features()[self.feature];
        // Unquoted, the columns of a spectrum or of an unnamed frame would read as h(2 - 0.5).
        let name = match feature.name() {
            name if name.parse().is_ok_and(f64::is_finite) => format!("{name:?}"),
            name => text::plain(name),
        };
        let knot = text::value_of(feature, self.shape.knot().unwrap_or_default(), knots);
        let shifted = match knot.strip_prefix('-') {
            _ if knot == "0" => name.clone(),
            Some(size) => format!("{name} + {size}"),
            None => format!("{name} - {knot}"),
        };
        let hinge = |above| if above { shifted.clone() } else { format!("{knot} - {name}") };
        match self.shape {
            Shape::Hinge { above, .. } => format!("h({})", hinge(above)),
            Shape::Cubic { above, .. } => format!("c({})", hinge(above)),
            Shape::Step { above, .. } => {
                format!("[{name} {} {knot}]", if above { ">" } else { "<=" })
            }
            Shape::Linear { .. } if knot == "0" => name,
            Shape::Linear { .. } => format!("({shifted})"),
            Shape::Levels { ref codes, missing } if !codes.is_empty() => {
                let gap = if missing { " or missing" } else { "" };
                format!("[{name} in {}{gap}]", text::set(self.labels(schema)))
            }
            Shape::Levels { .. } | Shape::Missing => format!("[{name} is missing]"),
        }
    }
}

/// A product of factors in different columns. The intercept has none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Term {
    /// The factors, in the order in which they entered.
    pub factors: Vec<Factor>,
}

impl Term {
    pub(super) fn times(&self, feature: usize, shape: Shape) -> Self {
        Self { factors: self.factors.iter().cloned().chain([Factor { feature, shape }]).collect() }
    }

    /// The positions of its columns, ascending.
    pub fn features(&self) -> Vec<usize> {
        let mut features: Vec<usize> = self.factors.iter().map(|factor| factor.feature).collect();
        features.sort_unstable();
        features
    }

    /// The value in one row, whose coded value in each feature `input` gives.
    #[inline(always)]
    pub fn value(&self, input: impl Fn(usize) -> f64) -> f64 {
        self.factors
            .iter()
            .fold(1.0, |product, factor| product * factor.shape.value(input(factor.feature)))
    }

    /// The value in each row of `block`, to the bit as [`value`](Self::value) gives it.
    #[inline(always)]
    pub(super) fn evaluate(&self, block: Block<'_>, out: &mut [f64]) {
        let Some((first, others)) = self.factors.split_first() else {
            return out.fill(1.0);
        };
        let rows = out.iter_mut().zip(block.column(first.feature));
        with_function!(&first.shape, value => for (out, &x) in rows { *out = value(x) });
        for factor in others {
            let rows = out.iter_mut().zip(block.column(factor.feature));
            with_function!(&factor.shape, value => for (out, &x) in rows { *out *= value(x) });
        }
    }

    pub(super) fn check(&self, schema: &Schema) -> Result<()> {
        self.factors.iter().try_for_each(|factor| factor.check(schema))
    }
}

/// The text of each of `terms`, with enough digits that no two knots read alike.
pub(super) fn names(terms: &[Term], schema: &Schema) -> Vec<String> {
    let mut knots = vec![Vec::new(); schema.width()];
    for factor in terms.iter().flat_map(|term| &term.factors) {
        knots[factor.feature].extend(factor.shape.knot());
    }
    let name = |term: &Term| {
        let factors: Vec<String> =
            term.factors.iter().map(|f| f.text(schema, &knots[f.feature])).collect();
        if factors.is_empty() { "(intercept)".to_owned() } else { factors.join(" * ") }
    };
    terms.iter().map(name).collect()
}
