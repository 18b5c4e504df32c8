//! How far cursors are behind, and how near retention is, by what Kafka says.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Serialize;
use weirhouse_kafka::{Cluster, Error, Fetched, Position, Retention, Settings};

use super::{CursorStatus, State, ViewStatus, now};
use crate::jobs::Group;
use crate::ranges::blocking_reader;
use crate::{Host, Problem, StreamConfig};

/// A topic, a partition and an offset.
pub(super) type Place = (String, i32, i64);

pub(super) fn place(cursor: &CursorStatus) -> Place {
    (cursor.topic.clone(), cursor.partition, cursor.offset)
}

/// The first offsets of a topic's partitions, and their ends.
type Bounds = [BTreeMap<i32, i64>; 2];

#[derive(Clone, Default)]
pub(super) struct Marks {
    bounds: BTreeMap<String, Bounds>,
    /// `None` where this user may not read the topic's settings.
    retention: BTreeMap<String, Option<Retention>>,
    /// The timestamps of the messages at cursors.
    times: BTreeMap<Place, Option<f64>>,
}

impl Marks {
    pub fn read_bounds(&mut self, cluster: &Cluster, views: &[ViewStatus]) -> Result<(), Error> {
        let mut partitions = BTreeMap::<&str, BTreeSet<i32>>::new();
        for cursor in views.iter().flat_map(|view| &view.cursors) {
            partitions
                .entry(&cursor.topic)
                .or_default()
                .insert(cursor.partition);
        }
        for (topic, partitions) in partitions {
            self.read_topic(cluster, topic, &Vec::from_iter(partitions))?;
        }
        Ok(())
    }

    fn read_topic(
        &mut self,
        cluster: &Cluster,
        topic: &str,
        partitions: &[i32],
    ) -> Result<&Bounds, Error> {
        let offsets = |position| cluster.offsets(topic, partitions, position);
        self.bounds.insert(
            topic.into(),
            [offsets(Position::Earliest)?, offsets(Position::Latest)?],
        );
        self.retention
            .entry(topic.into())
            .or_insert_with(|| cluster.retention(topic).ok());
        Ok(&self.bounds[topic])
    }

    pub fn forget_retention(&mut self) {
        self.retention.clear();
    }

