//! Fitting a classifier: priors, tables of levels, and each class's points and bandwidth.

use super::params::are_priors;
use super::{Classifier, Factor, tune};
use crate::error::require;
use crate::kernel::Metric;
use crate::kernel::density::estimate::{Estimate, Settings};
use crate::kernel::density::points::Points;
use crate::kernel::density::select::{or_unit, select, spreads, thumb};
use crate::kernel::density::ties::{rounding_floor, shared_floor_share};
use crate::kernel::density::{Bandwidth, Rule, Scale};
use crate::num::{memory, stats};
use crate::{Error, Exec, Result, Training};

/// A class's own bandwidth is at least this share of the shared one. A column that hardly varies
/// within a class would otherwise outvote all the others.
const LEAST_SHARE: f64 = 0.25;

/// Every prediction visits every class, and a target with more is almost surely a measurement.
const MAX_CLASSES: usize = 10_000;

/// What the two classifiers' parameters come to.
pub(super) struct Plan<'a> {
    pub bandwidth: &'a Bandwidth,
    pub priors: Option<&'a [f64]>,
    pub shared: bool,
    pub settings: Settings,
    /// The smoothing of levels, which only naive Bayes has.
    pub alpha: Option<f64>,
}

/// The numeric features of one factor, before their bandwidths are final.
pub(super) struct Group {
    pub features: Vec<usize>,
    /// The bandwidth of each class, for each feature.
    pub bandwidths: Vec<Vec<f64>>,
    /// The least bandwidth that each feature's rounding allows.
    pub floors: Vec<f64>,
}

/// The rows of each class that have a value for `feature`. A class without any takes those of all
/// classes, which favours it no more than the others.
pub(super) fn rows_by_class(training: &Training, feature: usize) -> Vec<Vec<usize>> {
    let present = || (0..training.rows).filter(|&row| !training.column(feature)[row].is_nan());
    let mut rows = vec![Vec::new(); training.classes.len()];
    present().for_each(|row| rows[training.y[row] as usize].push(row));
    rows.iter_mut().filter(|rows| rows.is_empty()).for_each(|rows| rows.extend(present()));
    rows
}

pub(super) fn pick(training: &Training, features: &[usize], rows: &[usize]) -> Points {
    let columns: Vec<&[f64]> = features.iter().map(|&feature| training.column(feature)).collect();
    Points::pick(&columns, training.weights.as_deref(), rows)
}

pub(super) fn class_weights(training: &Training) -> Vec<f64> {
    let mut totals = vec![0.0; training.classes.len()];
    (0..training.rows).for_each(|row| totals[training.y[row] as usize] += training.weight(row));
    totals
}

