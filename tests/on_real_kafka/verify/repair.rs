//! `view repair`: what it mends, how it is resumed, and what it refuses.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rdkafka::producer::{BaseRecord, Producer as _};
use serde_json::json;
use xtask::clicks::{self, Oracle, clicks};
use xtask::http::{Request, Server};
use xtask::process::Process;

use super::{PLACE, assert_proven, differences, mutate, verify};
use crate::rig::faults::{Rows, drop_replies};
use crate::rig::{ClusterRig, Flag, REPLICATED, Rig, SHORT_SESSION, WINDOW, assert_has, wait_for};

/// Kills the command once its first insert is stored, before it has heard so.
fn kill_in_insert(rig: &mut Rig, arguments: &str) {
    let has_inserted = drop_replies(rig, Rows::Stored);
    let _repair = rig.spawn(&mut rig.command(arguments));
    has_inserted.wait_until_set();
    rig.bypass_proxy();
}

/// A proxy for the commands that start from now on. It runs a DELETE on the table `v`, and then holds back the reply.
fn delay_delete(rig: &mut Rig, has_deleted: &Flag, may_go_on: &Flag) -> Server {
    let upstream = rig.sql.url.clone();
    let has_deleted = has_deleted.clone();
    let may_go_on = may_go_on.clone();
    let answer = move |request: Request| {
        let reply = xtask::proxy::pass(&request, &upstream);
        if String::from_utf8_lossy(&request.body).contains("`v` DELETE WHERE ") {
            has_deleted.set();
            may_go_on.wait_until_set();
        }
        reply
    };
    let proxy = Server::start(answer).unwrap();
    rig.url = proxy.url();
    proxy
}

/// Kills the command once its DELETE has run, before it has heard so.
fn kill_in_delete(rig: &mut Rig, arguments: &str) {
    let has_deleted = Flag::default();
    let is_killed = Flag::default();
    let _proxy = delay_delete(rig, &has_deleted, &is_killed);
    let repair = rig.spawn(&mut rig.command(arguments));
    has_deleted.wait_until_set();
    drop(repair);
    is_killed.set();
    rig.bypass_proxy();
}

fn reload_all(hosts: &mut [Process]) {
    for host in hosts {
        let reloads = host.log().matches(" reloaded ").count();
        host.signal(libc::SIGHUP);
        wait_for("a reload", || {
            host.log().matches(" reloaded ").count() > reloads
        });
    }
}

#[test]
fn a_wrong_plugin_under_live_traffic_is_found_and_mended_through_a_kill_with_no_host_stopped() {
    const WRONG_PLUGIN: &str = "plugin = 'select'\nconfig = { keep = ['timestamp', 'user_id'] }";
    let mut rig = Rig::new(4);
    rig.sql.script(clicks::TABLES).unwrap();
    rig.query("ALTER TABLE visits ADD COLUMN _partition UInt64, ADD COLUMN _offset UInt64");
    let right_config = clicks::config(
        "flush = '100ms'\nblock_messages = 500",
        &format!("[admin]\nlisten = '127.0.0.1:0'\n{SHORT_SESSION}"),
    );
    let right_plugin = right_config
        .lines()
        .find(|line| line.contains("visits.wasm"))
        .unwrap();
    rig.folder.write_config(&right_config);
    let mut hosts = [rig.start(), rig.start()];
    wait_for("both hosts to have partitions", || {
        rig.run("status").matches(" holds 2").count() == 2
    });

    let is_over = Flag::default();
    let brokers = rig.brokers.clone();
    let topic = rig.name.clone();
    let traffic = std::thread::spawn({
        let is_over = is_over.clone();
        move || {
            let mut messages = clicks(7).map(|click| click.json());
            let mut sent = 0;
            while !is_over.is_set() && sent < 500_000 {
                brokers
                    .produce(&topic, 4, messages.by_ref().take(100))
                    .unwrap();
                sent += 100;
                std::thread::sleep(Duration::from_millis(100));
            }
            sent
        }
    });

    // The wrong plugin stores a row with no path for every message, until the right one is back.
    rig.wait_for_rows("visits", 200);
    rig.edit_config(right_plugin, WRONG_PLUGIN);
    reload_all(&mut hosts);
    rig.wait_for_rows("visits WHERE path = ''", 2000);
    rig.folder.write_config(&right_config);
    reload_all(&mut hosts);
    wait_for(
        "a right row after the wrong ones, in every partition",
        || {
            let metadata = rig.metadata();
            metadata.iter().enumerate().all(|(partition, metadata)| {
            let passed = metadata.cursors["visits"].offset;
            let last_path = rig.query(&format!(
                "SELECT argMax(path, _offset) FROM visits WHERE _partition = {partition} AND _offset < {passed}"
            ));
            let wrong_rows = rig.count(&format!("visits WHERE _partition = {partition} AND path = ''"));
            wrong_rows > 0 && !last_path.is_empty()
        })
        },
    );

    let wrong_ranges = rig.query(&format!(
        "SELECT format('{}/{{}}:{{}}..{{}}', toString(_partition), toString(min(_offset)), toString(max(_offset) + 1)) \
         FROM visits WHERE path = '' GROUP BY _partition ORDER BY _partition",
        rig.name
    ));
    let wrong_ranges: Vec<&str> = wrong_ranges.lines().collect();
    assert_eq!(wrong_ranges.len(), 4);
    assert_eq!(
        verify(&rig, "visits")["differing_ranges"],
        json!(wrong_ranges)
    );

    let repair = format!(
        "view repair visits --yes --range {}",
        wrong_ranges.join(" --range ")
    );
    kill_in_insert(&mut rig, &repair);
    assert_eq!(rig.count("visits WHERE path = ''"), 0);
    assert_has(
        &rig.run(&repair),
        &["finishes the repair that was interrupted"],
    );
    assert_eq!(differences(&verify(&rig, "visits")), [""; 0]);

    is_over.set();
    let sent = traffic.join().unwrap();
    rig.wait_for_commit(sent as i64);
    assert_proven(&rig, "visits");
    for host in &mut hosts {
        host.ensure_running().unwrap();
        assert!(host.terminate().unwrap().success());
    }
    rig.query("ALTER TABLE visits DROP COLUMN _partition, DROP COLUMN _offset");
    let messages = clicks(7).take(sent).map(|click| click.json());
    let oracle = Oracle::new(&rig.sql, &format!("{}_oracle", rig.name), messages).unwrap();
    oracle.check_all(&rig.sql).unwrap();
}

