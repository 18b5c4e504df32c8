//! One turn of Weirhouse, of the Kafka engine or of a bulk insert, with its rows checked.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use anyhow::Result;
use rdkafka::producer::BaseRecord;
use serde_json::{Value, json};
use xtask::clickhouse::{ClickHouse, Sql};
use xtask::clicks::{self, Oracle};
use xtask::http::{Server, response};
use xtask::kafka::{Brokers, Kafka};
use xtask::process::{Process, wait_for};
use xtask::tools;

use super::distance::FarRoute;
use super::workloads::{AVRO, COLUMNS, PROTO, Shape, Workload, kind};

const ENGINE: &str = include_str!("../../engine.sql");

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Weirhouse,
    /// The fastest set-up known.
    Engine,
    TwoConsumers,
    /// JSONEachRow, with the default settings.
    CommonEngine,
    /// One INSERT of the same bytes, with no Kafka.
    Bulk,
}

/// Figures by name. CPU is in seconds for a million messages.
pub type Cost = BTreeMap<String, f64>;

pub struct Bench {
    pub server: ClickHouse,
    pub brokers: Brokers,
    pub messages: usize,
    pub folder: tempfile::TempDir,
    pub far_route: FarRoute,
    _kafka: Kafka,
    registry: Server,
    pub binary: PathBuf,
    /// By their names, as the topics are.
    oracles: BTreeMap<String, Oracle>,
    topics: Vec<String>,
    turns: usize,
}

impl Bench {
    pub fn start(binary: PathBuf, messages: usize) -> Result<Self> {
        let (kafka, far_route) = FarRoute::start_kafka()?;
        let server = ClickHouse::start()?;
        let folder = tempfile::tempdir()?;
        std::fs::write(server.schemas().join("click.proto"), PROTO)?;
        server.sql().run("SYSTEM STOP MERGES")?;
        let registry = Server::start(|_| response(200, &json!({ "schema": AVRO }).to_string()))?;
        let (oracles, topics, turns) = Default::default();
        Ok(Self {
            server,
            brokers: kafka.brokers(),
            messages,
            folder,
            far_route,
            _kafka: kafka,
            registry,
            binary,
            oracles,
            topics,
            turns,
        })
    }

    /// The workload's topic, with its messages `times` over.
    pub fn topic(&mut self, workload: &Workload, times: usize) -> Result<String> {
        let Workload {
            shape,
            partitions,
            one_in,
            ..
        } = *workload;
        let topic = format!("{shape:?}-{partitions}-{one_in}-{times}");
        if !self.topics.contains(&topic) {
            self.brokers.create_topic(&topic, partitions, &[])?;
            let (producer, mut rng) = (
                self.brokers.producer(&[("linger.ms", "200")])?,
                fastrand::Rng::with_seed(1),
            );
            let clicks = (0..times).flat_map(|_| shape.clicks().take(self.messages / one_in));
            for (click, partition) in clicks.zip((0..partitions).cycle()) {
                producer.send(
                    BaseRecord::to(&topic)
                        .partition(partition)
                        .payload(&shape.encode(&click, &mut rng)),
                )?;
            }
            producer.flush()?;
            self.topics.push(topic.clone());
        }
        Ok(topic)
    }

    /// A new database with the workload's tables, which merge nothing.
    pub fn database(&mut self, workload: &Workload) -> Result<Sql> {
        self.turns += 1;
        let sql = self
            .server
            .sql()
            .create_database(&format!("turn_{}", self.turns))?;
        sql.script(clicks::TABLES)?;
        for table in workload.tables {
            sql.script(&format!(
                "CREATE TABLE IF NOT EXISTS {table} AS {};\nSYSTEM STOP MERGES {table}",
                kind(table)
            ))?;
        }
        Ok(sql)
    }

