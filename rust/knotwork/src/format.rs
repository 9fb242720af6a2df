//! The versioned model file, and [`Model`], which holds a model of any family.

use std::any::Any;
use std::io::Write;
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::estimator::Reader;
use crate::intervals::Calibration;
use crate::{Error, Predictor, Result, kernel, mars, sparse, trees};

const FORMAT: &str = "knotwork";
/// The version that this release writes. It reads this one and every earlier one.
const VERSION: u32 = 1;
/// Larger files are refused unread.
const MAX_FILE_BYTES: u64 = 16 << 30;

const READERS: &[&[Reader]] = &[
    mars::READERS,
    trees::READERS,
    kernel::density::READERS,
    kernel::local::READERS,
    sparse::regression::READERS,
    sparse::signal::READERS,
];

/// The parts of the file. The model stays raw text until the version is known to be readable.
#[derive(Serialize, Deserialize)]
struct Document<'a> {
    format: String,
    version: u32,
    #[serde(default)]
    kind: String,
    #[serde(default, borrow, skip_serializing_if = "Option::is_none")]
    python: Option<&'a RawValue>,
    #[serde(default, borrow)]
    model: Option<&'a RawValue>,
    #[serde(default, borrow, skip_serializing_if = "Option::is_none")]
    intervals: Option<&'a RawValue>,
}

/// A fitted model of any family, as Python and Rust save it. It is cheap to clone, and has every
/// method of [`Predictor`].
#[derive(Clone, Debug)]
pub struct Model {
    predictor: Arc<dyn Predictor>,
    python: Option<Arc<RawValue>>,
    pub(crate) calibration: Option<Arc<Calibration>>,
}

impl<P: Predictor> From<P> for Model {
    fn from(predictor: P) -> Self {
        Self { predictor: Arc::new(predictor), python: None, calibration: None }
    }
}

impl Deref for Model {
    type Target = dyn Predictor;

    fn deref(&self) -> &Self::Target {
        &*self.predictor
    }
}

impl Model {
    /// The family's own model, such as a [`mars::Model`], if that is what this holds.
    pub fn downcast<P: Predictor>(&self) -> Option<&P> {
        (&*self.predictor as &dyn Any).downcast_ref()
    }

    /// Reads a model file. Loading runs no code, and checks every index and length.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let size = std::fs::metadata(path).map_err(io_error(path))?.len();
        if size > MAX_FILE_BYTES {
            let path = path.display();
            return Err(Error::TooLarge(format!(
                "{path} has {size} bytes; the limit is {MAX_FILE_BYTES}"
            )));
        }
        crate::num::memory::check(3.0 * size as f64, "loading the model file")?;
        Self::from_json(std::fs::read(path).map_err(io_error(path))?)
    }

    /// Writes a model file. The old file stays whole until the new one is complete.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, json) = (path.as_ref(), self.to_json()?);
        let write = || {
            // Through a symbolic link, it is the file behind it that is replaced.
            let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
            let mut file = atomic_write_file::AtomicWriteFile::open(target)?;
            file.write_all(json.as_bytes())?;
            file.commit()
        };
        write().map_err(io_error(path))
    }

    /// Reads the text of a model file.
    pub fn from_json(json: impl AsRef<[u8]>) -> Result<Self> {
        let document: Document<'_> = serde_json::from_slice(json.as_ref()).map_err(format_error)?;
        let Document { format, version, kind, python, model, intervals } = document;
        if format != FORMAT {
            return Err(Error::Format(format!("its format is {format:?}, not {FORMAT:?}")));
        }
        if !(1..=VERSION).contains(&version) {
            return Err(Error::Format(format!(
                "it has format version {version}, and this release reads up to {VERSION}; upgrade knotwork"
            )));
        }
        let (_, read) =
            READERS.iter().copied().flatten().find(|(name, _)| *name == kind).ok_or_else(|| {
                Error::Format(format!(
                    "this release knows no model of kind {kind:?}; upgrade knotwork"
                ))
            })?;
        let model = model.ok_or_else(|| Error::Format("it holds no model".into()))?;
        let predictor: Arc<dyn Predictor> = read(model.get()).map_err(format_error)?.into();
        let calibration = intervals.map(|json| serde_json::from_str(json.get())).transpose();
        let calibration: Option<Arc<Calibration>> = calibration.map_err(format_error)?;
        calibration.iter().try_for_each(|calibration| calibration.check(&*predictor))?;
        Ok(Self { predictor, python: python.map(|note| note.to_owned().into()), calibration })
    }

    /// The text of the model file.
    pub fn to_json(&self) -> Result<String> {
        let model = self.store().map_err(format_error)?;
        let intervals = self.calibration.as_ref().map(serde_json::value::to_raw_value);
        let intervals = intervals.transpose().map_err(format_error)?;
        let document = Document {
            format: FORMAT.into(),
            version: VERSION,
            kind: self.kind().into(),
            python: self.python.as_deref(),
            model: Some(&model),
            intervals: intervals.as_deref(),
        };
        serde_json::to_string(&document).map_err(format_error)
    }

    /// The JSON in which the Python estimator keeps its class and parameters. Scoring ignores it.
    #[doc(hidden)]
    pub fn python(&self) -> Option<&str> {
        self.python.as_deref().map(RawValue::get)
    }

    #[doc(hidden)]
    pub fn with_python(&self, json: String) -> Result<Self> {
        let python = Some(RawValue::from_string(json).map_err(format_error)?.into());
        Ok(Self { python, ..self.clone() })
    }
}

fn format_error(error: serde_json::Error) -> Error {
    Error::Format(error.to_string())
}

fn io_error(path: &Path) -> impl Fn(std::io::Error) -> Error {
    |source| Error::Io { path: path.to_owned(), source }
}
