//! Chains of steps in a running host: their dead letters, their replays and their counters.

use serde_json::Value;

use super::admin::{metric, scrape, view_status, view_trouble};
use super::doctor::report;
use crate::rig::faults::{NO_REPLY, Rows, leave_block_open};
use crate::rig::hostile::{ORDER_COLUMNS, TABLE_COLUMNS, explode_step, order, step};
use crate::rig::{Flag, Rig, SHORT_SESSION, assert_has, wait_for, wait_for_log};

const LETTERS: &str = "SELECT view, arraySort(missed_by), offset, row, stage, reason \
    FROM weirhouse_dead_letters ORDER BY offset, row";

/// The stream explodes each order, and runs the plugin on its items. The views `a` and `b` copy the result.
fn rig_with_stream_steps(plugin_keys: &str) -> Rig {
    let rig = Rig::new(1);
    rig.create_table("a", TABLE_COLUMNS);
    rig.create_table("b", "id UInt64, _offset UInt64");
    let explode = explode_step("stream");
    let plugin = step("stream");
    rig.configure_stream(&format!(
        "{ORDER_COLUMNS}\nview = [{{ name = 'a' }}, {{ name = 'b' }}]\n{explode}\n{plugin}\n{plugin_keys}\n{SHORT_SESSION}"
    ));
    rig
}

fn ids(rig: &Rig, table: &str) -> String {
    rig.query(&format!("SELECT arraySort(groupArray(id)) FROM {table}"))
}

#[test]
fn a_row_that_a_streams_step_rejects_is_one_dead_letter_and_is_replayed_alone() {
    let rig = rig_with_stream_steps("");
    let three_orders = [
        order(2, &["a"]),
        order(3, &["a", "reject"]),
        order(4, &["a"]),
    ];
    rig.produce([
        order(1, &["a", "b"]),
        format!("[{}]", three_orders.join(",")),
    ]);

    rig.catch_up();

    let letter = "['a','b']\t1\t1\tplugin\tstep \"hostile\": told to reject";
    assert_eq!(rig.query(LETTERS).trim_start(), letter);
    assert_eq!(ids(&rig, "a"), "[1,1,2,4]");
    assert_eq!(
        rig.query("SELECT arraySort(groupArray(_offset)) FROM b"),
        "[0,0,1,1]"
    );

    // Until the step is fixed, the row stays one letter, and its neighbours are not sent again.
    rig.command("dead-letters replay").output().unwrap();
    assert_eq!(rig.query(LETTERS).trim_start(), letter);
    assert_eq!(ids(&rig, "a"), "[1,1,2,4]");

    rig.edit_config(
        "explode =",
        "where = [{ column = 'act', op = '!=', value = 'reject' }], explode =",
    );
    rig.run("dead-letters replay");

    assert_eq!(rig.count_dead_letters(), 0);
    for table in ["a", "b"] {
        assert_eq!(ids(&rig, table), "[1,1,2,3,4]");
    }
}

