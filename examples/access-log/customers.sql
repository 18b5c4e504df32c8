CREATE TABLE customers (login String, plan LowCardinality(String))
ENGINE = ReplacingMergeTree ORDER BY login;
