//! Dead letters, and their table.

use std::sync::Arc;

use weirhouse_clickhouse::{Body, TableName};
use weirhouse_decode::Messages;
use weirhouse_ledger::{Range, ViewName};
use weirhouse_types::{Builder, Field, Refusal, Rules, Value, parse_columns, quote_text};

use crate::targets::Target;
use crate::{Delivery, Host, Problem};

/// Users keep these tables, so a column may be added, with a default, and none may change.
const COLUMNS: &str = "stream LowCardinality(String), view LowCardinality(String), stage LowCardinality(String), \
    reason String, topic LowCardinality(String), partition UInt64, offset UInt64, row UInt32, \
    timestamp Nullable(DateTime64(3)), key String, value String, tombstone Bool, \
    headers Array(Tuple(name String, value String)), missed_by Array(String), failed_at DateTime64(3), \
    replaying String";

/// The most of one message that its letters repeat. Past it, only the first carries the bytes.
const MAX_REPEATED_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    Decode,
    Plugin,
    Convert,
    /// An operator skipped its block.
    Skip,
    /// Retention removed a range, which begins at this offset.
    Lost,
}

impl Stage {
    fn name(self) -> &'static str {
        match self {
            Self::Decode => "decode",
            Self::Plugin => "plugin",
            Self::Convert => "convert",
            Self::Skip => "skip",
            Self::Lost => "lost",
        }
    }
}

pub(crate) struct Letter {
    pub stage: Stage,
    pub reason: String,
    pub partition: i32,
    pub offset: i64,
    row: u32,
    /// Just this message, if the letter carries it.
    message: Option<Arc<Messages>>,
}

impl Letter {
    /// Letters for `(message, row, stage, reason)`, which must be in the order of messages.
    pub fn all(
        messages: &Messages,
        partition: i32,
        faults: impl IntoIterator<Item = (usize, u32, Stage, String)>,
    ) -> Vec<Self> {
        let mut last: Option<(usize, Arc<Messages>)> = None;
        let letters = faults.into_iter().map(|(at, row, stage, reason)| {
            let (_, copy) = match &mut last {
                Some(same) if same.0 == at => same,
                other => {
                    let mut copy = Messages::default();
                    copy.push_from(messages, at);
                    other.insert((at, Arc::new(copy)))
                }
            };
            let message = ((Arc::strong_count(copy) - 1) * copy.bytes() <= MAX_REPEATED_BYTES)
                .then(|| copy.clone());
            Self {
                stage,
                reason,
                partition,
                offset: messages.get(at).offset,
                row,
                message,
            }
        });
        letters.collect()
    }

    pub fn lost(
        &Range {
            partition,
            start,
            end,
        }: &Range,
    ) -> Self {
        let reason =
            format!("retention removed offsets {start} to {end} before the view stored them");
        Self {
            stage: Stage::Lost,
            reason,
            partition,
            offset: start,
            row: 0,
            message: None,
        }
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + self.reason.len()
            + self
                .message
                .as_ref()
                .map_or(0, |message| message.footprint())
    }
}

/// Says which rows these are, and nothing that may differ when the same rows are refused again.
pub(crate) fn identity(letters: &[Letter]) -> String {
    let rows = letters
        .iter()
        .flat_map(|letter| [letter.partition.into(), letter.offset, letter.row.into()]);
    crate::recipe::digest(&rows.flat_map(i64::to_le_bytes).collect::<Vec<u8>>())[..16].into()
}

/// As an SQL array.
pub(crate) fn names(views: &[ViewName]) -> String {
    format!(
        "[{}]",
        views
            .iter()
            .map(|view| quote_text(view))
            .collect::<Vec<_>>()
            .join(", ")
    )
}

pub(crate) struct DeadLetters {
    pub target: Target,
    fields: Vec<Field>,
}

/// Whose letters these are.
pub(crate) struct Sender<'a> {
    pub stream: &'a str,
    pub topic: &'a str,
    /// Empty for a message that failed to decode for the stream as a whole.
    pub view: &'a str,
    pub missed_by: &'a [ViewName],
}

impl DeadLetters {
    pub fn statement(host: &Host) -> String {
        let name =
            TableName::meanings(&host.config.dead_letter_table, host.server.database()).pop();
        format!(
            "CREATE TABLE IF NOT EXISTS {} ({COLUMNS}) ENGINE = MergeTree ORDER BY (stream, topic, partition, offset) \
             SETTINGS non_replicated_deduplication_window = 10000",
            name.map(|name| name.to_string()).unwrap_or_default()
        )
    }

    /// Binds the table, creating it first if it is missing and `create` is set.
    pub fn open(host: &Host, create: bool) -> Result<Self, Problem> {
        let read = || host.wait(host.server.table(&host.config.dead_letter_table));
        let table = match read() {
            Err(error) if create && error.is_missing_table() => host
                .wait(host.server.execute(&Self::statement(host)))
                .and_then(|()| read()),
            other => other,
        };
        let columns = parse_columns(COLUMNS).map_err(|error| Problem::new(&[], error))?;
        let fields: Vec<Field> = columns.into_iter().map(|column| column.field).collect();
        // A repeated letter harms no table, so the host runs even where this one cannot deduplicate.
        let target = table.map_err(Problem::from).and_then(|table| {
            Target::new(
                host,
                &table,
                &fields.iter().enumerate().collect::<Vec<_>>(),
                &Rules::default(),
                Delivery::AtLeastOnce,
            )
        });
        let in_table = |problem: Problem| Problem {
            key: Vec::new(),
            cause: format!("the dead-letter table: {}", problem.cause),
            ..problem
        };
        let target = target.and_then(|target| {
            if create {
                expire(host, &target).map(|()| target)
            } else {
                Ok(target)
            }
        });
        Ok(Self {
            target: target.map_err(|problem| {
                if problem.is_outage() {
                    problem
                } else {
                    in_table(problem)
                }
            })?,
            fields,
        })
    }

