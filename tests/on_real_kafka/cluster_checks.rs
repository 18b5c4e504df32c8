//! Clusters on which rows would be lost or repeated, and which `check` must therefore refuse.

use std::sync::Mutex;

use xtask::cluster::Cluster;
use xtask::http::Server;
use xtask::proxy::pass;

use crate::cluster_rig::*;
use crate::rig::*;

fn plain() -> String {
    format!("ENGINE = MergeTree ORDER BY n {WINDOW}")
}

#[test]
fn replicas_of_one_shard_pass_and_urls_on_different_shards_do_not() {
    let mut cluster = ClusterRig::shared();
    cluster.create("v", REPLICATED);
    assert!(!cluster.rig.run("check", true).contains("warning"));
    cluster.use_servers(&[0, 2]);
    cluster.assert_check_refuses(&["do not write to replicas of one", &cluster.servers[2].url]);
}

#[test]
fn a_second_server_with_a_plain_merge_tree_is_refused() {
    let cluster = ClusterRig::shared();
    cluster.create("v", REPLICATED);
    cluster.run_on(
        1,
        &format!("DROP TABLE v SYNC;\nCREATE TABLE v (n UInt64) {}", plain()),
    );
    cluster.assert_check_refuses(&[&format!("on {}/ is not replicated", cluster.servers[1].url)]);
}

#[test]
fn a_server_or_a_shard_that_lacks_a_sql_view_is_refused_whatever_the_delivery() {
    let mut cluster = ClusterRig::shared();
    cluster.create("source", "ENGINE = Null");
    cluster.create("fed", REPLICATED);
    cluster.create_view("mv", "fed", "SELECT n FROM source");
    cluster.create_distributed("v", "source");
    cluster.rig.run("check", true);
    cluster
        .rig
        .edit_config("name = 'v'", "name = 'v'\ndelivery = 'at-least-once'");
    cluster.run_on(2, "DROP TABLE mv");
    cluster.run_on(3, "DROP TABLE mv");
    cluster.assert_check_refuses(&["the shard 2 lacks the SQL view", "`mv`"]);

    cluster
        .rig
        .edit_config("name = 'v'", "name = 'v'\ntable = 'source'");
    cluster.use_servers(&[0, 1]);
    cluster.run_on(1, "DROP TABLE mv");
    cluster.assert_check_refuses(&[&format!("{}/ lacks the SQL view", cluster.servers[1].url)]);
}

#[test]
fn sql_views_that_were_created_apart_are_refused_where_their_uuid_is_in_the_token() {
    let mut cluster = ClusterRig::shared();
    cluster.create("v", "ENGINE = Null");
    cluster.create("fed", REPLICATED);
    for server in [0, 1] {
        cluster.run_on(
            server,
            "CREATE MATERIALIZED VIEW mv TO fed AS SELECT n FROM v",
        );
    }
    if cluster.rig.query("SELECT version()").starts_with("24.") {
        return cluster.assert_check_refuses(&["has different UUIDs", "ON CLUSTER"]);
    }
    cluster.rig.proxy(|insert| {
        insert.pass();
        Vec::new()
    });
    cluster.rig.url += &format!(",{}", cluster.servers[1].url);
    cluster.rig.produce_numbers(0..100);
    assert_has(&cluster.rig.catch_up(), &["failing over"]);
    cluster.sync("fed");
    cluster.rig.assert_numbers("fed", 100);
}

#[test]
fn a_window_of_seconds_and_a_tables_own_async_insert_are_refused() {
    let cluster = ClusterRig::shared();
    cluster.create("v", REPLICATED);
    // Settings do not replicate, so only the second URL shows them.
    cluster.run_on(
        1,
        "ALTER TABLE v MODIFY SETTING replicated_deduplication_window_seconds = 2",
    );
    cluster.assert_check_refuses(&["forgets a token after 2 s"]);
    cluster.run_on(1, "ALTER TABLE v MODIFY SETTING replicated_deduplication_window_seconds = 3600, async_insert = 1");
    cluster.assert_check_refuses(&["MODIFY SETTING async_insert = 0"]);
}

#[test]
fn replicas_that_do_not_replicate_are_refused_unless_each_is_written_to() {
    let cluster = ClusterRig::shared();
    cluster.create("local", &plain());
    cluster.create_distributed("v", "local");
    cluster.assert_check_refuses(&[
        "is not replicated, and the cluster \"main\" writes to one replica",
    ]);

    cluster.rig.query("DROP TABLE v ON CLUSTER main SYNC");
    cluster.create(
        "v",
        "ENGINE = Distributed(copying, currentDatabase(), local, n)",
    );
    cluster.rig.run("check", true);
    cluster.run_on(
        3,
        "ALTER TABLE local MODIFY SETTING non_replicated_deduplication_window = 0",
    );
    cluster.assert_check_refuses(&["has no deduplication window"]);
}

/// With exactly-once the target is refused. With at-least-once every row must arrive, equal ones too.
fn assert_refused_and_then_whole(cluster: &ClusterRig, cause: &str) {
    cluster.assert_check_refuses(&[cause, "at-least-once"]);
    cluster
        .rig
        .edit_config("name = 'v'", "name = 'v'\ndelivery = 'at-least-once'");
    for _ in 0..2 {
        cluster.rig.produce_numbers(0..1000);
        cluster.rig.catch_up();
    }
    cluster.sync("local");
    assert_eq!(
        cluster
            .rig
            .query("SELECT count(), uniqExact(n) FROM spread"),
        "2000\t1000"
    );
}

