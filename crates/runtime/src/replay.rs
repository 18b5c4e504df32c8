//! Makes an open block's rows again from Kafka, with the version of the view that first made them.
//!
//! If ClickHouse has refused those, the [version that is deployed](Prepared::fingerprint_after_refusal) makes them,
//! without the [rows to blame](crate::refusal).

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::try_join_all;
use weirhouse_ledger::{LogCheck, LogQuestion, Manifest, TopicOffsets};
use weirhouse_model::{
    Failure, Position, Range, Start, TopicId, TopicName, TopicPartition, ViewName,
};
use weirhouse_sandbox::RowFailurePolicy;
use weirhouse_transform::{Batch, Program};

use crate::budget::Account;
use crate::fetcher::RangeReader;
use crate::group::{Cluster, read_group_offsets};
use crate::log_check::check_log;
use crate::prepare::{Prepared, ViewVersion, view_version};
use crate::reader::{SliceQueue, Work};
use crate::refusal::{EarlierRefusals, RefusalSearch};
use crate::scheduler::Flow;
use crate::sink::{BlockRows, Payload, Rows, encode_block};
use crate::{Host, StreamError};

/// How many offsets after a block count in judging whether most of a view's rows fail.
const LOOK_AHEAD_OFFSETS: i64 = 1000;

/// How far the clock of a host that wrote a block's dead letters may be behind that of the one that sealed it.
const CLOCK_SKEW_SECONDS: u64 = 600;

pub(crate) struct ReplayRequest {
    pub host: Arc<Host>,
    pub cluster: Arc<dyn Cluster>,
    pub prepared: Arc<Prepared>,
    pub manifest: Arc<Manifest>,
    /// The id that each of the block's topics had when it was sealed.
    pub topic_ids: BTreeMap<TopicName, TopicId>,
    /// All views that have the block open.
    pub missed_by: Arc<[ViewName]>,
    pub account: Account,
    /// Whether the view's last insert suggests that its tables are no longer as they were checked.
    pub are_tables_in_doubt: bool,
    /// Whether ClickHouse has refused the block for some of its rows, which must then be looked for.
    pub has_refused_rows: bool,
    /// How many of the view's rows were refused in the blocks just before, if that was most of their rows.
    pub refused_before: u64,
}

pub(crate) struct Replayed {
    pub manifest: Arc<Manifest>,
    pub payload: Payload,
    /// The view's tables are no longer those that its lanes convert rows for.
    pub tables_have_changed: bool,
}

/// What is left of a block's ranges after topics were deleted or logs truncated. It takes no account of
/// retention.
#[derive(Default, PartialEq, Eq)]
pub struct Surviving {
    /// The block's ranges, each cut to what its log still has.
    pub ranges: Vec<Range>,
    /// A partition whose log has lost messages from an unknown point, so that its range may hold
    /// others.
    pub doubtful: Option<TopicPartition>,
}

/// Leaves out the topics that have been deleted since they had these ids, and the tails that logs
/// have lost.
pub async fn surviving_ranges(
    host: &Host,
    cluster: &dyn Cluster,
    manifest: &Manifest,
    topic_ids: &BTreeMap<TopicName, TopicId>,
) -> Result<Surviving, Failure> {
    let ranges = in_surviving_topics(cluster, &manifest.ranges, topic_ids).await?;
    let checks = ranges
        .iter()
        .map(|range| check_range(host, cluster, manifest, range));
    let checks = try_join_all(checks).await?;
    let mut surviving = Surviving::default();
    for (mut range, check) in ranges.into_iter().zip(checks) {
        let end = match check {
            LogCheck::Intact => range.end,
            LogCheck::DivergesAt(offset) => offset,
            LogCheck::DivergesSomewhere => {
                surviving.doubtful = Some(range.partition);
                let log_end = cluster.log_end(range.partition).await;
                log_end.map_err(StreamError::from)?.offset
            }
        };
        range.end = end.clamp(range.start, range.end);
        surviving.ranges.push(range);
    }
    Ok(surviving)
}

