//! The checks of the group and of the connections to Kafka.

use weirhouse_runtime::telemetry::Connection;

use super::Severity::{Critical, Info, Warning};
use super::facts::{Facts, Known};
use super::{RECENT, Verdict};
use crate::text::time;

pub fn rebalances(facts: &Facts<'_>) -> Verdict {
    let (group, mut findings) = (facts.group()?, Vec::new());
    let (members, object) = (
        group
            .members
            .as_ref()
            .ok_or("Kafka does not describe the group")?,
        format!("group {}", group.group),
    );
    let shares: Vec<usize> = members.iter().map(|member| member.partitions).collect();
    let evidence = format!(
        "{} hosts hold {shares:?} of {} partitions",
        members.len(),
        group.partitions
    );
    let cure = match shares.iter().sum::<usize>() {
        _ if members.is_empty() => Some("no host is running; start `weirhouse run`"),
        _ if members.len() > group.partitions => Some(
            "there are more hosts than partitions, so some only stand by; stop those, or add partitions",
        ),
        _ if facts.hosts.iter().any(|host| host.2.rebalances == 0) => Some(
            "a running host has not been let into the group; if this lasts, look for another kind of consumer in it",
        ),
        held if held < group.partitions => {
            Some("a rebalance is under way; if this lasts, look for a host that keeps restarting")
        }
        _ => None,
    };
    findings.extend(cure.map(|cure| Warning.of(&object, evidence.clone(), cure)));
    for (address, host, stream) in &facts.hosts {
        let count = stream
            .rebalanced_at
            .iter()
            .filter(|at| **at > host.now - RECENT)
            .count();
        let cure = "look for hosts that restart or pause; give each a group.instance.id, or raise session.timeout.ms";
        let evidence = format!("host {address} had {count} assignments and revokes in {RECENT} s");
        findings.extend((count >= 8).then(|| Warning.of(&object, evidence, cure)));
    }
    Ok((findings, evidence))
}

pub fn errors(facts: &Facts<'_>) -> Verdict {
    let cure = "do what the error says; docs/operations.md lists the ACLs that a host needs";
    let mut findings = Vec::from_iter(
        facts
            .group()
            .err()
            .map(|error| Critical.of("Kafka", format!("at {}: {error}", time(facts.now)), cure)),
    );
    for error in facts.group().iter().flat_map(|group| &group.topic_errors) {
        findings.push(Critical.of("Kafka", format!("at {}: {error}", time(facts.now)), cure));
    }
    for (address, host, stream) in if findings.is_empty() {
        facts.hosts()?
    } else {
        &facts.hosts
    } {
        // A commit that meets a rebalance fails in the normal course of things.
        let routine = |reason: &str| {
            ["rebalance in progress", "generation id", "epoch is stale"]
                .iter()
                .any(|part| reason.contains(part))
        };
        let recent = stream
            .errors
            .iter()
            .filter(|error| error.view.is_none() && error.at > host.now - RECENT);
        let recent: Vec<String> = recent
            .filter(|error| !routine(&error.reason))
            .map(|error| format!("at {}: {}", time(error.at), error.reason))
            .collect();
        findings.extend(
            (!recent.is_empty())
                .then(|| Warning.of(&format!("host {address}"), recent.join("\n"), cure)),
        );
    }
    Ok((findings, format!("none in {RECENT} s")))
}

fn all<'a>(facts: &Facts<'a>) -> Known<Vec<(&'a str, &'a Connection)>> {
    let all: Vec<_> = facts
        .hosts()?
        .iter()
        .flat_map(|(address, _, stream)| stream.connections.iter().map(|own| (*address, own)))
        .collect();
    if all.is_empty() {
        Err(
            "the host has no statistics yet; they come every few seconds while it has partitions"
                .into(),
        )
    } else {
        Ok(all)
    }
}

pub fn connections(facts: &Facts<'_>) -> Verdict {
    let all = all(facts)?;
    let findings = all.iter().filter_map(|(host, Connection { broker, address, state, disconnects, timeouts, partitions, .. })| {
        let evidence = format!("from host {host} it is {state}, with {partitions} partitions, {disconnects} disconnects and {timeouts} timeouts");
        let severity = match state.as_str() {
            "UP" | "INIT" | "UPDATE" if *timeouts < 10 => return None,
            // A connection that nothing uses is closed, and opened again when it is needed.
            _ if *partitions == 0 && all.iter().any(|other| other.1.state == "UP") => return None,
            _ => Warning,
        };
        Some(severity.of(&format!("broker {broker} at {address}"), evidence, "check that it runs, and that its advertised address can be reached from the host"))
    });
    let states: Vec<String> = all
        .iter()
        .map(|(_, own)| format!("broker {} is {}", own.broker, own.state))
        .collect();
    Ok((findings.collect(), states.join("; ")))
}

