//! The group, the faults, and what must hold at the end.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use weirhouse_ledger::*;
use weirhouse_model::*;

use crate::host::{Host, Insert};
use crate::model::{Kafka, Row, Table};
use crate::{operator, upgrade};

/// A part of the protocol to take away, to show that the checks can fail.
#[derive(Clone, Copy, PartialEq)]
pub enum Sabotage {
    None,
    NoManifest,
    NoToken,
    NoOwnership,
    NoGenerations,
    NoEpochs,
}

pub struct World {
    pub rng: fastrand::Rng,
    pub now: Time,
    pub kafka: Kafka,
    pub tables: BTreeMap<ViewName, Table>,
    /// Views whose table is slow (true) or refusing, and until when.
    pub sick: BTreeMap<ViewName, (Time, bool)>,
    pub storage_errors: bool,
    pub sabotage: Sabotage,
    pub events: BTreeMap<&'static str, u64>,
    settings: Settings,
    hosts: Vec<Host>,
    /// Inserts of dead hosts that the server has yet to deal with.
    orphans: Vec<Insert>,
    eager: bool,
    /// Where a backfill's partitions end.
    ends: Option<BTreeMap<TopicPartition, i64>>,
    /// No cursor has been past this offset.
    longest_log: i64,
    stormy: bool,
    trace: bool,
}

