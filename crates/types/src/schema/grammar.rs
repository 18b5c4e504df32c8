//! Parses a type written in ClickHouse's syntax, by recursive descent.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::sync::Arc;

use super::column_type::{Field, Type};
use super::error::{Expected, TypeError};
use super::scanner::Scanner;
use crate::time::time_zone;

// ClickHouse's own limits.
const DECIMAL_PRECISIONS: RangeInclusive<i64> = 1..=76;
const DIGITS_AFTER_SECOND: RangeInclusive<i64> = 0..=9;
const DYNAMIC_MAX_TYPES: RangeInclusive<i64> = 0..=254;
const FIXED_STRING_LENGTHS: RangeInclusive<i64> = 1..=0xff_ffff;
const MAX_VARIANT_MEMBERS: usize = 255;

/// Each geo type, with the number of arrays around its points.
const GEO_TYPES: [(&str, usize); 7] = [
    ("Point", 0),
    ("MultiPoint", 1),
    ("Ring", 1),
    ("LineString", 1),
    ("MultiLineString", 2),
    ("Polygon", 2),
    ("MultiPolygon", 3),
];

impl FromStr for Type {
    type Err = TypeError;

    fn from_str(text: &str) -> Result<Self, TypeError> {
        let mut scanner = Scanner::new(text);
        let ty = parse_type(&mut scanner)?;
        scanner.expect_end()?;
        Ok(ty)
    }
}

/// Takes one type. Its name may be in any letter case, or one of the usual SQL aliases.
pub(crate) fn parse_type(scanner: &mut Scanner<'_>) -> Result<Type, TypeError> {
    let name = scanner.take_word();
    let lowercase_name = name.to_ascii_lowercase();
    let has_arguments = scanner.peek() == Some('(');

    let ty = match lowercase_name.as_str() {
        "" => return Err(scanner.syntax_error(Expected::Type)),
        "bool" | "boolean" => Type::Bool,
        "tinyint" => Type::Int(8),
        "smallint" => Type::Int(16),
        "int" | "integer" => Type::Int(32),
        "bigint" => Type::Int(64),
        other if let Some(bits) = integer_bits(other, "int") => Type::Int(bits),
        other if let Some(bits) = integer_bits(other, "uint") => Type::UInt(bits),
        "bfloat16" => Type::BFloat16,
        "float32" | "float" | "real" => Type::Float(32),
        "float64" | "double" => Type::Float(64),
        "decimal" | "numeric" if has_arguments => scanner.bracketed(decimal_arguments)?,
        "decimal" | "numeric" => Type::Decimal(10, 0),
        "decimal32" => decimal_of_precision(scanner, 9)?,
        "decimal64" => decimal_of_precision(scanner, 18)?,
        "decimal128" => decimal_of_precision(scanner, 38)?,
        "decimal256" => decimal_of_precision(scanner, 76)?,
        "varchar" if has_arguments => {
            // ClickHouse ignores the length too.
            scanner.bracketed(Scanner::skip_argument)?;
            Type::String
        }
        "string" | "text" | "varchar" => Type::String,
        "fixedstring" => scanner.bracketed(fixed_string_argument)?,
        "uuid" => Type::Uuid,
        "ipv4" => Type::Ipv4,
        "ipv6" => Type::Ipv6,
        "enum" => narrowest_enum(scanner)?,
        "enum8" => Type::Enum(8, enum_members(scanner, i8::MAX.into())?),
        "enum16" => Type::Enum(16, enum_members(scanner, i16::MAX.into())?),
        "date" => Type::Date,
        "date32" => Type::Date32,
        "datetime" if has_arguments => Type::DateTime(Some(scanner.bracketed(zone_name)?)),
        "datetime" => Type::DateTime(None),
        "datetime64" if has_arguments => scanner.bracketed(date_time64_arguments)?,
        "datetime64" => Type::DateTime64(3, None),
        "time" => Type::Time,
        "time64" if has_arguments => Type::Time64(scanner.bracketed(digits_after_second)?),
        "time64" => Type::Time64(3),
        "json" if has_arguments => json_with_parameters(scanner)?,
        "json" => Type::Json([].into()),
        "dynamic" if has_arguments => scanner.bracketed(dynamic_argument)?,
        "dynamic" => Type::Dynamic(Type::DYNAMIC_TYPES),
        "variant" => variant(scanner)?,
        "nullable" => scanner.bracketed(parse_type)?.nullable(),
        "lowcardinality" => low_cardinality(scanner)?,
        "array" => Type::array(scanner.bracketed(parse_type)?),
        "map" => map(scanner)?,
        "tuple" => tuple(scanner)?,
        "nested" => Type::array(tuple(scanner)?),
        "simpleaggregatefunction" => scanner.bracketed(simple_aggregate_arguments)?,
        other if let Some(geo) = geo_type(other) => geo,
        _ => return Err(TypeError::UnsupportedType(name.to_owned())),
    };
    Ok(ty)
}

