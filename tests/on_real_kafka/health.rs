//! A host never looks healthy when it is not.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use serde_json::{Value, json};
use xtask::kafka::Kafka;

use super::admin::{get, metric};
use super::views::hostile;
use crate::rig::*;

/// Null if the host has no such view.
pub fn view_status(address: &str, name: &str) -> Value {
    let status: Value = serde_json::from_str(&get(address, "/status").1).unwrap();
    let mut views = status["streams"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|stream| stream["views"].as_array().unwrap());
    views
        .find(|view| view["name"] == name)
        .cloned()
        .unwrap_or_default()
}

fn wait_until_healthy(address: &str) {
    wait_for("a running view with no lag", || {
        let view = view_status(address, "v");
        view["state"] == "running" && view["lag_unknown"] == false && view["lag"] == 0
    });
    assert_eq!(get(address, "/readyz").0, 200);
}

fn wait_until_waiting_for(address: &str, reason: &str) {
    wait_for(reason, || {
        view_status(address, "v")["trouble"]
            .to_string()
            .contains(reason)
    });
    assert_eq!(
        metric(
            &get(address, "/metrics").1,
            "view_state",
            r#"state="waiting""#
        ),
        1.0
    );
}

#[test]
fn under_a_frozen_broker_a_host_is_not_ready_and_its_lag_metrics_stay_as_unknown() {
    let mut kafka = Kafka::start().unwrap();
    let rig = Rig::on(Some(kafka.brokers()), None, 2, &[]);
    rig.table("v", "n UInt64");
    rig.stream(&format!(
        "view = [{{ name = 'v' }}]\n{}",
        super::inserts::SHORT_SESSION
    ));
    let (mut host, address) = rig.start_with_admin();
    wait_until_healthy(&address);

    kafka.process.signal(libc::SIGSTOP);
    wait_for_log(&mut host, "lost=true");
    wait_until_waiting_for(&address, "Kafka has not answered");
    assert_eq!(get(&address, "/readyz").0, 503);
    let metrics = get(&address, "/metrics").1;
    assert_eq!(
        metrics.matches("\nweirhouse_lag_messages{").count(),
        2,
        "{metrics}"
    );
    assert!(metric(&metrics, "lag_messages", "").is_nan());
    assert_eq!(metric(&metrics, "lag_unknown", ""), 1.0);

    kafka.process.signal(libc::SIGCONT);
    rig.produce_numbers(0..10);
    rig.wait_for_rows("v", 10);
    wait_until_healthy(&address);
}

#[test]
fn a_host_that_cannot_join_its_group_is_not_ready() {
    let rig = Rig::numbers(1, &["v"], "");
    let mut config = rig.brokers.config();
    let other: BaseConsumer = config
        .set("group.id", &rig.name)
        .set("partition.assignment.strategy", "range")
        .create()
        .unwrap();
    other.subscribe(&[&rig.name]).unwrap();
    wait_for("the other consumer to join", || {
        other.poll(Duration::from_millis(50));
        other.assignment().unwrap().count() == 1
    });
    let mut host = rig.start();
    let address = admin_address(&mut host);
    wait_until_waiting_for(&address, "another kind of consumer");
    assert_eq!(get(&address, "/readyz").0, 503);
    assert_eq!(metric(&get(&address, "/metrics").1, "lag_unknown", ""), 1.0);

    drop(other);
    wait_until_healthy(&address);
}

#[test]
fn a_standby_host_with_no_partition_is_ready() {
    for protocol in ["classic", "consumer"] {
        let properties =
            format!("[kafka.properties]\ngroup.protocol = '{protocol}'\ndebug = 'admin'");
        let rig = Rig::numbers(1, &["v"], &properties);
        let (_active, _) = rig.start_with_admin();
        let mut standby = rig.spawn(rig.command("run").env("WEIRHOUSE_LOG", "info,kafka=debug"));
        wait_until_healthy(&admin_address(&mut standby));
        // librdkafka can abort on a request to describe a group, if the broker restarts under it.
        let log = standby.log();
        assert!(log.contains("DESCRIBETOPICS") && !log.contains("DESCRIBECONSUMERGROUPS"));
    }
}

#[test]
fn a_view_whose_insert_hangs_is_waiting() {
    let mut rig = Rig::numbers(1, &["v"], "");
    let is_released = Flag::default();
    let gate = is_released.clone();
    rig.proxy(move |insert| {
        gate.wait();
        insert.pass()
    });
    rig.produce_numbers(0..10);
    let (_host, address) = rig.start_with_admin();
    wait_until_waiting_for(&address, "its insert has had no reply");
    is_released.set(true);
    wait_until_healthy(&address);
}

#[test]
fn a_plugins_log_line_names_its_stream_view_partition_and_offsets() {
    let rig = hostile(1, "");
    rig.produce([
        r#"{"act":"fine"}"#,
        r#"{"act":"log","n":1}"#,
        r#"{"act":"fine"}"#,
    ]);
    let log = rig.run("--log-format json run --until-caught-up", true);
    let line: Value =
        serde_json::from_str(log.lines().find(|line| line.contains("flood")).unwrap()).unwrap();
    assert_eq!(line["view"], "v");
    let expected = json!({ "name": "batch", "stream": "s", "topic": rig.name, "partition": 0, "first_offset": 0, "last_offset": 2 });
    assert_eq!(line["span"], expected);
}
