//! Many streams in one host, and many topics in one stream.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rdkafka::producer::BaseRecord;

use super::memory::assert_within_bound;
use crate::rig::*;

fn create_topics(rig: &Rig, count: usize) -> Vec<String> {
    let topics: Vec<String> = (0..count)
        .map(|number| format!("{}-{number}", rig.name))
        .collect();
    rig.brokers.create_topics(&topics).unwrap();
    topics
}

/// Sends the numbers round the topics.
fn produce_numbers(rig: &Rig, topics: &[String], numbers: std::ops::Range<u64>) {
    let producer = rig.brokers.producer(&[]).unwrap();
    for (n, topic) in numbers.zip(topics.iter().cycle()) {
        producer
            .send(BaseRecord::to(topic).payload(format!(r#"{{"n":{n}}}"#).as_bytes()))
            .unwrap();
    }
    producer.flush().unwrap();
}

fn stream(name: &str, topic: &str, group: &str) -> String {
    format!(
        "[[stream]]\nname = '{name}'\ntopics = '{topic}'\ngroup = '{group}'\nview = [{{ name = 'v' }}]\n"
    )
}

#[test]
fn two_hundred_streams_run_on_default_settings_within_the_bound_and_six_threads_each() {
    const STREAMS: usize = 200;
    let rig = Rig::new(1);
    rig.table("v", "n UInt64");
    let topics = create_topics(&rig, STREAMS);
    rig.config(&String::from_iter(
        topics.iter().map(|topic| stream(topic, topic, topic)),
    ));
    produce_numbers(&rig, &topics, 0..100_000);
    let mut host = rig.start();
    rig.wait_for_rows("v", 100_000);
    produce_numbers(&rig, &topics, 100_000..120_000);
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
    rig.table("v", "text String");
    let topics = create_topics(&rig, STREAMS);
    let streams = topics
        .iter()
        .map(|topic| stream(topic, topic, topic) + "format = 'raw'\n");
    rig.config(&String::from_iter(streams));
    let producer = rig
        .brokers
        .producer(&[("compression.type", "lz4")])
        .unwrap();
    let text = "a line of text. ".repeat(64);
    for topic in &topics {
        for _ in 0..MESSAGES_EACH {
            producer
                .send(BaseRecord::to(topic).payload(text.as_bytes()))
                .unwrap();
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
    rig.table("v", "n UInt64");
    let streams = (0..STREAMS).map(|number| {
        stream(
            &format!("s{number}"),
            &rig.name,
            &format!("{}-{number}", rig.name),
        )
    });
    rig.config(&String::from_iter(streams));
    let _host = rig.start();
    for end in [100, 200, 300] {
        rig.produce_numbers(end - 100..end);
        rig.wait_for_rows("v", STREAMS * end as usize);
    }
    assert_eq!(rig.query("SELECT count(), min(copies), max(copies) FROM (SELECT count() AS copies FROM v GROUP BY n)"), "300\t12\t12");
}

/// How many inserts store 20,000 rows.
fn count_inserts(rig: &mut Rig) -> usize {
    let inserts = Arc::new(AtomicUsize::new(0));
    let counter = inserts.clone();
    rig.proxy(move |insert| {
        counter.fetch_add(1, Ordering::Relaxed);
        insert.pass()
    });
    rig.catch_up();
    rig.assert_numbers("v", 20_000);
    inserts.load(Ordering::Relaxed)
}

#[test]
fn a_hundred_topics_make_as_many_inserts_as_one_topic_with_a_hundred_partitions() {
    let mut one = Rig::numbers(100, &["v"], "");
    one.edit_config("100ms", "1h");
    one.produce_numbers(0..20_000);

    let mut many = Rig::numbers(1, &["v"], "");
    let topics = create_topics(&many, 100);
    many.edit_config("100ms", "1h");
    many.edit_config(
        &format!("topics = '{}'", many.name),
        &format!("topics = {topics:?}"),
    );
    produce_numbers(&many, &topics, 0..20_000);

    // A block spans up to 32 partitions.
    assert_eq!([count_inserts(&mut one), count_inserts(&mut many)], [4, 4]);
}