/// The 16 of `int16`, if the name is `prefix` and a width that integers have.
fn integer_bits(name: &str, prefix: &str) -> Option<u16> {
    match name.strip_prefix(prefix)?.parse() {
        Ok(bits @ (8 | 16 | 32 | 64 | 128 | 256)) => Some(bits),
        _ => None,
    }
}

/// `precision[, scale]`
fn decimal_arguments(scanner: &mut Scanner<'_>) -> Result<Type, TypeError> {
    let precision = scanner.take_number("precision", DECIMAL_PRECISIONS)?;
    let mut scale = 0;
    if scanner.eat(',') {
        scale = scanner.take_number("scale", 0..=precision)?;
    }
    Ok(Type::Decimal(precision as u8, scale as u8))
}

/// `(scale)`, after a name that gives the precision.
fn decimal_of_precision(scanner: &mut Scanner<'_>, precision: u8) -> Result<Type, TypeError> {
    let scales = 0..=i64::from(precision);
    let scale = scanner.bracketed(|scanner| scanner.take_number("scale", scales))?;
    Ok(Type::Decimal(precision, scale as u8))
}

fn fixed_string_argument(scanner: &mut Scanner<'_>) -> Result<Type, TypeError> {
    let length = scanner.take_number("length", FIXED_STRING_LENGTHS)?;
    Ok(Type::FixedString(length as u32))
}

/// A plain `Enum` has 8 bits if its numbers fit in them.
fn narrowest_enum(scanner: &mut Scanner<'_>) -> Result<Type, TypeError> {
    let members = enum_members(scanner, i16::MAX.into())?;
    let fits_a_byte = members
        .iter()
        .all(|(_, number)| i8::try_from(*number).is_ok());
    let bits = if fits_a_byte { 8 } else { 16 };
    Ok(Type::Enum(bits, members))
}

/// `('name'[ = number], …)`. A member without a number counts on from the one before, or is 1.
fn enum_members(
    scanner: &mut Scanner<'_>,
    max_number: i64,
) -> Result<Arc<[(String, i16)]>, TypeError> {
    let mut next_number = 1;
    let mut members = scanner.bracketed_list(|scanner| {
        let (name, number) = enum_member(scanner, next_number, max_number)?;
        next_number = i64::from(number) + 1;
        Ok((name, number))
    })?;
    members.sort_by_key(|(_, number)| *number);
    Ok(members.into())
}

fn enum_member(
    scanner: &mut Scanner<'_>,
    default_number: i64,
    max_number: i64,
) -> Result<(String, i16), TypeError> {
    let name = scanner.take_quoted('\'')?;
    let mut number = default_number;
    if scanner.eat('=') {
        let min_number = -max_number - 1;
        number = scanner.take_number("number", min_number..=max_number)?;
    }
    if number > max_number {
        return Err(TypeError::TooManyEnumMembers);
    }
    Ok((name, number as i16))
}

/// `digits[, 'zone']`
fn date_time64_arguments(scanner: &mut Scanner<'_>) -> Result<Type, TypeError> {
    let digits = digits_after_second(scanner)?;
    let mut zone = None;
    if scanner.eat(',') {
        zone = Some(zone_name(scanner)?);
    }
    Ok(Type::DateTime64(digits, zone))
}

fn digits_after_second(scanner: &mut Scanner<'_>) -> Result<u8, TypeError> {
    let digits = scanner.take_number("precision", DIGITS_AFTER_SECOND)?;
    Ok(digits as u8)
}

