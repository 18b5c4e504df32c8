//! Why a message does not lead to a schema. Unlike with a `SchemaError`, the message is to blame.

use super::lookup::SchemaId;

#[derive(Debug, thiserror::Error)]
pub(super) enum SchemaIdError {
    #[error(
        "it does not start with a schema registry's header (a zero byte and an id); \
         for bare messages remove `registry`"
    )]
    NotAtStart,
    #[error("its header {header} holds no schema's id; fix it at the producer")]
    NotInKafkaHeader { header: &'static str },
    #[error("schema {id}: the registry has no such schema; check `registry` and `format`")]
    Unknown { id: SchemaId },
    #[error("schema {id}: it is of another format; check `registry` and `format`")]
    OtherFormat { id: SchemaId },
}
