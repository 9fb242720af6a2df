//! Conditions and linear models in the user's own names, as text and as tables.

use super::{Condition, Linear, Test, Tree};
use crate::report::{Table, text};
use crate::{Feature, Kind, Schema};

/// Up to this many levels are listed as such, even where those left out are fewer.
const LEVELS_LISTED: usize = 30;
const DIGITS: usize = 6;
/// This many digits tell any two numbers apart.
const EXACT_DIGITS: usize = 17;

/// A condition's operator, threshold and levels.
fn parts(condition: &Condition, feature: &Feature) -> (&'static str, f64, Vec<String>) {
    let levels = feature.levels().unwrap_or_default();
    let labels = |codes: &[u32]| codes.iter().map(|&code| levels[code as usize].clone()).collect();
    match &condition.test {
        Test::AtMost(threshold) => ("<=", *threshold, Vec::new()),
        Test::Above(threshold) => (">", *threshold, Vec::new()),
        Test::In(codes) => ("in", f64::NAN, labels(codes)),
        Test::NotIn(codes) if levels.len() - codes.len() > codes.len().max(LEVELS_LISTED) => {
            ("not in", f64::NAN, labels(codes))
        }
        Test::NotIn(_) => {
            let passing = (0..levels.len() as u32).filter(|&code| condition.holds(code.into()));
            ("in", f64::NAN, labels(&passing.collect::<Vec<_>>()))
        }
        Test::Always => ("is present", f64::NAN, Vec::new()),
        Test::Never => ("is missing", f64::NAN, Vec::new()),
    }
}

/// Such as `depth <= 30 or missing`. The threshold is exact.
pub(super) fn condition(condition: &Condition, schema: &Schema) -> String {
    let feature = &schema.features()[condition.column];
    let (name, (operator, threshold, labels)) =
        (text::plain(feature.name()), parts(condition, feature));
    let operand = match (&condition.test, feature.kind()) {
        (Test::Always | Test::Never, _) => return format!("{name} {operator}"),
        (Test::In(_) | Test::NotIn(_), _) => text::set(labels),
        (_, Kind::Date) => text::value_of(feature, threshold, &[]),
        (_, Kind::Duration) => format!("{} s", text::rounded(threshold, EXACT_DIGITS)),
        _ => text::rounded(threshold, EXACT_DIGITS),
    };
    let gaps = if condition.missing && feature.has_gaps() { " or missing" } else { "" };
    format!("{name} {operator} {operand}{gaps}")
}

/// The conditions of a rule, joined by `and`.
pub(super) fn all_of(conditions: &[Condition], schema: &Schema) -> String {
    let texts = conditions.iter().map(|part| {
        let either = part.missing
            && part.test != Test::Never
            && schema.features()[part.column].has_gaps()
            && conditions.len() > 1;
        if either { format!("({})", condition(part, schema)) } else { condition(part, schema) }
    });
    if conditions.is_empty() { "always".into() } else { texts.collect::<Vec<_>>().join(" and ") }
}

/// Such as `1.5 - 2 * depth`. Columns far from zero get the digits that their cancellation costs.
pub(super) fn formula(model: &Linear, schema: &Schema) -> String {
    let lost = model.terms.iter().map(|term| {
        let [low, high] = schema.features()[term.column].range();
        ((low.abs() / (high - low)).log10() as usize).min(EXACT_DIGITS)
    });
    let digits = DIGITS + lost.max().unwrap_or(0);
    let mut formula = text::rounded(model.intercept, digits);
    for term in &model.terms {
        let sign = if term.slope < 0.0 { '-' } else { '+' };
        let name = text::plain(schema.features()[term.column].name());
        formula += &format!(" {sign} {} * {name}", text::rounded(term.slope.abs(), digits));
    }
    formula
}

/// What a gap counts as in `models`, if any of their columns had gaps.
pub(super) fn fills<'a>(
    models: impl Iterator<Item = &'a Linear>,
    schema: &Schema,
) -> Option<String> {
    let mut used = vec![false; schema.width()];
    models.flat_map(|model| &model.terms).for_each(|term| used[term.column] = true);
    let filled = schema.features().iter().zip(used).filter(|(f, used)| *used && f.has_gaps());
    let fills: Vec<String> = filled
        .map(|(f, _)| {
            format!("{} = {}", text::plain(f.name()), text::value_of(f, f.typical(), &[]))
        })
        .collect();
    (!fills.is_empty()).then(|| format!("In a formula, a gap counts as {}.", fills.join(", ")))
}

