//! Decides how a graph that is not a chain gets solved: relaxation first, then cuts where needed.

use super::cuts::Cuts;
use super::holes::Holes;
use super::image::Image;
use super::network::{Certificate, Network};
use super::relax::relax_edges;
use crate::Exec;
use crate::Result;
use crate::num::memory;

/// Sweeps over a list of edges before the cuts, from no flow and from the last call's.
/// More cost as much as they save.
const COLD_SWEEPS: usize = 16;
const WARM_SWEEPS: usize = 2;
/// Sweeps over an image before its gap is first judged. Judging costs about as much as these.
const FIRST_SWEEPS: usize = 160;
/// The most sweeps that an image gets before the cuts, when it is to be exact.
const EXACT_SWEEPS: usize = 1000;
/// A tolerance that needs more sweeps than this is met sooner by the cuts.
const MOST_SWEEPS: usize = 6000;

/// The working memory, and the last flow as the next call's start.
#[derive(Clone, Debug, Default)]
pub(super) struct MeshSolver {
    cuts: Cuts,
    /// The fusion that the flow belongs to; zero before the first call.
    fusion: f64,
    spare: Vec<f64>,
}

impl MeshSolver {
    pub fn flow(&self) -> &[f64] {
        &self.cuts.flow
    }

    pub fn certify(&mut self, network: &Network, values: &[f64]) -> Certificate {
        network.certify(values, &self.cuts.flow, &mut self.spare)
    }

    /// Writes the fit to `out`. An image may stop once its gap is at most `tol` times
    /// its objective, and then returns that certificate. Otherwise the fit is exact.
    pub fn solve(
        &mut self,
        network: &Network,
        tol: f64,
        exec: &Exec,
        out: &mut [f64],
    ) -> Result<Option<Certificate>> {
        let warm = self.restart(network);
        if network.fusion == 0.0 || network.range[0] == network.range[1] {
            self.cuts.flow.fill(0.0);
            out.copy_from_slice(network.y);
            return Ok(None);
        }
        // Weights make the first sweeps dear, so an exact fit would rather keep the last flow.
        match network.mesh.columns.filter(|_| network.is_plain() || !warm || tol > 0.0) {
            Some(columns) => {
                if let Some(certificate) = self.relax_image(network, columns, tol, exec, out)? {
                    return Ok(Some(certificate));
                }
            }
            None => {
                let sweeps = if warm { WARM_SWEEPS } else { COLD_SWEEPS };
                relax_edges(network, &mut self.cuts.flow, sweeps, &mut self.spare, exec)?;
            }
        }
        self.cuts.guess(network);
        self.cuts.solve(network, exec, out)?;
        Ok(None)
    }

    /// Fits the last flow to the new capacities, so that full edges stay full. Returns whether it
    /// could.
    fn restart(&mut self, network: &Network) -> bool {
        let before =
            Network { fusion: std::mem::replace(&mut self.fusion, network.fusion), ..*network };
        // A flow far above the data's mass would cost the levels their digits.
        let mass = (network.range[1] - network.range[0])
            * (0..network.y.len()).map(|node| network.weight(node)).sum::<f64>();
        let growth = network.fusion / before.fusion;
        if !growth.is_normal() || self.cuts.flow.iter().any(|flow| flow.abs() * growth > mass) {
            self.cuts.flow = memory::zeros(network.mesh.ends.len());
            return false;
        }
        if growth != 1.0 {
            for (edge, flow) in
                self.cuts.flow.iter_mut().enumerate().filter(|(_, flow)| **flow != 0.0)
            {
                *flow = *flow / before.capacity(edge) * network.capacity(edge).min(f64::MAX);
            }
        }
        true
    }

    /// Relaxes an image until it meets `tol`, or until the cuts had better take over.
    fn relax_image(
        &mut self,
        network: &Network,
        columns: usize,
        tol: f64,
        exec: &Exec,
        out: &mut [f64],
    ) -> Result<Option<Certificate>> {
        let mut holes = Holes::new(network);
        let mut image = match &holes {
            Some(holes) => Image::new(&holes.filled(network), columns, &holes.gaps),
            None => Image::new(network, columns, &[]),
        };
        let mut sweeps =
            if tol > 0.0 { FIRST_SWEEPS } else { EXACT_SWEEPS.min(columns + out.len() / columns) };
        let mut done = 0;
        while done + sweeps <= MOST_SWEEPS {
            image.relax(sweeps, exec)?;
            image.write_flow(network, &mut self.cuts.flow);
            if let Some(holes) = &mut holes {
                holes.drain(network, image.gap_levels(), &mut self.cuts.flow);
            }
            done += sweeps;
            if tol == 0.0 {
                break;
            }
            let filled = holes.as_ref().map_or(*network, |holes| holes.filled(network));
            self.cuts.guess(&filled);
            self.cuts.estimate(&filled, out);
            let certificate = self.certify(network, out);
            let shortfall = certificate.gap / (tol * certificate.objective);
            if shortfall <= 1.0 {
                return Ok(Some(certificate));
            }
            // The gap falls as the square of the sweeps at first, and faster later.
            sweeps = (done as f64 * (1.2 * shortfall.sqrt() - 1.0).clamp(0.5, 2.0)) as usize;
            sweeps = sweeps.max(FIRST_SWEEPS);
        }
        Ok(None)
    }
}
