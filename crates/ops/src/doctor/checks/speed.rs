//! Checks how efficiently the hosts make and insert each view's rows.

use weirhouse_runtime::telemetry::{Change, HostStatus};

use crate::doctor::facts::Facts;
use crate::doctor::verdict::{CheckError, Finding, Severity, Verdict};

/// Blocks are too small if there are more than this many in a second, and they average fewer messages than this.
const MANY_BLOCKS_PER_SECOND: f64 = 2.0;
const FEW_MESSAGES_PER_BLOCK: f64 = 1000.0;

/// A plugin is slow if it takes longer than this for a row, and has run for long enough to tell.
const SLOW_ROW_MICROSECONDS: f64 = 1000.0;
const MIN_MEASURED_PLUGIN_SECONDS: f64 = 1.0;
/// The decoder or a plugin is slow if it takes over this much of the workers' time.
const SLOW_STAGE_PERCENT: f64 = 50.0;
/// An insert is slow if it takes longer than both this and the stream's `flush`.
const SLOW_INSERT_SECONDS: f64 = 1.0;

/// Finds the views that make many small inserts, each of which is a part for ClickHouse to merge.
pub(super) fn small_inserts(facts: &Facts<'_>) -> Result<Verdict, CheckError> {
    let mut findings = Vec::new();
    let mut summaries = Vec::new();
    for view in facts.measured_views()? {
        let insert_rate = facts.rate(view, |change| change.counts.inserts as f64);
        if insert_rate <= 0.0 {
            continue;
        }
        let block_rate = facts.rate(view, |change| change.counts.blocks as f64);
        let row_rate = facts.rate(view, |change| change.counts.rows_out as f64);
        let message_rate = facts.rate(view, |change| change.counts.messages as f64);
        let rows_per_insert = row_rate / insert_rate;
        let messages_per_block = message_rate / block_rate;

        let evidence = format!(
            "{rows_per_insert:.0} rows an insert, {messages_per_block:.0} messages a commit, {insert_rate:.1} \
             inserts a second"
        );
        summaries.push(format!("{view} has {evidence}"));
        // It goes by messages, since a view that aggregates has few rows however large its blocks are.
        if block_rate > MANY_BLOCKS_PER_SECOND && messages_per_block < FEW_MESSAGES_PER_BLOCK {
            findings.push(Finding {
                severity: Severity::Warning,
                object: view.into(),
                evidence,
                recommendation: "each insert makes a part; raise the stream's `flush`, or `block_partitions`, or \
                                 run fewer hosts"
                    .into(),
            });
        }
    }

    if summaries.is_empty() {
        return Err(CheckError::NoInserts);
    }
    Ok(Verdict::new(findings, summaries.join("; ")))
}

/// Finds the views that one stage holds back: the plugin, the insert or the decoder.
pub(super) fn slow_views(facts: &Facts<'_>) -> Result<Verdict, CheckError> {
    let mut findings = Vec::new();
    for view in facts.measured_views()? {
        for (host, change) in facts.recent_changes(view) {
            if change.counts.blocks > 0 {
                findings.extend(judge_stages(view, host, &change, facts.flush_seconds));
            }
        }
    }
    let evidence =
        "no stage takes half of the workers, and inserts keep up with the flush interval";
    Ok(Verdict::new(findings, evidence))
}

fn judge_stages(
    view: &str,
    host: &HostStatus,
    change: &Change,
    flush_seconds: f64,
) -> Option<Finding> {
    let counts = change.counts;
    let worker_seconds = change.seconds * host.workers as f64;
    let decode_percent = 100.0 * change.decode_seconds / worker_seconds;
    // The view waits for the stream's steps as it does for its own.
    let plugin_seconds = counts.plugin_seconds + change.step_seconds;
    let plugin_percent = 100.0 * plugin_seconds / worker_seconds;
    let row_microseconds = plugin_seconds * 1e6 / counts.rows_in.max(1) as f64;
    let insert_seconds = counts.insert_seconds / counts.blocks as f64;

    let has_slow_rows =
        row_microseconds > SLOW_ROW_MICROSECONDS && plugin_seconds > MIN_MEASURED_PLUGIN_SECONDS;
    let stage = if plugin_percent > SLOW_STAGE_PERCENT || has_slow_rows {
        SlowStage::Plugin
    } else if insert_seconds > flush_seconds.max(SLOW_INSERT_SECONDS) {
        SlowStage::Insert
    } else if decode_percent > SLOW_STAGE_PERCENT {
        SlowStage::Decode
    } else {
        return None;
    };

    Some(Finding {
        severity: Severity::Warning,
        object: view.into(),
        evidence: format!(
            "the slow stage is {}: decode takes {decode_percent:.0}% of the workers, the plugin \
             {plugin_percent:.0}% at {row_microseconds:.1} µs a row, and an insert {insert_seconds:.2} s",
            stage.name()
        ),
        recommendation: stage.advice().into(),
    })
}

#[derive(Clone, Copy)]
enum SlowStage {
    Decode,
    Plugin,
    Insert,
}

impl SlowStage {
    fn name(self) -> &'static str {
        match self {
            Self::Decode => "decode",
            Self::Plugin => "plugin",
            Self::Insert => "insert",
        }
    }

    fn advice(self) -> &'static str {
        match self {
            Self::Decode => "declare only the columns that views need, or add workers",
            Self::Plugin => {
                "time it with `weirhouse try`, read fewer columns, let a `path` do its parsing, or add workers"
            }
            Self::Insert => {
                "look at the table's dependent views, its partition key and the server's load"
            }
        }
    }
}
