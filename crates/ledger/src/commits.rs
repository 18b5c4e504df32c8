//! When the ledger next talks to the group, and which commit is under way.

use std::time::Duration;

use weirhouse_model::TopicPartition;

use crate::action::Action;
use crate::context::Context;
use crate::partitions::OwnedPartition;
use crate::time::Time;

/// The pause after Kafka fails a lookup or a commit.
const KAFKA_RETRY: Duration = Duration::from_millis(200);

/// How often every partition is committed, changed or not. Kafka lets an offset expire by its last commit.
const RECOMMIT_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Commits {
    /// The partitions of the last commit that was sent.
    in_flight: Vec<TopicPartition>,
    /// No request is sent before this.
    paused_until: Time,
    next_recommit: Time,
}

impl Commits {
    /// Has every partition committed now and then, so that an idle one's offset does not expire.
    pub(crate) fn keep_offsets_alive<B>(&mut self, now: Time, context: &mut Context<B>) {
        if now >= self.next_recommit {
            self.next_recommit = now + RECOMMIT_INTERVAL;
            for partition in context.partitions.owned_mut() {
                partition.commit_again_by(now);
            }
        }
        context.agenda.wake_by(self.next_recommit);
    }

    /// Asks for a lookup or a commit, if one is due.
    ///
    /// The lookup goes first, since it may show that a topic was recreated, and that what would be
    /// committed is of the old one.
    pub(crate) fn send_due_request<B>(&mut self, now: Time, context: &mut Context<B>) {
        if now < self.paused_until {
            context.agenda.wake_by(self.paused_until);
            return;
        }

        let next_lookup = context.agenda.next_lookup();
        if next_lookup.is_due(now) {
            let topics = context.partitions.topics_to_look_up(&context.settings);
            context.agenda.push(Action::LookUpGroup(topics));
            return;
        }

        let partitions = context.partitions.owned();
        let next_commit = partitions.filter_map(OwnedPartition::next_commit).min();
        if next_commit.is_some_and(|time| time <= now) {
            self.commit(context);
            return;
        }

        if let Some(time) = next_lookup.time() {
            context.agenda.wake_by(time);
        }
        if let Some(time) = next_commit {
            context.agenda.wake_by(time);
        }
    }

    /// Commits every partition that has changed, also those that could wait. So a clean commit
    /// shows that Kafka has all that this host has, which is what open blocks wait for.
    fn commit<B>(&mut self, context: &mut Context<B>) {
        let mut commits = Vec::new();
        for partition in context.partitions.owned() {
            if partition.next_commit().is_some()
                && let Some(commit) = partition.to_commit(&context.settings)
            {
                commits.push(commit);
            }
        }
        self.in_flight = commits.iter().map(|commit| commit.partition).collect();
        context.agenda.push(Action::Commit(commits));
    }

    /// The commit was clean. Returns its partitions.
    pub(crate) fn finish(&mut self) -> Vec<TopicPartition> {
        std::mem::take(&mut self.in_flight)
    }

    /// What the failed request was for is still due, so it is sent again after the pause.
    pub(crate) fn pause_after_failure(&mut self, now: Time) {
        self.paused_until = now + KAFKA_RETRY;
    }
}
