//! An orthonormal basis of the terms so far, with its triangular factor.
//!
//! Rows are scaled by the root of their weight. Columns are stored in panels of eight, row by row, so
//! that one cache line serves a sweep eight columns. The responses take the first places, which lets
//! the same sweep start a new candidate's sums.

use super::term::{Factor, Shape, Term};
use crate::num::{memory, simd};
use crate::{Block, Error, Exec, Result, Training};

pub(super) const PANEL: usize = 8;
const TILE: usize = Block::MAX_ROWS;
const TASK_ROWS: usize = 16 * TILE;
/// A column is dependent if the basis leaves less than this share of its sum of squares.
const DEPENDENT: f64 = 1e-10;
/// New columns are projected again until they are orthonormal to this, so errors cannot pile up.
const ORTHONORMAL: f64 = 1e-12;
const MAX_PROJECTIONS: usize = 4;
/// A row whose leverage is this close to 1 is fitted exactly, whatever its response.
const INTERPOLATED: f64 = 1e-8;

type Line = [f64; PANEL];

/// Eight columns, aligned so that a row is one cache line.
pub(super) struct Panel {
    values: Vec<f64>,
    skip: usize,
}

impl Panel {
    fn new(rows: usize) -> Result<Self> {
        let values: Vec<f64> = memory::matrix(rows + 1, PANEL, "the basis of terms")?;
        Ok(Self { skip: values.as_ptr().align_offset(size_of::<Line>()) % PANEL, values })
    }

    #[inline(always)]
    pub fn lines(&self) -> &[Line] {
        self.values[self.skip..].as_chunks().0
    }

    fn lines_mut(&mut self) -> &mut [Line] {
        self.values[self.skip..].as_chunks_mut().0
    }
}

/// The products of two new columns with each stored column, and with each other.
#[derive(Clone)]
struct Products {
    stored: Vec<[Line; 2]>,
    own: [f64; 3],
}

impl Products {
    fn plus(mut self, other: Self) -> Self {
        let values = self.stored.as_flattened_mut().as_flattened_mut();
        values
            .iter_mut()
            .zip(other.stored.as_flattened().as_flattened())
            .for_each(|(a, b)| *a += b);
        self.own.iter_mut().zip(other.own).for_each(|(a, b)| *a += b);
        self
    }

    fn with(&self, place: usize) -> [f64; 2] {
        self.stored[place / PANEL].map(|line| line[place % PANEL])
    }
}

pub(super) struct Basis<'a> {
    training: &'a Training,
    pub root_weights: Option<Vec<f64>>,
    pub responses: usize,
    pub panels: Vec<Panel>,
    /// The columns that the last call of `add` stored, or zeros, by row. They are scaled by the root
    /// weights once more, since the parents that they meet are not.
    pub newest: Vec<[f64; 2]>,
    /// The place of the first of them.
    pub newest_place: usize,
    /// For each place, its product with each response. The place of a response has -1 for itself.
    pub loadings: Vec<Vec<f64>>,
    /// For each term, its coordinates in the basis: a column of the triangular factor.
    pub factor: Vec<Vec<f64>>,
    /// By row, then by response.
    residuals: Vec<f64>,
    /// Each row's share in its own fitted value.
    leverages: Vec<f64>,
    pub rss: f64,
}

impl<'a> Basis<'a> {
    /// The basis of the intercept alone, for the centred responses `y`, one column after another.
    pub fn new(
        training: &'a Training,
        y: &[f64],
        weights: Option<&[f64]>,
        exec: &Exec,
    ) -> Result<Self> {
        let (rows, responses) = (training.rows, y.len() / training.rows);
        let root_weights: Option<Vec<f64>> =
            weights.map(|weights| weights.iter().map(|w| w.sqrt()).collect());
        let mut panels =
            (0..responses.div_ceil(PANEL)).map(|_| Panel::new(rows)).collect::<Result<Vec<_>>>()?;
        let mut residuals = memory::matrix(rows, responses, "the residuals")?;
        for (place, column) in y.chunks(rows).enumerate() {
            for (row, (line, value)) in
                panels[place / PANEL].lines_mut().iter_mut().zip(column).enumerate()
            {
                line[place % PANEL] = value * root_weights.as_ref().map_or(1.0, |roots| roots[row]);
                residuals[row * responses + place] = line[place % PANEL];
            }
        }
        let own = |place| (0..responses).map(|response| -f64::from(response == place)).collect();
        let mut basis = Self {
            training,
            root_weights,
            responses,
            panels,
            newest: memory::zeros(rows),
            newest_place: 0,
            loadings: (0..responses).map(own).collect(),
            factor: Vec::new(),
            residuals,
            leverages: memory::zeros(rows),
            rss: 0.0,
        };
        basis.add(&[Term::default()], false, exec)?;
        Ok(basis)
    }

    /// The number of places in use: the responses, then the terms.
    pub fn places(&self) -> usize {
        self.loadings.len()
    }

