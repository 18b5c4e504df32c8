//! Everything that decides how a stream's messages become rows.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weirhouse_types::{DateOrder, Epoch};

/// The deepest that arrays, objects and records may nest in a message.
pub(crate) const MAX_DEPTH: usize = 128;

/// A spec that cannot be used. `key` is the config key at fault, under the stream.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct SpecError {
    pub key: Vec<String>,
    pub cause: String,
}

impl SpecError {
    pub(crate) fn new(key: &[&str], cause: impl ToString) -> Self {
        Self {
            key: key.iter().map(ToString::to_string).collect(),
            cause: cause.to_string(),
        }
    }

    /// For an error in the key's layout. The options of its columns are the stream's.
    pub(crate) fn in_key(mut self) -> Self {
        if self.key.first().is_none_or(|first| first != "column") {
            self.key.insert(0, "key".into());
        }
        self
    }
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Json,
    Raw,
    Csv,
    Tsv,
    Avro,
    Protobuf,
}

/// How one Kafka message holds several values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Framing {
    LengthDelimited,
    Lines,
    JsonValues,
}

/// It holds schemas as text, not paths, so that a stored copy decodes as the original did.
///
/// Its JSON is part of a view's fingerprint. So a field that the first release lacked is left out while it is not set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spec {
    pub value: Layout,
    pub key: Option<Layout>,
    pub column: BTreeMap<String, ColumnOptions>,
    pub timezone: Option<String>,
    pub tombstones: bool,
    pub limits: Limits,
    /// Whether a message of another shape gives defaults, where it would be rejected.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lenient: bool,
}

/// The format and columns of a message's value, or of its key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Layout {
    pub format: Format,
    /// In ClickHouse's syntax. With none, they come from the schema.
    pub columns: Option<String>,
    /// The schema, then the files that it imports.
    pub schema: Vec<SchemaFile>,
    /// The name of the Protobuf message or of the Avro record.
    pub message: Option<String>,
    /// Whether messages start with a schema registry's header.
    pub framed: bool,
    pub csv: CsvOptions,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub framing: Option<Framing>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SchemaFile {
    pub name: String,
    pub text: String,
}

impl SchemaFile {
    /// The name of a schema that came from a registry.
    pub const REGISTERED: &str = "registered-schema";

    pub(crate) fn is_registered(&self) -> bool {
        self.name == Self::REGISTERED
    }

    pub(crate) fn text_without_bom(&self) -> &str {
        self.text.trim_start_matches('\u{feff}')
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ColumnOptions {
    /// Where the value is, such as `"user.id"` or `"items[*].sku"`, or a list of keys. Default: the column's name.
    pub path: Option<Path>,
    /// The unit of epoch numbers: `"s"`, `"ms"`, `"us"`, `"ns"`, `"days"`, `"spreadsheet"` or .NET's `"ticks"`. Default: the only plausible one.
    pub epoch: Option<Epoch>,
    /// `"dmy"` or `"mdy"`, for dates that could be either, or `"ymd"` for digits such as 20240302. Default: they are rejected.
    pub date_order: Option<DateOrder>,
    /// Round a number that has too many decimal places. Default: it is rejected.
    pub round: bool,
    /// `"base64"`, for bytes, or for a number as Debezium sends it. `"big-endian"`, for a binary number in a key, a header or a raw message.
    pub encoding: Option<Encoding>,
    /// The decimal places of a number sent in base64. The default is the column's own scale.
    pub scale: Option<u8>,
    /// `true` rejects a message that lacks the value. `false` is `lenient` for this column alone. Default: a missing key gives a default, and a message of another shape is rejected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub required: Option<bool>,
    /// Fill the column from the last Kafka header of this name, and not from the message's value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(untagged, expecting = "a path such as \"user.id\", or a list of keys")]
pub enum Path {
    Dotted(String),
    Keys(Vec<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Encoding {
    Base64,
    BigEndian,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CsvOptions {
    /// Defaults to a comma in CSV and a tab in TSV.
    pub delimiter: Option<String>,
    /// Defaults to `"` in CSV and to none in TSV. An empty string is none.
    pub quote: Option<String>,
    /// Whether `\t`, `\n` and the like are escapes. The default is only in TSV without quoting.
    pub backslash: Option<bool>,
    /// Whether each message starts with a line of column names.
    pub header: bool,
    /// Unquoted spellings of NULL, besides `\N`.
    pub null: Vec<String>,
    /// Whether `1,5` is one and a half.
    pub decimal_comma: bool,
}

/// A message past one of these is a dead letter.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    pub message_bytes: usize,
    pub message_rows: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message_bytes: 64 << 20,
            message_rows: 1_000_000,
        }
    }
}