/// A rig whose view `v` has stored the numbers below 100, and whose table has had 1,000 added to those from 40 to 59.
fn damaged_rig() -> Rig {
    let rig = Rig::numbers(1, &["v"], SHORT_SESSION);
    rig.produce_numbers(0..100);
    rig.catch_up();
    mutate(&rig, "v UPDATE n = n + 1000 WHERE n >= 40 AND n < 60");
    rig
}

#[test]
fn it_asks_first_touches_only_its_range_and_can_be_run_twice() {
    let rig = damaged_rig();
    let repair = "view repair v --from 30 --to 50";

    assert_has(&rig.run_failing("view repair v"), &["--from or --range"]);
    let plan = [
        "30    50  deleted and stored again",
        "20 rows will be deleted, and 20 stored; 10 differ",
        "nothing was changed",
    ];
    assert_has(&rig.run_failing(repair), &plan);
    assert_eq!(rig.count("v WHERE n >= 1000"), 20);

    for _run in 0..2 {
        rig.run(&format!("{repair} --yes"));
        assert_eq!(differences(&verify(&rig, "v")), ["changed 10 0:50..60"]);
    }
    assert_eq!(rig.committed(), 100);
}

#[test]
fn a_repair_that_was_killed_while_it_deleted_is_finished_before_one_of_another_range() {
    let mut rig = damaged_rig();
    kill_in_delete(&mut rig, "view repair v --from 30 --to 50 --yes");
    assert_eq!(rig.count("v"), 80);

    // To begin afresh elsewhere would leave those rows deleted.
    assert_has(
        &rig.run_failing("view repair v --from 45 --again --yes"),
        &["has yet to store", ":30..50"],
    );
    assert_has(
        &rig.run("view repair v --from 45 --yes"),
        &["The rest of your range comes next", "50    100"],
    );

    rig.assert_numbers("v", 100);
}

#[test]
fn a_repair_that_was_killed_while_it_stored_can_begin_afresh() {
    let mut rig = damaged_rig();
    kill_in_insert(&mut rig, "view repair v --from 30 --to 50 --yes");

    // A rewind would store the same rows as the rest of the repair.
    assert_has(
        &rig.run_failing("view rewind v --to 30 --yes"),
        &["first finish it"],
    );
    rig.run("view repair v --from earliest --again --yes");

    rig.assert_numbers("v", 100);
}

#[test]
fn a_rewind_is_refused_if_it_cannot_be_told_whether_a_repair_is_unfinished() {
    let rig = damaged_rig();
    let repair_group = format!("{}.repair.v", rig.name);
    let from_newer_release = [(30, "weirhouse:3:AAAA".to_owned())];
    rig.brokers
        .commit(&repair_group, &rig.name, &from_newer_release)
        .unwrap();

    let refusal = rig.run_failing("view rewind v --to 30 --yes");

    assert_has(
        &refusal,
        &["cannot tell whether a repair is unfinished", &repair_group],
    );
    assert_eq!(rig.committed(), 100);
}

