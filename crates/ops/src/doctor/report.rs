//! Runs every check, and collects the verdicts for the operator.

use serde::Serialize;
use weirhouse_runtime::StreamConfig;

use super::checks::{STREAM_CHECKS, unapplied_reloads};
use super::facts::Facts;
use super::gather::gather_facts;
use super::verdict::{Finding, Severity, Verdict};
use crate::connections::Connections;
use crate::hosts::Hosts;

/// The verdict of every check on every stream. Its JSON is public.
#[derive(Default, Serialize)]
pub struct Report {
    /// The most urgent come first.
    findings: Vec<ReportedFinding>,
    #[serde(rename = "ok")]
    passed: Vec<PassedCheck>,
    skipped: Vec<SkippedCheck>,
}

#[derive(Serialize)]
struct ReportedFinding {
    check: &'static str,
    #[serde(flatten)]
    finding: Finding,
}

#[derive(Serialize)]
struct PassedCheck {
    check: &'static str,
    object: String,
    evidence: String,
}

#[derive(Serialize)]
struct SkippedCheck {
    check: &'static str,
    object: String,
    reason: String,
}

impl Report {
    /// Runs every check. It cannot fail: a server that does not answer is a finding, or a reason to skip a check.
    pub fn gather(connections: &Connections, hosts: &Hosts, streams: &[StreamConfig]) -> Self {
        let mut report = Self::default();
        report.add_findings("reload", unapplied_reloads(hosts));
        for stream in streams {
            report.check_stream(&gather_facts(connections, hosts, stream));
        }
        report
            .findings
            .sort_by_key(|reported| reported.finding.severity);
        report
    }

    fn check_stream(&mut self, facts: &Facts<'_>) {
        for (check, run) in STREAM_CHECKS {
            let object = format!("stream {}", facts.stream_name);
            match run(facts) {
                Ok(Verdict::Found(findings)) => self.add_findings(check, findings),
                Ok(Verdict::Passed { evidence }) => self.passed.push(PassedCheck {
                    check,
                    object,
                    evidence,
                }),
                Err(error) => self.skipped.push(SkippedCheck {
                    check,
                    object,
                    reason: error.to_string(),
                }),
            }
        }
    }

    fn add_findings(&mut self, check: &'static str, findings: Vec<Finding>) {
        for finding in findings {
            self.findings.push(ReportedFinding { check, finding });
        }
    }

    /// How many findings mean that rows are not being stored, or have been lost.
    pub fn critical_findings(&self) -> usize {
        self.findings
            .iter()
            .filter(|reported| reported.finding.severity == Severity::Critical)
            .count()
    }

    /// The report for a terminal: the findings, the checks that passed and were skipped, and the next steps.
    pub fn to_text(&self) -> String {
        let mut lines = vec![format!("\nFindings: {}", self.findings.len())];
        for ReportedFinding { check, finding } in &self.findings {
            let severity = finding.severity.heading();
            let evidence = finding.evidence.replace('\n', "\n      ");
            lines.push(format!("  {severity}  {check}  {}", finding.object));
            lines.push(format!("    evidence: {evidence}"));
            lines.push(format!("    recommendation: {}", finding.recommendation));
        }

        lines.push(format!("\nPassed: {}", self.passed.len()));
        for passed in &self.passed {
            lines.push(format!(
                "  {}, {}: {}",
                passed.check, passed.object, passed.evidence
            ));
        }

        lines.push(format!("\nSkipped: {}", self.skipped.len()));
        for skipped in &self.skipped {
            lines.push(format!(
                "  {}, {}: {}",
                skipped.check, skipped.object, skipped.reason
            ));
        }

        let steps = self.next_steps();
        if steps.is_empty() {
            lines.push("\nNext steps: none".to_owned());
        } else {
            lines.push("\nNext steps".to_owned());
        }
        for (number, step) in (1..).zip(steps) {
            lines.push(format!("  {number}. {step}"));
        }
        lines.join("\n")
    }

    fn next_steps(&self) -> Vec<String> {
        let mut steps = Vec::new();
        for ReportedFinding { finding, .. } in &self.findings {
            if finding.severity != Severity::Info {
                steps.push(format!("{}: {}", finding.object, finding.recommendation));
            }
        }
        steps.dedup();

        if !self.skipped.is_empty() {
            steps.push("Read why checks were skipped: they have not passed.".to_owned());
        }
        steps
    }
}
