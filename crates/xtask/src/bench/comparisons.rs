//! Weirhouse beside the Kafka engine, and beside another build of itself.
//!
//! A machine's speed drifts by more than some sides differ. So the sides alternate, and each ratio
//! is of two turns that ran close together.

use std::path::Path;

use anyhow::{Context, Result};

use super::cost::{SERVER_CPU, TOTAL_CPU, WALL};
use super::report::{Report, Target};
use super::rig::Rig;
use super::series::{Series, cheapest_engine};
use super::workloads::{Side, TWO_CONSUMERS, Workload};

/// Two builds that cost the same differ by about this factor.
const NOISE: f64 = 1.1;

/// Has Weirhouse and each of the workload's baselines take `runs` turns.
pub(super) fn with_baselines(
    rig: &mut Rig,
    workload: &Workload,
    runs: usize,
    report: &mut Report,
) -> Result<()> {
    let name = workload.name;
    let mut weirhouse = Series::new(name, Side::Weirhouse);
    let mut baselines: Vec<Series> = workload
        .baselines
        .iter()
        .map(|side| Series::new(name, *side))
        .collect();

    for run in 1..=runs {
        eprintln!("{name}, run {run}");
        weirhouse.push(rig.turn(workload, Side::Weirhouse)?);
        for baseline in &mut baselines {
            baseline.push(rig.turn(workload, baseline.side())?);
        }
    }

    judge(workload, &weirhouse, &baselines, report)?;
    report.add_series(weirhouse);
    for baseline in baselines {
        report.add_series(baseline);
    }
    Ok(())
}

fn judge(
    workload: &Workload,
    weirhouse: &Series,
    baselines: &[Series],
    report: &mut Report,
) -> Result<()> {
    let name = workload.name;
    let engine = cheapest_engine(baselines).context("the workload has no engine")?;
    report.add_verdict(
        format!("{name}: times less CPU than the engine"),
        engine.ratio(TOTAL_CPU, weirhouse, TOTAL_CPU),
        Target::AtLeast(workload.target),
    );

    // Only the main workloads have this baseline, and these further targets.
    let two_consumers = baselines
        .iter()
        .find(|series| series.side() == TWO_CONSUMERS);
    if let Some(two_consumers) = two_consumers {
        report.add_verdict(
            format!("{name}: times less CPU on the server"),
            engine.ratio(TOTAL_CPU, weirhouse, SERVER_CPU),
            Target::AtLeast(8.0),
        );
        report.add_verdict(
            format!("{name}: times less wall time than two consumers"),
            two_consumers.ratio(WALL, weirhouse, WALL),
            Target::AtLeast(2.0),
        );
    }
    Ok(())
}

/// Has this build of the host and another take `runs` turns each. This one must be no slower.
pub(super) fn with_other_build(
    rig: &mut Rig,
    workload: &Workload,
    other_binary: &Path,
    runs: usize,
    report: &mut Report,
) -> Result<()> {
    let mut this_build = Series::new(workload.name, Side::Weirhouse);
    let mut other_build = Series::new(workload.name, Side::Weirhouse);
    for _ in 0..runs {
        this_build.push(rig.turn(workload, Side::Weirhouse)?);
        other_build.push(rig.turn_of_other_build(workload, other_binary)?);
    }

    for (figure, label) in [(TOTAL_CPU, "CPU"), (WALL, "wall time")] {
        report.add_verdict(
            format!("{}: times the other build's {label}", workload.name),
            this_build.ratio(figure, &other_build, figure),
            Target::AtMost(NOISE),
        );
    }
    Ok(())
}
