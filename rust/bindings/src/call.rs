//! The one way from Python into the crate: it releases the GIL, supplies threads, watches for
//! Ctrl-C, reports progress, and turns errors and panics into ordinary exceptions.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use knotwork::{Error, Exec};
use pyo3::exceptions::{PyKeyboardInterrupt, PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use crate::threads;

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// Handing work to a pool and back costs some tens of microseconds.
const INLINE_NANOSECONDS: f64 = 150_000.0;
/// Taking the GIL back can cost a whole switch interval, so brief work keeps it.
const KEEP_GIL_NANOSECONDS: f64 = 5_000.0;

/// Python's `(n_jobs, progress)`, where `progress(done, planned)` is called while the work runs.
#[derive(FromPyObject, Default)]
pub struct Call(Option<isize>, Option<Py<PyAny>>);

impl Call {
    /// Runs `work` on a pool, while this thread watches it.
    pub fn run<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&Exec) -> knotwork::Result<T> + Send,
    ) -> PyResult<T> {
        let (mut work, mut outcome) = (Some(work), None);
        self.watch(py, &mut |exec| outcome = work.take().map(|work| guard(|| work(exec))))?;
        outcome.unwrap_or_else(|| Err(PyRuntimeError::new_err("the work did not run")))
    }

    /// Like [`run`](Self::run), but on this thread if the work takes only about `nanoseconds`.
    pub fn run_sized<T: Send>(
        &self,
        py: Python<'_>,
        nanoseconds: f64,
        work: impl FnOnce(&Exec) -> knotwork::Result<T> + Send,
    ) -> PyResult<T> {
        if nanoseconds >= INLINE_NANOSECONDS {
            return self.run(py, work);
        }
        let inline = || guard(|| work(&Exec::serial()));
        if nanoseconds < KEEP_GIL_NANOSECONDS { inline() } else { py.detach(inline) }
    }

    fn watch(&self, py: Python<'_>, work: &mut (dyn FnMut(&Exec) + Send)) -> PyResult<()> {
        let pool = threads::take(py, self.0)?;
        let exec = &Exec::default();
        let watched = py.detach(|| {
            pool.in_place_scope(|scope| {
                let (finish, finished) = mpsc::channel::<()>();
                scope.spawn(move |_| {
                    work(exec);
                    drop(finish);
                });
                while finished.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    Python::attach(|py| self.poll(py, exec)).inspect_err(|_| exec.cancel())?;
                }
                Ok::<(), PyErr>(())
            })
        });
        threads::give_back(py, pool);
        watched.and_then(|()| self.poll(py, exec))
    }

    fn poll(&self, py: Python<'_>, exec: &Exec) -> PyResult<()> {
        py.check_signals()?;
        self.1.as_ref().map_or(Ok(()), |progress| progress.call1(py, exec.progress()).map(drop))
    }
}

/// Runs `work` on this thread. PyO3's own panic exception would escape `except Exception`.
pub fn guard<T>(work: impl FnOnce() -> knotwork::Result<T>) -> PyResult<T> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => result.map_err(exception),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let cause = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("unknown cause");
            Err(PyRuntimeError::new_err(format!("internal error in knotwork: {cause}")))
        }
    }
}

/// The Python exception for an error of the crate.
pub fn exception(error: Error) -> PyErr {
    match &error {
        Error::Io { source, path } => match source.raw_os_error() {
            // With an error number, Python picks the subclass, such as `FileNotFoundError`.
            Some(code) if cfg!(unix) => {
                PyOSError::new_err((code, source.to_string(), path.as_os_str().to_owned()))
            }
            _ => std::io::Error::new(source.kind(), error.to_string()).into(),
        },
        Error::Cancelled => PyKeyboardInterrupt::new_err(()),
        _ => PyValueError::new_err(error.to_string()),
    }
}
