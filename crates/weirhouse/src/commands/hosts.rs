//! Asks running hosts for their status.

use std::time::Duration;

use anyhow::{Result, ensure};
use weirhouse_pipeline::StreamConfig;
use weirhouse_pipeline::status::{HostStatus, StreamStatus};

use crate::config::Config;

#[derive(clap::Args)]
pub struct Addresses {
    /// A host's admin address, such as 10.0.0.5:9712. Give one for each host [default: the config's]
    #[arg(long = "host", value_name = "ADDRESS")]
    addresses: Vec<String>,
}

#[derive(Default)]
pub struct Hosts {
    /// Each with its address.
    pub reached: Vec<(String, HostStatus)>,
    /// Why the others gave nothing.
    pub unreached: Vec<String>,
}

fn is_same(status: &StreamStatus, stream: &StreamConfig) -> bool {
    status.name == stream.name && status.group == stream.group
}

fn ask(address: &str, config: &Config) -> Result<HostStatus> {
    let url = format!(
        "{}{}/status",
        if address.contains("://") {
            ""
        } else {
            "http://"
        },
        address.trim_end_matches('/')
    );
    let tls = ureq::tls::TlsConfig::builder()
        .provider(ureq::tls::TlsProvider::NativeTls)
        .root_certs(ureq::tls::RootCerts::PlatformVerifier);
    let request = ureq::get(url)
        .config()
        .timeout_global(Some(Duration::from_secs(5)))
        .proxy(None)
        .tls_config(tls.build());
    let body = request
        .build()
        .call()?
        .body_mut()
        .with_config()
        .limit(256 << 20)
        .read_to_vec()?;
    let status: HostStatus = serde_json::from_slice(&body)?;
    ensure!(!status.streams.is_empty(), "it is still starting");
    ensure!(
        config
            .streams
            .iter()
            .any(|stream| status.streams.iter().any(|own| is_same(own, stream))),
        "it runs another config"
    );
    Ok(status)
}

impl Addresses {
    pub fn ask(&self, config: &Config) -> Hosts {
        let own = config.admin.listen.map(|mut address| {
            if address.ip().is_unspecified() {
                address.set_ip(std::net::Ipv4Addr::LOCALHOST.into());
            }
            address.to_string()
        });
        let mut hosts = Hosts::default();
        for address in self
            .addresses
            .iter()
            .chain(own.iter().filter(|_| self.addresses.is_empty()))
        {
            let shown = address.rsplit('@').next().unwrap_or(address);
            match ask(address, config) {
                Ok(status) => hosts.reached.push((shown.into(), status)),
                Err(error) => hosts
                    .unreached
                    .push(format!("no status from a host at {shown}: {error}")),
            }
        }
        hosts
    }
}

impl Hosts {
    /// Each host that runs the stream: its address, its status, and the stream's.
    pub fn of(&self, stream: &StreamConfig) -> Vec<(&str, &HostStatus, &StreamStatus)> {
        let own = self.reached.iter().map(|(address, host)| {
            Some((
                &**address,
                host,
                host.streams.iter().find(|own| is_same(own, stream))?,
            ))
        });
        own.flatten().collect()
    }
}
