//! One block covers all of a routed view's tables, exactly once.

use super::{numbers_in, reasons, routed_rig};
use crate::rig::faults::{NO_REPLY, Rows, leave_block_open};
use crate::rig::{Flag, Rig, SHORT_SESSION, assert_has, expect_success, wait_for};

const ONE_OF_EACH: [&str; 3] = [
    r#"{"kind":"a","n":0}"#,
    r#"{"kind":"b","n":1}"#,
    r#"{"kind":"c","n":2}"#,
];

/// Has the table `t_a`, and a block that is open with one message for each of `t_a`, `t_b` and `t_c`.
fn rig_with_open_block(view_keys: &str, rows: Rows) -> Rig {
    let mut rig = routed_rig(
        "",
        &format!("table = 't_{{kind}}'\n{view_keys}\n{SHORT_SESSION}"),
    );
    rig.create_table("t_a", "n UInt64");
    rig.create_table("other", "n UInt64");
    rig.produce(ONE_OF_EACH);
    leave_block_open(&mut rig, rows);
    rig
}

#[test]
fn a_table_that_is_made_while_a_block_is_open_gets_none_of_the_rows_that_went_to_otherwise() {
    for has_state_dir in [true, false] {
        let rig = rig_with_open_block("otherwise = 'other'", Rows::Stored);
        assert_eq!(numbers_in(&rig, "other"), "[1,2]");
        rig.create_table("t_b", "n UInt64");
        rig.produce([r#"{"kind":"b","n":3}"#]);

        let mut successor = rig.command("run --until-caught-up");
        if !has_state_dir {
            successor.env("STATE_DIRECTORY", rig.folder.path().join("new-state"));
        }
        expect_success(&mut successor);

        assert_eq!(numbers_in(&rig, "t_a"), "[0]");
        assert_eq!(numbers_in(&rig, "t_b"), "[3]");
        assert_eq!(numbers_in(&rig, "other"), "[1,2]");
    }
}

#[test]
fn a_row_that_became_a_dead_letter_in_an_open_block_is_not_also_stored_in_its_new_table() {
    let rig = rig_with_open_block("", Rows::Stored);
    assert_eq!(rig.count_dead_letters(), 2);
    rig.create_table("t_b", "n UInt64");

    rig.catch_up();

    assert_eq!(numbers_in(&rig, "t_a"), "[0]");
    assert_eq!(numbers_in(&rig, "t_b"), "[]");
    assert_eq!(rig.count_dead_letters(), 2);
}

#[test]
fn an_open_block_whose_table_is_dropped_waits_for_it_and_loses_no_row() {
    let rig = rig_with_open_block("otherwise = 'other'", Rows::Stored);
    rig.query("DROP TABLE t_a");

    let host = rig.start();
    wait_for("the view to wait", || {
        host.log().contains("an open block has rows for it")
    });
    rig.create_table("t_a", "n UInt64");

    rig.wait_for_commit(3);
    assert_eq!(numbers_in(&rig, "t_a"), "[0]");
    assert_eq!(numbers_in(&rig, "other"), "[1,2]");
}

#[test]
fn a_row_that_a_later_table_refuses_is_set_aside_and_the_earlier_tables_get_nothing_twice() {
    let rig = routed_rig("", "table = 't_{kind}'");
    rig.create_table("t_a", "n UInt64");
    rig.create_table("t_b", "n UInt64, CONSTRAINT not_seven CHECK n != 7");
    let kind_of = |n: u64| if n.is_multiple_of(2) { "a" } else { "b" };
    rig.produce((0..10).map(|n| format!(r#"{{"kind":"{}","n":{n}}}"#, kind_of(n))));

    rig.catch_up();

    assert_eq!(numbers_in(&rig, "t_a"), "[0,2,4,6,8]");
    assert_eq!(numbers_in(&rig, "t_b"), "[1,3,5,9]");
    assert_has(&reasons(&rig), &["not_seven"]);
}

#[test]
fn a_table_that_cannot_deduplicate_holds_only_the_topic_that_goes_to_it() {
    let rig = Rig::new(1);
    let name = &rig.name;
    rig.configure(&format!(
        "[[stream]]\nname = 's'\ntopics = '^{name}-(?<table>.+)'\ngroup = '{name}'\nflush = '100ms'\n\
         view = [{{ name = 'v', table = 't_{{table}}' }}]"
    ));
    rig.create_table("t_good", "n UInt64");
    rig.query("CREATE TABLE t_bad (n UInt64) ENGINE = MergeTree ORDER BY n");
    for table in ["good", "bad"] {
        rig.brokers
            .create_topic(&format!("{name}-{table}"), 1, &[])
            .unwrap();
    }
    let host = rig.start();

    rig.produce_numbers_to(&format!("{name}-bad"), 0..10);
    wait_for("the hold", || {
        host.log().contains("non_replicated_deduplication_window")
    });
    rig.produce_numbers_to(&format!("{name}-good"), 0..10);

    rig.wait_for_rows("t_good", 10);
    assert_eq!(rig.count("t_bad"), 0);
}

#[test]
fn a_block_of_many_tables_gets_through_although_every_other_reply_is_lost() {
    let mut rig = routed_rig("", "table = 't_{kind}'\ncreate = true");
    let seen_tokens = std::sync::Mutex::new(std::collections::BTreeSet::new());
    let has_lost_a_reply = Flag::default();
    rig.proxy({
        let has_lost_a_reply = has_lost_a_reply.clone();
        move |insert| {
            let reply = insert.pass();
            let token = insert.token().to_owned();
            let is_first_attempt = seen_tokens.lock().unwrap().insert(token);
            if is_first_attempt {
                has_lost_a_reply.set();
                return NO_REPLY;
            }
            reply
        }
    });
    rig.produce((0..20).map(|n| format!(r#"{{"kind":{n},"n":{n}}}"#)));

    let log = rig.catch_up();

    has_lost_a_reply.wait_until_set();
    rig.assert_numbers("merge(currentDatabase(), '^t_')", 20);
    assert!(!log.contains("reading an open block again"), "{log}");
}
