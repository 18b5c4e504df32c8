//! A stream's cursors and lag as Kafka has them, with the states and counts that running hosts add.

use std::fmt;

use serde::Serialize;
use weirhouse_kafka::{Cluster, GroupDescription, Settings};
use weirhouse_runtime::telemetry::{CursorStatus, State, ViewStatus, Watermarks};
use weirhouse_runtime::{StreamConfig, StreamError};

use crate::connections::Connections;
use crate::group::Group;
use crate::hosts::HostedStream;

/// A member of a stream's consumer group. It is usually a host, but can be any consumer.
#[derive(Clone, Debug, Serialize)]
pub struct MemberStatus {
    /// The address from which it connects, as the broker sees it.
    pub host: String,
    /// Its Kafka `client.id`.
    pub client_id: String,
    /// How many of the stream's partitions are assigned to it.
    pub partitions: usize,
    /// The admin address at which it was reached. `None` if it is none of the hosts that gave their status.
    pub reached_at: Option<String>,
}

impl fmt::Display for MemberStatus {
    /// Its client id is all that tells a host from another consumer, such as a Kafka engine table.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "member {:?} at {} holds {}",
            self.client_id, self.host, self.partitions
        )
    }
}

/// The members that keep every host out of a consumer group, as a Kafka engine table does.
#[derive(Clone, Debug, Serialize, thiserror::Error)]
#[error(
    "no host can join the group: it is held by {}, with the assignor {assignor}, which this config does not offer",
    .members.join(", ")
)]
pub struct JoinConflict {
    /// The assignor that the group uses.
    pub assignor: String,
    /// Each member's `client.id` and address, whichever topics it reads.
    pub members: Vec<String>,
}

impl JoinConflict {
    /// What to do about it.
    pub const CURE: &str = "stop those consumers, or move them too if they are Kafka engine tables; \
                            one that has just been dropped counts for up to 45 s more";

    /// Asks Kafka about the stream's group. `None` if a host would be let in, or Kafka does not say.
    pub fn read(connections: &Connections, stream: &StreamConfig) -> Option<Self> {
        let settings = &connections.config().kafka;
        let cluster = Cluster::connect(settings, Some(&stream.group)).ok()?;
        Self::find(&cluster.describe_group().ok()?, settings)
    }

    /// `None` if a host with these settings would be let in.
    pub fn find(group: &GroupDescription, settings: &Settings) -> Option<Self> {
        let assignor = group.assignor.clone()?;
        if group.members.is_empty() || settings.can_join_with(&assignor) {
            return None;
        }
        let members = group
            .members
            .iter()
            .map(|member| format!("{:?} at {}", member.client_id, member.host))
            .collect();
        Some(Self { assignor, members })
    }
}

/// A stream, over all hosts. Its JSON is public: a field may be added, and none may change.
#[derive(Clone, Debug, Default, Serialize)]
pub struct GroupStatus {
    /// The stream's name.
    pub name: String,
    /// Its consumer group.
    pub group: String,
    /// How many partitions its topics have, in all.
    pub partitions: usize,
    /// `None` if Kafka does not describe the group, as for lack of an ACL.
    pub members: Option<Vec<MemberStatus>>,
    /// Set while other consumers keep the hosts out of the group.
    pub join_conflict: Option<JoinConflict>,
    /// The views of the config, and then those that only have a cursor.
    pub views: Vec<ViewStatus>,
    /// Why some of the stream's topics cannot be read.
    pub topic_errors: Vec<String>,
}

