//! A Protobuf schema, as tables that are quick to read by.

use std::collections::HashMap;

use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};
use weirhouse_types::{Field, Type};

use super::compile::{Descriptors, Notes, compile};
use super::direct::{DirectPlan, Planner};
use crate::outline::{Inside, Outline};
use crate::registry::CompileError;
use crate::route::Route;
use crate::{SchemaFile, SpecError};

pub(super) enum Holds {
    Scalar(Kind),
    /// Its values, in the order of the file.
    Enum(Vec<(i32, String)>),
    Message(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Count {
    /// Absent means zero.
    Implicit,
    /// Absent means missing.
    Optional,
    List,
    Map,
}

pub(super) struct MessageField {
    pub name: String,
    pub number: u32,
    pub holds: Holds,
    pub count: Count,
    pub oneof: Option<i32>,
    /// A proto2 `[default = …]`.
    pub default: Option<prost_reflect::Value>,
}

/// The well-known types that stand for a single value.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Special {
    None,
    Timestamp,
    Duration,
    Date,
    Decimal,
    /// It is its first field: the wrappers, `Struct` and `ListValue`.
    Wrapper,
    /// `google.protobuf.Value`: whichever field is set.
    Dynamic,
}

pub(super) struct Message {
    pub name: String,
    /// In the order of the file.
    pub fields: Vec<MessageField>,
    /// Field numbers in order, each with its field's place.
    numbers: Vec<(u32, usize)>,
    pub special: Special,
    /// The messages that its file spells out inside it, in order. Confluent's message indexes count these.
    pub nested: Vec<usize>,
    /// Each oneof's index and name, less those that the compiler makes for `optional`.
    pub oneofs: Vec<(i32, String)>,
    /// Why the stream does not store a whole message of this type, if so.
    pub refusal: Option<String>,
    /// For a whole message of this type.
    pub direct: Option<DirectPlan>,
}

pub(super) struct Schema {
    pub messages: Vec<Message>,
    /// The main file's messages, in order.
    pub top: Vec<usize>,
}

impl MessageField {
    /// Whether a message without it has a zero, an empty list or a default in its place.
    #[inline]
    pub fn has_value_when_unset(&self) -> bool {
        self.count != Count::Optional || self.default.is_some()
    }
}

impl Message {
    /// The place of the field with this number, which is not zero.
    #[inline(always)]
    pub fn field_numbered(&self, number: u32) -> Option<usize> {
        // Most messages number their fields from 1, with no gaps.
        if let Some(&(own_number, field)) = self.numbers.get(number as usize - 1)
            && own_number == number
        {
            return Some(field);
        }
        let found = self.numbers.binary_search_by_key(&number, |entry| entry.0);
        Some(self.numbers[found.ok()?].1)
    }
}

fn special(name: &str) -> Special {
    match (name, name.strip_prefix("google.protobuf.")) {
        ("google.type.Date", _) => Special::Date,
        ("confluent.type.Decimal", _) => Special::Decimal,
        (_, Some("Timestamp")) => Special::Timestamp,
        (_, Some("Duration")) => Special::Duration,
        (_, Some("Value")) => Special::Dynamic,
        (_, Some(name)) if name == "Struct" || (name.ends_with("Value") && name != "EnumValue") => {
            Special::Wrapper
        }
        _ => Special::None,
    }
}

/// Turns descriptors into tables.
struct Tables<'a> {
    notes: &'a Notes,
    /// Each message's index, by its full name.
    indexes: HashMap<String, usize>,
}

