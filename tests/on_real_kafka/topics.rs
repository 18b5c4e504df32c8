//! Topics that are not a plain run of offsets.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseRecord, Producer as _};
use rdkafka::{Message, Offset, TopicPartitionList};
use xtask::kafka::Producer;

use crate::rig::faults::{Rows, leave_block_open};
use crate::rig::{Rig, SHORT_SESSION, assert_has, number_message, wait_for};

const TIMEOUT: Duration = Duration::from_secs(60);

/// Config by which a host notices a changed topic within a second.
const QUICK_REFRESH: &str = "[kafka.properties]\ntopic.metadata.refresh.interval.ms = 1000";

#[test]
fn aborted_messages_are_left_out_and_the_lag_reaches_zero() {
    // Four transactions of one message and one marker each. Those of the even numbers are aborted.
    let rig = Rig::numbers(1, &["v"], "");
    let producer = rig
        .brokers
        .producer(&[("transactional.id", &rig.name)])
        .unwrap();
    let transactions = producer.inner();
    transactions.init_transactions(TIMEOUT).unwrap();
    for n in 1..=4 {
        transactions.begin_transaction().unwrap();
        let message = number_message(n);
        producer
            .send(BaseRecord::to(&rig.name).payload(message.as_bytes()))
            .unwrap();
        producer.flush().unwrap();
        if n % 2 == 1 {
            transactions.commit_transaction(TIMEOUT).unwrap();
        } else {
            transactions.abort_transaction(TIMEOUT).unwrap();
        }
    }

    // The offset must pass the last marker, although no message follows it.
    let _host = rig.start();
    rig.wait_for_commit(8);

    let rows = rig.query("SELECT n, _offset FROM v ORDER BY n");
    assert_eq!(rows, "1\t0\n3\t4");
}

fn send_with_key(producer: &Producer, topic: &str, key: u64, n: u64) {
    let key = key.to_be_bytes();
    let message = number_message(n);
    let record = BaseRecord::to(topic)
        .key(&key[..])
        .payload(message.as_bytes());
    producer.send(record).unwrap();
}

/// The offset of the first message that partition 0 still has.
fn first_offset(rig: &Rig) -> i64 {
    let mut config = rig.brokers.config();
    let consumer: BaseConsumer = config.set("group.id", "peek").create().unwrap();
    let mut assignment = TopicPartitionList::new();
    assignment
        .add_partition_offset(&rig.name, 0, Offset::Beginning)
        .unwrap();
    consumer.assign(&assignment).unwrap();

    let message = consumer.poll(TIMEOUT).unwrap().unwrap();
    message.offset()
}

#[test]
fn a_block_that_compaction_has_thinned_is_replayed() {
    // The number in every message that is not of the block.
    const LATER: u64 = 1000;
    let eager_compaction = [
        ("cleanup.policy", "compact"),
        ("segment.ms", "100"),
        ("min.cleanable.dirty.ratio", "0"),
    ];
    let mut rig = Rig::with_topic_settings(1, &eager_compaction);
    rig.create_table("v", "n UInt64");
    rig.configure_stream(&format!(
        "flush = '1h'\nblock_messages = 100\n[[stream.view]]\nname = 'v'\n{SHORT_SESSION}"
    ));
    let producer = rig.brokers.producer(&[("linger.ms", "500")]).unwrap();
    for n in 0..100 {
        send_with_key(&producer, &rig.name, n, n);
    }
    producer.flush().unwrap();
    leave_block_open(&mut rig, Rows::Lost);

    // These replace the block's first message and its last fifty.
    for key in std::iter::once(0).chain(50..100) {
        send_with_key(&producer, &rig.name, key, LATER);
    }
    producer.flush().unwrap();
    wait_for("compaction", || {
        // Only a closed segment is compacted, and it takes a new message to close one.
        send_with_key(&producer, &rig.name, 999, LATER);
        producer.flush().unwrap();
        first_offset(&rig) == 1
    });
    let log = rig.catch_up();

    assert_has(&log, &["reading an open block again"]);
    let of_block = rig.query(&format!(
        "SELECT count(), min(n), max(n) FROM v WHERE n < {LATER}"
    ));
    assert_eq!(of_block, "49\t1\t49");
}

/// Removes the first 50 messages, which the view has not stored, and asserts that it is held.
fn assert_retention_holds_the_view(rig: &Rig) {
    rig.delete_records_before(50);

    let log = rig.fail_to_catch_up();

    assert_has(&log, &["is held", "offset 0 is not in partition 0"]);
    assert_eq!(rig.count("v"), 0);
    assert_eq!(rig.committed(), 0);
}

