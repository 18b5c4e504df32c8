//! One entry of `where`. As in SQL, a NULL passes no comparison.

use std::cmp::Ordering;

use serde::Deserialize;
use serde_json::Value;
use weirhouse_sdk::Error;
use weirhouse_sdk::raw::{self, Column, Field, Kind};

const MILLIS_PER_SECOND: f64 = 1000.0;

/// An entry as the config has it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Condition {
    column: String,
    #[serde(default)]
    op: Operator,
    /// One value, or a list of which any may match. So `=` is also `in`, and `!=` is `not in`.
    #[serde(default)]
    value: Value,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
enum Operator {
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

/// What a column is compared as. The host converts it, so a few types serve for all of ClickHouse's.
#[derive(Clone, Copy, PartialEq)]
enum ComparedType {
    Boolean,
    Integer,
    Float,
    /// The column is read in milliseconds, and the config gives seconds.
    Time,
    Text,
}

impl ComparedType {
    /// `None` for a kind that is not a scalar.
    fn of(declared: Kind) -> Option<Self> {
        match declared {
            Kind::Array | Kind::Map | Kind::Struct(_) => None,
            Kind::Boolean => Some(Self::Boolean),
            Kind::Int(_) | Kind::Uint(_) => Some(Self::Integer),
            Kind::Float(_) | Kind::Decimal(_) => Some(Self::Float),
            Kind::Timestamp(_) | Kind::Date => Some(Self::Time),
            _ => Some(Self::Text),
        }
    }

    fn read_kind(self) -> Kind {
        match self {
            Self::Boolean => Kind::Boolean,
            Self::Integer => Kind::Int(128),
            Self::Float => Kind::Float(64),
            Self::Time => Kind::Timestamp(3),
            Self::Text => Kind::Bytes,
        }
    }

    fn accepts(self, value: &Value) -> bool {
        match self {
            Self::Boolean => value.is_boolean(),
            Self::Integer | Self::Float | Self::Time => value.is_number(),
            Self::Text => value.is_string(),
        }
    }

    /// How a row stands to a value from the config, or `None` if they have no order, as with NaN.
    fn compare(self, column: &Column, row: usize, value: &Value) -> Option<Ordering> {
        match self {
            Self::Boolean => column.boolean(row).partial_cmp(&value.as_bool()?),
            Self::Text => column.bytes(row).partial_cmp(value.as_str()?.as_bytes()),
            Self::Integer => {
                let number = i128::from_le_bytes(column.fixed(row));
                // Two integers are compared exactly, since a float would round large ones.
                match value.as_number()?.as_i128() {
                    Some(integer) => number.partial_cmp(&integer),
                    None => (number as f64).partial_cmp(&value.as_f64()?),
                }
            }
            Self::Float => {
                let number = f64::from_le_bytes(column.fixed(row));
                number.partial_cmp(&value.as_f64()?)
            }
            Self::Time => {
                let millis = i64::from_le_bytes(column.fixed(row));
                let seconds = millis as f64 / MILLIS_PER_SECOND;
                seconds.partial_cmp(&value.as_f64()?)
            }
        }
    }
}

/// A condition that has been checked against the type of its column.
pub(crate) struct Filter {
    column_name: String,
    compared_type: ComparedType,
    operator: Operator,
    values: Vec<Value>,
}

impl Filter {
    pub(crate) fn new(condition: Condition, source: &[Field]) -> Result<Self, Error> {
        let name = &condition.column;
        let declared = &raw::find(source, name)?[0];
        let Some(compared_type) = ComparedType::of(declared.kind) else {
            return Err(Error(format!(
                "{name:?} is not a scalar; declare a column with a `path` into it"
            )));
        };
        let values = match condition.value {
            Value::Array(values) => values,
            value => vec![value],
        };

        let values_fit = values.iter().all(|value| compared_type.accepts(value));
        let fits = match condition.op {
            Operator::IsNull | Operator::IsNotNull => true,
            Operator::Contains | Operator::StartsWith => {
                values_fit && compared_type == ComparedType::Text
            }
            _ => values_fit,
        };
        if !fits {
            return Err(Error(format!(
                "the condition on {name:?} does not fit its type; \
                 give a string for text, a number for numbers, and epoch seconds for times"
            )));
        }

        Ok(Self {
            column_name: condition.column,
            compared_type,
            operator: condition.op,
            values,
        })
    }

    /// How to read the column that [`Filter::passes`] is given.
    pub(crate) fn input_field(&self) -> Field {
        Field {
            name: self.column_name.clone(),
            kind: self.compared_type.read_kind(),
            nullable: true,
        }
    }

    pub(crate) fn passes(&self, column: &Column, row: usize) -> bool {
        if column.is_null(row) {
            return self.operator == Operator::IsNull;
        }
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
                let text = String::from_utf8_lossy(column.bytes(row));
                self.texts().any(|part| text.contains(part))
            }
            Operator::StartsWith => {
                let bytes = column.bytes(row);
                self.texts()
                    .any(|prefix| bytes.starts_with(prefix.as_bytes()))
            }
        }
    }

    /// Whether the row stands in the wanted order to any of the values.
    fn any_comparison(&self, column: &Column, row: usize, is_wanted: fn(Ordering) -> bool) -> bool {
        self.values
            .iter()
            .filter_map(|value| self.compared_type.compare(column, row, value))
            .any(is_wanted)
    }

    fn texts(&self) -> impl Iterator<Item = &str> {
        self.values.iter().filter_map(Value::as_str)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn filter(declared: Kind, op: &str, value: Value) -> Filter {
        let condition = json!({ "column": "tested", "op": op, "value": value });
        let condition = serde_json::from_value(condition).unwrap();
        Filter::new(condition, &[Field::new("tested", declared)]).unwrap()
    }

    #[test]
    fn text_is_searched_for_any_of_the_values() {
        let mut urls = Column::default();
        urls.push_bytes(b"/shop/cart");

        let contains = filter(Kind::Text, "contains", json!(["pay", "cart"]));
        let starts_with = filter(Kind::Text, "starts with", json!(["pay", "cart"]));

        assert!(contains.passes(&urls, 0));
        assert!(!starts_with.passes(&urls, 0));
    }

    #[test]
    fn a_time_is_compared_with_epoch_seconds() {
        let mut millis = Column::default();
        millis.push_fixed(&1500i64.to_le_bytes());

        let equal = filter(Kind::Timestamp(6), "=", json!(1.5));

        assert!(equal.passes(&millis, 0));
    }

    #[test]
    fn large_integers_are_compared_exactly() {
        let mut ids = Column::default();
        ids.push_fixed(&i128::from(u64::MAX).to_le_bytes());

        let equal = filter(Kind::Uint(64), "=", json!(u64::MAX - 1));

        assert!(!equal.passes(&ids, 0));
    }
}
