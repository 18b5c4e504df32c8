//! A view that fails, is held or is changed costs the stream's other views nothing.

use std::net::TcpListener;

use crate::rig::faults::{Rows, drop_replies};
use crate::rig::{Rig, SHORT_SESSION, assert_has, hostile, wait_for, wait_for_log};

#[test]
fn a_guilty_row_is_the_only_dead_letter_and_a_listener_hears_nothing() {
    let rig = hostile::rig(1, "max_cpu = '300ms'");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let messages = (0..600).map(|id| match id {
        10 => hostile::message(id, "panic", 0),
        200 => hostile::message(id, "spin", u64::MAX),
        300 => hostile::message(id, "grow", 1 << 30),
        400 => hostile::message(id, "recurse", u64::MAX),
        500 => hostile::message(id, "connect", port.into()),
        _ => hostile::message(id, "fine", 0),
    });
    rig.produce(messages);

    rig.catch_up();

    assert_eq!(rig.count("v"), 595);
    assert_eq!(rig.count("plain"), 600);
    let letters = rig.query(
        "SELECT arraySort(groupArray(offset)), any(view), any(stage) FROM weirhouse_dead_letters",
    );
    assert_eq!(letters, "[10,200,300,400,500]\tv\tplugin");
    let of_panic = rig.query("SELECT reason, value FROM weirhouse_dead_letters WHERE offset = 10");
    assert_has(
        &of_panic,
        &[
            "hostile/src/lib.rs:",
            "told to panic",
            r#"{"id":10,"act":"panic","n":0}"#,
        ],
    );
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}

#[test]
fn a_broken_plugin_holds_its_view_and_catches_up_once_mended() {
    // A plugin that fails on every row makes no dead letters, and the other view goes on.
    let rig = hostile::rig(2, "config = { broken = true }");
    rig.produce_numbers(0..1000);
    assert_has(
        &rig.fail_to_catch_up(),
        &["the view \"v\" is held", "this plugin is broken"],
    );
    assert_eq!(rig.count("plain"), 1000);
    assert_eq!(rig.count("v"), 0);
    assert_eq!(rig.count_dead_letters(), 0);
    assert_eq!(rig.committed(), 0);

    // The first attempt at a fix is not valid TOML, and the second is right.
    let mut host = rig.start();
    wait_for_log(&mut host, "the view is held");
    rig.edit_config("broken = true", "broken = ");
    host.signal(libc::SIGHUP);
    wait_for_log(&mut host, "the new config is refused");
    rig.edit_config("broken = ", "broken = false");
    host.signal(libc::SIGHUP);
    rig.produce_numbers(1000..2000);

    rig.wait_for_commit(2000);
    rig.assert_numbers("plain", 2000);
    assert_eq!(rig.count("v"), 2000);
    assert_eq!(rig.count_dead_letters(), 0);
    assert!(!host.log().contains(" revoked "));
}

#[test]
fn a_view_whose_table_goes_away_or_changes_catches_up_by_itself() {
    let rig = Rig::numbers(2, &["a", "b"], SHORT_SESSION);
    let mut host = rig.start();
    rig.produce_numbers(0..100);
    rig.wait_for_commit(100);

    // While its table is away, the view is held and the other goes on, even across a restart.
    rig.query("RENAME TABLE b TO away");
    rig.produce_numbers(100..200);
    wait_for_log(&mut host, "the view is held");
    drop(host);
    let mut host = rig.start();
    rig.produce_numbers(200..300);
    rig.wait_for_rows("a", 300);
    assert_eq!(rig.committed(), 100);
    rig.query("RENAME TABLE away TO b");
    rig.wait_for_commit(300);

    // It follows a new column and a changed type.
    rig.query("ALTER TABLE b ADD COLUMN more String");
    rig.produce_numbers(300..400);
    rig.wait_for_commit(400);
    rig.query("ALTER TABLE b MODIFY COLUMN n UInt32");
    rig.produce_numbers(400..500);
    rig.wait_for_commit(500);

    // A column that is gone may have been renamed, so a person must accept that, with a reload.
    rig.query("ALTER TABLE b DROP COLUMN _offset");
    rig.produce_numbers(500..600);
    wait_for("a hold", || host.log().contains("no longer has the column"));
    host.signal(libc::SIGHUP);
    rig.wait_for_commit(600);

    rig.assert_numbers("a", 600);
    rig.assert_numbers("b", 600);
}

#[test]
fn paused_removed_and_new_views_miss_nothing() {
    let rig = Rig::numbers(3, &["a", "b"], "");
    rig.produce_numbers(0..30);
    rig.catch_up();
    assert_eq!(rig.committed(), 30);

    // A paused view keeps the group's offsets back.
    rig.edit_config("name = 'b'", "name = 'b'\npaused = true");
    rig.produce_numbers(30..60);
    rig.catch_up();
    assert_eq!(rig.committed(), 30);

    // A removed view does not.
    rig.edit_config("[[stream.view]]\nname = 'b'\npaused = true", "#gone");
    rig.produce_numbers(60..90);
    rig.catch_up();
    assert_eq!(rig.committed(), 90);

    // It comes back, together with two new views.
    rig.create_table("from_here", "n UInt64");
    rig.create_table("from_start", "n UInt64");
    let views = "[[stream.view]]\nname = 'b'\n\
                 [[stream.view]]\nname = 'from_here'\n\
                 [[stream.view]]\nname = 'from_start'\nstart = 'earliest'";
    rig.edit_config("#gone", views);
    rig.produce_numbers(90..120);
    rig.catch_up();
    assert_eq!(rig.committed(), 120);

    rig.assert_numbers("a", 120);
    rig.assert_numbers("b", 120);
    rig.assert_numbers("from_start", 120);
    assert_eq!(rig.query("SELECT count(), min(n) FROM from_here"), "30\t90");
}

#[test]
fn an_open_block_is_replayed_by_the_version_that_sealed_it_or_is_held() {
    // A host is killed with a block of ten messages open.
    let mut rig = hostile::rig(1, &format!("{SHORT_SESSION}[host]\nstate_dir = 'state'"));
    let has_seen_insert = drop_replies(&mut rig, Rows::Lost);
    rig.edit_config(
        "flush = '100ms'",
        "flush = '1h'\nblock_messages = 10\n#path",
    );
    let message = |n: u64| format!(r#"{{"n":{n},"pad":"old","other":"new"}}"#);
    rig.produce((0..10).map(message));
    let host = rig.start();
    has_seen_insert.wait_until_set();
    drop(host);
    rig.bypass_proxy();

    // The next version of the config fills `pad` from another field.
    rig.edit_config("#path", "column.pad.path = 'other'");
    rig.produce([message(10)]);

    // A host whose state directory lacks the old version goes on only with `replay = 'current'`.
    rig.edit_config("'state'", "'another disk'");
    rig.edit_config("name = 'plain'", "name = 'plain'\nreplay = 'current'");
    assert_has(
        &rig.fail_to_catch_up(),
        &[
            "the view \"v\" is held",
            "another version of the view",
            "replay = \"current\"",
        ],
    );
    rig.assert_numbers("plain", 11);

    // A host that has the old version uses it for the block, and the new one afterwards.
    rig.edit_config("'another disk'", "'state'");
    rig.catch_up();
    let pads = rig.query("SELECT pad, count() FROM v GROUP BY pad ORDER BY pad");
    assert_eq!(pads, "new\t1\nold\t10");
}
