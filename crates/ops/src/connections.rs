//! A host with real servers behind it, for a thread that may block.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Runtime;
use weirhouse_clickhouse::{Server, SettingsError, TableName};
use weirhouse_runtime::prepare::{Losses, Prepared};
use weirhouse_runtime::scheduler::STACK_BYTES;
use weirhouse_runtime::{Host, HostConfig, HostError, Services, StreamConfig, StreamError};

/// How long a thread for blocking calls waits for the next, so that a burst of them leaves no threads behind.
const IDLE_THREAD_KEPT: Duration = Duration::from_millis(250);
/// Requests to Kafka that may wait for their reply at once. Further ones queue.
const MOST_BLOCKING_CALLS: usize = 256;

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error(transparent)]
    ClickHouseSettings(#[from] SettingsError),
    #[error(transparent)]
    Host(#[from] HostError),
}

pub struct Connections {
    pub host: Arc<Host>,
    pub server: Arc<Server>,
    /// Until it is dropped.
    runtime: Option<Runtime>,
}

impl Connections {
    /// Connects to nothing yet.
    pub fn new(config: HostConfig) -> Result<Self, ConnectError> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(config.io_threads())
            .thread_name("io")
            // Plugins are started on its threads for blocking calls.
            .thread_stack_size(STACK_BYTES)
            .max_blocking_threads(MOST_BLOCKING_CALLS)
            .thread_keep_alive(IDLE_THREAD_KEPT)
            .enable_all()
            .build()
            .map_err(HostError::from)?;
        let server = Arc::new(Server::new(&config.clickhouse)?);
        let services = Services::real(&config, server.clone())?;
        Ok(Self {
            host: Host::new(config, services)?,
            server,
            runtime: Some(runtime),
        })
    }

    pub fn wait<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime
            .as_ref()
            .expect("it is taken only by `drop`")
            .block_on(future)
    }

    /// `None` if no host has created it yet.
    pub(crate) fn find_dead_letter_table(
        &self,
    ) -> Result<Option<TableName>, weirhouse_clickhouse::Error> {
        match self.wait(self.server.table(&self.host.config.dead_letter_table)) {
            Ok(table) => Ok(Some(table.name)),
            Err(error) if error.is_missing_table() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Prepares a stream, and refuses it for any fault.
    pub fn check(
        &self,
        stream: &StreamConfig,
        losses: Losses,
    ) -> Result<Arc<Prepared>, Vec<StreamError>> {
        let prepared = self.wait(self.host.prepare(stream.clone(), losses))?;
        let errors = prepared.errors();
        if errors.is_empty() {
            Ok(Arc::new(prepared))
        } else {
            Err(errors)
        }
    }
}

impl Drop for Connections {
    /// A request to a broker that is away must not keep the process from ending.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
