//! Dead letters are listed, replayed and dropped by time, reason and offset.

use serde_json::Value;

use crate::rig::{Rig, assert_has};

/// A rig with ten dead letters, whose causes have been fixed where they can be.
///
/// Offsets 0 to 3 of each partition have 300 and more, which the table `small` missed. Offset 4 is no number, and
/// both views missed it.
fn rig_with_letters() -> Rig {
    let rig = Rig::numbers(2, &["all", "small"], "");
    rig.query("ALTER TABLE small MODIFY COLUMN n UInt8");
    rig.produce_numbers(300..308);
    rig.produce([r#"{"n":"it's 100%"}"#, r#"{"n":"many"}"#]);
    rig.catch_up();
    rig.query("ALTER TABLE small MODIFY COLUMN n UInt64");
    rig
}

fn count_listed(rig: &Rig, filter: &str) -> u64 {
    let list: Value =
        serde_json::from_str(&rig.run(&format!("dead-letters list --json {filter}"))).unwrap();
    let groups = list["groups"].as_array().unwrap().iter();
    groups.map(|group| group["count"].as_u64().unwrap()).sum()
}

#[test]
fn a_list_has_the_letters_that_meet_every_filter() {
    let rig = rig_with_letters();
    rig.query(
        "ALTER TABLE weirhouse_dead_letters UPDATE failed_at = toDateTime64('2026-01-01 12:00:00', 3, 'UTC') \
         WHERE offset = 0 SETTINGS mutations_sync = 2",
    );

    for (filter, count) in [
        ("--since 1h", 8),
        ("--until 1h", 2),
        (
            "--since 2026-01-01T12:00:00Z --until 2026-01-01T12:00:00.001Z",
            2,
        ),
        ("--reason uint8", 8),
        ("--reason it's", 1),
        ("--reason %", 1),
        ("--stage decode", 2),
        ("--offset 3", 2),
        ("--offset 1..3 --partition 1", 2),
        ("--view all --offset 0..4", 0),
        ("--topic other", 0),
    ] {
        assert_eq!(count_listed(&rig, filter), count, "{filter}");
    }
}

#[test]
fn a_replay_takes_only_the_messages_that_meet_the_filter() {
    let rig = rig_with_letters();

    assert_has(
        &rig.run("dead-letters replay --partition 1 --offset 1..3"),
        &["2 letters replayed"],
    );
    assert_has(
        &rig.run("dead-letters replay --reason 304"),
        &["1 letters replayed"],
    );
    assert_has(
        &rig.run("dead-letters replay --until 1h"),
        &["0 letters replayed"],
    );

    assert_eq!(
        rig.query("SELECT arraySort(groupArray(n)) FROM small"),
        "[303,304,305]"
    );
    rig.run("dead-letters replay");
    assert_eq!(rig.query("SELECT count(), uniqExact(n) FROM small"), "8\t8");
}

#[test]
fn a_drop_asks_first_and_leaves_a_letter_for_the_other_views() {
    let rig = rig_with_letters();
    let unconfirmed = rig.run_failing("dead-letters drop --stage convert");
    assert_has(
        &unconfirmed,
        &["8 letters will be deleted", "nothing was changed"],
    );
    assert_eq!(rig.count_dead_letters(), 10);

    rig.run("dead-letters drop --offset 0..2 --yes");
    rig.run("dead-letters drop --view small --reason many --yes");

    assert_eq!(rig.count_dead_letters(), 6);
    assert_eq!(count_listed(&rig, "--view all"), 2);
    assert_eq!(count_listed(&rig, "--view small"), 5);
    assert_has(
        &rig.run("dead-letters drop --offset 0..2"),
        &["no such dead letters"],
    );
}

#[test]
fn letters_that_a_replay_has_taken_up_are_neither_dropped_nor_repaired() {
    let rig = rig_with_letters();
    rig.query("ALTER TABLE weirhouse_dead_letters UPDATE replaying = '{}' WHERE offset = 2 SETTINGS mutations_sync = 2");

    for command in [
        "dead-letters drop --yes",
        "view repair small --from earliest --yes",
    ] {
        assert_has(&rig.run_failing(command), &["finish it first"]);
    }

    assert_eq!(rig.count_dead_letters(), 10);
}

#[test]
fn the_only_copies_of_a_large_message_are_not_dropped_while_other_letters_need_them() {
    // Only the first few of its twenty letters carry the message.
    let rig = Rig::numbers(1, &["v"], "");
    rig.query("ALTER TABLE v MODIFY COLUMN n UInt8");
    let rows = [r#"{"n":300},"#.repeat(19), r#"{"n":777}"#.to_owned()].concat();
    rig.produce([format!("[{rows}{}]", " ".repeat(200_000))]);
    rig.catch_up();

    assert_has(
        &rig.run_failing("dead-letters drop --reason 300 --yes"),
        &["only copies"],
    );

    rig.run("dead-letters drop --reason 777 --yes");
    assert_eq!(rig.count_dead_letters(), 19);
}
