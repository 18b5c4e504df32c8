//! Reads given ranges of a topic to their ends, outside the stream.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::Receiver;
use weirhouse_decode::{Message, Messages};
use weirhouse_kafka::{Fetched, Reader, Record, Settings};
use weirhouse_ledger::{Failure, FailureKind, Range};

use crate::batch::{MAX_BYTES, MAX_MESSAGES};
use crate::{Host, Problem};

/// How long a range may give nothing before the attempt is given up.
const STALL: Duration = Duration::from_secs(15);

pub(crate) fn copy(record: Record<'_>, into: &mut Messages) {
    into.push(Message {
        offset: record.offset(),
        timestamp: record.timestamp(),
        key: record.key(),
        value: record.value(),
    });
    record.headers(|name, value| into.push_header(name, value));
}

pub(crate) fn read_failure(error: &weirhouse_kafka::Error, partition: i32, offset: i64) -> Failure {
    let kind = if error.needs_person || error.is_out_of_range() {
        FailureKind::NeedsPerson
    } else {
        FailureKind::TryAgain
    };
    let reason = match error.is_out_of_range() {
        true => format!(
            "offset {offset} is not in partition {partition}: retention has removed it, or the log was cut. \
             To go on without those messages, stop the hosts and run `weirhouse view skip`"
        ),
        false => error.to_string(),
    };
    Failure { kind, reason }
}

/// A reader of a few partitions, and a channel on which to wait until it has something.
pub(crate) fn blocking_reader(
    settings: &Settings,
    topics: &[String],
) -> Result<(Reader, Receiver<()>), weirhouse_kafka::Error> {
    let (wake, woken) = crossbeam_channel::bounded(1);
    Ok((
        Reader::new(
            settings,
            topics,
            1,
            Arc::new(move || wake.try_send(()).unwrap_or(())),
        )?,
        woken,
    ))
}

/// Gives the messages of these ranges in batches, each partition's in order.
pub(crate) fn read_ranges(
    host: &Host,
    topic: &str,
    ranges: &[Range],
    mut each: impl FnMut(i32, &Messages),
) -> Result<(), Failure> {
    let (mut reader, woken) =
        blocking_reader(&host.config.kafka, &[topic.into()]).map_err(Problem::from)?;
    let mut open = BTreeMap::new();
    for range in ranges {
        reader
            .start(0, range.partition, range.start)
            .map_err(Problem::from)?;
        open.insert(range.partition, (*range, Messages::default()));
    }
    while !open.is_empty() {
        let (mut failure, mut any) = (None, false);
        reader.read(usize::MAX, |_, partition, fetched| {
            let Some((range, messages)) = open
                .get_mut(&partition)
                .filter(|(range, _)| range.start < range.end)
            else {
                return;
            };
            any = true;
            match fetched {
                Fetched::Record(record) => {
                    range.start = record.offset() + 1;
                    if range.start <= range.end {
                        copy(record, messages);
                    }
                }
                Fetched::End(offset) => range.start = range.start.max(offset),
                Fetched::Failed(error) => {
                    failure = Some(read_failure(&error, partition, range.start))
                }
            }
            if range.start >= range.end
                || messages.len() >= MAX_MESSAGES
                || messages.bytes() >= MAX_BYTES
            {
                each(partition, &std::mem::take(messages));
            }
        });
        failure.map_or(Ok(()), Err)?;
        open.extract_if(.., |_, (range, _)| range.start >= range.end)
            .for_each(|(partition, _)| reader.stop(0, partition));
        if !any && woken.recv_timeout(STALL).is_err() {
            return Err(
                Problem::outage("Kafka gives no more of a block that must be read again").into(),
            );
        }
    }
    Ok(())
}
