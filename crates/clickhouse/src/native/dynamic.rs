//! A Dynamic column in Native: a Variant whose members the block names.
//!
//! Every block has the same members, one for each of JSON's scalars. Arrays and objects go into the
//! *shared* member, where each value carries its own type in ClickHouse's binary encoding. So does
//! every value if the column allows fewer types than that.

use serde_json::{Map, Number, Value as Json};
use weirhouse_types::{Cells, Dynamic, Type};

use super::runs::Runs;
use super::value::{
    BASIC_DISCRIMINATORS, NULL_DISCRIMINATOR, write_string, write_u64, write_varint,
};

/// The version whose prefix has the most types that the column may get, and then those that it has.
const VERSION: u64 = 1;

/// The members that a block names. The shared one is implied.
const NAMED_MEMBERS: [&str; 5] = ["Bool", "Float64", "Int64", "String", "UInt64"];
const MEMBER_COUNT: usize = NAMED_MEMBERS.len() + 1;
/// The discriminator of the shared member in a block that names no others.
const ONLY_MEMBER: u8 = 0;

/// All members, with their discriminators. Those follow the order of their names.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Member {
    Bool = 0,
    Float64 = 1,
    Int64 = 2,
    SharedVariant = 3,
    String = 4,
    UInt64 = 5,
}

impl Member {
    /// `None` for a NULL.
    fn of(value: &Dynamic<&[u8]>) -> Option<Self> {
        match value {
            Dynamic::Null => None,
            Dynamic::Bool(_) => Some(Self::Bool),
            Dynamic::Float(_) => Some(Self::Float64),
            Dynamic::Int(_) => Some(Self::Int64),
            Dynamic::Json(_) => Some(Self::SharedVariant),
            Dynamic::String(_) => Some(Self::String),
            Dynamic::UInt(_) => Some(Self::UInt64),
        }
    }
}

/// ClickHouse's binary encoding of types.
mod type_code {
    pub(super) const NOTHING: u8 = 0x00;
    pub(super) const UINT64: u8 = 0x04;
    pub(super) const INT64: u8 = 0x0a;
    pub(super) const FLOAT64: u8 = 0x0e;
    pub(super) const STRING: u8 = 0x15;
    pub(super) const ARRAY: u8 = 0x1e;
    pub(super) const MAP: u8 = 0x27;
    pub(super) const DYNAMIC: u8 = 0x2b;
    pub(super) const BOOL: u8 = 0x2d;
}

fn has_room_for_named_members(max_types: u8) -> bool {
    usize::from(max_types) >= NAMED_MEMBERS.len()
}

pub(super) fn write_prefix(max_types: u8, out: &mut Vec<u8>) {
    let names: &[&str] = if has_room_for_named_members(max_types) {
        &NAMED_MEMBERS
    } else {
        &[]
    };

    write_u64(VERSION, out);
    write_varint(max_types.into(), out);
    write_varint(names.len(), out);
    for name in names {
        write_string(name.as_bytes(), out);
    }
    write_u64(BASIC_DISCRIMINATORS, out);
}

