//! A client's membership of its consumer group.

use rdkafka::TopicPartitionList;
use rdkafka::bindings as rd;
use weirhouse_model::TopicName;

use super::client::{Client, take_error};
use super::partition_list::add_topic;
use super::queue::Queue;
use super::strings::owned_string;
use crate::error::Error;

/// Begins to join the group for these topics, in place of any earlier ones. With none, the client leaves it.
///
/// Rebalances arrive on [`Queue::of_group`].
pub(crate) fn subscribe(client: &Client, topics: &[TopicName]) -> Result<(), Error> {
    if topics.is_empty() {
        // SAFETY: the client is alive.
        return Error::check(unsafe { rd::rd_kafka_unsubscribe(client.as_ptr()) });
    }

    let mut list = TopicPartitionList::new();
    for topic in topics {
        add_topic(&mut list, *topic)?;
    }
    // SAFETY: the client and the list are alive.
    Error::check(unsafe { rd::rd_kafka_subscribe(client.as_ptr(), list.ptr()) })
}

/// Under KIP-848, it is above zero from when the group lets the client in until it is fenced or times out.
pub(crate) fn member_epoch(client: &Client) -> i32 {
    // SAFETY: the client is alive.
    let metadata = unsafe { rd::rd_kafka_consumer_group_metadata(client.as_ptr()) };
    if metadata.is_null() {
        return 0;
    }
    // SAFETY: the metadata is ours, and is freed after it is read.
    unsafe {
        let epoch = rd::rd_kafka_consumer_group_metadata_generation_id(metadata);
        rd::rd_kafka_consumer_group_metadata_destroy(metadata);
        epoch
    }
}

/// It is empty while the client is in no group.
pub(crate) fn member_id(client: &Client) -> String {
    // SAFETY: the client is alive. The text is null or ours, and is freed after it is copied.
    unsafe {
        let text = rd::rd_kafka_memberid(client.as_ptr());
        let id = owned_string(text);
        rd::rd_kafka_mem_free(client.as_ptr(), text.cast());
        id
    }
}

/// Whether the group may have given the client's partitions to another member already.
pub(crate) fn is_assignment_lost(client: &Client) -> bool {
    // SAFETY: the client is alive.
    unsafe { rd::rd_kafka_assignment_lost(client.as_ptr()) != 0 }
}

/// Accepts an assignment, and fetches none of it.
///
/// librdkafka keeps what the group assigned apart from what it is told to fetch, so an empty list does
/// that. Pausing would not do: a paused partition still costs requests, and a visit at every wake-up.
pub(crate) fn acknowledge_assignment(client: &Client) -> Result<(), Error> {
    let nothing = TopicPartitionList::new();
    if is_cooperative(client) {
        // SAFETY: the client and the list are alive, and a returned error is ours.
        unsafe {
            take_error(rd::rd_kafka_incremental_assign(
                client.as_ptr(),
                nothing.ptr(),
            ))
        }
    } else {
        // SAFETY: the client and the list are alive.
        Error::check(unsafe { rd::rd_kafka_assign(client.as_ptr(), nothing.ptr()) })
    }
}

/// Lets the group give the revoked partitions to other members.
pub(crate) fn acknowledge_revoke(client: &Client) -> Result<(), Error> {
    if is_cooperative(client) {
        let nothing = TopicPartitionList::new();
        // SAFETY: the client and the list are alive, and a returned error is ours.
        unsafe {
            take_error(rd::rd_kafka_incremental_unassign(
                client.as_ptr(),
                nothing.ptr(),
            ))
        }
    } else {
        // SAFETY: the client is alive, and a null list means "unassign".
        Error::check(unsafe { rd::rd_kafka_assign(client.as_ptr(), std::ptr::null()) })
    }
}

/// Has the queue's client begin to leave its group. The last rebalance arrives on that queue.
pub(crate) fn start_leaving(events: &Queue) -> Result<(), Error> {
    let client = events.client().as_ptr();
    // SAFETY: the client and the queue are alive, and a returned error is ours.
    unsafe { take_error(rd::rd_kafka_consumer_close_queue(client, events.as_ptr())) }
}

pub(crate) fn has_left(client: &Client) -> bool {
    // SAFETY: the client is alive.
    unsafe { rd::rd_kafka_consumer_closed(client.as_ptr()) != 0 }
}

/// Whether rebalances are incremental, as they are under KIP-848 too.
fn is_cooperative(client: &Client) -> bool {
    // SAFETY: the client is alive, and the string is null or static.
    let protocol = unsafe { owned_string(rd::rd_kafka_rebalance_protocol(client.as_ptr())) };
    protocol == "COOPERATIVE"
}
