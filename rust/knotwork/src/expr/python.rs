//! A formula as Python source that needs only the standard library.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::infix::{chain, joined};
use super::tree::Function;
use super::{Cond, Expr, Formula, Labels};
use crate::{Feature, Gaps, Kind, Predictor};

/// The functions that read a raw row, as the schema's coder does.
const READERS: &str = include_str!("readers.py");

impl Formula {
    pub fn to_python(&self, model: &dyn Predictor, labels: Labels) -> String {
        let mut source =
            format!("\"\"\"A fitted {}, exported by knotwork.\"\"\"\n\n", model.name());
        source += READERS;
        let mut define = |name, about, results: &[Expr], as_list| {
            let body = Writer::new(model, labels).body(results, as_list);
            source += &format!("\n\ndef {name}(row):\n    \"\"\"Return {about}.\"\"\"\n{body}");
        };
        if let Some(class) = &self.class {
            define("predict", "one row's most probable class", std::slice::from_ref(class), false);
            define("predict_proba", "one row's probability of each class", &self.outputs, true);
        } else {
            define("predict", "one row's prediction", &self.outputs, self.outputs.len() > 1);
        }
        source
    }
}

/// Writes the body of one function.
struct Writer<'a> {
    model: &'a dyn Predictor,
    bare_labels: bool,
    /// The features that are read, and whether each is also needed with its gaps filled.
    used: BTreeMap<usize, bool>,
    /// The variables and inner functions so far, each ahead of its first use.
    definitions: Vec<String>,
    shared: HashMap<*const Expr, String>,
}

impl<'a> Writer<'a> {
    fn new(model: &'a dyn Predictor, labels: Labels) -> Self {
        let bare_labels = labels.bare(model.classes().unwrap_or_default());
        let (used, definitions, shared) = Default::default();
        Self { model, bare_labels, used, definitions, shared }
    }

