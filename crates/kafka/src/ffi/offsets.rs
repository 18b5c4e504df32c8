//! Requests for offsets and commits. Each waits for its reply.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::time::Duration;

use rdkafka::bindings as rd;
use rdkafka::types::RDKafkaRespErr as Code;
use rdkafka::{Offset, TopicPartitionList};
use weirhouse_model::{Commit, Committed, LeaderEpoch, Position, Start, TopicPartition};

use super::{Client, c_string, entries};
use crate::Error;

fn add(
    list: &mut TopicPartitionList,
    partition: TopicPartition,
    offset: Offset,
    metadata: &str,
) -> Result<(), Error> {
    // The wrapper panics on a zero byte.
    c_string(partition.topic.as_str())?;
    let mut entry = list.add_partition(partition.topic.as_str(), partition.index);
    let negative = |_| {
        Error::new(
            Code::RD_KAFKA_RESP_ERR__INVALID_ARG,
            "an offset is negative",
        )
    };
    entry.set_offset(offset).map_err(negative)?;
    if !metadata.is_empty() {
        entry.set_metadata(metadata);
    }
    Ok(())
}

fn list_of(partitions: &[TopicPartition], offset: Offset) -> Result<TopicPartitionList, Error> {
    let mut list = TopicPartitionList::new();
    for partition in partitions {
        add(&mut list, *partition, offset, "")?;
    }
    Ok(list)
}

impl Client {
    /// A partition that has no message at or after a time is left out.
    pub fn positions(
        &self,
        partitions: &[TopicPartition],
        start: Start,
        timeout: Duration,
    ) -> Result<BTreeMap<TopicPartition, Position>, Error> {
        let query = match start {
            Start::Earliest => Offset::Beginning,
            Start::Latest => Offset::End,
            Start::Time(millis) => Offset::Offset(millis.max(0)),
        };
        let list = list_of(partitions, query)?;
        // SAFETY: the client and the list are alive.
        Error::check(unsafe {
            rd::rd_kafka_offsets_for_times(self.raw, list.ptr(), timeout.as_millis() as c_int)
        })?;
        let mut offsets = BTreeMap::new();
        // SAFETY: the list is not changed while its entries are read.
        for (partition, entry) in unsafe { entries(list.ptr()) } {
            Error::check(entry.err)?;
            if entry.offset >= 0 {
                // SAFETY: the entry is valid.
                let epoch = LeaderEpoch::of_kafka(unsafe {
                    rd::rd_kafka_topic_partition_get_leader_epoch(entry)
                });
                offsets.insert(
                    partition,
                    Position {
                        offset: entry.offset,
                        epoch,
                    },
                );
            }
        }
        Ok(offsets)
    }

    pub fn committed(
        &self,
        partitions: &[TopicPartition],
        timeout: Duration,
    ) -> Result<BTreeMap<TopicPartition, Committed>, Error> {
        let list = list_of(partitions, Offset::Invalid)?;
        // SAFETY: the client and the list are alive.
        Error::check(unsafe {
            rd::rd_kafka_committed(self.raw, list.ptr(), timeout.as_millis() as c_int)
        })?;
        let mut committed = BTreeMap::new();
        // SAFETY: the list is not changed while its entries are read.
        for (partition, entry) in unsafe { entries(list.ptr()) } {
            Error::check(entry.err)?;
            let mut metadata = Vec::new();
            if !entry.metadata.is_null() {
                // SAFETY: `metadata` has `metadata_size` bytes.
                metadata.extend(unsafe {
                    std::slice::from_raw_parts(entry.metadata.cast::<u8>(), entry.metadata_size)
                });
            }
            let offset = (entry.offset >= 0).then_some(entry.offset);
            committed.insert(partition, Committed { offset, metadata });
        }
        Ok(committed)
    }

    pub fn commit(&self, commits: &[Commit]) -> Result<(), Error> {
        let mut list = TopicPartitionList::new();
        for commit in commits {
            add(
                &mut list,
                commit.partition,
                Offset::Offset(commit.offset),
                &commit.metadata,
            )?;
        }
        // SAFETY: the client and the list are alive.
        Error::check(unsafe { rd::rd_kafka_commit(self.raw, list.ptr(), 0) })
    }
}
