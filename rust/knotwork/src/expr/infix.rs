//! What SQL and Python write alike: operators, their brackets, and long lists in short groups.

use super::tree::{Expr, Operator};

/// The most operands of one operator or function. SQLite takes 127 arguments, and it and DuckDB
/// count each operator of a chain towards a depth of 1,000.
const MAX_OPERANDS: usize = 100;
/// A list with more characters than this gets a line for each item.
const LINE: usize = 100;

/// Joins `parts` with `join`, in groups of groups if they are too many for one. `wrap` makes an
/// operand of a joined group.
pub(super) fn grouped(
    mut parts: Vec<String>,
    join: &dyn Fn(&[String]) -> String,
    wrap: &dyn Fn(String) -> String,
) -> String {
    while parts.len() > MAX_OPERANDS {
        let group = |group: &[String]| match group {
            [single] => single.clone(),
            _ => wrap(join(group)),
        };
        parts = parts.chunks(MAX_OPERANDS).map(group).collect();
    }
    join(&parts)
}

/// What goes between `parts`: a space if they are short, and otherwise a new line.
pub(super) fn spacing(parts: &[String], indent: usize) -> String {
    match parts.iter().map(String::len).sum::<usize>() <= LINE {
        true => " ".to_owned(),
        false => format!("\n{}", "  ".repeat(indent)),
    }
}

/// `parts` with `symbol` between them. With an `indent`, a long list takes several lines.
pub(super) fn joined(symbol: &str, parts: Vec<String>, indent: Option<usize>) -> String {
    let space = indent.map_or(" ".to_owned(), |indent| spacing(&parts, indent));
    let separator = format!("{space}{symbol} ");
    grouped(parts, &|parts| parts.join(&separator), &|group| format!("({group})"))
}

/// A chain of `operands`, each as `write` gives it, bracketed so that the order of rounding stays.
pub(super) fn chain(
    operator: Operator,
    operands: &[Expr],
    indent: Option<usize>,
    is_chain: &dyn Fn(&Expr) -> Option<Operator>,
    write: &mut dyn FnMut(&Expr) -> String,
) -> String {
    let strength = |operator| matches!(operator, Operator::Multiply | Operator::Divide);
    let operand = |operand: &Expr| match is_chain(operand) {
        Some(inner) if strength(inner) <= strength(operator) => format!("({})", write(operand)),
        _ => write(operand),
    };
    let (symbol, indent) = match operator {
        Operator::Add => ("+", indent),
        Operator::Subtract => ("-", None),
        Operator::Multiply => ("*", None),
        Operator::Divide => ("/", None),
    };
    joined(symbol, operands.iter().map(operand).collect(), indent)
}
