//! Topics that are not a plain run of offsets.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseRecord, Producer};
use rdkafka::{Offset, TopicPartitionList};

use super::inserts::SHORT_SESSION;
use crate::rig::*;

const TIMEOUT: Duration = Duration::from_secs(60);

#[test]
fn aborted_messages_are_left_out_and_the_lag_reaches_zero() {
    let rig = Rig::numbers(1, &["v"], "");
    let producer = rig
        .brokers
        .producer(&[("transactional.id", &rig.name)])
        .unwrap();
    producer.0.init_transactions(TIMEOUT).unwrap();
    for n in 1..=4 {
        producer.0.begin_transaction().unwrap();
        producer
            .send(BaseRecord::to(&rig.name).payload(format!("{{\"n\":{n}}}").as_bytes()))
            .unwrap();
        producer.flush().unwrap();
        if n % 2 == 1 {
            producer.0.commit_transaction(TIMEOUT)
        } else {
            producer.0.abort_transaction(TIMEOUT)
        }
        .unwrap();
    }
    let _host = rig.start();
    wait_for("the offset to pass the last marker", || {
        rig.committed() == 8
    });
    assert_eq!(
        rig.query("SELECT n, _offset FROM v ORDER BY n"),
        "1\t0\n3\t4"
    );
}

/// Leaves the first block open, with its rows stored or not.
pub fn leave_open(rig: &mut Rig, lands: bool) {
    let sent = Flag::default();
    let flag = sent.clone();
    rig.proxy(move |insert| (lands.then(|| insert.pass()), flag.set(true), Vec::new()).2);
    let host = rig.start();
    sent.wait();
    drop(host);
    rig.url = rig.sql.url.clone();
}

#[test]
fn a_block_that_compaction_has_thinned_is_replayed() {
    let settings = [
        ("cleanup.policy", "compact"),
        ("segment.ms", "100"),
        ("min.cleanable.dirty.ratio", "0"),
    ];
    let mut rig = Rig::with_topic_settings(1, &settings);
    rig.table("v", "n UInt64");
    rig.stream(&format!(
        "flush = '1h'\nblock_messages = 100\n[[stream.view]]\nname = 'v'\n{SHORT_SESSION}"
    ));
    let (producer, topic) = (
        rig.brokers.producer(&[("linger.ms", "500")]).unwrap(),
        rig.name.clone(),
    );
    let send = |rows: &mut dyn Iterator<Item = (u64, u64)>| {
        for (key, n) in rows {
            producer
                .send(
                    BaseRecord::to(&topic)
                        .key(&key.to_be_bytes()[..])
                        .payload(format!("{{\"n\":{n}}}").as_bytes()),
                )
                .unwrap();
        }
        producer.flush().unwrap();
    };
    send(&mut (0..100).map(|n| (n, n)));
    leave_open(&mut rig, false);
    // These replace the block's first message and its last fifty.
    send(&mut [0].into_iter().chain(50..100).map(|key| (key, 1000)));
    wait_for("compaction", || {
        send(&mut [(999, 1000)].into_iter());
        let (consumer, mut list): (BaseConsumer, _) = (
            rig.brokers
                .config()
                .set("group.id", "peek")
                .create()
                .unwrap(),
            TopicPartitionList::new(),
        );
        list.add_partition_offset(&topic, 0, Offset::Beginning)
            .unwrap();
        consumer.assign(&list).unwrap();
        rdkafka::Message::offset(&consumer.poll(TIMEOUT).unwrap().unwrap()) == 1
    });
    assert_has(&rig.catch_up(), &["reading an open block again"]);
    assert_eq!(
        rig.query("SELECT count(), min(n), max(n) FROM v WHERE n < 1000"),
        "49\t1\t49"
    );
}

