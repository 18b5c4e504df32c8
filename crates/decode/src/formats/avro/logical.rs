//! What a number or some bytes stand for, by Avro's logical types and those of Kafka Connect and Debezium.

use serde_json::Value as Json;

/// The most digits in one of ClickHouse's Decimals.
pub(super) const MAX_PRECISION: u8 = 76;

/// `digits` are those after the second: 3 for milliseconds, 6 for microseconds and 9 for nanoseconds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Logical {
    None,
    Date,
    Timestamp {
        digits: u8,
    },
    /// A time on a clock, in no zone of its own.
    LocalTimestamp {
        digits: u8,
    },
    Time {
        digits: u8,
    },
    Decimal {
        precision: u8,
        scale: u8,
    },
    /// A decimal whose scale is negative or too large. Only the messages that have such a value fail.
    DecimalWithBadScale,
    /// Bytes that hold a decimal's digits and then its scale.
    BigDecimal,
    Uuid,
    Duration,
    Bits,
}

impl Logical {
    /// The logical type of a schema. One that is not known is none, as the specification asks.
    pub(super) fn of(schema: &Json) -> Self {
        let logical_type = schema["logicalType"].as_str();
        let name = logical_type.or(schema["connect.name"].as_str());
        match name.unwrap_or_default() {
            "date" | "io.debezium.time.Date" => Self::Date,
            "timestamp-millis" => Self::Timestamp { digits: 3 },
            "timestamp-micros" => Self::Timestamp { digits: 6 },
            "timestamp-nanos" => Self::Timestamp { digits: 9 },
            "local-timestamp-millis" | "io.debezium.time.Timestamp" => {
                Self::LocalTimestamp { digits: 3 }
            }
            "local-timestamp-micros" | "io.debezium.time.MicroTimestamp" => {
                Self::LocalTimestamp { digits: 6 }
            }
            "local-timestamp-nanos" | "io.debezium.time.NanoTimestamp" => {
                Self::LocalTimestamp { digits: 9 }
            }
            "time-millis" | "io.debezium.time.Time" | "org.apache.kafka.connect.data.Time" => {
                Self::Time { digits: 3 }
            }
            "time-micros" | "io.debezium.time.MicroTime" => Self::Time { digits: 6 },
            "io.debezium.time.NanoTime" => Self::Time { digits: 9 },
            "decimal" => Self::decimal(schema),
            "big-decimal" => Self::BigDecimal,
            "uuid" => Self::Uuid,
            "duration" => Self::Duration,
            "io.debezium.data.Bits" => Self::Bits,
            _ => Self::None,
        }
    }

    fn decimal(schema: &Json) -> Self {
        let scale = parameter(schema, "scale").unwrap_or(0);
        let Ok(scale) = u8::try_from(scale) else {
            return Self::DecimalWithBadScale;
        };
        let precision = parameter(schema, "precision").and_then(|digits| digits.try_into().ok());
        Self::Decimal {
            precision: precision.unwrap_or(MAX_PRECISION),
            scale,
        }
    }
}

/// A number in the schema itself, or else among Kafka Connect's parameters, where it is a string.
fn parameter(schema: &Json, key: &str) -> Option<i64> {
    if let Some(number) = schema[key].as_i64() {
        return Some(number);
    }
    schema["connect.parameters"][key].as_str()?.parse().ok()
}
