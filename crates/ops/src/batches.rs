//! Reads ranges and runs batches on the calling thread.

use std::sync::Arc;

use weirhouse_decode::SchemaError;
use weirhouse_model::Range;
use weirhouse_registry::{Registry, RegistryError};
use weirhouse_runtime::StreamError;
use weirhouse_runtime::fetcher::{Chunk, RangeReader};
use weirhouse_transform::{Batch, BatchRun, Output, Program, TransformError};

use crate::Connections;

#[derive(Debug, thiserror::Error)]
pub enum BatchError {
    #[error(transparent)]
    Transform(TransformError),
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
    pub program: Arc<Program>,
    pub registry: Option<Arc<Registry>>,
    /// The most that the rows of one message may take.
    pub message_limit: usize,
}

impl BatchRunner {
    pub fn run(&self, batch: Batch, mut receive: impl FnMut(Output)) -> Result<(), BatchError> {
        let mut run = BatchRun::new(self.program.clone(), batch, self.message_limit);
        loop {
            match (run.next_output(), &self.registry) {
                (Ok(Some(output)), _) => receive(output),
                (Ok(None), _) => return Ok(()),
                (Err(TransformError::Schema(SchemaError::Pending(key))), Some(registry)) => {
                    registry.fetch_blocking(key)?
                }
                (Err(error), _) => return Err(BatchError::Transform(error)),
            }
        }
    }
}

/// Gives the messages of these ranges in chunks, each partition's in order.
pub(crate) fn read_ranges(
    connections: &Connections,
    ranges: &[Range],
    mut receive: impl FnMut(Chunk) -> Result<(), StreamError>,
) -> Result<(), StreamError> {
    let host = &connections.host;
    let mut reader = RangeReader::new(host, host.budget.open_account(Arc::default()), ranges);
    while let Some(chunk) = connections.wait(reader.next())? {
        receive(chunk)?;
    }
    Ok(())
}