#[test]
fn a_range_that_retention_removed_holds_the_view() {
    for open in [true, false] {
        let mut rig = Rig::numbers(1, &["v"], SHORT_SESSION);
        if !open {
            rig.catch_up();
        }
        rig.produce_numbers(0..100);
        if open {
            leave_open(&mut rig, false);
        }
        rig.delete_records(50);
        assert_has(
            &rig.catch_up_or_fail(false),
            &["is held", "offset 0 is not in partition 0"],
        );
        assert_eq!((rig.count("v"), rig.committed()), (0, 0));
    }
}

#[test]
fn partitions_added_while_running_are_read_from_their_beginning() {
    let mut rig = Rig::numbers(
        1,
        &["v"],
        "[kafka.properties]\ntopic.metadata.refresh.interval.ms = 1000",
    );
    rig.edit_config("flush", "start = 'latest'\nflush");
    rig.produce_numbers(500..510);
    let _host = rig.start();
    wait_for("the first commit", || rig.committed() == 10);
    rig.brokers.grow_topic(&rig.name, 3).unwrap();
    rig.partitions = 3;
    rig.produce_numbers(0..90);
    wait_for("all three partitions", || rig.committed() == 100);
    rig.assert_numbers("v", 90);
}

#[test]
fn a_stream_can_start_at_a_time() {
    let rig = Rig::numbers(2, &["v"], "");
    rig.edit_config("flush", "start = '2026-01-01T00:00:02Z'\nflush");
    let producer = rig.brokers.producer(&[]).unwrap();
    for (n, partition) in [0, 1, 0, 0].into_iter().enumerate() {
        let record = BaseRecord::to(&rig.name)
            .partition(partition)
            .timestamp(1_767_225_600_000 + 1000 * n as i64);
        producer
            .send(record.payload(format!("{{\"n\":{n}}}").as_bytes()))
            .unwrap();
    }
    producer.flush().unwrap();
    rig.catch_up();
    assert_eq!(
        (rig.query("SELECT groupArray(n) FROM v"), rig.committed()),
        ("[2,3]".into(), 4)
    );
}

#[test]
fn a_topic_made_again_under_the_same_name_is_read_whole() {
    let rig = Rig::numbers(
        1,
        &["v"],
        "[kafka.properties]\ntopic.metadata.refresh.interval.ms = 1000",
    );
    let mut host = rig.start();
    rig.produce_numbers(0..100);
    wait_for("the commit", || rig.committed() == 100);
    // Frozen, it cannot notice until the new topic has grown past its old offset.
    host.signal(libc::SIGSTOP);
    rig.brokers.delete_topic(&rig.name).unwrap();
    wait_for("the name to be free", || {
        rig.brokers.create_topic(&rig.name, 1, &[]).is_ok()
    });
    rig.produce_numbers(100..400);
    host.signal(libc::SIGCONT);
    wait_for("the new topic's commit", || rig.committed() == 300);
    rig.assert_numbers("v", 400);
}

#[test]
fn a_large_message_among_small_ones_arrives_with_every_codec() {
    let rig = Rig::new(1);
    rig.table("v", "s String, _offset UInt64");
    rig.stream("[[stream.view]]\nname = 'v'");
    let large: String = std::iter::repeat_with(fastrand::alphanumeric)
        .take(8 << 20)
        .collect();
    for (codec, text) in [
        ("gzip", "a"),
        ("snappy", "bb"),
        ("none", &large),
        ("lz4", "ccc"),
        ("zstd", "dddd"),
    ] {
        let producer = rig
            .brokers
            .producer(&[("compression.type", codec)])
            .unwrap();
        producer
            .send(
                BaseRecord::to(&rig.name)
                    .payload(format!("{{\"s\":\"{text}\"{}}}", " ".repeat(500)).as_bytes()),
            )
            .unwrap();
        producer.flush().unwrap();
    }
    rig.catch_up();
    assert_eq!(
        rig.query("SELECT groupArray(length(s)) FROM (SELECT s FROM v ORDER BY _offset)"),
        "[1,2,8388608,3,4]"
    );
}
