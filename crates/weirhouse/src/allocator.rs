//! The allocator, and when it gives freed memory back to the system.

use mimalloc::sys::{
    mi_option_arena_purge_min_size, mi_option_arena_purge_mult, mi_option_purge_delay,
};

/// It also replaces `malloc` for librdkafka, which allocates on one thread and frees on another for every message.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// How long freed pages are kept. With no delay at all, the system calls double the host's CPU time.
const PURGE_DELAY_MILLISECONDS: std::ffi::c_long = 1;
/// The smallest free range that is given back. By default mimalloc gives back only whole huge pages.
const SMALLEST_PURGE_KIB: std::ffi::c_long = 64;

/// By default mimalloc keeps freed pages for seconds. With hundreds of streams at work, they are a third of the
/// process's memory.
pub(crate) fn return_freed_memory_early() {
    mimalloc::option_set(mi_option_purge_delay, PURGE_DELAY_MILLISECONDS);
    // Arenas would otherwise wait for a multiple of that delay.
    mimalloc::option_set(mi_option_arena_purge_mult, 1);
    mimalloc::option_set(mi_option_arena_purge_min_size, SMALLEST_PURGE_KIB);
}
