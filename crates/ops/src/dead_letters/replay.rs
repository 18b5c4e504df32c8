//! Sends dead letters through today's decoder and plugins, exactly once.
//!
//! The table itself keeps the job's progress. Some letters are marked with a [`Claim`], their rows are
//! inserted under tokens of its id, and then the letters are settled. A claim that is found at the start
//! is finished first.

use std::collections::BTreeMap;
use std::sync::Arc;

use clickhouse::Row;
use serde::{Deserialize, Serialize};
use weirhouse_clickhouse::sql::text_list;
use weirhouse_model::{BlockId, FailureKind, Messages, Range, TopicName, ViewName};
use weirhouse_runtime::prepare::{Losses, Prepared};
use weirhouse_runtime::scheduler::Flow;
use weirhouse_runtime::sink::{BlockRows, LetterOwner, Payload, Rows, encode_block};
use weirhouse_runtime::{StreamConfig, StreamError};
use weirhouse_sandbox::Patience;
use weirhouse_transform::{Batch, Letter, Reject, Stage};
use weirhouse_types::quote_text;

use super::claim::Claim;
use super::missed::{self, LetterRow, Missed};
use super::skipped::{IS_OF_SKIPPED_BLOCK, SkippedTokens, leave_out_rejects};
use super::store::{LetterStore, sql_array, within};
use crate::Connections;
use crate::batches::BatchRunner;
use crate::group::Group;

const LETTERS_IN_CLAIM: usize = 50_000;
const BYTES_IN_CLAIM: u64 = 32 << 20;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Replayed {
    pub letters: u64,
    pub rows_stored: u64,
    pub still_failing: u64,
}

#[derive(Clone, Copy, Row, Deserialize)]
struct LetterSize {
    partition: u64,
    offset: u64,
    bytes: u64,
}

/// A message that still does not decode.
struct Undecoded {
    reason: String,
    missed_by: Vec<ViewName>,
}

/// By the message's index among those of its claim.
type UndecodedMessages = BTreeMap<usize, Undecoded>;

struct StreamReplay<'a> {
    connections: &'a Connections,
    prepared: &'a Prepared,
    store: &'a LetterStore<'a>,
    /// Selects the letters of the stream's topics.
    of_stream: String,
    /// Selects those that may be claimed. A host may yet store the rows of an open block, so its letters are left.
    is_free: String,
    totals: &'a mut Replayed,
}

/// Replays what these views missed. `progress` is called after each claim.
pub fn replay(
    connections: &Connections,
    stream: &StreamConfig,
    views: &[ViewName],
    mut progress: impl FnMut(&Replayed),
) -> Result<Replayed, Vec<StreamError>> {
    let prepared =
        Arc::new(connections.wait(connections.host.prepare(stream.clone(), Losses::Hold))?);
    let holds: Vec<StreamError> = views
        .iter()
        .filter_map(|view| prepared.holds.get(view).cloned())
        .collect();
    if !holds.is_empty() {
        return Err(holds);
    }
    let mut totals = Replayed::default();
    let mut replay_stream = || {
        connections.wait(connections.host.activate(&prepared))?;
        let store = LetterStore::open(connections)?;
        if let Some(scattering) = &store.table().scattering
            && connections.server.endpoints().len() > 1
        {
            let cause = format!(
                "a message could be a letter on two servers, and so be stored twice: {scattering}"
            );
            return Err(StreamError::config(&[], cause));
        }
        let group = Group::read_present_topics(connections, stream)?;
        let of_stream = format!(
            "stream = {} AND topic IN ({})",
            quote_text(&stream.name),
            text_list(stream.topics.iter().map(|topic| topic.as_str()))
        );
        let mut replay = StreamReplay {
            connections,
            prepared: &prepared,
            store: &store,
            is_free: format!(
                "{of_stream} AND replaying = '' AND NOT {}",
                within(&open_ranges(&group, views))
            ),
            of_stream,
            totals: &mut totals,
        };
        replay.finish_old_claims()?;
        for view in views {
            replay.replay_skipped_blocks(view, &group)?;
        }
        for &topic in &stream.topics {
            replay.replay_topic(topic, views, &mut progress)?;
        }
        Ok(())
    };
    replay_stream().map_err(|error| vec![error])?;
    Ok(totals)
}

fn open_ranges(group: &Group, views: &[ViewName]) -> Vec<Range> {
    let mut ranges = Vec::new();
    for (partition, metadata) in &group.cursors.partitions {
        let blocks = views
            .iter()
            .filter_map(|view| metadata.cursors.get(view)?.open.as_ref());
        ranges.extend(blocks.filter_map(|open| open.manifest.range(*partition)));
    }
    ranges
}

