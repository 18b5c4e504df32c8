//! The Avro and Protobuf schemas of the benchmark's messages.

/// The schemas of one kind of message.
pub(super) struct Schemas {
    /// The Avro schema's id in the benchmark's registry.
    pub registry_id: u32,
    /// The Avro schema's text.
    pub avro: &'static str,
    /// The name that the Protobuf schema's file is given.
    pub proto_file: &'static str,
    /// The Protobuf schema's text.
    pub proto: &'static str,
    /// Which of that file's types a Kafka message holds.
    pub proto_message: &'static str,
}

pub(super) const CLICK_SCHEMAS: Schemas = Schemas {
    registry_id: 1,
    avro: include_str!("../../bench/clicks.avsc"),
    proto_file: "clicks.proto",
    proto: include_str!("../../bench/clicks.proto"),
    proto_message: "Click",
};

pub(super) const SENSOR_SCHEMAS: Schemas = Schemas {
    registry_id: 2,
    avro: include_str!("../../bench/sensors.avsc"),
    proto_file: "sensors.proto",
    proto: include_str!("../../bench/sensors.proto"),
    proto_message: "Readings",
};

pub(super) const ALL_SCHEMAS: [Schemas; 2] = [CLICK_SCHEMAS, SENSOR_SCHEMAS];
