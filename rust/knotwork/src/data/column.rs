//! One borrowed column of any numeric type and stride, read as `f64`.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::num::simd;
use crate::{Error, Result};

const LINE_BYTES: usize = 64;
/// How far ahead of a read memory is asked for.
const PREFETCH_BYTES: usize = 4096;

/// What a column's values mean.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Plain numbers.
    Number,
    /// Seconds since 1970-01-01 00:00 UTC.
    Date,
    /// Seconds.
    Duration,
    /// Positions in a list of labels.
    Category(Arc<[String]>),
    /// No values at all: a training column of gaps, which the model ignores.
    Empty,
}

#[derive(Clone, Debug)]
pub struct Strided<'a, T> {
    data: &'a [T],
    stride: usize,
}

impl<T: Number> Strided<'_, T> {
    fn read(&self, start: usize, out: &mut [f64]) {
        let data = &self.data[start * self.stride..];
        if self.stride == 1 {
            // Short reads of many columns in turn are too many streams for the processor to follow.
            if size_of::<T>() * out.len() <= PREFETCH_BYTES {
                let next = (out.len()..2 * out.len()).step_by(LINE_BYTES / size_of::<T>());
                next.for_each(|at| simd::prefetch(data, at));
            }
            let data = &data[..out.len()];
            out.iter_mut().zip(data).for_each(|(to, from)| *to = from.widen());
        } else {
            out.iter_mut().enumerate().for_each(|(i, to)| *to = data[i * self.stride].widen());
        }
    }

    /// Reads this column and those after it, which lie `step` apart, into `rows` values each.
    fn read_columns(&self, start: usize, rows: usize, step: usize, out: &mut [f64]) {
        const TILE: usize = 8;
        let width = out.len() / rows;
        if step != 1 {
            let columns = out.chunks_exact_mut(rows).enumerate();
            return columns.for_each(|(j, out)| self.skip(j * step).read(start, out));
        }
        let row = |i: usize| &self.data[(start + i) * self.stride..][..width];
        if rows == 1 {
            return out.iter_mut().zip(row(0)).for_each(|(to, from)| *to = from.widen());
        }
        // Several rows at once fill a cache line of each column, however long the rows are.
        let tiled = rows - rows % TILE;
        for first in (0..tiled).step_by(TILE) {
            let tile: [&[T]; TILE] = std::array::from_fn(|k| row(first + k));
            // The processor does not foresee this order of reads, which triples their time.
            let ahead = (start + first + TILE) * self.stride + PREFETCH_BYTES / size_of::<T>();
            for j in 0..width {
                simd::prefetch(self.data, ahead + TILE * j);
                let out = &mut out[j * rows + first..][..TILE];
                (0..TILE).for_each(|k| out[k] = tile[k][j].widen());
            }
        }
        for i in tiled..rows {
            out.chunks_exact_mut(rows).zip(row(i)).for_each(|(out, from)| out[i] = from.widen());
        }
    }

    fn skip(&self, count: usize) -> Self {
        Self { data: self.data.get(count..).unwrap_or_default(), stride: self.stride }
    }

    fn gather(&self, rows: &[usize], out: &mut [f64]) {
        out.iter_mut().zip(rows).for_each(|(to, row)| *to = self.data[row * self.stride].widen());
    }
}

/// A primitive type that a [`Column`] can borrow.
pub trait Number: Copy + Send + Sync + 'static {
    #[doc(hidden)]
    fn widen(self) -> f64;
    #[doc(hidden)]
    fn wrap(values: Strided<'_, Self>) -> Values<'_>;
}

