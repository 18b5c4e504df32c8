CREATE TABLE readings (
    batch_id UInt64, event_seq UInt16, sensor LowCardinality(String), region LowCardinality(String),
    name_upper LowCardinality(String), unit LowCardinality(String), value Int64, value_scaled Int64,
    quality Nullable(Float64), tags Array(LowCardinality(String)), batch_ts DateTime64(3), send_ts DateTime64(6)
) ENGINE = MergeTree ORDER BY (sensor, batch_ts, batch_id, event_seq)
SETTINGS non_replicated_deduplication_window = 10000;
