//! The figures that have no baseline but Weirhouse itself, each with its target.

mod backlog;
mod refusals;
mod routing;
mod sandbox;
mod steps;
mod threads;
mod trickle;
mod verify;

use anyhow::Result;

use super::arguments::Arguments;
use super::cost::{TOTAL_CPU, WALL};
use super::report::{Report, Target};
use super::rig::Rig;
use super::series::{Series, median};
use super::workloads::{COPY, MANY_PARTITIONS, Side, VIEWS};

/// What the sandbox, a chain and a large file cost, and how well the host's work spreads over cores.
pub(super) fn measure_cpu(rig: &mut Rig, arguments: &Arguments, report: &mut Report) -> Result<()> {
    if arguments.wants("sandbox") {
        let ratio = median_of(arguments.many_runs(), || sandbox::cpu_against_native(rig))?;
        report.add_verdict(
            "visits: times the CPU of the same code run natively",
            ratio,
            Target::AtMost(1.7),
        );
    }
    measure_steps(rig, arguments, report)?;
    if arguments.wants("evolve") {
        measure_evolve(rig, arguments, report)?;
    }
    if arguments.wants("two-workers") {
        let ratio = median_of(arguments.runs(), || threads::speedup_of_two_workers(rig))?;
        report.add_verdict(
            "one hot partition: two workers' rate against one's",
            ratio,
            Target::AtLeast(1.6),
        );
    }
    if arguments.wants("threads") {
        let percent = median_of(arguments.runs(), || {
            threads::busiest_serial_thread_percent(rig)
        })?;
        report.add_verdict(
            "copy: the busiest thread that is not a worker, percent of the host's CPU",
            percent,
            Target::AtMost(8.0),
        );
    }
    Ok(())
}

fn measure_steps(rig: &mut Rig, arguments: &Arguments, report: &mut Report) -> Result<()> {
    if arguments.wants("chain") {
        let mut host_ratios = Vec::new();
        for _ in 0..arguments.many_runs() {
            let ratios = steps::chain_against_one_plugin(rig)?;
            eprintln!(
                "chain: {:.2} times the host's CPU, and {:.2} times that in plugins",
                ratios.host_cpu, ratios.plugin_cpu
            );
            host_ratios.push(ratios.host_cpu);
        }
        report.add_verdict(
            "a chain of three steps: times the host's CPU with one plugin",
            median(host_ratios),
            Target::AtMost(1.3),
        );
    }
    if arguments.wants("large-file") {
        let ratio = median_of(arguments.runs(), || steps::memory_of_large_file(rig))?;
        report.add_verdict(
            "a 100 MB file on eight workers: times its size in memory",
            ratio,
            Target::AtMost(2.0),
        );
    }
    Ok(())
}

fn measure_evolve(rig: &mut Rig, arguments: &Arguments, report: &mut Report) -> Result<()> {
    let mut with_columns = Vec::new();
    let mut without_columns = Vec::new();
    for _ in 0..arguments.runs() {
        let ratios = routing::evolve_against_copy(rig)?;
        with_columns.push(ratios.with_columns);
        without_columns.push(ratios.without_columns);
    }
    report.add_verdict(
        "evolve with declared columns: times copy's CPU in the host",
        median(with_columns),
        Target::AtMost(1.5),
    );
    report.add_verdict(
        "evolve with no declared column: times copy's CPU in the host",
        median(without_columns),
        Target::AtMost(2.0),
    );
    Ok(())
}

/// Whether the cost of a message grows with the messages or the partitions, and the peak of memory.
pub(super) fn measure_scaling(
    rig: &mut Rig,
    arguments: &Arguments,
    report: &mut Report,
) -> Result<()> {
    if arguments.wants("ten-times") {
        let cost = rig.long_turn(&COPY, 10)?;
        if let Some(usual_cpu) = report.weirhouse_median(COPY.name, TOTAL_CPU) {
            report.add_verdict(
                "ten-times: times copy's CPU for a message",
                cost.total_cpu() / usual_cpu,
                Target::AtMost(1.3),
            );
        }
        let mut series = Series::new("ten-times", Side::Weirhouse);
        series.push(cost);
        report.add_series(series);
    }
    if arguments.wants(MANY_PARTITIONS.name) {
        let ratio = median_of(arguments.many_runs(), || many_partitions_against_few(rig))?;
        report.add_verdict(
            "1000-partitions: times copy's CPU for a message",
            ratio,
            Target::AtMost(1.3),
        );
    }
    if let Some(peak_mib) = report.host_peak_mib() {
        report.add_verdict(
            "the host's peak over all runs, MiB",
            peak_mib,
            Target::AtMost(512.0),
        );
    }
    Ok(())
}

/// How soon rows arrive: for a view that is behind, from a distant broker, beside refused ones, and in a trickle.
pub(super) fn measure_delays(
    rig: &mut Rig,
    arguments: &Arguments,
    report: &mut Report,
) -> Result<()> {
    if arguments.wants("catch-up")
        && let Some(live_seconds) = report.weirhouse_median(VIEWS.name, WALL)
    {
        let behind_seconds = median_of(arguments.runs(), || backlog::seconds_to_catch_up(rig))?;
        report.add_verdict(
            "a view that is behind: its rate against the live rate",
            live_seconds / behind_seconds,
            Target::AtLeast(0.5),
        );
    }
    if arguments.wants("distance") {
        let ratio = median_of(arguments.runs(), || backlog::rate_at_a_distance(rig))?;
        report.add_verdict(
            "a broker 20 ms away: a backlog's rate against that with no delay",
            ratio,
            Target::AtLeast(0.9),
        );
    }
    if arguments.wants("refusals") {
        for rule in &refusals::RULES {
            let ratio = median_of(arguments.runs(), || {
                refusals::time_against_no_refusals(rig, rule)
            })?;
            report.add_verdict(
                format!("{}: times copy's wall time", rule.name),
                ratio,
                Target::AtMost(rule.target),
            );
        }
    }
    if arguments.wants("trickle") {
        let figures = trickle::measure(rig)?;
        report.add_verdict(
            "a trickle at flush = 100ms: ms until 99% of rows are visible",
            figures.delay_milliseconds,
            Target::AtMost(300.0),
        );
        report.add_verdict(
            "idle: percent of a core",
            figures.idle_percent,
            Target::AtMost(1.0),
        );
    }
    Ok(())
}

/// How long it takes to prove that a backlog is stored.
pub(super) fn measure_verify(
    rig: &mut Rig,
    arguments: &Arguments,
    report: &mut Report,
) -> Result<()> {
    if !arguments.wants("verify") {
        return Ok(());
    }
    for comparison in [verify::Comparison::Offsets, verify::Comparison::Hashes] {
        let ratio = median_of(arguments.runs(), || {
            verify::time_against_loading(rig, comparison)
        })?;
        report.add_verdict(
            format!("{}: times copy's wall time", comparison.name()),
            ratio,
            Target::AtMost(5.0),
        );
    }
    Ok(())
}

/// Takes a new pair of turns. The workloads' own figures lie minutes apart, and in that time the
/// machine's speed moves by more than they differ.
fn many_partitions_against_few(rig: &mut Rig) -> Result<f64> {
    let many = rig.turn(&MANY_PARTITIONS, Side::Weirhouse)?;
    let few = rig.turn(&COPY, Side::Weirhouse)?;
    Ok(many.total_cpu() / few.total_cpu())
}

fn median_of(runs: usize, mut measure: impl FnMut() -> Result<f64>) -> Result<f64> {
    let mut values = Vec::new();
    for _ in 0..runs {
        values.push(measure()?);
    }
    Ok(median(values))
}
