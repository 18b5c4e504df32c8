//! Each check of `doctor`, on a healthy host and with its fault. The checks of workers and racks are
//! tested beside their code.

use std::thread::sleep;
use std::time::Duration;

use rdkafka::producer::BaseRecord;
use serde_json::Value;
use xtask::kafka::{Kafka, Producer};

use crate::rig::{Rig, SHORT_SESSION, assert_has, hostile, plugin, wait_for, wait_for_log};

/// The report of `doctor --json`, after asserting that it fails exactly if a finding is critical.
pub(super) fn report(rig: &Rig, address: &str) -> Value {
    let mut doctor = rig.command(&format!("doctor --json --host {address}"));
    let output = doctor.output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();

    // The worst finding comes first.
    let is_critical = report["findings"][0]["severity"] == "critical";
    assert_eq!(output.status.success(), !is_critical, "{report:#}");
    report
}

/// The names of the checks in one of the report's lists: `findings`, `ok` or `skipped`.
fn checks<'a>(report: &'a Value, list: &str) -> Vec<&'a str> {
    let entries = report[list].as_array().unwrap();
    entries
        .iter()
        .map(|entry| entry["check"].as_str().unwrap())
        .collect()
}

/// Whether the check has a finding whose JSON holds all of `parts`.
fn has_finding(report: &Value, check: &str, parts: &[&str]) -> bool {
    let findings = report["findings"].as_array().unwrap();
    findings.iter().any(|finding| {
        let text = finding.to_string();
        finding["check"] == check && parts.iter().all(|part| text.contains(part))
    })
}

/// Runs `doctor` on one host, again and again, until it reports a fault.
pub(super) struct Doctor<'a> {
    rig: &'a Rig,
    address: &'a str,
}

impl<'a> Doctor<'a> {
    pub(super) fn new(rig: &'a Rig, address: &'a str) -> Self {
        Self { rig, address }
    }

    /// Waits until the check has a finding whose JSON holds all of `parts`.
    #[track_caller]
    pub(super) fn finds(&self, check: &str, parts: &[&str]) {
        self.finds_during(|| {}, check, parts);
    }

    /// Like [`Self::finds`], but calls `provoke` before each run, to keep the fault going.
    #[track_caller]
    fn finds_during(&self, mut provoke: impl FnMut(), check: &str, parts: &[&str]) {
        let mut last_report = Value::Null;
        let waited = xtask::wait::wait_for(check, || {
            provoke();
            last_report = report(self.rig, self.address);
            Ok(has_finding(&last_report, check, parts))
        });

        assert!(waited.is_ok(), "{last_report:#}");
        let has_also_passed = checks(&last_report, "ok").contains(&check);
        assert!(!has_also_passed, "{last_report:#}");
    }
}

#[test]
fn a_healthy_host_passes_every_check_that_can_run_and_with_no_host_they_are_skipped() {
    let rig = Rig::numbers(2, &["v"], "");
    rig.set_flush("1s");
    let (mut host, address) = rig.start_with_admin();
    wait_for("statistics and inserts", || {
        rig.produce_numbers(0..10);
        checks(&report(&rig, &address), "skipped") == ["racks"]
    });

    let healthy = report(&rig, &address);
    let expected = [
        "stuck_views",
        "small_inserts",
        "rebalances",
        "workers",
        "slow_views",
        "kafka_errors",
        "lag",
        "brokers",
        "targets",
        "replicas",
        "dead_letters",
        "retention",
        "versions",
        "reference_data",
        "unknown_keys",
        "members",
        "paused_views",
    ];
    assert_eq!(checks(&healthy, "ok"), expected, "{healthy:#}");

    // With no host, only the checks that ask Kafka and ClickHouse can run.
    host.terminate().unwrap();
    let idle = report(&rig, &address);
    assert_eq!(checks(&idle, "findings"), ["rebalances"]);
    assert_eq!(
        checks(&idle, "ok"),
        [
            "lag",
            "targets",
            "replicas",
            "dead_letters",
            "retention",
            "members",
            "paused_views"
        ]
    );

    let text = rig.run("doctor");
    let parts_in_order = [
        "doctor at",
        "Findings: 1",
        "recommendation: no host is running",
        "Passed: 7",
        "Skipped: 10",
        "Next steps",
    ];
    let positions = parts_in_order.map(|part| text.find(part).unwrap());
    assert!(positions.is_sorted(), "{text}");
}

#[test]
fn a_held_view_is_critical_and_its_lag_and_retention_are_found() {
    let rig = Rig::with_topic_settings(3, &[("retention.ms", "10000")]);
    rig.create_table("good", "n UInt64");
    rig.create_table("bad", "n UInt64");
    rig.configure_stream("view = [{ name = 'good' }, { name = 'bad' }]");
    let (mut host, address) = rig.start_with_admin();
    let doctor = Doctor::new(&rig, &address);

    // One table refuses every row, and all the traffic is on one of the three partitions.
    rig.query("ALTER TABLE bad ADD CONSTRAINT never CHECK n > 1e9");
    rig.produce_numbers_to(&rig.name, 0..20_000);
    // The `Z` ends the time of the error.
    let server_error = format!("Z: ClickHouse at {}/: Code: 469", rig.url);
    doctor.finds(
        "stuck_views",
        &[
            "\"critical\",\"object\":\"bad\"",
            "partition 0, offset 0",
            &server_error,
        ],
    );
    doctor.finds(
        "lag",
        &["\"object\":\"bad\"", "skewed: 20000 on", "never catches up"],
    );
    doctor.finds(
        "retention",
        &["\"warning\",\"object\":\"bad\"", "the topic keeps 10 s"],
    );
    wait_for_log(&mut host, "retention is overtaking the view");

    // Retention then removes messages that the view has not stored.
    rig.delete_records_before(100);
    doctor.finds("retention", &["critical", "offsets 0 to 100", "view skip"]);

    let findings = report(&rig, &address)["findings"].to_string();
    assert!(!findings.contains("\"object\":\"good\""), "{findings}");
}