impl Tables<'_> {
    fn index(&self, message: &MessageDescriptor) -> usize {
        self.indexes[message.full_name()]
    }

    fn field(&self, field: &FieldDescriptor) -> MessageField {
        let written = field.field_descriptor_proto();
        let holds = match field.kind() {
            Kind::Message(message) => Holds::Message(self.index(&message)),
            Kind::Enum(values) => {
                let values = values.enum_descriptor_proto().value.iter();
                Holds::Enum(
                    values
                        .map(|value| (value.number(), value.name().to_owned()))
                        .collect(),
                )
            }
            scalar => Holds::Scalar(scalar),
        };
        let can_be_implicit = written.oneof_index.is_none() && !matches!(holds, Holds::Message(_));
        let is_made_implicit =
            can_be_implicit && self.notes.implicit_fields.contains(field.full_name());
        let count = if field.is_map() {
            Count::Map
        } else if field.is_list() {
            Count::List
        } else if field.supports_presence() && !is_made_implicit {
            Count::Optional
        } else {
            Count::Implicit
        };
        let mut default = None;
        if written.default_value.is_some() {
            default = Some(prost_reflect::Value::default_value_for_field(field));
        }
        MessageField {
            name: field.name().into(),
            number: field.number(),
            holds,
            count,
            oneof: written.oneof_index,
            default,
        }
    }

    fn message(&self, message: &MessageDescriptor) -> Message {
        let written = message.descriptor_proto();
        let in_order = written
            .field
            .iter()
            .filter_map(|field| message.get_field_by_name(field.name()));
        let fields = Vec::from_iter(in_order.map(|field| self.field(&field)));
        let mut numbers: Vec<_> = fields.iter().map(|field| field.number).zip(0..).collect();
        numbers.sort_unstable();
        let is_spelt_out =
            |child: &MessageDescriptor| !self.notes.unspelt_map_entries.contains(child.full_name());
        let mut oneofs = Vec::new();
        for (index, oneof) in (0..).zip(&written.oneof_decl) {
            if written
                .field
                .iter()
                .any(|field| field.oneof_index == Some(index) && !field.proto3_optional())
            {
                oneofs.push((index, oneof.name().to_owned()));
            }
        }
        Message {
            name: message.full_name().into(),
            special: special(message.full_name()),
            fields,
            numbers,
            nested: message
                .child_messages()
                .filter(is_spelt_out)
                .map(|child| self.index(&child))
                .collect(),
            oneofs,
            refusal: None,
            direct: None,
        }
    }
}

impl Outline for Schema {
    /// A message's index, or `None` for a value with no fields.
    type Node = Option<usize>;

    fn inside(&self, node: Option<usize>) -> Inside<'_, Option<usize>> {
        let Some(message) = node.map(|index| &self.messages[index]) else {
            return Inside::Nothing;
        };
        if message.special != Special::None {
            return Inside::AnyKey;
        }
        let mut keys = Vec::from_iter(message.oneofs.iter().map(|(_, name)| (name.as_str(), None)));
        for field in &message.fields {
            match (field.count, &field.holds) {
                (Count::Optional, Holds::Message(inner)) => keys.push((&field.name, Some(*inner))),
                _ => keys.push((&field.name, None)),
            }
        }
        Inside::Fields(keys)
    }
}

impl Schema {
    pub fn new(files: &[SchemaFile]) -> Result<Self, CompileError> {
        let Descriptors { pool, notes } = compile(files)?;
        let names = pool
            .all_messages()
            .map(|message| message.full_name().to_owned());
        let tables = Tables {
            notes: &notes,
            indexes: names.zip(0..).collect(),
        };
        let mut top = Vec::new();
        if let Some(main) = files
            .first()
            .and_then(|main| pool.get_file_by_name(&main.name))
        {
            top.extend(main.messages().map(|message| tables.index(&message)));
        }
        Ok(Self {
            messages: pool
                .all_messages()
                .map(|message| tables.message(&message))
                .collect(),
            top,
        })
    }

    /// Makes the direct plans of these message types.
    pub fn plan_directly(&mut self, messages: &[usize], route: &Route) {
        let mut planner = Planner::new(self);
        let plans = Vec::from_iter(messages.iter().map(|message| planner.plan(*message, route)));
        for (message, plan) in messages.iter().zip(plans) {
            self.messages[*message].direct = plan;
        }
    }

