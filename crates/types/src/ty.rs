//! The supported ClickHouse types, and how each lies in Arrow.

use std::fmt;
use std::sync::Arc;

use arrow_schema::{DataType, TimeUnit};

/// A ClickHouse type. `Display` and `FromStr` use ClickHouse's syntax.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    Bool,
    /// Numbers carry their bits.
    Int(u16),
    UInt(u16),
    Float(u16),
    BFloat16,
    /// Precision and scale.
    Decimal(u8, u8),
    String,
    FixedString(u32),
    Uuid,
    Ipv4,
    Ipv6,
    /// Bits, and the members in the order of their numbers.
    Enum(u16, Arc<[(String, i16)]>),
    Date,
    Date32,
    DateTime(Option<Arc<str>>),
    DateTime64(u8, Option<Arc<str>>),
    Time,
    Time64(u8),
    /// A schema's time of day, with its digits after the second. ClickHouse and plugins know it as the integer that
    /// was sent, and it keeps its unit on the way to a column of another type.
    TimeCount(u8),
    /// Holds its typed paths.
    Json(Arc<[Field]>),
    /// Holds its `max_types`.
    Dynamic(u8),
    /// Its members, each made Nullable: in a row, all but one are NULL.
    Variant(Arc<[Type]>),
    /// Point, Ring and the like: a name for a tuple, or for arrays of them.
    Geo(&'static str, Arc<Type>),
    Nullable(Arc<Type>),
    LowCardinality(Arc<Type>),
    Array(Arc<Type>),
    /// Holds its entry, an unnamed tuple of key and value.
    Map(Arc<Type>),
    /// The fields of an unnamed tuple have empty names.
    Tuple(Arc<[Field]>),
}

/// A named column, or a member of a tuple.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    pub name: String,
    pub ty: Type,
}

impl Field {
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self {
            name: name.into(),
            ty,
        }
    }
}

impl Type {
    /// The `max_types` of a plain `Dynamic`.
    pub const DYNAMIC_TYPES: u8 = 32;

    pub fn array(item: Type) -> Self {
        Self::Array(Arc::new(item))
    }

    pub fn map(key: Type, value: Type) -> Self {
        Self::Map(Arc::new(Self::Tuple(
            [Field::new("", key), Field::new("", value)].into(),
        )))
    }

    /// This type, also taking NULL.
    pub fn nullable(self) -> Self {
        match self {
            Self::Nullable(_) | Self::Variant(_) | Self::Dynamic(_) => self,
            Self::LowCardinality(inner) => {
                Self::LowCardinality(Arc::new((*inner).clone().nullable()))
            }
            other => Self::Nullable(Arc::new(other)),
        }
    }

    /// The opposite of [`Type::nullable`].
    pub fn without_null(&self) -> Self {
        match self {
            Self::Nullable(inner) => (**inner).clone(),
            Self::LowCardinality(inner) => Self::LowCardinality(inner.without_null().into()),
            other => other.clone(),
        }
    }

    pub fn is_point(&self) -> bool {
        match self {
            Self::Geo(name, _) => *name == "Point",
            Self::Nullable(inner) => inner.is_point(),
            _ => false,
        }
    }

    /// The type without `Nullable`, `LowCardinality` or a geo type's name around it.
    pub fn bare(&self) -> &Type {
        match self {
            Self::Nullable(inner) | Self::LowCardinality(inner) | Self::Geo(_, inner) => {
                inner.bare()
            }
            other => other,
        }
    }

    pub fn is_nullable(&self) -> bool {
        match self {
            Self::Nullable(_) | Self::Variant(_) | Self::Dynamic(_) => true,
            Self::LowCardinality(inner) => inner.is_nullable(),
            _ => false,
        }
    }

    /// Whether ClickHouse allows `Nullable` around it.
    pub fn can_be_nullable(&self) -> bool {
        !matches!(
            self.bare(),
            Self::Array(_)
                | Self::Map(_)
                | Self::Tuple(_)
                | Self::Json(_)
                | Self::Variant(_)
                | Self::Dynamic(_)
        )
    }

    /// An array's item, a map's entry, or the members of a tuple or a variant.
    pub fn children(&self) -> Vec<&Type> {
        match self.bare() {
            Self::Array(item) | Self::Map(item) => vec![item],
            Self::Tuple(fields) => fields.iter().map(|field| &field.ty).collect(),
            Self::Variant(members) => members.iter().collect(),
            _ => Vec::new(),
        }
    }

