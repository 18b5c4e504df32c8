//! Takes over partitions: reads their metadata, and judges their open manifests.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::blocks::{Block, Duty, Rows, Step};
use crate::ledger::{KAFKA_RETRY, Origin, Owned};
use crate::survey::Survey;
use crate::{
    BlockId, Committed, GroupOffsets, Ledger, Metadata, Time, TopicId, TopicName, TopicOffsets,
    TopicPartition, View, ViewName, view_id,
};

/// How often to look again while something depends on other hosts' metadata.
pub(crate) const SURVEY_INTERVAL: Duration = Duration::from_secs(3);

impl<B> Ledger<B> {
    /// The id of the topic that its cursors belong to, once a survey has given it.
    pub fn topic_id(&self, topic: TopicName) -> Option<TopicId> {
        self.topic_ids.get(&topic).copied()
    }

    /// Some topic may have been deleted or recreated. Nothing is committed until a survey has told.
    pub fn handle_topic_in_doubt(&mut self) {
        self.survey_by(Time::ZERO);
        self.touch();
    }

    /// The topics of its partitions, and of their blocks' siblings.
    pub(crate) fn topics_to_survey(&self) -> Vec<TopicName> {
        let mut topics: BTreeSet<TopicName> = self
            .unread
            .keys()
            .map(|partition| partition.topic)
            .collect();
        for (partition, owned) in &self.owned {
            topics.insert(partition.topic);
            topics.extend(owned.metadata.sibling_topics());
        }
        topics.into_iter().collect()
    }

    /// `offsets` has the topics that were asked for, or is `None` if Kafka did not answer.
    pub fn handle_survey(&mut self, now: Time, offsets: Option<&GroupOffsets>) {
        self.touch();
        let Some(offsets) = offsets else {
            self.kafka_retry_at = now + KAFKA_RETRY;
            return;
        };
        for (topic, offsets) in offsets {
            self.follow_topic(*topic, offsets);
        }
        self.survey_at = None;
        // A view that has left the config may still have an insert under way.
        let mut views = self.settings.view_names();
        views.extend(
            self.blocks
                .values()
                .flat_map(|block| block.duties.keys().cloned()),
        );
        let survey = Survey::new(offsets, &views, &self.recreated_topics);
        self.load(&survey, offsets);
        self.record_begun_partitions(now);
        if self
            .topics_to_survey()
            .iter()
            .any(|topic| !offsets.contains_key(topic))
        {
            // The metadata just read has siblings in further topics.
            self.survey_by(now);
        }
        let all_judged = self.adopt_open_blocks(now, &survey);
        self.check_duties(now, &survey);
        self.forget_needless_done(&survey);
        let has_done = self
            .owned
            .values()
            .any(|owned| !owned.metadata.done.is_empty());
        let has_yet_to_begin = survey
            .partitions
            .keys()
            .any(|partition| !self.with_offsets.contains(partition));
        if !all_judged || !self.unread.is_empty() || has_done || has_yet_to_begin {
            self.survey_by(now + SURVEY_INTERVAL);
        }
    }

    /// Whether Kafka had an offset for the partition when it was last asked, or has taken one since.
    pub fn has_offset(&self, partition: TopicPartition) -> bool {
        self.with_offsets.contains(&partition)
    }

    /// Returns whether one of the partitions has lost its offset.
    fn update_offsets(&mut self, topic: TopicName, partitions: &BTreeMap<i32, Committed>) -> bool {
        let count_before = self.with_offsets.len();
        let has_offset = |index: i32| {
            partitions
                .get(&index)
                .is_some_and(|committed| committed.offset.is_some())
        };
        self.with_offsets
            .retain(|partition| partition.topic != topic || has_offset(partition.index));
        let has_lost_offset = self.with_offsets.len() < count_before;
        let indexes = partitions.keys().filter(|index| has_offset(**index));
        self.with_offsets
            .extend(indexes.map(|index| topic.partition(*index)));
        has_lost_offset
    }

    /// Writes into each partition's metadata how many of its topic's first partitions are known to have an offset.
    pub(crate) fn record_begun_partitions(&mut self, now: Time) {
        let mut counts = BTreeMap::<TopicName, u32>::new();
        for partition in &self.with_offsets {
            let count = counts.entry(partition.topic).or_default();
            if partition.index as u32 == *count {
                *count += 1;
            }
        }
        for (partition, owned) in &mut self.owned {
            let count = counts.get(&partition.topic).copied().unwrap_or(0);
            if count > owned.metadata.begun_partitions {
                owned.metadata.begun_partitions = count;
                if owned.origin.is_none() {
                    owned.commit_before(now);
                }
            }
        }
    }

    /// Starts over on a topic's partitions if it is not the topic that they were read from.
    fn follow_topic(&mut self, topic: TopicName, offsets: &TopicOffsets) {
        match offsets {
            TopicOffsets::Present { id, partitions } => {
                let known_id = self.topic_ids.insert(topic, *id);
                let has_lost_offset = self.update_offsets(topic, partitions);
                // Where the broker has no topic ids, the offsets that it deletes with a topic are the only sign.
                let is_other_topic = known_id.is_some_and(|known_id| known_id.differs_from(*id))
                    || (!id.is_known() && has_lost_offset);
                if !is_other_topic {
                    return;
                }
                self.recreated_topics.insert(topic);
            }
            TopicOffsets::Deleted => {
                self.recreated_topics.insert(topic);
            }
            TopicOffsets::Unavailable => {}
        }
        let mut partitions = Vec::new();
        let mut staying = Vec::new();
        for (partition, owned) in self
            .owned
            .iter()
            .filter(|(partition, _)| partition.topic == topic)
        {
            partitions.push(*partition);
            if !owned.leaving {
                staying.push(*partition);
            }
        }
        self.handle_revoke(&partitions);
        self.unread
            .extend(staying.into_iter().map(|partition| (partition, None)));
    }

