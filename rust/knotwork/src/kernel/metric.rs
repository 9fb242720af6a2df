//! The distances that a kernel can be a function of.

use std::f64::consts::{LN_2, PI};

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// How the distance between two points is measured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Metric {
    /// The straight line.
    #[default]
    #[serde(alias = "l2", alias = "minkowski")]
    Euclidean,
    /// The sum of absolute differences.
    #[serde(alias = "l1", alias = "cityblock")]
    Manhattan,
    /// The largest absolute difference.
    #[serde(alias = "infinity")]
    Chebyshev,
    /// The angle between two points on a sphere, each given as latitude and longitude in radians.
    Haversine,
}

impl Metric {
    /// The name used in parameters and model files.
    pub fn name(self) -> &'static str {
        match self {
            Self::Euclidean => "euclidean",
            Self::Manhattan => "manhattan",
            Self::Chebyshev => "chebyshev",
            Self::Haversine => "haversine",
        }
    }

    pub(crate) fn check_dims(self, dims: usize) -> Result<()> {
        if self == Self::Haversine && dims != 2 {
            return Err(Error::Data(format!(
                "metric 'haversine' needs 2 columns, latitude and longitude in radians; found {dims}"
            )));
        }
        Ok(())
    }

    /// The log of the volume of the unit ball, taking the sphere as flat.
    pub(crate) fn log_ball_volume(self, dims: usize) -> f64 {
        let d = dims as f64;
        match self {
            Self::Euclidean | Self::Haversine => 0.5 * d * PI.ln() - libm::lgamma(0.5 * d + 1.0),
            Self::Manhattan => d * LN_2 - libm::lgamma(d + 1.0),
            Self::Chebyshev => d * LN_2,
        }
    }

    /// The mean square of one coordinate over the surface of the unit ball.
    pub(crate) fn axis_share(self, dims: usize) -> f64 {
        let d = dims as f64;
        match self {
            Self::Euclidean | Self::Haversine => 1.0 / d,
            Self::Manhattan => 2.0 / (d * (d + 1.0)),
            Self::Chebyshev => (d + 2.0) / (3.0 * d),
        }
    }
}

/// The point of the unit sphere at a latitude and longitude.
pub(crate) fn on_sphere(latitude: f64, longitude: f64) -> [f64; 3] {
    let ((height, ring), (sin, cos)) = (latitude.sin_cos(), longitude.sin_cos());
    [ring * cos, ring * sin, height]
}
