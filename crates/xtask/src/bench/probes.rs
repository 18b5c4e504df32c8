//! The figures that have no baseline but Weirhouse itself.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rdkafka::producer::BaseRecord;
use xtask::clicks::clicks;
use xtask::process::{Process, run, wait_for};
use xtask::tools;

use super::sides::Bench;
use super::workloads::{COPY, VIEWS};

const WINDOW: &str =
    "ENGINE = MergeTree ORDER BY tuple() SETTINGS non_replicated_deduplication_window = 10000";

/// CPU seconds for a row of `visits` outside the sandbox.
fn native_visits(folder: &Path) -> Result<f64> {
    const PAYLOADS: usize = 4096;
    const ROUNDS: usize = 1000;
    let target = tools::target().join("native");
    let mut build =
        tools::cargo("build --quiet --locked --release --package visits --example native");
    run(build
        .current_dir(tools::root().join("plugins"))
        .env("CARGO_TARGET_DIR", &target))?;
    let file = folder.join("payloads.txt");
    let payloads = clicks(1).take(PAYLOADS).map(|click| click.payload + "\n");
    std::fs::write(&file, String::from_iter(payloads))?;
    let mut command = Command::new(target.join("release/examples/native"));
    command.arg(file).arg(ROUNDS.to_string());
    let usage = Process::spawn(&mut command, &folder.join("native.log"))?.measure(|_| {})?;
    Ok(usage.cpu_seconds / (PAYLOADS * ROUNDS) as f64)
}

impl Bench {
    /// The CPU of `visits` in the sandbox, the crossing and the host's checks included, against its CPU outside.
    /// Each runs alone, since the servers beside a running host slow all code by as much as a half.
    pub fn sandbox_against_native(&mut self) -> Result<f64> {
        let file = self.folder.path().join("clicks.jsonl");
        let lines = clicks(1).take(200_000).map(|click| click.json() + "\n");
        std::fs::write(&file, String::from_iter(lines))?;
        // With no plugin, `try` times the decoder alone.
        let in_sandbox = self.try_cpu("visits", &file)? - self.try_cpu("events", &file)?;
        Ok(in_sandbox / native_visits(self.folder.path())?)
    }

    /// CPU seconds for a row, by the count of `weirhouse try`.
    fn try_cpu(&self, view: &str, file: &Path) -> Result<f64> {
        let sql = self.servers.clickhouse().sql();
        let mut command = self.command("none", &sql, &self.config(&VIEWS))?;
        let output = command.args(["try", "--view", view]).arg(file).output()?;
        let said = String::from_utf8(output.stderr)?;
        let rate = said
            .trim_end()
            .strip_suffix(" rows per second")
            .and_then(|rest| rest.rsplit(' ').next())
            .with_context(|| format!("`try` failed: {said}"))?;
        Ok(1.0 / rate.parse::<f64>()?)
    }

    /// The percent of the host's CPU in copy that its busiest thread takes, besides the workers and librdkafka's.
    /// That thread caps a stream, whatever the number of cores.
    pub fn busiest_serial_thread(&mut self) -> Result<f64> {
        let topic = self.topic(&COPY, 1)?;
        let sql = self.database(&COPY)?;
        let mut threads = BTreeMap::new();
        let mut host = self.start_host(&topic, &sql, &self.config(&COPY))?;
        let usage = host.measure(|host| {
            threads.extend(
                host.thread_times()
                    .into_iter()
                    .map(|thread| (thread.id, thread)),
            );
        })?;
        self.check(&COPY, &sql, 1)?;
        threads.retain(|_, thread| thread.name != "worker" && !thread.name.starts_with("rdk:"));
        let busiest = threads
            .values()
            .map(|thread| thread.cpu_seconds)
            .reduce(f64::max);
        Ok(100.0 * busiest.context("the host had no threads")? / usage.cpu_seconds)
    }

