//! Tells the measurements in a column from codes such as 1e300, which stand for "no data".
//!
//! Beside such a code the measurements round to one value, or their squares vanish.

/// Sizes must jump by this many powers of two, about a million, from the measurements to the codes.
const JUMP: usize = 20;
/// With more sizes than this above the jump, they are measurements too.
const MOST_CODES: usize = 4;

/// A size above all the measurements and far below all the codes, if there are codes: values that
/// dwarf the others and are few in kind.
pub fn limit(values: &[f64]) -> Option<f64> {
    let power = |value: f64| (value.to_bits() >> 52) as usize % 2048;
    if values.len() > 256 {
        // Most columns have no jump at all, which shows without sorting.
        let mut seen = [false; 2048];
        values.iter().for_each(|&value| seen[power(value)] = true);
        let powers: Vec<usize> = (1..seen.len()).filter(|&power| seen[power]).collect();
        powers.windows(2).find(|pair| pair[0] + JUMP < pair[1])?;
    }
    let mut distinct: Vec<f64> = values.iter().map(|value| value.abs()).collect();
    distinct.sort_unstable_by(f64::total_cmp);
    distinct.dedup();
    let upper =
        &distinct[(distinct.len() / 2).max(distinct.len().saturating_sub(MOST_CODES + 1))..];
    let jump = upper.windows(2).find(|pair| power(pair[0]) + JUMP < power(pair[1]))?;
    Some(2.0 * jump[0])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_few_kinds_of_huge_value_are_codes() {
        assert_eq!(limit(&[1.0, -3.0, 2.0, 1e300, 1e300, 1e300, 1e300, -1e20]), Some(6.0));
        assert_eq!(limit(&[0.0, 0.0, 1e300]), None);
        assert_eq!(limit(&[1e-17, 1.0, 2.0, 3.0]), None);
        assert_eq!(limit(&(0..100).map(|step| 1e-3_f64.powi(step)).collect::<Vec<_>>()), None);
    }
}
