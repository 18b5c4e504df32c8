//! One run: a storm of faults, a calm, and what must hold at the end.

use std::collections::{BTreeMap, BTreeSet};

use weirhouse_ledger::Settings;
use weirhouse_model::{Committed, TopicPartition};

use crate::environment::{Environment, Outage, Sabotage};
use crate::group::Assignment;
use crate::host::Host;
use crate::insert::Insert;
use crate::live_edit::LiveEdit;
use crate::storm::Disturbance;
use crate::violation::Violation;
use crate::{operator, setup, upgrade};

const MOST_HOSTS: usize = 3;
const MOST_PARTITIONS: usize = 6;
/// The turns that hosts get, after the storm, to store everything.
const CALM_TURNS: usize = 60_000;

pub(crate) struct World {
    pub(crate) environment: Environment,
    /// The full config. During the storm, hosts may run others.
    settings: Settings,
    hosts: Vec<Host>,
    /// Inserts of dead hosts that the server has yet to deal with.
    orphans: Vec<Insert>,
    /// The operator's command that is running beside the hosts, if one is.
    live_edit: Option<LiveEdit>,
    is_eager: bool,
    /// Where the partitions' ranges end, if the stream is a backfill.
    backfill_ends: Option<BTreeMap<TopicPartition, i64>>,
    /// No cursor has been past this offset.
    longest_log: i64,
}

impl World {
    pub(crate) fn new(seed: u64, sabotage: Sabotage) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut settings = setup::random_settings(&mut rng);
        let mut kafka = setup::random_kafka(&mut rng, settings.metadata_limit);
        let mut backfill_ends = None;
        if rng.u8(..8) == 0 {
            backfill_ends = Some(setup::make_backfill(&mut rng, &mut settings, &mut kafka));
        }
        settings.topics = kafka.topics().to_vec();
        kafka.views = settings
            .views
            .iter()
            .map(|view| view.name.clone())
            .collect();

