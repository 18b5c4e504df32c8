//! The workloads, each with its target.

use super::clicks::Clicks;
use super::sensors::Sensors;
use super::sides::Side;
use super::traffic::{Engine, Traffic};

#[derive(Clone, Copy)]
pub struct Workload {
    pub name: &'static str,
    pub traffic: &'static dyn Traffic,
    pub partitions: i32,
    /// It takes this share of the messages, so that a heavy one takes no longer.
    pub one_in: usize,
    /// The traffic's tables, each with a suffix if it is there twice.
    pub tables: &'static [&'static str],
    /// What Weirhouse takes turns with.
    pub baselines: &'static [Side],
    /// TLS to Kafka, zstd, LZ4 to a Replicated table, and merges that run and are counted.
    pub is_production: bool,
    /// How many times less CPU the host and the server must use than the engine.
    pub target: f64,
}

const TUNED: Side = Side::Engine(Engine::Tuned);
const COMMON: Side = Side::Engine(Engine::Common);
pub const TWO_CONSUMERS: Side = Side::Engine(Engine::TwoConsumers);

pub const COPY: Workload = Workload {
    name: "copy",
    traffic: &Clicks::Json,
    partitions: 64,
    one_in: 1,
    tables: &["events"],
    baselines: &[TUNED, TWO_CONSUMERS, COMMON, Side::Bulk],
    is_production: false,
    target: 5.0,
};
pub const VIEWS: Workload = Workload {
    name: "views",
    tables: &["events", "visits", "revenue"],
    target: 4.0,
    ..COPY
};
const OTHER: Workload = Workload {
    one_in: 2,
    baselines: &[TUNED],
    target: 2.5,
    ..COPY
};
pub const MANY_PARTITIONS: Workload = Workload {
    name: "1000-partitions",
    partitions: 1000,
    one_in: 1,
    ..OTHER
};
const SENSORS: Workload = Workload {
    name: "sensors-avro",
    traffic: &Sensors::Avro,
    partitions: 8,
    one_in: 20,
    tables: &["readings"],
    ..OTHER
};
const EIGHT_TABLES: [&str; 8] = [
    "events",
    "events_2",
    "visits",
    "visits_2",
    "visits_3",
    "revenue",
    "revenue_2",
    "revenue_3",
];

pub const WORKLOADS: [Workload; 14] = [
    COPY,
    VIEWS,
    SENSORS,
    Workload {
        name: "sensors-json",
        traffic: &Sensors::Json,
        ..SENSORS
    },
    Workload {
        name: "sensors-protobuf",
        traffic: &Sensors::Protobuf,
        ..SENSORS
    },
    Workload {
        name: "production",
        one_in: 1,
        is_production: true,
        ..OTHER
    },
    Workload {
        name: "shuffled-keys",
        traffic: &Clicks::Shuffled,
        ..OTHER
    },
    Workload {
        name: "100-columns",
        traffic: &Clicks::Wide,
        one_in: 4,
        ..OTHER
    },
    Workload {
        name: "5kb-nested",
        traffic: &Clicks::Nested,
        one_in: 8,
        ..OTHER
    },
    Workload {
        name: "avro",
        traffic: &Clicks::Avro,
        ..OTHER
    },
    Workload {
        name: "protobuf",
        traffic: &Clicks::Protobuf,
        ..OTHER
    },
    Workload {
        name: "eight-views",
        tables: &EIGHT_TABLES,
        ..OTHER
    },
    Workload {
        name: "1-partition",
        partitions: 1,
        ..OTHER
    },
    MANY_PARTITIONS,
];