macro_rules! values {
    ($($variant:ident $type:ty),*) => {
        #[derive(Clone, Debug)]
        pub enum Values<'a> {
            $($variant(Strided<'a, $type>),)*
            Owned(Arc<[f64]>),
        }

        $(impl Number for $type {
            #[inline(always)]
            fn widen(self) -> f64 {
                self as f64
            }

            fn wrap(values: Strided<'_, Self>) -> Values<'_> {
                Values::$variant(values)
            }
        })*

        impl<'a> Values<'a> {
            pub(super) fn borrow<T: Number>(data: &'a [T], stride: usize) -> Self {
                T::wrap(Strided { data, stride })
            }

            pub(super) fn skip(&self, count: usize) -> Self {
                match self {
                    $(Self::$variant(values) => Self::$variant(values.skip(count)),)*
                    Self::Owned(_) => unreachable!("a matrix is borrowed"),
                }
            }

            pub(super) fn read_columns(&self, start: usize, rows: usize, step: usize, out: &mut [f64]) {
                match self {
                    $(Self::$variant(values) => values.read_columns(start, rows, step, out),)*
                    Self::Owned(_) => unreachable!("a matrix is borrowed"),
                }
            }

            fn read(&self, start: usize, out: &mut [f64]) {
                match self {
                    $(Self::$variant(values) => values.read(start, out),)*
                    Self::Owned(data) => Strided { data, stride: 1 }.read(start, out),
                }
            }

            fn gather(&self, rows: &[usize], out: &mut [f64]) {
                match self {
                    $(Self::$variant(values) => values.gather(rows, out),)*
                    Self::Owned(data) => Strided { data, stride: 1 }.gather(rows, out),
                }
            }
        }
    };
}

values!(F64 f64, F32 f32, I64 i64, I32 i32, I16 i16, I8 i8, U64 u64, U32 u32, U16 u16, U8 u8);

/// A column of a [`Frame`](crate::Frame). NaN is a gap, and so is a negative category code.
///
/// ```
/// use knotwork::{Column, Kind};
///
/// let depth = Column::numbers(&[0.1, f64::NAN, 0.4]);
/// let sampled = Column::numbers(&[1_700_000_000_i64, 1_700_086_400, 1_700_172_800]).of(Kind::Date);
/// let soil = Column::text([Some("loam"), None, Some("clay")]);
/// assert_eq!((depth.len(), sampled.len(), soil.len()), (3, 3, 3));
/// ```
#[derive(Clone, Debug)]
pub struct Column<'a> {
    values: Values<'a>,
    len: usize,
    kind: Kind,
}

impl<'a> Column<'a> {
    pub(super) fn new(values: Values<'a>, len: usize) -> Self {
        Self { values, len, kind: Kind::Number }
    }

    /// Borrows a slice of numbers.
    pub fn numbers<T: Number>(data: &'a [T]) -> Self {
        Self::new(Values::borrow(data, 1), data.len())
    }

    /// Borrows `len` numbers that lie `stride` places apart.
    pub fn strided<T: Number>(data: &'a [T], len: usize, stride: usize) -> Result<Self> {
        if len > 0 && (len - 1).saturating_mul(stride) >= data.len() {
            return Err(Error::Data(format!(
                "{len} values at stride {stride} do not fit in a slice of {}",
                data.len()
            )));
        }
        Ok(Self::new(Values::borrow(data, stride), len))
    }

    /// A column of categories from their labels, as `&str` or, with gaps, `Option<&str>`.
    pub fn text<'s>(labels: impl IntoIterator<Item = impl Into<Option<&'s str>>>) -> Self {
        let labels: Vec<Option<&str>> = labels.into_iter().map(Into::into).collect();
        let levels: BTreeSet<&str> = labels.iter().flatten().copied().collect();
        let code: HashMap<&str, usize> = levels.iter().copied().zip(0..).collect();
        let codes = labels.iter().map(|label| label.map_or(f64::NAN, |l| code[l] as f64));
        Self {
            values: Values::Owned(codes.collect()),
            len: labels.len(),
            kind: Kind::Category(levels.into_iter().map(str::to_owned).collect()),
        }
    }

    /// The same values as dates, durations or category codes.
    pub fn of(self, kind: Kind) -> Self {
        Self { kind, ..self }
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// What the values mean.
    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    /// Copies the rows from `start` on into `out`.
    pub(crate) fn read(&self, start: usize, out: &mut [f64]) {
        if !out.is_empty() {
            self.values.read(start, out);
        }
    }

    /// Copies the given rows into `out`.
    pub(crate) fn gather(&self, rows: &[usize], out: &mut [f64]) {
        self.values.gather(rows, out);
    }

    /// The value in one row.
    pub(crate) fn get(&self, row: usize) -> f64 {
        let mut value = [0.0];
        self.read(row, &mut value);
        value[0]
    }

    /// Every value, as `f64`.
    pub fn to_vec(&self) -> Vec<f64> {
        let mut values = vec![0.0; self.len];
        self.read(0, &mut values);
        values
    }
}

impl<'a, T: Number> From<&'a [T]> for Column<'a> {
    fn from(data: &'a [T]) -> Self {
        Self::numbers(data)
    }
}

impl<'a, T: Number> From<&'a Vec<T>> for Column<'a> {
    fn from(data: &'a Vec<T>) -> Self {
        Self::numbers(data)
    }
}

impl<'a, T: Number, const N: usize> From<&'a [T; N]> for Column<'a> {
    fn from(data: &'a [T; N]) -> Self {
        Self::numbers(data)
    }
}