        let mut environment = Environment::new(rng, kafka, sabotage);
        environment.has_storage_errors = environment.one_in(4);
        let is_eager = environment.rng.bool();
        Self {
            environment,
            settings,
            hosts: Vec::new(),
            orphans: Vec::new(),
            live_edit: None,
            is_eager,
            backfill_ends,
            longest_log: 0,
        }
    }

    pub(crate) fn run(&mut self) -> Result<(), Violation> {
        for _ in 0..self.environment.rng.usize(200..2500) {
            self.disturb()?;
            self.take_turn()?;
        }
        self.end_storm()?;
        self.run_to_the_end()?;
        self.check_all_stored()
    }

    /// Lets a dead host's insert arrive and an operator go on now and then, lets one host do one thing, and moves the clock.
    fn take_turn(&mut self) -> Result<(), Violation> {
        if let Some(mut orphan) = self.orphans.pop_if(|_| self.environment.one_in(30)) {
            orphan.serve(&mut self.environment)?;
        }

        if self.environment.one_in(8) {
            self.advance_live_edit()?;
        }

        let mut has_acted = false;
        if let Some(index) = self.environment.rng.choice(0..self.hosts.len())
            && self.hosts[index].frozen_until <= self.environment.now
        {
            if self.hosts[index].is_between_steps() && self.environment.one_in(4) {
                self.rebalance(index);
            }
            has_acted = self.hosts[index].act(&mut self.environment)?;
        }

        let milliseconds = if has_acted { 4 } else { 30 };
        self.environment.now = self.environment.time_within(milliseconds);
        Ok(())
    }

    // The group

    fn rebalance(&mut self, index: usize) {
        let assignment = self.assignment_of(index);
        let Host {
            membership, ledger, ..
        } = &mut self.hosts[index];
        let has_moved = membership.rebalance(&assignment, ledger, &mut self.environment);
        if has_moved {
            self.environment
                .note("rebalance", format_args!("{index} {membership:?}"));
            self.new_generation();
        }
    }

    /// Partitions are dealt to the members in turn.
    fn assignment_of(&self, index: usize) -> Assignment {
        let mut members = Vec::new();
        let mut taken = BTreeSet::new();
        for (member, host) in self.hosts.iter().enumerate() {
            if !host.membership.is_expelled {
                members.push(member);
                taken.extend(host.membership.owned());
            }
        }

        let kafka = &self.environment.kafka;
        let mut share = BTreeSet::new();
        for &partition in kafka.logs.keys() {
            if !members.is_empty() && members[kafka.number_of(partition) % members.len()] == index {
                share.insert(partition);
            }
        }
        Assignment {
            share,
            taken,
            is_eager: self.is_eager,
        }
    }

    /// librdkafka stamps a commit with the member's newest generation, whatever it owns by then.
    fn new_generation(&mut self) {
        self.environment.kafka.generation += 1;
        for host in &mut self.hosts {
            if !host.membership.is_expelled {
                host.membership.generation = self.environment.kafka.generation;
            }
        }
    }

    // The storm

    fn disturb(&mut self) -> Result<(), Violation> {
        let victim = self.environment.rng.choice(0..self.hosts.len());
        let disturbance = Disturbance::random(&mut self.environment.rng);
        if disturbance == Disturbance::Produce {
            self.produce();
            return Ok(());
        }
        let Some(victim) = victim else {
            self.start_random_host();
            return Ok(());
        };

        let is_between_steps = self.hosts[victim].is_between_steps();
        let is_live = self.backfill_ends.is_none();
        let kafka = &mut self.environment.kafka;
        match disturbance {
            Disturbance::StartHost if self.hosts.len() < MOST_HOSTS => self.start_random_host(),
            Disturbance::Crash => self.crash(victim)?,
            Disturbance::Freeze => self.freeze(victim),
            Disturbance::TableOutage => self.start_outage(),
            Disturbance::Reload if is_between_steps => self.reload(victim),
            Disturbance::DriverEvent if is_between_steps => self.send_driver_event(victim),
            Disturbance::AddPartition if kafka.logs.len() < MOST_PARTITIONS => {
                kafka.add_partition()
            }
            Disturbance::Election if is_live => self.elect_leader(),
            Disturbance::OperatorEdit if is_live => {
                self.kill_hosts()?;
                operator::edit(&mut self.environment)?;
            }
            Disturbance::LiveEdit if is_live => self.start_or_kill_live_edit(),
            Disturbance::ExpiryOrUpgrade if is_live => {
                self.kill_hosts()?;
                if self.environment.rng.bool() {
                    operator::let_offset_expire(&mut self.environment);
                } else {
                    upgrade::from_version_1(&mut self.environment);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn produce(&mut self) {
        let Environment { rng, kafka, .. } = &mut self.environment;
        let log = rng.choice(kafka.logs.values_mut()).unwrap();
        log.append_at_random(rng);
        self.longest_log = self.longest_log.max(log.end());
    }

    fn start_random_host(&mut self) {
        let rng = &mut self.environment.rng;
        let settings = if rng.bool() {
            self.settings.clone()
        } else {
            setup::changed_settings(rng, &self.settings)
        };
        self.start_host(settings);
    }

    fn start_host(&mut self, settings: Settings) {
        let seed = self.environment.rng.u64(..);
        self.hosts.push(Host::new(settings, seed));
    }

    fn crash(&mut self, index: usize) -> Result<(), Violation> {
        self.environment.note("crash", format_args!("{index}"));
        let mut host = self.hosts.remove(index);
        host.land_late_commit(&mut self.environment)?;
        self.orphans.extend(host.die());
        self.new_generation();
        Ok(())
    }

    fn freeze(&mut self, index: usize) {
        self.environment.note("zombie", format_args!("{index}"));
        let host = &mut self.hosts[index];
        host.frozen_until = self.environment.time_within(4000);
        host.membership.is_expelled = true;
        self.new_generation();
    }

    fn start_outage(&mut self) {
        let view = self.environment.random_view();
        let outage = Outage {
            until: self.environment.time_within(5000),
            is_silent: self.environment.rng.bool(),
        };
        self.environment.outages.insert(view, outage);
    }

    fn reload(&mut self, index: usize) {
        self.environment.note("reload", format_args!("{index}"));
        let settings = setup::changed_settings(&mut self.environment.rng, &self.settings);
        let ledger = &mut self.hosts[index].ledger;
        ledger.handle_settings(settings);
        ledger.handle_retry_now();
    }

    fn send_driver_event(&mut self, index: usize) {
        let view = self.environment.random_view();
        let rng = &mut self.environment.rng;
        let ledger = &mut self.hosts[index].ledger;
        match rng.u8(..3) {
            0 => ledger.handle_slow_view(&view, rng.bool()),
            1 => ledger.handle_memory_shortage(&[view]),
            _ => ledger.handle_view_changed(&view),
        }
    }

    /// Half of the elections are clean, and the others lose the log's tail.
    fn elect_leader(&mut self) {
        let Environment { rng, kafka, .. } = &mut self.environment;
        let (&partition, log) = rng.choice(kafka.logs.iter_mut()).unwrap();
        let lost_offsets = rng.i64(-12..12).max(0);
        log.elect_leader();
        let is_cut = log.cut(lost_offsets);
        if is_cut {
            self.environment
                .note("truncation", format_args!("{partition}"));
        }
    }

    fn start_or_kill_live_edit(&mut self) {
        if self.live_edit.is_none() {
            self.live_edit = Some(LiveEdit::of_view(self.environment.random_view()));
        } else if self.live_edit.as_ref().is_some_and(LiveEdit::may_be_killed) {
            self.live_edit = None;
            self.environment.note("killed operator", format_args!(""));
        }
    }

    fn advance_live_edit(&mut self) -> Result<(), Violation> {
        if let Some(edit) = &mut self.live_edit {
            let has_hosts = !self.hosts.is_empty();
            edit.step(&mut self.environment, has_hosts)?;
        }
        if self.live_edit.as_ref().is_some_and(LiveEdit::is_done) {
            self.live_edit = None;
        }
        Ok(())
    }

    /// Their inserts reach the server, and an operator's command ends, before anything else happens.
    fn kill_hosts(&mut self) -> Result<(), Violation> {
        for host in std::mem::take(&mut self.hosts) {
            self.orphans.extend(host.die());
        }
        self.environment.outages.clear();
        for mut orphan in std::mem::take(&mut self.orphans) {
            orphan.serve(&mut self.environment)?;
        }
        self.new_generation();
        while self.live_edit.is_some() {
            self.advance_live_edit()?;
        }
        self.environment.kafka.edit_requests.clear();
        Ok(())
    }

    // The calm

    fn end_storm(&mut self) -> Result<(), Violation> {
        self.environment.end_storm();
        if self.backfill_ends.is_some() {
            self.environment.note("backfill", format_args!(""));
        }
        if !self.environment.kafka.cursors().holds().is_empty() {
            self.kill_hosts()?;
            operator::accept_offsets(&mut self.environment)?;
        }

        // A log that has grown back to just where a cursor is shows its cut only with its next message.
        for log in self.environment.kafka.logs.values_mut() {
            if log.was_cut() {
                log.elect_leader();
                log.append_message();
                while log.end() <= self.longest_log {
                    log.append_message();
                }
            }
        }

        if self.hosts.is_empty() {
            self.start_host(self.settings.clone());
        }
        Ok(())
    }

    fn run_to_the_end(&mut self) -> Result<(), Violation> {
        let mut reloaded_hosts = 0;
        for turn in 0..CALM_TURNS {
            // The operator puts the full config back, which also frees views held after storage errors.
            if let Some(host) = self.hosts.get_mut(reloaded_hosts)
                && host.is_between_steps()
                && !host.has_inserts()
            {
                host.ledger.handle_settings(self.settings.clone());
                host.ledger.handle_retry_now();
                reloaded_hosts += 1;
            }
            self.take_turn()?;
            if turn % 50 == 0 {
                self.resume_a_paused_view();
                if self.live_edit.is_none() && self.is_finished() {
                    return Ok(());
                }
            }
        }

        if self.environment.is_tracing() {
            for host in &self.hosts {
                host.print_state();
            }
        }
        Err(Violation::NoProgress)
    }

    /// An operator who was killed may have left one.
    fn resume_a_paused_view(&mut self) {
        if self.live_edit.is_none() {
            let paused_views = self.environment.kafka.cursors().paused_views();
            self.live_edit = paused_views.into_iter().next().map(LiveEdit::resuming);
        }
    }

    fn end_of(&self, partition: TopicPartition) -> i64 {
        match &self.backfill_ends {
            Some(ends) => ends.get(&partition).copied().unwrap_or(0),
            None => self.environment.kafka.logs[&partition].end(),
        }
    }

    fn is_finished(&self) -> bool {
        let mut partitions = self.environment.kafka.committed.iter();
        self.hosts.iter().all(Host::keeps_nothing)
            && partitions.all(|(partition, committed)| self.is_at_end(*partition, committed))
    }

    fn is_at_end(&self, partition: TopicPartition, committed: &Committed) -> bool {
        let kafka = &self.environment.kafka;
        let end = self.end_of(partition);
        let cursors = kafka.decode(partition, &committed.metadata).cursors;
        let is_view_at_end = |view| cursors.get(view).is_some_and(|cursor| cursor.offset == end);
        committed.offset == Some(end) && kafka.views.iter().all(is_view_at_end)
    }

    fn check_all_stored(&self) -> Result<(), Violation> {
        for (&partition, log) in &self.environment.kafka.logs {
            let end = self.end_of(partition);
            for (view, table) in &self.environment.tables {
                if let Some(row) = log.rows(0, end).find(|row| table.is_missing(row)) {
                    return Err(Violation::Lost {
                        view: view.clone(),
                        cursor: end,
                        row,
                    });
                }
            }
        }
        Ok(())
    }
}
