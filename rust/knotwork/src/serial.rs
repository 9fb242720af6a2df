//! Serde helpers for the model file.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Implements serde for a type that derives both traits with `#[serde(remote = "Self")]`, so that no
/// value is read without passing `fn restore(self) -> Result<Self>`, which checks every index and
/// length and rebuilds what is not stored.
macro_rules! checked_serde {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(
                &self,
                to: S,
            ) -> std::result::Result<S::Ok, S::Error> {
                <$type>::serialize(self, to)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(
                from: D,
            ) -> std::result::Result<Self, D::Error> {
                <$type>::deserialize(from)?.restore().map_err(|error| match error {
                    $crate::Error::Format(cause) => serde::de::Error::custom(cause),
                    other => serde::de::Error::custom(other),
                })
            }
        }
    };
}

pub(crate) use checked_serde;

/// A float that may be NaN or infinite, which JSON has no numbers for: those are the strings
/// `"NaN"`, `"inf"` and `"-inf"`.
struct Real(f64);

impl Serialize for Real {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if self.0.is_finite() { to.serialize_f64(self.0) } else { to.collect_str(&self.0) }
    }
}

impl<'de> Deserialize<'de> for Real {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "expected a number, \"NaN\", \"inf\" or \"-inf\"")]
        enum Written {
            Number(f64),
            Word(String),
        }
        match Written::deserialize(from)? {
            Written::Number(number) => Ok(Self(number)),
            Written::Word(word) => word.parse().map(Self).map_err(serde::de::Error::custom),
        }
    }
}

/// `#[serde(with = "crate::serial::real")]` for an `f64` that may not be finite.
pub mod real {
    use super::{Deserialize, Deserializer, Real, Serialize, Serializer};

    /// Writes the value.
    pub fn serialize<S: Serializer>(value: &f64, to: S) -> Result<S::Ok, S::Error> {
        Real(*value).serialize(to)
    }

    /// Reads the value.
    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
        Ok(Real::deserialize(from)?.0)
    }
}

/// `#[serde(with = "crate::serial::reals")]` for a vector or array of `f64` that may not be finite.
pub mod reals {
    use super::{Deserialize, Deserializer, Real, Serializer};

    /// Writes the values.
    pub fn serialize<S: Serializer>(values: &[f64], to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(values.iter().copied().map(Real))
    }

    /// Reads the values.
    pub fn deserialize<'de, D: Deserializer<'de>, T: TryFrom<Vec<f64>>>(
        from: D,
    ) -> Result<T, D::Error> {
        let values: Vec<f64> =
            Vec::<Real>::deserialize(from)?.into_iter().map(|real| real.0).collect();
        values
            .try_into()
            .map_err(|_| serde::de::Error::custom("a list of numbers has the wrong length"))
    }
}
