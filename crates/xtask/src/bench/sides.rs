//! One turn of Weirhouse, of the Kafka engine or of a bulk insert, with its rows checked.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rdkafka::producer::BaseRecord;
use serde_json::Value;
use tempfile::TempDir;
use xtask::clickhouse::Sql;
use xtask::process::{Process, wait_for};

use super::cost::{Cost, HostCost};
use super::servers::Servers;
use super::traffic::{Engine, original_of};
use super::workloads::Workload;

/// The most bytes of JSON in one insert into the oracle.
const ORACLE_INSERT_BYTES: usize = 64 << 20;
/// Each look at the merges costs the server CPU.
const LOOK_AT_MERGES_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Weirhouse,
    Engine(Engine),
    /// One INSERT of the same bytes, with no Kafka.
    Bulk,
}

impl Side {
    pub fn name(self) -> &'static str {
        match self {
            Self::Weirhouse => "Weirhouse",
            Self::Engine(Engine::Tuned) => "tuned engine",
            Self::Engine(Engine::TwoConsumers) => "two consumers",
            Self::Engine(Engine::Common) => "common engine",
            Self::Bulk => "bulk insert",
        }
    }
}

/// A table's rows, and the sum of their hashes.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Digest {
    rows: u64,
    hash: u64,
}

pub struct Bench {
    pub servers: Servers,
    pub messages: usize,
    pub folder: TempDir,
    pub binary: PathBuf,
    /// What the SQL views give, by the rows' name, their share of the messages, and the table.
    expected: BTreeMap<(String, usize, &'static str), Digest>,
    topics: BTreeSet<String>,
    databases: usize,
}

fn digest(workload: &Workload, sql: &Sql, table: &str) -> Result<Digest> {
    let rows = workload.traffic.comparable_rows(table);
    let reply = sql.run(&format!("SELECT count(), sum(cityHash64(*)) FROM {rows}"))?;
    let (rows, hash) = reply.split_once('\t').unwrap_or_default();
    Ok(Digest {
        rows: rows.parse()?,
        hash: hash.parse()?,
    })
}

/// Makes `ENGINE = MergeTree` and the like Replicated, in a database of this name.
fn replicated(statements: &str, database: &str) -> String {
    let path = format!("('/bench/{database}/{{table}}', 'one')");
    statements
        .replace("ENGINE = ", "ENGINE = Replicated")
        .replace("MergeTree", &format!("MergeTree{path}"))
}

/// Waits until the server has had no merge to run at two looks in a row.
fn wait_for_merges(sql: &Sql) -> Result<()> {
    let mut quiet_looks = 0;
    wait_for("the merges to end", || {
        std::thread::sleep(LOOK_AT_MERGES_EVERY);
        if sql.count("system.replication_queue")? == 0 {
            quiet_looks += 1;
        } else {
            quiet_looks = 0;
        }
        Ok(quiet_looks == 2)
    })
}

/// The sum of one number over a host's log lines.
fn sum_in_log(log: &str, key: &str) -> f64 {
    let lines = log.lines().flat_map(serde_json::from_str::<Value>);
    lines.filter_map(|line| line[key].as_f64()).sum()
}

impl Bench {
    pub fn start(binary: PathBuf, messages: usize) -> Result<Self> {
        Ok(Self {
            servers: Servers::start()?,
            messages,
            folder: tempfile::tempdir()?,
            binary,
            expected: BTreeMap::new(),
            topics: BTreeSet::new(),
            databases: 0,
        })
    }

    fn messages_of(&self, workload: &Workload) -> usize {
        self.messages / workload.one_in
    }

    /// The workload's topic, with its messages `times` over.
    pub fn topic(&mut self, workload: &Workload, times: usize) -> Result<String> {
        let codec = if workload.is_production {
            "zstd"
        } else {
            "lz4"
        };
        let topic = format!(
            "{}-{codec}-{}-{}-{times}",
            workload.traffic.name(),
            workload.partitions,
            workload.one_in
        );
        if !self.topics.insert(topic.clone()) {
            return Ok(topic);
        }
        let brokers = &self.servers.brokers;
        brokers.create_topic(&topic, workload.partitions, &[])?;
        let producer = brokers.producer(&[("linger.ms", "200"), ("compression.type", codec)])?;
        let count = self.messages_of(workload);
        let messages = (0..times).flat_map(|_| workload.traffic.messages().take(count));
        for (message, partition) in messages.zip((0..workload.partitions).cycle()) {
            producer.send(
                BaseRecord::to(&topic)
                    .partition(partition)
                    .payload(&message),
            )?;
        }
        producer.flush()?;
        Ok(topic)
    }

