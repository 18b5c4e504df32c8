//! Drafts a config from a sample of a topic.
//!
//! [`Draft::new`] chooses the columns. [`Draft::widen`] then tries them on the real decoder, and [`rejects_of`] says
//! what that still rejects.
//!
//! | Module | Job |
//! |---|---|
//! | `structure`, `from_table`, `from_schema`, `from_envelope` | The columns for each kind of message |
//! | `database` | A stream for many of Debezium's topics, which has no columns |
//! | `scalars`, `times` | The type for one column's values |
//! | `guess`, `names` | What those give, and what a name says |
//! | `widen` | Widens the columns that the decoder rejects values for |
//! | `render`, `servers`, `toml_text` | The config's text |

mod database;
mod from_envelope;
mod from_schema;
mod from_table;
mod guess;
mod names;
mod render;
mod scalars;
mod servers;
mod structure;
#[cfg(test)]
mod tests;
mod times;
mod toml_text;
mod widen;

use std::sync::Arc;

use weirhouse_decode::{Format, Layout, Path, Spec, SpecError};
use weirhouse_model::TopicName;
use weirhouse_registry::{Registry, RegistryError};
use weirhouse_types::Type;

use self::guess::{DraftColumn, Guess};
use self::names::UniqueNames;
pub use self::render::ConfigFile;
pub use self::servers::Servers;
pub use self::toml_text::Variables;
use self::widen::Experiment;
use crate::recognition::node::Node;
use crate::recognition::otlp::Signal;
use crate::recognition::schemas::{Schema, split_schema_id};
use crate::recognition::table::Header;
use crate::recognition::{Encoding, Envelope, Recognition, RecognitionError};
use crate::topic_sample::TopicSample;
use crate::topic_sample::decoding::SampleDecoder;

/// Why no config can be written.
#[derive(Debug, thiserror::Error)]
pub enum InitError {
    /// There is nothing to learn from.
    #[error(
        "{0} has no message with a value, so its format is unknown; run this again once it has some"
    )]
    EmptyTopic(TopicName),
    /// The messages name schemas.
    #[error(
        "the messages seem to be {0}; give the registry's URL with --registry, or store them as they are with --raw"
    )]
    NeedsRegistry(String),
    /// There is no plugin for them.
    #[error(
        "the messages are OpenTelemetry metrics, and only logs and traces are supported; --raw stores them as they are"
    )]
    Metrics,
    /// The messages are objects with no keys.
    #[error("the messages have no keys to make columns of; --raw stores them as they are")]
    NoColumns,
    /// The decoder takes none of the messages. It holds the reason for the last.
    #[error("no message of the sample can be read: {0}")]
    NoRows(String),
    /// The pattern does not say which part of a topic's name is the table's.
    #[error(
        "the pattern needs a group that names each topic's table, as in '^db\\.public\\.(?<table>.+)'"
    )]
    NoGroup,
    /// The pattern gives nothing to learn from.
    #[error("no topic that has messages matches {0}")]
    NoMatch(String),
    /// A pattern's topic has this other format.
    #[error(
        "{0} seems to hold {1}, and a pattern is taken only for Debezium's change events; narrow it, or name one topic"
    )]
    NotChanges(TopicName, String),
    /// Two of a pattern's topics need different streams.
    #[error(
        "{0} and {1} have different formats, so one stream cannot read both; narrow the pattern"
    )]
    MixedFormats(TopicName, TopicName),
    /// A pattern's topic does not show its primary key.
    #[error(
        "the messages of {0} have no keys, so its primary key is unknown; leave it out of the pattern, and run init for \
         it alone"
    )]
    NoKeys(TopicName),
    /// The format cannot be told.
    #[error(transparent)]
    Recognition(#[from] RecognitionError),
    /// The registry cannot be asked.
    #[error(transparent)]
    Registry(#[from] RegistryError),
    /// The decoder does not take the columns.
    #[error(
        "the sample gives no columns that can be used: {0}; --raw stores the messages as they are"
    )]
    Columns(#[from] SpecError),
}

/// What the view is for.
enum Purpose {
    Copy,
    /// It follows a table that has this primary key.
    Mirror {
        key: Vec<String>,
    },
    /// It follows a table for each topic that a pattern matches. `table` is their names' template.
    Database {
        pattern: String,
        table: String,
    },
    Telemetry(Signal),
}

