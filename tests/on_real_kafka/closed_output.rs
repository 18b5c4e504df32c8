//! A command whose reader has gone, as `head` does, still does its work and says how it went.

use std::process::ExitStatus;

use crate::rig::Rig;

fn run_without_reader(rig: &Rig, arguments: &str) -> ExitStatus {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    rig.command(arguments).stdout(writer).status().unwrap()
}

#[test]
fn every_table_is_created() {
    let rig = Rig::new(1);
    rig.configure_stream("columns = 'n UInt64'\nview = [{ name = 'a' }, { name = 'b' }]");

    assert!(run_without_reader(&rig, "ddl --apply").success());

    assert_eq!(rig.query("SHOW TABLES"), "a\nb");
}

#[test]
fn a_table_that_differs_still_fails_verify() {
    let rig = Rig::numbers(1, &["v"], "");
    rig.produce_numbers(0..10);
    rig.catch_up();
    rig.query("DELETE FROM v WHERE n = 3");

    for arguments in ["verify v", "verify v --json"] {
        assert_eq!(run_without_reader(&rig, arguments).code(), Some(1));
    }
}

#[test]
fn watching_the_status_ends() {
    let rig = Rig::numbers(1, &["v"], "");

    assert!(run_without_reader(&rig, "status --watch").success());
}
