//! Requests for offsets, and commits. Each waits for its reply.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::time::Duration;

use rdkafka::bindings as rd;
use rdkafka::consumer::CommitMode;
use rdkafka::{Offset, TopicPartitionList};
use weirhouse_model::{Commit, Committed, Position, Start, TopicPartition};

use super::client::Client;
use super::partition_list::{add_partition, read_entries};
use crate::error::Error;

/// Where `start` is in each partition. One that has no message at or after a time is left out.
pub(crate) fn positions(
    client: &Client,
    partitions: &[TopicPartition],
    start: Start,
    timeout: Duration,
) -> Result<BTreeMap<TopicPartition, Position>, Error> {
    // The request carries its time in the place of an offset.
    let query = match start {
        Start::Earliest => Offset::Beginning,
        Start::Latest => Offset::End,
        Start::Time(millis) => Offset::Offset(millis.max(0)),
    };
    let list = list_of(partitions, query)?;
    let timeout_millis = timeout.as_millis() as c_int;
    // SAFETY: the client and the list are alive. The reply is written into the list.
    let code =
        unsafe { rd::rd_kafka_offsets_for_times(client.as_ptr(), list.ptr(), timeout_millis) };
    Error::check(code)?;

    let mut positions = BTreeMap::new();
    for entry in read_entries(&list) {
        Error::check(entry.code)?;
        if let Some(offset) = entry.offset {
            let epoch = entry.epoch;
            positions.insert(entry.partition, Position { offset, epoch });
        }
    }
    Ok(positions)
}

/// What the client's group holds for each partition.
pub(crate) fn committed(
    client: &Client,
    partitions: &[TopicPartition],
    timeout: Duration,
) -> Result<BTreeMap<TopicPartition, Committed>, Error> {
    let list = list_of(partitions, Offset::Invalid)?;
    let timeout_millis = timeout.as_millis() as c_int;
    // SAFETY: the client and the list are alive. The reply is written into the list.
    let code = unsafe { rd::rd_kafka_committed(client.as_ptr(), list.ptr(), timeout_millis) };
    Error::check(code)?;

    let mut by_partition = BTreeMap::new();
    for entry in read_entries(&list) {
        Error::check(entry.code)?;
        let committed = Committed {
            offset: entry.offset,
            metadata: entry.metadata,
        };
        by_partition.insert(entry.partition, committed);
    }
    Ok(by_partition)
}

/// Commits in one request, in the name of the client's group.
pub(crate) fn commit(client: &Client, commits: &[Commit]) -> Result<(), Error> {
    let mut list = TopicPartitionList::new();
    for commit in commits {
        let mut entry = add_partition(&mut list, commit.partition, Offset::Offset(commit.offset))?;
        if !commit.metadata.is_empty() {
            entry.set_metadata(&commit.metadata);
        }
    }

    // SAFETY: the client and the list are alive.
    let code =
        unsafe { rd::rd_kafka_commit(client.as_ptr(), list.ptr(), CommitMode::Sync as c_int) };
    Error::check(code)
}

fn list_of(partitions: &[TopicPartition], offset: Offset) -> Result<TopicPartitionList, Error> {
    let mut list = TopicPartitionList::new();
    for partition in partitions {
        add_partition(&mut list, *partition, offset)?;
    }
    Ok(list)
}
