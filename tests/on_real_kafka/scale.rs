//! Many streams in one host, and many topics in one stream.

use std::ops::Range;

use rdkafka::producer::BaseRecord;

use super::memory::assert_within_bound;
use crate::rig::faults::InsertCounter;
use crate::rig::{Rig, number_message};

/// Creates topics of one partition each, and returns their names.
fn create_topics(rig: &Rig, count: usize) -> Vec<String> {
    let topics: Vec<String> = (0..count)
        .map(|number| format!("{}-{number}", rig.name))
        .collect();
    rig.brokers.create_topics(&topics).unwrap();
    topics
}

/// Sends the numbers to the topics in turn.
fn spread_numbers(rig: &Rig, topics: &[String], numbers: Range<u64>) {
    let producer = rig.brokers.producer(&[]).unwrap();
    for (n, topic) in numbers.zip(topics.iter().cycle()) {
        let message = number_message(n);
        let record = BaseRecord::to(topic).payload(message.as_bytes());
        producer.send(record).unwrap();
    }
    producer.flush().unwrap();
}

/// The config of a stream that writes to the table `v`. More of its keys may follow.
fn stream_section(name: &str, topic: &str, group: &str) -> String {
    format!(
        "[[stream]]\nname = '{name}'\ntopics = '{topic}'\ngroup = '{group}'\n\
         view = [{{ name = 'v' }}]\n"
    )
}

/// Configures a stream and a group for each topic, both of the topic's name.
fn configure_stream_per_topic(rig: &Rig, topics: &[String], more_keys: &str) {
    let streams: String = topics
        .iter()
        .map(|topic| stream_section(topic, topic, topic) + more_keys)
        .collect();
    rig.configure(&streams);
}

#[test]
fn two_hundred_streams_run_on_default_settings_within_the_bound_and_six_threads_each() {
    const STREAMS: usize = 200;
    let rig = Rig::new(1);
    rig.create_table("v", "n UInt64");
    let topics = create_topics(&rig, STREAMS);
    configure_stream_per_topic(&rig, &topics, "");
    spread_numbers(&rig, &topics, 0..100_000);

    // A backlog, and then live traffic.
    let mut host = rig.start();
    rig.wait_for_rows("v", 100_000);
    spread_numbers(&rig, &topics, 100_000..120_000);
    rig.wait_for_rows("v", 120_000);

    rig.assert_numbers("v", 120_000);
    let threads = host.threads().unwrap();
    println!("it has {threads} threads");
    assert!(threads <= 6 * STREAMS, "it has {threads} threads");
    assert_within_bound(&host);
    assert!(host.terminate().unwrap().success());
}

#[test]
fn a_hundred_streams_that_all_have_a_backlog_stay_within_the_bound() {
    const STREAMS: usize = 100;
    const MESSAGES_EACH: usize = 8000;
    let rig = Rig::new(1);
    rig.create_table("v", "text String");
    let topics = create_topics(&rig, STREAMS);
    configure_stream_per_topic(&rig, &topics, "format = 'raw'\n");
    let producer = rig
        .brokers
        .producer(&[("compression.type", "lz4")])
        .unwrap();
    let kibibyte = "a line of text. ".repeat(64);
    for topic in &topics {
        for _ in 0..MESSAGES_EACH {
            let record = BaseRecord::to(topic).payload(kibibyte.as_bytes());
            producer.send(record).unwrap();
        }
    }
    producer.flush().unwrap();

    let host = rig.start();
    rig.wait_for_rows("v", STREAMS * MESSAGES_EACH);

    assert_eq!(rig.count("v"), STREAMS * MESSAGES_EACH);
    assert_within_bound(&host);
}

#[test]
fn more_streams_than_clients_read_one_partition_in_turns() {
    const STREAMS: usize = 12;
    let rig = Rig::new(1);
    rig.create_table("v", "n UInt64");
    let mut streams = String::new();
    for number in 0..STREAMS {
        let group = format!("{}-{number}", rig.name);
        streams += &stream_section(&format!("s{number}"), &rig.name, &group);
    }
    rig.configure(&streams);

    let _host = rig.start();
    for end in [100, 200, 300] {
        rig.produce_numbers(end - 100..end);
        rig.wait_for_rows("v", STREAMS * end as usize);
    }

    // Each stream has stored each number once.
    let copies = rig.query(
        "SELECT count(), min(copies), max(copies) \
         FROM (SELECT count() AS copies FROM v GROUP BY n)",
    );
    assert_eq!(copies, "300\t12\t12");
}

/// Loads the rig's topics, which have the numbers below `end`. Returns how many inserts that took.
fn count_inserts(rig: &mut Rig, end: u64) -> usize {
    let inserts = InsertCounter::install(rig);
    rig.catch_up();
    rig.assert_numbers("v", end);
    inserts.count()
}

#[test]
fn a_hundred_topics_make_as_many_inserts_as_one_topic_with_a_hundred_partitions() {
    const MESSAGES: u64 = 20_000;
    let mut one_topic = Rig::numbers(100, &["v"], "");
    one_topic.set_flush("1h");
    one_topic.produce_numbers(0..MESSAGES);

    let mut many_topics = Rig::numbers(1, &["v"], "");
    let topics = create_topics(&many_topics, 100);
    many_topics.set_flush("1h");
    many_topics.edit_config(
        &format!("topics = '{}'", many_topics.name),
        &format!("topics = {topics:?}"),
    );
    spread_numbers(&many_topics, &topics, 0..MESSAGES);

    // A block spans up to 32 partitions.
    assert_eq!(count_inserts(&mut one_topic, MESSAGES), 4);
    assert_eq!(count_inserts(&mut many_topics, MESSAGES), 4);
}