/// The quoted name of a zone that exists.
fn zone_name(scanner: &mut Scanner<'_>) -> Result<Arc<str>, TypeError> {
    let name = scanner.take_quoted('\'')?;
    time_zone(&name)?;
    Ok(name.into())
}

fn json_with_parameters(scanner: &mut Scanner<'_>) -> Result<Type, TypeError> {
    let parameters = scanner.bracketed_list(json_parameter)?;
    let typed_paths = parameters.into_iter().flatten().collect();
    Ok(Type::Json(typed_paths))
}

/// Gives a typed path, and nothing for a parameter that only the server needs.
fn json_parameter(scanner: &mut Scanner<'_>) -> Result<Option<Field>, TypeError> {
    let word = scanner.peek_word();
    if word.starts_with("max_dynamic_") || word.eq_ignore_ascii_case("SKIP") {
        scanner.skip_argument()?;
        return Ok(None);
    }
    let path = scanner.take_name()?;
    let ty = parse_type(scanner)?;
    Ok(Some(Field::new(path, ty)))
}

/// `max_types = number`
fn dynamic_argument(scanner: &mut Scanner<'_>) -> Result<Type, TypeError> {
    const KEYWORD: &str = "max_types";
    if scanner.peek_word() != KEYWORD {
        return Err(scanner.syntax_error(Expected::Keyword(KEYWORD)));
    }
    scanner.take_word();
    scanner.expect('=')?;
    let max_types = scanner.take_number("number", DYNAMIC_MAX_TYPES)?;
    Ok(Type::Dynamic(max_types as u8))
}

fn variant(scanner: &mut Scanner<'_>) -> Result<Type, TypeError> {
    let members = scanner.bracketed_list(parse_type)?;
    if let Some(member) = members.iter().find(|member| member.is_nullable()) {
        return Err(TypeError::NullableInVariant(member.clone()));
    }
    if members.len() > MAX_VARIANT_MEMBERS {
        return Err(TypeError::TooManyVariantMembers {
            limit: MAX_VARIANT_MEMBERS,
        });
    }
    let nullable_members = members.into_iter().map(Type::nullable).collect();
    Ok(Type::Variant(nullable_members))
}

fn low_cardinality(scanner: &mut Scanner<'_>) -> Result<Type, TypeError> {
    let inner = scanner.bracketed(parse_type)?;
    if !inner.can_be_nullable() {
        return Err(TypeError::BadLowCardinality(inner));
    }
    Ok(Type::LowCardinality(Arc::new(inner)))
}

fn map(scanner: &mut Scanner<'_>) -> Result<Type, TypeError> {
    let arguments = scanner.bracketed_list(parse_type)?;
    match <[Type; 2]>::try_from(arguments) {
        Ok([key, value]) if key.can_be_nullable() => Ok(Type::map(key, value)),
        _ => Err(TypeError::BadMap),
    }
}

fn tuple(scanner: &mut Scanner<'_>) -> Result<Type, TypeError> {
    let members = scanner.bracketed_list(tuple_member)?;
    if members.iter().any(Field::is_named) {
        let mut names = HashSet::new();
        for member in &members {
            let is_new_name = names.insert(member.name.as_str());
            if !member.is_named() || !is_new_name {
                return Err(TypeError::BadTupleNames);
            }
        }
    }
    Ok(Type::Tuple(members.into()))
}

/// `[name] type`. The first word is a name only if another word follows it.
fn tuple_member(scanner: &mut Scanner<'_>) -> Result<Field, TypeError> {
    let mut after_name = scanner.clone();
    let name = after_name.take_name()?;
    if !after_name.peek().is_some_and(char::is_alphabetic) {
        return Ok(Field::unnamed(parse_type(scanner)?));
    }
    *scanner = after_name;
    Ok(Field::new(name, parse_type(scanner)?))
}

/// `function, type`. Such a column takes plain values of that type.
fn simple_aggregate_arguments(scanner: &mut Scanner<'_>) -> Result<Type, TypeError> {
    scanner.skip_argument()?;
    scanner.expect(',')?;
    parse_type(scanner)
}

