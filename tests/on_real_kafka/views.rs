//! One view's trouble is no other's.

use super::inserts::SHORT_SESSION;
use crate::rig::*;

pub fn hostile(partitions: i32, rest: &str) -> Rig {
    let rig = Rig::new(partitions);
    rig.table("plain", "n UInt64");
    rig.table("v", "id UInt64, pad String, said String");
    let views = format!(
        "[[stream.view]]\nname = 'plain'\n[[stream.view]]\nname = 'v'\nplugin = {:?}",
        plugin("hostile")
    );
    rig.stream(&format!(
        "columns = 'id UInt64, pad String, act String, n UInt64'\n{views}\n{rest}"
    ));
    rig
}

#[test]
fn a_guilty_row_is_the_only_dead_letter_and_a_listener_hears_nothing() {
    let (rig, listener) = (
        hostile(1, "max_cpu = '300ms'"),
        std::net::TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let port = listener.local_addr().unwrap().port().into();
    let acts = [
        (10, "panic", 0),
        (200, "spin", u64::MAX),
        (300, "grow", 1 << 30),
        (400, "recurse", u64::MAX),
        (500, "connect", port),
    ];
    rig.produce((0..600).map(|id| {
        let (_, act, n) = acts
            .iter()
            .find(|act| act.0 == id)
            .unwrap_or(&(0, "fine", 0));
        format!(r#"{{"id":{id},"act":"{act}","n":{n}}}"#)
    }));
    rig.catch_up();
    assert_eq!((rig.count("v"), rig.count("plain")), (595, 600));
    assert_eq!(
        rig.query("SELECT arraySort(groupArray(offset)), any(view), any(stage) FROM weirhouse_dead_letters"),
        "[10,200,300,400,500]\tv\tplugin"
    );
    let letter = rig.query("SELECT reason, value FROM weirhouse_dead_letters WHERE offset = 10");
    assert_has(
        &letter,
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
    let rig = hostile(2, "config = { broken = true }");
    rig.produce_numbers(0..1000);
    assert_has(
        &rig.catch_up_or_fail(false),
        &["the view \"v\" is held", "this plugin is broken"],
    );
    assert_eq!(
        (
            rig.count("plain"),
            rig.count("v"),
            rig.count("weirhouse_dead_letters"),
            rig.committed()
        ),
        (1000, 0, 0, 0)
    );

    let mut host = rig.start();
    wait_for_log(&mut host, "the view is held");
    rig.edit_config("broken = true", "broken = ");
    host.signal(libc::SIGHUP);
    wait_for_log(&mut host, "the new config is refused");
    rig.edit_config("broken = ", "broken = false");
    host.signal(libc::SIGHUP);
    rig.produce_numbers(1000..2000);
    wait_for("the commit", || rig.committed() == 2000);
    rig.assert_numbers("plain", 2000);
    assert_eq!(
        (rig.count("v"), rig.count("weirhouse_dead_letters")),
        (2000, 0)
    );
    assert!(!host.log().contains(" revoked "));
}

#[test]
fn a_view_whose_table_goes_away_or_changes_catches_up_by_itself() {
    let rig = Rig::numbers(2, &["a", "b"], SHORT_SESSION);
    let mut host = rig.start();
    rig.produce_numbers(0..100);
    wait_for("the commit", || rig.committed() == 100);
    rig.query("RENAME TABLE b TO away");
    rig.produce_numbers(100..200);
    wait_for_log(&mut host, "the view is held");
    // A restart while it is away changes nothing.
    drop(host);
    let mut host = rig.start();
    rig.produce_numbers(200..300);
    rig.wait_for_rows("a", 300);
    assert_eq!(rig.committed(), 100);
    rig.query("RENAME TABLE away TO b");
    wait_for("the commit", || rig.committed() == 300);
    for (change, end) in [
        ("ADD COLUMN more String", 400),
        ("MODIFY COLUMN n UInt32", 500),
    ] {
        rig.query(&format!("ALTER TABLE b {change}"));
        rig.produce_numbers(end - 100..end);
        wait_for("the commit", || rig.committed() == end as i64);
    }
    // A column that is gone may have been renamed, so a person must accept it.
    rig.query("ALTER TABLE b DROP COLUMN _offset");
    rig.produce_numbers(500..600);
    wait_for("a hold", || host.log().contains("no longer has the column"));
    host.signal(libc::SIGHUP);
    wait_for("the commit", || rig.committed() == 600);
    ["a", "b"]
        .iter()
        .for_each(|table| rig.assert_numbers(table, 600));
}

#[test]
fn paused_removed_and_new_views_miss_nothing() {
    let rig = Rig::numbers(3, &["a", "b"], "");
    let mut sent = 0;
    let mut step = |old: &str, new: &str, committed: i64| {
        rig.edit_config(old, new);
        rig.produce_numbers(sent..sent + 30);
        sent += 30;
        rig.catch_up();
        assert_eq!(rig.committed(), committed);
    };
    step("name = 'b'", "name = 'b'", 30);
    step("name = 'b'", "name = 'b'\npaused = true", 30);
    step("[[stream.view]]\nname = 'b'\npaused = true", "#gone", 90);
    ["from_here", "from_start"]
        .iter()
        .for_each(|table| rig.table(table, "n UInt64"));
    let views = "[[stream.view]]\nname = 'b'\n[[stream.view]]\nname = 'from_here'\n[[stream.view]]\nname = 'from_start'\nstart = 'earliest'";
    step("#gone", views, 120);
    ["a", "b", "from_start"]
        .iter()
        .for_each(|table| rig.assert_numbers(table, 120));
    assert_eq!(rig.query("SELECT count(), min(n) FROM from_here"), "30\t90");
}

#[test]
fn an_open_block_is_replayed_by_the_version_that_sealed_it_or_is_held() {
    let (mut rig, sent) = (
        hostile(1, &format!("{SHORT_SESSION}[host]\nstate_dir = 'state'")),
        Flag::default(),
    );
    let flag = sent.clone();
    rig.proxy(move |_| (flag.set(true), Vec::new()).1);
    rig.edit_config(
        "flush = '100ms'",
        "flush = '1h'\nblock_messages = 10\n#path",
    );
    rig.produce((0..10).map(|n| format!(r#"{{"n":{n},"pad":"old","other":"new"}}"#)));
    let host = rig.start();
    sent.wait();
    drop(host);
    rig.url = rig.sql.url.clone();
    rig.edit_config("#path", "column.pad.path = 'other'");
    rig.produce([r#"{"n":10,"pad":"old","other":"new"}"#]);

    rig.edit_config("'state'", "'another disk'");
    rig.edit_config("name = 'plain'", "name = 'plain'\nreplay = 'current'");
    assert_has(
        &rig.catch_up_or_fail(false),
        &[
            "the view \"v\" is held",
            "another version of the view",
            "replay = \"current\"",
        ],
    );
    rig.assert_numbers("plain", 11);
    rig.edit_config("'another disk'", "'state'");
    rig.catch_up();
    assert_eq!(
        rig.query("SELECT pad, count() FROM v GROUP BY pad ORDER BY pad"),
        "new\t1\nold\t10"
    );
}
