//! Inserts that are slow, lost, cut or refused, and what `check --sample` foresees of them.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use xtask::clickhouse::Sql;
use xtask::http::response;

use crate::rig::faults::{NO_REPLY, Outage, Rows, drop_replies};
use crate::rig::{Flag, Rig, SHORT_SESSION, assert_has, wait_for, wait_for_log};

#[test]
fn the_committed_offset_stays_put_while_one_views_insert_is_delayed() {
    let mut rig = Rig::numbers(2, &["fast", "slow"], "");
    let is_released = Flag::default();
    rig.proxy({
        let is_released = is_released.clone();
        move |insert| {
            if insert.is_of("slow") {
                is_released.wait_until_set();
            }
            insert.pass()
        }
    });
    rig.produce_numbers(0..100);

    // The fast view's cursors move, even on to later blocks, but the group's offsets do not.
    let _host = rig.start();
    wait_for("the fast view's commit", || rig.cursor_total("fast") == 100);
    rig.produce_numbers(100..200);
    wait_for("the fast view's next commit", || {
        rig.cursor_total("fast") == 200
    });
    assert_eq!(rig.committed(), 0);
    assert_eq!(rig.count("slow"), 0);

    is_released.set();
    rig.wait_for_commit(200);
    rig.assert_numbers("fast", 200);
    rig.assert_numbers("slow", 200);
}

#[test]
fn a_host_killed_after_its_insert_landed_is_replayed_without_a_duplicate() {
    // The rows of `a` are stored and those of `b` are not, and the host hears of neither.
    let mut rig = Rig::numbers(4, &["a", "b"], SHORT_SESSION);
    let has_landed = Flag::default();
    rig.proxy({
        let has_landed = has_landed.clone();
        move |insert| {
            if insert.is_of("a") {
                insert.pass();
                has_landed.set();
            }
            NO_REPLY
        }
    });
    rig.produce_numbers(0..1000);
    let host = rig.start();
    has_landed.wait_until_set();
    drop(host);
    assert!(rig.count("a") > 0);
    assert_eq!(rig.count("b"), 0);
    assert_eq!(rig.committed(), 0);

    // More traffic, so that a block that was cut anew would differ from the first.
    rig.produce_numbers(1000..2000);
    rig.bypass_proxy();
    let log = rig.catch_up();

    assert_has(&log, &["reading an open block again"]);
    rig.assert_numbers("a", 2000);
    rig.assert_numbers("b", 2000);
}

#[test]
fn dropped_replies_cut_bodies_and_busy_servers_are_retried_under_one_token() {
    const REQUIRED_SETTINGS: [&str; 3] = [
        "async_insert=0",
        "timeout_overflow_mode=throw",
        "materialized_views_ignore_errors=0",
    ];
    let mut rig = Rig::numbers(1, &["v"], "");
    let tokens = Arc::new(Mutex::new(Vec::new()));
    rig.proxy({
        let tokens = tokens.clone();
        move |insert| {
            let mut tokens = tokens.lock().unwrap();
            tokens.push(insert.token().to_owned());
            assert_has(insert.request().target(), &REQUIRED_SETTINGS);

            let attempt = tokens.len();
            match attempt {
                1 => insert.cut(),
                2 => {
                    insert.pass();
                    NO_REPLY
                }
                3 => response(500, "Code: 252. DB::Exception: Too many parts (3000)"),
                4 => response(502, "Bad Gateway"),
                // By now the rows have been freed, and come from Kafka again.
                5 => response(500, "Code: 241. DB::Exception: Memory limit exceeded"),
                _ => insert.pass(),
            }
        }
    });
    rig.set_flush("1h");
    rig.produce_numbers(0..1000);

    rig.catch_up();

    rig.assert_numbers("v", 1000);
    let tokens = tokens.lock().unwrap();
    assert_eq!(*tokens, vec![tokens[0].clone(); 6]);
}

/// Does what a full disk can do: ClickHouse records the deduplication token, stores none of the
/// rows, and answers with an error. Returns that response.
fn fail_after_recording_token(sql: &Sql, token: &str) -> Vec<u8> {
    let dummy_insert = format!(
        "INSERT INTO v (n) SETTINGS insert_deduplication_token = '{token}' VALUES (999999)"
    );
    sql.run(&dummy_insert).unwrap();
    sql.run("DELETE FROM v WHERE n = 999999").unwrap();
    response(
        500,
        "Code: 243. DB::Exception: Cannot reserve 1.00 MiB, not enough space",
    )
}

#[test]
fn a_spent_token_gets_a_successor_once_and_then_holds_the_view() {
    // The first two of a view's inserts are for dead letters.
    const FIRST_TABLE_INSERT: usize = 2;
    let mut rig = Rig::numbers(1, &["v"], "");
    let has_space = Flag::default();
    rig.proxy({
        let sql = rig.sql.clone();
        let has_space = has_space.clone();
        move |insert| {
            if has_space.is_set() {
                insert.pass()
            } else {
                fail_after_recording_token(&sql, insert.token())
            }
        }
    });
    rig.set_flush("1h");
    rig.produce_numbers(0..100);

    // The tokens of generations 0 and 1 are spent, and a third is committed for the next attempt.
    let log = rig.fail_to_catch_up();
    assert_has(
        &log,
        &["may be stored twice", "is held", "fix the server's storage"],
    );
    let metadata = rig.metadata();
    let block = metadata[0].cursors["v"].open.as_ref().unwrap();
    assert_eq!(block.generations.of(FIRST_TABLE_INSERT), 2);

    has_space.set();
    rig.catch_up();
    rig.assert_numbers("v", 100);
}

