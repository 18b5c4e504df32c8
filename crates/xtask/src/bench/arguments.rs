//! The benchmark's command line.

use std::path::PathBuf;

use super::workloads::WORKLOADS;

const PROBE_NAMES: [&str; 12] = [
    "ten-times",
    "sandbox",
    "chain",
    "large-file",
    "evolve",
    "two-workers",
    "threads",
    "catch-up",
    "distance",
    "refusals",
    "trickle",
    "verify",
];

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// How many messages the copy workload loads. Heavier workloads take a fixed share of these
    #[arg(long, default_value_t = 2_000_000)]
    pub messages: usize,
    /// How many turns each side takes at each workload. The median is shown
    #[arg(long, default_value_t = 5)]
    runs: usize,
    /// Measure only these workloads and probes, with commas between. catch-up needs views too
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = all_names())]
    only: Vec<String>,
    /// Also compare each workload with this other build of the host, such as the last release
    #[arg(long, value_name = "BINARY")]
    pub against: Option<PathBuf>,
    /// Print the figures as JSON, and not as tables. Either way they are also in target/bench.json
    #[arg(long)]
    pub json: bool,
}

impl Arguments {
    /// Whether to measure the workload or probe of this name.
    pub(super) fn wants(&self, name: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|wanted| wanted == name)
    }

    pub(super) fn runs(&self) -> usize {
        self.runs.max(1)
    }

    /// The runs for a figure that is quick to take, or that is a small difference. The number is
    /// odd, so that one of them is the median.
    pub(super) fn many_runs(&self) -> usize {
        2 * self.runs() - 1
    }
}

fn all_names() -> Vec<&'static str> {
    let workload_names = WORKLOADS.iter().map(|workload| workload.name);
    workload_names.chain(PROBE_NAMES).collect()
}
