//! This build of the host beside another.

use std::path::Path;

use anyhow::Result;

use super::median_of;
use super::report::Report;
use super::sides::{Bench, Side};
use super::workloads::Workload;

/// Two builds that cost the same differ by about this much.
const NOISE: f64 = 1.1;

/// The builds take turns in pairs, since the machine's speed moves by more than they differ.
pub fn compare(
    bench: &mut Bench,
    workload: &Workload,
    other_binary: &Path,
    pair_count: usize,
    report: &mut Report,
) -> Result<()> {
    let mut pairs = Vec::new();
    for _ in 0..pair_count {
        let ours = bench.turn(workload, Side::Weirhouse, 1)?;
        let our_binary = std::mem::replace(&mut bench.binary, other_binary.into());
        let theirs = bench.turn(workload, Side::Weirhouse, 1);
        bench.binary = our_binary;
        pairs.push((ours, theirs?));
    }
    for (cost, name) in [("total_cpu", "CPU"), ("wall", "wall time")] {
        let ratios = pairs.iter().map(|(ours, theirs)| ours[cost] / theirs[cost]);
        report.at_most(
            format!("{}: times the other build's {name}", workload.name),
            median_of(ratios.collect()),
            NOISE,
        );
    }
    Ok(())
}
