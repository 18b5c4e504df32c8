//! An operator pauses, resumes, rewinds, skips and forgets a view, with the hosts running.

use serde_json::Value;
use xtask::process::Process;

use super::admin::view_status;
use crate::rig::{
    Rig, SHORT_SESSION, admin_address, assert_has, number_message, wait_for, wait_for_log,
};

/// Starts two hosts, and waits until each has half of the partitions.
fn start_two(rig: &Rig) -> [Process; 2] {
    let hosts = [rig.start(), rig.start()];
    let share = format!(" holds {}", rig.partitions / 2);
    wait_for("both hosts to have partitions", || {
        rig.run("status").matches(&share).count() == 2
    });
    hosts
}

/// Asserts that no host has stopped, nor lost a partition, since it had `revokes` revokes.
fn assert_undisturbed(hosts: &mut [Process], revokes: usize) {
    assert_eq!(count_revokes(hosts), revokes);
    for host in hosts {
        host.ensure_running().unwrap();
    }
}

fn count_revokes(hosts: &[Process]) -> usize {
    let counts = hosts
        .iter()
        .map(|host| host.log().matches(" revoked ").count());
    counts.sum()
}

#[test]
fn a_pause_reaches_every_host_and_outlasts_them() {
    assert_a_pause_reaches_every_host(SHORT_SESSION);
}

/// The test with Kafka 4's group protocol is in `groups`, since this module also runs on older brokers.
pub(super) fn assert_a_pause_reaches_every_host(properties: &str) {
    let rig = Rig::numbers(4, &["a", "b"], properties);
    let mut hosts = start_two(&rig);
    rig.produce_numbers(0..100);
    rig.wait_for_commit(100);

    assert_has(&rig.run_failing("view pause b"), &["nothing was changed"]);
    rig.run("view pause b --yes");
    rig.produce_numbers(100..200);
    rig.wait_for_rows("a", 200);
    for host in &mut hosts {
        let address = admin_address(host);
        wait_for("the host to say so", || {
            view_status(&address, "b")["state"] == "paused"
        });
        assert!(host.terminate().unwrap().success());
    }
    assert_has(&rig.run("view pause b --yes"), &["nothing to do"]);

    // A new host leaves it paused, also on a new partition.
    rig.brokers.grow_topic(&rig.name, 5).unwrap();
    rig.brokers
        .produce(&rig.name, 5, (200..300).map(number_message))
        .unwrap();
    rig.catch_up();
    rig.assert_numbers("a", 300);
    rig.assert_numbers("b", 100);
    assert_has(&rig.run("status"), &["b     paused"]);

    let _host = rig.start_with_admin();
    rig.run("view resume b --yes");
    rig.wait_for_rows("b", 300);
    rig.assert_numbers("b", 300);
}

#[test]
fn a_pause_needs_no_host_and_is_not_the_configs() {
    let rig = Rig::numbers(2, &["a", "b"], "paused = true");
    assert_has(&rig.run_failing("view pause a --yes"), &["has no cursor"]);
    rig.catch_up();
    rig.produce_numbers(0..10);

    rig.run("view pause a --yes");
    rig.catch_up();
    assert_eq!(rig.count("a"), 0);
    assert_has(&rig.run_failing("dead-letters replay"), &["all are paused"]);
    assert_has(&rig.run("doctor"), &["paused_views  a"]);

    rig.run("view resume a --yes");
    rig.catch_up();
    rig.assert_numbers("a", 10);
    assert_has(&rig.run_failing("view resume b --yes"), &["paused = true"]);
}

#[test]
fn a_rewind_stores_the_range_again_on_every_host_with_no_rebalance() {
    let rig = Rig::numbers(4, &["a", "b"], SHORT_SESSION);
    let mut hosts = start_two(&rig);
    let revokes = count_revokes(&hosts);
    rig.produce_numbers(0..400);
    rig.wait_for_commit(400);

    // A view that the operator has paused, to delete its rows, stays so.
    rig.run("view pause b --yes");
    rig.query("DELETE FROM b WHERE _offset >= 50");
    rig.run("view rewind b --to 50 --yes");
    assert_eq!(rig.cursor_total("b"), 200);
    rig.run("view resume b --yes");
    rig.wait_for_commit(400);
    rig.assert_numbers("b", 400);

    // Any other goes on by itself.
    rig.produce_numbers(400..800);
    rig.wait_for_commit(800);
    rig.query("DELETE FROM b WHERE _offset >= 90 AND _partition = 3");
    rig.run("view rewind b --to 90 --partition 3 --yes");
    rig.wait_for_commit(800);
    rig.assert_numbers("a", 800);
    rig.assert_numbers("b", 800);
    assert_undisturbed(&mut hosts, revokes);
}

