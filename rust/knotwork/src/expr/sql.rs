//! A formula as one SQL expression, which fits wherever a column does.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, HashMap};

use super::infix::{chain, grouped, joined, spacing};
use super::tree::{Function, Operator};
use super::{Cond, Dialect, Expr, Formula, Labels};
use crate::error::require;
use crate::{Error, Feature, Predictor, Result};

/// DuckDB's time to plan grows faster than the expression, and passes a second or two when it reads
/// columns this often. A subquery then reads each once, at the price of a join.
const MOST_DUCKDB_READS: usize = 4000;

/// Which SQL [`Model::to_sql`](crate::Model::to_sql) writes. A [`Dialect`] converts into it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sql {
    /// The engine that will run it.
    pub dialect: Dialect,
    /// The position of one response, or of the class whose probability is wanted. `None` asks for
    /// the only response, or for a classifier's most probable class.
    pub output: Option<usize>,
    /// The table or alias that qualifies each column.
    pub table: Option<String>,
    /// The database's name for each feature that has another one there.
    pub columns: BTreeMap<String, String>,
    /// How a classifier's labels are written.
    pub labels: Labels,
}

impl From<Dialect> for Sql {
    fn from(dialect: Dialect) -> Self {
        Self { dialect, ..Self::default() }
    }
}

impl Formula {
    pub fn to_sql(&self, model: &dyn Predictor, options: &Sql) -> Result<String> {
        let count = self.outputs.len();
        let wanted = match (options.output, &self.class) {
            (Some(at), _) => self.outputs.get(at),
            (None, Some(class)) => Some(class),
            (None, None) => self.outputs.first().filter(|_| count == 1),
        };
        let wanted = wanted.ok_or_else(|| Error::Parameter {
            name: "output",
            accepted: format!("the position of one of the model's {count} outputs"),
            found: options.output.map_or("not given".to_owned(), |at| at.to_string()),
        })?;
        let mut writer = Writer::new(model, options)?;
        let mut text = writer.expr(wanted, 1);
        let (count, distinct) = (writer.read_count.get(), writer.reads.borrow().len());
        if options.dialect == Dialect::DuckDb && count > MOST_DUCKDB_READS.max(4 * distinct) {
            text = writer.subquery(wanted);
        }
        // Brackets make it one operand, whatever the user writes around it.
        writer.failure.into_inner().map_or(Ok(format!("({text})")), Err)
    }
}

struct Writer<'a> {
    dialect: Dialect,
    features: &'a [Feature],
    classes: &'a [String],
    bare_labels: bool,
    /// The quoted table and a dot, or nothing.
    prefix: String,
    /// Each feature's name in the database, and another that the engine would take for it.
    names: Vec<(&'a str, Option<&'a str>)>,
    /// For each feature, the number that names each of its levels.
    numbers: Vec<OnceCell<Vec<Option<f64>>>>,
    /// Each distinct way in which a column has been read, and its number.
    reads: RefCell<HashMap<String, usize>>,
    read_count: Cell<usize>,
    /// In a subquery, this and its number stand for a read.
    alias: Option<String>,
    /// The first name or label that could not be written. Those that go unused do no harm.
    failure: RefCell<Option<Error>>,
}

impl<'a> Writer<'a> {
    fn new(model: &'a dyn Predictor, options: &'a Sql) -> Result<Self> {
        let (dialect, features) = (options.dialect, model.schema().features());
        let mut renamed = options.columns.iter().collect::<HashMap<_, _>>();
        let mut names = Vec::with_capacity(features.len());
        let mut places: HashMap<String, usize> = HashMap::new();
        for (at, feature) in features.iter().enumerate() {
            let name = renamed.remove(&feature.name().to_owned());
            let name = name.map_or(feature.name(), String::as_str);
            names.push((name, None));
            if let Some(twin) = places.insert(dialect.identity(name), at) {
                (names[at].1, names[twin].1) = (Some(names[twin].0), Some(name));
            }
        }
        let unknown = renamed.keys().min().map_or("", |name| name.as_str());
        require(renamed.is_empty(), "each key of columns", "one of the model's columns", unknown)?;
        let table = options.table.as_deref().map(|table| dialect.name(table)).transpose()?;
        let classes = model.classes().unwrap_or_default();
        Ok(Self {
            dialect,
            features,
            classes,
            bare_labels: options.labels.bare(classes),
            prefix: table.map(|table| table + ".").unwrap_or_default(),
            names,
            numbers: vec![OnceCell::new(); features.len()],
            reads: RefCell::default(),
            read_count: Cell::default(),
            alias: None,
            failure: RefCell::default(),
        })
    }

