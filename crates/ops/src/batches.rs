//! Reads messages from Kafka, and runs them through the decoder and the views, on the calling thread.

use std::sync::Arc;

use weirhouse_decode::SchemaError;
use weirhouse_model::Range;
use weirhouse_registry::{Registry, RegistryError};
use weirhouse_runtime::StreamError;
use weirhouse_runtime::fetcher::{Chunk, RangeReader};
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
}

impl From<BatchError> for StreamError {
    fn from(error: BatchError) -> Self {
        Self::config(&[], error)
    }
}

/// Runs batches as a host does, and fetches the schemas that they need.
pub(crate) struct BatchRunner {
    program: Arc<Program>,
    registry: Option<Arc<Registry>>,
    message_limit: usize,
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
        }
    }

    pub(crate) fn program(&self) -> &Program {
        &self.program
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
