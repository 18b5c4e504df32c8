//! A Protobuf schema, as tables that are quick to read by.

use std::ops::Index;

use prost_reflect::{Kind as Scalar, Value as Constant};

use super::wire::WireType;
use crate::plan::coverage::{Contents, NamedNode, SchemaOutline};

/// A message type's place in its [`Schema`].
#[derive(Clone, Copy, PartialEq)]
pub(super) struct MessageId(usize);

impl MessageId {
    pub(super) fn new(index: usize) -> Self {
        Self(index)
    }

    /// It is less than [`Schema::message_count`].
    #[inline]
    pub(super) fn index(self) -> usize {
        self.0
    }
}

/// The message types of a main file and of all that it imports. Index it by a [`MessageId`] for one.
pub(super) struct Schema {
    messages: Vec<Message>,
    top_level: Vec<MessageId>,
}

impl Schema {
    pub(super) fn new(messages: Vec<Message>, top_level: Vec<MessageId>) -> Self {
        Self {
            messages,
            top_level,
        }
    }

    pub(super) fn message_count(&self) -> usize {
        self.messages.len()
    }

    /// The types at the top of the main file, in order.
    pub(super) fn top_level(&self) -> &[MessageId] {
        &self.top_level
    }

    /// The main file's types at every depth, the outer ones first.
    pub(super) fn main_file_messages(&self) -> Vec<MessageId> {
        let mut found = self.top_level.clone();
        let mut next = 0;
        while let Some(&message) = found.get(next) {
            found.extend_from_slice(self[message].nested());
            next += 1;
        }
        found
    }

    /// The type of this name, with or without its package. One at the top of the main file comes first.
    pub(super) fn message_named(&self, wanted: &str) -> Option<MessageId> {
        let suffix = format!(".{wanted}");
        let every_message = (0..self.messages.len()).map(MessageId);
        let mut candidates = self.top_level.iter().copied().chain(every_message);
        candidates.find(|id| self[*id].name == wanted || self[*id].name.ends_with(&suffix))
    }
}

impl Index<MessageId> for Schema {
    type Output = Message;

    #[inline(always)]
    fn index(&self, id: MessageId) -> &Message {
        &self.messages[id.0]
    }
}

impl SchemaOutline for Schema {
    /// `None` is a value that has no fields, such as a scalar or a list.
    type Node = Option<MessageId>;

    fn contents(&self, node: Self::Node) -> Contents<'_, Self::Node> {
        let Some(id) = node else {
            return Contents::NoKeys;
        };
        let message = &self[id];
        if message.well_known.is_some() {
            return Contents::AnyKey;
        }

        let mut keys = Vec::new();
        for oneof in &message.oneofs {
            keys.push(NamedNode {
                name: &oneof.name,
                node: None,
            });
        }
        for field in &message.fields {
            let node = match (field.cardinality, &field.ty) {
                (Cardinality::Optional, FieldType::Message(inner)) => Some(*inner),
                _ => None,
            };
            keys.push(NamedNode {
                name: &field.name,
                node,
            });
        }
        Contents::Fields(keys)
    }
}

/// One message type. A field goes by its index in [`Message::fields`].
pub(super) struct Message {
    name: String,
    fields: Vec<MessageField>,
    /// Each field's number and index, in the order of the numbers.
    by_number: Vec<(u32, usize)>,
    oneofs: Vec<Oneof>,
    nested: Vec<MessageId>,
    well_known: Option<WellKnown>,
}

impl Message {
    pub(super) fn new(
        name: &str,
        fields: Vec<MessageField>,
        oneofs: Vec<Oneof>,
        nested: Vec<MessageId>,
    ) -> Self {
        let mut by_number: Vec<_> = fields.iter().map(|field| field.number).zip(0..).collect();
        by_number.sort_unstable();
        Self {
            name: name.into(),
            fields,
            by_number,
            oneofs,
            nested,
            well_known: WellKnown::named(name),
        }
    }

    /// With its package.
    pub(super) fn name(&self) -> &str {
        &self.name
    }

    /// In the order of the file.
    #[inline(always)]
    pub(super) fn fields(&self) -> &[MessageField] {
        &self.fields
    }