/// How many messages a host has read, by its debug log.
fn count_messages_read(log: &str) -> usize {
    let mut total = 0;
    for line in log.lines() {
        if line.contains(": batch ") {
            let (_, messages) = line.split_once(" messages=").unwrap();
            total += messages.parse::<usize>().unwrap();
        }
    }
    total
}

#[test]
fn an_outage_longer_than_the_poll_interval_causes_no_rebalance() {
    let config = format!("{SHORT_SESSION}max.poll.interval.ms = 3000\n[host]\nmemory = '8MiB'");
    let mut rig = Rig::numbers(4, &["v"], &config);
    let is_down = Flag::default();
    rig.proxy({
        let is_down = is_down.clone();
        move |insert| {
            is_down.wait_until_cleared();
            insert.pass()
        }
    });
    let host = rig.spawn(rig.command("run").env("WEIRHOUSE_LOG", "debug"));
    rig.produce_numbers(0..10);
    rig.wait_for_rows("v", 10);

    // While inserts hang, the host reads until its memory is full, and then stops reading.
    is_down.set();
    let outage_start = Instant::now();
    rig.produce_numbers(10..600_000);
    wait_for("back-pressure", || {
        host.log().contains("the memory budget is used up")
    });
    wait_for("two poll intervals to pass", || {
        outage_start.elapsed() >= Duration::from_secs(7)
    });
    let read = count_messages_read(&host.log());
    assert!(
        (1000..450_000).contains(&read),
        "it read {read} messages into a budget of 8 MiB"
    );

    is_down.clear();
    rig.wait_for_rows("v", 600_000);
    rig.assert_numbers("v", 600_000);
    assert_eq!(host.log().matches(" assigned ").count(), 1);
    assert_eq!(host.log().matches(" revoked ").count(), 0);
}

#[test]
fn a_server_that_is_down_at_start_is_waited_for() {
    let mut rig = Rig::numbers(1, &["v"], "");
    let outage = Outage::install(&mut rig);
    outage.begin();
    rig.produce_numbers(0..10);

    let mut host = rig.start();
    wait_for_log(&mut host, "cannot start yet");
    outage.end();

    rig.wait_for_rows("v", 10);
}

#[test]
fn several_urls_fail_over_only_where_that_is_safe() {
    // The first URL answers no insert, and the second works.
    let mut rig = Rig::numbers(1, &["v"], "");
    drop_replies(&mut rig, Rows::Lost);
    rig.url = format!("{},{}", rig.url, rig.sql.url);
    rig.produce_numbers(0..10);

    // Two servers that do not replicate would each store a retried block.
    assert_has(
        &rig.fail_to_catch_up(),
        &["is not replicated", "at-least-once"],
    );

    rig.edit_config("name = 'v'", "name = 'v'\ndelivery = 'at-least-once'");
    assert_has(&rig.catch_up(), &["failing over"]);
    rig.assert_numbers("v", 10);
}

#[test]
fn a_misspelt_column_is_warned_of_from_both_sides() {
    // The table and the messages say `user_id`, and the stream says `userid`.
    let rig = Rig::new(1);
    rig.create_table("v", "n UInt64, user_id UInt64, note String DEFAULT ''");
    rig.configure_stream(
        "columns = 'n UInt64, userid UInt64, tags Array(String)'\nview = [{ name = 'v' }]",
    );
    rig.produce([
        r#"{"n":0,"user_id":7,"tags":[]}"#,
        r#"{"n":1,"user_id":8,"tags":["a"]}"#,
    ]);

    let report = rig.run("check --sample 10");

    assert_has(
        &report,
        &[
            r#"nothing fills the columns ["user_id"]"#,
            r#"a value for the column "userid""#,
        ],
    );
    assert_eq!(report.matches("warning").count(), 2, "{report}");
}

#[test]
fn a_sample_fails_once_most_messages_are_rejected_and_takes_a_zero_for_a_value() {
    let rig = Rig::numbers(1, &["v"], "");

    // One reject in two passes.
    rig.produce([r#"{"n":0}"#, r#"{"payload":{"n":1}}"#]);
    let report = rig.run("check --sample 10");
    assert_has(
        &report,
        &["2 recent messages, 1 rejects", "inside an envelope"],
    );
    assert!(!report.contains("warning"), "{report}");

    // Two in three do not.
    rig.produce(["{broken"]);
    let report = rig.run_failing("check --sample 10");
    assert_has(
        &report,
        &["its decoder would set aside 2 of 3 recent messages"],
    );
}
