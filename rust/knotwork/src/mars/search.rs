//! Finds the best candidate of a step among all pairs of a parent and a variable, in parallel, and
//! decides which pairs keep their work between steps.

use super::basis::Basis;
use super::grid::Spans;
use super::job::{self, Heights, Job, Scratch, Slot};
use super::pair::{Candidate, Rules, TIE, first_best};
use super::params::Params;
use super::sweep::Ramp;
use super::term::{Shape, Term};
use super::variable::{Role, Variable};
use crate::num::{memory, simd};
use crate::{Block, Exec, Result, Training};

const DEFAULT_FAST_PARENTS: usize = 5;
/// The most parents that share one gathering of the newest columns; their products wait in memory.
const GROUP_PARENTS: usize = 32;
/// A column is sorted by every variable once a ramp in it covers one row in this many.
const SHARED_COVER: usize = 4;

struct Parent {
    term: Term,
    /// The scaled value in every row.
    values: Vec<f64>,
    /// How many of those are not 0.
    covered: usize,
    spans: Spans,
    slots: Vec<Slot>,
    keeps_sums: bool,
    /// For each variable in turn, the covered rows' places in their chunks, if the cache had room.
    places: Vec<u16>,
    /// Their values, unless those are all 1 or follow from `ramp`.
    listed: Vec<f64>,
    /// The feature of its only factor with a slope, if that is among the sorted ones.
    ramp: Option<(usize, Ramp)>,
    /// The best score at its last search, and the steps since: what the fast queue goes by.
    promise: f64,
    age: usize,
}

/// The winner of a step.
pub(super) struct Found {
    pub parent: Term,
    pub feature: usize,
    pub candidate: Candidate,
    place: (usize, usize),
}

pub(super) struct Search<'a> {
    params: &'a Params,
    training: &'a Training,
    variables: &'a [Variable],
    /// The groups of features within which products are allowed.
    groups: Option<Vec<Vec<usize>>>,
    parents: Vec<Parent>,
    /// For some features, their values in the order of each variable in turn. All the parents that
    /// slope in one feature share these, so each need only list its rows.
    sorted: Vec<Vec<f64>>,
    /// The bytes left in the cache.
    budget: usize,
    scratch: std::sync::Mutex<Vec<Scratch>>,
}

impl<'a> Search<'a> {
    pub fn new(
        params: &'a Params,
        training: &'a Training,
        variables: &'a [Variable],
    ) -> Result<Self> {
        let find = |group: &Vec<super::ColumnRef>| {
            group.iter().map(|c| c.find(&training.schema, "interactions")).collect()
        };
        let groups = params
            .interactions
            .as_ref()
            .map(|groups| groups.iter().map(find).collect())
            .transpose()?;

        Ok(Self {
            params,
            training,
            variables,
            groups,
            parents: Vec::new(),
            sorted: vec![Vec::new(); training.width()],
            budget: params.cache_bytes,
            scratch: Default::default(),
        })
    }

    fn may_join(&self, term: &Term, feature: usize) -> bool {
        let within = |group: &Vec<usize>| {
            group.contains(&feature) && term.factors.iter().all(|f| group.contains(&f.feature))
        };
        term.factors.iter().all(|factor| factor.feature != feature)
            && (term.factors.is_empty()
                || self.groups.as_ref().is_none_or(|groups| groups.iter().any(within)))
    }

