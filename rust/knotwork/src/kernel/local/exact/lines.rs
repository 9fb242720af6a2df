//! Columns that vector loops can read in whole, aligned cache lines.

use std::ops::{Deref, DerefMut};

use crate::kdtree::LINE;

/// Numbers that start on a cache line, padded with zeros to fill the last one.
#[derive(Debug, Default)]
pub struct Lines {
    store: Vec<f64>,
    offset: usize,
    len: usize,
}

impl Lines {
    /// A padded copy of `values`.
    pub fn new(values: impl ExactSizeIterator<Item = f64>) -> Self {
        let mut lines = Self::default();
        lines.make_room(values.len());
        lines.iter_mut().zip(values).for_each(|(to, value)| *to = value);
        lines
    }

    /// Makes this at least `len` long. If it has to grow, it starts again from zeros.
    #[inline]
    pub fn make_room(&mut self, len: usize) {
        if len > self.len {
            // Memory that is never written costs nothing, and writing to fresh memory is slow.
            self.len = len.max(4 * self.len).next_multiple_of(LINE);
            self.store = crate::num::memory::zeros(self.len + LINE);
            self.offset = self.store.as_ptr().align_offset(LINE * size_of::<f64>()).min(LINE);
        }
    }
}

impl Deref for Lines {
    type Target = [f64];

    #[inline(always)]
    fn deref(&self) -> &[f64] {
        &self.store[self.offset..][..self.len]
    }
}

impl DerefMut for Lines {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [f64] {
        &mut self.store[self.offset..][..self.len]
    }
}
