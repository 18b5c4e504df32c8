//! What a reader's statistics say of each broker.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Counters run from when the reader was made.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Connection {
    pub broker: i32,
    pub address: String,
    /// As librdkafka names it. UP is connected, and INIT not yet needed.
    pub state: String,
    pub received_bytes: u64,
    pub disconnects: u64,
    pub timeouts: u64,
    /// The partitions that are fetched from it, and how many of those it does not lead.
    pub partitions: usize,
    pub as_follower: usize,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Statistics {
    brokers: BTreeMap<String, Broker>,
    topics: BTreeMap<String, Topic>,
}

#[derive(Deserialize)]
struct Broker {
    nodeid: i32,
    nodename: String,
    state: String,
    rxbytes: u64,
    disconnects: u64,
    req_timeouts: u64,
}

#[derive(Deserialize)]
struct Topic {
    partitions: BTreeMap<i32, Partition>,
}

#[derive(Deserialize)]
struct Partition {
    broker: i32,
    leader: i32,
    desired: bool,
}

/// Reads librdkafka's JSON.
pub fn connections(json: &str) -> Vec<Connection> {
    let Statistics { brokers, topics } = serde_json::from_str(json).unwrap_or_default();
    let connections = brokers
        .into_values()
        .filter(|broker| broker.nodeid >= 0)
        .map(|broker| {
            let all = topics.values().flat_map(|topic| topic.partitions.values());
            let own =
                all.filter(|partition| partition.desired && partition.broker == broker.nodeid);
            Connection {
                broker: broker.nodeid,
                partitions: own.clone().count(),
                as_follower: own
                    .filter(|partition| partition.leader != partition.broker)
                    .count(),
                address: broker.nodename,
                state: broker.state,
                received_bytes: broker.rxbytes,
                disconnects: broker.disconnects,
                timeouts: broker.req_timeouts,
            }
        });
    connections.collect()
}
