//! A file for each command.

pub mod check;
pub mod ddl;
pub mod dead_letters;
pub mod doctor;
mod hosts;
pub mod import;
pub mod output;
pub mod plugin;
pub mod run;
pub mod status;
pub mod try_file;
pub mod view;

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
