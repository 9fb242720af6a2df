//! What a classifier says about itself.

use super::{Classifier, Factor};
use crate::kernel::density::Scale;
use crate::report::{Attribute, Report, Table, text};

/// A summary shows this many classes, and this many levels of a column.
const SHOWN: usize = 30;

impl Classifier {
    /// The bandwidth of one class along one feature; NaN if the feature has no density.
    fn bandwidth(&self, class: usize, feature: usize) -> f64 {
        let of = |factor: &Factor| {
            let axis = factor.features().iter().position(|&own| own == feature)?;
            Some(factor.estimates().get(class)?.bandwidth.along(axis))
        };
        self.factors.iter().find_map(of).unwrap_or(f64::NAN)
    }

    /// The bandwidths along every feature: one list if the classes share it, or else one for each.
    fn bandwidths(&self) -> Vec<Vec<f64>> {
        let of_class = |class| {
            (0..self.schema.width()).map(|feature| self.bandwidth(class, feature)).collect()
        };
        let same = |factor: &Factor| {
            factor.estimates().windows(2).all(|pair| pair[0].bandwidth == pair[1].bandwidth)
        };
        (0..if self.factors.iter().all(same) { 1 } else { self.classes.len() })
            .map(of_class)
            .collect()
    }

    fn bandwidth_table(&self, most: usize) -> Table {
        let names = self.schema.features().iter().map(|feature| feature.name().to_owned());
        let (table, bandwidths) = (Table::default().with("column", names), self.bandwidths());
        let shared = bandwidths.len() == 1;
        let heading = |class: &String| {
            if shared { "bandwidth".into() } else { format!("bandwidth | {class}") }
        };
        self.classes
            .iter()
            .zip(bandwidths)
            .take(most)
            .fold(table, |table, (class, each)| table.with(heading(class), each))
    }

    /// The probabilities of the first `most` levels of each column, in the first `most` classes.
    fn level_table(&self, most: usize) -> Table {
        let (mut columns, mut levels) = (Vec::new(), Vec::new());
        let mut probabilities = vec![Vec::new(); self.classes.len().min(most)];
        for factor in &self.factors {
            let Factor::Levels { feature, log_probabilities } = factor else { continue };
            let feature = &self.schema.features()[*feature];
            levels.extend(feature.levels().unwrap_or_default().iter().take(most).cloned());
            columns.resize(levels.len(), feature.name().to_owned());
            for (all, logs) in probabilities.iter_mut().zip(log_probabilities) {
                all.extend(logs.iter().take(most).map(|log| log.exp()));
            }
        }
        let table = Table::default().with("column", columns).with("level", levels);
        self.classes
            .iter()
            .zip(probabilities)
            .fold(table, |table, (class, all)| table.with(format!("P(level | {class})"), all))
    }

    pub(super) fn report(&self) -> Report {
        let kind = if self.naive { "Kernel naive Bayes" } else { "Kernel density classifier" };
        let columns = text::count(self.schema.width(), "column");
        let report =
            Report::new(format!("{kind} on {columns}: {} kernel", self.settings.kernel.name()))
                .table(
                    Table::default()
                        .with("class", self.classes.iter().take(SHOWN).cloned())
                        .with("prior", self.priors.iter().take(SHOWN).copied()),
                )
                .table(self.bandwidth_table(SHOWN));
        let has_levels = self.factors.iter().any(|factor| matches!(factor, Factor::Levels { .. }));
        let report = if has_levels { report.table(self.level_table(SHOWN)) } else { report };
        let levels = self.schema.features().iter().filter_map(|feature| feature.levels());
        if levels.chain([&self.classes[..]]).all(|labels| labels.len() <= SHOWN) {
            return report;
        }
        report.text(format!("Only the first {SHOWN} classes, and levels of a column, are shown."))
    }

    pub(super) fn named(&self, name: &str) -> Option<Attribute> {
        let first = self
            .factors
            .iter()
            .flat_map(Factor::estimates)
            .map(|density| &density.bandwidth)
            .next();
        Some(match (name, first) {
            ("class_prior", _) => self.priors.clone().into(),
            ("bandwidth", Some(matrix @ Scale::Matrix(_))) => matrix.into(),
            ("bandwidth", _) => match &self.bandwidths()[..] {
                [shared] => shared.clone().into(),
                each => Attribute::Array(vec![each.len(), self.schema.width()], each.concat()),
            },
            ("columns", _) => self.bandwidth_table(usize::MAX).into(),
            ("level_probabilities", _) if self.naive => self.level_table(usize::MAX).into(),
            ("cv_results", _) => {
                self.tuning.as_ref().zip(first).map(|(tuning, h)| tuning.table(h.along(0))).into()
            }
            _ => return None,
        })
    }
}