fn geo_type(name: &str) -> Option<Type> {
    let (name, arrays) = GEO_TYPES
        .into_iter()
        .find(|(geo_name, _)| geo_name.eq_ignore_ascii_case(name))?;

    let coordinate = Field::unnamed(Type::Float(64));
    let pair = Type::Tuple([coordinate.clone(), coordinate].into());
    let point = Type::Geo("Point", Arc::new(pair));
    if arrays == 0 {
        return Some(point);
    }

    let mut points = point;
    for _ in 0..arrays {
        points = Type::array(points);
    }
    Some(Type::Geo(name, Arc::new(points)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reprinted(written: &str) -> String {
        written.parse::<Type>().unwrap().to_string()
    }

    #[test]
    fn types_print_as_clickhouse_spells_them() {
        for (written, printed) in [
            (
                "Map(String,Array(Nullable(UInt256)))",
                "Map(String, Array(Nullable(UInt256)))",
            ),
            (
                "Tuple(`a b` Date, c Tuple(Int8, UUID))",
                "Tuple(`a b` Date, c Tuple(Int8, UUID))",
            ),
            (
                "Enum('it''s', 'b' = 300)",
                r"Enum16('it\'s' = 1, 'b' = 300)",
            ),
            (
                "SimpleAggregateFunction(groupUniqArrayArray(5), Array(Int8))",
                "Array(Int8)",
            ),
            ("Decimal64(4)", "Decimal(18, 4)"),
            ("DateTime64(6,'Asia/Tokyo')", "DateTime64(6, 'Asia/Tokyo')"),
            ("JSON(max_dynamic_paths = 8, SKIP a.b)", "JSON"),
            (
                "JSON(a.b UInt8, SKIP REGEXP 'x,', `c d` Date)",
                "JSON(`a.b` UInt8, `c d` Date)",
            ),
            (
                "Variant(LowCardinality(String),Array(Point))",
                "Variant(LowCardinality(String), Array(Point))",
            ),
            ("Dynamic(max_types = 4)", "Dynamic(max_types=4)"),
            (
                "Tuple(Time, Time64, multipolygon)",
                "Tuple(Time, Time64(3), MultiPolygon)",
            ),
        ] {
            assert_eq!(reprinted(written), printed);
        }
    }

    #[test]
    fn sql_aliases_and_omitted_arguments_mean_what_they_do_in_clickhouse() {
        for (written, printed) in [
            ("BIGINT", "Int64"),
            ("double", "Float64"),
            ("VARCHAR(255)", "String"),
            ("NUMERIC", "Decimal(10, 0)"),
            ("Decimal(5)", "Decimal(5, 0)"),
            ("DateTime64", "DateTime64(3)"),
            (
                "Enum('b' = 5, 'c', 'a' = -1)",
                "Enum8('a' = -1, 'b' = 5, 'c' = 6)",
            ),
        ] {
            assert_eq!(reprinted(written), printed);
        }
    }

    #[test]
    fn an_error_says_what_is_wrong_with_the_type() {
        let bad_names = "give every member of a Tuple a name of its own, or name none";
        for (written, message) in [
            ("", "expected a type at the end"),
            ("Array(Int8", "expected ')' at the end"),
            (
                "Decimal(77)",
                r#"expected a precision from 1 to 76 at "77)""#,
            ),
            ("Decimal32(10)", r#"expected a scale from 0 to 9 at "10)""#),
            ("Dynamic(4)", r#"expected max_types at "4)""#),
            ("Enum8('a", "a ' is never closed"),
            ("Enum8('a' = 127, 'b')", "the Enum has too many members"),
            ("Tuple(a Int8, a Int8)", bad_names),
            ("Tuple(a Int8, Int8)", bad_names),
            (
                "Map(Array(Int8), Int8)",
                "a Map takes a plain key type and a value type",
            ),
            ("LowCardinality(JSON)", "LowCardinality cannot hold JSON"),
            (
                "Int24",
                "the type Int24 is not supported; docs/formats.md lists those that are",
            ),
        ] {
            let error = written.parse::<Type>().unwrap_err();

            assert_eq!(error.to_string(), message);
        }
    }

    #[test]
    fn a_type_may_be_nested_32_deep_and_no_deeper() {
        let arrays = |depth: usize| format!("{}Int8{}", "Array(".repeat(depth), ")".repeat(depth));

        let at_limit = arrays(32).parse::<Type>();
        let over_limit = arrays(33).parse::<Type>();

        assert!(at_limit.is_ok());
        assert!(matches!(over_limit, Err(TypeError::TooDeep { limit: 32 })));
    }
}