    /// Fails unless the tables equal the SQL views `times` over, and drops them.
    pub fn check(&mut self, workload: &Workload, sql: &Sql, times: u64) -> Result<()> {
        let name = format!(
            "oracle_{}_{}",
            workload.one_in,
            workload.shape == Shape::Shuffled
        );
        if !self.oracles.contains_key(&name) {
            let messages = workload
                .shape
                .clicks()
                .take(self.messages / workload.one_in)
                .map(|click| click.json());
            self.oracles
                .insert(name.clone(), Oracle::new(sql, &name, messages)?);
            sql.script(
                &["events", "visits", "revenue"]
                    .map(|table| format!("SYSTEM STOP MERGES {name}.{table};\n"))
                    .concat(),
            )?;
        }
        workload
            .tables
            .iter()
            .try_for_each(|table| self.oracles[&name].check(sql, table, kind(table), times))?;
        sql.run(&format!("DROP DATABASE {} SYNC", sql.database))
            .map(drop)
    }

    /// `weirhouse` with this stream. `rest` goes on from the stream's keys.
    pub fn command(&self, topic: &str, sql: &Sql, rest: &str) -> Result<Command> {
        let (path, group) = (self.folder.path().join("weirhouse.toml"), &sql.database);
        let servers = format!(
            "kafka.brokers = {:?}\nclickhouse = {{ url = {:?}, database = {group:?} }}",
            self.brokers.address, sql.url
        );
        let stream = format!("[[stream]]\nname = 'bench'\ntopics = '{topic}'\ngroup = '{group}'");
        std::fs::write(
            &path,
            format!("{servers}\nadmin.listen = '127.0.0.1:0'\n{stream}\n{rest}"),
        )?;
        Ok(clicks::host(&self.binary, &path, &self.brokers, topic, sql))
    }

    pub fn config(&self, Workload { shape, tables, .. }: &Workload) -> String {
        let names = COLUMNS
            .split(", ")
            .filter_map(|column| column.split(' ').next());
        let format = match shape {
            Shape::Avro => format!("format = 'avro'\nregistry = '{}'", self.registry.url()),
            Shape::Protobuf => format!(
                "format = 'protobuf'\nschema = {:?}",
                self.server.schemas().join("click.proto")
            ),
            Shape::Nested => names
                .map(|name| format!("column.{name}.path = 'event.{name}'\n"))
                .collect(),
            _ => String::new(),
        };
        let views = tables.iter().map(|table| {
            let plugin = tools::root().join(format!("target/plugins/{}.wasm", kind(table)));
            format!(
                "[[stream.view]]\nname = '{table}'\n{}\n",
                if kind(table) == "events" {
                    String::new()
                } else {
                    format!("plugin = {plugin:?}")
                }
            )
        });
        format!(
            "columns = '{}'\n{format}\n{}",
            shape.columns(),
            views.collect::<String>()
        )
    }

    /// Runs a host until it has caught up. Its seconds are not yet by the million.
    pub fn drain(&self, topic: &str, sql: &Sql, config: &str) -> Result<Cost> {
        let (mut command, log) = (
            self.command(topic, sql, config)?,
            self.folder.path().join(format!("{}.log", sql.database)),
        );
        let began = Instant::now();
        let (cpu, memory) = Process::spawn(
            command.args(["run", "--until-caught-up", "--log-format", "json"]),
            &log,
        )?
        .measure()?;
        let mut cost = Cost::from([
            ("host_cpu".into(), cpu),
            ("peak_mib".into(), memory),
            ("wall".into(), began.elapsed().as_secs_f64()),
        ]);
        for line in std::fs::read_to_string(log)?
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        {
            for stage in ["decode", "plugin", "encode"] {
                let Some(seconds) = line[format!("{stage}_seconds")].as_f64() else {
                    continue;
                };
                *cost.entry(format!("{stage}_cpu")).or_default() += seconds;
            }
        }
        Ok(cost)
    }

