//! How many threads a call may use, and the pools that supply them.

use std::ffi::c_int;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

const MAX_THREADS: usize = 1024;
const MAX_IDLE_POOLS: usize = 16;

/// The limit that threadpoolctl has set, or 0.
static LIMIT: AtomicUsize = AtomicUsize::new(0);
/// The cores that this process may use, or 0 until known: asking reads several files.
static CORES: AtomicUsize = AtomicUsize::new(0);
/// Each call takes a pool for itself, so that callers on different Python threads never queue.
static IDLE: Mutex<Idle> = Mutex::new(Idle { process: 0, pools: Vec::new() });

struct Idle {
    process: u32,
    pools: Vec<ThreadPool>,
}

/// Holding the GIL while locking means that Python cannot fork with the lock taken.
fn idle(_: Python<'_>) -> MutexGuard<'static, Idle> {
    let mut idle = IDLE.lock().unwrap_or_else(PoisonError::into_inner);
    if idle.process != std::process::id() {
        // A forked child inherits pools without their threads; using or dropping one would hang.
        std::mem::forget(std::mem::take(&mut idle.pools));
        idle.process = std::process::id();
        CORES.store(0, Relaxed);
    }
    idle
}

/// The cores, or fewer if `OMP_NUM_THREADS` says so, as joblib, Dask, Ray and Spark make it.
fn default_threads() -> usize {
    if CORES.load(Relaxed) == 0 {
        CORES.store(std::thread::available_parallelism().map_or(1, usize::from), Relaxed);
    }
    let setting = std::env::var("OMP_NUM_THREADS").unwrap_or_default();
    let asked = setting.split(',').next().and_then(|first| first.trim().parse().ok());
    asked.filter(|&threads| threads > 0).unwrap_or(usize::MAX).min(CORES.load(Relaxed).max(1))
}

fn allowed_threads() -> usize {
    match LIMIT.load(Relaxed) {
        0 => default_threads(),
        limit => limit.min(MAX_THREADS),
    }
}

/// A pool for `n_jobs`, which counts back from the allowed threads if negative.
pub fn take(py: Python<'_>, n_jobs: Option<isize>) -> PyResult<ThreadPool> {
    let mut idle = idle(py);
    let threads = match n_jobs.unwrap_or(-1) {
        back @ ..0 => allowed_threads().saturating_add_signed(back + 1).max(1),
        threads if (1..=MAX_THREADS).contains(&threads.unsigned_abs()) => threads.unsigned_abs(),
        found => {
            return Err(PyValueError::new_err(format!(
                "n_jobs must be None, negative, or from 1 to {MAX_THREADS}, but is {found}"
            )));
        }
    };
    if let Some(at) = idle.pools.iter().rposition(|pool| pool.current_num_threads() == threads) {
        return Ok(idle.pools.remove(at));
    }
    ThreadPoolBuilder::new()
        .num_threads(threads)
        .stack_size(16 << 20)
        .thread_name(|index| format!("knotwork-{index}"))
        .build()
        .map_err(|error| PyRuntimeError::new_err(format!("could not start threads: {error}")))
}

/// Keeps a pool for later calls.
pub fn give_back(py: Python<'_>, pool: ThreadPool) {
    let mut idle = idle(py);
    if idle.pools.len() == MAX_IDLE_POOLS {
        idle.pools.remove(0);
    }
    idle.pools.push(pool);
}

/// Read by threadpoolctl.
#[unsafe(no_mangle)]
pub extern "C" fn knotwork_get_num_threads() -> c_int {
    allowed_threads() as c_int
}

/// Called by threadpoolctl, which also ends a limit by setting the number that it first read.
#[unsafe(no_mangle)]
pub extern "C" fn knotwork_set_num_threads(threads: c_int) {
    let threads = threads.max(1) as usize;
    LIMIT.store(if threads == default_threads() { 0 } else { threads }, Relaxed);
}
