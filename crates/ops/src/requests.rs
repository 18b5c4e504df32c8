//! Has a view's cursors edited by whoever may commit them: the running hosts, or else this command.
//!
//! The ledger's module `edit` gives the protocol.

use std::time::{Duration, Instant};

use weirhouse_kafka::Cluster;
use weirhouse_ledger::{EditKind, EditRequests};
use weirhouse_model::{Commit, TopicPartition, ViewName};
use weirhouse_runtime::group::edits_group;
use weirhouse_runtime::{StreamConfig, StreamError};

use crate::connections::Connections;
use crate::error::OperationError;
use crate::group::Group;

/// It outlasts the session of a host that was killed, which is 45 s by default, and the rebalance after it.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(90);
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Another operator's request may have taken the place of ours.
const RESEND_INTERVAL: Duration = Duration::from_secs(5);
/// How often a pause is asked for, while partitions appear or other edits come between.
const MAX_ROUNDS: usize = 5;

/// Sends the requests for one view, and waits until Kafka has the result.
pub(crate) struct Requester<'a> {
    connections: &'a Connections,
    stream: &'a StreamConfig,
    view: &'a ViewName,
}

impl<'a> Requester<'a> {
    pub(crate) fn new(
        connections: &'a Connections,
        stream: &'a StreamConfig,
        view: &'a ViewName,
    ) -> Self {
        Self {
            connections,
            stream,
            view,
        }
    }

    /// Pauses or resumes the view on every partition. Returns the group as it then is.
    pub(crate) fn switch(&self, kind: EditKind) -> Result<Group, StreamError> {
        let mut group = Group::read_for_view(self.connections, self.stream, self.view)?;
        for _ in 0..MAX_ROUNDS {
            group.ensure_all_cursors_are_read()?;
            let requests = group.cursors().requests_to(kind, self.view);
            if requests.is_empty() {
                return Ok(group);
            }
            group = self.send(&group, &requests)?;
        }
        Err(OperationError::EditDeclined.into())
    }

    /// Has the view's cursors in `group`, which are paused, replaced as the requests say.
    pub(crate) fn replace(
        &self,
        group: &Group,
        requests: &EditRequests,
    ) -> Result<(), StreamError> {
        let after = self.send(group, requests)?;
        for (partition, request) in requests {
            let metadata = after.cursors().partitions().get(partition);
            if !metadata.is_some_and(|metadata| request.is_met_by(metadata)) {
                return Err(OperationError::EditDeclined.into());
            }
        }
        Ok(())
    }

    /// Returns the group once each request has been carried out or declined.
    fn send(&self, group: &Group, requests: &EditRequests) -> Result<Group, StreamError> {
        let mut outbox = Outbox::open(self.connections, self.stream)?;
        let answered = self.wait_for_answers(group, requests, &mut outbox);
        outbox.withdraw(requests);
        answered
    }

    fn wait_for_answers(
        &self,
        group: &Group,
        requests: &EditRequests,
        outbox: &mut Outbox,
    ) -> Result<Group, StreamError> {
        let deadline = Instant::now() + ANSWER_TIMEOUT;
        loop {
            let group = group.read_again(self.connections)?;
            let unanswered = group.cursors().unanswered(requests);
            let Some(&partition) = unanswered.keys().next() else {
                return Ok(group);
            };
            if Instant::now() > deadline {
                return Err(self.no_answer(partition, unanswered.len()).into());
            }

            // Hosts can stop and start at any moment of an edit.
            if group.has_members()? {
                outbox.send_if_due(&unanswered)?;
                std::thread::sleep(POLL_INTERVAL);
            } else {
                let mut edited = group.cursors().clone();
                edited.carry_out(&unanswered);
                group.commit_edit(self.connections, self.stream, &edited)?;
            }
        }
    }

    fn no_answer(&self, partition: TopicPartition, count: usize) -> OperationError {
        OperationError::NoAnswer {
            partition,
            count,
            seconds: ANSWER_TIMEOUT.as_secs(),
            edits_group: edits_group(&self.stream.group),
        }
    }
}

/// The group in which hosts look for requests. Each partition has room for one, as its commit's metadata.
struct Outbox {
    cluster: Cluster,
    sent_at: Option<Instant>,
}

impl Outbox {
    fn open(connections: &Connections, stream: &StreamConfig) -> Result<Self, StreamError> {
        let group = edits_group(&stream.group);
        Ok(Self {
            cluster: Cluster::connect(&connections.config().kafka, Some(&group))?,
            sent_at: None,
        })
    }

    fn send_if_due(&mut self, requests: &EditRequests) -> Result<(), StreamError> {
        if self
            .sent_at
            .is_some_and(|sent_at| sent_at.elapsed() < RESEND_INTERVAL)
        {
            return Ok(());
        }
        self.sent_at = Some(Instant::now());

        let mut commits = Vec::new();
        for (&partition, request) in requests {
            commits.push(Self::commit_of(partition, request.encode(partition.topic)));
        }
        Ok(self.cluster.commit(&commits)?)
    }

    /// So that no host carries out, days later, what the operator has been told did not happen.
    fn withdraw(self, requests: &EditRequests) {
        if self.sent_at.is_none() {
            return;
        }
        let partitions = requests.keys();
        let commits = partitions.map(|&partition| Self::commit_of(partition, String::new()));
        if let Err(error) = self.cluster.commit(&Vec::from_iter(commits)) {
            tracing::warn!(%error, "cannot withdraw the request, so a host may yet carry it out");
        }
    }

    /// Its offset means nothing.
    fn commit_of(partition: TopicPartition, metadata: String) -> Commit {
        Commit {
            partition,
            offset: 0,
            metadata,
        }
    }
}
