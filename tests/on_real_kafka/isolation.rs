//! One bad plugin, registry, partition, log or admin client stops nothing else.

use std::net::TcpStream;

use rdkafka::admin::{NewTopic, TopicReplication};
use serde_json::{Value, json};
use xtask::http::{Request, Server, response};
use xtask::kafka::Kafka;

use super::admin::{get, host_status, view_status, view_trouble};
use crate::rig::{Flag, Rig, admin_address, hostile, wait_for, wait_for_log};

/// How long the host's workers have been busy, over the recent minutes that its status covers.
fn busy_seconds(address: &str) -> f64 {
    let status = host_status(address);
    let minutes = status["pool"].as_array().unwrap();
    minutes
        .iter()
        .map(|minute| minute["busy_seconds"].as_f64().unwrap())
        .sum()
}

#[test]
fn a_held_views_probes_do_not_keep_a_healthy_view_from_storing() {
    let rig = hostile::rig(1, "config = { broken = true }");
    // This is longer than the longest pause between two probes.
    rig.set_flush("15s");
    rig.produce_numbers(0..100);

    let mut host = rig.start();
    wait_for_log(&mut host, "the view is held");

    rig.wait_for_rows("plain", 100);
    rig.assert_numbers("plain", 100);
}

#[test]
fn reloads_that_come_faster_than_the_flush_interval_do_not_keep_rows_from_being_stored() {
    let rig = Rig::numbers(1, &["v"], "");
    rig.set_flush("5s");
    rig.produce_numbers(0..100);
    let (mut host, _) = rig.start_with_admin();

    wait_for("the rows, under constant reloads", || {
        host.signal(libc::SIGHUP);
        rig.count("v") == 100
    });

    assert!(host.log().matches(" reloaded ").count() >= 3);
}

#[test]
fn rows_that_loop_on_every_worker_stop_no_other_stream() {
    // Two workers get four rows, none of which returns within the test.
    let rig = hostile::rig(4, "max_cpu = '1h'\n[host]\nworkers = 2");
    let other_topic = rig.add_number_stream("other");
    rig.produce((0..4).map(|id| hostile::message(id, "spin", u64::MAX)));
    let (_host, address) = rig.start_with_admin();
    wait_for("the running jobs to count as busy", || {
        busy_seconds(&address) > 4.0
    });

    rig.produce_numbers_to(&other_topic, 0..1000);

    rig.wait_for_rows("other", 1000);
    assert_eq!(rig.count("v"), 0);
}

#[test]
fn a_plugin_that_panics_on_one_row_in_a_hundred_holds_back_no_other_view_or_stream() {
    const ROWS: u64 = 300_000;
    let rig = hostile::rig(4, "[host]\nworkers = 2");
    let other_topic = rig.add_number_stream("other");
    let messages = (0..ROWS).map(|id| {
        let act = if id % 101 == 0 { "panic" } else { "fine" };
        hostile::message(id, act, id)
    });
    rig.produce(messages);

    let _host = rig.start();
    rig.wait_for_rows("v", 1);
    rig.produce_numbers_to(&other_topic, 0..1000);
    rig.wait_for_rows("other", 1000);
    rig.wait_for_rows("plain", ROWS as usize);

    assert!(
        rig.count("v") < ROWS as usize * 3 / 4,
        "the others waited for the plugin"
    );
    rig.assert_numbers("plain", ROWS);
}

#[test]
fn a_slow_plugin_does_not_set_the_pace_of_the_other_views() {
    const ROWS: usize = 200_000;
    let rig = hostile::rig(1, "max_cpu = '1m'");
    rig.produce((0..ROWS as u64).map(|id| hostile::message(id, "spin", 1_000_000)));

    let _host = rig.start();
    rig.wait_for_rows("plain", ROWS);

    assert!(
        rig.count("v") < ROWS / 2,
        "the view without a plugin waited for the slow one"
    );
    rig.wait_for_rows("v", 1);
}

/// A registry with one Avro schema. A request for it by id hangs until `is_released` is set.
fn registry_that_hangs(is_released: Flag) -> Server {
    let schema = r#"{"type":"record","name":"R","fields":[{"name":"n","type":"long"}]}"#;
    let answer = move |request: Request| {
        if request.target().contains("/ids/") {
            is_released.wait_until_set();
        }
        response(200, &json!({ "schema": schema }).to_string())
    };
    Server::start(answer).unwrap()
}

