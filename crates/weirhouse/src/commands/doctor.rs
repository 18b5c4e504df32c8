//! `weirhouse doctor`: says what is wrong, and what to do.

use std::path::Path;

use anyhow::{Result, ensure};
use weirhouse_ops::doctor::Report;
use weirhouse_ops::text::format_time;

use super::hosts::HostAddresses;
use crate::config::Config;
use crate::output::{print_json, print_line};

const EXAMPLES: &str = "\
Examples:
  weirhouse doctor
  weirhouse doctor --host 10.0.0.5:9712 --host 10.0.0.6:9712";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    #[command(flatten)]
    hosts: HostAddresses,

    /// Print the report as one line of JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(config_path: &Path, arguments: &Arguments) -> Result<()> {
    let config = Config::load(config_path)?;
    let connections = config.connect()?;
    let hosts = arguments.hosts.ask(&config);
    let report = Report::gather(&connections, &hosts, &config.streams);

    if arguments.json {
        print_json(&report)?;
    } else {
        print_line(format!(
            "weirhouse {} doctor at {}: {}, {} streams, {} hosts reached",
            env!("CARGO_PKG_VERSION"),
            format_time(connections.now()),
            config_path.display(),
            config.streams.len(),
            hosts.reached.len()
        ))?;
        for unreached in &hosts.unreached {
            print_line(unreached.to_string())?;
        }
        print_line(report.to_text())?;
    }

    let critical = report.critical_findings();
    ensure!(critical == 0, "{critical} critical findings");
    Ok(())
}
