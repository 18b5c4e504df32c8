//! The example's clicks, in several shapes.

use std::fmt::Write;

use anyhow::Result;
use xtask::clickhouse::Sql;
use xtask::clicks::{self, Click};

use super::servers::Servers;
use super::traffic::{Engine, Queue, Schemas, Traffic, original_of, view_config};
use super::wire::{Avro, Protobuf};

pub const SCHEMAS: Schemas = Schemas {
    registry_id: 1,
    avro: include_str!("../../bench/clicks.avsc"),
    proto_file: "clicks.proto",
    proto: include_str!("../../bench/clicks.proto"),
    message: "Click",
};
const COLUMNS: &str =
    "event_id UUID, timestamp DateTime64(3), user_id UInt64, event_type String, payload String";
const EXTRA_COLUMNS: usize = 95;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Clicks {
    Json,
    /// Keys in random order, and some missing.
    Shuffled,
    Wide,
    /// The click is under `event`, in the middle of 5 kB.
    Nested,
    Avro,
    Protobuf,
}

fn avro(click: &Click) -> Vec<u8> {
    let mut datum = Avro::framed(SCHEMAS.registry_id);
    datum.string(&click.event_id);
    datum.long(click.timestamp as u64);
    datum.long(click.user_id);
    datum.string(click.event_type);
    datum.string(&click.payload);
    datum.0
}

fn protobuf(click: &Click) -> Vec<u8> {
    let mut message = Protobuf::default();
    message.sized(1, &click.event_id);
    message.number(2, click.timestamp as u64);
    message.number(3, click.user_id);
    message.sized(4, click.event_type);
    message.sized(5, &click.payload);
    message.0
}

fn cart_items(count: usize, rng: &mut fastrand::Rng) -> String {
    let item = |_| {
        format!(
            r#"{{"sku":"sku-{:06}","price":{}.99,"tags":["new","sale"],"seller":{{"id":{},"name":"A \"quoted\" shop"}}}}"#,
            rng.u32(..999_999),
            rng.u8(..),
            rng.u16(..)
        )
    };
    Vec::from_iter((0..count).map(item)).join(",")
}

fn nested(click: &Click, rng: &mut fastrand::Rng) -> String {
    format!(
        r#"{{"cart":{{"items":[{}]}},"event":{},"seen":[{}]}}"#,
        cart_items(24, rng),
        click.json(),
        cart_items(23, rng)
    )
}

fn shuffled(click: &Click, rng: &mut fastrand::Rng) -> String {
    let json = click.json();
    let mut members = Vec::from_iter(json[1..json.len() - 1].splitn(5, ','));
    members.retain(|member| !member.ends_with(":0") && !member.ends_with(":\"\""));
    rng.shuffle(&mut members);
    format!("{{{}}}", members.join(","))
}

fn wide(click: &Click, rng: &mut fastrand::Rng) -> String {
    let mut json = click.json();
    json.pop();
    for index in 0..EXTRA_COLUMNS {
        let quote = if index % 2 == 0 { "" } else { "\"" };
        let number = rng.u32(..100_000);
        let _ = write!(json, ",\"field_{index}\":{quote}{number}{quote}");
    }
    json + "}"
}

impl Clicks {
    fn clicks(self) -> impl Iterator<Item = Click> {
        clicks::clicks(1).map(move |mut click| {
            if self == Self::Shuffled {
                match click.user_id % 10 {
                    0 => click.user_id = 0,
                    1 => click.payload.clear(),
                    _ => {}
                }
            }
            click
        })
    }

    fn encode(self, click: &Click, rng: &mut fastrand::Rng) -> Vec<u8> {
        match self {
            Self::Json => click.json().into(),
            Self::Shuffled => shuffled(click, rng).into(),
            Self::Wide => wide(click, rng).into(),
            Self::Nested => nested(click, rng).into(),
            Self::Avro => avro(click),
            Self::Protobuf => protobuf(click),
        }
    }

