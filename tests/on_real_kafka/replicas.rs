//! Replicas that lack the table, are read-only, hang or fall behind.

use xtask::cluster::Cluster;

use crate::cluster_rig::*;
use crate::rig::*;

/// Sends a hundred more numbers, and waits until they are committed.
fn load_more(rig: &Rig) {
    let before = rig.committed() as u64;
    rig.produce_numbers(before..before + 100);
    wait_for("the commit", || rig.committed() as u64 == before + 100);
}

#[test]
fn a_replica_that_lacks_the_table_or_hangs_is_left_and_named() {
    let mut servers = Cluster::start(1, 2).unwrap();
    let cluster = ClusterRig::on(&servers);
    let rig = &cluster.rig;
    cluster.create("v", REPLICATED);
    // Only leaving the server that hangs can end the wait.
    cluster.set("insert_timeout = '24h'");
    let mut host = rig.start();
    load_more(rig);

    cluster.run_on(0, "DETACH TABLE v");
    load_more(rig);
    wait_for_log(
        &mut host,
        &format!("{}/ has no table", cluster.servers[0].url),
    );
    cluster.run_on(0, "ATTACH TABLE v");
    cluster.sync("v");

    servers.servers[1].process.signal(libc::SIGSTOP);
    load_more(rig);
    wait_for_log(&mut host, "it has not answered in time");
    assert_has(
        &rig.run("check", true),
        &["cannot be used for now", &cluster.servers[1].url],
    );
    servers.servers[1].process.signal(libc::SIGCONT);
    cluster.sync("v");
    rig.assert_numbers("v", 300);
    assert!(!host.log().contains("is held"));
}

#[test]
fn without_zookeeper_the_view_waits_and_doctor_names_the_read_only_replicas() {
    let mut servers = Cluster::start(1, 2).unwrap();
    let cluster = ClusterRig::on(&servers);
    let rig = &cluster.rig;
    cluster.create("v", REPLICATED);
    let mut host = rig.start();
    load_more(rig);

    servers.zookeeper.process.terminate().unwrap();
    rig.produce_numbers(100..200);
    wait_for_log(&mut host, "the view is waiting");
    for server in &cluster.servers {
        wait_for("a read-only replica", || {
            server.count("system.replicas WHERE is_readonly").unwrap() == 1
        });
        wait_for_log(&mut host, &format!("ClickHouse at {}/: Code: ", server.url));
    }
    let finding = format!("CRITICAL  replicas  {}", cluster.servers[1].url);
    assert_has(&rig.run("doctor", false), &[&finding, "is read-only"]);

    servers.zookeeper.restart().unwrap();
    wait_for("the commit", || rig.committed() == 200);
    cluster.sync("v");
    rig.assert_numbers("v", 200);
}

#[test]
fn with_a_quorum_a_retry_on_another_replica_counts_only_once_that_has_the_rows() {
    let mut cluster = ClusterRig::shared();
    cluster.create("v", REPLICATED);
    cluster.set("quorum = 2");
    cluster.set("insert_timeout = '4s'");
    cluster.run_on(1, "SYSTEM STOP FETCHES v");
    cluster.rig.proxy(|insert| {
        insert.pass();
        Vec::new()
    });
    cluster.rig.url += &format!(",{}", cluster.servers[1].url);
    cluster.rig.produce_numbers(0..100);
    let mut host = cluster.rig.start();
    wait_for_log(
        &mut host,
        &format!("ClickHouse at {}/: Code: ", cluster.servers[1].url),
    );
    assert_eq!(cluster.rig.committed(), 0);

    cluster.run_on(1, "SYSTEM START FETCHES v");
    wait_for("the commit", || cluster.rig.committed() == 100);
    assert_eq!(cluster.servers[1].count("v").unwrap(), 100);
    cluster.rig.assert_numbers("v", 100);
}