    /// The members of an array of named tuples, which ClickHouse also spells `Nested`.
    pub fn nested_members(&self) -> Option<&[Field]> {
        let Self::Array(item) = self else { return None };
        match &**item {
            Self::Tuple(fields) if fields.iter().all(|field| !field.name.is_empty()) => {
                Some(fields)
            }
            _ => None,
        }
    }

    /// Bytes per value in Arrow, for the types of fixed width. A Bool is one bit, and gives `None`.
    pub fn width(&self) -> Option<usize> {
        Some(match self.bare() {
            Self::Int(bits) | Self::UInt(bits) | Self::Float(bits) | Self::Enum(bits, _) => {
                usize::from(*bits / 8)
            }
            Self::Decimal(39.., _) => 32,
            Self::Decimal(..) | Self::Uuid | Self::Ipv6 => 16,
            Self::FixedString(bytes) => *bytes as usize,
            Self::BFloat16 => 2,
            Self::Ipv4 | Self::Date | Self::Date32 | Self::Time | Self::TimeCount(3) => 4,
            Self::DateTime(_) | Self::DateTime64(..) | Self::Time64(_) | Self::TimeCount(_) => 8,
            _ => return None,
        })
    }

    /// The least that one row takes while its column is built, as a missing value does.
    pub fn least_row_bytes(&self) -> usize {
        let value = match self.bare() {
            Self::Tuple(_) | Self::Variant(_) => {
                self.children().into_iter().map(Self::least_row_bytes).sum()
            }
            Self::Bool => 1,
            _ => self.width().unwrap_or(size_of::<i32>()),
        };
        // A builder lists the rows that are NULL.
        let null = if self.is_nullable() {
            size_of::<usize>()
        } else {
            0
        };
        value + null
    }

    /// Digits after the second, for the two time types.
    pub fn time_digits(&self) -> Option<u8> {
        match self.bare() {
            Self::DateTime(_) => Some(0),
            Self::DateTime64(digits, _) => Some(*digits),
            _ => None,
        }
    }

    /// Digits after the second, for a time of day.
    pub fn clock_digits(&self) -> Option<u8> {
        match self.bare() {
            Self::Time => Some(0),
            Self::Time64(digits) | Self::TimeCount(digits) => Some(*digits),
            _ => None,
        }
    }

    /// Whether it is a date, with or without a time.
    pub fn is_on_calendar(&self) -> bool {
        matches!(
            self.bare(),
            Self::Date | Self::Date32 | Self::DateTime(_) | Self::DateTime64(..)
        )
    }

    pub fn is_number(&self) -> bool {
        matches!(
            self.bare(),
            Self::Int(_) | Self::UInt(_) | Self::Float(_) | Self::BFloat16 | Self::Decimal(..)
        )
    }

    pub(crate) fn zone(&self) -> Option<&str> {
        match self.bare() {
            Self::DateTime(zone) | Self::DateTime64(_, zone) => zone.as_deref(),
            _ => None,
        }
    }

    /// The Arrow type. Strings are Binary, because ClickHouse does not ask for UTF-8.
    pub(crate) fn arrow(&self) -> DataType {
        let child = |name: String, ty: &Type| arrow_schema::Field::new(name, ty.arrow(), true);
        match self.bare() {
            Self::Bool => DataType::Boolean,
            Self::Int(8) | Self::Enum(8, _) => DataType::Int8,
            Self::Int(16) | Self::Enum(..) => DataType::Int16,
            Self::Int(32) | Self::Time | Self::TimeCount(3) => DataType::Int32,
            Self::Int(64) | Self::Time64(_) | Self::TimeCount(_) => DataType::Int64,
            Self::UInt(8) => DataType::UInt8,
            Self::UInt(16) | Self::BFloat16 => DataType::UInt16,
            Self::UInt(32) | Self::Ipv4 => DataType::UInt32,
            Self::UInt(64) => DataType::UInt64,
            Self::Float(32) => DataType::Float32,
            Self::Float(_) => DataType::Float64,
            Self::Decimal(precision @ ..=38, scale) => {
                DataType::Decimal128(*precision, *scale as i8)
            }
            Self::Decimal(precision, scale) => DataType::Decimal256(*precision, *scale as i8),
            Self::String | Self::Json(_) | Self::Dynamic(_) => DataType::Binary,
            Self::Date | Self::Date32 => DataType::Date32,
            Self::DateTime(_) | Self::DateTime64(0, _) => {
                DataType::Timestamp(TimeUnit::Second, None)
            }
            Self::DateTime64(3, _) => DataType::Timestamp(TimeUnit::Millisecond, None),
            Self::DateTime64(6, _) => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::DateTime64(9, _) => DataType::Timestamp(TimeUnit::Nanosecond, None),
            Self::DateTime64(..) => DataType::Int64,
            Self::Array(item) | Self::Map(item) => {
                DataType::List(Arc::new(child("item".into(), item)))
            }
            Self::Tuple(_) | Self::Variant(_) => {
                let members = self.children().into_iter().enumerate();
                DataType::Struct(
                    members
                        .map(|(index, ty)| child(index.to_string(), ty))
                        .collect(),
                )
            }
            other => DataType::FixedSizeBinary(other.width().unwrap_or(1) as i32),
        }
    }
}

