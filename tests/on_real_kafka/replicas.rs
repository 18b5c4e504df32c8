//! Replicas that lack the table, are read-only, hang or fall behind.

use xtask::clickhouse::Sql;
use xtask::cluster::Cluster;
use xtask::zookeeper_link::ZooKeeperLink;

use crate::rig::faults::{Rows, drop_replies};
use crate::rig::{ClusterRig, REPLICATED, Rig, assert_has, wait_for, wait_for_log};

/// Sends the next hundred numbers, and waits until they are committed.
fn load_hundred(rig: &Rig) {
    let start = rig.committed() as u64;
    let end = start + 100;
    rig.produce_numbers(start..end);
    rig.wait_for_commit(end as i64);
}

fn wait_until_read_only(server: &Sql) {
    wait_for("a read-only replica", || {
        server.count("system.replicas WHERE is_readonly").unwrap() == 1
    });
}

fn running_inserts(server: &Sql) -> usize {
    let inserts = "system.processes WHERE query_kind = 'Insert'";
    server.count(inserts).unwrap()
}

/// An attempt that the host has given up may still be at work on its server.
fn wait_until_inserts_end(cluster: &ClusterRig) {
    for server in &cluster.servers {
        wait_for("the inserts to end", || running_inserts(server) == 0);
    }
}

#[test]
fn a_replica_that_lacks_the_table_or_hangs_is_left_and_named() {
    let mut running = Cluster::start(1, 2).unwrap();
    let cluster = ClusterRig::on(&running);
    let rig = &cluster.rig;
    let first_url = &cluster.servers[0].url;
    let second_url = &cluster.servers[1].url;
    cluster.create_table("v", REPLICATED);
    // No insert times out, so only leaving the server that hangs can end a wait for it.
    cluster.set_clickhouse_key("insert_timeout = '24h'");
    let mut host = rig.start();
    load_hundred(rig);

    // The first replica loses its table, and the host moves to the second.
    cluster.run_on(0, "DETACH TABLE v");
    load_hundred(rig);
    wait_for_log(&mut host, &format!("{first_url}/ has no table"));
    cluster.run_on(0, "ATTACH TABLE v");
    cluster.sync("v");

    // The second freezes, and the host moves back.
    running.servers[1].process_mut().signal(libc::SIGSTOP);
    load_hundred(rig);
    wait_for_log(&mut host, "it has not answered in time");
    assert_has(&rig.run("check"), &["cannot be used for now", second_url]);
    running.servers[1].process_mut().signal(libc::SIGCONT);

    cluster.sync("v");
    rig.assert_numbers("v", 300);
    assert!(!host.log().contains("is held"));
}

#[test]
fn without_zookeeper_the_view_waits_and_doctor_names_the_read_only_replicas() {
    let mut running = Cluster::start(1, 2).unwrap();
    let cluster = ClusterRig::on(&running);
    let rig = &cluster.rig;
    cluster.create_table("v", REPLICATED);
    let mut host = rig.start();
    load_hundred(rig);

    running.zookeeper.process_mut().terminate().unwrap();
    rig.produce_numbers(100..200);

    // The host tries each replica, and each waits for ZooKeeper.
    wait_for_log(&mut host, "the view is waiting");
    wait_for_log(&mut host, "ZooKeeper if the table is replicated");
    for server in &cluster.servers {
        wait_until_read_only(server);
        wait_for("an insert", || running_inserts(server) > 0);
    }
    let finding = format!("CRITICAL  replicas  {}", cluster.servers[1].url);
    assert_has(&rig.run_failing("doctor"), &[&finding, "is read-only"]);

    running.zookeeper.restart().unwrap();
    rig.wait_for_commit(200);
    cluster.sync("v");
    rig.assert_numbers("v", 200);
}

