//! A backlog's messages are read where librdkafka put them, and must be just what a copy would be.

use std::sync::Arc;

use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;
use weirhouse_kafka::{
    Collector, FetchClient, FetchOptions, Fetched, Keeping, LARGEST_FETCH, Settings,
};
use weirhouse_model::{Messages, TopicName};

use crate::rig::*;

/// Some have no key, no value, no headers, or very large ones. Every thousandth is not JSON.
fn produce(rig: &Rig, count: usize, codec: &str) {
    let producer = rig
        .brokers
        .producer(&[("compression.type", codec), ("linger.ms", "200")])
        .unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    for n in 0..count {
        let key = format!("key {n}");
        let pad = String::from_iter((0..400).map(|_| rng.alphanumeric()));
        let value = format!(
            r#"{{"n":{n},"pad":"{pad}"{}"#,
            if n % 1000 == 999 { "" } else { "}" }
        );
        let mut record = BaseRecord::to(&rig.name)
            .partition(0)
            .timestamp(1_000_000 + n as i64);
        if n % 3 != 0 {
            record = record.key(key.as_bytes());
        }
        if n % 100 != 50 {
            record = record.payload(value.as_bytes());
        }
        if n % 5 != 0 {
            let filler = "x".repeat(if n % 500 == 1 { 20_000 } else { n % 7 });
            let header = |key, value| Header {
                key,
                value: Some(value),
            };
            record = record.headers(
                OwnedHeaders::new()
                    .insert(header("filler", &filler))
                    .insert(header("of", &key)),
            );
        }
        producer.send(record).unwrap();
    }
    producer.flush().unwrap();
}

/// The client is gone by the time that the messages are read. Also gives how many are borrowed.
fn fetch(rig: &Rig, count: usize, keeping: Keeping) -> (Messages, usize) {
    let settings = Settings {
        brokers: rig.brokers.address.clone(),
        ..Settings::default()
    };
    let options = FetchOptions {
        fetch_bytes: LARGEST_FETCH,
        message_bytes: 0,
        partitions: 1,
        waits: true,
    };
    let mut client = FetchClient::new(&settings, options).unwrap();
    let queue = client.new_queue(Arc::new(|| {}));
    client
        .start(TopicName::new(&rig.name).partition(0), 0, &queue)
        .unwrap();
    let mut collector = Collector::default();
    let mut borrowed = 0;
    wait_for("the messages", || {
        queue.take(usize::MAX, keeping, |_, fetched| {
            if let Fetched::Record(record) = fetched {
                borrowed += usize::from(record.is_to_be_borrowed());
                collector.push(record);
            }
        });
        collector.so_far().len() == count
    });
    (collector.finish(), borrowed)
}

#[test]
fn borrowed_messages_equal_their_copies_and_count_for_no_less_memory() {
    const COUNT: usize = 5000;
    for codec in ["none", "lz4", "zstd"] {
        let rig = Rig::new(1);
        produce(&rig, COUNT, codec);

        let (copies, borrowed_of_copies) = fetch(&rig, COUNT, Keeping::Copy);
        let (messages, borrowed) = fetch(&rig, COUNT, Keeping::BorrowLongRuns);

        assert!(
            borrowed_of_copies == 0 && borrowed > COUNT / 2,
            "{borrowed} are borrowed with {codec}"
        );
        for index in 0..COUNT {
            assert_eq!(
                format!("{:?}", messages.get(index)),
                format!("{:?}", copies.get(index))
            );
            assert!(messages.headers(index).eq(copies.headers(index)));
        }
        assert!((copies.bytes()..copies.bytes() + 32 * COUNT).contains(&messages.bytes()));
    }
}

#[test]
fn a_backlogs_keys_and_headers_reach_its_rows_and_its_dead_letters() {
    const COUNT: usize = 100_000;
    let rig = Rig::new(1);
    rig.table(
        "v",
        "n UInt64, of String, _key String, _offset UInt64, _timestamp_ms Nullable(DateTime64(3))",
    );
    rig.stream("columns = 'n UInt64, of String'\ncolumn.of.header = 'of'\nview = [{ name = 'v' }]");
    produce(&rig, COUNT, "lz4");

    rig.catch_up();

    let right_rows = "v WHERE n = _offset AND toUnixTimestamp64Milli(_timestamp_ms) = 1000000 + n \
        AND _key = if(n % 3 = 0, '', 'key ' || toString(n)) AND of = if(n % 5 = 0, '', 'key ' || toString(n))";
    assert_eq!(rig.count(right_rows), COUNT - COUNT / 100 - COUNT / 1000);
    assert_eq!(rig.count("v"), rig.count(right_rows));
    let right_letters =
        "weirhouse_dead_letters WHERE headers[2].value = 'key ' || toString(offset)";
    assert_eq!(rig.count(right_letters), COUNT / 1000);
}

#[test]
fn the_headers_of_empty_messages_are_counted() {
    let rig = Rig::new(1);
    let producer = rig.brokers.producer(&[("linger.ms", "200")]).unwrap();
    let large = vec![b'x'; 100_000];
    for n in 0..20 {
        let header = Header {
            key: "h",
            value: Some(&large[..30_000]),
        };
        let value = if n == 10 { &large[..] } else { &[] };
        let record = BaseRecord::to(&rig.name).partition(0).payload(value);
        producer
            .send(record.headers(OwnedHeaders::new().insert(header)))
            .unwrap();
    }
    producer.flush().unwrap();

    let (messages, _) = fetch(&rig, 20, Keeping::BorrowLongRuns);

    assert!(messages.footprint() >= 100_000 + 20 * 30_000);
}
