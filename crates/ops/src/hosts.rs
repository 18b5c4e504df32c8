//! Asks the admin servers of running hosts for their status.

use std::error::Error;
use std::fmt;
use std::io::Read;
use std::time::Duration;

use reqwest::blocking::Client;
use weirhouse_runtime::StreamConfig;
use weirhouse_runtime::telemetry::{HostStatus, StreamStatus};

/// For one whole request, from connecting to the last byte.
const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_STATUS_BYTES: u64 = 256 << 20;

/// Why an address gave no status that is of use.
#[derive(Debug, thiserror::Error)]
enum StatusError {
    #[error("{}", with_causes(.0))]
    Request(reqwest::Error),
    #[error("{}", with_causes(.0))]
    Body(#[from] std::io::Error),
    #[error("its reply is over {limit} bytes")]
    TooLarge { limit: u64 },
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("it is still starting")]
    Starting,
    #[error("it runs another config")]
    OtherConfig,
}

impl From<reqwest::Error> for StatusError {
    fn from(error: reqwest::Error) -> Self {
        // The URL may hold a password.
        Self::Request(error.without_url())
    }
}

/// The answers of all the hosts that were asked.
#[derive(Default)]
pub struct Hosts {
    /// The hosts that gave their status, in the order in which they were asked.
    pub reached: Vec<ReachedHost>,
    /// The hosts that did not.
    pub unreached: Vec<UnreachedHost>,
}

/// A host that gave its status.
pub struct ReachedHost {
    /// Its admin address, without any credentials.
    pub address: String,
    /// What it said.
    pub status: HostStatus,
}

/// A host that gave no status. It displays as its address, without any credentials, and the cause.
pub struct UnreachedHost {
    address: String,
    error: StatusError,
}

/// One stream on one host.
#[derive(Clone, Copy)]
pub struct HostedStream<'a> {
    /// The host's admin address, without any credentials.
    pub address: &'a str,
    /// What the host says of itself.
    pub host: &'a HostStatus,
    /// What the host says of the stream.
    pub stream: &'a StreamStatus,
}

impl Hosts {
    /// Asks each address in turn, for up to 5 s. A host that runs none of `streams` counts as unreached.
    ///
    /// An address is `HOST:PORT` or a URL, and may have credentials for basic authentication. No proxy is used.
    ///
    /// # Panics
    ///
    /// It may if it is called from an async task, as reqwest's blocking client does.
    pub fn ask(addresses: &[String], streams: &[StreamConfig]) -> Self {
        let mut hosts = Self::default();
        for address in addresses {
            let answer = ask_host(address, streams);
            let address = without_credentials(address).to_owned();
            match answer {
                Ok(status) => hosts.reached.push(ReachedHost { address, status }),
                Err(error) => hosts.unreached.push(UnreachedHost { address, error }),
            }
        }
        hosts
    }

    /// The reached hosts that run this stream.
    pub fn running(&self, stream: &StreamConfig) -> Vec<HostedStream<'_>> {
        let mut running = Vec::new();
        for ReachedHost { address, status } in &self.reached {
            if let Some(stream) = find_stream(status, stream) {
                running.push(HostedStream {
                    address,
                    host: status,
                    stream,
                });
            }
        }
        running
    }
}

impl fmt::Display for UnreachedHost {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { address, error } = self;
        write!(formatter, "no status from a host at {address}: {error}")
    }
}

fn ask_host(address: &str, streams: &[StreamConfig]) -> Result<HostStatus, StatusError> {
    let body = download(&status_url(address), MAX_STATUS_BYTES)?;
    let status: HostStatus = serde_json::from_slice(&body)?;
    if status.streams.is_empty() {
        return Err(StatusError::Starting);
    }

    // A host that refused to reload this config runs other streams, and the operator should hear of the refusal.
    let has_refused_reload = status.reload_refused.is_some();
    let runs_a_stream = streams
        .iter()
        .any(|stream| find_stream(&status, stream).is_some());
    if !runs_a_stream && !has_refused_reload {
        return Err(StatusError::OtherConfig);
    }
    Ok(status)
}

fn status_url(address: &str) -> String {
    let base = address.trim_end_matches('/');
    if address.contains("://") {
        format!("{base}/status")
    } else {
        format!("http://{base}/status")
    }
}

fn download(url: &str, limit: u64) -> Result<Vec<u8>, StatusError> {
    let client = Client::builder().no_proxy().build()?;
    // A request's timeout covers its whole body. The client's would start again with each read.
    let response = client.get(url).timeout(TIMEOUT).send()?;
    let response = response.error_for_status()?;

    let mut body = Vec::new();
    response.take(limit + 1).read_to_end(&mut body)?;
    if body.len() as u64 > limit {
        return Err(StatusError::TooLarge { limit });
    }
    Ok(body)
}

fn find_stream<'a>(host: &'a HostStatus, stream: &StreamConfig) -> Option<&'a StreamStatus> {
    host.streams
        .iter()
        .find(|status| status.name == stream.name && status.group == stream.group)
}

fn without_credentials(address: &str) -> &str {
    match address.rsplit_once('@') {
        Some((_, host)) => host,
        None => address,
    }
}

/// reqwest's own message says only that a request failed. "Connection refused" and the like are among its sources.
fn with_causes(error: &dyn Error) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    let messages: Vec<String> = chain.map(ToString::to_string).collect();
    messages.join(": ")
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::{SocketAddr, TcpListener};
    use std::thread::JoinHandle;

    use super::*;

    /// Answers one request on loopback. The thread gives the request's head.
    fn serve_once(reply: &'static str) -> (SocketAddr, JoinHandle<Vec<String>>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let server = std::thread::spawn(move || {
            let (mut socket, _) = listener.accept().unwrap();
            let lines = BufReader::new(&socket).lines().map(Result::unwrap);
            let head = lines.take_while(|line| !line.is_empty()).collect();
            socket.write_all(reply.as_bytes()).unwrap();
            head
        });
        (address, server)
    }

    #[test]
    fn credentials_are_sent_and_a_bad_status_is_reported_without_them() {
        let (address, server) = serve_once("HTTP/1.1 503 Service Unavailable\r\n\r\n");

        let hosts = Hosts::ask(&[format!("ann:sesame@{address}")], &[]);

        let head = server.join().unwrap();
        assert_eq!(head[0], "GET /status HTTP/1.1");
        assert!(head.contains(&"authorization: Basic YW5uOnNlc2FtZQ==".to_owned()));
        let message = hosts.unreached[0].to_string();
        assert!(message.contains(&address.to_string()), "{message}");
        assert!(message.contains("503 Service Unavailable"), "{message}");
        assert!(!message.contains("sesame"), "{message}");
    }

    #[test]
    fn a_failed_request_is_reported_with_its_cause() {
        let (address, _server) = serve_once("");

        let hosts = Hosts::ask(&[format!("http://ann:sesame@{address}/")], &[]);

        let message = hosts.unreached[0].to_string();
        assert!(message.contains("connection closed"), "{message}");
        assert!(!message.contains("sesame"), "{message}");
    }

    #[test]
    fn a_reply_may_reach_the_size_limit_and_not_pass_it() {
        let download_four_bytes = |limit| {
            let (address, _server) = serve_once("HTTP/1.1 200 OK\r\n\r\nfour");
            download(&status_url(&address.to_string()), limit)
        };

        let at_limit = download_four_bytes(4);
        let over_limit = download_four_bytes(3);

        assert_eq!(at_limit.unwrap(), b"four");
        assert!(matches!(
            over_limit,
            Err(StatusError::TooLarge { limit: 3 })
        ));
    }
}
