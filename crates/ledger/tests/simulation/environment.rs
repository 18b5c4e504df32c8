//! All that lies outside the hosts: the clock, the dice, Kafka and the tables.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use weirhouse_ledger::Time;
use weirhouse_model::{Commit, Failure, FailureKind, ViewName};

use crate::kafka::Kafka;
use crate::table::Table;
use crate::violation::Violation;

/// A part of the protocol to take away, to show that the checks can fail.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sabotage {
    None,
    NoManifest,
    NoToken,
    NoOwnership,
    NoGenerations,
    NoEpochs,
}

/// A spell in which a view's table takes no insert.
pub(crate) struct Outage {
    pub(crate) until: Time,
    /// Whether inserts get no reply, rather than an error.
    pub(crate) is_silent: bool,
}

pub(crate) struct Environment {
    pub(crate) rng: fastrand::Rng,
    pub(crate) now: Time,
    pub(crate) kafka: Kafka,
    pub(crate) tables: BTreeMap<ViewName, Table>,
    pub(crate) outages: BTreeMap<ViewName, Outage>,
    pub(crate) has_storage_errors: bool,
    pub(crate) sabotage: Sabotage,
    is_stormy: bool,
    is_tracing: bool,
    event_counts: BTreeMap<&'static str, u64>,
}

impl Environment {
    pub(crate) fn new(rng: fastrand::Rng, kafka: Kafka, sabotage: Sabotage) -> Self {
        let views = kafka.views.iter();
        let tables = views.map(|view| (view.clone(), Table::new(view))).collect();
        Self {
            rng,
            now: Time::ZERO,
            kafka,
            tables,
            outages: BTreeMap::new(),
            has_storage_errors: false,
            sabotage,
            is_stormy: true,
            is_tracing: false,
            event_counts: BTreeMap::new(),
        }
    }

    pub(crate) fn one_in(&mut self, chances: u8) -> bool {
        self.rng.u8(..chances) == 0
    }

    /// Whether to inject a fault here. There are none once the storm is over.
    pub(crate) fn fault(&mut self, one_in: u32) -> bool {
        self.is_stormy && self.rng.u32(..one_in) == 0
    }

    pub(crate) fn end_storm(&mut self) {
        self.is_stormy = false;
        self.outages.clear();
    }

    /// A random time in the next so many milliseconds.
    pub(crate) fn time_within(&mut self, milliseconds: u64) -> Time {
        self.now + Duration::from_millis(self.rng.u64(..milliseconds))
    }

    pub(crate) fn random_view(&mut self) -> ViewName {
        self.rng.choice(self.tables.keys()).unwrap().clone()
    }

    pub(crate) fn table(&mut self, view: &str) -> &mut Table {
        self.tables.get_mut(view).unwrap()
    }

    pub(crate) fn commit(&mut self, commit: &Commit) -> Result<(), Violation> {
        self.kafka.commit(commit, &self.tables)
    }

    pub(crate) fn trace(&mut self) {
        self.is_tracing = true;
    }

    pub(crate) fn is_tracing(&self) -> bool {
        self.is_tracing
    }

    pub(crate) fn note(&mut self, event: &'static str, detail: fmt::Arguments<'_>) {
        *self.event_counts.entry(event).or_default() += 1;
        if self.is_tracing {
            println!("{:?} {event} {detail}", self.now);
        }
    }

    pub(crate) fn event_counts(&self) -> &BTreeMap<&'static str, u64> {
        &self.event_counts
    }
}

pub(crate) fn injected(kind: FailureKind) -> Failure {
    Failure {
        kind,
        reason: "injected".into(),
    }
}
