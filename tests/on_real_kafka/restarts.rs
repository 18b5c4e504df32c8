//! What has run before starts as held when its topic or its table is at fault, and the rest runs.

use super::health::view_status;
use crate::rig::*;

fn wait_until_held(address: &str, view: &str, reason: &str) {
    wait_for(&format!("{view} to be held"), || {
        view_status(address, view)["state"] == "held"
    });
    assert_has(
        &view_status(address, view)["trouble"].to_string(),
        &[reason],
    );
}

#[test]
fn a_deleted_topic_holds_only_its_stream_until_it_is_back() {
    let rig = Rig::numbers(
        1,
        &["v"],
        "[kafka.properties]\ntopic.metadata.refresh.interval.ms = 1000",
    );
    let topic = rig.add_number_stream("other");
    rig.produce_numbers_to(&topic, 0..10);
    rig.catch_up();
    rig.brokers.delete_topic(&topic).unwrap();

    let (_host, address) = rig.start_with_admin();
    wait_until_held(&address, "other", "create the topic");
    rig.produce_numbers(0..10);
    rig.wait_for_rows("v", 10);
    assert_has(
        &rig.run(&format!("status --host {address}"), true),
        &["other is held", "unknown"],
    );

    wait_for("the name to be free", || {
        rig.brokers.create_topic(&topic, 1, &[]).is_ok()
    });
    rig.produce_numbers_to(&topic, 10..30);
    rig.wait_for_rows("other", 30);
    rig.assert_numbers("other", 30);
}

#[test]
fn a_topic_that_is_deleted_under_an_open_block_leaves_the_streams_other_topic_exact() {
    let mut rig = Rig::numbers(1, &["v"], super::inserts::SHORT_SESSION);
    let doomed = format!("{}-doomed", rig.name);
    rig.brokers.create_topic(&doomed, 1, &[]).unwrap();
    rig.edit_config(
        &format!("topics = '{}'", rig.name),
        &format!("topics = ['{}', '{doomed}']", rig.name),
    );
    rig.edit_config("flush = '100ms'", "flush = '1h'\nblock_messages = 20");
    rig.produce_numbers(0..10);
    rig.produce_numbers_to(&doomed, 10..20);
    let landed = Flag::default();
    let flag = landed.clone();
    rig.proxy(move |insert| {
        insert.pass();
        flag.set(true);
        Vec::new()
    });
    let host = rig.start();
    landed.wait();
    drop(host);
    assert_eq!(
        rig.metadata()[0].cursors["v"]
            .open
            .as_ref()
            .unwrap()
            .manifest
            .ranges
            .len(),
        2
    );

    rig.url = rig.sql.url.clone();
    rig.brokers.delete_topic(&doomed).unwrap();
    rig.produce_numbers(20..30);
    assert_has(
        &rig.catch_up_or_fail(false),
        &["reading an open block again", "does not exist"],
    );
    rig.assert_numbers("v", 30);
}

#[test]
fn a_table_that_has_lost_its_window_holds_only_its_view_until_it_has_one() {
    let rig = Rig::numbers(1, &["a", "b"], "");
    rig.catch_up();
    rig.query("ALTER TABLE b MODIFY SETTING non_replicated_deduplication_window = 0");
    rig.produce_numbers(0..10);
    // Another disk, so that only Kafka's cursors tell that the view has run.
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
    for columns in ["columns = 'n UInt64, name String'", ""] {
        let rig = Rig::new(1);
        rig.table("a", "n UInt64");
        rig.table("b", "n UInt64, name String");
        rig.stream(&format!(
            "{columns}\nview = [{{ name = 'a' }}, {{ name = 'b' }}]"
        ));
        rig.produce([r#"{"n":0,"name":"first"}"#]);
        rig.catch_up();
        rig.query("ALTER TABLE b RENAME COLUMN name TO title");
        rig.produce([r#"{"n":1,"name":"second"}"#]);
        for _restart in 0..2 {
            assert_has(
                &rig.catch_up_or_fail(false),
                &["the view \"b\" is held", "no longer has the column"],
            );
            assert_eq!((rig.count("a"), rig.count("b")), (2, 1), "{columns}");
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
    assert_has(
        &rig.run("run", false),
        &["create the topic", "weirhouse.toml:"],
    );
}
