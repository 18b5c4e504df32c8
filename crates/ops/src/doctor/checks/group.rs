//! Checks the consumer group's members, and the errors that Kafka gives them.

use weirhouse_runtime::telemetry::State;

use crate::doctor::facts::{Facts, RECENT_SECONDS};
use crate::doctor::verdict::{CheckError, Finding, Severity, Verdict};
use crate::hosts::HostedStream;
use crate::status::JoinConflict;
use crate::text::format_time;

/// So many recent assignments and revokes on one host are more than a rolling restart explains.
const FREQUENT_REBALANCES: usize = 8;

/// Finds a group that lets no host in, one whose partitions are not all assigned, and one that keeps rebalancing.
pub(super) fn rebalances(facts: &Facts<'_>) -> Result<Verdict, CheckError> {
    let group = facts.group.as_ref()?;
    let members = group
        .members
        .as_ref()
        .ok_or(CheckError::GroupNotDescribed)?;
    let shares: Vec<usize> = members.iter().map(|member| member.partitions).collect();
    let object = format!("group {}", group.group);
    let evidence = format!(
        "{} hosts hold {shares:?} of {} partitions",
        members.len(),
        group.partitions
    );

    let mut findings = Vec::new();
    if let Some(conflict) = &group.join_conflict {
        findings.push(Finding {
            severity: Severity::Critical,
            object: object.clone(),
            evidence: conflict.to_string(),
            recommendation: JoinConflict::CURE.into(),
        });
    } else if let Some(advice) = assignment_advice(facts, &shares, group.partitions) {
        findings.push(Finding {
            severity: Severity::Warning,
            object: object.clone(),
            evidence: evidence.clone(),
            recommendation: advice.into(),
        });
    }
    for hosted in &facts.hosts {
        let since = hosted.host.now - RECENT_SECONDS;
        let times = &hosted.stream.rebalanced_at;
        let count = times.iter().filter(|&&time| time > since).count();
        if count >= FREQUENT_REBALANCES {
            findings.push(Finding {
                severity: Severity::Warning,
                object: object.clone(),
                evidence: format!(
                    "host {} had {count} assignments and revokes in {RECENT_SECONDS} s",
                    hosted.address
                ),
                recommendation:
                    "look for hosts that restart or pause; give each a group.instance.id, or raise \
                                 session.timeout.ms"
                        .into(),
            });
        }
    }
    Ok(Verdict::new(findings, evidence))
}

/// Finds the members whose status was not read, and so of which the other checks say nothing.
pub(super) fn members(facts: &Facts<'_>) -> Result<Verdict, CheckError> {
    let group = facts.group.as_ref()?;
    let members = group
        .members
        .as_ref()
        .ok_or(CheckError::GroupNotDescribed)?;

    let mut findings = Vec::new();
    for member in group.unreached_members() {
        findings.push(Finding {
            severity: Severity::Warning,
            object: format!("group {}", group.group),
            evidence: format!(
                "{member}, and was not reached, so a fault there would not show here"
            ),
            recommendation: "name each host's admin address with --host".into(),
        });
    }
    let evidence = format!("all {} members were reached", members.len());
    Ok(Verdict::new(findings, evidence))
}

/// Finds the views that are paused, in case one has been forgotten.
pub(super) fn paused_views(facts: &Facts<'_>) -> Result<Verdict, CheckError> {
    let mut findings = Vec::new();
    for view in &facts.group.as_ref()?.views {
        if view.state == State::Paused {
            findings.push(Finding {
                severity: Severity::Info,
                object: view.name.clone(),
                evidence: format!("it is paused, and {} behind", view.lag),
                recommendation:
                    "run `weirhouse view resume`, or take `paused` out of the config, before \
                                 retention overtakes it"
                        .into(),
            });
        }
    }
    Ok(Verdict::new(findings, "no view is paused"))
}

/// `shares` has the number of partitions of each member. `None` if all is well.
fn assignment_advice(
    facts: &Facts<'_>,
    shares: &[usize],
    partitions: usize,
) -> Option<&'static str> {
    let assigned: usize = shares.iter().sum();
    let is_outside_group = |hosted: &HostedStream<'_>| hosted.stream.rebalances == 0;

    if shares.is_empty() {
        Some("no host is running; start `weirhouse run`")
    } else if shares.len() > partitions {
        Some(
            "there are more hosts than partitions, so some only stand by; stop those, or add partitions",
        )
    } else if facts.hosts.iter().any(is_outside_group) {
        Some(
            "a running host has not been let into the group; if this lasts, look for another kind of consumer in it",
        )
    } else if assigned < partitions {
        Some("a rebalance is under way; if this lasts, look for a host that keeps restarting")
    } else {
        None
    }
}

/// Finds the errors that Kafka gave this command, and those that it has lately given the hosts.
pub(super) fn kafka_errors(facts: &Facts<'_>) -> Result<Verdict, CheckError> {
    let advice = "do what the error says; docs/security.md lists the ACLs that a host needs";
    let current_errors = match &facts.group {
        Ok(group) => group.topic_errors.clone(),
        Err(error) => vec![error.to_string()],
    };
    if current_errors.is_empty() {
        facts.require_hosts()?;
    }

    let mut findings = Vec::new();
    for error in current_errors {
        findings.push(Finding {
            severity: Severity::Critical,
            object: "Kafka".into(),
            evidence: format!("at {}: {error}", format_time(facts.now)),
            recommendation: advice.into(),
        });
    }
    for hosted in &facts.hosts {
        let errors = recent_kafka_errors(hosted);
        if !errors.is_empty() {
            findings.push(Finding {
                severity: Severity::Warning,
                object: format!("host {}", hosted.address),
                evidence: errors.join("\n"),
                recommendation: advice.into(),
            });
        }
    }
    Ok(Verdict::new(
        findings,
        format!("none in {RECENT_SECONDS} s"),
    ))
}

/// A line for each. An error with no view is Kafka's.
fn recent_kafka_errors(hosted: &HostedStream<'_>) -> Vec<String> {
    let since = hosted.host.now - RECENT_SECONDS;
    hosted
        .stream
        .errors
        .iter()
        .filter(|error| error.view.is_none() && error.at > since)
        .filter(|error| !is_caused_by_rebalance(&error.reason))
        .map(|error| format!("at {}: {}", format_time(error.at), error.reason))
        .collect()
}

/// Whether an error is that of a commit which met a rebalance, as is normal.
///
/// It goes by librdkafka's wording, since a host's status has nothing of an error but its text.
fn is_caused_by_rebalance(reason: &str) -> bool {
    ["rebalance in progress", "generation id", "epoch is stale"]
        .iter()
        .any(|fragment| reason.contains(fragment))
}
