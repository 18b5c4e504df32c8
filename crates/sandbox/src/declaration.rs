//! What a plugin says that it reads and writes, whether or not that fits a stream.

use std::sync::Arc;

use weirhouse_types::Field;

use crate::guest::Log;
use crate::instance::Instance;
use crate::schema::{Wire, flatten_fields};
use crate::{Limits, Plugin, PluginError};

pub struct Declaration {
    pub reads: Vec<Field>,
    /// Each output's name, copied columns and computed ones.
    pub outputs: Vec<(String, Vec<String>, Vec<Field>)>,
}

impl Plugin {
    /// `config` is JSON, and `source` has the stream's columns.
    pub fn declare(&self, config: &str, source: &[Field]) -> Result<Declaration, PluginError> {
        let limits = Limits::default();
        let log = Arc::new(Log::new("", limits.log_lines));
        let (_, plan) = Instance::start(self, limits, log, config, &flatten_fields(source))?;
        let fields = |schema: &[_]| {
            Wire::parse(schema)
                .map(|wires| wires.into_iter().map(|wire| wire.field).collect())
                .map_err(PluginError::Unusable)
        };
        let outputs = plan
            .outputs
            .into_iter()
            .map(|output| Ok((output.name, output.copied, fields(&output.computed)?)));
        Ok(Declaration {
            reads: fields(&plan.reads)?,
            outputs: outputs.collect::<Result<_, PluginError>>()?,
        })
    }
}