    /// Makes `term`, which the basis must span, a parent if it can take another factor.
    pub fn offer(&mut self, term: Term, basis: &Basis<'_>, exec: &Exec) -> Result<()> {
        let open: Vec<bool> =
            self.variables.iter().map(|variable| self.may_join(&term, variable.feature)).collect();
        if term.factors.len() >= self.params.max_degree || !open.contains(&true) {
            return Ok(());
        }
        let rows = self.training.rows;
        let mut values = memory::matrix(rows, 1, "a parent term")?;
        let covered = simd::vectorize(
            #[inline(always)]
            || {
                for (at, block) in values.chunks_mut(Block::MAX_ROWS).enumerate() {
                    basis.unweighted(&term, at * Block::MAX_ROWS, block);
                }
                values.iter().filter(|&&value| value != 0.0).count()
            },
        );
        let spans =
            Spans::new(self.params, rows, self.variables.len(), covered, !term.factors.is_empty());
        // Beside a main effect, a product with an indicator also fits the rows that it leaves out.
        let indicator = term.factors.last().is_some_and(|factor| !factor.shape.has_unit());
        if indicator && rows - covered < spans.support {
            return Ok(());
        }
        let sum_bytes = |variable: &Variable| match &variable.role {
            Role::Free => {
                (covered.min(variable.rows.len()) / spans.step) * 8 * (6 + basis.responses)
            }
            Role::Given(knots) => knots.len() * 8 * (6 + basis.responses),
            Role::Levels(count) => {
                covered.min(*count) * 8 * (self.params.terms() + basis.responses)
            }
        };
        let cover_len = (covered + 1) * self.variables.len();
        let keeps_sums = self.spend(self.variables.iter().map(|v| 512 + sum_bytes(v)).sum(), 0);
        // Covers are larger than sums and cheaper to make again, so they leave room for later sums.
        let reserve = self.params.cache_bytes / 5;
        let ramp = if keeps_sums { self.ramp(&term, covered, reserve, basis, exec)? } else { None };
        let lists = ramp.is_none() && term.factors.iter().any(|factor| factor.shape.has_unit());
        let cover_bytes = cover_len * if lists { 10 } else { 2 };
        let cover_len = if keeps_sums && self.spend(cover_bytes, reserve) { cover_len } else { 0 };
        self.parents.push(Parent {
            term,
            values,
            covered,
            spans,
            slots: open
                .into_iter()
                .map(|open| if open { Slot::Open } else { Slot::Closed })
                .collect(),
            keeps_sums,
            places: memory::matrix(cover_len, 1, "the search's cache")?,
            listed: memory::matrix(cover_len, usize::from(lists), "the search's cache")?,
            ramp,
            promise: f64::INFINITY,
            age: 0,
        });
        Ok(())
    }

    /// `term` as a ramp in one of the sorted features, which gain its own if that pays.
    fn ramp(
        &mut self,
        term: &Term,
        covered: usize,
        reserve: usize,
        basis: &Basis<'_>,
        exec: &Exec,
    ) -> Result<Option<(usize, Ramp)>> {
        let mut sloped = term.factors.iter().filter(|factor| factor.shape.has_unit());
        let (Some(factor), None) = (sloped.next(), sloped.next()) else { return Ok(None) };
        let (rows, count) = (self.training.rows, self.variables.len());
        if self.sorted[factor.feature].is_empty() {
            if covered * SHARED_COVER < rows || !self.spend(8 * rows * count, reserve) {
                return Ok(None);
            }
            let mut sorted = memory::matrix(rows, count, "the search's cache")?;
            let (column, exec) =
                (self.training.column(factor.feature), exec.sized(sorted.len() as f64));
            exec.each(sorted.chunks_mut(rows).zip(self.variables), |(out, variable)| {
                out.iter_mut()
                    .zip(&variable.rows)
                    .for_each(|(out, &row)| *out = column[row as usize]);
                Ok(())
            })?;
            self.sorted[factor.feature] = sorted;
        }
        let falls = matches!(factor.shape, Shape::Hinge { above: false, .. });
        let ramp = Ramp {
            knot: factor.shape.knot().unwrap_or_default(),
            slope: if falls { -basis.unit(term) } else { basis.unit(term) },
            whole: term.factors.len() == 1 && matches!(factor.shape, Shape::Hinge { .. }),
        };
        Ok(Some((factor.feature, ramp)))
    }

    fn spend(&mut self, bytes: usize, reserve: usize) -> bool {
        let affordable = bytes + reserve <= self.budget;
        self.budget -= if affordable { bytes } else { 0 };
        affordable
    }

    /// Bars the pair behind `found`, whose terms turned out to add nothing.
    pub fn close(&mut self, found: &Found) {
        self.parents[found.place.0].slots[found.place.1] = Slot::Closed;
    }

    /// Drops every parent but the intercept.
    pub fn close_interactions(&mut self) {
        self.parents.truncate(1);
    }

