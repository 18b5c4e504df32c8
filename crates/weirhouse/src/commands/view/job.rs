//! Runs a backfill or a repair in this process, and shows its progress.

use std::io;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::interval;
use weirhouse_ops::Connections;
use weirhouse_ops::job::{Progress, RunnableJob};
use weirhouse_runtime::Ending;
use weirhouse_runtime::supervisor::{StreamHandle, StreamTask};

use crate::commands::progress::ProgressDisplay;

const REDRAW_INTERVAL: Duration = Duration::from_millis(100);

/// `activity` is for the bar and the log, such as `backfilling`.
pub(super) fn run_job(
    connections: &Connections,
    job: RunnableJob,
    activity: &'static str,
) -> Result<()> {
    let RunnableJob {
        task,
        handle,
        progress,
    } = job;
    let display = ProgressDisplay::new(activity)?;

    match connections.block_on(supervise(task, &handle, &progress, display))? {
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
    mut display: ProgressDisplay,
) -> io::Result<Ending> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut redraw_timer = interval(REDRAW_INTERVAL);

    let mut running = std::pin::pin!(task.run());
    loop {
        tokio::select! {
            ending = &mut running => return Ok(ending),
            _ = terminate.recv() => handle.stop(),
            _ = interrupt.recv() => handle.stop(),
            _ = redraw_timer.tick() => display.show(progress.done(), progress.total()),
        }
    }
}
