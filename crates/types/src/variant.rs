//! Decides which member of a Variant is offered a value first.

use crate::{Type, Value, is_numeral};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Family {
    Bool,
    Integer,
    Decimal,
    Double,
    ShortFloat,
    String,
    FixedString,
    Enum,
    Uuid,
    Ipv4,
    Ipv6,
    Date,
    Instant,
    Time,
    Json,
}

fn family(ty: &Type) -> Option<Family> {
    Some(match ty.bare() {
        Type::Bool => Family::Bool,
        Type::Int(_) | Type::UInt(_) => Family::Integer,
        Type::Decimal(..) => Family::Decimal,
        Type::Float(64) => Family::Double,
        Type::Float(_) | Type::BFloat16 => Family::ShortFloat,
        Type::String => Family::String,
        Type::FixedString(_) => Family::FixedString,
        Type::Enum(..) => Family::Enum,
        Type::Uuid => Family::Uuid,
        Type::Ipv4 => Family::Ipv4,
        Type::Ipv6 => Family::Ipv6,
        Type::Date | Type::Date32 => Family::Date,
        Type::DateTime(_) | Type::DateTime64(..) => Family::Instant,
        Type::Time | Type::Time64(_) => Family::Time,
        Type::Json(_) => Family::Json,
        _ => return None,
    })
}

/// The value's own kind comes first, and text that spells a date, an address or the like is that.
fn preferences(value: Value<'_>) -> &'static [Family] {
    use Family::*;
    const WHOLE: &[Family] = &[
        Integer, Decimal, Double, String, ShortFloat, Instant, Date, Enum, Bool,
    ];
    const FRACTION: &[Family] = &[Double, Decimal, ShortFloat, Integer, String, Instant];
    match value {
        Value::Null => &[],
        Value::Bool(_) => &[Bool, Integer, String],
        Value::Number(text) if text.iter().all(|byte| matches!(byte, b'-' | b'0'..=b'9')) => WHOLE,
        Value::Wide(wide) if wide.scale > 0 => &[Decimal, Double, ShortFloat, Integer, String],
        Value::Int(_) | Value::UInt(_) | Value::Wide(_) | Value::Bits(_) => WHOLE,
        Value::Number(_) | Value::Float64(_) => FRACTION,
        Value::Float32(_) => &[ShortFloat, Double, Decimal, Integer, String],
        Value::Text(text) if text.is_empty() || is_numeral(text) => &[
            String,
            FixedString,
            Enum,
            Integer,
            Decimal,
            Double,
            ShortFloat,
            Instant,
            Date,
        ],
        Value::Text(_) => &[
            Enum,
            Uuid,
            Ipv4,
            Ipv6,
            Date,
            Instant,
            Time,
            String,
            FixedString,
            Bool,
            Double,
            ShortFloat,
        ],
        Value::Bytes(_) => &[String, FixedString, Uuid, Ipv4, Ipv6],
        Value::Json(_) => &[Json, String],
        Value::Date(_) => &[Date, Instant, String],
        Value::Instant { .. } | Value::Local { .. } => &[Instant, Date, String, Integer],
        Value::Time { .. } => &[Time, String, Integer],
        Value::Uuid(_) => &[Uuid, String],
        Value::Ipv4(_) => &[Ipv4, Ipv6, String],
        Value::Ipv6(_) => &[Ipv6, Ipv4, String],
        Value::Symbol(..) => &[Enum, String],
        Value::UnknownSymbol(..) => &[Enum, Integer, String],
    }
}

impl Type {
    /// How well it suits a value as part of a Variant's member: lower is better, and `None` is not at all.
    pub fn rank_for(&self, value: Value<'_>) -> Option<usize> {
        match family(self) {
            Some(own) if value != Value::Null => {
                preferences(value).iter().position(|wanted| *wanted == own)
            }
            _ => Some(0),
        }
    }
}

/// The indexes of the members that may take the value, in the order in which to try them.
pub(crate) fn candidates<'a>(
    members: &'a [Type],
    value: Value<'_>,
) -> impl Iterator<Item = usize> + use<'a> {
    preferences(value).iter().flat_map(move |wanted| {
        (0..members.len()).filter(move |index| family(&members[*index]) == Some(*wanted))
    })
}

#[cfg(test)]
mod tests {
    use crate::{Builder, Rules, Value};

    fn chosen(members: &str, value: Value<'_>) -> Option<String> {
        let ty = format!("Variant({members})").parse().unwrap();
        let mut builder = Builder::new(&ty, &Rules::default());
        builder.push(value).ok()?;
        let column = builder.finish();
        let (_, member) = column.cells().chosen_member(0)?;
        Some(member.ty.without_null().to_string())
    }

    #[test]
    fn a_value_goes_to_the_member_of_its_own_kind_that_holds_it() {
        let members = "String, UInt8, Int64, Float64, Date, Bool";
        for (value, member) in [
            (Value::Text(b"9"), "String"),
            (Value::Text(b""), "String"),
            (Value::Text(b"true"), "String"),
            (Value::Text(b"2024-02-29"), "Date"),
            (Value::Number(b"9"), "UInt8"),
            (Value::Number(b"300"), "Int64"),
            (Value::Number(b"9.0"), "Float64"),
            (Value::Bool(true), "Bool"),
            (Value::Json(b"[1]"), "String"),
        ] {
            assert_eq!(chosen(members, value).as_deref(), Some(member), "{value:?}");
        }
    }

    #[test]
    fn a_number_is_text_before_it_is_a_date_or_loses_digits() {
        assert_eq!(
            chosen("Date, String", Value::Number(b"404")).unwrap(),
            "String"
        );
        assert_eq!(
            chosen("Float32, String", Value::Number(b"16777217")).unwrap(),
            "String"
        );
    }

    #[test]
    fn a_value_that_no_member_holds_is_refused() {
        assert_eq!(chosen("UInt8, Date", Value::Text(b"x")), None);
        assert_eq!(chosen("UInt8, UUID", Value::Number(b"300")), None);
    }
}
