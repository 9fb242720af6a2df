//! Numbers, dates and labels as a person reads them.

use crate::{Feature, Kind};

const DIGITS: usize = 6;
/// A printed set names at most this many labels; tables hold them all.
const LABELS_SHOWN: usize = 30;

/// `value` to six significant digits.
pub fn number(value: f64) -> String {
    rounded(value, DIGITS)
}

/// `value` to `digits` significant digits, without trailing zeros. From 17 on it is exact.
pub fn rounded(value: f64, digits: usize) -> String {
    let value: f64 =
        format!("{:.*e}", digits.clamp(1, 17) - 1, value + 0.0).parse().unwrap_or(value);
    if value == 0.0 || (1e-4..1e15).contains(&value.abs()) {
        value.to_string()
    } else {
        format!("{value:e}")
    }
}

/// `value` of `feature` in the feature's own terms, a date as a date, with enough digits to place it
/// in the feature's range and to tell it from each of `others`.
pub fn value_of(feature: &Feature, value: f64, others: &[f64]) -> String {
    if *feature.kind() == Kind::Date
        && let Some(date) = date(value)
    {
        return date;
    }
    let [low, high] = feature.range();
    let offset =
        if high > low { (value.abs() / (high - low)).log10().clamp(0.0, 17.0) as usize } else { 0 };
    let close: Vec<f64> = others
        .iter()
        .copied()
        .filter(|&o| o != value && (o - value).abs() <= 1e-4 * value.abs())
        .collect();
    let distinct = |&digits: &usize| {
        close.iter().all(|&other| rounded(other, digits) != rounded(value, digits))
    };
    let text = rounded(value, (DIGITS + offset..17).find(distinct).unwrap_or(17));
    if *feature.kind() == Kind::Duration { format!("{text} s") } else { text }
}

fn date(seconds: f64) -> Option<String> {
    let instant = jiff::Timestamp::from_microsecond((seconds * 1e6).round() as i64).ok()?;
    let time = jiff::tz::Offset::UTC.to_datetime(instant);
    Some(if time.time() == jiff::civil::Time::midnight() {
        time.date().to_string()
    } else {
        time.to_string()
    })
}

/// `text` on one line, with control characters escaped.
pub fn plain(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// `{a, b}`, quoting each label that could be misread.
pub fn set<S: AsRef<str>>(labels: impl IntoIterator<Item = S>) -> String {
    let mut labels = labels.into_iter();
    let quoted = |label: S| {
        let label = label.as_ref();
        let awkward = label.contains(|c: char| ",{}\"".contains(c) || c.is_control());
        if awkward || label.is_empty() || label.trim() != label {
            format!("{label:?}")
        } else {
            label.to_owned()
        }
    };
    let mut shown: Vec<String> = labels.by_ref().take(LABELS_SHOWN).map(quoted).collect();
    match labels.count() {
        0 => {}
        more => shown.push(format!("and {more} more")),
    }
    format!("{{{}}}", shown.join(", "))
}

/// `1 row` or `2 rows`.
pub fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn close_values_stay_distinct() {
        let far = Feature::number("x".into(), 1e9, [1e9, 1e9 + 50.0]);
        assert_eq!(value_of(&far, 1e9 + 7.0, &[]), "1000000007");
        let near = Feature::number("x".into(), 0.5, [0.0, 1.0]);
        assert_eq!(value_of(&near, 0.123_456_789, &[]), "0.123457");
        assert_eq!(value_of(&near, 0.123_456_789, &[0.123_456_81]), "0.12345679");
    }

    #[test]
    fn awkward_labels_are_quoted() {
        assert_eq!(set(["a,b", "", "Löss"]), r#"{"a,b", "", Löss}"#);
        assert_eq!(date(86_400.0).unwrap(), "1970-01-02");
        assert_eq!(number(-1.234_567_8e-7), "-1.23457e-7");
    }
}
