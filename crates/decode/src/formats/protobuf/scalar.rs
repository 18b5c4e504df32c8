//! The values of scalar and enum fields.

use prost_reflect::{Kind, Value as Constant};
use weirhouse_types::Value;

use super::schema::{FieldType, MessageField};
use super::wire::WireValue;
use crate::document::bytes::decode_zigzag;

#[inline(always)]
pub(super) fn scalar_value<'a>(ty: &'a FieldType, written: WireValue<'a>) -> Value<'a> {
    let WireValue { number, bytes, .. } = written;
    match ty {
        FieldType::Scalar(Kind::Double) => Value::Float64(f64::from_bits(number)),
        FieldType::Scalar(Kind::Float) => Value::Float32(f32::from_bits(number as u32)),
        FieldType::Scalar(Kind::Int32 | Kind::Sfixed32) => Value::Int(int32_value(number)),
        FieldType::Scalar(Kind::Int64 | Kind::Sfixed64) => Value::Int(number as i64),
        FieldType::Scalar(Kind::Sint32 | Kind::Sint64) => Value::Int(decode_zigzag(number)),
        FieldType::Scalar(Kind::Bool) => Value::Bool(number != 0),
        FieldType::Scalar(Kind::String) => Value::Text(bytes),
        FieldType::Scalar(Kind::Bytes) => Value::Bytes(bytes),
        FieldType::Enum(values) => enum_value(values, number as i32),
        // The four unsigned kinds. Callers read a message in another way.
        FieldType::Scalar(_) | FieldType::Message(_) => Value::UInt(number),
    }
}

/// A negative int32 may arrive as 32 bits, or sign-extended to 64. Any other large number is passed on, and the
/// column's range check deals with it.
#[inline(always)]
pub(super) fn int32_value(number: u64) -> i64 {
    match u32::try_from(number) {
        Ok(bits) => (bits as i32).into(),
        Err(_) => number as i64,
    }
}

#[inline(always)]
fn enum_value(values: &[(i32, String)], wanted: i32) -> Value<'_> {
    match values.iter().find(|(number, _)| *number == wanted) {
        Some((_, name)) => Value::Symbol(name, wanted),
        None => Value::UnknownSymbol(wanted, values),
    }
}

/// The value of a scalar field that is not in the message: its default, or else its type's zero.
#[inline]
pub(super) fn unset_value(field: &MessageField) -> Value<'_> {
    match &field.default {
        Some(default) => constant_value(&field.ty, default),
        None => scalar_value(&field.ty, WireValue::default()),
    }
}

fn constant_value<'a>(ty: &'a FieldType, constant: &'a Constant) -> Value<'a> {
    match constant {
        Constant::Bool(truth) => Value::Bool(*truth),
        Constant::I32(number) => Value::Int((*number).into()),
        Constant::I64(number) => Value::Int(*number),
        Constant::U32(number) => Value::UInt((*number).into()),
        Constant::U64(number) => Value::UInt(*number),
        Constant::F32(number) => Value::Float32(*number),
        Constant::F64(number) => Value::Float64(*number),
        Constant::String(text) => Value::Text(text.as_bytes()),
        Constant::Bytes(bytes) => Value::Bytes(bytes),
        Constant::EnumNumber(number) if let FieldType::Enum(values) = ty => {
            enum_value(values, *number)
        }
        // Lists, maps and messages, which cannot have a default.
        _ => Value::Null,
    }
}
