//! The faults that a chaos run causes, and how many of each it has caused.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

#[derive(Clone, Copy)]
pub(super) enum Fault {
    BodyCut,
    ReplyDropped,
    HostKilledAfterInsert,
    HostKilledAtRandom,
    HostFrozen,
    HostRestarted,
    BrokerRestarted,
    BrokerKilled,
    ClickHouseRestarted,
    ReplicaKilled,
    ZooKeeperStopped,
}

impl Fault {
    /// In the plural, to stand beside a count.
    fn description(self) -> &'static str {
        match self {
            Self::BodyCut => "bodies cut",
            Self::ReplyDropped => "replies dropped",
            Self::HostKilledAfterInsert => "kills just after an insert landed",
            Self::HostKilledAtRandom => "kills at random",
            Self::HostFrozen => "freezes past the session timeout",
            Self::HostRestarted => "hosts leaving and joining",
            Self::BrokerRestarted => "broker restarts",
            Self::BrokerKilled => "brokers killed",
            Self::ClickHouseRestarted => "ClickHouse restarts",
            Self::ReplicaKilled => "replicas killed",
            Self::ZooKeeperStopped => "ZooKeeper outages",
        }
    }
}

/// Counts faults from any thread.
#[derive(Default)]
pub(super) struct FaultTally {
    counts: Mutex<BTreeMap<&'static str, usize>>,
}

impl FaultTally {
    pub(super) fn record(&self, fault: Fault) {
        *self.counts().entry(fault.description()).or_default() += 1;
    }

    pub(super) fn by_description(&self) -> BTreeMap<&'static str, usize> {
        self.counts().clone()
    }

    fn counts(&self) -> MutexGuard<'_, BTreeMap<&'static str, usize>> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
