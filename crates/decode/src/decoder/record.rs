//! One message, with its place in Kafka.

use weirhouse_model::Messages;

use crate::fill::untyped::RegistryHeader;

/// Where a batch comes from.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    /// The stream's name, for the column `_table`.
    pub stream: &'a str,
    /// The topic's name, for the column `_topic` and for a schema registry's subject.
    pub topic: &'a str,
    /// The partition's number, for the column `_partition`.
    pub partition: i32,
}

/// The message that is being decoded.
#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub origin: Origin<'a>,
    pub messages: &'a Messages,
    /// The message's index in `messages`.
    pub index: usize,
    /// Whether its key or its value could start with a schema's id.
    pub registry_header: RegistryHeader,
}

impl<'a> Record<'a> {
    /// The name and the value of each header, in order.
    pub(super) fn headers(self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        self.messages.headers(self.index)
    }

    pub(super) fn header_names(self) -> impl Iterator<Item = &'a [u8]> {
        self.headers().map(|(name, _)| name)
    }

    /// The value of the last header of this name.
    pub(super) fn last_header(self, wanted: &str) -> Option<&'a [u8]> {
        let named = self
            .headers()
            .filter(|(name, _)| *name == wanted.as_bytes());
        named.last().map(|(_, value)| value)
    }
}