    /// Its oneofs, less those that the compiler makes for `optional`.
    #[inline]
    pub(super) fn oneofs(&self) -> &[Oneof] {
        &self.oneofs
    }

    /// The types that its file spells out inside it, in order. Confluent's message indexes count these.
    pub(super) fn nested(&self) -> &[MessageId] {
        &self.nested
    }

    #[inline]
    pub(super) fn well_known(&self) -> Option<WellKnown> {
        self.well_known
    }

    /// The index of the field with this number, which must not be zero.
    #[inline(always)]
    pub(super) fn field_numbered(&self, wanted: u32) -> Option<usize> {
        // Most messages number their fields from 1, with no gaps.
        if let Some(&(number, index)) = self.by_number.get(wanted as usize - 1)
            && number == wanted
        {
            return Some(index);
        }

        let found = self
            .by_number
            .binary_search_by_key(&wanted, |(number, _)| *number);
        let (_, index) = self.by_number[found.ok()?];
        Some(index)
    }
}

pub(super) struct Oneof {
    /// What its fields have as [`MessageField::oneof`].
    pub id: i32,
    pub name: String,
}

pub(super) struct MessageField {
    pub name: String,
    pub number: u32,
    pub ty: FieldType,
    pub cardinality: Cardinality,
    /// The oneof that it is a member of.
    pub oneof: Option<i32>,
    /// A proto2 `[default = …]`.
    pub default: Option<Constant>,
}

impl MessageField {
    /// Whether a message without it has a zero, an empty list or a default in its place.
    #[inline]
    pub(super) fn has_value_when_unset(&self) -> bool {
        self.cardinality != Cardinality::Optional || self.default.is_some()
    }

    pub(super) fn repeats(&self) -> bool {
        matches!(self.cardinality, Cardinality::Repeated | Cardinality::Map)
    }

    /// Whether it can be written with this wire type.
    #[inline]
    pub(super) fn takes(&self, wire_type: WireType) -> bool {
        let is_packed =
            wire_type == WireType::DELIMITED && self.cardinality == Cardinality::Repeated;
        let is_group = wire_type == WireType::GROUP && matches!(self.ty, FieldType::Message(_));
        wire_type == self.ty.wire_type() || is_packed || is_group
    }
}

pub(super) enum FieldType {
    Scalar(Scalar),
    /// The number and the name of each value, in the order of the file.
    Enum(Vec<(i32, String)>),
    /// For a map, this is the type of its entries.
    Message(MessageId),
}

impl FieldType {
    /// How one value of this type is usually written.
    pub(super) fn wire_type(&self) -> WireType {
        match self {
            Self::Scalar(Scalar::Double | Scalar::Fixed64 | Scalar::Sfixed64) => WireType::FIXED64,
            Self::Scalar(Scalar::Float | Scalar::Fixed32 | Scalar::Sfixed32) => WireType::FIXED32,
            Self::Scalar(Scalar::String | Scalar::Bytes) | Self::Message(_) => WireType::DELIMITED,
            Self::Scalar(_) | Self::Enum(_) => WireType::VARINT,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cardinality {
    /// One value, which is zero if the field is not set.
    Implicit,
    /// One value, which is missing if the field is not set.
    Optional,
    Repeated,
    Map,
}

/// The message types that stand for a single value.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum WellKnown {
    Timestamp,
    Duration,
    Date,
    Decimal,
    /// It stands for its only field: the wrappers, `Struct` and `ListValue`.
    Wrapper,
    /// `google.protobuf.Value`, which stands for whichever field is set.
    AnyValue,
}

impl WellKnown {
    fn named(full_name: &str) -> Option<Self> {
        match full_name {
            "google.type.Date" => Some(Self::Date),
            "confluent.type.Decimal" => Some(Self::Decimal),
            "google.protobuf.Timestamp" => Some(Self::Timestamp),
            "google.protobuf.Duration" => Some(Self::Duration),
            "google.protobuf.Value" => Some(Self::AnyValue),
            "google.protobuf.Struct" => Some(Self::Wrapper),
            // It describes an enum's value, and wraps nothing.
            "google.protobuf.EnumValue" => None,
            _ if full_name.starts_with("google.protobuf.") && full_name.ends_with("Value") => {
                Some(Self::Wrapper)
            }
            _ => None,
        }
    }
}
