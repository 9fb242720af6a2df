//! A row is scored by name, from any thread, and without allocating.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use knotwork::sparse::{regression, signal};
use knotwork::trees::{cart, cubist, m5};
use knotwork::{Column, Estimator, Frame, Model, Result, Value, mars};

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: both calls go to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn allocations(work: impl FnOnce()) -> usize {
    let before = ALLOCATIONS.get();
    work();
    ALLOCATIONS.get() - before
}

/// Models of `depth` and, where the method takes categories, `soil`, as they come from a file.
fn models() -> Result<Vec<Model>> {
    let depth: Vec<f64> = (0..90).map(|row| f64::from(row * 37 % 90)).collect();
    let soil = Column::text((0..90).map(|row| ["clay", "loam", "sand"][row % 3]));
    let y: Vec<f64> = (0..90).map(|row| (depth[row] - 40.0).abs() * (1 + row % 3) as f64).collect();
    let line = Frame::new().with("depth", &depth);
    let x = line.clone().with("soil", soil);
    let earth = mars::Params { max_degree: 2, ..Default::default() };
    let cubist = cubist::Params { n_committees: 10, ..Default::default() };
    let fitted: [Model; 8] = [
        earth.fit(&x, &y)?.into(),
        mars::Params { smooth: true, clip_inputs: true, ..earth }.fit(&x, &y)?.into(),
        cubist.fit(&x, &y)?.into(),
        cubist::Params { neighbors: Some(5), ..cubist }.fit(&x, &y)?.into(),
        m5::Params::default().fit(&x, &y)?.into(),
        cart::Params::default().fit(&x, &y)?.into(),
        regression::ElasticNet::default().fit(&line, &y)?.into(),
        signal::TrendFilter::default().fit(&line, &y)?.into(),
    ];
    fitted.iter().map(|model| Model::from_json(model.to_json()?)).collect()
}

#[test]
fn one_row_allocates_nothing() -> Result<()> {
    assert_eq!(allocations(|| drop(std::hint::black_box(vec![0_u8]))), 1);
    for model in models()? {
        model.prepare(&Default::default())?;
        for soil in ["clay".into(), "peat".into(), Value::Missing] {
            let fields = [("soil", soil), ("id", 7.0.into()), ("depth", 12.5.into())];
            let mut prediction = f64::NAN;
            let count = allocations(|| {
                prediction = model.predict_row(&model.row(&fields).unwrap()).unwrap();
            });
            assert!(prediction.is_finite());
            assert_eq!(count, 0, "{} with {soil:?}", model.name());
        }
    }
    Ok(())
}

#[test]
fn names_match_in_any_order_and_from_any_thread() -> Result<()> {
    let model = &models()?[0];
    let (depth, soil) = (("depth", Value::from(12.5)), ("soil", Value::from("sand")));
    let expected = model.predict_row(&[depth.1, soil.1])?;
    std::thread::scope(|scope| {
        for fields in [[depth, soil], [soil, depth]] {
            scope.spawn(move || {
                assert_eq!(model.predict_row(&model.row(&fields).unwrap()).unwrap(), expected);
            });
        }
    });
    let error = |fields: &[_]| model.row(fields).unwrap_err().to_string();
    assert!(error(&[depth]).contains("lacks the field \"soil\""));
    assert!(error(&[depth, soil, depth]).contains("two fields named \"depth\""));
    Ok(())
}

#[test]
fn neither_search_for_neighbours_allocates() {
    // Two columns are searched through the k-d tree, and six by the scan.
    for width in [2, 6] {
        let x: Vec<f64> = (0..200 * width).map(|cell| (cell as f64).powi(2).sin()).collect();
        let y: Vec<f64> = x.chunks(width).map(|row| row[0].abs() + row[0] * row[1]).collect();
        let frame = Frame::from_rows(&x, width).unwrap();
        let rules = cubist::Params { n_committees: 10, neighbors: Some(5), ..Default::default() };
        let model = Model::from(rules.fit(&frame, &y).unwrap());
        let values: Vec<Value<'_>> = x.iter().map(|&value| (0.9 * value).into()).collect();
        for row in values.chunks(width) {
            assert_eq!(allocations(|| assert!(model.predict_row(row).unwrap().is_finite())), 0);
        }
    }
}
