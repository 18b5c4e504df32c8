//! `weirhouse view repair`: deletes the rows of a range, and stores them again.

use anyhow::{Result, ensure};
use weirhouse_ops::repair::{self, Repair, RepairRequest, Risk};
use weirhouse_ops::selection::RangeChoice;
use weirhouse_ops::verify::{ReadProgress, Report, Verifier, VerifyOptions};

use super::job::run_job;
use super::target::Target;
use crate::commands::progress::ProgressDisplay;
use crate::commands::ranges::RangeOptions;
use crate::config::Config;

const EXAMPLES: &str = "\
Examples:
  weirhouse view repair clicks --from 2026-01-05T09:00:00Z --to 2026-01-05T10:00:00Z
  weirhouse view repair clicks --range events/0:1200..1500 --range events/1:1180..1490";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    #[command(flatten)]
    target: Target,

    #[command(flatten)]
    ranges: RangeOptions,

    /// Read at most N messages a second, to spare Kafka and ClickHouse [default: no limit]
    #[arg(long, value_name = "N")]
    rate: Option<u32>,

    /// Begin afresh, rather than finish a repair that was interrupted
    #[arg(long)]
    again: bool,

    /// Go ahead in spite of a risk for which the repair has been refused. Give it once for each
    #[arg(long = "accept", value_enum, value_name = "RISK")]
    accepted_risks: Vec<AcceptedRisk>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum AcceptedRisk {
    /// The table's materialized views get the new rows, and keep the old ones
    MaterializedViews,
    /// Retention may remove messages after their rows have been deleted
    Retention,
    /// Rows are deleted that may be another writer's, or an earlier topic's
    ExtraRows,
}

impl From<&AcceptedRisk> for Risk {
    fn from(accepted: &AcceptedRisk) -> Self {
        match accepted {
            AcceptedRisk::MaterializedViews => Self::MaterializedViews,
            AcceptedRisk::Retention => Self::Retention,
            AcceptedRisk::ExtraRows => Self::ExtraRows,
        }
    }
}

pub(super) fn run(mut config: Config, arguments: &Arguments) -> Result<()> {
    ensure!(
        arguments.ranges.has_start(),
        "say what to repair, with --from or --range"
    );
    let target = &arguments.target;
    let index = target.choose_stream(&config)?;
    config.host = repair::host_config(config.host);
    let connections = config.connect()?;
    let stream = &config.streams[index];
    let explain_all = |errors: Vec<_>| config.explain_all(index, &errors);

    let options = VerifyOptions {
        rate: arguments.rate,
        ..VerifyOptions::default()
    };
    let verifier = Verifier::new(
        &connections,
        &config.streams,
        stream,
        target.view(),
        options,
    )
    .map_err(explain_all)?;
    let mut request = RepairRequest {
        ranges: arguments.ranges.to_choice(stream)?,
        again: arguments.again,
        accepted_risks: arguments.accepted_risks.iter().map(Risk::from).collect(),
    };

    // A repair of other ranges that was interrupted has deleted rows, and so is finished first.
    loop {
        let mut display = ProgressDisplay::new("rehearsing")?;
        let show = move |progress: ReadProgress| display.show(progress.done, progress.total);
        let repair = Repair::plan(&connections, stream, &verifier, &request, show)
            .map_err(|error| config.explain(index, &error))?;

        let further_ranges = repair.further_ranges().to_vec();
        let moves = repair.moves().to_vec();
        let note = describe(&repair);
        target.review().confirm_and_run(&moves, &note, || {
            let job = repair.start(arguments.rate).map_err(explain_all)?;
            run_job(&connections, job, "repairing")
        })?;
        if further_ranges.is_empty() {
            return Ok(());
        }
        request.ranges = RangeChoice::Exact(further_ranges);
    }
}

fn describe(repair: &Repair<'_>) -> String {
    match repair.rehearsal() {
        Some(report) => describe_rehearsal(report),
        None if repair.further_ranges().is_empty() => {
            "This finishes the repair that was interrupted.".to_owned()
        }
        None => "This finishes a repair that was interrupted. The rest of your range comes next."
            .to_owned(),
    }
}

fn describe_rehearsal(report: &Report) -> String {
    let mut lines = Vec::new();
    for table in &report.tables {
        let differences = report.differences.iter();
        let of_table =
            differences.filter(|difference| difference.table.as_ref() == Some(&table.table));
        lines.push(format!(
            "{}: {} rows will be deleted, and {} stored; {} differ now.",
            table.table,
            table.rows_stored,
            table.rows_given,
            of_table.map(|difference| difference.rows).sum::<u64>()
        ));
    }

    let letters: u64 = report
        .partitions
        .iter()
        .map(|range| range.dead_letters)
        .sum();
    if letters > 0 {
        lines.push(format!(
            "The dead letters of {letters} messages will be deleted, and those tried again too."
        ));
    }
    for doubt in &report.unproven {
        lines.push(format!("Mind that {doubt}."));
    }
    lines.push("Queries will miss the range's rows until they are stored again.".to_owned());
    lines.join("\n")
}
