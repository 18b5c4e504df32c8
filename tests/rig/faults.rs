//! Proxies that several tests put between a host and ClickHouse. For others, see [`Rig::proxy`].

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use xtask::http::Server;

use super::fixture::Rig;
use super::flag::Flag;

/// The response by which a proxy hangs up. The host cannot tell whether its rows were stored.
pub(crate) const NO_REPLY: Vec<u8> = Vec::new();

/// What becomes of the rows of an insert that gets no reply.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rows {
    Stored,
    Lost,
}

/// Adds a proxy that replies to no insert. The flag is set once it has dealt with one.
pub(crate) fn drop_replies(rig: &mut Rig, rows: Rows) -> Flag {
    let has_seen_insert = Flag::default();
    rig.proxy({
        let has_seen_insert = has_seen_insert.clone();
        move |insert| {
            if rows == Rows::Stored {
                insert.pass();
            }
            has_seen_insert.set();
            NO_REPLY
        }
    });
    has_seen_insert
}

/// Starts a host and kills it during its first insert. That block stays open in the commit
/// metadata, for the next host to replay.
pub(crate) fn leave_block_open(rig: &mut Rig, rows: Rows) {
    let has_seen_insert = drop_replies(rig, rows);
    let host = rig.start();
    has_seen_insert.wait_until_set();
    drop(host);
    rig.bypass_proxy();
}

/// A proxy that passes every insert on, and counts them.
pub(crate) struct InsertCounter(Arc<AtomicUsize>);

impl InsertCounter {
    pub(crate) fn install(rig: &mut Rig) -> Self {
        let count = Arc::new(AtomicUsize::new(0));
        rig.proxy({
            let count = count.clone();
            move |insert| {
                count.fetch_add(1, Ordering::SeqCst);
                insert.pass()
            }
        });
        Self(count)
    }

    pub(crate) fn count(&self) -> usize {
        self.0.load(Ordering::SeqCst)
    }
}

/// A proxy that hangs up on every request, not only on inserts, while an outage lasts.
pub(crate) struct Outage {
    is_down: Flag,
    _proxy: Server,
}

impl Outage {
    /// ClickHouse can be reached until [`Self::begin`].
    pub(crate) fn install(rig: &mut Rig) -> Self {
        let is_down = Flag::default();
        let upstream = rig.sql.url.clone();
        let answer = {
            let is_down = is_down.clone();
            move |request| {
                if is_down.is_set() {
                    NO_REPLY
                } else {
                    xtask::proxy::pass(&request, &upstream)
                }
            }
        };
        let proxy = Server::start(answer).unwrap();
        rig.url = proxy.url();
        Self {
            is_down,
            _proxy: proxy,
        }
    }

    pub(crate) fn begin(&self) {
        self.is_down.set();
    }

    pub(crate) fn end(&self) {
        self.is_down.clear();
    }
}
