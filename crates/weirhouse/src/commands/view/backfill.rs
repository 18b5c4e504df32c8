//! `weirhouse view backfill`: runs a backfill in this process, and shows its progress.

use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use indicatif::{ProgressBar, ProgressStyle};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, interval, interval_at};
use weirhouse_ops::Connections;
use weirhouse_ops::backfill::{self, Backfill, Progress, RunnableBackfill};
use weirhouse_runtime::Ending;
use weirhouse_runtime::supervisor::{StreamHandle, StreamTask};

use super::target::Target;
use crate::config::{Config, StartPoint};

const EXAMPLES: &str = "\
Examples:
  weirhouse view backfill clicks
  weirhouse view backfill clicks --from 2026-01-05 --to 2026-01-06 --rate 50000";

const BAR_TEMPLATE: &str = "{wide_bar} {human_pos} of {human_len}, {eta} left";
const REDRAW_INTERVAL: Duration = Duration::from_millis(100);
/// How often progress is logged where there is no terminal for the bar.
const LOG_INTERVAL: Duration = Duration::from_secs(5);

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
}

pub(super) fn run(mut config: Config, arguments: &Arguments) -> Result<()> {
    let target = &arguments.target;
    let index = target.choose_stream(&config)?;
    config.host = backfill::host_config(config.host);
    let connections = config.connect()?;
    let stream = &config.streams[index];
    let view = stream
        .view(target.view())
        .with_context(|| format!("the config has no view {:?}", target.view()))?;

    let from = arguments.from.0;
    let to = arguments.to.map(|to| to.0);
    let job = Backfill::plan(&connections, stream, view, from, to)
        .map_err(|error| config.explain(index, &error))?;

    let moves = job.moves().to_vec();
    let note = format!("Its progress is kept in the group {}.", job.group());
    target
        .review()
        .confirm_and_run(&moves, &note, || run_job(&connections, job, arguments.rate))
}

fn run_job(connections: &Connections, job: Backfill, rate: Option<u32>) -> Result<()> {
    let RunnableBackfill {
        task,
        handle,
        progress,
    } = job
        .start(connections, rate)
        .map_err(|errors| anyhow!(errors[0].clone()))?;

    let bar =
        ProgressBar::new(progress.total()).with_style(ProgressStyle::with_template(BAR_TEMPLATE)?);
    let ending = connections.block_on(supervise(task, &handle, &progress, &bar))?;
    bar.finish_and_clear();

    match ending {
        Ending::Done => Ok(()),
        Ending::Stopped => bail!(
            "stopped at {} of {} offsets; run the same command to go on",
            progress.done(),
            progress.total()
        ),
        Ending::Unfinished(reason) => {
            bail!("{reason}\n  Nothing is lost; run the same command to go on")
        }
        Ending::Refused(errors) => {
            let messages: Vec<String> = errors.iter().map(ToString::to_string).collect();
            bail!(messages.join("\n"))
        }
    }
}

/// Runs the task to its end. Meanwhile it shows the progress, and turns a signal into an orderly stop.
async fn supervise(
    task: StreamTask,
    handle: &StreamHandle,
    progress: &Progress,
    bar: &ProgressBar,
) -> io::Result<Ending> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut redraw_timer = interval(REDRAW_INTERVAL);
    let mut log_timer = interval_at(Instant::now() + LOG_INTERVAL, LOG_INTERVAL);
    let is_bar_hidden = !io::stderr().is_terminal();

    let mut running = std::pin::pin!(task.run());
    loop {
        tokio::select! {
            ending = &mut running => return Ok(ending),
            _ = terminate.recv() => handle.stop(),
            _ = interrupt.recv() => handle.stop(),
            _ = redraw_timer.tick() => bar.set_position(progress.done()),
            _ = log_timer.tick(), if is_bar_hidden => {
                tracing::info!(done = bar.position(), total = progress.total(), "backfilling");
            }
        }
    }
}
