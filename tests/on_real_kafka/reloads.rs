//! Reloads that add and remove streams, that come at a bad time, or that are refused.

use xtask::process::Process;

use super::admin::{host_status, scrape};
use crate::rig::faults::Outage;
use crate::rig::{Rig, admin_address, assert_has, wait_for, wait_for_log};

#[test]
fn a_reload_adds_a_stream_gives_it_another_topic_and_removes_it() {
    let rig = Rig::numbers(1, &["v"], "");
    let first_config = rig.folder.read_config();
    let (mut host, address) = rig.start_with_admin();

    // Add a stream.
    let topic = rig.add_number_stream("added");
    rig.produce_numbers_to(&topic, 0..10);
    host.signal(libc::SIGHUP);
    rig.wait_for_rows("added", 10);

    // Give it a second topic, for which it stops and starts again.
    let second_topic = format!("{topic}-2");
    rig.brokers.create_topic(&second_topic, 1, &[]).unwrap();
    rig.produce_numbers_to(&second_topic, 10..20);
    rig.edit_config(
        &format!("topics = '{topic}'"),
        &format!("topics = ['{topic}', '{second_topic}']"),
    );
    host.signal(libc::SIGHUP);
    rig.wait_for_rows("added", 20);

    // Remove it.
    rig.folder.write_config(&first_config);
    host.signal(libc::SIGHUP);
    wait_for("the stream to stop twice", || {
        host.log().matches(" stopped ").count() == 2
    });
    let status = host_status(&address);
    assert_eq!(status["streams"].as_array().unwrap().len(), 1);

    // It stores no more. The first stream still runs, and has had only its first assignment.
    rig.produce_numbers_to(&topic, 20..30);
    rig.produce_numbers(0..10);
    rig.wait_for_rows("v", 10);
    rig.assert_numbers("added", 20);
    assert_eq!(host_status(&address)["streams"][0]["rebalances"], 1);
    assert!(host.terminate().unwrap().success());
}

/// Adds a stream during an outage, and asserts that the reload waits until the outage ends.
fn assert_reload_outlasts(outage: &Outage, rig: &Rig, host: &mut Process, address: &str) {
    let topic = rig.add_number_stream("added");
    rig.produce_numbers_to(&topic, 0..10);
    host.signal(libc::SIGHUP);
    wait_for("the reload to wait", || {
        scrape(address).contains("weirhouse_reload_waiting 1")
    });

    outage.end();

    rig.wait_for_rows("added", 10);
    assert!(host_status(address)["reload_waiting"].is_null());
}

#[test]
fn a_reload_during_start_up_is_applied_afterwards() {
    let mut rig = Rig::numbers(1, &["v"], "");
    let outage = Outage::install(&mut rig);

    outage.begin();
    let mut host = rig.start();
    let address = admin_address(&mut host);
    wait_for_log(&mut host, "cannot start yet");

    assert_reload_outlasts(&outage, &rig, &mut host, &address);
}

#[test]
fn a_reload_during_an_outage_is_applied_afterwards() {
    let mut rig = Rig::numbers(1, &["v"], "");
    let outage = Outage::install(&mut rig);

    let (mut host, address) = rig.start_with_admin();
    outage.begin();

    assert_reload_outlasts(&outage, &rig, &mut host, &address);
}

#[test]
fn a_refused_reload_shows_in_status_doctor_and_a_metric_until_one_is_applied() {
    let rig = Rig::numbers(1, &["v"], "");
    let (mut host, address) = rig.start_with_admin();

    // The new view has no table.
    rig.extend_config("[[stream.view]]\nname = 'new'");
    host.signal(libc::SIGHUP);
    wait_for_log(&mut host, "the new config is refused");

    assert_has(&scrape(&address), &["weirhouse_reload_refused 1"]);
    let status = rig.run(&format!("status --host {address}"));
    assert_has(&status, &["refused a reload", "there is no table \"new\""]);
    let diagnosis = rig.run_failing(&format!("doctor --host {address}"));
    assert_has(&diagnosis, &["WARNING  reload", "runs its old config"]);

    rig.create_table("new", "n UInt64");
    host.signal(libc::SIGHUP);
    wait_for("the metric to clear", || {
        scrape(&address).contains("weirhouse_reload_refused 0")
    });
}
