//! How a caller names columns and their groups.

use std::fmt;

use serde::Deserialize;

use super::source::Source;
use crate::error::require;
use crate::{Result, Schema};

/// A whole number or a name: the label of a group, or a column by position or name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(untagged, expecting = "an integer or a name")]
pub enum Label {
    /// A number.
    Number(i64),
    /// A name.
    Name(String),
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Name(name) => name.fmt(f),
        }
    }
}

impl Label {
    /// The position of the column that this names; `parameter` is where it came from.
    pub(super) fn column(&self, schema: &Schema, parameter: &'static str) -> Result<usize> {
        let found = match self {
            Self::Number(number) => usize::try_from(*number).ok().filter(|&at| at < schema.width()),
            Self::Name(name) => schema.position(name),
        };
        let accepted = "made of the names or positions of columns of X";
        require(found.is_some(), parameter, accepted, format_args!("partly {self}"))?;
        Ok(found.unwrap_or_default())
    }
}

/// Which columns form a group. The levels of a category always stay together.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(untagged, expecting = "None, a size, a label for each column, or lists of columns")]
pub enum Groups {
    /// Each column is a group.
    #[default]
    Columns,
    /// Runs of this many columns; the last may be shorter.
    Size(usize),
    /// A label for each column. Groups are in the sorted order of their labels.
    Labels(Vec<Label>),
    /// The columns of each group. Each column left out follows as a group of its own.
    Members(Vec<Vec<Label>>),
}

impl Groups {
    /// The name of each group, and the group of each term.
    pub(super) fn resolve(&self, source: &Source) -> Result<(Vec<String>, Vec<usize>)> {
        let features = source.schema.features();
        let numbers = |count: usize| (0..count).map(|group| group.to_string()).collect::<Vec<_>>();
        let (mut names, by_column): (Vec<String>, Vec<Option<usize>>) = match self {
            Self::Columns => (Vec::new(), vec![None; features.len()]),
            Self::Size(size) => {
                require(*size >= 1, "groups", "a size of at least 1", size)?;
                (
                    numbers(features.len().div_ceil(*size)),
                    (0..features.len()).map(|at| Some(at / size)).collect(),
                )
            }
            Self::Labels(labels) => {
                let mut sorted: Vec<&Label> = labels.iter().collect();
                sorted.sort();
                sorted.dedup();
                let places: Vec<usize> = labels
                    .iter()
                    .map(|label| sorted.partition_point(|known| *known < label))
                    .collect();
                return Ok((
                    sorted.iter().map(ToString::to_string).collect(),
                    source.by_term("groups", &places)?,
                ));
            }
            Self::Members(groups) => {
                let mut by_column = vec![None; features.len()];
                for (group, members) in groups.iter().enumerate() {
                    require(
                        !members.is_empty(),
                        "groups",
                        "free of empty groups",
                        format_args!("empty at {group}"),
                    )?;
                    for member in members {
                        let first = by_column[member.column(&source.schema, "groups")?]
                            .replace(group)
                            .is_none();
                        require(
                            first,
                            "groups",
                            "disjoint",
                            format_args!("overlapping in column {member}"),
                        )?;
                    }
                }
                (numbers(groups.len()), by_column)
            }
        };
        let mut alone = |name: &str| {
            names.push(name.to_owned());
            names.len() - 1
        };
        let by_column: Vec<usize> = by_column
            .iter()
            .zip(features)
            .map(|(group, feature)| group.unwrap_or_else(|| alone(feature.name())))
            .collect();
        Ok((names, source.by_term("groups", &by_column)?))
    }
}
