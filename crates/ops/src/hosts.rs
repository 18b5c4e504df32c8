//! Asks running hosts for their status.

use std::time::Duration;

use weirhouse_runtime::StreamConfig;
use weirhouse_runtime::telemetry::{HostStatus, StreamStatus};

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_STATUS_BYTES: u64 = 256 << 20;

#[derive(Debug, thiserror::Error)]
enum AskError {
    #[error(transparent)]
    Http(#[from] ureq::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("it is still starting")]
    Starting,
    #[error("it runs another config")]
    OtherConfig,
}

#[derive(Default)]
pub struct Hosts {
    /// Each with its address.
    pub reached: Vec<(String, HostStatus)>,
    /// Why the others gave nothing.
    pub unreached: Vec<String>,
}

fn find_stream<'a>(host: &'a HostStatus, stream: &StreamConfig) -> Option<&'a StreamStatus> {
    host.streams
        .iter()
        .find(|status| status.name == stream.name && status.group == stream.group)
}

fn ask(address: &str, streams: &[StreamConfig]) -> Result<HostStatus, AskError> {
    let scheme = if address.contains("://") {
        ""
    } else {
        "http://"
    };
    let url = format!("{scheme}{}/status", address.trim_end_matches('/'));
    let tls = ureq::tls::TlsConfig::builder()
        .provider(ureq::tls::TlsProvider::NativeTls)
        .root_certs(ureq::tls::RootCerts::PlatformVerifier);
    let request = ureq::get(url)
        .config()
        .timeout_global(Some(TIMEOUT))
        .proxy(None)
        .tls_config(tls.build());
    let body = request
        .build()
        .call()?
        .body_mut()
        .with_config()
        .limit(MAX_STATUS_BYTES)
        .read_to_vec()?;
    let status: HostStatus = serde_json::from_slice(&body)?;
    if status.streams.is_empty() {
        return Err(AskError::Starting);
    }
    // A host that refused this config runs other streams, and that is worth hearing.
    if status.reload_refused.is_none()
        && !streams
            .iter()
            .any(|stream| find_stream(&status, stream).is_some())
    {
        return Err(AskError::OtherConfig);
    }
    Ok(status)
}

impl Hosts {
    pub fn ask(addresses: &[String], streams: &[StreamConfig]) -> Self {
        let mut hosts = Self::default();
        for address in addresses {
            let without_credentials = address.rsplit('@').next().unwrap_or(address);
            match ask(address, streams) {
                Ok(status) => hosts.reached.push((without_credentials.into(), status)),
                Err(error) => hosts.unreached.push(format!(
                    "no status from a host at {without_credentials}: {error}"
                )),
            }
        }
        hosts
    }

    /// Each host that runs the stream: its address, its status, and the stream's.
    pub fn of(&self, stream: &StreamConfig) -> Vec<(&str, &HostStatus, &StreamStatus)> {
        let hosts = self.reached.iter();
        hosts
            .filter_map(|(address, host)| {
                Some((address.as_str(), host, find_stream(host, stream)?))
            })
            .collect()
    }
}
