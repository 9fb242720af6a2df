//! What differs between the engines: literals, quotes, and how a column of each type is read.

use std::str::FromStr;

use super::is_integer;
use super::tree::Function;
use crate::{Error, Feature, Kind, Result};

/// PostgreSQL cuts names to this many bytes.
const POSTGRES_NAME_BYTES: usize = 63;
/// SQLite misreads the last bit of some literals below this size, so they are written as products.
const SQLITE_TINY: f64 = 1e-200;
/// 2^512, which scales a tiny number without rounding.
const SQLITE_SCALE: f64 = f64::from_bits((1023 + 512) << 52);

/// A database engine's flavour of SQL.
///
/// ```
/// use knotwork::expr::Dialect;
///
/// assert_eq!("postgresql".parse::<Dialect>()?, Dialect::Postgres);
/// # Ok::<(), knotwork::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dialect {
    /// DuckDB.
    #[default]
    DuckDb,
    /// SQLite. A link other than the identity needs its math functions.
    Sqlite,
    /// PostgreSQL, from version 14.
    Postgres,
}

impl FromStr for Dialect {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "duckdb" => Ok(Self::DuckDb),
            "sqlite" => Ok(Self::Sqlite),
            "postgresql" | "postgres" => Ok(Self::Postgres),
            _ => Err(Error::Parameter {
                name: "dialect",
                accepted: r#""duckdb", "sqlite" or "postgresql""#.into(),
                found: format!("{name:?}"),
            }),
        }
    }
}

impl Dialect {
    /// A literal that the engine reads as exactly this double. NaN is NULL.
    pub(super) fn number(self, number: f64) -> String {
        let short = format!("{number:?}");
        match self {
            _ if number.is_nan() => self.double("NULL"),
            Self::Sqlite if number.is_infinite() => short.replace("inf", "9e999"),
            _ if number.is_infinite() => self.double(&format!("'{short}'")),
            // Without an exponent DuckDB reads a decimal, and rounds twice.
            Self::DuckDb if !short.contains('e') => short + "e0",
            Self::DuckDb => short,
            Self::Postgres => short + "::float8",
            Self::Sqlite if number != 0.0 && number.abs() < SQLITE_TINY => {
                let [scaled, scale] = [number * SQLITE_SCALE, SQLITE_SCALE].map(|n| self.number(n));
                format!("({scaled} / {scale})")
            }
            // SQLite rounds twice, which misreads one shortest form in some thousands. A form that
            // is exact, or has 17 digits, lies too far from a tie for that.
            Self::Sqlite if (number * 1024.0).fract() == 0.0 && number.abs() < 1e5 => short,
            Self::Sqlite => format!("{number:.16e}"),
        }
    }

    fn double(self, value: &str) -> String {
        let name = match self {
            Self::DuckDb => "DOUBLE",
            Self::Sqlite => "REAL",
            Self::Postgres => "float8",
        };
        format!("CAST({value} AS {name})")
    }

    /// Whether the engine's text can hold `text`.
    pub(super) fn holds(self, text: &str) -> bool {
        self != Self::Postgres || !text.contains('\0')
    }

    pub(super) fn text(self, text: &str) -> String {
        let quoted = format!("'{}'", text.replace('\'', "''"));
        match self {
            // A setting decides what a backslash means in a plain literal, but not in this form.
            Self::Postgres if text.contains('\\') => format!("E{}", quoted.replace('\\', "\\\\")),
            Self::Sqlite => quoted.replace('\0', "' || char(0) || '"),
            _ => quoted.replace('\0', "' || chr(0) || '"),
        }
    }

    /// The quoted name of a column or table.
    pub(super) fn name(self, name: &str) -> Result<String> {
        match self {
            _ if name.contains('\0') || name.is_empty() && self != Self::Sqlite => {
                Err(Error::Unsupported(format!(
                    "this engine has no name {name:?}; give the one that the database uses"
                )))
            }
            // In double quotes, SQLite would read the name of an absent column as text.
            Self::Sqlite => Ok(format!("`{}`", name.replace('`', "``"))),
            _ => Ok(format!("\"{}\"", name.replace('"', "\"\""))),
        }
    }

    /// The part of a name by which the engine tells it from others.
    pub(super) fn identity(self, name: &str) -> String {
        let kept = |(at, letter): &(usize, char)| at + letter.len_utf8() <= POSTGRES_NAME_BYTES;
        match self {
            Self::Postgres => name.char_indices().take_while(kept).map(|(_, c)| c).collect(),
            _ => name.to_ascii_lowercase(),
        }
    }

