//! Checks how far each view is behind the end of its topics, and how near to their start.

use std::cmp::Reverse;

use weirhouse_runtime::telemetry::{CursorStatus, State, ViewStatus};

use crate::doctor::facts::Facts;
use crate::doctor::verdict::{CheckError, Finding, Severity, Verdict};
use crate::text::format_duration;

/// A lag of fewer offsets is only a few blocks' worth.
const LARGE_LAG: i64 = 10_000;

/// A healthy view is behind by up to this many flush intervals. Its lag is fresh for a little longer than that, and
/// old when it is much longer.
const USUAL_FLUSHES_BEHIND: f64 = 3.0;
const FRESH_EXTRA_SECONDS: f64 = 2.0;
const OLD_EXTRA_SECONDS: f64 = 60.0;

/// Lag is skewed if one partition has over this many times the mean lag of the others.
const SKEW_FACTOR: i64 = 5;
/// How many of the partitions with the most lag are named.
const PARTITIONS_NAMED: usize = 3;

/// Finds the views that are behind, and says whether they will catch up.
pub(super) fn lag(facts: &Facts<'_>) -> Result<Verdict, CheckError> {
    let mut findings = Vec::new();
    let mut summaries = Vec::new();
    for view in &facts.group.as_ref()?.views {
        summaries.push(format!("{} is {} behind", view.name, view.lag));
        if view.state == State::Removed {
            continue;
        }
        if view.lag_unknown {
            findings.push(unknown_lag(view));
        } else if is_behind(view, facts.flush_seconds) {
            findings.push(judge_lag(facts, view));
        }
    }
    Ok(Verdict::new(findings, summaries.join("; ")))
}

fn unknown_lag(view: &ViewStatus) -> Finding {
    Finding {
        severity: Severity::Warning,
        object: view.name.clone(),
        evidence: format!(
            "its lag is unknown, and at least {}: Kafka does not say where some partition ends",
            view.lag
        ),
        recommendation:
            "check that the stream's topics exist, and that each partition has a leader".into(),
    }
}

/// Any lag counts once it is old. A large one counts unless it is fresh, as on a busy topic.
fn is_behind(view: &ViewStatus, flush_seconds: f64) -> bool {
    if view.lag == 0 {
        return false;
    }
    let age = view.lag_seconds.unwrap_or(0.0);
    let usual_age = USUAL_FLUSHES_BEHIND * flush_seconds;
    let is_old = age > usual_age + OLD_EXTRA_SECONDS;
    let is_fresh = view.state == State::Running && age < usual_age + FRESH_EXTRA_SECONDS;
    is_old || (view.lag >= LARGE_LAG && !is_fresh)
}

fn judge_lag(facts: &Facts<'_>, view: &ViewStatus) -> Finding {
    let outlook = Outlook::of(facts, view);
    let age = format_duration(view.lag_seconds.unwrap_or(0.0));
    Finding {
        severity: outlook.severity,
        object: view.name.clone(),
        evidence: format!(
            "it is {} offsets and {age} behind ({}); {}",
            view.lag,
            describe_worst_partitions(view),
            outlook.forecast
        ),
        recommendation: outlook.advice.into(),
    }
}

/// What will become of a view's lag.
struct Outlook {
    severity: Severity,
    forecast: String,
    advice: &'static str,
}

impl Outlook {
    fn of(facts: &Facts<'_>, view: &ViewStatus) -> Self {
        match view.state {
            State::Paused => Self {
                severity: Severity::Info,
                forecast: "it is paused".into(),
                advice: "set paused = false and reload, before retention overtakes it",
            },
            State::Unknown => Self {
                severity: Severity::Warning,
                forecast: "no host has said how fast it consumes".into(),
                advice: "start a host, or name it with --host",
            },
            _ => Self::from_rates(facts, view),
        }
    }

    fn from_rates(facts: &Facts<'_>, view: &ViewStatus) -> Self {
        let consumed = facts.rate(&view.name, |change| change.counts.messages as f64);
        let lag_growth = facts.rate(&view.name, |change| (change.lag - change.lag_before) as f64);
        let produced = (consumed + lag_growth).max(0.0);
        let rates =
            format!("it consumes {consumed:.0} messages a second while {produced:.0} are produced");

        if consumed > produced {
            let time_left = format_duration(view.lag as f64 / (consumed - produced));
            return Self {
                severity: Severity::Info,
                forecast: format!("{rates}, so it catches up in {time_left}"),
                advice: "wait",
            };
        }
        let advice = if is_skewed(view) {
            "see the other findings, and spread the producer's keys over the partitions"
        } else {
            "see the other findings, or add workers or hosts"
        };
        Self {
            severity: Severity::Warning,
            forecast: format!("{rates}, so it never catches up"),
            advice,
        }
    }
}

fn is_skewed(view: &ViewStatus) -> bool {
    let worst = view
        .cursors
        .iter()
        .map(|cursor| cursor.lag)
        .max()
        .unwrap_or(0);
    let other_partitions = view.cursors.len().saturating_sub(1) as i64;
    if other_partitions == 0 || worst < LARGE_LAG {
        return false;
    }
    worst > SKEW_FACTOR * (view.lag - worst) / other_partitions
}

fn describe_worst_partitions(view: &ViewStatus) -> String {
    let mut cursors: Vec<&CursorStatus> = view.cursors.iter().collect();
    cursors.sort_by_key(|cursor| Reverse(cursor.lag));
    let worst: Vec<String> = cursors
        .iter()
        .take(PARTITIONS_NAMED)
        .map(|cursor| {
            format!(
                "{} on {} partition {}",
                cursor.lag, cursor.topic, cursor.partition
            )
        })
        .collect();

    let prefix = if is_skewed(view) { "skewed: " } else { "" };
    format!("{prefix}{}", worst.join(", "))
}

/// Finds the views whose unread messages Kafka's retention will soon remove, or has removed.
pub(super) fn retention(facts: &Facts<'_>) -> Result<Verdict, CheckError> {
    let views = &facts.group.as_ref()?.views;
    let findings = views.iter().filter_map(judge_retention).collect();
    Ok(Verdict::new(
        findings,
        "no cursor is near what retention removes",
    ))
}

fn judge_retention(view: &ViewStatus) -> Option<Finding> {
    let at_risk: Vec<&CursorStatus> = view
        .cursors
        .iter()
        .filter(|cursor| cursor.retention.is_some())
        .collect();
    let worst = at_risk
        .iter()
        .min_by_key(|cursor| cursor.offset - cursor.earliest)?;
    let evidence = format!(
        "on {} partitions, such as {} partition {}: {}",
        at_risk.len(),
        worst.topic,
        worst.partition,
        worst.retention.as_ref()?
    );

    if worst.offset < worst.earliest {
        return Some(Finding {
            severity: Severity::Critical,
            object: view.name.clone(),
            evidence,
            recommendation: "those messages are gone; accept that with `weirhouse view skip`"
                .into(),
        });
    }
    Some(Finding {
        severity: Severity::Warning,
        object: view.name.clone(),
        evidence,
        recommendation: "let the view go on, or raise the topic's retention.ms and retention.bytes"
            .into(),
    })
}
