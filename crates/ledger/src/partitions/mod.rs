//! The partitions that the group has assigned to this host.
//!
//! A partition is *pending* from its assignment until a lookup has brought its metadata, and *owned*
//! from then until it is revoked.

mod owned;
mod placement;

use std::collections::{BTreeMap, BTreeSet};

use weirhouse_model::{Start, TopicName, TopicPartition};

use crate::action::Action;
use crate::agenda::Agenda;
use crate::lookup::OffsetHold;
use crate::metadata::{Manifest, MetadataError};
use crate::settings::Settings;
use crate::time::Time;
pub(crate) use owned::OwnedPartition;
pub(crate) use placement::Origin;

/// Why an assigned partition is not owned yet.
pub(crate) enum PendingReason {
    /// No lookup has covered it.
    NotLookedUp,
    /// An operator must say where to read it from.
    Held(OffsetHold),
    Unreadable(MetadataError),
}

#[derive(Default)]
pub(crate) struct Partitions {
    owned: BTreeMap<TopicPartition, OwnedPartition>,
    pending: BTreeMap<TopicPartition, PendingReason>,
}

impl Partitions {
    pub(crate) fn get(&self, id: TopicPartition) -> Option<&OwnedPartition> {
        self.owned.get(&id)
    }

    pub(crate) fn get_mut(&mut self, id: TopicPartition) -> Option<&mut OwnedPartition> {
        self.owned.get_mut(&id)
    }

    pub(crate) fn owned(&self) -> impl Iterator<Item = &OwnedPartition> {
        self.owned.values()
    }

    pub(crate) fn owned_mut(&mut self) -> impl Iterator<Item = &mut OwnedPartition> {
        self.owned.values_mut()
    }

    /// Those of a block's siblings that this host owns.
    pub(crate) fn siblings(&self, manifest: &Manifest) -> impl Iterator<Item = &OwnedPartition> {
        manifest.siblings().filter_map(|sibling| self.get(sibling))
    }

    pub(crate) fn pending(&self) -> &BTreeMap<TopicPartition, PendingReason> {
        &self.pending
    }

    pub(crate) fn set_pending(&mut self, id: TopicPartition, reason: PendingReason) {
        self.pending.insert(id, reason);
    }

    pub(crate) fn take_over(&mut self, partition: OwnedPartition) {
        self.pending.remove(&partition.id());
        self.owned.insert(partition.id(), partition);
    }

    /// A pending partition has nothing to finish, and goes at once.
    pub(crate) fn mark_leaving(&mut self, id: TopicPartition) {
        self.pending.remove(&id);
        if let Some(partition) = self.get_mut(id) {
            partition.mark_leaving();
        }
    }

    pub(crate) fn remove_pending(&mut self, id: TopicPartition) {
        self.pending.remove(&id);
    }

    pub(crate) fn remove_owned(&mut self, id: TopicPartition) -> Option<OwnedPartition> {
        self.owned.remove(&id)
    }

    /// The topics of the partitions, and of their blocks' siblings.
    ///
    /// A partition that has just been assigned may be the first of a new topic. Only the stream's other topics then
    /// show which views are paused.
    pub(crate) fn topics_to_look_up(&self, settings: &Settings) -> Vec<TopicName> {
        let mut topics = BTreeSet::new();
        for id in self.pending.keys() {
            topics.insert(id.topic);
        }
        let mut reasons = self.pending.values();
        if reasons.any(|reason| matches!(reason, PendingReason::NotLookedUp)) {
            topics.extend(&settings.topics);
        }
        for partition in self.owned() {
            topics.insert(partition.id().topic);
            topics.extend(partition.metadata().sibling_topics());
        }
        topics.into_iter().collect()
    }

    /// Gives new views their cursors, and asks Kafka for the offsets that this needs.
    ///
    /// Each partition goes on by itself, so one that has no leader holds back no other.
    pub(crate) fn place_views<B>(
        &mut self,
        now: Time,
        settings: &Settings,
        agenda: &mut Agenda<B>,
    ) {
        let mut questions = BTreeMap::<Start, Vec<TopicPartition>>::new();
        for partition in self.owned_mut() {
            if let Some(start) = partition.place_views(now, settings, agenda) {
                questions.entry(start).or_default().push(partition.id());
            }
        }
        for (start, partitions) in questions {
            agenda.push(Action::Locate { start, partitions });
        }
    }
}
