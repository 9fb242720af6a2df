//! The summary, tables and named attributes of a MARS model.

use super::explain::Importance;
use super::link::Link;
use super::model::Model;
use super::term::{Factor, Shape, names};
use super::trace::Stage;
use crate::report::text::{count, number};
use crate::report::{Attribute, Report, Table};
use crate::{Feature, Kind};

impl Model {
    /// The final model, as GCV sees it.
    fn stage(&self) -> Stage {
        let chosen = self.trace.pruning[self.trace.size - 1];
        // Levels that were parted after pruning are parameters too.
        let parameters =
            chosen.parameters + self.terms.len().saturating_sub(self.trace.size) as f64;
        Stage { unexplained: self.quality.unexplained, parameters, ..chosen }
    }

    fn gcv(&self) -> f64 {
        self.quality.error * self.trace.gcv.inflation(self.stage().parameters)
    }

    /// Adds a column for each sum, called `name`, or `name: output` if there are several.
    fn with_sums<I: Iterator<Item = f64>>(
        &self,
        table: Table,
        name: &str,
        values: impl Fn(usize) -> I,
    ) -> Table {
        match self.sums() {
            1 => table.with(name, values(0)),
            _ => self.outputs.iter().enumerate().fold(table, |table, (sum, output)| {
                table.with(format!("{name}: {output}"), values(sum))
            }),
        }
    }

    fn with_coefficients(&self, table: Table) -> Table {
        self.with_sums(table, "coefficient", |sum| {
            self.coefficients[sum..].iter().step_by(self.sums()).copied()
        })
    }

    fn term_table(&self) -> Table {
        let variable = |factor: &Factor| self.schema.features()[factor.feature].name().to_owned();
        let knot = |factors: &[Factor]| {
            factors.last().and_then(|last| last.shape.knot()).unwrap_or(f64::NAN)
        };
        self.with_coefficients(Table::default().with("term", names(&self.terms, &self.schema)))
            .with("degree", self.terms.iter().map(|term| term.factors.len()))
            .with(
                "variables",
                self.terms.iter().map(|term| term.factors.iter().map(variable).collect::<Vec<_>>()),
            )
            .with("knot", self.terms.iter().map(|term| knot(&term.factors)))
    }

    fn factor_table(&self) -> Table {
        let factors = || {
            self.terms
                .iter()
                .enumerate()
                .flat_map(|(at, term)| term.factors.iter().map(move |f| (at, f)))
        };
        let shapes = || factors().map(|(_, factor)| &factor.shape);
        let kind = |shape: &Shape| match *shape {
            Shape::Hinge { above, .. } => ["hinge below", "hinge above"][usize::from(above)],
            Shape::Cubic { above, .. } => ["cubic below", "cubic above"][usize::from(above)],
            Shape::Step { above, .. } => ["step below", "step above"][usize::from(above)],
            Shape::Linear { .. } => "linear",
            Shape::Levels { missing, .. } => ["levels", "levels or missing"][usize::from(missing)],
            Shape::Missing => "missing",
        };
        let side =
            |at: usize| {
                shapes().map(move |shape| {
                    if let Shape::Cubic { sides, .. } = shape { sides[at] } else { f64::NAN }
                })
            };
        Table::default()
            .with("term", factors().map(|(term, _)| term))
            .with(
                "variable",
                factors()
                    .map(|(_, factor)| self.schema.features()[factor.feature].name().to_owned()),
            )
            .with("kind", shapes().map(|shape| kind(shape).to_owned()))
            .with("knot", shapes().map(|shape| shape.knot().unwrap_or(f64::NAN)))
            .with(
                "levels",
                factors()
                    .map(|(_, factor)| factor.labels(&self.schema).cloned().collect::<Vec<_>>()),
            )
            .with("lower_knot", side(0))
            .with("upper_knot", side(1))
    }

    fn with_scores(&self, table: Table, stages: &[Stage]) -> Table {
        let (gcv, variance) = (self.trace.gcv, self.trace.variance);
        table
            .with("terms", stages.iter().map(|stage| stage.terms))
            .with("mse", stages.iter().map(|stage| variance * stage.unexplained))
            .with("gcv", stages.iter().map(|stage| variance * gcv.score(stage)))
            .with("rsq", stages.iter().map(|stage| 1.0 - stage.unexplained))
            .with("grsq", stages.iter().map(|stage| gcv.r_squared(stage)))
    }

    fn forward_table(&self) -> Table {
        let (stages, names) = (&self.trace.forward, names(&self.trace.terms, &self.schema));
        let starts = std::iter::once(0).chain(stages.iter().map(|stage| stage.terms));
        let added = starts.zip(stages).map(|(start, stage)| names[start..stage.terms].join(", "));
        self.with_scores(Table::default().with("step", 0..stages.len()), stages)
            .with("added", added)
    }

    /// From the largest model down; each row names the term whose removal gave it.
    fn pruning_table(&self) -> Table {
        let trace = &self.trace;
        let (names, sizes) = (names(&trace.terms, &self.schema), (1..=trace.terms.len()).rev());
        let stages: Vec<Stage> = trace.pruning.iter().rev().copied().collect();
        let mut table = self.with_scores(Table::default().with("step", 0..stages.len()), &stages);
        if !trace.held_out.is_empty() {
            table = table
                .with("cv_rsq", trace.held_out.iter().rev().map(|unexplained| 1.0 - unexplained));
        }
        let removed = |size: usize| {
            trace.ranking.get(size).map(|&term| names[term].clone()).unwrap_or_default()
        };
        table
            .with("selected", sizes.clone().map(|size| size == trace.size))
            .with("removed", sizes.map(removed))
    }

