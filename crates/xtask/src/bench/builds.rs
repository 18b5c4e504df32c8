//! This build of the host beside another.

use std::path::Path;

use anyhow::Result;

use super::cost;
use super::report::{Report, Series};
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
    let mut ours = Series::new(workload.name, Side::Weirhouse);
    let mut theirs = Series::new(workload.name, Side::Weirhouse);
    for _ in 0..pair_count {
        ours.costs.push(bench.turn(workload, Side::Weirhouse, 1)?);
        let our_binary = std::mem::replace(&mut bench.binary, other_binary.into());
        let cost = bench.turn(workload, Side::Weirhouse, 1);
        bench.binary = our_binary;
        theirs.costs.push(cost?);
    }
    for (figure, name) in [(cost::TOTAL_CPU, "CPU"), (cost::WALL, "wall time")] {
        report.at_most(
            format!("{}: times the other build's {name}", workload.name),
            ours.ratio(figure, &theirs, figure),
            NOISE,
        );
    }
    Ok(())
}