    fn engine(&self, workload: &Workload, side: Side, topic: &str, sql: &Sql) -> Result<()> {
        let (queue, feed) = ENGINE.split_once(";\n").unwrap_or_default();
        let typed = |columns: &str, settings: &str, timestamp: &str| {
            let feed = format!(
                "CREATE MATERIALIZED VIEW to_clicks TO clicks AS SELECT * REPLACE ({timestamp} AS timestamp) FROM queue"
            );
            (
                queue
                    .replace("raw String", columns)
                    .replace("kafka_format = 'RawBLOB'", settings),
                feed,
            )
        };
        let avro = format!(
            "kafka_format = 'AvroConfluent', format_avro_schema_registry_url = '{}'",
            self.registry.url()
        );
        let protobuf = "kafka_format = 'ProtobufSingle', kafka_schema = 'click.proto:Click'";
        let (queue, feed) = match (workload.shape, side) {
            (_, Side::CommonEngine) => typed(COLUMNS, "kafka_format = 'JSONEachRow'", "timestamp"),
            // A shorter interval, so that its wall time is not spent waiting for the last block.
            (_, Side::TwoConsumers) => (
                queue.replace(
                    "= 4000",
                    "= 1000, kafka_num_consumers = 2, kafka_thread_per_consumer = 1",
                ),
                feed.into(),
            ),
            (Shape::Avro, _) => typed(COLUMNS, &avro, "timestamp"),
            (Shape::Protobuf, _) => typed(
                &COLUMNS.replace("DateTime64(3)", "Int64"),
                protobuf,
                "fromUnixTimestamp64Milli(timestamp)",
            ),
            (Shape::Nested, _) => (queue.into(), feed.replace("(raw, ", "(raw, 'event', ")),
            _ => (queue.into(), feed.into()),
        };
        let queue = queue
            .replace("$BROKERS", &self.brokers.address)
            .replace("$TOPIC", topic)
            .replace("$GROUP", &sql.database);
        // This build of the server answers with an error, though the table exists and consumes.
        sql.run(&queue).or_else(|error| {
            if error.to_string().contains("Shutdown was called") {
                Ok(String::new())
            } else {
                Err(error)
            }
        })?;
        sql.run(&feed)?;
        // Kafka is asked, so that the waiting costs the server nothing.
        let committed = || {
            Ok(self
                .brokers
                .committed(&sql.database, topic, workload.partitions)?
                .iter()
                .map(|entry| entry.0.max(0))
                .sum::<i64>())
        };
        wait_for("the Kafka engine", || {
            committed().map(|sum: i64| sum as usize >= self.messages / workload.one_in)
        })
    }

    pub fn turn(&mut self, workload: &Workload, side: Side, times: usize) -> Result<Cost> {
        let (topic, sql, messages) = (
            self.topic(workload, times)?,
            self.database(workload)?,
            self.messages / workload.one_in,
        );
        if side != Side::Weirhouse {
            let statements: Vec<&str> = clicks::VIEWS.split(";\n").collect();
            sql.run(statements[0])?;
            for table in workload.tables {
                let (from, to) = (
                    format!("to_{0} TO {0} ", kind(table)),
                    format!("to_{table} TO {table} "),
                );
                statements
                    .iter()
                    .filter(|view| view.contains(&from))
                    .try_for_each(|view| sql.run(&view.replace(&from, &to)).map(drop))?;
            }
        }
        let bulk = workload
            .shape
            .clicks()
            .take(if side == Side::Bulk { messages } else { 0 });
        let insert =
            "INSERT INTO clicks SETTINGS date_time_input_format = 'basic' FORMAT JSONEachRow"
                .to_owned();
        let bulk = bulk.fold(insert, |body, click| body + "\n" + &click.json());
        let (before, began) = (self.server.process.cpu()?, Instant::now());
        let mut cost = match side {
            Side::Weirhouse => self.drain(&topic, &sql, &self.config(workload))?,
            Side::Bulk => sql.run(&bulk).map(|_| Cost::new())?,
            _ => self
                .engine(workload, side, &topic, &sql)
                .map(|()| Cost::new())?,
        };
        let server = self.server.process.cpu()? - before;
        cost.entry("wall".into())
            .or_insert(began.elapsed().as_secs_f64());
        cost.extend([
            ("server_cpu".into(), server),
            (
                "total_cpu".into(),
                server + cost.get("host_cpu").unwrap_or(&0.0),
            ),
        ]);
        cost.iter_mut()
            .filter(|(name, _)| name.ends_with("_cpu"))
            .for_each(|(_, seconds)| *seconds *= 1e6 / (messages * times) as f64);
        let parts = sql.count("system.parts WHERE active AND database = currentDatabase()")?;
        cost.insert("parts".into(), parts as f64);
        self.check(workload, &sql, times as u64).map(|()| cost)
    }
}