    fn stream_columns(self) -> String {
        let mut columns = COLUMNS.to_owned();
        if self == Self::Wide {
            for index in 0..EXTRA_COLUMNS {
                let ty = if index % 2 == 0 { "UInt32" } else { "String" };
                columns += &format!(", field_{index} {ty}");
            }
        }
        columns
    }
}

fn queue_of(columns: &str, format: &str, select: &str) -> Queue {
    Queue {
        columns: columns.into(),
        format: format.into(),
        block_messages: 250_000,
        view: format!("CREATE MATERIALIZED VIEW to_clicks TO clicks AS {select} FROM queue"),
    }
}

/// One `JSONExtract` of a whole message is the engine's fastest way through JSON. `path` is its first arguments.
fn raw_queue(path: &str) -> Queue {
    let select = format!(
        "WITH JSONExtract({path}, 'Tuple({COLUMNS})') AS j \
         SELECT j.event_id AS event_id, j.timestamp AS timestamp, j.user_id AS user_id, \
         j.event_type AS event_type, j.payload AS payload"
    );
    queue_of("raw String", "kafka_format = 'RawBLOB'", &select)
}

impl Traffic for Clicks {
    fn name(&self) -> String {
        format!("clicks-{self:?}")
    }

    fn rows_name(&self) -> String {
        if *self == Self::Shuffled {
            "clicks_with_gaps".into()
        } else {
            "clicks".into()
        }
    }

    fn events_in_message(&self) -> usize {
        1
    }

    fn messages(&self) -> Box<dyn Iterator<Item = Vec<u8>>> {
        let shape = *self;
        let mut rng = fastrand::Rng::with_seed(1);
        Box::new(
            self.clicks()
                .map(move |click| shape.encode(&click, &mut rng)),
        )
    }

    fn json_lines(&self) -> Box<dyn Iterator<Item = String>> {
        Box::new(self.clicks().map(|click| click.json()))
    }

    fn source(&self) -> &'static str {
        "clicks"
    }

    fn tables(&self) -> &'static str {
        clicks::TABLES
    }

    fn create_sql_views(&self, sql: &Sql, tables: &[&str]) -> Result<()> {
        let statements = Vec::from_iter(clicks::VIEWS.split(";\n"));
        sql.run(statements[0])?;
        for table in tables {
            let of_original = format!("to_{0} TO {0} ", original_of(table));
            for view in &statements {
                if view.contains(&of_original) {
                    sql.run(&view.replace(&of_original, &format!("to_{table} TO {table} ")))?;
                }
            }
        }
        Ok(())
    }

    fn comparable_rows(&self, table: &str) -> String {
        clicks::comparable_rows(table, original_of(table))
    }

    fn stream_config(&self, servers: &Servers, tables: &[&str]) -> String {
        let mut config = format!("columns = '{}'\n", self.stream_columns());
        match self {
            Self::Avro => config += &SCHEMAS.avro_config(servers),
            Self::Protobuf => config += &SCHEMAS.protobuf_config(servers),
            Self::Nested => {
                for column in COLUMNS.split(", ") {
                    let name = column.split(' ').next().unwrap_or(column);
                    config += &format!("column.{name}.path = 'event.{name}'\n");
                }
            }
            Self::Json | Self::Shuffled | Self::Wide => {}
        }
        config += "\n";
        for table in tables {
            let plugin = Some(original_of(table)).filter(|original| *original != "events");
            config += &view_config(table, plugin);
        }
        config
    }

    fn queue(&self, servers: &Servers, engine: Engine) -> Queue {
        match self {
            _ if engine == Engine::Common => {
                queue_of(COLUMNS, "kafka_format = 'JSONEachRow'", "SELECT *")
            }
            Self::Avro => queue_of(COLUMNS, &SCHEMAS.avro_settings(servers), "SELECT *"),
            Self::Protobuf => queue_of(
                &COLUMNS.replace("DateTime64(3)", "Int64"),
                &SCHEMAS.protobuf_settings(),
                "SELECT * REPLACE (fromUnixTimestamp64Milli(timestamp) AS timestamp)",
            ),
            Self::Nested => raw_queue("raw, 'event'"),
            Self::Json | Self::Shuffled | Self::Wide => raw_queue("raw"),
        }
    }
}