    pub(super) fn function(self, function: Function) -> &'static str {
        match (function, self) {
            (Function::Exp, _) => "EXP",
            (Function::Max, Self::Sqlite) => "MAX",
            (Function::Min, Self::Sqlite) => "MIN",
            (Function::Max, _) => "GREATEST",
            (Function::Min, _) => "LEAST",
        }
    }

    /// The column `c` as a double. A time is its whole seconds plus the fraction, as in `predict`:
    /// one division would round differently, and put a row on the wrong side of a threshold.
    pub(super) fn read(self, c: &str, kind: &Kind) -> String {
        match (self, kind) {
            (Self::DuckDb, Kind::Date) => {
                format!("(floor(epoch({c})) + nanosecond({c}) % 1000000000 / 1e9)")
            }
            (Self::DuckDb, Kind::Duration) => {
                format!("(floor(epoch({c})) + (epoch_us({c}) % 1000000 + 1000000) % 1000000 / 1e6)")
            }
            (Self::Postgres, Kind::Date | Kind::Duration) => {
                let all = format!("EXTRACT(EPOCH FROM {c})");
                format!("(floor({all})::float8 + ({all} - floor({all}))::float8)")
            }
            // SQLite's dates round to milliseconds, so the fraction is read apart.
            (Self::Sqlite, Kind::Date) => format!(
                "CASE typeof({c}) WHEN 'text' THEN CAST('0' || substr({c}, 20) AS REAL) + \
                 strftime('%s', substr({c}, 1, 19) || ltrim(substr({c}, 20), '.0123456789')) \
                 ELSE CAST({c} AS REAL) END"
            ),
            // A gap in an imported CSV file is empty text, which would be cast to 0.
            (Self::Sqlite, _) => self.double(&format!("NULLIF({c}, '')")),
            _ => self.double(c),
        }
    }

    /// The column `c` in a form that is NULL for every gap. Outside SQLite a float can be NaN.
    pub(super) fn nullable(self, c: &str, feature: &Feature) -> String {
        let nan = if self == Self::DuckDb { "nan" } else { "NaN" };
        match feature.kind() {
            Kind::Number if self != Self::Sqlite => format!("NULLIF({}, 'NaN')", self.double(c)),
            Kind::Category(levels) => {
                let numbers = feature.numbered().len() == levels.len() && self != Self::Sqlite;
                if numbers { format!("NULLIF(CAST({c} AS TEXT), '{nan}')") } else { c.to_owned() }
            }
            kind => self.read(c, kind),
        }
    }

    /// Whether the column `c` holds one of `levels`, each a label and the number that names it.
    /// As in `predict`, text matches by its letters, and a number or boolean by its value.
    pub(super) fn among(self, c: &str, levels: &[(&str, Option<f64>)]) -> String {
        let labels = || levels.iter().map(|level| level.0).filter(|label| self.holds(label));
        let texts: Vec<String> = labels().map(|label| self.text(label)).collect();
        // A double would lose the last digits of a long identifier.
        let numbers = |write: &dyn Fn(f64) -> String| -> Vec<String> {
            let number = |&(label, number): &(&str, Option<f64>)| match is_integer(label) {
                true => Some(label.to_owned()),
                false => number.map(write),
            };
            levels.iter().filter_map(number).collect()
        };
        let as_text = format!("CAST({c} AS TEXT) IN ({})", texts.join(", "));
        let doubles = || levels.iter().filter_map(|level| level.1);
        match self {
            // The plus sign stops SQLite converting the list to the column's type.
            Self::Sqlite => {
                let all = [texts, numbers(&|number| self.number(number))].concat();
                format!("+{c} COLLATE BINARY IN ({})", all.join(", "))
            }
            _ if texts.is_empty() => "FALSE".to_owned(),
            _ if doubles().next().is_none() => as_text,
            Self::DuckDb => format!(
                "({as_text} OR left(typeof({c}), 4) NOT IN ('VARC', 'ENUM') \
                 AND TRY_CAST({c} AS DOUBLE) IN ({}))",
                doubles().map(|number| self.number(number)).collect::<Vec<_>>().join(", ")
            ),
            // JSON is the one type to which every column converts, and which keeps them apart.
            Self::Postgres => {
                let flags = doubles().filter(|number| [0.0, 1.0].contains(number));
                // A `real` turns into the fewest digits that name it among singles.
                let singles = doubles().filter(|&n| f64::from(n as f32) == n && n.fract() != 0.0);
                let all = (labels().map(|label| serde_json::Value::from(label).to_string()))
                    .chain(numbers(&|number| format!("{number:?}")))
                    .chain(singles.map(|number| format!("{:?}", number as f32)))
                    .chain(flags.map(|number| (number == 1.0).to_string()));
                let all: Vec<String> = all.map(|json| self.text(&json)).collect();
                format!("to_jsonb({c}) IN ({})", all.join(", "))
            }
        }
    }
}