    /// Reads the message at each of these places, unless it has already.
    pub fn read_times(
        &mut self,
        settings: &Settings,
        topics: &[String],
        places: BTreeSet<Place>,
    ) -> Result<(), Error> {
        self.times.retain(|place, _| places.contains(place));
        let mut wanted: Vec<Place> = places
            .into_iter()
            .filter(|place| !self.times.contains_key(place))
            .collect();
        if wanted.is_empty() {
            return Ok(());
        }
        let (mut reader, woken) = blocking_reader(settings, topics)?;
        while !wanted.is_empty() {
            let mut open = BTreeMap::new();
            for place in std::mem::take(&mut wanted) {
                let key = (
                    topics
                        .iter()
                        .position(|topic| *topic == place.0)
                        .unwrap_or(0),
                    place.1,
                );
                // A reader is at one offset of a partition at a time.
                if let std::collections::btree_map::Entry::Vacant(free) = open.entry(key) {
                    reader.start(key.0, key.1, place.2)?;
                    free.insert(place);
                } else {
                    wanted.push(place);
                }
            }
            while !open.is_empty() {
                let mut done = Vec::new();
                let more = reader.read(usize::MAX, |topic, partition, fetched| {
                    let Some(place) = open.remove(&(topic, partition)) else {
                        return;
                    };
                    let millis = if let Fetched::Record(record) = fetched {
                        record.timestamp()
                    } else {
                        None
                    };
                    self.times
                        .insert(place, millis.map(|millis| millis as f64 / 1e3));
                    done.push((topic, partition));
                });
                done.iter()
                    .for_each(|(topic, partition)| reader.stop(*topic, *partition));
                if !more && done.is_empty() && woken.recv_timeout(Duration::from_secs(3)).is_err() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Fills in the lag of a view and of its cursors.
    pub fn measure(&self, view: &mut ViewStatus, now: f64) {
        for cursor in &mut view.cursors {
            let bound = |at: usize| {
                self.bounds.get(&cursor.topic)?[at]
                    .get(&cursor.partition)
                    .copied()
            };
            (cursor.earliest, cursor.end) = (
                bound(0).unwrap_or(0),
                bound(1).unwrap_or(0).max(cursor.offset),
            );
            cursor.lag = cursor.end - cursor.offset;
            cursor.oldest_at = cursor
                .oldest_at
                .or_else(|| *self.times.get(&place(cursor))?);
            cursor.lag_seconds = cursor
                .oldest_at
                .map(|at| (now - at).max(0.0))
                .or((cursor.lag == 0).then_some(0.0));
            let retention = self.retention.get(&cursor.topic).copied().flatten();
            cursor.retention =
                nearness(cursor, retention, view.state).filter(|_| view.state != State::Removed);
        }
        view.lag = view.cursors.iter().map(|cursor| cursor.lag).sum();
        view.lag_seconds = view
            .cursors
            .iter()
            .filter_map(|cursor| cursor.lag_seconds)
            .reduce(f64::max);
    }
}

fn nearness(cursor: &CursorStatus, retention: Option<Retention>, state: State) -> Option<String> {
    let CursorStatus {
        offset,
        earliest,
        end,
        ..
    } = *cursor;
    if offset < earliest {
        return Some(format!(
            "retention has removed offsets {offset} to {earliest}, which the view has not stored"
        ));
    }
    let (age, kept) = (
        cursor.lag_seconds.unwrap_or(0.0),
        retention.and_then(|retention| retention.millis),
    );
    if let Some(kept) = kept
        .map(|millis| millis as f64 / 1e3)
        .filter(|kept| cursor.lag > 0 && age > kept / 2.0)
    {
        return Some(format!(
            "its oldest unstored message is {age:.0} s old, and the topic keeps {kept:.0} s"
        ));
    }
    // Without an age to go by, all that shows is that Kafka deletes, and how much is left before the cursor.
    let by_size = retention.is_none_or(|retention| retention.bytes.is_some());
    let stalled = !matches!(state, State::Running | State::CatchingUp);
    (by_size && stalled && earliest > 0 && offset - earliest < (end - earliest) / 2).then(|| {
        format!(
            "the partition is being trimmed, and has {} offsets before the cursor and {} after it",
            offset - earliest,
            end - offset
        )
    })
}

#[derive(Clone, Debug, Serialize)]
pub struct MemberStatus {
    pub host: String,
    pub client_id: String,
    pub partitions: usize,
}

/// A stream as Kafka has it, over all hosts.
#[derive(Clone, Debug, Default, Serialize)]
pub struct GroupStatus {
    pub name: String,
    pub group: String,
    pub partitions: usize,
    /// `None` if Kafka does not describe the group.
    pub members: Option<Vec<MemberStatus>>,
    /// Only names, cursors and lag, with the states that need no host.
    pub views: Vec<ViewStatus>,
}

impl Host {
    pub fn group_status(&self, stream: &StreamConfig) -> Result<GroupStatus, Problem> {
        let group = Group::read(self, stream)?;
        let view = |name: &str, state| ViewStatus {
            name: name.into(),
            state,
            ..ViewStatus::default()
        };
        let mut views: Vec<ViewStatus> = stream
            .views
            .iter()
            .map(|own| {
                view(
                    &own.name,
                    if own.paused {
                        State::Paused
                    } else {
                        State::Unknown
                    },
                )
            })
            .collect();
        let mut marks = Marks::default();
        for topic in &group.topics {
            let earliest = &marks.read_topic(
                &group.cluster,
                &topic.name,
                &Vec::from_iter(0..topic.known.partitions),
            )?[0];
            for (&partition, stored) in &topic.stored {
                let cursors = topic
                    .cursors
                    .0
                    .get(&partition)
                    .map(|metadata| metadata.cursors.clone())
                    .unwrap_or_default();
                for name in cursors.keys() {
                    views.extend(
                        views
                            .iter()
                            .all(|view| view.name != **name)
                            .then(|| view(name, State::Removed)),
                    );
                }
                for view in &mut views {
                    // A view that has yet to run would most likely begin where the stream is.
                    let unplaced = stored
                        .offset
                        .or(earliest.get(&partition).copied())
                        .filter(|_| view.state != State::Removed);
                    let offset = cursors
                        .get(&*view.name)
                        .map(|cursor| cursor.offset)
                        .or(unplaced);
                    let cursor = |offset| CursorStatus {
                        topic: topic.name.clone(),
                        partition,
                        offset,
                        ..Default::default()
                    };
                    view.cursors.extend(offset.map(cursor));
                }
            }
        }
        views.iter_mut().for_each(|view| marks.measure(view, now()));
        let behind = views
            .iter()
            .flat_map(|view| &view.cursors)
            .filter(|cursor| cursor.lag > 0);
        marks.read_times(
            &self.config.kafka,
            &stream.topics,
            behind.map(place).collect(),
        )?;
        views.iter_mut().for_each(|view| marks.measure(view, now()));
        let members = group.cluster.members(&stream.group).ok().map(|members| {
            let own = |member: weirhouse_kafka::GroupMember| {
                let partitions = member
                    .partitions
                    .iter()
                    .filter(|(topic, _)| stream.topics.contains(topic))
                    .count();
                // Another stream may share the group.
                (partitions > 0 || member.partitions.is_empty()).then_some(MemberStatus {
                    host: member.host,
                    client_id: member.client_id,
                    partitions,
                })
            };
            members.into_iter().filter_map(own).collect()
        });
        let partitions = group.topics.iter().map(|topic| topic.stored.len()).sum();
        Ok(GroupStatus {
            name: stream.name.clone(),
            group: stream.group.clone(),
            partitions,
            members,
            views,
        })
    }
}
