//! Inserts that are slow, lost, cut or refused.

use std::sync::{Arc, Mutex};

use xtask::http::response;

use crate::rig::*;

pub const SHORT_SESSION: &str =
    "[kafka.properties]\nsession.timeout.ms = 3000\nheartbeat.interval.ms = 200\n";

#[test]
fn the_committed_offset_stays_put_while_one_views_insert_is_delayed() {
    let (mut rig, open) = (Rig::numbers(2, &["fast", "slow"], ""), Flag::default());
    let gate = open.clone();
    rig.proxy(move |insert| (insert.is_of("slow").then(|| gate.wait()), insert.pass()).1);
    rig.produce_numbers(0..100);
    let _host = rig.start();
    let cursors = |view: &str| {
        rig.metadata()
            .iter()
            .filter_map(|metadata| metadata.cursors.get(view))
            .map(|cursor| cursor.offset)
            .sum::<i64>()
    };
    wait_for("the fast view's commit", || cursors("fast") == 100);
    // The fast view even goes on to later blocks.
    rig.produce_numbers(100..200);
    wait_for("the fast view's next commit", || cursors("fast") == 200);
    assert_eq!((rig.committed(), rig.count("slow")), (0, 0));
    open.set(true);
    wait_for("the commit", || rig.committed() == 200);
    ["fast", "slow"]
        .iter()
        .for_each(|table| rig.assert_numbers(table, 200));
}

#[test]
fn a_host_killed_after_its_insert_landed_is_replayed_without_a_duplicate() {
    let (mut rig, landed) = (Rig::numbers(4, &["a", "b"], SHORT_SESSION), Flag::default());
    let flag = landed.clone();
    // View a's rows land and view b's do not, and the host hears of neither.
    rig.proxy(move |insert| {
        (
            insert.is_of("a").then(|| (insert.pass(), flag.set(true))),
            Vec::new(),
        )
            .1
    });
    rig.produce_numbers(0..1000);
    let host = rig.start();
    landed.wait();
    drop(host);
    assert!(rig.count("a") > 0 && rig.count("b") == 0 && rig.committed() == 0);
    // More traffic, so that a block that was cut anew would differ from the first.
    rig.produce_numbers(1000..2000);
    rig.url = rig.sql.url.clone();
    assert_has(&rig.catch_up(), &["reading an open block again"]);
    ["a", "b"]
        .iter()
        .for_each(|table| rig.assert_numbers(table, 2000));
}

#[test]
fn dropped_replies_cut_bodies_and_busy_servers_are_retried_under_one_token() {
    let (mut rig, tokens) = (
        Rig::numbers(1, &["v"], ""),
        Arc::new(Mutex::new(Vec::new())),
    );
    let seen = tokens.clone();
    rig.proxy(move |insert| {
        let mut seen = seen.lock().unwrap();
        seen.push(insert.token.clone());
        assert_has(
            insert.request().target(),
            &[
                "async_insert=0",
                "timeout_overflow_mode=throw",
                "materialized_views_ignore_errors=0",
            ],
        );
        match seen.len() {
            1 => insert.cut(),
            2 => (insert.pass(), Vec::new()).1,
            3 => response(500, "Code: 252. DB::Exception: Too many parts (3000)"),
            4 => response(502, "Bad Gateway"),
            // By now the rows have been freed, and come from Kafka again.
            5 => response(500, "Code: 241. DB::Exception: Memory limit exceeded"),
            _ => insert.pass(),
        }
    });
    rig.edit_config("100ms", "1h");
    rig.produce_numbers(0..1000);
    rig.catch_up();
    rig.assert_numbers("v", 1000);
    let tokens = tokens.lock().unwrap();
    assert_eq!(*tokens, vec![tokens[0].clone(); 6]);
}

/// A storage error that spends the token: it is logged, by an insert of no use, and the rows are not stored.
fn spend(sql: &xtask::clickhouse::Sql, token: &str) -> Vec<u8> {
    sql.run(&format!(
        "INSERT INTO v (n) SETTINGS insert_deduplication_token = '{token}' VALUES (999999)"
    ))
    .unwrap();
    sql.run("DELETE FROM v WHERE n = 999999").unwrap();
    response(
        500,
        "Code: 243. DB::Exception: Cannot reserve 1.00 MiB, not enough space",
    )
}

#[test]
fn a_spent_token_gets_a_successor_once_and_then_holds_the_view() {
    let (mut rig, mended) = (Rig::numbers(1, &["v"], ""), Flag::default());
    let (sql, flag) = (rig.sql.clone(), mended.clone());
    rig.proxy(move |insert| {
        if flag.is_set() {
            insert.pass()
        } else {
            spend(&sql, &insert.token)
        }
    });
    rig.edit_config("100ms", "1h");
    rig.produce_numbers(0..100);
    assert_has(
        &rig.catch_up_or_fail(false),
        &[
            "may be stored twice",
            "is held",
            "mend the server's storage",
        ],
    );
    assert_eq!(
        rig.metadata()[0].cursors["v"]
            .open
            .as_ref()
            .unwrap()
            .generations
            .of(2),
        2
    );
    mended.set(true);
    rig.catch_up();
    rig.assert_numbers("v", 100);
}

