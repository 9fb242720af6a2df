//! What a linear model says about itself: its summary, attributes and warnings.

use super::{Fit, Model, Penalty};
use crate::Predictor;
use crate::report::text::{count, number};
use crate::report::{Attribute, Report, Table};

pub(super) fn summary(model: &Model) -> Report {
    let penalty = match model.penalty() {
        Penalty::ElasticNet { alpha, l1_ratio: 1.0 }
        | Penalty::Group { alpha, l1_ratio: 0.0, .. }
        | Penalty::Generalized { alpha } => format!("alpha = {}", number(*alpha)),
        Penalty::ElasticNet { alpha, l1_ratio } | Penalty::Group { alpha, l1_ratio, .. } => {
            format!("alpha = {}, l1_ratio = {}", number(*alpha), number(*l1_ratio))
        }
        Penalty::Fused { alpha, fusion, .. } => {
            format!("alpha = {}, fusion = {}", number(*alpha), number(*fusion))
        }
    };
    let mut report = Report::new(format!("{} with {penalty}", model.name()));
    if let Some(search) = model.search() {
        let (mean, error) = search.curve.mean_and_error(search.chosen[0], search.chosen[1]);
        let folds = count(search.curve.errors[0][0].len(), "fold");
        report = report.text(format!(
            "Held-out mean squared error over {folds}: {} ± {}",
            number(mean),
            number(error)
        ));
    }
    for (target, fit) in model.fits().iter().enumerate() {
        let heading =
            if model.outputs() > 1 { format!("Target {target}: ") } else { String::new() };
        let used = fit.coefficients.iter().filter(|&&value| value != 0.0).count();
        report = report.text(format!(
            "{heading}{used} of {} in use, {} degrees of freedom, duality gap {:.1e}\nIntercept: {}",
            count(fit.coefficients.len(), "term"),
            number(fit.df),
            fit.gap,
            number(fit.intercept),
        ));
        if used > 0 {
            report = report.table(match model.penalty() {
                Penalty::Fused { block_of, .. } => segments(model, block_of, false),
                _ => terms(model, std::slice::from_ref(fit), false),
            });
        }
    }
    report
}

/// The coefficients of `fits` by term, with or without the terms that are zero.
fn terms(model: &Model, fits: &[Fit], with_zeros: bool) -> Table {
    let shown = |&term: &usize| with_zeros || fits.iter().any(|fit| fit.coefficients[term] != 0.0);
    let terms: Vec<usize> = (0..model.terms().len()).filter(shown).collect();
    let mut table = Table::default().with("term", terms.iter().map(|&term| model.term_name(term)));
    if let Penalty::Group { labels, group_of, .. } = model.penalty() {
        table = table.with("group", terms.iter().map(|&term| labels[group_of[term]].clone()));
    }
    fits.iter().enumerate().fold(table, |table, (target, fit)| {
        let name =
            if fits.len() > 1 { format!("coefficient_{target}") } else { "coefficient".into() };
        table.with(name, terms.iter().map(|&term| fit.coefficients[term]))
    })
}

/// One row for each block of fused coefficients.
fn segments(model: &Model, block_of: &[usize], with_zeros: bool) -> Table {
    let coefficients = &model.fits()[0].coefficients;
    let mut terms: Vec<usize> =
        (0..block_of.len()).filter(|&term| with_zeros || coefficients[term] != 0.0).collect();
    terms.sort_by_key(|&term| block_of[term]);
    let blocks = || terms.chunk_by(|&a, &b| block_of[a] == block_of[b]);
    Table::default()
        .with("first", blocks().map(|block| model.term_name(block[0])))
        .with("last", blocks().map(|block| model.term_name(block[block.len() - 1])))
        .with("size", blocks().map(<[usize]>::len))
        .with("coefficient", blocks().map(|block| coefficients[block[0]]))
}

fn groups(model: &Model, labels: &[String], group_of: &[usize]) -> Table {
    let (mut sizes, mut norms) = (vec![0_usize; labels.len()], vec![0.0; labels.len()]);
    for (&group, &coefficient) in group_of.iter().zip(&model.fits()[0].coefficients) {
        sizes[group] += 1;
        norms[group] = libm::hypot(norms[group], coefficient);
    }
    Table::default().with("group", labels.iter().cloned()).with("size", sizes).with("norm", norms)
}

pub(super) fn attribute(model: &Model, name: &str) -> Option<Attribute> {
    let fits = model.fits();
    let each = |value: fn(&Fit) -> f64| match fits {
        [fit] => value(fit).into(),
        _ => fits.iter().map(value).collect::<Vec<_>>().into(),
    };
    Some(match (name, model.penalty()) {
        ("coef", _) if fits.len() == 1 => fits[0].coefficients.clone().into(),
        ("coef", _) => {
            let values = fits.iter().flat_map(|fit| &fit.coefficients).copied().collect();
            Attribute::Array(vec![fits.len(), model.terms().len()], values)
        }
        ("intercept", _) => each(|fit| fit.intercept),
        ("dual_gap", _) => each(|fit| fit.gap),
        ("df", _) => each(|fit| fit.df),
        ("n_iter", _) if fits.len() == 1 => fits[0].iterations.into(),
        ("n_iter", _) => fits.iter().map(|fit| fit.iterations).collect::<Vec<_>>().into(),
        ("terms", _) => terms(model, fits, true).into(),
        (
            "alpha",
            Penalty::ElasticNet { alpha, .. }
            | Penalty::Group { alpha, .. }
            | Penalty::Fused { alpha, .. }
            | Penalty::Generalized { alpha },
        ) => (*alpha).into(),
        ("l1_ratio", Penalty::ElasticNet { l1_ratio, .. } | Penalty::Group { l1_ratio, .. }) => {
            (*l1_ratio).into()
        }
        ("groups", Penalty::Group { labels, group_of, .. }) => {
            groups(model, labels, group_of).into()
        }
        ("fusion", Penalty::Fused { fusion, .. }) => (*fusion).into(),
        ("blocks", Penalty::Fused { block_of, .. }) => block_of.clone().into(),
        ("segments", Penalty::Fused { block_of, .. }) => segments(model, block_of, true).into(),
        _ => return model.search()?.attribute(name),
    })
}

pub(super) fn warnings(model: &Model) -> Vec<String> {
    let stopped = |fit: &Fit| {
        let iterations = count(fit.iterations, "iteration");
        format!(
            "{} did not converge: after {iterations} its duality gap is {:.3e}; raise max_iter or tol, or replace columns that are nearly equal by their differences",
            model.name(),
            fit.gap
        )
    };
    let searched = model.search().and_then(|search| unconverged(search.unconverged));
    model.fits().iter().filter(|fit| !fit.converged).map(stopped).chain(searched).collect()
}

/// The warning for `steps` of a path that stopped short, if any did.
pub(super) fn unconverged(steps: usize) -> Option<String> {
    (steps > 0).then(|| {
        format!("{} along the path did not converge; raise max_iter or tol", count(steps, "fit"))
    })
}