#[test]
fn a_second_repair_that_comes_while_the_first_deletes_stops_that_one() {
    let mut rig = damaged_rig();
    let repair = "view repair v --from 30 --to 60 --yes";
    let first_has_deleted = Flag::default();
    let first_may_go_on = Flag::default();
    let second_has_deleted = Flag::default();
    let second_may_go_on = Flag::default();
    let _first_proxy = delay_delete(&mut rig, &first_has_deleted, &first_may_go_on);
    let mut first = rig.spawn(&mut rig.command(repair));
    first_has_deleted.wait_until_set();
    let _second_proxy = delay_delete(&mut rig, &second_has_deleted, &second_may_go_on);
    let mut second = rig.spawn(&mut rig.command(repair));
    second_has_deleted.wait_until_set();

    // With a second table, the second repair would now delete what the first had stored.
    first_may_go_on.set();
    assert!(!first.wait().unwrap().success());
    assert_eq!(rig.count("v"), 70);

    second_may_go_on.set();
    assert!(second.wait().unwrap().success(), "{}", second.log());
    rig.assert_numbers("v", 100);
}

#[test]
fn it_refuses_a_range_that_retention_may_remove_meanwhile() {
    let shrinking = damaged_rig();
    shrinking.delete_records_before(20);
    assert_has(
        &shrinking.run_failing("view repair v --from earliest --yes"),
        &["offset 28 or later"],
    );
    shrinking.run("view repair v --from earliest --accept retention --yes");
    shrinking.assert_numbers("v", 100);

    // The first message has used up 95% of its topic's retention.
    let retention = Duration::from_secs(100 * 3600);
    let aging =
        Rig::with_topic_settings(1, &[("retention.ms", &retention.as_millis().to_string())]);
    aging.create_table("v", &format!("n UInt64, {PLACE}"));
    aging.configure_stream("[[stream.view]]\nname = 'v'");
    let written_at = (SystemTime::now() - retention.mul_f64(0.95))
        .duration_since(UNIX_EPOCH)
        .unwrap();
    let producer = aging.brokers.producer(&[]).unwrap();
    let record = BaseRecord::to(&aging.name).payload(&br#"{"n":0}"#[..]);
    producer
        .send(record.timestamp(written_at.as_millis() as i64))
        .unwrap();
    producer.flush().unwrap();
    aging.produce_numbers(1..5);
    aging.catch_up();
    assert_has(
        &aging.run_failing("view repair v --from 0 --yes"),
        &["offset 1 or later"],
    );
}

#[test]
fn the_dead_letters_of_the_range_are_tried_again_for_that_view_alone() {
    let rig = Rig::numbers(1, &["a", "b"], "");
    rig.edit_config("'n UInt64'", "'n UInt8'");
    rig.produce_numbers(0..260);
    rig.catch_up();
    rig.edit_config("'n UInt8'", "'n UInt64'");

    assert_has(
        &rig.run("view repair b --from 250 --to 258 --yes"),
        &["dead letters of 2 messages"],
    );

    rig.assert_numbers("b", 258);
    assert_has(&rig.run("dead-letters replay"), &["6 rows stored"]);
    rig.assert_numbers("a", 260);
    rig.assert_numbers("b", 260);
}

#[test]
fn it_refuses_a_table_whose_rows_it_cannot_replace_exactly() {
    let rig = Rig::numbers(1, &["shared", "feeding"], "");
    rig.create_table("bare", "n UInt64");
    rig.create_table("fed", "n UInt64");
    rig.create_table("made_up", &format!("n UInt64, {PLACE}"));
    rig.query("CREATE MATERIALIZED VIEW feed TO fed AS SELECT n FROM feeding");
    for (table, engine) in [
        ("summing", "SummingMergeTree"),
        ("replacing", "ReplacingMergeTree"),
    ] {
        rig.query(&format!(
            "CREATE TABLE {table} (n UInt64, {PLACE}) ENGINE = {engine} ORDER BY n {WINDOW}"
        ));
    }
    for view in ["bare", "summing", "replacing"] {
        rig.extend_config(&format!("[[stream.view]]\nname = '{view}'"));
    }
    rig.extend_config(
        "[[stream.view]]\nname = 'second'\ntable = 'shared'\n\
         [[stream.view]]\nname = 'made_up'\nsql = 'SELECT n, _partition, n + 1 AS _offset FROM source'",
    );
    rig.produce_numbers(1..11);
    rig.catch_up();

    for (view, cause) in [
        ("bare", "_partition and _offset"),
        ("made_up", "_partition and _offset"),
        ("shared", "the view \"second\" also writes"),
        ("summing", "SummingMergeTree"),
        ("replacing", "no version"),
        ("feeding", "--accept materialized-views"),
    ] {
        assert_has(
            &rig.run_failing(&format!("view repair {view} --from earliest --yes")),
            &[cause],
        );
    }

    assert_eq!(
        rig.count("system.mutations WHERE database = currentDatabase()"),
        0
    );
    rig.run("view repair feeding --from earliest --accept materialized-views --yes");
    assert_eq!(rig.count("feeding"), 10);
    assert_eq!(rig.count("fed"), 20);
}

#[test]
fn it_refuses_to_delete_rows_that_are_older_than_their_offset_column() {
    let rig = Rig::new(1);
    rig.create_table("v", "n UInt64");
    rig.configure_stream("columns = 'n UInt64'\n[[stream.view]]\nname = 'v'");
    rig.produce_numbers(0..100);
    rig.catch_up();
    rig.query("ALTER TABLE v ADD COLUMN _partition UInt64, ADD COLUMN _offset UInt64");

    for range in ["--from 0 --to 10", "--from 50"] {
        let refusal = rig.run_failing(&format!("view repair v {range} --yes"));
        assert_has(&refusal, &["100 rows whose _partition and _offset are 0"]);
    }

    rig.assert_numbers("v", 100);
}

#[test]
fn it_refuses_to_delete_a_row_whose_message_kafka_no_longer_has() {
    // Offset 1 is the marker of a transaction, and so holds no message, as after compaction.
    let timeout = Duration::from_secs(60);
    let rig = Rig::numbers(1, &["v"], "");
    let producer = rig
        .brokers
        .producer(&[("transactional.id", &rig.name)])
        .unwrap();
    producer.inner().init_transactions(timeout).unwrap();
    producer.inner().begin_transaction().unwrap();
    producer
        .send(BaseRecord::to(&rig.name).payload(&br#"{"n":0}"#[..]))
        .unwrap();
    producer.flush().unwrap();
    producer.inner().commit_transaction(timeout).unwrap();
    let _host = rig.start();
    rig.wait_for_commit(2);
    assert_proven(&rig, "v");
    rig.query("INSERT INTO v VALUES (1, 0, 1)");

    let refusal = rig.run_failing("view repair v --from earliest --yes");

    assert_has(
        &refusal,
        &["1 rows from offsets at which Kafka has no message"],
    );
    assert_has(
        &rig.run_failing("trace --offset 1"),
        &["no message at offset 1"],
    );
    rig.assert_numbers("v", 2);
}

#[test]
fn a_repaired_row_does_not_replace_a_newer_one() {
    let rig = Rig::new(1);
    rig.query(&format!(
        "CREATE TABLE v (id UInt64, n UInt64, {PLACE}) ENGINE = ReplacingMergeTree(n) ORDER BY id {WINDOW}"
    ));
    rig.configure_stream("columns = 'id UInt64, n UInt64'\n[[stream.view]]\nname = 'v'");
    rig.produce((0..15).map(|n| json!({ "id": n % 10, "n": n }).to_string()));
    rig.catch_up();
    mutate(&rig, "v DELETE WHERE id = 7");

    rig.run("view repair v --from 0 --to 10 --yes");

    assert_eq!(
        rig.query("SELECT min(n), max(n), count() FROM v FINAL"),
        "5\t14\t10"
    );
    assert_proven(&rig, "v");
}

#[test]
fn every_replica_of_every_shard_is_mended_on_clusters() {
    let cluster = ClusterRig::shared();
    let rig = &cluster.rig;
    rig.query(&format!(
        "CREATE TABLE local ON CLUSTER main (n UInt64, {PLACE}) {REPLICATED}"
    ));
    rig.query("CREATE TABLE v ON CLUSTER main AS local ENGINE = Distributed(main, currentDatabase(), local, n)");
    cluster.create_distributed("bare", "local");
    cluster.set_clickhouse_key("cluster = 'main'");
    rig.produce_numbers(0..100);
    rig.catch_up();
    assert_proven(rig, "v");
    rig.query("INSERT INTO v SETTINGS distributed_foreground_insert = 1 VALUES (1000, 0, 20), (1001, 1, 30)");
    cluster.sync("local");
    let report = verify(rig, "v");
    assert_eq!(
        differences(&report),
        ["unexpected 1 0:20..21", "unexpected 1 1:30..31"]
    );

    // Such rows may be an earlier topic's.
    let repair = "view repair v --from 10 --to 40 --yes";
    assert_has(
        &rig.run_failing(repair),
        &["2 rows beside all the right ones"],
    );
    rig.run(&format!("{repair} --accept extra-rows"));

    cluster.sync("local");
    assert_proven(rig, "v");
    for server in &cluster.servers {
        assert_eq!(
            server
                .run("SELECT count(), uniqExact(n), max(n) < 100 FROM local")
                .unwrap(),
            "50\t50\t1"
        );
    }

    // Without offsets, the hashes go to each shard.
    rig.edit_config("name = 'v'", "name = 'v'\ntable = 'bare'");
    assert_eq!(assert_proven(rig, "v")["tables"][0]["method"], "hashes");
}
