//! Input that asks for gigabytes stays within the documented bound.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use rdkafka::producer::BaseRecord;
use xtask::process::Process;

use crate::rig::*;

/// Twice the default `host.memory`, and 128 MiB.
pub const BOUND_MIB: f64 = 512.0;

#[track_caller]
pub fn assert_within_bound(host: &Process) {
    let peak = host.peak_memory().unwrap();
    println!("the peak is {peak:.0} MiB");
    assert!(peak <= BOUND_MIB, "the host took {peak:.0} MiB");
}

/// Runs a host until it has committed this many offsets.
#[track_caller]
fn drain_within_bound(rig: &Rig, offsets: usize) {
    let mut host = rig.start();
    wait_for("the commit", || {
        host.ensure_running().unwrap();
        host.peak_memory().unwrap() > BOUND_MIB || rig.committed() == offsets as i64
    });
    assert_within_bound(&host);
}

#[test]
fn a_message_of_300_000_rows_into_1000_columns_is_a_dead_letter_that_says_why() {
    let rig = Rig::new(1);
    let columns: Vec<String> = (0..1000)
        .map(|number| format!("c{number} Nullable(UInt64)"))
        .collect();
    rig.table("v", &columns.join(", "));
    rig.stream("view = [{ name = 'v' }]");
    rig.produce([
        r#"{"c0":1}"#,
        &format!("[{}]", vec!["{}"; 300_000].join(",")),
        r#"{"c0":2}"#,
    ]);
    drain_within_bound(&rig, 3);
    assert_eq!(
        rig.query("SELECT groupArray(c0) FROM (SELECT c0 FROM v ORDER BY c0)"),
        "[1,2]"
    );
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
    let rig = Rig::new(1);
    rig.table("v", "text String");
    rig.stream("format = 'raw'\nview = [{ name = 'v' }]");
    let producer = rig
        .brokers
        .producer(&[("compression.type", "zstd"), ("compression.level", "1")])
        .unwrap();
    let text = "the same line again. ".repeat(100_000 / 21);
    for _ in 0..MESSAGES {
        producer
            .send(BaseRecord::to(&rig.name).payload(text.as_bytes()))
            .unwrap();
    }
    producer.flush().unwrap();
    drain_within_bound(&rig, MESSAGES);
    assert_eq!(rig.count("v"), MESSAGES);
}

#[test]
fn a_plugin_that_fans_each_message_out_1000_times_runs_in_small_slices() {
    const MESSAGES: usize = 20_000;
    let rig = Rig::new(1);
    rig.table("v", "id UInt64, pad String, said String");
    let view = format!(
        "view = [{{ name = 'v', plugin = {:?} }}]",
        plugin("hostile")
    );
    rig.stream(&format!(
        "columns = 'id UInt64, pad String, act String, n UInt64'\n{view}"
    ));
    let pad = "p".repeat(100);
    rig.produce(
        (0..MESSAGES).map(|id| format!(r#"{{"id":{id},"pad":"{pad}","act":"repeat","n":1000}}"#)),
    );
    drain_within_bound(&rig, MESSAGES);
    assert_eq!(
        rig.query("SELECT count(), uniqExact(id) FROM v"),
        "20000000\t20000"
    );
}

#[test]
fn tiny_messages_into_a_very_wide_column_run_in_small_slices() {
    const MESSAGES: usize = 50_000;
    // The decoder widens them in the first case, and the conversion to the table's type in the second.
    for declared in ["FixedString(65536)", "String"] {
        let rig = Rig::new(1);
        rig.query("CREATE TABLE v (n UInt64, wide FixedString(65536)) ENGINE = Null SETTINGS allow_suspicious_fixed_string_types = 1");
        rig.table("numbers", "n UInt64");
        rig.query("CREATE MATERIALIZED VIEW narrow TO numbers AS SELECT n FROM v SETTINGS allow_suspicious_fixed_string_types = 1");
        rig.stream(&format!(
            "columns = 'n UInt64, wide {declared}'\nview = [{{ name = 'v' }}]"
        ));
        rig.produce((0..MESSAGES).map(|n| format!(r#"{{"n":{n},"wide":"x"}}"#)));
        drain_within_bound(&rig, MESSAGES);
        rig.assert_numbers("numbers", MESSAGES as u64);
    }
}

#[test]
fn twenty_views_with_slow_inserts_share_a_bounded_set_of_clients() {
    let names: Vec<String> = (0..20).map(|number| format!("v{number}")).collect();
    let mut rig = Rig::numbers(4, &Vec::from_iter(names.iter().map(String::as_str)), "");
    let inserts = Arc::new(AtomicUsize::new(0));
    let counter = inserts.clone();
    rig.proxy(move |insert| {
        if counter.fetch_add(1, Ordering::Relaxed) % 5 == 4 {
            std::thread::sleep(Duration::from_secs(8));
        }
        insert.pass()
    });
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
    for name in &names {
        rig.assert_numbers(name, sent);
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
        let producer = rig
            .brokers
            .producer(&[
                ("compression.type", codec),
                ("message.max.bytes", "200000000"),
            ])
            .unwrap();
        producer
            .send(BaseRecord::to(&rig.name).payload(&vec![b' '; 120 << 20][..]))
            .unwrap();
        producer.flush().unwrap();
        rig.produce_numbers(10..20);
        drain_within_bound(&rig, 21);
        rig.assert_numbers("v", 20);
        let letter = || rig.query("SELECT offset, stage, reason FROM weirhouse_dead_letters");
        assert_has(&letter(), &["10\tfetch\t", "memory budget"]);
        // It has no message to send again, and must not be taken for replayed.
        rig.run("dead-letters replay", true);
        assert_has(&letter(), &["10\tfetch\t"]);
    }
}

#[test]
fn a_record_batch_too_large_to_open_is_one_dead_letter_that_names_its_offsets() {
    let rig = Rig::numbers(1, &["v"], "");
    let properties = [
        ("compression.type", "zstd"),
        ("message.max.bytes", "400000000"),
        ("batch.size", "400000000"),
        ("batch.num.messages", "5"),
        ("linger.ms", "60000"),
    ];
    let producer = rig.brokers.producer(&properties).unwrap();
    let message = vec![b' '; 60 << 20];
    // The second such batch is the last of the log.
    for numbers in [0..10, 10..20] {
        rig.produce_numbers(numbers);
        for _ in 0..5 {
            producer
                .send(BaseRecord::to(&rig.name).payload(&message[..]))
                .unwrap();
        }
        producer.flush().unwrap();
    }
    drain_within_bound(&rig, 30);
    rig.assert_numbers("v", 20);
    let letters = "SELECT offset, stage, extract(reason, 'offsets [0-9]+ to [0-9]+') FROM weirhouse_dead_letters ORDER BY offset";
    assert_eq!(
        rig.query(letters),
        "10\tfetch\toffsets 10 to 14\n25\tfetch\toffsets 25 to 29"
    );
}
