//! When a stream that is not to run for ever has done its work.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use weirhouse_kafka::Error;
use weirhouse_ledger::{Cursor, GroupOffsets, Metadata, Stall, Time, TopicOffsets};
use weirhouse_model::{Start, TopicId, TopicName, TopicPartition};

use super::event::{Event, Mailbox};
use super::{Ending, StreamLedger};
use crate::group::{Cluster, read_group_offsets};
use crate::prepare::Prepared;

const CHECK_EVERY: Duration = Duration::from_millis(50);

/// The offsets that the partitions must reach.
pub(crate) struct Ends {
    offsets: BTreeMap<TopicPartition, i64>,
    /// The topics that these offsets belong to.
    topic_ids: BTreeMap<TopicName, TopicId>,
    /// The cursors that were past their log's end when the ends were read, because the log was
    /// truncated. A cursor that is still at such an offset does not count as having reached the end.
    beyond_log: BTreeSet<(TopicPartition, i64)>,
}

pub(crate) enum GoalReply {
    Ends(Result<Ends, Error>),
    Committed(Result<GroupOffsets, Error>),
}

/// Whether a partition's views have reached its end offset.
enum Standing {
    /// Some view can still get nearer.
    Short,
    Reached,
    /// Each view that is short of it is held, such as this one.
    Held(Stall),
}

/// The end offsets at which the stream stops, and the polling that finds out when the whole consumer
/// group has committed them.
pub(super) struct Goal {
    cluster: Arc<dyn Cluster>,
    /// `None` until Kafka has said where the topics end.
    ends: Option<Ends>,
    is_asking: bool,
    ask_at: Time,
}

/// Reads where each partition ends now. The cursors are read first: other hosts go on moving them, so
/// one that was read later could be past the end of a healthy log.
async fn read_ends(cluster: &dyn Cluster, topics: Vec<TopicName>) -> Result<Ends, Error> {
    let mut all_partitions = Vec::new();
    let mut topic_ids = BTreeMap::new();
    let mut cursors = BTreeSet::new();
    for (topic, offsets) in read_group_offsets(cluster, topics).await? {
        let TopicOffsets::Present { id, partitions } = offsets else {
            continue;
        };
        topic_ids.insert(topic, id);
        for (index, committed) in partitions {
            let partition = topic.partition(index);
            all_partitions.push(partition);
            if let Some(offset) = committed.offset {
                cursors.insert((partition, offset));
            }
            if let Ok(Some(metadata)) = Metadata::decode(&committed.metadata, topic, &[]) {
                for cursor in metadata.cursors.values() {
                    cursors.insert((partition, cursor.offset));
                }
            }
        }
    }

    let offsets = cluster.offsets(all_partitions, Start::Latest).await?;
    cursors.retain(|(partition, offset)| *offset > offsets[partition]);
    Ok(Ends {
        offsets,
        topic_ids,
        beyond_log: cursors,
    })
}

impl Goal {
    /// With no `ends`, the goal is where the topics end now.
    pub(super) fn new(
        cluster: Arc<dyn Cluster>,
        ends: Option<BTreeMap<TopicPartition, i64>>,
    ) -> Self {
        let ends = ends.map(|offsets| Ends {
            offsets,
            topic_ids: BTreeMap::new(),
            beyond_log: BTreeSet::new(),
        });
        Self {
            cluster,
            ends,
            is_asking: false,
            ask_at: Time::ZERO,
        }
    }

    pub(super) fn ends(&self) -> Option<&BTreeMap<TopicPartition, i64>> {
        Some(&self.ends.as_ref()?.offsets)
    }

    /// When [`Goal::ask`] may next have something to ask.
    pub(super) fn wake_at(&self, now: Time) -> Option<Time> {
        if self.is_asking || self.ask_at <= now {
            return None;
        }
        Some(self.ask_at)
    }

