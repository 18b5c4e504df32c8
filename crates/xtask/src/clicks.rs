//! The example's traffic, and the SQL oracle for its three tables.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::clickhouse::Sql;
use crate::kafka::Brokers;
use crate::tools;

pub const TABLES: &str = include_str!("../../../examples/clicks/tables.sql");
pub const VIEWS: &str = include_str!("../../../examples/clicks/views.sql");
const CONFIG: &str = include_str!("../../../examples/clicks/weirhouse.toml");

pub struct Click {
    pub event_id: String,
    /// Epoch milliseconds.
    pub timestamp: i64,
    pub user_id: u64,
    pub event_type: &'static str,
    pub payload: String,
}

/// The same endless clicks for the same seed. As JSON they are about 333 bytes each.
pub fn clicks(seed: u64) -> impl Iterator<Item = Click> {
    let (mut rng, mut timestamp) = (fastrand::Rng::with_seed(seed), 1_767_571_200_000);
    std::iter::repeat_with(move || {
        timestamp += rng.i64(0..=4);
        let event_type = [("page_view", 12), ("click", 17), ("add_to_cart", 19)]
            .into_iter()
            .zip([rng.u8(..20); 3]);
        let event_type = event_type
            .filter(|((_, below), drawn)| drawn < below)
            .map(|(kind, _)| kind.0)
            .next()
            .unwrap_or("purchase");
        let (section, page) = (
            ["p", "c", "search"][rng.usize(..3)],
            (1.0 - rng.f64()).powf(-1.0 / 0.6) as u64 % 100_000,
        );
        let source = ["mail", "ads", "social", "direct"][rng.usize(..4)];
        let country = ["US", "DE", "BR", "IN", "JP", "FR", "GB", "NG", "CA", "AU"][rng.usize(..10)];
        let ua = match rng.u8(..30) {
            version @ ..20 => format!(
                "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 Chrome/{}.0 Safari/537.36",
                110 + version
            ),
            version @ ..28 => {
                format!(
                    "Mozilla/5.0 (iPhone; CPU iPhone OS 17_{} like Mac OS X) Mobile/15E148",
                    version - 20
                )
            }
            _ => "Googlebot/2.1".into(),
        };
        let (ms, cents) = (
            rng.u32(5..=3000),
            if event_type == "purchase" {
                rng.u32(100..=50_000)
            } else {
                0
            },
        );
        let url = format!("https://shop.example/{section}/{page}?utm_source={source}");
        let payload = format!(
            r#"{{"url":"{url}","country":"{country}","ua":"{ua}","ms":{ms},"cents":{cents}}}"#
        );
        let event_id = format!(
            "{:08x}-{:04x}-4{:03x}-{:04x}-{:012x}",
            rng.u32(..),
            rng.u16(..),
            rng.u16(..4096),
            rng.u16(0x8000..0xc000),
            rng.u64(..1 << 48)
        );
        Click {
            event_id,
            timestamp,
            user_id: rng.u64(1..=2_000_000),
            event_type,
            payload,
        }
    })
}

impl Click {
    pub fn json(&self) -> String {
        let Self {
            event_id,
            user_id,
            event_type,
            payload,
            ..
        } = self;
        let time = jiff::Timestamp::from_millisecond(self.timestamp)
            .unwrap_or_default()
            .strftime("%F %T%.3f");
        format!(
            r#"{{"event_id":"{event_id}","timestamp":"{time}","user_id":{user_id},"event_type":"{event_type}","payload":{}}}"#,
            json!(payload)
        )
    }
}

/// The example's config, for use outside its folder. `stream` and `sections` are more keys for the stream, and more sections.
pub fn config(stream: &str, sections: &str) -> String {
    let plugins = format!("{}/", tools::root().display());
    format!(
        "{}\n{sections}\n",
        CONFIG.replace("../../", &plugins).replacen(
            "format = \"json\"",
            &format!("format = \"json\"\n{stream}"),
            1
        )
    )
}

/// `weirhouse`, with the variables that the example's config reads. The database's name is also the group's.
pub fn host(binary: &Path, config: &Path, brokers: &Brokers, topic: &str, sql: &Sql) -> Command {
    let mut command = Command::new(binary);
    command
        .arg("-c")
        .arg(config)
        .env("STATE_DIRECTORY", tools::target().join("state"));
    command.envs([
        ("KAFKA_BROKERS", &*brokers.address),
        ("KAFKA_TOPIC", topic),
        ("KAFKA_GROUP", &sql.database),
    ]);
    command.envs([
        ("CLICKHOUSE_URL", &sql.url),
        ("CLICKHOUSE_DATABASE", &sql.database),
    ]);
    command
}

/// The rows of a table that is like the example's table `kind`, in a form that is the same however they were inserted.
pub fn comparable_rows(table: &str, kind: &str) -> String {
    if kind == "revenue" {
        format!("(SELECT minute, country, sum(orders), sum(cents) FROM {table} GROUP BY ALL)")
    } else {
        table.into()
    }
}

/// A database in which ClickHouse itself runs `views.sql` over the messages.
pub struct Oracle(Sql);

impl Oracle {
    pub fn new(server: &Sql, name: &str, messages: impl Iterator<Item = String>) -> Result<Self> {
        let (sql, mut messages) = (server.create_database(name)?, messages.peekable());
        sql.script(&format!("{TABLES}\n{VIEWS}"))?;
        while messages.peek().is_some() {
            sql.run(&messages.by_ref().take(200_000).fold(
                "INSERT INTO clicks FORMAT JSONEachRow".to_owned(),
                |body, line| body + "\n" + &line,
            ))?;
        }
        Ok(Self(sql))
    }

    /// Fails unless each of the example's tables has exactly the oracle's rows.
    pub fn check_all(&self, found: &Sql) -> Result<()> {
        for table in ["events", "visits", "revenue"] {
            let digest = format!(
                "SELECT count(), sum(cityHash64(*)) FROM {}",
                comparable_rows(table, table)
            );
            let wanted = self.0.run(&digest)?;
            let found = found.run(&digest)?;
            ensure!(
                wanted == found,
                "{table} differs from the SQL view: its rows and their hash are {found:?}, and should be {wanted:?}"
            );
        }
        Ok(())
    }
}

/// Appends a base-128 integer, as Avro and Protobuf write them.
pub fn varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}