    /// The power of two by which `term` is multiplied here, so that the columns' units drop out.
    pub fn unit(&self, term: &Term) -> f64 {
        let features = self.training.schema.features();
        let unit = |factor: &Factor| {
            let [low, high] = features[factor.feature].range();
            let reach = match factor.shape {
                Shape::Hinge { knot, above: true } => high - knot,
                Shape::Hinge { knot, above: false } => knot - low,
                _ => high - low,
            };
            1.0 / crate::num::stats::power_of_two_near(reach)
        };
        term.factors.iter().filter(|factor| factor.shape.has_unit()).map(unit).product()
    }

    /// The scaled values of `term` in the rows from `start` on, at most a block of them.
    #[inline(always)]
    pub fn unweighted(&self, term: &Term, start: usize, out: &mut [f64]) {
        term.evaluate(self.training.block(start), out);
        let unit = self.unit(term);
        out.iter_mut().for_each(|value| *value *= unit);
    }

    /// Adds one or two terms, and says of each whether it was independent and so was kept.
    /// If `cautious`, neither is kept unless they lower the leave-one-out error.
    pub fn add(&mut self, terms: &[Term], cautious: bool, exec: &Exec) -> Result<[bool; 2]> {
        if let Some(term) = terms.iter().find(|term| !(1e-305..1e305).contains(&self.unit(term))) {
            let name = &super::term::names(std::slice::from_ref(term), &self.training.schema)[0];
            return Err(Error::Data(format!(
                "the term {name} leaves the range of a float; rescale its columns"
            )));
        }
        let exec = exec.sized((self.training.rows * (self.panels.len() + 1)) as f64 / 2.0);
        let mut new = std::mem::take(&mut self.newest);
        let mut products =
            self.pass(&mut new, &exec, &|start, tile| self.fill(terms, start, tile))?;
        // Each term is `coordinates` in the old basis plus `mix` times the two new columns.
        let mut coordinates = vec![[0.0; 2]; self.factor.len()];
        let mut mix = [1.0, 0.0, 1.0];
        let mut kept = [true, terms.len() > 1];
        for round in 0..MAX_PROJECTIONS {
            let old: Vec<[f64; 2]> =
                (self.responses..self.places()).map(|place| products.with(place)).collect();
            let [aa, ab, bb] = old
                .iter()
                .fold(products.own, |[aa, ab, bb], [a, b]| [aa - a * a, ab - a * b, bb - b * b]);
            let errors = [aa - f64::from(kept[0]), ab, bb - f64::from(kept[1])];
            if round > 0
                && errors.iter().chain(old.as_flattened()).all(|error| error.abs() <= ORTHONORMAL)
            {
                break;
            }
            kept[0] &= aa > DEPENDENT * products.own[0];
            let (first, cross) = if kept[0] { (aa.sqrt(), ab / aa.sqrt()) } else { (0.0, 0.0) };
            kept[1] &= bb - cross * cross > DEPENDENT * products.own[2];
            let second = if kept[1] { (bb - cross * cross).sqrt() } else { 0.0 };
            for (total, [a, b]) in coordinates.iter_mut().zip(&old) {
                *total = [total[0] + a * mix[0], total[1] + a * mix[1] + b * mix[2]];
            }
            mix = [first * mix[0], first * mix[1] + cross * mix[2], second * mix[2]];
            let mut along = products.stored;
            (0..self.responses).for_each(|at| {
                along[at / PANEL].iter_mut().for_each(|line| line[at % PANEL] = 0.0)
            });
            let inverse = [first, second].map(|norm| if norm > 0.0 { 1.0 / norm } else { 0.0 });
            products = self.pass(&mut new, &exec, &|start, tile| {
                self.project(&along, cross, inverse, start, tile)
            })?;
        }
        if cautious && !self.predicts_better(&new, &products, &exec)? {
            kept = [false; 2];
        }
        self.newest_place = self.places();
        for lane in (0..2).filter(|&lane| kept[lane]) {
            let own: &[f64] = if lane == 0 { &mix[..1] } else { &mix[1 + usize::from(!kept[0])..] };
            self.factor.push(
                coordinates.iter().map(|both| both[lane]).chain(own.iter().copied()).collect(),
            );
            self.store(
                &new,
                lane,
                (0..self.responses).map(|at| products.with(at)[lane]).collect(),
                &exec,
            )?;
        }
        if !kept[0] {
            new.iter_mut().for_each(|both| both.reverse());
        }
        for (both, root) in new.iter_mut().zip(self.root_weights.as_deref().unwrap_or_default()) {
            *both = both.map(|value| value * root);
        }
        self.newest = new;
        Ok(kept)
    }

