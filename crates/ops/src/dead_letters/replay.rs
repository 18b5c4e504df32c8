//! Sends dead letters through the current decoder and plugins, exactly once.
//!
//! The dead-letter table itself keeps the job's progress. Letters are taken some thousands at a time:
//!
//! 1. They are marked with a [`Claim`], which has a new id.
//! 2. Their rows are inserted, under deduplication tokens that are made of that id.
//! 3. They are settled, which also removes the mark.
//!
//! A run that stops between 1 and 3 leaves its claim in the table. The next run finishes that claim first, with the
//! same letters and tokens, so ClickHouse drops whatever it already has.

use std::slice;
use std::sync::Arc;

use clickhouse::Row;
use serde::{Deserialize, Serialize};
use weirhouse_clickhouse::sql::text_list;
use weirhouse_model::{BlockId, FailureKind, Range, TopicName, ViewName};
use weirhouse_runtime::prepare::{LossPolicy, Prepared, activate, prepare_stream};
use weirhouse_runtime::sink::{InsertError, Payload, is_within};
use weirhouse_runtime::{StreamConfig, StreamError};
use weirhouse_transform::Counts;
use weirhouse_types::quote_text;

use super::claim::Claim;
use super::filter::LetterFilter;
use super::missed::{MissedMessage, gather_messages, read_letters};
use super::rebuild::{Refusals, RowBuilder};
use super::skipped::{IS_OF_SKIPPED_BLOCK, SkippedTokens, leave_out_rejects};
use super::store::{LetterStore, sql_array};
use crate::connections::Connections;
use crate::error::OperationError;
use crate::group::Group;

/// A claim ends at this many letters or bytes of messages, since it is read into memory whole.
const MAX_CLAIM_LETTERS: usize = 50_000;
const MAX_CLAIM_BYTES: u64 = 32 << 20;
/// With a filter, a statement lists the claim's messages, and must stay within the server's `max_query_size`.
const MAX_FILTERED_CLAIM_LETTERS: usize = 5000;

/// What a replay has done so far.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ReplayTotals {
    /// The dead letters that were taken up.
    pub letters: u64,
    /// The rows that were inserted, over all views.
    pub rows_stored: u64,
    /// The messages and rows that were rejected again, and so have new letters.
    pub still_failing: u64,
}

/// Where a letter's message is in its topic, and its size.
#[derive(Row, Deserialize)]
struct LetterSize {
    partition: u64,
    offset: u64,
    bytes: u64,
}

impl LetterSize {
    /// Its partition and its offset, as a tuple in SQL.
    fn place(&self) -> String {
        format!("({}, {})", self.partition, self.offset)
    }
}

/// The replay of one stream's letters.
struct StreamReplay<'a> {
    connections: &'a Connections,
    prepared: &'a Prepared,
    store: LetterStore<'a>,
    group: Group,
    /// The views for which letters are claimed.
    views: &'a [ViewName],
    filter: &'a LetterFilter,
    /// SQL that selects the letters of the stream's topics.
    is_of_stream: String,
    /// In seconds from the Unix epoch.
    began_at: f64,
    totals: ReplayTotals,
}

/// Replays what these views missed. `report_progress` is called after each claim of ordinary letters.
///
/// A message is replayed with all its letters if one of them meets the filter, and so is a skipped block.
///
/// It is safe beside running hosts. After an error it can be run again, and no row is lost or repeated.
pub fn replay(
    connections: &Connections,
    stream: &StreamConfig,
    views: &[ViewName],
    filter: &LetterFilter,
    mut report_progress: impl FnMut(&ReplayTotals),
) -> Result<ReplayTotals, Vec<StreamError>> {
    let preparing = prepare_stream(connections.host(), stream.clone(), LossPolicy::Hold);
    let prepared = Arc::new(connections.block_on(preparing)?);
    let holds: Vec<StreamError> = views
        .iter()
        .filter_map(|view| prepared.holds.get(view).cloned())
        .collect();
    if !holds.is_empty() {
        return Err(holds);
    }

    let replay = StreamReplay::new(connections, stream, &prepared, views, filter)
        .map_err(|error| vec![error])?;
    replay
        .run(&prepared.config.topics, &mut report_progress)
        .map_err(|error| vec![error])
}

impl<'a> StreamReplay<'a> {
    fn new(
        connections: &'a Connections,
        stream: &StreamConfig,
        prepared: &'a Arc<Prepared>,
        views: &'a [ViewName],
        filter: &'a LetterFilter,
    ) -> Result<Self, StreamError> {
        connections.block_on(activate(connections.host(), prepared))?;

        let store = LetterStore::open(connections)?;
        store.ensure_in_one_place()?;

        let stream_name = quote_text(&stream.name);
        let topics = text_list(prepared.config.topics.iter().map(|topic| topic.as_str()));
        Ok(Self {
            connections,
            prepared,
            store,
            group: Group::read_present_topics(connections, stream)?,
            views,
            filter,
            is_of_stream: format!("stream = {stream_name} AND topic IN ({topics})"),
            began_at: connections.now(),
            totals: ReplayTotals::default(),
        })
    }

