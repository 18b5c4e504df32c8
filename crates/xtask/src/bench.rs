//! `cargo xtask bench`: CPU per message beside ClickHouse's Kafka engine. `docs/performance.md` has the method.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, ensure};
use rdkafka::producer::BaseRecord;
use serde_json::json;
use xtask::clickhouse::{ClickHouse, Sql};
use xtask::clicks::{self, Click, Oracle, clicks, varint};
use xtask::http::{Server, response};
use xtask::kafka::{Brokers, Kafka};
use xtask::process::{Process, wait_for};
use xtask::tools;

const PARTITIONS: i32 = 64;
const MAX_MEMORY: f64 = 512.0;
const ENGINE: &str = include_str!("../engine.sql");
const COLUMNS: &str = "event_id UUID, timestamp DateTime64(3), user_id UInt64, event_type String, payload String";
const AVRO: &str = r#"{"type":"record","name":"Click","fields":[{"name":"event_id","type":{"type":"string","logicalType":"uuid"}},
    {"name":"timestamp","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"user_id","type":"long"},
    {"name":"event_type","type":"string"},{"name":"payload","type":"string"}]}"#;
const PROTO: &str = "syntax = \"proto3\";
    message Click { string event_id = 1; int64 timestamp = 2; uint64 user_id = 3; string event_type = 4; string payload = 5; }";

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(long, default_value_t = 2_000_000)]
    messages: usize,
    /// Turns that each side takes. The median is shown
    #[arg(long, default_value_t = 3)]
    runs: usize,
    /// Only this workload: copy, views, avro or protobuf
    #[arg(long)]
    only: Option<String>,
}

struct Workload {
    name: &'static str,
    format: &'static str,
    tables: &'static [&'static str],
    /// How many times less CPU the host and the server must use than the engine.
    target: f64,
}

const WORKLOADS: [Workload; 4] = [
    Workload { name: "copy", format: "json", tables: &["events"], target: 3.0 },
    Workload { name: "views", format: "json", tables: &["events", "visits", "revenue"], target: 2.0 },
    Workload { name: "avro", format: "avro", tables: &["events"], target: 1.0 },
    Workload { name: "protobuf", format: "protobuf", tables: &["events"], target: 1.0 },
];

/// CPU seconds of the host and of the server, wall seconds, and the host's peak MiB.
type Cost = [f64; 4];

struct Bench {
    server: ClickHouse,
    brokers: Brokers,
    registry: Server,
    binary: PathBuf,
    oracle: Oracle,
    messages: usize,
    turns: usize,
}

fn encode(click: &Click, format: &str) -> Vec<u8> {
    if format == "json" {
        return click.json().into();
    }
    let mut out = if format == "avro" { vec![0, 0, 0, 0, 1] } else { Vec::new() };
    let fields = [
        Ok(&*click.event_id),
        Err(click.timestamp as u64),
        Err(click.user_id),
        Ok(click.event_type),
        Ok(&*click.payload),
    ];
    for (field, number) in fields.into_iter().zip(1..) {
        out.extend((format == "protobuf").then_some(number << 3 | if field.is_ok() { 2 } else { 0 }));
        varint(field.map_or_else(|number| number, |text| text.len() as u64) << u8::from(format == "avro"), &mut out);
        out.extend(field.unwrap_or_default().bytes());
    }
    out
}

impl Bench {
    /// A new database with the tables, which merge nothing.
    fn database(&mut self) -> Result<Sql> {
        self.turns += 1;
        let sql = self.server.sql().create_database(&format!("turn_{}", self.turns))?;
        sql.script(&format!(
            "{}\nSYSTEM STOP MERGES events;\nSYSTEM STOP MERGES visits;\nSYSTEM STOP MERGES revenue",
            clicks::TABLES
        ))?;
        Ok(sql)
    }

    /// Runs one side, which returns the host's CPU and memory, and checks its rows.
    fn turn(&mut self, workload: &Workload, side: impl FnOnce(&Self, &Sql) -> Result<(f64, f64)>) -> Result<Cost> {
        let sql = self.database()?;
        let (before, began) = (self.server.process.cpu()?, Instant::now());
        let (host, memory) = side(self, &sql)?;
        let cost = [host, self.server.process.cpu()? - before, began.elapsed().as_secs_f64(), memory];
        workload.tables.iter().try_for_each(|table| self.oracle.check(&sql, table))?;
        sql.run(&format!("DROP DATABASE {} SYNC", sql.database)).map(|_| cost)
    }

    fn host(&self, workload: &Workload, sql: &Sql, folder: &Path) -> Result<(f64, f64)> {
        let format = match workload.format {
            "avro" => format!("format = \"avro\"\nregistry = \"{}\"", self.registry.url()),
            "protobuf" => format!("format = \"protobuf\"\nschema = {:?}", self.server.schemas().join("click.proto")),
            _ => "format = \"json\"".into(),
        };
        let config = clicks::config("", "").replace("format = \"json\"", &format);
        let views: Vec<&str> = config.split("[[stream.view]]").take(1 + workload.tables.len()).collect();
        let path = folder.join("weirhouse.toml");
        std::fs::write(&path, views.join("[[stream.view]]"))?;
        let mut command = clicks::host(&self.binary, &path, &self.brokers, workload.format, sql);
        Process::spawn(command.args(["run", "--until-caught-up"]), &folder.join("host.log"))?.measure()
    }

