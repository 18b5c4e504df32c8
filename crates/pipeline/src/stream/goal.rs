//! When a stream that is not to run for ever has done its work.

use std::collections::BTreeMap;
use std::time::Duration;

use weirhouse_kafka::Position;
use weirhouse_ledger::{Metadata, Time};

use super::{Ending, Stream};

/// The offsets that each topic's partitions must reach. By default, their ends when the stream began.
#[derive(Default)]
pub(crate) struct Goal {
    pub ends: Vec<BTreeMap<i32, i64>>,
    pub check_at: Time,
}

impl Stream {
    /// Whether every lane has read all that the goal asks for, so that there is nothing to wait for.
    pub(super) fn has_read_to_goal(&self) -> bool {
        let Some(Goal { ends, .. }) = self.goal.as_ref().filter(|goal| goal.ends.len() == self.topics.len()) else {
            return false;
        };
        let mut feeds = self.readers.values().flat_map(|feeds| &feeds.feeds);
        feeds.all(|((topic, partition), feed)| ends[*topic].get(partition).is_none_or(|end| feed.next >= *end))
    }

    /// Ends the stream once the group, whichever hosts do it, has committed the goal for every view that can go on.
    pub(super) fn check_goal(&mut self) -> Option<Ending> {
        let now = self.now();
        while let Some(topic) = self.topics.get(self.goal.as_ref()?.ends.len()) {
            let ends = self.member.cluster().offsets(
                &topic.name,
                &(0..topic.known.partitions).collect::<Vec<_>>(),
                Position::Latest,
            );
            let ends = self.progress.kafka("cannot find where a topic ends", ends)?;
            self.goal.as_mut()?.ends.push(ends);
        }
        if now < self.goal.as_ref()?.check_at || !self.has_read_to_goal() {
            return None;
        }
        self.goal.as_mut()?.check_at = now + Duration::from_millis(50);
        let (troubles, mut held): (Vec<_>, _) =
            (self.topics.iter().flat_map(|topic| topic.ledger.troubles()).collect(), None);
        for topic in 0..self.topics.len() {
            let stored = self.committed(topic)?;
            for (partition, end) in &self.goal.as_ref()?.ends[topic] {
                let metadata = Metadata::decode(&stored.get(partition)?.metadata).ok().flatten().unwrap_or_default();
                for view in self.program.views.iter().filter(|view| !view.config.paused) {
                    if metadata.cursors.get(&view.name).is_none_or(|cursor| cursor.offset < *end) {
                        held = Some(troubles.iter().find(|trouble| trouble.held && trouble.view == view.name)?);
                    }
                }
            }
        }
        Some(held.map_or(Ending::Done, |held| {
            Ending::Unfinished(format!(
                "the view {:?} is held on partition {}: {}",
                held.view, held.partition, held.reason
            ))
        }))
    }
}