    /// A new database with the workload's tables. They merge only in production.
    pub fn database(&mut self, workload: &Workload) -> Result<Sql> {
        self.servers.use_replicated(workload.is_production)?;
        self.databases += 1;
        let name = format!("turn_{}", self.databases);
        let sql = self.servers.clickhouse().sql().create_database(&name)?;
        if workload.is_production {
            sql.script(&replicated(workload.traffic.tables(), &name))?;
            return Ok(sql);
        }
        sql.script(workload.traffic.tables())?;
        for table in workload.tables {
            let original = original_of(table);
            sql.run(&format!("CREATE TABLE IF NOT EXISTS {table} AS {original}"))?;
            sql.run(&format!("SYSTEM STOP MERGES {table}"))?;
        }
        Ok(sql)
    }

    /// What ClickHouse's own SQL views make of the workload's messages, for each of its tables.
    fn expected(&mut self, workload: &Workload) -> Result<Vec<Digest>> {
        let traffic = workload.traffic;
        let key = |table: &&'static str| (traffic.rows_name(), workload.one_in, original_of(table));
        let keys = Vec::from_iter(workload.tables.iter().map(key));
        if !keys.iter().all(|key| self.expected.contains_key(key)) {
            let sql = self.database(workload)?;
            traffic.create_sql_views(&sql, workload.tables)?;
            let mut lines = traffic
                .json_lines()
                .take(self.messages_of(workload))
                .peekable();
            while lines.peek().is_some() {
                let mut insert = format!("INSERT INTO {} FORMAT JSONEachRow", traffic.source());
                while insert.len() < ORACLE_INSERT_BYTES
                    && let Some(line) = lines.next()
                {
                    insert += "\n";
                    insert += &line;
                }
                sql.run(&insert)?;
            }
            for table in workload.tables {
                self.expected
                    .insert(key(table), digest(workload, &sql, table)?);
            }
            sql.run(&format!("DROP DATABASE {} SYNC", sql.database))?;
        }
        Ok(keys.iter().map(|key| self.expected[key]).collect())
    }

    /// Fails unless the tables equal the SQL views `times` over, and drops them.
    pub fn check(&mut self, workload: &Workload, sql: &Sql, times: u64) -> Result<()> {
        for (table, once) in workload.tables.iter().zip(self.expected(workload)?) {
            let wanted = Digest {
                rows: once.rows * times,
                hash: once.hash.wrapping_mul(times),
            };
            let found = digest(workload, sql, table)?;
            ensure!(
                found == wanted,
                "{table} differs from the SQL view: it has {found:?}, and should have {wanted:?}"
            );
        }
        sql.run(&format!("DROP DATABASE {} SYNC", sql.database))?;
        Ok(())
    }

    /// `weirhouse` with this stream. `rest` goes on from the stream's keys.
    pub fn command(&self, topic: &str, sql: &Sql, rest: &str) -> Result<Command> {
        let brokers = &self.servers.brokers;
        let mut config = format!(
            "admin.listen = '127.0.0.1:0'\n[clickhouse]\nurl = '{}'\ndatabase = '{}'\n",
            sql.url, sql.database
        );
        if self.servers.is_replicated() {
            config += &format!(
                "compression = 'lz4'\n[kafka]\nbrokers = '{}'\n\
                 properties = {{ 'security.protocol' = 'SSL', 'ssl.ca.location' = {:?} }}\n",
                self.servers.tls_address,
                self.servers.certificate()
            );
        } else {
            config += &format!("[kafka]\nbrokers = '{}'\n", brokers.address);
        }
        config += &format!(
            "[[stream]]\nname = 'bench'\ntopics = '{topic}'\ngroup = '{}'\n{rest}",
            sql.database
        );
        let path = self.folder.path().join("weirhouse.toml");
        std::fs::write(&path, config)?;
        Ok(xtask::clicks::host(
            &self.binary,
            &path,
            brokers,
            topic,
            sql,
        ))
    }

    pub fn config(&self, workload: &Workload) -> String {
        workload
            .traffic
            .stream_config(&self.servers, workload.tables)
    }

    /// A host's first start compiles its plugins, which no later one does.
    pub fn compile_plugins(&mut self, workload: &Workload) -> Result<()> {
        let topic = self.topic(workload, 1)?;
        let sql = self.database(workload)?;
        let mut command = self.command(&topic, &sql, &self.config(workload))?;
        let checked = command.arg("check").output()?;
        ensure!(checked.status.success(), "`check` failed: {checked:?}");
        sql.run(&format!("DROP DATABASE {} SYNC", sql.database))?;
        Ok(())
    }

