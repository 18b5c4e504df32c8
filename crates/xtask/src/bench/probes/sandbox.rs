//! What it costs to run the `visits` plugin in the sandbox, rather than natively.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use xtask::cargo::cargo_for_native_plugins;
use xtask::clicks::clicks;
use xtask::paths;
use xtask::process::{Process, run};

use crate::bench::rig::Rig;
use crate::bench::workloads::VIEWS;

const SEED: u64 = 1;
const SANDBOXED_ROWS: usize = 200_000;
/// The native program goes over one batch of payloads many times.
const NATIVE_PAYLOADS: usize = 4096;
const NATIVE_ROUNDS: usize = 1000;

/// The CPU for a row in the sandbox, with the crossing and the host's checks, divided by that outside.
///
/// Each runs alone, since the servers beside a running host slow all code by as much as a half.
pub(super) fn cpu_against_native(rig: &Rig) -> Result<f64> {
    let input_file = rig.folder().join("clicks.jsonl");
    let lines = clicks(SEED)
        .take(SANDBOXED_ROWS)
        .map(|click| click.json() + "\n");
    fs::write(&input_file, String::from_iter(lines))?;

    // `events` has no plugin, so its time is the decoder's alone.
    let with_plugin = seconds_per_row_in_try(rig, "visits", &input_file)?;
    let without_plugin = seconds_per_row_in_try(rig, "events", &input_file)?;
    let native = native_seconds_per_row(rig.folder())?;
    Ok((with_plugin - without_plugin) / native)
}

fn seconds_per_row_in_try(rig: &Rig, view: &str, input_file: &Path) -> Result<f64> {
    // `try` reads a file, so the topic need not exist.
    let sql = rig.servers().clickhouse().sql();
    let mut command = rig.host_command("none", &sql, &rig.stream_config(&VIEWS))?;
    command.args(["try", "--view", view]).arg(input_file);
    let output = command.output()?;

    let summary = String::from_utf8(output.stderr)?;
    let rate = rows_per_second(&summary).with_context(|| format!("`try` failed: {summary}"))?;
    Ok(1.0 / rate)
}

/// `weirhouse try` gives its rate only as text, in the last words of its summary.
fn rows_per_second(summary: &str) -> Option<f64> {
    let up_to_rate = summary.trim_end().strip_suffix(" rows per second")?;
    let rate = up_to_rate.rsplit(' ').next()?;
    rate.parse().ok()
}

fn native_seconds_per_row(folder: &Path) -> Result<f64> {
    let mut build = cargo_for_native_plugins(
        "build --quiet --locked --release --package visits --example native",
    );
    run(&mut build)?;

    let input_file = folder.join("payloads.txt");
    let payloads = clicks(SEED)
        .take(NATIVE_PAYLOADS)
        .map(|click| click.payload + "\n");
    fs::write(&input_file, String::from_iter(payloads))?;

    let mut command = Command::new(paths::native_plugins_target().join("release/examples/native"));
    command.arg(input_file).arg(NATIVE_ROUNDS.to_string());
    let mut process = Process::spawn(&mut command, &folder.join("native.log"))?;
    let usage = process.measure(|_| {})?;
    Ok(usage.cpu_seconds / (NATIVE_PAYLOADS * NATIVE_ROUNDS) as f64)
}
