//! Measures how much a topic's messages grow when they are decompressed.
//!
//! librdkafka counts bytes on the wire only for a whole client. So each measurement has a client of its
//! own, which reads a few small fetches of one partition and throws them away.
//!
//! The *probe* is the thread that does this, so that the fetcher's thread never waits for a broker.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use weirhouse_kafka::{
    FetchClient, FetchOptions, Fetched, MESSAGE_OVERHEAD, RecordStorage, Settings,
};
use weirhouse_model::{TopicName, TopicPartition};

use super::compression::SMALLEST_FETCH;

/// The last response may be counted before its messages arrive, so several are read.
const ENOUGH_RESPONSES: usize = 4;
const ENOUGH_BYTES: usize = 32 << 20;
const TIMEOUT: Duration = Duration::from_secs(5);

/// A message that the topic is known to have.
#[derive(Clone, Copy)]
pub(super) struct ProbeStart {
    pub partition: TopicPartition,
    pub offset: i64,
}

/// Starts the thread that measures, one sample at a time. It ends when the sender is dropped.
pub(super) fn spawn(
    settings: Settings,
    report: impl Fn(TopicName, Option<f64>) + Send + 'static,
) -> std::io::Result<Sender<ProbeStart>> {
    let (sender, samples) = crossbeam_channel::unbounded::<ProbeStart>();
    std::thread::Builder::new()
        .name("probe".into())
        .spawn(move || {
            for sample in samples {
                report(sample.partition.topic, measure(&settings, sample));
            }
        })?;
    Ok(sender)
}

/// Bytes in memory for each byte on the wire, times the topic's brokers, which are all fetched from
/// at once. `None` if no message came.
fn measure(settings: &Settings, sample: ProbeStart) -> Option<f64> {
    let options = FetchOptions {
        fetch_bytes: SMALLEST_FETCH,
        message_bytes: 0,
        partitions: 1,
        waits: false,
    };
    let mut client = FetchClient::new(settings, options).ok()?;
    let (wake, woken) = crossbeam_channel::bounded(1);
    let queue = client.new_queue(Arc::new(move || _ = wake.try_send(())));
    client.start(sample.partition, sample.offset, &queue).ok()?;

    let deadline = Instant::now() + TIMEOUT;
    let mut bytes = 0;
    let mut has_ended = false;
    while !has_ended && bytes < ENOUGH_BYTES {
        if queue.is_empty() {
            let has_enough = bytes > 0 && client.received().responses >= ENOUGH_RESPONSES;
            if has_enough || woken.recv_deadline(deadline).is_err() {
                break;
            }
        }
        queue.take(
            usize::MAX,
            RecordStorage::Copy,
            |_, fetched| match fetched {
                Fetched::Record(record) => bytes += record.size() + MESSAGE_OVERHEAD,
                Fetched::End(_) | Fetched::NotDecompressed(_) | Fetched::Failed(_) => {
                    has_ended = true
                }
            },
        );
    }
    if bytes == 0 {
        return None;
    }
    let expansion = bytes as f64 / client.received().bytes.max(1) as f64;
    client.stop(sample.partition);
    let brokers = client.leader_count(sample.partition.topic).ok()?;
    Some(expansion * brokers.max(1) as f64)
}
