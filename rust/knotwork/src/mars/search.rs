//! Finds the best candidate of a step among all pairs of a parent and a variable, in parallel, and
//! decides which pairs keep their work between steps.

use super::basis::{Basis, PANEL};
use super::grid::Spans;
use super::pair::{Candidate, Lanes, Pair, Rules, first_best};
use super::params::Params;
use super::sweep::{self, CHUNK, Cover, Record, Sweep};
use super::term::Term;
use super::variable::{Role, Variable};
use crate::num::{memory, simd};
use crate::{Block, Exec, Result, Training};

const DEFAULT_FAST_PARENTS: usize = 5;
/// The most parents that share one gathering of the newest columns; their products wait in memory.
const GROUP_PARENTS: usize = 32;

/// One variable's standing under one parent.
enum Slot {
    /// The variable is in the parent already, may not join it, or has failed there.
    Closed,
    /// No sums yet, or none kept.
    Open,
    Kept(Box<Pair>),
}

struct Parent {
    term: Term,
    /// The scaled, weighted value in every row.
    values: Vec<f64>,
    /// How many of those are not 0.
    covered: usize,
    spans: Spans,
    slots: Vec<Slot>,
    keeps_sums: bool,
    /// Each variable's [`Cover`], one after another, if the cache had room for them.
    positions: Vec<u32>,
    sorted_values: Vec<f64>,
    /// The best score at its last search, and the steps since: what the fast queue goes by.
    promise: f64,
    age: usize,
}

/// A parent as one task sees it, for one variable.
struct Job<'a> {
    parent: usize,
    values: &'a [f64],
    spans: Spans,
    keeps_sums: bool,
    slot: &'a mut Slot,
    kept_cover: Option<(&'a mut [u32], &'a mut [f64])>,
}

