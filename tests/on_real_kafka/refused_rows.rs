//! Rows that ClickHouse refuses: they alone become dead letters, and the rest are stored exactly once.

use std::sync::atomic::{AtomicUsize, Ordering};

use xtask::clickhouse::ClickHouse;
use xtask::proxy::Insert;

use crate::rig::faults::NO_REPLY;
use crate::rig::{
    ClusterRig, Flag, REPLICATED, Rig, SHORT_SESSION, WINDOW, assert_has, hostile, wait_for,
    wait_for_log,
};

/// The dead letters of rows that were refused, to follow `FROM`.
const REFUSED: &str = "weirhouse_dead_letters WHERE stage = 'insert'";

fn is_of_letters(insert: &Insert<'_>) -> bool {
    insert.token().contains("dead-letters")
}

/// The messages of a view's letters, in order.
fn refused_messages(rig: &Rig, view: &str) -> String {
    rig.query(&format!(
        "SELECT value FROM {REFUSED} AND view = '{view}' ORDER BY value"
    ))
}

#[test]
fn three_bad_rows_among_250_000_make_three_letters_through_lost_replies_and_a_kill() {
    const ROWS: u64 = 250_000;
    const IS_BAD: &str = "n IN (100003, 177777, 249999)";
    let mut rig = Rig::numbers(4, &["healthy", "checked"], "");
    rig.query(&format!(
        "ALTER TABLE checked ADD CONSTRAINT lucky CHECK NOT {IS_BAD}"
    ));
    rig.create_table("computed", "n UInt64");
    rig.extend_config(&format!(
        "[[stream.view]]\nname = 'computed'\nsql = 'SELECT intDiv(n, NOT {IS_BAD}) AS n FROM source'\n{SHORT_SESSION}"
    ));
    rig.set_flush("1h");

    // The first host hears nothing of the letters until it is told to go on. From then on, one of each two replies
    // is lost, and it is killed when the rest of `checked` has landed.
    let may_store_letters = Flag::default();
    let has_landed = Flag::default();
    let inserts = AtomicUsize::new(0);
    rig.proxy({
        let may_store_letters = may_store_letters.clone();
        let has_landed = has_landed.clone();
        move |insert| {
            if is_of_letters(&insert) {
                may_store_letters.wait_until_set();
            }
            let reply = insert.pass();
            if insert.is_of("checked") && reply.starts_with(b"HTTP/1.1 200") {
                has_landed.set();
                return NO_REPLY;
            }
            if may_store_letters.is_set() {
                let earlier_inserts = inserts.fetch_add(1, Ordering::SeqCst);
                if earlier_inserts.is_multiple_of(2) {
                    return NO_REPLY;
                }
            }
            reply
        }
    });
    rig.produce_numbers(0..ROWS);
    let host = rig.start();
    rig.wait_for_rows("healthy", ROWS as usize);

    // The healthy view goes on to the next block, while the others are still at their first.
    rig.produce_numbers(ROWS..2 * ROWS);
    rig.wait_for_rows("healthy", 2 * ROWS as usize);
    assert_eq!(rig.count("checked"), 0);
    assert_eq!(rig.count("computed"), 0);

    may_store_letters.set();
    has_landed.wait_until_set();
    drop(host);
    rig.bypass_proxy();
    rig.catch_up();

    rig.assert_numbers("healthy", 2 * ROWS);
    for view in ["checked", "computed"] {
        let totals = rig.query(&format!(
            "SELECT count(), uniqExact(n), countIf({IS_BAD}) FROM {view}"
        ));
        assert_eq!(totals, "499997\t499997\t0");
        assert_eq!(
            refused_messages(&rig, view),
            "{\"n\":100003}\n{\"n\":177777}\n{\"n\":249999}"
        );
    }
    assert_eq!(rig.count_dead_letters(), 6);
    assert_has(
        &rig.run("dead-letters list"),
        &[
            "breaks the CONSTRAINT `lucky`",
            "Division by zero, in intDiv",
        ],
    );
}

