//! Hosts that join, leave, die and freeze, under each of Kafka's group protocols.

use weirhouse_ledger::MetadataLimit;
use weirhouse_model::TopicName;

use super::inserts::SHORT_SESSION;
use crate::rig::*;

/// Two hosts share live traffic; then one is killed, and one leaves, each just after an insert has landed.
fn rebalances(properties: &str) {
    let (mut rig, armed, caught) = (
        Rig::numbers(6, &["a", "b"], properties),
        Flag::default(),
        Flag::default(),
    );
    let start = |rig: &Rig, host: &str| rig.spawn(rig.command("run").env("HOST", host));
    let mut first = start(&rig, "first");
    wait_for_log(&mut first, " assigned ");
    let flags = (armed.clone(), caught.clone());
    rig.proxy(move |insert| {
        let reply = insert.pass();
        if flags.0.is_set() {
            (flags.1.set(true), Vec::new()).1
        } else {
            reply
        }
    });
    let mut sent = 0;
    let mut traffic_until = |what: &str, holds: &dyn Fn() -> bool| {
        wait_for(what, || {
            rig.produce_numbers(sent..sent + 60);
            sent += 60;
            holds()
        });
    };
    for name in ["killed", "leaves"] {
        let mut second = start(&rig, name);
        armed.set(true);
        caught.set(false);
        traffic_until("the second host's insert", &|| caught.is_set());
        armed.set(name == "killed");
        assert!(
            name == "killed" || second.terminate().unwrap().success(),
            "{}",
            second.log()
        );
    }
    wait_for("the first host to finish", || {
        rig.committed() == sent as i64
    });
    ["a", "b"]
        .iter()
        .for_each(|table| rig.assert_numbers(table, sent));
    assert_has(&first.log(), &[" revoked "]);
}

#[test]
fn cooperative_rebalances_repeat_nothing() {
    rebalances(SHORT_SESSION);
}

#[test]
fn eager_rebalances_repeat_nothing() {
    rebalances(&format!(
        "{SHORT_SESSION}partition.assignment.strategy = 'range'"
    ));
}

#[test]
fn kip_848_rebalances_repeat_nothing() {
    rebalances("[kafka.properties]\ngroup.protocol = 'consumer'");
}

#[test]
fn static_members_repeat_nothing() {
    rebalances(&format!("{SHORT_SESSION}group.instance.id = '${{HOST}}'"));
}

#[test]
fn a_host_that_wakes_after_losing_its_partitions_commits_and_repeats_nothing() {
    let (mut rig, sending, resume) = (
        Rig::numbers(2, &["v"], SHORT_SESSION),
        Flag::default(),
        Flag::default(),
    );
    let flags = (sending.clone(), resume.clone());
    rig.proxy(move |insert| (flags.0.set(true), flags.1.wait(), insert.pass()).2);
    rig.produce_numbers(0..100);
    let mut zombie = rig.start();
    sending.wait();
    zombie.signal(libc::SIGSTOP);
    rig.url = rig.sql.url.clone();
    rig.produce_numbers(100..200);
    rig.catch_up();
    // Its insert arrives late, and then it wakes to an empty group, which would take any commit.
    resume.set(true);
    zombie.signal(libc::SIGCONT);
    wait_for_log(&mut zombie, "lost=true");
    rig.produce_numbers(200..300);
    wait_for("it to rejoin and finish", || rig.committed() == 300);
    rig.assert_numbers("v", 300);
}

fn commit(rig: &Rig, entries: &[(i64, String)]) {
    rig.brokers.commit(&rig.name, &rig.name, entries).unwrap();
}

#[test]
fn another_consumers_offsets_are_taken_over() {
    let rig = Rig::numbers(1, &["v"], "");
    rig.produce_numbers(0..10);
    commit(&rig, &[(7, "not ours".into())]);
    rig.catch_up();
    assert_eq!(rig.query("SELECT groupArray(n) FROM v"), "[7,8,9]");
}

#[test]
fn newer_metadata_stops_its_partition_and_no_other() {
    let rig = Rig::numbers(2, &["v"], "");
    rig.produce_numbers(0..10);
    commit(&rig, &[(0, "weirhouse:3:AAAA".into())]);
    let mut host = rig.start();
    wait_for_log(&mut host, "upgrade this host");
    rig.wait_for_rows("v", 5);
    assert!(host.terminate().unwrap().success());
    assert_eq!(rig.query("SELECT DISTINCT _partition FROM v"), "1");
    assert_eq!(
        rig.brokers.committed(&rig.name, &rig.name, 1).unwrap(),
        [(0, "weirhouse:3:AAAA".into())]
    );
}

#[test]
fn a_manifest_that_reached_only_some_siblings_is_void_and_a_done_one_is_not_inserted_again() {
    let (mut rig, sent) = (Rig::numbers(2, &["v"], SHORT_SESSION), Flag::default());
    let flag = sent.clone();
    rig.proxy(move |_| (flag.set(true), Vec::new()).1);
    rig.edit_config("flush = '100ms'", "flush = '1h'\nblock_messages = 10");
    rig.produce_numbers(0..10);
    let mut host = rig.start();
    sent.wait();
    host.signal(libc::SIGTERM);
    wait_for_log(&mut host, "stopping");
    host.terminate().unwrap();
    let open = rig.metadata();
    assert!(open.iter().all(|metadata| {
        metadata.cursors["v"]
            .open
            .as_ref()
            .unwrap()
            .manifest
            .ranges
            .len()
            == 2
    }));
    rig.url = rig.sql.url.clone();
    rig.catch_up();

    let (mut void, mut done) = (open[1].clone(), open[1].clone());
    void.cursors.get_mut("v").unwrap().open = None;
    let topic = TopicName::new(&rig.name);
    done.close(topic.partition(1), &"v".into());
    // TRUNCATE forgets the tokens, as a window that has moved on does.
    for (sibling, offset, rows) in [(void, 0, 10), (done, 5, 0)] {
        rig.query("TRUNCATE TABLE v");
        commit(
            &rig,
            &[
                (0, open[0].encode(topic, MetadataLimit::default())),
                (offset, sibling.encode(topic, MetadataLimit::default())),
            ],
        );
        assert!(!rig.catch_up().contains("reading an open block again"));
        assert_eq!((rig.count("v"), rig.committed()), (rows, 10));
    }
}