    /// How many times faster two workers are than one, on one partition with a plugin that spins.
    /// It spins for long enough that the host's start counts for little.
    pub fn two_workers(&mut self) -> Result<f64> {
        const ROWS: usize = 100_000;
        if self.servers.brokers.create_topic("hot", 1, &[]).is_ok() {
            self.servers.brokers.produce(
                "hot",
                1,
                (0..ROWS).map(|id| format!(r#"{{"id":{id},"act":"spin","n":200000}}"#)),
            )?;
        }
        let plugin = tools::root().join("target/plugins/hostile.wasm");
        let mut wall = |workers: usize| {
            let sql = self.database(&COPY)?;
            sql.run(&format!(
                "CREATE TABLE hot (id UInt64, pad String, said String) {WINDOW}"
            ))?;
            let view = format!(
                "view = [{{ name = 'hot', plugin = {plugin:?} }}]\n[host]\nworkers = {workers}"
            );
            let cost = self.drain(
                "hot",
                &sql,
                &format!("columns = 'id UInt64, pad String, act String, n UInt64'\n{view}"),
            )?;
            ensure!(sql.count("hot")? == ROWS, "rows are missing");
            Ok(cost.wall_seconds)
        };
        Ok(wall(1)? / wall(2)?)
    }

    /// The wall time in which `visits` reads the whole topic, while the other views read its second half.
    pub fn catch_up(&mut self) -> Result<f64> {
        let (topic, sql) = (self.topic(&VIEWS, 1)?, self.database(&VIEWS)?);
        let half = (self.messages / 2 / VIEWS.partitions as usize) as i64;
        self.servers.brokers.commit(
            &sql.database,
            &topic,
            &vec![(half, String::new()); VIEWS.partitions as usize],
        )?;
        let wall = self
            .drain(
                &topic,
                &sql,
                &self
                    .config(&VIEWS)
                    .replace("name = 'visits'", "name = 'visits'\nstart = 'earliest'"),
            )?
            .wall_seconds;
        self.check(
            &super::workloads::Workload {
                tables: &["visits"],
                ..VIEWS
            },
            &sql,
            1,
        )
        .map(|()| wall)
    }

    /// The milliseconds within which 99% of a trickle's rows can be read, and then the idle host's percent of a core.
    pub fn trickle_and_idle(&mut self) -> Result<(f64, f64)> {
        const ROWS: usize = 500;
        let sql = self.database(&COPY)?;
        let topic = &sql.database;
        self.servers.brokers.create_topic(topic, 12, &[])?;
        sql.run(&format!("CREATE TABLE trickle (n UInt64) {WINDOW}"))?;
        let mut command = self.command(
            topic,
            &sql,
            "flush = '100ms'\nview = [{ name = 'trickle' }]",
        )?;
        let host = Process::spawn(command.arg("run"), &self.folder.path().join("trickle.log"))?;
        self.servers
            .brokers
            .produce(topic, 12, vec![format!("{{\"n\":{ROWS}}}"); 12])?;
        wait_for("the host to start", || Ok(sql.count("trickle")? == 12))?;
        let (producer, mut seen) = (
            self.servers.brokers.producer(&[("linger.ms", "0")])?,
            vec![None; ROWS],
        );
        let sent = std::thread::scope(|scope| {
            let sent = scope.spawn(|| {
                let each = (0..ROWS).map(|n| {
                    std::thread::sleep(Duration::from_millis(20));
                    producer
                        .send(
                            BaseRecord::to(topic)
                                .partition(n as i32 % 12)
                                .payload(format!("{{\"n\":{n}}}").as_bytes()),
                        )
                        .map(|()| Instant::now())
                });
                each.collect::<Result<Vec<_>>>()
            });
            let began = Instant::now();
            while let Some(first) = seen.iter().position(Option::is_none) {
                ensure!(
                    began.elapsed() < Duration::from_secs(120),
                    "the trickle's rows do not arrive"
                );
                for n in sql
                    .run(&format!(
                        "SELECT n FROM trickle WHERE n >= {first} AND n < {ROWS}"
                    ))?
                    .lines()
                {
                    seen[n.parse::<usize>()?].get_or_insert_with(Instant::now);
                }
                std::thread::sleep(Duration::from_millis(10));
            }
            sent.join().ok().context("the producer panicked")?
        })?;
        let mut delays: Vec<Duration> = seen
            .into_iter()
            .flatten()
            .zip(sent)
            .map(|(seen, sent)| seen - sent)
            .collect();
        delays.sort();
        let before = host.cpu()?;
        std::thread::sleep(Duration::from_secs(20));
        Ok((
            delays[ROWS * 99 / 100].as_secs_f64() * 1e3,
            (host.cpu()? - before) / 20.0 * 100.0,
        ))
    }
}
