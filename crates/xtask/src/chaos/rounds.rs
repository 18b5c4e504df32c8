//! Which faults each round of a chaos run causes.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;

use super::faults::{Fault, FaultTally};
use super::hosts::{HOST_COUNT, Hosts, SESSION_TIMEOUT};
use super::inserts::InsertFaults;
use super::servers::Servers;
use crate::wait::wait_for;

/// A host is frozen once in this many rounds, and one is restarted.
const HOST_FAULT_CYCLE: usize = 10;
/// Each fault of the servers comes once in this many rounds.
const SERVER_FAULT_CYCLE: usize = 50;

/// More inserts than this must land before a kill at random, so that it strikes a group at work.
const INSERTS_BEFORE_KILL: usize = 3;
/// A kill at random then waits for up to this long, to fall at any point of a block's life.
const LONGEST_KILL_DELAY_MILLISECONDS: u64 = 400;

/// Causes the faults. Every kind comes within the first six rounds, so a short run meets them all.
pub(super) struct Rounds<'a> {
    rng: Rng,
    hosts: &'a mut Hosts,
    servers: &'a mut Servers,
    inserts: &'a InsertFaults,
    tally: &'a FaultTally,
}

impl<'a> Rounds<'a> {
    pub(super) fn new(
        seed: u64,
        hosts: &'a mut Hosts,
        servers: &'a mut Servers,
        inserts: &'a InsertFaults,
        tally: &'a FaultTally,
    ) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            hosts,
            servers,
            inserts,
            tally,
        }
    }

    /// Kills one host, and then causes whatever else is due in this round. Rounds count from 0.
    pub(super) fn play(&mut self, round: usize) -> Result<()> {
        self.hosts.ensure_all_running()?;

        if round.is_multiple_of(2) {
            self.kill_host_after_insert()?;
        } else {
            self.kill_host_at_random()?;
        }
        match round % HOST_FAULT_CYCLE {
            1 => self.freeze_host()?,
            2 => self.restart_host()?,
            _ => {}
        }
        self.disturb_servers(round)
    }

    fn kill_host_after_insert(&mut self) -> Result<()> {
        self.tally.record(Fault::HostKilledAfterInsert);
        self.inserts
            .strike_before_reply(|host| self.hosts.kill_and_replace(host))?;
        Ok(())
    }

    fn kill_host_at_random(&mut self) -> Result<()> {
        self.tally.record(Fault::HostKilledAtRandom);
        let landed_before = self.inserts.landed();
        wait_for("inserts to resume", || {
            Ok(self.inserts.landed() > landed_before + INSERTS_BEFORE_KILL)
        })?;

        let delay = self.rng.u64(..LONGEST_KILL_DELAY_MILLISECONDS);
        thread::sleep(Duration::from_millis(delay));
        let host = self.rng.usize(..HOST_COUNT);
        self.hosts.kill_and_replace(host)
    }

    /// The host wakes to the reply for a block whose partitions have gone to another member.
    fn freeze_host(&mut self) -> Result<()> {
        self.tally.record(Fault::HostFrozen);
        let host = self.inserts.strike_before_reply(|host| {
            self.hosts.freeze(host);
            Ok(())
        })?;

        thread::sleep(SESSION_TIMEOUT * 2);
        self.hosts.thaw(host);
        Ok(())
    }

    fn restart_host(&mut self) -> Result<()> {
        self.tally.record(Fault::HostRestarted);
        let host = self.rng.usize(..HOST_COUNT);
        self.hosts.restart(host)
    }

    /// Only a cluster's servers are killed, since a lone server that is killed can lose rows.
    fn disturb_servers(&mut self, round: usize) -> Result<()> {
        let is_cluster = self.servers.is_cluster();
        match round % SERVER_FAULT_CYCLE {
            0 if is_cluster => {
                self.servers.restart_next_broker(libc::SIGKILL)?;
                self.tally.record(Fault::BrokerKilled);
            }
            2 if is_cluster => {
                self.servers.restart_next_clickhouse(libc::SIGKILL)?;
                self.tally.record(Fault::ReplicaKilled);
            }
            3 => {
                self.servers.restart_next_broker(libc::SIGTERM)?;
                self.tally.record(Fault::BrokerRestarted);
            }
            4 => {
                self.servers.restart_next_clickhouse(libc::SIGTERM)?;
                self.tally.record(Fault::ClickHouseRestarted);
            }
            5 if is_cluster => {
                self.servers.interrupt_zookeeper()?;
                self.tally.record(Fault::ZooKeeperStopped);
            }
            _ => {}
        }
        Ok(())
    }
}
