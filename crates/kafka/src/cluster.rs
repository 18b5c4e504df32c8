//! A topic's offsets, and what a group has committed.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::PoisonError;
use std::time::Duration;

use rdkafka::bindings as rd;
use rdkafka::types::RDKafkaRespErr as Code;
use rdkafka::{Offset, TopicPartitionList};

use crate::client::{Client, c_string, check, entries};
use crate::{Error, Settings};

pub(crate) const TIMEOUT: Duration = Duration::from_secs(5);
pub(crate) const TIMEOUT_MS: c_int = TIMEOUT.as_millis() as c_int;
/// Partitions in one commit request. Full metadata on each keeps it at half a megabyte.
const COMMIT_PARTITIONS: usize = 128;
/// Partitions in one request for offsets. librdkafka's time on a list grows with the square of its length.
const OFFSET_PARTITIONS: usize = 256;

#[derive(Clone, Copy, Debug)]
pub enum Position {
    Earliest,
    /// After the last message that is not in an open transaction.
    Latest,
    /// The first message at or after these epoch milliseconds, or else `Latest`.
    Time(i64),
}

#[derive(Clone, Debug, Default)]
pub struct Committed {
    pub offset: Option<i64>,
    pub metadata: Vec<u8>,
}

/// A connection in a group's name. On its own it does not join the group.
pub struct Cluster {
    pub(crate) client: Client,
}

impl Cluster {
    pub fn connect(settings: &Settings, group: &str) -> Result<Self, Error> {
        Ok(Self {
            client: Client::new(&settings.for_group(group))?,
        })
    }

    /// A timeout says little, so give the failed connection behind it.
    pub(crate) fn explain(&self, error: Error) -> Error {
        self.client.drain_errors();
        let last = self
            .client
            .last_error
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take();
        last.filter(|_| {
            matches!(
                error.code,
                Code::RD_KAFKA_RESP_ERR__TIMED_OUT | Code::RD_KAFKA_RESP_ERR__TRANSPORT
            )
        })
        .unwrap_or(error)
    }

    /// The last connection to fail since this was called. A long-lived cluster must call it now and then.
    pub fn take_error(&self) -> Option<Error> {
        self.client.drain_errors()
    }

    pub fn offsets(
        &self,
        topic: &str,
        partitions: &[i32],
        position: Position,
    ) -> Result<BTreeMap<i32, i64>, Error> {
        // The end is asked first, so that a message that arrives in between is not passed over.
        let (mut offsets, query) = match position {
            Position::Earliest => (BTreeMap::new(), Offset::Beginning),
            Position::Latest => (BTreeMap::new(), Offset::End),
            Position::Time(millis) => (
                self.offsets(topic, partitions, Position::Latest)?,
                Offset::Offset(millis.max(0)),
            ),
        };
        for chunk in partitions.chunks(OFFSET_PARTITIONS) {
            let list = list(topic, chunk.iter().map(|partition| (*partition, query, "")))?;
            // SAFETY: the client and the list are alive, and the list is not changed while its entries are read.
            unsafe {
                check(rd::rd_kafka_offsets_for_times(
                    self.client.raw,
                    list.ptr(),
                    TIMEOUT_MS,
                ))
                .map_err(|error| self.explain(error))?;
                for entry in entries(list.ptr()) {
                    check(entry.err)?;
                    offsets.extend((entry.offset >= 0).then_some((entry.partition, entry.offset)));
                }
            }
        }
        let complete = partitions
            .iter()
            .all(|partition| offsets.contains_key(partition));
        if complete {
            Ok(offsets)
        } else {
            Err(Error::new(Code::RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE, ""))
        }
    }

    /// What the group holds for partitions `0..partitions`. It waits for commits that are in flight.
    pub fn committed(
        &self,
        topic: &str,
        partitions: i32,
    ) -> Result<BTreeMap<i32, Committed>, Error> {
        let list = list(
            topic,
            (0..partitions).map(|partition| (partition, Offset::Invalid, "")),
        )?;
        // SAFETY: as in `offsets`. `metadata` has `metadata_size` bytes, which need not be UTF-8.
        unsafe {
            check(rd::rd_kafka_committed(
                self.client.raw,
                list.ptr(),
                TIMEOUT_MS,
            ))
            .map_err(|error| self.explain(error))?;
            let committed = entries(list.ptr()).iter().map(|entry| {
                check(entry.err)?;
                let metadata = if entry.metadata.is_null() {
                    &[]
                } else {
                    std::slice::from_raw_parts(entry.metadata.cast(), entry.metadata_size)
                };
                Ok((
                    entry.partition,
                    Committed {
                        offset: (entry.offset >= 0).then_some(entry.offset),
                        metadata: metadata.to_vec(),
                    },
                ))
            });
            committed.collect()
        }
    }

    /// Commits partitions, offsets and metadata, and waits. After an error, any of them may have landed.
    ///
    /// Kafka takes it from a member, or from anyone while the group is empty.
    pub fn commit(
        &self,
        topic: &str,
        commits: &[(i32, i64, impl AsRef<str>)],
    ) -> Result<(), Error> {
        for chunk in commits.chunks(COMMIT_PARTITIONS) {
            let list = list(
                topic,
                chunk.iter().map(|(partition, offset, metadata)| {
                    (*partition, Offset::Offset(*offset), metadata.as_ref())
                }),
            )?;
            // SAFETY: the client and the list are alive.
            unsafe {
                // librdkafka skips this check for an explicit list, and an empty group takes any commit.
                if rd::rd_kafka_assignment_lost(self.client.raw) != 0 {
                    return Err(Error::new(Code::RD_KAFKA_RESP_ERR__ASSIGNMENT_LOST, ""));
                }
                check(rd::rd_kafka_commit(self.client.raw, list.ptr(), 0))?;
            }
        }
        Ok(())
    }
}

pub(crate) fn list<'a>(
    topic: &str,
    entries: impl Iterator<Item = (i32, Offset, &'a str)>,
) -> Result<TopicPartitionList, Error> {
    c_string(topic)?;
    let mut list = TopicPartitionList::new();
    for (partition, offset, metadata) in entries {
        let mut entry = list.add_partition(topic, partition);
        entry.set_offset(offset).map_err(|_| {
            Error::new(
                Code::RD_KAFKA_RESP_ERR__INVALID_ARG,
                "an offset is negative",
            )
        })?;
        if !metadata.is_empty() {
            entry.set_metadata(metadata);
        }
    }
    Ok(list)
}