    fn run(
        mut self,
        topics: &[TopicName],
        report_progress: &mut impl FnMut(&ReplayTotals),
    ) -> Result<ReplayTotals, StreamError> {
        self.finish_old_claims()?;
        for view in self.views {
            self.replay_skipped_blocks(view)?;
        }
        for &topic in topics {
            self.replay_topic(topic, report_progress)?;
        }
        Ok(self.totals)
    }

    /// Finishes the claims that earlier runs left.
    fn finish_old_claims(&mut self) -> Result<(), StreamError> {
        let is_claimed = format!("{} AND replaying != ''", self.is_of_stream);
        let claims: Vec<String> = self.store.select("DISTINCT replaying", &is_claimed)?;
        for json in claims {
            // The earlier run's last mutation may still be under way. Mutations run in order, so after this one
            // the claim is on all of its letters, or on none.
            self.store.delete_settled()?;
            self.finish(Claim::from_json(&json)?, &json)?;
        }
        Ok(())
    }

    /// Replays each skipped block as one claim, however large it is, since its tokens can be used only once.
    fn replay_skipped_blocks(&mut self, view: &ViewName) -> Result<(), StreamError> {
        let is_skipped = format!(
            "{} AND replaying = '' AND {IS_OF_SKIPPED_BLOCK} AND has(missed_by, {})",
            self.is_of_stream,
            quote_text(view)
        );
        let program = self.prepared.program.only(slice::from_ref(view));

        // The letters of one block have one reason, which names it.
        let is_chosen = self.filter.condition();
        let oldest_first =
            format!("{is_skipped} AND {is_chosen} GROUP BY reason ORDER BY min(failed_at)");
        let reasons: Vec<String> = self.store.select("reason", &oldest_first)?;
        for reason in reasons {
            let Some(tokens) = SkippedTokens::from_reason(&reason) else {
                continue;
            };
            // A skip that stopped before its commit leaves the block open, and a host may yet store it.
            if self.is_open(tokens.block, view) {
                continue;
            }
            let is_of_block = format!("{is_skipped} AND reason = {}", quote_text(&reason));
            self.replay_letters(&is_of_block, Claim::of_skipped_block(&tokens, &program))?;
        }
        Ok(())
    }

    /// Replays a topic's other letters, claim by claim, in the order of partitions and offsets.
    fn replay_topic(
        &mut self,
        topic: TopicName,
        report_progress: &mut impl FnMut(&ReplayTotals),
    ) -> Result<(), StreamError> {
        let is_replayable = self.is_replayable(topic);
        let mut is_left = is_replayable.clone();
        loop {
            let letters = self.letters_of_next_claim(&is_left)?;
            let Some(last) = letters.last() else {
                return Ok(());
            };
            let end = last.place();
            let id = BlockId((self.connections.host().services().random)());
            let claim = Claim::new(id, &self.prepared.program.only(self.views));
            let mut is_in_claim = format!("{is_left} AND (partition, offset) <= {end}");
            if !self.filter.is_empty() {
                let places: Vec<String> = letters.iter().map(LetterSize::place).collect();
                is_in_claim += &format!(" AND (partition, offset) IN [{}]", places.join(", "));
            }
            self.replay_letters(&is_in_claim, claim)?;
            report_progress(&self.totals);

            // What fails again gets a new letter, which this run must not take up.
            is_left = format!("{is_replayable} AND (partition, offset) > {end}");
        }
    }

    /// SQL that selects the ordinary letters of a topic that may be claimed.
    ///
    /// It leaves out those of an open block, whose rows a host may yet store, and those of the stages `lost` and
    /// `fetch`, which hold no message. It also leaves out what ClickHouse has refused since the run began, such as
    /// rows of a skipped block.
    fn is_replayable(&self, topic: TopicName) -> String {
        let is_of_stream = &self.is_of_stream;
        let is_in_open_block = is_within(&self.open_ranges());
        let topic = quote_text(topic.as_str());
        let views = sql_array(self.views);
        let is_just_refused = format!(
            "(stage = 'insert' AND toFloat64(failed_at) >= {})",
            self.began_at
        );
        format!(
            "{is_of_stream} AND replaying = '' AND NOT {is_in_open_block} AND topic = {topic} \
             AND stage NOT IN ('lost', 'fetch') AND NOT {IS_OF_SKIPPED_BLOCK} AND NOT {is_just_refused} \
             AND hasAny(missed_by, {views})"
        )
    }

