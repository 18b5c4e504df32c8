//! Reads types and lists of columns, as ClickHouse writes them, into schemas.

use std::fmt;

use crate::raw::{Field, Kind};

/// The most digits that a Decimal has.
const MAX_PRECISION: u8 = 76;
/// The most types around a type.
const MAX_DEPTH: usize = 32;

/// Why a type or a list of columns was refused.
#[derive(Debug, PartialEq)]
pub enum TypeError {
    /// This is not a type that the contract has.
    Unsupported(String),
    /// This type has a time zone, whose rules a plugin does not know.
    HasZone(String),
    /// This part of a list is not a name and a type.
    NotAColumn(String),
    /// Two columns have this name.
    Repeated(String),
}

impl fmt::Display for TypeError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unsupported(text) => write!(
                formatter,
                "{text:?} is not a type that a step can give; use an integer, a float, Decimal, \
                 Bool, String, FixedString, UUID, IPv4, IPv6, Date, DateTime, DateTime64, Nullable, \
                 Array, Map or Tuple, with no DEFAULT or CODEC after it"
            ),
            Self::HasZone(text) => write!(
                formatter,
                "{text:?} has a time zone; leave it out, and read any local times as a String for \
                 the `parse` plugin"
            ),
            Self::NotAColumn(text) => write!(
                formatter,
                "{text:?} is not a column; write a name and a type, such as \"id UInt64\""
            ),
            Self::Repeated(name) => write!(formatter, "{name:?} is declared twice; remove one"),
        }
    }
}

impl std::error::Error for TypeError {}

/// The schema of a list such as `id UInt64, tags Array(String)`. A String is `Bytes`.
///
/// # Errors
///
/// If a column is malformed, or has a type that the contract lacks.
pub fn parse_columns(list: &str) -> Result<Vec<Field>, TypeError> {
    let list = list.trim_end();
    let list = list.strip_suffix(',').unwrap_or(list);
    let mut reader = Reader::new(Origin::Config);
    let mut names = Vec::new();
    for column in split_at_commas(list) {
        let (name, type_name) =
            split_name(column).ok_or_else(|| TypeError::NotAColumn(column.into()))?;
        if names.contains(&name) {
            return Err(TypeError::Repeated(name.into()));
        }
        names.push(name);
        reader.read(name, type_name, 0)?;
    }
    Ok(reader.fields)
}

/// The fields of one column, whose type an operator has written.
pub(super) fn parse_type(name: &str, type_name: &str) -> Result<Vec<Field>, TypeError> {
    let mut reader = Reader::new(Origin::Config);
    reader.read(name, type_name.trim(), 0)?;
    Ok(reader.fields)
}

/// The fields of a column of a query's result. Any type that the contract lacks becomes text.
pub(super) fn parse_result_type(name: &str, type_name: &str) -> Result<Vec<Field>, TypeError> {
    let mut reader = Reader::new(Origin::Query);
    reader.read(name, type_name, 0)?;
    Ok(reader.fields)
}

/// Who wrote a type. ClickHouse has checked a query's values, and gives its times in UTC.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Config,
    Query,
}

struct Reader {
    origin: Origin,
    fields: Vec<Field>,
}

impl Reader {
    fn new(origin: Origin) -> Self {
        Self {
            origin,
            fields: Vec::new(),
        }
    }