/// A stream and its view, as a sample suggests them.
pub struct Draft {
    /// For a pattern, the stream's name.
    topic: TopicName,
    message_count: usize,
    /// The format, in words.
    description: String,
    /// Without its columns or its schema.
    layout: Layout,
    envelope: Option<Envelope>,
    columns: Vec<DraftColumn>,
    /// The column that takes the keys which no other does. It is not among `columns`.
    collector: Option<String>,
    /// Those that are of no one column.
    notes: Vec<String>,
    purpose: Purpose,
    /// The fields of a header that is in only some messages.
    lone_header: Option<Vec<String>>,
}

impl Draft {
    /// Recognises the sample's format, and chooses columns for it.
    pub fn new(sample: &TopicSample, registry: Option<&Arc<Registry>>) -> Result<Self, InitError> {
        let recognition = Recognition::of(sample, registry)?;
        let recognition = recognition.ok_or(InitError::EmptyTopic(sample.topic))?;
        if recognition.needs_registry() && registry.is_none() {
            return Err(InitError::NeedsRegistry(recognition.to_string()));
        }

        let mut draft = Self::of_format(sample, &recognition);
        match &recognition.encoding {
            Encoding::Json { .. } => draft.learn_from_json(sample, registry)?,
            Encoding::Schema(schema) => draft.learn_from_schema(schema, sample, registry)?,
            Encoding::Table(table) => {
                draft.layout.csv = table.options.clone();
                draft.columns = from_table::columns_of(table);
                if let Some(note) = from_table::note_on_names(&table.header) {
                    draft.notes.push(note.to_owned());
                }
                if let Header::Once(names) = &table.header {
                    draft.lone_header = Some(names.clone());
                }
            }
            Encoding::Otlp(Signal::Metrics) => return Err(InitError::Metrics),
            Encoding::Otlp(signal) => {
                // Of a raw stream's columns, the plugin reads only the first: the message.
                draft.columns.truncate(1);
                draft.purpose = Purpose::Telemetry(*signal);
                draft.notes.push("The manual's opentelemetry.md says what to add to the table for Grafana.".into());
            }
            Encoding::Text => draft.notes.push(
                "Each message is stored whole. With framing = \"lines\", each of its lines is a row. A step with the \
                 stock plugin \"regex\" can cut the text into columns."
                    .into(),
            ),
            Encoding::Binary | Encoding::UnfetchedSchema => draft.notes.push(
                "Each message is stored whole. If it is Avro or Protobuf with no registry, set `format` and \
                 `schema`, and remove `columns`."
                    .into(),
            ),
        }

        if draft.columns.is_empty() {
            return Err(InitError::NoColumns);
        }
        Ok(draft)
    }

    /// A draft with the recognised format. Its columns are a raw stream's, for the caller to replace.
    fn of_format(sample: &TopicSample, recognition: &Recognition) -> Self {
        let mut draft = Self::raw(sample);
        draft.description = recognition.to_string();
        draft.envelope = recognition.envelope;
        draft.layout.format = recognition.format().unwrap_or(Format::Raw);
        draft.layout.framed = recognition.needs_registry();
        draft
    }

    /// Whether its view makes its own tables, so that `ddl` has none to make.
    pub fn creates_tables(&self) -> bool {
        matches!(self.purpose, Purpose::Database { .. })
    }

    /// Stores each message whole, with Kafka's time for it, whatever its format.
    pub fn raw(sample: &TopicSample) -> Self {
        let column = |name: &str, ty| DraftColumn {
            name: name.into(),
            guess: Guess::new(ty),
        };
        Self {
            topic: sample.topic,
            message_count: sample.messages.len(),
            description: "bytes of any format".into(),
            layout: Layout {
                format: Format::Raw,
                ..Layout::default()
            },
            envelope: None,
            columns: vec![
                column("message", Type::String),
                column("_timestamp_ms", Type::DateTime64(3, None)),
            ],
            collector: None,
            notes: Vec::new(),
            purpose: Purpose::Copy,
            lone_header: None,
        }
    }

    /// The format, in words.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// Widens each column that rejects some of the sample. `spec` is what a host makes of this draft's config.
    pub fn widen(
        &mut self,
        spec: &Spec,
        sample: &TopicSample,
        registry: Option<&Arc<Registry>>,
    ) -> Result<(), InitError> {
        let experiment = Experiment {
            spec,
            topic: self.topic,
            registry,
        };
        let mut messages = sample.with_values();
        // Text would take the header too, as a row.
        if let Some(names) = &self.lone_header {
            messages.retain(|message| {
                let text = String::from_utf8_lossy(message.bytes());
                !names.iter().all(|name| text.contains(name))
            });
        }
        experiment.widen(&mut self.columns, &messages)
    }

