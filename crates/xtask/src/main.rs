//! `cargo xtask`: everything that a checkout needs, from nothing.

mod bench;
mod demo;
mod dist;
mod fuzz;
mod test;

use anyhow::Result;
use clap::Parser;
use xtask::clickhouse::{ClickHouse, Sql};
use xtask::kafka::AnyKafka;
use xtask::{chaos, tools};

#[derive(Parser)]
enum Task {
    /// Start the services, run examples/clicks, show the tables, and stop
    Demo,
    /// Check the format, lint, and run every test
    Test(test::Arguments),
    /// Make target/release/weirhouse and target/plugins/NAME.wasm
    Build,
    /// Start Kafka and ClickHouse, print their addresses, and wait
    Services,
    /// Measure CPU beside ClickHouse's Kafka engine
    Bench(bench::Arguments),
    /// Kill hosts under live traffic, and compare the tables with the SQL views
    Chaos(chaos::Plan),
    /// Fuzz the parsers with libFuzzer
    Fuzz(fuzz::Arguments),
    /// Make a release archive in target/dist
    Dist,
}

/// The server at CLICKHOUSE_URL if that is set, and else one of our own.
fn clickhouse() -> Result<(Option<ClickHouse>, Sql)> {
    match std::env::var("CLICKHOUSE_URL") {
        Ok(url) => Ok((None, Sql::new(&url))),
        Err(_) => ClickHouse::start()
            .map(|server| (server.sql(), server))
            .map(|(sql, server)| (Some(server), sql)),
    }
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Demo => demo::run(),
        Task::Test(arguments) => test::run(&arguments),
        Task::Build => {
            println!(
                "{}\n{}",
                tools::build_host(true)?.display(),
                tools::build_plugins()?.display()
            );
            Ok(())
        }
        Task::Services => {
            let (kafka, (_server, sql)) = (AnyKafka::start(false)?, clickhouse()?);
            println!(
                "KAFKA_BROKERS={}\nCLICKHOUSE_URL={}",
                kafka.brokers().address,
                sql.url
            );
            eprintln!("Ctrl-C stops them and deletes their data.");
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
                let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
                tokio::select!(_ = tokio::signal::ctrl_c() => Ok(()), _ = terminate.recv() => Ok(()))
            })
        }
        Task::Fuzz(arguments) => fuzz::run(&arguments),
        Task::Dist => dist::run(),
        Task::Bench(arguments) => bench::run(&arguments),
        Task::Chaos(plan) => {
            tools::build_plugins().and_then(|_| chaos::run(&tools::build_host(true)?, plan))
        }
    }
}
