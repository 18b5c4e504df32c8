//! `weirhouse run`: the main job, and its signals.

use std::path::Path;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use tokio::signal::unix::{SignalKind, signal};
use weirhouse_pipeline::{Checked, Control, Ending, Host, Problem, Stream, StreamConfig};

use crate::admin::Admin;
use crate::config::{Config, Stamps};

#[derive(clap::Args)]
pub struct Arguments {
    /// Exit once all that the topics held at start is stored and committed. Fails if a view is held
    #[arg(long)]
    until_caught_up: bool,
    /// Reload when the config, a plugin or a schema changes, as `host.watch` does
    #[arg(long)]
    watch: bool,
}

enum Notice {
    Stop,
    Reload,
    Ended(String, Ending),
}

pub fn run(path: &Path, arguments: &Arguments) -> Result<()> {
    let mut stamps = Stamps::of([&path.into()]);
    let config = Config::load(path)?;
    stamps.include(&config.files);
    let (runtime, host) = super::host(&config)?;
    let (admin, mut boards) = (Admin::new(host.clone(), config.admin.stall), Vec::new());
    config
        .admin
        .listen
        .map(|address| runtime.spawn(admin.clone().serve(address)));
    let (notify, notices) = channel();
    host.wait(forward_signals(notify.clone()))?;
    let Some(checked) = prepare_when_up(&config, &host, &notices)? else {
        return Ok(());
    };

    let (mut controls, memory) = (Vec::new(), config.host.memory / checked.len());
    for checked in checked {
        let (name, notify) = (checked.program.config.name.clone(), notify.clone());
        let stream = Stream::new(host.clone(), checked, memory, arguments.until_caught_up)?;
        controls.push(stream.control());
        boards.push(stream.board());
        std::thread::Builder::new()
            .name("stream".into())
            .spawn(move || {
                let ending =
                    std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| stream.run()));
                notify.send(Notice::Ended(
                    name,
                    ending.unwrap_or(Ending::Unfinished(
                        "an internal error; please report it".into(),
                    )),
                ))
            })?;
    }
    let _ = admin.boards.set(boards);
    if config.watch || arguments.watch {
        let (path, notify) = (path.to_owned(), notify.clone());
        std::thread::Builder::new()
            .name("watch".into())
            .spawn(move || watch(&path, stamps, &notify))?;
    }
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        streams = controls.len(),
        workers = config.host.workers,
        "started"
    );

    let (mut running, mut stopping, mut unfinished) = (controls.len(), false, Vec::new());
    while running > 0 {
        // A stream that waits for a broker cannot keep its own deadline.
        let patience = if stopping {
            config.host.drain + Duration::from_secs(10)
        } else {
            Duration::MAX
        };
        match notices.recv_timeout(patience) {
            Ok(Notice::Stop) if !stopping => {
                tracing::info!("stopping; a second signal stops at once");
                stopping = true;
            }
            Ok(Notice::Stop) | Err(_) => {
                unfinished.push(
                    "stopped without draining; the next host to start goes on from the last commit"
                        .into(),
                );
                break;
            }
            Ok(Notice::Reload) => {
                if let Err(error) = reload(path, &config, &host, &controls) {
                    tracing::error!(
                        reason = format!("{error:#}"),
                        "the new config is refused, and the old one keeps running"
                    );
                }
            }
            Ok(Notice::Ended(name, ending)) => {
                running -= 1;
                if let Ending::Unfinished(reason) = ending {
                    unfinished.push(format!("stream {name:?}: {reason}"));
                    stopping |= !arguments.until_caught_up;
                }
            }
        }
        controls.iter().filter(|_| stopping).for_each(Control::stop);
    }
    runtime.shutdown_background();
    if unfinished.is_empty() {
        Ok(())
    } else {
        Err(anyhow!(unfinished.join("\n")))
    }
}

/// Asks for a reload once changed files have stopped changing.
fn watch(path: &Path, mut stamps: Stamps, notify: &Sender<Notice>) {
    let (mut changed, mut loads) = (false, true);
    loop {
        std::thread::sleep(Duration::from_millis(500));
        let now = stamps.again();
        let still = now == stamps;
        // A config may name a plugin that has yet to be copied beside it.
        if still && (changed || !loads) {
            loads = Config::load(path)
                .map(|config| stamps.include(&config.files))
                .is_ok();
            if (changed || loads) && notify.send(Notice::Reload).is_err() {
                return;
            }
        }
        changed = !still;
        if changed {
            stamps = now;
        }
    }
}

async fn forward_signals(notify: Sender<Notice>) -> std::io::Result<()> {
    for kind in [
        SignalKind::terminate(),
        SignalKind::interrupt(),
        SignalKind::hangup(),
    ] {
        let (mut signals, notify) = (signal(kind)?, notify.clone());
        tokio::spawn(async move {
            while signals.recv().await.is_some() {
                let _ = notify.send(if kind == SignalKind::hangup() {
                    Notice::Reload
                } else {
                    Notice::Stop
                });
            }
        });
    }
    Ok(())
}

/// Every stream ready to run, or the place of the first that is not, and why.
fn prepare(config: &Config, host: &Host) -> Result<Vec<Checked>, (usize, Vec<Problem>)> {
    let streams = config.streams.iter().enumerate().map(|(at, stream)| {
        let checked = host
            .prepare(stream.clone())
            .map_err(|problems| (at, problems))?;
        checked
            .warnings
            .iter()
            .for_each(|warning| tracing::warn!(stream = stream.name, warning));
        Ok(checked)
    });
    streams.collect()
}

/// Waits for servers that are down. Gives `None` if a signal ends the wait.
fn prepare_when_up(
    config: &Config,
    host: &Host,
    notices: &Receiver<Notice>,
) -> Result<Option<Vec<Checked>>> {
    let mut pause = Duration::from_millis(200);
    loop {
        match prepare(config, host) {
            Ok(checked) => return Ok(Some(checked)),
            Err((_, problems)) if problems.iter().all(Problem::is_outage) => {
                problems.iter().for_each(|problem| {
                    tracing::warn!(
                        reason = problem.cause,
                        "cannot start yet, and will try again"
                    )
                });
            }
            Err((stream, problems)) => return Err(config.problems(stream, &problems)),
        }
        if matches!(notices.recv_timeout(pause), Ok(Notice::Stop)) {
            return Ok(None);
        }
        pause = (pause * 2).min(Duration::from_secs(5));
    }
}

/// Applies all of the new config, or none of it.
fn reload(path: &Path, old: &Config, host: &Host, controls: &[Control]) -> Result<()> {
    let new = Config::load(path)?;
    let identity = |stream: &StreamConfig| {
        (
            stream.name.clone(),
            stream.topics.clone(),
            stream.group.clone(),
        )
    };
    if new.host != old.host
        || new.admin != old.admin
        || !new
            .streams
            .iter()
            .map(identity)
            .eq(old.streams.iter().map(identity))
    {
        bail!(
            "[kafka], [clickhouse], [admin], [host], [dead_letters], and the streams' names, topics and groups change only with a restart"
        );
    }
    let checked =
        prepare(&new, host).map_err(|(stream, problems)| new.problems(stream, &problems))?;
    controls
        .iter()
        .zip(checked)
        .for_each(|(control, checked)| control.reload(checked.program));
    Ok(())
}
