//! A stream as Kafka has it, over all hosts, with what the running hosts add.

use serde::Serialize;
use weirhouse_model::TopicPartition;
use weirhouse_runtime::telemetry::{CursorStatus, State, StreamStatus, ViewStatus, Watermarks};
use weirhouse_runtime::{StreamConfig, StreamError};

use crate::Connections;
use crate::group::Group;

#[derive(Clone, Debug, Serialize)]
pub struct MemberStatus {
    pub host: String,
    pub client_id: String,
    pub partitions: usize,
}

/// Its JSON is public: a field may be added, and none may change.
#[derive(Clone, Debug, Default, Serialize)]
pub struct GroupStatus {
    pub name: String,
    pub group: String,
    pub partitions: usize,
    /// `None` if Kafka does not describe the group.
    pub members: Option<Vec<MemberStatus>>,
    /// Until hosts are merged in: only names, cursors and lag, with the states that need no host.
    pub views: Vec<ViewStatus>,
    /// Why some of the stream's topics cannot be read.
    pub topic_errors: Vec<String>,
}

/// The views of the config, and then those that only have a cursor.
fn list_views(stream: &StreamConfig, group: &Group) -> Vec<ViewStatus> {
    let new_view = |name: &str, state| ViewStatus {
        name: name.into(),
        state,
        ..ViewStatus::default()
    };
    let mut views = Vec::new();
    for view in &stream.views {
        views.push(new_view(
            &view.name,
            if view.paused {
                State::Paused
            } else {
                State::Unknown
            },
        ));
    }
    for name in group
        .cursors
        .partitions
        .values()
        .flat_map(|metadata| metadata.cursors.keys())
    {
        if views.iter().all(|view| view.name != **name) {
            views.push(new_view(name, State::Removed));
        }
    }
    views
}

fn add_cursors(view: &mut ViewStatus, group: &Group, watermarks: &Watermarks) {
    for (partition, committed) in group.committed() {
        let cursor = group
            .cursors
            .partitions
            .get(&partition)
            .and_then(|metadata| metadata.cursors.get(&*view.name));
        let offset = match cursor {
            Some(cursor) => Some(cursor.offset),
            None if view.state == State::Removed => continue,
            // A view that has yet to run would most likely begin where the stream is.
            None => committed.offset.or(watermarks.earliest(partition)),
        };
        match offset {
            Some(offset) => view.cursors.push(CursorStatus::new(partition, offset)),
            None => view.lag_unknown = true,
        }
    }
}

fn list_members(stream: &StreamConfig, group: &Group) -> Option<Vec<MemberStatus>> {
    let mut members = Vec::new();
    for member in group.cluster.group_members().ok()? {
        let is_of_stream = |partition: &&TopicPartition| stream.topics.contains(&partition.topic);
        let partitions = member.partitions.iter().filter(is_of_stream).count();
        // Another stream may share the group.
        if partitions > 0 || member.partitions.is_empty() {
            members.push(MemberStatus {
                host: member.host,
                client_id: member.client_id,
                partitions,
            });
        }
    }
    Some(members)
}

impl GroupStatus {
    pub fn read(connections: &Connections, stream: &StreamConfig) -> Result<Self, StreamError> {
        let clock = connections.host.clock();
        let group = Group::read_present_topics(connections, stream)?;
        let partitions = group.partitions();
        let topics = group.cluster.describe_topics(&stream.topics)?;
        let topic_errors: Vec<String> = topics
            .values()
            .filter_map(|topic| Some(topic.as_ref().err()?.to_string()))
            .collect();
        let mut watermarks = Watermarks::default();
        connections.wait(watermarks.read_bounds(
            &group.cluster,
            &topics,
            &partitions,
            clock.time_of_day(),
        ));

        let mut views = list_views(stream, &group);
        for view in &mut views {
            view.lag_unknown = !topic_errors.is_empty();
            add_cursors(view, &group, &watermarks);
            watermarks.measure(view, clock.time_of_day());
        }
        let behind = views
            .iter()
            .flat_map(|view| &view.cursors)
            .filter(|cursor| cursor.lag > 0);
        let behind = behind
            .map(|cursor| (cursor.topic_partition(), cursor.offset))
            .collect();
        connections.wait(watermarks.read_timestamps(&connections.host, &behind));
        for view in &mut views {
            watermarks.measure(view, clock.time_of_day());
        }
        Ok(Self {
            name: stream.name.clone(),
            group: stream.group.clone(),
            partitions: partitions.len(),
            members: list_members(stream, &group),
            views,
            topic_errors,
        })
    }

    /// Gives each view the worst state that any host reports, and the sum of their counts.
    pub fn merge(&mut self, hosts: &[&StreamStatus]) {
        for view in &mut self.views {
            let reports: Vec<&ViewStatus> = hosts
                .iter()
                .flat_map(|host| &host.views)
                .filter(|report| report.name == view.name)
                .collect();
            let Some(worst) = reports
                .iter()
                .max_by_key(|report| (report.state != State::Paused, report.state as u8))
            else {
                continue;
            };
            view.state = worst.state;
            view.trouble.clone_from(&worst.trouble);
            view.version.clone_from(&worst.version);
            for report in reports {
                view.counts += report.counts;
                view.delay_seconds += report.delay_seconds;
                for (sum, count) in view.delays.iter_mut().zip(report.delays) {
                    *sum += count;
                }
                view.last_stored_at = view
                    .last_stored_at
                    .into_iter()
                    .chain(report.last_stored_at)
                    .reduce(f64::max);
            }
        }
    }
}
