//! `cargo xtask services`, and the choice of ClickHouse server that other commands share with it.

use std::env;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use xtask::clickhouse::{ClickHouse, Sql};
use xtask::kafka::AnyKafka;

/// The server at `CLICKHOUSE_URL` if that is set, and else one that lives as long as this does.
pub(crate) enum AnyClickHouse {
    External { url: String },
    Started(Box<ClickHouse>),
}

impl AnyClickHouse {
    pub(crate) fn start() -> Result<Self> {
        match env::var("CLICKHOUSE_URL") {
            Ok(url) => Ok(Self::External { url }),
            Err(_) => Ok(Self::Started(Box::new(ClickHouse::start()?))),
        }
    }

    pub(crate) fn sql(&self) -> Sql {
        match self {
            Self::External { url } => Sql::new(url),
            Self::Started(server) => server.sql(),
        }
    }
}

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Create a topic of this name, with one partition. It may be given several times
    #[arg(long = "topic", value_name = "NAME")]
    topics: Vec<String>,
}

/// Scripts read its stdout, which holds the two variables and nothing else.
pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let kafka = AnyKafka::start()?;
    for topic in &arguments.topics {
        kafka.brokers().create_topic(topic, 1, &[])?;
    }
    let clickhouse = AnyClickHouse::start()?;
    println!("KAFKA_BROKERS={}", kafka.brokers().address);
    println!("CLICKHOUSE_URL={}", clickhouse.sql().url);
    eprintln!("Ctrl-C stops them and deletes their data.");

    // The signals are caught so that the servers are dropped, which deletes their data.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(wait_for_stop_signal())
}

async fn wait_for_stop_signal() -> Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    Ok(())
}
