//! The checks of what is in ClickHouse.

use super::Severity::{Critical, Info, Warning};
use super::facts::{Facts, Target};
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
        table,
        window,
        window_setting,
        parts,
        parts_to_delay,
    } in targets
    {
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
                own.table, own.parts, own.window
            )
        })
        .collect();
    Ok((findings, each.join("; ")))
}

pub fn dead_letters(facts: &Facts<'_>) -> Verdict {
    let findings = facts.letters.as_ref().map_err(String::clone)?.iter().map(|(view, recent, all)| {
        let own = facts.hosts.iter().flat_map(|host| &host.2.views).filter(|own| view.is_empty() || own.name == *view);
        let counts = own.map(|own| facts.changes(&own.name).map(|(_, change)| change.counts.messages).sum::<u64>());
        let messages = counts.max().filter(|messages| *messages >= *recent && *messages > 0);
        let share = messages.map_or(String::new(), |messages| {
            format!(", or {:.1}% of the messages", 100.0 * *recent as f64 / messages as f64)
        });
        let high = *recent >= 100 || (*recent >= 10 && messages.is_none_or(|messages| *recent * 100 >= messages));
        let object = if view.is_empty() { format!("stream {}", facts.stream) } else { view.clone() };
        let cure = "see why with `weirhouse dead-letters list`, mend it, and run `weirhouse dead-letters replay`";
        if high { Warning } else { Info }.of(
            &object,
            format!("{recent} dead letters in {RECENT} s{share}; {all} in all"),
            cure,
        )
    });
    Ok((findings.collect(), "there are none".into()))
}