/// Sends forty messages, slowly enough that each can get an insert of its own. Five are not JSON.
fn send_trickle(producer: &Producer, topic: &str) {
    for index in 0..40 {
        let message = if index < 5 { "?" } else { r#"{"n":1}"# };
        producer
            .send(BaseRecord::to(topic).payload(message.as_bytes()))
            .unwrap();
        sleep(Duration::from_millis(40));
    }
}

#[test]
fn small_inserts_a_small_window_many_parts_and_dead_letters_are_found() {
    // The table merges nothing, so its parts pile up.
    let rig = Rig::numbers(1, &["v"], "");
    rig.set_flush("10ms");
    rig.query(
        "ALTER TABLE v MODIFY SETTING non_replicated_deduplication_window = 50, \
         parts_to_delay_insert = 100, max_bytes_to_merge_at_max_space_in_pool = 1",
    );
    let (_host, address) = rig.start_with_admin();
    let doctor = Doctor::new(&rig, &address);
    let producer = rig.brokers.producer(&[("linger.ms", "0")]).unwrap();
    let trickle = || send_trickle(&producer, &rig.name);

    doctor.finds_during(
        trickle,
        "small_inserts",
        &["\"object\":\"v\"", "messages a commit", "`flush`"],
    );
    doctor.finds_during(
        trickle,
        "targets",
        &[
            "the window of 50",
            "MODIFY SETTING non_replicated_deduplication_window",
        ],
    );
    doctor.finds_during(
        trickle,
        "targets",
        &["parts in one partition", "slows inserts at 100"],
    );
    doctor.finds_during(
        trickle,
        "dead_letters",
        &["warning", "dead letters in 300 s"],
    );

    rig.query("ALTER TABLE v MODIFY SETTING non_replicated_deduplication_window = 0");
    doctor.finds(
        "targets",
        &["\"critical\",\"object\":\"v\"", "no deduplication window"],
    );
}

#[test]
fn a_slow_insert_and_a_slow_plugin_are_told_apart() {
    let mut rig = Rig::new(1);
    rig.create_table("plain", "n UInt64");
    rig.create_table("spins", hostile::TABLE_COLUMNS);
    let views = format!(
        "view = [{{ name = 'plain' }}, {{ name = 'spins', plugin = {:?}, max_cpu = '60s' }}]",
        plugin("hostile")
    );
    rig.configure_stream(&format!("{}\n{views}", hostile::STREAM_COLUMNS));
    rig.proxy(|insert| {
        if insert.is_of("plain") {
            sleep(Duration::from_secs(2));
        }
        insert.pass()
    });
    let (_host, address) = rig.start_with_admin();
    let doctor = Doctor::new(&rig, &address);
    let traffic = || rig.produce([r#"{"act":"spin","n":300000000}"#]);

    doctor.finds_during(
        traffic,
        "slow_views",
        &["\"object\":\"spins\"", "the slow stage is plugin"],
    );
    doctor.finds_during(
        traffic,
        "slow_views",
        &["\"object\":\"plain\"", "the slow stage is insert"],
    );
}

#[test]
fn a_host_too_many_and_hosts_that_keep_restarting_are_found() {
    // With eager rebalances, each host that joins or leaves makes the first give up its partition.
    let eager = format!("{SHORT_SESSION}partition.assignment.strategy = 'range'");
    let rig = Rig::numbers(1, &["v"], &eager);
    let (_host, address) = rig.start_with_admin();
    let doctor = Doctor::new(&rig, &address);

    let second_host = rig.start();
    doctor.finds(
        "rebalances",
        &["2 hosts hold", "more hosts than partitions"],
    );
    let skipped = report(&rig, &address)["skipped"].to_string();
    assert_has(&skipped, &["only 1 of 2 hosts were reached"]);
    drop(second_host);

    let join_and_leave = || {
        let mut host = rig.start();
        wait_for_log(&mut host, " assigned ");
        host.terminate().unwrap();
    };
    doctor.finds_during(join_and_leave, "rebalances", &["assignments and revokes"]);
}

#[test]
fn a_broker_that_is_down_is_found() {
    let mut kafka = Kafka::start().unwrap();
    let rig = Rig::on_kafka(kafka.brokers(), 1);
    rig.create_table("v", "n UInt64");
    rig.configure_stream(
        "view = [{ name = 'v' }]\n[kafka.properties]\nstatistics.interval.ms = 500",
    );
    let (_host, address) = rig.start_with_admin();
    wait_for("a healthy connection", || {
        checks(&report(&rig, &address), "ok").contains(&"brokers")
    });

    kafka.process_mut().signal(libc::SIGKILL);

    let doctor = Doctor::new(&rig, &address);
    doctor.finds("brokers", &["broker 1 at 127.0.0.1:", "disconnects"]);
    doctor.finds("kafka_errors", &["warning", "refused"]);
}
