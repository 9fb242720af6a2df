//! A committee as text and as tables. Members and rules are numbered from 1.

use super::{Model, Rule};
use crate::report::{Attribute, Report, Table, text};
use crate::trees::Bounds;
use crate::trees::describe::{self, Usage};

/// Each rule, after the numbers of its member and of itself within that.
fn numbered(model: &Model) -> Vec<(usize, usize, &Rule)> {
    let members = (1..).zip(&model.members);
    members.flat_map(|(member, own)| (1..).zip(own).map(move |(at, r)| (member, at, r))).collect()
}

fn keys(rules: &[(usize, usize, &Rule)]) -> Table {
    Table::default()
        .with("committee", rules.iter().map(|rule| rule.0))
        .with("rule", rules.iter().map(|rule| rule.1))
}

fn usage(model: &Model) -> Usage {
    let rules = model.members.iter().flatten();
    Usage::new(rules.map(|rule| (rule.rows, &rule.conditions[..], &rule.model)), &model.schema)
}

pub(super) fn summary(model: &Model) -> Report {
    let (rules, schema) = (numbered(model), &model.schema);
    let mut title = format!("Cubist: {}", text::count(rules.len(), "rule"));
    if model.members.len() > 1 {
        title += &format!(" in {} committees", model.members.len());
    }
    if model.neighbors() > 0 {
        title += &format!(", corrected by {}", text::count(model.neighbors(), "neighbour"));
    }
    let mut paragraphs = Vec::new();
    for (member, number, rule) in &rules {
        let label = if model.members.len() > 1 { format!("{member}/") } else { String::new() };
        let [mean, low, high, error, least, most] = [
            rule.mean,
            rule.range.low,
            rule.range.high,
            rule.error,
            rule.clamp.low,
            rule.clamp.high,
        ]
        .map(text::number);
        paragraphs.push(format!(
            "Rule {label}{number}  [{}, mean {mean}, range {low} to {high}, error {error}]\n  \
             if {}\n  then {} = {}\n  held to [{least}, {most}]",
            text::count(rule.rows, "row"),
            describe::all_of(&rule.conditions, schema),
            text::plain(&model.target),
            describe::formula(&rule.model, schema),
        ));
    }
    let mut report = Report::new(title).records(&paragraphs, rule_table(model));
    if let Some(fills) = describe::fills(rules.iter().map(|rule| &rule.2.model), schema) {
        report = report.text(fills);
    }
    if model.bounds != Bounds::default() {
        let ends = [f64::NEG_INFINITY, f64::INFINITY];
        let [low, high] = ends.map(|end| text::number(model.bounds.apply(end)));
        report = report.text(format!("Predictions are held to [{low}, {high}]."));
    }
    report
        .text("Usage, in percent of the rows that the rules cover:")
        .table(usage(model).table(false, schema))
}

pub(super) fn attribute(model: &Model, name: &str) -> Option<Attribute> {
    let schema = &model.schema;
    Some(match name {
        "rules" => rule_table(model).into(),
        "splits" => {
            let (mut rules, mut conditions) = (Vec::new(), Vec::new());
            for rule in numbered(model) {
                let own = &rule.2.conditions;
                // A rule without conditions still has a row.
                conditions.extend((0..own.len().max(1)).map(|at| own.get(at)));
                rules.resize(conditions.len(), rule);
            }
            describe::with_conditions(keys(&rules), &conditions, schema).into()
        }
        "coeffs" => {
            let rules = numbered(model);
            let models: Vec<_> = rules.iter().map(|rule| &rule.2.model).collect();
            describe::coefficients(&models, keys(&rules), schema).into()
        }
        "usage" => usage(model).table(true, schema).into(),
        "feature_importances" => usage(model).importances().into(),
        "n_committees" => model.members.len().into(),
        "neighbors" => model.neighbors().into(),
        "global_mean" => model.mean.into(),
        "floor" => model.clamp.low.into(),
        "ceiling" => model.clamp.high.into(),
        _ => return None,
    })
}

fn rule_table(model: &Model) -> Table {
    let rules = || model.members.iter().flatten();
    keys(&numbered(model))
        .with("rows", rules().map(|rule| rule.rows))
        .with("mean", rules().map(|rule| rule.mean))
        .with("low", rules().map(|rule| rule.range.low))
        .with("high", rules().map(|rule| rule.range.high))
        .with("error", rules().map(|rule| rule.error))
        .with("floor", rules().map(|rule| rule.clamp.low))
        .with("ceiling", rules().map(|rule| rule.clamp.high))
        .with("if", rules().map(|rule| describe::all_of(&rule.conditions, &model.schema)))
        .with("then", rules().map(|rule| describe::formula(&rule.model, &model.schema)))
}
