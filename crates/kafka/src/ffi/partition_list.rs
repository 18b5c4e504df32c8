//! Builds and reads librdkafka's lists of partitions.
//!
//! Lists are built with rdkafka's wrapper, but not read with it. Its entries have no leader epoch, and
//! panic on metadata that is not UTF-8, which another consumer may have committed.

use std::ffi::CString;

use rdkafka::bindings as rd;
use rdkafka::topic_partition_list::TopicPartitionListElem;
use rdkafka::types::RDKafkaRespErr as Code;
use rdkafka::{Offset, TopicPartitionList};
use weirhouse_model::{LeaderEpoch, TopicName, TopicPartition};

use super::strings::owned_string;
use crate::error::{Cause, Error};

/// What a list says of one partition.
pub(super) struct ListEntry {
    pub partition: TopicPartition,
    /// The partition's own error, in a reply.
    pub code: Code,
    pub offset: Option<i64>,
    pub epoch: Option<LeaderEpoch>,
    pub metadata: Vec<u8>,
}

/// Adds a whole topic, as a subscription wants it.
pub(super) fn add_topic(list: &mut TopicPartitionList, topic: TopicName) -> Result<(), Error> {
    list.add_topic_unassigned(checked_name(topic)?);
    Ok(())
}

/// Adds a partition, and returns its entry.
pub(super) fn add_partition(
    list: &mut TopicPartitionList,
    partition: TopicPartition,
    offset: Offset,
) -> Result<TopicPartitionListElem<'_>, Error> {
    let mut entry = list.add_partition(checked_name(partition.topic)?, partition.index);
    match entry.set_offset(offset) {
        Ok(()) => Ok(entry),
        Err(_) => Err(Error::invalid_argument(Cause::NegativeOffset)),
    }
}

/// The wrapper would panic on a zero byte.
fn checked_name(topic: TopicName) -> Result<&'static str, Error> {
    CString::new(topic.as_str())?;
    Ok(topic.as_str())
}

pub(super) fn read_entries(list: &TopicPartitionList) -> Vec<ListEntry> {
    // SAFETY: the wrapper owns the list.
    unsafe { read_raw_entries(list.ptr()) }
}

/// The partitions in a list that an event owns.
///
/// # Safety
/// `list` is null, or valid during the call.
pub(super) unsafe fn read_partitions(
    list: *const rd::rd_kafka_topic_partition_list_t,
) -> Vec<TopicPartition> {
    // SAFETY: it requires just what the caller promises.
    let entries = unsafe { read_raw_entries(list) };
    entries.iter().map(|entry| entry.partition).collect()
}

/// # Safety
/// `list` is null, or valid during the call.
pub(super) unsafe fn read_raw_entries(
    list: *const rd::rd_kafka_topic_partition_list_t,
) -> Vec<ListEntry> {
    // SAFETY: the caller promises that it is null or valid.
    let Some(list) = (unsafe { list.as_ref() }) else {
        return Vec::new();
    };

    let mut entries = Vec::new();
    for index in 0..list.cnt as usize {
        // SAFETY: `elems` has `cnt` valid entries.
        entries.push(unsafe { read_entry(&*list.elems.add(index)) });
    }
    entries
}

/// # Safety
/// `entry` belongs to a valid list.
unsafe fn read_entry(entry: &rd::rd_kafka_topic_partition_t) -> ListEntry {
    // SAFETY: the entry owns its topic's name.
    let topic = unsafe { owned_string(entry.topic) };
    // SAFETY: the entry is valid.
    let epoch = unsafe { rd::rd_kafka_topic_partition_get_leader_epoch(entry) };
    let metadata = if entry.metadata.is_null() {
        &[]
    } else {
        // SAFETY: the entry owns `metadata_size` bytes there.
        unsafe { std::slice::from_raw_parts(entry.metadata.cast::<u8>(), entry.metadata_size) }
    };

    // Negative numbers stand for "none", "the end" and the like.
    let offset = match entry.offset {
        0.. => Some(entry.offset),
        _ => None,
    };
    ListEntry {
        partition: TopicName::new(&topic).partition(entry.partition),
        code: entry.err,
        offset,
        epoch: LeaderEpoch::from_kafka(epoch),
        metadata: metadata.to_vec(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zero_byte_or_a_negative_offset_is_an_error_and_no_panic() {
        let mut list = TopicPartitionList::new();
        let partition = TopicName::new("clicks").partition(0);

        assert!(add_topic(&mut list, TopicName::new("cli\0cks")).is_err());
        assert!(add_partition(&mut list, partition, Offset::Offset(-1)).is_err());
    }
}
