//! Loopback ports for servers that must come back on the same port after a restart.
//!
//! Binding port 0 would give an ephemeral port, which any outgoing connection might take while the
//! server is down. So these lie below the ephemeral range.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Result, bail};

const FIRST_PORT: u32 = 12_000;
/// The last pair ends below 32768, where Linux's ephemeral range begins.
const PAIR_COUNT: u32 = 9_900;
const MOST_ATTEMPTS: usize = 1000;

/// Each process begins at one of this many places, [`PAIRS_BETWEEN_STARTS`] apart, so that test
/// processes that run at once seldom try the same ports.
const STARTING_PLACES: u32 = 97;
const PAIRS_BETWEEN_STARTS: u32 = 100;

/// Returns a free port whose successor is free too, for servers that listen on two.
///
/// The ports are not reserved: another process may take them before the server binds them.
pub fn free_port_pair() -> Result<u16> {
    for _ in 0..MOST_ATTEMPTS {
        let port = next_candidate();
        if is_free(port) && is_free(port + 1) {
            return Ok(port);
        }
    }
    bail!("there is no free port on loopback")
}

fn next_candidate() -> u16 {
    static PAIRS_TRIED: AtomicU32 = AtomicU32::new(0);

    let first_pair = std::process::id() % STARTING_PLACES * PAIRS_BETWEEN_STARTS;
    let pair = (first_pair + PAIRS_TRIED.fetch_add(1, Ordering::Relaxed)) % PAIR_COUNT;
    (FIRST_PORT + 2 * pair) as u16
}

fn is_free(port: u16) -> bool {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_pairs_do_not_overlap_though_neither_is_bound_yet() {
        let first = free_port_pair().unwrap();

        let second = free_port_pair().unwrap();

        assert!(first.abs_diff(second) >= 2, "{first} and {second}");
    }
}