#[test]
fn a_replay_does_not_copy_a_large_message_for_each_of_its_rows_that_still_fails() {
    let rig = rig_with_stream_steps("");
    let padded_order = format!(
        r#"{{"pad":"{}","items":[{{"act":"reject"}}]}}"#,
        "p".repeat(1000)
    );
    rig.produce([format!("[{}]", vec![padded_order; 200].join(","))]);
    rig.catch_up();
    let copies = || rig.count("weirhouse_dead_letters WHERE value != ''");
    let copies_at_first = copies();

    let replay = rig.command("dead-letters replay --json").output().unwrap();

    assert_eq!(rig.count_dead_letters(), 200);
    assert_eq!(copies(), copies_at_first);
    assert_has(
        &String::from_utf8_lossy(&replay.stdout),
        &[r#""still_failing":200"#],
    );
}

#[test]
fn a_table_that_refuses_one_item_of_an_order_gets_none_until_the_replay() {
    let rig = rig_with_stream_steps("");
    rig.query("ALTER TABLE a MODIFY COLUMN said UInt8");
    rig.produce([order(1, &["1"]), order(2, &["1", "two", "3"])]);

    rig.catch_up();
    assert_eq!(ids(&rig, "a"), "[1]");
    assert_eq!(ids(&rig, "b"), "[1,2,2,2]");
    assert_has(&rig.query(LETTERS), &["a\t['a']\t1\t0\tconvert"]);

    rig.query("ALTER TABLE a MODIFY COLUMN said String");
    rig.run("dead-letters replay");

    for table in ["a", "b"] {
        assert_eq!(ids(&rig, table), "[1,2,2,2]");
    }
}

#[test]
fn a_broken_step_of_the_stream_holds_every_view_and_loses_nothing() {
    let rig = rig_with_stream_steps("config = { broken = true }");
    rig.produce((0..100).map(|id| order(id, &["a"])));
    let (mut host, address) = rig.start_with_admin();

    for view in ["a", "b"] {
        wait_for("the hold", || {
            view_status(&address, view)["state"] == "held"
        });
        assert_has(
            &view_trouble(&address, view),
            &["the stream's step", "hostile", "most rows fail"],
        );
    }
    rig.edit_config("config = { broken = true }", "");
    host.signal(libc::SIGHUP);

    rig.wait_for_commit(100);
    assert_eq!(rig.count("a"), 100);
    assert_eq!(rig.count("b"), 100);
    assert_eq!(rig.count_dead_letters(), 0);
}

#[test]
fn an_open_block_is_finished_by_the_chain_that_began_it_with_the_same_random_numbers() {
    let mut rig = rig_with_stream_steps("");
    rig.create_table("again", TABLE_COLUMNS);
    rig.produce((0..100).map(|id| order(id, &["seeded-random"])));
    let config = rig.folder.read_config();
    leave_block_open(&mut rig, Rows::Lost);

    rig.edit_config(
        "explode =",
        "where = [{ column = 'id', op = '>', value = 100 }], explode =",
    );
    rig.catch_up();

    assert_eq!(
        rig.query("SELECT count(), uniqExact(said) FROM a"),
        "100\t100"
    );
    rig.folder
        .write_config(&config.replace("name = 'b'", "name = 'again', start = 'earliest'"));
    rig.catch_up();
    assert_eq!(
        rig.count("(SELECT * FROM a INTERSECT SELECT * FROM again)"),
        100
    );
}

#[test]
fn a_counter_appears_in_the_metrics_only_once_its_block_is_stored() {
    let mut rig = rig_with_stream_steps("");
    let may_store = Flag::default();
    let has_tried = Flag::default();
    rig.proxy({
        let may_store = may_store.clone();
        let has_tried = has_tried.clone();
        move |insert| {
            has_tried.set();
            if may_store.is_set() {
                insert.pass()
            } else {
                NO_REPLY
            }
        }
    });
    rig.produce((0..10).map(|id| order(id, &["count", "count"])));
    let (_host, address) = rig.start_with_admin();
    let counted = || {
        metric(
            &scrape(&address),
            "plugin_counter_total",
            r#"view="a",step="hostile",counter="acts""#,
        )
    };

    has_tried.wait_until_set();
    assert_eq!(counted(), 0.0);
    may_store.set();

    rig.wait_for_commit(10);
    assert_eq!(counted(), 20.0);
    let counts = &view_status(&address, "a")["counts"];
    assert_eq!(counts["rows_in"], 10);
    assert_eq!(counts["rows_used"], 10);
    assert_eq!(counts["rows_out"], 20);
}

#[test]
fn status_shows_each_views_version_and_doctor_finds_hosts_that_differ() {
    let rig = rig_with_stream_steps("");
    let (_first, first) = rig.start_with_admin();
    let version_on = |address: &str| {
        view_status(address, "a")["version"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    wait_for("a version", || !version_on(&first).is_empty());
    rig.edit_config("explode =", "keep = ['id', 'pad'], explode =");
    let mut second_host = rig.start();
    let second = crate::rig::admin_address(&mut second_host);
    wait_for("a version", || !version_on(&second).is_empty());
    let both = format!("{first} --host {second}");
    let has_finding = |report: Value| {
        report["findings"]
            .to_string()
            .contains("different versions")
    };

    let status = rig.run(&format!("status --host {both}"));
    assert_has(
        &status,
        &[&version_on(&first)[..8], &version_on(&second)[..8]],
    );
    assert!(has_finding(report(&rig, &both)));

    rig.edit_config("keep = ['id', 'pad'], ", "");
    second_host.signal(libc::SIGHUP);
    wait_for_log(&mut second_host, "reloaded");
    assert!(!has_finding(report(&rig, &both)));
}

#[test]
fn try_runs_on_the_topics_recent_messages_and_changes_nothing() {
    let rig = rig_with_stream_steps("");
    rig.produce((0..20).map(|id| order(id, &[if id == 18 { "reject" } else { "a" }])));

    let text = rig.run("try --topic --last 5 --view a");
    let lines = rig.run("try --topic --last 5 --view a --json");

    let place = format!("{} partition 0 offset 18, rejected by the stream", rig.name);
    assert_has(&text, &["view a: 4 rows", &place, "5 messages"]);
    assert_has(
        &lines,
        &[
            r#""row":{"id":15,"#,
            r#""partition":0,"offset":18,"reject""#,
        ],
    );
    assert_eq!(rig.committed(), 0);
    assert_eq!(rig.count("a"), 0);
}
