//! Each check of `doctor`, quiet and with its fault. Those of workers and racks are beside their code.

use serde_json::Value;
use xtask::kafka::Kafka;

use super::inserts::SHORT_SESSION;
use crate::rig::*;

/// The report, after checking that its exit code says whether it has a critical finding.
pub fn report(rig: &Rig, address: &str) -> Value {
    let output = rig
        .command(&format!("doctor --json --host {address}"))
        .output()
        .unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        output.status.success(),
        report["findings"][0]["severity"] != "critical",
        "{report:#}"
    );
    report
}

/// Waits for a finding whose JSON has all of these parts. `meanwhile` keeps its fault going.
#[track_caller]
pub fn finds(rig: &Rig, address: &str, check: &str, parts: &[&str], mut meanwhile: impl FnMut()) {
    let mut last = Value::Null;
    let found = xtask::process::wait_for(check, || {
        meanwhile();
        last = report(rig, address);
        let mut findings = last["findings"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|own| own["check"] == check);
        Ok(findings.any(|own| parts.iter().all(|part| own.to_string().contains(part))))
    });
    assert!(
        found.is_ok()
            && last["ok"]
                .as_array()
                .unwrap()
                .iter()
                .all(|own| own["check"] != check),
        "{last:#}"
    );
}

fn checks(report: &Value, list: &str) -> String {
    report[list]
        .as_array()
        .unwrap()
        .iter()
        .map(|own| own["check"].as_str().unwrap())
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn a_healthy_host_passes_every_check_that_can_run_and_with_no_host_they_are_skipped() {
    let rig = Rig::numbers(2, &["v"], "");
    rig.edit_config("100ms", "1s");
    let (mut host, address) = rig.start_with_admin();
    wait_for("statistics and inserts", || {
        rig.produce_numbers(0..10);
        checks(&report(&rig, &address), "skipped") == "racks"
    });
    let healthy = report(&rig, &address);
    let all = "stuck_views small_inserts rebalances workers slow_views kafka_errors lag brokers targets replicas dead_letters retention";
    assert_eq!(checks(&healthy, "ok"), all, "{healthy:#}");
    host.terminate().unwrap();
    let idle = report(&rig, &address);
    assert_eq!(
        [checks(&idle, "findings"), checks(&idle, "ok")],
        ["rebalances", "lag targets replicas dead_letters retention"]
    );
    let text = rig.run("doctor", true);
    let order = [
        "doctor at",
        "Findings: 1",
        "recommendation: no host is running",
        "Passed: 5",
        "Skipped: 7",
        "Next steps",
    ];
    assert!(order.map(|part| text.find(part).unwrap()).is_sorted());
}

#[test]
fn a_held_view_is_critical_and_its_lag_and_retention_are_found() {
    let rig = Rig::with_topic_settings(3, &[("retention.ms", "10000")]);
    ["good", "bad"]
        .iter()
        .for_each(|table| rig.table(table, "n UInt64"));
    rig.stream("view = [{ name = 'good' }, { name = 'bad' }]");
    let (mut host, address) = rig.start_with_admin();
    rig.query("ALTER TABLE bad ADD CONSTRAINT never CHECK n > 1e9");
    rig.brokers
        .produce(&rig.name, 1, (0..20_000).map(|n| format!("{{\"n\":{n}}}")))
        .unwrap();
    finds(
        &rig,
        &address,
        "stuck_views",
        &[
            "\"critical\",\"object\":\"bad\"",
            "partition 0, offset 0",
            &format!("Z: ClickHouse at {}/: Code: 469", rig.url),
        ],
        || {},
    );
    finds(
        &rig,
        &address,
        "lag",
        &["\"object\":\"bad\"", "skewed: 20000 on", "never catches up"],
        || {},
    );
    finds(
        &rig,
        &address,
        "retention",
        &["\"warning\",\"object\":\"bad\"", "the topic keeps 10 s"],
        || {},
    );
    wait_for_log(&mut host, "retention is overtaking the view");
    rig.delete_records(100);
    finds(
        &rig,
        &address,
        "retention",
        &["critical", "offsets 0 to 100", "view skip"],
        || {},
    );
    assert!(
        !report(&rig, &address)["findings"]
            .to_string()
            .contains("\"object\":\"good\"")
    );
}

#[test]
fn small_inserts_a_small_window_many_parts_and_dead_letters_are_found() {
    let rig = Rig::numbers(1, &["v"], "");
    rig.edit_config("100ms", "10ms");
    rig.query("ALTER TABLE v MODIFY SETTING non_replicated_deduplication_window = 50, parts_to_delay_insert = 100, max_bytes_to_merge_at_max_space_in_pool = 1");
    let ((_host, address), producer) = (
        rig.start_with_admin(),
        rig.brokers.producer(&[("linger.ms", "0")]).unwrap(),
    );
    let trickle = || {
        for at in 0..40 {
            producer
                .send(
                    rdkafka::producer::BaseRecord::to(&rig.name)
                        .payload([&b"{\"n\":1}"[..], b"?"][usize::from(at < 5)]),
                )
                .unwrap();
            std::thread::sleep(std::time::Duration::from_millis(40));
        }
    };
    finds(
        &rig,
        &address,
        "small_inserts",
        &["\"object\":\"v\"", "messages a commit", "`flush`"],
        trickle,
    );
    finds(
        &rig,
        &address,
        "targets",
        &[
            "the window of 50",
            "MODIFY SETTING non_replicated_deduplication_window",
        ],
        trickle,
    );
    finds(
        &rig,
        &address,
        "targets",
        &["parts in one partition", "slows inserts at 100"],
        trickle,
    );
    finds(
        &rig,
        &address,
        "dead_letters",
        &["warning", "dead letters in 300 s"],
        trickle,
    );
    rig.query("ALTER TABLE v MODIFY SETTING non_replicated_deduplication_window = 0");
    finds(
        &rig,
        &address,
        "targets",
        &["\"critical\",\"object\":\"v\"", "no deduplication window"],
        || {},
    );
}

#[test]
fn a_slow_insert_and_a_slow_plugin_are_told_apart() {
    let mut rig = Rig::new(1);
    rig.table("plain", "n UInt64");
    rig.table("spins", "id UInt64, pad String, said String");
    let views = format!(
        "view = [{{ name = 'plain' }}, {{ name = 'spins', plugin = {:?}, max_cpu = '60s' }}]",
        plugin("hostile")
    );
    rig.stream(&format!(
        "columns = 'id UInt64, pad String, act String, n UInt64'\n{views}"
    ));
    rig.proxy(|insert| {
        (
            std::thread::sleep(std::time::Duration::from_secs(
                2 * u64::from(insert.is_of("plain")),
            )),
            insert.pass(),
        )
            .1
    });
    let (_host, address) = rig.start_with_admin();
    let traffic = || rig.produce([r#"{"act":"spin","n":300000000}"#]);
    finds(
        &rig,
        &address,
        "slow_views",
        &["\"object\":\"spins\"", "the slow stage is plugin"],
        traffic,
    );
    finds(
        &rig,
        &address,
        "slow_views",
        &["\"object\":\"plain\"", "the slow stage is insert"],
        traffic,
    );
}

#[test]
fn a_host_too_many_and_hosts_that_keep_restarting_are_found() {
    let rig = Rig::numbers(
        1,
        &["v"],
        &format!("{SHORT_SESSION}partition.assignment.strategy = 'range'"),
    );
    let ((_host, address), second) = (rig.start_with_admin(), rig.start());
    finds(
        &rig,
        &address,
        "rebalances",
        &["2 hosts hold", "more hosts than partitions"],
        || {},
    );
    assert_has(
        &report(&rig, &address)["skipped"].to_string(),
        &["only 1 of 2 hosts were reached"],
    );
    drop(second);
    finds(
        &rig,
        &address,
        "rebalances",
        &["assignments and revokes"],
        || {
            let mut host = rig.start();
            wait_for_log(&mut host, " assigned ");
            host.terminate().unwrap();
        },
    );
}

#[test]
fn a_broker_that_is_down_is_found() {
    let mut kafka = Kafka::start().unwrap();
    let rig = Rig::on(Some(kafka.brokers()), None, 1, &[]);
    rig.table("v", "n UInt64");
    rig.stream("view = [{ name = 'v' }]\n[kafka.properties]\nstatistics.interval.ms = 500");
    let (_host, address) = rig.start_with_admin();
    wait_for("a healthy connection", || {
        checks(&report(&rig, &address), "ok").contains("brokers")
    });
    kafka.process.signal(libc::SIGKILL);
    finds(
        &rig,
        &address,
        "brokers",
        &["broker 1 at 127.0.0.1:", "disconnects"],
        || {},
    );
    finds(
        &rig,
        &address,
        "kafka_errors",
        &["warning", "refused"],
        || {},
    );
}