    /// Takes over each assigned partition whose metadata the survey has.
    fn load(&mut self, survey: &Survey, offsets: &GroupOffsets) {
        let mut first_partitions_by_topic = BTreeMap::<TopicName, u32>::new();
        for (partition, metadata) in survey.ours() {
            let lowest = first_partitions_by_topic
                .entry(partition.topic)
                .or_insert(u32::MAX);
            *lowest = metadata.first_partitions.min(*lowest);
        }
        for partition in std::mem::take(&mut self.unread).into_keys() {
            let (Some(TopicOffsets::Present { id, partitions }), Some(metadata)) = (
                offsets.get(&partition.topic),
                survey.partitions.get(&partition),
            ) else {
                self.unread.insert(partition, None);
                continue;
            };
            if let Some(hold) = survey.holds.get(&partition) {
                self.unread.insert(partition, Some(hold.to_string()));
                continue;
            }
            let owned = match metadata {
                Ok(Some(metadata)) => Owned::new(metadata.clone(), None),
                Ok(None) => {
                    let first_partitions = first_partitions_by_topic.get(&partition.topic).copied();
                    let first_partitions = first_partitions.unwrap_or(partitions.len() as u32);
                    let origin = self.origin(
                        partition,
                        partitions[&partition.index].offset,
                        first_partitions,
                        survey,
                    );
                    Owned::new(
                        Metadata {
                            topic_id: *id,
                            first_partitions,
                            ..Metadata::default()
                        },
                        Some(origin),
                    )
                }
                Err(error) => {
                    self.unread.insert(partition, Some(error.to_string()));
                    continue;
                }
            };
            self.owned.insert(partition, owned);
        }
    }

    /// Where the stream begins on a partition that has no metadata of ours.
    fn origin(
        &self,
        partition: TopicPartition,
        committed: Option<i64>,
        first_partitions: u32,
        survey: &Survey,
    ) -> Origin {
        match committed {
            _ if survey.of_old_topic.contains(&partition) => Origin::NewPartition,
            Some(offset) => Origin::Offset(offset),
            None if partition.index as u32 >= first_partitions => Origin::NewPartition,
            None if self.recreated_topics.contains(&partition.topic) => Origin::NewPartition,
            None => Origin::StreamStart,
        }
    }

    /// Drops the done entries of blocks that no sibling has open, where every sibling could be read.
    fn forget_needless_done(&mut self, survey: &Survey) {
        let mut open_blocks = BTreeSet::new();
        for (_, metadata) in survey.ours() {
            for (view, cursor) in &metadata.cursors {
                if let Some(open) = &cursor.open {
                    // A view that is not in the config may have its name on one partition, and only its id on another.
                    open_blocks.insert((open.manifest.id, view_id(view)));
                }
            }
        }
        let fully_read = survey.fully_read_topics();
        for (partition, owned) in &mut self.owned {
            if fully_read.contains(&partition.topic)
                && owned.metadata.done_topics.is_subset(&fully_read)
            {
                owned
                    .metadata
                    .retain_done(|done| open_blocks.contains(&(done.block, view_id(&done.view))));
            }
        }
    }

    /// Makes a duty of each open manifest that has none. Returns whether all could be judged.
    fn adopt_open_blocks(&mut self, now: Time, survey: &Survey) -> bool {
        let mut all_judged = true;
        for owned in self.owned.values_mut() {
            for View { name, .. } in self.settings.views.iter().filter(|view| !view.paused) {
                let Some(cursor) = owned.metadata.cursors.get_mut(name) else {
                    continue;
                };
                let Some(open) = &cursor.open else { continue };
                let id = open.manifest.id;
                if let Some(duty) = self
                    .blocks
                    .get_mut(&id)
                    .and_then(|block| block.duties.get_mut(name))
                {
                    duty.generations.merge(&open.generations);
                    continue;
                }
                let verdict = survey.judge(&open.manifest, name);
                if verdict.void {
                    cursor.open = None;
                    owned.commit_before(now);
                } else if verdict.unreadable {
                    all_judged = false;
                } else {
                    let new = || Block {
                        manifest: open.manifest.clone(),
                        confirmed: true,
                        shared: true,
                        duties: BTreeMap::new(),
                    };
                    let block = self.blocks.entry(id).or_insert_with(new);
                    block.shared = true;
                    let duty = Duty::new(open.fingerprint, Step::Survey, Rows::None);
                    block.duties.insert(
                        name.clone(),
                        Duty {
                            generations: open.generations.clone(),
                            ..duty
                        },
                    );
                }
            }
        }
        all_judged
    }

    /// Closes the duties that a sibling has finished, and lets the others go on.
    fn check_duties(&mut self, now: Time, survey: &Survey) {
        let mut checked: Vec<(BlockId, ViewName, bool)> = Vec::new();
        for (id, block) in &mut self.blocks {
            for (view, duty) in block
                .duties
                .iter_mut()
                .filter(|(_, duty)| duty.step == Step::Survey)
            {
                let verdict = survey.judge(&block.manifest, view);
                duty.generations.merge(&verdict.generations);
                duty.step = Step::Commit;
                checked.push((
                    *id,
                    view.clone(),
                    verdict
                        .done
                        .iter()
                        .any(|done| done.covers(&duty.generations)),
                ));
            }
        }
        for (block, view, done) in checked {
            if done {
                self.close(now, block, &view)
            } else {
                self.record(block, &view, now)
            }
        }
    }
}
