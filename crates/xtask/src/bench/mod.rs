//! `cargo xtask bench`: CPU per message beside ClickHouse's Kafka engine. `docs/performance.md` has the method.

mod builds;
mod clicks;
mod cost;
mod distance;
mod probes;
mod report;
mod sensors;
mod servers;
mod sides;
mod traffic;
mod wire;
mod workloads;

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use report::{Report, Series, cheapest_engine};
use sides::{Bench, Side};
use workloads::{COPY, MANY_PARTITIONS, TWO_CONSUMERS, VIEWS, WORKLOADS, Workload};
use xtask::process::run as run_command;
use xtask::tools;

const PROBES: [&str; 7] = [
    "ten-times",
    "sandbox",
    "two-workers",
    "threads",
    "catch-up",
    "distance",
    "trickle",
];

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(long, default_value_t = 2_000_000)]
    messages: usize,
    /// Turns that each side takes. The median is shown
    #[arg(long, default_value_t = 5)]
    runs: usize,
    /// Only these, with commas between
    #[arg(long, value_delimiter = ',', value_parser = WORKLOADS.iter().map(|workload| workload.name).chain(PROBES).collect::<Vec<_>>())]
    only: Vec<String>,
    /// Also compare each workload with this other build of the host, such as the last release
    #[arg(long)]
    against: Option<PathBuf>,
    /// Print the figures as JSON, and not as tables. They are also in target/bench.json
    #[arg(long)]
    json: bool,
}

impl Arguments {
    fn wants(&self, name: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|only| only == name)
    }

    fn runs(&self) -> usize {
        self.runs.max(1)
    }

    /// For a figure that is quick to take, or that is a small difference.
    fn many_runs(&self) -> usize {
        2 * self.runs() - 1
    }
}

fn median(runs: usize, mut measure: impl FnMut() -> Result<f64>) -> Result<f64> {
    let values: Vec<f64> = (0..runs).map(|_| measure()).collect::<Result<_>>()?;
    Ok(cost::median(values))
}

/// The sides take turns, and each ratio is of two turns that ran close together, since the machine's speed drifts.
fn compare(bench: &mut Bench, workload: &Workload, runs: usize, report: &mut Report) -> Result<()> {
    let name = workload.name;
    let mut series = vec![Series::new(name, Side::Weirhouse)];
    series.extend(
        workload
            .baselines
            .iter()
            .map(|side| Series::new(name, *side)),
    );
    for run in 1..=runs {
        eprintln!("{name}, run {run}");
        for series in &mut series {
            series.costs.push(bench.turn(workload, series.side, 1)?);
        }
    }
    let ours = &series[0];
    let engine = cheapest_engine(&series).context("the workload has no engine")?;
    report.at_least(
        format!("{name}: times less CPU than the engine"),
        engine.ratio(cost::TOTAL_CPU, ours, cost::TOTAL_CPU),
        workload.target,
    );
    if let Some(two_consumers) = series.iter().find(|series| series.side == TWO_CONSUMERS) {
        report.at_least(
            format!("{name}: times less CPU on the server"),
            engine.ratio(cost::TOTAL_CPU, ours, cost::SERVER_CPU),
            8.0,
        );
        report.at_least(
            format!("{name}: times less wall time than two consumers"),
            two_consumers.ratio(cost::WALL, ours, cost::WALL),
            2.0,
        );
    }
    report.series.extend(series);
    Ok(())
}

/// These are disturbed by other work, so they come before the broker has gigabytes to write out.
fn probe_alone(bench: &mut Bench, arguments: &Arguments, report: &mut Report) -> Result<()> {
    if arguments.wants("sandbox") {
        let ratio = median(arguments.many_runs(), || bench.sandbox_against_native())?;
        report.at_most(
            "visits: times the CPU of the same code run natively",
            ratio,
            1.7,
        );
    }
    if arguments.wants("two-workers") {
        let ratio = median(arguments.runs(), || bench.two_workers())?;
        report.at_least(
            "one hot partition: two workers' rate against one's",
            ratio,
            1.6,
        );
    }
    if arguments.wants("threads") {
        let percent = median(arguments.runs(), || bench.busiest_serial_thread())?;
        report.at_most(
            "copy: the busiest thread that is not a worker, percent of the host's CPU",
            percent,
            8.0,
        );
    }
    Ok(())
}

