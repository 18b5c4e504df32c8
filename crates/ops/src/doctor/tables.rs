//! The checks of what is in ClickHouse.

use weirhouse_clickhouse::Window;

use super::Severity::{Critical, Info, Warning};
use super::facts::{Facts, LetterCount, Target};
use super::{RECENT, Verdict};
use crate::text::duration;

/// Seconds for which a table should remember a token: the time to replace a host that died.
const RECOVERY: f64 = 600.0;

pub fn targets(facts: &Facts<'_>) -> Verdict {
    let refusals = facts.refusals.iter().map(|(view, cause)| {
        Critical.of(
            view,
            cause.clone(),
            "do what the error says, and confirm it with `weirhouse check`",
        )
    });
    let mut findings: Vec<_> = refusals.collect();
    let targets = match &facts.targets {
        Err(why) if findings.is_empty() => return Err(why.clone()),
        targets => targets.as_deref().unwrap_or_default(),
    };
    for Target {
        view,
        window,
        parts,
    } in targets
    {
        let Window {
            table,
            setting: window_setting,
            size: window,
            parts_to_delay,
        } = window;
        if *parts_to_delay > 0 && *parts >= (parts_to_delay / 2).min(300) {
            let evidence = format!(
                "{table} has {parts} parts in one partition, and the server slows inserts at {parts_to_delay}"
            );
            let severity = if parts >= parts_to_delay {
                Critical
            } else {
                Warning
            };
            findings.push(severity.of(
                view,
                evidence,
                "check that merges run and keep up; raise `flush`, or use a coarser PARTITION BY",
            ));
        }
        // With no host to ask, a stream with traffic seals a block in each flush interval.
        let rate = if facts.hosts.is_empty() {
            1.0 / facts.flush
        } else {
            facts.rate(view, |change| change.counts.blocks as f64)
        };
        if *window > 0 && (*window as f64) < rate * RECOVERY {
            let (kept, wanted) = (
                duration(*window as f64 / rate),
                (rate * 3600.0).max(10_000.0).ceil(),
            );
            let evidence = format!(
                "at {rate:.1} inserts a second, the window of {window} on {table} remembers a token for {kept}; a later recovery repeats rows"
            );
            findings.push(Warning.of(
                view,
                evidence,
                format!("ALTER TABLE {table} MODIFY SETTING {window_setting} = {wanted}"),
            ));
        }
    }
    let each: Vec<String> = targets
        .iter()
        .map(|own| {
            format!(
                "{} has {} parts and a window of {}",
                own.window.table, own.parts, own.window.size
            )
        })
        .collect();
    Ok((findings, each.join("; ")))
}

/// The most messages that one of the views has taken lately. An empty name stands for all views.
fn recent_messages(facts: &Facts<'_>, view: &str) -> u64 {
    let views = facts.hosts.iter().flat_map(|(_, _, stream)| &stream.views);
    let named = views.filter(|status| view.is_empty() || status.name == view);
    let counts = named.map(|status| {
        facts
            .changes(&status.name)
            .map(|(_, change)| change.counts.messages)
            .sum()
    });
    counts.max().unwrap_or(0)
}

pub fn dead_letters(facts: &Facts<'_>) -> Verdict {
    let mut findings = Vec::new();
    for LetterCount {
        view_name,
        recent,
        total,
    } in facts.letters.as_ref().map_err(String::clone)?
    {
        let messages = recent_messages(facts, view_name);
        let share_is_known = messages > 0 && messages >= *recent;
        let mut share = String::new();
        if share_is_known {
            share = format!(
                ", or {:.1}% of the messages",
                100.0 * *recent as f64 / messages as f64
            );
        }
        let is_high =
            *recent >= 100 || (*recent >= 10 && (!share_is_known || recent * 100 >= messages));
        let severity = if is_high { Warning } else { Info };
        let object = if view_name.is_empty() {
            format!("stream {}", facts.stream)
        } else {
            view_name.clone()
        };
        findings.push(severity.of(
            &object,
            format!("{recent} dead letters in {RECENT} s{share}; {total} in all"),
            "see why with `weirhouse dead-letters list`, mend it, and run `weirhouse dead-letters replay`",
        ));
    }
    Ok((findings, "there are none".into()))
}