    fn learn_from_json(
        &mut self,
        sample: &TopicSample,
        registry: Option<&Arc<Registry>>,
    ) -> Result<(), InitError> {
        let mut rows = Vec::new();
        for message in sample.with_values() {
            let bytes = message.bytes();
            let body = split_schema_id(bytes).map_or(bytes, |(_, body)| body);
            rows.extend(Node::rows_of(body).unwrap_or_default());
        }
        let rows: Vec<&Node> = rows.iter().collect();
        if let Some(envelope) = self.envelope {
            return self.learn_from_envelope(envelope, &rows, sample, registry);
        }

        let usual_rows = structure::without_strays(&rows);
        let (columns, left_out) = structure::flattened_columns(&usual_rows);
        self.columns = columns;
        if left_out > 0 {
            self.collect_other_keys(left_out);
        }
        if usual_rows.len() < rows.len() {
            self.require_a_usual_key();
        }
        Ok(())
    }

    /// Has a Map take the keys that got no column.
    fn collect_other_keys(&mut self, count: usize) {
        let mut names = UniqueNames::default();
        for column in &self.columns {
            names.take(&column.name);
        }
        let name = names.take("extra");
        self.notes.push(format!(
            "{count} keys are too many to get columns, and go into the Map {name}."
        ));

        if self.columns.is_empty() {
            let mut guess = Guess::new(Type::map(Type::String, Type::String));
            guess.own_options().path = Some(Path::Dotted("$".into()));
            self.columns.push(DraftColumn { name, guess });
        } else {
            self.collector = Some(name);
        }
    }

    /// Keeps a stray `{}` from becoming a row of zeros.
    fn require_a_usual_key(&mut self) {
        let is_always_sent = |ty: &Type| !ty.is_nullable() && ty.children().is_empty();
        let mut columns = self.columns.iter_mut();
        if let Some(column) = columns.find(|column| is_always_sent(&column.guess.ty)) {
            column.guess.own_options().required = Some(true);
            self.notes.push(format!(
                "A few messages have none of the usual keys. {} is required, so that they are dead letters.",
                column.name
            ));
        }
    }

    fn learn_from_schema(
        &mut self,
        schema: &Schema,
        sample: &TopicSample,
        registry: Option<&Arc<Registry>>,
    ) -> Result<(), InitError> {
        self.layout.message = schema.layout.message.clone();
        let outcome = schema.decoder.read(&sample.with_values())?;
        let rows = outcome.rows.iter().filter_map(|json| Node::rows_of(json));
        let rows: Vec<Node> = rows.flatten().collect();
        let rows: Vec<&Node> = rows.iter().collect();
        if let Some(envelope) = self.envelope {
            return self.learn_from_envelope(envelope, &rows, sample, registry);
        }
        self.columns = from_schema::flattened_columns(&schema.decoder.fields(), &rows);
        Ok(())
    }

    fn learn_from_envelope(
        &mut self,
        envelope: Envelope,
        documents: &[&Node],
        sample: &TopicSample,
        registry: Option<&Arc<Registry>>,
    ) -> Result<(), InitError> {
        let table =
            from_envelope::source_table(envelope, documents, &self.layout, sample, registry)?;
        self.columns = table.columns;
        if !table.has_schema && envelope == Envelope::Debezium {
            self.notes.push(
                "The messages have no schema. Debezium may send a date as a number, which needs Date32 and \
                 epoch = \"days\", and a decimal as text, which needs a Decimal and encoding = \"base64\"."
                    .into(),
            );
        }
        if table.is_key_guessed {
            self.notes.push(
                "The messages have no key, so debezium.key is a guess. It must be the source table's primary key, \
                 or else rows replace each other."
                    .into(),
            );
        }
        if envelope == Envelope::Debezium {
            self.purpose = Purpose::Mirror { key: table.key };
        }
        Ok(())
    }
}

/// A message of the sample that would be a dead letter.
#[derive(serde::Serialize)]
pub struct SampleReject {
    /// Its topic.
    pub topic: &'static str,
    /// The number of its partition.
    pub partition: i32,
    /// Its offset there.
    pub offset: i64,
    /// What its dead letter would say.
    pub reason: String,
}

/// The messages of the sample that a stream with this spec rejects.
pub fn rejects_of(
    spec: &Spec,
    sample: &TopicSample,
    registry: Option<&Arc<Registry>>,
) -> Result<Vec<SampleReject>, InitError> {
    let messages = Vec::from_iter(&sample.messages);
    let outcome = SampleDecoder::new(spec, sample.topic, registry)?.check(&messages)?;
    let rejects = outcome
        .rejects
        .into_iter()
        .map(|(index, reason)| SampleReject {
            topic: sample.topic.as_str(),
            partition: messages[index].partition,
            offset: messages[index].offset,
            reason,
        });
    Ok(rejects.collect())
}