#[test]
fn a_row_on_which_a_default_or_a_key_fails_is_set_aside_and_its_neighbours_are_stored() {
    let rig = Rig::new(1);
    rig.query(&format!(
        "CREATE TABLE v (n UInt64, text String, parsed Int32 MATERIALIZED toInt32(text)) \
         ENGINE = MergeTree PARTITION BY n % 2 ORDER BY intDiv(1, n) {WINDOW}"
    ));
    rig.configure_stream("columns = 'n UInt64, text String'\n[[stream.view]]\nname = 'v'");
    // `toInt32('')` has the code of a body that was cut short, and the server's error quotes a row's text.
    rig.produce([
        r#"[{"n":1,"text":"1"},{"n":2,"text":""},{"n":3,"text":"3"}]"#,
        r#"{"n":0,"text":"0"}"#,
        r#"{"n":4,"text":"4"}"#,
        r#"{"n":5,"text":"5"}"#,
        r#"{"n":6,"text":"while pushing to view d.v"}"#,
        r#"{"n":7,"text":"7"}"#,
    ]);
    assert_has(
        &rig.run("check --sample 10"),
        &["3 rejects", "offset 0, by view v", "in toInt32"],
    );

    rig.catch_up();

    assert_eq!(
        rig.query("SELECT groupArraySorted(9)(parsed) FROM v"),
        "[1,3,4,5,7]"
    );
    let letters = rig.query(&format!(
        "SELECT offset, row, reason LIKE '%in toInt32' FROM {REFUSED} ORDER BY offset"
    ));
    assert_eq!(letters, "0\t1\t1\n1\t0\t0\n4\t0\t1");
}

