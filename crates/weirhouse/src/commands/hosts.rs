//! The `--host` option, which says which running hosts to ask for their status.

use std::net::Ipv4Addr;

use weirhouse_ops::hosts::Hosts;

use crate::config::Config;

#[derive(clap::Args)]
pub(super) struct HostAddresses {
    /// The admin address or URL of a running host, such as 10.0.0.5:9712. Give it once for each host
    /// [default: the config's admin.listen, on this machine]
    #[arg(long = "host", value_name = "ADDRESS")]
    addresses: Vec<String>,
}

impl HostAddresses {
    pub(super) fn ask(&self, config: &Config) -> Hosts {
        if !self.addresses.is_empty() {
            return Hosts::ask(&self.addresses, &config.streams);
        }
        let Some(mut address) = config.admin.listen else {
            return Hosts::default();
        };
        // A host that listens on every interface is reached on loopback.
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        Hosts::ask(&[address.to_string()], &config.streams)
    }
}
