//! The allocator, and when it gives freed memory back to the system.

use mimalloc::sys::{
    mi_option_arena_purge_min_size, mi_option_arena_purge_mult, mi_option_purge_delay,
};

/// It also replaces `malloc` for librdkafka, which allocates on one thread and frees on another for every message.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// With no delay at all, the system calls double the host's CPU.
const PURGE_DELAY_MILLISECONDS: std::ffi::c_long = 1;
/// By default it gives back only whole huge pages.
const SMALLEST_PURGE_KIB: std::ffi::c_long = 64;

/// mimalloc keeps freed pages for seconds. With hundreds of streams at work, that is a third of the process.
pub fn return_freed_memory_early() {
    mimalloc::option_set(mi_option_purge_delay, PURGE_DELAY_MILLISECONDS);
    mimalloc::option_set(mi_option_arena_purge_mult, 1);
    mimalloc::option_set(mi_option_arena_purge_min_size, SMALLEST_PURGE_KIB);
}
