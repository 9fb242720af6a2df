//! The forward pass: adds the best candidate until a stop rule holds.

use super::basis::Basis;
use super::pair::Rules;
use super::params::Params;
use super::search::Search;
use super::term::Term;
use super::trace::{EXACT, Gcv, Stage, Stop};
use super::variable::Variable;
use crate::{Exec, Result, Training};

/// The pass ends after this many steps without a new least GCV. Later terms mostly fit noise, and
/// give pruning more chances to keep some of it.
const PATIENCE: usize = 3;

/// After this many interactions are refused in a row, the present parents offer no more.
const MAX_REFUSALS: usize = 50;

pub(super) struct Forward {
    pub terms: Vec<Term>,
    /// The degrees of freedom that each term is charged beyond the usual.
    pub charges: Vec<f64>,
    pub stages: Vec<Stage>,
    pub stop: Stop,
}

/// Grows `basis`, which starts as the intercept alone.
pub(super) fn grow(
    params: &Params,
    training: &Training,
    variables: &[Variable],
    basis: &mut Basis<'_>,
    gcv: Gcv,
    exec: &Exec,
) -> Result<Forward> {
    let total = basis.rss;
    let first = Stage { terms: 1, unexplained: f64::from(total > 0.0), parameters: 1.0 };
    let mut pass = Forward {
        terms: vec![Term::default()],
        charges: vec![0.0],
        stages: vec![first],
        stop: Stop::NoGain,
    };
    let mut search = Search::new(params, training, variables)?;
    search.offer(Term::default(), basis, exec)?;
    exec.plan(params.terms() - 1);
    let mut refusals = 0;
    pass.stop = loop {
        if let Some(stop) = pass.finished(params, gcv) {
            break stop;
        }
        let rules = Rules {
            room: params.terms() - pass.terms.len(),
            variance: basis.rss / (training.rows - pass.terms.len()).max(1) as f64,
            allow_linear: params.allow_linear,
        };
        let found = search.best(basis, &rules, exec)?;
        let Some(found) = found.filter(|found| found.candidate.gain > EXACT * total) else {
            break Stop::NoGain;
        };
        if found.candidate.gain < params.thresh * total {
            break Stop::SmallGain;
        }
        let before = pass.terms.len();
        let times = |shape: &super::Shape| found.parent.times(found.feature, shape.clone());
        let terms: Vec<Term> = found.candidate.shapes.iter().map(times).collect();
        let cautious = !found.parent.factors.is_empty() && params.interaction_penalty > 0.0;
        for terms in terms.rchunks(2).rev() {
            let kept = basis.add(terms, cautious, exec)?;
            pass.terms.extend(
                terms.iter().zip(kept).filter(|(_, kept)| *kept).map(|(term, _)| term.clone()),
            );
        }
        if pass.terms.len() == before {
            search.close(&found);
            refusals += 1;
            if refusals == MAX_REFUSALS {
                search.close_interactions();
            }
            continue;
        }
        refusals = 0;
        pass.charges.resize(pass.terms.len(), found.candidate.charge);
        for parent in pass.terms[before..]
            .iter()
            .cloned()
            .chain(found.candidate.complement.as_ref().map(times))
        {
            search.offer(parent, basis, exec)?;
        }
        let parameters = gcv.parameters(pass.terms.len(), pass.charges.iter().sum());
        pass.stages.push(Stage {
            terms: pass.terms.len(),
            unexplained: basis.rss / total,
            parameters,
        });
        exec.advance(pass.terms.len() - before);
    };
    exec.advance(params.terms() - pass.terms.len());
    Ok(pass)
}

impl Forward {
    /// How many of the terms came before the steps that luck explains.
    ///
    /// GCV charges nothing for the choice among columns, and with more columns than rows the best of
    /// them always looks good. So, as in the extended BIC, each step must pay `2 ln(columns)`, and
    /// `ln(rows)` a term, out of its fall in deviance; with fewer columns than rows, that share of it.
    pub fn credible(&self, rows: usize, columns: usize) -> usize {
        let share = (columns as f64 / rows as f64).min(1.0);
        let (mut balance, mut best) = (0.0, (0.0, 1));
        for (before, after) in self.stages.iter().zip(&self.stages[1..]) {
            let gain = (rows - before.terms) as f64
                * (before.unexplained / after.unexplained.max(EXACT)).ln();
            let terms = (after.terms - before.terms) as f64;
            balance += gain - share * (2.0 * (columns as f64).ln() + terms * (rows as f64).ln());
            if balance > best.0 {
                best = (balance, after.terms);
            }
        }
        best.1
    }

    fn finished(&self, params: &Params, gcv: Gcv) -> Option<Stop> {
        let last = self.stages.last()?;
        let scores = self.stages.iter().map(|stage| gcv.score(stage)).enumerate();
        let (best, _) = scores.min_by(|a, b| a.1.total_cmp(&b.1))?;
        let stalled = self.stages.len() - 1 - best >= PATIENCE || gcv.score(last).is_infinite();
        if last.unexplained <= params.thresh.max(EXACT) {
            Some(Stop::Explained)
        } else if last.terms >= params.terms() {
            Some(Stop::MaxTerms)
        } else {
            (stalled && params.thresh > 0.0).then_some(Stop::Overfitting)
        }
    }
}
