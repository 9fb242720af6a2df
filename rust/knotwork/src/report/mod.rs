//! What a model says about itself: typed tables, a printable summary, and named attributes.

mod html;
mod table;
pub mod text;

use std::fmt;

pub use table::{Cells, Table};

/// A part of a [`Report`].
#[derive(Clone, Debug, PartialEq)]
pub enum Section {
    /// Lines of text.
    Text(String),
    /// A table.
    Table(Table),
    /// Records too wide for a printed table: as paragraphs, and as a table for notebooks.
    Records(String, Table),
}

/// A model's summary, in the user's own names and units. `Display` prints it.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    /// One line that says what the model is.
    pub title: String,
    /// The parts, in order.
    pub sections: Vec<Section>,
}

impl Report {
    /// A report with a title alone.
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), sections: Vec::new() }
    }

    /// Adds lines of text.
    pub fn text(mut self, text: impl Into<String>) -> Self {
        self.sections.push(Section::Text(text.into()));
        self
    }

    /// Adds records, which print as `paragraphs` and show in a notebook as `table`.
    pub fn records(mut self, paragraphs: &[String], table: Table) -> Self {
        self.sections.push(Section::Records(paragraphs.join("\n\n"), table));
        self
    }

    /// Adds a table.
    pub fn table(mut self, table: Table) -> Self {
        self.sections.push(Section::Table(table));
        self
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.title)?;
        self.sections.iter().try_for_each(|section| match section {
            Section::Text(text) | Section::Records(text, _) => write!(f, "\n\n{}", text.trim_end()),
            Section::Table(table) => write!(f, "\n\n{table}"),
        })
    }
}

/// A fitted quantity that is looked up by name. Python's `coef_` is the attribute `"coef"`.
#[derive(Clone, Debug, PartialEq)]
pub enum Attribute {
    /// An attribute that this fit has no value for: Python's `None`.
    Nothing,
    /// A number.
    Number(f64),
    /// A count.
    Integer(usize),
    /// Yes or no.
    Flag(bool),
    /// Text.
    Text(String),
    /// A vector.
    Vector(Cells),
    /// An array with the given shape, row-major.
    Array(Vec<usize>, Vec<f64>),
    /// A table.
    Table(Table),
}

macro_rules! attribute_from {
    ($($type:ty => $variant:ident),*) => {
        $(impl From<$type> for Attribute {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        })*
    };
}

attribute_from!(
    f64 => Number, usize => Integer, bool => Flag, String => Text, &str => Text, Table => Table,
    Vec<f64> => Vector, Vec<usize> => Vector, Vec<i64> => Vector, Vec<bool> => Vector, Vec<String> => Vector
);

impl<T: Into<Attribute>> From<Option<T>> for Attribute {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Nothing, Into::into)
    }
}
