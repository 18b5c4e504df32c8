//! Real servers and traffic, for `cargo xtask` and for the end-to-end tests.
//!
//! Every server listens on loopback, keeps its data in a temporary folder, and stops when it is
//! dropped. [`tools`] downloads whatever a server needs the first time that it starts.
//!
//! | To | Use |
//! |---|---|
//! | Start a server | [`kafka`], [`clickhouse`], [`cluster`], [`zookeeper`] |
//! | Make traffic | [`clicks`], [`wire`] |
//! | Cause faults | [`proxy`], [`http`], [`delay`], [`zookeeper_link`], [`chaos`] |
//! | Build and run programs | [`artifacts`], [`cargo`], [`go`], [`process`], [`wait`] |

pub mod artifacts;
pub mod built_in;
pub mod cargo;
pub mod chaos;
pub mod clickhouse;
pub mod clicks;
pub mod cluster;
pub mod delay;
pub mod go;
pub mod http;
pub mod kafka;
pub mod mmdb;
pub mod paths;
pub mod ports;
pub mod process;
mod procfs;
pub mod proxy;
pub mod stock;
pub mod tools;
pub mod versions;
pub mod wait;
pub mod wire;
pub mod zookeeper;
pub mod zookeeper_link;
