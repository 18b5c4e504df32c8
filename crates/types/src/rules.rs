//! The settings that say how one column reads its values.

use std::sync::Arc;

use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The unit of an epoch number.
// The serialized names are config values, and part of a view's fingerprint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Epoch {
    /// Seconds from 1970-01-01 00:00 UTC.
    #[serde(rename = "s")]
    Seconds,
    /// Milliseconds from 1970-01-01 00:00 UTC.
    #[serde(rename = "ms")]
    Milliseconds,
    /// Microseconds from 1970-01-01 00:00 UTC.
    #[serde(rename = "us", alias = "µs")]
    Microseconds,
    /// Nanoseconds from 1970-01-01 00:00 UTC.
    #[serde(rename = "ns")]
    Nanoseconds,
    /// Days from 1970-01-01, as Debezium sends a date.
    Days,
    /// Days from 1899-12-30, with the time as a fraction.
    Spreadsheet,
    /// .NET's units of 100 ns from the year 1.
    Ticks,
}

/// Which comes first in a date such as 02/03/2024.
// The serialized names are config values, and part of a view's fingerprint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DateOrder {
    /// The day comes first: 02/03/2024 is in March.
    Dmy,
    /// The month comes first: 02/03/2024 is in February.
    Mdy,
    /// A row of digits such as 20240302 is a date, and not an epoch number.
    Ymd,
}

/// How one column reads what would otherwise be ambiguous or refused.
///
/// The default reads times in UTC, guesses at nothing ambiguous, and rounds no integer or Decimal.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// The zone of a time without one, unless the type has its own. `None` is UTC.
    pub zone: Option<TimeZone>,
    /// The unit of a number in a date or time column. `None` takes the only plausible one.
    pub epoch: Option<Epoch>,
    /// The order of day, month and year. `None` refuses a date that could be read in two ways.
    pub date_order: Option<DateOrder>,
    /// Round digits that the type cannot hold, and drop the time of day for a date.
    pub round: bool,
    /// Text writes one and a half as `1,5`, and may have no point.
    pub decimal_comma: bool,
    /// If set, text is base64. For a number type, its bytes are a big-endian integer with this
    /// many decimal places.
    pub base64: Option<u8>,
    /// A key, a header or a raw message is a number as Kafka's own serializers write it.
    pub big_endian: bool,
    /// Text finds an Enum's member only by its name, since digits may be from another numbering.
    pub enums_by_name: bool,
    /// A missing value is refused, and so is a null where the type has no NULL.
    pub required: bool,
    /// The text of the value that stands for a missing one.
    pub default: Option<Arc<[u8]>>,
    /// The rules of each of [`Type::children`](crate::Type::children). A child without an entry
    /// has [`Rules::inherited`].
    pub children: Vec<Rules>,
}

impl Rules {
    /// The rules that also hold for the values inside this one: all but those for a missing value.
    pub fn inherited(&self) -> Self {
        Self {
            required: false,
            default: None,
            children: Vec::new(),
            ..self.clone()
        }
    }

    /// The rules of one of [`Type::children`](crate::Type::children).
    pub(crate) fn of_child(&self, index: usize) -> Self {
        match self.children.get(index) {
            Some(child_rules) => child_rules.clone(),
            None => self.inherited(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_keep_the_names_that_configs_and_fingerprints_have() {
        let names = r#"["s","ms","us","ns","days","spreadsheet","ticks"]"#;

        let units: Vec<Epoch> = serde_json::from_str(names).unwrap();
        let with_micro_sign: Epoch = serde_json::from_str(r#""µs""#).unwrap();

        assert_eq!(serde_json::to_string(&units).unwrap(), names);
        assert_eq!(with_micro_sign, Epoch::Microseconds);
    }

    #[test]
    fn a_child_inherits_how_to_read_a_value_but_is_not_required() {
        let rules = Rules {
            round: true,
            required: true,
            ..Rules::default()
        };

        let child_rules = rules.of_child(0);

        assert!(child_rules.round);
        assert!(!child_rules.required);
    }
}