#[test]
fn a_range_that_retention_removed_from_an_open_block_holds_the_view() {
    let mut rig = Rig::numbers(1, &["v"], SHORT_SESSION);
    rig.produce_numbers(0..100);
    leave_block_open(&mut rig, Rows::Lost);

    assert_retention_holds_the_view(&rig);
}

#[test]
fn a_range_that_retention_removed_before_it_was_read_holds_the_view() {
    let rig = Rig::numbers(1, &["v"], SHORT_SESSION);
    rig.catch_up();
    rig.produce_numbers(0..100);

    assert_retention_holds_the_view(&rig);
}

#[test]
fn partitions_added_while_running_are_read_from_their_beginning() {
    // `start = 'latest'` skips these ten, but must not apply to a partition that comes later.
    let mut rig = Rig::numbers(1, &["v"], QUICK_REFRESH);
    rig.edit_config("flush", "start = 'latest'\nflush");
    rig.produce_numbers(500..510);
    let _host = rig.start();
    rig.wait_for_commit(10);

    rig.brokers.grow_topic(&rig.name, 3).unwrap();
    rig.partitions = 3;
    rig.produce_numbers(0..90);

    rig.wait_for_commit(100);
    rig.assert_numbers("v", 90);
}

#[test]
fn a_stream_can_start_at_a_time() {
    // The number `n` is sent `n` seconds into 2026. Partition 1 has nothing after the start.
    const NEW_YEAR_MS: i64 = 1_767_225_600_000;
    let rig = Rig::numbers(2, &["v"], "");
    rig.edit_config("flush", "start = '2026-01-01T00:00:02Z'\nflush");
    let producer = rig.brokers.producer(&[]).unwrap();
    for (n, partition) in (0..).zip([0, 1, 0, 0]) {
        let message = number_message(n);
        let record = BaseRecord::to(&rig.name)
            .partition(partition)
            .timestamp(NEW_YEAR_MS + 1000 * n)
            .payload(message.as_bytes());
        producer.send(record).unwrap();
    }
    producer.flush().unwrap();

    rig.catch_up();

    assert_eq!(rig.query("SELECT groupArray(n) FROM v"), "[2,3]");
    assert_eq!(rig.committed(), 4);
}

#[test]
fn a_topic_made_again_under_the_same_name_is_read_whole() {
    let rig = Rig::numbers(1, &["v"], QUICK_REFRESH);
    let mut host = rig.start();
    rig.produce_numbers(0..100);
    rig.wait_for_commit(100);

    // The host is frozen, so that the new topic has grown past the old offset before it can notice.
    host.signal(libc::SIGSTOP);
    rig.brokers.delete_topic(&rig.name).unwrap();
    wait_for("the name to be free", || {
        rig.brokers.create_topic(&rig.name, 1, &[]).is_ok()
    });
    rig.produce_numbers(100..400);
    host.signal(libc::SIGCONT);

    rig.wait_for_commit(300);
    rig.assert_numbers("v", 400);
}

/// Sends `{"s":…}`, with enough spaces in it that compression pays.
fn send_compressed(rig: &Rig, codec: &str, text: &str) {
    let producer = rig
        .brokers
        .producer(&[("compression.type", codec)])
        .unwrap();
    let spaces = " ".repeat(500);
    let message = format!("{{\"s\":\"{text}\"{spaces}}}");
    producer
        .send(BaseRecord::to(&rig.name).payload(message.as_bytes()))
        .unwrap();
    producer.flush().unwrap();
}

#[test]
fn a_large_message_among_small_ones_arrives_with_every_codec() {
    let rig = Rig::new(1);
    rig.create_table("v", "s String, _offset UInt64");
    rig.configure_stream("[[stream.view]]\nname = 'v'");
    let large: String = std::iter::repeat_with(fastrand::alphanumeric)
        .take(8 << 20)
        .collect();
    send_compressed(&rig, "gzip", "a");
    send_compressed(&rig, "snappy", "bb");
    send_compressed(&rig, "none", &large);
    send_compressed(&rig, "lz4", "ccc");
    send_compressed(&rig, "zstd", "dddd");

    rig.catch_up();

    let lengths = rig.query("SELECT groupArray(length(s)) FROM (SELECT s FROM v ORDER BY _offset)");
    assert_eq!(lengths, "[1,2,8388608,3,4]");
}
