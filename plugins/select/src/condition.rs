//! One entry of `where`. As in SQL, a NULL passes no comparison.

use std::cmp::Ordering;

use serde::Deserialize;
use serde_json::Value;
use weirhouse_sdk::Error;
use weirhouse_sdk::raw::{self, Column, Field, Kind};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Condition {
    column: String,
    #[serde(default)]
    op: Op,
    #[serde(default)]
    value: Value,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
enum Op {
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

pub struct Test {
    /// How the column is read.
    kind: Kind,
    op: Op,
    values: Vec<Value>,
}

impl Condition {
    /// Also gives the field to read.
    pub fn compile(self, source: &[Field]) -> Result<(Test, Field), Error> {
        let Self { column, op, value } = self;
        let (kind, fits): (_, fn(&Value) -> bool) = match raw::find(source, &column)?[0].kind {
            Kind::Boolean => (Kind::Boolean, Value::is_boolean),
            Kind::Int(_) | Kind::Uint(_) => (Kind::Int(128), Value::is_number),
            Kind::Float(_) | Kind::Decimal(_) => (Kind::Float(64), Value::is_number),
            Kind::Timestamp(_) | Kind::Date => (Kind::Timestamp(3), Value::is_number),
            Kind::Array | Kind::Map | Kind::Struct(_) => {
                return Err(format!(
                    "{column:?} is not a scalar; declare a column with a `path` into it"
                )
                .into());
            }
            _ => (Kind::Bytes, Value::is_string),
        };
        let values = if let Value::Array(values) = value {
            values
        } else {
            vec![value]
        };
        let on_text = matches!(op, Op::Contains | Op::StartsWith);
        if !matches!(op, Op::IsNull | Op::IsNotNull)
            && (!values.iter().all(fits) || (on_text && kind != Kind::Bytes))
        {
            let cure = "give a string for text, a number for numbers, and epoch seconds for times";
            return Err(
                format!("the condition on {column:?} does not fit its type; {cure}").into(),
            );
        }
        Ok((
            Test { kind, op, values },
            Field {
                name: column,
                kind,
                nullable: true,
            },
        ))
    }
}

impl Test {
    fn compare(&self, column: &Column, row: usize, value: &Value) -> Option<Ordering> {
        match (
            self.kind,
            value.as_number().and_then(|number| number.as_i128()),
        ) {
            (Kind::Boolean, _) => column.boolean(row).partial_cmp(&value.as_bool()?),
            (Kind::Bytes, _) => column.bytes(row).partial_cmp(value.as_str()?.as_bytes()),
            (Kind::Int(_), Some(whole)) => {
                i128::from_le_bytes(column.fixed(row)).partial_cmp(&whole)
            }
            (Kind::Int(_), None) => {
                (i128::from_le_bytes(column.fixed(row)) as f64).partial_cmp(&value.as_f64()?)
            }
            (Kind::Timestamp(_), _) => {
                (i64::from_le_bytes(column.fixed(row)) as f64 / 1e3).partial_cmp(&value.as_f64()?)
            }
            _ => f64::from_le_bytes(column.fixed(row)).partial_cmp(&value.as_f64()?),
        }
    }

    pub fn holds(&self, column: &Column, row: usize) -> bool {
        let any = |wanted: fn(Ordering) -> bool| {
            self.values
                .iter()
                .any(|value| self.compare(column, row, value).is_some_and(wanted))
        };
        let mut texts = self.values.iter().filter_map(Value::as_str);
        match self.op {
            op if column.is_null(row) => op == Op::IsNull,
            Op::IsNull => false,
            Op::IsNotNull => true,
            Op::Equal => any(Ordering::is_eq),
            Op::Unequal => !any(Ordering::is_eq),
            Op::Less => any(Ordering::is_lt),
            Op::AtMost => any(Ordering::is_le),
            Op::Greater => any(Ordering::is_gt),
            Op::AtLeast => any(Ordering::is_ge),
            Op::Contains => {
                texts.any(|part| String::from_utf8_lossy(column.bytes(row)).contains(part))
            }
            Op::StartsWith => texts.any(|start| column.bytes(row).starts_with(start.as_bytes())),
        }
    }
}
