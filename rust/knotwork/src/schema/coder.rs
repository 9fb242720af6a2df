//! Codes the rows of a frame for prediction, a cache-sized block at a time.

use std::collections::HashMap;
use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::feature::UNKNOWN;
use super::{Feature, Schema};
use crate::data::Matrix;
use crate::num::{memory, simd};
use crate::{Column, Error, Exec, Frame, Kind, Result, Value};

/// Coded values in a block, so that it stays in the first two levels of cache.
const BLOCK_VALUES: usize = 16_384;
/// The work in one task: long enough to hide scheduling, short enough to balance and to cancel.
const TASK_NANOSECONDS: f64 = 100_000.0;

/// Coded rows, stored by column.
#[derive(Clone, Copy, Debug)]
pub struct Block<'a> {
    values: &'a [f64],
    rows: usize,
    stride: usize,
}

impl<'a> Block<'a> {
    /// The most rows that a model is given at once, so that its scratch can be on the stack.
    pub const MAX_ROWS: usize = 256;

    /// `rows` rows, of which column `j` starts at `values[j * stride]`.
    #[inline]
    pub fn new(values: &'a [f64], rows: usize, stride: usize) -> Self {
        Self { values, rows, stride }
    }

    /// A single row.
    #[inline]
    pub fn of_row(row: &'a [f64]) -> Self {
        Self::new(row, 1, 1)
    }

    /// The number of rows.
    #[inline]
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The values of one feature.
    #[inline]
    pub fn column(&self, feature: usize) -> &'a [f64] {
        &self.values[feature * self.stride..][..self.rows]
    }

    /// The value of one feature in one row.
    #[inline]
    pub fn get(&self, row: usize, feature: usize) -> f64 {
        self.values[feature * self.stride + row]
    }
}

/// A column in which prediction met a value that training never had. The rows were still scored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    /// The column's name.
    pub column: String,
    /// The first row with such a value.
    pub row: usize,
    /// The level that was new in that row, or `None` for a gap.
    pub level: Option<String>,
    /// Whether such values counted as missing, rather than as the typical value.
    pub as_missing: bool,
}

impl Notice {
    /// The notice for the raw `value` that `feature` met in `row`.
    pub(crate) fn new(schema: &Schema, feature: &Feature, value: Value<'_>, row: usize) -> Self {
        let level = match value {
            Value::Text(label) => Some(label.to_owned()),
            Value::Number(number) if !number.is_nan() => Some(number.to_string()),
            _ => None,
        };
        let as_missing = schema.stand_in(feature).is_nan();
        Self { column: feature.name().to_owned(), row, level, as_missing }
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "column {:?} has ", self.column)?;
        match &self.level {
            Some(level) => write!(f, "a level that training did not have ({level:?}")?,
            None => write!(f, "a gap, but had none in training (first")?,
        }
        let treated = if self.as_missing { "missing" } else { "the typical value" };
        write!(f, " in row {}); such values are treated as {treated}", self.row)
    }
}

/// A column of the frame, paired with the feature that it stands for.
struct Source<'a> {
    feature: &'a Feature,
    column: Column<'a>,
    /// For a column of categories, the feature's code for each of its labels.
    recode: Vec<f64>,
    first_surprise: AtomicUsize,
}

impl<'a> Source<'a> {
    fn new(feature: &'a Feature, column: Column<'a>) -> Self {
        let recode = match column.kind() {
            Kind::Category(labels) => labels.iter().map(|l| feature.code(Value::Text(l))).collect(),
            _ => Vec::new(),
        };
        Self { feature, column, recode, first_surprise: AtomicUsize::new(usize::MAX) }
    }

    fn raw(&self, row: usize) -> Value<'_> {
        match (self.column.get(row), self.column.kind()) {
            (code, Kind::Category(labels)) if code >= 0.0 => {
                labels.get(code as usize).map_or(Value::Number(UNKNOWN), |label| Value::Text(label))
            }
            (_, Kind::Category(_)) => Value::Missing,
            (number, _) => Value::Number(number),
        }
    }

    /// Codes the rows from `start` on, leaving gaps as NaN and unknown values as infinities.
    fn read(&self, start: usize, out: &mut [f64]) -> Result<()> {
        self.column.read(start, out);
        match (self.column.kind(), self.feature.kind()) {
            (_, Kind::Empty) => out.fill(f64::NAN),
            (Kind::Category(_), _) => out.iter_mut().for_each(|code| {
                let level = || self.recode.get(*code as usize).copied().unwrap_or(UNKNOWN);
                *code = if *code >= 0.0 { level() } else { f64::NAN };
            }),
            (Kind::Number, Kind::Category(_)) => {
                out.iter_mut()
                    .for_each(|number| *number = self.feature.code(Value::Number(*number)));
            }
            (given, trained) if given == trained || out.iter().all(|value| value.is_nan()) => {}
            (given, trained) => {
                return Err(Error::Data(format!(
                    "column {:?} holds {}, but held {} in training",
                    self.feature.name(),
                    describe(given),
                    describe(trained)
                )));
            }
        }
        Ok(())
    }
}

