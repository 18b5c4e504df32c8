//! Gives each new view its first cursor.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::ledger::{Origin, Owned};
use crate::{Action, Cursor, Ledger, Settings, Start, Time, TopicPartition, View};

/// The pause after Kafka has not said where a partition's start is.
const LOCATE_RETRY: Duration = Duration::from_millis(500);

/// What one partition knows of the offsets at which new views begin.
#[derive(Default)]
pub(crate) struct Placement {
    located: BTreeMap<Start, i64>,
    /// The question that Kafka has yet to answer.
    asked: Option<Start>,
    /// When to ask again, after a question that got no answer.
    retry_at: Option<Time>,
}

impl Placement {
    pub fn has_failed(&self) -> bool {
        self.retry_at.is_some()
    }
}

enum FirstOffset {
    Known(Cursor),
    ToLocate(Start),
}

impl<B> Owned<B> {
    fn first_offset(&self, view: &View, settings: &Settings) -> FirstOffset {
        let start = match (self.origin, view.start) {
            (Some(Origin::NewPartition), _) => Start::Earliest,
            (_, Some(start)) => start,
            (Some(Origin::StreamStart), None) => settings.start,
            (Some(Origin::Offset(offset)), None) => return FirstOffset::Known(Cursor::at(offset)),
            (None, None) => return FirstOffset::Known(self.beside_leader(settings)),
        };
        match self.placement.located.get(&start) {
            Some(offset) => FirstOffset::Known(Cursor::at(*offset)),
            None => FirstOffset::ToLocate(start),
        }
    }

    /// Where the stream is: at its furthest view, or at the furthest cursor if it has only new views.
    fn beside_leader(&self, settings: &Settings) -> Cursor {
        let cursors = &self.metadata.cursors;
        let configured = settings
            .views
            .iter()
            .filter_map(|view| cursors.get(&view.name));
        let furthest = configured.max_by_key(|cursor| cursor.offset);
        let Some(leader) = furthest.or(cursors.values().max_by_key(|cursor| cursor.offset)) else {
            return Cursor::at(0);
        };
        Cursor {
            began: leader.offset,
            open: None,
            ..leader.clone()
        }
    }

    /// Gives a cursor to every view without one, or returns a start that must be located first.
    fn place_views(&mut self, now: Time, settings: &Settings) -> Option<Start> {
        // All at once, so that a crash cannot leave a view to start at another's offset.
        let mut cursors = Vec::new();
        for view in &settings.views {
            if self.metadata.cursors.contains_key(&view.name) {
                continue;
            }
            match self.first_offset(view, settings) {
                FirstOffset::Known(cursor) => cursors.push((view.name.clone(), cursor)),
                FirstOffset::ToLocate(start) => return Some(start),
            }
        }
        if !cursors.is_empty() {
            self.metadata.cursors.extend(cursors);
            self.origin = None;
            self.placement = Placement::default();
            self.commit_before(now);
        }
        None
    }
}

impl<B> Ledger<B> {
    /// Each partition goes on by itself, so one that has no leader holds back no other.
    pub(crate) fn place_views(&mut self, now: Time) {
        let mut questions = BTreeMap::<Start, Vec<TopicPartition>>::new();
        let mut retries = Vec::new();
        for (partition, owned) in &mut self.owned {
            let Some(start) = owned.place_views(now, &self.settings) else {
                continue;
            };
            match owned.placement.retry_at {
                _ if owned.placement.asked.is_some() => {}
                Some(retry_at) if retry_at > now => retries.push(retry_at),
                _ => {
                    owned.placement.asked = Some(start);
                    questions.entry(start).or_default().push(*partition);
                }
            }
        }
        for retry_at in retries {
            self.wake_by(retry_at);
        }
        for (start, partitions) in questions {
            self.actions.push(Action::Locate { start, partitions });
        }
    }

    /// `offsets` has those of the `partitions` that Kafka answered for.
    pub fn handle_located(
        &mut self,
        now: Time,
        start: Start,
        partitions: &[TopicPartition],
        offsets: &BTreeMap<TopicPartition, i64>,
    ) {
        self.touch();
        for partition in partitions {
            let Some(owned) = self.owned.get_mut(partition) else {
                continue;
            };
            if owned.placement.asked != Some(start) {
                continue;
            }
            owned.placement.asked = None;
            match offsets.get(partition) {
                Some(offset) => {
                    owned.placement.located.insert(start, *offset);
                }
                None => owned.placement.retry_at = Some(now + LOCATE_RETRY),
            }
        }
    }
}
