//! Reads messages from Kafka, and runs them through the decoder and the views, on the calling thread.

use std::sync::Arc;

use tokio::runtime::Handle;
use weirhouse_decode::SchemaError;
use weirhouse_model::Range;
use weirhouse_registry::{Registry, RegistryError};
use weirhouse_runtime::fetcher::{Chunk, RangeReader};
use weirhouse_runtime::routing::meet_needs;
use weirhouse_runtime::{Host, StreamError};
use weirhouse_transform::{Batch, BatchRun, Output, Program, TransformError};

use crate::connections::Connections;

/// Why a batch could not be run to its end. A bad message is not that: it becomes a reject.
#[derive(Debug, thiserror::Error)]
pub enum BatchError {
    /// The decoder or a view's plugin cannot go on.
    #[error(transparent)]
    Transform(TransformError),
    /// A schema that a message names could not be fetched.
    #[error(transparent)]
    Registry(#[from] RegistryError),
    /// A routed view's table cannot be read, made or used.
    #[error(transparent)]
    Table(StreamError),
}

impl From<BatchError> for StreamError {
    fn from(error: BatchError) -> Self {
        match error {
            BatchError::Table(error) => error,
            error => Self::config(&[], error),
        }
    }
}

/// Runs batches as a host does, and fetches the schemas that they need.
pub(crate) struct BatchRunner {
    program: Arc<Program>,
    registry: Option<Arc<Registry>>,
    message_limit: usize,
    /// Set for views that are bound to their tables.
    server: Option<(Arc<Host>, Handle)>,
}

impl BatchRunner {
    /// `message_limit` is the most bytes that the rows of one message may take.
    pub(crate) fn new(
        program: Program,
        registry: Option<Arc<Registry>>,
        message_limit: usize,
    ) -> Self {
        Self {
            program: Arc::new(program),
            registry,
            message_limit,
            server: None,
        }
    }

    /// For views that are bound to their tables. A routed one's are read and changed as its router allows.
    pub(crate) fn on_server(
        connections: &Connections,
        program: Program,
        registry: Option<Arc<Registry>>,
    ) -> Self {
        Self {
            server: Some((connections.host().clone(), connections.runtime())),
            ..Self::new(program, registry, connections.config().message_limit())
        }
    }

    pub(crate) fn program(&self) -> &Program {
        &self.program
    }

    pub(crate) fn registry(&self) -> Option<&Arc<Registry>> {
        self.registry.as_ref()
    }

    /// Gives `receive` the output of each slice of the batch, in order.
    pub(crate) fn run(
        &self,
        batch: Batch,
        mut receive: impl FnMut(Output),
    ) -> Result<(), BatchError> {
        let mut run = BatchRun::new(self.program.clone(), batch, self.message_limit);
        loop {
            match (run.next_output(), &self.registry) {
                (Ok(Some(output)), _) => receive(output),
                (Ok(None), _) => return Ok(()),
                (Err(TransformError::Schema(SchemaError::Pending(key))), Some(registry)) => {
                    registry.fetch_blocking(key)?;
                }
                (Err(TransformError::Tables(needs)), _)
                    if let Some((host, runtime)) = &self.server =>
                {
                    let meeting = meet_needs(host, &self.program, &needs);
                    runtime.block_on(meeting).map_err(BatchError::Table)?;
                }
                (Err(error), _) => return Err(BatchError::Transform(error)),
            }
        }
    }
}

/// Gives `receive` the messages of these ranges in chunks. Each partition's come in offset order.
pub(crate) fn read_ranges(
    connections: &Connections,
    ranges: &[Range],
    mut receive: impl FnMut(Chunk) -> Result<(), StreamError>,
) -> Result<(), StreamError> {
    let host = connections.host();
    let account = host.budget().open_account(Arc::default());
    let mut reader = RangeReader::new(host, account, ranges);
    while let Some(chunk) = connections.block_on(reader.next())? {
        receive(chunk)?;
    }
    Ok(())
}
