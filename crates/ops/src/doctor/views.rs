//! The checks of a view's progress.

use weirhouse_runtime::telemetry::{State, ViewStatus};

use super::Severity::{Critical, Info, Warning};
use super::Verdict;
use super::facts::Facts;
use crate::text::{duration, place, time};
use weirhouse_runtime::telemetry::SILENCE_SECONDS;

/// A lag of fewer offsets is a few blocks' worth, unless it is old.
const LARGE_LAG: i64 = 10_000;

/// A view is stuck while its last attempt has failed. Lag alone is not that.
pub fn stuck(facts: &Facts<'_>) -> Verdict {
    let (mut findings, hosts) = (Vec::new(), facts.hosts()?);
    for (address, host, stream) in hosts {
        let commit = stream.last_commit_at.map_or("never".into(), time);
        for (view, trouble) in stream
            .views
            .iter()
            .filter_map(|view| Some((view, view.trouble.as_ref()?)))
        {
            let (state, stored) = (
                view.state.name(),
                view.last_stored_at.map_or("never".into(), time),
            );
            let evidence = format!(
                "it is {state}{} at host {address}, {} behind, and last stored a block: {stored}. At {}: {}",
                place(trouble),
                view.lag,
                time(trouble.at),
                trouble.reason
            );
            let cure = match view.state {
                State::Held => {
                    "mend what the error names, and reload if that is the plugin or the config: the view then catches up by itself. If its table will never take the block, use `weirhouse view skip`"
                }
                _ => {
                    "the host keeps trying and loses nothing; bring back or relieve the server that the error names"
                }
            };
            findings.push(Critical.of(&view.name, evidence, cure));
        }
        let unanswered = |at: f64| {
            stream
                .last_commit_at
                .is_none_or(|commit| commit + SILENCE_SECONDS < at)
        };
        let error = stream
            .commit_error
            .as_ref()
            .filter(|error| host.now - error.at < SILENCE_SECONDS && unanswered(error.at));
        if error.is_some() || host.now - stream.last_poll_at > SILENCE_SECONDS {
            let error = error.map_or(String::new(), |error| {
                format!(". At {}: {}", time(error.at), error.reason)
            });
            let evidence = format!(
                "host {address} last polled at {}, and last committed: {commit}{error}",
                time(stream.last_poll_at)
            );
            let views: Vec<&str> = stream.views.iter().map(|view| &*view.name).collect();
            findings.push(Critical.of(
                &views.join(", "),
                evidence,
                "it waits for Kafka; check the group's coordinator and this user's access to the group",
            ));
        }
    }
    let members = facts
        .group()
        .ok()
        .and_then(|group| group.members.as_ref())
        .map_or(0, Vec::len);
    if findings.is_empty() && members > hosts.len() {
        return Err(format!(
            "only {} of {members} hosts were reached, and they have none; name each with --host",
            hosts.len()
        ));
    }
    Ok((
        findings,
        "no view has an error newer than its last stored block".into(),
    ))
}

pub fn small_inserts(facts: &Facts<'_>) -> Verdict {
    let (mut findings, mut sizes) = (Vec::new(), Vec::new());
    for view in facts.measured_views()? {
        let (inserts, blocks) = (
            facts.rate(view, |own| own.counts.inserts as f64),
            facts.rate(view, |own| own.counts.blocks as f64),
        );
        if inserts > 0.0 {
            let (rows, messages) = (
                facts.rate(view, |own| own.counts.rows_out as f64),
                facts.rate(view, |own| own.counts.messages as f64),
            );
            let evidence = format!(
                "{:.0} rows an insert, {:.0} messages a commit, {inserts:.1} inserts a second",
                rows / inserts,
                messages / blocks
            );
            sizes.push(format!("{view} has {evidence}"));
            // An aggregate's inserts are small however large its blocks are.
            if blocks > 2.0 && messages / blocks < 1000.0 {
                findings.push(Warning.of(
                    view,
                    evidence,
                    "each insert makes a part; raise the stream's `flush`, or `block_partitions`, or run fewer hosts",
                ));
            }
        }
    }
    if sizes.is_empty() {
        Err("nothing was inserted lately".into())
    } else {
        Ok((findings, sizes.join("; ")))
    }
}

pub fn slow(facts: &Facts<'_>) -> Verdict {
    let mut findings = Vec::new();
    for view in facts.measured_views()? {
        for (host, change) in facts
            .changes(view)
            .filter(|(_, change)| change.counts.blocks > 0)
        {
            let (counts, pool) = (change.counts, change.seconds * host.workers as f64);
            let (insert, each) = (
                counts.insert_seconds / counts.blocks as f64,
                counts.plugin_seconds * 1e6 / counts.rows_in.max(1) as f64,
            );
            let (stage, cure) = match () {
                () if counts.plugin_seconds > pool / 2.0
                    || (each > 1000.0 && counts.plugin_seconds > 1.0) =>
                {
                    (
                        "plugin",
                        "time it with `weirhouse try`, read fewer columns, let a `path` do its parsing, or add workers",
                    )
                }
                () if insert > facts.flush.max(1.0) => (
                    "insert",
                    "look at the table's dependent views, its partition key and the server's load",
                ),
                () if change.decode_seconds > pool / 2.0 => (
                    "decode",
                    "declare only the columns that views need, or add workers",
                ),
                () => continue,
            };
            let [decode, plugin] = [change.decode_seconds, counts.plugin_seconds]
                .map(|seconds| 100.0 * seconds / pool);
            let evidence = format!(
                "the slow stage is {stage}: decode takes {decode:.0}% of the workers, the plugin {plugin:.0}% at {each:.1} µs a row, and an insert {insert:.2} s"
            );
            findings.push(Warning.of(view, evidence, cure));
        }
    }
    Ok((
        findings,
        "no stage takes half of the workers, and inserts keep up with the flush interval".into(),
    ))
}

