//! Files and queries that change, or fail, under a running host and across restarts.

use std::process::Command;

use super::admin::{host_status, metric, scrape, view_status, view_trouble};
use super::doctor::report;
use crate::rig::faults::{Rows, leave_block_open};
use crate::rig::{
    Rig, SHORT_SESSION, WINDOW, assert_has, expect_failure, expect_success, wait_for, wait_for_log,
};

const FILE: &str = "'plans.csv'";
const QUERY: &str = "{ query = 'SELECT n, plan FROM plans', refresh = '200ms' }";

/// The view `v` looks each `n` up, and adds its `plan`. The view `plain` has no step.
fn rig_with(file: &str) -> Rig {
    let rig = Rig::new(1);
    rig.create_table("plain", "n UInt64");
    rig.create_table("v", "n UInt64, plan String");
    rig.configure_stream(&format!(
        "columns = 'n UInt64'\n\
         [[stream.view]]\nname = 'plain'\n\
         [[stream.view]]\nname = 'v'\nplugin = 'lookup'\nconfig.column = 'n'\nfiles.table = {file}\n\
         {SHORT_SESSION}"
    ));
    rig
}

/// Gives the numbers below 1,000 this plan, by renaming a new file into place.
fn write_plans(rig: &Rig, plan: &str) {
    let rows: String = (0..1000).map(|n| format!("{n},{plan}\n")).collect();
    replace_plans(rig, &format!("n,plan\n{rows}"));
}

fn replace_plans(rig: &Rig, text: &str) {
    rig.folder.write("plans.new", text);
    let folder = rig.folder.path();
    std::fs::rename(folder.join("plans.new"), folder.join("plans.csv")).unwrap();
}

fn create_plans_table(rig: &Rig, plan: &str) {
    rig.query(&format!(
        "CREATE OR REPLACE TABLE plans ENGINE = MergeTree ORDER BY n \
         AS SELECT number AS n, '{plan}' AS plan FROM numbers(1000)"
    ));
}

/// Each plan, with the first and the last number that has it, and how many do.
fn stored_plans(rig: &Rig) -> String {
    rig.query("SELECT plan, min(n), max(n), count() FROM v GROUP BY plan ORDER BY min(n)")
}

/// A command whose `state_dir` is empty, as on another machine.
fn on_new_machine(rig: &Rig, arguments: &str) -> Command {
    let mut command = rig.command(arguments);
    command.env("STATE_DIRECTORY", rig.folder.path().join("other-state"));
    command
}

fn wait_for_new_version(address: &str, change: impl FnOnce()) {
    let version = || host_status(address)["streams"][0]["files"][0]["version"].clone();
    let before = version();
    change();
    wait_for("a new version", || version() != before);
}

fn wait_for_refresh_error(address: &str, cause: &str) {
    wait_for(cause, || {
        let error = &host_status(address)["streams"][0]["files"][0]["error"];
        error["reason"]
            .as_str()
            .is_some_and(|reason| reason.contains(cause))
    });
}

#[test]
fn a_changed_file_takes_over_with_no_reload_and_no_block_has_both_versions() {
    let rig = rig_with(FILE);
    rig.set_flush("1h");
    rig.edit_config("columns =", "block_messages = 100\ncolumns =");
    write_plans(&rig, "old");
    rig.produce_numbers(0..100);
    let (mut host, address) = rig.start_with_admin();
    rig.wait_for_rows("v", 100);
    let version = view_status(&address, "v")["version"].clone();

    // These are read with the old file, and wait for their block to fill.
    rig.produce_numbers(100..150);
    wait_for("the host to read them", || {
        host_status(&address)["streams"][0]["messages"] == 150
    });
    wait_for_new_version(&address, || write_plans(&rig, "new"));
    wait_for_log(&mut host, "reloaded");
    rig.produce_numbers(150..200);
    rig.wait_for_rows("v", 200);

    assert_eq!(stored_plans(&rig), "old\t0\t99\t100\nnew\t100\t199\t100");
    assert_eq!(view_status(&address, "v")["version"], version);
    assert!(host.terminate().unwrap().success());
    rig.assert_numbers("plain", 200);
}

