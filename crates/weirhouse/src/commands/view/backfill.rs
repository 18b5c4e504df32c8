//! `weirhouse view backfill`: stores a range of history for one view.

use anyhow::{Context, Result};
use weirhouse_ops::backfill::{Backfill, BackfillRequest};
use weirhouse_ops::job;

use super::job::run_job;
use super::target::Target;
use crate::config::{Config, StartPoint};

const EXAMPLES: &str = "\
Examples:
  weirhouse view backfill clicks
  weirhouse view backfill clicks --from 2026-01-05 --to 2026-01-06 --rate 50000";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    #[command(flatten)]
    target: Target,

    /// Where the range begins: earliest, or a time such as 2026-01-05T00:00:00Z
    #[arg(long, default_value = "earliest", value_name = "POSITION")]
    from: StartPoint,

    /// Where the range ends: a time, or latest. What the hosts have also stored is then there twice
    /// [default: the offsets at which the hosts began the view]
    #[arg(long, value_name = "POSITION")]
    to: Option<StartPoint>,

    /// Read at most N messages a second, to spare Kafka and ClickHouse [default: no limit]
    #[arg(long, value_name = "N")]
    rate: Option<u32>,

    /// Store the range once more although this backfill has finished, as after emptying the table. It deletes no rows
    #[arg(long)]
    again: bool,
}

pub(super) fn run(mut config: Config, arguments: &Arguments) -> Result<()> {
    let target = &arguments.target;
    let index = target.choose_stream(&config)?;
    config.host = job::host_config(config.host);
    let connections = config.connect()?;
    let stream = &config.streams[index];
    let view = stream
        .view(target.view())
        .with_context(|| format!("the config has no view {:?}", target.view()))?;

    let request = BackfillRequest {
        from: arguments.from.0,
        to: arguments.to.map(|to| to.0),
        again: arguments.again,
    };
    let backfill = Backfill::plan(&connections, stream, view, request)
        .map_err(|error| config.explain(index, &error))?;

    let moves = backfill.moves().to_vec();
    let note = format!("Its progress is kept in the group {}.", backfill.group());
    target.review().confirm_and_run(&moves, &note, || {
        let job = backfill
            .start(&connections, arguments.rate)
            .map_err(|errors| config.explain_all(index, &errors))?;
        run_job(&connections, job, "backfilling")
    })
}
