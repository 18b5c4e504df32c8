//! A backlog on a broker that is far away.

use std::time::Duration;

use anyhow::Result;
use xtask::delay::Relay;
use xtask::kafka::{Brokers, Kafka, Listener};
use xtask::process::free_ports;

use super::sides::{Bench, Side};
use super::workloads::COPY;

const DELAY: Duration = Duration::from_millis(20);
/// The long backlog, in times the usual messages.
const BACKLOG_TIMES: usize = 5;

/// A way to the broker that goes through a relay.
pub struct FarRoute {
    relay: Relay,
    brokers: Brokers,
}

impl FarRoute {
    /// Starts a broker that can be reached both directly and by this route.
    pub fn start_kafka() -> Result<(Kafka, Self)> {
        let port = free_ports()?;
        let listener = Listener {
            name: "FAR",
            port,
            advertised_port: port + 1,
        };
        let route = Self {
            relay: Relay::start(listener.advertised_port, listener.port)?,
            brokers: Brokers::new(&format!("127.0.0.1:{}", listener.advertised_port)),
        };
        let protocols =
            "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,FAR:PLAINTEXT";
        Ok((Kafka::with(&[listener], protocols, &[])?, route))
    }
}

impl Bench {
    /// The rate of copy with the delay, against its rate through the same relay with none.
    pub fn rate_at_a_distance(&mut self) -> Result<f64> {
        self.topic(&COPY, 1)?;
        self.topic(&COPY, BACKLOG_TIMES)?;
        let direct = std::mem::replace(&mut self.brokers, self.far_route.brokers.clone());
        let near = self.seconds_to_drain(Duration::ZERO);
        let far = self.seconds_to_drain(DELAY);
        self.brokers = direct;
        Ok(near? / far?)
    }

    /// How much longer the long backlog takes than the usual one, which leaves out the host's start and stop.
    fn seconds_to_drain(&mut self, delay: Duration) -> Result<f64> {
        self.far_route.relay.set_delay(delay);
        let short = self.turn(&COPY, Side::Weirhouse, 1)?["wall"];
        let long = self.turn(&COPY, Side::Weirhouse, BACKLOG_TIMES)?["wall"];
        eprintln!("distance: {short:.2} s and {long:.2} s with a delay of {delay:?}");
        Ok(long - short)
    }
}
