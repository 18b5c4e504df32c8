//! An entry of `where`: a comparison, or `any`, `all` or `not` of further entries.
//!
//! The logic is SQL's. A comparison with NULL is unknown, and so is `not` of that. A row is kept only
//! if its conditions are true.

use serde::Deserialize;
use serde_json::Value;
use weirhouse_sdk::Error;
use weirhouse_sdk::raw::Column;

use crate::columns::Columns;
use crate::comparison::{Comparison, Operator, Truth};
use crate::input::{InputLayout, Position};

/// An entry as the config has it. It must have one of `column`, `any`, `all` and `not`.
#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a condition, such as { column = \"id\", value = 1 }"
)]
pub(crate) struct Condition {
    column: Option<String>,
    op: Option<Operator>,
    /// One value, or a list of which any may match. So `=` is also `in`, and `!=` is `not in`.
    value: Option<Value>,
    any: Option<Vec<Condition>>,
    all: Option<Vec<Condition>>,
    not: Option<Negated>,
}

/// What `not` holds. A list is parsed only to be refused, since serde would otherwise take its items
/// for a condition's fields.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Negated(Box<Condition>);

impl TryFrom<Value> for Negated {
    type Error = serde_json::Error;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        if value.is_array() {
            return Err(serde::de::Error::custom(
                "`not` takes one condition; for several, write not = { any = […] } or not = { all = […] }",
            ));
        }
        serde_json::from_value(value).map(Self)
    }
}

/// A condition that has been checked against the types of its columns.
pub(crate) enum Filter {
    Compare(Position, Comparison),
    Any(Vec<Filter>),
    All(Vec<Filter>),
    Not(Box<Filter>),
}

impl Filter {
    /// Also adds the columns that it tests to `input`.
    pub(crate) fn new(
        condition: Condition,
        columns: &Columns,
        input: &mut InputLayout,
    ) -> Result<Self, Error> {
        let Condition {
            column,
            op,
            value,
            any,
            all,
            not,
        } = condition;
        if column.is_none() && (op.is_some() || value.is_some()) {
            return Err("a condition with `op` or `value` needs a `column`".into());
        }

        match (column, any, all, not) {
            (Some(name), None, None, None) => {
                let column = columns.to_test(&name)?;
                let declared = &column.fields[0];
                let operator = op.unwrap_or_default();
                let value = value.unwrap_or_default();
                let comparison = Comparison::new(&name, declared.kind, operator, value)?;
                let position = input.read_as(&column, &[comparison.input_field(&declared.name)]);
                Ok(Self::Compare(position, comparison))
            }
            (None, Some(parts), None, None) => Self::of_parts(parts, columns, input).map(Self::Any),
            (None, None, Some(parts), None) => Self::of_parts(parts, columns, input).map(Self::All),
            (None, None, None, Some(Negated(part))) => {
                let part = Self::new(*part, columns, input)?;
                Ok(Self::Not(Box::new(part)))
            }
            _ => Err("a condition has exactly one of `column`, `any`, `all` and `not`".into()),
        }
    }

    fn of_parts(
        parts: Vec<Condition>,
        columns: &Columns,
        input: &mut InputLayout,
    ) -> Result<Vec<Self>, Error> {
        if parts.is_empty() {
            return Err("an `any` or an `all` is empty; give it a condition, or remove it".into());
        }
        let mut filters = Vec::new();
        for part in parts {
            filters.push(Self::new(part, columns, input)?);
        }
        Ok(filters)
    }

    /// The deepest level of the columns that it tests, and so the first at which it can be decided.
    pub(crate) fn level(&self) -> usize {
        match self {
            Self::Compare(position, _) => position.level,
            Self::Any(parts) | Self::All(parts) => parts.iter().map(Self::level).max().unwrap_or(0),
            Self::Not(part) => part.level(),
        }
    }

    /// `rows` has the batch's row, and then the item at each level down to [`Filter::level`].
    pub(crate) fn test(&self, input: &[Column], rows: &[usize]) -> Truth {
        let test_part = |part: &Self| part.test(input, rows);
        match self {
            Self::Compare(position, comparison) => {
                comparison.test(&input[position.index], rows[position.level])
            }
            Self::Any(parts) => parts.iter().map(test_part).max().unwrap_or(Truth::False),
            Self::All(parts) => parts.iter().map(test_part).min().unwrap_or(Truth::True),
            Self::Not(part) => !test_part(part),
        }
    }
}
