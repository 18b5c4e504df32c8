CREATE MATERIALIZED VIEW to_readings TO readings AS
SELECT batch_id, one.seq AS event_seq, sensor, coalesce(region, '') AS region, upper(one.name) AS name_upper,
       one.unit AS unit, one.value AS value, intDiv(one.value * 1000, one.seq + 1) AS value_scaled,
       one.quality AS quality, one.tags AS tags,
       fromUnixTimestamp64Milli(batch_ts_ms) AS batch_ts, fromUnixTimestamp64Micro(send_ts_us) AS send_ts
FROM $SOURCE ARRAY JOIN events AS one
WHERE one.unit != 'drop' AND coalesce(one.quality, 1) >= 0.2
