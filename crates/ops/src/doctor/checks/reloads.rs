//! Checks that each host runs the config that it was last told to load.

use crate::doctor::verdict::{Finding, Severity};
use crate::hosts::{Hosts, ReachedHost};
use crate::text::format_time;

/// Unlike the other checks, it is not made for each stream, since a refused config may name none that runs.
pub(in crate::doctor) fn unapplied_reloads(hosts: &Hosts) -> Vec<Finding> {
    let mut findings = Vec::new();
    for ReachedHost { address, status } in &hosts.reached {
        if let Some(refusal) = &status.reload_refused {
            findings.push(Finding {
                severity: Severity::Warning,
                object: format!("host {address}"),
                evidence: format!(
                    "it refused a reload at {}, and runs its old config: {}",
                    format_time(refusal.at),
                    refusal.reason
                ),
                recommendation:
                    "fix the config, confirm it with `weirhouse check`, and reload again".into(),
            });
        }
        if let Some(outage) = &status.reload_waiting {
            findings.push(Finding {
                severity: Severity::Warning,
                object: format!("host {address}"),
                evidence: format!(
                    "a reload waits, and it runs its old config meanwhile: {}",
                    outage.reason
                ),
                recommendation:
                    "bring back the server that the error names; the reload is then applied".into(),
            });
        }
    }
    findings
}
