//! Decides in which order the members of a Variant are offered a value.

use crate::number::is_numeral;
use crate::schema::Type;
use crate::value::Value;

/// Types that suit a value equally well. Within a family, the member declared first goes first.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Family {
    Bool,
    Integer,
    Decimal,
    Double,
    /// Float32 and BFloat16.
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

impl Family {
    /// `None` for a type that is never offered a single value, such as an array.
    fn of(ty: &Type) -> Option<Self> {
        let family = match ty.bare() {
            Type::Bool => Self::Bool,
            Type::Int(_) | Type::UInt(_) => Self::Integer,
            Type::Decimal(..) => Self::Decimal,
            Type::Float(64) => Self::Double,
            Type::Float(_) | Type::BFloat16 => Self::ShortFloat,
            Type::String => Self::String,
            Type::FixedString(_) => Self::FixedString,
            Type::Enum(..) => Self::Enum,
            Type::Uuid => Self::Uuid,
            Type::Ipv4 => Self::Ipv4,
            Type::Ipv6 => Self::Ipv6,
            Type::Date | Type::Date32 => Self::Date,
            Type::DateTime(_) | Type::DateTime64(..) => Self::Instant,
            Type::Time | Type::Time64(_) => Self::Time,
            Type::Json(_) => Self::Json,
            _ => return None,
        };
        Some(family)
    }
}

/// The families that may take a value, best first.
///
/// The value's own kind comes first, except that text which spells a date, an address or the like
/// is that before it is a String.
fn preferred_families(value: Value<'_>) -> &'static [Family] {
    use Family::{
        Bool, Date, Decimal, Double, Enum, FixedString, Instant, Integer, Ipv4, Ipv6, Json,
        ShortFloat, String, Time, Uuid,
    };
    const FOR_INTEGER: &[Family] = &[
        Integer, Decimal, Double, String, ShortFloat, Instant, Date, Enum, Bool,
    ];
    const FOR_FRACTION: &[Family] = &[Double, Decimal, ShortFloat, Integer, String, Instant];
    const FOR_NUMBER_IN_QUOTES: &[Family] = &[
        String,
        FixedString,
        Enum,
        Integer,
        Decimal,
        Double,
        ShortFloat,
        Instant,
        Date,
    ];
    const FOR_OTHER_TEXT: &[Family] = &[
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
    ];

    match value {
        Value::Null => &[],
        Value::Bool(_) => &[Bool, Integer, String],
        Value::Number(text) if is_written_as_integer(text) => FOR_INTEGER,
        Value::BigNumber(number) if number.scale > 0 => {
            &[Decimal, Double, ShortFloat, Integer, String]
        }
        Value::Int(_) | Value::UInt(_) | Value::BigNumber(_) | Value::Bits(_) => FOR_INTEGER,
        Value::Number(_) | Value::Float64(_) => FOR_FRACTION,
        Value::Float32(_) => &[ShortFloat, Double, Decimal, Integer, String],
        Value::Text(text) if text.is_empty() || is_numeral(text) => FOR_NUMBER_IN_QUOTES,
        Value::Text(_) => FOR_OTHER_TEXT,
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

fn is_written_as_integer(text: &[u8]) -> bool {
    text.iter().all(|byte| matches!(byte, b'-' | b'0'..=b'9'))
}

/// How well a type suits a value, for choosing among a Variant's arrays by their first item.
///
/// Lower is better, and `None` is not at all. Every type suits a null, and a type with children
/// suits every value.
pub fn variant_rank(ty: &Type, value: Value<'_>) -> Option<usize> {
    let Some(family) = Family::of(ty) else {
        return Some(0);
    };
    if matches!(value, Value::Null) {
        return Some(0);
    }
    preferred_families(value)
        .iter()
        .position(|preferred| *preferred == family)
}

/// The indexes of the members that may take the value, in the order in which to try them.
pub(super) fn candidates<'a>(
    members: &'a [Type],
    value: Value<'_>,
) -> impl Iterator<Item = usize> + use<'a> {
    let families = preferred_families(value).iter();
    families.flat_map(move |family| members_of_family(members, *family))
}

fn members_of_family(members: &[Type], family: Family) -> impl Iterator<Item = usize> {
    (0..members.len()).filter(move |index| Family::of(&members[*index]) == Some(family))
}

#[cfg(test)]
mod tests {
    use crate::testing::builder_of;
    use crate::value::Value;

    /// The member that takes the value, if one does.
    fn chosen(members: &str, value: Value<'_>) -> Option<String> {
        let mut builder = builder_of(&format!("Variant({members})"));
        builder.push(value).ok()?;
        let column = builder.finish();
        let (_, member) = column.cells().chosen_member(0)?;
        Some(member.ty().without_null().to_string())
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
        let beside_date = chosen("Date, String", Value::Number(b"404"));
        let beside_float = chosen("Float32, String", Value::Number(b"16777217"));

        assert_eq!(beside_date.unwrap(), "String");
        assert_eq!(beside_float.unwrap(), "String");
    }

    #[test]
    fn a_value_that_no_member_holds_is_refused() {
        assert_eq!(chosen("UInt8, Date", Value::Text(b"x")), None);
        assert_eq!(chosen("UInt8, UUID", Value::Number(b"300")), None);
    }
}
