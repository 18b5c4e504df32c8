//! `cargo xtask test`: lints, starts the servers, and runs every test on them.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use xtask::artifacts::build_plugins;
use xtask::cargo::{cargo, cargo_for_native_plugins};
use xtask::kafka::{AnyKafka, Brokers};
use xtask::process::run as run_command;
use xtask::versions::{CLICKHOUSE_VARIABLE, KAFKA_VARIABLE};
use xtask::{go, tools};

use crate::services::AnyClickHouse;
use crate::{failures, lint};

/// Tests that are skipped on a machine that lacks a tool.
struct OptionalTests {
    /// What their names hold.
    filter: &'static str,
    /// The tool, in words that follow "for want of".
    tool: &'static str,
}

const REAL_KAFKA_TESTS: OptionalTests = OptionalTests {
    filter: "on_real_kafka::",
    tool: "Apache Kafka, which needs Java and Maven",
};
const JAVASCRIPT_TESTS: OptionalTests = OptionalTests {
    filter: "javascript",
    tool: "npm",
};
const GO_TESTS: OptionalTests = OptionalTests {
    filter: "plugins::go::",
    tool: "Go 1.24 or later",
};
const C_TESTS: OptionalTests = OptionalTests {
    filter: "plugins::c::",
    tool: "clang and lld",
};
const BROWSER_TESTS: OptionalTests = OptionalTests {
    filter: "in_chromium",
    tool: "Chromium",
};
const TUTORIAL_TESTS: OptionalTests = OptionalTests {
    filter: "with_kcat",
    tool: "kcat and curl",
};

struct ServerVersions {
    clickhouse: &'static str,
    kafka: &'static str,
}

const OLDER_VERSIONS: [ServerVersions; 2] = [
    ServerVersions {
        clickhouse: "24.8",
        kafka: "2.7",
    },
    ServerVersions {
        clickhouse: "25.8",
        kafka: "3.9",
    },
];

/// The end-to-end tests that are run on [`OLDER_VERSIONS`]: those of loading, recovering and replaying.
const OLDER_VERSION_FILTERS: [&str; 15] = [
    "verify::",
    "live_edits::",
    "sql_views::",
    "refused_rows::",
    "clicks::",
    "inserts::",
    "topics::",
    "cursors::",
    "tables::",
    "cluster_checks::",
    "replicas::",
    "proxies::",
    "formats::",
    "values::",
    "column_types::",
];

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Fail if Apache Kafka, npm, Go, clang, Chromium, kcat, promtool or cargo-deny cannot be had, rather than skip what needs it
    #[arg(long)]
    require_real: bool,
    /// Then run the tests of loading and recovery on each older version of ClickHouse and Kafka
    #[arg(long)]
    older_versions: bool,
    /// Run only the tests whose names hold this text, and no linter
    filter: Option<String>,
}

impl Arguments {
    /// Whether to do the work that needs this program.
    fn should_use(&self, program: &str) -> bool {
        self.require_real || tools::is_installed(program)
    }

    fn should_use_go(&self) -> bool {
        self.require_real || go::is_installed()
    }
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let node_bin = if arguments.should_use("npm") {
        Some(tools::node_tools()?)
    } else {
        None
    };
    let skipped_lints = if arguments.filter.is_none() {
        run_lints(arguments, node_bin.as_deref())?
    } else {
        Vec::new()
    };

    // What was skipped is told last, where it is seen, and whether or not the tests pass.
    let outcome = run_tests(arguments);
    for notice in skipped_lints {
        println!("{notice}");
    }
    outcome
}

/// Runs each linter whose tool can be had, and returns a notice for each of the others.
fn run_lints(arguments: &Arguments, node_bin: Option<&Path>) -> Result<Vec<&'static str>> {
    let cargo_deny = get_cargo_deny(arguments)?;
    lint::run(cargo_deny.as_deref(), node_bin)?;

    let mut skipped_lints = Vec::new();
    if cargo_deny.is_none() {
        skipped_lints.push("The check of dependencies was SKIPPED, for want of cargo-deny.");
    }
    if node_bin.is_none() {
        skipped_lints.push("The JavaScript linters were SKIPPED, for want of npm.");
    }
    if arguments.should_use_go() {
        go::lint()?;
    } else {
        skipped_lints.push("The Go linters were SKIPPED, for want of Go 1.24 or later.");
    }
    if arguments.should_use("promtool") {
        lint::check_alert_rules()?;
    } else {
        skipped_lints.push("The tests of the alert rules were SKIPPED, for want of promtool.");
    }
    Ok(skipped_lints)
}

