//! `cargo xtask bench`: CPU per message beside ClickHouse's Kafka engine. `docs/performance.md` has
//! the method.
//!
//! A *workload* is some traffic with the tables that it fills. A *side* is one way to load it:
//! Weirhouse, the Kafka engine or a bulk insert. In a *turn*, one side loads a workload into new
//! tables, whose rows are then checked. A *probe* measures Weirhouse against itself.

mod arguments;
mod clicks;
mod comparisons;
mod cost;
mod digests;
mod engine;
mod plot;
mod probes;
mod report;
mod rig;
mod schemas;
mod sensors;
mod series;
mod servers;
mod traffic;
mod workloads;

use std::process::{self, Command};
use std::{env, fs};

use anyhow::{Result, ensure};
pub(crate) use arguments::Arguments;
use report::Report;
use rig::Rig;
use workloads::WORKLOADS;
use xtask::artifacts::build_plugins;
use xtask::cargo::cargo;
use xtask::paths;
use xtask::process::run as run_command;

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let mut build = cargo("build --locked --release --package weirhouse --package xtask");
    run_command(&mut build)?;
    if cfg!(debug_assertions) {
        // Without optimisation, making the messages takes minutes.
        let exit_code = run_again_as_release_build()?;
        process::exit(exit_code);
    }
    build_plugins()?;

    let binary = paths::target().join("release/weirhouse");
    let mut rig = Rig::start(binary, arguments.messages)?;
    let report = measure(&mut rig, arguments)?;
    publish(&report, arguments)?;

    let misses = report.missed_targets();
    ensure!(misses == 0, "{misses} figures missed their target");
    Ok(())
}

/// Returns its exit code.
fn run_again_as_release_build() -> Result<i32> {
    let status = Command::new(paths::target().join("release/xtask"))
        .args(env::args().skip(1))
        .status()?;
    Ok(status.code().unwrap_or(1))
}

fn measure(rig: &mut Rig, arguments: &Arguments) -> Result<Report> {
    let mut report = Report::default();

    // Other work disturbs these, so they come before the broker has gigabytes to write out.
    probes::measure_cpu(rig, arguments, &mut report)?;

    for workload in &WORKLOADS {
        if !arguments.wants(workload.name) {
            continue;
        }
        rig.compile_plugins(workload)?;
        comparisons::with_baselines(rig, workload, arguments.runs(), &mut report)?;
        if let Some(other_binary) = &arguments.against {
            let runs = arguments.many_runs();
            comparisons::with_other_build(rig, workload, other_binary, runs, &mut report)?;
        }
    }

    // Some of these are measured against the workloads' figures.
    probes::measure_scaling(rig, arguments, &mut report)?;
    probes::measure_delays(rig, arguments, &mut report)?;
    probes::measure_verify(rig, arguments, &mut report)?;
    Ok(report)
}

/// Nothing else in the benchmark writes to stdout, which scripts read.
fn publish(report: &Report, arguments: &Arguments) -> Result<()> {
    let json = report.json(arguments.messages);
    fs::write(paths::target().join("bench.json"), format!("{json:#}\n"))?;
    fs::write(paths::target().join("bench.svg"), plot::svg(report))?;

    if arguments.json {
        println!("{json}");
    } else {
        println!("{}", report.tables());
    }
    Ok(())
}
