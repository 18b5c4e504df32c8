//! When a stream that is not to run for ever has done its work.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

use weirhouse_kafka::Position;
use weirhouse_ledger::{Metadata, Time, Trouble};

use super::feeds::{Feed, Place};
use super::{Ending, Stream};

/// The offsets that each topic's partitions must reach. By default, their ends when the stream began.
#[derive(Default)]
pub(crate) struct Goal {
    pub ends: Vec<BTreeMap<i32, i64>>,
    pub check_at: Time,
    /// A place that was last seen short of its end. It is asked first, which spares going over all the others.
    pub short: Cell<Option<Place>>,
}

impl Stream {
    /// Whether every lane has read all that the goal asks for, so that there is nothing to wait for.
    pub(super) fn has_read_to_goal(&self) -> bool {
        let Some(Goal { ends, short, .. }) = self
            .goal
            .as_ref()
            .filter(|goal| goal.ends.len() == self.topics.len())
        else {
            return false;
        };
        let is_short = |(place, feed): &(&Place, &Feed)| {
            ends[place.0]
                .get(&place.1)
                .is_some_and(|end| feed.next < *end)
        };
        let likely = self
            .readers
            .values()
            .filter_map(|feeds| feeds.feeds.get_key_value(&short.get()?));
        let all = self.readers.values().flat_map(|feeds| &feeds.feeds);
        short.set(likely.chain(all).find(is_short).map(|(place, _)| *place));
        short.get().is_none()
    }

    /// `None` while some view can still get nearer to the partition's end. Otherwise a view that is held short of it, if any.
    fn at_goal<'a>(
        &self,
        place: Place,
        metadata: &Metadata,
        troubles: &'a [Trouble],
    ) -> Option<Option<&'a Trouble>> {
        let (Some(end), mut held) = (self.goal.as_ref()?.ends[place.0].get(&place.1), None) else {
            return Some(None);
        };
        for view in self.program.views.iter().filter(|view| !view.config.paused) {
            if metadata
                .cursors
                .get(&view.name)
                .is_none_or(|cursor| cursor.offset < *end)
            {
                held = Some(
                    troubles
                        .iter()
                        .find(|trouble| trouble.held && trouble.view == view.name)?,
                );
            }
        }
        Some(held)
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
            let ends = self
                .progress
                .kafka("cannot find where a topic ends", ends)?;
            self.goal.as_mut()?.ends.push(ends);
        }
        if now < self.goal.as_ref()?.check_at || !self.has_read_to_goal() {
            return None;
        }
        self.goal.as_mut()?.check_at = now + Duration::from_millis(50);
        let troubles: Vec<_> = self
            .topics
            .iter()
            .flat_map(|topic| topic.ledger.troubles())
            .collect();
        // Our own cursors are never behind Kafka's, so while they fall short there is no need to ask.
        for (at, topic) in self.topics.iter().enumerate() {
            for (partition, metadata) in topic
                .ledger
                .partitions()
                .filter_map(|(at, own)| Some((at, own?)))
            {
                self.at_goal((at, partition), metadata, &troubles)?;
            }
        }
        let mut held = None;
        for topic in 0..self.topics.len() {
            for (partition, stored) in self.committed(topic)? {
                let metadata = Metadata::decode(&stored.metadata)
                    .ok()
                    .flatten()
                    .unwrap_or_default();
                held = self
                    .at_goal((topic, partition), &metadata, &troubles)?
                    .or(held);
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
