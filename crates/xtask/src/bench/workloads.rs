//! The workloads. Each carries the example's clicks in another shape, so that one oracle checks them all.

use std::fmt::Write;

use xtask::clicks::{Click, clicks, varint};

pub const COLUMNS: &str =
    "event_id UUID, timestamp DateTime64(3), user_id UInt64, event_type String, payload String";
pub const AVRO: &str = r#"{"type":"record","name":"Click","fields":[{"name":"event_id","type":{"type":"string","logicalType":"uuid"}},
    {"name":"timestamp","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"user_id","type":"long"},
    {"name":"event_type","type":"string"},{"name":"payload","type":"string"}]}"#;
pub const PROTO: &str = "syntax = \"proto3\";
    message Click { string event_id = 1; int64 timestamp = 2; uint64 user_id = 3; string event_type = 4; string payload = 5; }";
const EXTRA_COLUMNS: usize = 95;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Json,
    /// Keys in random order, and some missing.
    Shuffled,
    Wide,
    /// The click is under `event`, in the middle of 5 kB.
    Nested,
    Avro,
    Protobuf,
}

#[derive(Clone, Copy)]
pub struct Workload {
    pub name: &'static str,
    pub shape: Shape,
    pub partitions: i32,
    /// It takes this share of the messages, so that a heavy one takes no longer.
    pub one_in: usize,
    /// The example's tables, each with a suffix if it is there twice.
    pub tables: &'static [&'static str],
    /// How many times less CPU the host and the server must use than the engine.
    pub target: f64,
}

pub const COPY: Workload = Workload {
    name: "copy",
    shape: Shape::Json,
    partitions: 64,
    one_in: 1,
    tables: &["events"],
    target: 4.0,
};
pub const VIEWS: Workload = Workload {
    name: "views",
    tables: &["events", "visits", "revenue"],
    target: 3.0,
    ..COPY
};
const OTHER: Workload = Workload {
    target: 1.5,
    one_in: 2,
    ..COPY
};
pub const MANY_PARTITIONS: Workload = Workload {
    name: "1000-partitions",
    partitions: 1000,
    one_in: 1,
    ..OTHER
};
const EIGHT: [&str; 8] = [
    "events",
    "events_2",
    "visits",
    "visits_2",
    "visits_3",
    "revenue",
    "revenue_2",
    "revenue_3",
];

pub const WORKLOADS: [Workload; 10] = [
    COPY,
    VIEWS,
    Workload {
        name: "shuffled-keys",
        shape: Shape::Shuffled,
        ..OTHER
    },
    Workload {
        name: "100-columns",
        shape: Shape::Wide,
        one_in: 4,
        ..OTHER
    },
    Workload {
        name: "5kb-nested",
        shape: Shape::Nested,
        one_in: 8,
        ..OTHER
    },
    Workload {
        name: "avro",
        shape: Shape::Avro,
        ..OTHER
    },
    Workload {
        name: "protobuf",
        shape: Shape::Protobuf,
        ..OTHER
    },
    Workload {
        name: "eight-views",
        tables: &EIGHT,
        ..OTHER
    },
    Workload {
        name: "1-partition",
        partitions: 1,
        ..OTHER
    },
    MANY_PARTITIONS,
];

/// The example's table that this one is a copy of.
pub fn kind(table: &str) -> &str {
    table.split('_').next().unwrap_or(table)
}

fn binary(click: &Click, avro: bool) -> Vec<u8> {
    let mut out = if avro {
        vec![0, 0, 0, 0, 1]
    } else {
        Vec::new()
    };
    let fields = [
        Ok(&*click.event_id),
        Err(click.timestamp as u64),
        Err(click.user_id),
        Ok(click.event_type),
        Ok(&*click.payload),
    ];
    for (field, number) in fields.into_iter().zip(1..) {
        out.extend((!avro).then_some(number << 3 | if field.is_ok() { 2 } else { 0 }));
        varint(
            field.map_or_else(|number| number, |text| text.len() as u64) << u8::from(avro),
            &mut out,
        );
        out.extend(field.unwrap_or_default().bytes());
    }
    out
}

impl Shape {
    pub fn clicks(self) -> impl Iterator<Item = Click> {
        clicks(1).map(move |click| match click.user_id % 10 {
            0 if self == Self::Shuffled => Click {
                user_id: 0,
                ..click
            },
            1 if self == Self::Shuffled => Click {
                payload: String::new(),
                ..click
            },
            _ => click,
        })
    }

    pub fn encode(self, click: &Click, rng: &mut fastrand::Rng) -> Vec<u8> {
        let mut items = |count| {
            let item = |_| {
                format!(
                    r#"{{"sku":"sku-{:06}","price":{}.99,"tags":["new","sale"],"seller":{{"id":{},"name":"A \"quoted\" shop"}}}}"#,
                    rng.u32(..999_999),
                    rng.u8(..),
                    rng.u16(..)
                )
            };
            (0..count).map(item).collect::<Vec<_>>().join(",")
        };
        match self {
            Self::Json => click.json().into(),
            Self::Avro | Self::Protobuf => binary(click, self == Self::Avro),
            Self::Nested => format!(
                r#"{{"cart":{{"items":[{}]}},"event":{},"seen":[{}]}}"#,
                items(24),
                click.json(),
                items(23)
            )
            .into(),
            Self::Shuffled => {
                let json = click.json();
                let members = json[1..json.len() - 1].splitn(5, ',');
                let mut members: Vec<&str> = members
                    .filter(|member| !member.ends_with(":0") && !member.ends_with(":\"\""))
                    .collect();
                rng.shuffle(&mut members);
                format!("{{{}}}", members.join(",")).into()
            }
            Self::Wide => {
                let mut json = click.json();
                json.pop();
                for at in 0..EXTRA_COLUMNS {
                    let quote = if at % 2 == 0 { "" } else { "\"" };
                    let _ = write!(json, ",\"field_{at}\":{quote}{}{quote}", rng.u32(..100_000));
                }
                (json + "}").into()
            }
        }
    }

    /// The stream's columns.
    pub fn columns(self) -> String {
        let extra = (0..EXTRA_COLUMNS).filter(|_| self == Self::Wide);
        extra.fold(COLUMNS.into(), |columns, at| {
            format!("{columns}, field_{at} {}", ["UInt32", "String"][at % 2])
        })
    }
}
