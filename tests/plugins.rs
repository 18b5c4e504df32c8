//! The plugin author's loop, outside the checkout, and the stock plugins.

use std::path::{Path, PathBuf};
use std::process::Command;

use xtask::tools;

use crate::rig::*;

/// Never change this file: it stands for the plugins that users have built.
const VERSION_1: &[u8] = include_bytes!("data/hello-1.0.0.wasm");

struct Project {
    _outer: Folder,
    path: PathBuf,
    tools: Option<PathBuf>,
}

impl Project {
    fn new(name: &str, flags: &str, tools: Option<PathBuf>) -> Self {
        let outer = Folder::new("");
        output(
            &mut outer.command(format!("plugin new {name} {flags}").trim()),
            true,
        );
        Self {
            path: outer.0.path().join(name),
            _outer: outer,
            tools,
        }
    }

    fn command(&self, line: &str) -> Command {
        let (program, arguments) = line.split_once(' ').unwrap();
        let mut command = Command::new(if program == "weirhouse" {
            BINARY
        } else {
            program
        });
        command.args(arguments.split(' ')).current_dir(&self.path);
        command
            .env("PATH", tools::path_with(self.tools.clone()).unwrap())
            .env("WEIRHOUSE_LOG", "info,weirhouse_sandbox=debug");
        command
            .env("STATE_DIRECTORY", self.path.join("state"))
            .env("CARGO_TARGET_DIR", tools::target().join("scaffold"));
        command
    }

    #[track_caller]
    fn run(&self, line: &str, succeeds: bool) -> String {
        output(&mut self.command(line), succeeds)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path.join(name), content).unwrap();
    }

    /// The scaffold's test passes, and it builds and gives the rows that come with it.
    fn works(&self, test: &str) -> String {
        self.run(test, true);
        self.run("weirhouse plugin build", true);
        self.run("weirhouse try sample.jsonl --expect expected.jsonl", true)
    }

    /// Makes it the conformance plugin, and returns what it says of the row that crashes it.
    fn conforms(&self, source: &str) -> String {
        let suite = tools::root().join("tests/conformance");
        for name in [source, "weirhouse.toml", "input.jsonl"] {
            self.write(
                name,
                std::fs::read(suite.join(Path::new(name).file_name().unwrap())).unwrap(),
            );
        }
        self.run("weirhouse plugin build", true);
        let text = self.run("weirhouse try input.jsonl --json", true);
        let lines = text.lines().filter(|line| line.starts_with('{'));
        let (crash, rest): (Vec<_>, Vec<_>) = lines.partition(|line| line.contains("\"line\":5,"));
        assert_eq!(
            rest,
            include_str!("conformance/expected.jsonl")
                .lines()
                .collect::<Vec<_>>()
        );
        assert_has(&text, &["saw 2 items"]);
        let shown = self.run("weirhouse try input.jsonl", true);
        assert_has(
            &shown,
            &[
                "line 5, rejected by view conformance",
                r#"input: {"id":5,"coupon":"crash"}"#,
            ],
        );
        crash.concat()
    }
}

#[test]
fn a_rust_plugin_is_made_tested_built_and_tried() {
    let project = Project::new("my-plugin", "", tools::wasm_toolchain().unwrap());
    project.works("cargo test");
    assert_has(
        &project.run("weirhouse plugin inspect", true),
        &["reads\n  url String", "ts, copied", "host String"],
    );
    assert_has(
        &project.conforms("src/lib.rs"),
        &["src/lib.rs:62:5: told to crash", "in view at "],
    );

    project.write(
        "src/lib.rs",
        include_str!("../plugins/hello/src/lib.rs")
            .replace("url: &'a str", "url: &'a str, n: usize"),
    );
    assert_has(
        &project.run("weirhouse plugin build", false),
        &["`usize` cannot be a column", "src/lib.rs:4:35"],
    );
    Project::new("totals", "--from rollup", project.tools.clone()).works("cargo test");
}

#[test]
fn a_python_plugin_is_made_tested_built_and_tried_and_its_code_is_cached() {
    let project = Project::new(
        "snake",
        "--lang python",
        Some(tools::python_tools().unwrap()),
    );
    assert_has(
        &project.works("python3 -m unittest"),
        &["compiling a large plugin"],
    );
    let again = project.run("weirhouse try sample.jsonl", true);
    assert!(
        again.contains("from the cache path=") && !again.contains("compiling"),
        "{again}"
    );
    let crash = project.conforms("plugin.py");
    assert_has(
        &crash,
        &[
            "ValueError: told to crash",
            "in each at plugin.py:63: raise ValueError",
        ],
    );
}