/// Adds columns that describe one condition in each row, or none.
pub(super) fn with_conditions(table: Table, rows: &[Option<&Condition>], schema: &Schema) -> Table {
    let feature = |row: &Option<&Condition>| row.map(|row| &schema.features()[row.column]);
    let parts: Vec<_> = (rows.iter())
        .map(|row| row.zip(feature(row)).map_or(("", f64::NAN, Vec::new()), |(c, f)| parts(c, f)))
        .collect();
    let kind = |f: &Feature| if f.levels().is_some() { "categorical" } else { "continuous" };
    table
        .with("variable", rows.iter().map(|row| feature(row).map_or("", Feature::name).to_owned()))
        .with("dir", parts.iter().map(|part| part.0.to_owned()))
        .with("value", parts.iter().map(|part| part.1))
        .with("category", parts.into_iter().map(|part| part.2))
        .with("type", rows.iter().map(|row| feature(row).map_or("", kind).to_owned()))
        .with("missing", rows.iter().map(|row| row.is_none_or(|row| row.missing)))
}

/// The intercept and a column of slopes for each feature, NaN where a model has none, and then
/// `keys`. A name of the table's own gains underscores until no feature has it.
pub(super) fn coefficients(models: &[&Linear], keys: Table, schema: &Schema) -> Table {
    let free = |mut name: String| {
        while schema.position(&name).is_some() {
            name.push('_');
        }
        name
    };
    let intercepts = models.iter().map(|model| model.intercept);
    let mut table = Table::default().with(free("(Intercept)".into()), intercepts);
    for (column, feature) in schema.features().iter().enumerate() {
        let slope = |model: &&Linear| {
            let found = model.terms.binary_search_by_key(&column, |term| term.column);
            found.map_or(f64::NAN, |at| model.terms[at].slope)
        };
        table = table.with(feature.name(), models.iter().map(slope));
    }
    table.columns.extend(keys.columns.into_iter().map(|(name, cells)| (free(name), cells)));
    table
}

/// For each column, the percentage of the rules' rows that lie in rules which test it, and in
/// rules whose model uses it.
pub(super) struct Usage(Vec<[f64; 2]>);

impl Usage {
    pub fn new<'a>(
        rules: impl Iterator<Item = (usize, &'a [Condition], &'a Linear)>,
        schema: &Schema,
    ) -> Self {
        let (mut counts, mut total) = (vec![[0.0; 2]; schema.width()], 0.0);
        for (rows, conditions, model) in rules {
            total += rows as f64;
            for same in conditions.chunk_by(|a, b| a.column == b.column) {
                counts[same[0].column][0] += rows as f64;
            }
            model.terms.iter().for_each(|term| counts[term.column][1] += rows as f64);
        }
        Self(counts.iter().map(|pair| pair.map(|count| 100.0 * count / total.max(1.0))).collect())
    }

    /// The most used columns first. Those never used are listed only with `unused`.
    pub fn table(&self, unused: bool, schema: &Schema) -> Table {
        let both = |column: usize| self.0[column][0] + self.0[column][1];
        let mut order: Vec<usize> =
            (0..self.0.len()).filter(|&c| unused || both(c) > 0.0).collect();
        order.sort_by(|&a, &b| both(b).total_cmp(&both(a)));
        Table::default()
            .with("Conditions", order.iter().map(|&column| self.0[column][0]))
            .with("Model", order.iter().map(|&column| self.0[column][1]))
            .with("Variable", order.iter().map(|&c| schema.features()[c].name().to_owned()))
    }

    pub fn importances(&self) -> Vec<f64> {
        shares(self.0.iter().map(|[tested, modelled]| tested + modelled).collect())
    }
}

/// Such as `3 leaves, depth 2, from 50 rows`.
pub(super) fn size(tree: &Tree) -> String {
    let (leaves, depth) = (tree.leaves(), tree.depths().into_iter().max().unwrap_or(0));
    let rows = text::count(tree.nodes()[0].rows, "row");
    format!("{leaves} {}, depth {depth}, from {rows}", if leaves == 1 { "leaf" } else { "leaves" })
}

/// The values as shares of their sum, unless that is 0.
pub(super) fn shares(mut values: Vec<f64>) -> Vec<f64> {
    let total: f64 = values.iter().sum();
    values.iter_mut().filter(|_| total > 0.0).for_each(|value| *value /= total);
    values
}
