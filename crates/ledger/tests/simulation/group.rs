//! A host's place in the consumer group, and how a rebalance moves it.

use std::collections::BTreeSet;
use std::time::Duration;

use weirhouse_ledger::{Ledger, Time};
use weirhouse_model::TopicPartition;

use crate::environment::{Environment, Sabotage};

/// What the group wants of one member.
pub(crate) struct Assignment {
    /// The member's share of an even spread.
    pub(crate) share: BTreeSet<TopicPartition>,
    /// What any member has now. A partition is given out only once none has it.
    pub(crate) taken: BTreeSet<TopicPartition>,
    /// Whether a member that must give up one partition gives up all.
    pub(crate) is_eager: bool,
}

/// Partitions that a member has been asked to give up.
#[derive(Debug)]
struct Revocation {
    partitions: Vec<TopicPartition>,
    deadline: Time,
}

#[derive(Debug, Default)]
pub(crate) struct Membership {
    /// The group generation that its commits carry.
    pub(crate) generation: u64,
    /// The group has thrown it out, and it does not know yet.
    pub(crate) is_expelled: bool,
    owned: BTreeSet<TopicPartition>,
    revocation: Option<Revocation>,
}

impl Membership {
    pub(crate) fn owned(&self) -> &BTreeSet<TopicPartition> {
        &self.owned
    }

    /// Takes one step towards the assignment, and returns whether there was one to take.
    pub(crate) fn rebalance<B>(
        &mut self,
        assignment: &Assignment,
        ledger: &mut Ledger<B>,
        environment: &mut Environment,
    ) -> bool {
        if self.is_expelled {
            self.rejoin(ledger);
            true
        } else if self.revocation.is_some() {
            self.finish_revocation(ledger, environment)
        } else if !self.owned.is_subset(&assignment.share) {
            self.begin_revocation(assignment, ledger, environment);
            true
        } else {
            self.take_free_partitions(assignment, ledger)
        }
    }

    fn rejoin<B>(&mut self, ledger: &mut Ledger<B>) {
        let lost = Vec::from_iter(std::mem::take(&mut self.owned));
        ledger.handle_revoke(&lost);
        self.is_expelled = false;
        self.revocation = None;
    }

    fn begin_revocation<B>(
        &mut self,
        assignment: &Assignment,
        ledger: &mut Ledger<B>,
        environment: &mut Environment,
    ) {
        let mut partitions: Vec<TopicPartition> = self.owned.iter().copied().collect();
        if !assignment.is_eager {
            partitions.retain(|partition| !assignment.share.contains(partition));
        }
        if environment.sabotage != Sabotage::NoOwnership {
            ledger.handle_leaving(&partitions);
        }
        let grace = Duration::from_millis(environment.rng.u64(..3) * 150);
        self.revocation = Some(Revocation {
            partitions,
            deadline: environment.now + grace,
        });
    }

    /// It waits for the partitions' blocks, up to its deadline.
    fn finish_revocation<B>(&mut self, ledger: &mut Ledger<B>, environment: &Environment) -> bool {
        let finished = self.revocation.take_if(|revocation| {
            let mut partitions = revocation.partitions.iter();
            let is_settled = partitions.all(|partition| ledger.is_settled(*partition));
            is_settled || revocation.deadline <= environment.now
        });
        let Some(Revocation { partitions, .. }) = finished else {
            return false;
        };
        if environment.sabotage != Sabotage::NoOwnership {
            ledger.handle_revoke(&partitions);
        }
        self.owned.retain(|owned| !partitions.contains(owned));
        true
    }

    fn take_free_partitions<B>(&mut self, assignment: &Assignment, ledger: &mut Ledger<B>) -> bool {
        let free = assignment.share.difference(&assignment.taken);
        let free: Vec<TopicPartition> = free.copied().collect();
        if free.is_empty() {
            return false;
        }
        ledger.handle_assign(&free);
        self.owned.extend(free);
        true
    }
}