fn quote(text: &str, mark: char) -> String {
    let mut quoted = String::from(mark);
    for char in text.chars() {
        match char {
            '\n' => quoted.push_str("\\n"),
            '\0' => quoted.push_str("\\0"),
            _ if char == mark || char == '\\' => quoted.extend(['\\', char]),
            _ => quoted.push(char),
        }
    }
    quoted.push(mark);
    quoted
}

/// A name as an SQL identifier.
pub fn quote_name(name: &str) -> String {
    quote(name, '`')
}

/// Text as an SQL string.
pub fn quote_text(text: &str) -> String {
    quote(text, '\'')
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plain = self
            .name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            && !self.name.starts_with(|char: char| char.is_ascii_digit());
        match self.name.as_str() {
            "" => write!(f, "{}", self.ty),
            name if plain => write!(f, "{name} {}", self.ty),
            name => write!(f, "{} {}", quote_name(name), self.ty),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool => f.write_str("Bool"),
            Self::Int(bits) => write!(f, "Int{bits}"),
            Self::UInt(bits) => write!(f, "UInt{bits}"),
            Self::Float(bits) => write!(f, "Float{bits}"),
            Self::Decimal(precision, scale) => write!(f, "Decimal({precision}, {scale})"),
            Self::String => f.write_str("String"),
            Self::FixedString(bytes) => write!(f, "FixedString({bytes})"),
            Self::Uuid => f.write_str("UUID"),
            Self::Ipv4 => f.write_str("IPv4"),
            Self::Ipv6 => f.write_str("IPv6"),
            Self::Enum(bits, members) => {
                let members = members
                    .iter()
                    .map(|(name, number)| format!("{} = {number}", quote_text(name)));
                write!(f, "Enum{bits}({})", list(members))
            }
            Self::Date => f.write_str("Date"),
            Self::Date32 => f.write_str("Date32"),
            Self::DateTime(None) => f.write_str("DateTime"),
            Self::DateTime(Some(zone)) => write!(f, "DateTime({})", quote_text(zone)),
            Self::DateTime64(digits, None) => write!(f, "DateTime64({digits})"),
            Self::DateTime64(digits, Some(zone)) => {
                write!(f, "DateTime64({digits}, {})", quote_text(zone))
            }
            Self::BFloat16 => f.write_str("BFloat16"),
            Self::Time => f.write_str("Time"),
            Self::Time64(digits) => write!(f, "Time64({digits})"),
            Self::TimeCount(3) => f.write_str("Int32"),
            Self::TimeCount(_) => f.write_str("Int64"),
            Self::Json(paths) if paths.is_empty() => f.write_str("JSON"),
            Self::Json(paths) => {
                // Unquoted, a path could be taken for a parameter such as SKIP.
                let paths = paths
                    .iter()
                    .map(|path| format!("{} {}", quote_name(&path.name), path.ty));
                write!(f, "JSON({})", list(paths))
            }
            Self::Dynamic(Self::DYNAMIC_TYPES) => f.write_str("Dynamic"),
            Self::Dynamic(max_types) => write!(f, "Dynamic(max_types={max_types})"),
            Self::Variant(members) => {
                let members = members
                    .iter()
                    .map(|member| member.without_null().to_string());
                write!(f, "Variant({})", list(members))
            }
            Self::Geo(name, _) => f.write_str(name),
            Self::Nullable(inner) => write!(f, "Nullable({inner})"),
            Self::LowCardinality(inner) => write!(f, "LowCardinality({inner})"),
            Self::Array(item) => write!(f, "Array({item})"),
            Self::Map(entry) => write!(
                f,
                "Map({})",
                list(entry.children().iter().map(ToString::to_string))
            ),
            Self::Tuple(fields) => {
                write!(f, "Tuple({})", list(fields.iter().map(ToString::to_string)))
            }
        }
    }
}
