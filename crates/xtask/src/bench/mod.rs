//! `cargo xtask bench`: CPU per message beside ClickHouse's Kafka engine. `docs/performance.md` has the method.

mod builds;
mod distance;
mod probes;
mod report;
mod sides;
mod workloads;

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use report::{Report, Series};
use sides::{Bench, Side};
use workloads::{COPY, MANY_PARTITIONS, WORKLOADS, Workload};
use xtask::process::run as run_command;
use xtask::tools;

const PROBES: [&str; 6] = [
    "ten-times",
    "sandbox",
    "two-workers",
    "catch-up",
    "distance",
    "trickle",
];

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(long, default_value_t = 2_000_000)]
    messages: usize,
    /// Turns that each side takes. The median is shown
    #[arg(long, default_value_t = 3)]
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

fn median_of(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn median(runs: usize, mut measure: impl FnMut() -> Result<f64>) -> Result<f64> {
    let values = (0..runs).map(|_| measure()).collect::<Result<_>>()?;
    Ok(median_of(values))
}

fn compare(bench: &mut Bench, workload: &Workload, runs: usize, report: &mut Report) -> Result<()> {
    let (name, main) = (workload.name, workload.target > 2.0);
    let sides = [
        ("Weirhouse", Side::Weirhouse),
        ("tuned engine", Side::Engine),
    ];
    let more = [
        ("two consumers", Side::TwoConsumers),
        ("common engine", Side::CommonEngine),
        ("bulk insert", Side::Bulk),
    ];
    let mut series: Vec<_> = sides
        .into_iter()
        .chain(more.into_iter().filter(|_| main))
        .map(|(side, how)| (how, Series::new(name, side)))
        .collect();
    for run in 1..=runs {
        eprintln!("{name}, run {run}");
        for (side, series) in &mut series {
            series.costs.push(bench.turn(workload, *side, 1)?);
        }
    }
    let series: Vec<Series> = series.into_iter().map(|each| each.1).collect();
    // Whichever set-up of the engine was cheapest in this run is the baseline.
    let (ours, engines) = (&series[0], &series[1..series.len().min(4)]);
    let engine = engines
        .iter()
        .map(|engine| engine.median("total_cpu"))
        .fold(f64::MAX, f64::min);
    report.at_least(
        format!("{name}: times less CPU than the engine"),
        engine / ours.median("total_cpu"),
        workload.target,
    );
    if main {
        report.at_least(
            format!("{name}: times less CPU on the server"),
            engine / ours.median("server_cpu"),
            8.0,
        );
        report.at_least(
            format!("{name}: times less wall time than two consumers"),
            series[2].median("wall") / ours.median("wall"),
            2.0,
        );
    }
    report.series.extend(series);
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
    let (mut bench, mut report) = (
        Bench::start(
            tools::target().join("release/weirhouse"),
            arguments.messages,
        )?,
        Report::default(),
    );
    let (runs, wanted) = (arguments.runs.max(1), |name: &str| {
        arguments.only.is_empty() || arguments.only.iter().any(|only| only == name)
    });
    // The first start compiles the plugins, which no later one does.
    bench.turn(&workloads::VIEWS, Side::Weirhouse, 1)?;
    // These two go by wall time, so they come before the broker has gigabytes to write out.
    if wanted("sandbox") {
        let ratio = median(3 * runs, || bench.sandbox_against_native())?;
        report.at_most(
            "visits: times the CPU of the same code run natively".into(),
            ratio,
            2.0,
        );
    }
    if wanted("two-workers") {
        report.at_least(
            "one hot partition: two workers' rate against one's".into(),
            median(runs, || bench.two_workers())?,
            1.6,
        );
    }
    for workload in WORKLOADS.iter().filter(|workload| wanted(workload.name)) {
        compare(&mut bench, workload, runs, &mut report)?;
        if let Some(other) = &arguments.against {
            builds::compare(&mut bench, workload, other, 3 * runs, &mut report)?;
        }
    }
    if wanted("ten-times") {
        report.series.push(Series {
            costs: vec![bench.turn(&COPY, Side::Weirhouse, 10)?],
            ..Series::new("ten-times", "Weirhouse")
        });
    }
    if let Some((own, copy)) = report
        .ours("ten-times", "total_cpu")
        .zip(report.ours("copy", "total_cpu"))
    {
        report.at_most(
            "ten-times: times copy's CPU for a message".into(),
            own / copy,
            1.3,
        );
    }
    if wanted(MANY_PARTITIONS.name) {
        // In pairs, since the machine's speed moves more in the minutes between two workloads than they differ.
        let mut cpu = |workload| {
            bench
                .turn(workload, Side::Weirhouse, 1)
                .map(|cost| cost["total_cpu"])
        };
        let ratio = median(3 * runs, || Ok(cpu(&MANY_PARTITIONS)? / cpu(&COPY)?))?;
        report.at_most(
            "1000-partitions: times copy's CPU for a message".into(),
            ratio,
            1.3,
        );
    }
    let peak = report
        .series
        .iter()
        .flat_map(|series| &series.costs)
        .filter_map(|cost| cost.get("peak_mib").copied())
        .reduce(f64::max);
    peak.into_iter()
        .for_each(|peak| report.at_most("the host's peak over all runs, MiB".into(), peak, 512.0));
    if let Some(live) = report.ours("views", "wall").filter(|_| wanted("catch-up")) {
        report.at_least(
            "a view that is behind: its rate against the live rate".into(),
            live / median(runs, || bench.catch_up())?,
            0.5,
        );
    }
    if wanted("distance") {
        report.at_least(
            "a broker 20 ms away: a backlog's rate against that with no delay".into(),
            median(runs, || bench.rate_at_a_distance())?,
            0.9,
        );
    }
    if wanted("trickle") {
        let (delay, idle) = bench.trickle_and_idle()?;
        report.at_most(
            "a trickle at flush = 100ms: ms until 99% of rows are visible".into(),
            delay,
            300.0,
        );
        report.at_most("idle: percent of a core".into(), idle, 1.0);
    }
    let json = report.json(arguments.messages);
    std::fs::write(tools::target().join("bench.json"), format!("{json:#}\n"))?;
    std::fs::write(tools::target().join("bench.svg"), report.plot())?;
    println!(
        "{}",
        if arguments.json {
            json.to_string()
        } else {
            report.tables()
        }
    );
    ensure!(
        report.misses() == 0,
        "{} figures missed their target",
        report.misses()
    );
    Ok(())
}
