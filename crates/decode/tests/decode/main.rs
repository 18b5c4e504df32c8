//! The decoder alone, through its public interface: edge cases, the limits, and seeded comparisons.

mod avro;
mod budget;
mod csv;
mod envelope;
mod harness;
mod json;
mod json_random;
mod kafka;
mod options;
mod protobuf;
mod raw;
mod resolution;
mod rest;
mod rest_random;
mod shapes;
mod unknown_keys;
