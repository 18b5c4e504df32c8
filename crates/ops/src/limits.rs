//! Compares the brokers' limits with ours, for `check`. A limit that this user may not read is left out.

use weirhouse_kafka::Cluster;
use weirhouse_runtime::{StreamConfig, StreamError};

use crate::Connections;

/// What would hold a view once a message, or the metadata, grew large enough.
pub fn check_broker_limits(
    connections: &Connections,
    streams: &[StreamConfig],
) -> Vec<(usize, StreamError)> {
    let config = &connections.host.config;
    let Ok(cluster) = Cluster::connect(&config.kafka, None) else {
        return Vec::new();
    };
    let mut errors = Vec::new();
    let ours = config.metadata_limit.0;
    if let Ok(Some(theirs)) = cluster.most_metadata_bytes()
        && theirs < ours
    {
        let cause = format!(
            "the brokers' offset.metadata.max.bytes is {theirs}, so they would refuse a commit; \
             set `commit_metadata_bytes = {theirs}` under [kafka]"
        );
        errors.push((0, StreamError::config(&[], cause)));
    }
    let receivable = config.kafka.largest_record_batch(config.message_limit());
    for (index, stream) in streams.iter().enumerate() {
        for &topic in &stream.topics {
            if let Ok(Some(allowed)) = cluster.most_message_bytes(topic)
                && allowed > receivable
            {
                let cause = format!(
                    "the topic {topic:?} takes record batches of {allowed} bytes, by its max.message.bytes or the brokers' \
                     message.max.bytes, and one above {receivable} could never be fetched; lower that, or raise \
                     `host.memory` or the property receive.message.max.bytes"
                );
                errors.push((index, StreamError::config(&["topics"], cause)));
            }
        }
    }
    errors
}
