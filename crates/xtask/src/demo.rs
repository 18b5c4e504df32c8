//! `cargo xtask demo`.

use anyhow::{Result, ensure};
use xtask::clicks::{self, clicks};
use xtask::kafka::AnyKafka;
use xtask::process::{Process, wait_for};
use xtask::tools;

/// Few enough for the built-in broker to keep.
const CLICKS: usize = 40_000;

pub fn run() -> Result<()> {
    println!("Building the host and the plugins. The first time takes about ten minutes.");
    let (binary, _) = (tools::build_host(false)?, tools::build_plugins()?);
    println!("Starting Kafka and ClickHouse.");
    let (kafka, (_server, server)) = (AnyKafka::start(false)?, crate::clickhouse()?);
    let (brokers, sql, folder) = (
        kafka.brokers(),
        server.create_database("weirhouse_demo")?,
        tempfile::tempdir()?,
    );
    let partitions = brokers.create_topic("clicks", 12, &[])?;
    sql.script(clicks::TABLES)?;

    println!("Running examples/clicks/weirhouse.toml on {CLICKS} clicks and one bad message.");
    let config = tools::root().join("examples/clicks/weirhouse.toml");
    let mut host = Process::spawn(
        clicks::host(&binary, &config, &brokers, "clicks", &sql).arg("run"),
        &folder.path().join("host.log"),
    )?;
    brokers.produce("clicks", 1, [r#"{"user_id": -1, "event_type": "click"}"#])?;
    let mut traffic = clicks(1).map(|click| click.json());
    for sent in (CLICKS / 4..=CLICKS).step_by(CLICKS / 4) {
        brokers.produce("clicks", partitions, traffic.by_ref().take(CLICKS / 4))?;
        wait_for("the rows", || {
            host.ensure_running()
                .and_then(|()| Ok(sql.count("events")? >= sent))
        })?;
        println!("  {sent} produced, {} in events", sql.count("events")?);
    }
    ensure!(
        host.terminate()?.success(),
        "the host failed:\n{}",
        host.log()
    );

    for (table, query) in [
        (
            "events",
            "SELECT event_id, timestamp, user_id, event_type, left(payload, 40) AS payload FROM events ORDER BY timestamp",
        ),
        ("visits", "SELECT * FROM visits ORDER BY timestamp"),
        (
            "revenue",
            "SELECT * FROM revenue FINAL ORDER BY minute, cents DESC",
        ),
    ] {
        println!(
            "\n{table}, {} rows:\n{}",
            sql.count(table)?,
            sql.run(&format!("{query} LIMIT 5 FORMAT PrettyCompactNoEscapes"))?
        );
    }
    println!(
        "\nweirhouse_dead_letters:\n{}",
        sql.run("SELECT stage, topic, partition, offset, reason, value FROM weirhouse_dead_letters FORMAT Vertical")?
    );
    if brokers.built_in {
        println!("\nThis ran on librdkafka's built-in broker, not on Apache Kafka.");
    }
    Ok(())
}