#[derive(Default)]
struct Scratch {
    records: Vec<Record<2>>,
    newest_products: Vec<[f64; 2]>,
    panel_products: Vec<[f64; PANEL]>,
    positions: Vec<u32>,
    values: Vec<f64>,
    gains: Vec<f64>,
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
    pub fn offer(&mut self, term: Term, basis: &Basis<'_>) -> Result<()> {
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
                    basis.values(&term, at * Block::MAX_ROWS, block);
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
            Role::Free => (covered / spans.step) * 8 * (6 + basis.responses),
            Role::Given(knots) => knots.len() * 8 * (6 + basis.responses),
            Role::Levels(count) => {
                covered.min(*count) * 8 * (self.params.terms() + basis.responses)
            }
        };
        let cover_len = (covered + 1) * self.variables.len();
        let keeps_sums = self.spend(self.variables.iter().map(|v| 512 + sum_bytes(v)).sum(), 0);
        // Covers are larger than sums and cheaper to make again, so they leave room for later sums.
        let reserve = self.params.cache_bytes / 5;
        let cover_len =
            if keeps_sums && self.spend(12 * cover_len, reserve) { cover_len } else { 0 };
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
            positions: memory::matrix(cover_len, 1, "the search's cache")?,
            sorted_values: memory::matrix(cover_len, 1, "the search's cache")?,
            promise: f64::INFINITY,
            age: 0,
        });
        Ok(())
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
        let mut jobs: Vec<Vec<Job<'_>>> = self.variables.iter().map(|_| Vec::new()).collect();
        let mut work = 0;
        for (at, parent) in self.parents.iter_mut().enumerate() {
            parent.age += 1;
            if !searched[at] {
                continue;
            }
            (parent.promise, parent.age) = (0.0, 0);
            let Parent { ref values, covered, spans, keeps_sums, .. } = *parent;
            let mut covers = parent
                .positions
                .chunks_mut(covered + 1)
                .zip(parent.sorted_values.chunks_mut(covered + 1));
            for (slot, jobs) in parent.slots.iter_mut().zip(&mut jobs) {
                let kept_cover = covers.next();
                if !matches!(slot, Slot::Closed) {
                    work += covered + 200;
                    jobs.push(Job { parent: at, values, spans, keeps_sums, slot, kept_cover });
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
        let (variables, spare) = (self.variables, &self.scratch);
        let lanes = Lanes::new(basis, basis.newest_place, basis.newest_place);
        let results = exec.each(tasks, |(variable, group)| {
            let mut scratch =
                spare.lock().ok().and_then(|mut spare| spare.pop()).unwrap_or_default();
            sweep_newest(group, &variables[variable], basis, &lanes, &mut scratch);
            let mut found = Vec::new();
            for job in group {
                exec.check()?;
                let candidate = job.best(&variables[variable], basis, rules, &mut scratch);
                found.extend(candidate.map(|candidate| ((job.parent, variable), candidate)));
            }
            spare.lock().into_iter().for_each(|mut spare| spare.push(std::mem::take(&mut scratch)));
            Ok(found)
        })?;
        let mut found: Vec<_> = results.into_iter().flatten().collect();
        found.sort_unstable_by_key(|(place, _)| *place);
        let hurdle = |parent: usize| if parent > 0 { self.params.interaction_penalty } else { 0.0 };
        let scores: Vec<f64> = found
            .iter()
            .map(|((parent, _), c)| rules.score(c.gain, c.charge + hurdle(*parent)))
            .collect();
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

/// Updates the pairs that lack only the newest columns. Those are sorted once, a chunk at a time, for
/// all of them.
fn sweep_newest(
    group: &mut [Job<'_>],
    variable: &Variable,
    basis: &Basis<'_>,
    lanes: &Lanes<2>,
    scratch: &mut Scratch,
) {
    let ready = group.iter_mut().filter_map(|job| match (&mut *job.slot, &job.kept_cover) {
        (Slot::Kept(pair), Some((positions, values))) if pair.seen == basis.newest_place => Some((
            Cover { positions: &positions[..pair.covered], values: &values[..pair.covered] },
            pair,
        )),
        _ => None,
    });
    let ready: Vec<_> = ready.collect();
    if ready.is_empty() {
        return;
    }
    let needed = ready.iter().map(|(_, pair)| pair.products()).sum::<usize>();
    scratch.newest_products.resize(needed.max(scratch.newest_products.len()), [0.0; 2]);
    scratch.records.resize(CHUNK, [[0.0; 2]; 2]);
    let records = &mut scratch.records.as_chunks_mut().0[0];
    let mut rest = &mut scratch.newest_products[..];
    let mut sweeps = Vec::with_capacity(ready.len());
    for (cover, pair) in ready {
        sweeps.push((
            Sweep::START,
            cover,
            rest.split_off_mut(..pair.products()).unwrap_or_default(),
            pair,
        ));
    }
    for start in (0..variable.rows.len()).step_by(CHUNK) {
        sweep::gather(&basis.newest, variable, start, records);
        for (sweep, cover, products, pair) in &mut sweeps {
            let positions = &cover.positions[..pair.chunk_ends[start / CHUNK] as usize];
            sweep.chunk(
                Cover { positions, ..*cover },
                &pair.grid,
                variable.scale,
                records,
                products,
            );
        }
    }
    for (sweep, _, products, pair) in sweeps {
        pair.absorb(products, &sweep.sums, lanes);
        pair.seen = basis.places();
    }
}

impl Job<'_> {
    /// Brings the pair up to date, making whatever the cache does not hold, and scores it.
    fn best(
        &mut self,
        variable: &Variable,
        basis: &Basis<'_>,
        rules: &Rules,
        scratch: &mut Scratch,
    ) -> Option<Candidate> {
        let kept = match std::mem::replace(self.slot, Slot::Open) {
            Slot::Kept(pair) => Some(pair),
            _ => None,
        };
        let pair = match kept {
            Some(pair) if pair.seen == basis.places() => pair,
            kept => self.catch_up(kept, variable, basis, scratch),
        };
        let candidate = pair.best(variable, rules, &mut scratch.gains);
        if self.keeps_sums {
            *self.slot = Slot::Kept(pair);
        }
        candidate
    }

    fn catch_up(
        &mut self,
        kept: Option<Box<Pair>>,
        variable: &Variable,
        basis: &Basis<'_>,
        scratch: &mut Scratch,
    ) -> Box<Pair> {
        let listed = kept.as_ref().filter(|_| self.kept_cover.is_some()).map(|pair| pair.covered);
        let (positions, values) = match &mut self.kept_cover {
            Some((positions, values)) => (&mut **positions, &mut **values),
            None => {
                scratch.positions.resize(self.values.len() + 1, 0);
                scratch.values.resize(self.values.len() + 1, 0.0);
                (&mut scratch.positions[..], &mut scratch.values[..])
            }
        };
        let count =
            listed.unwrap_or_else(|| sweep::cover(self.values, variable, positions, values));
        let cover = Cover { positions: &positions[..count], values: &values[..count] };
        let mut pair = kept
            .unwrap_or_else(|| Box::new(Pair::new(variable, cover, self.spans, basis.responses)));
        pair.catch_up(variable, cover, basis, &mut scratch.panel_products);
        pair
    }
}