#[test]
fn a_javascript_plugin_is_made_tested_built_and_tried() {
    let project = Project::new("script", "--lang js", Some(tools::node_tools().unwrap()));
    project.works("npm test");
    let stray = "import { describe, write } from './weirhouse/columns.js'; write(describe('', { ref: 'string?' }), [{ reff: '' }]);";
    project.write("stray.js", stray);
    assert_has(
        &project.run("node stray.js", false),
        &["reff is not in `outputs`, which has ref"],
    );
    assert_has(
        &project.conforms("plugin.js"),
        &["Error: told to crash", "in each at plugin.js:14:"],
    );
}

#[test]
fn a_missing_tool_gives_the_command_that_installs_it() {
    for (language, cure) in [
        ("rust", "rustup"),
        ("python", "pip install componentize-py"),
        ("js", "npm install"),
    ] {
        let project = Project::new("p", &format!("--lang {language}"), None);
        assert_has(
            &output(
                project
                    .command("weirhouse plugin build")
                    .env("PATH", "/nowhere"),
                false,
            ),
            &[cure],
        );
    }
}

#[test]
fn hello_world_is_at_most_twelve_lines() {
    for path in [
        "plugins/hello/src/lib.rs",
        "sdks/python/template/plugin.py",
        "sdks/js/template/plugin.js",
    ] {
        let source = std::fs::read_to_string(tools::root().join(path)).unwrap();
        let lines = source
            .split("#[cfg(test)]")
            .next()
            .unwrap()
            .lines()
            .map(str::trim);
        assert!(
            lines
                .filter(|line| !line.is_empty() && !line.starts_with("//"))
                .count()
                <= 12,
            "{path}"
        );
    }
}

fn released_plugin() -> Project {
    let project = Project::new("old", "", None);
    project.write("old.wasm", VERSION_1);
    project
}

#[test]
fn a_plugin_of_contract_1_runs_and_a_damaged_cache_is_rebuilt() {
    let (project, line) = (
        released_plugin(),
        "weirhouse try sample.jsonl --expect expected.jsonl",
    );
    project.run(line, true);
    let cached = project
        .path
        .join("state/compiled")
        .read_dir()
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    let mut code = std::fs::read(&cached).unwrap();
    code[5000] ^= 1;
    std::fs::write(cached, code).unwrap();
    assert_has(
        &project.run(line, true),
        &["is damaged, and is compiled again"],
    );
    assert_has(&project.run(line, true), &["from the cache path="]);
}

#[test]
fn a_file_that_is_no_plugin_of_this_contract_is_refused() {
    let (project, mut newer) = (released_plugin(), VERSION_1.to_vec());
    for at in (0..newer.len()).filter(|at| VERSION_1[*at..].starts_with(b"@1.0.0")) {
        newer[at + 1] = b'2';
    }
    for (wasm, cause) in [
        (
            &newer[..],
            "built for plugin contract 2.0.0, and this host has 1.0.0",
        ),
        (b"fn view() {}", "it is not WebAssembly"),
        (b"\0asm\x01\0\0\0", "does not export weirhouse:plugin/view"),
        (&VERSION_1[..9000], "it is damaged"),
    ] {
        project.write("old.wasm", wasm);
        assert_has(
            &project.run("weirhouse check", false),
            &[cause, "weirhouse.toml:15"],
        );
    }
}