#[test]
fn a_bad_version_of_a_file_is_refused_with_a_warning_and_holds_nothing() {
    let rig = rig_with(FILE);
    write_plans(&rig, "old");
    let (mut host, address) = rig.start_with_admin();
    let is_failing = || metric(&scrape(&address), "file_refresh_failing", r#"file="table""#) == 1.0;

    for (text, cause) in [
        ("n,plan\n1,a\n1,b\n", "lines 2 and 3"),
        ("n,plan,seats\n1,a,2\n", "plan String, seats String"),
        ("", "empty"),
    ] {
        replace_plans(&rig, text);
        wait_for_refresh_error(&address, cause);
    }
    std::fs::remove_file(rig.folder.path().join("plans.csv")).unwrap();
    wait_for_refresh_error(&address, "cannot read");
    rig.produce_numbers(0..10);
    rig.wait_for_rows("v", 10);

    assert!(is_failing());
    wait_for_log(&mut host, "its old version stays in use");
    assert_has(
        &report(&rig, &address)["findings"].to_string(),
        &["reference_data", "cannot read"],
    );
    assert_has(
        &rig.run(&format!("status --host {address}")),
        &["refreshes fail", "cannot read"],
    );

    wait_for_new_version(&address, || write_plans(&rig, "new"));
    assert!(!is_failing());
    wait_for_log(&mut host, "reloaded");
    rig.produce_numbers(10..20);
    rig.wait_for_rows("v", 20);
    assert_eq!(stored_plans(&rig), "old\t0\t9\t10\nnew\t10\t19\t10");
}

#[test]
fn a_query_is_run_again_on_its_timer_and_its_old_rows_outlast_a_failure() {
    let rig = rig_with(QUERY);
    create_plans_table(&rig, "old");
    let (mut host, address) = rig.start_with_admin();

    rig.query("DROP TABLE plans");
    wait_for_refresh_error(&address, "its query failed");
    rig.produce_numbers(0..10);
    rig.wait_for_rows("v", 10);

    wait_for_new_version(&address, || create_plans_table(&rig, "new"));
    wait_for_log(&mut host, "reloaded");
    rig.produce_numbers(10..20);
    rig.wait_for_rows("v", 20);
    assert_eq!(stored_plans(&rig), "old\t0\t9\t10\nnew\t10\t19\t10");
}

#[test]
fn a_query_that_writes_or_fails_half_way_or_is_too_large_gives_no_data() {
    for (file, cause) in [
        ("{ query = 'TRUNCATE TABLE plans' }", "readonly"),
        (
            "{ query = 'SELECT number AS n, throwIf(n = 900000) AS plan FROM numbers(1000000)' }",
            "throwIf",
        ),
        (
            "{ query = 'SELECT * FROM plans', max_bytes = '1KiB' }",
            "over 1024 bytes",
        ),
    ] {
        let rig = rig_with(file);
        create_plans_table(&rig, "old");

        let error = rig.run_failing("check");

        assert_has(&error, &["the file \"table\"", cause]);
        assert_eq!(rig.count("plans"), 1000);
    }
}

#[test]
fn a_restart_goes_on_with_the_last_good_version_of_a_file() {
    let rig = rig_with(FILE);
    write_plans(&rig, "good");
    rig.catch_up();

    replace_plans(&rig, "n,plan\n1,a\n1,b\n");
    rig.produce_numbers(0..10);
    assert_has(&rig.catch_up(), &["lines 2 and 3", "last good version"]);
    std::fs::remove_file(rig.folder.path().join("plans.csv")).unwrap();
    rig.produce_numbers(10..20);
    assert_has(&rig.catch_up(), &["cannot read", "last good version"]);

    assert_eq!(stored_plans(&rig), "good\t0\t19\t20");
}

#[test]
fn a_restart_also_falls_back_when_it_is_a_later_step_that_cannot_use_the_new_version() {
    let rig = rig_with(FILE);
    rig.edit_config(
        "plugin = 'lookup'",
        "[[stream.view.step]]\nplugin = 'lookup'",
    );
    rig.edit_config(
        FILE,
        &format!("{FILE}\n[[stream.view.step]]\nplugin = 'select'\nconfig.keep = ['n', 'plan']"),
    );
    write_plans(&rig, "good");
    rig.catch_up();

    replace_plans(&rig, "n,tier\n1,a\n");
    rig.produce_numbers(0..10);

    assert_has(
        &rig.catch_up(),
        &["step \\\"select\\\"", "last good version"],
    );
    assert_eq!(stored_plans(&rig), "good\t0\t9\t10");
}

#[test]
fn a_host_with_no_version_of_a_file_holds_only_its_view_until_there_is_one() {
    let rig = rig_with(QUERY);
    create_plans_table(&rig, "old");
    rig.produce_numbers(0..10);
    rig.catch_up();
    rig.query("DROP TABLE plans");
    rig.produce_numbers(10..20);

    let mut host = rig.spawn(&mut on_new_machine(&rig, "run"));
    let address = crate::rig::admin_address(&mut host);
    rig.wait_for_rows("plain", 20);
    assert_eq!(view_status(&address, "v")["state"], "held");
    assert_has(&view_trouble(&address, "v"), &["its query failed"]);

    create_plans_table(&rig, "new");
    rig.wait_for_rows("v", 20);
    assert_eq!(stored_plans(&rig), "old\t0\t9\t10\nnew\t10\t19\t10");
}

#[test]
fn a_reload_that_names_a_missing_file_is_refused() {
    let rig = rig_with(FILE);
    write_plans(&rig, "old");
    rig.produce_numbers(0..10);
    let (mut host, address) = rig.start_with_admin();
    rig.wait_for_commit(10);

    rig.edit_config("plans.csv", "plnas.csv");
    host.signal(libc::SIGHUP);

    wait_for("the refusal", || {
        host_status(&address)["reload_refused"]
            .to_string()
            .contains("plnas.csv")
    });
    rig.produce_numbers(10..20);
    rig.wait_for_rows("v", 20);
}

/// Kills a host that has begun a block with the plan `old`, and has stored none of it. The file then has `new`.
fn rig_with_open_block() -> Rig {
    let mut rig = rig_with(FILE);
    write_plans(&rig, "old");
    rig.produce_numbers(0..10);
    leave_block_open(&mut rig, Rows::Lost);
    write_plans(&rig, "new");
    rig.produce_numbers(10..20);
    rig
}

#[test]
fn an_open_block_is_made_again_with_the_version_of_the_file_that_began_it() {
    let rig = rig_with_open_block();

    rig.catch_up();

    assert_eq!(stored_plans(&rig), "old\t0\t9\t10\nnew\t10\t19\t10");
}

#[test]
fn a_host_that_never_had_that_version_finishes_the_block_with_its_own_and_says_so() {
    let rig = rig_with_open_block();

    let log = expect_success(&mut on_new_machine(&rig, "run --until-caught-up"));

    assert_has(&log, &["lacks the version of a file"]);
    assert_eq!(stored_plans(&rig), "new\t0\t19\t20");
}

#[test]
fn a_host_that_never_had_that_version_holds_the_view_if_the_file_decides_where_a_row_goes() {
    let mut rig = rig_with(FILE);
    rig.query("DROP TABLE v");
    rig.query(&format!(
        "CREATE TABLE v (n UInt64, plan String) ENGINE = MergeTree PARTITION BY plan ORDER BY n {WINDOW}"
    ));
    write_plans(&rig, "old");
    rig.produce_numbers(0..10);
    leave_block_open(&mut rig, Rows::Lost);
    write_plans(&rig, "new");

    let log = expect_failure(&mut on_new_machine(&rig, "run --until-caught-up"));

    assert_has(
        &log,
        &[
            "will be held",
            "lacks the version of a file that left",
            "partitioned by",
        ],
    );
    assert_eq!(stored_plans(&rig), "");

    // The host that began the block has that version.
    rig.catch_up();
    assert_eq!(stored_plans(&rig), "old\t0\t9\t10");
}