pub fn racks(facts: &Facts<'_>) -> Verdict {
    let racks = facts.racks.as_ref().map_err(String::clone)?;
    if racks.iter().all(|(_, rack)| rack.is_empty()) {
        return Err("the brokers have no broker.rack".into());
    }
    let (all, object) = (all(facts)?, format!("stream {}", facts.stream));
    let rack = |own: &Connection| {
        racks
            .iter()
            .find(|rack| rack.0 == own.broker)
            .map(|rack| &rack.1)
    };
    let bytes = |wanted: &dyn Fn(&Connection) -> bool| {
        all.iter()
            .filter(|own| wanted(own.1))
            .map(|own| own.1.received_bytes)
            .sum::<u64>()
    };
    let total = bytes(&|_| true).max(1);
    let Some(ours) = &facts.client_rack else {
        let largest = racks
            .iter()
            .map(|each| bytes(&|own| rack(own) == Some(&each.1)))
            .max()
            .unwrap_or(0);
        let evidence = format!(
            "client.rack is not set, and at least {}% of {total} bytes came from another rack",
            100 * (total - largest) / total
        );
        let finding = (largest < total * 9 / 10).then(|| {
            Info.of(
                &object,
                evidence.clone(),
                "set client.rack under [kafka.properties] to this host's rack",
            )
        });
        return Ok((finding.into_iter().collect(), evidence));
    };
    let (across, followers) = (
        bytes(&|own| rack(own) != Some(ours)),
        all.iter().map(|own| own.1.as_follower).sum::<usize>(),
    );
    let evidence = format!(
        "{}% of {total} bytes came from outside rack {ours}, and {followers} partitions are read from followers",
        100 * across / total
    );
    let cure = match () {
        () if across <= total / 10 => return Ok((Vec::new(), evidence)),
        () if racks.iter().all(|rack| rack.1 != *ours) => {
            "no broker is in that rack; check client.rack against the brokers' broker.rack"
        }
        () if followers == 0 => {
            "fetches all go to leaders; set replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector on the brokers"
        }
        () => {
            "some partitions have no replica in sync in this rack; spread their replicas over the racks"
        }
    };
    Ok((vec![Warning.of(&object, evidence, cure)], String::new()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use weirhouse_runtime::telemetry::StreamStatus;

    use super::*;

    /// Broker 1 in rack a and broker 2 in rack b each lead a partition. `second` is where the second is fetched from.
    fn advice(client_rack: Option<&str>, second: i32) -> String {
        let broker = |id: i32, bytes: u64| json!({ "nodeid": id, "nodename": "b", "state": "UP", "rxbytes": bytes, "disconnects": 0, "req_timeouts": 0 });
        let partitions = json!({ "0": { "broker": 1, "leader": 1, "desired": true }, "1": { "broker": second, "leader": 2, "desired": true } });
        let brokers = json!({ "one": broker(1, 1_000_000), "two": broker(2, if second == 2 { 1_000_000 } else { 900 }) });
        let connections = weirhouse_kafka::connections(
            &json!({ "brokers": brokers, "topics": { "t": { "partitions": partitions } } })
                .to_string(),
        );
        let (host, stream) = (
            Default::default(),
            StreamStatus {
                connections,
                ..Default::default()
            },
        );
        let known = Ok(vec![(1, "a".into()), (2, "b".into())]);
        let facts = Facts {
            client_rack: client_rack.map(String::from),
            racks: known,
            ..Facts::of_host(0.0, &host, &stream)
        };
        racks(&facts)
            .unwrap()
            .0
            .iter()
            .map(|finding| format!("{} {}", finding.evidence, finding.recommendation))
            .collect()
    }

    #[test]
    fn traffic_across_racks_is_found_with_its_cause() {
        assert_eq!(advice(Some("a"), 1), "");
        assert!(
            advice(Some("a"), 2).starts_with("50% of 2000000 bytes")
                && advice(Some("a"), 2).contains("RackAwareReplicaSelector")
        );
        assert!(advice(Some("c"), 2).contains("no broker is in that rack"));
        assert!(advice(None, 2).contains("set client.rack"));
    }
}