#[test]
fn try_shows_a_diff_and_watches_for_changes() {
    let project = released_plugin();
    let log = project.path.join("watch.log");
    let mut command = project.command("weirhouse try sample.jsonl --expect expected.jsonl --watch");
    let mut watcher = xtask::process::Process::spawn(&mut command, &log).unwrap();
    wait_for_log(&mut watcher, "watching for changes");
    assert_has(&watcher.log(), &["the output matches"]);
    project.write("sample.jsonl", r#"{"url":"https://other.example/"}"#);
    wait_for_log(&mut watcher, "the output differs from");
    assert_has(
        &watcher.log(),
        &[
            "\n-{\"view\":\"old\"",
            "\n+{\"view\":\"old\"",
            "other.example",
        ],
    );
}

#[test]
fn try_warns_of_a_plugin_that_keeps_state() {
    let view = format!(
        "[[stream.view]]\nname = 'v'\nplugin = {:?}",
        plugin("hostile")
    );
    let folder = Folder::new(&format!(
        "[[stream]]\nname = 's'\ncolumns = 'id UInt8, pad String, act String, n UInt8'\n{view}"
    ));
    for (act, warns) in [("random", false), ("remember", true)] {
        folder.write("input", format!(r#"{{"act":"{act}"}}"#));
        assert_eq!(
            output(&mut folder.command("try input"), true).contains("differs between two runs"),
            warns
        );
    }
}

/// The stock plugin's own config, for use outside its folder.
fn stock_config(name: &str) -> String {
    let config =
        std::fs::read_to_string(tools::root().join(format!("plugins/{name}/weirhouse.toml")))
            .unwrap();
    config.replace(&format!("\"{name}.wasm\""), &format!("{:?}", plugin(name)))
}

#[test]
fn each_stock_plugin_gives_its_expected_rows_and_ddl_makes_a_table_that_takes_them() {
    for name in ["debezium", "redact", "regex", "rollup", "select"] {
        let (rig, folder) = (Rig::new(1), tools::root().join("plugins").join(name));
        rig.config(&stock_config(name).replace(
            "[[stream]]",
            &format!("[[stream]]\ntopics = '{0}'\ngroup = '{0}'", rig.name),
        ));
        output(
            rig.command("try sample.jsonl --expect expected.jsonl")
                .current_dir(&folder),
            true,
        );
        assert_has(
            &output(&mut rig.command("ddl --apply"), true),
            &["-- created"],
        );
        assert_has(
            &output(&mut rig.command("ddl --apply"), true),
            &["is left as it is"],
        );
        let table = rig.query("SHOW TABLES");
        rig.produce(
            std::fs::read_to_string(folder.join("sample.jsonl"))
                .unwrap()
                .lines(),
        );
        rig.catch_up();
        let expected = std::fs::read_to_string(folder.join("expected.jsonl")).unwrap();
        assert_eq!(
            rig.count(&table),
            expected.matches("\"row\":").count(),
            "{name}"
        );
    }
}

#[test]
fn real_debezium_events_leave_the_live_rows() {
    let Some(events) = shared_data("debezium_postgres_orders.jsonl") else {
        return;
    };
    for (partitions, version) in [(3, "lsn"), (1, "_offset")] {
        let rig = Rig::new(partitions);
        let columns = "id UInt64, quantity UInt32, status String, version UInt64, is_deleted UInt8";
        rig.query(&format!(
            "CREATE TABLE orders ({columns}) ENGINE = ReplacingMergeTree(version, is_deleted) ORDER BY id {WINDOW}"
        ));
        let stream = format!("[[stream]]\ntopics = '{0}'\ngroup = '{0}'", rig.name);
        rig.config(
            &stock_config("debezium")
                .replace("[[stream]]", &stream)
                .replace("= \"lsn\"", &format!("= {version:?}")),
        );
        rig.produce(events.lines());
        rig.catch_up();
        assert_eq!(
            rig.query("SELECT count(), sum(quantity) FROM orders FINAL"),
            "559\t1648"
        );
    }
}

#[test]
fn sensors_gives_the_rows_of_its_sql_view_and_rejects_a_message_whole() {
    let rig = Rig::new(1);
    let columns = "batch_id Int64, sensor String, region Nullable(String), batch_ts_ms Int64, send_ts_us Int64, \
        events Array(Tuple(seq Int32, name String, unit String, value Int64, quality Nullable(Float64), tags Array(String)))";
    let table = include_str!("../crates/xtask/bench/sensors.sql");
    let view = include_str!("../crates/xtask/bench/sensors_view.sql");
    rig.sql.script(table).unwrap();
    rig.query("CREATE TABLE found AS readings");
    rig.query(&format!("CREATE TABLE messages ({columns}) ENGINE = Null"));
    rig.query(&view.replace("$SOURCE", "messages"));
    let message = |id: i64, last_seq: i64| {
        let event = |seq: i64| {
            let quality = ["null", "0.1", "0.5"][(id + seq) as usize % 3];
            let unit = ["ms", "drop", "volts", "rpm"][(id * 3 + seq) as usize % 4];
            let tags = Vec::from_iter((0..seq % 3).map(|tag| format!("tag {}", id + tag)));
            format!(
                r#"{{"seq":{seq},"name":"m{seq}","unit":"{unit}","value":{id},"quality":{quality},"tags":{tags:?}}}"#
            )
        };
        let events = Vec::from_iter((0..id % 6).chain([last_seq]).map(event)).join(",");
        format!(
            r#"{{"batch_id":{id},"sensor":"s{}","batch_ts_ms":{id},"send_ts_us":{id},"events":[{events}]}}"#,
            id % 5
        )
    };
    let good = Vec::from_iter((0..100).map(|id| message(id, 9)));
    rig.query(&format!(
        "INSERT INTO messages FORMAT JSONEachRow {}",
        good.join("\n")
    ));
    rig.produce([&good[..50], &[message(5, 70_000)], &good[50..]].concat());
    rig.stream(&format!(
        "columns = '{columns}'\nview = [{{ name = 'found', plugin = {:?} }}]",
        plugin("sensors")
    ));

    rig.catch_up();

    let rows = |table: &str| {
        rig.query(&format!(
            "SELECT * FROM {table} ORDER BY batch_id, event_seq"
        ))
    };
    assert!(rig.count("readings") > 100);
    assert_eq!(rows("found"), rows("readings"));
    assert_has(
        &rig.query("SELECT offset, reason FROM weirhouse_dead_letters"),
        &["50\t", "events.seq", "70000"],
    );
}
