//! Checks the hosts' connections to the brokers.

use std::collections::BTreeMap;

use weirhouse_kafka::Broker;
use weirhouse_kafka::Connection;

use crate::doctor::facts::Facts;
use crate::doctor::verdict::{CheckError, Finding, Severity, Verdict};

/// A connection that is up counts as unhealthy once this many of its requests have timed out.
const MANY_TIMEOUTS: u64 = 10;

/// A connection from a host to a broker.
struct HostConnection<'a> {
    host_address: &'a str,
    connection: &'a Connection,
}

fn list_connections<'a>(facts: &Facts<'a>) -> Result<Vec<HostConnection<'a>>, CheckError> {
    let mut connections = Vec::new();
    for hosted in facts.require_hosts()? {
        for connection in &hosted.stream.connections {
            connections.push(HostConnection {
                host_address: hosted.address,
                connection,
            });
        }
    }
    if connections.is_empty() {
        return Err(CheckError::NoStatistics);
    }
    Ok(connections)
}

/// Finds the brokers that a host cannot reach, or whose requests keep timing out.
pub(super) fn connections(facts: &Facts<'_>) -> Result<Verdict, CheckError> {
    let connections = list_connections(facts)?;
    let is_any_up = connections
        .iter()
        .any(|listed| listed.connection.state == "UP");

    let mut findings = Vec::new();
    let mut states = Vec::new();
    for HostConnection {
        host_address,
        connection,
    } in connections
    {
        let Connection {
            broker,
            address,
            state,
            disconnects,
            timeouts,
            partitions,
            ..
        } = connection;
        states.push(format!("broker {broker} is {state}"));

        let is_healthy =
            matches!(state.as_str(), "UP" | "INIT" | "UPDATE") && *timeouts < MANY_TIMEOUTS;
        // A connection that nothing uses is closed, and opened again when it is needed.
        let is_idle = *partitions == 0 && is_any_up;
        if is_healthy || is_idle {
            continue;
        }
        findings.push(Finding {
            severity: Severity::Warning,
            object: format!("broker {broker} at {address}"),
            evidence: format!(
                "from host {host_address} it is {state}, with {partitions} partitions, {disconnects} disconnects \
                 and {timeouts} timeouts"
            ),
            recommendation: "check that it runs, and that its advertised address can be reached from the host".into(),
        });
    }
    Ok(Verdict::new(findings, states.join("; ")))
}

/// Where the hosts' fetched bytes came from.
struct Traffic<'a> {
    bytes_by_rack: BTreeMap<&'a str, u64>,
    /// With the bytes of brokers whose rack is not known.
    total_bytes: u64,
    /// How many partitions are fetched from a broker that does not lead them.
    follower_partitions: usize,
}