    /// `expr` over a row that holds each of its reads, which must be known by now.
    fn subquery(&mut self, expr: &Expr) -> String {
        // An alias would hide a column or table of the same name.
        let mut alias = "v".to_owned();
        let names =
            || self.names.iter().map(|name| name.0).chain([self.prefix.trim_start_matches('"')]);
        while names().any(|name| self.dialect.identity(name).starts_with(&alias)) {
            alias.push('_');
        }
        let mut row = vec![String::new(); self.reads.borrow().len()];
        for (read, &at) in self.reads.borrow().iter() {
            row[at] = format!("{read} AS {alias}{at}");
        }
        self.alias = Some(alias);
        format!("SELECT {}\nFROM (SELECT\n  {})", self.expr(expr, 1), row.join(",\n  "))
    }

    /// Notes `text`, which depends on one column alone, and gives what stands for it.
    fn read(&self, text: String) -> String {
        self.read_count.set(self.read_count.get() + 1);
        let mut reads = self.reads.borrow_mut();
        let next = reads.len();
        let at = *reads.entry(text.clone()).or_insert(next);
        self.alias.as_ref().map_or(text, |alias| format!("{alias}{at}"))
    }

    fn fail(&self, error: Error) -> String {
        self.failure.borrow_mut().get_or_insert(error);
        String::new()
    }

    fn column(&self, feature: usize) -> String {
        let quoted = match self.names[feature] {
            (name, None) => self.dialect.name(name),
            (name, Some(twin)) => Err(Error::Unsupported(format!(
                "this engine cannot tell the column {name:?} from {twin:?}; \
                 give the names that the database uses in columns"
            ))),
        };
        quoted.map_or_else(|error| self.fail(error), |name| format!("{}{name}", self.prefix))
    }

    fn nullable(&self, feature: usize) -> String {
        self.dialect.nullable(&self.column(feature), &self.features[feature])
    }

    fn class(&self, at: usize) -> String {
        match self.classes[at].as_str() {
            // In SQLite, TRUE would name a column called so.
            "False" if self.bare_labels && self.dialect == Dialect::Sqlite => "0".to_owned(),
            "True" if self.bare_labels && self.dialect == Dialect::Sqlite => "1".to_owned(),
            label if self.bare_labels => label.to_ascii_uppercase(),
            label if self.dialect.holds(label) => self.dialect.text(label),
            label => self.fail(Error::Unsupported(format!(
                "this engine's text cannot hold the class {label:?}"
            ))),
        }
    }

    fn expr(&self, expr: &Expr, indent: usize) -> String {
        let inner = |expr: &Expr| self.expr(expr, indent + 1);
        match expr {
            Expr::Number(number) => self.dialect.number(*number),
            Expr::Class(at) => self.class(*at),
            Expr::Column(feature) => self.read(self.nullable(*feature)),
            Expr::Filled(feature) => {
                let typical = self.dialect.number(self.features[*feature].typical());
                self.read(format!("COALESCE({}, {typical})", self.nullable(*feature)))
            }
            Expr::Chain(operator, operands) => {
                chain(*operator, operands, Some(indent), &operator_of, &mut |part| inner(part))
            }
            Expr::Call(function, arguments) => {
                self.call(*function, arguments.iter().map(|part| self.expr(part, indent)).collect())
            }
            Expr::Choice(choice) => {
                let arms = choice.arms.iter().map(|(when, then)| (self.cond(when), inner(then)));
                case("CASE", arms, inner(&choice.otherwise), indent)
            }
            Expr::Mean(proposals, otherwise) => self.mean(proposals, *otherwise, indent),
            Expr::Best(scores) => {
                let mut scores: Vec<String> = scores.iter().map(inner).collect();
                let most = format!("CASE {}", self.call(Function::Max, scores.clone()));
                scores.pop();
                let last = self.class(scores.len());
                let arms = scores.into_iter().enumerate().map(|(at, own)| (own, self.class(at)));
                if self.classes.len() == 1 { last } else { case(&most, arms, last, indent) }
            }
            Expr::Shared(shared) => self.expr(shared, indent),
        }
    }

