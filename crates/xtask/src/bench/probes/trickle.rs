//! A host with little to do: how soon single messages become rows, and what it costs when idle.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use rdkafka::producer::BaseRecord;
use xtask::clickhouse::Sql;
use xtask::kafka::{Brokers, Producer};
use xtask::process::Process;
use xtask::wait::wait_for;

use crate::bench::rig::Rig;
use crate::bench::workloads::COPY;

const PARTITIONS: usize = 12;
/// The trickle's messages are numbered from 0 up to this.
const ROWS: usize = 500;
const SEND_INTERVAL: Duration = Duration::from_millis(20);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
const ARRIVAL_TIMEOUT: Duration = Duration::from_secs(120);
const IDLE_PERIOD: Duration = Duration::from_secs(20);

pub(super) struct TrickleFigures {
    /// The time within which 99% of the rows can be read, from when each was sent.
    pub delay_milliseconds: f64,
    /// The percent of one core that the host takes afterwards, with no traffic.
    pub idle_percent: f64,
}

pub(super) fn measure(rig: &mut Rig) -> Result<TrickleFigures> {
    let sql = rig.new_database(&COPY)?;
    let topic = &sql.database;
    let brokers = rig.servers().brokers();
    brokers.create_topic(topic, PARTITIONS as i32, &[])?;
    sql.run(
        "CREATE TABLE trickle (n UInt64) ENGINE = MergeTree ORDER BY tuple() \
         SETTINGS non_replicated_deduplication_window = 10000",
    )?;

    let stream_config = "flush = '100ms'\nview = [{ name = 'trickle' }]";
    let mut command = rig.host_command(topic, &sql, stream_config)?;
    let host = Process::spawn(command.arg("run"), &rig.folder().join("trickle.log"))?;
    warm_up(brokers, topic, &sql)?;

    let producer = brokers.producer(&[("linger.ms", "0")])?;
    let mut delays = measure_delays(&producer, topic, &sql)?;
    delays.sort();
    let percentile_99 = delays[ROWS * 99 / 100];

    Ok(TrickleFigures {
        delay_milliseconds: percentile_99.as_secs_f64() * 1e3,
        idle_percent: measure_idle_percent(&host)?,
    })
}

fn message(number: usize) -> String {
    format!(r#"{{"n":{number}}}"#)
}

/// Waits until the host reads every partition. These messages have a number beyond the trickle's.
fn warm_up(brokers: &Brokers, topic: &str, sql: &Sql) -> Result<()> {
    let messages = vec![message(ROWS); PARTITIONS];
    brokers.produce(topic, PARTITIONS as i32, messages)?;
    wait_for("the host to start", || {
        Ok(sql.count("trickle")? == PARTITIONS)
    })
}

/// For each message, the time from its sending until its row is first seen.
fn measure_delays(producer: &Producer, topic: &str, sql: &Sql) -> Result<Vec<Duration>> {
    thread::scope(|scope| {
        let sender = scope.spawn(|| send_slowly(producer, topic));
        let seen_times = watch_rows(sql)?;
        let Ok(sent_times) = sender.join() else {
            bail!("the producer panicked");
        };

        let times = seen_times.into_iter().zip(sent_times?);
        Ok(times.map(|(seen, sent)| seen - sent).collect())
    })
}

/// Returns when each message was sent.
fn send_slowly(producer: &Producer, topic: &str) -> Result<Vec<Instant>> {
    let mut sent_times = Vec::new();
    for number in 0..ROWS {
        thread::sleep(SEND_INTERVAL);
        let value = message(number);
        let record = BaseRecord::to(topic)
            .partition((number % PARTITIONS) as i32)
            .payload(value.as_bytes());
        producer.send(record)?;
        sent_times.push(Instant::now());
    }
    Ok(sent_times)
}

/// Polls the table until it has every row, and returns when each was first seen.
fn watch_rows(sql: &Sql) -> Result<Vec<Instant>> {
    let began = Instant::now();
    let mut seen_times = vec![None; ROWS];
    while let Some(first_unseen) = seen_times.iter().position(Option::is_none) {
        ensure!(
            began.elapsed() < ARRIVAL_TIMEOUT,
            "the trickle's rows do not arrive"
        );

        let query = format!("SELECT n FROM trickle WHERE n >= {first_unseen} AND n < {ROWS}");
        for line in sql.run(&query)?.lines() {
            let number: usize = line.parse()?;
            seen_times[number].get_or_insert_with(Instant::now);
        }
        thread::sleep(POLL_INTERVAL);
    }
    Ok(seen_times.into_iter().flatten().collect())
}

fn measure_idle_percent(host: &Process) -> Result<f64> {
    let cpu_before = host.cpu_seconds()?;
    thread::sleep(IDLE_PERIOD);
    let cpu_used = host.cpu_seconds()? - cpu_before;
    Ok(cpu_used / IDLE_PERIOD.as_secs_f64() * 100.0)
}
