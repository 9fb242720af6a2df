//! Scoring one row with a tree or with rules allocates nothing.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use knotwork::trees::{cart, cubist, m5};
use knotwork::{Estimator, Frame, Model, Value};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: every call goes to the system allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller upholds the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller upholds the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn one_row_allocates_nothing() {
    // Two columns are searched through the k-d tree, and six by the scan.
    for width in [2, 6] {
        let x: Vec<f64> = (0..200 * width).map(|cell| (cell as f64).powi(2).sin()).collect();
        let y: Vec<f64> = x.chunks(width).map(|row| row[0].abs() + row[0] * row[1]).collect();
        let frame = Frame::from_rows(&x, width).unwrap();
        let rules = cubist::Params { n_committees: 10, neighbors: Some(5), ..Default::default() };
        let models: [Model; 3] = [
            rules.fit(&frame, &y).unwrap().into(),
            m5::Params::default().fit(&frame, &y).unwrap().into(),
            cart::Params::default().fit(&frame, &y).unwrap().into(),
        ];
        let values: Vec<Value<'_>> = x.iter().map(|&value| (0.9 * value).into()).collect();
        let before = ALLOCATIONS.get();
        for (model, row) in models.iter().cycle().zip(values.chunks(width)) {
            assert!(model.predict_row(row).unwrap().is_finite());
        }
        assert_eq!(ALLOCATIONS.get(), before);
    }
}
