//! A host that restarts with a topic or a table at fault holds the views that need it, and runs the
//! rest. Only on a first start is such a fault a reason to refuse.

use super::admin::{view_status, view_trouble};
use crate::rig::faults::{Rows, leave_block_open};
use crate::rig::{Rig, SHORT_SESSION, assert_has, wait_for};

/// Waits until the view is held, and asserts why.
fn wait_until_held(address: &str, view: &str, reason: &str) {
    let what = format!("{view} to be held");
    wait_for(&what, || view_status(address, view)["state"] == "held");
    assert_has(&view_trouble(address, view), &[reason]);
}

#[test]
fn a_deleted_topic_holds_only_its_stream_until_it_is_back() {
    let quick_refresh = "[kafka.properties]\ntopic.metadata.refresh.interval.ms = 1000";
    let rig = Rig::numbers(1, &["v"], quick_refresh);
    let topic = rig.add_number_stream("other");
    rig.produce_numbers_to(&topic, 0..10);
    rig.catch_up();
    rig.brokers.delete_topic(&topic).unwrap();

    let (_host, address) = rig.start_with_admin();
    wait_until_held(&address, "other", "create the topic");
    rig.produce_numbers(0..10);
    rig.wait_for_rows("v", 10);
    let status = rig.run(&format!("status --host {address}"));
    assert_has(&status, &["other is held", "unknown"]);

    wait_for("the name to be free", || {
        rig.brokers.create_topic(&topic, 1, &[]).is_ok()
    });
    rig.produce_numbers_to(&topic, 10..30);
    rig.wait_for_rows("other", 30);
    rig.assert_numbers("other", 30);
}

#[test]
fn a_topic_that_is_deleted_under_an_open_block_leaves_the_streams_other_topic_exact() {
    // One block, over both of the stream's topics, is stored and left open.
    let mut rig = Rig::numbers(1, &["v"], SHORT_SESSION);
    let doomed_topic = format!("{}-doomed", rig.name);
    rig.brokers.create_topic(&doomed_topic, 1, &[]).unwrap();
    rig.edit_config(
        &format!("topics = '{}'", rig.name),
        &format!("topics = ['{}', '{doomed_topic}']", rig.name),
    );
    rig.edit_config("flush = '100ms'", "flush = '1h'\nblock_messages = 20");
    rig.produce_numbers(0..10);
    rig.produce_numbers_to(&doomed_topic, 10..20);
    leave_block_open(&mut rig, Rows::Stored);
    let metadata = rig.metadata();
    let block = metadata[0].cursors["v"].open.as_ref().unwrap();
    assert_eq!(block.manifest.ranges.len(), 2);

    rig.brokers.delete_topic(&doomed_topic).unwrap();
    rig.produce_numbers(20..30);
    let log = rig.fail_to_catch_up();

    assert_has(&log, &["reading an open block again", "does not exist"]);
    rig.assert_numbers("v", 30);
}

#[test]
fn a_table_that_has_lost_its_window_holds_only_its_view_until_it_has_one() {
    let rig = Rig::numbers(1, &["a", "b"], "");
    rig.catch_up();
    rig.query("ALTER TABLE b MODIFY SETTING non_replicated_deduplication_window = 0");
    rig.produce_numbers(0..10);
    // With a new state directory, only the cursors in Kafka show that the view has run before.
    rig.extend_config("[host]\nstate_dir = 'state'");

    let (_host, address) = rig.start_with_admin();
    wait_until_held(&address, "b", "no deduplication window");
    rig.wait_for_rows("a", 10);
    assert_eq!(rig.count("b"), 0);

    rig.query("ALTER TABLE b MODIFY SETTING non_replicated_deduplication_window = 1000");
    rig.wait_for_rows("b", 10);
    rig.assert_numbers("b", 10);
}

#[test]
fn a_restart_does_not_lift_the_hold_of_a_renamed_column() {
    // The stream declares its columns, or takes them from its tables.
    for columns in ["columns = 'n UInt64, name String'", ""] {
        let rig = Rig::new(1);
        rig.create_table("a", "n UInt64");
        rig.create_table("b", "n UInt64, name String");
        rig.configure_stream(&format!(
            "{columns}\nview = [{{ name = 'a' }}, {{ name = 'b' }}]"
        ));
        rig.produce([r#"{"n":0,"name":"first"}"#]);
        rig.catch_up();

        rig.query("ALTER TABLE b RENAME COLUMN name TO title");
        rig.produce([r#"{"n":1,"name":"second"}"#]);
        for _restart in 0..2 {
            let log = rig.fail_to_catch_up();
            assert_has(
                &log,
                &["the view \"b\" is held", "no longer has the column"],
            );
            assert_eq!(rig.count("a"), 2, "{columns}");
            assert_eq!(rig.count("b"), 1, "{columns}");
        }

        let _host = rig.start();
        rig.query("ALTER TABLE b RENAME COLUMN title TO name");
        rig.wait_for_rows("b", 2);
        assert_eq!(rig.query("SELECT name FROM b ORDER BY n"), "first\nsecond");
    }
}

#[test]
fn a_stream_whose_only_table_is_gone_is_held_although_its_columns_came_from_that_table() {
    let rig = Rig::numbers(1, &["v"], "");
    let topic = rig.add_number_stream("other");
    rig.catch_up();
    rig.query("RENAME TABLE other TO away");
    rig.produce_numbers(0..10);
    rig.produce_numbers_to(&topic, 0..10);

    let (_host, address) = rig.start_with_admin();
    wait_until_held(&address, "other", "there is no table");
    rig.wait_for_rows("v", 10);

    rig.query("RENAME TABLE away TO other");
    rig.wait_for_rows("other", 10);
}

#[test]
fn on_a_first_start_a_missing_topic_is_refused() {
    let rig = Rig::numbers(1, &["v"], "");
    rig.edit_config("topics = '", "topics = 'misspelt-");

    let refusal = rig.run_failing("run");

    assert_has(&refusal, &["create the topic", "weirhouse.toml:"]);
}