    /// The main file's messages, at every depth.
    pub fn own_messages(&self) -> Vec<usize> {
        let mut found = self.top.clone();
        let mut next = 0;
        while let Some(message) = found.get(next) {
            found.extend_from_slice(&self.messages[*message].nested);
            next += 1;
        }
        found
    }

    /// [`Schema::own_messages`], as an [`Outline`] has them.
    pub fn named_types(&self) -> Vec<(&str, Option<usize>)> {
        let named = |index: usize| (self.messages[index].name.as_str(), Some(index));
        self.own_messages().into_iter().map(named).collect()
    }

    /// The message of this name, with or without its package; else the first.
    pub fn find(&self, name: Option<&str>) -> Result<usize, SpecError> {
        let Some(name) = name else {
            let first = self.top.first().copied();
            return first.ok_or_else(|| SpecError::new(&["schema"], "it declares no message"));
        };
        let suffix = format!(".{name}");
        let is_named = |index: &usize| {
            let own = &self.messages[*index].name;
            own == name || own.ends_with(&suffix)
        };
        let mut candidates = self.top.iter().copied().chain(0..self.messages.len());
        candidates.find(is_named).ok_or_else(|| {
            let names = Vec::from_iter(
                self.top
                    .iter()
                    .map(|index| self.messages[*index].name.as_str()),
            );
            let cause = format!(
                "it has no message {name:?}; set `message` to one of {}",
                names.join(", ")
            );
            SpecError::new(&["schema"], cause)
        })
    }

    pub fn columns(&self, message: usize, above: &mut Vec<usize>) -> Vec<Field> {
        above.push(message);
        let fields = self.messages[message].fields.iter().map(|field| {
            let ty = self.ty(&field.holds, above);
            let ty = match (field.count, ty.children().as_slice()) {
                (Count::Map, [key, value]) => Type::map(key.bare().clone(), value.bare().clone()),
                (Count::List, _) => Type::array(ty),
                (Count::Optional, []) if field.default.is_none() => ty.nullable(),
                _ => ty,
            };
            Field::new(&field.name, ty)
        });
        let fields = fields.collect();
        above.pop();
        fields
    }

    /// What has no type of its own, such as a message inside itself, is a String of JSON.
    fn ty(&self, holds: &Holds, above: &mut Vec<usize>) -> Type {
        match holds {
            Holds::Scalar(Kind::Double) => Type::Float(64),
            Holds::Scalar(Kind::Float) => Type::Float(32),
            Holds::Scalar(Kind::Int32 | Kind::Sint32 | Kind::Sfixed32) => Type::Int(32),
            Holds::Scalar(Kind::Int64 | Kind::Sint64 | Kind::Sfixed64) => Type::Int(64),
            Holds::Scalar(Kind::Uint32 | Kind::Fixed32) => Type::UInt(32),
            Holds::Scalar(Kind::Uint64 | Kind::Fixed64) => Type::UInt(64),
            Holds::Scalar(Kind::Bool) => Type::Bool,
            Holds::Scalar(_) => Type::String,
            Holds::Enum(_) => Type::LowCardinality(Type::String.into()),
            Holds::Message(at) => {
                match (self.messages[*at].special, &self.messages[*at].fields[..]) {
                    (Special::Timestamp, _) => Type::DateTime64(9, None),
                    (Special::Duration, _) => Type::Decimal(21, 9),
                    (Special::Date, _) => Type::Date32,
                    (Special::Wrapper, [inner]) if inner.count == Count::Implicit => {
                        self.ty(&inner.holds, above)
                    }
                    (Special::None, [_, ..]) if !above.contains(at) && above.len() < 12 => {
                        Type::Tuple(self.columns(*at, above).into())
                    }
                    _ => Type::String,
                }
            }
        }
    }
}
