//! One training column: its name, kind and range, and the coding of its raw values.

use serde::{Deserialize, Serialize};

use crate::error::intact;
use crate::serial::checked_serde;
use crate::{Kind, Result, Value};

/// The code of a value that means nothing to a feature: an unseen level, or text among numbers.
pub(super) const UNKNOWN: f64 = f64::INFINITY;

/// A column as the model knows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Feature {
    name: String,
    kind: Kind,
    has_gaps: bool,
    typical: f64,
    range: [f64; 2],
    /// The levels whose labels read as numbers, as sorted (number, code) pairs.
    #[serde(skip)]
    numbered: Vec<(f64, f64)>,
}

checked_serde!(Feature);

impl Feature {
    /// A complete numeric column with the given mean and range.
    pub fn number(name: String, mean: f64, range: [f64; 2]) -> Self {
        Self::new(name, Kind::Number, false, mean, range)
    }

    pub(super) fn new(
        name: String,
        kind: Kind,
        has_gaps: bool,
        typical: f64,
        range: [f64; 2],
    ) -> Self {
        let mut feature = Self { name, kind, has_gaps, typical, range, numbered: Vec::new() };
        let levels = feature.levels().unwrap_or_default().iter().enumerate();
        let mut numbered: Vec<(f64, f64)> =
            levels.filter_map(|(code, label)| Some((label_number(label)?, code as f64))).collect();
        numbered.sort_by(|a, b| a.0.total_cmp(&b.0));
        // Labels such as "1" and "01" read as one number, which then names neither.
        let unique = numbered.chunk_by(|a, b| a.0 == b.0).filter(|same| same.len() == 1);
        feature.numbered = unique.map(|same| same[0]).collect();
        feature
    }

    fn restore(self) -> Result<Self> {
        intact(self.range[0] <= self.range[1], "a feature's range in order")?;
        intact(self.has_gaps || self.kind != Kind::Empty, "gaps in an empty feature")?;
        if let Some(levels) = self.levels() {
            intact(levels.is_sorted_by(|a, b| a < b), "levels that are distinct and sorted")?;
            let known = (0.0..levels.len() as f64).contains(&self.typical);
            intact(known && self.typical.fract() == 0.0, "a typical level that exists")?;
        }
        Ok(Self::new(self.name, self.kind, self.has_gaps, self.typical, self.range))
    }

    /// The column's name; `x0`, `x1` and so on if it had none.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the values mean.
    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    /// The labels of the levels seen in training, sorted, if this is a category.
    pub fn levels(&self) -> Option<&[String]> {
        match &self.kind {
            Kind::Category(levels) => Some(levels),
            _ => None,
        }
    }

    /// The levels that a number finds, as (number, code) pairs.
    pub(crate) fn numbered(&self) -> &[(f64, f64)] {
        &self.numbered
    }

    /// Whether the values are numbers, dates or durations.
    #[inline]
    pub fn is_numeric(&self) -> bool {
        matches!(self.kind, Kind::Number | Kind::Date | Kind::Duration)
    }

    /// Whether some training row had a gap here.
    pub fn has_gaps(&self) -> bool {
        self.has_gaps
    }

    /// The weighted training mean, or the code of the level with most weight.
    pub fn typical(&self) -> f64 {
        self.typical
    }

    /// The least and greatest coded training value.
    pub fn range(&self) -> [f64; 2] {
        self.range
    }

    /// The code of a raw value: NaN for a gap, and an infinity if it has no meaning here.
    pub(crate) fn code(&self, value: Value<'_>) -> f64 {
        match (value, &self.kind) {
            (Value::Missing, _) | (_, Kind::Empty) => f64::NAN,
            (Value::Number(number), Kind::Category(_)) if !number.is_nan() => {
                let at = self.numbered.partition_point(|level| level.0 < number);
                self.numbered
                    .get(at)
                    .filter(|level| level.0 == number)
                    .map_or(UNKNOWN, |level| level.1)
            }
            (Value::Number(number), _) => number,
            (Value::Text(text), Kind::Category(levels)) => {
                match (levels.binary_search_by(|label| label.as_str().cmp(text)), text) {
                    (Ok(code), _) => code as f64,
                    (_, "False" | "True") => self.code((text == "True").into()),
                    _ => UNKNOWN,
                }
            }
            (Value::Text(text), Kind::Date) => date_seconds(text).unwrap_or(UNKNOWN),
            (Value::Text(text), Kind::Number) => label_number(text).unwrap_or(UNKNOWN),
            (Value::Text(_), Kind::Duration) => UNKNOWN,
        }
    }
}

/// The number that a label spells. Booleans are 0 and 1.
pub(super) fn label_number(label: &str) -> Option<f64> {
    match label {
        "False" => Some(0.0),
        "True" => Some(1.0),
        _ => label.parse().ok().filter(|number: &f64| number.is_finite()),
    }
}

/// Seconds since 1970 of an ISO 8601 date or time, which is in UTC unless it has an offset.
fn date_seconds(text: &str) -> Option<f64> {
    let pieces = jiff::fmt::temporal::Pieces::parse(text).ok()?;
    let offset = pieces.to_numeric_offset().unwrap_or(jiff::tz::Offset::UTC);
    let time = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    let nanoseconds = offset.to_timestamp(time).ok()?.as_nanosecond();
    let (whole, part) =
        (nanoseconds.div_euclid(1_000_000_000), nanoseconds.rem_euclid(1_000_000_000));
    Some(whole as f64 + part as f64 / 1e9)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn category(levels: &[&str]) -> Feature {
        let levels = levels.iter().map(|&label| label.to_owned()).collect();
        Feature::new("c".into(), Kind::Category(levels), false, 0.0, [0.0, 1.0])
    }

    #[test]
    fn numbers_find_the_level_that_they_spell() {
        assert_eq!(category(&["10", "2"]).code(Value::Number(2.0)), 1.0);
        assert_eq!(category(&["False", "True"]).code(true.into()), 1.0);
        assert_eq!(category(&["0", "1"]).code("True".into()), 1.0);
        assert_eq!(category(&["01", "1"]).code(Value::Number(1.0)), UNKNOWN);
    }

    #[test]
    fn dates_are_read_in_any_zone() {
        assert_eq!(date_seconds("1970-01-02"), Some(86_400.0));
        assert_eq!(date_seconds("1970-01-01T02:00:00.5+02:00"), Some(0.5));
        assert_eq!(date_seconds("01/02/2024"), None);
    }
}