    /// Appends a field of this type, and its descendants.
    fn read(&mut self, name: &str, text: &str, depth: usize) -> Result<(), TypeError> {
        let unsupported = || TypeError::Unsupported(text.into());
        if depth > MAX_DEPTH {
            return Err(unsupported());
        }
        let depth = depth + 1;
        let index = self.fields.len();

        let (family, arguments) = split_arguments(text).ok_or_else(unsupported)?;
        match (family, arguments.as_slice()) {
            ("LowCardinality", [inner]) | ("SimpleAggregateFunction", [_, inner]) => {
                self.read(name, inner, depth)?;
            }
            ("Nullable", [inner]) => {
                self.read(name, inner, depth)?;
                let has_children = self.fields.len() > index + 1;
                if has_children {
                    return Err(unsupported());
                }
                self.fields[index].nullable = true;
            }
            ("Array", [item]) => {
                self.fields.push(Field::new(name, Kind::Array));
                self.read("", item, depth)?;
            }
            ("Map", [key, value]) => {
                self.fields.push(Field::new(name, Kind::Map));
                self.fields.push(Field::new("", Kind::Struct(2)));
                self.read("key", key, depth)?;
                self.read("value", value, depth)?;
            }
            ("Tuple", [_, ..]) => self.read_members(name, &arguments, depth)?,
            ("Nested", [_, ..]) => {
                self.fields.push(Field::new(name, Kind::Array));
                self.read_members("", &arguments, depth)?;
            }
            ("DateTime", [zone]) | ("DateTime64", [_, zone])
                if self.origin == Origin::Config && *zone != "'UTC'" =>
            {
                return Err(TypeError::HasZone(text.into()));
            }
            _ => match scalar_kind(family, &arguments) {
                Some(kind) => self.fields.push(Field::new(name, kind)),
                None if self.origin == Origin::Query => {
                    let mut field = Field::new(name, Kind::Bytes);
                    field.nullable = matches!(family, "Variant" | "Dynamic");
                    self.fields.push(field);
                }
                None => return Err(unsupported()),
            },
        }
        Ok(())
    }

    fn read_members(
        &mut self,
        name: &str,
        members: &[&str],
        depth: usize,
    ) -> Result<(), TypeError> {
        let kind = Kind::Struct(members.len() as u32);
        self.fields.push(Field::new(name, kind));
        for member in members {
            let (member_name, type_name) = split_name(member).unwrap_or(("", member));
            self.read(member_name, type_name, depth)?;
        }
        Ok(())
    }
}

fn scalar_kind(family: &str, arguments: &[&str]) -> Option<Kind> {
    let kind = match (family, arguments) {
        ("Bool", []) => Kind::Boolean,
        ("Float32" | "BFloat16", []) => Kind::Float(32),
        ("Float64", []) => Kind::Float(64),
        // A String may hold any bytes.
        ("String", []) => Kind::Bytes,
        ("FixedString", [size]) => Kind::Fixed(size.parse().ok().filter(|size| *size > 0)?),
        ("UUID", []) => Kind::Uuid,
        ("IPv4", []) => Kind::Ipv4,
        ("IPv6", []) => Kind::Ipv6,
        ("Date" | "Date32", []) => Kind::Date,
        ("DateTime", [] | [_]) => Kind::Timestamp(0),
        ("DateTime64", []) => Kind::Timestamp(3),
        ("DateTime64", [digits] | [digits, _]) => {
            Kind::Timestamp(digits.parse().ok().filter(|digits| *digits <= 9)?)
        }
        ("Decimal", [precision]) => decimal_kind(precision.parse().ok()?, "0")?,
        ("Decimal", [precision, scale]) => decimal_kind(precision.parse().ok()?, scale)?,
        ("Decimal32", [scale]) => decimal_kind(9, scale)?,
        ("Decimal64", [scale]) => decimal_kind(18, scale)?,
        ("Decimal128", [scale]) => decimal_kind(38, scale)?,
        ("Decimal256", [scale]) => decimal_kind(MAX_PRECISION, scale)?,
        (integer, []) => integer_kind(integer)?,
        _ => return None,
    };
    Some(kind)
}

fn decimal_kind(precision: u8, scale: &str) -> Option<Kind> {
    let scale: u8 = scale.parse().ok()?;
    if !(1..=MAX_PRECISION).contains(&precision) || scale > precision {
        return None;
    }
    Some(Kind::Decimal((precision, scale)))
}

fn integer_kind(name: &str) -> Option<Kind> {
    let (prefix, bits) = name.split_once("Int")?;
    match (prefix, bits.parse().ok()?) {
        ("", bits @ (8 | 16 | 32 | 64 | 128 | 256)) => Some(Kind::Int(bits)),
        ("U", bits @ (8 | 16 | 32 | 64 | 128 | 256)) => Some(Kind::Uint(bits)),
        _ => None,
    }
}

