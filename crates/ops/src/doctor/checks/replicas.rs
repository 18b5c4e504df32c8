//! Checks each ClickHouse server's replicas of the tables that views write to.

use weirhouse_clickhouse::TableName;

use crate::doctor::facts::{Facts, Replica};
use crate::doctor::verdict::{CheckError, Finding, Severity, Verdict};

/// How far a replica may be behind the others.
const MAX_DELAY_SECONDS: u64 = 60;

/// Finds the servers that do not answer, and the replicas that are read-only or behind.
pub(super) fn replicas(facts: &Facts<'_>) -> Result<Verdict, CheckError> {
    let mut findings = Vec::new();
    let mut replica_count = 0;
    for server in facts.replicas.as_ref()? {
        match &server.replicas {
            Ok(replicas) => {
                replica_count += replicas.len();
                let unhealthy = replicas
                    .iter()
                    .filter_map(|replica| judge_replica(&server.url, replica));
                findings.extend(unhealthy);
            }
            // That this user may not read `system.replicas` says nothing of the server's health.
            Err(error) if error.is_forbidden() => return Err(error.clone().into()),
            Err(error) => findings.push(Finding {
                severity: Severity::Warning,
                object: server.url.clone(),
                evidence: error.to_string(),
                recommendation: "bring the server back, or take it out of `clickhouse.url`".into(),
            }),
        }
    }

    let evidence =
        format!("every server answers, and {replica_count} replicas are writable and up to date");
    Ok(Verdict::new(findings, evidence))
}

fn judge_replica(url: &str, replica: &Replica) -> Option<Finding> {
    let table = TableName {
        database: replica.database.clone(),
        table: replica.table.clone(),
    };
    if replica.is_readonly != 0 {
        return Some(Finding {
            severity: Severity::Critical,
            object: url.into(),
            evidence: format!("its replica of {table} is read-only"),
            recommendation: "check that the server reaches ZooKeeper or Keeper; if that has lost the table, run \
                             SYSTEM RESTORE REPLICA"
                .into(),
        });
    }
    if replica.absolute_delay > MAX_DELAY_SECONDS {
        return Some(Finding {
            severity: Severity::Warning,
            object: url.into(),
            evidence: format!(
                "its replica of {table} is {} s behind, with {} entries in its queue",
                replica.absolute_delay, replica.queue_size
            ),
            recommendation:
                "see why in system.replication_queue; until then some rows have one copy only"
                    .into(),
        });
    }
    None
}