    /// Asks Kafka for the end offsets or, once they are known, for the group's commits. The latter
    /// waits for `has_read_all`, which says that all of this host's lanes have read to their ends.
    pub(super) fn ask(
        &mut self,
        now: Time,
        has_read_all: bool,
        prepared: &Prepared,
        ledger: &StreamLedger,
        mailbox: &mut Mailbox,
    ) {
        if self.is_asking || now < self.ask_at || (self.ends.is_some() && !has_read_all) {
            return;
        }

        self.ask_at = now + CHECK_EVERY;
        let cluster = self.cluster.clone();
        let topics = prepared.config.topics.clone();
        if self.ends.is_none() {
            self.is_asking = true;
            mailbox.spawn(async move {
                Event::Goal(GoalReply::Ends(read_ends(&*cluster, topics).await))
            });
            return;
        }

        // Our own cursors are never behind Kafka's, so while they fall short there is no need to ask.
        let stalls = ledger.stalls();
        let mut partitions = ledger
            .partitions()
            .filter_map(|(partition, metadata)| Some((partition, metadata?)));
        let falls_short = partitions.any(|(partition, metadata)| {
            let standing = self.standing(partition, metadata, prepared, &stalls);
            matches!(standing, Standing::Short)
        });
        if !falls_short {
            self.is_asking = true;
            mailbox.spawn(async move {
                Event::Goal(GoalReply::Committed(
                    read_group_offsets(&*cluster, topics).await,
                ))
            });
        }
    }

    /// Gives an ending once the group, whichever hosts did it, has committed the goal for every
    /// view that can go on.
    pub(super) fn handle(
        &mut self,
        reply: GoalReply,
        prepared: &Prepared,
        ledger: &StreamLedger,
    ) -> Result<Option<Ending>, Error> {
        self.is_asking = false;
        match reply {
            GoalReply::Ends(ends) => {
                self.ends = Some(ends?);
                Ok(None)
            }
            GoalReply::Committed(offsets) => Ok(self.judge(&offsets?, prepared, &ledger.stalls())),
        }
    }

    /// Compares the group's commits with the ends. Returns `None` while a view that can go on is short
    /// of one. Otherwise the stream is done, or unfinished if a view is held or a topic cannot be read.
    fn judge(
        &mut self,
        offsets: &GroupOffsets,
        prepared: &Prepared,
        stalls: &[Stall],
    ) -> Option<Ending> {
        let names = prepared.config.view_names();
        let mut unfinished = prepared
            .unpaused_holds()
            .next()
            .map(|(view, hold)| format!("the view {view:?} is held: {hold}"));
        for (&topic, offsets) in offsets {
            let TopicOffsets::Present { id, partitions } = offsets else {
                unfinished = Some(format!(
                    "the topic {topic:?} does not exist, or cannot be read"
                ));
                continue;
            };
            let known_id = self.ends.as_ref()?.topic_ids.get(&topic);
            if known_id.is_some_and(|known| known.differs_from(*id)) {
                // The topic was recreated, so its ends must be read again.
                self.ends = None;
                return None;
            }
            for (&index, committed) in partitions {
                let metadata = match Metadata::decode(&committed.metadata, topic, &names) {
                    Ok(Some(metadata)) if !metadata.topic_id.differs_from(*id) => metadata,
                    _ => Metadata::default(),
                };
                match self.standing(topic.partition(index), &metadata, prepared, stalls) {
                    Standing::Short => return None,
                    Standing::Reached => {}
                    Standing::Held(held) => {
                        let partition = held.partition.index;
                        unfinished = Some(format!(
                            "the view {:?} is held on partition {partition}: {}",
                            held.view, held.reason
                        ));
                    }
                }
            }
        }
        Some(unfinished.map_or(Ending::Done, Ending::Unfinished))
    }

    fn standing(
        &self,
        partition: TopicPartition,
        metadata: &Metadata,
        prepared: &Prepared,
        stalls: &[Stall],
    ) -> Standing {
        let Some(ends) = &self.ends else {
            return Standing::Reached;
        };
        let Some(end) = ends.offsets.get(&partition) else {
            return Standing::Reached;
        };
        let has_reached = |cursor: &Cursor| {
            cursor.offset >= *end
                && !cursor.has_diverged
                && !ends.beyond_log.contains(&(partition, cursor.offset))
        };
        let mut standing = Standing::Reached;
        for view in &prepared.program.views {
            let cursor = metadata.cursors.get(&view.name);
            let is_paused = cursor.is_some_and(|cursor| cursor.is_paused);
            if !prepared.runs(view) || is_paused || cursor.is_some_and(has_reached) {
                continue;
            }
            match stalls
                .iter()
                .find(|stall| stall.is_held && stall.view == view.name)
            {
                Some(held) => standing = Standing::Held(held.clone()),
                None => return Standing::Short,
            }
        }
        standing
    }
}