impl<'a> Traffic<'a> {
    fn measure(connections: &[HostConnection<'_>], racks: &'a [Broker]) -> Self {
        let mut traffic = Self {
            bytes_by_rack: BTreeMap::new(),
            total_bytes: 0,
            follower_partitions: 0,
        };
        for HostConnection { connection, .. } in connections {
            traffic.total_bytes += connection.received_bytes;
            traffic.follower_partitions += connection.as_follower;
            if let Some(known) = racks.iter().find(|known| known.id == connection.broker) {
                *traffic.bytes_by_rack.entry(&known.rack).or_default() += connection.received_bytes;
            }
        }
        traffic
    }
}

/// Finds hosts that fetch over a tenth of their bytes from another rack, which clouds charge for.
pub(super) fn racks(facts: &Facts<'_>) -> Result<Verdict, CheckError> {
    let racks = facts.broker_racks.as_ref()?;
    if racks.iter().all(|known| known.rack.is_empty()) {
        return Err(CheckError::NoRacks);
    }

    let traffic = Traffic::measure(&list_connections(facts)?, racks);
    let object = format!("stream {}", facts.stream_name);
    Ok(match &facts.client_rack {
        Some(client_rack) => judge_with_client_rack(object, &traffic, client_rack, racks),
        None => judge_without_client_rack(object, &traffic),
    })
}

/// The hosts' rack is not known. At best it is the one that most bytes come from.
fn judge_without_client_rack(object: String, traffic: &Traffic<'_>) -> Verdict {
    let total = traffic.total_bytes.max(1);
    let local_at_best = traffic.bytes_by_rack.values().copied().max().unwrap_or(0);
    let evidence = format!(
        "client.rack is not set, and at least {}% of {total} bytes came from another rack",
        100 * (total - local_at_best) / total
    );
    if local_at_best >= total * 9 / 10 {
        return Verdict::Passed { evidence };
    }
    Verdict::Found(vec![Finding {
        severity: Severity::Info,
        object,
        evidence,
        recommendation: "set client.rack under [kafka.properties] to this host's rack".into(),
    }])
}

fn judge_with_client_rack(
    object: String,
    traffic: &Traffic<'_>,
    client_rack: &str,
    racks: &[Broker],
) -> Verdict {
    let total = traffic.total_bytes.max(1);
    let local = traffic.bytes_by_rack.get(client_rack).copied().unwrap_or(0);
    let remote = traffic.total_bytes - local;
    let followers = traffic.follower_partitions;
    let evidence = format!(
        "{}% of {total} bytes came from outside rack {client_rack}, and {followers} partitions are read from followers",
        100 * remote / total
    );
    if remote <= total / 10 {
        return Verdict::Passed { evidence };
    }

    let advice = if racks.iter().all(|known| known.rack != client_rack) {
        "no broker is in that rack; check client.rack against the brokers' broker.rack"
    } else if followers == 0 {
        "fetches all go to leaders; set \
         replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector on the brokers"
    } else {
        "some partitions have no replica in sync in this rack; spread their replicas over the racks"
    };
    Verdict::Found(vec![Finding {
        severity: Severity::Warning,
        object,
        evidence,
        recommendation: advice.into(),
    }])
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use weirhouse_runtime::telemetry::{HostStatus, StreamStatus};

    use super::*;

    /// Broker 1, in rack a, leads partition 0. Broker 2, in rack b, leads partition 1.
    enum Fetching {
        FromLeaders,
        AllFromRackA,
    }

    fn broker_statistics(id: i32, received_bytes: u64) -> Value {
        json!({
            "nodeid": id,
            "nodename": "b",
            "state": "UP",
            "rxbytes": received_bytes,
            "disconnects": 0,
            "req_timeouts": 0,
        })
    }

    /// What librdkafka would report.
    fn statistics(fetching: Fetching) -> Value {
        let (source_of_partition_1, bytes_from_broker_2) = match fetching {
            Fetching::FromLeaders => (2, 1_000_000),
            Fetching::AllFromRackA => (1, 900),
        };
        json!({
            "brokers": {
                "one": broker_statistics(1, 1_000_000),
                "two": broker_statistics(2, bytes_from_broker_2),
            },
            "topics": { "t": { "partitions": {
                "0": { "broker": 1, "leader": 1, "desired": true },
                "1": { "broker": source_of_partition_1, "leader": 2, "desired": true },
            } } },
        })
    }

    fn check_racks(client_rack: Option<&str>, fetching: Fetching) -> Verdict {
        let host = HostStatus::default();
        let stream = StreamStatus {
            connections: weirhouse_kafka::connections(&statistics(fetching).to_string()),
            ..StreamStatus::default()
        };
        let in_rack = |id, rack: &str| Broker {
            id,
            rack: rack.into(),
        };
        let facts = Facts {
            client_rack: client_rack.map(String::from),
            broker_racks: Ok(vec![in_rack(1, "a"), in_rack(2, "b")]),
            ..Facts::of_host(&host, &stream)
        };
        racks(&facts).unwrap()
    }

    #[test]
    fn traffic_within_the_rack_passes() {
        let verdict = check_racks(Some("a"), Fetching::AllFromRackA);

        assert!(verdict.findings().is_empty(), "{verdict:?}");
    }

    #[test]
    fn fetching_only_from_leaders_calls_for_a_replica_selector() {
        let verdict = check_racks(Some("a"), Fetching::FromLeaders);

        let finding = &verdict.findings()[0];
        assert!(finding.evidence.starts_with("50% of 2000000 bytes"));
        assert!(finding.recommendation.contains("RackAwareReplicaSelector"));
    }

    #[test]
    fn a_client_rack_with_no_broker_is_found() {
        let verdict = check_racks(Some("c"), Fetching::FromLeaders);

        let finding = &verdict.findings()[0];
        assert!(finding.recommendation.contains("no broker is in that rack"));
    }

    #[test]
    fn traffic_from_two_racks_calls_for_a_client_rack() {
        let verdict = check_racks(None, Fetching::FromLeaders);

        let finding = &verdict.findings()[0];
        assert!(finding.recommendation.contains("set client.rack"));
    }
}
