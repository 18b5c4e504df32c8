//! How well the host's work spreads over its threads.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use xtask::paths;
use xtask::process::ThreadTime;

use crate::bench::rig::Rig;
use crate::bench::workloads::COPY;

const HOT_TOPIC: &str = "hot";
const HOT_ROWS: usize = 100_000;
/// How long the plugin spins for each row: long enough that the host's start counts for little.
const SPINS_PER_ROW: usize = 200_000;

/// The percent of the host's CPU, in the copy workload, that its busiest serial thread takes.
/// That thread caps a stream's rate, whatever the number of cores.
pub(super) fn busiest_serial_thread_percent(rig: &mut Rig) -> Result<f64> {
    let topic = rig.topic(&COPY, 1)?;
    let sql = rig.new_database(&COPY)?;

    // A thread's time can be read only while it lives, so the last reading of each is kept.
    let mut threads = BTreeMap::new();
    let mut host = rig.start_host(&topic, &sql, &rig.stream_config(&COPY))?;
    let usage = host.measure(|host| {
        for thread in host.thread_times() {
            threads.insert(thread.id, thread);
        }
    })?;
    rig.check_and_drop(&COPY, &sql, 1)?;

    let busiest_seconds = threads
        .values()
        .filter(|thread| is_serial(thread))
        .map(|thread| thread.cpu_seconds)
        .reduce(f64::max)
        .context("the host had no threads")?;
    Ok(100.0 * busiest_seconds / usage.cpu_seconds)
}

/// Workers grow in number with the cores, and librdkafka's threads with the brokers.
fn is_serial(thread: &ThreadTime) -> bool {
    thread.name != "worker" && !thread.name.starts_with("rdk:")
}

/// How many times faster two workers are than one, on one partition with a plugin that spins.
pub(super) fn speedup_of_two_workers(rig: &mut Rig) -> Result<f64> {
    let is_new = rig.create_topic_once(HOT_TOPIC, 1)?;
    if is_new {
        let messages =
            (0..HOT_ROWS).map(|id| format!(r#"{{"id":{id},"act":"spin","n":{SPINS_PER_ROW}}}"#));
        rig.servers().brokers().produce(HOT_TOPIC, 1, messages)?;
    }

    let with_one = seconds_to_drain_hot_topic(rig, 1)?;
    let with_two = seconds_to_drain_hot_topic(rig, 2)?;
    Ok(with_one / with_two)
}

fn seconds_to_drain_hot_topic(rig: &mut Rig, workers: usize) -> Result<f64> {
    let sql = rig.new_database(&COPY)?;
    sql.run(
        "CREATE TABLE hot (id UInt64, pad String, said String) ENGINE = MergeTree ORDER BY tuple() \
         SETTINGS non_replicated_deduplication_window = 10000",
    )?;

    let plugin = paths::plugin("hostile");
    let config = format!(
        "columns = 'id UInt64, pad String, act String, n UInt64'\n\
         view = [{{ name = 'hot', plugin = {plugin:?} }}]\n\
         [host]\n\
         workers = {workers}"
    );
    let cost = rig.drain(HOT_TOPIC, &sql, &config)?;

    let rows = sql.count("hot")?;
    ensure!(
        rows == HOT_ROWS,
        "hot has {rows} rows, and should have {HOT_ROWS}"
    );
    Ok(cost.wall_seconds)
}
