//! Hosts that join, leave, die and freeze, under each of Kafka's group protocols, and what they make
//! of the commits that they inherit.

use weirhouse_ledger::{Metadata, MetadataLimit};
use weirhouse_model::TopicName;
use xtask::process::Process;

use super::live_edits::assert_a_pause_reaches_every_host;
use crate::rig::faults::{NO_REPLY, Rows, drop_replies};
use crate::rig::{Flag, Rig, SHORT_SESSION, assert_has, wait_for, wait_for_log};

/// Starts a host whose config can read its name as `${HOST}`.
fn start_named(rig: &Rig, name: &str) -> Process {
    rig.spawn(rig.command("run").env("HOST", name))
}

/// One host runs throughout. Two others in turn share its traffic, and go just after an insert of
/// theirs was stored with no reply: one is killed, and one leaves.
fn assert_rebalances_repeat_nothing(properties: &str) {
    let mut rig = Rig::numbers(6, &["a", "b"], properties);
    let mut first = start_named(&rig, "first");
    wait_for_log(&mut first, " assigned ");

    // Only the later hosts go through the proxy.
    let drops_replies = Flag::default();
    let has_dropped_reply = Flag::default();
    rig.proxy({
        let drops_replies = drops_replies.clone();
        let has_dropped_reply = has_dropped_reply.clone();
        move |insert| {
            let reply = insert.pass();
            if !drops_replies.is_set() {
                return reply;
            }
            has_dropped_reply.set();
            NO_REPLY
        }
    });
    let mut sent = 0;
    let mut send_until_reply_is_dropped = || {
        drops_replies.set();
        has_dropped_reply.clear();
        wait_for("the second host's insert", || {
            rig.produce_numbers(sent..sent + 60);
            sent += 60;
            has_dropped_reply.is_set()
        });
    };

    let killed = start_named(&rig, "killed");
    send_until_reply_is_dropped();
    drop(killed);

    let mut leaving = start_named(&rig, "leaves");
    send_until_reply_is_dropped();
    drops_replies.clear();
    assert!(leaving.terminate().unwrap().success(), "{}", leaving.log());

    rig.wait_for_commit(sent as i64);
    rig.assert_numbers("a", sent);
    rig.assert_numbers("b", sent);
    assert_has(&first.log(), &[" revoked "]);
}

#[test]
fn cooperative_rebalances_repeat_nothing() {
    assert_rebalances_repeat_nothing(SHORT_SESSION);
}

#[test]
fn eager_rebalances_repeat_nothing() {
    let properties = format!("{SHORT_SESSION}partition.assignment.strategy = 'range'");
    assert_rebalances_repeat_nothing(&properties);
}

#[test]
fn kip_848_rebalances_repeat_nothing() {
    assert_rebalances_repeat_nothing("[kafka.properties]\ngroup.protocol = 'consumer'");
}

#[test]
fn a_pause_reaches_every_host_under_the_consumer_protocol() {
    assert_a_pause_reaches_every_host("[kafka.properties]\ngroup.protocol = 'consumer'");
}

#[test]
fn static_members_repeat_nothing() {
    let properties = format!("{SHORT_SESSION}group.instance.id = '${{HOST}}'");
    assert_rebalances_repeat_nothing(&properties);
}

#[test]
fn a_host_that_wakes_after_losing_its_partitions_commits_and_repeats_nothing() {
    // A host is frozen while the proxy delays its insert.
    let mut rig = Rig::numbers(2, &["v"], SHORT_SESSION);
    let is_inserting = Flag::default();
    let is_released = Flag::default();
    rig.proxy({
        let is_inserting = is_inserting.clone();
        let is_released = is_released.clone();
        move |insert| {
            is_inserting.set();
            is_released.wait_until_set();
            insert.pass()
        }
    });
    rig.produce_numbers(0..100);
    let mut zombie = rig.start();
    is_inserting.wait_until_set();
    zombie.signal(libc::SIGSTOP);

    // Another host takes over, goes further, and leaves.
    rig.bypass_proxy();
    rig.produce_numbers(100..200);
    rig.catch_up();

    // The insert arrives late, and the zombie wakes to an empty group, which would take any commit.
    is_released.set();
    zombie.signal(libc::SIGCONT);
    wait_for_log(&mut zombie, "lost=true");

    rig.produce_numbers(200..300);
    rig.wait_for_commit(300);
    rig.assert_numbers("v", 300);
}