    fn anova_table(&self) -> Table {
        let name = |&at: &usize| self.schema.features()[at].name().to_owned();
        let table = Table::default()
            .with("effect", self.effects().map(|features| self.effect_name(features)))
            .with(
                "variables",
                self.effects().map(|features| features.iter().map(name).collect::<Vec<_>>()),
            )
            .with("terms", self.effects.iter().map(|effect| effect.terms.len()));
        self.with_sums(table, "sd", |sum| self.effects.iter().map(move |effect| effect.sds[sum]))
    }

    fn importance_table(&self) -> Table {
        Table::default()
            .with("variable", self.schema.features().iter().map(Feature::name).map(str::to_owned))
            .with("gcv", self.importances(Importance::Gcv))
            .with("rss", self.importances(Importance::Rss))
            .with("nb_subsets", self.importances(Importance::Subsets))
    }

    pub(super) fn named(&self, name: &str) -> Option<Attribute> {
        Some(match name {
            "coef" => {
                let by_sum = (0..self.sums())
                    .flat_map(|sum| self.coefficients[sum..].iter().step_by(self.sums()));
                Attribute::Array(vec![self.sums(), self.terms.len()], by_sum.copied().collect())
            }
            "mse" => self.quality.error.into(),
            "rsq" => (1.0 - self.quality.unexplained).into(),
            "gcv" => self.gcv().into(),
            "grsq" => self.trace.gcv.r_squared(&self.stage()).into(),
            "stop_reason" => self.trace.stop.text().into(),
            "terms" => self.term_table().into(),
            "factors" => self.factor_table().into(),
            "forward_trace" => self.forward_table().into(),
            "pruning_trace" => self.pruning_table().into(),
            "anova" => self.anova_table().into(),
            "importances" => self.importance_table().into(),
            "contribution_names" => self.contribution_names().into(),
            _ => return None,
        })
    }

    pub(super) fn report(&self) -> Report {
        let trace = &self.trace;
        let outputs = self.outputs.join(", ");
        let (subject, error, fit) = match self.link {
            Link::Identity => (outputs, "MSE", "R²"),
            Link::Poisson => (format!("log({outputs}), Poisson"), "Mean deviance", "explained"),
            Link::Gamma => (format!("log({outputs}), gamma"), "Mean deviance", "explained"),
            Link::Logistic => (
                format!("the log-odds of {} against {}", self.outputs[1], self.outputs[0]),
                "Mean deviance",
                "explained",
            ),
            Link::Softmax => (
                format!("{} classes, by softmax", self.outputs.len()),
                "Mean deviance",
                "explained",
            ),
        };
        let used =
            self.importances(Importance::Subsets).iter().filter(|&&share| share > 0.0).count();
        let title = format!(
            "MARS model of {}: {} in {used} of {}, from {}",
            crate::report::text::plain(&subject),
            count(self.terms.len(), "term"),
            count(self.schema.width(), "column"),
            count(trace.gcv.rows, "row"),
        );
        let table =
            self.with_coefficients(Table::default()).with("term", names(&self.terms, &self.schema));
        let mut lines = self.legend();
        lines.push(format!(
            "{error} {}, {fit} {:.4}, GCV {}, GRSq {:.4}",
            number(self.quality.error),
            1.0 - self.quality.unexplained,
            number(self.gcv()),
            trace.gcv.r_squared(&self.stage()),
        ));
        lines.push(format!(
            "The forward pass stopped at {}: {}.",
            count(trace.terms.len(), "term"),
            trace.stop.text()
        ));
        Report::new(title).table(table).text(lines.join("\n"))
    }

    /// What a reader needs, beside the table, to compute a prediction.
    fn legend(&self) -> Vec<String> {
        let factors = || self.terms.iter().flat_map(|term| &term.factors);
        let any = |test: fn(&Shape) -> bool| factors().any(|factor| test(&factor.shape));
        let feature = |at: usize| &self.schema.features()[at];
        let gaps = factors()
            .any(|factor| factor.shape.knot().is_some() && feature(factor.feature).has_gaps());
        let sloped = |kind: Kind| {
            factors()
                .any(|factor| factor.shape.has_unit() && *feature(factor.feature).kind() == kind)
        };
        let notes = [
            (any(|shape| matches!(shape, Shape::Hinge { .. })), "h(u) is max(u, 0)."),
            (
                any(|shape| matches!(shape, Shape::Cubic { .. })),
                "c(u) is max(u, 0) with its corner rounded.",
            ),
            (any(|shape| !shape.has_unit()), "[...] is 1 if true, otherwise 0."),
            (gaps, "A factor of a missing number is 0."),
            (sloped(Kind::Date), "Differences of dates are in seconds."),
            (sloped(Kind::Duration), "Durations are in seconds."),
            (self.clip_inputs, "Inputs are held at their training range."),
        ];
        let mut notes: Vec<String> =
            notes.iter().filter(|(shown, _)| *shown).map(|(_, note)| note.to_string()).collect();
        notes
            .extend(self.offset.map(|at| format!("The column {:?} is added.", feature(at).name())));
        if self.bounds.iter().any(|bound| bound.is_finite()) {
            notes.push(format!(
                "Predictions are held between {} and {}.",
                self.bounds[0], self.bounds[1]
            ));
        }
        Vec::from_iter((!notes.is_empty()).then(|| notes.join(" ")))
    }
}