    /// Which parents this step searches. Fast MARS (Friedman 1993) ranks them by their last score,
    /// and moves each up one place for every step that it has waited.
    fn searched(&self) -> Vec<bool> {
        let mut searched = vec![!self.params.use_fast; self.parents.len()];
        let mut ranked: Vec<usize> = (0..self.parents.len()).collect();
        ranked.sort_by(|&a, &b| self.parents[b].promise.total_cmp(&self.parents[a].promise));
        let mut queue: Vec<(isize, usize)> = ranked
            .into_iter()
            .zip(0..)
            .map(|(at, rank)| (rank - self.parents[at].age as isize, at))
            .collect();
        queue.sort_unstable();
        let count = self.params.fast_k.unwrap_or(DEFAULT_FAST_PARENTS);
        queue.into_iter().take(count).for_each(|(_, at)| searched[at] = true);
        searched
    }

    pub fn best(&mut self, basis: &Basis<'_>, rules: &Rules, exec: &Exec) -> Result<Option<Found>> {
        let searched = self.searched();
        let count = searched.iter().filter(|&&searched| searched).count();
        let mut jobs: Vec<Vec<Job<'_>>> =
            self.variables.iter().map(|_| Vec::with_capacity(count)).collect();
        let mut work = 0;
        for (at, parent) in self.parents.iter_mut().enumerate() {
            parent.age += 1;
            if !searched[at] {
                continue;
            }
            (parent.promise, parent.age) = (0.0, 0);
            let Parent { ref values, covered, spans, keeps_sums, ramp, .. } = *parent;
            let mut places = parent.places.chunks_mut(covered + 1);
            let mut listed = parent.listed.chunks_mut(covered + 1);
            for (variable, (slot, jobs)) in parent.slots.iter_mut().zip(&mut jobs).enumerate() {
                let (places, listed) = (places.next(), listed.next());
                let heights = match ramp {
                    Some((feature, ramp)) => {
                        Heights::Ramp(ramp, &self.sorted[feature][variable * values.len()..])
                    }
                    None => listed.map_or(Heights::Ones, Heights::Listed),
                };
                if !matches!(slot, Slot::Closed) {
                    work += covered.min(self.variables[variable].rows.len()) + 200;
                    jobs.push(Job { parent: at, values, spans, keeps_sums, slot, places, heights });
                }
            }
        }
        // Threads fall asleep between steps, so a step must be long to be worth waking them.
        // A pair's sums do not depend on its group, so groups may follow the number of threads.
        let exec = exec.sized(work as f64 / 3.0);
        let shares = (2 * exec.threads() - 1).div_ceil(self.variables.len().max(1));
        let tasks = jobs.iter_mut().enumerate().flat_map(|(variable, jobs)| {
            let size = jobs.len().div_ceil(shares).clamp(1, GROUP_PARENTS);
            jobs.chunks_mut(size).map(move |group| (variable, group))
        });
        let (params, variables, spare) = (self.params, self.variables, &self.scratch);
        let score = |parent: usize, candidate: &Candidate| {
            let hurdle = if parent > 0 { params.interaction_penalty } else { 0.0 };
            rules.score(candidate.gain, candidate.charge + hurdle)
        };
        let results = exec.each(tasks, |(variable, group)| {
            let mut scratch =
                spare.lock().ok().and_then(|mut spare| spare.pop()).unwrap_or_default();
            let mut found =
                job::run(group, &variables[variable], basis, rules, &mut scratch, &exec)?;
            spare.lock().into_iter().for_each(|mut spare| spare.push(std::mem::take(&mut scratch)));
            // Only the fast queue has a use for those that cannot win, and wide tables have millions.
            let top = found.iter().map(|(parent, found)| score(*parent, found)).fold(0.0, f64::max);
            found.retain(|(parent, found)| {
                params.use_fast || score(*parent, found) >= top * (1.0 - TIE)
            });
            found.shrink_to_fit();
            Ok(found.into_iter().map(move |(parent, candidate)| ((parent, variable), candidate)))
        })?;
        let mut found: Vec<_> = results.into_iter().flatten().collect();
        found.sort_unstable_by_key(|(place, _)| *place);
        let scores: Vec<f64> =
            found.iter().map(|((parent, _), found)| score(*parent, found)).collect();
        for (((parent, _), _), &score) in found.iter().zip(&scores) {
            self.parents[*parent].promise = self.parents[*parent].promise.max(score);
        }
        Ok(first_best(&scores).map(|best| found.swap_remove(best)).map(|(place, candidate)| {
            Found {
                parent: self.parents[place.0].term.clone(),
                feature: self.variables[place.1].feature,
                candidate,
                place,
            }
        }))
    }
}