    /// Inserts letters outside any block. `token` is completed with which rows they are.
    pub fn store(
        &self,
        host: &Host,
        letters: &[Letter],
        sender: &Sender<'_>,
        token: &str,
    ) -> Result<(), Problem> {
        let body = self
            .encode(letters, sender, host.server.compresses())
            .map_err(|cause| Problem::new(&[], cause))?;
        let token = format!("{token}:dead-letters:{}", identity(letters));
        Ok(body.map_or(Ok(()), |body| host.wait(host.server.insert(&body, &token)))?)
    }

    /// Runs an UPDATE or a DELETE, and waits for it and for all before it.
    pub fn mutate(&self, host: &Host, command: &str) -> Result<(), Problem> {
        let sql = format!(
            "ALTER TABLE {} {command} SETTINGS mutations_sync = 2",
            self.target.binding.table
        );
        Ok(host
            .wait(host.server.query_slowly::<serde::de::IgnoredAny>(&sql))
            .map(drop)?)
    }

    /// These views no longer miss the letters that `condition` selects.
    pub fn settle(&self, host: &Host, condition: &str, views: &[ViewName]) -> Result<(), Problem> {
        let others = format!(
            "arrayFilter(name -> NOT has({}, name), missed_by)",
            names(views)
        );
        self.mutate(
            host,
            &format!("UPDATE missed_by = {others}, replaying = '' WHERE {condition}"),
        )?;
        self.sweep(host)
    }

    /// Deletes the letters that no view misses.
    pub fn sweep(&self, host: &Host) -> Result<(), Problem> {
        self.mutate(host, "DELETE WHERE empty(missed_by)")
    }

    pub fn encode(
        &self,
        letters: &[Letter],
        sender: &Sender<'_>,
        compress: bool,
    ) -> Result<Option<Body>, String> {
        if letters.is_empty() {
            return Ok(None);
        }
        let mut builders: Vec<Builder> = self
            .fields
            .iter()
            .map(|field| Builder::new(&field.ty, &Rules::default()))
            .collect();
        let now = jiff::Timestamp::now().as_millisecond();
        letters
            .iter()
            .try_for_each(|letter| push(letter, sender, now, &mut builders))
            .map_err(|refusal| refusal.to_string())?;
        let (columns, mut rejects): (Vec<_>, _) = (
            builders.into_iter().map(Builder::finish).collect(),
            Vec::new(),
        );
        let columns = self
            .target
            .binding
            .convert(|at| columns.get(at), &mut rejects)?;
        match rejects.pop() {
            Some(reject) => Err(format!(
                "the dead-letter table cannot take a letter: {}",
                reject.reason
            )),
            None => Ok(self.target.binding.encode(vec![columns], compress)),
        }
    }
}

/// Gives the table the config's TTL. Without one, whatever the table has is left alone.
fn expire(host: &Host, target: &Target) -> Result<(), Problem> {
    let (Some(ttl), table) = (host.config.dead_letter_ttl, &target.binding.table) else {
        return Ok(());
    };
    let clause = format!(
        "TTL toDateTime(failed_at) + toIntervalSecond({})",
        ttl.as_secs()
    );
    let engine = format!(
        "SELECT engine_full FROM system.tables WHERE {}",
        table.condition("name")
    );
    if host
        .wait(host.server.query::<(String,)>(&engine))?
        .iter()
        .all(|row| !row.0.contains(&clause))
    {
        host.wait(
            host.server
                .execute(&format!("ALTER TABLE {table} MODIFY {clause}")),
        )?;
    }
    Ok(())
}

fn push(
    letter: &Letter,
    sender: &Sender<'_>,
    now: i64,
    builders: &mut [Builder],
) -> Result<(), Refusal> {
    let [scalars @ .., headers, missed_by, failed_at, replaying] = builders else {
        return Ok(());
    };
    let message = letter.message.as_ref().map(|message| message.get(0));
    let texts = [
        sender.stream,
        sender.view,
        letter.stage.name(),
        &letter.reason,
        sender.topic,
    ]
    .map(|text| Value::Text(text.as_bytes()));
    let numbers = [letter.partition.into(), letter.offset, letter.row.into()].map(Value::Int);
    // A producer can send any timestamp, and it must not keep its own letter out.
    let timestamp = message
        .and_then(|message| message.timestamp)
        .filter(|millis| (0..253_402_300_800_000).contains(millis));
    let bytes = [
        message.and_then(|message| message.key),
        message.and_then(|message| message.value),
    ];
    let values = (texts.into_iter().chain(numbers))
        .chain([timestamp.map_or(Value::Null, |millis| Value::ticks(millis, 3))])
        .chain(bytes.map(|bytes| Value::Text(bytes.unwrap_or_default())))
        .chain([Value::Bool(
            message.is_some_and(|message| message.value.is_none()),
        )]);
    scalars
        .iter_mut()
        .zip(values)
        .try_for_each(|(builder, value)| builder.push(value))?;
    for (name, value) in letter.message.iter().flat_map(|message| message.headers(0)) {
        let header = headers.child(0);
        header.child(0).push(Value::Text(name))?;
        header.child(1).push(Value::Text(value))?;
        header.end_row()?;
    }
    headers.end_row()?;
    sender
        .missed_by
        .iter()
        .try_for_each(|view| missed_by.child(0).push(Value::Text(view.as_bytes())))?;
    missed_by.end_row()?;
    replaying.push_missing();
    failed_at.push(Value::ticks(now, 3))
}
