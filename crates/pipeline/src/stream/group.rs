//! Rebalances, and topics that grow or are made again.

use std::time::Duration;

use weirhouse_kafka::GroupEvent;

use super::feeds::Place;
use super::{Ending, Stream, random, settings};
use crate::status::{now, remember};

/// How long the group waits for a leaving partition's open blocks. After that the next owner replays them.
const REVOKE_DRAIN: Duration = Duration::from_secs(5);

fn of_topic(places: &[Place], topic: usize) -> Vec<i32> {
    places
        .iter()
        .filter(|place| place.0 == topic)
        .map(|place| place.1)
        .collect()
}

impl Stream {
    fn places(&self, partitions: Vec<(String, i32)>) -> Vec<Place> {
        let place = |(name, partition)| {
            Some((
                self.topics.iter().position(|topic| topic.name == name)?,
                partition,
            ))
        };
        partitions.into_iter().filter_map(place).collect()
    }

    /// Returns an ending if the member has failed for good.
    pub(super) fn poll_group(&mut self) -> Option<Ending> {
        while let Some(event) = self.member.poll() {
            if matches!(event, GroupEvent::Assigned(_) | GroupEvent::Revoking { .. }) {
                let mut status = self.board.edit();
                status.rebalances += 1;
                remember(&mut status.rebalanced_at, 100, now());
            }
            match event {
                GroupEvent::Assigned(partitions) => {
                    let places = self.places(partitions);
                    for (at, topic) in self.topics.iter_mut().enumerate() {
                        let partitions = of_topic(&places, at);
                        tracing::info!(topic = topic.name, ?partitions, "assigned");
                        topic.ledger.handle_assign(&partitions);
                        topic.assigned.extend(partitions);
                    }
                }
                GroupEvent::Revoking { partitions, lost } => {
                    let places = self.places(partitions);
                    for (at, topic) in self.topics.iter_mut().enumerate() {
                        let partitions = of_topic(&places, at);
                        tracing::info!(topic = topic.name, ?partitions, lost, "revoked");
                        topic.ledger.handle_leaving(&partitions);
                    }
                    self.revoking = Some((
                        places,
                        if lost {
                            Duration::ZERO
                        } else {
                            self.now() + REVOKE_DRAIN
                        },
                    ));
                    self.finish_revoke();
                }
                GroupEvent::Error(error) => {
                    self.progress.kafka::<()>("a connection failed", Err(error));
                }
                GroupEvent::Fatal(error) => {
                    for topic in &mut self.topics {
                        topic.ledger.handle_revoke(
                            &std::mem::take(&mut topic.assigned)
                                .into_iter()
                                .collect::<Vec<_>>(),
                        );
                    }
                    return Some(Ending::Unfinished(error.to_string()));
                }
            }
        }
        None
    }

    /// Gives the partitions back once their open blocks are stored, or the time is up.
    pub(super) fn finish_revoke(&mut self) {
        let now = self.now();
        let settled = |places: &[Place]| {
            places
                .iter()
                .all(|(topic, partition)| self.topics[*topic].ledger.is_settled(*partition))
        };
        let Some((places, _)) = self
            .revoking
            .take_if(|(places, deadline)| *deadline <= now || settled(places))
        else {
            return;
        };
        for (at, topic) in self.topics.iter_mut().enumerate() {
            let partitions = of_topic(&places, at);
            topic.ledger.handle_revoke(&partitions);
            topic
                .assigned
                .retain(|partition| !partitions.contains(partition));
        }
        self.member.release();
    }

    /// Whether the topic is still the one that was read. If it has been made again, its ledger starts over.
    ///
    /// A reader carries on at its old offset in the new topic, so this must pass before what it read is inserted.
    pub(super) fn verify_topic(&mut self, at: usize) -> bool {
        let found = self.member.cluster().topic(&self.topics[at].name);
        let Some(found) = self.progress.kafka("cannot read a topic's metadata", found) else {
            return false;
        };
        let topic = &mut self.topics[at];
        topic.unverified = false;
        let before = std::mem::replace(&mut topic.known, found);
        if before.id == found.id || before.id.min(found.id) == 0 {
            return true;
        }
        tracing::warn!(
            topic = topic.name,
            "the topic was deleted and made again; reading it from its beginning"
        );
        (topic.ledger, topic.recreated) = (
            weirhouse_ledger::Ledger::new(
                settings(&self.program, self.memory, true, self.bounded),
                found.id,
                random,
            ),
            true,
        );
        topic
            .ledger
            .handle_assign(&topic.assigned.iter().copied().collect::<Vec<_>>());
        self.payloads.retain(|key, _| key.0 != at);
        self.readers.clear();
        self.restart_lanes();
        self.goal
            .iter_mut()
            .for_each(|goal| *goal = Default::default());
        false
    }
}