#[test]
fn a_registry_that_hangs_takes_no_worker() {
    let is_released = Flag::default();
    let registry = registry_that_hangs(is_released.clone());
    let rig = Rig::new(2);
    rig.create_table("v", "n UInt64");
    rig.configure_stream(&format!(
        "format = 'avro'\nregistry = '{}'\nview = [{{ name = 'v' }}]\n[host]\nworkers = 1",
        registry.url()
    ));
    let other_topic = rig.add_number_stream("other");
    // The numbers 0 and 1, in schema 1.
    rig.produce([b"\0\0\0\0\x01\x00", b"\0\0\0\0\x01\x02"]);

    let (_host, address) = rig.start_with_admin();
    wait_for("the request to time out", || {
        view_trouble(&address, "v").contains("schema registry")
    });
    rig.produce_numbers_to(&other_topic, 0..100);
    rig.wait_for_rows("other", 100);

    // The request hung for five seconds.
    let busy = busy_seconds(&address);
    assert!(busy < 5.0, "the workers were busy for {busy} s");

    is_released.set();
    rig.wait_for_rows("v", 2);
    rig.assert_numbers("v", 2);
}

/// Moves the rig to a new topic and group. Partition 0 is only on broker 1, and partition 1 only on
/// broker 2.
fn use_topic_over_two_brokers(rig: &mut Rig) {
    rig.name.push_str("-spread");
    rig.partitions = 2;
    let topic = NewTopic::new(&rig.name, 2, TopicReplication::Variable(&[&[1], &[2]]));
    wait_for("the second broker to take a partition", || {
        let results = rig
            .brokers
            .admin(async |admin, options| admin.create_topics([&topic], options).await)
            .unwrap()
            .unwrap();
        results[0].is_ok()
    });
}

#[test]
fn a_partition_without_a_leader_stops_no_new_view_on_the_others() {
    let kafka = Kafka::start().unwrap();
    let mut rig = Rig::on_kafka(kafka.brokers(), 1);
    // The first commit creates the topic of all groups' offsets, which so stays on the first broker.
    rig.brokers
        .commit("any", &rig.name, &[(0, String::new())])
        .unwrap();
    let mut second_broker = kafka.add_broker().unwrap();
    use_topic_over_two_brokers(&mut rig);
    rig.create_table("v", "n UInt64");
    rig.configure_stream("view = [{ name = 'v' }]");
    rig.produce_numbers(0..100);
    second_broker.process_mut().terminate().unwrap();

    // The host loads partition 0, and says that it waits for partition 1.
    let (_host, address) = rig.start_with_admin();
    rig.wait_for_rows("v", 50);
    wait_for("the state to name the partition", || {
        view_status(&address, "v")["trouble"]["partition"] == 1
    });
    let view = view_status(&address, "v");
    assert_eq!(view["state"], "waiting");
    assert_eq!(view["lag_unknown"], true);
    let status: Value = serde_json::from_str(&rig.run("status --json")).unwrap();
    assert_eq!(status["streams"][0]["views"][0]["lag_unknown"], true);

    second_broker.restart().unwrap();
    rig.wait_for_rows("v", 100);
    rig.assert_numbers("v", 100);
}

#[test]
fn a_stderr_that_is_closed_full_or_blocked_stops_nothing() {
    let closed = "mkfifo pipe; true < pipe & exec 2> pipe; wait";
    let full = "exec 2> /dev/full";
    let blocked = "mkfifo pipe; exec 2<> pipe";
    for redirect in [closed, full, blocked] {
        let rig = hostile::rig(1, "max_log_lines = 1000000");
        let mut host = rig.start_in_shell(&format!("{redirect}; exec \"$@\""));

        // Each message logs far more lines than a pipe and the log's queue hold.
        for round in 1..=2 {
            rig.produce([hostile::message(round, "log", 10_000)]);
            rig.wait_for_rows("v", round as usize);
        }

        assert!(host.terminate().unwrap().success(), "{redirect}");
    }
}

#[test]
fn idle_connections_to_the_admin_port_stop_neither_inserts_nor_probes() {
    // The test opens more connections than the host may have files.
    rlimit::increase_nofile_limit(4096).unwrap();
    let rig = Rig::numbers(1, &["v"], "");
    let mut host = rig.start_in_shell("ulimit -n 1024; exec \"$@\"");
    let address = admin_address(&mut host);
    let _idle: Vec<TcpStream> = (0..1100)
        .map(|_| TcpStream::connect(&address).unwrap())
        .collect();

    rig.produce_numbers(0..100);

    rig.wait_for_rows("v", 100);
    assert_eq!(get(&address, "/healthz").status, 200);
}