impl StreamReplay<'_> {
    fn finish_old_claims(&mut self) -> Result<(), StreamError> {
        let claims: Vec<String> = self.store.select(
            "DISTINCT replaying",
            &format!("{} AND replaying != ''", self.of_stream),
        )?;
        for json in claims {
            // Mutations run in order, so after this one the claim is on all its letters or settled on all.
            self.store.delete_settled()?;
            self.finish(Claim::parse(&json)?, &json)?;
        }
        Ok(())
    }

    /// Each block is one claim, since its tokens can be used only once.
    fn replay_skipped_blocks(&mut self, view: &ViewName, group: &Group) -> Result<(), StreamError> {
        let skipped = format!(
            "{} AND replaying = '' AND {IS_OF_SKIPPED_BLOCK} AND has(missed_by, {})",
            self.of_stream,
            quote_text(view)
        );
        let program = self.prepared.program.only(std::slice::from_ref(view));
        for reason in self.store.select::<String>(
            "reason",
            &format!("{skipped} GROUP BY reason ORDER BY min(failed_at)"),
        )? {
            let Some(tokens) = SkippedTokens::of_reason(&reason) else {
                continue;
            };
            let mut partitions = group.cursors.partitions.values();
            if partitions.any(|metadata| metadata.open(tokens.block, view).is_some()) {
                continue;
            }
            let claim = Claim::of_skipped_block(&tokens, &program);
            let json = claim.json();
            self.mark(
                &format!("{skipped} AND reason = {}", quote_text(&reason)),
                &json,
            )?;
            self.finish(claim, &json)?;
        }
        Ok(())
    }

    fn replay_topic(
        &mut self,
        topic: TopicName,
        views: &[ViewName],
        progress: &mut impl FnMut(&Replayed),
    ) -> Result<(), StreamError> {
        // A letter of the stages `lost` and `fetch` has no message in it.
        let wanted = format!(
            "{} AND topic = {} AND stage NOT IN ('lost', 'fetch') AND NOT {IS_OF_SKIPPED_BLOCK} AND hasAny(missed_by, {})",
            self.is_free,
            quote_text(topic.as_str()),
            sql_array(views)
        );
        let mut left = wanted.clone();
        while let Some(LetterSize {
            partition, offset, ..
        }) = self.last_of_next_claim(&left)?
        {
            let claim = Claim::new(
                BlockId((self.connections.host.services.random)()),
                &self.prepared.program.only(views),
            );
            let json = claim.json();
            self.mark(
                &format!("{left} AND (partition, offset) <= ({partition}, {offset})"),
                &json,
            )?;
            self.finish(claim, &json)?;
            progress(self.totals);
            // Letters that fail again are stored anew, and must not be taken up a second time.
            left = format!("{wanted} AND (partition, offset) > ({partition}, {offset})");
        }
        Ok(())
    }

    fn last_of_next_claim(&self, condition: &str) -> Result<Option<LetterSize>, StreamError> {
        let rest = format!("{condition} ORDER BY partition, offset LIMIT {LETTERS_IN_CLAIM}");
        let mut last = None;
        let mut bytes = 0;
        for letter in self.store.select::<LetterSize>(
            "partition, offset, length(key) + length(value) AS bytes",
            &rest,
        )? {
            if bytes >= BYTES_IN_CLAIM {
                break;
            }
            bytes += letter.bytes;
            last = Some(letter);
        }
        Ok(last)
    }

    fn mark(&self, condition: &str, claim_json: &str) -> Result<(), StreamError> {
        let action = format!("UPDATE replaying = {}", quote_text(claim_json));
        self.store.mutate(&action, condition)
    }

    /// `json` is the claim as its letters have it.
    fn finish(&mut self, mut claim: Claim, json: &str) -> Result<(), StreamError> {
        let claimed = format!("{} AND replaying = {}", self.of_stream, quote_text(json));
        let letters: Vec<LetterRow> = self.store.select(
            &format!("{}, {}", missed::IS_WHOLE_MESSAGE, missed::COLUMNS),
            &format!("{claimed} {}", missed::ORDER),
        )?;
        self.totals.letters += letters.len() as u64;
        let mut missed = missed::gather(letters);
        let mut undecoded = UndecodedMessages::new();
        for view in claim.views() {
            if claim.is_skipped_block {
                leave_out_rejects(self.store, &self.of_stream, &view, &mut missed)?;
            }
            let Some(payload) = self.make_rows(&claim, &view, &missed, &mut undecoded)? else {
                continue;
            };
            match self.connections.wait(payload.send(
                &*self.connections.host.services.sink,
                &claim.generations(&view),
            )) {
                Ok(receipt) => {
                    self.totals.rows_stored += receipt.counts.rows_out;
                    self.totals.still_failing += receipt.counts.rows_rejected;
                }
                Err(error) => {
                    if let FailureKind::TokenSpent { insert } = error.failure.kind {
                        claim.raise_generation(&view, insert);
                        self.mark(&claimed, &claim.json())?;
                    }
                    return Err(StreamError::config(
                        &[],
                        format!(
                            "view {view:?}: {error}\n  Nothing is lost; run this again to go on"
                        ),
                    ));
                }
            }
        }
        self.store_undecoded(claim.id(), &missed, undecoded)?;
        self.store.settle(&claimed, &claim.views())
    }

    /// `None` if the view missed none of the messages.
    fn make_rows(
        &self,
        claim: &Claim,
        view: &ViewName,
        missed: &[Missed],
        undecoded: &mut UndecodedMessages,
    ) -> Result<Option<Payload>, StreamError> {
        let indexes: Vec<usize> = (0..missed.len())
            .filter(|index| missed[*index].rows.contains_key(view))
            .collect();
        if indexes.is_empty() {
            return Ok(None);
        }
        let host = &self.connections.host;
        let version = self.connections.wait(host.view_version(
            self.prepared,
            view,
            claim.fingerprint(view),
            "a replay of dead letters",
        ))?;
        let runner = BatchRunner {
            program: Arc::new(version.program.clone()),
            registry: version.registry,
            message_limit: host.config.message_limit(),
        };
        let account = host.budget.open_account(Arc::default());
        let mut slices = Vec::new();
        let of_partitions =
            indexes.chunk_by(|first, second| missed[*first].partition == missed[*second].partition);
        for of_batch in of_partitions.flat_map(|indexes| indexes.chunks(Batch::MAX_MESSAGES)) {
            runner.run(self.batch(view, missed, of_batch), |mut output| {
                // These are stored once for all views, after the last.
                for Letter { reject, .. } in std::mem::take(&mut output.letters) {
                    let new = || Undecoded {
                        reason: reject.reason,
                        missed_by: Vec::new(),
                    };
                    undecoded
                        .entry(of_batch[reject.message])
                        .or_insert_with(new)
                        .missed_by
                        .push(view.clone());
                }
                slices.push(Rows {
                    reservation: account.record_rows(output.bytes()),
                    output,
                });
            })?;
        }
        let block = BlockRows {
            id: claim.id(),
            program: version.program,
            missed_by: [view.clone()].into(),
            is_read_alone: true,
            slices,
        };
        let flow = Flow::new(host.services.workers.clone(), block.program.stream.clone());
        let encoding = encode_block(host, self.store.table(), &flow, block).pop();
        Ok(encoding
            .map(|(_, payload)| self.connections.wait(payload))
            .transpose()?)
    }

    /// The messages with these indexes, which are of one partition.
    fn batch(&self, view: &ViewName, missed: &[Missed], indexes: &[usize]) -> Batch {
        let mut messages = Messages::default();
        for index in indexes {
            messages.push_from(&missed[*index].message, 0);
        }
        let mut batch = Batch::new(missed[indexes[0]].partition, messages, Patience::Endless);
        batch.wanted_rows = Some(
            indexes
                .iter()
                .map(|index| missed[*index].rows[view].clone())
                .collect(),
        );
        batch
    }

    fn store_undecoded(
        &mut self,
        claim: BlockId,
        missed: &[Missed],
        undecoded: UndecodedMessages,
    ) -> Result<(), StreamError> {
        let mut by_owner = BTreeMap::<(Vec<ViewName>, &str), Vec<Letter>>::new();
        for (index, Undecoded { reason, missed_by }) in undecoded {
            let missed = &missed[index];
            let view = if missed_by.len() == 1 {
                missed.view.as_str()
            } else {
                ""
            };
            let reject = Reject::of_message(0, Stage::Decode, reason);
            let letters = Letter::for_rejects(&missed.message, missed.partition, vec![reject]);
            by_owner
                .entry((missed_by, view))
                .or_default()
                .extend(letters);
            self.totals.still_failing += 1;
        }
        for ((missed_by, view), letters) in &by_owner {
            let owner = LetterOwner {
                stream: &self.prepared.config.name,
                view,
                missed_by,
            };
            self.store.insert(
                letters,
                &owner,
                &format!("{claim}:{view}:{}", missed_by.join(":")),
            )?;
        }
        Ok(())
    }
}