#[test]
fn a_rewind_that_had_moved_the_cursors_is_finished_by_running_it_again() {
    let rig = Rig::numbers(1, &["v"], "");
    rig.query("ALTER TABLE v MODIFY COLUMN n UInt8");
    rig.produce_numbers(0..260);
    rig.catch_up();
    rig.run("view pause v --yes");

    // It is as if the command had been killed before it deleted the range's dead letters.
    rig.query("CREATE TABLE saved ENGINE = Memory AS SELECT * FROM weirhouse_dead_letters");
    rig.run("view rewind v --to 256 --yes");
    rig.query("INSERT INTO weirhouse_dead_letters SELECT * FROM saved");
    assert_eq!(rig.count_dead_letters(), 4);

    assert_has(
        &rig.run("view rewind v --to 256 --yes"),
        &["stays so until `weirhouse view resume`"],
    );
    assert_eq!(rig.count_dead_letters(), 0);
}

#[test]
fn a_held_view_is_skipped_on_every_host_and_its_blocks_can_come_back() {
    let rig = Rig::numbers(4, &["a", "b"], SHORT_SESSION);
    rig.query("ALTER TABLE b ADD CONSTRAINT late CHECK n >= 400");
    let mut hosts = start_two(&rig);
    let revokes = count_revokes(&hosts);
    rig.produce_numbers(0..400);
    for host in &mut hosts {
        wait_for_log(host, "the view is held");
    }

    // A rewind that cannot be made leaves the view as it was.
    assert_has(
        &rig.run_failing("view rewind b --to earliest --yes"),
        &["view skip"],
    );
    assert!(
        rig.metadata()
            .iter()
            .all(|metadata| !metadata.cursors["b"].is_paused)
    );

    // Each skip passes the blocks that are open, and the next blocks may hold the view again.
    wait_for("the view to have passed all that its table refuses", || {
        rig.run("view skip b --yes");
        rig.cursor_total("b") == 400
    });
    rig.produce_numbers(400..500);
    rig.wait_for_commit(500);
    assert_eq!(rig.count("b"), 100);

    rig.query("ALTER TABLE b DROP CONSTRAINT late");
    rig.run("dead-letters replay");
    rig.assert_numbers("a", 500);
    rig.assert_numbers("b", 500);
    assert_undisturbed(&mut hosts, revokes);
}

#[test]
fn a_view_is_forgotten_only_once_every_host_has_let_it_go() {
    let rig = Rig::numbers(2, &["a", "b"], SHORT_SESSION);
    let mut hosts = start_two(&rig);
    rig.produce_numbers(0..10);
    rig.wait_for_commit(10);
    rig.edit_config("[[stream.view]]\nname = 'b'", "");

    assert_has(
        &rig.run_failing("view forget b --yes"),
        &["still has a view in its config"],
    );
    assert_eq!(rig.cursor_total("b"), 10);

    for host in &mut hosts {
        host.signal(libc::SIGHUP);
        wait_for_log(host, " reloaded ");
    }
    rig.run("view forget b --yes");
    rig.produce_numbers(10..20);
    rig.wait_for_commit(20);
    assert!(
        rig.metadata()
            .iter()
            .all(|metadata| metadata.cursors.len() == 1)
    );
}

#[test]
fn an_edit_waits_for_the_partitions_of_a_killed_host() {
    let rig = Rig::numbers(2, &["v"], SHORT_SESSION);
    let [killed, survivor] = start_two(&rig);
    rig.produce_numbers(0..10);
    rig.wait_for_commit(10);

    drop(killed);
    rig.run("view pause v --yes");
    assert!(
        rig.metadata()
            .iter()
            .all(|metadata| metadata.cursors["v"].is_paused)
    );

    // With the last host gone, the command makes the change itself.
    drop(survivor);
    rig.run("view resume v --yes");
    assert!(
        rig.metadata()
            .iter()
            .all(|metadata| !metadata.cursors["v"].is_paused)
    );
}

#[test]
fn status_and_doctor_name_the_members_that_they_did_not_reach() {
    let rig = Rig::numbers(2, &["v"], "");
    let mut hosts = start_two(&rig);
    let [first, second] = hosts.each_mut().map(admin_address);
    let reached = |arguments: &str| {
        let status: Value =
            serde_json::from_str(&rig.run(&format!("status --json {arguments}"))).unwrap();
        let members = status["streams"][0]["members"].as_array().unwrap().iter();
        members
            .filter(|member| member["reached_at"].is_string())
            .count()
    };
    let both = format!("--host {first} --host {second}");
    wait_for("the hosts to know their ids", || reached(&both) == 2);

    // One host that is named twice does not pass for the other.
    let one = format!("--host {first} --host http://{first}");
    assert_eq!(reached(&one), 1);
    assert_has(
        &rig.run(&format!("status {one}")),
        &[&format!("answers at {first}"), "NOT REACHED"],
    );
    assert_has(
        &rig.run(&format!("doctor {one}")),
        &["WARNING  members", "was not reached"],
    );
    assert_has(
        &rig.run(&format!("doctor {both}")),
        &["all 2 members were reached"],
    );
}
