//! Sorting row numbers by value.
//!
//! Each value's leading 32 significant bits are packed with its row into one integer and sorted by
//! radix; the few runs that tie on those bits are then sorted in full. Linear time in practice.

use super::memory;

const DIGIT_BITS: u32 = 11;
/// Below this many values a comparison sort beats three passes over the buckets.
const RADIX_MINIMUM: usize = 600;

/// An integer that sorts as `value` does. The two zeros are equal.
#[inline]
pub fn key(value: f64) -> u64 {
    let bits = (value + 0.0).to_bits();
    bits ^ ((bits as i64 >> 63) as u64 | 1 << 63)
}

/// The rows of `values` in ascending order, equal values in row order. Rows with NaN are left out.
pub fn argsort(values: &[f64]) -> Vec<u32> {
    let keys = || {
        values
            .iter()
            .zip(0_u32..)
            .filter(|(value, _)| !value.is_nan())
            .map(|(&v, row)| (key(v), row))
    };
    let (low, high) =
        keys().fold((u64::MAX, 0), |(low, high), (key, _)| (low.min(key), high.max(key)));
    let shift = 32_u32.saturating_sub(high.saturating_sub(low).leading_zeros());
    let mut packed: Vec<u64> = memory::zeros(values.len());
    packed.clear();
    packed.extend(keys().map(|(key, row)| (key - low) >> shift << 32 | u64::from(row)));
    if packed.len() < RADIX_MINIMUM {
        packed.sort_unstable();
    } else {
        radix_sort_high_half(&mut packed);
    }
    if shift > 0 {
        let full = |entry: &u64| key(values[*entry as u32 as usize]);
        for run in packed.chunk_by_mut(|a, b| a >> 32 == b >> 32).filter(|run| run.len() > 1) {
            run.sort_by_key(full);
        }
    }
    packed.iter().map(|&entry| entry as u32).collect()
}

fn radix_sort_high_half(entries: &mut Vec<u64>) {
    const BUCKETS: usize = 1 << DIGIT_BITS;
    let digit =
        |entry: u64, pass: usize| (entry >> (32 + DIGIT_BITS * pass as u32)) as usize % BUCKETS;
    let mut counts = [[0_u32; BUCKETS]; 3];
    for &entry in entries.iter() {
        (0..3).for_each(|pass| counts[pass][digit(entry, pass)] += 1);
    }
    let mut spare = memory::zeros(entries.len());
    for (pass, places) in counts.iter_mut().enumerate() {
        if places[digit(entries[0], pass)] as usize == entries.len() {
            continue;
        }
        places.iter_mut().fold(0, |start, place| start + std::mem::replace(place, start));
        for &entry in entries.iter() {
            let place = &mut places[digit(entry, pass)];
            spare[*place as usize] = entry;
            *place += 1;
        }
        std::mem::swap(entries, &mut spare);
    }
}

/// The values in ascending order, without NaN.
pub fn sorted(values: &[f64]) -> Vec<f64> {
    argsort(values).into_iter().map(|row| values[row as usize]).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn value() -> impl Strategy<Value = f64> {
        prop_oneof![
            any::<f64>(),
            (-3..3).prop_map(f64::from),
            (0.0..1e-9).prop_map(|v| 1.0 + v),
            Just(f64::NAN)
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(48))]
        #[test]
        fn argsort_is_a_stable_sort(values in prop::collection::vec(value(), 0..2000)) {
            let mut expected: Vec<u32> = (0..values.len() as u32).filter(|&r| !values[r as usize].is_nan()).collect();
            expected.sort_by(|&a, &b| values[a as usize].partial_cmp(&values[b as usize]).unwrap());
            prop_assert_eq!(argsort(&values), expected);
        }
    }
}
