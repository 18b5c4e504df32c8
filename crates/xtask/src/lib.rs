//! Real services and traffic, for `cargo xtask` and for the end-to-end tests.

pub mod built_in;
pub mod chaos;
pub mod clickhouse;
pub mod clicks;
pub mod cluster;
pub mod delay;
pub mod http;
pub mod kafka;
pub mod process;
pub mod proxy;
pub mod tools;
pub mod versions;
pub mod zookeeper;