    fn call(&self, function: Function, arguments: Vec<String>) -> String {
        let name = self.dialect.function(function);
        grouped(arguments, &|group| format!("{name}({})", group.join(", ")), &|call| call)
    }

    fn mean(&self, proposals: &[(Cond, Expr)], otherwise: f64, indent: usize) -> String {
        let otherwise = self.dialect.number(otherwise);
        let arms =
            proposals.iter().map(|(when, value)| (self.cond(when), self.expr(value, indent + 1)));
        // A mean that skips NULLs needs each condition only once.
        if self.dialect == Dialect::DuckDb {
            let values: Vec<_> =
                arms.map(|(when, value)| format!("CASE WHEN {when} THEN {value} END")).collect();
            let list = values.join(&format!(",{}", spacing(&values, indent)));
            return format!("COALESCE(list_avg([{list}]), {otherwise})");
        }
        let (mut values, mut counts) = (Vec::new(), Vec::new());
        for (when, value) in arms {
            values.push(format!("CASE WHEN {when} THEN {value} ELSE 0 END"));
            counts.push(format!("CASE WHEN {when} THEN 1 ELSE 0 END"));
        }
        let [total, count] = [values, counts].map(|parts| joined("+", parts, Some(indent)));
        format!("COALESCE(({total}) / NULLIF({count}, 0), {otherwise})")
    }

    fn cond(&self, cond: &Cond) -> String {
        let compare = |value: String, symbol, limit: &f64| {
            format!("{value} {symbol} {}", self.dialect.number(*limit))
        };
        let list = |symbol, parts: &[Cond]| {
            joined(symbol, parts.iter().map(|part| self.cond(part)).collect(), None)
        };
        match cond {
            // Engines sort NaN above every number, so it fails this test just as NULL does.
            Cond::AtMost(Expr::Column(feature), limit) => {
                let kind = self.features[*feature].kind();
                compare(self.read(self.dialect.read(&self.column(*feature), kind)), "<=", limit)
            }
            Cond::AtMost(value, limit) => compare(self.expr(value, 1), "<=", limit),
            Cond::Above(value, limit) => compare(self.expr(value, 1), ">", limit),
            Cond::Gap(feature) => format!("{} IS NULL", self.read(self.nullable(*feature))),
            Cond::Present(feature) => format!("{} IS NOT NULL", self.read(self.nullable(*feature))),
            Cond::Among(feature, codes) => self.among(*feature, codes),
            Cond::Outside(feature, codes) => {
                let yes = if self.dialect == Dialect::Sqlite { "1" } else { "TRUE" };
                format!("({}) IS NOT {yes}", self.among(*feature, codes))
            }
            Cond::All(parts) if parts.is_empty() => "1 = 1".to_owned(),
            Cond::Any(parts) if parts.is_empty() => "1 = 0".to_owned(),
            Cond::All(parts) => list("AND", parts),
            Cond::Any(parts) => format!("({})", list("OR", parts)),
        }
    }

    fn among(&self, at: usize, codes: &[usize]) -> String {
        let feature = &self.features[at];
        let labels = feature.levels().unwrap_or_default();
        let numbers = self.numbers[at].get_or_init(|| {
            let mut numbers = vec![None; labels.len()];
            for &(number, code) in feature.numbered() {
                numbers[code as usize] = Some(number);
            }
            numbers
        });
        let levels: Vec<_> = codes.iter().map(|&code| (&*labels[code], numbers[code])).collect();
        self.read(self.dialect.among(&self.column(at), &levels))
    }
}

/// SQL has no variables, so a shared part is written out and may need brackets.
fn operator_of(expr: &Expr) -> Option<Operator> {
    match expr {
        Expr::Chain(operator, _) => Some(*operator),
        Expr::Shared(shared) => operator_of(shared),
        _ => None,
    }
}

fn case(
    opening: &str,
    arms: impl Iterator<Item = (String, String)>,
    otherwise: String,
    indent: usize,
) -> String {
    let mut parts = vec![opening.to_owned()];
    parts.extend(arms.map(|(when, then)| format!("WHEN {when} THEN {then}")));
    parts.push(format!("ELSE {otherwise} END"));
    parts.join(&spacing(&parts, indent))
}
