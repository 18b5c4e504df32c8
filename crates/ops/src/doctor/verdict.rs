//! What a check can conclude.

use serde::Serialize;
use weirhouse_runtime::StreamError;

/// From the most urgent to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Severity {
    /// Rows are not being stored, or have been lost.
    Critical,
    /// It will become a problem if it is left.
    Warning,
    Info,
}

/// One thing that is wrong. Its JSON is public.
#[derive(Debug, Serialize)]
pub(super) struct Finding {
    pub severity: Severity,
    /// What it is about: a view, a host, a broker or the like.
    pub object: String,
    /// What was seen.
    pub evidence: String,
    /// What to do.
    pub recommendation: String,
}

/// The result of a check that could be made.
#[derive(Debug)]
pub(super) enum Verdict {
    Passed {
        evidence: String,
    },
    /// It has at least one finding.
    Found(Vec<Finding>),
}

/// Why a check could not be made. It is then reported as skipped, and never as passed.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum CheckError {
    #[error(transparent)]
    Group(#[from] StreamError),
    #[error(transparent)]
    Kafka(#[from] weirhouse_kafka::Error),
    #[error(transparent)]
    ClickHouse(#[from] weirhouse_clickhouse::Error),
    #[error("Kafka does not answer")]
    KafkaIsDown,
    #[error("Kafka does not describe the group")]
    GroupNotDescribed,
    #[error("the brokers have no broker.rack")]
    NoRacks,
    #[error("no running host was reached; start one, or name its admin address with --host")]
    NoHost,
    #[error(
        "only {reached} of {members} hosts were reached, and they have none; name each with --host"
    )]
    HostsMissing { reached: usize, members: usize },
    #[error(
        "only {reached} of {members} hosts were reached; name each with --host to compare them"
    )]
    HostsNotCompared { reached: usize, members: usize },
    #[error("the host has only just started")]
    NoRates,
    #[error("the host has no statistics yet; they come every few seconds while it has partitions")]
    NoStatistics,
    #[error("nothing was inserted lately")]
    NoInserts,
}

impl From<&CheckError> for CheckError {
    /// Lets a check use `?` on a fact that it only borrows.
    fn from(error: &CheckError) -> Self {
        error.clone()
    }
}

impl Severity {
    pub(super) fn heading(self) -> &'static str {
        match self {
            Self::Critical => "CRITICAL",
            Self::Warning => "WARNING",
            Self::Info => "INFO",
        }
    }
}

impl Verdict {
    /// A check with no findings has passed.
    pub(super) fn new(findings: Vec<Finding>, evidence_if_passed: impl Into<String>) -> Self {
        if findings.is_empty() {
            let evidence = evidence_if_passed.into();
            return Self::Passed { evidence };
        }
        Self::Found(findings)
    }

    #[cfg(test)]
    pub(super) fn findings(&self) -> &[Finding] {
        match self {
            Self::Passed { .. } => &[],
            Self::Found(findings) => findings,
        }
    }
}
