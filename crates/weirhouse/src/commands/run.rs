//! `weirhouse run`: starts a host, and tells it of signals and of changed files.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use weirhouse_runtime::supervisor::{
    ConfigSource, LoadedConfig, RefusedConfigError, Signal, Supervisor,
};
use weirhouse_runtime::telemetry::HostTelemetry;
use weirhouse_runtime::{HostConfig, RunOptions, Until};

use crate::admin::Admin;
use crate::config::{AdminConfig, Config, WatchedFiles};
use crate::log::DroppedLines;

const EXAMPLES: &str = "\
Examples:
  weirhouse run -c /etc/weirhouse/weirhouse.toml
  weirhouse run --until-caught-up";

const WATCH_INTERVAL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// Exit once all that the topics held at the start is stored and committed, as for a batch job. It fails if a view
    /// is held, that is, stopped by an error that a person must fix
    #[arg(long)]
    until_caught_up: bool,

    /// Reload whenever the config file, a plugin or a schema file changes, as host.watch = true does
    #[arg(long)]
    watch: bool,
}

pub(crate) fn run(
    config_path: &Path,
    arguments: &Arguments,
    dropped_lines: DroppedLines,
) -> Result<()> {
    // Each stream's Kafka client holds about ten descriptors, and the usual soft limit is 1,024.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }

    // The config is watched from before it is read, so that no change falls in between.
    let mut watched = WatchedFiles::default();
    watched.add(config_path);
    let config = Config::load(config_path)?;
    watched.add_all(&config.files);

    weirhouse_kafka::expect_members(config.streams.len());
    let connections = config.connect()?;
    let host = connections.host().clone();
    let (signal_sender, signals) = unbounded_channel();
    connections.block_on(forward_signals(signal_sender.clone()))?;

    let telemetry = HostTelemetry::new(host.clone());
    if let Some(address) = config.admin.listen {
        Admin::new(telemetry.clone(), config.admin.stall, dropped_lines).spawn(address)?;
    }
    if config.watch || arguments.watch {
        let config_path = config_path.to_owned();
        thread::Builder::new()
            .name("watch".into())
            .spawn(move || reload_on_change(&config_path, watched, &signal_sender))?;
    }

    let source = Arc::new(ConfigFile {
        path: config_path.to_owned(),
        host: config.host.clone(),
        admin: config.admin,
    });
    let until = if arguments.until_caught_up {
        Until::CaughtUp
    } else {
        Until::Stopped
    };
    let options = RunOptions { until, rate: None };
    let supervisor = Supervisor::run(
        host,
        for_supervisor(config),
        source,
        options,
        telemetry,
        signals,
    );
    Ok(connections.block_on(supervisor)?)
}

/// The config file, with the parts of it that a reload may not change.
struct ConfigFile {
    path: PathBuf,
    host: HostConfig,
    admin: AdminConfig,
}

impl ConfigSource for ConfigFile {
    fn load(&self) -> Result<LoadedConfig, RefusedConfigError> {
        let config =
            Config::load(&self.path).map_err(|error| RefusedConfigError(format!("{error:#}")))?;
        if config.host != self.host || config.admin != self.admin {
            let reason = "[kafka], [clickhouse], [admin], [host] and [dead_letters] change only with a restart";
            return Err(RefusedConfigError(reason.into()));
        }
        Ok(for_supervisor(config))
    }
}

fn for_supervisor(config: Config) -> LoadedConfig {
    LoadedConfig {
        streams: config.streams.clone(),
        explain: Box::new(move |stream, errors| config.explain_all(stream, errors).to_string()),
    }
}

/// Asks for a reload once changed files have stayed the same for one interval, so that none is read half written.
///
/// It asks even if the config does not load, so that the host reports why. Such a config may name a plugin that has yet
/// to be copied, and which is not watched. So it is tried at every interval, and a reload is asked for once it loads.
fn reload_on_change(
    config_path: &Path,
    mut watched: WatchedFiles,
    signals: &UnboundedSender<Signal>,
) {
    let mut has_changed = false;
    let mut is_broken = false;
    loop {
        thread::sleep(WATCH_INTERVAL);
        if watched.refresh() {
            has_changed = true;
            continue;
        }
        if !has_changed && !is_broken {
            continue;
        }

        let config = Config::load(config_path);
        if let Ok(config) = &config {
            watched.add_all(&config.files);
        }
        is_broken = config.is_err();

        let should_reload = has_changed || !is_broken;
        has_changed = false;
        if should_reload && signals.send(Signal::Reload).is_err() {
            return;
        }
    }
}

/// Starts tasks that pass the process's signals on to the supervisor. It is async only to be inside the runtime.
async fn forward_signals(sender: UnboundedSender<Signal>) -> io::Result<()> {
    let meanings = [
        (SignalKind::terminate(), Signal::Stop),
        (SignalKind::interrupt(), Signal::Stop),
        (SignalKind::hangup(), Signal::Reload),
    ];
    for (kind, meaning) in meanings {
        let mut received = signal(kind)?;
        let sender = sender.clone();
        tokio::spawn(async move {
            while received.recv().await.is_some() {
                if sender.send(meaning).is_err() {
                    break;
                }
            }
        });
    }
    Ok(())
}