#[test]
fn two_sql_views_into_one_distributed_table_get_no_token() {
    let cluster = ClusterRig::shared();
    cluster.create("v", "ENGINE = Null");
    cluster.create("local", REPLICATED);
    cluster.create_distributed("spread", "local");
    cluster.create_view("low", "spread", "SELECT n FROM v WHERE n < 500");
    cluster.rig.run("check", true);
    cluster.create_view("high", "spread", "SELECT n FROM v WHERE n >= 500");
    assert_refused_and_then_whole(&cluster, "through a Distributed table in two ways");
}

#[test]
fn two_distributed_hops_get_no_token() {
    let cluster = ClusterRig::shared();
    cluster.create("hop", "ENGINE = Null");
    cluster.create_distributed("v", "hop");
    cluster.create("local", REPLICATED);
    cluster.create(
        "spread",
        "ENGINE = Distributed(main, currentDatabase(), local, intDiv(n, 2))",
    );
    cluster.create_view("mv", "spread", "SELECT n FROM hop");
    assert_refused_and_then_whole(&cluster, "is a second Distributed table");
}

#[test]
fn no_profile_hides_a_failed_shard() {
    let mut servers = Cluster::start(2, 1).unwrap();
    let mut cluster = ClusterRig::on(&servers);
    cluster.use_servers(&[0]);
    cluster.create("local", REPLICATED);
    cluster.create("v", "ENGINE = Distributed(main, currentDatabase(), local, n) SETTINGS skip_unavailable_shards = 1");
    cluster.rig.produce_numbers(0..100);

    servers.servers[1]
        .set_profile("<materialized_views_ignore_errors>1</materialized_views_ignore_errors>")
        .unwrap();
    cluster.assert_check_refuses(&[
        "the profile on the shard",
        "materialized_views_ignore_errors = 1",
    ]);
    let shard = &mut servers.servers[1];
    shard.set_profile("").unwrap();
    shard.process.terminate().unwrap();
    shard.restart().unwrap();

    let constraint = "<async_insert>1</async_insert><constraints><async_insert><const/></async_insert></constraints>";
    servers.servers[0].set_profile(constraint).unwrap();
    cluster.assert_check_refuses(&["async_insert", "take the constraint off"]);

    servers.servers[0]
        .set_profile("<skip_unavailable_shards>1</skip_unavailable_shards>")
        .unwrap();
    cluster.run_on(1, "DETACH TABLE local");
    let mut host = cluster.rig.start();
    wait_for_log(&mut host, "DB::");
    assert_eq!(cluster.rig.committed(), 0);
    cluster.run_on(1, "ATTACH TABLE local");
    wait_for("the commit", || cluster.rig.committed() == 100);
    cluster.rig.assert_numbers("v", 100);
}

/// It leads to the first server. The second is frozen for just the queries that read this table on every server.
fn proxy_that_stops_a_shard(servers: Cluster, system_table: &'static str) -> Server {
    let upstream = servers.servers[0].sql().url;
    let servers = Mutex::new(servers);
    Server::start(move |request| {
        let sql = String::from_utf8_lossy(&request.body);
        if !sql.contains("clusterAllReplicas") || !sql.contains(system_table) {
            return pass(&request, &upstream);
        }
        let shard = &mut servers.lock().unwrap().servers[1];
        shard.process.signal(libc::SIGSTOP);
        let reply = pass(&request, &upstream);
        shard.process.signal(libc::SIGCONT);
        reply
    })
    .unwrap()
}

#[test]
fn a_shard_that_goes_away_during_the_check_does_not_pass_it() {
    let servers = Cluster::start(2, 1).unwrap();
    let mut cluster = ClusterRig::on(&servers);
    let partitioned_by = |time: &str| {
        format!(
            "CREATE TABLE local (n UInt64, time DateTime DEFAULT {time}) ENGINE = MergeTree PARTITION BY time ORDER BY n {WINDOW}"
        )
    };
    cluster.run_on(0, &partitioned_by("toDateTime(n)"));
    cluster.run_on(1, &partitioned_by("now()"));
    cluster.create_distributed("v", "local");
    cluster.use_servers(&[0]);
    cluster.assert_check_refuses(&["a retry can land in another partition"]);

    let proxy = proxy_that_stops_a_shard(servers, "system.columns");
    cluster.rig.url = proxy.url();
    cluster.assert_check_refuses(&["stopped answering while it was checked"]);
}

#[test]
fn a_shard_that_is_away_while_profiles_are_read_does_not_pass_the_check() {
    let servers = Cluster::start(2, 1).unwrap();
    let mut cluster = ClusterRig::on(&servers);
    cluster.create("local", REPLICATED);
    cluster.create_distributed("v", "local");
    servers.servers[1]
        .set_profile("<materialized_views_ignore_errors>1</materialized_views_ignore_errors>")
        .unwrap();
    cluster.use_servers(&[0]);

    let proxy = proxy_that_stops_a_shard(servers, "system.settings");
    cluster.rig.url = proxy.url();
    cluster.assert_check_refuses(&["stopped answering while it was checked"]);
}
