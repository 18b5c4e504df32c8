//! Keeps librdkafka's many threads from costing much memory.
//!
//! Each client has a thread for each broker, and the allocator gives each thread pages of its own. On
//! transparent huge pages, which save a fifth of the host's CPU, those are resident whole: about 1.5 MiB
//! a thread. So a process gives up huge pages once it has many such threads.

use std::ffi::{c_char, c_void};
use std::sync::atomic::{AtomicUsize, Ordering};

use rdkafka::bindings as rd;
use rdkafka::types::RDKafkaRespErr as Code;

const MOST_THREADS_ON_HUGE_PAGES: usize = 40;

/// Of all clients in the process.
static THREADS: AtomicUsize = AtomicUsize::new(0);

pub(super) unsafe extern "C" fn on_thread_start(
    _client: *mut rd::rd_kafka_t,
    _kind: rd::rd_kafka_thread_type_t,
    _name: *const c_char,
    _opaque: *mut c_void,
) -> Code {
    if THREADS.fetch_add(1, Ordering::Relaxed) == MOST_THREADS_ON_HUGE_PAGES {
        disable_huge_pages();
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
