//! Why a stream or one of its views cannot run.

use std::error::Error;
use std::ops::Range;

use weirhouse_clickhouse::QueryError;
use weirhouse_model::{Failure, FailureKind};
use weirhouse_transform::ConfigError;

/// What must change for a [`StreamError`] to go away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamErrorKind {
    /// The config, a plugin or the credentials must change.
    Config,
    /// A table does not fit its view or cannot deduplicate, or the server does not take the view's `sql`.
    Table,
    /// A view's table does not exist, or this user cannot see it.
    MissingTable,
    /// Reference data cannot be loaded, or a step whose rows depend on some does not start.
    File,
    /// A topic is missing, or may not be read.
    Topic,
    /// A server is away, and may come back.
    Outage,
}

/// Why a stream or one of its views cannot run, and where in the config to look.
///
/// It is made from the error of whichever part failed. It keeps only that error's text, since it is
/// cloned into holds and status, and all decisions go by `kind`.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct StreamError {
    /// Decides whether the stream is refused, held or tried again.
    pub kind: StreamErrorKind,
    /// The config key at fault, under the stream or the view. Empty if there is none.
    pub key: Vec<String>,
    /// The bytes of that key's text that are at fault, if it is known which those are.
    pub place_in_value: Option<Range<usize>>,
    /// The index of the view that it belongs to.
    pub view: Option<usize>,
    /// What is wrong and how to fix it, for the operator.
    pub cause: String,
    /// Whether Kafka gave the error, rather than ClickHouse, the registry or the config.
    pub from_kafka: bool,
    /// Whether Kafka's ACLs keep this user from a consumer group.
    pub is_refused_group: bool,
}

impl StreamError {
    fn new(kind: StreamErrorKind, key: &[&str], cause: impl Error) -> Self {
        Self {
            kind,
            key: key.iter().map(ToString::to_string).collect(),
            place_in_value: None,
            view: None,
            cause: cause.to_string(),
            from_kafka: false,
            is_refused_group: false,
        }
    }

    /// An error in the config, at this key under the stream or the view.
    pub fn config(key: &[&str], cause: impl Error) -> Self {
        Self::new(StreamErrorKind::Config, key, cause)
    }

    pub(crate) fn table(cause: impl Error) -> Self {
        Self::new(StreamErrorKind::Table, &["table"], cause)
    }

    pub(crate) fn file(key: Vec<String>, cause: impl Error) -> Self {
        Self {
            key,
            ..Self::new(StreamErrorKind::File, &[], cause)
        }
    }

    pub(crate) fn outage(cause: impl Error) -> Self {
        Self::new(StreamErrorKind::Outage, &[], cause)
    }

    pub(crate) fn of_topic(error: weirhouse_kafka::Error) -> Self {
        let mut error = Self::from(error);
        if !error.is_outage() {
            error.kind = StreamErrorKind::Topic;
        }
        error
    }

    /// Whether it may go away by itself, and so is worth another try.
    pub fn is_outage(&self) -> bool {
        self.kind == StreamErrorKind::Outage
    }

    pub(crate) fn is_of_table(&self) -> bool {
        matches!(
            self.kind,
            StreamErrorKind::Table | StreamErrorKind::MissingTable
        )
    }

    /// The same error, as one of the view with this index and name.
    pub fn in_view(mut self, index: usize, name: &str) -> Self {
        if !self.is_outage() {
            self.view = Some(index);
            self.cause = format!("view {name:?}: {}", self.cause);
        }
        self
    }
}

impl From<ConfigError> for StreamError {
    fn from(error: ConfigError) -> Self {
        Self {
            key: error.key(),
            ..Self::config(&[], error)
        }
    }
}

impl From<weirhouse_clickhouse::Error> for StreamError {
    fn from(error: weirhouse_clickhouse::Error) -> Self {
        if error.is_missing_table() {
            Self::new(StreamErrorKind::MissingTable, &["table"], error)
        } else if error.kind() == weirhouse_clickhouse::ErrorKind::NeedsPerson {
            Self::config(&[], error)
        } else {
            Self::outage(error)
        }
    }
}

/// A query can also break while it runs, as when a dictionary is dropped. So it holds its own view, as a table does.
impl From<QueryError> for StreamError {
    fn from(error: QueryError) -> Self {
        match error {
            QueryError::Unanswered(error) => error.into(),
            error => Self {
                place_in_value: error.place(),
                ..Self::new(StreamErrorKind::Table, &["sql"], error)
            },
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}; check that it runs, and `kafka.brokers`")]
struct KafkaOutageError(weirhouse_kafka::Error);

impl From<weirhouse_kafka::Error> for StreamError {
    fn from(error: weirhouse_kafka::Error) -> Self {
        let is_refused_group = error.is_refused_group();
        let stream_error = if error.is_missing_topic() {
            Self::new(StreamErrorKind::Topic, &["topics"], error)
        } else if error.needs_person() {
            Self::config(&[], error)
        } else {
            Self::outage(KafkaOutageError(error))
        };
        Self {
            from_kafka: true,
            is_refused_group,
            ..stream_error
        }
    }
}

impl From<Failure> for StreamError {
    fn from(failure: Failure) -> Self {
        if failure.kind == FailureKind::TryAgain {
            Self::outage(failure)
        } else {
            Self::config(&[], failure)
        }
    }
}

impl From<StreamError> for Failure {
    fn from(error: StreamError) -> Self {
        if error.is_outage() {
            Self::try_again(error)
        } else {
            Self::needs_person(error)
        }
    }
}
