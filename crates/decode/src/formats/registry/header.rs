//! Finds the id of a message's schema, at the start of its bytes or in a Kafka header.

use weirhouse_types::ValueError;

use super::error::SchemaIdError;
use super::lookup::SchemaId;
use crate::document::bytes::take_array;
use crate::fill::untyped::RegistryHeader;
use crate::reject::Outcome;

/// The first byte of a header that has a number of four bytes.
const NUMBER_FOLLOWS: u8 = 0;
/// The first byte of a header that has a GUID.
const GUID_FOLLOWS: u8 = 1;
/// The length of a header that has a number.
pub(crate) const HEADER_BYTES: usize = 1 + size_of::<u32>();

/// One of the two payloads of a Kafka message.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum MessagePart {
    Key,
    Value,
}

impl MessagePart {
    /// The name of the Kafka header that may hold the id of this part's schema.
    pub(crate) fn schema_header_name(self) -> &'static str {
        match self {
            Self::Key => "__key_schema_id",
            Self::Value => "__value_schema_id",
        }
    }
}

/// What Kafka and the stream say of a key or a value, besides its bytes.
#[derive(Clone, Copy)]
pub(crate) struct PartMetadata<'a> {
    pub topic: &'a str,
    pub part: MessagePart,
    /// Whether bytes that no format describes could start with a schema's id.
    pub registry_header: RegistryHeader,
    /// The value of the Kafka header that [`MessagePart::schema_header_name`] names.
    pub schema_header: Option<&'a [u8]>,
}

/// A key or a value, with its schema's id taken off.
pub(crate) struct Framed<'a> {
    pub id: SchemaId,
    /// What follows the id, if that is in a Kafka header. Protobuf has its message indexes there.
    pub rest_of_header: Option<&'a [u8]>,
    pub body: &'a [u8],
}

impl<'a> PartMetadata<'a> {
    /// As for Confluent's own readers, an id in a Kafka header comes before one at the start of the bytes.
    pub(crate) fn unframe(&self, mut bytes: &'a [u8]) -> Outcome<Framed<'a>> {
        let mut rest_of_header = self.schema_header;
        let id = match &mut rest_of_header {
            Some(header) => take_id(header).ok_or_else(|| no_id_in_kafka_header(self.part))?,
            None => take_id(&mut bytes).ok_or_else(no_id_at_start)?,
        };
        Ok(Framed {
            id,
            rest_of_header,
            body: bytes,
        })
    }

    /// The subject that Confluent's serializers register this part's schemas under by default.
    pub(crate) fn subject(&self) -> String {
        match self.part {
            MessagePart::Key => format!("{}-key", self.topic),
            MessagePart::Value => format!("{}-value", self.topic),
        }
    }
}

fn take_id(bytes: &mut &[u8]) -> Option<SchemaId> {
    match *bytes.split_off_first()? {
        NUMBER_FOLLOWS => Some(SchemaId::Number(u32::from_be_bytes(take_array(bytes)?))),
        GUID_FOLLOWS => Some(SchemaId::Guid(take_array(bytes)?)),
        _ => None,
    }
}

#[cold]
fn no_id_in_kafka_header(part: MessagePart) -> ValueError {
    let header = part.schema_header_name();
    ValueError::bad_message(SchemaIdError::NotInKafkaHeader { header })
}

#[cold]
fn no_id_at_start() -> ValueError {
    ValueError::bad_message(SchemaIdError::NotAtStart)
}