    /// Starts a host that ends when it has caught up.
    pub fn start_host(&self, topic: &str, sql: &Sql, config: &str) -> Result<Process> {
        let mut command = self.command(topic, sql, config)?;
        command.args(["run", "--until-caught-up", "--log-format", "json"]);
        let log = self.folder.path().join(format!("{}.log", sql.database));
        Process::spawn(&mut command, &log)
    }

    /// Runs a host until it has caught up. The cost has nothing of the server's.
    pub fn drain(&self, topic: &str, sql: &Sql, config: &str) -> Result<Cost> {
        let began = Instant::now();
        let mut host = self.start_host(topic, sql, config)?;
        let usage = host.measure(|_| {})?;
        let wall_seconds = began.elapsed().as_secs_f64();
        let log = host.log();
        Ok(Cost {
            wall_seconds,
            host: Some(HostCost {
                cpu: usage.cpu_seconds,
                decode_cpu: sum_in_log(&log, "decode_seconds"),
                plugin_cpu: sum_in_log(&log, "plugin_seconds"),
                encode_cpu: sum_in_log(&log, "encode_seconds"),
                peak_mib: usage.peak_mib,
            }),
            ..Cost::default()
        })
    }

    fn run_engine(
        &self,
        workload: &Workload,
        engine: Engine,
        topic: &str,
        sql: &Sql,
    ) -> Result<()> {
        let queue = workload.traffic.queue(&self.servers, engine);
        let mut address = &self.servers.brokers.address;
        if workload.is_production {
            address = &self.servers.tls_address;
        }
        let mut consumers = "kafka_flush_interval_ms = 4000";
        if engine == Engine::TwoConsumers {
            // A shorter interval, so that its wall time is not spent waiting for the last block.
            consumers = "kafka_flush_interval_ms = 1000, kafka_num_consumers = 2, kafka_thread_per_consumer = 1";
        }
        let created = sql.run(&format!(
            "CREATE TABLE queue ({}) ENGINE = Kafka SETTINGS kafka_broker_list = '{address}', kafka_topic_list = '{topic}', \
             kafka_group_name = '{}', {}, kafka_max_block_size = {}, {consumers}",
            queue.columns, sql.database, queue.format, queue.block_messages
        ));
        // This build of the server answers with an error, though the table exists and consumes.
        if let Err(error) = created
            && !error.to_string().contains("Shutdown was called")
        {
            return Err(error);
        }
        sql.run(&queue.view)?;
        // Kafka is asked, so that the waiting costs the server nothing.
        wait_for("the Kafka engine", || {
            let brokers = &self.servers.brokers;
            let committed = brokers.committed(&sql.database, topic, workload.partitions)?;
            let consumed: i64 = committed.iter().map(|(offset, _)| *offset.max(&0)).sum();
            Ok(consumed as usize >= self.messages_of(workload))
        })
    }

    fn bulk_insert(&self, workload: &Workload) -> String {
        let mut insert = format!(
            "INSERT INTO {} SETTINGS date_time_input_format = 'basic' FORMAT JSONEachRow",
            workload.traffic.source()
        );
        for line in workload
            .traffic
            .json_lines()
            .take(self.messages_of(workload))
        {
            insert += "\n";
            insert += &line;
        }
        insert
    }

    /// Has one side load the workload's messages, `times` over, into new tables.
    pub fn turn(&mut self, workload: &Workload, side: Side, times: usize) -> Result<Cost> {
        let topic = self.topic(workload, times)?;
        let sql = self.database(workload)?;
        if side != Side::Weirhouse {
            workload.traffic.create_sql_views(&sql, workload.tables)?;
        }
        let mut insert = String::new();
        if side == Side::Bulk {
            insert = self.bulk_insert(workload);
        }

        let server = &self.servers.clickhouse().process;
        let server_cpu_before = server.cpu()?;
        let began = Instant::now();
        let mut cost = Cost::default();
        match side {
            Side::Weirhouse => cost = self.drain(&topic, &sql, &self.config(workload))?,
            Side::Engine(engine) => self.run_engine(workload, engine, &topic, &sql)?,
            Side::Bulk => drop(sql.run(&insert)?),
        }
        cost.wall_seconds = began.elapsed().as_secs_f64();
        if workload.is_production {
            wait_for_merges(&sql)?;
        }
        cost.server_cpu = server.cpu()? - server_cpu_before;
        cost.parts = sql.count("system.parts WHERE active AND database = currentDatabase()")?;

        self.check(workload, &sql, times as u64)?;
        let events = self.messages_of(workload) * times * workload.traffic.events_in_message();
        Ok(cost.for_a_million(events))
    }
}
