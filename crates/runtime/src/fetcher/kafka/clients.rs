//! The bounded set of librdkafka clients that all feeds share.

use std::collections::{BTreeMap, btree_map};
use std::time::Duration;

use weirhouse_kafka::{Connection, Error, FetchClient, FetchOptions, Settings};
use weirhouse_ledger::Time;
use weirhouse_model::TopicPartition;

/// A client reads a partition at one offset, so this many feeds can read one partition at once.
pub(super) const CLIENTS_FOR_EACH_SIZE: usize = 4;
/// How long a client that nothing uses is kept for a feed that may come.
const IDLE_CLIENT_KEPT: Duration = Duration::from_secs(30);

/// librdkafka cannot change a client's fetch size, so each size has clients of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ClientId {
    pub fetch_bytes: usize,
    pub index: usize,
}

struct Entry {
    client: FetchClient,
    last_used: Time,
}

pub(super) struct Clients {
    settings: Settings,
    message_limit: usize,
    clients: BTreeMap<ClientId, Entry>,
}

impl Clients {
    pub(super) fn new(settings: Settings, message_limit: usize) -> Self {
        Self {
            settings,
            message_limit,
            clients: BTreeMap::new(),
        }
    }

    /// A client of this size that is not reading the partition, or `None` if all are.
    ///
    /// It takes a preferred one, or else the one with the fewest partitions. A fetch of idle
    /// partitions waits at the broker and delays the client's others, so feeds share a client only
    /// when they must.
    pub(super) fn choose(
        &self,
        fetch_bytes: usize,
        partition: TopicPartition,
        is_preferred: impl Fn(ClientId) -> bool,
    ) -> Option<ClientId> {
        let client = |id: &ClientId| self.clients.get(id).map(|entry| &entry.client);
        let ids = (0..CLIENTS_FOR_EACH_SIZE).map(|index| ClientId { fetch_bytes, index });
        let free = ids.filter(|id| !client(id).is_some_and(|client| client.is_started(partition)));
        free.min_by_key(|id| {
            (
                !is_preferred(*id),
                client(id).map_or(0, FetchClient::started_partitions),
                client(id).is_none(),
            )
        })
    }

    /// Returns the client, and creates it if need be. `partitions` is about how many a new one will
    /// read.
    pub(super) fn open(
        &mut self,
        now: Time,
        id: ClientId,
        partitions: usize,
    ) -> Result<&mut FetchClient, Error> {
        let entry = match self.clients.entry(id) {
            btree_map::Entry::Occupied(entry) => entry.into_mut(),
            btree_map::Entry::Vacant(entry) => {
                let options = FetchOptions {
                    fetch_bytes: id.fetch_bytes,
                    message_bytes: self.message_limit,
                    partitions,
                    waits: true,
                };
                entry.insert(Entry {
                    client: FetchClient::new(&self.settings, options)?,
                    last_used: now,
                })
            }
        };
        entry.last_used = now;
        Ok(&mut entry.client)
    }

    pub(super) fn stop(&mut self, id: ClientId, partition: TopicPartition) {
        if let Some(entry) = self.clients.get_mut(&id) {
            entry.client.stop(partition);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.clients.is_empty()
    }

    /// Closes the clients that have had no partition for `IDLE_CLIENT_KEPT`. The feeds must first have
    /// dropped their queues on clients that read nothing for them.
    pub(super) fn close_idle(&mut self, now: Time) {
        for entry in self.clients.values_mut() {
            if entry.client.started_partitions() > 0 {
                entry.last_used = now;
            }
        }
        self.clients
            .retain(|_, entry| now < entry.last_used + IDLE_CLIENT_KEPT);
    }

    /// One of the connection errors since the last call, if there were any.
    pub(super) fn take_error(&mut self) -> Option<Error> {
        let mut error = None;
        for entry in self.clients.values_mut() {
            if let Some(client_error) = entry.client.take_error() {
                error = Some(client_error);
            }
        }
        error
    }

    pub(super) fn connections(&self) -> Vec<Connection> {
        let connections = self
            .clients
            .values()
            .flat_map(|entry| entry.client.connections());
        sum_by_broker(connections.cloned())
    }
}

/// One entry for each broker, with the state of the connection that has the most partitions.
pub(super) fn sum_by_broker(connections: impl IntoIterator<Item = Connection>) -> Vec<Connection> {
    let mut connections = Vec::from_iter(connections);
    connections.sort_by_key(|connection| std::cmp::Reverse(connection.partitions));
    let mut sums = BTreeMap::<i32, Connection>::new();
    for connection in connections {
        let Some(sum) = sums.get_mut(&connection.broker) else {
            sums.insert(connection.broker, connection);
            continue;
        };
        sum.received_bytes += connection.received_bytes;
        sum.disconnects += connection.disconnects;
        sum.timeouts += connection.timeouts;
        sum.partitions += connection.partitions;
        sum.as_follower += connection.as_follower;
    }
    sums.into_values().collect()
}