/// Whether the cost of a message grows with the messages, or with the partitions.
fn probe_scale(bench: &mut Bench, arguments: &Arguments, report: &mut Report) -> Result<()> {
    if arguments.wants("ten-times") {
        let cost = bench.turn(&COPY, Side::Weirhouse, 10)?;
        if let Some(copy) = report.ours(COPY.name, cost::TOTAL_CPU) {
            report.at_most(
                "ten-times: times copy's CPU for a message",
                cost.total_cpu() / copy,
                1.3,
            );
        }
        let mut series = Series::new("ten-times", Side::Weirhouse);
        series.costs.push(cost);
        report.series.push(series);
    }
    if arguments.wants(MANY_PARTITIONS.name) {
        // In pairs, since the machine's speed moves more in the minutes between two workloads than they differ.
        let ratio = median(arguments.many_runs(), || {
            let many = bench.turn(&MANY_PARTITIONS, Side::Weirhouse, 1)?;
            let few = bench.turn(&COPY, Side::Weirhouse, 1)?;
            Ok(many.total_cpu() / few.total_cpu())
        })?;
        report.at_most(
            "1000-partitions: times copy's CPU for a message",
            ratio,
            1.3,
        );
    }
    let costs = report.series.iter().flat_map(|series| &series.costs);
    let peaks = costs.filter_map(|cost| Some(cost.host.as_ref()?.peak_mib));
    if let Some(peak) = peaks.reduce(f64::max) {
        report.at_most("the host's peak over all runs, MiB", peak, 512.0);
    }
    Ok(())
}

fn probe_delays(bench: &mut Bench, arguments: &Arguments, report: &mut Report) -> Result<()> {
    if arguments.wants("catch-up")
        && let Some(live) = report.ours(VIEWS.name, cost::WALL)
    {
        let behind = median(arguments.runs(), || bench.catch_up())?;
        report.at_least(
            "a view that is behind: its rate against the live rate",
            live / behind,
            0.5,
        );
    }
    if arguments.wants("distance") {
        let ratio = median(arguments.runs(), || bench.rate_at_a_distance())?;
        report.at_least(
            "a broker 20 ms away: a backlog's rate against that with no delay",
            ratio,
            0.9,
        );
    }
    if arguments.wants("trickle") {
        let (delay, idle) = bench.trickle_and_idle()?;
        report.at_most(
            "a trickle at flush = 100ms: ms until 99% of rows are visible",
            delay,
            300.0,
        );
        report.at_most("idle: percent of a core", idle, 1.0);
    }
    Ok(())
}

pub fn run(arguments: &Arguments) -> Result<()> {
    // Making the messages takes minutes without optimisation.
    run_command(&mut tools::cargo(
        "build --locked --release --package weirhouse --package xtask",
    ))?;
    if cfg!(debug_assertions) {
        let status = Command::new(tools::target().join("release/xtask"))
            .args(std::env::args().skip(1))
            .status()?;
        std::process::exit(status.code().unwrap_or(1));
    }
    tools::build_plugins()?;
    let binary = tools::target().join("release/weirhouse");
    let mut bench = Bench::start(binary, arguments.messages)?;
    let mut report = Report::default();

    probe_alone(&mut bench, arguments, &mut report)?;
    for workload in &WORKLOADS {
        if !arguments.wants(workload.name) {
            continue;
        }
        bench.compile_plugins(workload)?;
        compare(&mut bench, workload, arguments.runs(), &mut report)?;
        if let Some(other) = &arguments.against {
            builds::compare(
                &mut bench,
                workload,
                other,
                arguments.many_runs(),
                &mut report,
            )?;
        }
    }
    probe_scale(&mut bench, arguments, &mut report)?;
    probe_delays(&mut bench, arguments, &mut report)?;

    let json = report.json(arguments.messages);
    std::fs::write(tools::target().join("bench.json"), format!("{json:#}\n"))?;
    std::fs::write(tools::target().join("bench.svg"), report.plot())?;
    if arguments.json {
        println!("{json}");
    } else {
        println!("{}", report.tables());
    }
    ensure!(
        report.misses() == 0,
        "{} figures missed their target",
        report.misses()
    );
    Ok(())
}
