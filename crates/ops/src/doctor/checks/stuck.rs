//! Checks that every view can make progress.

use weirhouse_runtime::telemetry::{Notice, SILENCE_SECONDS, State, ViewStatus};

use crate::doctor::facts::Facts;
use crate::doctor::verdict::{CheckError, Finding, Severity, Verdict};
use crate::hosts::HostedStream;
use crate::text::{format_place, format_time};

/// Finds the views whose last attempt has failed, and the hosts that Kafka does not answer. Lag alone is neither.
pub(super) fn stuck_views(facts: &Facts<'_>) -> Result<Verdict, CheckError> {
    let hosts = facts.require_hosts()?;
    let mut findings = Vec::new();
    for hosted in hosts {
        for view in &hosted.stream.views {
            findings.extend(judge_view(hosted.address, view));
        }
        findings.extend(judge_kafka_contact(hosted));
    }

    // A view could be stuck on a host that was not asked.
    if findings.is_empty()
        && let Ok(group) = &facts.group
        && let Some(members) = &group.members
        && members.len() > hosts.len()
    {
        return Err(CheckError::HostsMissing {
            reached: hosts.len(),
            members: members.len(),
        });
    }
    let evidence = "no view has an error newer than its last stored block";
    Ok(Verdict::new(findings, evidence))
}

fn judge_view(host_address: &str, view: &ViewStatus) -> Option<Finding> {
    let error = view.trouble.as_ref()?;
    let state = view.state.name();
    let place = format_place(error);
    let lag = view.lag;
    let last_stored = time_or_never(view.last_stored_at);
    let evidence = format!(
        "it is {state}{place} at host {host_address}, {lag} behind, and last stored a block: {last_stored}. {}",
        describe(error)
    );

    let advice = if view.state == State::Held {
        "fix what the error names, and reload if that is the plugin or the config: the view then catches up by \
         itself. If its table will never take the block, use `weirhouse view skip`"
    } else {
        "the host keeps trying and loses nothing; bring back or relieve the server that the error names"
    };
    Some(Finding {
        severity: Severity::Critical,
        object: view.name.clone(),
        evidence,
        recommendation: advice.into(),
    })
}

/// Finds a host that has not polled for a long time, or whose commits have long been failing.
fn judge_kafka_contact(hosted: &HostedStream<'_>) -> Option<Finding> {
    let stream = hosted.stream;
    let commit_error = lasting_commit_error(hosted);
    let has_stopped_polling = hosted.host.now - stream.last_poll_at > SILENCE_SECONDS;
    if commit_error.is_none() && !has_stopped_polling {
        return None;
    }

    let mut evidence = format!(
        "host {} last polled at {}, and last committed: {}",
        hosted.address,
        format_time(stream.last_poll_at),
        time_or_never(stream.last_commit_at)
    );
    if let Some(error) = commit_error {
        evidence += &format!(". {}", describe(error));
    }
    let view_names: Vec<&str> = stream.views.iter().map(|view| view.name.as_str()).collect();
    Some(Finding {
        severity: Severity::Critical,
        object: view_names.join(", "),
        evidence,
        recommendation:
            "it waits for Kafka; check the group's coordinator and this user's access to the group"
                .into(),
    })
}

/// The last commit's error, if it is recent and no commit had succeeded for a long time before it.
fn lasting_commit_error<'a>(hosted: &HostedStream<'a>) -> Option<&'a Notice> {
    let error = hosted.stream.commit_error.as_ref()?;
    let is_recent = hosted.host.now - error.at < SILENCE_SECONDS;
    let has_lasted = match hosted.stream.last_commit_at {
        Some(last_commit_at) => last_commit_at + SILENCE_SECONDS < error.at,
        None => true,
    };
    if is_recent && has_lasted {
        Some(error)
    } else {
        None
    }
}

fn describe(error: &Notice) -> String {
    format!("At {}: {}", format_time(error.at), error.reason)
}

fn time_or_never(time: Option<f64>) -> String {
    time.map_or("never".into(), format_time)
}

#[cfg(test)]
mod tests {
    use weirhouse_runtime::telemetry::{HostStatus, StreamStatus};

    use super::*;

    const NOW: f64 = 10.0 * SILENCE_SECONDS;

    /// The verdict on a host that has just polled.
    fn check_host(last_commit_at: f64, commit_error: Option<Notice>) -> Verdict {
        let host = HostStatus {
            now: NOW,
            ..HostStatus::default()
        };
        let stream = StreamStatus {
            last_poll_at: NOW,
            last_commit_at: Some(last_commit_at),
            commit_error,
            ..StreamStatus::default()
        };
        stuck_views(&Facts::of_host(&host, &stream)).unwrap()
    }

    #[test]
    fn a_host_is_stuck_once_its_commits_have_failed_for_long() {
        let error = Notice::new(NOW, "no coordinator");

        let verdict = check_host(NOW - 2.0 * SILENCE_SECONDS, Some(error));

        assert!(verdict.findings()[0].evidence.ends_with("no coordinator"));
    }

    #[test]
    fn a_host_whose_commits_have_only_just_failed_is_not_stuck() {
        let error = Notice::new(NOW, "no coordinator");

        let verdict = check_host(NOW - 1.0, Some(error));

        assert!(verdict.findings().is_empty(), "{verdict:?}");
    }

    #[test]
    fn a_host_with_an_old_commit_and_no_error_is_not_stuck() {
        let verdict = check_host(0.0, None);

        assert!(verdict.findings().is_empty(), "{verdict:?}");
    }
}
