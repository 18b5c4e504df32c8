//! Prints types in ClickHouse's syntax.

use std::fmt;

use super::column_type::{Field, Type};
use super::quote::{quote_name, quote_text};

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.is_named() {
            write!(f, "{}", self.ty)
        } else if needs_quotes(&self.name) {
            write!(f, "{} {}", quote_name(&self.name), self.ty)
        } else {
            write!(f, "{} {}", self.name, self.ty)
        }
    }
}

fn needs_quotes(name: &str) -> bool {
    let starts_with_digit = name.starts_with(|first: char| first.is_ascii_digit());
    let is_one_word = name
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    starts_with_digit || !is_one_word
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool => f.write_str("Bool"),
            Self::Int(bits) => write!(f, "Int{bits}"),
            Self::UInt(bits) => write!(f, "UInt{bits}"),
            Self::Float(bits) => write!(f, "Float{bits}"),
            Self::BFloat16 => f.write_str("BFloat16"),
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
                write!(f, "Enum{bits}({})", comma_separated(members))
            }
            Self::Date => f.write_str("Date"),
            Self::Date32 => f.write_str("Date32"),
            Self::DateTime(None) => f.write_str("DateTime"),
            Self::DateTime(Some(zone)) => write!(f, "DateTime({})", quote_text(zone)),
            Self::DateTime64(digits, None) => write!(f, "DateTime64({digits})"),
            Self::DateTime64(digits, Some(zone)) => {
                write!(f, "DateTime64({digits}, {})", quote_text(zone))
            }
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
                write!(f, "JSON({})", comma_separated(paths))
            }
            Self::Dynamic(Self::DYNAMIC_TYPES) => f.write_str("Dynamic"),
            Self::Dynamic(max_types) => write!(f, "Dynamic(max_types={max_types})"),
            Self::Variant(members) => {
                let members = members.iter().map(Type::without_null);
                write!(f, "Variant({})", comma_separated(members))
            }
            Self::Geo(name, _) => f.write_str(name),
            Self::Nullable(inner) => write!(f, "Nullable({inner})"),
            Self::LowCardinality(inner) => write!(f, "LowCardinality({inner})"),
            Self::Array(item) => write!(f, "Array({item})"),
            Self::Map(entry) => write!(f, "Map({})", comma_separated(entry.children())),
            Self::Tuple(members) => write!(f, "Tuple({})", comma_separated(members.iter())),
        }
    }
}

fn comma_separated(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    let texts: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    texts.join(", ")
}
