//! Finds single messages, and says what has become of each in every view. It changes nothing.

use std::sync::Arc;

use serde::Serialize;
use weirhouse_model::{Range, Start, TopicPartition};
use weirhouse_runtime::prepare::{LossPolicy, Prepared, prepare_stream};
use weirhouse_runtime::{StreamConfig, StreamError};

use crate::batches::read_ranges;
use crate::connections::Connections;
use crate::dead_letters::{LetterIndex, LetterSummary};
use crate::error::OperationError;
use crate::group::Group;
use crate::sample::decoder_of_all_columns;
use crate::selection::{PartitionChoice, Position, total_offsets};
use crate::topic_sample::SampledMessage;
use crate::trial::{OutputTable, TrialInput, TrialRunner};
use crate::verify::{ReadProgress, Report, TableReport, Verifier, VerifyOptions};

/// Where to look for the messages of one key.
pub struct KeySearch {
    /// The key's bytes.
    pub key: Vec<u8>,
    /// Where to begin in each partition.
    pub from: Position,
    /// Where to stop.
    pub to: Position,
    /// The partitions to read.
    pub partitions: PartitionChoice,
    /// How many of the newest to keep.
    pub limit: usize,
}

/// A message that has been found in Kafka.
pub struct FoundMessage {
    /// Where it is.
    pub partition: TopicPartition,
    /// What it holds.
    pub message: SampledMessage,
}

/// The newest messages of a key, with the oldest of them first.
pub struct KeyMatches {
    /// Up to the search's limit.
    pub newest: Vec<FoundMessage>,
    /// How many there are in all.
    pub count: u64,
}

/// What has become of one message.
pub struct MessageTrace {
    /// The rows that the decoder makes of it now, with all the stream's columns.
    pub decoded: OutputTable,
    /// Why it does not decode, if it does not.
    pub decode_error: Option<String>,
    /// One for each view of the config.
    pub views: Vec<ViewTrace>,
}

/// What has become of a message in one view. Its JSON is public.
#[derive(Serialize)]
pub struct ViewTrace {
    /// The view's name.
    pub view: String,
    /// The short answer.
    pub fate: Fate,
    /// What else there is to say: what differs, or what could not be proven.
    pub details: Vec<String>,
    /// The tables for which it gives rows, or that have rows from it.
    pub tables: Vec<TableReport>,
    /// Its dead letters that the view missed.
    pub dead_letters: Vec<LetterSummary>,
}

/// Where a message is, for one view.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    /// The tables have its rows, or later ones that have replaced them.
    Stored,
    /// It gives no row and no error.
    Filtered,
    /// It, or some of its rows, is in the dead-letter table.
    DeadLetter,
    /// The view's cursor is before it.
    NotReached,
    /// It is in a block that may or may not be stored yet.
    Inserting,
    /// It is from before the view began, and has not been backfilled.
    BeforeView,
    /// The view has passed it, and its tables cannot show more.
    Passed,
    /// The tables or the dead letters are not as the view would now leave them.
    Differs,
}

impl Fate {
    /// For an operator.
    pub fn words(self) -> &'static str {
        match self {
            Self::Stored => "stored",
            Self::Filtered => "filtered out",
            Self::DeadLetter => "a dead letter",
            Self::NotReached => "not yet reached",
            Self::Inserting => "being inserted",
            Self::BeforeView => "from before the view began",
            Self::Passed => "passed, and not looked up",
            Self::Differs => "DIFFERS",
        }
    }
}

/// Traces the messages of one stream.
pub struct Tracer<'a> {
    connections: &'a Connections,
    streams: &'a [StreamConfig],
    prepared: Arc<Prepared>,
    group: Group,
}

impl<'a> Tracer<'a> {
    /// `stream` is one of `streams`. A view that cannot run keeps no other from being traced.
    pub fn new(
        connections: &'a Connections,
        streams: &'a [StreamConfig],
        stream: &StreamConfig,
    ) -> Result<Self, Vec<StreamError>> {
        let preparing = prepare_stream(connections.host(), stream.clone(), LossPolicy::Hold);
        Ok(Self {
            connections,
            streams,
            prepared: Arc::new(connections.block_on(preparing)?),
            group: Group::read_present_topics(connections, stream).map_err(|error| vec![error])?,
        })
    }

    /// The message at an offset. It fails unless the choice is of just one partition, and that has such a message.
    pub fn find_by_offset(
        &self,
        choice: &PartitionChoice,
        offset: i64,
    ) -> Result<FoundMessage, StreamError> {
        let [partition] = choice.partitions(&self.group)?[..] else {
            return Err(OperationError::NotOnePartition.into());
        };
        let cluster = self.group.cluster();
        let log = Range {
            partition,
            start: cluster.offsets(&[partition], Start::Earliest)?[&partition],
            end: cluster.offsets(&[partition], Start::Latest)?[&partition],
        };
        if !(log.start..log.end).contains(&offset) {
            return Err(OperationError::OutsideLog { offset, log }.into());
        }

        let mut found = None;
        read_ranges(
            self.connections,
            &[Range::single(partition, offset)],
            |chunk| {
                if !chunk.messages.is_empty() {
                    found = Some(SampledMessage::copy(partition, &chunk.messages, 0));
                }
                Ok(())
            },
        )?;
        let message = found.ok_or(OperationError::NoMessage { partition, offset })?;
        Ok(FoundMessage { partition, message })
    }