    /// Lets `change` work on each tile of the new columns, and measures the result while it is in cache.
    fn pass(
        &self,
        new: &mut [[f64; 2]],
        exec: &Exec,
        change: &(dyn Fn(usize, &mut [[f64; 2]]) + Sync),
    ) -> Result<Products> {
        let zero = Products { stored: vec![[[0.0; PANEL]; 2]; self.panels.len()], own: [0.0; 3] };
        let parts = exec.chunks(new, TASK_ROWS, |first, rows| {
            let mut products = zero.clone();
            for (at, tile) in rows.chunks_mut(TILE).enumerate() {
                change(first + at * TILE, tile);
                self.measure(first + at * TILE, tile, &mut products);
            }
            products
        })?;
        Ok(parts.into_iter().fold(zero, Products::plus))
    }

    fn fill(&self, terms: &[Term], start: usize, tile: &mut [[f64; 2]]) {
        simd::vectorize(
            #[inline(always)]
            || {
                let mut values = [[0.0; TILE]; 2];
                for (term, out) in terms.iter().zip(&mut values) {
                    self.unweighted(term, start, &mut out[..tile.len()]);
                    if let Some(roots) = &self.root_weights {
                        out.iter_mut()
                            .zip(&roots[start..])
                            .for_each(|(value, root)| *value *= root);
                    }
                }
                for (both, (a, b)) in tile.iter_mut().zip(values[0].iter().zip(&values[1])) {
                    *both = [*a, *b];
                }
            },
        );
    }

    fn measure(&self, start: usize, tile: &[[f64; 2]], products: &mut Products) {
        for (panel, total) in self.panels.iter().zip(&mut products.stored) {
            super::sweep::panel_products(&panel.lines()[start..][..tile.len()], tile, total);
        }
        let own =
            tile.iter().fold([0.0; 3], |[aa, ab, bb], [a, b]| [aa + a * a, ab + a * b, bb + b * b]);
        products.own.iter_mut().zip(own).for_each(|(total, part)| *total += part);
    }

    /// Takes `along` the old columns off both new ones, `cross` times the first off the second, and scales.
    fn project(
        &self,
        along: &[[Line; 2]],
        cross: f64,
        inverse: [f64; 2],
        start: usize,
        tile: &mut [[f64; 2]],
    ) {
        super::sweep::subtract_panels(&self.panels, along, start, tile);
        for [a, b] in tile {
            *a *= inverse[0];
            *b = (*b - cross * *a) * inverse[1];
        }
    }

    /// Whether the new columns lower the sum of squared leave-one-out residuals, `e / (1 - leverage)`.
    /// They do not if their gain rests on a few rows, which is how wild extrapolations arise.
    fn predicts_better(&self, new: &[[f64; 2]], products: &Products, exec: &Exec) -> Result<bool> {
        let loadings: Vec<[f64; 2]> = (0..self.responses).map(|at| products.with(at)).collect();
        let gain: f64 = loadings.iter().map(|[p, q]| p * p + q * q).sum();
        let variance = (self.rss - gain).max(0.0) / new.len() as f64;
        let fall = |row: usize| {
            let [a, b] = new[row];
            let before = 1.0 - self.leverages[row];
            let after = before - a * a - b * b;
            if after < INTERPOLATED {
                return if before < INTERPOLATED { 0.0 } else { f64::NEG_INFINITY };
            }
            let residuals = self.residuals[row * self.responses..].iter().zip(&loadings);
            let falls = residuals
                .map(|(e, [p, q])| (e / before).powi(2) - ((e - a * p - b * q) / after).powi(2));
            // A residual can be small by luck, so the rise in its expected square counts as well.
            falls.sum::<f64>() - variance * (1.0 / after - 1.0 / before)
        };
        Ok(exec
            .ranges(new.len(), TASK_ROWS, |rows| rows.map(fall).sum::<f64>())?
            .iter()
            .sum::<f64>()
            > 0.0)
    }

    /// Gives one of the new columns its place, and takes it out of the residuals.
    fn store(
        &mut self,
        new: &[[f64; 2]],
        lane: usize,
        loadings: Vec<f64>,
        exec: &Exec,
    ) -> Result<()> {
        let place = self.places();
        if place == PANEL * self.panels.len() {
            self.panels.push(Panel::new(new.len())?);
        }
        let lines = self.panels[place / PANEL].lines_mut().chunks_mut(TASK_ROWS);
        let tasks = new
            .chunks(TASK_ROWS)
            .zip(lines)
            .zip(self.residuals.chunks_mut(TASK_ROWS * self.responses));
        let tasks = tasks.zip(self.leverages.chunks_mut(TASK_ROWS));
        let squares = exec.each(tasks, |(((new, lines), residuals), leverages)| {
            leverages
                .iter_mut()
                .zip(new)
                .for_each(|(leverage, both)| *leverage += both[lane].powi(2));
            lines.iter_mut().zip(new).for_each(|(line, both)| line[place % PANEL] = both[lane]);
            for (response, loading) in loadings.iter().enumerate() {
                let column = residuals[response..].iter_mut().step_by(loadings.len());
                column.zip(new).for_each(|(residual, both)| *residual -= loading * both[lane]);
            }
            Ok(simd::dot(residuals, residuals))
        })?;
        self.rss = squares.iter().sum();
        self.loadings.push(loadings);
        Ok(())
    }
}
