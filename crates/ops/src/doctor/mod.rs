//! What is wrong, and what to do. Each check is a function of the facts alone.

mod brokers;
mod facts;
mod reloads;
mod replicas;
mod tables;
mod views;
mod workers;

use facts::Facts;
use serde::Serialize;
use weirhouse_runtime::StreamConfig;

use crate::Connections;
use crate::hosts::Hosts;

/// Seconds of a host's past that rates are taken over, and that an error counts as recent for.
const RECENT: f64 = 300.0;

type Check = fn(&Facts<'_>) -> Verdict;

/// The names are public.
const CHECKS: [(&str, Check); 13] = [
    ("stuck_views", views::stuck),
    ("small_inserts", views::small_inserts),
    ("rebalances", brokers::rebalances),
    ("workers", workers::pool),
    ("slow_views", views::slow),
    ("kafka_errors", brokers::errors),
    ("lag", views::lag),
    ("brokers", brokers::connections),
    ("racks", brokers::racks),
    ("targets", tables::targets),
    ("replicas", replicas::replicas),
    ("dead_letters", tables::dead_letters),
    ("retention", views::retention),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Severity {
    Critical,
    Warning,
    Info,
}

#[derive(Debug, Serialize)]
struct Finding {
    check: &'static str,
    severity: Severity,
    object: String,
    evidence: String,
    recommendation: String,
}

impl Severity {
    fn of(self, object: &str, evidence: String, recommendation: impl Into<String>) -> Finding {
        Finding {
            check: "",
            severity: self,
            object: object.into(),
            evidence,
            recommendation: recommendation.into(),
        }
    }
}

/// The findings, and the evidence to show if there are none. The error is why the check was skipped.
type Verdict = Result<(Vec<Finding>, String), String>;

#[derive(Serialize)]
struct Passed {
    check: &'static str,
    object: String,
    evidence: String,
}

#[derive(Serialize)]
struct Skipped {
    check: &'static str,
    object: String,
    reason: String,
}

#[derive(Default, Serialize)]
pub struct Report {
    findings: Vec<Finding>,
    ok: Vec<Passed>,
    skipped: Vec<Skipped>,
}

impl Report {
    pub fn gather(connections: &Connections, hosts: &Hosts, streams: &[StreamConfig]) -> Self {
        let mut report = Self::default();
        report.findings.extend(
            reloads::unapplied(hosts)
                .into_iter()
                .map(|finding| Finding {
                    check: "reload",
                    ..finding
                }),
        );
        for stream in streams {
            report.add(&Facts::gather(connections, hosts, stream));
        }
        report
    }

    pub fn critical_findings(&self) -> usize {
        self.findings
            .iter()
            .filter(|finding| finding.severity == Severity::Critical)
            .count()
    }

    fn add(&mut self, facts: &Facts<'_>) {
        for (check, judge) in CHECKS {
            let object = format!("stream {}", facts.stream);
            match judge(facts) {
                Err(reason) => self.skipped.push(Skipped {
                    check,
                    object,
                    reason,
                }),
                Ok((findings, evidence)) if findings.is_empty() => self.ok.push(Passed {
                    check,
                    object,
                    evidence,
                }),
                Ok((findings, _)) => self.findings.extend(
                    findings
                        .into_iter()
                        .map(|finding| Finding { check, ..finding }),
                ),
            }
        }
        self.findings.sort_by_key(|finding| finding.severity);
    }

    pub fn text(&self) -> String {
        let mut lines = vec![format!("\nFindings: {}", self.findings.len())];
        for Finding {
            check,
            severity,
            object,
            evidence,
            recommendation,
        } in &self.findings
        {
            let (severity, evidence) = (
                format!("{severity:?}").to_uppercase(),
                evidence.replace('\n', "\n      "),
            );
            lines.push(format!(
                "  {severity}  {check}  {object}\n    evidence: {evidence}\n    recommendation: {recommendation}"
            ));
        }
        lines.push(format!("\nPassed: {}", self.ok.len()));
        lines.extend(
            self.ok
                .iter()
                .map(|each| format!("  {}, {}: {}", each.check, each.object, each.evidence)),
        );
        lines.push(format!("\nSkipped: {}", self.skipped.len()));
        lines.extend(
            self.skipped
                .iter()
                .map(|each| format!("  {}, {}: {}", each.check, each.object, each.reason)),
        );
        let urgent = self
            .findings
            .iter()
            .filter(|finding| finding.severity < Severity::Info);
        let mut steps: Vec<String> = urgent
            .map(|finding| format!("{}: {}", finding.object, finding.recommendation))
            .collect();
        steps.dedup();
        steps.extend(
            (!self.skipped.is_empty())
                .then(|| "Read why checks were skipped: they have not passed.".into()),
        );
        lines.push(
            if steps.is_empty() {
                "\nNext steps: none"
            } else {
                "\nNext steps"
            }
            .into(),
        );
        lines.extend(
            steps
                .iter()
                .zip(1..)
                .map(|(step, number)| format!("  {number}. {step}")),
        );
        lines.join("\n")
    }
}
