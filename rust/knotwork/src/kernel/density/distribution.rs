//! The distribution function of a one-dimensional density, and its inverse.

use super::estimate::Engine;
use super::model::Model;
use crate::error::require;
use crate::{Block, Error, Exec, Frame, Notice, Predictor, Result};

/// A kernel that has decayed by this much underflows.
const UNDERFLOW: f64 = 746.0;
/// A quantile is found when the next step is below this many bandwidths.
const RESOLUTION: f64 = 1e-12;
/// Enough halvings to cross the whole range of floating-point numbers.
const MAX_STEPS: usize = 2200;

impl Model {
    /// Writes the probability of a value at or below each row of `x`, to about 1e-13, and as accurate in
    /// relative terms in the lower tail.
    ///
    /// # Errors
    /// If the density has several columns, or `x` does not suit it.
    pub fn cdf_into(&self, x: &Frame<'_>, out: &mut [f64], exec: &Exec) -> Result<Vec<Notice>> {
        let engine = self.line("cdf", exec)?;
        self.schema.coder(x)?.map(exec, self.cdf_cost(), &[f64::NAN], out, &|_, block, out| {
            out.iter_mut()
                .zip(block.column(0))
                .for_each(|(share, &x)| *share = self.share_below(engine, x));
        })
    }

    /// The rough time of one value of the distribution function, in nanoseconds.
    pub fn cdf_cost(&self) -> f64 {
        5_000.0 + self.cost()
    }

    /// The least value whose [distribution function](Self::cdf_into) reaches each probability. 0 and 1 give the ends of
    /// the density's support, which may be infinite.
    ///
    /// # Errors
    /// If the density has several columns, or a probability is outside 0 to 1.
    pub fn ppf(&self, probabilities: &[f64], exec: &Exec) -> Result<Vec<f64>> {
        let engine = self.line("ppf", exec)?;
        probabilities
            .iter()
            .try_for_each(|p| require((0.0..=1.0).contains(p), "q", "from 0 to 1", p))?;
        let mut out = probabilities.to_vec();
        exec.sized(8.0 * self.cdf_cost() * out.len() as f64).chunks(&mut out, 8, |_, out| {
            out.iter_mut().for_each(|p| *p = self.quantile(engine, *p));
        })?;
        Ok(out)
    }

    fn line(&self, method: &str, exec: &Exec) -> Result<&Engine> {
        match self.schema.width() {
            1 => self.engine(exec),
            width => Err(Error::Unsupported(format!(
                "{method} needs a density of 1 column, but this has {width}"
            ))),
        }
    }

    fn share_below(&self, engine: &Engine, x: f64) -> f64 {
        let plain = |x: f64| {
            let mut point = [x];
            engine.space.enter(&mut point);
            engine.sum.share_below(point[0])
        };
        match &self.bounds {
            Some(region) => {
                region.share_below(x, self.settings.kernel, self.bandwidth().along(0), plain)
            }
            None => plain(x),
        }
    }

    /// Newton's method, with a halving of the bracket wherever that does better.
    fn quantile(&self, engine: &Engine, probability: f64) -> f64 {
        let (kernel, bandwidth) = (self.settings.kernel, self.bandwidth().along(0));
        let ([least, greatest], [floor, ceiling]) =
            (self.schema.features()[0].range(), self.ends(0));
        let at_end = probability == 0.0 || probability == 1.0;
        let reach = bandwidth * kernel.reach(if at_end { f64::INFINITY } else { UNDERFLOW });
        let (mut low, mut high) = (floor.max(least - reach), ceiling.min(greatest + reach));
        if at_end {
            return if probability == 0.0 { low } else { high };
        }
        let sorted = engine.sum.sources().tree().column(0);
        let guess = sorted[(probability * (sorted.len() - 1) as f64) as usize];
        let (mut x, mut last_step) = (guess * (bandwidth / engine.space.bandwidth), high - low);
        for _ in 0..MAX_STEPS {
            let excess = self.share_below(engine, x) - probability;
            (low, high) = if excess < 0.0 { (x, high) } else { (low, x) };
            let mut log_slope = [0.0];
            self.predict_block(Block::of_row(&[x]), &mut log_slope);
            let newton = x - excess / log_slope[0].exp();
            let trusted = (low..=high).contains(&newton) && (newton - x).abs() <= 0.5 * last_step;
            let next = if trusted { newton } else { low.midpoint(high) };
            last_step = (next - std::mem::replace(&mut x, next)).abs();
            if last_step <= RESOLUTION * bandwidth {
                break;
            }
        }
        x
    }
}