/// Each row's discriminator, and then for each member the values that it has.
pub(super) fn write_data(max_types: u8, pieces: &[Cells<'_>], runs: &Runs, out: &mut Vec<u8>) {
    let has_named_members = has_room_for_named_members(max_types);
    let shared_discriminator = if has_named_members {
        Member::SharedVariant as u8
    } else {
        ONLY_MEMBER
    };

    let mut values_of_members: [Vec<u8>; MEMBER_COUNT] = Default::default();
    for run in runs.as_slice() {
        let cells = pieces[run.piece()];
        for row in run.rows() {
            let value = Dynamic::read(&cells.values()[cells.span(row)]);
            match Member::of(&value) {
                None => out.push(NULL_DISCRIMINATOR),
                Some(member) if has_named_members && member != Member::SharedVariant => {
                    out.push(member as u8);
                    write_scalar(&value, &mut values_of_members[member as usize]);
                }
                Some(_) => {
                    out.push(shared_discriminator);
                    let shared = &mut values_of_members[Member::SharedVariant as usize];
                    write_string(&TypedValue::of(&value).into_bytes(), shared);
                }
            }
        }
    }

    for values in values_of_members {
        out.extend(values);
    }
}

/// Writes nothing for a NULL, or for what is not a scalar.
fn write_scalar(value: &Dynamic<&[u8]>, out: &mut Vec<u8>) {
    match value {
        Dynamic::Null | Dynamic::Json(_) => {}
        Dynamic::Bool(truth) => out.push(u8::from(*truth)),
        Dynamic::Int(number) => out.extend(number.to_le_bytes()),
        Dynamic::UInt(number) => out.extend(number.to_le_bytes()),
        Dynamic::Float(number) => out.extend(number.to_le_bytes()),
        Dynamic::String(text) => write_string(text, out),
    }
}

/// A value in RowBinary, and its type in the binary encoding.
struct TypedValue {
    ty: Vec<u8>,
    value: Vec<u8>,
}

impl TypedValue {
    fn of(value: &Dynamic<&[u8]>) -> Self {
        let code = match value {
            Dynamic::Null => type_code::NOTHING,
            Dynamic::Bool(_) => type_code::BOOL,
            Dynamic::Int(_) => type_code::INT64,
            Dynamic::UInt(_) => type_code::UINT64,
            Dynamic::Float(_) => type_code::FLOAT64,
            Dynamic::String(_) => type_code::STRING,
            Dynamic::Json(text) => {
                // This cannot fail, since the column took the text only once it had parsed.
                let json = serde_json::from_slice(text).unwrap_or_default();
                return Self::of_json(&json);
            }
        };

        let mut bytes = Vec::new();
        write_scalar(value, &mut bytes);
        Self {
            ty: vec![code],
            value: bytes,
        }
    }

    fn of_json(json: &Json) -> Self {
        match json {
            Json::Null => Self::of(&Dynamic::Null),
            Json::Bool(truth) => Self::of(&Dynamic::Bool(*truth)),
            Json::String(text) => Self::of(&Dynamic::String(text.as_bytes())),
            Json::Number(number) => Self::of_number(number),
            Json::Array(items) => Self::of_array(items),
            Json::Object(members) => Self::of_object(members),
        }
    }

    fn of_number(number: &Number) -> Self {
        let value = if let Some(signed) = number.as_i64() {
            Dynamic::Int(signed)
        } else if let Some(unsigned) = number.as_u64() {
            Dynamic::UInt(unsigned)
        } else {
            Dynamic::Float(number.as_f64().unwrap_or(f64::NAN))
        };
        Self::of(&value)
    }

    /// An array has its items' type if they all have the same, and an empty one is of Strings. Any
    /// other is an Array(Dynamic), in which each item carries its own type.
    fn of_array(items: &[Json]) -> Self {
        let items: Vec<Self> = items.iter().map(Self::of_json).collect();
        let first_type: &[u8] = match items.first() {
            Some(item) => &item.ty,
            None => &[type_code::STRING],
        };
        let is_uniform =
            first_type != [type_code::NOTHING] && items.iter().all(|item| item.ty == first_type);

        let mut ty = vec![type_code::ARRAY];
        if is_uniform {
            ty.extend(first_type);
        } else {
            ty.extend([type_code::DYNAMIC, Type::DYNAMIC_TYPES]);
        }

        let mut value = Vec::new();
        write_varint(items.len(), &mut value);
        for item in &items {
            if !is_uniform {
                value.extend(&item.ty);
            }
            value.extend(&item.value);
        }
        Self { ty, value }
    }

    /// An object is a Map(String, Dynamic).
    fn of_object(members: &Map<String, Json>) -> Self {
        let ty = vec![
            type_code::MAP,
            type_code::STRING,
            type_code::DYNAMIC,
            Type::DYNAMIC_TYPES,
        ];

        let mut value = Vec::new();
        write_varint(members.len(), &mut value);
        for (key, member) in members {
            let member = Self::of_json(member);
            write_string(key.as_bytes(), &mut value);
            value.extend(member.ty);
            value.extend(member.value);
        }
        Self { ty, value }
    }

    fn into_bytes(self) -> Vec<u8> {
        [self.ty, self.value].concat()
    }
}