fn describe(kind: &Kind) -> &'static str {
    match kind {
        Kind::Number => "plain numbers",
        Kind::Date => "dates",
        Kind::Duration => "durations",
        Kind::Category(_) => "categories",
        Kind::Empty => "nothing",
    }
}

/// A frame whose columns are matched to a schema.
pub struct Coder<'a> {
    schema: &'a Schema,
    frame: &'a Frame<'a>,
    /// The place in the frame of each feature, unless they are its columns in order.
    positions: Option<Vec<usize>>,
    /// The frame's matrix, if its finite values are the coded ones.
    matrix: Option<&'a Matrix<'a>>,
    /// A matrix needs these only once it shows a gap, and on few wide rows they cost the most.
    sources: OnceLock<Vec<Source<'a>>>,
    rows: usize,
}

impl Schema {
    /// Matches the columns of `frame` by name, or by position if either side has no names.
    pub fn coder<'a>(&'a self, frame: &'a Frame<'a>) -> Result<Coder<'a>> {
        frame.check()?;
        let names =
            frame.names().filter(|names| !names.iter().eq(self.features.iter().map(Feature::name)));
        let positions = match names.map(|names| self.find(names)) {
            Some(Ok(positions)) => Some(positions),
            Some(Err(error)) if self.named => return Err(error),
            _ if frame.width() == self.width() => None,
            _ => return Err(self.wrong_width(frame.width())),
        };
        let plain = || self.features.iter().all(|feature| matches!(feature.kind(), Kind::Number));
        let matrix = frame.matrix().filter(|_| positions.is_none() && plain());
        let (sources, rows) = (OnceLock::new(), frame.rows());
        Ok(Coder { schema: self, frame, positions, matrix, sources, rows })
    }

    fn find(&self, names: &[String]) -> Result<Vec<usize>> {
        let mut places: HashMap<&str, Option<usize>> = HashMap::with_capacity(names.len());
        for (at, name) in names.iter().enumerate() {
            places.entry(name).and_modify(|place| *place = None).or_insert(Some(at));
        }
        let find = |feature: &Feature| {
            let name = feature.name();
            // A frame made from an array numbers its columns, and may have been reordered since.
            let number = name.strip_prefix('x').filter(|_| !self.named);
            match places.get(name).or_else(|| places.get(number?)) {
                Some(Some(at)) => Ok(*at),
                Some(None) => Err(Error::Data(format!("X has two columns named {name:?}"))),
                None => Err(Error::Data(format!(
                    "X lacks the column {name:?}, which the model was fitted to"
                ))),
            }
        };
        self.features.iter().map(find).collect()
    }
}

impl<'a> Coder<'a> {
    /// The rough time to read and check one value.
    pub const NANOSECONDS_PER_VALUE: f64 = 0.3;