async fn check_range(
    host: &Host,
    cluster: &dyn Cluster,
    manifest: &Manifest,
    range: &Range,
) -> Result<LogCheck, Failure> {
    let position = Position {
        offset: range.end,
        epoch: manifest.epochs.get(&range.partition).copied(),
    };
    let question = LogQuestion {
        position,
        out_of_range: None,
    };
    check_log(host, cluster, range.partition, &question).await
}

async fn in_surviving_topics(
    cluster: &dyn Cluster,
    ranges: &[Range],
    topic_ids: &BTreeMap<TopicName, TopicId>,
) -> Result<Vec<Range>, Failure> {
    let described = cluster
        .describe_topics(topic_ids.keys().copied().collect())
        .await
        .map_err(StreamError::from)?;
    let mut surviving = ranges.to_vec();
    for (name, topic) in described {
        let is_gone = match topic {
            Ok(topic) => topic.id.differs_from(topic_ids[&name]),
            Err(error) => {
                let offsets = read_group_offsets(cluster, vec![name])
                    .await
                    .map_err(StreamError::from)?;
                if offsets.get(&name) != Some(&TopicOffsets::Deleted) {
                    return Err(StreamError::from(error).into());
                }
                true
            }
        };
        if is_gone {
            surviving.retain(|range| range.partition.topic != name);
        }
    }
    Ok(surviving)
}

impl ReplayRequest {
    /// Makes one view's inserts for the block again. It checks which ranges survive both before and
    /// after reading them, and fails if that has changed, so that no other messages get the block's
    /// token.
    ///
    /// Each view is read on its own, so that one whose plugin is stuck or whose table is gone holds up
    /// no other.
    pub(crate) async fn run(
        self,
        view: &ViewName,
        mut fingerprint: u64,
    ) -> Result<Replayed, Failure> {
        let block = self.manifest.id;
        if self.has_refused_rows {
            fingerprint = self.prepared.fingerprint_after_refusal(view, fingerprint);
        }
        let version = self.version(view, fingerprint).await?;
        let tables_have_changed = self.tables_have_changed(&version.program);

        let find_surviving =
            || surviving_ranges(&self.host, &*self.cluster, &self.manifest, &self.topic_ids);
        let surviving = find_surviving().await?;
        if let Some(partition) = surviving.doubtful {
            return Err(Failure::needs_person(format!(
                "Kafka has lost messages of partition {} of {} that are in an open block, and \
                 nothing shows which. Run `weirhouse view skip`",
                partition.index, partition.topic
            )));
        }
        let slices = self.read(&surviving.ranges, &version).await;
        // A fetch carries on at its offset in a recreated topic or a cut log, and would give other
        // messages.
        if find_surviving().await? != surviving {
            return Err(Failure::try_again(
                "Kafka lost messages of a block while it was read again",
            ));
        }
        let slices = slices?;
        if surviving.ranges != self.manifest.ranges {
            tracing::warn!(
                %block,
                view = &**view,
                "Kafka no longer has some messages of this open block, since a topic was deleted or a \
                 partition was truncated; the rest of the block is stored"
            );
        }

        let rows = BlockRows {
            id: block,
            is_read_alone: self.prepared.is_read_alone(&self.missed_by),
            was_refused: self.has_refused_rows,
            missed_by: self.missed_by,
            program: version.program,
            slices,
        };
        let flow = Flow::new(
            self.host.services().workers.clone(),
            rows.program.stream.clone(),
        );
        let dead_letters = self.host.dead_letters().await?;
        let mut payloads = encode_block(&self.host, &dead_letters, &flow, rows);
        // The program has only the one view.
        let (_, payload) = payloads.pop().ok_or_else(Failure::internal_error)?;
        Ok(Replayed {
            manifest: self.manifest,
            payload: payload.await?,
            tables_have_changed,
        })
    }

