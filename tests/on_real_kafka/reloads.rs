//! Reloads that add and remove streams, that come at a bad time, or that are refused.

use serde_json::Value;

use super::admin::get;
use crate::rig::*;

fn host_status(address: &str) -> Value {
    serde_json::from_str(&get(address, "/status").1).unwrap()
}

/// Puts a door between the host and ClickHouse, which hangs up while the flag is set.
fn outage_switch(rig: &mut Rig) -> (Flag, xtask::http::Server) {
    let is_down = Flag::default();
    let flag = is_down.clone();
    let real = rig.sql.url.clone();
    let door = xtask::http::Server::start(move |request| {
        if flag.is_set() {
            Vec::new()
        } else {
            xtask::proxy::pass(&request, &real)
        }
    });
    let door = door.unwrap();
    rig.url = door.url();
    (is_down, door)
}

#[test]
fn a_reload_adds_a_stream_gives_it_another_topic_and_removes_it() {
    let rig = Rig::numbers(1, &["v"], "");
    let alone = std::fs::read(rig.folder.0.path().join("weirhouse.toml")).unwrap();
    let (mut host, address) = rig.start_with_admin();

    let topic = rig.add_number_stream("added");
    rig.produce_numbers_to(&topic, 0..10);
    host.signal(libc::SIGHUP);
    rig.wait_for_rows("added", 10);

    let second = format!("{topic}-2");
    rig.brokers.create_topic(&second, 1, &[]).unwrap();
    rig.produce_numbers_to(&second, 10..20);
    rig.edit_config(
        &format!("topics = '{topic}'"),
        &format!("topics = ['{topic}', '{second}']"),
    );
    host.signal(libc::SIGHUP);
    rig.wait_for_rows("added", 20);

    rig.folder.write("weirhouse.toml", alone);
    host.signal(libc::SIGHUP);
    wait_for("the stream to stop twice", || {
        host.log().matches(" stopped ").count() == 2
    });
    assert_eq!(
        host_status(&address)["streams"].as_array().unwrap().len(),
        1
    );
    rig.produce_numbers_to(&topic, 20..30);
    rig.produce_numbers(0..10);
    rig.wait_for_rows("v", 10);
    rig.assert_numbers("added", 20);
    assert_eq!(host_status(&address)["streams"][0]["rebalances"], 1);
    assert!(host.terminate().unwrap().success());
}

#[test]
fn a_reload_during_start_up_or_an_outage_is_applied_afterwards() {
    for is_running in [false, true] {
        let mut rig = Rig::numbers(1, &["v"], "");
        let (is_down, _door) = outage_switch(&mut rig);
        is_down.set(!is_running);
        let mut host = rig.start();
        let address = admin_address(&mut host);
        wait_for_log(
            &mut host,
            if is_running {
                " assigned "
            } else {
                "cannot start yet"
            },
        );
        is_down.set(true);

        let topic = rig.add_number_stream("added");
        rig.produce_numbers_to(&topic, 0..10);
        host.signal(libc::SIGHUP);
        wait_for("the reload to wait", || {
            get(&address, "/metrics")
                .1
                .contains("weirhouse_reload_waiting 1")
        });
        is_down.set(false);
        rig.wait_for_rows("added", 10);
        assert!(host_status(&address)["reload_waiting"].is_null());
    }
}

#[test]
fn a_refused_reload_shows_in_status_doctor_and_a_metric_until_one_is_applied() {
    let rig = Rig::numbers(1, &["v"], "");
    let (mut host, address) = rig.start_with_admin();
    rig.extend_config("[[stream.view]]\nname = 'new'");
    host.signal(libc::SIGHUP);
    wait_for_log(&mut host, "the new config is refused");
    assert_has(
        &get(&address, "/metrics").1,
        &["weirhouse_reload_refused 1"],
    );
    assert_has(
        &rig.run(&format!("status --host {address}"), true),
        &["refused a reload", "there is no table \"new\""],
    );
    assert_has(
        &rig.run(&format!("doctor --host {address}"), false),
        &["WARNING  reload", "runs its old config"],
    );

    rig.table("new", "n UInt64");
    host.signal(libc::SIGHUP);
    wait_for("the metric to clear", || {
        get(&address, "/metrics")
            .1
            .contains("weirhouse_reload_refused 0")
    });
}
