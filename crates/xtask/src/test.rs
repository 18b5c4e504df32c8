//! `cargo xtask test`.

use std::process::Command;

use anyhow::Result;
use xtask::kafka::AnyKafka;
use xtask::process::run as run_command;
use xtask::tools::{self, cargo};
use xtask::versions::{CLICKHOUSE_VARIABLE, KAFKA_VARIABLE};

/// Tests in this module need Apache Kafka.
const REAL_KAFKA: &str = "on_real_kafka::";

/// The tests of loading, recovering and replaying, which `--older-versions` runs.
const MAIN_JOB: [&str; 11] = [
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
/// As versions of ClickHouse and of Kafka.
const OLDER_VERSIONS: [(&str, &str); 2] = [("24.8", "2.7"), ("25.8", "3.9")];

#[derive(clap::Args)]
pub struct Arguments {
    /// Fail where a tool cannot be had, rather than skip the tests that need it
    #[arg(long)]
    require_real: bool,
    /// Then run the main job's tests on each older version of ClickHouse and Kafka
    #[arg(long)]
    older_versions: bool,
    /// Run only the tests whose names hold this, and no linter
    filter: Option<String>,
}

fn lint(node: Option<&std::path::Path>) -> Result<()> {
    let plugins = tools::root().join("plugins");
    for folder in ["", "plugins"] {
        run_command(cargo("fmt --all --check").current_dir(tools::root().join(folder)))?;
    }
    run_command(&mut cargo(
        "clippy --locked --workspace --all-targets --all-features -- -D warnings",
    ))?;
    run_command(
        cargo("clippy --locked --all-targets -- -D warnings")
            .current_dir(plugins)
            .env("CARGO_TARGET_DIR", tools::target().join("native")),
    )?;
    let tool = |folder: &std::path::Path, line: &str| {
        let (name, arguments) = line.split_once(' ').unwrap_or_default();
        run_command(
            Command::new(folder.join(name))
                .args(arguments.split(' '))
                .current_dir(tools::root()),
        )
    };
    let python = tools::python_tools()?;
    tool(&python, "ruff check --quiet .")?;
    tool(&python, "mypy --config-file mypy.ini")?;
    node.into_iter().try_for_each(|node| {
        tool(node, "eslint .").and_then(|()| tool(node, "tsc --project sdks/js"))
    })
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let node = if arguments.require_real || tools::is_installed("npm") {
        Some(tools::node_tools()?)
    } else {
        None
    };
    if arguments.filter.is_none() {
        lint(node.as_deref())?;
    }
    tools::build_plugins()?;
    let mut native = cargo("test --locked --quiet");
    run_command(
        native
            .args(&arguments.filter)
            .current_dir(tools::root().join("plugins"))
            .env("CARGO_TARGET_DIR", tools::target().join("native")),
    )?;
    let tests = "test --locked --workspace --all-features --no-fail-fast";
    run_command(cargo(tests).arg("--no-run"))?;

    let (kafka, (_server, sql)) = (
        AnyKafka::start(arguments.require_real)?,
        crate::clickhouse()?,
    );
    let brokers = kafka.brokers();
    let no_browser = !arguments.require_real && !tools::is_installed("chromium");
    let (skipped, missing): (Vec<&str>, Vec<&str>) = [
        brokers
            .built_in
            .then_some((REAL_KAFKA, "Apache Kafka, which needs Java and Maven")),
        node.is_none().then_some(("javascript", "npm")),
        no_browser.then_some(("in_chromium", "Chromium")),
    ]
    .into_iter()
    .flatten()
    .unzip();
    let mut command = cargo(tests);
    command
        .arg("--")
        .args(&arguments.filter)
        .args(skipped.iter().flat_map(|name| ["--skip", name]));
    command
        .env("KAFKA_BROKERS", &brokers.address)
        .env("CLICKHOUSE_URL", &sql.url)
        .envs(brokers.built_in.then_some(("KAFKA_IS_BUILT_IN", "1")));
    let result = run_command(&mut command);
    if !skipped.is_empty() {
        println!(
            "\nThese tests were SKIPPED, for want of {}:",
            missing.join("; and of ")
        );
        run_command(
            cargo(tests)
                .args(["--quiet", "--test", "end_to_end", "--", "--list"])
                .args(skipped),
        )?;
    }
    result?;
    if arguments.older_versions {
        for (clickhouse, kafka) in OLDER_VERSIONS {
            // With no addresses in their environment, the tests start servers of these versions themselves.
            run_command(
                cargo(tests)
                    .args(["--test", "end_to_end", "--"])
                    .args(MAIN_JOB)
                    .env_remove("CLICKHOUSE_URL")
                    .env(CLICKHOUSE_VARIABLE, clickhouse)
                    .env(KAFKA_VARIABLE, kafka),
            )?;
        }
    }
    Ok(())
}
