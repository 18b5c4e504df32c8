//! A backlog's messages are read where librdkafka put them, and must be just what a copy would be.

use std::sync::Arc;

use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;
use weirhouse_kafka::{
    Collector, FetchClient, FetchOptions, Fetched, LARGEST_FETCH, RecordStorage, Settings,
};
use weirhouse_model::{Messages, TopicName};

use crate::rig::{Rig, wait_for};

/// Sends messages of about 400 bytes. Some have no key, no value, no headers, or very large headers.
/// Every thousandth is not JSON.
fn produce_varied(rig: &Rig, count: usize, codec: &str) {
    let properties = [("compression.type", codec), ("linger.ms", "200")];
    let producer = rig.brokers.producer(&properties).unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    for n in 0..count {
        let key = format!("key {n}");
        let pad: String = (0..400).map(|_| rng.alphanumeric()).collect();
        let closing_brace = if n % 1000 == 999 { "" } else { "}" };
        let value = format!(r#"{{"n":{n},"pad":"{pad}"{closing_brace}"#);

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
            let filler_length = if n % 500 == 1 { 20_000 } else { n % 7 };
            let filler = "x".repeat(filler_length);
            let headers = OwnedHeaders::new()
                .insert(Header {
                    key: "filler",
                    value: Some(&filler),
                })
                .insert(Header {
                    key: "of",
                    value: Some(&key),
                });
            record = record.headers(headers);
        }
        producer.send(record).unwrap();
    }
    producer.flush().unwrap();
}

struct Fetch {
    messages: Messages,
    /// How many of them are still in librdkafka's memory.
    borrowed: usize,
}

/// Fetches partition 0, which has `count` messages. They outlive the client that fetched them.
fn fetch(rig: &Rig, count: usize, storage: RecordStorage) -> Fetch {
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
    let partition = TopicName::new(&rig.name).partition(0);
    client.start(partition, 0, &queue).unwrap();

    let mut collector = Collector::default();
    let mut borrowed = 0;
    wait_for("the messages", || {
        queue.take(usize::MAX, storage, |_, fetched| {
            if let Fetched::Record(record) = fetched {
                if record.is_to_be_borrowed() {
                    borrowed += 1;
                }
                collector.push(record);
            }
        });
        collector.so_far().len() == count
    });
    let messages = collector.finish();
    Fetch { messages, borrowed }
}

#[test]
fn borrowed_messages_equal_their_copies_and_count_for_no_less_memory() {
    const COUNT: usize = 5000;
    for codec in ["none", "lz4", "zstd"] {
        let rig = Rig::new(1);
        produce_varied(&rig, COUNT, codec);

        let copying = fetch(&rig, COUNT, RecordStorage::Copy);
        let borrowing = fetch(&rig, COUNT, RecordStorage::BorrowLongRuns);

        let borrowed = borrowing.borrowed;
        assert_eq!(copying.borrowed, 0, "with {codec}");
        assert!(borrowed > COUNT / 2, "{borrowed} are borrowed with {codec}");

        let copies = &copying.messages;
        let messages = &borrowing.messages;
        for index in 0..COUNT {
            assert_eq!(
                format!("{:?}", messages.get(index)),
                format!("{:?}", copies.get(index))
            );
            assert!(messages.headers(index).eq(copies.headers(index)));
        }
        let allowed_bytes = copies.bytes()..copies.bytes() + 32 * COUNT;
        assert!(allowed_bytes.contains(&messages.bytes()));
    }
}

#[test]
fn a_backlogs_keys_and_headers_reach_its_rows_and_its_dead_letters() {
    const COUNT: usize = 100_000;
    const WITHOUT_VALUE: usize = COUNT / 100;
    const NOT_JSON: usize = COUNT / 1000;
    let rig = Rig::new(1);
    rig.create_table(
        "v",
        "n UInt64, of String, _key String, _offset UInt64, _timestamp_ms Nullable(DateTime64(3))",
    );
    rig.configure_stream(
        "columns = 'n UInt64, of String'\ncolumn.of.header = 'of'\nview = [{ name = 'v' }]",
    );
    produce_varied(&rig, COUNT, "lz4");

    rig.catch_up();

    let right_rows = "v WHERE n = _offset \
        AND toUnixTimestamp64Milli(_timestamp_ms) = 1000000 + n \
        AND _key = if(n % 3 = 0, '', 'key ' || toString(n)) \
        AND of = if(n % 5 = 0, '', 'key ' || toString(n))";
    assert_eq!(rig.count(right_rows), COUNT - WITHOUT_VALUE - NOT_JSON);
    assert_eq!(rig.count("v"), rig.count(right_rows));
    let right_letters =
        "weirhouse_dead_letters WHERE headers[2].value = 'key ' || toString(offset)";
    assert_eq!(rig.count(right_letters), NOT_JSON);
}

#[test]
fn the_headers_of_empty_messages_are_counted() {
    const COUNT: usize = 20;
    const HEADER_BYTES: usize = 30_000;
    const VALUE_BYTES: usize = 100_000;
    // Each message has a large header, and only the one in the middle has a value.
    let rig = Rig::new(1);
    let producer = rig.brokers.producer(&[("linger.ms", "200")]).unwrap();
    let filler = vec![b'x'; VALUE_BYTES];
    for n in 0..COUNT {
        let header = Header {
            key: "h",
            value: Some(&filler[..HEADER_BYTES]),
        };
        let value = if n == COUNT / 2 { &filler[..] } else { &[] };
        let record = BaseRecord::to(&rig.name)
            .partition(0)
            .payload(value)
            .headers(OwnedHeaders::new().insert(header));
        producer.send(record).unwrap();
    }
    producer.flush().unwrap();

    let messages = fetch(&rig, COUNT, RecordStorage::BorrowLongRuns).messages;

    assert!(messages.footprint() >= VALUE_BYTES + COUNT * HEADER_BYTES);
}