    fn column(&self, feature: usize) -> Column<'a> {
        self.frame.column(self.positions.as_ref().map_or(feature, |places| places[feature]))
    }

    fn sources(&self) -> &[Source<'a>] {
        let source = |(at, feature)| Source::new(feature, self.column(at));
        self.sources.get_or_init(|| self.schema.features.iter().enumerate().map(source).collect())
    }

    /// The matched columns, under the names and in the order of the schema.
    pub(crate) fn frame(&self) -> Frame<'a> {
        let columns = Frame::from_columns((0..self.schema.width()).map(|at| self.column(at)));
        columns.named(self.schema.features.iter().map(Feature::name))
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Codes `rows` rows from `start` on into `values`, and marks in `empty` those without any value.
    /// Returns whether there is such a row.
    fn code(
        &self,
        start: usize,
        rows: usize,
        values: &mut [f64],
        empty: &mut [bool],
    ) -> Result<bool> {
        if let Some(matrix) = self.matrix {
            matrix.read(start, rows, values);
            if simd::all_finite(&values[..rows * self.schema.width()]) {
                return Ok(false);
            }
        }
        let mut maybe_empty = !self.schema.has_empty_rows;
        empty.fill(true);
        for (source, out) in self.sources().iter().zip(values.chunks_exact_mut(rows)) {
            if self.matrix.is_none() {
                source.read(start, out)?;
            }
            if simd::all_finite(out) {
                maybe_empty = false;
                continue;
            }
            for (at, (coded, empty)) in out.iter_mut().zip(&mut *empty).enumerate() {
                *empty &= coded.is_nan();
                if !(coded.is_finite() || coded.is_nan() && source.feature.has_gaps()) {
                    let row = start + at;
                    *coded =
                        self.schema.settle(source.feature, source.raw(row), *coded, Some(row))?;
                    if row < source.first_surprise.load(Relaxed) {
                        source.first_surprise.fetch_min(row, Relaxed);
                    }
                }
            }
        }
        Ok(maybe_empty && empty.contains(&true))
    }

    /// Calls `score(start, block, out)` on blocks of at most [`Block::MAX_ROWS`] rows, in parallel.
    ///
    /// `out` has `blank.len()` values a row, and a row that cannot be scored gets `blank`. `cost` is
    /// the rough time of one row in nanoseconds.
    pub fn map(
        &self,
        exec: &Exec,
        cost: f64,
        blank: &[f64],
        out: &mut [f64],
        score: &(dyn Fn(usize, Block<'_>, &mut [f64]) + Sync),
    ) -> Result<Vec<Notice>> {
        let (features, width) = (self.schema.width(), blank.len());
        if Some(out.len()) != self.rows.checked_mul(width) {
            return Err(Error::Data(format!(
                "the output has room for {} values, but {} rows give {width} each",
                out.len(),
                self.rows
            )));
        }
        // Where turning wide rows into columns is most of the work, it is fastest a few at a time.
        let turning = cost < features as f64 && self.matrix.is_some_and(Matrix::is_by_rows);
        let least = if turning { 8 } else { 32 };
        let cost = cost + Self::NANOSECONDS_PER_VALUE * features as f64;
        let affordable = (TASK_NANOSECONDS / cost) as usize;
        let fitting = (BLOCK_VALUES / features).clamp(least, Block::MAX_ROWS) / 8 * 8;
        // Slow rows still come several to a block, unless that would hold up a cancellation.
        let block =
            fitting.min(affordable.max(16)).min(1 + (5e7 / cost) as usize).min(self.rows.max(1));
        let task = block * (affordable / block).max(1);
        exec.sized(cost * self.rows as f64).each_with(
            out.chunks_mut((task * width).max(1)).enumerate(),
            || vec![0.0; block * features],
            |values, (index, out)| {
                for (at, out) in out.chunks_mut(block * width).enumerate() {
                    let (start, rows) = (index * task + at * block, out.len() / width);
                    let empty = &mut [false; Block::MAX_ROWS][..rows];
                    let any_empty = self.code(start, rows, values, empty)?;
                    score(start, Block::new(values, rows, rows), out);
                    if any_empty {
                        let blanks = out.chunks_mut(width).zip(empty).filter(|(_, empty)| **empty);
                        blanks.for_each(|(row, _)| row.copy_from_slice(blank));
                    }
                }
                Ok(())
            },
        )?;
        Ok(self.notices())
    }

    /// Every coded row at once, row-major. A row that cannot be scored is all NaN.
    pub fn to_rows(&self, exec: &Exec) -> Result<(Vec<f64>, Vec<Notice>)> {
        let width = self.schema.width();
        let mut rows = memory::matrix(self.rows, width, "the coded rows")?;
        let notices =
            self.map(exec, 0.0, &vec![f64::NAN; width], &mut rows, &|_, block, out| {
                for (at, row) in out.chunks_mut(width).enumerate() {
                    row.iter_mut()
                        .enumerate()
                        .for_each(|(feature, to)| *to = block.get(at, feature));
                }
            })?;
        Ok((rows, notices))
    }

    fn notices(&self) -> Vec<Notice> {
        let notice = |source: &Source<'_>| {
            let row = Some(source.first_surprise.load(Relaxed)).filter(|&row| row < self.rows)?;
            Some(Notice::new(self.schema, source.feature, source.raw(row), row))
        };
        self.sources.get().into_iter().flatten().filter_map(notice).collect()
    }
}