    /// Reads all of the search's ranges, since Kafka has no index of keys.
    pub fn find_by_key(
        &self,
        search: &KeySearch,
        mut report_progress: impl FnMut(ReadProgress),
    ) -> Result<KeyMatches, StreamError> {
        let mut ranges = self.ranges_of(search)?;
        let total = total_offsets(&ranges);
        let mut matches = KeyMatches {
            newest: Vec::new(),
            count: 0,
        };
        read_ranges(self.connections, &ranges.clone(), |chunk| {
            for index in 0..chunk.messages.len() {
                if chunk.messages.get(index).key == Some(&search.key) {
                    let partition = chunk.partition;
                    let message = SampledMessage::copy(partition, &chunk.messages, index);
                    matches.add(FoundMessage { partition, message }, search.limit);
                }
            }

            if let Some(range) = ranges
                .iter_mut()
                .find(|range| range.partition == chunk.partition)
            {
                range.start = chunk.end;
            }
            let done = total - total_offsets(&ranges);
            report_progress(ReadProgress { done, total });
            Ok(())
        })?;
        Ok(matches)
    }

    fn ranges_of(&self, search: &KeySearch) -> Result<Vec<Range>, StreamError> {
        let offsets_of = |position| search.partitions.offsets_of(position, &self.group);
        let ends = offsets_of(search.to)?;
        let log_ends = offsets_of(Position::At(Start::Latest))?;

        let mut ranges = Vec::new();
        for (partition, start) in offsets_of(search.from)? {
            let end = ends[&partition].min(log_ends[&partition]);
            ranges.push(Range {
                partition,
                start,
                end,
            });
        }
        Ok(ranges)
    }

    /// Decodes the message, and looks it up in each view's cursor, dead letters and tables.
    pub fn trace(&self, found: &FoundMessage) -> Result<MessageTrace, StreamError> {
        let decoder = decoder_of_all_columns(self.connections, &self.prepared.config)?;
        let runner = TrialRunner {
            registry: decoder.registry(),
            message_limit: self.connections.config().message_limit(),
        };
        let input = TrialInput::of_message(found.partition, &found.message);
        let trial = runner.preview(decoder.program(), &input);
        let mut trial = trial.map_err(|error| StreamError::config(&[], error))?;

        let range = Range::single(found.partition, found.message.offset);
        let mut views = Vec::new();
        for view in &self.prepared.config.views {
            views.push(self.trace_in_view(&view.name, range)?);
        }
        Ok(MessageTrace {
            decoded: trial.tables.remove(0),
            decode_error: trial.rejects.pop().map(|reject| reject.reason),
            views,
        })
    }

    fn trace_in_view(&self, view: &str, message: Range) -> Result<ViewTrace, StreamError> {
        let letters = LetterIndex::read(self.connections, &self.prepared.config.name, view)?;
        let mut trace = ViewTrace {
            view: view.to_owned(),
            fate: Fate::NotReached,
            details: Vec::new(),
            tables: Vec::new(),
            dead_letters: letters.letters_in(message)?,
        };
        let Some(cursor) = self.group.cursor(message.partition, view) else {
            return Ok(trace);
        };

        if message.start >= cursor.offset {
            let open = cursor.open.as_ref();
            let open_range = open.and_then(|open| open.manifest.range(message.partition));
            if open_range.is_some_and(|range| message.start < range.end) {
                trace.fate = Fate::Inserting;
            }
            trace
                .details
                .push(format!("the view's cursor is at offset {}", cursor.offset));
            return Ok(trace);
        }

        match self.look_up(view, message) {
            Ok(report) => trace.add_report(report),
            Err(error) => {
                trace.fate = Fate::Passed;
                trace.details.push(error.to_string());
            }
        }
        if trace.fate != Fate::Differs && !trace.dead_letters.is_empty() {
            trace.fate = Fate::DeadLetter;
        }
        let is_unstored = trace.tables.iter().all(|table| table.rows_stored == 0);
        if message.start < cursor.began
            && is_unstored
            && matches!(trace.fate, Fate::Differs | Fate::Passed)
        {
            trace.fate = Fate::BeforeView;
            trace.details = vec![format!("the view began at offset {}", cursor.began)];
        }
        Ok(trace)
    }

    fn look_up(&self, view: &str, message: Range) -> Result<Report, StreamError> {
        let prepared = self.prepared.clone();
        let options = VerifyOptions::default();
        Verifier::of_prepared(self.connections, self.streams, prepared, view, options)?
            .verify_message(message)
    }
}

impl KeyMatches {
    fn add(&mut self, found: FoundMessage, limit: usize) {
        self.count += 1;
        let timestamp = found.message.timestamp;
        let index = self
            .newest
            .partition_point(|other| other.message.timestamp <= timestamp);
        self.newest.insert(index, found);
        if self.newest.len() > limit {
            self.newest.remove(0);
        }
    }
}

impl ViewTrace {
    /// `report` is of just this message.
    fn add_report(&mut self, mut report: Report) {
        let gives_rows = report.tables.iter().any(|table| table.rows_given > 0);
        let is_filtered = report
            .partitions
            .iter()
            .any(|range| range.filtered == Some(1));
        let has_compared_all = report.tables.iter().all(TableReport::is_compared);
        self.fate = if !report.differences.is_empty() {
            Fate::Differs
        } else if gives_rows {
            Fate::Stored
        } else if is_filtered || has_compared_all {
            Fate::Filtered
        } else {
            Fate::Passed
        };

        for difference in &report.differences {
            let kind = difference.kind;
            self.details
                .push(format!("{}: {}", kind.name(), kind.meaning()));
        }
        self.details
            .extend(report.unproven.iter().map(ToString::to_string));
        report
            .tables
            .retain(|table| table.rows_given > 0 || table.rows_stored > 0);
        self.tables = report.tables;
    }
}
