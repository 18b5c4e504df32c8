//! `weirhouse run`: the main job, and its signals.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use weirhouse_runtime::supervisor::{
    ConfigSource, LoadedConfig, RefusedConfig, Signal, Supervisor,
};
use weirhouse_runtime::telemetry::HostTelemetry;
use weirhouse_runtime::{HostConfig, RunOptions, Until};

use crate::admin::Admin;
use crate::config::{AdminConfig, Config, Stamps};
use crate::log::DroppedLines;

const WATCH_EVERY: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Arguments {
    /// Exit once all that the topics held at start is stored and committed. Fails if a view is held
    #[arg(long)]
    until_caught_up: bool,
    /// Reload when the config, a plugin or a schema changes, as `host.watch` does
    #[arg(long)]
    watch: bool,
}

/// The config file, with the parts of it that a reload may not change.
struct ConfigFile {
    path: PathBuf,
    host: HostConfig,
    admin: AdminConfig,
}

fn loaded(config: Config) -> LoadedConfig {
    LoadedConfig {
        streams: config.streams.clone(),
        explain: Box::new(move |stream, errors| config.explain(stream, errors).to_string()),
    }
}

impl ConfigSource for ConfigFile {
    fn load(&self) -> Result<LoadedConfig, RefusedConfig> {
        let config =
            Config::load(&self.path).map_err(|error| RefusedConfig(format!("{error:#}")))?;
        if config.host != self.host || config.admin != self.admin {
            return Err(RefusedConfig("[kafka], [clickhouse], [admin], [host] and [dead_letters] change only with a restart".into()));
        }
        Ok(loaded(config))
    }
}

pub fn run(path: &Path, arguments: &Arguments, dropped_lines: DroppedLines) -> Result<()> {
    // Each stream's Kafka client holds about ten descriptors, and the usual soft limit is 1,024.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
    let mut stamps = Stamps::of([&path.into()]);
    let config = Config::load(path)?;
    weirhouse_kafka::expect_members(config.streams.len());
    stamps.include(&config.files);
    let connections = config.connect()?;
    let (sender, signals) = unbounded_channel();
    connections.wait(forward_signals(sender.clone()))?;

    let telemetry = HostTelemetry::new(connections.host.clone());
    if let Some(address) = config.admin.listen {
        Admin::new(telemetry.clone(), config.admin.stall, dropped_lines).spawn(address)?;
    }
    if config.watch || arguments.watch {
        let path = path.to_owned();
        std::thread::Builder::new()
            .name("watch".into())
            .spawn(move || watch(&path, stamps, &sender))?;
    }
    let source = Arc::new(ConfigFile {
        path: path.to_owned(),
        host: config.host.clone(),
        admin: config.admin,
    });
    let until = if arguments.until_caught_up {
        Until::CaughtUp
    } else {
        Until::Stopped
    };
    let options = RunOptions { until, rate: None };
    Ok(connections.wait(Supervisor::run(
        connections.host.clone(),
        loaded(config),
        source,
        options,
        telemetry,
        signals,
    ))?)
}

/// Asks for a reload once changed files have stopped changing.
fn watch(path: &Path, mut stamps: Stamps, signals: &UnboundedSender<Signal>) {
    let mut has_changed = false;
    let mut loads = true;
    loop {
        std::thread::sleep(WATCH_EVERY);
        let current = stamps.again();
        if current != stamps {
            stamps = current;
            has_changed = true;
            continue;
        }
        // A config may name a plugin that has yet to be copied beside it, so one that does not load is tried again.
        if has_changed || !loads {
            loads = Config::load(path)
                .map(|config| stamps.include(&config.files))
                .is_ok();
            if (has_changed || loads) && signals.send(Signal::Reload).is_err() {
                return;
            }
        }
        has_changed = false;
    }
}

async fn forward_signals(sender: UnboundedSender<Signal>) -> std::io::Result<()> {
    let meanings = [
        (SignalKind::terminate(), Signal::Stop),
        (SignalKind::interrupt(), Signal::Stop),
        (SignalKind::hangup(), Signal::Reload),
    ];
    for (kind, meaning) in meanings {
        let mut received = signal(kind)?;
        let sender = sender.clone();
        tokio::spawn(async move {
            while received.recv().await.is_some() && sender.send(meaning).is_ok() {}
        });
    }
    Ok(())
}