    /// The ranges of the blocks that the views have open.
    fn open_ranges(&self) -> Vec<Range> {
        let mut ranges = Vec::new();
        for (&partition, metadata) in self.group.cursors().partitions() {
            for view in self.views {
                if let Some(cursor) = metadata.cursors.get(view)
                    && let Some(open) = &cursor.open
                    && let Some(range) = open.manifest.range(partition)
                {
                    ranges.push(range);
                }
            }
        }
        ranges
    }

    fn is_open(&self, block: BlockId, view: &ViewName) -> bool {
        let mut partitions = self.group.cursors().partitions().values();
        partitions.any(|metadata| metadata.open_block(block, view).is_some())
    }

    /// The first letters that `condition` selects and that meet the filter, as many as fit in a claim.
    fn letters_of_next_claim(&self, condition: &str) -> Result<Vec<LetterSize>, StreamError> {
        let limit = if self.filter.is_empty() {
            MAX_CLAIM_LETTERS
        } else {
            MAX_FILTERED_CLAIM_LETTERS
        };
        let columns = "partition, offset, length(key) + length(value) AS bytes";
        let is_chosen = self.filter.condition();
        let clauses =
            format!("{condition} AND {is_chosen} ORDER BY partition, offset LIMIT {limit}");

        let mut letters = Vec::new();
        let mut bytes = 0;
        for letter in self.store.select::<LetterSize>(columns, &clauses)? {
            if bytes >= MAX_CLAIM_BYTES {
                break;
            }
            bytes += letter.bytes;
            letters.push(letter);
        }
        Ok(letters)
    }

    /// Takes the letters that `condition` selects through all three steps.
    fn replay_letters(&mut self, condition: &str, claim: Claim) -> Result<(), StreamError> {
        let json = claim.to_json();
        self.store.mark(condition, &json)?;
        self.finish(claim, &json)
    }

    /// Inserts the rows of a claim's letters, and settles them. `json` is the exact text that marks them.
    fn finish(&mut self, mut claim: Claim, json: &str) -> Result<(), StreamError> {
        let is_claimed = format!("{} AND replaying = {}", self.is_of_stream, quote_text(json));
        let letters = read_letters(&self.store, &is_claimed)?;
        self.totals.letters += letters.len() as u64;
        let mut messages = gather_messages(letters);

        let mut builder = RowBuilder::new(self.connections, self.prepared, &self.store);
        for view in claim.views() {
            if claim.is_skipped_block() {
                leave_out_rejects(&self.store, &self.is_of_stream, &view, &mut messages)?;
            }
            let counts =
                self.store_view(&mut builder, &mut claim, &view, &messages, &is_claimed)?;
            self.totals.rows_stored += counts.rows_out;
            self.totals.still_failing += counts.rows_rejected;
        }
        self.totals.still_failing += builder.store_shared_rejects(claim.id(), &messages)?;

        self.store.settle(&is_claimed, &claim.views())
    }

    /// Stores what one view missed of the messages. If ClickHouse refuses that, the rows to blame get new
    /// letters, and the others are stored.
    ///
    /// After a storage error, ClickHouse may have recorded a token without storing its rows. The claim is then marked
    /// anew with the next generation of that token, for the next run to use.
    fn store_view(
        &self,
        builder: &mut RowBuilder<'_>,
        claim: &mut Claim,
        view: &ViewName,
        messages: &[MissedMessage],
        is_claimed: &str,
    ) -> Result<Counts, StreamError> {
        let payload = builder.build(claim, view, messages, Refusals::OnlyKnown)?;
        let mut result = self.insert(payload, claim, view);
        if let Err(error) = &result
            && error.failure.kind == FailureKind::RowsRefused
        {
            let payload = builder.build(claim, view, messages, Refusals::Searched)?;
            result = self.insert(payload, claim, view);
        }

        let error = match result {
            Ok(counts) => return Ok(counts),
            Err(error) => error,
        };
        if let FailureKind::TokenSpent { insert } = error.failure.kind {
            claim.raise_generation(view, insert);
            self.store.mark(is_claimed, &claim.to_json())?;
        }
        let view = view.clone();
        Err(OperationError::ReplayInsert { view, error }.into())
    }

    /// Makes one attempt at a view's inserts.
    fn insert(
        &self,
        payload: Option<Payload>,
        claim: &Claim,
        view: &ViewName,
    ) -> Result<Counts, InsertError> {
        let Some(payload) = payload else {
            return Ok(Counts::default());
        };
        let sink = &*self.connections.host().services().sink;
        let generations = claim.generations(view);
        let receipt = self
            .connections
            .block_on(payload.send(sink, &generations))?;
        Ok(receipt.counts)
    }
}
