//! The one error type of the crate.

use std::path::PathBuf;

/// Why a call failed. Each message names the parameter, column or row at fault.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A parameter is outside its range.
    #[error("{name} must be {accepted}, but is {found}")]
    Parameter {
        /// The parameter's name.
        name: &'static str,
        /// What would be accepted.
        accepted: String,
        /// The value found.
        found: String,
    },
    /// The data cannot be used.
    #[error("{0}")]
    Data(String),
    /// The request passes a stated limit, or would not fit in memory.
    #[error("{0}")]
    TooLarge(String),
    /// The model cannot do what was asked.
    #[error("{0}")]
    Unsupported(String),
    /// A model file is damaged, or comes from a newer release.
    #[error("invalid model file: {0}")]
    Format(String),
    /// A file could not be read or written.
    #[error("{}: {source}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the operating system said.
        source: std::io::Error,
    },
    /// [`Exec::cancel`](crate::Exec::cancel) stopped the work.
    #[error("cancelled")]
    Cancelled,
}

/// The result of a call that can fail.
pub type Result<T> = std::result::Result<T, Error>;

/// Refuses the parameter `name`, whose value is `found`, unless `holds`.
pub(crate) fn require(
    holds: bool,
    name: &'static str,
    accepted: &str,
    found: impl std::fmt::Debug,
) -> Result<()> {
    if holds {
        return Ok(());
    }
    Err(Error::Parameter { name, accepted: accepted.to_owned(), found: format!("{found:?}") })
}

/// Refuses a stored model unless `holds`; `expected` says what a sound one satisfies.
pub(crate) fn intact(holds: bool, expected: &str) -> Result<()> {
    if holds {
        return Ok(());
    }
    Err(Error::Format(format!("expected {expected}")))
}
