//! Keeps the stream's board up to date.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use weirhouse_ledger::{Batch, Trouble, ViewName};

use super::Stream;
use super::feeds::{Place, Ticket};
use crate::batch::Output;
use crate::block::Receipt;
use crate::status::{Connection, CursorStatus, DELAY_BUCKETS, Notice, State, ViewStatus, now};

/// For each view and partition, the end and the first Kafka timestamp of each batch that is read and not stored.
pub(super) type Unstored = BTreeMap<(ViewName, Place), VecDeque<(i64, f64)>>;

impl Stream {
    pub(super) fn meter_batch(&mut self, ticket: &Ticket, batch: &Batch<Option<Output>>) {
        let Some(output) = &batch.output else { return };
        for (view, first) in ticket
            .views
            .iter()
            .zip(&output.views)
            .filter_map(|(view, own)| Some((view, own.oldest_at?)))
        {
            self.unstored
                .entry((view.clone(), ticket.place))
                .or_default()
                .push_back((batch.end, first));
        }
        let mut status = self.board.edit();
        status.messages += batch.messages as u64;
        status.decode_seconds += output.decode_seconds;
    }

    /// A lane begins at `from`, so what was read after it is read again.
    pub(super) fn meter_lane(&mut self, place: Place, from: i64, views: &[ViewName]) {
        for view in views {
            self.unstored
                .entry((view.clone(), place))
                .or_default()
                .retain(|batch| batch.0 <= from);
        }
    }

    pub(super) fn meter_insert(&self, view: &str, receipt: &Receipt, took: Duration) {
        receipt
            .letters
            .iter()
            .for_each(|letter| self.board.note_dead_letter(letter.clone()));
        let mut status = self.board.edit();
        let Some(view) = status.view(view) else {
            return;
        };
        view.counts = view.counts + receipt.counts;
        view.counts.insert_seconds += took.as_secs_f64();
        view.last_stored_at = Some(now());
        if let Some(delay) = receipt.oldest_at.map(|at| (now() - at).max(0.0)) {
            view.delays[DELAY_BUCKETS.partition_point(|end| *end < delay)] += 1;
            view.delay_seconds += delay;
        }
    }

    fn cursors(&mut self, view: &ViewName) -> (Vec<CursorStatus>, bool) {
        let (mut cursors, mut behind) = (Vec::new(), false);
        for (at, topic) in self.topics.iter().enumerate() {
            for (partition, metadata) in topic.ledger.partitions() {
                let Some(offset) =
                    metadata.and_then(|metadata| Some(metadata.cursors.get(view)?.offset))
                else {
                    continue;
                };
                let batches = self
                    .unstored
                    .entry((view.clone(), (at, partition)))
                    .or_default();
                batches.retain(|batch| batch.0 > offset);
                let oldest_at = batches.front().map(|batch| batch.1);
                cursors.push(CursorStatus {
                    topic: topic.name.clone(),
                    partition,
                    offset,
                    oldest_at,
                    ..Default::default()
                });
            }
            behind |= topic.ledger.is_catching_up(view);
        }
        (cursors, behind)
    }

    /// `troubles` has the worst of each view, with its topic.
    pub(super) fn publish(&mut self, troubles: &[(String, Trouble)]) {
        let mut views = Vec::new();
        for view in self.program.clone().views.iter() {
            let (cursors, behind) = self.cursors(&view.name);
            let trouble = troubles
                .iter()
                .find(|(_, trouble)| trouble.view == view.name);
            let state = match trouble {
                _ if view.config.paused => State::Paused,
                Some((_, trouble)) if trouble.held => State::Held,
                Some(_) => State::Waiting,
                None if behind => State::CatchingUp,
                None => State::Running,
            };
            let trouble = trouble.map(|(topic, trouble)| Notice {
                at: trouble.at.map_or(now(), |at| at.as_secs_f64()),
                view: Some(view.name.to_string()),
                topic: Some(topic.clone()),
                partition: Some(trouble.partition),
                offset: trouble.offset,
                reason: trouble.reason.clone(),
            });
            trouble
                .iter()
                .for_each(|trouble| self.board.note_error(trouble.clone()));
            let (name, version) = (view.name.to_string(), format!("{:016x}", view.fingerprint));
            let before = self.board.edit().view(&name).map(|view| ViewStatus {
                cursors: Vec::new(),
                ..view.clone()
            });
            views.push(ViewStatus {
                name,
                version,
                state,
                trouble,
                cursors,
                ..before.unwrap_or_default()
            });
        }
        let mut connections = BTreeMap::<i32, Connection>::new();
        for feeds in self.readers.values_mut() {
            let (error, own) = feeds.reader.health();
            self.progress
                .kafka::<()>("a connection failed", error.map_or(Ok(()), Err));
            for each in own {
                let sum = connections.remove(&each.broker).unwrap_or_default();
                let state = if sum.partitions > each.partitions {
                    sum.state
                } else {
                    each.state.clone()
                };
                let sum = Connection {
                    state,
                    received_bytes: sum.received_bytes + each.received_bytes,
                    disconnects: sum.disconnects + each.disconnects,
                    timeouts: sum.timeouts + each.timeouts,
                    partitions: sum.partitions + each.partitions,
                    as_follower: sum.as_follower + each.as_follower,
                    ..each.clone()
                };
                connections.insert(each.broker, sum);
            }
        }
        let mut status = self.board.edit();
        // A long outage takes the partitions and their readers, and the last that was seen of the brokers still holds.
        if !connections.is_empty()
            || status
                .errors
                .back()
                .is_none_or(|error| error.at < now() - 60.0)
        {
            status.connections = connections.into_values().collect();
        }
        status.views = views;
        (status.last_poll_at, status.flush_seconds) =
            (now(), self.program.config.flush.as_secs_f64());
        status.buffered_bytes = self.readers.values().map(super::Feeds::bytes).sum();
    }
}