fn spread(view: &ViewStatus) -> (String, bool) {
    let mut cursors: Vec<_> = view.cursors.iter().collect();
    cursors.sort_by_key(|cursor| -cursor.lag);
    let (most, others) = (
        cursors.first().map_or(0, |cursor| cursor.lag),
        cursors.len().saturating_sub(1) as i64,
    );
    let worst: Vec<String> = cursors
        .iter()
        .take(3)
        .map(|own| format!("{} on {} partition {}", own.lag, own.topic, own.partition))
        .collect();
    let skewed = others > 0 && most >= LARGE_LAG && most > 5 * (view.lag - most) / others;
    (
        format!(
            "{}{}",
            if skewed { "skewed: " } else { "" },
            worst.join(", ")
        ),
        skewed,
    )
}

pub fn lag(facts: &Facts<'_>) -> Verdict {
    let (mut findings, group) = (Vec::new(), facts.group()?);
    for view in group
        .views
        .iter()
        .filter(|view| view.state != State::Removed)
    {
        if view.lag_unknown {
            let evidence = format!(
                "its lag is unknown, and at least {}: Kafka does not say where some partition ends",
                view.lag
            );
            findings.push(Warning.of(
                &view.name,
                evidence,
                "check that the stream's topics exist, and that each partition has a leader",
            ));
            continue;
        }
        let age = view.lag_seconds.unwrap_or(0.0);
        let (old, fresh) = (
            age > 60.0 + 3.0 * facts.flush,
            view.state == State::Running && age < 3.0 * facts.flush + 2.0,
        );
        if view.lag == 0 || (!old && (view.lag < LARGE_LAG || fresh)) {
            continue;
        }
        let consumed = facts.rate(&view.name, |change| change.counts.messages as f64);
        let produced = (consumed
            + facts.rate(&view.name, |change| (change.lag - change.lag_before) as f64))
        .max(0.0);
        let (partitions, skewed) = spread(view);
        let speeds =
            format!("it consumes {consumed:.0} messages a second while {produced:.0} are produced");
        let (severity, outlook, cure) = match view.state {
            State::Paused => (
                Info,
                "it is paused".into(),
                "set paused = false and reload, before retention overtakes it",
            ),
            State::Unknown => (
                Warning,
                "no host has said how fast it consumes".into(),
                "start a host, or name it with --host",
            ),
            _ if consumed > produced => (
                Info,
                format!(
                    "{speeds}, so it catches up in {}",
                    duration(view.lag as f64 / (consumed - produced))
                ),
                "wait",
            ),
            _ if skewed => (
                Warning,
                format!("{speeds}, so it never catches up"),
                "see the other findings, and spread the producer's keys over the partitions",
            ),
            _ => (
                Warning,
                format!("{speeds}, so it never catches up"),
                "see the other findings, or add workers or hosts",
            ),
        };
        findings.push(severity.of(
            &view.name,
            format!(
                "it is {} offsets and {} behind ({partitions}); {outlook}",
                view.lag,
                duration(age)
            ),
            cure,
        ));
    }
    let lags: Vec<String> = group
        .views
        .iter()
        .map(|view| format!("{} is {} behind", view.name, view.lag))
        .collect();
    Ok((findings, lags.join("; ")))
}

pub fn retention(facts: &Facts<'_>) -> Verdict {
    let findings = facts.group()?.views.iter().filter_map(|view| {
        let near = view.cursors.iter().filter(|cursor| cursor.retention.is_some());
        let worst = near.clone().min_by_key(|cursor| cursor.offset - cursor.earliest)?;
        let (topic, partition, count) = (&worst.topic, worst.partition, near.count());
        let evidence =
            format!("on {count} partitions, such as {topic} partition {partition}: {}", worst.retention.as_ref()?);
        Some(match worst.offset < worst.earliest {
            true => Critical.of(
                &view.name,
                evidence,
                "those messages are gone; stop the hosts and accept that with `weirhouse view skip`",
            ),
            false => Warning.of(
                &view.name,
                evidence,
                "let the view go on, or raise the topic's retention.ms and retention.bytes",
            ),
        })
    });
    Ok((
        findings.collect(),
        "no cursor is near what retention removes".into(),
    ))
}

#[cfg(test)]
mod tests {
    use weirhouse_runtime::telemetry::{HostStatus, Notice, StreamStatus};

    use super::*;

    #[test]
    fn a_host_is_stuck_once_its_commits_have_failed_for_long() {
        let now = 10.0 * SILENCE_SECONDS;
        let evidence = |last_commit_at, failed: bool| {
            let commit_error = failed.then(|| Notice {
                at: now,
                reason: "no coordinator".into(),
                ..Notice::default()
            });
            let stream = StreamStatus {
                last_poll_at: now,
                last_commit_at,
                commit_error,
                ..StreamStatus::default()
            };
            let findings = stuck(&Facts::of_host(
                now,
                &HostStatus {
                    now,
                    ..HostStatus::default()
                },
                &stream,
            ))
            .unwrap()
            .0;
            findings
                .into_iter()
                .map(|finding| finding.evidence)
                .collect::<String>()
        };
        assert!(evidence(Some(now - 2.0 * SILENCE_SECONDS), true).ends_with("no coordinator"));
        assert_eq!(
            evidence(Some(now - 1.0), true) + &evidence(Some(0.0), false),
            ""
        );
    }
}
