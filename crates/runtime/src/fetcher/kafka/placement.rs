//! Decides which feeds have the clients, when there are too few or they hold too much.

use std::collections::BTreeMap;
use std::time::Duration;

use weirhouse_ledger::Time;
use weirhouse_model::TopicName;

use super::clients::Clients;
use super::compression::{SMALLEST_FETCH, TopicCompression};
use super::feed::{FeedState, PartitionView};
use crate::fetcher::FeedId;

/// How long a feed that is still reading keeps a partition's client while another waits for it.
const TURN: Duration = Duration::from_secs(1);
/// What librdkafka puts into a queue before it stops fetching for it.
const QUEUE_BYTES: usize = 8 << 20;
/// What librdkafka may hold for feeds that have no room to take it.
const BLOCKED_BYTES_LIMIT: usize = 64 << 20;

pub(super) type Feeds = BTreeMap<FeedId, FeedState>;
pub(super) type Compression = BTreeMap<TopicName, TopicCompression>;

/// Gives a client to each partition that needs one, the longest waiting first.
///
/// If more feeds read a partition than there are clients, they take turns.
pub(super) fn place_partitions(
    now: Time,
    feeds: &mut Feeds,
    clients: &mut Clients,
    compression: &Compression,
) {
    let mut waiting = Vec::new();
    for (id, feed) in feeds.iter_mut().filter(|(_, feed)| feed.needs_clients()) {
        waiting.extend(
            feed.partitions_without_client()
                .into_iter()
                .map(|partition| (*id, partition)),
        );
    }
    waiting.sort_by_key(|(_, partition)| partition.since);
    let partition_count = feeds.values().map(FeedState::partition_count).sum();

    for (id, waiter) in waiting {
        let partition = waiter.partition;
        let fetch_bytes = compression
            .get(&partition.topic)
            .map_or(SMALLEST_FETCH, TopicCompression::fetch_bytes);
        let choose = |feeds: &Feeds, clients: &Clients| {
            clients.choose(fetch_bytes, partition, |client| {
                feeds[&id].uses_client(client)
            })
        };
        if choose(feeds, clients).is_none()
            && let Some(holder) = feed_whose_turn_is_over(now, feeds, &waiter, fetch_bytes)
            && let Some(holder) = feeds.get_mut(&holder)
        {
            holder.release_client(now, partition, clients);
        }
        if let Some(client) = choose(feeds, clients)
            && let Some(feed) = feeds.get_mut(&id)
        {
            feed.start_on(now, partition, client, partition_count, clients);
        }
    }
}

fn feed_whose_turn_is_over(
    now: Time,
    feeds: &Feeds,
    waiter: &PartitionView,
    fetch_bytes: usize,
) -> Option<FeedId> {
    let holders = feeds
        .iter()
        .filter_map(|(id, feed)| Some((*id, feed.partition_on(waiter.partition, fetch_bytes)?)));
    let holders: Vec<(FeedId, PartitionView)> = holders.collect();
    // A feed at the partition's end needs no turn while another watches that end, and has seen nothing new.
    let watches_same_end =
        |holder: &PartitionView| holder.is_at_end && holder.next_offset <= waiter.next_offset;
    if waiter.is_at_end && holders.iter().any(|(_, holder)| watches_same_end(holder)) {
        return None;
    }
    let finished = holders
        .iter()
        .filter(|(_, holder)| holder.is_at_end || now >= holder.since + TURN);
    finished
        .min_by_key(|(_, holder)| holder.since)
        .map(|(id, _)| *id)
}

/// Bounds what librdkafka holds outside the budget.
///
/// A feed with no room leaves its queue full, which costs nothing and loses nothing. Once such queues may
/// hold too much together, the feeds that have been blocked longest give theirs up, and fetch again later.
pub(super) fn suspend_blocked_feeds(
    now: Time,
    feeds: &mut Feeds,
    clients: &mut Clients,
    compression: &Compression,
) {
    let mut blocked: Vec<&mut FeedState> = feeds
        .values_mut()
        .filter(|feed| feed.blocked_since().is_some())
        .collect();
    if blocked.len() < 2 {
        return;
    }
    blocked.sort_by_key(|feed| std::cmp::Reverse(feed.blocked_since()));
    let mut held_bytes = 0;
    for feed in blocked {
        let responses = feed
            .topics()
            .filter_map(|topic| compression.get(&topic))
            .map(TopicCompression::response_bytes);
        let is_first = held_bytes == 0;
        held_bytes += QUEUE_BYTES + responses.max().unwrap_or(0);
        if held_bytes > BLOCKED_BYTES_LIMIT && !is_first {
            feed.suspend(now, clients);
        }
    }
}
