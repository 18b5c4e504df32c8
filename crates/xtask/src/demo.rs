//! `cargo xtask demo`: runs `examples/clicks` from an empty machine to rows in its tables.

use std::path::Path;

use anyhow::{Result, ensure};
use xtask::artifacts::{Profile, build_host, build_plugins};
use xtask::clickhouse::Sql;
use xtask::clicks::{self, clicks};
use xtask::kafka::{AnyKafka, Brokers};
use xtask::paths;
use xtask::process::Process;
use xtask::wait::wait_for;

use crate::services::AnyClickHouse;

const STEP_COUNT: usize = 6;

const TOPIC: &str = "clicks";
const PARTITIONS: i32 = 12;
const SEED: u64 = 1;
/// Few enough for the built-in broker to keep.
const CLICKS: usize = 40_000;
/// The clicks come in waves of this many, so that the table is seen to grow.
const WAVE: usize = CLICKS / 4;
/// Its `user_id` does not fit a `UInt64`, so it becomes a dead letter.
const BAD_MESSAGE: &str = r#"{"user_id": -1, "event_type": "click"}"#;

/// Each table, with the query that shows its first rows.
const SAMPLES: [(&str, &str); 3] = [
    (
        "events",
        "SELECT event_id, timestamp, user_id, event_type, left(payload, 40) AS payload \
         FROM events ORDER BY timestamp",
    ),
    ("visits", "SELECT * FROM visits ORDER BY timestamp"),
    (
        "revenue",
        "SELECT * FROM revenue FINAL ORDER BY minute, cents DESC",
    ),
];

pub(crate) fn run() -> Result<()> {
    announce(
        1,
        "Building the host. The first time takes about ten minutes.",
    );
    let binary = build_host(Profile::Debug)?;

    announce(2, "Building the plugins.");
    build_plugins()?;

    announce(3, "Starting Kafka. The first time downloads it.");
    let kafka = AnyKafka::start()?;
    let brokers = kafka.brokers();

    announce(4, "Starting ClickHouse. The first time downloads it.");
    let clickhouse = AnyClickHouse::start()?;
    let sql = clickhouse.sql().create_database("weirhouse_demo")?;
    sql.script(clicks::TABLES)?;

    let load =
        format!("Running examples/clicks/weirhouse.toml on {CLICKS} clicks and one bad message.");
    announce(5, &load);
    load_clicks(&binary, &brokers, &sql)?;

    announce(6, "Reading the tables.");
    show_tables(&sql)?;

    if brokers.built_in {
        println!("\nThis ran on librdkafka's built-in broker, not on Apache Kafka.");
    }
    Ok(())
}

fn announce(step: usize, text: &str) {
    println!("[{step}/{STEP_COUNT}] {text}");
}

/// Starts a host, feeds it until every click is in `events`, and stops it.
fn load_clicks(binary: &Path, brokers: &Brokers, sql: &Sql) -> Result<()> {
    let partitions = brokers.create_topic(TOPIC, PARTITIONS, &[])?;

    let log_folder = tempfile::tempdir()?;
    let config = paths::root().join("examples/clicks/weirhouse.toml");
    let mut command = clicks::host(binary, &config, brokers, TOPIC, sql);
    command.arg("run");
    let mut host = Process::spawn(&mut command, &log_folder.path().join("host.log"))?;

    brokers.produce(TOPIC, 1, [BAD_MESSAGE])?;
    let mut messages = clicks(SEED).map(|click| click.json());
    let mut produced = 0;
    while produced < CLICKS {
        brokers.produce(TOPIC, partitions, messages.by_ref().take(WAVE))?;
        produced += WAVE;

        wait_for("the rows", || {
            host.ensure_running()?;
            Ok(sql.count("events")? >= produced)
        })?;
        println!("  {produced} produced, {} in events", sql.count("events")?);
    }

    let status = host.terminate()?;
    ensure!(status.success(), "the host failed:\n{}", host.log());
    Ok(())
}

fn show_tables(sql: &Sql) -> Result<()> {
    for (table, query) in SAMPLES {
        let row_count = sql.count(table)?;
        let first_rows = sql.run(&format!("{query} LIMIT 5 FORMAT PrettyCompactNoEscapes"))?;
        println!("\n{table}, {row_count} rows:\n{first_rows}");
    }

    let dead_letters = sql.run(
        "SELECT stage, topic, partition, offset, reason, value \
         FROM weirhouse_dead_letters FORMAT Vertical",
    )?;
    println!("\nweirhouse_dead_letters:\n{dead_letters}");
    Ok(())
}
