//! Tells a view that fails on most rows from one that has met some bad ones, by a sample of messages.

use std::sync::Arc;

use weirhouse_model::{Failure, Messages, Range};
use weirhouse_sandbox::RowFailurePolicy;
use weirhouse_transform::Batch;

use super::probe::{Answer, Probe};
use crate::Host;
use crate::fetcher::RangeReader;

/// About how many messages are sampled.
const SAMPLED_MESSAGES: u64 = 31;

/// Why one message is refused, if most of those in the ranges are.
pub(super) async fn reason_if_most_fail(
    host: &Host,
    probe: &Probe,
    ranges: &[Range],
) -> Result<Option<String>, Failure> {
    let sample = read_sample(host, ranges).await?;

    let mut reasons = Vec::new();
    for message in &sample {
        if let Some(reason) = refusal_of(probe, message.clone()).await? {
            reasons.push(reason);
        }
    }
    if reasons.len() * 2 > sample.len() {
        return Ok(reasons.pop());
    }
    Ok(None)
}

/// Messages from all over the ranges, each as a batch of its own.
///
/// One is taken from each stretch of equal length. Its place there varies, or a topic on which every tenth
/// message is bad might give only those.
async fn read_sample(host: &Host, ranges: &[Range]) -> Result<Vec<Batch>, Failure> {
    let offset_count: i64 = ranges.iter().map(|range| range.end - range.start).sum();
    let stretch = offset_count
        .unsigned_abs()
        .div_ceil(SAMPLED_MESSAGES)
        .max(1);
    let random_place = || ((host.services().random)() % u128::from(stretch)) as u64;

    let account = host.budget().open_account(Arc::default());
    let mut reader = RangeReader::new(host, account, ranges);
    let mut sample = Vec::new();
    let mut messages_read = 0;
    let mut next_sampled = random_place();
    while let Some(chunk) = reader.next().await? {
        for index in 0..chunk.messages.len() {
            if messages_read == next_sampled {
                let mut message = Messages::default();
                message.push_from(&chunk.messages, index);
                sample.push(Batch::new(
                    chunk.partition,
                    message,
                    RowFailurePolicy::AlwaysReject,
                ));
                next_sampled = sample.len() as u64 * stretch + random_place();
            }
            messages_read += 1;
        }
    }
    Ok(sample)
}

/// Why some row of a single message is refused, if one is.
async fn refusal_of(probe: &Probe, message: Batch) -> Result<Option<String>, Failure> {
    let Some((checks, _)) = probe.next_slice(probe.start(message)).await? else {
        return Ok(None);
    };
    let reason = match probe.ask(&checks).await? {
        Answer::Refuses(rows) => rows.into_values().next(),
        Answer::RefusesSome(reason) => Some(reason),
    };
    Ok(reason)
}
