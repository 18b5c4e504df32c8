//! The check of reloads that a host has not applied.

use super::Finding;
use super::Severity::Warning;
use crate::hosts::Hosts;
use crate::text::time;

/// It is of whole hosts, and not of a stream, since a refused config may name none that runs.
pub fn unapplied(hosts: &Hosts) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (address, host) in &hosts.reached {
        let object = format!("host {address}");
        if let Some(refusal) = &host.reload_refused {
            let evidence = format!(
                "it refused a reload at {}, and runs its old config: {}",
                time(refusal.at),
                refusal.reason
            );
            findings.push(Warning.of(
                &object,
                evidence,
                "fix the config, confirm it with `weirhouse check`, and reload again",
            ));
        }
        if let Some(outage) = &host.reload_waiting {
            let evidence = format!(
                "a reload waits, and it runs its old config meanwhile: {}",
                outage.reason
            );
            findings.push(Warning.of(
                &object,
                evidence,
                "bring back the server that the error names; the reload is then applied",
            ));
        }
    }
    findings
}
