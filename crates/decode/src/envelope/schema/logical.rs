//! What a value stands for, by the name that Kafka Connect, Debezium or Avro gives its type.

use memchr::memmem;
use serde_json::Value as Json;
use weirhouse_types::Type;

use super::Kind;

/// Reads the logical types of one schema.
#[derive(Clone, Copy)]
pub(super) struct LogicalTypes {
    /// The most digits after the second that the source database has. A timestamp that is text does not say.
    source_digits: u8,
}

impl LogicalTypes {
    /// The schema of a change event names its connector, in the type of its field `source`.
    pub(super) fn for_schema(text: &[u8]) -> Self {
        let is_from = |connector: &str| memmem::find(text, connector.as_bytes()).is_some();
        let source_digits = if is_from("io.debezium.connector.oracle") {
            9
        } else if is_from("io.debezium.connector.sqlserver") {
            7
        } else {
            6
        };
        Self { source_digits }
    }

    /// `None` where the underlying type is used as it is, as for JSON, a year, a duration or a geometry.
    pub(super) fn kind(self, name: &str, parameters: &Json) -> Option<Kind> {
        let kind = match name {
            // Connect's decimal has no default scale. With none, this gives `None`, so that Avro's notation is tried.
            "org.apache.kafka.connect.data.Decimal" => {
                decimal(parameters, number(parameters, "scale")?)
            }
            "decimal" => decimal(parameters, number(parameters, "scale").unwrap_or(0)),
            "io.debezium.data.VariableScaleDecimal" => Kind::VariableDecimal,
            "io.debezium.data.Bits" if has_up_to_64_bits(parameters) => Kind::Bits,
            "io.debezium.data.Uuid" | "uuid" => Kind::Plain(Type::Uuid),
            "io.debezium.data.Enum" | "io.debezium.data.EnumSet" => low_cardinality_string(),

            "org.apache.kafka.connect.data.Date" | "io.debezium.time.Date" | "date" => Kind::Date,
            "io.debezium.time.IsoDate" => Kind::DateText,

            "org.apache.kafka.connect.data.Time" | "io.debezium.time.Time" | "time-millis" => {
                Kind::Time { digits: 3 }
            }
            "io.debezium.time.MicroTime" | "time-micros" => Kind::Time { digits: 6 },
            "io.debezium.time.NanoTime" => Kind::Time { digits: 9 },

            "org.apache.kafka.connect.data.Timestamp" | "timestamp-millis" => {
                Kind::Instant { digits: 3 }
            }
            "timestamp-micros" => Kind::Instant { digits: 6 },
            "timestamp-nanos" => Kind::Instant { digits: 9 },

            "io.debezium.time.Timestamp" | "local-timestamp-millis" => {
                Kind::LocalTimestamp { digits: 3 }
            }
            "io.debezium.time.MicroTimestamp" | "local-timestamp-micros" => {
                Kind::LocalTimestamp { digits: 6 }
            }
            "io.debezium.time.NanoTimestamp" | "local-timestamp-nanos" => {
                Kind::LocalTimestamp { digits: 9 }
            }
            "io.debezium.time.ZonedTimestamp" | "io.debezium.time.IsoTimestamp" => {
                Kind::TimestampText {
                    digits: self.source_digits,
                }
            }
            _ => return None,
        };
        Some(kind)
    }
}

/// For an enum. ClickHouse's own Enum would refuse a member that the source adds later.
pub(super) fn low_cardinality_string() -> Kind {
    Kind::Plain(Type::LowCardinality(Type::String.into()))
}

fn decimal(parameters: &Json, scale: i32) -> Kind {
    let precision = number(parameters, "connect.decimal.precision");
    Kind::Decimal {
        precision: precision.or(number(parameters, "precision")),
        scale,
    }
}

fn has_up_to_64_bits(parameters: &Json) -> bool {
    matches!(number(parameters, "length"), Some(1..=64))
}

/// Connect's parameters are strings, and Avro's are numbers.
fn number(parameters: &Json, key: &str) -> Option<i32> {
    match &parameters[key] {
        Json::String(text) => text.parse().ok(),
        other => other.as_i64()?.try_into().ok(),
    }
}
