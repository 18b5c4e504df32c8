//! `weirhouse doctor`: what is wrong, and what to do.

use std::path::Path;

use anyhow::{Result, ensure};
use weirhouse_ops::doctor::Report;
use weirhouse_ops::text::time;

use super::hosts::Addresses;
use super::output::{say, say_json};
use crate::config::Config;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    hosts: Addresses,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(path: &Path, arguments: &Arguments) -> Result<()> {
    let config = Config::load(path)?;
    let connections = config.connect()?;
    let hosts = arguments.hosts.ask(&config);
    let report = Report::gather(&connections, &hosts, &config.streams);
    if arguments.json {
        say_json(&report)?;
    } else {
        say(format!(
            "weirhouse {} doctor at {}: {}, {} streams, {} hosts reached",
            env!("CARGO_PKG_VERSION"),
            time(connections.host.clock().time_of_day()),
            path.display(),
            config.streams.len(),
            hosts.reached.len()
        ))?;
        for reason in &hosts.unreached {
            say(reason)?;
        }
        say(report.text())?;
    }
    let critical = report.critical_findings();
    ensure!(critical == 0, "{critical} critical findings");
    Ok(())
}