impl Plan<'_> {
    pub fn fit(&self, training: Training, exec: &Exec) -> Result<Classifier> {
        if training.classes.len() > MAX_CLASSES {
            return Err(Error::TooLarge(format!(
                "y has {} classes; the limit is {MAX_CLASSES}, so use a regressor if it is a measurement",
                training.classes.len()
            )));
        }
        let (naive, features) = (self.alpha.is_some(), training.schema.features());
        let exec = &exec.sized(100.0 * training.x.len() as f64);
        let priors = self.priors(&training)?;
        let numeric: Vec<usize> =
            (0..features.len()).filter(|&at| features[at].levels().is_none()).collect();
        // A constant column is the same for every class, so it can only add noise.
        let spherical = self.settings.metric == Metric::Haversine;
        let varies = |at: &usize| spherical || features[*at].range()[0] < features[*at].range()[1];
        let varying: Vec<usize> = numeric.iter().copied().filter(varies).collect();
        let sets: Vec<&[usize]> = varying.chunks(if naive { 1 } else { features.len() }).collect();
        let levels = (0..features.len()).filter(|&at| features[at].levels().is_some());
        let mut factors = exec.each(levels, |feature| self.levels(&training, feature))?;
        let mut tuning = None;
        let scales: Vec<Vec<Scale>> = match self.bandwidth {
            Bandwidth::Fixed(scale) => {
                require(
                    !naive || !matches!(scale, Scale::Matrix(_)),
                    "bandwidth",
                    "no matrix, for naive Bayes",
                    scale,
                )?;
                let scale = scale.checked(numeric.len().max(1), self.settings.metric)?;
                let among_numeric = |set: &[usize]| {
                    set.iter().map(|at| numeric.partition_point(|n| n < at)).collect::<Vec<_>>()
                };
                sets.iter()
                    .map(|set| vec![scale.restricted(&among_numeric(set)); priors.len()])
                    .collect()
            }
            Bandwidth::Rule(rule) => {
                let groups = exec
                    .each(sets.iter(), |set| self.group(*rule, &training, set, &exec.silent()))?;
                let mut multiple = 1.0;
                if *rule == Rule::Loo && !groups.is_empty() {
                    let found = tune::best_multiple(
                        &training,
                        &groups,
                        &factors,
                        &priors,
                        self.settings,
                        exec,
                    )?;
                    (multiple, tuning) = (found.0, Some(found.1));
                }
                let scales = |group: &Group| {
                    (0..priors.len())
                        .map(|class| group.scale(class, multiple, self.settings))
                        .collect()
                };
                groups.iter().map(scales).collect()
            }
        };
        factors.extend(exec.each(sets.into_iter().zip(scales), |(set, scales)| {
            self.densities(&training, set, scales, exec)
        })?);
        factors.sort_by_key(|factor| factor.features()[0]);
        let Training { schema, classes, .. } = training;
        Ok(Classifier { schema, classes, priors, naive, settings: self.settings, tuning, factors })
    }

    fn priors(&self, training: &Training) -> Result<Vec<f64>> {
        let count = training.classes.len();
        if let Some(given) = self.priors {
            let accepted =
                format!("{count} probabilities that sum to 1, one for each class with any weight");
            require(given.len() == count && are_priors(given), "priors", &accepted, given)?;
        }
        let shares = self.priors.map_or_else(|| class_weights(training), <[f64]>::to_vec);
        let total: f64 = shares.iter().sum();
        Ok(shares.iter().map(|share| share / total).collect())
    }

    /// (count + α) / (class total + α × levels), with weights of mean 1 as counts.
    fn levels(&self, training: &Training, feature: usize) -> Result<Factor> {
        let (codes, alpha) = (training.column(feature), self.alpha.unwrap_or_default());
        let levels = training.schema.features()[feature].levels().map_or(0, <[String]>::len);
        memory::check(
            8.0 * levels as f64 * training.classes.len() as f64,
            "the table of levels by class",
        )?;
        let of_class = |rows: Vec<usize>| {
            let mut counts = vec![alpha; levels];
            rows.into_iter().for_each(|row| counts[codes[row] as usize] += training.weight(row));
            let total: f64 = counts.iter().sum();
            counts.iter().map(|count| (count / total).ln()).collect()
        };
        Ok(Factor::Levels {
            feature,
            log_probabilities: rows_by_class(training, feature).into_iter().map(of_class).collect(),
        })
    }

    fn densities(
        &self,
        training: &Training,
        set: &[usize],
        scales: Vec<Scale>,
        exec: &Exec,
    ) -> Result<Factor> {
        let classes =
            exec.each(rows_by_class(training, set[0]).into_iter().zip(scales), |(rows, scale)| {
                let density = Estimate::new(
                    pick(training, set, &rows),
                    scale.checked(set.len(), self.settings.metric)?,
                );
                density.prepare_for_tails(self.settings, exec)?;
                Ok(density)
            })?;
        Ok(Factor::Densities { features: set.to_vec(), classes })
    }

    /// The bandwidths that `rule` gives the classes for one set of features.
    fn group(&self, rule: Rule, training: &Training, set: &[usize], exec: &Exec) -> Result<Group> {
        let (Settings { kernel, metric, .. }, dims) = (self.settings, set.len());
        let unit = kernel.axis_sd(metric, dims);
        let present: Vec<usize> =
            (0..training.rows).filter(|&row| !training.column(set[0])[row].is_nan()).collect();
        let all = pick(training, set, &present);
        let classes: Vec<Points> =
            rows_by_class(training, set[0]).iter().map(|rows| pick(training, set, rows)).collect();
        let class_rows = (all.rows as f64 / classes.len() as f64).max(1.0);
        let floor = |column| match metric {
            Metric::Haversine => 0.0,
            _ => rounding_floor(column) / unit,
        };
        let mut floors: Vec<f64> = all.columns().into_iter().map(floor).collect();
        // The spread of all rows is robust, but overstates that of classes which lie far apart.
        let factor = thumb(rule, class_rows, dims) / unit;
        let overall = spreads(&all, metric, exec)?;
        let mut shared: Vec<f64> = (0..dims)
            .map(|axis| factor * or_unit(pooled_sd(&classes, axis, overall[axis]), 0.0))
            .collect();
        if metric == Metric::Haversine {
            shared = vec![shared[0].max(shared[1]); 2];
        }
        let thumbs = matches!(rule, Rule::Auto | Rule::Scott | Rule::Silverman | Rule::Loo);
        // A flag or a code, whose values the kernel tells apart. Unequal bandwidths would give the
        // classes unequal peaks on each value, and a selector's floor would blur them.
        let discrete: Vec<bool> = shared.iter().zip(&floors).map(|(h, floor)| h < floor).collect();
        for (floor, _) in floors.iter_mut().zip(&discrete).filter(|(_, is)| self.shared || **is) {
            *floor *= shared_floor_share(class_rows);
        }
        if self.shared && thumbs {
            return Ok(Group {
                features: set.to_vec(),
                bandwidths: vec![shared; classes.len()],
                floors,
            });
        }
        let mut bandwidths = exec.each(classes.iter(), |points| {
            let rule = if rule == Rule::Loo { Rule::Auto } else { rule };
            let (own, spreads) = (
                select(rule, points, None, self.settings, exec)?.0,
                spreads(points, metric, exec)?,
            );
            let settle = |axis: usize| {
                if spreads[axis].is_normal() && !discrete[axis] {
                    own[axis].max(LEAST_SHARE * shared[axis])
                } else {
                    shared[axis]
                }
            };
            Ok((0..dims).map(settle).collect::<Vec<f64>>())
        })?;
        if self.shared {
            let sizes: Vec<f64> = classes.iter().map(Points::total_weight).collect();
            let logs =
                |axis: usize| bandwidths.iter().map(|own| own[axis].ln()).collect::<Vec<_>>();
            bandwidths =
                vec![
                    (0..dims).map(|axis| stats::mean(&logs(axis), Some(&sizes)).exp()).collect();
                    classes.len()
                ];
        }
        Ok(Group { features: set.to_vec(), bandwidths, floors })
    }
}

/// The standard deviation within classes along one axis, if it is positive and below `overall`.
fn pooled_sd(classes: &[Points], axis: usize, overall: f64) -> f64 {
    let (mut squares, mut total, mut rows) = (0.0, 0.0, 0);
    for points in classes {
        let sd = stats::mean_and_sd(points.columns()[axis], points.weights()).1 / overall;
        (squares, total, rows) = (
            squares + points.total_weight() * sd * sd,
            total + points.total_weight(),
            rows + points.rows,
        );
    }
    let ratio = (squares / total * rows as f64 / (rows - classes.len()) as f64).sqrt();
    if ratio > 0.0 { overall * ratio.min(1.0) } else { overall }
}

impl Group {
    /// A class's bandwidth at a multiple of the rule's.
    pub fn scale(&self, class: usize, multiple: f64, settings: Settings) -> Scale {
        let each = self.bandwidths[class]
            .iter()
            .zip(&self.floors)
            .map(|(h, &floor)| floor.max(multiple * h));
        Scale::of_columns(each.collect(), settings.metric)
    }
}