#[test]
fn an_outage_longer_than_the_poll_interval_causes_no_rebalance() {
    let (mut rig, down) = (
        Rig::numbers(
            4,
            &["v"],
            &format!("{SHORT_SESSION}max.poll.interval.ms = 3000\n[host]\nmemory = '8MiB'"),
        ),
        Flag::default(),
    );
    let flag = down.clone();
    rig.proxy(move |insert| {
        (
            wait_for("the outage to end", || !flag.is_set()),
            insert.pass(),
        )
            .1
    });
    let host = rig.spawn(rig.command("run").env("WEIRHOUSE_LOG", "debug"));
    rig.produce_numbers(0..10);
    rig.wait_for_rows("v", 10);
    down.set(true);
    let began = std::time::Instant::now();
    rig.produce_numbers(10..600_000);
    wait_for("back-pressure", || {
        host.log().contains("the memory budget is used up")
    });
    wait_for("two poll intervals to pass", || {
        began.elapsed().as_secs() >= 7
    });
    let log = host.log();
    let batches = log.lines().filter(|line| line.contains(": batch "));
    let sizes = batches.map(|line| {
        line.split_once(" messages=")
            .unwrap()
            .1
            .parse::<usize>()
            .unwrap()
    });
    let read: usize = sizes.sum();
    assert!(
        (1000..450_000).contains(&read),
        "it read {read} messages into a budget of 8 MiB"
    );
    down.set(false);
    rig.wait_for_rows("v", 600_000);
    rig.assert_numbers("v", 600_000);
    assert_eq!(
        (
            host.log().matches(" assigned ").count(),
            host.log().matches(" revoked ").count()
        ),
        (1, 0)
    );
}

#[test]
fn a_server_that_is_down_at_start_is_waited_for() {
    let (mut rig, up) = (Rig::numbers(1, &["v"], ""), Flag::default());
    let (flag, real) = (up.clone(), rig.sql.url.clone());
    let door = xtask::http::Server::start(move |request| {
        if flag.is_set() {
            xtask::proxy::pass(&request, &real)
        } else {
            Vec::new()
        }
    })
    .unwrap();
    rig.url = door.url();
    rig.produce_numbers(0..10);
    let mut host = rig.start();
    wait_for_log(&mut host, "cannot start yet");
    up.set(true);
    rig.wait_for_rows("v", 10);
}

#[test]
fn several_urls_fail_over_only_where_that_is_safe() {
    let mut rig = Rig::numbers(1, &["v"], "");
    rig.proxy(|_| Vec::new());
    rig.url = format!("{},{}", rig.url, rig.sql.url);
    rig.produce_numbers(0..10);
    assert_has(
        &rig.catch_up_or_fail(false),
        &["is not replicated", "at-least-once"],
    );
    rig.edit_config("name = 'v'", "name = 'v'\ndelivery = 'at-least-once'");
    assert_has(&rig.catch_up(), &["failing over"]);
    rig.assert_numbers("v", 10);
}

#[test]
fn a_misspelt_column_is_warned_of_from_both_sides() {
    let rig = Rig::new(1);
    rig.table("v", "n UInt64, user_id UInt64, note String DEFAULT ''");
    rig.stream("columns = 'n UInt64, userid UInt64, tags Array(String)'\nview = [{ name = 'v' }]");
    rig.produce([
        r#"{"n":0,"user_id":7,"tags":[]}"#,
        r#"{"n":1,"user_id":8,"tags":["a"]}"#,
    ]);
    let said = rig.run("check --sample 10", true);
    assert_has(
        &said,
        &[
            r#"nothing fills the columns ["user_id"]"#,
            r#"a value for the column "userid""#,
        ],
    );
    assert_eq!(said.matches("warning").count(), 2, "{said}");
}

#[test]
fn a_sample_fails_once_most_messages_are_rejected_and_takes_a_zero_for_a_value() {
    let rig = Rig::numbers(1, &["v"], "");
    rig.produce([r#"{"n":0}"#, r#"{"payload":{"n":1}}"#]);
    let said = rig.run("check --sample 10", true);
    assert_has(
        &said,
        &["2 recent messages, 1 rejects", "inside an envelope"],
    );
    assert!(!said.contains("warning"), "{said}");

    rig.produce(["{broken"]);
    assert_has(
        &rig.run("check --sample 10", false),
        &["its decoder would set aside 2 of 3 recent messages"],
    );
}
