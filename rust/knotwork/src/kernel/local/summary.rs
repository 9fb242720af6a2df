//! The model's printed summary, and its named attributes.

use super::axes::Rows;
use super::exact::Span;
use super::mesh::Mesh;
use super::model::Model;
use super::params::{Criterion, Variance};
use super::tune::Curve;
use crate::report::text::{count, number};
use crate::report::{Attribute, Report, Table};
use crate::{Exec, Predictor};

impl Model {
    pub(super) fn report(&self) -> Report {
        let shape = ["constant", "linear", "quadratic"][self.settings.degree];
        let robust = if self.robust { "robust " } else { "" };
        let title = format!(
            "{}: {robust}local {shape} fit to {}",
            self.name(),
            count(self.row_count, "row")
        );
        let mut lines = vec![match self.span {
            Some(span) => format!(
                "Span: {} ({})",
                number(span),
                count(Span::new(span, self.row_count).neighbours, "row")
            ),
            None => format!("Kernel: {}", self.settings.kernel.name()),
        }];
        if let Some(curve) = &self.curve {
            let method = if curve.criterion == Criterion::Loo {
                "leave-one-out"
            } else {
                "generalised cross-validation"
            };
            let loss = if curve.absolute { "absolute" } else { "squared" };
            lines.push(format!(
                "Chosen by {method}: mean {loss} error {}",
                number(self.least_score(curve))
            ));
        }
        if !self.has_quick_variance() {
            lines.push("Effective degrees of freedom: not computed yet".into());
        } else if let Ok(diagnostics) = self.diagnostics(&Exec::serial()) {
            lines.push(format!(
                "Effective degrees of freedom: {}",
                number(diagnostics.effective_dof)
            ));
            lines.extend(diagnostics.residual_std.map(|std| {
                let bands = if self.settings.variance == Variance::Local {
                    " overall; bands follow the local spread"
                } else {
                    ""
                };
                format!("Residual standard deviation: {}{bands}", number(std))
            }));
        }
        lines.push(self.mesh.as_ref().map_or_else(
            || "Surface: an exact fit at each point".into(),
            |mesh| self.describe(mesh),
        ));
        let names = self.schema.features().iter().map(|feature| feature.name().to_owned());
        let heading = if self.span.is_some() { "scale" } else { "bandwidth" };
        let columns =
            Table::default().with("column", names).with(heading, self.scales.iter().copied());
        Report::new(title).text(lines.join("\n")).table(columns)
    }

    /// A report cannot be cancelled, and a notebook asks for one unbidden, so it starts no long work.
    fn has_quick_variance(&self) -> bool {
        const NANOSECONDS: f64 = 1e8;
        self.knows_variance() || self.row_count as f64 * self.exact_cost() < NANOSECONDS
    }

    fn describe(&self, mesh: &Mesh) -> String {
        let (cells, vertices) =
            (count(mesh.cells() - mesh.gaps(), "cell"), mesh.vertices().len() / mesh.dims());
        let [error, allowed] =
            [mesh.error(), self.settings.tol].map(|error| number(error * self.response.scale));
        let [in_gaps, outside] = match self.rows {
            Some(_) => ["an exact fit"; 2],
            None => ["interpolation without the tolerance", "the nearest value inside"],
        };
        let mut text = format!(
            "Surface: a mesh of {cells} on {vertices} vertices\nLargest mesh error found: {error} (allowed: {allowed})\nOutside the mesh: {outside}"
        );
        if mesh.gaps() > 0 {
            text +=
                &format!("\nIn its gaps, which hold {}: {in_gaps}", count(self.uncovered, "row"));
        }
        text
    }

    /// A score of `curve` in y's units.
    fn score_in_units(&self, curve: &Curve, score: f64) -> f64 {
        score * self.response.scale * if curve.absolute { 1.0 } else { self.response.scale }
    }

    fn least_score(&self, curve: &Curve) -> f64 {
        self.score_in_units(curve, curve.scores.iter().copied().fold(f64::INFINITY, f64::min))
    }

    /// The curve by span, by bandwidth if one column varies, or else by the factor on all bandwidths.
    fn curve_table(&self, curve: &Curve) -> Table {
        let (heading, unit) = match (self.span, &self.axes.varying()[..]) {
            (Some(_), _) => ("span", 1.0),
            (None, &[feature]) => ("bandwidth", self.scales[feature]),
            (None, _) => ("factor", 1.0),
        };
        let scores = curve.scores.iter().map(|&score| self.score_in_units(curve, score));
        Table::default()
            .with(heading, curve.tried.iter().map(|value| value * unit))
            .with("score", scores)
    }

    /// The vertices as rows of every feature. A category is NaN, since most lie between its levels.
    fn vertices(&self, mesh: &Mesh) -> Attribute {
        let (width, points) = (self.schema.width(), mesh.vertices());
        let mut rows = Vec::new();
        for point in points.chunks(mesh.dims()) {
            let start = rows.len();
            rows.extend(
                self.schema
                    .features()
                    .iter()
                    .map(|feature| feature.levels().map_or(feature.range()[0], |_| f64::NAN)),
            );
            for ((feature, level), &at) in self.axes.features().zip(self.axes.levels()).zip(point) {
                if level.is_none() {
                    rows[start + feature] = at;
                }
            }
        }
        Attribute::Array(vec![rows.len() / width, width], rows)
    }

    fn robustness(&self, rows: &Rows) -> Option<Vec<f64>> {
        /// Less than this stands for no weight.
        const LEAST: f64 = 1e-50;
        let tree = &self.smoothers.as_ref()?.plain.tree;
        let factors = tree.permuted(rows.robustness.as_ref()?);
        Some(
            rows.in_given_order(tree, &factors, 0.0)
                .into_iter()
                .map(|factor| if factor < LEAST { 0.0 } else { factor })
                .collect(),
        )
    }

    pub(super) fn look_up(&self, name: &str) -> Option<Attribute> {
        let (exec, mesh, curve) = (Exec::serial(), self.mesh.as_ref(), self.curve.as_ref());
        let diagnostics = || self.diagnostics(&exec).ok();
        Some(match name {
            "bandwidth" => self.bandwidths()?.to_vec().into(),
            "span" => self.span?.into(),
            "scale" => self.span.map(|_| self.scales.clone())?.into(),
            "robustness_weights" if self.span.is_some() => {
                self.rows.as_ref().and_then(|rows| self.robustness(rows)).into()
            }
            "surface" => if mesh.is_some() { "interpolate" } else { "direct" }.into(),
            "vertices" => mesh.map_or(Attribute::Nothing, |mesh| self.vertices(mesh)),
            "mesh_error" => self.mesh_error().into(),
            "mesh_coverage" => {
                mesh.map(|_| 1.0 - self.uncovered as f64 / self.row_count as f64).into()
            }
            "cv_results" => curve.map(|curve| self.curve_table(curve)).into(),
            "cv_score" => curve.map(|curve| self.least_score(curve)).into(),
            "effective_dof" => diagnostics().map(|found| found.effective_dof).into(),
            "residual_dof" => diagnostics().map(|found| found.residual_dof).into(),
            "residual_std" => diagnostics().and_then(|found| found.residual_std).into(),
            "hat_diagonal" => self.hat_diagonal(&exec).ok().into(),
            _ => return None,
        })
    }
}
