//! What a fetching client's statistics say of each broker.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// One client's connection to one broker. Counters run from when the client was made.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Connection {
    /// The broker's id.
    pub broker: i32,
    /// The `host:port` that the broker advertises.
    pub address: String,
    /// As librdkafka names it. UP is connected, and INIT not yet needed.
    pub state: String,
    /// The bytes of all responses, as they were on the wire.
    pub received_bytes: u64,
    /// How often the connection was lost.
    pub disconnects: u64,
    /// How many requests timed out.
    pub timeouts: u64,
    /// How many partitions are fetched from it.
    pub partitions: usize,
    /// How many of those it does not lead.
    pub as_follower: usize,
}

/// The parts of librdkafka's JSON that are used. rdkafka's own type requires every field.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Statistics {
    brokers: BTreeMap<String, BrokerStatistics>,
    topics: BTreeMap<String, TopicStatistics>,
}

#[derive(Deserialize)]
struct BrokerStatistics {
    /// Negative for a bootstrap address, or the logical connection to a group's coordinator.
    nodeid: i32,
    nodename: String,
    state: String,
    rxbytes: u64,
    disconnects: u64,
    req_timeouts: u64,
}

#[derive(Deserialize)]
struct TopicStatistics {
    partitions: BTreeMap<i32, PartitionStatistics>,
}

#[derive(Deserialize)]
struct PartitionStatistics {
    /// The broker that it is fetched from.
    broker: i32,
    leader: i32,
    /// Whether it has been started.
    desired: bool,
}

impl Statistics {
    fn connection_to(&self, broker: &BrokerStatistics) -> Connection {
        let mut connection = Connection {
            broker: broker.nodeid,
            address: broker.nodename.clone(),
            state: broker.state.clone(),
            received_bytes: broker.rxbytes,
            disconnects: broker.disconnects,
            timeouts: broker.req_timeouts,
            partitions: 0,
            as_follower: 0,
        };

        let topics = self.topics.values();
        for partition in topics.flat_map(|topic| topic.partitions.values()) {
            if partition.desired && partition.broker == broker.nodeid {
                connection.partitions += 1;
                if partition.leader != broker.nodeid {
                    connection.as_follower += 1;
                }
            }
        }
        connection
    }
}

/// The connections in librdkafka's statistics. JSON that cannot be read has none.
pub fn connections(json: &str) -> Vec<Connection> {
    let statistics: Statistics = serde_json::from_str(json).unwrap_or_default();
    statistics
        .brokers
        .values()
        .filter(|broker| broker.nodeid >= 0)
        .map(|broker| statistics.connection_to(broker))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_connection_counts_the_started_partitions_that_its_broker_serves() {
        let broker = |id: i32| {
            json!({
                "nodeid": id, "nodename": "kafka:9092", "state": "UP",
                "rxbytes": 10, "disconnects": 0, "req_timeouts": 0
            })
        };
        let statistics = json!({
            "brokers": { "bootstrap": broker(-1), "first": broker(1) },
            "topics": { "clicks": { "partitions": {
                "0": { "broker": 1, "leader": 1, "desired": true },
                "1": { "broker": 1, "leader": 2, "desired": true },
                "2": { "broker": 1, "leader": 1, "desired": false },
                "3": { "broker": 2, "leader": 2, "desired": true }
            } } }
        });

        let connections = connections(&statistics.to_string());

        assert_eq!(connections.len(), 1);
        assert_eq!(connections[0].broker, 1);
        assert_eq!(connections[0].partitions, 2);
        assert_eq!(connections[0].as_follower, 1);
    }

    #[test]
    fn unreadable_statistics_have_no_connections() {
        assert!(connections("{").is_empty());
    }
}
