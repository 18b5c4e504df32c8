//! A backlog on a broker that is far away.

use std::time::Duration;

use anyhow::Result;

use super::sides::{Bench, Side};
use super::workloads::COPY;

const DELAY: Duration = Duration::from_millis(20);
/// The long backlog, in times the usual messages.
const BACKLOG_TIMES: usize = 5;

impl Bench {
    /// The rate of copy with the delay, against its rate through the same relay with none.
    pub fn rate_at_a_distance(&mut self) -> Result<f64> {
        self.topic(&COPY, 1)?;
        self.topic(&COPY, BACKLOG_TIMES)?;
        let direct = std::mem::replace(&mut self.servers.brokers, self.servers.far_brokers.clone());
        let near = self.seconds_to_drain(Duration::ZERO);
        let far = self.seconds_to_drain(DELAY);
        self.servers.brokers = direct;
        Ok(near? / far?)
    }

    /// How much longer the long backlog takes than the usual one, which leaves out the host's start and stop.
    fn seconds_to_drain(&mut self, delay: Duration) -> Result<f64> {
        self.servers.relay.set_delay(delay);
        let short = self.turn(&COPY, Side::Weirhouse, 1)?.wall_seconds;
        let long = self
            .turn(&COPY, Side::Weirhouse, BACKLOG_TIMES)?
            .wall_seconds;
        eprintln!("distance: {short:.2} s and {long:.2} s with a delay of {delay:?}");
        Ok(long - short)
    }
}