#[test]
fn a_row_is_not_refused_for_a_default_which_it_does_not_use() {
    let rig = Rig::new(1);
    rig.create_table("v", "text String, n UInt64 DEFAULT toUInt64(text)");
    rig.configure_stream(
        "columns = 'text String, n Nullable(UInt64)'\n[[stream.view]]\nname = 'v'",
    );
    rig.produce([r#"[{"text":"none","n":0},{"text":"1"},{"text":"bad"}]"#]);

    rig.catch_up();

    rig.assert_numbers("v", 2);
    assert_eq!(rig.query(&format!("SELECT row FROM {REFUSED}")), "2");
}

#[test]
fn a_row_that_has_its_letter_stays_out_even_if_the_constraint_goes_before_the_rest_is_stored() {
    let mut rig = Rig::numbers(1, &["v"], SHORT_SESSION);
    rig.query("ALTER TABLE v ADD CONSTRAINT lucky CHECK n != 13");
    rig.produce_numbers(0..20);
    let has_letter = Flag::default();
    rig.proxy({
        let has_letter = has_letter.clone();
        move |insert| {
            let reply = insert.pass();
            if !is_of_letters(&insert) {
                return reply;
            }
            has_letter.set();
            NO_REPLY
        }
    });
    let host = rig.start();
    has_letter.wait_until_set();
    drop(host);
    rig.bypass_proxy();
    rig.query("ALTER TABLE v DROP CONSTRAINT lucky");

    rig.catch_up();
    assert_eq!(rig.count("v"), 19);
    assert_eq!(rig.count(REFUSED), 1);

    rig.run("dead-letters replay");
    rig.assert_numbers("v", 20);
}

#[test]
fn a_replay_stores_the_letters_that_are_taken_now_and_keeps_the_one_that_is_not() {
    let rig = Rig::numbers(2, &["v"], "");
    rig.query("ALTER TABLE v ADD CONSTRAINT round CHECK n % 10 != 3");
    rig.produce_numbers(0..100);
    rig.catch_up();
    assert_eq!(rig.count("v"), 90);
    assert_eq!(rig.count(REFUSED), 10);
    rig.query("ALTER TABLE v DROP CONSTRAINT round, ADD CONSTRAINT lucky CHECK n != 13");

    assert_has(
        &rig.run("dead-letters replay"),
        &["9 rows stored", "1 still"],
    );

    assert_eq!(rig.query("SELECT count(), uniqExact(n) FROM v"), "99\t99");
    let letters = rig.query(&format!(
        "SELECT value, reason LIKE '%lucky%' FROM {REFUSED}"
    ));
    assert_eq!(letters, "{\"n\":13}\t1");
}

#[test]
fn sql_that_fails_on_most_rows_holds_its_view_until_it_is_fixed() {
    let mut rig = Rig::numbers(2, &["healthy"], "");
    rig.create_table("v", "n UInt64");
    rig.extend_config(
        "[[stream.view]]\nname = 'v'\nsql = 'SELECT intDiv(n, n % 10 = 0 OR n >= 1000) AS n FROM source'",
    );
    rig.produce_numbers(0..1000);
    assert_has(
        &rig.run_failing("check --sample 1000"),
        &["view v: ClickHouse refuses most rows"],
    );

    rig.extend_config(SHORT_SESSION);
    let has_landed = Flag::default();
    rig.proxy({
        let has_landed = has_landed.clone();
        move |insert| {
            let reply = insert.pass();
            if insert.is_of("v") && reply.starts_with(b"HTTP/1.1 200") {
                has_landed.set();
                return NO_REPLY;
            }
            reply
        }
    });
    let mut host = rig.start();
    wait_for_log(&mut host, "ClickHouse refuses most rows");
    rig.wait_for_rows("healthy", 1000);
    assert_eq!(rig.count("v"), 0);
    assert_eq!(rig.count_dead_letters(), 0);

    // The open block goes to the new SQL. So it does for the next host, although the old SQL would take most of
    // what has come since.
    rig.edit_config("n % 10 = 0 OR n >= 1000", "1");
    host.signal(libc::SIGHUP);
    has_landed.wait_until_set();
    drop(host);
    rig.produce_numbers(1000..3000);
    rig.bypass_proxy();
    rig.catch_up();

    rig.assert_numbers("v", 3000);
    assert_eq!(rig.count_dead_letters(), 0);
}

#[test]
fn on_a_quiet_topic_a_run_of_bad_rows_holds_the_view_and_good_ones_release_it() {
    let rig = Rig::numbers(1, &["v"], "");
    rig.query("ALTER TABLE v ADD CONSTRAINT large CHECK n >= 8");
    let mut host = rig.start();
    for n in 0..7 {
        rig.produce_numbers(n..n + 1);
        rig.wait_for_commit(n as i64 + 1);
    }

    rig.produce_numbers(7..8);
    wait_for_log(&mut host, "ClickHouse refuses most rows");
    assert_eq!(rig.count(REFUSED), 7);

    rig.produce_numbers(8..100);
    rig.wait_for_commit(100);
    assert_eq!(rig.count("v"), 92);
    assert_eq!(rig.count(REFUSED), 8);
}

#[test]
fn a_refusal_that_no_single_row_causes_holds_the_view_until_it_is_fixed() {
    let rig = Rig::new(1);
    rig.create_table("v", "hits UInt64, CONSTRAINT few CHECK hits < 10");
    rig.configure_stream(
        "columns = 'n UInt64'\n[[stream.view]]\nname = 'v'\nsql = 'SELECT count() AS hits FROM source'",
    );
    rig.set_flush("1h");
    rig.produce_numbers(0..10);

    assert_has(&rig.fail_to_catch_up(), &["few", "no single row"]);
    assert_eq!(rig.count("v"), 0);
    assert_eq!(rig.count_dead_letters(), 0);

    rig.edit_config("FROM source", "FROM source GROUP BY n % 2");
    rig.catch_up();
    assert_eq!(rig.query("SELECT hits FROM v"), "5\n5");
}

#[test]
fn a_row_on_which_the_sorting_key_fails_leaves_none_of_its_rows_in_other_partitions() {
    let rig = Rig::new(1);
    rig.query(&format!(
        "CREATE TABLE v (n UInt64, part UInt8) ENGINE = MergeTree \
         PARTITION BY part ORDER BY intDiv(1, n + part != 3) {WINDOW}"
    ));
    rig.configure_stream(
        "columns = 'n UInt64'\n[[stream.view]]\nname = 'v'\n\
         sql = 'SELECT n, part FROM source ARRAY JOIN [1, 2, 3] AS part'",
    );
    rig.produce(["[{\"n\":0},{\"n\":9}]"]);

    rig.catch_up();

    assert_eq!(rig.count("v"), 3);
    assert_eq!(rig.count("v WHERE n = 9"), 3);
    assert_eq!(rig.count(REFUSED), 1);
}

#[test]
fn a_row_that_the_second_table_refuses_does_not_reach_the_first_even_if_the_constraint_is_new() {
    let rig = Rig::new(1);
    rig.create_table("first", hostile::TABLE_COLUMNS);
    rig.create_table("second", hostile::TABLE_COLUMNS);
    rig.configure_stream(&format!(
        "{}\n{}\nconfig = {{ twin = true }}\ntables = {{ out = 'first', twin = 'second' }}",
        hostile::STREAM_COLUMNS,
        hostile::view_section()
    ));
    let _host = rig.start();
    rig.produce([hostile::message(0, "fine", 0)]);
    rig.wait_for_commit(1);

    rig.query("ALTER TABLE second ADD CONSTRAINT lucky CHECK id != 13");
    rig.produce((1..20).map(|id| hostile::message(id, "repeat", 2)));
    rig.wait_for_commit(20);
    assert_eq!(rig.count("first"), 37);
    assert_eq!(rig.count("second"), 37);
    assert_eq!(rig.count(REFUSED), 1);

    rig.query("ALTER TABLE second DROP CONSTRAINT lucky");
    rig.run("dead-letters replay");
    assert_eq!(rig.count("first"), 39);
    assert_eq!(rig.count("second"), 39);
}

#[test]
fn a_row_that_one_shard_refuses_leaves_none_of_its_rows_on_the_other() {
    // The message `n` gives the rows 2n and 2n + 1, which go to different shards.
    let mut cluster = ClusterRig::shared();
    cluster.create_table("v_local", REPLICATED);
    cluster.create_distributed("v", "v_local");
    cluster.set_clickhouse_key("cluster = 'main'");
    cluster.use_servers(&[0]);
    let rig = &cluster.rig;
    rig.query("ALTER TABLE v_local ON CLUSTER main ADD CONSTRAINT lucky CHECK n NOT IN (13, 21)");
    rig.extend_config(
        "sql = 'SELECT 2 * source.n + half AS n FROM source ARRAY JOIN [0, 1] AS half'",
    );
    rig.produce_numbers(0..50);

    rig.catch_up();
    cluster.sync("v_local");
    cluster.sync("weirhouse_dead_letters_local");
    assert_eq!(rig.count("v"), 96);
    assert_eq!(rig.count("v WHERE n IN (12, 20)"), 0);
    assert_eq!(refused_messages(rig, "v"), "{\"n\":10}\n{\"n\":6}");

    rig.query("ALTER TABLE v_local ON CLUSTER main DROP CONSTRAINT lucky");
    rig.run("dead-letters replay");
    cluster.sync("v_local");
    rig.assert_numbers("v", 100);
}

#[test]
fn a_materialized_view_that_fails_holds_the_view_and_the_hold_says_which_table_has_what() {
    let part_log =
        "<part_log><flush_interval_milliseconds>100</flush_interval_milliseconds></part_log>";
    let server = ClickHouse::full_with_config(part_log).unwrap();
    let rig = Rig::on_clickhouse(&server.sql(), 1);
    rig.create_table("v", "n UInt64");
    rig.create_table("fussy", "n UInt64, CONSTRAINT lucky CHECK n != 13");
    rig.query("CREATE MATERIALIZED VIEW to_fussy TO fussy AS SELECT n FROM v");
    rig.configure_stream("columns = 'n UInt64'\n[[stream.view]]\nname = 'v'");
    rig.produce_numbers(0..20);

    let (_host, admin) = rig.start_with_admin();
    let database = &rig.name;
    let status = || rig.run(&format!("status --host {admin}"));
    let counts = format!("0 in `{database}`.`fussy`, 20 in `{database}`.`v`");
    wait_for("the tables' counts", || status().contains(&counts));
    assert_has(&status(), &["held", "`to_fussy` has failed", "lucky"]);
    assert_eq!(rig.count("v"), 20);
    assert_eq!(rig.count("fussy"), 0);
    assert_eq!(rig.count_dead_letters(), 0);

    rig.query("ALTER TABLE fussy DROP CONSTRAINT lucky");
    rig.wait_for_commit(20);
    rig.assert_numbers("v", 20);
    rig.assert_numbers("fussy", 20);
}
