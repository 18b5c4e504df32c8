//! What the proxies between the hosts and ClickHouse do to inserts.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;

use super::faults::{Fault, FaultTally};
use crate::http::Server;
use crate::proxy::{Insert, proxy};
use crate::wait::wait_for;

/// One insert in this many is cut short, and another loses its reply.
const FAULT_ODDS: u8 = 25;

/// Catches a host at the worst moment: its insert has landed, and it has not yet heard so.
#[derive(Clone, Copy, PartialEq)]
enum Trap {
    Idle,
    /// The next insert to land will have its reply held back.
    Armed,
    /// The reply to this host is being held back, until the trap is idle again.
    Holding {
        host: usize,
    },
}

/// The state that all the proxies share with the main thread.
pub(super) struct InsertFaults {
    tally: Arc<FaultTally>,
    trap: Mutex<Trap>,
    landed_inserts: AtomicUsize,
    has_random_faults: AtomicBool,
}

impl InsertFaults {
    pub(super) fn new(tally: Arc<FaultTally>) -> Self {
        Self {
            tally,
            trap: Mutex::new(Trap::Idle),
            landed_inserts: AtomicUsize::new(0),
            has_random_faults: AtomicBool::new(true),
        }
    }

    /// Starts a proxy between one host and the server at `url`.
    pub(super) fn start_proxy(self: &Arc<Self>, url: &str, host: usize) -> io::Result<Server> {
        let faults = self.clone();
        proxy(url, move |insert| faults.handle(&insert, host))
    }

    /// How many inserts ClickHouse has accepted, whether or not their hosts heard so.
    pub(super) fn landed(&self) -> usize {
        self.landed_inserts.load(Ordering::SeqCst)
    }

    pub(super) fn stop_random_faults(&self) {
        self.has_random_faults.store(false, Ordering::SeqCst);
    }

    /// Waits for the next insert to land, and calls `strike` with its host before that gets the
    /// reply. Returns the host.
    pub(super) fn strike_before_reply(
        &self,
        strike: impl FnOnce(usize) -> Result<()>,
    ) -> Result<usize> {
        *self.trap() = Trap::Armed;
        let mut caught_host = 0;
        wait_for("an insert", || match *self.trap() {
            Trap::Holding { host } => {
                caught_host = host;
                Ok(true)
            }
            Trap::Idle | Trap::Armed => Ok(false),
        })?;

        strike(caught_host)?;
        *self.trap() = Trap::Idle;
        Ok(caught_host)
    }

    /// Returns the response for the host, or no bytes to hang up.
    fn handle(&self, insert: &Insert<'_>, host: usize) -> Vec<u8> {
        let fault = self.draw_fault();
        if let Some(Fault::BodyCut) = fault {
            self.tally.record(Fault::BodyCut);
            return insert.cut();
        }

        let reply = insert.pass();
        if reply.starts_with(b"HTTP/1.1 200") {
            self.landed_inserts.fetch_add(1, Ordering::SeqCst);
        }

        if self.spring_trap(host) {
            // If the wait runs out, the main thread has failed, and reports why.
            let _ = wait_for("the host to be struck", || {
                Ok(*self.trap() != Trap::Holding { host })
            });
        } else if let Some(Fault::ReplyDropped) = fault {
            self.tally.record(Fault::ReplyDropped);
            return Vec::new();
        }
        reply
    }

    fn draw_fault(&self) -> Option<Fault> {
        if !self.has_random_faults.load(Ordering::SeqCst) {
            return None;
        }
        match fastrand::u8(..FAULT_ODDS) {
            0 => Some(Fault::BodyCut),
            1 => Some(Fault::ReplyDropped),
            _ => None,
        }
    }

    /// Returns whether the trap was armed, and so now holds this host.
    fn spring_trap(&self, host: usize) -> bool {
        let mut trap = self.trap();
        if *trap != Trap::Armed {
            return false;
        }
        *trap = Trap::Holding { host };
        true
    }

    fn trap(&self) -> MutexGuard<'_, Trap> {
        self.trap.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
