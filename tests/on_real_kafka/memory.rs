//! Input that asks for gigabytes stays within the documented bound.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use rdkafka::producer::BaseRecord;
use xtask::process::Process;

use crate::rig::{Rig, assert_has, hostile, plugin, wait_for};

/// Twice the default `host.memory`, plus 128 MiB.
const BOUND_MIB: f64 = 512.0;

/// Asserts that the host's resident memory has never passed the bound.
#[track_caller]
pub(super) fn assert_within_bound(host: &Process) {
    let peak = host.peak_memory().unwrap();
    println!("the peak is {peak:.0} MiB");
    assert!(peak <= BOUND_MIB, "the host took {peak:.0} MiB");
}

/// Runs a host until it has committed this many messages. Fails as soon as it passes the bound.
#[track_caller]
fn drain_within_bound(rig: &Rig, messages: usize) {
    let mut host = rig.start();
    wait_for("the commit", || {
        host.ensure_running().unwrap();
        host.peak_memory().unwrap() > BOUND_MIB || rig.committed() == messages as i64
    });
    assert_within_bound(&host);
}

#[test]
fn a_message_of_300_000_rows_into_1000_columns_is_a_dead_letter_that_says_why() {
    let rig = Rig::new(1);
    let columns: Vec<String> = (0..1000)
        .map(|number| format!("c{number} Nullable(UInt64)"))
        .collect();
    rig.create_table("v", &columns.join(", "));
    rig.configure_stream("view = [{ name = 'v' }]");
    let many_empty_rows = format!("[{}]", vec!["{}"; 300_000].join(","));
    rig.produce([r#"{"c0":1}"#, &many_empty_rows, r#"{"c0":2}"#]);

    drain_within_bound(&rig, 3);

    let neighbours = rig.query("SELECT groupArray(c0) FROM (SELECT c0 FROM v ORDER BY c0)");
    assert_eq!(neighbours, "[1,2]");
    let letter = rig.query("SELECT offset, length(value), reason FROM weirhouse_dead_letters");
    assert_has(
        &letter,
        &[
            "1\t900001\t",
            "does not fit the memory budget",
            "host.memory",
        ],
    );
}

#[test]
fn three_gigabytes_of_repetitive_text_in_zstd_batches_are_fetched_a_little_at_a_time() {
    const MESSAGES: usize = 30_000;
    const MESSAGE_BYTES: usize = 100_000;
    let rig = Rig::new(1);
    rig.create_table("v", "text String");
    rig.configure_stream("format = 'raw'\nview = [{ name = 'v' }]");
    let properties = [("compression.type", "zstd"), ("compression.level", "1")];
    let producer = rig.brokers.producer(&properties).unwrap();
    let sentence = "the same line again. ";
    let text = sentence.repeat(MESSAGE_BYTES / sentence.len());
    for _ in 0..MESSAGES {
        let record = BaseRecord::to(&rig.name).payload(text.as_bytes());
        producer.send(record).unwrap();
    }
    producer.flush().unwrap();

    drain_within_bound(&rig, MESSAGES);

    assert_eq!(rig.count("v"), MESSAGES);
}

#[test]
fn a_plugin_that_fans_each_message_out_1000_times_runs_in_small_slices() {
    const MESSAGES: usize = 20_000;
    let rig = Rig::new(1);
    rig.create_table("v", hostile::TABLE_COLUMNS);
    let view = format!(
        "view = [{{ name = 'v', plugin = {:?} }}]",
        plugin("hostile")
    );
    rig.configure_stream(&format!("{}\n{view}", hostile::STREAM_COLUMNS));
    let pad = "p".repeat(100);
    let message = |id| format!(r#"{{"id":{id},"pad":"{pad}","act":"repeat","n":1000}}"#);
    rig.produce((0..MESSAGES).map(message));

    drain_within_bound(&rig, MESSAGES);

    let totals = rig.query("SELECT count(), uniqExact(id) FROM v");
    assert_eq!(totals, "20000000\t20000");
}

#[test]
fn tiny_messages_into_a_very_wide_column_run_in_small_slices() {
    const MESSAGES: usize = 50_000;
    const ALLOW_WIDE: &str = "SETTINGS allow_suspicious_fixed_string_types = 1";
    // With the first type the decoder widens them, and with the second the conversion for the table.
    for stream_type in ["FixedString(65536)", "String"] {
        // Only `n` is kept, so that the server does not store gigabytes.
        let rig = Rig::new(1);
        rig.query(&format!(
            "CREATE TABLE v (n UInt64, wide FixedString(65536)) ENGINE = Null {ALLOW_WIDE}"
        ));
        rig.create_table("numbers", "n UInt64");
        rig.query(&format!(
            "CREATE MATERIALIZED VIEW narrow TO numbers AS SELECT n FROM v {ALLOW_WIDE}"
        ));
        rig.configure_stream(&format!(
            "columns = 'n UInt64, wide {stream_type}'\nview = [{{ name = 'v' }}]"
        ));
        rig.produce((0..MESSAGES).map(|n| format!(r#"{{"n":{n},"wide":"x"}}"#)));

        drain_within_bound(&rig, MESSAGES);

        rig.assert_numbers("numbers", MESSAGES as u64);
    }
}

#[test]
fn twenty_views_with_slow_inserts_share_a_bounded_set_of_clients() {
    // Every fifth insert is slow, so the views drift apart, and each wants to read at its own offset.
    let names: Vec<String> = (0..20).map(|number| format!("v{number}")).collect();
    let views: Vec<&str> = names.iter().map(String::as_str).collect();
    let mut rig = Rig::numbers(4, &views, "");
    let inserts = Arc::new(AtomicUsize::new(0));
    rig.proxy({
        let inserts = inserts.clone();
        move |insert| {
            let earlier_inserts = inserts.fetch_add(1, Ordering::Relaxed);
            if earlier_inserts % 5 == 4 {
                std::thread::sleep(Duration::from_secs(8));
            }
            insert.pass()
        }
    });

    // Each Kafka client has several threads, so the count of threads bounds that of clients.
    let host = rig.start();
    let pad = "p".repeat(1000);
    let mut sent = 0;
    let mut most_threads = 0;
    wait_for("many inserts, over which the views drift apart", || {
        rig.produce((sent..sent + 400).map(|n| format!(r#"{{"n":{n},"pad":"{pad}"}}"#)));
        sent += 400;
        most_threads = most_threads.max(host.threads().unwrap());
        inserts.load(Ordering::Relaxed) >= 300
    });
    wait_for("the commit", || {
        most_threads = most_threads.max(host.threads().unwrap());
        rig.committed() == sent as i64
    });

    for view in views {
        rig.assert_numbers(view, sent);
    }
    assert_within_bound(&host);
    println!("it had up to {most_threads} threads");
    let workers = std::thread::available_parallelism().unwrap().get();
    assert!(
        most_threads <= 80 + 2 * workers,
        "it had {most_threads} threads"
    );
}

#[test]
fn a_message_of_120_mib_is_a_dead_letter_and_its_neighbours_are_stored() {
    for codec in ["zstd", "lz4"] {
        let rig = Rig::numbers(1, &["v"], "");
        rig.produce_numbers(0..10);
        let properties = [
            ("compression.type", codec),
            ("message.max.bytes", "200000000"),
        ];
        let producer = rig.brokers.producer(&properties).unwrap();
        let huge_message = vec![b' '; 120 << 20];
        producer
            .send(BaseRecord::to(&rig.name).payload(&huge_message[..]))
            .unwrap();
        producer.flush().unwrap();
        rig.produce_numbers(10..20);

        drain_within_bound(&rig, 21);

        rig.assert_numbers("v", 20);
        let letters = || rig.query("SELECT offset, stage, reason FROM weirhouse_dead_letters");
        assert_has(&letters(), &["10\tfetch\t", "memory budget"]);

        // The letter has no message to send again, and must not be taken for replayed.
        rig.run("dead-letters replay");
        assert_has(&letters(), &["10\tfetch\t"]);
    }
}

#[test]
fn a_record_batch_too_large_to_open_is_one_dead_letter_that_names_its_offsets() {
    // This producer packs five messages of 60 MiB into one record batch.
    let rig = Rig::numbers(1, &["v"], "");
    let properties = [
        ("compression.type", "zstd"),
        ("message.max.bytes", "400000000"),
        ("batch.size", "400000000"),
        ("batch.num.messages", "5"),
        ("linger.ms", "60000"),
    ];
    let producer = rig.brokers.producer(&properties).unwrap();
    let huge_message = vec![b' '; 60 << 20];
    // One such batch is in the middle of the log, and one at its end.
    for numbers in [0..10, 10..20] {
        rig.produce_numbers(numbers);
        for _ in 0..5 {
            let record = BaseRecord::to(&rig.name).payload(&huge_message[..]);
            producer.send(record).unwrap();
        }
        producer.flush().unwrap();
    }

    drain_within_bound(&rig, 30);

    rig.assert_numbers("v", 20);
    let letters = rig.query(
        "SELECT offset, stage, extract(reason, 'offsets [0-9]+ to [0-9]+') \
         FROM weirhouse_dead_letters ORDER BY offset",
    );
    assert_eq!(
        letters,
        "10\tfetch\toffsets 10 to 14\n25\tfetch\toffsets 25 to 29"
    );
}
