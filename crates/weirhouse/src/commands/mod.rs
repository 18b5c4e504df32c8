//! A file for each command.

pub mod check;
pub mod ddl;
pub mod plugin;
pub mod run;
pub mod try_file;

use std::sync::Arc;

use tokio::runtime::Runtime;
use weirhouse_pipeline::Host;

use crate::config::Config;

/// tokio runs the inserts and no CPU-bound work, so it needs few threads.
fn host(config: &Config) -> anyhow::Result<(Runtime, Arc<Host>)> {
    let threads = config.host.workers.div_ceil(8);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_name("inserts")
        .enable_all()
        .build()?;
    let host = Host::new(config.host.clone(), runtime.handle().clone())
        .map_err(|error| config.source.error(&["clickhouse", "url"], error))?;
    Ok((runtime, host))
}

/// Text from a message, a plugin or a server, made unable to steer the terminal. Line ends are kept.
pub fn printable(text: &str) -> String {
    let escaped = |char: char| {
        if char.is_control() && char != '\n' { char.escape_default().to_string() } else { char.to_string() }
    };
    text.chars().map(escaped).collect()
}