    fn engine(&self, workload: &Workload, sql: &Sql) -> Result<(f64, f64)> {
        let views = clicks::VIEWS.split(";\n").take(1 + workload.tables.len());
        sql.script(&views.collect::<Vec<_>>().join(";\n"))?;
        let (queue, feed) = ENGINE.split_once(";\n").unwrap_or_default();
        let typed = |columns: &str, settings: &str| {
            queue.replace("raw String", columns).replace("kafka_format = 'RawBLOB'", settings)
        };
        let copy = |timestamp| {
            format!(
                "CREATE MATERIALIZED VIEW to_clicks TO clicks AS SELECT * REPLACE ({timestamp} AS timestamp) FROM queue"
            )
        };
        let (queue, feed) = match workload.format {
            "avro" => (
                typed(
                    COLUMNS,
                    &format!(
                        "kafka_format = 'AvroConfluent', format_avro_schema_registry_url = '{}'",
                        self.registry.url()
                    ),
                ),
                copy("timestamp"),
            ),
            "protobuf" => (
                typed(
                    &COLUMNS.replace("DateTime64(3)", "Int64"),
                    "kafka_format = 'ProtobufSingle', kafka_schema = 'click.proto:Click'",
                ),
                copy("fromUnixTimestamp64Milli(timestamp)"),
            ),
            _ => (queue.into(), feed.into()),
        };
        let queue = queue
            .replace("$BROKERS", &self.brokers.address)
            .replace("$TOPIC", workload.format)
            .replace("$GROUP", &sql.database);
        // This build of the server answers with an error, though the table exists and consumes.
        sql.run(&queue).or_else(|error| {
            if error.to_string().contains("Shutdown was called") { Ok(String::new()) } else { Err(error) }
        })?;
        sql.run(&feed)?;
        wait_for("the Kafka engine", || Ok(sql.count("events")? >= self.messages))?;
        // The last block's other views are done when its offsets are committed.
        let committed = || self.brokers.committed(&sql.database, workload.format, PARTITIONS);
        wait_for("the Kafka engine's commit", || {
            Ok(committed()?.iter().map(|entry| entry.0).sum::<i64>() >= self.messages as i64)
        })?;
        Ok((0.0, 0.0))
    }
}

fn median(costs: &[Cost], of: impl Fn(&Cost) -> f64) -> (f64, f64, f64) {
    let mut values: Vec<f64> = costs.iter().map(of).collect();
    values.sort_by(f64::total_cmp);
    (values[values.len() / 2], values[0], values[values.len() - 1])
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let (binary, _) = (tools::build_host(true)?, tools::build_plugins()?);
    let (kafka, server, folder, messages) =
        (Kafka::start()?, ClickHouse::start()?, tempfile::tempdir()?, arguments.messages);
    std::fs::write(server.schemas().join("click.proto"), PROTO)?;
    let registry = Server::start(|_| response(200, &json!({ "schema": AVRO }).to_string()))?;
    let oracle = Oracle::new(&server.sql(), "oracle", clicks(1).take(messages).map(|click| click.json()))?;
    server.sql().run("SYSTEM STOP MERGES")?;
    let mut bench = Bench { server, brokers: kafka.brokers(), registry, binary, oracle, messages, turns: 0 };

    println!("CPU seconds per million of {messages} messages: medians of {} runs, with the range", arguments.runs);
    println!(
        "| workload | engine | Weirhouse | of which host | of which server | times less | wall, engine | wall, Weirhouse | host's peak |\n{}|",
        "|---".repeat(9)
    );
    let (mut misses, mut produced) = (Vec::new(), Vec::new());
    for workload in WORKLOADS.iter().filter(|workload| arguments.only.as_ref().is_none_or(|only| only == workload.name))
    {
        if !produced.contains(&workload.format) {
            produced.push(workload.format);
            bench.brokers.create_topic(workload.format, PARTITIONS, &[])?;
            let producer = bench.brokers.producer(&[("linger.ms", "200")])?;
            for (click, partition) in clicks(1).take(messages).zip((0..PARTITIONS).cycle()) {
                producer.send(
                    BaseRecord::to(workload.format).partition(partition).payload(&encode(&click, workload.format)),
                )?;
            }
            producer.flush()?;
        }
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..arguments.runs.max(1) {
            ours.push(bench.turn(workload, |bench, sql| bench.host(workload, sql, folder.path()))?);
            theirs.push(bench.turn(workload, |bench, sql| bench.engine(workload, sql))?);
        }
        let per_million = 1e6 / messages as f64;
        let total = |cost: &Cost| (cost[0] + cost[1]) * per_million;
        let [engine, both] = [&theirs, &ours].map(|costs| median(costs, total));
        let [host, server] = [0, 1].map(|at| median(&ours, |cost| cost[at] * per_million).0);
        let [their_wall, our_wall] = [&theirs, &ours].map(|costs| median(costs, |cost| cost[2]).0);
        let (ratio, memory) = (engine.0 / both.0, median(&ours, |cost| cost[3]).2);
        let [engine, both] = [engine, both].map(|(middle, low, high)| format!("{middle:.2} ({low:.2}–{high:.2})"));
        println!(
            "| {} | {engine} | {both} | {host:.2} | {server:.2} | **{ratio:.1}** | {their_wall:.1} s | {our_wall:.1} s | {memory:.0} MiB |",
            workload.name
        );
        misses.extend((ratio < workload.target || memory > MAX_MEMORY).then_some(workload.name));
    }
    println!(
        "Every run's rows equal the SQL views'. This build of the server slows its Kafka engine by about a tenth; see docs/performance.md."
    );
    ensure!(misses.is_empty(), "these missed their ratio, or passed {MAX_MEMORY} MiB: {misses:?}");
    Ok(())
}
