//! Threads, cancellation and progress.
//!
//! All parallel work goes through [`Exec`]. Tasks are cut by the size of the problem, never by the
//! number of threads, and results come back in index order, so one thread and many give the same bits.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use rayon::prelude::*;

use crate::{Error, Result};

/// Below this many nanoseconds of work, waking a second thread costs more than it saves.
const PARALLEL_NANOSECONDS: f64 = 30_000.0;

#[derive(Debug, Default)]
struct Shared {
    cancelled: AtomicBool,
    done: AtomicU64,
    planned: AtomicU64,
}

/// How a call runs. Clones share one cancel flag and one progress count, so another thread can
/// watch or stop the work.
///
/// The default runs on the current rayon pool; wrap the call in `ThreadPool::install` to choose it.
///
/// ```
/// use knotwork::{Error, Exec};
///
/// let exec = Exec::default();
/// assert_eq!(exec.map(3, |i| i * i)?, [0, 1, 4]);
/// exec.clone().cancel();
/// assert!(matches!(exec.map(3, |i| i), Err(Error::Cancelled)));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Exec {
    shared: Arc<Shared>,
    serial: bool,
    silent: bool,
}

impl Exec {
    /// Runs on the calling thread alone.
    pub fn serial() -> Self {
        Self { serial: true, ..Self::default() }
    }

    /// The same, but on one thread if work of about `nanoseconds` is too small to share.
    pub fn sized(&self, nanoseconds: f64) -> Self {
        Self { serial: self.serial || nanoseconds < PARALLEL_NANOSECONDS, ..self.clone() }
    }

    /// The same, but reporting no progress: for fits inside a larger one.
    pub fn silent(&self) -> Self {
        Self { silent: true, ..self.clone() }
    }

    /// How many threads share the work. No result may depend on this.
    pub fn threads(&self) -> usize {
        if self.serial { 1 } else { rayon::current_num_threads() }
    }

    /// Makes the work stop soon with [`Error::Cancelled`].
    pub fn cancel(&self) {
        self.shared.cancelled.store(true, Relaxed);
    }

    /// Fails once the work is cancelled. A long loop calls this at least every 100 ms.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.shared.cancelled.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Adds `steps` to the work that is expected.
    pub fn plan(&self, steps: usize) {
        if !self.silent {
            self.shared.planned.fetch_add(steps as u64, Relaxed);
        }
    }

    /// Counts `steps` as done.
    pub fn advance(&self, steps: usize) {
        if !self.silent {
            self.shared.done.fetch_add(steps as u64, Relaxed);
        }
    }

    /// The steps done and the steps expected.
    pub fn progress(&self) -> (u64, u64) {
        (self.shared.done.load(Relaxed), self.shared.planned.load(Relaxed))
    }

    /// Runs `task` on each item and returns the results in order. `scratch` makes working memory
    /// that a run of items reuses. Of several failures, the first in order is returned.
    pub fn each_with<I: Send, S, T: Send>(
        &self,
        items: impl IntoIterator<Item = I>,
        scratch: impl Fn() -> S + Sync,
        task: impl Fn(&mut S, I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let guarded = |state: &mut S, item| self.check().and_then(|()| task(state, item));
        let items: Vec<I> = items.into_iter().collect();
        if items.len() < 2 || self.threads() == 1 {
            let mut state = scratch();
            return items.into_iter().map(|item| guarded(&mut state, item)).collect();
        }
        // One lane a thread, each taking the next item: uneven tasks balance, scratch is made once
        // a thread, and rayon's machinery is compiled once rather than for every caller.
        let lanes = self.threads().min(items.len());
        let mut slots: Vec<Option<Result<T>>> = items.iter().map(|_| None).collect();
        let queue = std::sync::Mutex::new(items.into_iter().zip(&mut slots));
        let failed = AtomicBool::new(false);
        let next = || queue.lock().ok().filter(|_| !failed.load(Relaxed))?.next();
        in_lanes(lanes, &|| {
            let mut state = None;
            while let Some((item, slot)) = next() {
                let result = guarded(state.get_or_insert_with(&scratch), item);
                if result.is_err() {
                    failed.store(true, Relaxed);
                }
                *slot = Some(result);
            }
        });
        drop(queue);
        slots.into_iter().flatten().collect()
    }

    /// Runs `task` on each item, such as a mutable slice, and returns the results in order.
    pub fn each<I: Send, T: Send>(
        &self,
        items: impl IntoIterator<Item = I>,
        task: impl Fn(I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        self.each_with(items, || (), |(), item| task(item))
    }

    /// `task(0)` to `task(count - 1)`, in order.
    pub fn map<T: Send>(&self, count: usize, task: impl Fn(usize) -> T + Sync) -> Result<Vec<T>> {
        self.each(0..count, |index| Ok(task(index)))
    }

    /// `task` on each run of `size` indices below `count`, in order. Folding the results gives a
    /// sum that does not depend on the number of threads.
    pub fn ranges<T: Send>(
        &self,
        count: usize,
        size: usize,
        task: impl Fn(Range<usize>) -> T + Sync,
    ) -> Result<Vec<T>> {
        self.map(count.div_ceil(size), |i| task(i * size..count.min((i + 1) * size)))
    }

    /// `task(start, chunk)` on each chunk of `size` values of `out`, in order.
    pub fn chunks<V: Send, T: Send>(
        &self,
        out: &mut [V],
        size: usize,
        task: impl Fn(usize, &mut [V]) -> T + Sync,
    ) -> Result<Vec<T>> {
        self.each(out.chunks_mut(size).enumerate(), |(i, chunk)| Ok(task(i * size, chunk)))
    }

    /// Runs two tasks, side by side if a thread is free.
    pub fn join<A: Send, B: Send>(
        &self,
        first: impl FnOnce() -> A + Send,
        second: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        if self.serial { (first(), second()) } else { rayon::join(first, second) }
    }
}

fn in_lanes(lanes: usize, lane: &(dyn Fn() + Sync)) {
    (0..lanes).into_par_iter().with_max_len(1).for_each(|_| lane());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_failure_in_order_is_returned() {
        let outcome = Exec::default().each(0..1000, |i| match i {
            0..300 => Ok(i),
            _ => Err(Error::Data(i.to_string())),
        });
        assert_eq!(outcome.unwrap_err().to_string(), "300");
    }

    #[test]
    fn ranges_cover_every_index_once() {
        let ranges = Exec::default().ranges(10, 4, |range| range).unwrap();
        assert_eq!(ranges, [0..4, 4..8, 8..10]);
    }

    #[test]
    fn silent_work_reports_no_progress() {
        let exec = Exec::serial();
        exec.plan(3);
        exec.advance(1);
        exec.silent().advance(1);
        assert_eq!(exec.progress(), (1, 3));
    }
}
