//! A table with typed columns, and its aligned text.

use std::fmt;

use super::text;

/// The values of one column of a [`Table`].
#[derive(Clone, Debug, PartialEq)]
pub enum Cells {
    /// Numbers, exact; NaN where there is none.
    Numbers(Vec<f64>),
    /// Whole numbers.
    Integers(Vec<i64>),
    /// Yes or no.
    Flags(Vec<bool>),
    /// Text.
    Text(Vec<String>),
    /// A list of labels in each row, such as a set of levels.
    Lists(Vec<Vec<String>>),
}

impl Cells {
    /// Each cell as it is printed.
    pub fn printed(&self) -> Vec<String> {
        let number =
            |&value: &f64| if value.is_nan() { String::new() } else { text::number(value) };
        match self {
            Self::Numbers(values) => values.iter().map(number).collect(),
            Self::Integers(values) => values.iter().map(i64::to_string).collect(),
            Self::Flags(values) => {
                values.iter().map(|&flag| if flag { "yes" } else { "no" }.into()).collect()
            }
            Self::Text(values) => values.iter().map(|value| text::plain(value)).collect(),
            Self::Lists(lists) => lists
                .iter()
                .map(|list| if list.is_empty() { String::new() } else { text::set(list) })
                .collect(),
        }
    }
}

macro_rules! cells_from {
    ($($type:ty => $variant:ident $convert:expr),*) => {
        $(impl FromIterator<$type> for Cells {
            fn from_iter<I: IntoIterator<Item = $type>>(values: I) -> Self {
                Self::$variant(values.into_iter().map($convert).collect())
            }
        }

        impl From<Vec<$type>> for Cells {
            fn from(values: Vec<$type>) -> Self {
                values.into_iter().collect()
            }
        })*
    };
}

cells_from!(
    f64 => Numbers Into::into, i64 => Integers Into::into, usize => Integers |count| count as i64,
    bool => Flags Into::into, String => Text Into::into, Vec<String> => Lists Into::into
);

/// Named columns of equal length. `Display` prints them aligned.
///
/// ```
/// use knotwork::report::Table;
///
/// let table = Table::default().with("knot", [0.5, 12.25]).with("kept", [true, false]);
/// assert_eq!(table.to_string(), " knot  kept\n  0.5   yes\n12.25    no");
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    /// The columns, in order.
    pub columns: Vec<(String, Cells)>,
}

impl Table {
    /// Adds a column.
    pub fn with<T>(mut self, name: impl Into<String>, values: impl IntoIterator<Item = T>) -> Self
    where
        Cells: FromIterator<T>,
    {
        self.columns.push((name.into(), values.into_iter().collect()));
        self
    }

    /// The column called `name`.
    pub fn column(&self, name: &str) -> Option<&Cells> {
        self.columns.iter().find(|(own, _)| own == name).map(|(_, cells)| cells)
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines: Vec<String> = Vec::new();
        for (name, cells) in &self.columns {
            let printed: Vec<String> =
                std::iter::once(text::plain(name)).chain(cells.printed()).collect();
            let width = printed.iter().map(|cell| cell.chars().count()).max().unwrap_or(0);
            lines.resize(printed.len().max(lines.len()), String::new());
            for (line, cell) in lines.iter_mut().zip(printed) {
                let padding = " ".repeat(width - cell.chars().count());
                match cells {
                    Cells::Text(_) | Cells::Lists(_) => line.extend([&cell, &padding, "  "]),
                    _ => line.extend([&padding, &cell, "  "]),
                }
            }
        }
        let lines: Vec<&str> = lines.iter().map(|line| line.trim_end()).collect();
        f.write_str(&lines.join("\n"))
    }
}