/// Splits `Map(String, UInt8)` into `Map` and its two arguments.
fn split_arguments(text: &str) -> Option<(&str, Vec<&str>)> {
    let Some((family, rest)) = text.split_once('(') else {
        return Some((text, Vec::new()));
    };
    let arguments = rest.strip_suffix(')')?;
    Some((family.trim_end(), split_at_commas(arguments)))
}

/// Splits `id UInt64` into its name, which may be in quotes, and its type.
fn split_name(column: &str) -> Option<(&str, &str)> {
    for quote in ['`', '"'] {
        if let Some(rest) = column.strip_prefix(quote) {
            let (name, type_name) = rest.split_once(quote)?;
            return Some((name, type_name.trim_start()));
        }
    }
    let (name, type_name) = column.split_once(char::is_whitespace)?;
    if name.contains('(') {
        return None;
    }
    Some((name, type_name.trim_start()))
}

/// Splits at each comma that is in no brackets and no quotes, and trims the parts.
fn split_at_commas(text: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    let mut start = 0;
    let mut depth = 0;
    let mut open_quote = None;
    let mut characters = text.char_indices();
    while let Some((index, character)) = characters.next() {
        match (open_quote, character) {
            (Some(_), '\\') => {
                characters.next();
            }
            (Some(quote), _) if character == quote => open_quote = None,
            (None, '\'' | '"' | '`') => open_quote = Some(character),
            (None, '(') => depth += 1,
            (None, ')') => depth -= 1,
            (None, ',') if depth == 0 => {
                parts.push(text[start..index].trim());
                start = index + 1;
            }
            _ => {}
        }
    }
    parts.push(text[start..].trim());
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kinds(fields: &[Field]) -> Vec<Kind> {
        fields.iter().map(|field| field.kind).collect()
    }

    #[test]
    fn a_list_of_columns_becomes_a_flat_schema() {
        let list = "id UInt64,\n `a, b` LowCardinality(Nullable(String)),\n \
                    prices Map(String, Array(Decimal(9, 2))), at DateTime64(6, 'UTC'),\n";

        let fields = parse_columns(list).unwrap();

        let expected = [
            Kind::Uint(64),
            Kind::Bytes,
            Kind::Map,
            Kind::Struct(2),
            Kind::Bytes,
            Kind::Array,
            Kind::Decimal((9, 2)),
            Kind::Timestamp(6),
        ];
        assert_eq!(kinds(&fields), expected);
        assert_eq!(fields[1].name, "a, b");
        assert!(fields[1].nullable);
    }

    #[test]
    fn a_config_is_refused_what_would_not_be_honoured() {
        for type_name in [
            "UInt7",
            "Enum8('a' = 1)",
            "UInt8 DEFAULT 1",
            "String CODEC(ZSTD)",
            "Nullable(Array(UInt8))",
            "DateTime64(10)",
            "Decimal(2, 3)",
            "Array(String",
        ] {
            let error = parse_type("x", type_name).unwrap_err();

            assert_eq!(error, TypeError::Unsupported(type_name.into()));
        }
        let zoned = parse_type("x", "DateTime('Asia/Tokyo')");
        assert!(matches!(zoned, Err(TypeError::HasZone(_))));
    }

    #[test]
    fn a_column_needs_a_type_and_a_name_of_its_own() {
        let without_type = parse_columns("a UInt8, b").unwrap_err();
        let repeated = parse_columns("a UInt8, a String").unwrap_err();

        assert_eq!(without_type, TypeError::NotAColumn("b".into()));
        assert_eq!(repeated, TypeError::Repeated("a".into()));
    }

    #[test]
    fn a_query_gives_text_only_for_the_parts_that_the_contract_lacks() {
        let type_name = r"Tuple(Enum8('a\',(' = 1, 'b' = 2), DateTime('Asia/Tokyo'))";

        let fields = parse_result_type("x", type_name).unwrap();

        let expected = [Kind::Struct(2), Kind::Bytes, Kind::Timestamp(0)];
        assert_eq!(kinds(&fields), expected);
    }
}