    fn feature(&self, at: usize) -> &'a Feature {
        &self.model.schema().features()[at]
    }

    fn body(mut self, results: &[Expr], as_list: bool) -> String {
        let ending = match as_list {
            true => format!("    return [{}]\n", self.list(results)),
            false => self.returning(&results[0], 1),
        };
        let schema = self.model.schema();
        let mut body = format!("    cell = _cells(row, {})\n", schema.width());
        let required = if schema.gaps() == Gaps::Refuse { ", required=True" } else { "" };
        for (&at, &filled) in &self.used {
            let feature = self.feature(at);
            let reader = match feature.kind() {
                Kind::Category(labels) => {
                    let entry = |&(key, code): &(f64, f64)| {
                        format!("{}: {}", number(key), text(&labels[code as usize]))
                    };
                    let entries: Vec<String> = feature.numbered().iter().map(entry).collect();
                    format!("_level, {{{}}}", entries.join(", "))
                }
                Kind::Date | Kind::Duration => "_seconds".to_owned(),
                Kind::Number | Kind::Empty => "_number".to_owned(),
            };
            body +=
                &format!("    x{at} = cell({at}, {}, {reader}{required})\n", text(feature.name()));
            if filled {
                let typical = number(feature.typical());
                body += &format!("    filled{at} = {typical} if isnan(x{at}) else x{at}\n");
            }
        }
        body + &self.definitions.concat() + &ending
    }

    /// Statements that return `expr`. Early returns keep a long choice flat, where `elif` nests.
    fn returning(&mut self, expr: &Expr, depth: usize) -> String {
        let margin = "    ".repeat(depth);
        let Expr::Choice(choice) = expr else {
            return format!("{margin}return {}\n", self.expr(expr));
        };
        let mut lines = String::new();
        for (when, then) in &choice.arms {
            lines += &format!("{margin}if {}:\n", self.cond(when));
            lines += &self.returning(then, depth + 1);
        }
        lines + &self.returning(&choice.otherwise, depth)
    }

    /// Defines an inner function with this body, and gives its call.
    fn part(&mut self, body: &str) -> String {
        let call = format!("part{}()", self.definitions.len());
        self.definitions.push(format!("\n    def {call}:\n{body}\n"));
        call
    }

    fn column(&mut self, at: usize) -> String {
        self.used.entry(at).or_default();
        format!("x{at}")
    }

    fn list(&mut self, items: &[Expr]) -> String {
        items.iter().map(|item| self.expr(item)).collect::<Vec<_>>().join(", ")
    }

    fn class(&self, at: usize) -> String {
        let label = &self.model.classes().unwrap_or_default()[at];
        if self.bare_labels { label.clone() } else { text(label) }
    }

    fn expr(&mut self, expr: &Expr) -> String {
        match expr {
            Expr::Number(value) => number(*value),
            Expr::Class(at) => self.class(*at),
            Expr::Column(at) => self.column(*at),
            Expr::Filled(at) => {
                self.used.insert(*at, true);
                format!("filled{at}")
            }
            Expr::Chain(operator, operands) => {
                let operator_of = |expr: &Expr| match expr {
                    Expr::Chain(operator, _) => Some(*operator),
                    _ => None,
                };
                chain(*operator, operands, None, &operator_of, &mut |part| self.expr(part))
            }
            Expr::Call(Function::Max, arguments) => format!("max({})", self.list(arguments)),
            Expr::Call(Function::Min, arguments) => format!("min({})", self.list(arguments)),
            Expr::Call(Function::Exp, arguments) => format!("exp({})", self.list(arguments)),
            Expr::Choice(choice) if choice.arms.len() == 1 => {
                let (when, then) = (self.cond(&choice.arms[0].0), self.expr(&choice.arms[0].1));
                format!("({then} if {when} else {})", self.expr(&choice.otherwise))
            }
            Expr::Choice(_) => {
                let body = self.returning(expr, 2);
                self.part(&body)
            }
            Expr::Mean(proposals, otherwise) => {
                let mut body = "        total = count = 0\n".to_owned();
                for (when, value) in proposals {
                    let (when, value) = (self.cond(when), self.expr(value));
                    body += &format!("        if {when}:\n            total += {value}\n");
                    body += "            count += 1\n";
                }
                let otherwise = number(*otherwise);
                body += &format!("        return total / count if count else {otherwise}\n");
                self.part(&body)
            }
            Expr::Best(scores) => {
                let classes: Vec<String> = (0..scores.len()).map(|at| self.class(at)).collect();
                let pairs = format!("zip([{}], [{}])", classes.join(", "), self.list(scores));
                format!("max({pairs}, key=lambda pair: pair[1])[0]")
            }
            Expr::Shared(shared) => {
                if !self.shared.contains_key(&Rc::as_ptr(shared)) {
                    let value = self.expr(shared);
                    let name = format!("value{}", self.definitions.len());
                    self.definitions.push(format!("    {name} = {value}\n"));
                    self.shared.insert(Rc::as_ptr(shared), name);
                }
                self.shared[&Rc::as_ptr(shared)].clone()
            }
        }
    }

    fn cond(&mut self, cond: &Cond) -> String {
        let mut list = |symbol, parts: &[Cond]| {
            joined(symbol, parts.iter().map(|part| self.cond(part)).collect(), None)
        };
        match cond {
            Cond::All(parts) if parts.is_empty() => "True".to_owned(),
            Cond::Any(parts) if parts.is_empty() => "False".to_owned(),
            Cond::All(parts) => list("and", parts),
            Cond::Any(parts) => format!("({})", list("or", parts)),
            Cond::AtMost(value, limit) => format!("{} <= {}", self.expr(value), number(*limit)),
            Cond::Above(value, limit) => format!("{} > {}", self.expr(value), number(*limit)),
            Cond::Gap(at) => self.is_gap(*at),
            Cond::Present(at) => format!("not {}", self.is_gap(*at)),
            Cond::Among(at, codes) => format!("{} in {}", self.column(*at), self.set(*at, codes)),
            Cond::Outside(at, codes) => {
                format!("{} not in {}", self.column(*at), self.set(*at, codes))
            }
        }
    }

    fn is_gap(&mut self, at: usize) -> String {
        match self.feature(at).levels() {
            Some(_) => format!("{} is None", self.column(at)),
            None => format!("isnan({})", self.column(at)),
        }
    }

    fn set(&self, at: usize, codes: &[usize]) -> String {
        let labels = self.feature(at).levels().unwrap_or_default();
        let texts: Vec<String> = codes.iter().map(|&code| text(&labels[code])).collect();
        format!("{{{}}}", texts.join(", "))
    }
}

fn number(value: f64) -> String {
    format!("{value:?}").to_ascii_lowercase()
}

/// Every JSON string is a Python literal of the same text.
fn text(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