#[test]
fn with_a_quorum_a_retry_on_another_replica_counts_only_once_that_has_the_rows() {
    // The first replica stores the block and does not reply. The second does not fetch it.
    let mut cluster = ClusterRig::shared();
    let second_url = cluster.servers[1].url.clone();
    cluster.create_table("v", REPLICATED);
    cluster.set_clickhouse_key("quorum = 2");
    cluster.set_clickhouse_key("insert_timeout = '4s'");
    cluster.run_on(1, "SYSTEM STOP FETCHES v");
    drop_replies(&mut cluster.rig, Rows::Stored);
    cluster.rig.url += &format!(",{second_url}");
    let rig = &cluster.rig;
    rig.produce_numbers(0..100);

    // The retry on the second replica is a duplicate, and yet must not pass for stored.
    let mut host = rig.start();
    wait_for_log(&mut host, &format!("ClickHouse at {second_url}/: Code: "));
    assert_eq!(rig.committed(), 0);

    cluster.run_on(1, "SYSTEM START FETCHES v");
    rig.wait_for_commit(100);
    assert_eq!(cluster.servers[1].count("v").unwrap(), 100);
    rig.assert_numbers("v", 100);
}

#[test]
fn a_replica_that_loses_zookeeper_while_it_commits_keeps_no_second_copy_of_the_rows() {
    let (running, links) = Cluster::with_links(1, 2).unwrap();
    let cluster = ClusterRig::on(&running);
    let rig = &cluster.rig;
    cluster.create_table("v", REPLICATED);
    // A merge could cover a second copy, and so hide it.
    rig.query("SYSTEM STOP MERGES ON CLUSTER main");
    // Left to this profile, a replica would give up at once.
    let no_retries = "<insert_keeper_max_retries>0</insert_keeper_max_retries>";
    for server in &running.servers {
        server.set_profile(no_retries).unwrap();
    }
    let mut host = rig.start();
    load_hundred(rig);

    // Whichever replica gets the next block loses ZooKeeper, and the other stores it.
    for link in &links {
        link.cut_at_next_commit();
    }
    rig.produce_numbers(100..200);
    wait_for("a commit", || links.iter().any(ZooKeeperLink::is_cut));
    let (cut, other) = if links[0].is_cut() { (0, 1) } else { (1, 0) };
    links[other].restore();
    rig.wait_for_commit(200);
    wait_for_log(&mut host, "failing over");

    links[cut].restore();
    wait_until_inserts_end(&cluster);
    cluster.sync("v");
    assert_eq!(cluster.servers[cut].count("v").unwrap(), 200);
    rig.assert_numbers("v", 200);
}

#[test]
fn a_shard_is_loaded_while_one_replica_has_zookeeper_and_is_waited_for_while_none_has() {
    let (running, links) = Cluster::with_links(2, 2).unwrap();
    let mut cluster = ClusterRig::on(&running);
    cluster.use_servers(&[0, 2]);
    let rig = &cluster.rig;
    cluster.create_table("v_local", REPLICATED);
    cluster.create_distributed("v", "v_local");
    // No insert times out, so one that waits for the read-only replica ends with its error.
    cluster.set_clickhouse_key("insert_timeout = '24h'");
    let mut host = rig.start();
    load_hundred(rig);

    // For each insert, server 2 picks one of the first shard's replicas at random.
    links[0].cut();
    wait_until_read_only(&cluster.servers[0]);
    for _ in 0..10 {
        load_hundred(rig);
        assert!(!host.log().contains("TABLE_IS_READ_ONLY"));
    }

    links[1].cut();
    wait_until_read_only(&cluster.servers[1]);
    rig.produce_numbers(1100..1200);
    wait_for_log(&mut host, "All connection tries failed");

    links[0].restore();
    links[1].restore();
    rig.wait_for_commit(1200);
    wait_until_inserts_end(&cluster);
    cluster.sync("v_local");
    rig.assert_numbers("v", 1200);
    assert!(!host.log().contains("is held"));
}
