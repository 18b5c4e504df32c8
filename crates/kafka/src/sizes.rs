//! How much memory librdkafka uses for what it fetches.

/// The most compressed bytes that a client asks one broker for at once.
///
/// The user's `fetch.max.bytes` overrides it.
pub const LARGEST_FETCH: usize = 4 << 20;
/// The bytes that librdkafka allocates for each message, besides its key and value.
pub const MESSAGE_OVERHEAD: usize = 400;

/// A full queue has enough to keep its reader busy while the next fetch makes its round trip.
const FETCHES_IN_FULL_QUEUE: usize = 3;
const SMALLEST_QUEUE: usize = 128 << 10;

/// The bytes in a queue at which a client of this fetch size stops fetching for it.
pub fn queue_bytes(fetch_bytes: usize) -> usize {
    (FETCHES_IN_FULL_QUEUE * fetch_bytes).max(SMALLEST_QUEUE)
}
