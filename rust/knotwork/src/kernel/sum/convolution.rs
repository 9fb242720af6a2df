//! Periodic convolution with a kernel that is even along every axis, in n log n time.
//!
//! The Hartley transform along each axis turns it into a product. That transform is real, and is
//! its own inverse but for a factor. (Bracewell, 1983.)

use realfft::RealFftPlanner;

use crate::{Error, Exec, Result};

/// The first length from `least` on whose transform is quick.
pub(super) fn quick_length(least: usize) -> usize {
    let lengths =
        [1, 3, 5, 7, 9, 15, 27].map(|odd| odd * least.div_ceil(odd).next_power_of_two().max(4));
    lengths.into_iter().min().unwrap_or(least)
}

/// `values` convolved with the kernel whose [`transform`] is `spectrum`.
pub(super) fn convolve(
    values: Vec<f64>,
    spectrum: &[f64],
    shape: &[usize],
    exec: &Exec,
) -> Result<Vec<f64>> {
    let (mut terms, scale) = (transform(values, shape, exec)?, (spectrum.len() as f64).recip());
    terms.iter_mut().zip(spectrum).for_each(|(term, gain)| *term *= scale * gain);
    transform(terms, shape, exec)
}

/// The Hartley transform along every axis, the last of which varies fastest.
pub(super) fn transform(mut values: Vec<f64>, shape: &[usize], exec: &Exec) -> Result<Vec<f64>> {
    /// Lines that are read together, so that a strided read uses whole cache lines.
    const LINES: usize = 16;
    let (mut planner, mut turned) = (RealFftPlanner::new(), vec![0.0; values.len()]);
    // Each round transforms the first axis, and makes it the last.
    for &length in shape {
        let (plan, stride) = (planner.plan_fft_forward(length), values.len() / length);
        let scratch = || (plan.make_output_vec(), plan.make_scratch_vec());
        let blocks = turned.chunks_mut(LINES * length).enumerate();
        exec.each_with(blocks, scratch, |(terms, scratch), (block, lines)| {
            let count = lines.len() / length;
            for (node, across) in values.chunks_exact(stride).enumerate() {
                for (line, &value) in across[block * LINES..][..count].iter().enumerate() {
                    lines[line * length + node] = value;
                }
            }
            for line in lines.chunks_exact_mut(length).filter(|line| line.iter().any(|&x| x != 0.0))
            {
                plan.process_with_scratch(line, terms, scratch)
                    .map_err(|error| Error::Data(error.to_string()))?;
                let (low, high) = line.split_at_mut(terms.len());
                low.iter_mut().zip(&*terms).for_each(|(to, term)| *to = term.re - term.im);
                high.iter_mut()
                    .rev()
                    .zip(&terms[1..])
                    .for_each(|(to, term)| *to = term.re + term.im);
            }
            Ok(())
        })?;
        std::mem::swap(&mut values, &mut turned);
    }
    Ok(values)
}