fn get_cargo_deny(arguments: &Arguments) -> Result<Option<PathBuf>> {
    match tools::cargo_deny() {
        Ok(program) => Ok(Some(program)),
        Err(error) if arguments.require_real => {
            Err(error.context("cargo-deny is required, and could not be installed"))
        }
        Err(error) => {
            eprintln!("cargo-deny could not be installed: {error:#}");
            Ok(None)
        }
    }
}

fn run_tests(arguments: &Arguments) -> Result<()> {
    build_plugins()?;
    let mut plugin_tests = cargo_for_native_plugins("test --locked --quiet");
    run_command(plugin_tests.args(&arguments.filter))?;

    // The tests are compiled first, so that no server runs during the build.
    run_command(cargo_test().arg("--no-run"))?;
    test_workspace(arguments)?;

    if arguments.older_versions {
        for versions in &OLDER_VERSIONS {
            test_older_versions(versions)?;
        }
    }
    Ok(())
}

/// Runs the workspace's tests, with one Kafka and one ClickHouse for all of them to share.
fn test_workspace(arguments: &Arguments) -> Result<()> {
    let kafka = if arguments.require_real {
        AnyKafka::start_real()?
    } else {
        AnyKafka::start()?
    };
    let clickhouse = AnyClickHouse::start()?;
    let brokers = kafka.brokers();
    let skipped = tests_to_skip(arguments, &brokers);

    let mut tests = cargo_test();
    tests.arg("--").args(&arguments.filter);
    for group in &skipped {
        tests.args(["--skip", group.filter]);
    }
    tests.env("KAFKA_BROKERS", &brokers.address);
    tests.env("CLICKHOUSE_URL", clickhouse.sql().url);
    if brokers.built_in {
        tests.env("KAFKA_IS_BUILT_IN", "1");
    }

    let outcome = failures::run_and_report(&mut tests);
    if !skipped.is_empty() {
        list_skipped_tests(&skipped)?;
    }
    outcome
}

fn tests_to_skip(arguments: &Arguments, brokers: &Brokers) -> Vec<OptionalTests> {
    let mut skipped = Vec::new();
    if brokers.built_in {
        skipped.push(REAL_KAFKA_TESTS);
    }
    if !arguments.should_use("npm") {
        skipped.push(JAVASCRIPT_TESTS);
    }
    if !arguments.should_use_go() {
        skipped.push(GO_TESTS);
    }
    if !arguments.should_use("clang") || !arguments.should_use("wasm-ld") {
        skipped.push(C_TESTS);
    }
    if !arguments.should_use("chromium") {
        skipped.push(BROWSER_TESTS);
    }
    if !arguments.should_use("kcat") || !arguments.should_use("curl") {
        skipped.push(TUTORIAL_TESTS);
    }
    skipped
}

fn list_skipped_tests(skipped: &[OptionalTests]) -> Result<()> {
    let missing_tools: Vec<&str> = skipped.iter().map(|group| group.tool).collect();
    println!(
        "\nThese tests were SKIPPED, for want of {}:",
        missing_tools.join("; and of ")
    );

    let mut list = cargo_test();
    list.args(["--quiet", "--test", "end_to_end", "--", "--list"])
        .args(skipped.iter().map(|group| group.filter));
    run_command(&mut list)
}

fn test_older_versions(versions: &ServerVersions) -> Result<()> {
    // With no server's address in their environment, the tests start these versions themselves.
    let mut tests = cargo_test();
    tests
        .args(["--test", "end_to_end", "--"])
        .args(OLDER_VERSION_FILTERS)
        .env_remove("CLICKHOUSE_URL")
        .env(CLICKHOUSE_VARIABLE, versions.clickhouse)
        .env(KAFKA_VARIABLE, versions.kafka);
    failures::run_and_report(&mut tests)
}

/// Every run selects the same packages and features, so that all of them share one build.
fn cargo_test() -> Command {
    cargo("test --locked --workspace --all-features --no-fail-fast")
}