impl World {
    pub fn new(seed: u64, sabotage: Sabotage, trace: bool) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        // Long names in a small limit make hosts write ids in their place.
        let is_cramped = rng.u8(..4) == 0;
        let limit = if is_cramped {
            MetadataLimit(1024)
        } else {
            MetadataLimit::default()
        };
        let padding = "_".repeat(if is_cramped { 230 } else { 0 });
        let view = |at| View {
            name: format!("v{at}{padding}").into(),
            fingerprint: 1,
            paused: false,
            start: Some(Start::Earliest),
        };
        let mut settings = Settings {
            views: (0..rng.usize(1..=3)).map(view).collect(),
            start: Start::Earliest,
            flush: Duration::from_millis(rng.u64(50..500)),
            block_messages: rng.usize(2..30),
            block_bytes: usize::MAX,
            block_partitions: rng.usize(1..=4),
            slow_insert: Duration::from_millis(rng.u64(100..2000)),
            bounded: false,
            metadata_limit: limit,
        };
        let mut kafka = Kafka {
            limit,
            has_two_topics: rng.u8(..3) > 0,
            ..Kafka::default()
        };
        (0..rng.usize(1..=5)).for_each(|_| kafka.add_partition());
        // A backfill has one view, and its group starts with the ends of its ranges.
        let mut ends = None;
        if rng.u8(..8) == 0 {
            (settings.bounded, settings.views) = (true, vec![view(0)]);
            for ((partition, log), stored) in kafka.logs.iter_mut().zip(kafka.stored.values_mut()) {
                for _ in 0..40 {
                    log.append(*partition, rng.u8(..5) > 0);
                }
                let end = rng.i64(0..=40);
                let cursors = [(view(0).name, Cursor::at(0)), (END.into(), Cursor::at(end))].into();
                *stored = Committed {
                    offset: Some(0),
                    metadata: Metadata {
                        cursors,
                        ..Default::default()
                    }
                    .encode(partition.topic, limit)
                    .into(),
                };
                ends.get_or_insert_with(BTreeMap::new)
                    .insert(*partition, end);
            }
        }
        kafka.views = settings
            .views
            .iter()
            .map(|view| view.name.clone())
            .collect();
        let tables = settings
            .views
            .iter()
            .map(|view| (view.name.clone(), Table::default()))
            .collect();
        let (sick, events, hosts, orphans, now) = Default::default();
        let (storage_errors, eager) = (rng.u8(..4) == 0, rng.bool());
        Self {
            rng,
            now,
            kafka,
            tables,
            sick,
            storage_errors,
            sabotage,
            events,
            settings,
            hosts,
            orphans,
            eager,
            ends,
            longest_log: 0,
            stormy: true,
            trace,
        }
    }

    pub fn fault(&mut self, one_in: u32) -> bool {
        self.stormy && self.rng.u32(..one_in) == 0
    }

    pub fn note(&mut self, event: &'static str, detail: std::fmt::Arguments<'_>) {
        *self.events.entry(event).or_default() += 1;
        if self.trace {
            println!("{:?} {event} {detail}", self.now);
        }
    }

    pub fn run(&mut self) -> Result<(), String> {
        for _ in 0..self.rng.usize(200..2500) {
            self.disturb()?;
            self.turn()?;
        }
        self.stormy = false;
        if self.ends.is_some() {
            self.note("backfill", format_args!(""));
        }
        self.sick.clear();
        if !self.kafka.cursors().holds().is_empty() {
            self.kill_hosts()?;
            operator::accept_offsets(self)?;
        }
        // A log that has grown back to just where a cursor is shows its cut with its next message.
        for (partition, log) in self.kafka.logs.iter_mut().filter(|(_, log)| log.was_cut) {
            log.epoch += 1;
            log.append(*partition, true);
            while log.end <= self.longest_log {
                log.append(*partition, true);
            }
        }
        self.hosts.extend(
            self.hosts
                .is_empty()
                .then(|| Host::new(self.settings.clone(), self.rng.u64(..))),
        );
        let mut reloaded = 0;
        for turn in 0..60_000 {
            // The operator puts the full config back, which also releases views held after storage errors.
            if let Some(host) = self
                .hosts
                .get_mut(reloaded)
                .filter(|host| host.actions.is_empty() && host.inserts.is_empty())
            {
                host.ledger.handle_settings(self.settings.clone());
                host.ledger.handle_retry_now();
                reloaded += 1;
            }
            self.turn()?;
            if turn % 50 == 0 && self.is_finished() {
                return self.check_all_stored();
            }
        }
        for host in self.hosts.iter().filter(|_| self.trace) {
            println!(
                "{:?} {:?} {:?}",
                host.ledger.partitions().collect::<Vec<_>>(),
                host.ledger.troubles(),
                host.lanes
            );
        }
        Err("no progress: with the faults over, the cursors never reach the end".into())
    }

    fn check_all_stored(&self) -> Result<(), String> {
        for (partition, log) in &self.kafka.logs {
            let end = self.end_of(*partition);
            for (view, table) in &self.tables {
                let is_excused =
                    |row: &Row| table.at_risk.contains(row) && !table.must_arrive.contains(row);
                let mut rows = log.rows.iter().filter(|row| row.offset < end);
                if let Some(row) = rows.find(|row| !table.rows.contains(row) && !is_excused(row)) {
                    return Err(format!("{view}: {row:?} is not stored"));
                }
            }
        }
        Ok(())
    }

    fn end_of(&self, partition: TopicPartition) -> i64 {
        match &self.ends {
            Some(ends) => ends.get(&partition).copied().unwrap_or(0),
            None => self.kafka.logs[&partition].end,
        }
    }

    /// Their inserts reach the server first.
    fn kill_hosts(&mut self) -> Result<(), String> {
        for host in std::mem::take(&mut self.hosts) {
            self.orphans.extend(host.inserts);
        }
        self.sick.clear();
        for mut orphan in std::mem::take(&mut self.orphans) {
            orphan.serve(self)?;
        }
        self.new_generation();
        Ok(())
    }

    /// Every cursor is at the end, and the hosts keep nothing.
    fn is_finished(&self) -> bool {
        self.hosts.iter().all(|host| {
            host.rows.is_empty()
                && host
                    .ledger
                    .partitions()
                    .all(|(_, metadata)| metadata.is_some_and(|metadata| metadata.done.is_empty()))
        }) && self.kafka.stored.iter().all(|(partition, stored)| {
            let cursors = self.kafka.decode(*partition, &stored.metadata).cursors;
            let end = self.end_of(*partition);
            stored.offset == Some(end)
                && self
                    .tables
                    .keys()
                    .all(|view| cursors.get(view).is_some_and(|cursor| cursor.offset == end))
        })
    }

    /// A config that pauses, removes or replaces some views.
    fn other_settings(&mut self) -> Settings {
        let mut settings = self.settings.clone();
        for view in &mut settings.views {
            (view.paused, view.fingerprint) = (self.rng.u8(..6) == 0, self.rng.u64(1..3));
        }
        if settings.views.len() > 1 && self.rng.u8(..4) == 0 {
            settings
                .views
                .remove(self.rng.usize(..settings.views.len()));
        }
        settings
    }

    fn disturb(&mut self) -> Result<(), String> {
        let host = self.rng.choice(0..self.hosts.len());
        match (self.rng.u32(..1000), host) {
            (..120, _) => {
                let (partition, log) = self.rng.choice(self.kafka.logs.iter_mut()).unwrap();
                log.append(*partition, self.rng.u8(..5) > 0);
                self.longest_log = self.longest_log.max(log.end);
            }
            (120..130, _) | (_, None) if self.hosts.len() < 3 => {
                let settings = if self.rng.bool() {
                    self.settings.clone()
                } else {
                    self.other_settings()
                };
                self.hosts.push(Host::new(settings, self.rng.u64(..)));
            }
            (130..136, Some(at)) => {
                self.note("crash", format_args!("{at}"));
                let mut host = self.hosts.remove(at);
                host.land_late_commit(self)?;
                self.orphans.extend(host.inserts);
                self.new_generation();
            }
            (136..139, Some(at)) => {
                self.note("zombie", format_args!("{at}"));
                self.hosts[at].frozen_until =
                    self.now + Duration::from_millis(self.rng.u64(..4000));
                self.hosts[at].expelled = true;
                self.new_generation();
            }
            (139..142, _) => {
                let view = self.rng.choice(self.tables.keys()).unwrap().clone();
                self.sick.insert(
                    view,
                    (
                        self.now + Duration::from_millis(self.rng.u64(..5000)),
                        self.rng.bool(),
                    ),
                );
            }
            (142..146, Some(at)) if self.hosts[at].actions.is_empty() => {
                self.note("reload", format_args!("{at}"));
                let settings = self.other_settings();
                self.hosts[at].ledger.handle_settings(settings);
                self.hosts[at].ledger.handle_retry_now();
            }
            (148..156, Some(at)) if self.hosts[at].actions.is_empty() => {
                let view = self.rng.choice(self.tables.keys()).unwrap().clone();
                let ledger = &mut self.hosts[at].ledger;
                match self.rng.u8(..3) {
                    0 => ledger.handle_slow_view(&view, self.rng.bool()),
                    1 => ledger.handle_memory_shortage(&[view]),
                    _ => ledger.handle_view_changed(&view),
                }
            }
            (146, _) if self.kafka.logs.len() < 6 => self.kafka.add_partition(),
            (147, _) if self.ends.is_none() => {
                self.kill_hosts()?;
                operator::edit(self)?;
            }
            (156, _) if self.ends.is_none() => {
                self.kill_hosts()?;
                if self.rng.bool() {
                    operator::expire(self);
                } else {
                    upgrade::from_version_1(self);
                }
            }
            (157..161, _) if self.ends.is_none() => {
                let (partition, log) = self.rng.choice(self.kafka.logs.iter_mut()).unwrap();
                let partition = *partition;
                // Half of the elections are clean.
                if log.cut(self.rng.i64(-12..12).max(0)) {
                    self.note("truncation", format_args!("{partition}"));
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// librdkafka stamps a commit with the member's newest generation, whatever it owns by then.
    fn new_generation(&mut self) {
        self.kafka.generation += 1;
        self.hosts
            .iter_mut()
            .filter(|host| !host.expelled)
            .for_each(|host| host.generation = self.kafka.generation);
    }

    fn turn(&mut self) -> Result<(), String> {
        if let Some(mut orphan) = self.orphans.pop_if(|_| self.rng.u8(..30) == 0) {
            orphan.serve(self)?;
        }
        let mut acted = false;
        if let Some(at) = self
            .rng
            .choice(0..self.hosts.len())
            .filter(|at| self.hosts[*at].frozen_until <= self.now)
        {
            if self.hosts[at].actions.is_empty() && self.rng.u8(..4) == 0 {
                self.rebalance(at);
            }
            let mut host = self.hosts.remove(at);
            acted = host.act(self)?;
            self.hosts.insert(at, host);
        }
        self.now += Duration::from_millis(self.rng.u64(..if acted { 4 } else { 30 }));
        Ok(())
    }

    /// Moves one host a step towards an even spread. A partition is given out only once no member holds it.
    fn rebalance(&mut self, at: usize) {
        let members: Vec<usize> = (0..self.hosts.len())
            .filter(|at| !self.hosts[*at].expelled)
            .collect();
        let held: BTreeSet<TopicPartition> = members
            .iter()
            .flat_map(|at| self.hosts[*at].owned.iter().copied())
            .collect();
        let due = |partition: &TopicPartition| {
            let topics = if self.kafka.has_two_topics { 2 } else { 1 };
            let number =
                partition.index as usize * topics + usize::from(partition.topic.as_str() == "b");
            !members.is_empty() && members[number % members.len()] == at
        };
        let host = &mut self.hosts[at];
        let owned: Vec<TopicPartition> = host.owned.iter().copied().collect();
        if host.expelled {
            host.ledger.handle_revoke(&owned);
            (host.owned, host.expelled, host.leaving) = Default::default();
        } else if let Some((leaving, deadline)) = &host.leaving {
            if *deadline > self.now
                && !leaving
                    .iter()
                    .all(|partition| host.ledger.is_settled(*partition))
            {
                return;
            }
            if self.sabotage != Sabotage::NoOwnership {
                host.ledger.handle_revoke(leaving);
            }
            host.owned.retain(|partition| !leaving.contains(partition));
            host.leaving = None;
        } else if !owned.iter().all(due) {
            let leaving: Vec<_> = owned
                .into_iter()
                .filter(|partition| self.eager || !due(partition))
                .collect();
            if self.sabotage != Sabotage::NoOwnership {
                host.ledger.handle_leaving(&leaving);
            }
            host.leaving = Some((
                leaving,
                self.now + Duration::from_millis(self.rng.u64(..3) * 150),
            ));
        } else {
            let new: Vec<_> = self
                .kafka
                .stored
                .keys()
                .copied()
                .filter(|partition| due(partition) && !held.contains(partition))
                .collect();
            if new.is_empty() {
                return;
            }
            host.ledger.handle_assign(&new);
            host.owned.extend(new);
        }
        let state = format!("{at} {:?} {:?}", host.owned, host.leaving);
        self.note("rebalance", format_args!("{state}"));
        self.new_generation();
    }
}