impl GroupStatus {
    /// Reads cursors and lag from Kafka, and adds what `hosts` report. With no host, a view's counts are zero, and its
    /// state is paused, removed or unknown.
    pub fn read(
        connections: &Connections,
        stream: &StreamConfig,
        hosts: &[HostedStream<'_>],
    ) -> Result<Self, StreamError> {
        let group = Group::read_present_topics(connections, stream)?;
        let partitions = group.partitions();
        let topics = group.cluster().describe_topics(&group.topics())?;
        let topic_errors: Vec<String> = topics
            .values()
            .filter_map(|description| description.as_ref().err())
            .map(ToString::to_string)
            .collect();

        let mut watermarks = Watermarks::default();
        let now = connections.now();
        connections.block_on(watermarks.read_bounds(group.cluster(), &topics, &partitions, now));

        let mut views = list_views(stream, &group);
        for view in &mut views {
            view.lag_unknown = !topic_errors.is_empty();
            add_cursors(view, &group, &watermarks);
        }
        measure_lag(connections, &mut watermarks, &mut views);
        let paused_views = group.cursors().paused_views();
        for view in &mut views {
            add_host_reports(view, hosts);
            // A host that has no partition, or not those that are paused, knows nothing of it.
            if view.state == State::Running && paused_views.contains(view.name.as_str()) {
                view.state = State::Paused;
            }
        }

        let description = group.cluster().describe_group().ok();
        let description = description.as_ref();
        let kafka = &connections.config().kafka;
        Ok(Self {
            name: stream.name.clone(),
            group: stream.group.clone(),
            partitions: partitions.len(),
            members: description.map(|group| list_members(stream, group, hosts)),
            join_conflict: description.and_then(|group| JoinConflict::find(group, kafka)),
            views,
            topic_errors,
        })
    }

    /// The members of which no state and no count is known.
    pub fn unreached_members(&self) -> Vec<&MemberStatus> {
        let members = self.members.iter().flatten();
        members
            .filter(|member| member.reached_at.is_none())
            .collect()
    }
}

/// The views of the config, and then those that only have a cursor.
fn list_views(stream: &StreamConfig, group: &Group) -> Vec<ViewStatus> {
    let new_view = |name: &str, state| ViewStatus {
        name: name.into(),
        state,
        ..ViewStatus::default()
    };

    let paused_views = group.cursors().paused_views();
    let mut views = Vec::new();
    for view in &stream.views {
        let state = if view.paused || paused_views.contains(view.name.as_str()) {
            State::Paused
        } else {
            State::Unknown
        };
        views.push(ViewStatus {
            tables: view.table_names(),
            ..new_view(&view.name, state)
        });
    }
    for metadata in group.cursors().partitions().values() {
        for name in metadata.cursors.keys() {
            let is_listed = views.iter().any(|view| view.name == **name);
            if !is_listed {
                views.push(new_view(name, State::Removed));
            }
        }
    }
    views
}

fn add_cursors(view: &mut ViewStatus, group: &Group, watermarks: &Watermarks) {
    for (partition, committed) in group.committed() {
        let offset = match group.cursor(partition, &view.name) {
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

/// Measures twice. The lag in offsets shows which cursors are behind, and the timestamps of their next messages then
/// give the lag in seconds.
fn measure_lag(connections: &Connections, watermarks: &mut Watermarks, views: &mut [ViewStatus]) {
    for view in &mut *views {
        watermarks.measure(view, connections.now());
    }

    let next_messages = views
        .iter()
        .flat_map(|view| &view.cursors)
        .filter(|cursor| cursor.lag > 0)
        .map(|cursor| (cursor.topic_partition(), cursor.offset))
        .collect();
    connections.block_on(watermarks.read_timestamps(connections.host(), &next_messages));

    for view in views {
        watermarks.measure(view, connections.now());
    }
}

/// Gives a view the worst state that any host reports, and the sum of their counts.
fn add_host_reports(view: &mut ViewStatus, hosts: &[HostedStream<'_>]) {
    let reports: Vec<&ViewStatus> = hosts
        .iter()
        .flat_map(|hosted| &hosted.stream.views)
        .filter(|report| report.name == view.name)
        .collect();
    let Some(worst) = reports.iter().max_by_key(|report| rank(report.state)) else {
        return;
    };
    view.state = worst.state;
    view.trouble.clone_from(&worst.trouble);
    view.version.clone_from(&worst.version);

    for report in reports {
        view.counts += report.counts;
        view.add_counters(&report.counters);
        view.delay_seconds += report.delay_seconds;
        for (sum, count) in view.delays.iter_mut().zip(report.delays) {
            *sum += count;
        }
        if report.last_stored_at > view.last_stored_at {
            view.last_stored_at = report.last_stored_at;
        }
    }
}

/// The higher the worse. A view shows as paused only if every host has paused it.
fn rank(state: State) -> u8 {
    match state {
        State::Paused => 0,
        State::Running => 1,
        State::CatchingUp => 2,
        State::Waiting => 3,
        State::Held => 4,
        State::Removed => 5,
        State::Unknown => 6,
    }
}

fn list_members(
    stream: &StreamConfig,
    group: &GroupDescription,
    hosts: &[HostedStream<'_>],
) -> Vec<MemberStatus> {
    let mut members = Vec::new();
    for member in &group.members {
        let partitions = member
            .partitions
            .iter()
            .filter(|partition| stream.reads(partition.topic))
            .count();
        // Streams with different topics may share a group.
        let is_of_another_stream = partitions == 0 && !member.partitions.is_empty();
        if !is_of_another_stream {
            let mut hosts = hosts.iter();
            let reached = hosts.find(|hosted| hosted.stream.member_id == member.id);
            members.push(MemberStatus {
                host: member.host.clone(),
                client_id: member.client_id.clone(),
                partitions,
                reached_at: reached.map(|hosted| hosted.address.to_owned()),
            });
        }
    }
    members
}
