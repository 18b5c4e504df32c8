//! Messages of 100 events each, which a view flattens and filters.
//!
//! They have the shape and the value rules of the public benchmark spate-etl/benchmark.

use anyhow::Result;
use serde_json::json;
use xtask::clickhouse::Sql;

use super::servers::Servers;
use super::traffic::{Engine, Queue, Schemas, Traffic, view_config};
use super::wire::{Avro, Protobuf};

pub const SCHEMAS: Schemas = Schemas {
    registry_id: 2,
    avro: include_str!("../../bench/sensors.avsc"),
    proto_file: "sensors.proto",
    proto: include_str!("../../bench/sensors.proto"),
    message: "Readings",
};
const TABLE: &str = include_str!("../../bench/sensors.sql");
const VIEW: &str = include_str!("../../bench/sensors_view.sql");
const COLUMNS: &str = "batch_id Int64, sensor String, region Nullable(String), batch_ts_ms Int64, send_ts_us Int64, \
    events Array(Tuple(seq Int32, name String, unit String, value Int64, quality Nullable(Float64), tags Array(String)))";

const EVENTS: u64 = 100;
const EPOCH_MS: u64 = 1_772_000_000_000;
const UNITS: [&str; 8] = [
    "count", "bytes", "ms", "drop", "ratio", "celsius", "volts", "rpm",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sensors {
    Avro,
    Json,
    Protobuf,
}

struct Readings {
    batch_id: u64,
    sensor: String,
    region: Option<String>,
    batch_ts_ms: u64,
    send_ts_us: u64,
    events: Vec<Event>,
}

struct Event {
    seq: u64,
    name: String,
    unit: &'static str,
    value: u64,
    quality: Option<f64>,
    tags: Vec<String>,
}

impl Event {
    fn new(batch_id: u64, seq: u64) -> Self {
        let turn = batch_id + seq;
        let hundredths = (batch_id * 13 + seq * 7) % 100;
        let tag = |index| format!("tag-{}", (turn + index) % 16);
        Self {
            seq,
            name: format!("metric_{}", (batch_id * 31 + seq) % 32),
            unit: UNITS[(batch_id * 7 + seq) as usize % UNITS.len()],
            value: (batch_id * 1_000_003 + seq * 97) % 2_147_483_647,
            quality: (!turn.is_multiple_of(5)).then_some(hundredths as f64 / 100.0),
            tags: (0..turn % 4).map(tag).collect(),
        }
    }

    fn json(&self) -> String {
        format!(
            r#"{{"seq":{},"name":"{}","unit":"{}","value":{},"quality":{},"tags":{}}}"#,
            self.seq,
            self.name,
            self.unit,
            self.value,
            json!(self.quality),
            json!(self.tags)
        )
    }

    fn write_avro(&self, datum: &mut Avro) {
        datum.long(self.seq);
        datum.string(&self.name);
        datum.string(self.unit);
        datum.long(self.value);
        datum.optional(self.quality, Avro::double);
        datum.array(&self.tags, |datum, tag| datum.string(tag));
    }

    fn protobuf(&self) -> Vec<u8> {
        let mut message = Protobuf::default();
        message.number(1, self.seq);
        message.sized(2, &self.name);
        message.sized(3, self.unit);
        message.number(4, self.value);
        if let Some(quality) = self.quality {
            message.double(5, quality);
        }
        for tag in &self.tags {
            message.sized(6, tag);
        }
        message.0
    }
}

impl Readings {
    fn new(batch_id: u64) -> Self {
        Self {
            batch_id,
            sensor: format!("sensor-{}", batch_id % 1024),
            region: (!batch_id.is_multiple_of(10)).then(|| format!("region-{}", batch_id % 7)),
            batch_ts_ms: EPOCH_MS + batch_id,
            send_ts_us: EPOCH_MS * 1000 + batch_id,
            events: (0..EVENTS).map(|seq| Event::new(batch_id, seq)).collect(),
        }
    }

    fn json(&self) -> String {
        format!(
            r#"{{"batch_id":{},"sensor":"{}","region":{},"batch_ts_ms":{},"send_ts_us":{},"events":[{}]}}"#,
            self.batch_id,
            self.sensor,
            json!(self.region),
            self.batch_ts_ms,
            self.send_ts_us,
            Vec::from_iter(self.events.iter().map(Event::json)).join(",")
        )
    }

    fn avro(&self) -> Vec<u8> {
        let mut datum = Avro::framed(SCHEMAS.registry_id);
        datum.long(self.batch_id);
        datum.string(&self.sensor);
        datum.optional(self.region.as_deref(), Avro::string);
        datum.long(self.batch_ts_ms);
        datum.long(self.send_ts_us);
        datum.array(&self.events, |datum, event| event.write_avro(datum));
        datum.0
    }

    fn protobuf(&self) -> Vec<u8> {
        let mut message = Protobuf::default();
        message.number(1, self.batch_id);
        message.sized(2, &self.sensor);
        if let Some(region) = &self.region {
            message.sized(3, region);
        }
        message.number(4, self.batch_ts_ms);
        message.number(5, self.send_ts_us);
        for event in &self.events {
            message.sized(6, event.protobuf());
        }
        message.0
    }
}

fn queue_of(columns: &str, format: String, source: &str) -> Queue {
    Queue {
        columns: columns.into(),
        format,
        // From 1,000 to 5,000 cost the same, and 20,000 a tenth more.
        block_messages: 5000,
        view: VIEW.replace("$SOURCE", source),
    }
}

impl Traffic for Sensors {
    fn name(&self) -> String {
        format!("sensors-{self:?}")
    }

    fn rows_name(&self) -> String {
        "sensors".into()
    }

    fn events_in_message(&self) -> usize {
        EVENTS as usize
    }

    fn messages(&self) -> Box<dyn Iterator<Item = Vec<u8>>> {
        let format = *self;
        Box::new((0..).map(Readings::new).map(move |readings| match format {
            Self::Avro => readings.avro(),
            Self::Json => readings.json().into(),
            Self::Protobuf => readings.protobuf(),
        }))
    }

    fn json_lines(&self) -> Box<dyn Iterator<Item = String>> {
        Box::new((0..).map(|batch_id| Readings::new(batch_id).json()))
    }

    fn source(&self) -> &'static str {
        "messages"
    }

    fn tables(&self) -> &'static str {
        TABLE
    }

    fn create_sql_views(&self, sql: &Sql, _: &[&str]) -> Result<()> {
        sql.run(&format!("CREATE TABLE messages ({COLUMNS}) ENGINE = Null"))?;
        let view = VIEW.replace("to_readings", "from_messages");
        sql.run(&view.replace("$SOURCE", "messages"))?;
        Ok(())
    }

    /// A NULL would make its row's hash NULL.
    fn comparable_rows(&self, table: &str) -> String {
        format!("(SELECT * REPLACE (coalesce(quality, -1) AS quality) FROM {table})")
    }

    fn stream_config(&self, servers: &Servers, _: &[&str]) -> String {
        let format = match self {
            Self::Avro => SCHEMAS.avro_config(servers),
            Self::Json => String::new(),
            Self::Protobuf => SCHEMAS.protobuf_config(servers),
        };
        let view = view_config("readings", Some("sensors"));
        format!("columns = '{COLUMNS}'\n{format}\n{view}")
    }

    fn queue(&self, servers: &Servers, _: Engine) -> Queue {
        match self {
            Self::Avro => queue_of(COLUMNS, SCHEMAS.avro_settings(servers), "queue"),
            Self::Protobuf => queue_of(COLUMNS, SCHEMAS.protobuf_settings(), "queue"),
            // JSONEachRow takes 40% more.
            Self::Json => {
                let extracted = format!(
                    "(WITH JSONExtract(raw, 'Tuple({COLUMNS})') AS j \
                     SELECT j.batch_id AS batch_id, j.sensor AS sensor, j.region AS region, \
                     j.batch_ts_ms AS batch_ts_ms, j.send_ts_us AS send_ts_us, j.events AS events FROM queue)"
                );
                queue_of("raw String", "kafka_format = 'RawBLOB'".into(), &extracted)
            }
        }
    }
}
