//! Loads a topic with ClickHouse's Kafka engine.

use anyhow::Result;
use xtask::clickhouse::Sql;
use xtask::wait::wait_for;

use super::servers::Servers;
use super::traffic::Engine;
use super::workloads::Workload;

/// Starts the engine on `topic`. Its consumer group is named after the database.
pub(super) fn start(
    servers: &Servers,
    workload: &Workload,
    engine: Engine,
    topic: &str,
    sql: &Sql,
) -> Result<()> {
    let table = workload.traffic.engine_table(servers, engine);
    let broker = if workload.is_production {
        servers.tls_address()
    } else {
        &servers.brokers().address
    };
    let create_table = format!(
        "CREATE TABLE queue ({columns}) ENGINE = Kafka SETTINGS kafka_broker_list = '{broker}', \
         kafka_topic_list = '{topic}', kafka_group_name = '{group}', {format_settings}, \
         kafka_max_block_size = {block_messages}, {consumer_settings}",
        columns = table.columns,
        group = sql.database,
        format_settings = table.format_settings,
        block_messages = table.block_messages,
        consumer_settings = consumer_settings(engine),
    );

    if let Err(error) = sql.run(&create_table)
        && !is_false_alarm(&error)
    {
        return Err(error);
    }
    sql.run(&table.create_view)?;
    Ok(())
}

/// Waits until the engine has committed this many messages. It asks Kafka, so that the waiting
/// costs the server nothing.
pub(super) fn wait_until_consumed(
    servers: &Servers,
    workload: &Workload,
    topic: &str,
    sql: &Sql,
    message_count: usize,
) -> Result<()> {
    let brokers = servers.brokers();
    wait_for("the Kafka engine", || {
        let committed = brokers.committed(&sql.database, topic, workload.partitions)?;
        let consumed: i64 = committed.into_iter().map(|(offset, _)| offset.max(0)).sum();
        Ok(consumed as usize >= message_count)
    })
}

fn consumer_settings(engine: Engine) -> &'static str {
    match engine {
        Engine::Tuned | Engine::Common => "kafka_flush_interval_ms = 4000",
        // A shorter interval, so that its wall time is not spent waiting for the last block.
        Engine::TwoConsumers => {
            "kafka_flush_interval_ms = 1000, kafka_num_consumers = 2, kafka_thread_per_consumer = 1"
        }
    }
}

/// The wheel's build of the server answers `CREATE TABLE` with this error, though the table exists
/// and consumes. Only the server's text tells it from a real one.
fn is_false_alarm(error: &anyhow::Error) -> bool {
    error.to_string().contains("Shutdown was called")
}
