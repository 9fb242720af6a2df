//! Large allocations: refused before they are made if they cannot fit, and backed by huge pages.

use crate::{Error, Result};

/// Asking the system what is free takes about 0.1 ms, so smaller requests are simply granted.
const UNCHECKED_BYTES: f64 = 128e6;

/// Fails if `bytes` more would not fit in memory. `what` names the request for the user.
pub fn check(bytes: f64, what: &str) -> Result<()> {
    if bytes <= UNCHECKED_BYTES {
        return Ok(());
    }
    let free = available();
    if bytes <= free {
        return Ok(());
    }
    let (needed, free) = (bytes / 1e9, free / 1e9);
    Err(Error::TooLarge(format!(
        "{what} would take {needed:.1} GB of memory, but {free:.1} GB are free"
    )))
}

/// The bytes that this process can still take.
pub fn available() -> f64 {
    if !sysinfo::IS_SUPPORTED_SYSTEM {
        return isize::MAX as f64;
    }
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    let container = system
        .cgroup_limits()
        .map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    (system.available_memory() + system.free_swap()).min(container).min(os::address_space()) as f64
}

/// `rows` times `columns` zeros, if they fit in memory.
pub fn matrix<T: Copy + Default>(rows: usize, columns: usize, what: &str) -> Result<Vec<T>> {
    check(rows as f64 * columns as f64 * size_of::<T>() as f64, what)?;
    Ok(zeros(rows * columns))
}

/// `len` zeros, for a size that is known to fit.
pub fn zeros<T: Copy + Default>(len: usize) -> Vec<T> {
    let mut values = vec![T::default(); len];
    os::prefer_huge_pages(&mut values);
    values
}

#[cfg(target_os = "linux")]
mod os {
    /// Touching fresh memory for the first time is several times faster in huge pages.
    pub fn prefer_huge_pages<T>(values: &mut [T]) {
        const HUGE_PAGE: usize = 2 << 20;
        let bytes = size_of_val(values);
        if bytes >= 2 * HUGE_PAGE {
            let start = values.as_mut_ptr().cast::<u8>();
            let skip = start.align_offset(HUGE_PAGE);
            // SAFETY: the range lies inside `values`, and the advice does not change its contents.
            unsafe { libc::madvise(start.add(skip).cast(), bytes - skip, libc::MADV_HUGEPAGE) };
        }
    }

    /// What is left under the limit that `ulimit -v` sets.
    pub fn address_space() -> u64 {
        let mut limit = libc::rlimit64 { rlim_cur: u64::MAX, rlim_max: 0 };
        // SAFETY: `limit` is a valid place for the call to write, and `sysconf` only reads.
        let page = unsafe {
            libc::getrlimit64(libc::RLIMIT_AS, &mut limit);
            libc::sysconf(libc::_SC_PAGESIZE)
        };
        let status = std::fs::read_to_string("/proc/self/statm").unwrap_or_default();
        let pages: u64 = status.split(' ').next().and_then(|size| size.parse().ok()).unwrap_or(0);
        limit.rlim_cur.saturating_sub(pages * page as u64)
    }
}

#[cfg(not(target_os = "linux"))]
mod os {
    pub fn prefer_huge_pages<T>(_: &mut [T]) {}

    pub fn address_space() -> u64 {
        u64::MAX
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_impossible_request_is_refused_by_name() {
        let error = matrix::<f64>(1 << 40, 1 << 40, "the grid").unwrap_err();
        assert!(error.to_string().starts_with("the grid would take"));
    }
}
