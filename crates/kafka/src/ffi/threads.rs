//! Keeps librdkafka's many threads from costing much memory.
//!
//! Each client has a thread for each broker, and the allocator gives each thread pages of its own. On
//! transparent huge pages, which save a fifth of the host's CPU, those are resident whole: about 1.5 MiB
//! a thread. So a process gives up huge pages once it has many such threads.

use std::ffi::{c_char, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use rdkafka::bindings as rd;
use rdkafka::types::RDKafkaRespErr as Code;

const MOST_THREADS_ON_HUGE_PAGES: usize = 40;
/// What one group member has when the cluster has a single broker.
const FEWEST_THREADS_OF_MEMBER: usize = 4;

/// librdkafka's running threads, over all clients in the process.
static THREADS: AtomicUsize = AtomicUsize::new(0);
static WHEN_THREADS_ARE_MANY: OnceLock<fn()> = OnceLock::new();

/// Registers a function to call when huge pages are given up, so that the program can save memory too.
///
/// It may be called more than once, from librdkafka's threads. Only the first registration counts.
pub fn when_threads_are_many(save_memory: fn()) {
    WHEN_THREADS_ARE_MANY.get_or_init(|| save_memory);
}

/// Gives up huge pages now, if this many group members are sure to lead to that.
///
/// Call it early: huge pages that are in use by then stay in use.
pub fn expect_members(count: usize) {
    if count * FEWEST_THREADS_OF_MEMBER > MOST_THREADS_ON_HUGE_PAGES {
        save_memory();
    }
}

fn save_memory() {
    disable_huge_pages();
    if let Some(callback) = WHEN_THREADS_ARE_MANY.get() {
        callback();
    }
}

pub(super) unsafe extern "C" fn on_thread_start(
    _client: *mut rd::rd_kafka_t,
    _kind: rd::rd_kafka_thread_type_t,
    _name: *const c_char,
    _opaque: *mut c_void,
) -> Code {
    let threads_before = THREADS.fetch_add(1, Ordering::Relaxed);
    if threads_before == MOST_THREADS_ON_HUGE_PAGES {
        save_memory();
    }
    Code::RD_KAFKA_RESP_ERR_NO_ERROR
}

pub(super) unsafe extern "C" fn on_thread_exit(
    _client: *mut rd::rd_kafka_t,
    _kind: rd::rd_kafka_thread_type_t,
    _name: *const c_char,
    _opaque: *mut c_void,
) -> Code {
    THREADS.fetch_sub(1, Ordering::Relaxed);
    Code::RD_KAFKA_RESP_ERR_NO_ERROR
}

fn disable_huge_pages() {
    // SAFETY: it sets a flag of the process, and takes no pointer.
    #[cfg(target_os = "linux")]
    unsafe {
        libc::prctl(libc::PR_SET_THP_DISABLE, 1u64, 0u64, 0u64, 0u64);
    }
}
