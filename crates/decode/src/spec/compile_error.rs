//! What can be wrong with the text of an Avro or Protobuf schema.

use std::sync::Arc;

/// Why a schema cannot be compiled. It is cheap to clone.
#[derive(Clone, Debug, thiserror::Error)]
#[error(transparent)]
pub struct CompileError(Arc<CompileErrorKind>);

#[derive(Debug, thiserror::Error)]
pub(crate) enum CompileErrorKind {
    #[error("there is no schema")]
    NoFiles,

    #[error("{file} is not an Avro schema: {error}")]
    NotJson {
        file: String,
        error: serde_json::Error,
    },
    #[error("a {definition} has no {key:?}")]
    MissingKey {
        definition: &'static str,
        key: &'static str,
    },
    #[error("the type {name:?} is not defined")]
    UndefinedType { name: String },
    #[error("field {field:?}: {error}")]
    InField { field: String, error: CompileError },
    #[error("{file}: {error}")]
    InFile { file: String, error: CompileError },
    #[error("it has too many fields and branches to resolve")]
    TooLargeToResolve,

    /// Only the `Debug` form of the compiler's error has the line and the column.
    #[error("{error:?}{}", list_missing(.missing_imports))]
    Protobuf {
        error: protox::Error,
        missing_imports: Vec<String>,
    },
    #[error("the edition {edition} is not supported, and 2023 and 2024 are")]
    UnsupportedEdition { edition: String },
    #[error("{file} is a compiled file of an edition; register it as text")]
    CompiledEdition { file: String },
}

impl From<CompileErrorKind> for CompileError {
    fn from(kind: CompileErrorKind) -> Self {
        Self(Arc::new(kind))
    }
}

fn list_missing(imports: &[String]) -> String {
    imports
        .iter()
        .map(|name| format!("; import '{name}' not found"))
        .collect()
}