    /// The version of the view that has this fingerprint, bound to its tables.
    ///
    /// Checking the tables in full asks every server from every URL. So the running version is reused
    /// if it matches and its tables are not in doubt, relying on the lighter check before each insert.
    async fn version(&self, view: &ViewName, fingerprint: u64) -> Result<ViewVersion, StreamError> {
        // A routed view reads again just the table whose insert has failed.
        let is_routed = self
            .prepared
            .config
            .view(view)
            .is_some_and(|view| view.routing.is_some());
        if (is_routed || !self.are_tables_in_doubt)
            && let Some(version) = self.prepared.version_for_replay(view, fingerprint)
        {
            return Ok(version);
        }
        let unfinished = format!("block {}", self.manifest.id);
        view_version(&self.host, &self.prepared, view, fingerprint, &unfinished).await
    }

    fn tables_have_changed(&self, replaying: &Program) -> bool {
        replaying.views.iter().any(|view| {
            let current = self.prepared.program.view(&view.name);
            current.is_some_and(|current| {
                current.fingerprint == view.fingerprint && !current.has_same_targets(view)
            })
        })
    }

    /// `None` unless the block has been refused.
    ///
    /// The messages after the block count in judging whether most rows fail. A block cannot grow, so one that
    /// has nothing but a burst of bad messages would otherwise hold its view for ever.
    async fn start_search(
        &self,
        ranges: &[Range],
        version: &ViewVersion,
    ) -> Result<Option<RefusalSearch>, Failure> {
        if !self.has_refused_rows {
            return Ok(None);
        }
        let partitions = ranges.iter().map(|range| range.partition).collect();
        let log_ends = self.cluster.offsets(partitions, Start::Latest).await;
        let log_ends = log_ends.map_err(StreamError::from)?;
        let mut sampled_ranges = ranges.to_vec();
        for range in &mut sampled_ranges {
            if let Some(&log_end) = log_ends.get(&range.partition) {
                range.end = log_end.clamp(range.end, range.end + LOOK_AHEAD_OFFSETS);
            }
        }

        let search = RefusalSearch::new(self.host.clone(), version);
        Ok(Some(
            search.unless_most_fail(sampled_ranges, self.refused_before),
        ))
    }

    /// The rows of the ranges, in the order in which the block first had them.
    async fn read(&self, ranges: &[Range], version: &ViewVersion) -> Result<Vec<Rows>, Failure> {
        let since = self.manifest.sealed_at.saturating_sub(CLOCK_SKEW_SECONDS);
        let earlier = EarlierRefusals::read(&self.host, version, ranges, since).await?;
        let mut search = self.start_search(ranges, version).await?;

        let _permit = self.account.allow_overdraft();
        let work = Work {
            program: Arc::new(version.program.clone()),
            registry: version.registry.clone(),
        };
        let mut slices = SliceQueue::new(
            self.host.clone(),
            work,
            RowFailurePolicy::AlwaysReject,
            self.account.clone(),
            Arc::default(),
            None,
        );
        let mut reader = RangeReader::new(&self.host, self.account.clone(), ranges);
        let mut by_partition = BTreeMap::<TopicPartition, Vec<Rows>>::new();
        loop {
            // While slices wait, the fetcher may have no room, and its silence must not count as a
            // stall.
            let chunk = if slices.is_empty() {
                reader.next().await?
            } else {
                reader.try_next()?
            };
            if let Some(chunk) = chunk {
                let mut batch = Batch::new(
                    chunk.partition,
                    chunk.messages.clone(),
                    RowFailurePolicy::AlwaysReject,
                );
                earlier.apply_to(&mut batch);
                if let Some(search) = &mut search {
                    search.search(&mut batch).await?;
                }
                slices.push_with_refused_rows(chunk.partition, Ok(chunk), batch.refused_rows);
            } else if slices.is_empty() {
                return Ok(by_partition.into_values().flatten().collect());
            } else {
                let outcome = slices.next(|| {}).await;
                let batch = outcome.result.map_err(|failed| failed.failure)?;
                by_partition
                    .entry(outcome.partition)
                    .or_default()
                    .extend(batch.output);
            }
        }
    }
}