#[test]
fn another_consumers_offsets_are_taken_over() {
    let rig = Rig::numbers(1, &["v"], "");
    rig.produce_numbers(0..10);
    rig.commit(&[(7, "not ours".into())]);

    rig.catch_up();

    assert_eq!(rig.query("SELECT groupArray(n) FROM v"), "[7,8,9]");
}

#[test]
fn newer_metadata_stops_its_partition_and_no_other() {
    let rig = Rig::numbers(2, &["v"], "");
    rig.produce_numbers(0..10);
    let from_newer_release = [(0, "weirhouse:3:AAAA".to_owned())];
    rig.commit(&from_newer_release);

    let mut host = rig.start();
    wait_for_log(&mut host, "upgrade this host");
    rig.wait_for_rows("v", 5);
    assert!(host.terminate().unwrap().success());

    assert_eq!(rig.query("SELECT DISTINCT _partition FROM v"), "1");
    let of_partition_0 = rig.brokers.committed(&rig.name, &rig.name, 1).unwrap();
    assert_eq!(of_partition_0, from_newer_release);
}

/// Stops a host with one block open, which holds five numbers from each of the two partitions.
/// Returns the metadata that it left.
fn metadata_of_a_block_over_both_partitions(rig: &mut Rig) -> Vec<Metadata> {
    let has_seen_insert = drop_replies(rig, Rows::Lost);
    rig.edit_config("flush = '100ms'", "flush = '1h'\nblock_messages = 10");
    rig.produce_numbers(0..10);
    let mut host = rig.start();
    has_seen_insert.wait_until_set();

    // The first signal begins a drain, which cannot finish, and the second ends it.
    host.signal(libc::SIGTERM);
    wait_for_log(&mut host, "stopping");
    host.terminate().unwrap();

    let partitions = rig.metadata();
    for metadata in &partitions {
        let block = metadata.cursors["v"].open.as_ref().unwrap();
        assert_eq!(block.manifest.ranges.len(), 2);
    }
    rig.bypass_proxy();
    partitions
}

#[test]
fn a_manifest_that_reached_only_some_siblings_is_void_and_a_done_one_is_not_inserted_again() {
    let mut rig = Rig::numbers(2, &["v"], SHORT_SESSION);
    let open = metadata_of_a_block_over_both_partitions(&mut rig);
    rig.catch_up();
    let topic = TopicName::new(&rig.name);

    // Runs a host that finds the block open on partition 0, and this commit on partition 1.
    let recover_beside = |offset: i64, sibling: &Metadata| {
        // TRUNCATE forgets the tokens, as a window that has moved on does.
        rig.query("TRUNCATE TABLE v");
        rig.commit(&[
            (0, open[0].encode(topic, MetadataLimit::default())),
            (offset, sibling.encode(topic, MetadataLimit::default())),
        ]);
        assert!(!rig.catch_up().contains("reading an open block again"));
    };

    // The sibling never got the manifest. So nothing was inserted, and all is read afresh.
    let mut without_manifest = open[1].clone();
    without_manifest.cursors.get_mut("v").unwrap().open = None;
    recover_beside(0, &without_manifest);
    assert_eq!(rig.count("v"), 10);
    assert_eq!(rig.committed(), 10);

    // The sibling has closed the block. So all of it was stored, and nothing is inserted.
    let mut closed = open[1].clone();
    closed.close_block(topic.partition(1), &"v".into());
    recover_beside(5, &closed);
    assert_eq!(rig.count("v"), 0);
    assert_eq!(rig.committed(), 10);
}
