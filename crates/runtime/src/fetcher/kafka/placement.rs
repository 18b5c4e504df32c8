//! Decides which feeds have the clients, when there are too few or they hold too much.
//!
//! A feed reads in two steps: `give_turns` lets it read a backlog, and `place_partitions` then gives
//! each of its partitions a librdkafka client.

use std::collections::BTreeMap;
use std::time::Duration;

use weirhouse_ledger::Time;

use super::clients::{CLIENTS_FOR_EACH_SIZE, Clients};
use super::feed::{FeedState, PartitionProgress, Placement};
use super::sizes::FetchSizes;
use super::turn::change_turns;
use crate::fetcher::{FeedId, FeedKind};

/// How long a feed that is still reading keeps a partition's client while another waits for it.
const CLIENT_KEPT: Duration = Duration::from_secs(1);

pub(super) type Feeds = BTreeMap<FeedId, FeedState>;

/// How many feeds may have a large fetch in memory at once: those with a backlog, and at least one
/// on each client, since any feed can get a backlog at any time.
pub(super) fn feeds_that_may_fetch(feeds: &Feeds) -> usize {
    let mut open = 0;
    let mut behind = 0;
    for feed in feeds.values().filter(|feed| feed.kind() == FeedKind::Bulk) {
        if feed.partition_count() > 0 {
            open += 1;
        }
        if feed.is_behind() && !feed.is_waiting_for_turn() {
            behind += 1;
        }
    }
    behind.max(open.min(CLIENTS_FOR_EACH_SIZE))
}

/// Chooses which of the feeds with a backlog read now.
pub(super) fn give_turns(now: Time, feeds: &mut Feeds, clients: &mut Clients, allowance: usize) {
    let mut turns = Vec::new();
    for (id, feed) in feeds.iter_mut() {
        if let Some(turn) = feed.review_turn() {
            turns.push((*id, turn));
        }
    }
    let changes = change_turns(now, &turns, allowance);
    for (id, feed) in feeds {
        if changes.ending.contains(id) {
            feed.suspend(now, clients);
        }
        if changes.beginning.contains(id) {
            feed.begin_turn(now);
        }
    }
}

/// Gives a client to each partition that needs one, the longest waiting first.
///
/// If more feeds read a partition than there are clients, they pass them round.
pub(super) fn place_partitions(
    now: Time,
    feeds: &mut Feeds,
    clients: &mut Clients,
    sizes: &FetchSizes,
) {
    let mut waiting = Vec::new();
    for (id, feed) in feeds.iter_mut().filter(|(_, feed)| feed.needs_clients()) {
        for partition in feed.partitions_without_client() {
            waiting.push((*id, partition));
        }
    }
    waiting.sort_by_key(|(_, partition)| partition.since);
    let partition_count = feeds.values().map(FeedState::partition_count).sum();

    for (id, waiter) in waiting {
        let partition = waiter.partition;
        let plan = sizes.plan(feeds[&id].kind(), partition.topic);
        let fetch_bytes = plan.fetch_bytes;
        let choose = |feeds: &Feeds, clients: &Clients| {
            clients.choose(fetch_bytes, partition, |client| {
                if plan.is_split {
                    client.index == partition.index as usize % 2
                } else {
                    feeds[&id].uses_client(client)
                }
            })
        };
        if choose(feeds, clients).is_none()
            && let Some(holder) = feed_to_take_client_from(now, feeds, &waiter, fetch_bytes)
            && let Some(holder) = feeds.get_mut(&holder)
        {
            holder.release_client(now, partition, clients);
        }
        if let Some(client) = choose(feeds, clients)
            && let Some(feed) = feeds.get_mut(&id)
        {
            let placement = Placement { client, plan };
            feed.start_on(now, partition, placement, partition_count, clients);
        }
    }
}

/// Chooses the feed that must give up its client for the waiter's partition. Of those that are at the
/// partition's end or have had theirs for `CLIENT_KEPT`, it is the one that has had it longest.
fn feed_to_take_client_from(
    now: Time,
    feeds: &Feeds,
    waiter: &PartitionProgress,
    fetch_bytes: usize,
) -> Option<FeedId> {
    let holders = feeds
        .iter()
        .filter_map(|(id, feed)| Some((*id, feed.partition_on(waiter.partition, fetch_bytes)?)));
    let holders: Vec<(FeedId, PartitionProgress)> = holders.collect();
    // A feed at the partition's end needs no client while another watches that end, and has seen
    // nothing new.
    let watches_same_end =
        |holder: &PartitionProgress| holder.is_at_end && holder.next_offset <= waiter.next_offset;
    if waiter.is_at_end && holders.iter().any(|(_, holder)| watches_same_end(holder)) {
        return None;
    }
    let finished = holders
        .iter()
        .filter(|(_, holder)| holder.is_at_end || now >= holder.since + CLIENT_KEPT);
    finished
        .min_by_key(|(_, holder)| holder.since)
        .map(|(id, _)| *id)
}

/// Bounds what librdkafka holds even where each fetch is as small as it can be, which is one record
/// batch.
///
/// A feed with no room leaves its queue full, which costs nothing and loses nothing. Once such
/// queues hold more than `allowance` together, the feeds that have been blocked longest give theirs
/// up, and fetch again later.
pub(super) fn suspend_blocked_feeds(
    now: Time,
    feeds: &mut Feeds,
    clients: &mut Clients,
    allowance: usize,
) {
    let mut blocked: Vec<&mut FeedState> = feeds
        .values_mut()
        .filter(|feed| feed.blocked_since().is_some())
        .collect();
    blocked.sort_by_key(|feed| std::cmp::Reverse(feed.blocked_since()));
    let mut held_bytes = 0;
    for feed in blocked {
        let is_first = held_bytes == 0;
        held_bytes += feed.queued_bytes();
        if held_bytes > allowance && !is_first {
            feed.suspend(now, clients);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use weirhouse_kafka::Settings;
    use weirhouse_model::TopicName;

    use super::*;
    use crate::budget::Budget;
    use crate::fetcher::{NO_LIMIT, Subscription};

    fn feed_with_a_backlog(kind: FeedKind) -> FeedState {
        let account = Budget::new(1 << 30).open_account(Arc::default());
        let (deliveries, _) = tokio::sync::mpsc::unbounded_channel();
        let mut feed = FeedState::new(kind, account, deliveries, Arc::new(|| {}));
        let subscription = Subscription {
            partition: TopicName::new("t").partition(0),
            serial: 1,
            from: 0,
            limit: NO_LIMIT,
            linger: Duration::ZERO,
        };
        let mut clients = Clients::new(Settings::default(), 1 << 20);
        feed.subscribe(Time::ZERO, subscription, 1 << 20, &mut clients);
        feed.begin_turn(Time::ZERO);
        feed
    }

    #[test]
    fn a_peek_at_one_message_does_not_shrink_the_other_feeds_fetches() {
        let mut feeds = Feeds::new();
        feeds.insert(FeedId(0), feed_with_a_backlog(FeedKind::Bulk));
        feeds.insert(FeedId(1), feed_with_a_backlog(FeedKind::Peek));
        assert_eq!(feeds_that_may_fetch(&feeds), 1);

        feeds.insert(FeedId(2), feed_with_a_backlog(FeedKind::Bulk));
        assert_eq!(feeds_that_may_fetch(&feeds), 2);
    }
}
