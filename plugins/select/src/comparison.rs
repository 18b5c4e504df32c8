//! Compares one column with the values that a condition gives.

use std::cmp::Ordering;
use std::ops::Not;

use memchr::memmem::Finder;
use serde::Deserialize;
use serde_json::Value;
use weirhouse_sdk::Error;
use weirhouse_sdk::raw::{Column, Field, Kind};

use crate::time;

const MILLIS_PER_SECOND: f64 = 1000.0;
const NANOSECOND_DIGITS: u8 = 9;

/// SQL's three values. In this order, `or` is the greatest of its parts and `and` is the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Truth {
    False,
    /// What a comparison with NULL gives.
    Unknown,
    True,
}

impl From<bool> for Truth {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

impl Not for Truth {
    type Output = Self;

    fn not(self) -> Self {
        match self {
            Self::False => Self::True,
            Self::Unknown => Self::Unknown,
            Self::True => Self::False,
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
pub(crate) enum Operator {
    #[default]
    #[serde(rename = "=", alias = "==", alias = "in")]
    Equal,
    #[serde(rename = "!=", alias = "not in")]
    Unequal,
    #[serde(rename = "<")]
    Less,
    #[serde(rename = "<=")]
    AtMost,
    #[serde(rename = ">")]
    Greater,
    #[serde(rename = ">=")]
    AtLeast,
    #[serde(rename = "contains")]
    Contains,
    #[serde(rename = "starts with")]
    StartsWith,
    #[serde(rename = "is null")]
    IsNull,
    #[serde(rename = "is not null")]
    IsNotNull,
}

/// A value from the config, in the form that its column is compared with.
enum Operand {
    Boolean(bool),
    /// Also an instant in nanoseconds, or a day's number.
    Integer(i128),
    Float(f64),
    /// With a search for it, since preparing one costs more than running it.
    Text(Box<Finder<'static>>),
}

/// What a column is compared as. The host converts it, so a few types serve for all of ClickHouse's.
#[derive(Clone, Copy, PartialEq)]
enum ComparedType {
    Boolean,
    Integer,
    Float,
    /// The column is read in milliseconds, and the config gives seconds.
    EpochSeconds,
    /// The column is read with all these digits of its own, and the config gives ISO times.
    Instant {
        digits: u8,
    },
    /// The config gives ISO dates.
    Day,
    Text,
}

impl ComparedType {
    /// `None` for a kind that is not a scalar. `values` show how a time is spelt.
    fn of(declared: Kind, values: &[Value]) -> Option<Self> {
        let has_text = values.iter().any(Value::is_string);
        match declared {
            Kind::Array | Kind::Map | Kind::Struct(_) => None,
            Kind::Boolean => Some(Self::Boolean),
            Kind::Int(_) | Kind::Uint(_) => Some(Self::Integer),
            Kind::Float(_) | Kind::Decimal(_) => Some(Self::Float),
            Kind::Timestamp(digits) if has_text => Some(Self::Instant { digits }),
            Kind::Date if has_text => Some(Self::Day),
            Kind::Timestamp(_) | Kind::Date => Some(Self::EpochSeconds),
            _ => Some(Self::Text),
        }
    }

    fn read_kind(self) -> Kind {
        match self {
            Self::Boolean => Kind::Boolean,
            Self::Integer => Kind::Int(128),
            Self::Float => Kind::Float(64),
            Self::EpochSeconds => Kind::Timestamp(3),
            Self::Instant { digits } => Kind::Timestamp(digits),
            Self::Day => Kind::Date,
            Self::Text => Kind::Bytes,
        }
    }

    /// `None` if the value does not suit the type.
    fn operand(self, value: &Value) -> Option<Operand> {
        match self {
            Self::Boolean => value.as_bool().map(Operand::Boolean),
            // Two integers are compared exactly, since a float would round large ones.
            Self::Integer => match value.as_number()?.as_i128() {
                Some(integer) => Some(Operand::Integer(integer)),
                None => value.as_f64().map(Operand::Float),
            },
            Self::Float | Self::EpochSeconds => value.as_f64().map(Operand::Float),
            Self::Instant { .. } => time::parse_instant(value.as_str()?).map(Operand::Integer),
            Self::Day => time::parse_day(value.as_str()?).map(Operand::Integer),
            Self::Text => Some(Operand::Text(Box::new(
                Finder::new(value.as_str()?).into_owned(),
            ))),
        }
    }

    /// What to give in place of a value that does not suit the type.
    fn wanted_values(self) -> &'static str {
        match self {
            Self::Boolean => "true or false",
            Self::Integer | Self::Float => "a number",
            Self::EpochSeconds => "an ISO date or time, or epoch seconds",
            Self::Instant { .. } => {
                "each value as a time with its offset from UTC, such as 2026-01-05T09:30:00Z"
            }
            Self::Day => "each value as a date with no time, such as 2026-01-05",
            Self::Text => "a string",
        }
    }

    /// How a row stands to a value from the config, or `None` if they have no order, as with NaN.
    fn compare(self, column: &Column, row: usize, operand: &Operand) -> Option<Ordering> {
        match operand {
            Operand::Boolean(value) => column.boolean(row).partial_cmp(value),
            Operand::Text(value) => column.bytes(row).partial_cmp(value.needle()),
            Operand::Integer(value) => self.read_integer(column, row).partial_cmp(value),
            Operand::Float(value) => self.read_float(column, row).partial_cmp(value),
        }
    }

    fn read_integer(self, column: &Column, row: usize) -> i128 {
        match self {
            Self::Instant { digits } => {
                let ticks = i64::from_le_bytes(column.fixed(row));
                let nanos_per_tick = 10i128.pow(u32::from(NANOSECOND_DIGITS - digits));
                i128::from(ticks) * nanos_per_tick
            }
            Self::Day => i32::from_le_bytes(column.fixed(row)).into(),
            _ => i128::from_le_bytes(column.fixed(row)),
        }
    }

    fn read_float(self, column: &Column, row: usize) -> f64 {
        match self {
            Self::Integer => self.read_integer(column, row) as f64,
            Self::EpochSeconds => i64::from_le_bytes(column.fixed(row)) as f64 / MILLIS_PER_SECOND,
            _ => f64::from_le_bytes(column.fixed(row)),
        }
    }
}

/// An operator and its values, checked against the type of a column.
pub(crate) struct Comparison {
    compared_type: ComparedType,
    operator: Operator,
    operands: Vec<Operand>,
}

impl Comparison {
    /// `name` is the column as the config has it.
    pub(crate) fn new(
        name: &str,
        declared: Kind,
        operator: Operator,
        value: Value,
    ) -> Result<Self, Error> {
        let values = match value {
            _ if matches!(operator, Operator::IsNull | Operator::IsNotNull) => Vec::new(),
            Value::Array(values) => values,
            value => vec![value],
        };
        let Some(compared_type) = ComparedType::of(declared, &values) else {
            return Err(Error(format!(
                "{name:?} is not a scalar; explode it, or declare a column with a `path` into it"
            )));
        };

        let needs_text = matches!(operator, Operator::Contains | Operator::StartsWith);
        if needs_text && compared_type != ComparedType::Text {
            return Err(Error(format!(
                "the condition on {name:?} does not fit its type; `contains` and `starts with` take only text"
            )));
        }

        let mut operands = Vec::new();
        for value in &values {
            let Some(operand) = compared_type.operand(value) else {
                let wanted = compared_type.wanted_values();
                return Err(Error(format!(
                    "the value {value} does not fit the type of {name:?}; give {wanted}"
                )));
            };
            operands.push(operand);
        }
        Ok(Self {
            compared_type,
            operator,
            operands,
        })
    }

    /// How to read the column that [`Comparison::test`] is given.
    pub(crate) fn input_field(&self, name: &str) -> Field {
        Field {
            name: name.into(),
            kind: self.compared_type.read_kind(),
            nullable: true,
        }
    }

    pub(crate) fn test(&self, column: &Column, row: usize) -> Truth {
        if !column.is_null(row) {
            return self.holds_for_value(column, row).into();
        }
        match self.operator {
            Operator::IsNull => Truth::True,
            Operator::IsNotNull => Truth::False,
            _ => Truth::Unknown,
        }
    }

    fn holds_for_value(&self, column: &Column, row: usize) -> bool {
        match self.operator {
            Operator::IsNull => false,
            Operator::IsNotNull => true,
            Operator::Equal => self.any_comparison(column, row, Ordering::is_eq),
            Operator::Unequal => !self.any_comparison(column, row, Ordering::is_eq),
            Operator::Less => self.any_comparison(column, row, Ordering::is_lt),
            Operator::AtMost => self.any_comparison(column, row, Ordering::is_le),
            Operator::Greater => self.any_comparison(column, row, Ordering::is_gt),
            Operator::AtLeast => self.any_comparison(column, row, Ordering::is_ge),
            Operator::Contains => {
                let bytes = column.bytes(row);
                self.texts().any(|part| part.find(bytes).is_some())
            }
            Operator::StartsWith => {
                let bytes = column.bytes(row);
                self.texts()
                    .any(|prefix| bytes.starts_with(prefix.needle()))
            }
        }
    }

    /// Whether the row stands in the wanted order to any of the values.
    fn any_comparison(&self, column: &Column, row: usize, is_wanted: fn(Ordering) -> bool) -> bool {
        self.operands
            .iter()
            .filter_map(|operand| self.compared_type.compare(column, row, operand))
            .any(is_wanted)
    }

    fn texts(&self) -> impl Iterator<Item = &Finder<'static>> {
        self.operands.iter().filter_map(|operand| match operand {
            Operand::Text(text) => Some(&**text),
            _ => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn comparison(declared: Kind, op: &str, value: Value) -> Comparison {
        let operator = serde_json::from_value(json!(op)).unwrap();
        Comparison::new("tested", declared, operator, value).unwrap()
    }

    #[test]
    fn text_is_searched_for_any_of_the_values() {
        let mut urls = Column::default();
        urls.push_bytes(b"/shop/cart");

        let contains = comparison(Kind::Text, "contains", json!(["pay", "cart"]));
        let starts_with = comparison(Kind::Text, "starts with", json!(["pay", "cart"]));

        assert_eq!(contains.test(&urls, 0), Truth::True);
        assert_eq!(starts_with.test(&urls, 0), Truth::False);
    }

    #[test]
    fn a_time_is_compared_with_epoch_seconds() {
        let mut millis = Column::default();
        millis.push_fixed(&1500i64.to_le_bytes());

        let equal = comparison(Kind::Timestamp(6), "=", json!(1.5));

        assert_eq!(equal.test(&millis, 0), Truth::True);
    }

    #[test]
    fn an_iso_time_is_compared_with_every_digit_of_its_column() {
        let mut micros = Column::default();
        micros.push_fixed(&1_000_001i64.to_le_bytes());

        let later = comparison(Kind::Timestamp(6), ">", json!("1970-01-01T00:00:01Z"));
        let equal = comparison(
            Kind::Timestamp(6),
            "=",
            json!("1970-01-01T00:00:01.0000011Z"),
        );

        assert_eq!(later.input_field("at").kind, Kind::Timestamp(6));
        assert_eq!(later.test(&micros, 0), Truth::True);
        assert_eq!(equal.test(&micros, 0), Truth::False);
    }

    #[test]
    fn an_iso_date_is_compared_with_a_day() {
        let mut days = Column::default();
        days.push_fixed(&(-1i32).to_le_bytes());

        let listed = comparison(Kind::Date, "in", json!(["2026-01-05", "1969-12-31"]));

        assert_eq!(listed.input_field("day").kind, Kind::Date);
        assert_eq!(listed.test(&days, 0), Truth::True);
    }

    #[test]
    fn an_ambiguous_time_is_refused_with_an_example() {
        let cases = [
            (Kind::Timestamp(0), json!("2026-01-05"), "with its offset"),
            (
                Kind::Timestamp(0),
                json!([1, "2026-01-05T00:00:00Z"]),
                "each value",
            ),
            (Kind::Date, json!("2026-01-05T00:00:00Z"), "with no time"),
        ];

        for (kind, value, expected) in cases {
            let Error(reason) = Comparison::new("at", kind, Operator::Less, value)
                .err()
                .unwrap();

            assert!(reason.contains(expected), "{reason}");
        }
    }

    #[test]
    fn large_integers_are_compared_exactly() {
        let mut ids = Column::default();
        ids.push_fixed(&i128::from(u64::MAX).to_le_bytes());

        let equal = comparison(Kind::Uint(64), "=", json!(u64::MAX - 1));

        assert_eq!(equal.test(&ids, 0), Truth::False);
    }
}
